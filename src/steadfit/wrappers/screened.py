"""Any regressor, fitted on the rows that the default trusts."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array
from steadfit.estimators import _inner
from steadfit.estimators.inputs import _columns, _dask, _rows, _settings
from steadfit.estimators.steady.regressor import SteadyRegressor


class ScreenedRegressor(_inner.WrapperMixin, RegressorMixin, BaseEstimator):
    """Screens the rows with `SteadyRegressor`, and fits another regressor on those that it trusts.

    The regressor gets data frames as they were given, less the flagged rows.

    Parameters
    ----------
    estimator : regressor or None
        It is cloned, and a `random_state` of None becomes 0. By default, `SteadyRegressor()`.
    screener : SteadyRegressor or None
        The fit that judges the rows, for hints such as `categorical` or `outliers`. It is cloned.

    Attributes
    ----------
    inlier_mask_ : array of bool
        True for each training row that is trusted. It is not saved.
    estimator_, screener_
        The two fits.
    columns_, n_features_in_
        The inputs, as for `SteadyRegressor`.
    """

    def __init__(self, *, estimator: Any = None, screener: SteadyRegressor | None = None) -> None:
        self.estimator = estimator
        self.screener = screener

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """`sample_weight` goes to both fits, and `groups` to the screener. The rows must be in memory.

        For a regressor that takes no weights they must be whole numbers, and rows are repeated.
        """
        self.__dict__.pop("estimator_", None)
        estimator = _inner.fresh(self.estimator, SteadyRegressor(), 0)
        if not isinstance(self.screener, SteadyRegressor | None):
            raise _settings.refusal("screener", "None or a SteadyRegressor", self.screener)
        if _dask.is_lazy(X):
            raise TypeError("ScreenedRegressor needs the rows in memory: compute the Dask collection first")
        table, rows, labels = self._training(X, y)
        weight = _rows.weights(sample_weight, len(rows))
        self.screener_ = SteadyRegressor() if self.screener is None else clone(self.screener)
        self.inlier_mask_ = self.screener_.fit(table, labels, weight, groups).inlier_mask_
        kept = np.flatnonzero(self.inlier_mask_ if weight is None else self.inlier_mask_ & (weight > 0))
        self.estimator_ = _inner.fit_rows(estimator, table, labels, weight, kept)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")  # set last, so that a fit that failed does not count

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        fits = (SteadyRegressor() if fit is None else fit for fit in (self.screener, self.estimator))
        tags.input_tags.allow_nan = all(get_tags(fit).input_tags.allow_nan for fit in fits)
        return tags

    def predict(self, X: ArrayLike) -> Array:
        """The regressor's predictions."""
        check_is_fitted(self)
        return _inner.predictions(self.estimator_, self._passed_on(X, _columns.queries(self, X)))
