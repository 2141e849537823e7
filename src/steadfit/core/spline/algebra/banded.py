"""Design matrices with few entries a row, and the symmetric band matrices of their normal equations.

A band matrix of shape (size, reach + 1) holds entry (i, j), for j from i to i + reach, at [i, j - i]. With reach =
size, the same memory is the upper triangle of a dense matrix: see `dense`.

A single cubic curve has kernels of its own, which `baseline` calls from inside its compiled loop.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import formula, loop, uint
from steadfit.core.runtime.simd import lane, load, plus, summed, zero
from steadfit.core.spline.algebra.panels import Core, solve_dense
from steadfit.core.spline.algebra.tiles import solve_band

CUBIC = 4  # the B-splines of a cubic curve that are not zero at a point, and so the width of its band
NO_CORE = Core()
ROUNDED_ZERO = 1e-13  # a spline with a smaller value is at its last knot


@loop
def times(column: Array, value: Array, coef: Array, out: Array) -> None:
    entries = column.shape[1]
    for i in range(len(out)):
        if entries == CUBIC and column[i, 3] - column[i, 0] == 3:
            out[i] = summed(plus(zero(), load(value, CUBIC * i), load(coef, column[i, 0])))
        else:
            total = 0.0
            for a in range(entries):
                total += value[i, a] * coef[column[i, a]]
            out[i] = total


@loop
def add_products(column: Array, value: Array, weight: Array, y: Array, band: Array, sums: Array) -> None:
    entries = column.shape[1]
    for i in range(len(weight)):
        if weight[i] > 0:
            for a in range(entries):
                scaled, row = weight[i] * value[i, a], uint(column[i, a])
                sums[row, 0] += scaled * y[i]
                sums[row, 1] += scaled
                for b in range(a, entries):
                    band[row, uint(column[i, uint(b)]) - row] += scaled * value[i, uint(b)]


@loop
def add_cubic_products(column: Array, value: Array, weight: Array, y: Array, band: Array, sums: Array) -> None:
    """`add_products` for four adjacent columns a row. Consecutive rows in one cell are summed in registers."""
    i = uint(0)
    while i < uint(len(weight)):
        first = column[i, 0]
        by_0 = by_1 = by_2 = by_3 = by_y = by_one = zero()
        while i < uint(len(weight)) and column[i, 0] == first:
            if weight[i] > 0:
                scaled = plus(zero(), weight[i], load(value, uint(CUBIC) * i))
                by_0, by_1 = plus(by_0, value[i, 0], scaled), plus(by_1, value[i, 1], scaled)
                by_2, by_3 = plus(by_2, value[i, 2], scaled), plus(by_3, value[i, 3], scaled)
                by_y, by_one = plus(by_y, y[i], scaled), plus(by_one, 1.0, scaled)
            i += uint(1)
        block = by_0, by_1, by_2, by_3
        for a in range(CUBIC):
            row = uint(first + a)
            sums[row, 0] += lane(by_y, a)
            sums[row, 1] += lane(by_one, a)
            for b in range(CUBIC - a):
                band[row, b] += lane(block[a], a + b)


@formula
def _form(column: Array, value: Array, i: int, band: Array, cubic: bool) -> float:
    total, entries = 0.0, CUBIC if cubic else column.shape[1]
    for a in range(entries):
        row = uint(column[i, 0] + a if cubic else column[i, a])
        inner = 0.5 * band[row, 0] * value[i, a]
        for b in range(a + 1, entries):
            inner += band[row, uint(b - a) if cubic else column[i, uint(b)] - row] * value[i, uint(b)]
        total += inner * value[i, a]
    return 2 * total


@loop
def forms(column: Array, value: Array, band: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = _form(column, value, i, band, False)


@loop
def cubic_forms(column: Array, value: Array, band: Array, out: Array) -> None:
    """`forms` for four adjacent columns a row."""
    for i in range(len(out)):
        out[i] = _form(column, value, i, band, True)


@loop
def _drop_zeros(column: Array, value: Array, zeros: Array, new_column: Array, new_value: Array) -> None:
    """Copies the rows into narrower ones. A row with more `zeros` than it must lose keeps its last ones."""
    lost = column.shape[1] - new_column.shape[1]
    for i in range(len(value)):
        dropped = 0
        for a in range(column.shape[1]):
            if zeros[i, a] and dropped < lost:
                dropped += 1
            else:
                new_column[i, uint(a - dropped)], new_value[i, uint(a - dropped)] = column[i, a], value[i, a]


class SparseRows(NamedTuple):
    """A matrix with the same number of entries in each row, in increasing order of column."""

    column: Array  # (rows, entries), uint32
    value: Array

    def _is_cubic(self, band: Array) -> bool:
        """Whether each row has four adjacent columns: so narrow a band leaves no room for gaps."""
        return bool(self.column.shape[1] == band.shape[1] == CUBIC)

    def times(self, coef: Array) -> Array:
        out = np.empty(len(self.value))
        times(self.column, self.value, coef, out)
        return out

    def add_products(self, weight: Array, y: Array, band: Array, sums: Array) -> None:
        """Adds B' W B to `band`, and B' W y and B' W 1 to the two columns of `sums`."""
        add = add_cubic_products if self._is_cubic(band) else add_products
        add(self.column, self.value, weight, y, band, sums)

    def without_zeros(self) -> "SparseRows":
        """The same matrix with fewer entries. An input with few values has a knot at each, where splines are zero."""
        zeros = np.abs(self.value) < ROUNDED_ZERO
        shape = len(zeros), max(zeros.shape[1] - np.count_nonzero(zeros, axis=1).min(), 1)
        fewer = SparseRows(np.empty(shape, np.uint32), np.empty(shape))
        _drop_zeros(*self, zeros, *fewer)
        return fewer

    def take(self, part: slice) -> "SparseRows":
        return type(self)(self.column[part], self.value[part])

    def shifted(self, by: int) -> "SparseRows":
        return SparseRows(self.column + np.uint32(by), self.value) if by else self

    def forms(self, band: Array) -> Array:
        """The quadratic form b' M b of each row b: its variance, if the band M is the coefficients' covariance."""
        out = np.empty(len(self.value))
        write = cubic_forms if self._is_cubic(band) else forms
        write(self.column, self.value, band, out)
        return out


