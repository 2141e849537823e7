"""A fit of one input as a table, so that one kernel can place rows in it, judge them and add them up.

The table's cells are so fine that in each one the fit is a cubic, the noise scale a line, and the mixture's shares
constant. Each also lies within one cell of a target: the splines that add up the rows, or the grid that counts them.
"""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.jit import loop
from steadfit.core.quads import lane, load, plus, store, zero
from steadfit.core.robust.labels import scale_labels
from steadfit.core.robust.mixture import Arrays, Tables, weigh_into
from steadfit.core.robust.noise import locate_nodes
from steadfit.core.robust.rule import Rule, bar_rows
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.smoother import Sums
from steadfit.core.stream.sources import Batch
from steadfit.core.stream.tallies import UNCOUNTED, count_rows, weigh_in
from steadfit.core.surface import Surface, U, buckets_for, locate_column

BLOCK = 2048  # rows that are worked on together: so few stay in the processor's nearest caches
# A cell holds four lines along it, as their starts and then their rises. The fit is LOWER + place**2 * UPPER.
LOWER, UPPER, SCALE, TARGET_PLACE = range(4)
MOMENTS = 12  # per cell of the target: weights times the powers 0 to 3 and 3 to 6 of the place, and labels times 0 to 3
POWERS = np.arange(4)[:, None] + np.arange(4)
SQUARES = POWERS + (POWERS > 3)  # the moment that each product of two powers is
UNITS = np.eye(4)
NONE = np.empty(0)


@loop
def _look_up(cell: Array, place: Array, table: Array, homes: Array, limits: Any, found: Arrays) -> None:
    """Finds the fit, the scale and the cell of the rule's grid. `place` becomes the one in the target's cell."""
    (low, high, floor), (fitted, scale, home) = limits, found
    for i in range(len(cell)):
        c, t = cell[i], place[i]
        lines = plus(load(table, 8 * c), t, load(table, 8 * c + 4))
        fitted[i], scale[i] = lane(lines, LOWER) + t * t * lane(lines, UPPER), lane(lines, SCALE)
        place[i], home[i] = lane(lines, TARGET_PLACE), homes[U(c)]
    for i in range(len(cell)):
        fit = fitted[i] if fitted[i] > low else low
        fitted[i], scale[i] = fit if fit < high else high, scale[i] if scale[i] > floor else floor


@loop
def _add_moments(cell: Array, place: Array, y: Array, weight: Array, targets: Array, moments: Array) -> None:
    one, first, second, third = load(UNITS, 0), load(UNITS, 4), load(UNITS, 8), load(UNITS, 12)
    for i in range(len(y)):
        t, at = place[i], MOMENTS * targets[U(cell[i])]
        weighted = plus(zero(), weight[i], plus(one, t, plus(first, t, plus(second, t, third))))
        store(moments, at, plus(load(moments, at), 1.0, weighted))
        store(moments, at + 4, plus(load(moments, at + 4), t * t * t, weighted))
        store(moments, at + 8, plus(load(moments, at + 8), y[i], weighted))


@loop
def _run(rows: Arrays, line: Any, tables: Tables, bars: Arrays, room: Arrays, adding: Any, counting: Arrays) -> None:
    """Judges a block of rows at a time, and adds up their moments or, if there is no room for any, counts them."""
    X, y, spread, say, expelled = rows
    edges, first, table, homes, targets, limits, centre, unit = line
    cells, home, places, labels, fitted, scale, trust, reason, parts = room
    (per_variance, quietest, moments), (counts, trusted) = adding, counting
    for start in range(0, len(y), BLOCK):
        part = slice(start, start + BLOCK)
        x, given, factors, says, kept = X[part], y[part], spread[part], say[part], trusted[part]
        cell, scaled = cells[: len(x)], labels[: len(x)]
        locate_column(x, 0, edges, first, cell, places)
        _look_up(cell, places, table, homes, limits, (fitted, scale, home))
        for i in range(len(factors)):
            scale[i] *= factors[i]
        scale_labels(given, centre, unit, scaled)
        weigh_into((scaled, fitted, scale, home), tables, trust, reason, parts)
        bar_rows(x, given, expelled[part], bars, trust, reason)
        if len(moments):
            weigh_in(per_variance, home[: len(x)], scale, quietest, says, trust)
            _add_moments(cell, places, scaled, trust, targets, moments)
        else:
            count_rows(cell, reason, says, counts)
            for i in range(len(kept)):
                kept[i] = not reason[i]


def suits(surface: Surface) -> bool:
    plain_curve = len(surface.low) == 1 and len(surface.terms) == 1 and not surface.linear and not len(surface.derived)
    return plain_curve and len(surface.terms[0].powers) == 4


