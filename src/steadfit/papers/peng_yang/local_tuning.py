"""Cross-validation for the local polynomial estimators. Inputs are on the unit cube, and the ridge is the default."""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np
from scipy.spatial import KDTree

from steadfit.core.arrays import Array
from steadfit.core.far_inputs import data_box
from steadfit.core.runtime.threads import map_chunks
from steadfit.papers.kernels import KERNELS
from steadfit.papers.monomials import basis_for
from steadfit.papers.peng_yang.even_cells import EvenCells, distinct_rows, untied_count
from steadfit.papers.peng_yang.lepski import choose_candidate, log_rows
from steadfit.papers.peng_yang.local_fit import LocalFit, default_ridge, kernel_mass
from steadfit.papers.peng_yang.ridge import EMPTY
from steadfit.papers.strips import in_strips
from steadfit.papers.windows import SortedRows, Sums

CELLS_PER_BANDWIDTH = (16, 8, 4)  # for 1, 2 and more inputs: more cells make smaller jumps, and cost more
BANDWIDTH_ROWS = 50_000  # cross-validated; with more, the result is scaled by the rate. More rows see finer detail
PILOT_ROWS = 1000  # times inputs^2: the size at which Theorem 2's constant is calibrated
PILOTS = 8  # samples of that size: more make the constant steadier
LEPSKI_ROWS = 8000  # as BANDWIDTH_ROWS, for the adaptive estimator, whose every window costs a whole Lepski grid
LEPSKI_CELLS = (509, 31)  # per input, for 1 and 2 inputs: tuning on finer cells costs more and changes little
FOLDS = 3  # more folds tune for nearer the true number of rows, and each costs a fit
PROBE_WORK = 1e9  # rows x monomials x held-out rows, above 2 inputs, where held-out rows seldom share a cell
NOISE_PROBES = 2000  # rows at which the noise is measured: the error is about 1 / sqrt(2 x this)
NOISE_WINDOWS = (20, 5, 1.25, 0.3)  # mean rows per term; the small ones serve fine detail and crowded inputs
THRESHOLDS = (1.25, 0.55, 0.8, 1.0, 2.0, 3.0, 5.0)  # in units of the noise; the first suits even, Gaussian noise
EVIDENCE = 2.5  # standard errors by which another threshold must beat the first: less chases the folds' own noise
TOP_SLACK = 0.5  # standard errors by which a wider top may lose and still be taken: 0 lets chance pick narrow ones
RARE = 0.05  # candidates that a smaller share of cells accepts are dropped: more saves time, and narrows those cells
SPIKE_NEIGHBOURS = 5  # a far-off label is a spike if most of this many nearest rows are not far off
ROUNDING = 1e-10  # relative to the labels: smaller residuals are rounding error


def cells_for(bandwidth: Array) -> Array:
    """Theorem 2's M, of the order of 1 / h."""
    density = CELLS_PER_BANDWIDTH[min(len(bandwidth), 3) - 1]
    return np.array([untied_count(min(density / h, 1e9)) for h in bandwidth])


def covering_bandwidth(inputs: int) -> float:
    """A window this wide gives every row of the cube nearly the same weight."""
    return 4 * sqrt(inputs)


def _shuffled(U: Array, y: Array) -> Array:
    """A fixed shuffle of the rows' ranks. Row order, units and mirroring do not change it; labels only break ties."""
    distance = np.round(np.abs(U - 0.5).mean(axis=1), 9)
    order = np.argsort(distance)
    same = np.flatnonzero(np.diff(distance[order]) == 0)
    places = np.union1d(same, same + 1)
    tied = order[places]
    order[places] = tied[np.lexsort((*U[tied].T, y[tied], distance[tied]))]
    return order[np.random.default_rng(0).permutation(len(order))]


def _spikes(U: Array, y: Array) -> Array:
    (low,), (high,) = data_box(y[:, None])
    far = (y < low) | (y > high)
    if far.any() and len(y) > SPIKE_NEIGHBOURS:
        near = KDTree(U).query(U[far], SPIKE_NEIGHBOURS, eps=1)[1]
        far[far.copy()] = far[near].mean(axis=1) < 0.5
    return far


