"""The shape of the honest noise: a Bayesian model average over a library of laws, each with mean 0.

Every law is unimodal, so no shape can absorb a second population that lies beyond a dip in the density.
"""

from functools import cache

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import loop

NODES = 257  # of a table of the density, by standardised residual. They crowd near 0 and reach to infinity
HALFWAY = 6.0  # the standardised residual that lies halfway from the table's middle to its end
WINSOR_LIMIT = 6.0  # in noise scales: the most that one row counts for in a variance. More lets junk widen the noise
SKEWS = (0.0, 0.12, 0.25, 0.4, 0.6, 0.8, 1.05, 1.35)  # Tukey's g
TAILS = (0.0, 0.05, 0.12, 0.2, 0.3)  # Tukey's h
GAMMAS = (0.3, 0.6, 1.0, 1.6, 2.5, 4.0)  # shape parameters
WET = (0.12, 0.25, 0.4, 0.6, 0.8)  # of zero-inflated gamma laws: the share of the rows that are not exactly zero
BLUR = 0.18  # in noise scales: softens a law's hard edge, since the fit and the scale are never exact
OFF_SCALE = (0.04, 1.6, 0.3)  # so many rows are so much wider, and more per skewness, since the scale may be off
NORMAL_LOG_ODDS = 1.5  # the log prior odds of the normal law against each other one


def _scores(places: Array) -> Array:
    """Maps places from -1 to 1 in the table to standardised residuals."""
    return HALFWAY * places / (1 + 1e-9 - np.abs(places))


NODE_SCORES = _scores(np.linspace(-1, 1, NODES))


def _standard(z: Array, mass: Array) -> Array:
    """Scales a law's quantiles to mean 0 and winsorised variance 1, which is what the noise's scale estimates."""
    z = z - mass @ z
    z = z / np.sqrt(mass @ z**2)
    for _ in range(8):
        z = z / np.sqrt(mass @ np.minimum(z**2, WINSOR_LIMIT**2))
    return z


@cache
def _library() -> tuple[Array, Array]:
    """The laws' densities at the nodes, with the normal law first, and their logarithms."""
    from scipy.special import gammaincinv, ndtr  # a saved model needs this file, but not the time to import these

    normal = np.linspace(-6, 6, 1201)
    below = ndtr(normal)
    mass = np.gradient(below) / np.gradient(below).sum()
    tukey = [(g, h) for g in SKEWS for h in TAILS if g + 3 * h < 1.4]
    laws = [(np.expm1(g * normal) / g if g else normal) * np.exp(h * normal**2 / 2) for g, h in tukey]
    laws += [gammaincinv(shape, below) for shape in GAMMAS]
    laws += [
        gammaincinv(shape, np.maximum(1 - (1 - below) / wet, 0)) + 1e-6 * normal
        for wet in WET
        for shape in GAMMAS[1::2]
    ]
    laws.insert(1, below)  # uniform noise
    nodes, edges = NODE_SCORES, _scores(np.linspace(-1, 1, 2 * NODES - 1)[1::2])
    edges = np.concatenate([[-1e12], edges, [1e12]])
    blur, (share, wider, skewed) = np.diff(ndtr((edges - nodes[:, None]) / BLUR)), OFF_SCALE
    tables = []
    for law in laws:
        z = _standard(law, mass) * np.sqrt(1 - BLUR**2)
        wide = (wider + skewed * min(mass @ z**3, 4)) * z
        reached = (1 - share) * np.interp(edges, z, below) + share * np.interp(edges, wide, below)
        tables.append(np.diff(reached) @ blur / np.diff(edges))
    table = np.array(tables + [table[::-1] for table in tables[len(TAILS) + 1 :]])
    table[:, [0, 1, -2, -1]] = 0
    return table, np.log(table + 1e-12)


def normal_shape() -> Array:
    return _library()[0][0]


@loop
def _average(table: Array, logs: Array, counts: Array, evidence: Array, shape: Array) -> None:
    best, total = -np.inf, 0.0
    for law in range(len(table)):
        own = NORMAL_LOG_ODDS * (law == 0)
        for node in range(len(counts)):
            own += logs[law, node] * counts[node]
        evidence[law], best = own, max(best, own)
    for law in range(len(table)):
        if evidence[law] > best - 30:
            odds = np.exp(evidence[law] - best)
            total += odds
            for node in range(len(counts)):
                shape[node] += odds * table[law, node]
    for node in range(len(counts)):
        shape[node] /= total


def shape_of(counts: Array) -> Array:
    """The posterior mean density at the nodes, given how many trusted rows lie nearest each node."""
    (table, logs), shape = _library(), np.zeros(NODES)
    _average(table, logs, plain(counts), np.empty(len(table)), shape)
    return shape
