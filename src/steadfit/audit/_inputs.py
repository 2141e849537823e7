"""Checks on what callers pass, and calls to models that are not ours."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from steadfit.core.arrays import Array, plain
from steadfit.estimators._inner import has_categories
from steadfit.estimators.inputs import _cells, _columns, _tables

Function = Callable[[Array], Array]


def as_rows(X: Any, name: str = "X") -> Array:
    """Rows that can be moved: a number in every cell, and dates in seconds."""
    columns, rows = _columns.learn(X, "none")
    return plain(columns.require_complete(rows, f"an audit of {name}"))


def model_rows(model: Any, X: Any) -> Array:
    """The rows as a fitted model sees them, for a certificate."""
    if not isinstance(getattr(model, "columns_", None), _columns.Columns):
        return plain(validate_data(model, X, reset=False, dtype=np.float64))
    if hasattr(model, "estimator") and has_categories(model):
        raise ValueError(f"cannot certify a {type(model).__name__} with categories; encode them as numbers")
    return plain(model.columns_.require_complete(_columns.queries(model, X), "a certificate"))


def as_column(name: str, values: Any, rows: int) -> Array:
    """One finite number per row, from as many numbers or from a single one."""
    given = _cells.as_array(values)
    column = _columns.number_column(name, given.ravel()).reshape(given.shape)
    if column.shape not in ((), (rows,), (rows, 1)):
        raise ValueError(f"{name} must have one value for each of the {rows} rows of X, got shape {column.shape}")
    if not np.isfinite(column).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return np.broadcast_to(column.ravel(), rows).copy()


def per_input(name: str, value: ArrayLike, inputs: int) -> Array:
    numbers = np.asarray(value, float)
    if numbers.shape not in ((), (inputs,)):
        raise ValueError(f"{name} has {numbers.size} entries, but X has {inputs} inputs: give one number, or one each")
    return np.broadcast_to(numbers, inputs)


def check_count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, got {value!r}")
    return int(value)


def check_power(power: Any, name: str = "power") -> float:
    if not (isinstance(power, Real) and float(power) >= 1):
        raise ValueError(f"{name} must be at least 1, or infinity, got {power!r}")
    return float(power)


def mean_power(sizes: Array, power: float) -> float:
    """The mean of sizes ** power or, for an infinite power, the largest size."""
    return float(sizes.max() if power == np.inf else np.mean(sizes**power))


def like(X: Any, rows: Array) -> Any:
    """`rows` in the form of X: a frame with its names and dates, or else an array."""
    return _tables.like(X, rows)


def as_function(model: Any, X: Any) -> Function:
    """A model's `predict`, or a plain function, as a map from an array of rows to one number each."""
    if not (hasattr(model, "predict") or callable(model)):
        raise TypeError(f"expected a fitted model with a predict method, or a function, got {type(model).__name__}")

    # Dates reach our own models in seconds, since a column of whole days could not hold a small move.
    kinds = set(getattr(getattr(model, "columns_", None), "kinds", ()))
    in_seconds = bool(kinds & set(_cells.TIMES)) and "category" not in kinds
    if in_seconds:
        _columns.queries(model, X)  # checks the names and kinds
    form = model.columns_.marked if in_seconds else partial(like, X)

    def function(rows: Array) -> Array:
        values = np.asarray(model.predict(form(rows)) if hasattr(model, "predict") else model(rows), float)
        if values.size != len(rows):
            raise ValueError(f"expected one value for each of {len(rows)} rows, but got shape {values.shape}")
        return values.ravel()

    return function


def at_rows(name: str, truth: Any, X: Any, rows: Array) -> Array:
    """The values of `truth`, which is a function, a model or the values themselves."""
    is_function = callable(truth) or hasattr(truth, "predict")
    return as_column(name, as_function(truth, X)(rows) if is_function else truth, len(rows))


def median_parts(model: Any) -> list[Any]:
    """The fits whose median a partition median predicts. Any other model has none."""
    return list(model.estimators_) if type(model).__name__ == "PartitionMedianRegressor" else []


def answered_box(model: Any, inputs: int) -> tuple[Array, Array]:
    """The box outside which a model refuses to predict. It is infinite for most."""
    low, high = np.full(inputs, -np.inf), np.full(inputs, np.inf)
    if getattr(model, "extrapolate", None) in ("nan", "raise") and hasattr(model, "surface_"):
        surface = model.surface_
        if len(surface.low) != inputs:
            raise ValueError(f"X has {inputs} inputs, but the model was fitted on {len(surface.low)}")
        wraps = False if surface.period is None else surface.period > 0
        return np.where(wraps, low, surface.low), np.where(wraps, high, surface.high)
    for part in median_parts(model):
        first, last = answered_box(part, inputs)
        low, high = np.maximum(low, first), np.minimum(high, last)
    return low, high
