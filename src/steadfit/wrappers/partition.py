"""The median of fits on disjoint parts of the rows."""

from collections.abc import Iterator
from math import isqrt
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array
from steadfit.estimators._inner import WrapperMixin, fit_rows, fresh, predictions, refuse_angles
from steadfit.estimators._screening import ResidualNoiseMixin
from steadfit.estimators.inputs import _columns, _rows, _settings, _tables
from steadfit.papers.zhao_wan.huber_regressor import HuberKernelRegressor

MOST_AUTO_PARTS = 31  # more certify a larger budget, and take longer to fit
PREDICTIONS_AT_ONCE = 2**22  # parts times queries: more take memory, fewer take more calls to each part


class PartitionMedianRegressor(ResidualNoiseMixin, WrapperMixin, RegressorMixin, BaseEstimator):
    """Fits a copy of an estimator to each of several parts of the rows, and predicts their median.

    The rows are sorted by their inputs, tied ones by position, and dealt to the parts in turn. No label has a say in
    that, so a changed label reaches one part only, whatever the estimator does with it. The price is accuracy: each
    fit sees a fraction of the rows, and a block of bad rows reaches every part.

    Parameters
    ----------
    estimator : regressor or None
        By default, `HuberKernelRegressor()`. Each copy whose `random_state` is None gets its part's number.
    parts : int or "auto"
        `poisoning_range` is finite for budgets under half of it. "auto" is an odd number near a quarter of the square
        root of the rows, and at most 31.

    Attributes
    ----------
    estimators_ : list
        The fit of each part.
    parts_ : int
        Their number.
    columns_, n_features_in_
        The inputs, as for `SteadyRegressor`.
    judged_box_ : (low, high)
        Beyond it, `screen` gives the reason "outside".
    """

    def __init__(self, *, estimator: Any = None, parts: int | str = "auto") -> None:
        self.estimator = estimator
        self.parts = parts

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Rows of weight zero are not dealt. Other weights go to the parts, or repeat their rows within a part."""
        self.__dict__.pop("estimators_", None)
        parts = _settings.integer_or_auto("parts", self.parts)
        refuse_angles(fresh(self.estimator, HuberKernelRegressor(), 0))
        table, rows, labels = self._training(X, y)
        weight, order = _rows.weights(sample_weight, len(rows)), np.lexsort(rows.T[::-1])
        if weight is not None and not len(order := order[weight[order] > 0]):
            raise ValueError("sample_weight is zero for every row")
        self.parts_ = parts = parts or min(isqrt(len(order)) // 4 | 1, MOST_AUTO_PARTS)
        if parts > len(order):
            raise ValueError(f"parts must be at most the number of rows (n_samples={len(order)}), got {parts}")
        self._keep_for_noise(rows[order], labels[order], _tables.take(table, order))
        self.estimators_ = [
            fit_rows(fresh(self.estimator, HuberKernelRegressor(), k), table, labels, weight, order[k::parts])
            for k in range(parts)
        ]
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")  # set last, so that a fit that failed does not count

    def predict(self, X: ArrayLike) -> Array:
        """The median of the parts' predictions."""
        check_is_fitted(self)
        queries = self._passed_on(X, _columns.queries(self, X))
        return np.concatenate([np.median(block, axis=0) for _, block in part_predictions(self.estimators_, queries)])


def part_predictions(parts: list[Any], X: Any) -> Iterator[tuple[slice, Array]]:
    """Each part's predictions, as (parts, queries), for a block of queries at a time."""
    size = max(1, PREDICTIONS_AT_ONCE // len(parts))
    for start in range(0, len(X), size):
        block = slice(start, start + size)
        yield block, np.array([predictions(part, _tables.take(X, block)) for part in parts])
