"""The slow curve under peaks, or over dips, in one call."""

from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array
from steadfit.core.baseline.fitting import SIDES, fit_baselines
from steadfit.core.runtime.processes import map_fits
from steadfit.estimators._screening import ResidualNoiseMixin, residual_noise
from steadfit.estimators.inputs import _columns, _rows, _settings, _tables

ROWS_PER_TASK = 8192  # series are fitted in groups of about this many rows, which share their splines


def _input(table: Any) -> tuple[_columns.Columns, Array]:
    if (inputs := np.shape(table)[-1]) != 1:
        raise ValueError(f"a baseline runs along one input, but x has {inputs} columns")
    columns, X = _columns.learn(table, "none")
    columns.require_numbers("baseline")
    return columns, X


def _values(X: Array, side: str, series: list[Array]) -> Array:
    surfaces = fit_baselines(X[:, 0], series, side)
    return np.column_stack([np.full(len(X), np.nan) if one is None else one.values(X) for one in surfaces])


def baseline(
    x: ArrayLike, y: ArrayLike, peaks: Literal["above", "below"] = "above", *, n_jobs: int | None = None
) -> Array:
    """The slow curve of `y` against `x` without the peaks that stand `"above"` it, or the dips `"below"` it.

    `x` is one input, of numbers, dates or durations, in any order. `y` is one series, or (rows, series), and the
    result has its shape. Rows with a missing value are left out of the fit. A row that lacks only its label still
    gets a value, and one that lacks its input gets NaN, as does a column of `y` with no usable row.
    Many series are spread over `n_jobs` cores; by default, over all.
    """
    side, jobs = _settings.choice("peaks", peaks, SIDES), _settings.jobs(n_jobs)
    X = _input(_tables.of_inputs("x", x))[1]
    series, single = _rows.series(y, len(X)), np.ndim(y) < 2
    placed, values = ~np.isnan(X[:, 0]), np.full((len(X), len(series)), np.nan)
    if single and np.isnan(series[0][placed]).all():
        raise ValueError("there are no rows with both x and y to fit")
    size = max(1, ROWS_PER_TASK // len(X))
    starts = range(0, len(series), size)
    tasks = ([labels[placed] for labels in series[start : start + size]] for start in starts)
    for start, found in zip(starts, map_fits(partial(_values, X[placed], side), tasks, len(starts), jobs), strict=True):
        values[placed, start : start + size] = found
    return values[:, 0] if single else values


class BaselineRegressor(ResidualNoiseMixin, RegressorMixin, BaseEstimator):
    """`baseline` as a model, which `steadfit fit --baseline` saves. `screen` flags the rows in the peaks."""

    def __init__(self, *, peaks: str = "above") -> None:
        self.peaks = peaks

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        side = _settings.choice("peaks", self.peaks, SIDES)
        columns, rows = _input(X)
        labels = _rows.labels(y, columns.require_complete(rows, "baseline"))
        (surface,) = fit_baselines(rows[:, 0], [labels], side)
        assert surface is not None
        _columns.remember(self, columns)
        self._keep_for_noise(rows, labels)
        fitted = surface.values(rows)
        heights = SIDES[side] * (labels - fitted)
        clear = heights <= max(heights.min(), 0)  # on the peaks' side, residuals are signal too
        self.noise_curve_, self.surface_ = residual_noise(labels[clear], fitted[clear]), surface
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "surface_")
        return self.surface_.values(_rows.complete_queries(self, X))
