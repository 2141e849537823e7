"""Checks on what callers pass, and calls to models that are not ours."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from steadfit.core.arrays import Array, plain

Function = Callable[[Array], Array]


def as_rows(X: Any, name: str = "X") -> Array:
    return plain(check_array(X, dtype=np.float64, input_name=name))


def as_column(name: str, values: Any, rows: int) -> Array:
    """One finite number per row, from as many numbers or from a single one."""
    column = np.asarray(values, float)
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
    """`rows` with the column names of X, if that is a pandas or Polars frame. Pipelines pick columns by name."""
    if hasattr(X, "iloc"):
        return type(X)(rows, columns=X.columns)
    if hasattr(X, "schema") and hasattr(X, "columns"):
        return type(X)(rows, schema=X.columns, orient="row")
    return rows


def as_function(model: Any, X: Any) -> Function:
    """A model's `predict`, or a plain function, as a map from an array of rows to one number each."""
    if not (hasattr(model, "predict") or callable(model)):
        raise TypeError(f"expected a fitted model with a predict method, or a function, got {type(model).__name__}")

    def function(rows: Array) -> Array:
        values = np.asarray(model.predict(like(X, rows)) if hasattr(model, "predict") else model(rows), float)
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
