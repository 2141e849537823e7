"""A penalised spline under Huber's loss, fitted so that thinly covered places cannot bend well covered ones.

A few rows at a thin end can swing it far, and the penalty carries that swing inwards. So the spline is fitted in tiers.
Each tier weighs down the rows whose leverage is above its cap, and a place is served by the first tier that leaves it
enough weight. Only inputs, noise and weights decide that: no label has a say.

Each row of the design, and its label, is divided by the local noise.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas
from scipy.optimize import brentq

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.algebra.banded import SparseRows, solve_and_invert
from steadfit.core.spline.basis import Basis

THRESHOLD = 1.75  # in noise scales: lower resists outliers better, higher keeps the proof alive for larger budgets
STIFFER = 2.2  # than the penalty that is given: more narrows the proved ranges, and smooths more
CAPS = (0.9, 1.6, 3.0, 7.0, 20.0, np.inf)  # in median leverages: closer ones make a proof fail more locally, and slower
CAP_ROUNDS = 6  # weighing rows down raises their leverage, so it is repeated; more come closer to the cap
SERVED = (0.15, 0.25)  # weights between which a tier takes a place over: lower proves more there, and smooths more
RIDGE = 1e-10  # of each coefficient's weight of rows: makes the minimum unique
TOLERANCE = 1e-6  # in noise scales: the solver stops at a step that moves no row by more
MOST_STEPS = 300


@dataclass(frozen=True, eq=False)
class Tier:
    cap: float  # of the leverage
    covariance: Array  # as a band; its forms are the leverages
    coef: Array
    travelled: float  # by the coefficients, in the solver's steps: their rounding errors grow with it

    def weights(self, design: SparseRows) -> Array:
        return _capped(design, self.covariance, self.cap)


def _capped(design: SparseRows, covariance: Array, cap: float) -> Array:
    return 1 / np.maximum(design.forms(covariance) / cap, 1)


def normal_equations(design: SparseRows, weight: Array, penalty: Array) -> Array:
    """B' W B plus the penalty, as a band."""
    band = penalty.copy()
    design.add_products(weight, weight, band, np.zeros((len(band), 2)))
    return band


def _covariance(design: SparseRows, weight: Array, penalty: Array) -> Array:
    return solve_and_invert(normal_equations(design, weight, penalty), np.zeros(len(penalty)))[1]


@loop
def _gather(column: Array, value: Array, values: Array, out: Array) -> None:
    for i in range(len(values)):
        for a in range(column.shape[1]):
            out[column[i, a]] += value[i, a] * values[i]


def _gathered(design: SparseRows, values: Array, size: int) -> Array:
    """B' values."""
    out = np.zeros(size)
    _gather(design.column, design.value, values, out)
    return out


@loop
def _rows_descent(residual: Array, move: Array, weight: Array, threshold: float, length: float) -> float:
    total = 0.0
    for i in range(len(move)):
        total += weight[i] * move[i] * min(max(residual[i] - length * move[i], -threshold), threshold)
    return total


def band_times(band: Array, coef: Array) -> Array:
    return blas.dsbmv(band.shape[1] - 1, 1.0, band.T, coef, lower=True)


def _step_length(residual: Array, move: Array, weight: Array, threshold: float, pull: float, bend: float) -> float:
    """Where the loss is least along a step. `pull` and `bend` are the penalty's slope and curvature along it."""

    def descent(length: float) -> float:
        return _rows_descent(residual, move, weight, threshold, float(length)) - pull - length * bend

    if not descent(0) > 0:
        return 0.0
    longest = 2.0
    while descent(longest) > 0 and longest < 1e100:
        longest *= 16
    return longest if descent(longest) > 0 else brentq(descent, 0, longest, rtol=1e-6, disp=False)


