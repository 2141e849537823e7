"""The most that rows can add to a linear function of the fit, if a few of them are changed.

A row's influence times its limits gives what it can add if honest, and the gain if it is changed. For any cut, the q
largest gains add up to at most q cuts plus the q largest excesses over it, and to exactly that if q gains reach it.
So a sample of the rows sets a cut that is a little too low, and only the gains above it are kept and sorted.

Rows of one cell of the spline use the same coefficients. Where none of them can reach the cut, they are not read: their
honest part is bounded for each coefficient apart, which is exact if the coefficients' responses have one sign.
"""

from math import sqrt
from typing import NamedTuple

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
FEWEST_IN_CELL = 6  # rows: fewer are read sooner than their cell is tested


class Cells(NamedTuple):
    """Runs of rows that use the same coefficients."""

    ends: Array  # cell k has the rows from ends[k] to ends[k + 1]
    pulls: Array  # (cells, 2, entries): the least and the most that honest rows pull on each coefficient together
    reach: Array  # the most that one of the rows can gain, if no coefficient's response exceeds 1 in size

    @classmethod
    def of(cls, rows: SparseRows, limits: Array) -> "Cells":
        ends = np.r_[0, 1 + np.flatnonzero((rows.column[1:] != rows.column[:-1]).any(axis=1)), len(limits)]
        cells = cls(ends, np.zeros((len(ends) - 1, 2, rows.value.shape[1])), np.zeros(len(ends) - 1))
        _summarise(rows.value, limits, cells)
        return cells


@loop
def _summarise(value: Array, limits: Array, cells: Cells) -> None:
    for cell in range(len(cells.reach)):
        for i in range(cells.ends[cell], cells.ends[cell + 1]):
            size = 0.0
            for a in range(value.shape[1]):
                low, high = value[i, a] * limits[i, 0], value[i, a] * limits[i, 1]
                cells.pulls[cell, 0, a] += min(low, high)
                cells.pulls[cell, 1, a] += max(low, high)
                size += abs(value[i, a])
            cells.reach[cell] = max(cells.reach[cell], size * max(abs(limits[i, 2]), abs(limits[i, 3])))


@formula
def _is_below_cuts(column: Array, reach: float, response: Array, cut: Array) -> bool:
    """Whether no row of a cell can have a gain above its cut, in any direction."""
    for k in range(0, WIDTH, 4):
        least = most = zero()
        for a in range(len(column)):
            own = load(response, WIDTH * column[a] + k)
            least, most = ordered(least, own)[0], ordered(most, own)[1]
        gain = ordered(plus(zero(), -reach, least), plus(zero(), reach, most))[1]
        if any_below(load(cut, k), gain) or any_below(load(cut, WIDTH + k), gain):
            return False
    return True


@formula
def _add_honest(influence: object, low: float, high: float, at: int, total: Array) -> None:
    """For four directions, the most that a pull from `low` to `high` adds downwards and upwards."""
    least, most = ordered(plus(zero(), low, influence), plus(zero(), high, influence))
    store(total, at, plus(load(total, at), -1.0, least))
    store(total, WIDTH + at, plus(load(total, WIDTH + at), 1.0, most))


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
    rows: SparseRows, cells: Cells, limits: Array, response: Array, cut: Array, counts: Array, kept: Array, total: Array
) -> None:
    """Adds the honest rows' part to `total`, and puts excesses in `kept`: first downwards, and then upwards."""
    column, value = rows
    for cell in range(len(cells.reach)):
        start, stop = cells.ends[cell], cells.ends[cell + 1]
        if stop - start >= FEWEST_IN_CELL and _is_below_cuts(column[start], cells.reach[cell], response, cut):
            for a in range(value.shape[1]):
                low, high, at = cells.pulls[cell, 0, a], cells.pulls[cell, 1, a], WIDTH * column[start, a]
                for k in range(0, WIDTH, 4):
                    _add_honest(load(response, at + k), low, high, k, total)
            continue
        for i in range(uint(start), uint(stop)):
            first = second = third = fourth = zero()
            for a in range(value.shape[1]):
                entry, at = value[i, a], WIDTH * column[i, a]
                first = plus(first, entry, load(response, at))
                second = plus(second, entry, load(response, at + 4))
                third = plus(third, entry, load(response, at + 8))
                fourth = plus(fourth, entry, load(response, at + 12))
            low, high, lower, higher = limits[i, 0], limits[i, 1], limits[i, 2], limits[i, 3]
            influences = first, second, third, fourth
            for k in range(4):
                _add_honest(influences[k], low, high, 4 * k, total)
                least, most = ordered(plus(zero(), lower, influences[k]), plus(zero(), higher, influences[k]))
                _keep(plus(zero(), -1.0, least), 4 * k, cut, counts, kept, total)
                _keep(most, WIDTH + 4 * k, cut, counts, kept, total)


class Gains:
    """`limits` has four numbers a row: the ends of an honest row's pull, and how much further a changed one's reach."""

    def __init__(self, design: SparseRows, limits: Array, budget: int) -> None:
        self.rows, self.limits, self.budget, self.room = SparseRows(*design), limits, budget, len(limits)
        self.cells = Cells.of(self.rows, limits)
        self.sample: Gains | None = None
        rank = int(budget / THINNING + SAFETY * sqrt(budget / THINNING)) + 2
        if (room := THINNING * int(rank + SAFETY * sqrt(rank) + SAFETY)) < len(limits):
            column, value, limits = (np.ascontiguousarray(part[::THINNING]) for part in (*design, limits))
            self.sample, self.room = Gains(SparseRows(column, value), limits, rank), room

    def _of_block(self, response: Array) -> tuple[Array, Array]:
        """The totals, and the least gain that counts in each. `response` is (coefficients, WIDTH)."""
        cut = np.zeros(2 * WIDTH) if self.sample is None else self.sample._of_block(response)[1]
        kept, total, counts = np.zeros((2 * WIDTH, self.room)), self.budget * cut, np.zeros(2 * WIDTH, np.int64)
        _collect(self.rows, self.cells, self.limits, response, cut, counts, kept, total)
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
