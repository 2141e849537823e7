"""Zhao and Wan's corrected estimator (1)-(4)."""

import warnings
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array
from steadfit.core.model.surface import Surface
from steadfit.core.runtime.threads import CHUNK_ROWS
from steadfit.estimators._inner import WrapperMixin, fresh, has_categories, predictions
from steadfit.estimators._screening import ResidualNoiseMixin
from steadfit.estimators.inputs import _columns, _settings, _tables, _units
from steadfit.papers.zhao_wan.huber_regressor import HuberKernelRegressor
from steadfit.papers.zhao_wan.huber_tuning import Survey
from steadfit.papers.zhao_wan.lipschitz import lipschitz_projection
from steadfit.papers.zhao_wan.node_grid import NodeGrid

# The fewest and the most nodes per input for grid_size="auto", by the number of inputs: more are closer and slower.
AUTO_NODES = {0: (1, 1), 1: (257, 4097), 2: (33, 129), 3: (9, 33)}
NODES_PER_BANDWIDTH = 4  # more lose less of the initial fit to interpolation
MAX_COEFFICIENTS = 2**22  # nodes times the corners of a cell; a fit of this size needs about 0.7 GB


class LipschitzCorrectedRegressor(ResidualNoiseMixin, WrapperMixin, RegressorMixin, BaseEstimator):
    """Any regressor's fit, replaced by the nearest function in L1 whose slope is limited.

    Where bad rows took over a region, the fit has a tall, narrow bump, and the slope limit cuts it down. The fit is
    evaluated on a grid, projected exactly and interpolated multilinearly; beyond the grid it holds its value.

    Parameters
    ----------
    estimator : regressor or None
        The initial estimator, which is cloned. By default, `HuberKernelRegressor()`.
    lipschitz : float, one per input, or "auto"
        The paper's L: the steepest slope along each input, in units of y per unit of that input.
    grid_size : int, one per input, or "auto"
        Nodes per input. With more than 3 inputs that vary, "auto" warns and leaves the fit uncorrected.
    domain : (low, high) or None
        The box that the grid covers. By default, the box around the data without far-off rows.
    random_state : int
        Salts the draw of the rows that "auto" looks at.

    Attributes
    ----------
    estimator_
        The fitted initial estimator.
    corrected_ : bool
        False if there are too many inputs, or categories. `predict` is then that of `estimator_`, as it is for any row
        that lacks an input, and the next three are None.
    lipschitz_, grid_size_
        The settings in use, per input.
    surface_ : Surface
        The piecewise polynomial that `predict` evaluates.
    domain_ : (low, high)
        The box that the grid covers.
    tuned_ : tuple of str
        Its own settings that were chosen from the labels. `poisoning_range` needs it to be empty.
    columns_, n_features_in_
        The inputs, as for `SteadyRegressor`.
    judged_box_ : (low, high)
        Beyond it, `screen` gives the reason "outside".
    """

    lipschitz_: Array | None
    grid_size_: tuple[int, ...] | None
    surface_: Surface | None

    def __init__(
        self,
        *,
        estimator: Any = None,
        lipschitz: ArrayLike | str = "auto",
        grid_size: Any = "auto",
        domain: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.lipschitz = lipschitz
        self.grid_size = grid_size
        self.domain = domain
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fits the initial estimator, and projects its values on the grid: the paper's (4)."""
        self.__dict__.pop("corrected_", None)
        seed = _settings.seed(self.random_state)
        initial = fresh(self.estimator, HuberKernelRegressor(domain=self.domain, random_state=seed), seed)
        table, rows, labels = self._training(X, y)
        slopes = _units.slopes("lipschitz", self.lipschitz, self.columns_)
        lipschitz = _settings.per_input_or_auto("lipschitz", slopes, rows.shape[1], zero=True, infinite=True)
        self._keep_for_noise(rows, labels, table)
        if not (complete := ~np.isnan(rows).any(axis=1)).any():
            raise ValueError("every row has NaN or another missing value among its inputs")
        self.domain_ = low, high = _settings.domain_box(_units.positions(self.domain), rows[complete])
        sizes = self._given_sizes()
        self.estimator_ = initial.fit(table, labels)
        rows, labels = rows[complete], labels[complete]

        self.tuned_: tuple[str, ...] = ()
        varied, categories = int((low < high).sum()), has_categories(self)
        if categories or (sizes is None and varied not in AUTO_NODES):
            warnings.warn(
                "categories have no slope to limit, so the fit is left uncorrected"
                if categories
                else f"a grid cannot serve {varied} inputs, so the fit is left uncorrected. Use at most "
                f"{max(AUTO_NODES)} inputs, set a small grid_size, or use SteadyRegressor",
                stacklevel=2,
            )
            self.lipschitz_ = self.grid_size_ = self.surface_ = None
            self.corrected_ = False
            return self
        if lipschitz is None:
            lipschitz, self.tuned_ = Survey.of(rows, labels, low, high, "tent", seed).lipschitz(), ("lipschitz",)
        grid = NodeGrid(low, high, sizes or self._auto_sizes())
        projected = lipschitz_projection(self._initial_values(grid), grid.steps(lipschitz))
        self.lipschitz_, self.grid_size_, self.surface_ = lipschitz, grid.sizes, grid.surface(projected)
        self.corrected_ = True
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "corrected_")  # set last, so that a fit that failed does not count

    def predict(self, X: ArrayLike) -> Array:
        """The projected values, interpolated between the nodes."""
        check_is_fitted(self)
        queries = _columns.queries(self, X)
        if self.surface_ is None:
            return predictions(self.estimator_, self._passed_on(X, queries))
        values = self.surface_.values(queries)
        if len(lacking := np.flatnonzero(np.isnan(queries).any(axis=1))):
            values[lacking] = predictions(self.estimator_, _tables.take(self._passed_on(X, queries), lacking))
        return values

    def _given_sizes(self) -> tuple[int, ...] | None:
        low, high = self.domain_
        sizes = _settings.integers_or_auto("grid_size", self.grid_size, len(low))
        if sizes is None:
            return None
        sizes = tuple(size if varies else 1 for size, varies in zip(sizes, low < high, strict=True))
        if (varied := int((low < high).sum())) > sum(size > 1 for size in sizes):
            raise _settings.refusal("grid_size", "at least 2 for every input that varies", self.grid_size, auto=True)
        if prod(sizes) > MAX_COEFFICIENTS >> varied:
            raise ValueError(
                f"grid_size={self.grid_size!r} is too large: with {varied} inputs that vary, a grid may have at most "
                f"{MAX_COEFFICIENTS >> varied:,} nodes in all. Use a smaller grid_size, or 'auto'"
            )
        return sizes

    def _auto_sizes(self) -> tuple[int, ...]:
        """The labels have no say in it, but through a bandwidth that was tuned on them."""
        low, high = self.domain_
        fewest, most = AUTO_NODES[int((low < high).sum())]
        wanted = np.full(len(low), most)
        if isinstance(self.estimator_, HuberKernelRegressor):
            wanted = np.ceil(NODES_PER_BANDWIDTH * (high - low) / self.estimator_.bandwidth_ - 1e-6) + 1
        representable = (high - low) / (4 * np.spacing(np.maximum(np.abs(low), np.abs(high))))
        sizes = np.minimum(np.clip(wanted, fewest, most), np.maximum(representable, 2))
        return tuple(int(size) for size in np.where(low < high, sizes, 1))

    def _initial_values(self, grid: NodeGrid) -> Array:
        if any((np.diff(edges) <= 0).any() for edges in grid.edges):
            raise ValueError(f"grid_size={self.grid_size!r} is finer than the precision of the inputs")
        count = prod(grid.sizes)
        blocks = np.array_split(np.arange(count), 1 + count // CHUNK_ROWS)
        tables = (self._passed_on(self.columns_.marked(nodes), nodes) for nodes in map(grid.nodes, blocks))
        values = np.concatenate([predictions(self.estimator_, table) for table in tables])
        if not np.isfinite(values).all():
            raise ValueError("estimator predicts NaN or infinity within the domain, which cannot be corrected")
        return values.reshape(grid.shape)
