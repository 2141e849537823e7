"""Sums over the cells of a grid. Counts have the shape (cells, kinds of row), with the cells in C order."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import loop, uint


@loop
def add_windows(counts: Array, shape: Array, radius: int, out: Array, work: Array) -> None:
    """`window_sums` for kernels, into `out`. It, `counts` and the scratch array `work` are flat and of one length."""
    block = len(counts)
    for i in range(block):
        out[i] = counts[i]
    for length in shape:
        stride = block // length
        for i in range(len(out)):
            work[i] = out[i]
        for start in range(0, len(out), block):
            for shift in range(stride, min(radius + 1, length) * stride, stride):
                for i in range(start, start + block - shift):
                    out[uint(i)] += work[uint(i + shift)]
                for i in range(start, start + block - shift):
                    out[uint(i + shift)] += work[uint(i)]
        block = stride


def window_sums(counts: Array, shape: tuple[int, ...], radius: int) -> Array:
    """Per cell of a grid of that `shape`, the sums of `counts` over the cells at most `radius` away along each axis."""
    out = np.empty(counts.size)
    add_windows(counts.ravel(), np.array(shape), radius, out, np.empty(counts.size))
    return out.reshape(counts.shape)


@loop
def _add_pairs(cell: Array, first: Array, second: Array, counts: Array) -> None:
    for i in range(len(cell)):
        counts[uint(cell[i]), 0] += first[i]
        counts[uint(cell[i]), 1] += second[i]


def pair_sums(cell: Array, cells: int, first: Array, second: Array) -> Array:
    """(cells, 2): the sums of two values of the rows, in each cell. It is two `np.bincount`s in one pass."""
    counts = np.zeros((cells, 2))
    _add_pairs(cell, np.asarray(first, np.float64), np.asarray(second, np.float64), counts)
    return counts
