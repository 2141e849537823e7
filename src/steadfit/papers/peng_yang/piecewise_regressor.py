"""Peng and Yang's piecewise local polynomial estimator (3.10)-(3.12)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit.estimators.inputs import _settings, _units
from steadfit.papers.peng_yang._cellwise import CellwiseRegressor
from steadfit.papers.peng_yang.lepski import log_rows
from steadfit.papers.peng_yang.local_tuning import cells_for


class PiecewisePolynomialRegressor(CellwiseRegressor):
    """Cuts the domain into equal cells, and predicts with the local polynomial fitted around each cell's centre.

    With the bandwidth of Theorem 2 it is minimax-optimal when inputs are moved by up to `radius` at prediction time.
    The fit jumps between cells, and holds its value beyond the domain.

    Parameters
    ----------
    degree : int or "auto"
        The paper's l. "auto" is the greatest below `smoothness`, or 2 without one, and falls as inputs grow.
    bandwidth : float, one per input, or "auto"
        The window's radius h, in the units of X. Given `smoothness`, "auto" is (3.12) with its constant calibrated on
        samples of the rows; otherwise it has the least leave-one-out error. It is never below `radius`.
    cells : int, one per input, or "auto"
        The paper's M. "auto" is a few cells to a bandwidth.
    radius : float, one per input, or None
        The paper's r: how far an input may be moved.
    smoothness : float or None
        The paper's beta: the Hoelder smoothness of the true function.
    power : float
        The paper's q, from 1 to infinity: the risk to aim for. Infinity, the largest error, widens the bandwidth.
    kernel, ridge, literal
        As for LocalPolynomialRegressor.
    domain : (low, high) or None
        The box that is cut into cells. By default, the box around the data without far-off rows.

    Attributes
    ----------
    degree_, bandwidth_, cells_, ridge_, domain_, active_inputs_
        The settings in use.
    surface_ : Surface or None
        None if there are so many cells that each is computed when it is asked for; see `surface_over`.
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
        cells: ArrayLike | str = "auto",
        radius: ArrayLike | None = None,
        smoothness: float | None = None,
        power: float = 2,
        kernel: str = "epanechnikov",
        ridge: float | str = "auto",
        literal: bool = False,
        domain: Any = None,
    ) -> None:
        self.degree = degree
        self.bandwidth = bandwidth
        self.cells = cells
        self.radius = radius
        self.smoothness = smoothness
        self.power = power
        self.kernel = kernel
        self.ridge = ridge
        self.literal = literal
        self.domain = domain

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Chooses what is "auto", and fits a polynomial around the centre of each cell."""
        ridge = _settings.positive_or_auto("ridge", self.ridge, zero=True)
        smoothness = None if self.smoothness is None else _settings.positive("smoothness", self.smoothness)
        if _settings.positive("power", self.power, infinite=True) < 1:
            raise ValueError(f"power must be at least 1, got {self.power!r}")
        data = self._training(X, y)
        reach = _units.lengths("radius", 0 if self.radius is None else self.radius, self.columns_)
        radius = _settings.per_input("radius", reach, self.n_features_in_, zero=True)
        degree, counts = data.degree(self.degree, smoothness), self._given_cells(data)
        bandwidth = self._given_bandwidth(self.bandwidth)
        if bandwidth is None:
            share = data.tuner(degree).bandwidth(counts, smoothness)
            if self.power == np.inf:
                share *= log_rows(len(data.y)) ** (1 / (2 * (smoothness or degree + 1) + len(data.low)))
            bandwidth = np.maximum(share * data.span, radius[self.active_inputs_])
        grid = self._set_grid(data, cells_for(bandwidth / data.span) if counts is None else counts)
        self._set_cells(data.local_fit(degree, bandwidth, grid.width / 2, ridge))
        self.bandwidth_ = self._per_input(bandwidth, np.inf)
        self.ridge_ = data.auto_ridge(bandwidth) if ridge is None else ridge
        self.degree_ = degree
        return self
