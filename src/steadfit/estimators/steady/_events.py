"""Flagged rows that are close in time, merged into events.

A first pass keeps the flagged rows, and a second the few times around each, which show the step between rows there.
What either pass keeps of two batches joins up exactly, so order and batches change nothing.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.circle import Circle
from steadfit.estimators.inputs import _cells, _dask, _rows, _tables

NEIGHBOURS = 8  # times on each side that show a row's step: more see past dropped rows, fewer follow a change of rate
SHORT_PAUSE = 2  # steps without a flag that never end an event: more would chain scattered bad rows together
SPAN_PER_PAUSE = 1.5  # how much longer than a pause two events must be to merge over it: less joins separate faults
PAUSE_GROWTH = 1.1  # from one pause that is tried to the next: less keeps closer to that rule, in more rounds
HOUR = 3600


class Event(NamedTuple):
    start: Any  # the time of the first flagged row, of the type in which it was given
    end: Any  # that of the last
    rows: int  # flagged ones
    reason: str  # the commonest among them
    excess: float  # the sum of label less fit; along dates and durations, times the step in hours


class Flagged(NamedTuple):
    time: Array  # a number, or seconds; NaN if it is missing
    residual: Array
    reason: Array

    @classmethod
    def of(cls, time: Array, y: Array, expected: Array, flagged: Array, reason: Array) -> "Flagged":
        with np.errstate(over="ignore"):
            return cls(time[flagged], y[flagged] - expected[flagged], reason[flagged].astype(bytes))

    @classmethod
    def joined(cls, parts: Sequence["Flagged"]) -> "Flagged":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def untimed(self) -> int:
        return int(np.isnan(self.time).sum())

    def moments(self) -> Array:
        """The distinct times, in order."""
        return np.unique(self.time[~np.isnan(self.time)])


class EventTable(NamedTuple):
    """One value for each event, in the order of time."""

    first: Array  # positions among the flagged rows
    last: Array
    rows: Array
    reason: Array
    excess: Array


def times_around(moments: Array, *times: Array) -> Array:
    """The distinct `times` that are among the nearest on either side of one of the sorted `moments`."""
    every = np.concatenate(times)
    every = np.unique(every[~np.isnan(every)])
    padded = np.concatenate([np.full(NEIGHBOURS, -np.inf), every, np.full(NEIGHBOURS, np.inf)])
    before, after = padded[: len(every)], padded[2 * NEIGHBOURS :]
    return every[np.searchsorted(moments, after, "right") > np.searchsorted(moments, before)]


def _steps(moments: Array, around: Array) -> Array:
    """At each moment, the lower median of the intervals nearby. NaN if all rows have one time."""
    from scipy.ndimage import rank_filter

    if len(around) < 2:
        return np.full(len(moments), np.nan)
    intervals = np.pad(np.diff(around), NEIGHBOURS, "symmetric")
    return rank_filter(intervals, NEIGHBOURS - 1, 2 * NEIGHBOURS)[np.searchsorted(around, moments) + NEIGHBOURS]


def _openings(places: Array) -> Array:
    """Which of the sorted places, counted in steps, start an event. Ever longer pauses close between long events."""
    opens, pause = np.diff(places, prepend=-np.inf) - 1 > SHORT_PAUSE, SHORT_PAUSE + 1
    while True:
        first, last = np.flatnonzero(opens), np.flatnonzero(np.roll(opens, -1))
        long = places[last] - places[first] + 1 >= SPAN_PER_PAUSE * pause
        if long.sum() < 2:
            return opens
        ends, starts = last[long][:-1], first[long][1:]
        close = places[starts] - places[ends] - 1 <= pause
        for end, start in zip(ends[close], starts[close], strict=True):
            opens[end + 1 : start + 1] = False
        pause = math.ceil(PAUSE_GROWTH * pause)


def merge(flagged: Flagged, around: Array | None, in_hours: bool) -> EventTable:
    """`around` is from `times_around`, or None if the times are row numbers. Rows without a time are left out."""
    order = np.lexsort((flagged.residual, flagged.time))[: len(flagged.time) - flagged.untimed]
    if not len(order):
        return EventTable(order, order, order, np.empty(0, str), np.empty(0))
    moments, moment = np.unique(flagged.time[order], return_inverse=True)
    steps = np.ones(len(moments)) if around is None else _steps(moments, around)
    apart = np.clip(np.rint(np.diff(moments) / np.maximum(steps[1:], steps[:-1])), 1, 2.0**32)
    if around is not None:  # a shift goes on through a night without rows
        shifted = np.bincount(moment, flagged.reason[order] == b"shifted") > 0
        apart[(shifted[1:] | shifted[:-1]) & (np.diff(around.searchsorted(moments)) == 1)] = 1
    event = (np.cumsum(_openings(np.append(0, np.cumsum(apart)))) - 1)[moment]
    rows, residual = np.bincount(event), np.where(np.isnan(flagged.residual), 0, flagged.residual)[order]
    reasons, reason = np.unique(flagged.reason[order], return_inverse=True)
    votes = np.bincount(event * len(reasons) + reason, minlength=len(rows) * len(reasons)).reshape(len(rows), -1)
    with np.errstate(over="ignore"):
        excess = np.bincount(event, residual * (steps / HOUR)[moment] if in_hours else residual)
    stops = np.cumsum(rows)
    return EventTable(order[stops - rows], order[stops - 1], rows, reasons[votes.argmax(axis=1)].astype(str), excess)


class _Block(NamedTuple):
    """What the first pass keeps of some rows."""

    flagged: Flagged
    cells: Array | None  # the flagged rows' times as they were given; None for row numbers
    rows: int
    in_hours: bool

    def joined(self, later: "_Block") -> "_Block":
        if self.cells is None or later.cells is None:
            cells, theirs = None, later.flagged._replace(time=later.flagged.time + self.rows)
        else:
            cells, theirs = np.concatenate([self.cells, later.cells]), later.flagged
        both = Flagged.joined([self.flagged, theirs])
        return _Block(both, cells, self.rows + later.rows, self.in_hours or later.in_hours)


def _clock(date_input: int | None, X: Any, time: Any) -> Any:
    """The column of times, or None."""
    if time is None:
        return None if date_input is None else _tables.columns_of(_tables.as_table(X))[date_input]
    table = _tables.of_inputs("time", time)
    if table.shape != (len(X), 1):
        raise ValueError(f"time must have one value for each of the {len(X)} rows of X, got shape {np.shape(time)}")
    return _tables.columns_of(table)[0]


def _read(clock: Any) -> _cells.Cells:
    cells = _cells.read(clock)
    if cells.kind in _cells.NAMED or np.isinf(cells.values).any():
        found = "text or categories" if cells.kind in _cells.NAMED else "infinity"
        raise ValueError(f"time must hold dates, durations or finite numbers, not {found}")
    return cells


def times(X: Any, time: Any) -> Array:
    """The argument `time` as numbers, or as seconds."""
    return _read(_clock(None, X, time)).values


def _first_pass(date_input: int | None, circle: Circle | None, X: Any, time: Any, y: Any, *verdict: Any) -> _Block:
    labels, clock = _rows.column("y", y, len(X), complete=False), _clock(date_input, X, time)
    expected, flagged, reason = verdict
    labels = labels if circle is None else circle.nearest(labels, expected)
    if clock is None:
        return _Block(Flagged.of(np.arange(len(X), dtype=float), labels, *verdict), None, len(X), False)
    times, cells = _read(clock), np.fromiter(_tables.take(clock, np.flatnonzero(flagged)), object)
    in_hours = time is None or times.kind in _cells.TIMES  # numbers given for a date input are seconds
    return _Block(Flagged.of(times.values, labels, expected, flagged, reason), cells, len(X), in_hours)


def _second_pass(date_input: int | None, moments: Array, X: Any, time: Any) -> Array:
    return times_around(moments, _read(_clock(date_input, X, time)).values)


def events(model: Any, X: Any, y: Any, time: Any = None, groups: Any = None, false_alarms: Any = None) -> list[Event]:
    """The rows that `model.screen` flags, merged where they are close in time, and in the order of time.

    `time` has a date, a duration or a number for each row. By default it is the first date input, or else the row's
    position, from 0.
    """
    verdict = model.screen(X, y, groups=groups, time=time, false_alarms=false_alarms)
    kinds = model.columns_.kinds
    date_input = kinds.index("date") if "date" in kinds else None
    columns = {"time": time, "y": y, "expected": verdict.expected, "flagged": verdict.flagged, "reason": verdict.reason}
    blocks = _dask.Blocks(X, **columns) if _dask.is_lazy(X) else None

    def gather(work: Callable[..., Any], join: Callable[[Any, Any], Any], *names: str) -> Any:
        if blocks is not None:
            return blocks.gather(work, join, *names)
        return work(_tables.as_table(X), *(columns[name] for name in names))

    circle = getattr(getattr(model, "surface_", None), "circle", None)
    found: _Block | None = gather(partial(_first_pass, date_input, circle), _Block.joined, *columns)
    if found is None:
        return []
    if untimed := found.flagged.untimed:
        warnings.warn(f"{untimed:,} flagged rows have no time, and are in no event", stacklevel=2)
    cells, around = found.cells, None
    if cells is None:
        cells = found.flagged.time.astype(np.int64).astype(object)
    else:
        moments = found.flagged.moments()
        around = gather(partial(_second_pass, date_input, moments), partial(times_around, moments), "time")
    first, last, *rest = merge(found.flagged, around, found.in_hours)
    return list(map(Event, cells[first], cells[last], *(column.tolist() for column in rest)))
