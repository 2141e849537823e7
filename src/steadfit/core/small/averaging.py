"""Bayesian model averaging over Gaussian processes, exact but for a grid of signal-to-noise ratios.

Each model is y = level + f(x) + noise. The level has a flat prior, the noise's variance Jeffreys's, and f is a
Gaussian process whose variance is a ratio times the noise's. Rows with one value of the input form a site. One
eigendecomposition for each prior gives the marginal likelihood at every ratio.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.small.priors import Priors

SIGNAL_RATIOS = np.exp(np.arange(-4.0, 31.0, 0.7))  # the variance of the curve over that of the noise
# Above this ratio the prior falls by this power. With a flat one, few rows would often pass for having no noise.
USUAL_RATIO, RATIO_DECAY = 100.0, 0.35
LOG_PRIOR = -RATIO_DECAY * np.log1p(SIGNAL_RATIOS / USUAL_RATIO)
NEGLIGIBLE = 0.004  # a prior with less posterior probability is left out of the average, to save time


class Design(NamedTuple):
    """Where the rows lie, and the priors there."""

    priors: Priors
    site: Array  # per row
    site_nodes: Array  # per site: its node
    covariances: Array  # (priors, sites, sites)

    @classmethod
    def of(cls, x: Array, nodes: Array) -> "Design":
        """The `nodes` are sorted, and include every value of `x`."""
        sites, site = np.unique(x, return_inverse=True)
        unit, at = (nodes - nodes[0]) / (nodes[-1] - nodes[0]), nodes.searchsorted(sites)
        priors = Priors.at(unit, unit[at])
        return cls(priors, site, at, priors.covariances(np.arange(len(priors.lengths)), at))


class Posterior(NamedTuple):
    """Of the curve at the nodes."""

    mean: Array
    covariance: Array  # with the disagreement between the models
    influence: Array  # the mean covariance within a model, per unit of the noise's variance
    noise_variance: float  # of a row with precision 1


def _centred(covariances: Array, at: Array | slice, share: Array) -> Array:
    """The covariances of the curve less its mean over the nodes `at`, which count by their `share`."""
    means = covariances[:, :, at] @ share
    return covariances - means[:, :, None] - means[:, None, :] + (means[:, at] @ share)[:, None, None]


class Average:
    """All the models, fitted to rows that count `count` times each and have those relative precisions."""

    def __init__(self, design: Design, y: Array, count: Array, precision: Array, least_noise: float) -> None:
        self.design, self.weight, self.y = design, count * precision, y
        weight, y = self.weight, np.where(count > 0, y, 0.0)
        totals = np.bincount(design.site, weight)
        means = np.bincount(design.site, weight * y) / (totals + 1e-300)
        self.total, self.share, self.root = totals.sum(), totals / totals.sum(), np.sqrt(totals)
        self.level, self.dof = float(self.share @ means), float(count.sum()) - 1
        weighted = _centred(design.covariances, slice(None), self.share) * np.outer(self.root, self.root)
        self.sizes = np.einsum("kii->k", weighted) / self.total + 1e-300  # each prior's variance over the rows
        values, self.vectors = np.linalg.eigh(weighted / self.sizes[:, None, None])
        self.values = np.where(values > 1e-14 * self.total, values, 0.0)
        self.scores = (self.root * (means - self.level)) @ self.vectors
        self.unfitted = 1 / (1 + SIGNAL_RATIOS[:, None] * self.values[:, None, :])  # (priors, ratios, eigenvectors)
        squares = weight @ (y - means[design.site]) ** 2 + np.einsum("kre,ke->kr", self.unfitted, self.scores**2)
        self.squares = np.maximum(squares, self.dof * least_noise**2)
        log = 0.5 * (np.log(self.unfitted).sum(axis=2) - self.dof * np.log(np.pi * self.squares))
        log += LOG_PRIOR + design.priors.log_odds[:, None]
        odds = np.exp(log - log.max())
        self.probability = odds / odds.sum()
        constant = lgamma(self.dof / 2) + 0.5 * (count @ np.log(precision) - np.log(self.total))
        self.log_evidence = float(log.max() + np.log(odds.sum()) + constant)

    def scores_of_rows(self) -> Array:
        """Each row's residual from the likeliest model without it, in standard errors. It is 0 for a row in a gap."""
        k, r = np.unravel_index(self.probability.argmax(), self.probability.shape)
        site, vectors, fitted_share, seen = self.design.site, self.vectors[k], 1 - self.unfitted[k, r], self.root > 0
        root = np.where(seen, self.root, 1.0)
        fitted = self.level + vectors @ (fitted_share * self.scores[k]) / root
        leverage = self.weight * (vectors**2 @ fitted_share / root**2 + 1 / self.total)[site]
        variance = self.squares[k, r] / self.dof * np.maximum(1 - leverage, 1e-12)
        return np.asarray((self.y - fitted[site]) * np.sqrt(self.weight / variance))

    def posterior(self) -> Posterior:
        design, nodes = self.design, self.design.priors.places.shape[1]
        kept = np.flatnonzero(self.probability.sum(axis=1) > NEGLIGIBLE)
        chance = self.probability[kept] / self.probability[kept].sum()
        variance = self.squares[kept] / self.dof
        prior = _centred(design.priors.covariances(kept, np.arange(nodes)), design.site_nodes, self.share)
        prior /= self.sizes[kept, None, None]
        # The covariance of each node with each eigenvector of the weighted sites; and what share of it a ratio takes.
        across = (prior[:, :, design.site_nodes] * self.root) @ self.vectors[kept] * (self.values[kept, None] > 0)
        gain = SIGNAL_RATIOS[:, None] * self.unfitted[kept]
        means = ((gain * self.scores[kept, None]) @ across.swapaxes(1, 2)).reshape(-1, nodes)
        mean = chance.ravel() @ means

        def within(weight: Array) -> Array:
            explained = across * np.einsum("kr,kre->ke", weight * SIGNAL_RATIOS, gain)[:, None] @ across.swapaxes(1, 2)
            return np.tensordot(weight @ SIGNAL_RATIOS, prior, 1) - explained.sum(axis=0) + weight.sum() / self.total

        between = (means - mean).T * chance.ravel() @ (means - mean)
        noise_variance = float((chance * variance).sum())
        return Posterior(self.level + mean, within(chance * variance) + between, within(chance), noise_variance)
