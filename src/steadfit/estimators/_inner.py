"""For estimators that wrap another one."""

from typing import Any

import numpy as np
from sklearn.base import clone

from steadfit.core.arrays import Array
from steadfit.estimators import _settings


def fresh(estimator: Any, default: Any, seed: int) -> Any:
    """An unfitted copy of the setting `estimator`. Seeds left as None are fixed, so that a refit is repeatable."""
    if estimator is None:
        return default
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("fit", "predict", "get_params")):
        raise _settings.refusal("estimator", "None or a scikit-learn regressor", estimator)
    copy = clone(estimator)
    unseeded = [k for k, v in copy.get_params().items() if k.rpartition("__")[2] == "random_state" and v is None]
    return copy.set_params(**dict.fromkeys(unseeded, seed))


def predictions(estimator: Any, X: Array) -> Array:
    return np.asarray(estimator.predict(X), np.float64).reshape(len(X))
