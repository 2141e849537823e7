"""A sum of tensors, and its design matrix."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import kernel
from steadfit.core.spline.banded import SparseRows
from steadfit.core.spline.tensor import Tensor, in_order
from steadfit.core.surface import Term, locate


@kernel
def _widen(
    cell: Array, place: Array, pieces: Array, columns: Array, start: int, done: int, column: Array, value: Array
) -> None:
    """Multiplies the `done` entries from `start` of each row by the splines of one more axis."""
    width = columns.shape[1]
    for i in range(len(cell)):
        c, t = np.uint64(cell[i]), place[i]
        for a in range(done - 1, -1, -1):
            source = np.uint64(start + a)
            base, factor = column[i, source], value[i, source]
            for j in range(width):
                target = np.uint64(start + width * a + j)
                column[i, target] = base + columns[c, j]
                value[i, target] = factor * (
                    pieces[c, j, 0] + t * (pieces[c, j, 1] + t * (pieces[c, j, 2] + t * pieces[c, j, 3]))
                )


@dataclass(frozen=True, eq=False)
class Basis:
    """A sum of tensors, with their coefficients side by side."""

    tensors: tuple[Tensor, ...]

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        ends = np.cumsum([tensor.size for tensor in self.tensors]).tolist()
        return tuple(slice(end - tensor.size, end) for end, tensor in zip(ends, self.tensors, strict=True))

    @cached_property
    def band_shape(self) -> tuple[int, int]:
        size = self.spans[-1].stop
        reach = self.tensors[0].reach if len(self.tensors) == 1 else size
        return size, (size if 4 * reach > size > 100 else reach) + 1  # LAPACK beats a band that wide

    @cached_property
    def entries(self) -> int:
        return sum(prod(axis.splines.shape[1] for axis in tensor.axes) for tensor in self.tensors)

    def rows(self, X: Array) -> SparseRows:
        column, value = np.empty((len(X), self.entries), np.uint32), np.empty((len(X), self.entries))
        start = 0
        for tensor, span in zip(self.tensors, self.spans, strict=True):
            cell, place = locate(X, tensor.inputs, tuple(axis.edges for axis in tensor.axes))
            column[:, start], value[:, start], done = span.start, 1.0, 1
            for a in sorted(range(len(cell)), key=lambda a: tensor.shape[a])[::-1]:
                axis = tensor.axes[a]
                _widen(cell[a], place[a], axis.pieces, tensor.offsets[a][axis.splines], start, done, column, value)
                done *= axis.splines.shape[1]
            start += done
        folded = any(axis.periodic for tensor in self.tensors for axis in tensor.axes)
        return in_order(column, value) if folded else SparseRows(column, value)

    def terms(self, coef: Array) -> tuple[Term, ...]:
        return tuple(tensor.term(coef[span]) for tensor, span in zip(self.tensors, self.spans, strict=True))
