"""The judge's rule for one input as a table, so that a single loop can judge rows and add them up.

The table's cells are so fine that in each one the fit is a cubic, the noise scale a line and the cuts constant. Its
columns: the fit (0-3), the scale (4-5), the blocks' cuts (6-7) and one over the width (8).
"""

from math import comb

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.jit import vector_kernel
from steadfit.core.robust.judge import BLOCK_CUT, STUCK, Judge
from steadfit.core.robust.labels import HUGE
from steadfit.core.robust.tails import SOFTNESS
from steadfit.core.spline.basis import FOUR, Basis
from steadfit.core.spline.smoother import Sums
from steadfit.core.surface import Surface

UNDECIDED = 255  # the reason for a row that the table leaves to the judge; like STUCK, its bits cover those before
MOST_REPEATS = 8  # each costs every row a comparison
U = np.uint64
BLOCK = 512  # rows
BUCKETS = 8192  # so many more than cells that most rows need no search
BINOMIALS = np.array([[comb(p, q) for q in range(4)] for p in range(4)])


@vector_kernel
def _look_up(x: Array, edges: Array, first: Array, table: Array, cell: Array, found: Array) -> None:
    """Each row's cell, place in it, fit, scale and two cuts. `first` holds the first cell of each even bucket."""
    start, end = edges[0], edges[-1]
    density = (len(first) - 1) / (end - start)
    for i in range(len(x)):
        value = x[i] if x[i] > start else start
        found[0, i] = value = value if value < end else end
        cell[i] = np.int32((value - start) * density)
    for i in range(len(x)):
        c = U(first[cell[i]])
        c += U(edges[c + U(1)] < found[0, i])
        while edges[c + U(1)] < found[0, i]:
            c += U(1)
        cell[i] = c
    for i in range(len(x)):
        c = U(cell[i])
        t = (found[0, i] - edges[c]) * table[c, 8]
        fit = table[c, 0] + t * (table[c, 1] + t * (table[c, 2] + t * table[c, 3]))
        scale, below, above = table[c, 4] + t * table[c, 5], table[c, 6], table[c, 7]
        found[0, i], found[1, i], found[2, i], found[3, i], found[4, i] = t, fit, scale, below, above


@vector_kernel
def _judge(x: Array, y: Array, rule: Array, repeats: Array, found: Array, why: Array) -> None:
    """Sets each row's reason, and replaces its fit by its residual from it and its scale by its weight."""
    centre, per_unit, low, high, rounding, floor, quietest, per_below, per_above, start, end = rule
    fit, spread, below, above = found[1], found[2], found[3], found[4]
    for i in range(len(y)):
        label, scale = min(max((y[i] - centre) * per_unit, -HUGE), HUGE), max(spread[i], floor)
        residual = label - min(max(fit[i], low), high)
        score = (residual - min(max(residual, -rounding), rounding)) / scale
        trust = min(max(0.5 + (0.5 / SOFTNESS) * (1 - max(score * per_above, -score * per_below)), 0.0), 1.0)
        outside = (x[i] <= start) | (x[i] > end)
        trust *= (below[i] <= score) & (score <= above[i]) & ~outside
        why[i] = (trust < 0.5) * (1 + (score < 0)) | UNDECIDED * outside
        fit[i], spread[i] = label - fit[i], trust / max(scale, quietest) ** 2
    for k in range(len(repeats)):
        least, most, reason = repeats[k, 0], repeats[k, 1], int(repeats[k, 2])
        for i in range(len(y)):
            repeated = (y[i] >= least) & (y[i] <= most)
            why[i] |= reason * repeated
            spread[i] *= ~repeated


@vector_kernel
def _sweep(
    x: Array, y: Array, weight: Array, rules: tuple[Array, ...], reason: Array, counts: Array, moments: Array
) -> None:
    """Judges the rows, and counts them by cell and reason or, if there are `moments`, adds them up.

    It takes a block at a time through short loops, which vectorise and have no branch to mispredict.
    """
    edges, first, table, rule, repeats = rules
    cell, found, why = np.empty(BLOCK, np.uint32), np.empty((5, BLOCK)), np.empty(BLOCK, np.int32)
    for start in range(0, len(y), BLOCK):
        xs, reasons, weights = x[start : start + BLOCK], reason[start : start + BLOCK], weight[start : start + BLOCK]
        _look_up(xs, edges, first, table, cell, found)
        _judge(xs, y[start : start + BLOCK], rule, repeats, found, why)
        for i in range(len(xs)):
            reasons[i] = why[i]
        for i in range(len(xs) if len(counts) else 0):
            counts[cell[i], U(min(why[i], STUCK + 1))] += 1
        for i in range(len(weights)):
            found[2, i] *= weights[i]
        for i in range(len(xs) if len(moments) else 0):
            c, t, mass = U(cell[i]), found[0, i], found[2, i]
            pull, square, cube = mass * found[1, i], t * t, t * t * t
            moments[c, 0] += mass
            moments[c, 1] += mass * t
            moments[c, 2] += mass * square
            moments[c, 3] += mass * cube
            moments[c, 4] += mass * cube * t
            moments[c, 5] += mass * cube * square
            moments[c, 6] += mass * cube * cube
            moments[c, 7] += pull
            moments[c, 8] += pull * t
            moments[c, 9] += pull * square
            moments[c, 10] += pull * cube


def suits(surface: Surface, judge: Judge) -> bool:
    plain_rule = judge.rival is None and judge.bad_groups is None and len(judge.repeats) <= MOST_REPEATS
    return plain_rule and len(surface.low) == 1 and len(surface.terms) == 1 and len(surface.terms[0].powers) == 4


