"""The default fit in one call."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array
from steadfit.core.robust.doubts import Doubt
from steadfit.estimators import _columns, _rows, _tables
from steadfit.estimators.steady import SteadyRegressor


class DoubtWarning(UserWarning):
    """`smooth` found two explanations about equally good, or rows that contradict a hint. `doubt` has the details."""

    doubt: Doubt


def _warn(doubt: Doubt, columns: _columns.Columns) -> None:
    assert doubt.low is not None
    assert doubt.high is not None
    spans = [_span(kind, low, high) for kind, low, high in zip(columns.kinds, doubt.low, doubt.high, strict=True)]
    remedy = f"; the setting {doubt.hint} would settle it" if doubt.hint else ""
    warning = DoubtWarning(f"for x {' and '.join(spans[:3])}, {doubt.message}{remedy}")
    warning.doubt = doubt
    warnings.warn(warning, stacklevel=3)


def _span(kind: str, low: float, high: float) -> str:
    if kind == "date":
        return f"from {np.datetime64(round(low), 's')} to {np.datetime64(round(high), 's')}"
    return f"from {low:.6g} to {high:.6g}"


def _placed(X: Array) -> Array:
    """The rows that the default can use."""
    return np.asarray(~np.isnan(X).any(axis=1))


def smooth(x: ArrayLike, y: ArrayLike, at: ArrayLike | None = None, **hints: Any) -> Array:
    """The robust smooth of `y` against `x`, at each row of `at`, or else of `x`, in the order given.

    `x` is one input, or (rows, inputs). Rows with a missing value are left out of the fit. A row that lacks only its
    label still gets a value, and one that lacks an input gets NaN. `hints` go to `SteadyRegressor`.
    """
    model, table = SteadyRegressor(**hints), _tables.of_inputs("x", x)
    columns, X = _columns.learn(table, "all", model.categorical)
    labels = _rows.column("y", y, len(X), complete=False)
    used = _placed(X) & ~np.isnan(labels)
    if not used.any():
        raise ValueError("there are no rows with both x and y to fit")
    if any(columns.levels):  # a level that has no labelled row is unseen
        columns = _columns.learn(_tables.take(table, np.flatnonzero(used)), "all", model.categorical)[0]
        X = columns.encode(table)
    model.fit(columns.marked(X[used]), labels[used])
    for doubt in model.doubts_:
        _warn(doubt, columns)
    if len(columns.kinds) == 1:  # one input needs no name to be told from the others
        columns = replace(columns, names=())
    places = X if at is None else columns.encode(_tables.of_inputs("at", at))
    known, values = _placed(places), np.full(len(places), np.nan)
    if known.any():
        values[known] = model.predict(columns.marked(places[known]))
    return values
