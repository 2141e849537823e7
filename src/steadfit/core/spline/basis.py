"""The basis of an additive model: tensor-product splines side by side, and their design matrix."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.surface import Term, locate
from steadfit.core.runtime.jit import loop, uint
from steadfit.core.runtime.simd import cubics, lane, load, plus, store, zero
from steadfit.core.spline.algebra.banded import CUBIC, NO_CORE, SparseRows
from steadfit.core.spline.algebra.block_design import BlockDesign
from steadfit.core.spline.algebra.panels import Core
from steadfit.core.spline.tensor import Levels, Tensor, in_order

# A block is solved as a band if its size exceeds its reach by this many coefficients, and this share of all.
WORTH_PANELS = (150, 0.3)

Factor = tuple[Any, Array, Array]


@loop
def axis_rows(
    cell: Array, place: Array, powers: Array, columns: Array, start: int, column: Array, value: Array
) -> None:
    """Evaluates the B-splines of one axis, and writes them into each row of the design from entry `start` on.

    `powers` holds their polynomials, (cells, powers, 4 splines), and `columns` their columns in each cell.
    """
    width, entries = columns.shape[1], column.shape[1]
    for i in range(len(cell)):
        c, t = cell[i], place[i]
        splines = cubics(powers, 16 * c, t)
        if width == CUBIC:
            store(value, entries * i + start, splines)
            for j in range(CUBIC):
                column[i, uint(start + j)] = columns[uint(c), j]
        else:
            for j in range(width):
                column[i, uint(start + j)], value[i, uint(start + j)] = columns[uint(c), j], lane(splines, j)


@loop
def _widen(axis_column: Array, axis_value: Array, start: int, done: int, column: Array, value: Array) -> None:
    """The row-wise Kronecker product of the `done` entries from `start` with the splines of one more axis, in place."""
    width, entries = axis_column.shape[1], column.shape[1]
    for i in range(len(column)):
        for a in range(done - 1, -1, -1):
            base, factor, at = column[i, uint(start + a)], value[i, uint(start + a)], start + width * a
            if width == CUBIC:
                store(value, entries * i + at, plus(zero(), factor, load(axis_value, CUBIC * i)))
                for j in range(CUBIC):
                    column[i, uint(at + j)] = base + axis_column[i, j]
            else:
                for j in range(width):
                    column[i, uint(at + j)] = base + axis_column[i, j]
                    value[i, uint(at + j)] = factor * axis_value[i, j]


def _factors(tensor: Tensor, start: int) -> list[Factor]:
    """Per axis, the longest first: the axis, its polynomials for `axis_rows`, and what it adds to a column's number."""
    factors: list[Factor] = []
    lone = len(tensor.axes) == 1 and not tensor.axes[0].periodic
    for a in (0,) if lone else sorted(range(len(tensor.axes)), key=tensor.shape.__getitem__)[::-1]:
        axis = tensor.axes[a]
        powers = np.zeros((len(axis.pieces), CUBIC, CUBIC))
        powers[:, :, : axis.pieces.shape[1]] = axis.pieces.swapaxes(1, 2)
        columns = axis.splines if lone else tensor.offsets[a][axis.splines]
        factors.append((axis, powers, columns + start if start and not factors else columns))
    return factors


def _core_of(tensors: tuple[Tensor, ...], spans: list[slice]) -> Core:
    """The part of a dense matrix that it pays to solve as a band: a cubic tensor, or a category's levels."""
    best, most = NO_CORE, max(WORTH_PANELS[0], WORTH_PANELS[1] * spans[-1].stop)
    for tensor, span in zip(tensors, spans, strict=True):
        if tensor.size <= most:
            continue
        if all(axis.degree == 3 for axis in tensor.axes):
            core = Core(span.start, span.stop, tensor.reach)
        elif len(tensor.axes) == 1 and isinstance(tensor.axes[0], Levels):
            core = Core(span.start + 1, span.stop, 0)  # after the coefficient that all levels share
        else:
            continue  # a shrunk interaction's penalty reaches farther than its rows do
        if core.stop - core.start - core.reach > most:
            best, most = core, core.stop - core.start - core.reach
    return best


def _empty(rows: int, entries: int) -> SparseRows:
    return SparseRows(np.empty((rows, entries), np.uint32), np.empty((rows, entries)))


@dataclass(frozen=True, eq=False)
class Basis:
    """A sum of tensors, with their coefficients side by side."""

    tensors: tuple[Tensor, ...]
    spans: tuple[slice, ...] = field(init=False)
    entries: int = field(init=False)  # in a row
    band_shape: tuple[int, int] = field(init=False)
    core: Core = field(init=False)
    _factors: list[list[Factor]] = field(init=False)

    def __post_init__(self) -> None:
        spans, factors, size, entries = [], [], 0, 0
        for tensor in self.tensors:
            spans.append(slice(size, size + tensor.size))
            factors.append(_factors(tensor, size))
            size, entries = size + tensor.size, entries + prod([axis.splines.shape[1] for axis in tensor.axes])
        reach = self.tensors[0].reach if len(spans) == 1 else size
        is_dense = 4 * reach > size > 100  # so wide a band is solved sooner as a dense matrix
        shape, core = (size, (size if is_dense else reach) + 1), _core_of(self.tensors, spans) if is_dense else NO_CORE
        vars(self).update(spans=tuple(spans), entries=entries, band_shape=shape, core=core, _factors=factors)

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
        return BlockDesign(*rows) if start > CUBIC and cubic else rows

    def of_terms(self, chosen: list[bool]) -> Array:
        """Marks the coefficients of the chosen tensors."""
        return np.repeat(chosen, [tensor.size for tensor in self.tensors])

    def terms(self, coef: Array) -> tuple[Term, ...]:
        return tuple(tensor.term(coef[span]) for tensor, span in zip(self.tensors, self.spans, strict=True))
