"""The most that rows can add to a linear function of the fit, if a few of them are changed.

A row's influence times its limits gives what it can add if honest, and the gain if it is changed. For any cut, the q
largest gains add up to at most q cuts plus the q largest excesses over it, and to exactly that if q gains reach it.
So a sample of the rows sets a cut that is a little too low, and only the gains above it are kept and sorted.
"""

from math import sqrt

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import formula, loop, uint
from steadfit.core.runtime.simd import any_below, lane, load, ordered, plus, store, zero
from steadfit.core.runtime.threads import map_chunks
from steadfit.core.spline.algebra.banded import SparseRows

WIDTH = 16  # directions that are worked on together, as four SIMD vectors
THINNING = 8  # rows for each one in the sample: more take less time there, and leave more gains to sort
THREADED = 50_000  # entries of the design: with fewer, a block is done sooner than it is handed to a thread
SAFETY = 4.0  # standard deviations by which the cut is lowered: fewer leave less to sort, and widen a bound more often


@formula
def _keep(gains: object, at: int, cut: Array, counts: Array, kept: Array, total: Array) -> None:
    """Lists by how much four gains exceed their cuts. With no room left an excess counts in full, which is safe."""
    if any_below(load(cut, at), gains):
        for k in range(4):
            line, excess = uint(at + k), lane(gains, k) - cut[uint(at + k)]
            if counts[line] < kept.shape[1]:
                kept[line, uint(counts[line])] = max(excess, 0.0)
                counts[line] += excess > 0
            else:
                total[line] += max(excess, 0.0)


@loop
def _collect(
    rows: SparseRows, limits: Array, response: Array, cut: Array, counts: Array, kept: Array, total: Array
) -> None:
    """Adds the honest rows' part to `total`, and puts excesses in `kept`: first downwards, and then upwards."""
    column, value = rows
    for i in range(len(value)):
        first = second = third = fourth = zero()
        for a in range(value.shape[1]):
            entry, at = value[i, a], WIDTH * column[i, a]
            first, second = plus(first, entry, load(response, at)), plus(second, entry, load(response, at + 4))
            third, fourth = plus(third, entry, load(response, at + 8)), plus(fourth, entry, load(response, at + 12))
        low, high, lower, higher = limits[i, 0], limits[i, 1], limits[i, 2], limits[i, 3]
        influences = first, second, third, fourth
        for k in range(4):
            down, up, influence = 4 * k, WIDTH + 4 * k, influences[k]
            least, most = ordered(plus(zero(), low, influence), plus(zero(), high, influence))
            store(total, down, plus(load(total, down), -1.0, least))
            store(total, up, plus(load(total, up), 1.0, most))
            least, most = ordered(plus(zero(), lower, influence), plus(zero(), higher, influence))
            _keep(plus(zero(), -1.0, least), down, cut, counts, kept, total)
            _keep(most, up, cut, counts, kept, total)


class Gains:
    """`limits` has four numbers a row: the ends of an honest row's pull, and how much further a changed one's reach."""

    def __init__(self, design: SparseRows, limits: Array, budget: int) -> None:
        self.rows, self.limits, self.budget, self.room = SparseRows(*design), limits, budget, len(limits)
        self.sample: Gains | None = None
        rank = int(budget / THINNING + SAFETY * sqrt(budget / THINNING)) + 2
        if (room := THINNING * int(rank + SAFETY * sqrt(rank) + SAFETY)) < len(limits):
            column, value, limits = (np.ascontiguousarray(part[::THINNING]) for part in (*design, limits))
            self.sample, self.room = Gains(SparseRows(column, value), limits, rank), room

    def _of_block(self, response: Array) -> tuple[Array, Array]:
        """The totals, and the least gain that counts in each. `response` is (coefficients, WIDTH)."""
        cut = np.zeros(2 * WIDTH) if self.sample is None else self.sample._of_block(response)[1]
        kept, total, counts = np.zeros((2 * WIDTH, self.room)), self.budget * cut, np.zeros(2 * WIDTH, np.int64)
        _collect(self.rows, self.limits, response, cut, counts, kept, total)
        kept = kept[:, : max(counts.max(), self.budget)]
        kept.partition(-self.budget, axis=1)
        return total + kept[:, -self.budget :].sum(axis=1), cut + kept[:, -self.budget]

    def extremes(self, response: Array) -> Array:
        """(2, directions): downwards and upwards. `response` has each direction's coefficients in a row."""

        def totals(some: slice) -> Array:
            block = np.zeros((response.shape[1], WIDTH))
            block[:, : some.stop - some.start] = response[some].T
            return self._of_block(block)[0].reshape(2, WIDTH)

        blocks = map_chunks(totals, len(response), None if self.rows.value.size > THREADED else 1, WIDTH)
        return np.hstack(list(blocks))[:, : len(response)]
