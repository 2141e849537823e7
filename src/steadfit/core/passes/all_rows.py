"""The two passes over all rows, by the rule that the sample gave: to add up the trusted rows, and to count flags."""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.grid import Grid
from steadfit.core.model.mixture import HONEST
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import Surface
from steadfit.core.passes import table_loops
from steadfit.core.passes.moments import Curves, Moments
from steadfit.core.passes.sample_fit import SampleFit
from steadfit.core.passes.sources import CHUNK_VALUES, Batch, Source
from steadfit.core.passes.table import NONE, Numbered, Table, numbered
from steadfit.core.passes.table_loops import TABLE_BLOCK, UNCOUNTED, count_rows
from steadfit.core.robust.refine.curve_step import least_slope
from steadfit.core.robust.select.groups import GroupWeights
from steadfit.core.robust.select.priors import CHANCE_COVERAGE
from steadfit.core.spline.rare_levels import RareSums
from steadfit.core.spline.smoother import Smoother, Sums

WORTH_A_TABLE = 30_000  # rows: for fewer, building a `Table` takes longer than applying the rule directly


Totals = tuple[Sums, RareSums | None]


def _joined(a: Totals, b: Totals) -> Totals:
    return a[0].joined(b[0]), a[1] and b[1] and a[1].joined(b[1])


class RowAccumulator:
    """Weighs rows by their distance from `surface`, and adds up the normal equations on the `smoother`'s knots."""

    def __init__(
        self, surface: Surface, fit: SampleFit, smoother: Smoother, groups: GroupWeights | None, unit_weight: float
    ) -> None:
        state, self.rule, self.group_weights, self.per_weight = fit.state, fit.rule, groups, 1 / unit_weight
        self.basis, self.base, self.curves = smoother.basis, smoother.coef, Curves(smoother.basis)
        self.rare, targets, cells = smoother.rare, {}, 0
        self.response, self.least_slope = state.response, least_slope(state)
        for axis in self.curves.axes:
            targets[axis.column] = Numbered(axis.edges, cells + np.arange(len(axis.pieces)))
            cells += len(axis.pieces)
        self.table, self.offset = Table(surface, self.rule, targets), fit.sample.hints.offset
        # In a cell with hardly any honest rows, those near the curve are junk. In large data they would pull the fit.
        covered = (2 * state.mixture.shares[:, HONEST] / CHANCE_COVERAGE - 1).clip(0, 1)
        self.weighing = covered * state.weight_factor[:, 1] / state.dispersion, float(state.min_scale())

    def _weight_factor(self, batch: Batch) -> Array:
        """The factor that each row's weight, group and episode give it. It is empty if all rows count alike."""
        factor = None if self.group_weights is None or batch.groups is None else self.group_weights.of(batch.groups)
        if batch.weight is not None:
            own = batch.weight > 0 if self.rule.unit_weight else self.per_weight * batch.weight
            factor = own if factor is None else own * factor
        if self.offset is not None:
            factor = ~self.offset.bars(batch.X, batch.y) * (1.0 if factor is None else factor)
        return NONE if factor is None else plain(factor)

    def _moments(self, batch: Batch, weight: Array = NONE) -> Moments:
        """The batch's moments in each cell. Also fills `weight` with the rows' precisions, unless it is empty."""
        moments, splines = self.curves.zero(), self.curves.splines(TABLE_BLOCK)
        table_loops.add_up(
            *self.table.given(batch, self._weight_factor(batch)), self.weighing, splines, (weight, *moments)
        )
        return moments

    def _sums(self, batch: Batch) -> Totals:
        weight = np.empty(len(batch.y))
        self._moments(batch, weight)
        surface, labels = self.table.surface, self.rule.labels
        placed, y, (centre, unit) = surface.place(batch.X), labels.scaled(batch.y), surface.link.scaling(labels)
        if not self.response.is_linear:
            y, slope = self.response.working((surface.predictor(placed) - centre) / unit, y, self.least_slope)
            weight *= slope**2
        return self._add(placed, y if self.offset is None else y - self.offset.values(placed) / unit, weight)

    def total(self, source: Source) -> Totals:
        if self.curves.axes and self.offset is None and self.response.is_linear:  # moments are of the plain labels
            moments = source.total(self._moments, Moments.joined)
            assert moments is not None
            return self.curves.sums(moments, self.base), None
        sums = source.total(self._sums, _joined)
        assert sums is not None
        return sums

    def _add(self, X: Array, y: Array, weight: Array) -> Totals:
        sums, rare = Sums.zero(self.basis), []
        size = max(1024, 2**17 // self.basis.entries)  # the design matrix of so few rows stays in the cache
        for start in range(0, len(y), size):
            part = slice(start, start + size)
            rows = self.basis.rows(X[part])
            rows.add_products(weight[part], residual := y[part] - rows.times(self.base), *sums)
            rare += [self.rare.sums(X[part], rows, len(self.base), residual, weight[part])] if self.rare else []
        return sums, reduce(RareSums.joined, rare) if rare else None


class Counts(NamedTuple):
    cells: Array  # (cells, 4): trusted rows, rows that lie off the curve, other rejected rows, far rows
    masks: list[Array]

    def joined(self, other: "Counts") -> "Counts":
        return Counts(self.cells + other.cells, self.masks + other.masks)


class RowCounter:
    """Counts the trusted and the flagged rows over a grid. With `masks`, it also marks each trusted row."""

    def __init__(self, surface: Surface, rule: Rule, grid: Grid, masks: bool) -> None:
        self.surface, self.rule, self.grid, self.masks = surface, rule, grid, masks

    @cached_property
    def _table(self) -> Table:
        return Table(self.surface, self.rule, numbered(self.grid))

    def __call__(self, batch: Batch) -> Counts:
        X, y, weight, groups = batch
        counts, weight_factor = (
            np.zeros((self.grid.size, UNCOUNTED + 1), np.int64),
            NONE if weight is None else plain(weight),
        )
        if not self.rule.is_timed and (len(y) >= WORTH_A_TABLE or X.size >= CHUNK_VALUES // 2):
            trusted, axes = np.empty(len(y) * self.masks, np.bool_), len(self.grid.inputs)
            sieve = self.rule.mixture.never_flagged, np.empty(TABLE_BLOCK, np.int64), np.empty(TABLE_BLOCK, np.uint8)
            table_loops.count(*self._table.given(batch, weight_factor), sieve, axes, (counts, trusted))
        else:
            reason = self.rule.verdicts(self.surface, X, y, groups, weight).reason
            count_rows(self.grid.cells(self.surface.place(X)), reason, weight_factor, counts)
            trusted = reason == 0
        return Counts(counts[:, :UNCOUNTED], [trusted] if self.masks else [])

    def total(self, source: Source) -> Counts:
        counts = source.total(self, Counts.joined)
        assert counts is not None
        return counts
