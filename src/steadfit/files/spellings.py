"""The ways in which numbers, dates and times of day are written. Each reads a column of text, or gives null."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {name[:length]: str(n) for n, name in enumerate(MONTHS.split(), 1) for length in (3, 4, 9)}
FIRST_SHORT_YEAR = 69  # as in POSIX: 69 is 1969, and 68 is 2068

_CLOCK = r"(?<hour>[0-9]{1,2})[:.](?<minute>[0-5][0-9])(?:[:.](?<second>[0-5][0-9](?:[.,][0-9]+)?))?\s*(?<half>[ap]m)?"
_ZONE = r"(?:z|utc|gmt)?\s*(?:(?<sign>[+-])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?"
_DAY, _YEAR, _GAP = "(?<day>[0-9]{1,2})", "(?<year>[0-9]{4}|[0-9]{2})", r"[-/.]\s?"
_MONTH, _NAME = "(?<month>[0-9]{1,2})", r"(?<month>[a-z]{3,9})\.?"
# Never mixed with the ordered forms: a spreadsheet that turned only some cells into dates has swapped day and month.
_PLAIN_DATES = (
    rf"(?<year>[0-9]{{4}})[-/.]{_MONTH}[-/.]{_DAY}",
    rf"(?<year>[0-9]{{4}})[-/]{_MONTH}(?<day>)",
    rf"{_DAY}\.?[-/ ]?{_NAME}[-/ ]?{_YEAR}",
    rf"{_NAME} (?:{_DAY},? )?(?<year>[0-9]{{4}})",
)
_ORDERED_DATES = {
    "dmy": _GAP.join((_DAY, _MONTH, _YEAR)),
    "mdy": _GAP.join((_MONTH, _DAY, _YEAR)),
    "ymd": _GAP.join(("(?<year>[0-9]{2})", "(?<month>[0-9]{2})", "(?<day>[0-9]{2})")),
}


@dataclass(frozen=True)
class Spelling:
    kind: str  # "number", "date" (read as seconds since 1970) or "clock" (read as hours)
    choice: str | None  # the value of --decimal or --date-order that selects it
    read: Callable[[pl.Series], pl.Series]


def _in_turn(text: pl.Series, *readers: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Each reader gets only the cells that those before it could not read, so the quickest goes first."""
    values = readers[0](text)
    for read in readers[1:]:
        left = (values.is_null() & text.is_not_null()).arg_true()
        if len(left):
            values = values.scatter(left, read(text.gather(left)))
    return values


def _float(text: pl.Series) -> pl.Series:
    return text.cast(pl.Float64, strict=False)


def _grouped_number(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    text = text.str.normalize("NFKC").str.replace_all("\u2212", "-", literal=True)
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{thousands} '\u2019][0-9]{{3}})+"
    valid = text.str.contains(rf"^[+-]?(?:{whole})(?:[{decimal}][0-9]*)?(?:[eE][+-]?[0-9]+)?$")
    digits = text.str.replace_all(rf"[{thousands} '\u2019]", "").str.replace(",", ".", literal=True)
    return _float(digits).set(~valid, None)


def read_point(text: pl.Series) -> pl.Series:
    return _in_turn(text, _float, partial(_grouped_number, decimal=".", thousands=","))


def read_comma(text: pl.Series) -> pl.Series:
    def ungrouped(text: pl.Series) -> pl.Series:
        return _float(text.str.replace_many([".", ","], ["_", "."]))

    return _in_turn(text, ungrouped, partial(_grouped_number, decimal=",", thousands="."))


def seconds(moments: pl.Series) -> pl.Series:
    """Since 1970, in UTC if there is a time zone."""
    return moments.dt.epoch("us") / 1e6


def _iso_moment(text: pl.Series) -> pl.Series:
    usual = text.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}$")
    text = text.set(~usual.fill_null(False), None).str.replace(" ", "T", literal=True)
    return seconds(text.str.to_datetime("%Y-%m-%dT%H:%M:%S", time_unit="us", strict=False, cache=False))


def _parts(text: pl.Series, pattern: str) -> pl.DataFrame:
    return text.str.to_lowercase().str.extract_groups(f"^{pattern}$").struct.unnest()


def _part(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)


def _clock_seconds() -> pl.Expr:
    hour, half = _part("hour"), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "pm"))
    return 3600 * hour + 60 * _part("minute") + _part("second")


def _moment(text: pl.Series, date: str) -> pl.Series:
    parts = _parts(text, rf"{date}(?:(?:t|,?\s+){_CLOCK}\s*{_ZONE})?")
    year = pl.col("year").cast(pl.Int32)
    year = year + pl.when(year >= 100).then(0).when(year >= FIRST_SHORT_YEAR).then(1900).otherwise(2000)
    day = pl.concat_str(
        year, pl.col("month").replace(MONTH_NUMBERS), pl.col("day").fill_null("").replace("", "1"), separator="-"
    )
    zone = (3600 * _part("zone_hour") + 60 * _part("zone_minute")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(
        1
    )
    moment = day.str.to_date("%Y-%m-%d", strict=False).dt.epoch("s") + _clock_seconds() - zone
    return parts.select(pl.when(_clock_seconds() <= 86_400).then(moment)).to_series()


def read_date(text: pl.Series) -> pl.Series:
    """Dates that start with the full year, or that name the month."""
    return _in_turn(text, _iso_moment, *(partial(_moment, date=pattern) for pattern in _PLAIN_DATES))


def read_clock(text: pl.Series) -> pl.Series:
    # 18.30 is a number, and no time of day
    timed = text.set(~text.str.contains(r":|\..*\.").fill_null(False), None)
    parts = _parts(timed, _CLOCK.replace("{1,2}", "+", 1))
    return parts.select(pl.when(pl.col("hour").is_not_null()).then(_clock_seconds() / 3600)).to_series()


SPELLINGS = (  # in order of preference
    Spelling("number", "point", read_point),
    Spelling("number", "comma", read_comma),
    Spelling("date", None, read_date),
    *(Spelling("date", order, partial(_moment, date=pattern)) for order, pattern in _ORDERED_DATES.items()),
    Spelling("clock", None, read_clock),
)
