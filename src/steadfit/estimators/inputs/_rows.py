"""Checks the columns that go with X, and joins them into a batch."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.passes.sources import Batch
from steadfit.core.robust.select.groups import group_keys
from steadfit.estimators.inputs import _cells, _columns, _tables


def column(name: str, values: Any, rows: int, *, complete: bool = True) -> Array:
    """One finite number for each row. Unless `complete`, a missing cell is allowed, and becomes NaN."""
    if not _cells.library(values):
        values = _cells.as_array(values)
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{name} must have one value for each of the {rows} rows of X, got shape {values.shape}")
    upright = len(values.shape) == 2
    numbers = _columns.number_column(name, _tables.columns_of(values)[0] if upright else values)
    if np.count_nonzero(np.isfinite(numbers)) < rows:
        if np.isinf(numbers).any():
            raise ValueError(f"{name} contains infinity")
        if complete:
            raise ValueError(f"Input {name} contains NaN or another missing value; leave those rows out")
    if upright:
        from sklearn.utils import column_or_1d

        column_or_1d(numbers[:, None], warn=True)
    return numbers


def series(y: Any, rows: int) -> list[Array]:
    """The labels of one series, or of each column of a table, with NaN where they are missing."""
    single, table = np.ndim(y) < 2, _tables.of_inputs("y", y)
    if _tables.is_numeric_array(table) and len(table) == rows and not np.count_nonzero(np.isinf(table)):
        return list(table.astype(np.float64, copy=False).T)
    return [
        column("y" if single else f"column {j} of y", values, rows, complete=False)
        for j, values in enumerate(_tables.columns_of(table))
    ]


def labels(y: Any, X: Array) -> Array:
    """The labels of a fit, with scikit-learn's errors."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if hasattr(y, "__len__") and len(y) != len(X):
        from sklearn.utils import check_consistent_length

        check_consistent_length(X, y)
    return plain(column("y", y, len(X)))


def weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weight = column(
        "sample_weight", np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight, rows
    )
    if (weight < 0).any():
        raise ValueError("sample_weight must not be negative")
    return weight


def keys(groups: Any, rows: int) -> Array | None:
    if groups is None:
        return None
    names = np.asarray(groups)
    if names.shape != (rows,):
        raise ValueError(f"groups must have one value for each of the {rows} rows of X, got shape {names.shape}")
    return group_keys(names)


def batch_of(X: Array, y: Any, sample_weight: Any = None, groups: Any = None) -> Batch:
    """`X` is already encoded."""
    return Batch(X, labels(y, X), weights(sample_weight, len(X)), keys(groups, len(X)))


def numeric_training(model: Any, X: Any, y: Any) -> tuple[Array, Array]:
    """Rows and labels for an estimator that needs a number in every cell. Sets the model's `columns_`."""
    columns, rows = _columns.learn(X, "none")
    columns.require_numbers(type(model).__name__)
    checked = columns.require_complete(rows, type(model).__name__), labels(y, rows)
    _columns.remember(model, columns)
    return checked


def complete_queries(model: Any, X: Any) -> Array:
    return model.columns_.require_complete(_columns.queries(model, X), type(model).__name__)
