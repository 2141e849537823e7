"""The default fit in one call."""

from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array
from steadfit.estimators import _rows
from steadfit.estimators.steady import SteadyRegressor


def _seconds(moment: Any) -> float:
    if moment is None or moment != moment:
        return np.nan
    if isinstance(moment, timedelta):
        return moment.total_seconds()
    return moment.timestamp() if getattr(moment, "tzinfo", None) else float(_numbers(np.array(moment, "M8[us]")))


def _numbers(values: Array) -> Array:
    """Dates and durations become seconds."""
    if values.dtype.kind == "M":
        values = values.astype(np.promote_types(values.dtype, "M8[s]")) - np.datetime64(0, "s")
    if values.dtype.kind == "m":
        return np.asarray(values / np.timedelta64(1, "s"))
    if values.dtype == object and any(isinstance(value, date | timedelta) for value in values):
        return np.array([_seconds(value) for value in values])
    return values


def _inputs(name: str, given: ArrayLike) -> Array:
    values = np.atleast_1d(np.asarray(given))
    if values.ndim > 2:
        raise ValueError(f"{name} must have one or two dimensions, got shape {values.shape}")
    columns = [
        _rows.column(name, _numbers(c), len(c), finite=False) for c in (values.T if values.ndim == 2 else [values])
    ]
    if np.isinf(X := np.column_stack(columns)).any():
        raise ValueError(f"{name} contains infinity")
    return X


def smooth(x: ArrayLike, y: ArrayLike, at: ArrayLike | None = None, **hints: Any) -> Array:
    """The robust smooth of `y` against `x`, at each row of `at`, or else of `x`, in the order given.

    `x` is one input, or (rows, inputs); dates count as seconds. Rows with NaN are left out of the fit. A row that lacks
    only its label still gets a value, and one that lacks an input gets NaN. `hints` go to `SteadyRegressor`.
    """
    X = _inputs("x", x)
    labels = _rows.column("y", y, len(X), finite=False)
    complete = ~np.isnan(X).any(axis=1) & ~np.isnan(labels)
    if not complete.any():
        raise ValueError("there are no rows with both x and y to fit")
    model = SteadyRegressor(**hints).fit(X[complete], labels[complete])
    places = X if at is None else _inputs("at", at)
    known, values = ~np.isnan(places).any(axis=1), np.full(len(places), np.nan)
    if known.any():
        values[known] = model.predict(places[known])
    return values