def _repeat_ranges(judge: Judge) -> Array:
    ranges = np.empty((len(judge.repeats), 3))
    for k, repeat in enumerate(judge.repeats):
        leak = 1.01 * repeat.leak * judge.labels.unit
        ranges[k] = repeat.value - leak, repeat.value + leak, UNDECIDED if repeat.share or leak else STUCK
    return ranges


class Line:
    def __init__(self, surface: Surface, judge: Judge, more_edges: list[Array]) -> None:
        (term,), labels, noise = surface.terms, judge.labels, judge.noise
        low, high = term.edges[0][[0, -1]]
        walls = [np.array([np.nextafter(block.low[0], -np.inf), block.high[0]]) for block in judge.blocks]
        edges = np.concatenate([*term.edges, *(factor.nodes for factor in noise.factors), *walls, *more_edges])
        self.edges, self.repeats = np.unique(np.clip(edges, low, high)), _repeat_ranges(judge)
        after = ((self.edges[1:-1] - low) * (BUCKETS / (high - low)) + 1.001).astype(np.int64)
        self.first = np.cumsum(np.bincount(after, minlength=BUCKETS + 2)[: BUCKETS + 1], dtype=np.uint32)
        self.tops = self.edges[1:, None]  # a point of each cell
        self.table = np.zeros((len(self.tops), 9))
        cell, shift = self._within(term.edges[0])
        self.table[:, :4] = (term.coef[cell, None] @ shift)[:, 0] / labels.unit
        scales = noise.level * np.ones(len(self.edges))
        for factor in noise.factors:
            scales *= np.interp(self.edges, factor.nodes, factor.scales)
        self.table[:, 4], self.table[:, 5], self.table[:, 6:8] = scales[:-1], np.diff(scales), (-np.inf, np.inf)
        for block in judge.blocks:
            inside = (self.edges[1:] >= block.low[0]) & (self.edges[1:] <= block.high[0])
            for side in (block.side,) if block.side else (-1, 1):
                self.table[inside, 6 + (side > 0)] = side * BLOCK_CUT
        bounds, (below, above) = labels.scaled(np.array(surface.bounds)), judge.cuts
        self.table[:, 8] = 1 / np.diff(self.edges)
        self.rule = np.array(
            [
                labels.centre,
                1 / labels.unit,
                *bounds,
                labels.step / 2,
                noise.floor,
                0.0,
                1 / below,
                1 / above,
                low,
                high,
            ]
        )

    def _within(self, coarse: Array) -> tuple[Array, Array]:
        """Each cell's coarse cell, and the matrix that rewrites a cubic from the one to the other."""
        cell = np.searchsorted(coarse, self.edges[1:]) - 1
        width = np.diff(coarse)[cell]
        start, length = (self.edges[:-1] - coarse[cell]) / width, np.diff(self.edges) / width
        starts, lengths = np.vander(start, 4, True), np.vander(length, 4, True)
        return cell, BINOMIALS * starts[:, np.abs(FOUR[:, None] - FOUR)] * lengths[:, None]

    def aim(self, basis: Basis, base: Array, quietest: float, factors: Array) -> None:
        """Prepares `add`. The basis's edges must be among the table's; `factors` weigh the table's cells."""
        (axis,), (offsets,) = basis.tensors[0].axes, basis.tensors[0].offsets
        cell, shift = self._within(axis.edges)
        self.basis, self.factors, self.rule[6] = basis, factors, quietest
        self.pieces, self.columns = axis.pieces[cell] @ shift, offsets[axis.splines[cell]]
        self.above_base = self.table[:, :4] - (base[self.columns][:, None] @ self.pieces)[:, 0]

    def _run(self, X: Array, y: Array, weight: Array, counts: Array, moments: Array) -> Array:
        reason, rules = np.empty(len(y), np.uint8), (self.edges, self.first, self.table, self.rule, self.repeats)
        _sweep(plain(X[:, 0]), plain(y), weight, rules, reason, counts, moments)
        return reason

    def count(self, X: Array, y: Array) -> tuple[Array, Array]:
        """Each row's reason; and the rows, but for the undecided ones, by cell of the table and reason."""
        counts = np.zeros((len(self.table), STUCK + 2), np.int64)
        return self._run(X, y, np.empty(0), counts, np.empty((0, 11))), counts[:, :-1]

    def add(self, X: Array, y: Array, weight: Array | None) -> tuple[Array, Array]:
        """The moments in each cell of the table, and the rows that are still to be judged and added."""
        moments, weight = np.zeros((len(self.table), 11)), np.empty(0) if weight is None else plain(weight)
        return moments, np.flatnonzero(self._run(X, y, weight, np.empty((0, 4), np.int64), moments) == UNDECIDED)

    def sums(self, moments: Array) -> Sums:
        moments = moments * self.factors[:, None]
        sums, left, right = Sums.zero(self.basis), self.columns[:, :, None], self.columns[:, None, :]
        squares = moments[:, FOUR[:, None] + FOUR]
        products = self.pieces @ squares @ self.pieces.swapaxes(1, 2)
        pulls = moments[:, 7:, None] + squares @ self.above_base[:, :, None]
        entries = np.minimum(left, right) * sums.gram.shape[1] + np.abs(right - left)
        sums.gram.flat[:] = np.bincount(entries.ravel(), (products * (left <= right)).ravel(), sums.gram.size)
        for k, powers in enumerate((pulls, moments[:, :4, None])):
            sums.moments[:, k] = np.bincount(self.columns.ravel(), (self.pieces @ powers).ravel(), len(sums.gram))
        return sums
