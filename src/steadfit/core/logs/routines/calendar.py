"""The routines that people keep: the day, the week, the month and the year, each on its own clock."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.model.clock import DAY, MONTH, WEEK, YEAR, Clock

KEPT_YEARS = (5, 25)  # before and after the rows, for which a clock is set
FROM_MONTHS_END = 3  # days that are counted back from the end of the month; the others count from its start
FEWEST_TURNS = {DAY: 1.9, WEEK: 1.9, MONTH: 3.9, YEAR: 1.9}
CALENDAR_RANGE = (-6e10, 2.5e11)  # in seconds since 1970: the years that Python's dates can hold, with a margin


class Cycle(NamedTuple):
    period: float
    clock: Clock | None = None
    by_calendar: bool = False

    @property
    def length(self) -> float:
        """The part of the period that is in use: the clock fits every month into 30 days."""
        return 30 * DAY if self.period == MONTH and self.clock is not None else self.period

    def reads(self, time: Array) -> Array:
        return time if self.clock is None else self.clock.reads(time)


def _zone(name: str) -> tzinfo:
    if name[0] in "+-":
        return timezone(timedelta(hours=int(name[:3]), minutes=int(name[0] + name[4:6])))
    return ZoneInfo(name)


@lru_cache(maxsize=16)
def _local_clock(name: str, first_week: int, last_week: int) -> Clock:
    zone, epoch = _zone(name), datetime(1970, 1, 1, tzinfo=UTC)

    def offset(second: int) -> float:
        return ((epoch + timedelta(seconds=second)).astimezone(zone).utcoffset() or timedelta()).total_seconds()

    changes, offsets = [], [offset(first_week * int(WEEK))]
    for week in range(first_week, last_week):
        early, late = week * int(WEEK), (week + 1) * int(WEEK)
        if offset(late) != offsets[-1]:
            while late - early > 1:
                middle = (early + late) // 2
                early, late = (middle, late) if offset(middle) == offsets[-1] else (early, middle)
            changes.append(late)
            offsets.append(offset(late))
    return Clock(np.array(changes, float), np.array(offsets))


def _on_top_of(local: Clock, changes: Array, offsets: Array) -> Clock:
    """A clock that is set from the local one, at `changes` in local time."""
    inner = Clock(changes, np.append(offsets[0], offsets))
    when = np.union1d(changes - local.offset(changes - local.offset(changes)), local.changes)
    at = np.append(when[0] - 1, when)
    return Clock(when, inner.reads(local.reads(at)) - at)


def _month_starts(first: float, last: float) -> tuple[Array, Array]:
    """Each month's number, counted from 1970, and the second in which it begins."""
    months = np.arange(int(first // MONTH), int(last // MONTH))
    return months, months.astype("M8[M]").astype("M8[s]").astype(np.int64).astype(float)


def _month_clock(local: Clock, first: float, last: float) -> Clock:
    months, starts = _month_starts(first, last)
    changes = np.column_stack([starts[:-1], starts[1:] - FROM_MONTHS_END * DAY])
    offsets = months[:-1, None] * MONTH - np.column_stack([starts[:-1], starts[1:] - 30 * DAY])
    return _on_top_of(local, changes.ravel(), offsets.ravel())


def _monthly_year_clock(local: Clock, first: float, last: float, time: Array) -> Clock:
    """For one row a month: the same day of each month, or its last, lies a twelfth of a year after the one before."""
    months, starts = _month_starts(first, last)
    reads = local.reads(time)
    at_end = median(reads - starts[starts.searchsorted(reads, "right") - 1]) >= 27 * DAY
    return _on_top_of(local, starts[:-1], (months * MONTH - starts)[1:] if at_end else (months * MONTH - starts)[:-1])


def cycle_of(period: float, time: Array, step: float, zone: str | None) -> Cycle:
    """`zone` is None unless the times are dates, and empty if those have no zone. `step` is the time between rows."""
    first, last = time[0] - KEPT_YEARS[0] * YEAR, time[-1] + KEPT_YEARS[1] * YEAR
    by_calendar = period in FEWEST_TURNS
    if zone is None or not by_calendar or not CALENDAR_RANGE[0] < first < last < CALENDAR_RANGE[1]:
        return Cycle(period, None, by_calendar)
    local = _local_clock(zone, int(first // WEEK), int(last // WEEK)) if zone else Clock(np.empty(0), np.zeros(1))
    if period == MONTH:
        return Cycle(period, _month_clock(local, first, last), True)
    if period == YEAR:
        return Cycle(period, _monthly_year_clock(local, first, last, time) if step > 27 * DAY else None, True)
    return Cycle(period, local if local.offsets.any() else None, True)


def calendar_cycles(time: Array, step: float, zone: str | None) -> list[Cycle]:
    """Those that the rows are dense enough to show, and that come round often enough. Shortest first."""
    span = time[-1] - time[0] + step
    periods = [
        p for p, turns in FEWEST_TURNS.items() if 1.9 * step < p <= span / turns and (p != MONTH or zone is not None)
    ]
    return [cycle_of(period, time, step, zone) for period in periods]
