"""Zhao and Wan's initial estimator (5)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array
from steadfit.estimators._screening import ResidualNoiseMixin
from steadfit.estimators.inputs import _rows, _settings, _units
from steadfit.papers.kernels import KERNELS
from steadfit.papers.strips import in_strips
from steadfit.papers.zhao_wan.huber import HuberFit
from steadfit.papers.zhao_wan.huber_tuning import Survey

BOUND_MARGIN = 3.0  # bound="auto", over the size that 3 labels in 4 stay under: higher clips fewer honest peaks


class HuberKernelRegressor(ResidualNoiseMixin, RegressorMixin, BaseEstimator):
    """At each query, the value with the least kernel-weighted Huber loss over the rows nearby.

    Scattered bad rows pull it by a bounded amount. Bad rows that hold half a window's weight take it over:
    `LipschitzCorrectedRegressor` repairs that. Fitting sorts the rows and keeps them; a prediction costs time in
    proportion to the rows in its window. An empty window widens to one bandwidth past the nearest row.

    Parameters
    ----------
    bandwidth : float, one per input, or "auto"
        The window's radius h, in the units of X. Infinity ignores an input.
    threshold : float or "auto"
        The paper's T, in the units of y: the loss is quadratic up to it and linear beyond. Infinity gives
        Nadaraya-Watson. "auto" is about 1.4 times the noise.
    bound : float, None or "auto"
        The paper's M: predictions are clipped to [-M, M].
    kernel : "tent", "rectangular", "epanechnikov" or "auto"
        "auto" is "tent". The paper's guarantees need one of the first two, which stay above zero on the ball.
    domain : (low, high) or None
        The box that "auto" works in. By default, the box around the data without far-off rows.
    n_jobs : int
        Threads for `predict`; None means every core. The result does not depend on it.
    random_state : int
        Salts the draw of the rows that "auto" looks at.

    Attributes
    ----------
    bandwidth_, threshold_, bound_, domain_
        The settings in use.
    tuned_ : tuple of str
        The settings that were chosen from the labels. `poisoning_range` needs it to be empty.
    columns_, n_features_in_
        The inputs, as for `SteadyRegressor`.
    judged_box_ : (low, high)
        Beyond it, `screen` gives the reason "outside".
    """

    def __init__(
        self,
        *,
        bandwidth: ArrayLike | str = "auto",
        threshold: float | str = "auto",
        bound: float | str | None = None,
        kernel: str = "tent",
        domain: Any = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.threshold = threshold
        self.bound = bound
        self.kernel = kernel
        self.domain = domain
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Chooses what is "auto", and keeps the rows."""
        self.__dict__.pop("huber_fit_", None)
        threshold = _settings.positive_or_auto("threshold", self.threshold, infinite=True)
        bound = np.inf if self.bound is None else _settings.positive_or_auto("bound", self.bound, infinite=True)
        kernel = "tent" if _settings.is_auto(self.kernel) else _settings.choice("kernel", self.kernel, KERNELS)
        seed = _settings.seed(self.random_state)
        _settings.jobs(self.n_jobs)
        rows, labels = _rows.numeric_training(self, X, y)
        widths = _units.lengths("bandwidth", self.bandwidth, self.columns_)
        bandwidth = _settings.per_input_or_auto("bandwidth", widths, rows.shape[1], infinite=True)
        self.domain_ = _settings.domain_box(_units.positions(self.domain), rows)
        self._keep_for_noise(rows, labels)

        given = {"bandwidth": bandwidth, "threshold": threshold, "bound": bound}
        self.tuned_ = tuple(name for name, value in given.items() if value is None)
        if bandwidth is None or threshold is None:
            survey = Survey.of(rows, labels, *self.domain_, kernel, seed)
            bandwidth = survey.bandwidth() if bandwidth is None else bandwidth
            threshold = survey.threshold() if threshold is None else threshold
        if bound is None:
            bound = BOUND_MARGIN * float(np.quantile(np.abs(labels), 0.75)) or np.inf
        self.bandwidth_, self.threshold_, self.bound_ = bandwidth, threshold, None if bound == np.inf else bound
        self.huber_fit_ = HuberFit(in_strips(rows, labels), bandwidth, threshold, bound, kernel)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "huber_fit_")  # set last, so that a fit that failed does not count

    def predict(self, X: ArrayLike) -> Array:
        """The Huber location of the labels in each row's window: the paper's (5)."""
        check_is_fitted(self)
        queries = _rows.complete_queries(self, X)
        return self.huber_fit_.values(queries, _settings.jobs(self.n_jobs))
