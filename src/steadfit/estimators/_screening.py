"""The noise model of the estimators that judge no rows while they fit."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array, lexical_order
from steadfit.estimators._judged import MARGIN, Box, Screening, alarm_share, beyond
from steadfit.estimators.inputs import _columns, _rows, _settings, _tables

FLAG_SCORE = 3.5  # lower flags more bad rows, and more good ones
ROWS_PER_STEP, MOST_STEPS = 200, 50  # of the noise along the fit: more steps follow it closer, but each less surely
NOISE_ROWS = 20_000  # at most so many measure the noise: more are surer, and each costs a prediction


def residual_noise(y: Array, fitted: Array) -> Array:
    """(2, steps): values of the fit, and a robust standard deviation at each, above 0 even if most residuals are."""
    sizes, rounding = np.abs(y - fitted), max(1e-9 * float(np.median(np.abs(y))), 1e-300)
    parts = np.array_split(np.lexsort((y, fitted)), np.clip(len(y) // ROWS_PER_STEP, 1, MOST_STEPS))
    scales = [np.median(sizes[rows]) / NormalDist().inv_cdf(0.75) or sizes[rows].mean() for rows in parts]
    return np.array([[np.median(fitted[rows]) for rows in parts], np.maximum(scales, rounding)])


def _knows_noise(model: Any) -> bool:
    """False for a fit that was loaded without it."""
    return not hasattr(model, "columns_") or hasattr(model, "_noise_rows") or hasattr(model, "noise_curve_")


class ResidualNoiseMixin:
    """`screen`, `predict_interval` and `noise_`, from the size of the residuals at each value of the fit.

    That takes a prediction for each of a sample of the training rows, so it waits until it is first needed.
    """

    columns_: _columns.Columns
    predict: Any

    def _keep_for_noise(self, rows: Array, labels: Array, table: Any = None) -> None:
        """`table` holds the rows as the user gave them, if `predict` needs that."""
        vars(self).pop("noise_curve_", None)
        sample = np.arange(len(rows))
        if len(rows) > NOISE_ROWS:
            sample = lexical_order(rows[:, 0], labels)[np.linspace(0, len(rows) - 1, NOISE_ROWS).astype(np.intp)]
        self._noise_rows = rows[sample], labels[sample], None if table is None else _tables.take(table, sample)
        low, high = np.array([(np.fmin.reduce(x), np.fmax.reduce(x)) for x in rows.T]).T
        margin = (high / 2 - low / 2) * 2 * min(MARGIN, 1 / len(rows))  # about the gap between two rows
        margin[(low == high) | [bool(levels) for levels in self.columns_.levels]] = np.inf
        self.judged_box_: Box | None = (low - margin, high + margin)

    def _noise_curve(self) -> Array:
        if not hasattr(self, "noise_curve_"):
            rows, labels, table = self._noise_rows
            fitted = self.predict(self.columns_.marked(rows) if table is None else table)
            answered = np.isfinite(fitted)
            self.noise_curve_: Array = residual_noise(labels[answered], fitted[answered])
        return self.noise_curve_

    @property
    def noise_(self) -> float:
        """A robust standard deviation of the residuals, measured on first use from at most 20,000 training rows."""
        return float(np.median(self._noise_curve()[1]))

    @available_if(_knows_noise)
    def predict_interval(self, X: ArrayLike, level: float = 0.95, kind: str = "observation") -> tuple[Array, Array]:
        """The band that holds a new row with chance `level`, if the noise is normal."""
        if _settings.choice("kind", kind, ("observation", "curve")) == "curve":
            raise ValueError(f"{type(self).__name__} has no band for the curve; SteadyRegressor has")
        expected = self.predict(X)
        reach = NormalDist().inv_cdf((1 + _settings.level(level)) / 2) * np.interp(expected, *self._noise_curve())
        return expected - reach, expected + reach

    @available_if(_knows_noise)
    def screen(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        time: Any = None,
        false_alarms: float | None = None,
    ) -> Screening:
        """Flags rows over 3.5 standard deviations off, or those whose p-value is at most `false_alarms`.

        It returns what `SteadyRegressor.screen` does. The standard deviation is a robust one at each value of the fit,
        and the p-values are the normal law's. "missing" rows, and those "outside" the training range, are not judged.
        `groups` and `time` have no effect: they are there so that any estimator can be called alike.
        """
        check_is_fitted(self)
        share = alarm_share(false_alarms)
        limit = FLAG_SCORE if share is None else -NormalDist().inv_cdf(share / 2)
        rows = _columns.queries(self, X)
        labels, expected = _rows.column("y", y, len(rows), complete=False), np.full(len(rows), np.nan)
        if len(known := np.flatnonzero(~np.isnan(rows).any(axis=1))):
            table = _tables.as_table(X) if _tables.is_frame(X) or any(self.columns_.levels) else None
            given = self.columns_.marked(rows) if table is None or isinstance(X, _columns.Encoded) else table
            expected[known] = self.predict(_tables.take(given, known))
        scale = np.where(np.isnan(expected), np.nan, np.interp(expected, *self._noise_curve()))
        with np.errstate(over="ignore"):
            score = (labels - expected) / scale
        cases = [np.isnan(score), beyond(rows, self.judged_box_), score > limit, score < -limit]
        reason = np.select(cases, ["missing", "outside", "above", "below"], "")
        p_value = np.where(reason == "outside", np.nan, 2 * ndtr(-np.abs(score)))
        return Screening(expected, scale, score, (reason == "above") | (reason == "below"), reason, p_value)
