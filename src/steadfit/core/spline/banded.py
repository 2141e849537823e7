"""Sparse rows, and the symmetric band matrices that their products make.

A band matrix of shape (size, reach + 1) holds entry (i, j), for j from i to i + reach, at [i, j - i].
With reach = size this is the layout of a dense matrix too, which is then handed to LAPACK.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from steadfit.core.arrays import Array
from steadfit.core.jit import vector_kernel

U = np.uint64  # Numba skips its test for negative indices on these


@vector_kernel
def _times(index: Array, value: Array, coef: Array, out: Array) -> None:
    for i in range(len(out)):
        total = 0.0
        for a in range(index.shape[1]):
            total += value[i, a] * coef[index[i, a]]
        out[i] = total


@vector_kernel
def _add_products(index: Array, value: Array, weight: Array, y: Array, reach: int, band: Array, sums: Array) -> None:
    for i in range(len(weight)):
        if weight[i] > 0:
            for a in range(index.shape[1]):
                scaled, row = weight[i] * value[i, a], U(index[i, a]) * U(reach)
                sums[index[i, a], 0] += scaled * y[i]
                sums[index[i, a], 1] += scaled
                for b in range(a, index.shape[1]):
                    band[row + U(index[i, U(b)])] += scaled * value[i, U(b)]


@vector_kernel
def _add_runs(index: Array, value: Array, weight: Array, y: Array, run: Array, band: Array, sums: Array) -> None:
    entries = index.shape[1]
    block = np.zeros((entries, entries))
    for i in range(len(weight)):
        for a in range(entries):
            scaled = weight[i] * value[i, a]
            sums[index[i, a], 0] += scaled * y[i]
            sums[index[i, a], 1] += scaled
            for b in range(a // 16 * 16, entries):  # whole vectors
                block[a, U(b)] += scaled * value[i, U(b)]
        if i + 1 == len(weight) or run[i + 1] != run[i]:
            for a in range(entries):
                for b in range(a, entries):
                    band[index[i, a], index[i, b] - index[i, a]] += block[a, b]
                for b in range(entries):
                    block[a, b] = 0.0


@vector_kernel
def _forms(index: Array, value: Array, reach: int, band: Array, out: Array) -> None:
    for i in range(len(out)):
        total = 0.0
        for a in range(index.shape[1]):
            row = U(index[i, a]) * U(reach)
            inner = 0.5 * band[row + U(index[i, a])] * value[i, a]
            for b in range(a + 1, index.shape[1]):
                inner += band[row + U(index[i, U(b)])] * value[i, U(b)]
            total += inner * value[i, a]
        out[i] = 2 * total


class SparseRows(NamedTuple):
    """A matrix with the same number of entries in each row, in increasing order of column."""

    column: Array  # (rows, entries), uint32
    value: Array

    def times(self, coef: Array) -> Array:
        out = np.empty(len(self.value))
        _times(self.column, self.value, coef, out)
        return out

    def add_products(self, weight: Array, y: Array, band: Array, sums: Array) -> None:
        """Adds B' W B to `band`, and B' W y and B' W 1 to the two columns of `sums`."""
        _add_products(self.column, self.value, weight, y, band.shape[1] - 1, band.reshape(-1), sums)

    def add_runs(self, weight: Array, y: Array, run: Array, band: Array, sums: Array) -> None:
        """`add_products`, faster where long runs of rows have the same `run` and so the same columns."""
        _add_runs(self.column, self.value, weight, y, run, band, sums)

    def shifted(self, by: int) -> "SparseRows":
        return SparseRows(self.column + np.uint32(by), self.value) if by else self

    def forms(self, band: Array) -> Array:
        """b' M b for each row b."""
        out = np.empty(len(self.value))
        _forms(self.column, self.value, band.shape[1] - 1, band.reshape(-1), out)
        return out


@vector_kernel
def _solve_and_invert(factor: Array, x: Array, inverse: Array, work: Array) -> None:
    """L D L' in place, then the solution, and the band of the inverse by Takahashi's recurrence."""
    size, width = factor.shape
    for i in range(size):
        span = min(width, size - i)
        pivot = 1 / factor[i, 0] if factor[i, 0] > 0 else 0.0
        for a in range(1, span):
            ratio = factor[i, U(a)] * pivot
            for b in range(span - a):
                factor[U(i + a), U(b)] -= ratio * factor[i, U(a + b)]
            x[U(i + a)] -= ratio * x[i]
        factor[i, 0] = pivot
    for i in range(size - 1, -1, -1):
        span, pivot, total = min(width, size - i), factor[i, 0], x[i]
        for a in range(span):
            work[a] = 0.0
        for a in range(1, span):
            entry = factor[i, U(a)]
            total -= entry * x[U(i + a)]
            along = inverse[U(i + a), 0] * entry
            for b in range(1, span - a):
                along += inverse[U(i + a), U(b)] * factor[i, U(a + b)]
                work[U(a + b)] += inverse[U(i + a), U(b)] * entry
            work[U(a)] += along
        x[i], own = total * pivot, 1.0
        for a in range(1, span):
            inverse[i, U(a)] = -work[U(a)] * pivot
            own -= inverse[i, U(a)] * factor[i, U(a)]
        inverse[i, 0] = own * pivot


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def solve_and_invert(band: Array, right: Array) -> tuple[Array, Array]:
    """The solution of a positive definite system, and the band of its inverse. `band` is overwritten."""
    size, solution, inverse = len(band), right.copy(), np.zeros(band.shape)
    if band.shape[1] > size > 100:
        with _libraries().limit(limits=1, user_api="blas"):  # its rounding depends on the number of threads
            factor, failed = lapack.dpotrf(dense(band).T, lower=True)
            if not failed:
                dense(inverse)[:] = lapack.dpotri(factor, lower=True)[0].T
                return lapack.dpotrs(factor, right, lower=True)[0], inverse
    _solve_and_invert(band, solution, inverse, np.empty(band.shape[1]))
    return solution, inverse


def dense(band: Array) -> Array:
    """The upper triangle of a matrix whose reach is its size, as a view."""
    return band.reshape(-1)[: len(band) ** 2].reshape(len(band), -1)


@vector_kernel
def _product_diagonal(left: Array, right: Array, out: Array) -> None:
    size, width = left.shape
    for i in range(size):
        total = left[i, 0] * right[i, 0]
        for a in range(1, min(width, size - i)):
            product = left[i, U(a)] * right[i, U(a)]
            total += product
            out[U(i + a)] += product
        out[i] += total


def product_diagonal(left: Array, right: Array) -> Array:
    out = np.zeros(len(left))
    _product_diagonal(left, right, out)
    return out
