"""The design matrix of several cubic terms or axes, whose entries come in groups of four adjacent columns.

Its products are taken in blocks of four by four, with SIMD. With the plain loops of `SparseRows`, a fit to a million
rows of three inputs takes 30% longer.
"""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import loop, uint
from steadfit.core.runtime.simd import add_vector, load, plus, summed, zero
from steadfit.core.spline.algebra.banded import SparseRows

UPPER = np.triu(np.ones((4, 4)))
HALF_UPPER = UPPER - np.eye(4) / 2


@loop
def _times(column: Array, value: Array, coef: Array, out: Array) -> None:
    entries = column.shape[1]
    for i in range(len(out)):
        total = zero()
        for a in range(0, entries, 4):
            total = plus(total, load(value, entries * i + a), load(coef, column[i, uint(a)]))
        out[i] = summed(total)


@loop
def _add_products(column: Array, value: Array, weight: Array, y: Array, band: Array, sums: Array) -> None:
    entries, reach = column.shape[1], band.shape[1] - 1
    for i in range(len(weight)):
        if weight[i] > 0:
            w, pull = weight[i], weight[i] * y[i]
            for a in range(0, entries, 4):
                row, own = column[i, uint(a)], load(value, entries * i + a)
                by = (
                    w * value[i, uint(a)],
                    w * value[i, uint(a + 1)],
                    w * value[i, uint(a + 2)],
                    w * value[i, uint(a + 3)],
                )
                add_vector(sums, row, pull, own)
                add_vector(sums, len(band) + row, w, own)
                for k in range(4):
                    add_vector(band, (row + k) * reach + row, by[k], plus(zero(), load(UPPER, 4 * k), own))
                for b in range(a + 4, entries, 4):
                    other, corner = load(value, entries * i + b), row * reach + column[i, uint(b)]
                    for k in range(4):
                        add_vector(band, corner + k * reach, by[k], other)


@loop
def _forms(column: Array, value: Array, band: Array, out: Array) -> None:
    entries, reach = column.shape[1], band.shape[1] - 1
    for i in range(len(out)):
        total = zero()
        for a in range(0, entries, 4):
            row, block = column[i, uint(a)], zero()
            for k in range(4):
                line = plus(zero(), load(band, (row + k) * reach + row), load(HALF_UPPER, 4 * k))
                block = plus(block, value[i, uint(a + k)], line)
            total = plus(total, load(value, entries * i + a), block)
            for b in range(a + 4, entries, 4):
                corner, block = row * reach + column[i, uint(b)], zero()
                for k in range(4):
                    block = plus(block, value[i, uint(a + k)], load(band, corner + k * reach))
                total = plus(total, load(value, entries * i + b), block)
        out[i] = 2 * summed(total)


class BlockDesign(SparseRows):
    __slots__ = ()

    def without_zeros(self) -> SparseRows:
        """Its blocks of four gain more than dropping their zeros would."""
        return self

    def times(self, coef: Array) -> Array:
        out = np.empty(len(self.value))
        _times(self.column, self.value, coef, out)
        return out

    def add_products(self, weight: Array, y: Array, band: Array, sums: Array) -> None:
        apart = np.zeros((2, len(band)))
        _add_products(self.column, self.value, weight, y, band, apart)
        sums += apart.T

    def forms(self, band: Array) -> Array:
        out = np.empty(len(self.value))
        _forms(self.column, self.value, band, out)
        return out
