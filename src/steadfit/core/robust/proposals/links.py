"""Proposals of a link, or of a cut at a floor. Their gates ask whether it could help, and are there to save time."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.model.link import Link, Response
from steadfit.core.model.mixture import REACHED
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.breaks import FEW_ROWS
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import Proposal, State
from steadfit.core.small.fitting import SITES
from steadfit.core.spline.patterns import BINS

FEWEST_ROWS = 30  # with labels other than 0: with fewer, the comparison cannot tell links apart
MOST_NEGATIVE = 0.005  # of the trusted rows: if more lie below 0, the labels are not amounts
ENDS = 0.15  # of the rows: those with the lowest means, and those with the highest, stand for the ends of the curve
LEAST_RATIO = 1.5  # of the means at those ends: over a shorter range, the exponential is nearly straight
NOISE_RATIO = 1.5  # of the noise at two places, from which it counts as following the mean
LEVEL_NOISE = 1.2  # up to this ratio the noise gives no sign of a link, and only the interactions can
MORE_ADDITIVE = 0.8  # of the fit's interactions: if its logarithm keeps more, the link would need as many terms
LEAST_CUT = 0.02  # of the rows: a rarer value is not tried as a cut
PASSED = 0.3  # in noise scales: at the median row of a cut, the curve lies past it or at most so far short of it


def log_link(sample: Sample, labels: Array) -> Link:
    positive = labels[labels > 0]
    return Link("log", ranked(positive) if len(positive) else sample.labels.unit)


def named_link(sample: Sample) -> Link:
    """The one that the user has asked for, or that a log's offset is for."""
    if (offset := sample.hints.offset) is not None and offset.along.terms:
        return offset.link
    if sample.hints.link == "log":
        return log_link(sample, sample.given_y)
    return Link("logit", sample.hints.highest_label) if sample.hints.link == "logit" else Link()


def _beyond_main_effects(sample: Sample, values: Array, weight: Array) -> float:
    """The sum of squares that is left by backfitting a step function along each input."""
    for j in 3 * sample.patterns.inputs:
        values = values - sample.patterns.binned.pattern((j,), len(BINS[0]) - 1, values, weight)
    return total(weight * values**2)


def _effects_multiply(sample: Sample, state: State) -> bool:
    """Whether the fit's logarithm is nearer to a sum of main effects than the fit is, in the labels' units."""
    mean, weight = sample.labels.centre + sample.labels.unit * state.fitted, state.trust * sample.weight
    mean = np.maximum(mean, 0.02 * ranked(np.abs(mean)) + 1e-300)
    left = _beyond_main_effects(sample, np.log(mean), weight * mean**2)
    return left < MORE_ADDITIVE * _beyond_main_effects(sample, mean, weight)


def _candidates(sample: Sample, state: State) -> Iterator[Link]:
    rows = state.trusted.nonzero()[0]
    labels = sample.given_y.take(rows)
    if sample.only_input is not None and sample.total <= FEW_ROWS and len(sample.gaps[1]) < SITES[1]:
        return  # a small experiment gets an average over models instead
    if np.count_nonzero(labels) < FEWEST_ROWS or np.count_nonzero(labels < 0) > MOST_NEGATIVE * len(rows):
        return
    rows, ends = rows.take(state.fitted.take(rows).argsort(kind="stable")), int(ENDS * len(rows))
    groups = rows[:ends], rows[(len(rows) - ends) // 2 :][:ends], rows[-ends:]
    low, _, high = (sample.labels.centre + sample.labels.unit * state.fitted.take(group).mean() for group in groups)
    if (top := float(labels.max())) > 0 and ((labels == 0) | (labels == top)).all():
        yield Link("logit", top)
    elif high > LEAST_RATIO * max(low, 0):
        at_low, between, at_high = (np.abs(state.residual.take(group)).mean() for group in groups)
        if between > NOISE_RATIO * max(at_low, at_high):  # shares, whose noise shrinks at both ends
            yield Link("logit", top)
        elif at_high > NOISE_RATIO * at_low:
            yield log_link(sample, labels)
        elif len(sample.rulers) > 1 and len(state.smoother.terms[-1]) > 1:
            is_quick = len(sample.rulers) == 2  # with more inputs, a wrong link adds an interaction of every pair
            if is_quick or at_high > LEVEL_NOISE * at_low or _effects_multiply(sample, state):
                yield log_link(sample, labels)


def links(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """For labels that are never below 0: the logit if they have a top, and the logarithm if their effects multiply."""
    if sample.hints.link != "auto" or not state.response.link.is_identity or np.ndim(sample.offset):
        return
    terms = tuple(state.smoother.terms) if state.smoother.is_field else ()
    for link in _candidates(sample, state):
        response = Response(sample.labels, link)
        yield state.with_trust(state.trust)._replace(response=response, terms=terms, changes_curve=True)


def _cut_at(sample: Sample, state: State, index: int) -> Proposal | None:
    """Cuts the curve off at one of the repeated values, if that is the end of the labels and the curve passes it."""
    rows, others = (sample.value_index == index) & ~sample.barred, state.trusted & (sample.value_index != index)
    if not (rows.any() and others.any()) or (value := sample.y[rows][0]) in state.response.cuts:
        return None
    side = 1 if ranked(sample.y[others]) > value else -1  # on which the other labels lie
    inside = side * (state.predictor - value) / state.scale
    if np.mean(side * (sample.y[others] - value) < 0) > MOST_NEGATIVE or ranked(inside[rows]) > PASSED:
        return None
    low, high = state.response.cuts
    proposal = state.with_trust(np.where(rows, inside < REACHED, state.trust))
    return proposal._replace(
        honest_values=state.honest_values | (np.arange(len(state.honest_values)) == index),
        floors=tuple(dict.fromkeys((*proposal.floors, value))),
        response=Response(sample.labels, cuts=(value, high) if side > 0 else (low, value)),
        changes_curve=bool(state.honest_values[index]),
    )


def cut_offs(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Takes a repeated value for the place where a sum of effects is cut off, as in a censored regression.

    Without the cut, the kink would need an interaction of all the inputs.
    """
    if len(sample.repeated_values) and state.response.link.is_identity and not np.ndim(sample.offset):
        shares = np.bincount(sample.value_index + 1, sample.mass)[1:]
        yield from filter(
            None, (_cut_at(sample, state, index) for index in np.flatnonzero(shares > LEAST_CUT).tolist())
        )
