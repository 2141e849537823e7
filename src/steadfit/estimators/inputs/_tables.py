"""Tables as users hold them: their names, their columns, some of their rows, and new rows in the same form."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.estimators.inputs import _cells


def is_frame(X: Any) -> bool:
    return bool(_cells.library(X)) and hasattr(type(X), "columns")


def _is_arrow_table(X: Any) -> bool:
    return hasattr(type(X), "column_names") and hasattr(type(X), "schema")


def as_table(X: Any, least_rows: int = 1) -> Any:
    """A data frame or a 2-D array, with its types and mask. Anything else gets scikit-learn's usual error."""
    if _is_arrow_table(X):
        from steadfit.estimators.inputs._arrow import as_frame

        X = as_frame(X)
    elif not (is_frame(X) or hasattr(X, "toarray")):
        X = _cells.as_array(X)
    if hasattr(X, "toarray") or len(X.shape) != 2 or X.shape[0] < least_rows or not X.shape[1]:
        from sklearn.utils import check_array

        shaped = X if hasattr(X, "toarray") else np.zeros(X.shape)
        check_array(shaped, ensure_min_samples=least_rows, input_name="X")
    return X


def of_inputs(name: str, given: Any) -> Any:
    """One input may come as a single column, or a single value."""
    if is_frame(given):
        return given
    if _is_arrow_table(given):
        return as_table(given, least_rows=0)
    if _cells.library(given) and hasattr(given, "to_frame"):
        return given.to_frame()
    values = np.atleast_1d(_cells.as_array(given))
    if values.ndim > 2:
        raise ValueError(f"{name} must have one or two dimensions, got shape {values.shape}")
    return values if values.ndim == 2 else values[:, None]


def is_numeric_array(table: Any) -> bool:
    return type(table) is np.ndarray and table.dtype.kind in "fiu"


def names_of(table: Any) -> tuple[str, ...]:
    """Empty unless every column is named by a string, as in scikit-learn."""
    names = tuple(table.columns) if is_frame(table) else ()
    return names if all(isinstance(name, str) for name in names) else ()


def columns_of(table: Any) -> list[Any]:
    if not is_frame(table):
        return list(table.T)
    return [column for _, column in table.items()] if hasattr(table, "iloc") else table.get_columns()


def take(table: Any, rows: Any) -> Any:
    """The rows at these positions."""
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows]


def like(table: Any, rows: Array) -> Any:
    """`rows` with a table's names, and with its types of dates and durations, rounded to what those can hold.

    Pipelines pick columns by name, and other libraries read a date in its storage unit.
    """
    if not is_frame(table):
        return _times(rows, table.dtype) if isinstance(table, np.ndarray) and table.dtype.kind in "Mm" else rows
    if hasattr(table, "iloc"):
        frame = type(table)(rows, columns=table.columns)
        for j, dtype in enumerate(table.dtypes):
            if dtype.kind in "Mm" or dtype.name.startswith("period"):
                frame.isetitem(j, _pandas_times(rows[:, j], dtype))
        return frame
    import polars as pl

    made = pl.DataFrame(rows, schema=table.columns, orient="row")
    for j, (name, dtype) in enumerate(table.schema.items()):
        if dtype in (pl.Date, pl.Datetime, pl.Duration):
            made = made.with_columns(pl.Series(name, _times(rows[:, j], table[name][:0].to_numpy().dtype)).cast(dtype))
    return made


def _times(seconds: Array, dtype: Any) -> Array:
    fine = np.dtype(f"{dtype.kind}8[s]") if np.datetime_data(dtype)[0] in "YM" else dtype
    return np.round(seconds * _cells.ticks_per_second(fine)).astype(fine).astype(dtype)


def _pandas_times(seconds: Array, dtype: Any) -> Any:
    import pandas as pd

    if isinstance(dtype, np.dtype):
        return _times(seconds, dtype)
    times = pd.Series(
        _times(seconds, np.dtype(f"{'m' if dtype.kind == 'm' else 'M'}8[{getattr(dtype, 'unit', 'us')}]"))
    )
    if isinstance(dtype, pd.PeriodDtype):
        return times.dt.to_period(dtype.freq)
    return times.dt.tz_localize("UTC").astype(dtype) if isinstance(dtype, pd.DatetimeTZDtype) else times.astype(dtype)
