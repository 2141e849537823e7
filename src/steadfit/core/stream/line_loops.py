"""The kernels of `Line`. One call works through a whole batch, so that threads seldom wait for the GIL."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import loop
from steadfit.core.quads import lane, load, plus, store, zero
from steadfit.core.robust.labels import scale_labels
from steadfit.core.robust.mixture import Arrays, Tables, weigh_into
from steadfit.core.robust.rule import bar_rows
from steadfit.core.stream.tallies import count_rows, weigh_in
from steadfit.core.surface import U, locate_column

BLOCK = 2048  # rows that are worked on together: so few stay in the processor's nearest caches
# A cell of the table holds four lines along it, as their starts and then their rises.
LOWER, UPPER, SCALE, TARGET_PLACE = range(4)  # the fit is LOWER + place**2 * UPPER
START, RISE, HALF_WIDTH = range(3)  # of a cell's band, in which no row is flagged
MOMENTS = 12  # per cell of the target: weights times the powers 0 to 3 and 3 to 6 of the place, and labels times 0 to 3
COPIES = 2  # of the moments, which rows take in turns: else each of a sorted run would wait for the one before
UNITS = np.eye(4)


@loop
def _look_up(cell: Array, place: Array, spread: Array, table: Any, found: Arrays) -> None:
    """Finds the fit, the scale and the cell of the rule's grid. `place` becomes the one in the target's cell."""
    (lines, homes, low, high, floor), (fitted, scale, home) = table, found
    for i in range(len(cell)):
        c, t = cell[i], place[i]
        here = plus(load(lines, 8 * c), t, load(lines, 8 * c + 4))
        fitted[i], scale[i] = lane(here, LOWER) + t * t * lane(here, UPPER), lane(here, SCALE)
        place[i], home[i] = lane(here, TARGET_PLACE), homes[U(c)]
    for i in range(len(cell)):
        fit = fitted[i] if fitted[i] > low else low
        fitted[i], scale[i] = fit if fit < high else high, scale[i] if scale[i] > floor else floor
    for i in range(len(spread)):
        scale[i] *= spread[i]


@loop
def _add_moments(cell: Array, place: Array, y: Array, weight: Array, targets: Array, moments: Array) -> None:
    one, first, second, third = load(UNITS, 0), load(UNITS, 4), load(UNITS, 8), load(UNITS, 12)
    for i in range(len(y)):
        t, at = place[i], MOMENTS * (COPIES * targets[U(cell[i])] + i % COPIES)
        weighted = plus(zero(), weight[i], plus(one, t, plus(first, t, plus(second, t, third))))
        store(moments, at, plus(load(moments, at), 1.0, weighted))
        store(moments, at + 4, plus(load(moments, at + 4), t * t * t, weighted))
        store(moments, at + 8, plus(load(moments, at + 8), y[i], weighted))


@loop
def add_up(rows: Arrays, line: Any, tables: Tables, bars: Arrays, room: Arrays, weights: Any, moments: Array) -> None:
    (X, y, spread, say, expelled), (edges, first, table, centre, unit) = rows, line
    cells, home, place, labels, fitted, scale, trust, reason, parts = room
    per_variance, quietest, targets = weights
    for start in range(0, len(y), BLOCK):
        part, size = slice(start, start + BLOCK), min(BLOCK, len(y) - start)
        x, given, cell, scaled = X[part], y[part], cells[:size], labels[:size]
        locate_column(x, 0, edges, first, cell, place)
        scale_labels(given, centre, unit, scaled)
        _look_up(cell, place, spread[part], table, (fitted, scale, home))
        weigh_into((scaled, fitted, scale, home), tables, trust, reason, parts)
        bar_rows(x, given, expelled[part], bars, trust, reason)
        weigh_in(per_variance, home[:size], scale, quietest, say[part], trust)
        _add_moments(cell, place, scaled, trust, targets, moments)


@loop
def _sift(bands: Array, cell: Array, place: Array, y: Array, rows: Array, their_cell: Array) -> int:
    """Lists the rows outside their cell's band, moves their places and labels to the front, and says how many."""
    count = 0
    for i in range(len(cell)):
        c, rows[U(count)] = U(cell[i]), i
        count += not abs(y[i] - bands[c, START] - place[i] * bands[c, RISE]) < bands[c, HALF_WIDTH]
    for k in range(count):
        row = U(rows[k])
        their_cell[k], place[k], y[k] = cell[row], place[row], y[row]
    return count


@loop
def count(rows: Arrays, line: Any, tables: Tables, bars: Arrays, room: Arrays, sieve: Arrays, out: Arrays) -> None:
    """Only the rows outside the bands are weighed. If rows have a `spread`, the bands must be empty."""
    (X, y, spread, say, expelled), (edges, first, table, centre, unit) = rows, line
    cells, home, place, labels, fitted, scale, trust, their_reason, parts = room
    (bands, doubtful, their_cell, reason), (counts, trusted) = sieve, out
    for start in range(0, len(y), BLOCK):
        part, size = slice(start, start + BLOCK), min(BLOCK, len(y) - start)
        x, given, cell, kept = X[part], y[part], cells[:size], trusted[part]
        locate_column(x, 0, edges, first, cell, place)
        scale_labels(given, centre, unit, labels)
        left = _sift(bands, cell, place, labels, doubtful, their_cell)
        _look_up(their_cell[:left], place, spread[part], table, (fitted, scale, home))
        weigh_into((labels[:left], fitted, scale, home), tables, trust, their_reason, parts)
        for i in range(size):
            reason[i] = 0
        for k in range(left):
            reason[U(doubtful[k])] = their_reason[k]
        bar_rows(x, given, expelled[part], bars, trust, reason)
        count_rows(cell, reason, say[part], counts)
        for i in range(len(kept)):
            kept[i] = not reason[i]
