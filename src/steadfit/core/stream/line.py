"""A fit of one input as a table, so that one kernel can place rows in it, judge them, and add them up or count them.

The table's cells are so fine that in each one the fit is a cubic, the noise scale a line, and the mixture's shares
constant. Each also lies within one cell of a target: the splines that add up the rows, or the grid that counts them.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.robust.noise import locate_nodes
from steadfit.core.robust.rule import Rule
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.smoother import Sums
from steadfit.core.stream import line_loops
from steadfit.core.stream.line_loops import BLOCK, COPIES, LOWER, MOMENTS, SCALE, TARGET_PLACE, UPPER
from steadfit.core.stream.sources import Batch
from steadfit.core.stream.tallies import NONE, UNCOUNTED
from steadfit.core.surface import Surface, buckets_for, locate_column

POWERS = np.arange(4)[:, None] + np.arange(4)
SQUARES = POWERS + (POWERS > 3)  # the moment that each product of two powers is
ROUNDING = 1e-12  # relative: a band is narrower by so much, which is far more than the fit and its scale are off by


def suits(surface: Surface) -> bool:
    plain_curve = len(surface.low) == 1 and len(surface.terms) == 1 and not surface.linear and not len(surface.derived)
    return plain_curve and len(surface.terms[0].powers) == 4


class Line:
    def __init__(self, surface: Surface, rule: Rule, target: Array) -> None:
        """`target` holds the edges of the target's cells."""
        (term,), labels, noise = surface.terms, rule.labels, rule.noise
        self.surface, self.rule, self.target, (own,) = surface, rule, target, term.edges
        edges = np.concatenate([own, *(factor.nodes for factor in noise.factors), *rule.grid.edges, target])
        edges = np.sort(edges[(edges > own[0]) & (edges <= own[-1])])
        self.edges = edges = np.concatenate([own[:1], edges[:-1][edges[:-1] < edges[1:]], own[-1:]])
        self.lines = lines = np.empty((len(edges) - 1, 2, 4))
        cell, start, length = self._within(own)
        a, b, c, d = term.coef.take(cell, axis=0).T / labels.unit
        lines[:, 0, LOWER] = a + start * (b + start * (c + start * d))  # Taylor's series at the start of the cell
        lines[:, 1, LOWER] = length * (b + start * (2 * c + 3 * start * d))
        lines[:, 0, UPPER], lines[:, 1, UPPER] = length**2 * (c + 3 * start * d), length**2 * length * d
        scales = replace(noise, floor=0.0).scale(edges[:, None], edges)
        lines[:, 0, SCALE], lines[:, 1, SCALE] = scales[:-1], scales[1:] - scales[:-1]
        self.targets, lines[:, 0, TARGET_PLACE], lines[:, 1, TARGET_PLACE] = self._within(target)
        self.limits = labels.scaled(np.array(surface.bounds)).tolist()
        table = lines, rule.grid.cells(edges[1:, None]), *self.limits, float(noise.floor)
        first = buckets_for(edges, 2**16)
        locate_column(np.empty((0, 1)), 0, edges, first, cell, scales)  # fills it, before threads share it
        self.line = edges, first, table, float(labels.centre), float(labels.unit)

    def _within(self, coarse: Array) -> tuple[Array, Array, Array]:
        """Each cell's coarse cell, and its start and length in that one."""
        cell, place = locate_nodes(self.edges[:, None], self.edges, 0, coarse)
        start = place[:-1] * (cell[:-1] == cell[1:])
        return cell[1:], start, place[1:] - start

    @cached_property
    def bands(self) -> Array:
        """Per cell, a band around the fit's chord in which the mixture flags no row. It is empty at a bound."""
        (a, c, scale, _), (b, d, growth, _) = self.lines.transpose(1, 2, 0)
        rise, (low, high) = b + c + d, self.limits
        bend = np.abs(c) / 4 + 0.4 * np.abs(d) + ROUNDING * (np.abs(a) + np.abs(b) + np.abs(c) + scale)
        free = (a + np.minimum(rise, 0) - bend > low) & (a + np.maximum(rise, 0) + bend < high)
        least = np.maximum(scale + np.minimum(growth, 0), self.rule.noise.floor)
        return np.stack([a, rise, free * (1 - ROUNDING) * self.rule.mixture.never_flagged * least - bend], axis=1)

    def _given(self, batch: Batch, say: Array) -> tuple[Any, ...]:
        """What both kernels take."""
        rule, (X, y, weight, groups) = self.rule, batch
        spread = rule.spread(weight)
        rows = plain(self.surface.wrap(X)), plain(y), NONE if spread is None else spread, say, rule.expelled(groups)
        room = *np.empty((2, BLOCK), np.int64), *np.empty((4, BLOCK)), *rule.mixture.room(BLOCK)
        return rows, self.line, rule.mixture.tables, rule.bars, room

    def moments(self, batch: Batch, say: Array, per_variance: Array, quietest: float) -> Array:
        moments = np.zeros((len(self.target) - 1, COPIES, MOMENTS))
        rows, line, tables, bars, room = self._given(batch, say)
        line_loops.add_up(rows, line, tables, bars, room, (per_variance, quietest, self.targets), moments)
        return moments.sum(axis=1)

    def count(self, batch: Batch, say: Array, counts: Array, trusted: Array) -> None:
        """Adds to the counts of the target's cells, and marks the trusted rows unless `trusted` is empty."""
        rows, line, tables, bars, room = self._given(batch, say)
        bands = np.zeros_like(self.bands) if len(rows[2]) else self.bands
        sieve = bands, *np.empty((2, BLOCK), np.int64), np.empty(BLOCK, np.uint8)
        fine = np.zeros((len(bands), UNCOUNTED + 1), np.int64)
        line_loops.count(rows, line, tables, bars, room, sieve, (fine, trusted))
        starts = np.flatnonzero(np.concatenate([[True], self.targets[1:] > self.targets[:-1]]))
        counts[self.targets[starts]] += np.add.reduceat(fine, starts)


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
