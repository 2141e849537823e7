"""A sum of tensors, and its design matrix."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import loop
from steadfit.core.quads import lane, load, plus, store, zero
from steadfit.core.spline.banded import CUBIC, NO_CORE, SparseRows, U
from steadfit.core.spline.fours import RowsInFours
from steadfit.core.spline.panels import Core
from steadfit.core.spline.tensor import Levels, Tensor, in_order
from steadfit.core.surface import Term, locate

WORTH_PANELS = (150, 0.3)  # coefficients, and their share of all, by which a band must be longer than it is wide


@loop
def axis_rows(
    cell: Array, place: Array, powers: Array, columns: Array, start: int, column: Array, value: Array
) -> None:
    """Writes the splines of one axis into each row, from entry `start` on.

    `powers` is (cells, power of the place, 4 splines), and `columns` has the splines' columns in each cell.
    """
    width, entries = columns.shape[1], column.shape[1]
    for i in range(len(cell)):
        c, t = cell[i], place[i]
        upper = plus(load(powers, 16 * c + 8), t, load(powers, 16 * c + 12))
        splines = plus(load(powers, 16 * c), t, plus(load(powers, 16 * c + 4), t, upper))
        if width == CUBIC:
            store(value, entries * i + start, splines)
            for j in range(CUBIC):
                column[i, U(start + j)] = columns[U(c), j]
        else:
            for j in range(width):
                column[i, U(start + j)], value[i, U(start + j)] = columns[U(c), j], lane(splines, j)


@loop
def _widen(axis_column: Array, axis_value: Array, start: int, done: int, column: Array, value: Array) -> None:
    """Multiplies the `done` entries from `start` of each row by the splines of one more axis."""
    width, entries = axis_column.shape[1], column.shape[1]
    for i in range(len(column)):
        for a in range(done - 1, -1, -1):
            base, factor, at = column[i, U(start + a)], value[i, U(start + a)], start + width * a
            if width == CUBIC:
                store(value, entries * i + at, plus(zero(), factor, load(axis_value, CUBIC * i)))
                for j in range(CUBIC):
                    column[i, U(at + j)] = base + axis_column[i, j]
            else:
                for j in range(width):
                    column[i, U(at + j)], value[i, U(at + j)] = base + axis_column[i, j], factor * axis_value[i, j]


def _by_power(pieces: Array) -> Array:
    powers = np.zeros((len(pieces), CUBIC, CUBIC))
    powers[:, :, : pieces.shape[1]] = pieces.swapaxes(1, 2)
    return powers


def _empty(rows: int, entries: int) -> SparseRows:
    return SparseRows(np.empty((rows, entries), np.uint32), np.empty((rows, entries)))


@dataclass(frozen=True, eq=False)
class Basis:
    """A sum of tensors, with their coefficients side by side."""

    tensors: tuple[Tensor, ...]

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        return tuple(slice(*ends) for ends in pairwise(accumulate((t.size for t in self.tensors), initial=0)))

    @cached_property
    def band_shape(self) -> tuple[int, int]:
        size = self.spans[-1].stop
        reach = self.tensors[0].reach if len(self.tensors) == 1 else size
        return size, (size if 4 * reach > size > 100 else reach) + 1  # LAPACK beats a band that wide

    @cached_property
    def core(self) -> Core:
        """The part of a dense matrix that it pays to solve as a band: a cubic tensor, or a category's levels."""
        best, size = NO_CORE, self.band_shape[0]
        most = max(WORTH_PANELS[0], WORTH_PANELS[1] * size)
        for tensor, span in zip(self.tensors, self.spans, strict=True) if size > most else ():
            if all(axis.degree == 3 for axis in tensor.axes):
                core = Core(span.start, span.stop, tensor.reach)
            elif len(tensor.axes) == 1 and isinstance(tensor.axes[0], Levels):
                core = Core(span.start + 1, span.stop, 0)  # after the coefficient that all levels share
            else:
                continue  # a shrunk interaction's penalty reaches farther than its rows do
            if core.stop - core.start - core.reach > most:
                best, most = core, core.stop - core.start - core.reach
        return best

    @cached_property
    def entries(self) -> int:
        return sum(prod(axis.splines.shape[1] for axis in tensor.axes) for tensor in self.tensors)

    @cached_property
    def _factors(self) -> list[list[tuple[Any, Array, Array]]]:
        """Per tensor: its axes from the slowest, each with its pieces and what its splines add to a column."""
        factors = []
        for tensor, span in zip(self.tensors, self.spans, strict=True):
            order = sorted(range(len(tensor.axes)), key=tensor.shape.__getitem__)[::-1]
            axes, own = [tensor.axes[a] for a in order], [tensor.offsets[a][tensor.axes[a].splines] for a in order]
            own[0] = own[0] + span.start
            factors.append([(axis, _by_power(axis.pieces), columns) for axis, columns in zip(axes, own, strict=True)])
        return factors

    def rows(self, X: Array) -> SparseRows:
        rows, start, folded, cubic = _empty(len(X), self.entries), 0, False, True
        for factors in self._factors:
            done = 0
            for axis, powers, columns in factors:
                cell, place = locate(X, (axis.column,), (axis.edges,))
                if done:
                    more = _empty(len(X), columns.shape[1])
                    axis_rows(cell[0], place[0], powers, columns, 0, *more)
                    _widen(*more, start, done, *rows)
                else:
                    axis_rows(cell[0], place[0], powers, columns, start, *rows)
                done = max(done, 1) * columns.shape[1]
                folded, cubic = folded or axis.periodic, cubic and axis.degree == 3
            start += done
        if folded:
            return in_order(*rows)
        return RowsInFours(*rows) if start > CUBIC and cubic else rows

    def terms(self, coef: Array) -> tuple[Term, ...]:
        return tuple(tensor.term(coef[span]) for tensor, span in zip(self.tensors, self.spans, strict=True))
