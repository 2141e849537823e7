"""Checks the columns that go with X, and joins them into a batch."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from steadfit.core.arrays import Array
from steadfit.core.robust.groups import group_keys
from steadfit.core.stream.sources import Batch


def column(name: str, values: Any, rows: int, *, finite: bool = True) -> Array:
    checked = check_array(
        values, dtype=np.float64, ensure_2d=False, ensure_all_finite=finite, input_name=name, ensure_min_samples=0
    )
    if checked.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{name} must have one value for each of the {rows} rows of X, got shape {checked.shape}")
    return column_or_1d(checked, warn=True) if checked.ndim > 1 else checked


def keys(groups: Any, rows: int) -> Array | None:
    if groups is None:
        return None
    names = np.asarray(groups)
    if names.shape != (rows,):
        raise ValueError(f"groups must have one value for each of the {rows} rows of X, got shape {names.shape}")
    return group_keys(names)


def batch_of(X: Array, y: Array, sample_weight: Any, groups: Any) -> Batch:
    """`X` and `y` are already checked."""
    weight = None
    if sample_weight is not None:
        weight = column(
            "sample_weight", np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight, len(y)
        )
        if (weight < 0).any():
            raise ValueError("sample_weight must not be negative")
    return Batch(X, np.asarray(y, np.float64), weight, keys(groups, len(y)))


def checked_batch(inputs: int, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Batch:
    """One of many batches, which may be empty."""
    X = check_array(X, dtype=np.float64, ensure_min_samples=0, input_name="X")
    if X.shape[1] != inputs:
        raise ValueError(f"one batch has {inputs} inputs and another has {X.shape[1]}")
    return batch_of(X, column("y", y, len(X)), sample_weight, groups)
