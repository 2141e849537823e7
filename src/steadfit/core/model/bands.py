"""Bands for the curve and for new observations."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.noise import FITTED
from steadfit.core.model.offset import Offset
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import Surface
from steadfit.core.spline.banded import dense
from steadfit.core.spline.basis import Basis

SCORES = np.linspace(-3, 3, 25)  # the normal scores at which the noise's quantiles are kept


def _normal_score(share: float) -> float:
    return NormalDist().inv_cdf(share) if share < 1 else np.inf


def _trend(surface: Surface) -> Surface:
    return replace(surface, terms=tuple(term for term in surface.terms if max(term.inputs) < len(surface.low)))


@dataclass(frozen=True, eq=False)
class Skew:
    """How the noise's quantiles change along one quantity."""

    column: int  # an input, or FITTED
    nodes: Array
    quantiles: Array  # (nodes, SCORES)

    def __post_init__(self) -> None:
        if self.quantiles.shape != (*self.nodes.shape, len(SCORES)):
            raise ValueError("the noise's skew needs quantiles at each of its nodes")


@dataclass(frozen=True, eq=False)
class Bands:
    """In scaled labels."""

    basis: Basis | None
    covariance: Array  # of the coefficients, as a band matrix; without a basis, the variance of the constant
    quantiles: Array  # of the standardised noise, at SCORES
    penalty: Array | None = None  # the prior's precision, in the layout of `covariance`
    skew: Skew | None = None
    means: Array | None = None  # of the splines over the trusted rows, if there are several terms
    term_means: Array | None = None  # of the terms, likewise
    wander: float = 0.0  # its variance
    offset_variances: tuple[float, ...] = ()  # of the terms that follow those of the basis: a log's shifts and routines

    def __post_init__(self) -> None:
        if (
            self.covariance.shape != (self.basis.band_shape if self.basis else (1, 1))
            or self.quantiles.shape != SCORES.shape
            or (self.penalty is not None and self.penalty.shape != self.covariance.shape)
        ):
            raise ValueError("the bands do not match their basis")

    def with_offset(self, offset: Offset, unit: float) -> "Bands":
        variances = tuple(variance / unit**2 for variance in offset.variances)
        return replace(self, wander=offset.wander / unit**2, offset_variances=variances)

    def variance(self, X: Array) -> Array:
        """The curve's posterior variance. The penalty counts as a prior, so this allows for smoothing bias."""
        if self.basis is None:
            return np.full(len(X), self.covariance[0, 0])
        return np.maximum(self.basis.rows(X).forms(plain(self.covariance)), 0)

    def noise_reach(self, level: float) -> tuple[float, float]:
        """The standardised residuals between which the central `level` of the honest rows lies."""
        score = _normal_score((1 + level) / 2)
        below, above = np.interp([-score, score], SCORES, self.quantiles) * max(1.0, score / SCORES[-1])
        return float(below), float(above)

    def interval(self, surface: Surface, rule: Rule, level: float, curve: bool, X: Array) -> Array:
        """(rows, 2) in the user's units: the credible band for the `curve`, or else the prediction interval."""
        placed, unit, inputs = surface.place(X), rule.labels.unit, len(surface.low)
        expected, given, X = surface.values_at(placed), X, placed[:, :inputs]
        edge = np.clip(X, surface.low, surface.high)
        spread = np.sqrt(self.variance(np.column_stack([edge, placed[:, inputs:]]) if len(surface.derived) else edge))
        if (outside := (edge != X).any(axis=1)).any():  # beyond the data the edge's slope may go on, or not
            with np.errstate(over="ignore", invalid="ignore"):
                beyond = np.abs(X - edge)[outside]
                drift = (np.abs(_trend(surface).gradient(edge[outside])) / unit * beyond).sum(axis=1)
                grown = spread[outside] * (1 + 10 * np.nan_to_num(beyond / (surface.high - surface.low)).sum(axis=1))
                spread[outside] = np.fmin(grown + drift / 2, 1e30)
        spread = np.sqrt(spread**2 + sum(self.offset_variances)) if self.offset_variances else spread
        normal = _normal_score((1 + level) / 2)
        if curve:  # trend and seasons could be anywhere within the wander
            spread = np.sqrt(spread**2 + self.wander + sum(rule.level_variances(given)))
            return np.clip(expected[:, None] + np.outer(unit * spread, [-normal, normal]), *surface.bounds)
        scale = rule.widened(given, rule.scale(placed, expected))
        ends, own, fit = np.empty((2, len(X))), scale**2, (normal * spread) ** 2
        for end, score in zip(ends, self.noise_reach(level), strict=True):
            np.add(expected, unit * np.sign(score) * np.sqrt(score**2 * own + fit), out=end)
        return ends.T

    def quantile(self, surface: Surface, rule: Rule, shares: Array, X: Array) -> Array:
        """(rows, shares): the labels that those shares of the honest rows lie below."""
        placed, scores = surface.place(X), np.array([_normal_score(share) for share in shares])
        expected, stretch = surface.values_at(placed), np.maximum(1, np.abs(scores) / SCORES[-1])
        reach = np.interp(scores, SCORES, self.quantiles)
        if (skew := self.skew) is not None:
            along = rule.labels.scaled(expected) if skew.column == FITTED else placed[:, skew.column]
            at_nodes = np.array([np.interp(scores, SCORES, quantiles) for quantiles in skew.quantiles])
            reach = np.column_stack([np.interp(along, skew.nodes, part) for part in at_nodes.T])
        scale = rule.labels.unit * rule.widened(X, rule.scale(placed, expected))
        return np.asarray(expected[:, None] + scale[:, None] * reach * stretch)

    def term_errors(self, placed: Array, terms: list[int]) -> Array:
        """The standard error of the sum of some terms, less its mean over the training rows."""
        assert self.basis is not None
        splines = len(self.basis.tensors)
        known = sum(variance for k, variance in enumerate(self.offset_variances, splines) if k in terms)
        if self.means is None:
            return np.sqrt(self.variance(placed) * (min(terms) < splines) + known)
        chosen = self.basis.of_terms([k in terms for k in range(len(self.basis.tensors))])
        rows, covariance, means = self.basis.rows(placed), np.triu(dense(plain(self.covariance))), self.means * chosen
        rows = rows._replace(value=rows.value * chosen[rows.column])
        with_mean = (covariance + np.triu(covariance, 1).T) @ means
        variance = rows.forms(plain(self.covariance)) - 2 * rows.times(with_mean) + means @ with_mean
        return np.sqrt(np.maximum(variance, 0) + known)
