"""The time zone of a column of dates, so that a log's routines can run on the local clock."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from steadfit.core.model.clock import DAY, WEEK
from steadfit.files.read.spellings import Spelling

_OFFSET = r"\d:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?i:utc|gmt)?\s*([+-]\d\d):?(\d\d)?$"
WEEKS_AHEAD = 104  # over which zones that match a file are told apart


def _offset(zone: ZoneInfo, second: float) -> float:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=second)
    return (moment.astimezone(zone).utcoffset() or timedelta()).total_seconds()


def named_zones(name: str, shown: tuple[str, ...]) -> tuple[str, ...]:
    """The zone of each input, where the user has named it. Dates with no zone are taken to be in UTC."""
    if name not in available_timezones():
        raise ValueError(f"--zone takes the name of a time zone, such as Europe/Berlin, and not {name!r:.60}")
    return (name,) * len(shown)


class ZoneSurvey:
    """Typed dates name their zone. Written ones show only offsets, such as +01:00, which change with the clocks."""

    def __init__(self) -> None:
        self._named = ""
        self._seen: dict[float, tuple[float, float]] = {}  # by week: a time in it, and the offset then

    def add_typed(self, cells: pl.Series) -> None:
        self._named = getattr(cells.dtype, "time_zone", None) or self._named

    def add_text(self, text: pl.Series, spelling: Spelling) -> None:
        if not text.head(1).str.contains(_OFFSET).any():
            return
        hours, minutes = text.str.extract_groups(_OFFSET).struct.unnest()
        size = 3600 * hours.cast(pl.Int64).abs() + 60 * minutes.cast(pl.Int64).fill_null(0)
        rows = pl.DataFrame(
            {"time": spelling.read(text), "offset": size * (1 - 2 * hours.str.starts_with("-").cast(pl.Int64))}
        )
        for time, offset in rows.drop_nulls().sort("time").filter((pl.col("time") // WEEK).is_first_distinct()).rows():
            self._seen[time // WEEK] = min(self._seen.get(time // WEEK, (time, offset)), (time, offset))

    def zone(self) -> str:
        """A name, an offset, or nothing. Of the zones that fit the offsets, it has the commonest future."""
        offsets = Counter(offset for _, offset in sorted(self._seen.values()))
        if len(offsets) > 1 and max(map(abs, offsets)) < DAY:
            zones = (ZoneInfo(name) for name in sorted(available_timezones()))
            fitting = [z for z in zones if all(_offset(z, time) == offset for time, offset in self._seen.values())]
            weeks = [WEEK * (max(self._seen) + week) for week in range(WEEKS_AHEAD)]
            futures = [tuple(_offset(zone, time) for time in weeks) for zone in fitting]
            if futures:
                return fitting[futures.index(Counter(futures).most_common(1)[0][0])].key
        if offsets and abs(offset := int(offsets.most_common(1)[0][0])) < DAY:
            return f"{'-' if offset < 0 else '+'}{abs(offset) // 3600:02}:{abs(offset) // 60 % 60:02}"
        return self._named
