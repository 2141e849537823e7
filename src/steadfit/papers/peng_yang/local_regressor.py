"""Peng and Yang's regularised local polynomial estimator (3.3)-(3.9)."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array
from steadfit.core.runtime.threads import CHUNK_ROWS
from steadfit.estimators.inputs import _settings
from steadfit.papers.peng_yang._polynomial import PolynomialRegressor

OVERHANG = 0.5  # in bandwidths: how far beyond the rows the polynomials are followed before the value is held
SLOPE_REACH = 1 / 8  # of a bandwidth: a window's line must be sound this far, so that its slope can be trusted


class LocalPolynomialRegressor(PolynomialRegressor):
    """Fits a kernel-weighted polynomial around each query, and returns its value there.

    Fitting sorts the rows and keeps them. A prediction costs time in proportion to the rows in its window or, for
    many queries of one input, to their logarithm.

    Parameters
    ----------
    degree : int or "auto"
        The paper's l, from 0 to 20. "auto" is 2 for up to 6 inputs, 1 for up to 31, and 0 beyond.
    bandwidth : float, one per input, or "auto"
        The window's radius h, in the units of X. "auto" has the least leave-one-out error.
    kernel : "epanechnikov", "rectangular" or "tent"
        The paper's K, on the closed unit ball and scaled to integrate to one.
    ridge : float or "auto"
        The paper's tau, added to the diagonal of B where its least eigenvalue is below tau. "auto" is 1 / (n h^d).
        With 0, a singular window gets the pseudo-inverse (Remark 3).
    literal : bool
        True is the formula exactly: the ridge shrinks towards y = 0, and an empty window predicts 0.
    domain : (low, high) or None
        The box that "auto" works in. By default, the box around the data without far-off rows.

    Attributes
    ----------
    degree_, bandwidth_, ridge_, domain_
        The settings in use. `bandwidth_` is infinite for an input that is left out.
    active_inputs_
        The columns in use. Unless `literal`, one that is constant or a copy of another is left out.
    columns_, n_features_in_
        The inputs, as for `SteadyRegressor`.
    judged_box_ : (low, high)
        Beyond it, `screen` gives the reason "outside".
    """

    def __init__(
        self,
        *,
        degree: int | str = "auto",
        bandwidth: ArrayLike | str = "auto",
        kernel: str = "epanechnikov",
        ridge: float | str = "auto",
        literal: bool = False,
        domain: Any = None,
    ) -> None:
        self.degree = degree
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.ridge = ridge
        self.literal = literal
        self.domain = domain

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Chooses what is "auto", and keeps the rows."""
        ridge = _settings.positive_or_auto("ridge", self.ridge, zero=True)
        data = self._training(X, y)
        degree, bandwidth = data.degree(self.degree), self._given_bandwidth(self.bandwidth)
        if bandwidth is None:
            bandwidth = data.tuner(degree).bandwidth() * data.span
        self.local_fit_ = data.local_fit(degree, bandwidth, SLOPE_REACH * np.minimum(bandwidth, data.span), ridge)
        self.bandwidth_ = self._per_input(bandwidth, np.inf)
        self.ridge_ = data.auto_ridge(bandwidth) if ridge is None else ridge
        self.degree_ = degree
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The value at each row of the polynomial that is fitted around it."""
        centres, _ = self._centres(X)
        values = [self.local_fit_.at(block).coef[:, 0] + self.offset_ for block in self._blocks(centres)]
        return np.concatenate(values)

    def gradient(self, X: ArrayLike) -> Array:
        """The slope of each query's polynomial, as (rows, inputs). Degree 0 has none, so a local line gives it."""
        centres, held = self._centres(X)
        fit = replace(self.local_fit_, degree=max(self.local_fit_.degree, 1))
        found = map(fit.at, self._blocks(centres))
        slopes = np.concatenate([coef[:, 1 : 1 + centres.shape[1]] / widths for coef, widths in found])
        return self._per_input(np.where(held, 0, slopes), 0.0)

    def _blocks(self, centres: Array) -> list[Array]:
        """Only one block's coefficients are in memory at a time."""
        return np.array_split(centres, 1 + len(centres) * self.local_fit_.basis.terms // (16 * CHUNK_ROWS))

    def _centres(self, X: ArrayLike) -> tuple[Array, Array]:
        """The queries, moved back towards the domain if they lie beyond it and near no row; and which were moved."""
        queries, fit = self._queries(X)[:, self.active_inputs_], self.local_fit_
        if fit.centring == "zero":
            return queries, np.zeros(queries.shape, bool)
        low, high = (end[self.active_inputs_] for end in self.domain_)
        centres = np.clip(queries, low - OVERHANG * fit.bandwidth, high + OVERHANG * fit.bandwidth)
        moved = np.flatnonzero((centres != queries).any(axis=1))
        if len(moved):
            supported = moved[fit.rows.nearest(queries[moved], fit.bandwidth) <= OVERHANG]
            centres[supported] = queries[supported]
        return centres, centres != queries
