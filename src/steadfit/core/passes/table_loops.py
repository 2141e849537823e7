"""The kernels that judge rows by a `Table`. One call takes a whole batch, so that threads seldom wait for the GIL."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.labels import scale_labels
from steadfit.core.model.mixture import REASONS, Arrays, weigh_into
from steadfit.core.model.rule import bar_rows
from steadfit.core.model.surface import BUCKETS_PER_CELL, locate_column
from steadfit.core.passes.moments import add_moments
from steadfit.core.runtime.jit import loop, uint
from steadfit.core.runtime.simd import lane, load, plus

TABLE_BLOCK = 4096  # rows at a time: more share the cost of starting each loop, fewer stay in the processor's cache
# A cell of the table holds four linear functions of the place in it, as intercepts and then slopes; and two integers.
LOW_POWERS, HIGH_POWERS, SCALE, TARGET_PLACE = range(4)  # the curve is LOW_POWERS + place**2 * HIGH_POWERS
HOME, TARGET = range(2)  # the cell's part of the flat index into the rule's grid, and its cell of the target
KEPT_ROWS, OFF_CURVE, REJECTED, FAR, UNCOUNTED = range(5)  # the columns of the counts
# The column of the counts for each reason.
KINDS = np.array([KEPT_ROWS, OFF_CURVE, OFF_CURVE, REJECTED, REJECTED, OFF_CURVE, FAR, REJECTED, UNCOUNTED], np.uint64)
KINDS = np.append(KINDS, np.full(len(REASONS) - len(KINDS), REJECTED, np.uint64))  # those of a log


@loop
def _look_up(size: int, lines: Array, numbers: Array, more: bool, cell: Array, place: Array, out: Arrays) -> None:
    """Reads one column's part of the fit, the noise and the grid cell. With `more`, combines it with those before.

    `cell` and `place` come in as the table's, and leave as the target's.
    """
    fitted, scale, home = out
    for i in range(size):
        c, t = cell[i], place[i]
        here = plus(load(lines, 8 * c), t, load(lines, 8 * c + 4))
        fit = lane(here, LOW_POWERS) + t * t * lane(here, HIGH_POWERS)
        noise, number = lane(here, SCALE), numbers[uint(c), HOME]
        if more:
            fit, noise, number = fitted[i] + fit, scale[i] * noise, home[i] + number
        fitted[i], scale[i], home[i] = fit, noise, number
        cell[i], place[i] = numbers[uint(c), TARGET], lane(here, TARGET_PLACE)


@loop
def _find(placed: Array, extras: Arrays, table: Any, found: Any) -> None:
    """Leaves each row's cells, fit and scale in `found`."""
    first, (columns, inputs, starts, edges, lines, numbers, (low, high, floor)) = table
    (rest, spread, blindness), (cell, place, fitted, as_column, scale, home), size = extras, found, len(placed)
    for j in range(len(columns)):
        own = slice(starts[j], starts[j + 1])
        buckets = first[BUCKETS_PER_CELL * starts[j] : BUCKETS_PER_CELL * starts[j + 1]]
        source, column = (placed, columns[j]) if j < inputs else (as_column[:size], 0)
        locate_column(source, column, edges[own], buckets, cell[j], place[j])
        _look_up(size, lines[own], numbers[own], j > 0, cell[j], place[j], (fitted, scale, home))
        if j == inputs - 1:
            for i in range(len(rest)):
                fitted[i] += rest[i]
            for i in range(size):
                fit = fitted[i] if fitted[i] > low else low
                fitted[i] = fit if fit < high else high
    for i in range(size):
        scale[i] = scale[i] if scale[i] > floor else floor
    for i in range(len(spread)):
        scale[i] *= spread[i]
    for i in range(len(blindness)):
        scale[i] = np.sqrt(scale[i] * scale[i] + blindness[i])


@loop
def add_up(rows: Any, table: Any, judge: Any, room: Any, weighing: Any, splines: Any, out: Arrays) -> None:
    """Weighs the rows, and adds them to the moments of the target's splines. Fills `weights` unless it is empty."""
    (X, placed, y, (rest, spread, blindness), weight_factor, expelled), (centre, unit, tables, bars) = rows, judge
    (found, labels, weight, reason, parts), (per_variance, min_scale), (weights, own, across) = room, weighing, out
    cell, place, fitted, _, scale, home = found
    for start in range(0, len(y), TABLE_BLOCK):
        part = slice(start, start + TABLE_BLOCK)
        given, factors, kept = y[part], weight_factor[part], weights[part]
        scaled = labels[: len(given)]
        _find(placed[part], (rest[part], spread[part], blindness[part]), table, found)
        scale_labels(given, centre, unit, scaled)
        weigh_into((scaled, fitted, scale, home), tables, weight, reason, parts)
        bar_rows(X[part], given, expelled[part], bars, weight, reason)
        for i in range(len(given)):
            weight[i] *= per_variance[uint(home[i])]
        for i in range(len(given)):
            noise = scale[i] if scale[i] > min_scale else min_scale
            weight[i] /= noise * noise
        for i in range(len(factors)):
            weight[i] *= factors[i]
        for i in range(len(kept)):
            kept[i] = weight[i]
        add_moments(cell, place, scaled, weight, splines, own, across)


@loop
def count_rows(cell: Array, reason: Array, weight_factor: Array, counts: Array) -> None:
    """Rows whose `weight_factor` is 0 do not count. It is empty if all do."""
    for i in range(len(cell)):
        if not len(weight_factor) or weight_factor[i] > 0:
            counts[uint(cell[i]), KINDS[reason[i]]] += 1


@loop
def _sift(y: Array, fitted: Array, scale: Array, home: Array, near: float, reason: Array, rows: Array) -> int:
    """Moves the rows over `near` scales off the fit to the front: only they can be flagged. Returns their number."""
    for i in range(len(y)):
        reason[i] = abs(y[i] - fitted[i]) > near * scale[i]
    count = 0
    for i in range(len(y)):
        rows[uint(count)] = i
        count += reason[i]
    for k in range(count):
        row = uint(rows[k])
        y[k], fitted[k], scale[k], home[k] = y[row], fitted[row], scale[row], home[row]
    return count


@loop
def count(rows: Any, table: Any, judge: Any, room: Any, sieve: Any, axes: int, out: Arrays) -> None:
    """Counts the rows by kind over a grid of so many `axes`. Fills the mask `trusted` unless it is empty."""
    (X, placed, y, (rest, spread, blindness), weight_factor, expelled), (centre, unit, tables, bars) = rows, judge
    (found, labels, trust, their_reason, parts), (never_flagged, doubtful, reason), (counts, trusted) = room, sieve, out
    cells, _, fitted, _, scale, home = found
    for start in range(0, len(y), TABLE_BLOCK):
        part = slice(start, start + TABLE_BLOCK)
        given, kept = y[part], trusted[part]
        scaled, cell = labels[: len(given)], cells[0][: len(given)]
        _find(placed[part], (rest[part], spread[part], blindness[part]), table, found)
        scale_labels(given, centre, unit, scaled)
        left = _sift(scaled, fitted, scale, home, never_flagged, reason, doubtful)
        weigh_into((labels[:left], fitted, scale, home), tables, trust, their_reason, parts)
        for k in range(left):
            reason[uint(doubtful[k])] = their_reason[k]
        bar_rows(X[part], given, expelled[part], bars, trust, reason)
        for axis in range(1, axes):
            for i in range(len(cell)):
                cell[i] += cells[axis, i]
        count_rows(cell, reason, weight_factor[part], counts)
        for i in range(len(kept)):
            kept[i] = not reason[i]