@loop
def solve_cubic(factor: Array, x: Array, inverse: Array) -> None:
    """`solve_band` for a width of 4: L D L' in place, then `x`, and the band of the inverse by Takahashi's recurrence.

    The band must be 0 past the last column.
    """
    size = len(factor)
    for i in range(size):
        pivot, own = 1 / factor[i, 0] if factor[i, 0] > 0 else 0.0, x[i]
        for a in range(1, CUBIC):
            if i + a < size:
                ratio, row = factor[i, uint(a)] * pivot, uint(i + a)
                for b in range(CUBIC - a):
                    factor[row, uint(b)] -= ratio * factor[i, uint(a + b)]
                x[row] -= ratio * own
        factor[i, 0] = pivot
    for back in range(size):
        i = uint(size - 1 - back)
        pivot, total, own = factor[i, 0], x[i], 1.0
        for ahead in range(1, CUBIC):
            a, along = uint(CUBIC - ahead), 0.0
            if CUBIC - ahead <= back:
                entry = factor[i, a]
                total -= entry * x[i + a]
                along = inverse[i + a, 0] * entry
                for b in range(1, ahead):
                    known = inverse[i + a, uint(b)]
                    along += known * factor[i, a + uint(b)]
                    inverse[i, a + uint(b)] -= known * (entry * pivot)
            inverse[i, a] = -along * pivot
        for a in range(1, CUBIC):
            own -= factor[i, uint(a)] * inverse[i, uint(a)]
        x[i], inverse[i, 0] = total * pivot, own * pivot


def solve_and_invert(band: Array, right: Array, core: Core = NO_CORE) -> tuple[Array, Array]:
    """The solution of a positive definite system, and the band of its inverse. `band` is overwritten."""
    if band.shape[1] > len(band) > 100:
        with suppress(np.linalg.LinAlgError):  # the band solvers below can skip a pivot that is not positive
            return solve_dense(dense(band), right, core, dense(inverse := np.zeros(band.shape))), inverse
    solution, inverse = right.copy(), np.zeros(band.shape)
    (solve_cubic if band.shape[1] == CUBIC else solve_band)(band, solution, inverse)
    return solution, inverse


def dense(band: Array) -> Array:
    """The upper triangle of a matrix whose reach is its size, as a view."""
    return band.reshape(-1)[: len(band) ** 2].reshape(len(band), -1)


@loop
def add_product_diagonal(left: Array, right: Array, out: Array) -> None:
    size, width = left.shape
    for i in range(size):
        total = left[i, 0] * right[i, 0]
        for a in range(1, min(width, size - i)):
            product = left[i, uint(a)] * right[i, uint(a)]
            total += product
            out[uint(i + a)] += product
        out[i] += total


def product_diagonal(left: Array, right: Array) -> Array:
    """The diagonal of the product of two symmetric band matrices. It gives each coefficient's degrees of freedom."""
    out = np.zeros(len(left))
    add_product_diagonal(left, right, out)
    return out
