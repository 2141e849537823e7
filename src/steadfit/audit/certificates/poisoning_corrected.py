"""How far changed labels can raise a corrected estimate. Two proofs are made, and the lower bound is kept.

The projection is monotone (Lemma 9), so the projected ceilings of the initial estimate are a ceiling. That is sharp for
small budgets, but lets the attacker spend the whole budget at every node at once.

Counting does not. Let u obey the slope limit, and let at most k initial values exceed it. Lowering the projection a
little wherever it exceeds u keeps it feasible, and would pay unless at most 2k of its values do. So among any 2k + 1
nodes one is at most u, and the slope limit carries that bound to every other node.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.audit.certificates.poisoning_huber import rows_to_exceed
from steadfit.core.arrays import Array
from steadfit.core.model.surface import locate
from steadfit.papers.zhao_wan.huber import HuberFit
from steadfit.papers.zhao_wan.lipschitz import lipschitz_projection
from steadfit.papers.zhao_wan.node_grid import NodeGrid

# The levels u are the fit plus these many thresholds. Beyond 2 they matter only if the labels scatter widely.
RAISES = np.array([1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1, 1.25, 1.5, 2, 3, 5, 10, 30, 100])
ROUNDING = 1e-12  # of the size of the values: far above what the projection and the interpolation lose


@dataclass(frozen=True, eq=False)
class CorrectedCeiling:
    grid: NodeGrid
    steps: Array  # the slope limit between neighbouring nodes, per axis
    initial: Array  # the initial estimate at the nodes, in C order
    initial_ceiling: Callable[[Array, Array], Array]  # at some inputs, for a budget each
    huber: HuberFit | None  # the initial estimator, if its rows can be counted

    def __call__(self, X: Array, budget: Array) -> Array:
        corners, shares = self._corners(X)
        high = np.empty(corners.shape)
        for rows in np.unique(budget):
            nodes, where = np.unique(corners[budget == rows], return_inverse=True)
            bound = np.minimum(self._projected(rows)[nodes], self._counted(nodes, rows))
            high[budget == rows] = bound[where].reshape(-1, corners.shape[1])
        size = np.abs(high).max(axis=1)
        rounding = ROUNDING * (size + np.abs(self._fit).max() + self._reach.sum(where=np.isfinite(self.steps)))
        return (shares * np.where(np.isinf(high), 0, high)).sum(axis=1) + rounding

    def _corners(self, X: Array) -> tuple[Array, Array]:
        """The nodes around each query, and their weights in its prediction."""
        corners, shares = np.zeros((len(X), 1), np.int64), np.ones((len(X), 1))
        cells, places = locate(X, self.grid.axes, self.grid.edges)
        for size, cell, place in zip(self.grid.shape, cells[..., None], places[..., None], strict=False):
            corners = np.c_[corners * size + cell, corners * size + cell + 1]
            shares = np.c_[shares * (1 - place), shares * place]
        return corners, shares

    @property
    def _reach(self) -> Array:
        """Per axis, more than a projection can change along it."""
        return self.steps * self.grid.shape

    @cached_property
    def _fit(self) -> Array:
        return self._project(self.initial)

    def _project(self, values: Array) -> Array:
        return lipschitz_projection(values.reshape(self.grid.shape), self.steps).ravel()

    def _projected(self, budget: int) -> Array:
        ceilings = self.initial_ceiling(self.grid.nodes(), np.full(len(self.initial), budget))
        unbounded = np.isinf(ceilings)
        if not unbounded.any():
            return self._project(ceilings)
        if 2 * unbounded.sum() >= len(ceilings) or np.isinf(self.steps).any():
            return np.full(len(ceilings), np.inf)
        # A projection meets the median and spans a limited range, so beyond that all values act alike.
        beyond = ceilings[~unbounded].max() + 2 * self._reach.sum()
        return self._project(np.where(unbounded, beyond, ceilings))

    @cached_property
    def _costs(self) -> tuple[Array, Array, Array]:
        """The raises; for each, the changed rows in windows that it takes to lift 1, 2, ... nodes above it; and the
        most that a budget of 0, 1, ... can supply, as a row counts in every window that holds it."""
        assert self.huber is not None
        raises = RAISES * self.huber.threshold
        needed, reach = rows_to_exceed(self.huber, self.grid.nodes(), self._fit + raises[:, None])
        return raises, np.sort(needed).cumsum(axis=1), np.r_[0, np.sort(reach)[::-1].cumsum()]

    def _counted(self, nodes: Array, budget: int) -> Array:
        high = np.full(len(nodes), np.inf)
        if self.huber is None or not np.isfinite([self.huber.threshold, *self.steps]).all():
            return high
        raises, costs, supply = self._costs
        ranks = 2 * (costs <= supply[min(budget, len(supply) - 1)]).sum(axis=1)
        raises, ranks = raises[ranks < len(self._fit)], ranks[ranks < len(self._fit)]
        fit, axes = self._fit.reshape(self.grid.shape), np.indices(self.grid.shape, sparse=True)
        for k, node in enumerate(np.transpose(np.unravel_index(nodes, self.grid.shape)) if len(ranks) else ()):
            carried = fit + sum(step * np.abs(axis - at) for step, axis, at in zip(self.steps, axes, node, strict=True))
            high[k] = (np.sort(carried, axis=None)[ranks] + raises).min()
        return high
