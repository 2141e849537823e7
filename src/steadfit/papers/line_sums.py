"""Window sums for one input. A ring is two runs of the sorted rows, and whole blocks in a run enter by their moments.

A block's moments are taken about its own middle and it lies inside the ring, so moving them cancels nothing.
Blocks come in ever larger sizes, so a run takes time in proportion to the logarithm of its rows.
"""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import kernel

SMALLEST = (
    4  # a block has at least 2^this rows: smaller blocks leave fewer loose rows at a run's ends, and a run has more
)
GROWTH = 3  # each size of block is 2^this times the last: less puts fewer blocks in a run, and more have to be summed
ZERO: Any = np.int64(0)  # a literal 0 would compile each kernel that it is passed to twice


@kernel
def _first_above(x: Array, start: int, stop: int, centre: float, width: float, limit: float) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        if (x[middle] - centre) / width <= limit:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def _add_rows(x: Array, y: Array, start: int, stop: int, centre: float, width: float, out: Array, at: int) -> None:
    """out[at, p, k] gains the sum of y^p u^k. The kernel's own factor needs k to go two past what is returned."""
    degree = out.shape[2] // 2 - 1
    for i in range(start, stop):
        u, raised, label = (x[i] - centre) / width, 1.0, y[i]
        out[at, 2, 0] += label * label
        out[at, 2, 1] += label * label * u
        out[at, 2, 2] += label * label * u * u
        for k in range(degree + 3):
            out[at, 0, k] += raised
            out[at, 1, k] += raised * label
            raised *= u
        for k in range(degree + 3, 2 * degree + 3):
            out[at, 0, k] += raised
            raised *= u


@kernel
def _add_block(blocks: Array, block: int, shift: float, scale: float, work: Array, out: Array) -> None:
    """From a block's moments of t, adds those of u = shift + scale * t to out[0], by Pascal's triangle."""
    degree = out.shape[2] // 2 - 1
    for p in range(3):
        raised = 1.0
        for k in range((2 - p) * degree + 3):
            value = blocks[block, p, k] * raised
            for j in range(k):
                work[j], value = value, value + shift * work[j]
            work[k] = value
            out[0, p, k] += value
            raised *= scale


@kernel
def line_sums(x: Array, y: Array, centres: Array, widths: Array, ends: Array, shape: Array, out: Array) -> None:
    """Adds to out[centre, ring, part] the weighted sums of u^k up to twice the degree, y u^k up to the degree, and y^2.

    Ring k reaches to |u| = ends[k]. With two parts, the kernel's flat and falling parts are kept apart.
    """
    degree, smalls = out.shape[3] // 3 - 1, len(x) >> SMALLEST
    blocks = np.empty((smalls + smalls // (2**GROWTH - 1), 3, 2 * degree + 3))
    known = np.zeros(len(blocks), np.uint8)
    sums, work = np.empty((1, 3, 2 * degree + 3)), np.empty(2 * degree + 3)
    for c in range(len(centres)):
        centre, width = centres[c, 0], widths[c, 0]
        middle = _first_above(x, ZERO, len(x), centre, width, 0.0)
        for side in (-1, 1):
            inner = middle
            for ring in range(len(ends)):
                low, high = (inner, len(x)) if side > 0 else (ZERO, inner)
                outer = _first_above(x, low, high, centre, width, side * ends[ring])
                start, stop, inner = min(inner, outer), max(inner, outer), outer
                if start == stop:
                    continue
                sums.fill(0.0)
                while start < stop:
                    bits, size = SMALLEST, 1 << SMALLEST
                    if start & (size - 1) or start + size > stop:
                        size = min(stop - start, size - (start & (size - 1)))
                        _add_rows(x, y, start, start + size, centre, width, sums, ZERO)
                    else:
                        smaller = 0  # blocks of the smaller sizes, which come first in `blocks`
                        while not start & ((size << GROWTH) - 1) and start + (size << GROWTH) <= stop:
                            smaller, bits, size = smaller + (len(x) >> bits), bits + GROWTH, size << GROWTH
                        block = smaller + (start >> bits)
                        half = (x[start + size - 1] - x[start]) / 2
                        origin = x[start] + half
                        if not known[block]:
                            known[block] = 1
                            blocks[block].fill(0.0)
                            _add_rows(x, y, start, start + size, origin, half if half else 1.0, blocks, block)
                        _add_block(blocks, block, (origin - centre) / width, half / width, work, sums)
                    start += size
                at = 0
                for p in range(3):
                    for k in range((2 - p) * degree + 1):
                        out[c, ring, 0, at] += shape[0] * sums[0, p, k]
                        out[c, ring, -1, at] -= shape[1] * side * sums[0, p, k + 1] + shape[2] * sums[0, p, k + 2]
                        at += 1
