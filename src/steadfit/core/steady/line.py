"""The judge's rule for one input as a table, so that a single loop can judge rows and add them up.

The table's cells are so fine that in each one the fit is a cubic, the noise scale a line and the cuts constant. Its
columns: the fit (0-3), the scale (4-5), the blocks' cuts (6-7), the smoother's base (8-11) and the scores between
which trust is whole (12-13).
"""

from math import comb

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.jit import vector_kernel
from steadfit.core.steady.judge import BLOCK_CUT, STUCK, Judge
from steadfit.core.steady.labels import HUGE
from steadfit.core.steady.smoother import Sums
from steadfit.core.steady.splines import FOUR, Basis
from steadfit.core.steady.tails import SOFTNESS
from steadfit.core.surface import Surface, locate

UNDECIDED = 255  # the reason for a row that the table leaves to the judge
MOST_REPEATS = 8  # each costs every row a comparison
BINOMIALS = np.array([[comb(p, q) for q in range(4)] for p in range(4)])


@vector_kernel
def _judge_and_add(
    cell: Array, place: Array, y: Array, weight: Array, table: Array, rule: Array, reason: Array, moments: Array
) -> None:
    """Rows whose `reason` is already set are skipped, and so are the sums if `weight` is empty."""
    centre, per_unit, low, high, rounding, floor, quietest, per_below, per_above = rule
    for i in range(len(y)):
        if reason[i]:
            continue
        c, t = np.uint64(cell[i]), place[i]
        label = min(max((y[i] - centre) * per_unit, -HUGE), HUGE)
        fitted = min(max(table[c, 0] + t * (table[c, 1] + t * (table[c, 2] + t * table[c, 3])), low), high)
        scale, residual = max(table[c, 4] + t * table[c, 5], floor), label - fitted
        trust = 1.0
        if not table[c, 12] * scale < residual < table[c, 13] * scale:
            score = (residual - min(max(residual, -rounding), rounding)) / scale
            trust = min(max(0.5 + (0.5 / SOFTNESS) * (1 - max(score * per_above, -score * per_below)), 0.0), 1.0)
            trust *= table[c, 6] <= score <= table[c, 7]
            reason[i] = (trust < 0.5) * (1 + (score < 0))
        if len(weight):
            mass = trust * weight[i] / max(scale, quietest) ** 2
            pull = mass * (label - table[c, 8] - t * (table[c, 9] + t * (table[c, 10] + t * table[c, 11])))
            square, cube = t * t, t * t * t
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


class Line:
    def __init__(self, surface: Surface, judge: Judge, more_edges: list[Array]) -> None:
        (term,), labels, noise = surface.terms, judge.labels, judge.noise
        low, high = self.ends = term.edges[0][[0, -1]]
        walls = [np.array([np.nextafter(block.low[0], -np.inf), block.high[0]]) for block in judge.blocks]
        edges = np.concatenate([*term.edges, *(factor.nodes for factor in noise.factors), *walls, *more_edges])
        self.edges, self.repeats, self.unit = np.unique(np.clip(edges, low, high)), judge.repeats, labels.unit
        self.tops = self.edges[1:, None]  # a point of each cell
        self.table = np.zeros((len(self.tops), 14))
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
        self.table[:, 12:] = np.clip(self.table[:, 6:8], -below * (1 - SOFTNESS), above * (1 - SOFTNESS))
        self.rule = np.array(
            [labels.centre, 1 / labels.unit, *bounds, labels.step / 2, noise.floor, 0.0, 1 / below, 1 / above]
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
        self.table[:, 8:12] = (base[self.columns][:, None] @ self.pieces)[:, 0]

    def _run(self, X: Array, y: Array, weight: Array) -> tuple[Array, Array, Array]:
        x, reason, moments = X[:, 0], np.zeros(len(y), np.uint8), np.zeros((len(self.table), 11))
        for repeat in self.repeats:
            if repeat.leak:
                reason[
                    (y >= repeat.value - 1.01 * repeat.leak * self.unit)
                    & (y <= repeat.value + 1.01 * repeat.leak * self.unit)
                ] = UNDECIDED
            reason |= (y == repeat.value) * np.uint8(UNDECIDED if repeat.share else STUCK)
        if x.min() <= self.ends[0] or x.max() > self.ends[1]:
            reason[(x <= self.ends[0]) | (x > self.ends[1])] = UNDECIDED
        (cell,), (place,) = locate(X, (0,), (self.edges,))
        _judge_and_add(cell, place, plain(y), weight, self.table, self.rule, reason, moments)
        return cell, reason, moments

    def reasons(self, X: Array, y: Array) -> tuple[Array, Array]:
        """Each row's cell in the table, and its reason."""
        return self._run(X, y, np.empty(0))[:2]

    def add(self, X: Array, y: Array, weight: Array) -> tuple[Sums, Array]:
        """The sums, and the rows that are still to be judged and added."""
        _, reason, moments = self._run(X, y, plain(weight))
        moments *= self.factors[:, None]
        sums, left, right = Sums.zero(self.basis), self.columns[:, :, None], self.columns[:, None, :]
        products = self.pieces @ moments[:, FOUR[:, None] + FOUR] @ self.pieces.swapaxes(1, 2)
        entries = np.minimum(left, right) * sums.gram.shape[1] + np.abs(right - left)
        sums.gram.flat[:] = np.bincount(entries.ravel(), (products * (left <= right)).ravel(), sums.gram.size)
        for k, powers in enumerate((moments[:, 7:, None], moments[:, :4, None])):
            sums.moments[:, k] = np.bincount(self.columns.ravel(), (self.pieces @ powers).ravel(), len(sums.gram))
        return sums, np.flatnonzero(reason == UNDECIDED)