@dataclass(frozen=True)
class Tuner:
    """The rows that may steer a setting, shuffled so that any slice is a sample, with labels scaled to at most 1."""

    U: Array
    y: Array
    label_scale: float
    degree: int
    kernel: str

    @classmethod
    def of(cls, U: Array, y: Array, degree: int, kernel: str) -> "Tuner":
        """Leaves out rows beyond the cube, and lone far-off labels, whose squares would decide everything."""
        inside = ((U >= 0) & (U <= 1)).all(axis=1)
        U, y = (U[inside], y[inside]) if inside.any() else (np.clip(U, 0, 1), y)
        order = _shuffled(U, y)
        order = order[~_spikes(U, y)[order]]
        y = y[order] - np.median(y)
        scale = float(np.abs(y).max()) or 1.0
        return cls(U.take(order, axis=0), y / scale, scale, degree, kernel)

    @property
    def inputs(self) -> int:
        return self.U.shape[1]

    def bandwidth(self, counts: Array | None = None, smoothness: float | None = None) -> float:
        """The bandwidth with the least leave-one-out error, on the given cells or on fine ones.

        Given a smoothness, it is found on small samples and carried to all rows by that smoothness's rate.
        """
        size = min(len(self.y), BANDWIDTH_ROWS, BANDWIDTH_ROWS if smoothness is None else PILOT_ROWS * self.inputs**2)
        count = 1 if smoothness is None else min(PILOTS, len(self.y) // size)
        samples = [slice(k * size, (k + 1) * size) for k in range(count)]
        indexed = [in_strips(self.U[sample], self.y[sample]) for sample in samples]
        probes = self._probes(size)
        losses: dict[float, float] = {}

        def loss(h: float, fallback: Array) -> Array:
            cells = self._cells(cells_for(np.full(self.inputs, h)) if counts is None else counts)
            errors = [
                self._left_out(rows, slice(s.start, s.start + probes), h, cells)
                for rows, s in zip(indexed, samples, strict=True)
            ]
            found = np.concatenate(errors) ** 2
            losses[h] = float(np.where(np.isnan(found), fallback, found).mean())
            return found

        def best() -> float:
            return max(h for h in losses if losses[h] <= min(losses.values()) * (1 + 1e-9) + ROUNDING**2)

        widest = covering_bandwidth(self.inputs)
        if size < 4:
            return widest
        # A row whose window is otherwise empty keeps its error at the last wider bandwidth, as widening would give it.
        fallbacks = {widest: np.ones(count * probes)}
        h = widest
        while h > 0.1 / size:
            found = loss(h, fallbacks[h])
            fallbacks[h / 2] = np.where(np.isnan(found), fallbacks[h], found)
            if np.isnan(found).mean() > 0.5:
                break
            h /= 2
        for step in (2**0.5, 2**0.25):
            for h in (best() * step, best() / step):
                if min(fallbacks) < h < widest:
                    loss(h, fallbacks[max(wider for wider in fallbacks if wider < h)])
        return best() if best() == widest else best() * self._rate(size, smoothness)

    @cached_property
    def noise(self) -> float:
        """The least leave-one-out error of some small windows, which leave little of the curve in it."""
        rows, terms = in_strips(self.U, self.y), basis_for(self.inputs, self.degree).terms
        probes, found = slice(min(NOISE_PROBES, self._probes(len(self.y)))), [np.mean(self.y**2)]
        for per_term in NOISE_WINDOWS:
            h = (per_term * terms / (len(self.y) * kernel_mass("rectangular", self.inputs))) ** (1 / self.inputs)
            errors = self._left_out(rows, probes, h, self._cells(cells_for(np.full(self.inputs, h))))
            if np.isnan(errors).mean() > 0.5:
                break
            found.append(np.nanmean(errors**2))
        return max(sqrt(min(found)), ROUNDING) * self.label_scale

    def tune_lepski(
        self, lepski_grid: Array, tops: Array, counts: Array, threshold: float | None, guarded: bool
    ) -> tuple[int, float]:
        """The top candidate, out of `tops`, and the threshold C that predict held-out rows best."""
        size, noise = min(len(self.y), LEPSKI_ROWS), self.noise / self.label_scale
        height = KERNELS[self.kernel].height
        usual_threshold = self.noise * sqrt(height / kernel_mass(self.kernel, self.inputs))
        if size < 2 * FOLDS:
            return int(tops[-1]), threshold or THRESHOLDS[0] * usual_threshold
        if self.inputs <= len(LEPSKI_CELLS):
            counts = np.minimum(counts, LEPSKI_CELLS[self.inputs - 1])
        cells, unit = self._cells(counts), noise * sqrt(height * log_rows(size))
        held = [np.arange(size) % FOLDS == fold for fold in range(FOLDS)]
        rest = [in_strips(self.U[:size][~own], self.y[:size][~own]) for own in held]
        fits = [self._fit(rows, lepski_grid, cells, noise if guarded else 0.0) for rows in rest]
        folds = [self._held_out(fit, own, cells) for fit, own in zip(fits, held, strict=True)]
        losses, scores = (np.concatenate(parts) for parts in zip(*folds, strict=True))

        def best_top(factor: float) -> tuple[int, Array]:
            table = np.take_along_axis(
                losses, choose_candidate(scores, factor * unit, fits[0].retreat)[:, tops], axis=1
            )
            excess = table - table[:, table.sum(axis=0).argmin(), None]
            allowed = TOP_SLACK * np.linalg.norm(excess, axis=0) + size * ROUNDING**2
            top = np.flatnonzero(excess.sum(axis=0) <= allowed)[-1]
            return int(tops[top]), table[:, top]

        factor = THRESHOLDS[0] if threshold is None else threshold / usual_threshold
        top, usual = best_top(factor)
        least = usual.sum() - size * ROUNDING**2
        for other in THRESHOLDS[1:] if threshold is None else ():
            other_top, found = best_top(other)
            if found.sum() < least and (usual - found).sum() > EVIDENCE * np.linalg.norm(usual - found):
                factor, top, least = other, other_top, found.sum()
        # Candidates that nearly every cell refuses change nothing, and they are the ones that cost most.
        passed = choose_candidate(scores, factor * unit, np.arange(len(lepski_grid)))[:, top]
        top = min(top, tops[min(np.searchsorted(tops, np.quantile(passed, 1 - RARE), "right"), len(tops) - 1)])
        wanted = lepski_grid[top] * self._rate(size * (FOLDS - 1) / FOLDS)
        return int(tops[np.abs(np.log(lepski_grid[tops] / wanted)).argmin()]), threshold or factor * usual_threshold

    def _rate(self, size: float, smoothness: float | None = None) -> float:
        """How a bandwidth for `size` rows shrinks for all rows."""
        return (size / len(self.y)) ** (1 / (2 * (smoothness or self.degree + 1) + self.inputs))

    def _probes(self, size: int) -> int:
        """How many rows of a sample are held out, in turn."""
        monomials = len(basis_for(self.inputs, self.degree).parent) + 10 * self.inputs
        return size if self.inputs <= 2 else min(size, max(100, int(PROBE_WORK / (size * monomials))))

    def _cells(self, counts: Array) -> EvenCells:
        return EvenCells(np.zeros(self.inputs), np.ones(self.inputs), counts)

    def _fit(self, rows: SortedRows, lepski_grid: Array, cells: EvenCells, noise: float = 0.0) -> LocalFit:
        widest, radii = np.full(self.inputs, lepski_grid[-1]), lepski_grid / lepski_grid[-1]
        ridge = default_ridge(self.kernel, self.inputs, guarded=noise > 0)
        return LocalFit(rows, self.degree, self.kernel, "line", widest, cells.width / 2, ridge, radii, noise=noise)

    def _left_out(self, rows: SortedRows, probes: slice, h: float, cells: EvenCells) -> Array:
        """The error at each probe when its window is solved again without it; NaN if no other row is in there."""
        fit, U, y = self._fit(rows, np.array([h]), cells), self.U[probes], self.y[probes]
        distinct, position = distinct_rows(cells.locate(U))
        centres, order = cells.centre(distinct), np.argsort(position)
        profile, errors = KERNELS[self.kernel], np.empty(len(y))

        def work(chunk: slice) -> None:
            own = order[chunk]
            first, last = position[own[[0, -1]]]
            shared = rows.sums(centres[first : last + 1], fit.bandwidth, fit.radii, profile, fit.basis)
            sums = Sums(*(part.take(position[own] - first, axis=0) for part in shared))
            u = (U[own] - centres[position[own]]) / h
            design = fit.basis.design(u)
            weighted = design * profile.weights((u * u).sum(axis=1))[:, None]
            sums.gram[:, 0] -= weighted[:, :, None] * design[:, None]
            sums.cross[:, 0] -= weighted * y[own, None]
            coef = fit.solve(sums, np.full(u.shape, h))[:, 0]
            errors[own] = np.where(sums.weight[:, 0] < EMPTY, np.nan, (coef * design).sum(axis=1) - y[own])

        list(map_chunks(work, len(y), size=fit.chunk_size * (16 if self.inputs <= 2 and self.degree <= 3 else 1)))
        return errors

    def _held_out(self, fit: LocalFit, held: Array, cells: EvenCells) -> tuple[Array, Array]:
        """For each cell with `held` rows, and each candidate: those rows' squared errors, and the disagreement."""
        probes = np.flatnonzero(held[: self._probes(len(held))])
        distinct, position = distinct_rows(cells.locate(self.U[probes]))

        def work(chunk: slice) -> tuple[Array, Array]:
            centres = cells.centre(distinct[chunk])
            coef, scores, widths = fit.candidates(centres)
            own = (position >= chunk.start) & (position < chunk.stop)
            rows, cell = probes[own], position[own] - chunk.start
            design = fit.basis.design((self.U[rows] - centres[cell]) / widths[cell])
            errors = np.repeat(-self.y[rows, None], len(fit.radii), axis=1)
            for m in range(fit.basis.terms):
                errors += (coef[:, :, m] / fit.radii ** fit.basis.order[m])[cell] * design[:, m, None]
            losses = np.zeros(scores.shape)
            np.add.at(losses, cell, errors**2)
            return losses, scores

        losses, scores = zip(*map_chunks(work, len(distinct), size=fit.chunk_size), strict=True)
        return np.concatenate(losses), np.concatenate(scores)
