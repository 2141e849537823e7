"""Reads one column, from NumPy, pandas, Polars or a list, by its type. A frame library is imported only if used."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array

TIMES = ("date", "duration")
NAMED = ("text", "category", "boolean")
_MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


class Cells(NamedTuple):
    """`kind` is "number", one of TIMES or NAMED, or "blank" if nothing tells. A missing cell is NaN."""

    kind: str
    values: Array  # numbers, seconds, or places in `texts`
    texts: tuple[str, ...] = ()  # each occurs in the column
    ticks: float = 1.0  # of a time's storage unit in a second
    zone: str = ""  # of dates: a name such as Europe/Berlin, or an offset such as +01:00

    def mapped(self, numbers: Any) -> Array:
        """Each cell's number, given one for each of `texts`."""
        return np.append(numbers, np.nan)[np.nan_to_num(self.values, nan=-1).astype(np.intp)]


def library(values: Any) -> str:
    """For objects of pandas and Polars, subclasses included, that name in lower case. Otherwise empty."""
    kind: type = type(values)
    return _home(kind)


@lru_cache(maxsize=64)
def _home(kind: type) -> str:
    homes = (cls.__module__.partition(".")[0] for cls in kind.__mro__)
    return next((home for home in homes if home in ("pandas", "polars")), "")


def read(values: Any, *, as_levels: bool = False) -> Cells:
    """With `as_levels`, numbers are names too: 3 and 3.0 are both "3"."""
    reader = {"pandas": _from_pandas, "polars": _from_polars}.get(library(values), _from_array)
    cells = reader(values, as_levels)
    if len(cells.values) and isnan(cells.values[0]) and np.isnan(cells.values).all():
        return Cells("blank", cells.values)
    return cells


def as_array(values: Any) -> Array:
    """Keeps masks, and does not let one text in a list turn the numbers into text."""
    array = np.asanyarray(values) if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    return np.array(values, object) if array.dtype.kind in "US" and isinstance(values, list | tuple) else array


def _from_pandas(values: Any, as_levels: bool) -> Cells:
    import pandas as pd

    column = pd.Series(values, copy=False)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _levels("category", *column.factorize())
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif isinstance(column.dtype, pd.DatetimeTZDtype):
        cells = _from_pandas(column.dt.tz_convert(None), as_levels)
        return cells._replace(zone=_zone_name(column.dtype.tz, column.dropna()[:1]))
    if as_levels or isinstance(column.dtype, pd.StringDtype):
        return _levels("text", *column.factorize())
    if column.dtype.kind in "fiu":
        return Cells("number", column.to_numpy(np.float64, na_value=np.nan))
    return _from_array(column.to_numpy(), as_levels)


def _from_polars(column: Any, as_levels: bool) -> Cells:
    import polars as pl

    if column.dtype in (pl.String, pl.Categorical, pl.Enum) or (as_levels and column.dtype.is_integer()):
        text = column.cast(pl.String)
        distinct = text.drop_nulls().unique()
        places = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return _levels("text" if column.dtype == pl.String else "category", places, distinct)
    if column.dtype == pl.Time and not as_levels:
        column = column.cast(pl.Int64) / 3.6e12
    if column.dtype.is_numeric() and not column.dtype.is_float():
        column = column.cast(pl.Float64)
    return _from_array(column.to_numpy(), as_levels)._replace(zone=getattr(column.dtype, "time_zone", None) or "")