def _solve(design: SparseRows, y: Array, weight: Array, penalty: Array, coef: Array) -> tuple[Array, float]:
    """The minimum of the weighted Huber loss plus coef' penalty coef, from a start, and how far it was.

    The steps begin as reweighted least squares, which is safe from afar, and turn into Newton's, which ends exactly.
    """
    restoring = band_times(penalty, coef)  # kept up by steps: afresh, its rounding would change with every step
    threshold, travelled = THRESHOLD, 0.0
    for count in range(MOST_STEPS):
        fitted = design.times(coef)
        residual = y - fitted
        beyond = max(0.25**count, 1e-6) * threshold / np.maximum(np.abs(residual), threshold)
        curvature = np.where(np.abs(residual) <= threshold, 1, beyond)
        downhill = _gathered(design, weight * np.clip(residual, -threshold, threshold), len(coef)) - restoring
        step = solve_and_invert(normal_equations(design, weight * curvature, penalty), downhill)[0]
        move, bend = design.times(step), band_times(penalty, step)
        length = _step_length(residual, move, weight, threshold, *(step @ np.c_[restoring, bend]))
        coef, restoring = coef + length * step, restoring + length * bend
        travelled += length * float(np.abs(step).max())
        if max(length, 1) * np.abs(move).max() <= TOLERANCE * max(1, TOLERANCE * np.abs(fitted).max()):
            return coef, travelled
    warnings.warn(f"the Huber spline has not settled after {MOST_STEPS} steps", RuntimeWarning, stacklevel=2)
    return coef, np.inf


def _tiers(design: SparseRows, y: Array, weight: Array, penalty: Array, guess: Array) -> Iterator[Tier]:
    band = normal_equations(design, weight, penalty)
    start, uncapped = solve_and_invert(band, _gathered(design, weight * guess, len(band)))
    typical = np.quantile(design.forms(uncapped), 0.5, weights=weight, method="inverted_cdf")
    for cap in typical * np.array(CAPS):
        covariance = uncapped
        for _ in range(CAP_ROUNDS if cap < np.inf else 0):
            covariance = _covariance(design, weight * _capped(design, covariance, cap), penalty)
        kept = _capped(design, covariance, cap)
        yield Tier(float(cap), covariance, *_solve(design, y, weight * kept, penalty, start))
        if kept.min() >= SERVED[1]:
            return


def _design(basis: Basis | None, X: Array, noise: Array) -> SparseRows:
    rows = SparseRows(np.zeros((len(X), 1), np.uint32), np.ones((len(X), 1))) if basis is None else basis.rows(X)
    return rows._replace(value=rows.value / noise[:, None])


@dataclass(frozen=True, eq=False)
class HuberSpline:
    """The fit, with the rows that its proof needs. Without a basis it is a constant."""

    basis: Basis | None
    penalty: Array  # as a band
    threshold: float
    tiers: tuple[Tier, ...]
    X: Array
    y: Array  # over the noise
    noise: Array
    weight: Array

    def __post_init__(self) -> None:
        """Kernels do not check bounds, so a fit that came from a damaged file must stop here."""
        shape = self.basis.band_shape if self.basis else (1, 1)
        if {(self.penalty.shape, shape[:1]), *((t.covariance.shape, t.coef.shape) for t in self.tiers)} != {
            (shape, shape[:1])
        }:
            raise ValueError("a Huber spline does not match its basis")
        if not (self.tiers and self.y.shape == self.noise.shape == self.weight.shape == self.X.shape[:1]):
            raise ValueError("a Huber spline needs a tier, and a label, a noise and a weight for each row")

    @classmethod
    def fit(
        cls, basis: Basis | None, penalty: Array, X: Array, y: Array, noise: Array, weight: Array, guess: Array
    ) -> "HuberSpline":
        """`guess` is near the fit at each row; it only saves steps."""
        design, penalty = _design(basis, X, noise), STIFFER * penalty
        penalty[:, 0] += RIDGE * normal_equations(design, weight, np.zeros(penalty.shape))[:, 0]
        tiers = tuple(_tiers(design, y / noise, weight, penalty, guess / noise))
        return cls(basis, penalty, THRESHOLD, tiers, X, y / noise, noise, weight)

    def design(self, X: Array, noise: Array) -> SparseRows:
        return _design(self.basis, X, noise)

    def shares(self, design: SparseRows) -> Array:
        """(tiers, rows): each tier's share in the prediction. They add up to 1."""
        reached = [np.interp(tier.weights(design), SERVED, (0, 1)) for tier in self.tiers[:-1]]
        return np.diff(np.maximum.accumulate([*reached, np.ones(len(design.value))]), axis=0, prepend=0)

    def values(self, X: Array, noise: Array) -> Array:
        design = self.design(X, noise)
        return noise * (self.shares(design) * [design.times(tier.coef) for tier in self.tiers]).sum(axis=0)
