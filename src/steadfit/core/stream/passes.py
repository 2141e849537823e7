"""The work done on every row once the sample has taught the rule: adding up the trusted ones, and counting."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.groups import Says
from steadfit.core.robust.judge import Judge
from steadfit.core.robust.learning import Lesson
from steadfit.core.robust.regions import Grid
from steadfit.core.spline.smoother import Sums
from steadfit.core.stream import line
from steadfit.core.stream.sources import Batch, Source
from steadfit.core.surface import Surface, flat_index, locate

KINDS = np.array([0, 1, 1, 2, 2, 1, 3, 2])  # the column of `Counts.cells` for each reason


class Added(NamedTuple):
    sums: Sums
    moments: Array  # of the rows that the table of a single input took

    def joined(self, other: "Added") -> "Added":
        return Added(self.sums.joined(other.sums), self.moments + other.moments)


class Adder:
    """Judges a batch by `surface`, and adds up its trusted rows on the smoother's present knots. Holds no rows."""

    def __init__(self, surface: Surface, lesson: Lesson, says: Says | None, unit_weight: float) -> None:
        rounds = lesson.rounds
        self.surface, self.judge, self.desert, self.says = surface, lesson.judge, lesson.desert, says
        self.basis, self.base, self.quietest = rounds.smoother.basis, rounds.smoother.coef, rounds.quietest()
        self.factor = 1 / (unit_weight * rounds.dispersion)  # from a row's weight and noise to its inverse variance
        self.line = None
        if line.suits(surface, self.judge):
            borders = [] if self.desert is None else [self.desert.borders()]
            self.line = line.Line(surface, self.judge, [self.basis.tensors[0].axes[0].edges, *borders])
            self.line.aim(self.basis, self.base, self.quietest, self._factors(self.line.tops))

    def _factors(self, X: Array) -> Array:
        return np.full(len(X), self.factor) if self.desert is None else self.factor * ~self.desert.holds(X)

    def __call__(self, batch: Batch) -> Added:
        weight = batch.weight
        if self.says is not None and batch.groups is not None:
            weight = self.says.of(batch.groups) * (1.0 if weight is None else weight)
        batch, moments = batch._replace(weight=weight), np.empty(0)
        if self.line is not None:
            moments, rest = self.line.add(self.surface.wrap(batch.X), batch.y, weight)
            batch = batch.take(rest)
        return Added(self.add(batch) if len(batch.y) else Sums.zero(self.basis), moments)

    def total(self, source: Source) -> Sums:
        added = source.total(self, Added.joined)
        assert added is not None
        return added.sums if self.line is None else added.sums.joined(self.line.sums(added.moments))

    def add(self, batch: Batch) -> Sums:
        sums, weight = Sums.zero(self.basis), 1.0 if batch.weight is None else batch.weight
        _, scale, trust, _ = self.judge.verdicts(self.surface, batch.X, batch.y, batch.groups)
        X, y = self.surface.wrap(batch.X), self.judge.labels.scaled(batch.y)
        weight = weight * trust * self._factors(X) / np.maximum(scale, self.quietest) ** 2
        if len(self.basis.tensors) == 1 and self.basis.entries == 64:
            return self._add_by_cell(X, y, weight, sums)
        size = max(1024, 2**17 // self.basis.entries)  # the design matrix of so few rows stays in the cache
        for start in range(0, len(y), size):
            part = slice(start, start + size)
            rows = self.basis.rows(X[part])
            rows.add_products(weight[part], y[part] - rows.times(self.base), *sums)
        return sums

    def _add_by_cell(self, X: Array, y: Array, weight: Array, sums: Sums) -> Sums:
        """Rows in one cell share their splines, so each cell is one dense product."""
        (tensor,) = self.basis.tensors
        cell = flat_index(locate(X, tensor.inputs, tuple(axis.edges for axis in tensor.axes))[0], tensor.shape)
        order = np.argsort(cell.astype(np.uint16), kind="stable")
        for part in np.array_split(order, len(order) // 2048 + 1):
            rows = self.basis.rows(X[part])
            rows.add_runs(weight[part], y[part] - rows.times(self.base), cell[part], *sums)
        return sums


class Counts(NamedTuple):
    cells: Array  # (cells, 4): trusted rows, rows that lie off the curve, other rejected rows, far rows
    masks: list[Array]

    def joined(self, other: "Counts") -> "Counts":
        return Counts(self.cells + other.cells, self.masks + other.masks)


class Counter:
    """Judges a batch and counts its rows over a grid. With `masks`, it also says which rows are trusted."""

    def __init__(self, surface: Surface, judge: Judge, grid: Grid, masks: bool) -> None:
        self.surface, self.judge, self.grid, self.masks = surface, judge, grid, masks
        self.line = line.Line(surface, judge, list(grid.edges)) if line.suits(surface, judge) else None
        if self.line is not None:
            self.slots = (4 * grid.cells(self.line.tops)[:, None] + KINDS[:4]).ravel()

    def __call__(self, batch: Batch) -> Counts:
        if self.line is None or (batch.weight is not None and not batch.weight.all()):
            reason, counts = self.count(batch)
        else:
            reason, fine = self.line.count(self.surface.wrap(batch.X), batch.y)
            counts = np.bincount(self.slots, fine.ravel(), 4 * self.grid.size).astype(np.int64)
            if counts.sum() < len(reason):
                rest = np.flatnonzero(reason == line.UNDECIDED)
                reason[rest], more = self.count(batch.take(rest))
                counts += more
        return Counts(counts.reshape(-1, 4), [reason == 0] if self.masks else [])

    def total(self, source: Source) -> Counts:
        counts = source.total(self, Counts.joined)
        assert counts is not None
        return counts

    def count(self, batch: Batch) -> tuple[Array, Array]:
        reason = self.judge.verdicts(self.surface, batch.X, batch.y, batch.groups).reason
        slots = 4 * self.grid.cells(self.surface.wrap(batch.X)) + KINDS.take(reason)
        return reason, np.bincount(slots if batch.weight is None else slots[batch.weight > 0], None, 4 * self.grid.size)
