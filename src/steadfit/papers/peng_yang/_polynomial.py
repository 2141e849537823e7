"""What Peng and Yang's three estimators share: checking the rows, and turning settings into a local fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array
from steadfit.estimators._screening import ResidualNoiseMixin
from steadfit.estimators.inputs import _rows, _settings, _units
from steadfit.papers.kernels import KERNELS
from steadfit.papers.monomials import basis_for, term_count
from steadfit.papers.peng_yang.local_fit import LocalFit, default_ridge
from steadfit.papers.peng_yang.local_tuning import Tuner
from steadfit.papers.strips import in_strips

AUTO_TERMS = 32  # the most that degree="auto" uses: more terms follow curvature better, and need more rows and time
ROWS_PER_TERM = 2  # with fewer rows, degree="auto" falls, but not below a line
COPY_TOLERANCE = 1e-9  # of an input's range: two inputs that differ by less are one input in two units


def _informative_inputs(X: Array) -> Array:
    """The inputs that are neither constant nor an earlier one in other units. At least one is kept."""
    low, high = np.array([column.min() for column in X.T]), np.array([column.max() for column in X.T])
    varied = np.flatnonzero(low < high)
    if len(varied) <= 1:
        return varied if len(varied) else np.array([0])

    def unit(rows: Array, inputs: Any) -> Array:  # halved, so that no difference overflows
        return (rows[:, inputs] / 2 - low[inputs] / 2) / (high[inputs] / 2 - low[inputs] / 2) - 0.5

    def is_copy(i: int, j: int) -> bool:
        # A far-off row squeezes the others together, so the tolerance goes by the spread of the middle rows.
        a, b = unit(X, i), unit(X, j)
        spread = np.ptp(np.quantile(a, [0.1, 0.9])) or float(np.ptp(np.quantile(X[:, i], [0.1, 0.9])) == 0)
        return bool(min(np.abs(a - b).max(), np.abs(a + b).max()) < COPY_TOLERANCE * spread)

    glimpse, kept = np.abs(unit(X[:: len(X) // 64 + 1], varied)), np.ones(len(varied), bool)
    for k in range(1, len(varied)):
        alike = kept[:k] & (np.abs(glimpse[:, :k] - glimpse[:, k, None]).max(axis=0) < COPY_TOLERANCE)
        kept[k] = not any(is_copy(earlier, varied[k]) for earlier in varied[:k][alike])
    return varied[kept]


@dataclass(frozen=True)
class Training:
    """The checked rows and domain, in the active inputs only. Labels are less the estimator's `offset_`."""

    X: Array
    y: Array
    low: Array
    high: Array
    kernel: str
    literal: bool

    @property
    def span(self) -> Array:
        return self.high - self.low

    def degree(self, setting: Any, smoothness: float | None = None) -> int:
        """For "auto": the greatest degree below `smoothness`, or 2, lowered while it has too many terms."""
        rows, inputs = self.X.shape
        degree = _settings.integer_or_auto("degree", setting, least=0)
        if degree is None:
            degree = 2 if smoothness is None else int(np.ceil(min(smoothness, 6))) - 1
            while term_count(inputs, degree) > AUTO_TERMS or (
                degree > 1 and ROWS_PER_TERM * term_count(inputs, degree) > rows
            ):
                degree -= 1
        basis_for(inputs, degree)
        return degree

    def tuner(self, degree: int) -> Tuner:
        with np.errstate(over="ignore"):
            return Tuner.of((self.X - self.low) / self.span, self.y, degree, self.kernel)

    def local_fit(
        self,
        degree: int,
        bandwidth: Array,
        resolution: Array,
        ridge: float | None = None,
        radii: Array | None = None,
        limit: float = np.inf,
        noise: float = 0.0,
    ) -> LocalFit:
        """`ridge` is the paper's tau, or None for 1 / (n h^d)."""
        scaled = default_ridge(self.kernel, len(bandwidth), guarded=noise > 0)
        if ridge is not None:
            scaled = min(scaled * (ridge / self.auto_ridge(bandwidth)), 1e300)
        centring = "zero" if self.literal else "line" if ridge is None else "mean"
        rows, radii = in_strips(self.X, self.y), np.ones(1) if radii is None else radii
        return LocalFit(rows, degree, self.kernel, centring, bandwidth, resolution, scaled, radii, limit, noise)

    def auto_ridge(self, bandwidth: Array) -> float:
        return float(np.exp(np.clip(-np.log(bandwidth).sum(), -600, 600))) / len(self.y)


class PolynomialRegressor(ResidualNoiseMixin, RegressorMixin, BaseEstimator):
    kernel: str
    literal: bool
    domain: Any

    def _training(self, X: ArrayLike, y: ArrayLike) -> Training:
        """Also sets `active_inputs_`, `offset_` and `domain_`."""
        kernel, literal = _settings.choice("kernel", self.kernel, KERNELS), _settings.flag("literal", self.literal)
        self.__dict__.pop("degree_", None)
        rows, labels = _rows.numeric_training(self, X, y)
        self._keep_for_noise(rows, labels)
        self.domain_ = low, high = _settings.domain_box(_units.positions(self.domain), rows)
        self.active_inputs_ = active = np.arange(len(low)) if literal else _informative_inputs(rows)
        self.offset_ = 0.0 if literal else float(np.median(labels))
        margin = np.where(low < high, 0, np.maximum(np.abs(low), 1) / 2)  # cells need some width
        return Training(
            rows[:, active], labels - self.offset_, (low - margin)[active], (high + margin)[active], kernel, literal
        )

    def _given_bandwidth(self, setting: Any) -> Array | None:
        """For the active inputs, or None for "auto". Others may be infinite, as in `bandwidth_`."""
        widths = _units.lengths("bandwidth", setting, self.columns_)
        bandwidth = _settings.per_input_or_auto("bandwidth", widths, self.n_features_in_, infinite=True)
        if bandwidth is not None and np.isinf(bandwidth[self.active_inputs_]).any():
            raise ValueError(f"bandwidth must be finite for every input that varies, got {setting!r}")
        return None if bandwidth is None else bandwidth[self.active_inputs_]

    def _check_fitted(self) -> None:
        check_is_fitted(self, "degree_")  # set last, so that a fit that failed does not count

    def _queries(self, X: ArrayLike) -> Array:
        self._check_fitted()
        return _rows.complete_queries(self, X)

    def _per_input(self, values: Array, idle: float) -> Array:
        """Spreads the last axis of `values` from the active inputs over all of them."""
        spread = np.full((*values.shape[:-1], self.n_features_in_), idle)
        spread[..., self.active_inputs_] = values
        return spread
