"""A log with its faults mended, in one call."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array, is_empty
from steadfit.estimators.inputs import _cells, _columns, _dask, _rows, _tables
from steadfit.estimators.steady._fitter import SteadyFitter
from steadfit.estimators.steady._hints import check_width
from steadfit.estimators.steady.smooth import warn_of


def _like(given: Any, values: Array) -> Any:
    """`values` in the type of the labels that were `given`. Whole numbers become floats."""
    if _cells.library(given) == "pandas":
        import pandas as pd

        dtype = given.dtype if given.dtype.kind == "f" else None
        return (
            pd.Index(values, dtype, name=given.name)
            if isinstance(given, pd.Index)
            else pd.Series(values, given.index, dtype, given.name)
        )
    if _cells.library(given) == "polars":
        import polars as pl

        return pl.Series(given.name, values, given.dtype if given.dtype.is_float() else None, nan_to_null=True)
    if isinstance(given, list | tuple):
        return type(given)(values.tolist())
    dtype = getattr(given, "dtype", values.dtype)
    values = values.astype(dtype if isinstance(dtype, np.dtype) and dtype.kind == "f" else float)
    return np.ma.masked_invalid(values) if isinstance(given, np.ma.MaskedArray) else values


def _own_index(series: Any) -> Any:
    if _cells.library(series) != "pandas" or series.ndim != 1 or not hasattr(series, "index"):
        raise TypeError(
            f"clean takes a pandas Series with a date index, or else x and y; got {type(series).__name__} alone"
        )
    if series.index.nlevels > 1 or _cells.read(series.index).kind in _cells.NAMED:
        raise ValueError(
            "the index must hold dates or numbers; convert it with pandas.to_datetime, or call clean(x, y)"
        )
    return series.index


def clean(x: Any, y: Any = None, **hints: Any) -> Any:
    """The labels, with the flagged and the missing ones replaced by the fit. All others stay exactly as they are.

    Give a pandas Series with a date index, or the inputs `x` and the labels `y`. The result has the labels' type and
    order. A row that lacks every input is left as it is. `hints` go to `SteadyRegressor`. Each doubt gives a
    `DoubtWarning`.
    """
    if _dask.is_lazy(x) or _dask.is_lazy(y):
        raise TypeError("clean needs the rows in memory; on Dask, use SteadyRegressor's screen")
    x, y = (_own_index(x), x) if y is None else (x, y)
    if np.ndim(y) != 1:
        raise ValueError(f"clean takes one series of labels, but y has the shape {np.shape(y)}")
    model, table = SteadyFitter(**hints), _tables.of_inputs("x", x)
    check_width(table)
    columns, X = _columns.learn(table, "all", model.categorical)
    labels = np.array(_rows.column("y", y, len(X), complete=False))
    if not (known := ~np.isnan(labels) & ~is_empty(X)).any():
        raise ValueError("there are no rows with both x and y to fit")
    model.fit(columns.marked(X[known]), labels[known])
    for doubt in model.doubts_:
        warn_of(doubt, columns, {0: model.doubts_})
    replaced = np.isnan(labels)
    replaced[known] = ~model.inlier_mask_
    if replaced.any():
        labels[replaced] = model.predict(columns.marked(X[replaced]))
    return _like(y, labels)
