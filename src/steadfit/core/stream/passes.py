"""The work done on every row once the sample has taught the rule: adding up the trusted ones, and counting."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import loop
from steadfit.core.robust.groups import Says
from steadfit.core.robust.mixture import HONEST
from steadfit.core.robust.regions import Grid
from steadfit.core.robust.rule import Rule
from steadfit.core.robust.score import BY_CHANCE
from steadfit.core.spline.smoother import Sums
from steadfit.core.stream import line
from steadfit.core.stream.learning import Lesson
from steadfit.core.stream.sources import Batch, Source
from steadfit.core.surface import Surface, U, flat_index, locate

KINDS = np.array([0, 1, 1, 2, 2, 1, 3, 2, 4])  # the column of `Counts.cells` for each reason; missing rows have none
BLOCK = 16_384  # rows of one input that are worked on together: so few stay in the processor's cache
WORTH_A_TABLE = 30_000  # rows of a batch: fewer are judged sooner than a table is built


class Judged(NamedTuple):
    batch: Batch  # with the columns that the terms use
    scale: Array
    trust: Array
    reason: Array
    home: Array  # the cell of the rule's grid
    cell: Array  # of the table, for a single input
    place: Array


class Judging:
    """Applies the rule to batches. A single input is looked up in a table, whose cells also end at `edges`."""

    def __init__(self, surface: Surface, rule: Rule, edges: list[Array]) -> None:
        self.surface, self.rule = surface, rule
        self.line = line.Line(surface, rule, edges) if line.suits(surface) else None
        self.places = np.empty(0) if self.line is None else rule.grid.cells(self.line.tops)

    def __call__(self, batch: Batch) -> Iterator[Judged]:
        rule = self.rule
        if self.line is None:
            placed = batch._replace(X=self.surface.place(batch.X))
            _, scale, trust, reason = rule.verdicts(self.surface, batch.X, batch.y, batch.groups, batch.weight)
            yield Judged(placed, scale, trust, reason, rule.grid.cells(placed.X), self.places, self.places)
            return
        wrapped = batch._replace(X=self.surface.wrap(batch.X))
        for start in range(0, len(batch.y), BLOCK):
            X, y, weight, groups = part = wrapped.take(slice(start, start + BLOCK))
            cell, (place, fitted, scale) = self.line.look_up(X)
            scale, home = rule.row_scale(scale, weight), self.places.take(cell)
            yield Judged(part, scale, *rule.judge(X, y, groups, fitted, scale, home), home, cell, place)


class Adder:
    """Judges a batch by `surface`, and adds up its trusted rows on the smoother's present knots. Holds no rows."""

    def __init__(self, surface: Surface, lesson: Lesson, says: Says | None, unit_weight: float) -> None:
        state, self.says = lesson.state, says
        self.basis, self.base, self.quietest = state.smoother.basis, state.smoother.coef, state.quietest()
        self.judging = Judging(surface, lesson.rule, [self.basis.tensors[0].axes[0].edges])
        # Where hardly any row is honest, those near the curve are junk. Among many rows they would pull it.
        peopled = np.clip(2 * state.mixture.shares[:, HONEST] / BY_CHANCE - 1, 0, 1)
        self.per_weight, self.per_variance = 1 / unit_weight, peopled * state.say[:, 1] / state.dispersion

    def _precision(self, judged: Judged) -> Array:
        batch = judged.batch
        weight = self.per_variance.take(judged.home) * judged.trust / np.maximum(judged.scale, self.quietest) ** 2
        if batch.weight is not None:
            weight *= batch.weight > 0 if self.judging.rule.unit_weight else self.per_weight * batch.weight
        return weight if self.says is None or batch.groups is None else weight * self.says.of(batch.groups)

    def __call__(self, batch: Batch) -> Sums:
        """For a single input, the table's moments stand in the place of the sums."""
        table = self.judging.line
        sums = Sums.zero(self.basis) if table is None else Sums(np.empty(0), np.zeros((len(table.tops), line.MOMENTS)))
        for judged in self.judging(batch):
            X, y, weight = judged.batch.X, self.judging.rule.labels.scaled(judged.batch.y), self._precision(judged)
            if table is not None:
                table.add(judged.cell, judged.place, weight, y, sums.moments)
            elif len(self.basis.tensors) == 1 and self.basis.entries == 64:
                self._add_by_cell(X, y, weight, sums)
            else:
                self._add(X, y, weight, sums)
        return sums

    def total(self, source: Source) -> Sums:
        sums, table = source.total(self, Sums.joined), self.judging.line
        assert sums is not None
        return sums if table is None else table.sums(sums.moments, self.basis, self.base)

    def _add(self, X: Array, y: Array, weight: Array, sums: Sums) -> None:
        size = max(1024, 2**17 // self.basis.entries)  # the design matrix of so few rows stays in the cache
        for start in range(0, len(y), size):
            part = slice(start, start + size)
            rows = self.basis.rows(X[part])
            rows.add_products(weight[part], y[part] - rows.times(self.base), *sums)

    def _add_by_cell(self, X: Array, y: Array, weight: Array, sums: Sums) -> None:
        """Rows in one cell share their splines, so each cell is one dense product."""
        (tensor,) = self.basis.tensors
        cell = flat_index(locate(X, tensor.inputs, tuple(axis.edges for axis in tensor.axes))[0], tensor.shape)
        order = np.argsort(cell.astype(np.uint16), kind="stable")
        for part in np.array_split(order, len(order) // 2048 + 1):
            rows = self.basis.rows(X[part])
            rows.add_runs(weight[part], y[part] - rows.times(self.base), cell[part], *sums)


class Counts(NamedTuple):
    cells: Array  # (cells, 4): trusted rows, rows that lie off the curve, other rejected rows, far rows
    masks: list[Array]

    def joined(self, other: "Counts") -> "Counts":
        return Counts(self.cells + other.cells, self.masks + other.masks)


@loop
def _count(cell: Array, reason: Array, counts: Array) -> None:
    for i in range(len(cell)):
        counts[U(cell[i]), U(KINDS[reason[i]])] += 1


class Counter:
    """Judges a batch and counts its rows over a grid. With `masks`, it also says which rows are trusted."""

    def __init__(self, surface: Surface, rule: Rule, grid: Grid, masks: bool) -> None:
        self.surface, self.rule, self.grid, self.masks = surface, rule, grid, masks

    @cached_property
    def _table(self) -> tuple[Judging, Array]:
        judging = Judging(self.surface, self.rule, list(self.grid.edges))
        assert judging.line is not None
        return judging, self.grid.cells(judging.line.tops)

    def __call__(self, batch: Batch) -> Counts:
        X, y, weight, groups = batch
        if len(y) >= WORTH_A_TABLE and line.suits(self.surface):
            judging, cells = self._table
            parts = [(cells.take(judged.cell), judged.reason) for judged in judging(batch)]
            cell, reason = map(np.concatenate, zip(*parts, strict=True))
        else:
            reason = self.rule.verdicts(self.surface, X, y, groups, weight).reason
            cell = self.grid.cells(self.surface.place(X))
        counts, rows = np.zeros((self.grid.size, 5), np.int64), slice(None) if weight is None else weight > 0
        _count(cell[rows], reason[rows], counts)
        return Counts(counts[:, :4], [reason == 0] if self.masks else [])

    def total(self, source: Source) -> Counts:
        counts = source.total(self, Counts.joined)
        assert counts is not None
        return counts
