"""Peng and Yang's adaptive estimator (3.17)-(3.22)."""

from math import sqrt
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array
from steadfit.core.model.surface import flat_index
from steadfit.estimators.inputs import _settings
from steadfit.papers.peng_yang._cellwise import CellwiseRegressor
from steadfit.papers.peng_yang.even_cells import untied_count
from steadfit.papers.peng_yang.lepski import lepski_bandwidths, log_rows, smoothness_of_candidate
from steadfit.papers.peng_yang.local_fit import kernel_mass
from steadfit.papers.peng_yang.local_tuning import covering_bandwidth

AUTO_CELLS = (2000, 4000)  # in all, for one input and for more: more cells show finer detail, and take longer
LEAST_CELLS = 11  # per input, unless rows are very few: fewer would put most queries far from their window's centre
EXTRA_CANDIDATES = 12  # above the paper's Lepski grid: more make finer steps up to a window that covers the domain


def _auto_cells(rows: int, inputs: int) -> Array:
    """The paper's M is of the order of n, which would make n^d cells."""
    total = min(rows, AUTO_CELLS[inputs > 1])
    return np.full(inputs, untied_count(min(rows // 2, max(LEAST_CELLS, total ** (1 / inputs)))))


class AdaptivePolynomialRegressor(CellwiseRegressor):
    """A piecewise local polynomial in which each cell takes the widest bandwidth that agrees with all narrower ones.

    It needs neither the smoothness nor the radius of the attack, and is minimax-optimal up to a logarithm. The fit
    jumps between cells, and holds its value beyond the domain.

    Parameters
    ----------
    max_smoothness : float or "auto"
        The paper's beta_max, which sets the widest bandwidth, about n^(-1 / (2 beta_max + d)) of the domain. Unless
        `literal`, infinity goes on to a window that covers the domain. "auto" is cross-validated.
    degree : int or "auto"
        The paper's l. "auto" is the greatest below a given `max_smoothness`, or else 2, and falls as inputs grow.
    cells : int, one per input, or "auto"
        The paper's M.
    threshold : float or "auto"
        The paper's C, in the units of y: larger prefers wider windows. "auto" follows the noise and, unless
        `literal`, guards the choice against sparse windows and uneven noise. A number gives the paper's rule.
    kernel, literal
        As for LocalPolynomialRegressor.
    domain : (low, high) or None
        The box that is cut into cells. By default, the box around the data without far-off rows.

    Attributes
    ----------
    max_smoothness_, degree_, cells_, threshold_, domain_, active_inputs_
        The settings in use.
    bandwidths_ : (candidates, inputs)
        The Lepski grid, ascending, in the units of X.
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
        max_smoothness: float | str = "auto",
        degree: int | str = "auto",
        cells: ArrayLike | str = "auto",
        kernel: str = "epanechnikov",
        threshold: float | str = "auto",
        literal: bool = False,
        domain: Any = None,
    ) -> None:
        self.max_smoothness = max_smoothness
        self.degree = degree
        self.cells = cells
        self.kernel = kernel
        self.threshold = threshold
        self.literal = literal
        self.domain = domain

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Chooses what is "auto", and then a bandwidth and a polynomial for each cell."""
        smoothness = _settings.positive_or_auto("max_smoothness", self.max_smoothness, infinite=True)
        threshold = _settings.positive_or_auto("threshold", self.threshold, infinite=True)
        data = self._training(X, y)
        rows, inputs = data.X.shape
        degree = data.degree(self.degree, None if smoothness == np.inf else smoothness)
        counts = self._given_cells(data)
        grid = self._set_grid(data, _auto_cells(rows, inputs) if counts is None else counts)

        lepski_grid = lepski_bandwidths(rows, inputs, smoothness or np.inf)
        candidates, noise = len(lepski_grid), 0.0
        if smoothness in (None, np.inf) and not data.literal:
            lepski_grid = np.append(
                lepski_grid, np.geomspace(lepski_grid[-1], covering_bandwidth(inputs), EXTRA_CANDIDATES + 1)[1:]
            )
        if smoothness is None or threshold is None:
            tops = np.union1d(np.arange(candidates if smoothness is None else 0), [len(lepski_grid) - 1])
            tuner, guarded = data.tuner(degree), threshold is None and not data.literal
            top, threshold = tuner.tune_lepski(lepski_grid, tops, grid.counts, threshold, guarded)
            lepski_grid, noise = lepski_grid[: top + 1], tuner.noise if guarded else 0.0
            smoothness = smoothness or (smoothness_of_candidate(rows, top) if top < candidates else np.inf)

        limit = threshold * sqrt(log_rows(rows) * kernel_mass(data.kernel, inputs))
        fit = data.local_fit(
            degree, lepski_grid[-1] * data.span, grid.width / 2, None, lepski_grid / lepski_grid[-1], limit, noise
        )
        self.cell_bandwidths_ = self._set_cells(fit)
        self.bandwidths_ = self._per_input(lepski_grid[:, None] * data.span, np.inf)
        self.max_smoothness_, self.threshold_, self.degree_ = smoothness, threshold, degree
        return self

    def bandwidth_at(self, X: ArrayLike) -> Array:
        """The bandwidth (3.21) of each query's cell, as (rows, inputs), in the units of X."""
        queries = self._queries(X)
        if self.cell_bandwidths_ is None:
            return self._per_input(np.concatenate([found.bandwidth for _, found in self._polynomials(queries)]), np.inf)
        cells = self.grid_.locate(queries[:, self.active_inputs_])
        return self._per_input(self.cell_bandwidths_[flat_index(cells.T, tuple(self.grid_.counts))], np.inf)
