"""Bounds one piecewise polynomial term over boxes, by its Taylor expansion in every cell that a box touches."""

from functools import lru_cache

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.surface import Term
from steadfit.core.runtime.jit import kernel

EPSILON = float(np.finfo(float).eps)


@kernel
def _piece_of(edges: Array, x: float) -> int:
    """The cell of x, where -1 and len(edges) - 1 stand for the two sides on which the term holds its value."""
    if x < edges[0]:
        return -1
    left, right = 0, len(edges) - 1
    while left < right:
        middle = (left + right + 1) // 2
        if edges[middle] < x:
            left = middle
        else:
            right = middle - 1
    return left


@kernel
def _enter(edges: Array, piece: int, low: float, high: float, binomial: Array, part: Array) -> int:
    """Prepares the part of [low, high] that lies in one piece, on which v runs from -1 to 1, and returns its cell.

    Afterwards t ** p is the sum over j of binomial[p, j] * v ** j, and the box's own u is part[0] + part[1] * v.
    """
    cells = len(edges) - 1
    cell = min(max(piece, 0), cells - 1)
    start = low if piece < 0 else max(low, edges[piece])
    stop = high if piece == cells else min(high, edges[piece + 1])
    left, right = edges[cell], edges[cell + 1]
    t0 = (min(max(start, left), right) - left) / (right - left)
    t1 = (min(max(stop, left), right) - left) / (right - left)
    binomial[0, 0] = 1.0
    for p in range(1, len(binomial)):
        binomial[p, 0] = binomial[p - 1, 0] * (t0 + t1) / 2
        for j in range(1, p + 1):
            binomial[p, j] = binomial[p - 1, j] * (t0 + t1) / 2 + binomial[p - 1, j - 1] * (t1 - t0) / 2
    part[0] = (start - low) / (high - low) + (stop - low) / (high - low) - 1 if high > low else 0.0
    part[1] = (stop - start) / (high - low) if high > low else 0.0
    return cell


@kernel
def _bound_boxes(
    coef: Array,
    slots: Array,
    powers: Array,
    lowered: Array,
    even: Array,
    edges: Array,
    starts: Array,
    degree: int,
    low: Array,
    high: Array,
    slope: Array,
    out: Array,
) -> None:
    axes, monomials = powers.shape
    first, last, piece, cell = np.empty((4, axes), np.int64)
    binomial, part = np.zeros((axes, degree + 1, degree + 1)), np.empty((axes, 2))
    work = np.empty(monomials)
    # Covers the rounding here and in Term.values. Every number on the way is at most the sum of |coefficients|.
    rounding = EPSILON * (2 * len(slots) + monomials + 8 * axes * (degree + 1) + 8)
    for box in range(len(low)):
        for a in range(axes):
            first[a] = piece[a] = _piece_of(edges[starts[a] : starts[a + 1]], low[box, a])
            last[a] = _piece_of(edges[starts[a] : starts[a + 1]], high[box, a])
        lower, upper, below, above, turned = np.inf, -np.inf, np.inf, -np.inf, 0
        while turned >= 0:
            flat = 0
            for a in range(axes):
                if a >= turned:
                    grid = edges[starts[a] : starts[a + 1]]
                    cell[a] = _enter(grid, piece[a], low[box, a], high[box, a], binomial[a], part[a])
                flat = flat * (starts[a + 1] - starts[a] - 1) + cell[a]
            size = 0.0
            for m in range(monomials):
                work[m] = 0.0
            for m in range(len(slots)):
                work[slots[m]] += coef[flat, m]
                size += abs(coef[flat, m])
            for a in range(axes):
                for m in range(1, monomials):  # lower degrees first, so that each is rewritten before it is added to
                    p, value, target = powers[a, m], work[m], m
                    work[m] = value * binomial[a, p, p]
                    for j in range(p - 1, -1, -1):
                        target = lowered[a, target]
                        work[target] += value * binomial[a, p, j]
            least, most = work[0] - rounding * size, work[0] + rounding * size
            for m in range(axes + 1, monomials):
                least += min(work[m], 0.0) if even[m] else -abs(work[m])
                most += max(work[m], 0.0) if even[m] else abs(work[m])
            tilt, plane, leftover = 0.0, 0.0, 0.0
            for a in range(axes):
                tilt += abs(work[a + 1])
                plane += slope[box, a] * part[a, 0]
                leftover += abs(work[a + 1] - slope[box, a] * part[a, 1]) + rounding * abs(slope[box, a])
            lower, upper = min(lower, least - tilt), max(upper, most + tilt)
            below, above = min(below, least - plane - leftover), max(above, most - plane + leftover)
            turned = axes - 1
            while turned >= 0 and piece[turned] == last[turned]:
                piece[turned] = first[turned]
                turned -= 1
            if turned >= 0:
                piece[turned] += 1
        out[0, box], out[1, box], out[2, box], out[3, box] = lower, upper, below, above


@lru_cache(maxsize=64)
def _monomial_tables(given: tuple[tuple[int, ...], ...], axes: int) -> tuple[Array, Array, Array, Array]:
    """Extends the monomials to all that a shift can produce: 1, then each axis, then the rest by degree.

    Returns where each given one went and, per axis, each one's power and its index with that power one lower;
    and which are even in every axis.
    """

    def lower(powers: tuple[int, ...], axis: int) -> tuple[int, ...]:
        return (*powers[:axis], max(powers[axis] - 1, 0), *powers[axis + 1 :])

    known: set[tuple[int, ...]] = set()
    fresh = {*given, *(tuple(int(a == b) for b in range(axes)) for a in range(axes))}
    while fresh:
        known |= fresh
        fresh = {lower(powers, a) for powers in fresh for a in range(axes)} - known
    index = {powers: m for m, powers in enumerate(sorted(known, key=lambda p: (sum(p), [-k for k in p])))}
    powers = np.array(list(zip(*index, strict=True)), np.int64)
    lowered = np.array([[index[lower(p, a)] for p in index] for a in range(axes)], np.int64)
    return np.array([index[p] for p in given], np.int64), powers, lowered, (powers % 2 == 0).all(axis=0)


class CellBounds:
    """A term, prepared for the kernel."""

    def __init__(self, term: Term) -> None:
        tables = _monomial_tables(tuple(map(tuple, term.powers.tolist())), len(term.inputs))
        starts = np.cumsum([0, *map(len, term.edges)], dtype=np.int64)
        self._fixed = (plain(term.coef), *tables, plain(np.concatenate(term.edges)), starts, int(tables[1].max()))

    def over(self, low: Array, high: Array, slope: Array) -> Array:
        """Four rows: bounds on the term from below and above, and on the term minus slope . u likewise.

        The arguments are (boxes, axes of the term). Across a box, each entry of u runs from -1 to 1.
        """
        out = np.empty((4, len(low)))
        _bound_boxes(*self._fixed, plain(low), plain(high), plain(slope), out)
        return out
