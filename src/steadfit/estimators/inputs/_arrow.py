"""Brings PyArrow's columns into types that Polars has, for tables in memory and for Parquet files alike."""

import json
import re
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from steadfit.core.arrays import Array

DECIMAL_DIGITS = 38  # the most that Polars holds
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
MONTHS_PER_PERIOD = {"Y": 12, "A": 12, "Q": 3, "M": 1}
# pandas' frequencies of a day or less, by their present and their former names, as NumPy's units.
UNITS = {"D": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
UNITS |= {"H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def as_frame(table: Any) -> pl.DataFrame:
    """Of a table or a record batch that is to be fitted, so a long decimal is a number."""
    columns = [
        cells.cast(pa.float64()) if pa.types.is_decimal256(field.type) else for_polars(cells, field)
        for cells, field in zip(table.columns, table.schema, strict=True)
    ]
    return pl.DataFrame(pa.table(columns, names=table.column_names))


def for_polars(cells: Any, field: pa.Field) -> Any:
    """One of pandas' periods becomes the date on which it starts."""
    if (frequency := _frequency(field)) is None:
        return cells.cast(_held_by_polars(cells.type))
    ordinals = cells.cast(pa.int64())
    starts = _period_starts(ordinals.fill_null(0).to_numpy(), frequency)
    starts = starts.astype("M8[ms]") if np.datetime_data(starts.dtype)[0] in ("h", "m", "s") else starts
    return pa.array(starts, mask=np.asarray(ordinals.is_null()))


def _frequency(field: pa.Field) -> str | None:
    """That of a column of periods. PyArrow knows their type only once pandas has registered it."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(json.loads(field.type.__arrow_ext_serialize__())["freq"])
    if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def _period_starts(ordinals: Array, frequency: str) -> Array:
    """Periods are counted from 1970. A frequency such as Q-JUN or W-FRI also says where a year or a week ends."""
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    if unit in MONTHS_PER_PERIOD and end in ("", *MONTHS):
        return (MONTHS_PER_PERIOD[unit] * ordinals + MONTHS.index(end or "DEC") - 11).astype("M8[M]").astype("M8[D]")
    if unit == "W" and end in ("", *WEEKDAYS):  # week 1 that ends on a Sunday starts 3 days before 1970
        return (7 * (ordinals - 1) - 3 + WEEKDAYS.index(end or "SUN")).astype("M8[D]")
    if unit == "B":
        return np.busday_offset(np.zeros(1, "M8[D]"), ordinals)
    if unit not in UNITS:
        raise ValueError(f"periods of the frequency {frequency!r:.40} cannot be read; convert them to timestamps")
    return ordinals.astype(f"M8[{UNITS[unit]}]")


def _held_by_polars(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Polars has: the same instants in UTC, or the same digits as text."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_held_by_polars(field.type))

    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= DECIMAL_DIGITS else pa.string()
    if pa.types.is_timestamp(kind) and kind.tz:
        try:
            pl.Series(pa.array([0], kind))
        except pl.exceptions.ComputeError:  # an offset such as +05:30
            return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    return kind
