"""Bands for the curve and for new observations."""

from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.link import IDENTITY
from steadfit.core.model.noise import FITTED
from steadfit.core.model.offset import Offset
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import Surface
from steadfit.core.spline.algebra.banded import dense
from steadfit.core.spline.basis import Basis
from steadfit.core.uncertainty.envelope import tightened

SCORES = np.linspace(-3, 3, 25)  # the normal scores at which the noise's quantiles are kept


def _normal_score(share: float) -> float:
    return NormalDist().inv_cdf(share) if share < 1 else np.inf


def band_of_product(root: Array, width: int) -> Array:
    """The band of the product of `root` with its transpose."""
    size, band = len(root), np.zeros((len(root), width))
    for lag in range(min(width, size)):
        band[: size - lag, lag] = np.einsum("ij,ij->i", root[lag:], root[: size - lag])
    return band


def _trend(surface: Surface) -> Surface:
    """The predictor without its seasons and wander."""
    trend = replace(surface, terms=tuple(term for term in surface.terms if max(term.inputs) < len(surface.low)))
    return trend if surface.link.is_identity else replace(trend, link=IDENTITY, bounds=(-np.inf, np.inf))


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
    """In scaled labels; but under a link, all that is of the spline is in the units of the predictor."""

    basis: Basis | None
    covariance: Array  # of the coefficients, as a band matrix; without a basis, the variance of the constant
    quantiles: Array  # of the standardised noise, at SCORES
    penalty: Array | None = None  # the prior's precision, in the layout of `covariance`
    skew: Skew | None = None
    means: Array | None = None  # of the splines over the trusted rows, if there are several terms
    term_means: Array | None = None  # of the terms, likewise
    wander: float = 0.0  # its variance
    offset_variances: tuple[float, ...] = ()  # of the terms that follow those of the basis: a log's shifts and routines
    # What `covariance` leaves out: (coefficients, directions), which times its transpose is a further covariance.
    loadings: Array | None = None
    loading_dofs: Array | None = None  # per direction: the degrees of freedom of its Student's t
    coef: Array | None = None  # of the fitted spline, if the bands and draws are to be monotone as it is
    label_bounds: tuple[float, float] = (-np.inf, np.inf)  # between which the labels can lie, in the user's units

    def __post_init__(self) -> None:
        size = len(self.covariance)
        if (
            self.covariance.shape != (self.basis.band_shape if self.basis else (1, 1))
            or self.quantiles.shape != SCORES.shape
            or (self.penalty is not None and self.penalty.shape != self.covariance.shape)
            or (self.loadings is not None and self.loadings.shape != (size, *np.asarray(self.loading_dofs).shape))
            or (self.coef is not None and self.coef.shape != (size,))
        ):
            raise ValueError("the bands do not match their basis")

    def with_offset(self, offset: Offset, unit: float) -> "Bands":
        variances = tuple((error / unit) ** 2 for error in offset.term_errors)
        return replace(self, wander=(offset.wander / unit) ** 2, offset_variances=variances)

    def covariance_at(self, level: float | None = None) -> Array:
        """The whole covariance. With a `level`, each loading is stretched by its t quantile over the normal one."""
        if self.loadings is None or self.loading_dofs is None:
            return plain(self.covariance)
        loadings = self.loadings
        if level is not None and np.isfinite(self.loading_dofs).any():
            from scipy.special import stdtrit  # late, since it is slow to import and large fits do without

            share = min(max((1 + level) / 2, 0.51), 1 - 1e-15)
            loadings = loadings * stdtrit(np.minimum(self.loading_dofs, 1e9), share) / _normal_score(share)
        return np.asarray(self.covariance + band_of_product(loadings, self.covariance.shape[1]))

    def variance(self, X: Array, covariance: Array | None = None) -> Array:
        """The curve's posterior variance. The penalty counts as a prior, so this allows for smoothing bias."""
        covariance = self.covariance_at() if covariance is None else covariance
        if self.basis is None:
            return np.full(len(X), covariance[0, 0])
        return np.maximum(self.basis.rows(X).forms(covariance), 0)

    def noise_reach(self, level: float) -> tuple[float, float]:
        """The standardised residuals between which the central `level` of the honest rows lies."""
        score = _normal_score((1 + level) / 2)
        below, above = np.interp([-score, score], SCORES, self.quantiles) * max(1.0, score / SCORES[-1])
        return float(below), float(above)

    def on_box(self, surface: Surface, placed: Array) -> Array:
        """Each row at the nearest point of the box around the data."""
        inputs = len(surface.low)
        return np.column_stack([np.clip(placed[:, :inputs], surface.low, surface.high), placed[:, inputs:]])

    def grown(self, surface: Surface, unit: float, placed: Array, spread: Array) -> Array:
        """The standard errors `spread` on the box, larger for rows beyond it: the edge's slope may go on, or not."""
        X = placed[:, : len(surface.low)]
        edge, spread = np.clip(X, surface.low, surface.high), spread.copy()
        if (outside := (edge != X).any(axis=1)).any():
            with np.errstate(over="ignore", invalid="ignore"):
                beyond = np.abs(X - edge)[outside]
                drift = (np.abs(_trend(surface).gradient(edge[outside])) / unit * beyond).sum(axis=1)
                grown = spread[outside] * (1 + 10 * np.nan_to_num(beyond / (surface.high - surface.low)).sum(axis=1))
                spread[outside] = np.fmin(grown + drift / 2, 1e30)
        return spread

    def _spread(self, surface: Surface, unit: float, covariance: Array, placed: Array) -> Array:
        """The standard error of the curve, but for wander and rare levels."""
        spread = self.grown(surface, unit, placed, np.sqrt(self.variance(self.on_box(surface, placed), covariance)))
        return np.sqrt(spread**2 + sum(self.offset_variances)) if self.offset_variances else spread

    def _curve_band(self, surface: Surface, rule: Rule, normal: float, covariance: Array, X: Array) -> Array:
        """Trend and seasons could be anywhere within the wander."""
        placed, (_, unit) = surface.place(X), surface.link.scaling(rule.labels)
        variance = self._spread(surface, unit, covariance, placed) ** 2 + self.wander + sum(rule.level_variances(X))
        return np.clip(surface.varied(placed, np.outer(unit * np.sqrt(variance), [-normal, normal])), *surface.bounds)

    def interval(self, surface: Surface, rule: Rule, level: float, curve: bool, X: Array) -> Array:
        """(rows, 2) in the user's units: the credible band for the `curve`, or else the prediction interval."""
        normal, covariance, unit = _normal_score((1 + level) / 2), self.covariance_at(level), rule.labels.unit
        band = partial(self._curve_band, surface, rule, normal, covariance)
        band = band if self.coef is None else partial(tightened, band, surface)
        placed = surface.place(X)
        if curve:
            return band(X) + surface.turns(placed)
        expected = surface.values_at(placed)
        gain, (_, spline_unit) = surface.link.gain(expected, rule.labels), surface.link.scaling(rule.labels)
        fit = (normal * gain * self._spread(surface, spline_unit, covariance, placed))[:, None]
        if self.coef is not None:
            fit = np.minimum(fit, np.abs(band(X) - expected[:, None]) / unit)
        own, scores = rule.widened(X, rule.scale(placed, expected), gain)[:, None], np.array(self.noise_reach(level))
        ends = expected[:, None] + unit * np.sign(scores) * np.sqrt(scores**2 * own**2 + fit**2)
        return np.clip(ends, *self.label_bounds) + surface.turns(placed)

    def quantile(self, surface: Surface, rule: Rule, shares: Array, X: Array) -> Array:
        """(rows, shares): the labels that those shares of the honest rows lie below."""
        placed, scores = surface.place(X), np.array([_normal_score(share) for share in shares])
        expected, stretch = surface.values_at(placed), np.maximum(1, np.abs(scores) / SCORES[-1])
        reach = np.interp(scores, SCORES, self.quantiles)
        if (skew := self.skew) is not None:
            along = rule.labels.scaled(expected) if skew.column == FITTED else placed[:, skew.column]
            at_nodes = np.array([np.interp(scores, SCORES, quantiles) for quantiles in skew.quantiles])
            reach = np.column_stack([np.interp(along, skew.nodes, part) for part in at_nodes.T])
        gain = surface.link.gain(expected, rule.labels)
        scale = rule.labels.unit * rule.widened(X, rule.scale(placed, expected), gain)
        return np.clip(expected[:, None] + scale[:, None] * reach * stretch, *self.label_bounds) + surface.turns(placed)

    def term_errors(self, placed: Array, terms: list[int]) -> Array:
        """The standard error of the sum of some terms, less its mean over the training rows."""
        assert self.basis is not None
        splines = len(self.basis.tensors)
        known = sum(variance for k, variance in enumerate(self.offset_variances, splines) if k in terms)
        if self.means is None:
            return np.sqrt(self.variance(placed) * (min(terms) < splines) + known)
        chosen = self.basis.of_terms([k in terms for k in range(len(self.basis.tensors))])
        band = self.covariance_at()
        rows, covariance, means = self.basis.rows(placed), np.triu(dense(band)), self.means * chosen
        rows = rows._replace(value=rows.value * chosen[rows.column])
        with_mean = (covariance + np.triu(covariance, 1).T) @ means
        variance = rows.forms(band) - 2 * rows.times(with_mean) + means @ with_mean
        return np.sqrt(np.maximum(variance, 0) + known)
