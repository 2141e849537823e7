"""Sums over the cells of a grid. Counts are (cells, kinds of row), and cells run in C order."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import loop, uint


@loop
def add_windows(counts: Array, shape: Array, radius: int, out: Array, work: Array) -> None:
    """Per cell, the sums of `counts` over the cells at most `radius` away along each axis. All three are flat."""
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
    out = np.empty(counts.size)
    add_windows(counts.ravel(), np.array(shape), radius, out, np.empty(counts.size))
    return out.reshape(counts.shape)


@loop
def _add_pairs(cell: Array, first: Array, second: Array, counts: Array) -> None:
    for i in range(len(cell)):
        counts[uint(cell[i]), 0] += first[i]
        counts[uint(cell[i]), 1] += second[i]


def pair_sums(cell: Array, cells: int, first: Array, second: Array) -> Array:
    """(cells, 2): the sums of two weights of the rows."""
    counts = np.zeros((cells, 2))
    _add_pairs(cell, np.asarray(first, np.float64), np.asarray(second, np.float64), counts)
    return counts
