"""Solves a band matrix, and finds the band of its inverse, four rows at a time with SIMD.

LAPACK has no routine for the band of an inverse. With its Cholesky factor and BLAS products, or with plain loops, a fit
to a rough surface takes 20 to 80% longer.

The rows within reach of the present four are kept in a square window, as a ring buffer. Its last four rows are spare.
"""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import formula, loop, uint
from steadfit.core.runtime.simd import lane, load, plus, store


@formula
def _add_tile(tile: Array, window: Array, source: int, target: int, count: int) -> None:
    """Adds `tile` times four rows of `count` entries to four others. Both start at places in the flat window."""
    side, lines = window.shape[1], (load(tile, 0), load(tile, 4), load(tile, 8), load(tile, 12))
    for at in range(0, count, 4):
        a, b = load(window, source + at), load(window, source + side + at)
        c, d = load(window, source + 2 * side + at), load(window, source + 3 * side + at)
        for k in range(4):
            line, place = lines[k], target + k * side + at
            half = plus(plus(load(window, place), lane(line, 0), a), lane(line, 1), b)
            store(window, place, plus(plus(half, lane(line, 2), c), lane(line, 3), d))


@formula
def _subtract(window: Array, factor: float, source: int, target: int) -> None:
    for j in range(window.shape[1]):
        window[uint(target), j] -= factor * window[uint(source), j]


@formula
def _clear(window: Array, top: int, rows: int) -> None:
    for k in range(top, top + rows):
        for j in range(window.shape[1]):
            window[uint(k), j] = 0.0


@formula
def _fetch(band: Array, first: int, window: Array, top: int, left: int) -> None:
    """Copies four rows. Their columns start at `left`, and wrap round."""
    (size, width), side = band.shape, window.shape[1]
    _clear(window, top, 4)
    for k in range(4):
        count = min(width, size - first - k)
        for a in range(min(count, side - left - k)):
            window[uint(top + k), uint(left + k + a)] = band[uint(first + k), a]
        for a in range(side - left - k, count):
            window[uint(top + k), uint(left + k + a - side)] = band[uint(first + k), uint(a)]


@loop
def _factor(band: Array, x: Array, window: Array, tile: Array) -> None:
    """L D L' in place, with 1 / D on the diagonal; and `x` becomes the solution of L D x = x."""
    (size, width), side = band.shape, window.shape[1]
    for first in range(0, side, 4):
        _fetch(band, first, window, first, 0)
    for first in range(0, size, 4):
        top = first % side
        for k in range(min(4, size - first)):
            i, row = first + k, window[top + k]
            pivot, own = 1 / row[k] if row[k] > 0 else 0.0, x[i]
            for m in range(k + 1, 4):
                _subtract(window, row[m] * pivot, top + k, top + m)
            for a in range(1, min(width, size - i)):
                band[uint(i), a] = row[uint(k + a)] * pivot
                x[uint(i + a)] -= row[uint(k + a)] * pivot * own
            band[i, 0], x[i] = pivot, own * pivot
        count, target = min(side, (size - first + 3) // 4 * 4), top
        for a in range(4, count, 4):
            target = target + 4 if target + 4 < side else 0
            for m in range(4):
                for k in range(4):
                    tile[m, k] = -window[uint(top + k), uint(a + m)] * band[uint(first + k), 0]
            _add_tile(tile, window, top * side + a, target * side, count - a)
        _fetch(band, first + side, window, top, 0)


@formula
def _finish_row(window: Array, top: int, k: int) -> None:
    """The part of Takahashi's recurrence that involves only the present four rows."""
    side = window.shape[1]
    factors = window[side + k]
    pivot, factors[top + k] = factors[top + k], 0.0
    for m in range(k + 1, 4):
        _subtract(window, factors[top + m], top + m, top + k)
    for m in range(3, k - 1, -1):
        total = pivot * (m == k)
        for j in range(side):
            total -= factors[j] * window[uint(top + m), j]
        window[top + k, top + m] = window[top + m, top + k] = total


@loop
def _invert(factor: Array, x: Array, window: Array, tile: Array, inverse: Array) -> None:
    """Finishes `x`, and finds the band of the inverse by Takahashi's recurrence."""
    (size, width), side = factor.shape, window.shape[1]
    _clear(window, 0, side)
    for first in range((size - 1) // 4 * 4, -1, -4):
        source = top = first % side
        _fetch(factor, first, window, side, top)
        _clear(window, top, 4)
        for _ in range(4, min(side, size - first), 4):
            source = source + 4 if source + 4 < side else 0
            for k in range(4):
                for m in range(4):
                    tile[k, m] = -window[uint(side + k), uint(source + m)]
            _add_tile(tile, window, source * side, top * side, side)
        for k in range(min(4, size - first) - 1, -1, -1):
            _finish_row(window, top, k)
            i, count, total = uint(first + k), min(width, size - first - k), 0.0
            for a in range(1, count):
                total += factor[i, a] * x[i + uint(a)]
            x[i] -= total
            for a in range(min(count, side - top - k)):
                inverse[i, a] = window[uint(top + k), uint(top + k + a)]
            for a in range(side - top - k, count):
                inverse[i, uint(a)] = window[uint(top + k), uint(top + k + a - side)]
        for j in range(side):
            for k in range(4):
                window[j, uint(top + k)] = window[uint(top + k), j]


def solve_band(band: Array, x: Array, inverse: Array) -> None:
    """Overwrites all three: `x` with the solution. A pivot that rounding has left at or below zero is skipped."""
    side = -(-min(band.shape[1] + 3, len(band)) // 4) * 4
    window, tile = np.empty((side + 4, side)), np.empty((4, 4))
    _factor(band, x, window, tile)
    _invert(band, x, window, tile, inverse)
