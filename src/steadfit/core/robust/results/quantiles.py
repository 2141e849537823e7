"""Learns the noise's quantiles from standardised residuals: over all rows, and near a few nodes along one quantity."""

from math import sqrt

import numpy as np
from scipy.special import ndtr, stdtrit

from steadfit.core.arrays import Array, total
from steadfit.core.model.bands import SCORES, Skew
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State
from steadfit.core.watch.tails import Tails

ROWS_PER_SKEW_NODE, MAX_SKEW_NODES = 400, 9  # more nodes follow a changing shape more closely, and each less surely
PROBABILITIES = ndtr(SCORES)
# So many rows give a quantile half from the data and half from the normal law: 66 in the middle, and more in the tails.
PRIOR_QUANTILE_ROWS = 60 * 0.025 / ndtr(-np.maximum(np.abs(SCORES), 2))
# The logarithm of Student's quantiles over the normal ones, at even steps of 1 / degrees of freedom.
STUDENT = np.log(stdtrit(1 / np.linspace(1e-12, 1, 129)[:, None], ndtr(SCORES + 1e-4)) / (SCORES + 1e-4))


def _quantiles(score: Array, weight: Array) -> Array:
    """The weighted quantiles of sorted scores, shrunk towards those that so many rows of normal noise would predict."""
    score, weight = score.take(used := (weight > 0).nonzero()[0]), weight.take(used)
    rows = total(weight)
    spread = sqrt(total(weight * np.minimum(score * score, 25)) / rows) if rows > 20 else 1.0
    at = (len(STUDENT) - 1) / max(rows / 2, 1.0)
    step = min(int(at), len(STUDENT) - 2)
    predicted = spread * SCORES * np.exp(STUDENT[step] + (at - step) * (STUDENT[step + 1] - STUDENT[step]))
    observed = np.interp(rows * PROBABILITIES, weight.cumsum() - weight / 2, score) if rows else predicted
    return np.maximum.accumulate(predicted + (observed - predicted) * rows / (rows + PRIOR_QUANTILE_ROWS))


def left_out_scores(sample: Sample, state: State) -> Array:
    """Each row's residual from a fit without it, in standard errors."""
    variance = (state.scale * sample.noise_factor) ** 2 + state.variance / state.residual_dof
    return np.asarray(state.residual / state.residual_dof / np.sqrt(variance))


def tails_of(sample: Sample, state: State) -> Tails | None:
    return Tails.of_scores(left_out_scores(sample, state), state.trust)


def noise_shapes(score: Array, weight: Array, along: Array, column: int) -> tuple[Array, Skew | None]:
    """The quantiles at `SCORES`; and how they change `along` that column, if there are rows enough to see."""
    order, count = score.argsort(), min(int(total(weight) / ROWS_PER_SKEW_NODE), MAX_SKEW_NODES)
    overall = _quantiles(score.take(order), weight.take(order))
    if count < 2 or not len(ordered := np.sort(along[weight > 0.5])):
        return overall, None
    ranks = (np.arange(count) + 0.5) / count * (len(ordered) - 1)
    nodes = np.unique(np.interp(ranks, np.arange(len(ordered)), ordered))
    place = np.interp(along, nodes, np.arange(len(nodes))).take(order := order[weight.take(order) > 0.5])
    score, weight = score.take(order), weight.take(order)
    nearby = (weight * (1 - np.abs(place - k)) for k in range(len(nodes)))  # negative beyond the next node
    return overall, Skew(column, nodes, np.array([_quantiles(score, w) if w.max() > 0 else overall for w in nearby]))
