"""Bands for the curve and for new observations."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from steadfit.core.arrays import Array, plain
from steadfit.core.robust.rule import Rule
from steadfit.core.spline.basis import Basis
from steadfit.core.surface import Surface

SCORES = np.linspace(-3, 3, 25)  # the normal scores at which the noise's quantiles are kept
AS_IF_NORMAL = 60  # rows: with this many, the noise's shape is taken half from them and half from the normal law


def noise_quantiles(score: Array, weight: Array) -> Array:
    """The quantiles of the trusted rows' scores, at `SCORES`."""
    order = np.flatnonzero(weight > 0)
    order = order[np.argsort(score[order])]
    rows, below = weight.sum(), np.cumsum(weight[order]) - weight[order] / 2
    seen = np.interp(ndtr(SCORES) * rows, below, score[order])
    believed = rows / (rows + AS_IF_NORMAL * 0.025 / ndtr(-np.maximum(np.abs(SCORES), 2)))
    spread = np.sqrt(np.average(np.minimum(score[order] ** 2, 25), weights=weight[order])) if rows > 20 else 1.0
    return np.maximum.accumulate(believed * seen + (1 - believed) * spread * stdtrit(max(rows / 2, 1), ndtr(SCORES)))


@dataclass(frozen=True, eq=False)
class Bands:
    """In scaled labels."""

    basis: Basis | None
    covariance: Array  # of the coefficients, as a band; without a basis, the variance of the constant
    quantiles: Array
    penalty: Array | None = None  # the prior's precision, in the layout of `covariance`

    def __post_init__(self) -> None:
        if (
            self.covariance.shape != (self.basis.band_shape if self.basis else (1, 1))
            or self.quantiles.shape != SCORES.shape
            or (self.penalty is not None and self.penalty.shape != self.covariance.shape)
        ):
            raise ValueError("the bands do not match their basis")

    def variance(self, X: Array) -> Array:
        """Of the curve, under the prior that the stiffness stands for: so it allows for smoothing bias."""
        if self.basis is None:
            return np.full(len(X), self.covariance[0, 0])
        return np.maximum(self.basis.rows(X).forms(plain(self.covariance)), 0)

    def noise_reach(self, level: float) -> tuple[float, float]:
        """The scores between which that share of honest rows lies."""
        score = float(ndtri((1 + level) / 2))
        below, above = np.interp([-score, score], SCORES, self.quantiles) * max(1.0, score / SCORES[-1])
        return float(below), float(above)

    def interval(self, surface: Surface, judge: Rule, level: float, curve: bool, X: Array) -> Array:
        """(rows, 2): the low and high end, in the user's units."""
        expected, unit, X = surface.values(X), judge.labels.unit, surface.wrap(X)
        edge = np.clip(X, surface.low, surface.high)
        spread = np.sqrt(self.variance(edge))
        if (outside := (edge != X).any(axis=1)).any():  # nothing says whether the slope at the edge goes on
            with np.errstate(over="ignore", invalid="ignore"):
                beyond = np.abs(X - edge)[outside]
                drift = (np.abs(surface.gradient(edge[outside])) / unit * beyond).sum(axis=1)
                grown = spread[outside] * (1 + 10 * np.nan_to_num(beyond / (surface.high - surface.low)).sum(axis=1))
                spread[outside] = np.fmin(grown + drift / 2, 1e30)
        normal = float(ndtri((1 + level) / 2))
        if curve:
            return np.clip(expected[:, None] + np.outer(unit * spread, [-normal, normal]), *surface.bounds)
        scale = judge.scale(X, expected)
        reach = [np.sign(score) * np.hypot(score * scale, normal * spread) for score in self.noise_reach(level)]
        return expected[:, None] + unit * np.column_stack(reach)