def _zone_name(zone: Any, some: Any) -> str:
    """That of a zone from zoneinfo, pytz or dateutil. Any other gets the offset of the first of `some` dates."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    name = name or getattr(zone, "_filename", "").partition("zoneinfo/")[2]
    offset = next((f"{moment:%z}" for moment in some), "")
    return name or (offset and f"{offset[:3]}:{offset[3:5]}")


def _from_array(values: Any, as_levels: bool) -> Cells:
    array = as_array(values)
    if isinstance(array, np.ma.MaskedArray):
        shown = ~np.ma.getmaskarray(array)
        return _spread(_from_array(array.data[shown], as_levels), shown)
    kind = array.dtype.kind
    if kind in "OT":
        return _from_objects(array.astype(object), as_levels)
    if kind in "bUS" or as_levels:
        distinct, places = np.unique(array, return_inverse=True)
        return _levels("boolean" if kind == "b" else "text", places, distinct)
    if kind in "Mm":
        return _from_times(array)
    if kind not in "fiu":
        raise ValueError("Complex data not supported" if kind == "c" else f"cannot read values of type {array.dtype}")
    return Cells("number", array.astype(np.float64, copy=False))


def _from_times(array: Array) -> Cells:
    """Whole seconds and the rest are converted apart, so that an instant gives one number in any unit."""
    fine = array.astype(np.promote_types(array.dtype, f"{array.dtype.kind}8[s]"), copy=False)
    per_second, ticks = int(ticks_per_second(fine.dtype)), fine.view(np.int64)
    whole = ticks // per_second
    seconds = whole + (ticks - whole * per_second) / per_second
    seconds[np.isnat(fine)] = np.nan
    return Cells("date" if array.dtype.kind == "M" else "duration", seconds, ticks=ticks_per_second(array.dtype))


@lru_cache(maxsize=64)
def ticks_per_second(dtype: Any) -> float:
    """Of a NumPy date or duration. Months and years have no fixed length, and count as seconds."""
    unit: Any = np.datetime_data(dtype)
    return 1.0 if unit[0] in ("Y", "M", "generic") else float(np.timedelta64(1, "s") / np.timedelta64(1, unit))


def _from_objects(array: Array, as_levels: bool) -> Cells:
    present = np.array([not _is_missing(cell) for cell in array], bool)
    cells = array[present]
    kinds = {kind_of(cls) for cls in set(map(type, cells))}
    if not kinds:
        return Cells("blank", np.full(len(array), np.nan))
    if as_levels or kinds in ({"text"}, {"boolean"}):
        places: dict[Any, int] = {}
        codes = np.array([places.setdefault(cell, len(places)) for cell in cells])
        found = _levels("boolean" if kinds == {"boolean"} else "text", codes, places)
    elif kinds <= {"number", "boolean"}:
        found = Cells("number", np.array([_number(cell) for cell in cells]))
    elif kinds in ({"date"}, {"duration"}):
        found = _from_times(np.array([_time(cell) for cell in cells]))
        found = (
            found._replace(zone=_zone_name(zone, cells[:1])) if (zone := getattr(cells[0], "tzinfo", None)) else found
        )
    else:
        examples = {kind_of(type(cell)): cell for cell in cells[::-1]}
        raise ValueError("it mixes " + " and ".join(f"{kind} ({cell!r:.40})" for kind, cell in examples.items()))
    return _spread(found, present)


def _is_missing(cell: Any) -> bool:
    return type(cell).__name__ in _MISSING_TYPES or (cell != cell) is True or (cell != cell) is np.True_


def kind_of(cls: type) -> str:
    if issubclass(cls, str | bytes):
        return "text"
    if issubclass(cls, bool | np.bool_):
        return "boolean"
    if issubclass(cls, timedelta | np.timedelta64):
        return "duration"
    return "date" if issubclass(cls, date | np.datetime64) or hasattr(cls, "to_timestamp") else "number"


def _number(cell: Any) -> float:
    """A time of day is a number of hours."""
    if isinstance(cell, time):
        return cell.hour + cell.minute / 60 + (cell.second + cell.microsecond / 1e6) / 3600
    return float(cell)


def _time(cell: Any) -> Any:
    """As a NumPy scalar, in UTC."""
    if hasattr(cell, "to_timestamp"):
        cell = cell.to_timestamp()
    if hasattr(cell, "to_numpy"):
        return cell.to_numpy()
    if isinstance(cell, datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(UTC).replace(tzinfo=None)
    return np.timedelta64(cell) if isinstance(cell, timedelta | np.timedelta64) else np.datetime64(cell)


def _text(level: Any) -> str:
    """Empty for a missing value."""
    if _is_missing(level):
        return ""
    if isinstance(level, bytes):
        return level.decode()
    return str(int(level) if isinstance(level, float | np.floating) and level.is_integer() else level)


def _levels(kind: str, places: Array, distinct: Any) -> Cells:
    """`places` point into `distinct`, and are -1 for a missing cell."""
    texts = [_text(level) for level in distinct]
    kept = {text: place for place, text in enumerate(dict.fromkeys(filter(None, texts)))}
    return Cells(kind, np.array([kept.get(text, np.nan) for text in [*texts, ""]], float)[places], tuple(kept))


def _spread(cells: Cells, present: Array) -> Cells:
    values = np.full(len(present), np.nan)
    values[present] = cells.values
    return cells._replace(values=values)
