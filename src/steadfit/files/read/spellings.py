"""The ways in which numbers, dates and times of day are written. Each reads a column of text, or gives null."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

FIRST_SHORT_YEAR = 1969  # as in POSIX: 69 is 1969, and 68 is 2068
SIGN = r"%|[A-Z]{0,2}\p{Sc}"  # per cent, or a currency

# Formats of the day, once every gap in it is a dash. The plain ones never mix with the ordered ones: a spreadsheet
# that turned only some cells into dates has swapped day and month.
_PLAIN_DAYS = ("%Y-%m-%d", "%Y-%m", "%m-%Y", "%d-%B-%Y", "%d-%B-%y", "%B-%d-%Y", "%B-%Y", "%B-%y", "%d%B%Y", "%d%B%y")
_ORDERED_DAYS = {"dmy": ("%d-%m-%Y", "%d-%m-%y"), "mdy": ("%m-%d-%Y", "%m-%d-%y"), "ymd": ("%y-%m-%d",)}
_CLOCKS = [clock + zone for zone in ("", "%#z") for clock in ("%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S%.f %p")]
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}

Read = Callable[[pl.Series], pl.Series]


@dataclass(frozen=True)
class Spelling:
    kind: str  # "number", "date" (read as seconds since 1970) or "clock" (read as hours)
    choice: str | None  # the value of --decimal or --date-order that selects it
    read: Read


def _in_turn(text: pl.Series, *readers: Read) -> pl.Series:
    """Each reader gets only the cells that those before it could not read, so the quickest goes first."""
    values = readers[0](text)
    for read in readers[1:]:
        left = (values.is_null() & text.is_not_null()).arg_true()
        if not len(left):
            break
        values = values.scatter(left, read(text.gather(left)))
    return values


def _only(values: pl.Series, valid: pl.Series) -> pl.Series:
    return values.set(~valid.fill_null(False), None)


def _float(text: pl.Series) -> pl.Series:
    return text.cast(pl.Float64, strict=False)


def bare_number(text: pl.Series) -> pl.Series:
    """Without a per cent or currency sign, and with plain spaces and minus signs."""
    text = text.str.normalize("NFKC").str.replace_all("\u2212", "-", literal=True)
    return text.str.replace(rf"^([+-]?)(?:{SIGN}) ?| ?(?:{SIGN})$", "$1")


def _dressed_number(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    text, gap = bare_number(text), f"[{thousands} '\u2019]"
    fraction = rf"(?:[{decimal}][0-9]*)?"
    valid = rf"^[+-]?(?:[0-9]*{fraction}(?:[eE][+-]?[0-9]+)?|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+{fraction})$"
    return _only(_float(text.str.replace_all(gap, "").str.replace(",", ".", literal=True)), text.str.contains(valid))


def read_point(text: pl.Series) -> pl.Series:
    return _in_turn(text, _float, partial(_dressed_number, decimal=".", thousands=","))


def read_comma(text: pl.Series) -> pl.Series:
    def ungrouped(text: pl.Series) -> pl.Series:
        return _float(text.str.replace_many([".", ","], ["_", "."]))

    return _in_turn(text, ungrouped, partial(_dressed_number, decimal=",", thousands="."))


def seconds(times: pl.Series) -> pl.Series:
    """Of a duration, or of a date since 1970, in UTC if there is a time zone."""
    times = times.cast(pl.Datetime("ms")) if times.dtype == pl.Date else times
    ticks, unit = times.cast(pl.Int64), _TICKS_PER_SECOND[times.dtype.time_unit]  # type: ignore[attr-defined]
    return ticks.sign() * (ticks.abs() // unit + ticks.abs() % unit / unit)  # in two parts, or large counts round


def _parsed(text: pl.Series, pattern: str) -> pl.Series:
    if "%d" not in pattern:
        text, pattern = "1-" + text, f"%d-{pattern}"
    moments = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    if "%y" in pattern:
        moments = moments.zip_with(moments.dt.year() < FIRST_SHORT_YEAR + 100, moments.dt.offset_by("-100y"))
        # Polars would take one digit for a year; and year-first dates have all their zeros.
        return _only(seconds(moments), text.str.len_bytes() == 8 if pattern[1] == "y" else text.str.contains(r"\d\d$"))
    return _only(seconds(moments), moments.dt.year().is_between(1000, 9999))  # or %Y would read 24 as the year 24


def _any_of(text: pl.Series, patterns: Sequence[str]) -> pl.Series:
    return _in_turn(text, *(partial(_parsed, pattern=pattern) for pattern in patterns))


def _with_colons(clock: pl.Series) -> pl.Series:
    return clock.str.replace(r"^(\d+)\.(\d\d)", "$1:$2").str.replace(r"^(\d+:\d\d)\.", "$1:").str.replace(",", ".")


def _seconds_of_day(clock: pl.Series) -> pl.Series:
    """With or without a zone. Each distinct text is parsed once, since a day has few."""
    distinct = clock.drop_nulls().unique()
    text = _with_colons(distinct.str.to_lowercase()).str.replace(r"(?:utc|gmt|z)\s*([+-])", "$1")
    text = text.str.replace("(?:utc|gmt)$", "z")
    midnight = text.str.contains(r"^24:00(?::00(?:\.0+)?)?(?:$|[^:.\d])")
    text = "1970-01-01 " + text.zip_with(~midnight, text.str.replace("24", "00"))
    values = _any_of(text, [f"%Y-%m-%d {pattern}" for pattern in _CLOCKS]) + 86_400 * midnight.cast(pl.Int32)
    return clock.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)


def _moment(text: pl.Series, days: Sequence[str]) -> pl.Series:
    """The day and the time are parsed apart, so that any form of one goes with any form of the other."""
    day = text.str.replace(r"(?:[Tt]|,?\s+)\d\d?[:.]\d\d(?:\D.*)?$", "")
    clock = text.str.slice(day.str.len_chars()).str.strip_chars_start("Tt, \t")
    distinct = day.drop_nulls().unique()
    dashed = distinct.str.replace_all(r"[-/.]\s?|,?\s+", "-").str.replace(r"(?i)sept\b", "sep")
    starts = day.replace_strict(distinct, _any_of(dashed, days), default=None, return_dtype=pl.Float64)
    if starts.null_count() == len(starts):
        return starts
    return starts + _seconds_of_day(clock.replace("", "0:00"))


def _iso_moment(text: pl.Series) -> pl.Series:
    return _parsed(_only(text, text.str.len_bytes() == 19).str.replace(" ", "T", literal=True), "%Y-%m-%dT%H:%M:%S")


def read_date(text: pl.Series) -> pl.Series:
    """Dates that start with the full year, name the month, or have no day."""
    return _in_turn(text, _iso_moment, partial(_moment, days=_PLAIN_DAYS))


def _duration(text: pl.Series) -> pl.Series:
    """In seconds. It may be negative or longer than a day, which no format of Polars allows."""
    parts = _with_colons(text).str.extract_groups(r"^-?([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$")
    hours, minutes, rest = map(_float, parts.struct.unnest())
    return (3600 * hours + 60 * minutes + rest.fill_null(0)) * (1 - 2 * text.str.starts_with("-").cast(pl.Int8))


def duration_text(length: float) -> str:
    """Seconds as hours:minutes:seconds, which `read_clock` reads."""
    minutes, rest = divmod(round(abs(length), 6), 60)
    clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}".rstrip("0").removesuffix(".")
    return "-" * bool(length < 0) + clock


def read_clock(text: pl.Series) -> pl.Series:
    def twelve_hours(text: pl.Series) -> pl.Series:
        return _seconds_of_day(_only(text, text.str.contains("[mM]$")))

    timed = _only(text, text.str.contains(r":|\..*\."))  # 18.30 is a number, and no time of day
    return _in_turn(timed, _duration, twelve_hours) / 3600


SPELLINGS = (  # in order of preference
    Spelling("number", "point", read_point),
    Spelling("number", "comma", read_comma),
    Spelling("date", None, read_date),
    *(Spelling("date", order, partial(_moment, days=days)) for order, days in _ORDERED_DAYS.items()),
    Spelling("clock", None, read_clock),
)
