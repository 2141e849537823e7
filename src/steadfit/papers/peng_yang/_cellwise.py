"""What the piecewise and adaptive estimators share: one polynomial per cell, computed at once or on demand."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array
from steadfit.core.model.surface import Surface, Term
from steadfit.estimators.inputs import _settings
from steadfit.papers.peng_yang._polynomial import PolynomialRegressor, Training
from steadfit.papers.peng_yang.even_cells import EvenCells, distinct_rows, most_cells
from steadfit.papers.peng_yang.local_fit import LocalFit, Polynomials

MAX_SURFACE_CELLS = 65_536  # more cells are computed on demand: that keeps `fit` quick, and makes `predict` slow
FEW_CELLS = 4096  # so many are always computed in `fit`; more only if they are at most CELLS_PER_ROW per row
CELLS_PER_ROW = 4
MAX_SURFACE_NUMBERS = 1 << 22  # coefficients in a surface or a block of queries: bounds their memory
MAX_SURFACE_INPUTS = 32  # a surface's derivatives use one array dimension per input


class CellwiseRegressor(PolynomialRegressor):
    cells: Any

    def predict(self, X: ArrayLike) -> Array:
        """The polynomial of each row's cell, at that row."""
        queries = self._queries(X)
        if self.surface_ is not None:
            return self.surface_.values(queries)
        basis = self._on_demand().basis
        parts = [(basis.design(u) * found.coef).sum(axis=1) for u, found in self._polynomials(queries)]
        return np.concatenate(parts) + self.offset_

    def gradient(self, X: ArrayLike) -> Array:
        """The slope within each query's cell, as (rows, inputs). It ignores the jumps between cells."""
        queries = self._queries(X)
        if self.surface_ is not None:
            return self.surface_.gradient(queries)
        basis, active = self._on_demand().basis, queries[:, self.active_inputs_]
        if basis.terms == 1:
            return np.zeros(queries.shape)
        first_order = slice(1, 1 + active.shape[1])
        parts = [basis.recentred(p.coef, u)[:, first_order] / p.bandwidth for u, p in self._polynomials(queries)]
        outside = (active < self.grid_.low) | (active > self.grid_.high)
        return self._per_input(np.where(outside, 0, np.concatenate(parts)), 0.0)

    def surface_over(self, low: ArrayLike, high: ArrayLike) -> Surface:
        """A surface that equals `predict` on the closed box from `low` to `high`. On-demand cells are computed."""
        self._check_fitted()
        ends = np.array([np.broadcast_to(end, self.n_features_in_) for end in (low, high)], np.float64)
        if not (ends[0] <= ends[1]).all():
            raise ValueError("low must not be above high")
        if self.surface_ is not None:
            return self.surface_
        first, last = self.grid_.locate(ends[:, self.active_inputs_])
        count, fit = prod((last - first + 1).tolist()), self._on_demand()
        if count > self._cell_limit(fit):
            raise ValueError(
                f"the box touches {count:,} cells, and at most {self._cell_limit(fit):,} can be computed at once: "
                "use a smaller radius or box, or fit with fewer cells"
            )
        return self._surface(fit, first, last)[0]

    def _holds_within(self, low: Array, high: Array, cells: int) -> bool:
        """Whether `surface_over` would give that box, by computing at most so many cells."""
        first, last = self.grid_.locate(np.array([low, high])[:, self.active_inputs_])
        return prod((last - first + 1).tolist()) <= min(cells, self._cell_limit(self._on_demand()))

    def _given_cells(self, data: Training) -> Array | None:
        counts = _settings.integers_or_auto("cells", self.cells, self.n_features_in_)
        if counts is None:
            return None
        active = [counts[j] for j in self.active_inputs_]
        if any(count > most for count, most in zip(active, most_cells(data.low, data.high).tolist(), strict=True)):
            raise ValueError(f"cells={self.cells!r} makes cells too narrow for float64 to tell their edges apart")
        return np.array(active, np.int64)

    def _set_grid(self, data: Training, counts: Array) -> EvenCells:
        self.grid_ = EvenCells(data.low, data.high, np.minimum(counts, most_cells(data.low, data.high)))
        self.cells_ = self._per_input(self.grid_.counts, 1)
        return self.grid_

    def _set_cells(self, fit: LocalFit) -> Array | None:
        """Computes every cell and returns their bandwidths or, if there are too many, keeps the rows for later."""
        counts = self.grid_.counts
        limit = min(self._cell_limit(fit), max(FEW_CELLS, CELLS_PER_ROW * len(fit.rows.y)))
        self.surface_: Surface | None = None
        self.local_fit_: LocalFit | None = fit
        if prod(counts.tolist()) > limit or len(counts) > MAX_SURFACE_INPUTS:
            return None
        self.surface_, bandwidths = self._surface(fit, np.zeros_like(counts), counts - 1)
        self.local_fit_ = None
        return bandwidths

    @staticmethod
    def _cell_limit(fit: LocalFit) -> int:
        return min(MAX_SURFACE_CELLS, MAX_SURFACE_NUMBERS // (fit.basis.terms + len(fit.bandwidth)))

    def _on_demand(self) -> LocalFit:
        if self.local_fit_ is None:
            raise ValueError("the model has neither a surface nor the rows to compute one")
        return self.local_fit_

    def _surface(self, fit: LocalFit, first: Array, last: Array) -> tuple[Surface, Array]:
        grid, basis = self.grid_, fit.basis
        cells, edges = grid.block(first, last)
        centres, corners = grid.centre(cells), grid.corner(cells)
        coef, bandwidths = fit.at(centres)
        # A term's polynomials run from 0 to 1 across the cell, with plain powers.
        coef = basis.recentred(coef, (corners - centres) / bandwidths)
        coef *= basis.design((grid.corner(cells + 1) - corners) / bandwidths)
        term = Term(tuple(self.active_inputs_.tolist()), edges, basis.powers.copy(), coef)
        box = self._per_input(grid.low, -np.inf), self._per_input(grid.high, np.inf)
        return Surface(self.offset_, (term,), *box), bandwidths

    def _polynomials(self, queries: Array) -> Iterator[tuple[Array, Polynomials]]:
        """For each block of queries: their places u in their windows, and their cells' polynomials."""
        fit, grid = self._on_demand(), self.grid_
        size = MAX_SURFACE_NUMBERS // (fit.basis.terms + len(fit.bandwidth)) + 1
        for start in range(0, len(queries), size):
            points = np.clip(queries[start : start + size, self.active_inputs_], grid.low, grid.high)
            distinct, position = distinct_rows(grid.locate(points))
            centres = grid.centre(distinct)
            found = Polynomials(*(part[position] for part in fit.at(centres)))
            yield (points - centres[position]) / found.bandwidth, found