class Line:
    def __init__(self, surface: Surface, rule: Rule, target: Array) -> None:
        """`target` holds the edges of the target's cells."""
        (term,), labels, noise = surface.terms, rule.labels, rule.noise
        self.surface, self.rule, self.target = surface, rule, target
        (own,) = term.edges
        edges = np.concatenate([own, *(factor.nodes for factor in noise.factors), *rule.grid.edges, target])
        edges = np.sort(edges[(edges > own[0]) & (edges <= own[-1])])
        self.edges = edges = np.concatenate([own[:1], edges[:-1][edges[:-1] < edges[1:]], own[-1:]])
        table, scales = np.empty((len(edges) - 1, 2, 4)), np.full(len(edges), noise.level)
        cell, start, length = self._within(own)
        a, b, c, d = term.coef.take(cell, axis=0).T / labels.unit
        table[:, 0, LOWER] = a + start * (b + start * (c + start * d))  # Taylor's series at the start of the cell
        table[:, 1, LOWER] = length * (b + start * (2 * c + 3 * start * d))
        table[:, 0, UPPER], table[:, 1, UPPER] = length**2 * (c + 3 * start * d), length**2 * length * d
        for factor in noise.factors:
            scales *= factor.between(*locate_nodes(edges[:, None], edges, 0, factor.nodes))
        table[:, 0, SCALE], table[:, 1, SCALE] = scales[:-1], scales[1:] - scales[:-1]
        self.targets, table[:, 0, TARGET_PLACE], table[:, 1, TARGET_PLACE] = self._within(target)
        homes = rule.grid.cells(edges[1:, None])
        first = buckets_for(edges, 2**16)
        locate_column(np.empty((0, 1)), 0, edges, first, cell, scales)  # fills it, before threads share it
        limits = *labels.scaled(np.array(surface.bounds)).tolist(), float(noise.floor)
        self.line = edges, first, table, homes, self.targets, limits, float(labels.centre), float(labels.unit)

    def _within(self, coarse: Array) -> tuple[Array, Array, Array]:
        """Each cell's coarse cell, and its start and length in that one."""
        cell, place = locate_nodes(self.edges[:, None], self.edges, 0, coarse)
        start = place[:-1] * (cell[:-1] == cell[1:])
        return cell[1:], start, place[1:] - start

    def _run(self, batch: Batch, say: Array, adding: tuple[Array, float, Array], counts: Array, trusted: Array) -> None:
        rule, (X, y, weight, groups) = self.rule, batch
        spread = rule.spread(weight)
        rows = plain(self.surface.wrap(X)), plain(y), NONE if spread is None else spread, say, rule.expelled(groups)
        room = *np.empty((2, BLOCK), np.int64), *np.empty((4, BLOCK)), *rule.mixture.room(BLOCK)
        _run(rows, self.line, rule.mixture.tables, rule.bars, room, adding, (counts, trusted))

    def count(self, batch: Batch, say: Array, counts: Array, trusted: Array) -> None:
        """Adds to the counts of the target's cells, and marks the trusted rows unless `trusted` is empty."""
        fine = np.zeros((len(self.targets), UNCOUNTED + 1), np.int64)
        self._run(batch, say, (NONE, 0.0, NONE[:, None]), fine, trusted)
        starts = np.flatnonzero(np.concatenate([[True], self.targets[1:] > self.targets[:-1]]))
        counts[self.targets[starts]] += np.add.reduceat(fine, starts)

    def moments(self, batch: Batch, say: Array, per_variance: Array, quietest: float) -> Array:
        moments = np.zeros((len(self.target) - 1, MOMENTS))
        self._run(batch, say, (per_variance, quietest, moments), np.empty((0, 0), np.int64), np.empty(0, np.bool_))
        return moments


def sums_of(moments: Array, basis: Basis, base: Array) -> Sums:
    """From the moments in each cell of a basis of one input."""
    (axis,), (offsets,) = basis.tensors[0].axes, basis.tensors[0].offsets
    pieces, columns = axis.pieces, offsets[axis.splines]
    sums, left, right = Sums.zero(basis), columns[:, :, None], columns[:, None, :]
    squares = moments[:, SQUARES]
    products = pieces @ squares @ pieces.swapaxes(1, 2)
    pulls = moments[:, 8:, None] - squares @ (base[columns][:, None] @ pieces).swapaxes(1, 2)
    entries = np.minimum(left, right) * sums.gram.shape[1] + np.abs(right - left)
    sums.gram.flat[:] = np.bincount(entries.ravel(), (products * (left <= right)).ravel(), sums.gram.size)
    for k, powers in enumerate((pulls, moments[:, :4, None])):
        sums.moments[:, k] = np.bincount(columns.ravel(), (pieces @ powers).ravel(), len(sums.gram))
    return sums
