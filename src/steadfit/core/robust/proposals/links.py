"""Proposals of another link for the same rows. The gates only save time: they ask whether a link could help."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.link import Link, Response
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import Proposal, State

FEWEST_ROWS = 30  # with fewer, the comparison cannot tell links apart
MOST_NEGATIVE = 0.005  # of the trusted rows: if more lie below 0, the labels are not amounts
ENDS = 0.15  # of the rows: those with the lowest means, and those with the highest, stand for the ends of the curve
LEAST_RATIO = 1.5  # of the means at those ends: over a shorter range, the exponential is nearly straight
NOISE_RATIO = 1.5  # of the noise at two places, from which it counts as following the mean


def log_link(sample: Sample, labels: Array) -> Link:
    positive = labels[labels > 0]
    return Link("log", ranked(positive) if len(positive) else sample.labels.unit)


def named_link(sample: Sample) -> Link:
    """The one that the user has asked for, if any."""
    if sample.hints.link == "log":
        return log_link(sample, sample.given_y)
    return Link("logit", sample.hints.highest_label) if sample.hints.link == "logit" else Link()


def _candidates(sample: Sample, state: State) -> Iterator[Link]:
    rows = state.trusted.nonzero()[0]
    labels = sample.given_y.take(rows)
    if len(rows) < FEWEST_ROWS or np.count_nonzero(labels < 0) > MOST_NEGATIVE * len(rows):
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
        elif at_high > NOISE_RATIO * at_low or (len(sample.rulers) > 1 and len(state.smoother.terms[-1]) > 1):
            yield log_link(sample, labels)


def links(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """For labels that are never below 0: the logit if they have a top, and the logarithm if their effects multiply."""
    if sample.hints.link == "auto" and state.response.link.is_identity and not np.ndim(sample.offset):
        for link in _candidates(sample, state):
            yield state.with_trust(state.trust)._replace(response=Response(sample.labels, link), changes_curve=True)
