"""Proposals of another curve for the same rows."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.robust.refine.curve_step import working_residuals
from steadfit.core.robust.refine.misfit import FAINT_PATTERN, is_smooth
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.breaks import jumps_of
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import Proposal, State
from steadfit.core.spline.interactions import FINAL_ROOM

SMALL_MAP = 500  # rows: with fewer, residuals seldom show that the two coordinates of a map interact
FIELD_ROWS_PER_DOF = (10, 50)  # to save time: with fewer a field is plainly rough, and with more a surface is smooth
LARGE_SUM = 700  # coefficients: a larger sum of terms is not made rougher, since a solve costs their cube
ROUGH_DOF = 15  # a surface with fewer degrees of freedom is smooth, and is not made rougher
WELL_KNOWN_ROWS_PER_DOF = 500  # with more, a surface is too well known for another penalty to move it by half the noise


def curves(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Along one input, fits the rows afresh: if their cliffs are not the curve's jumps, or the residuals show a curve.

    Then it tries a steep ramp in the place of each jump that has rows partway up.
    """
    x, jumps, rows = sample.only_input, state.smoother.true_jumps, (state.trusted & sample.unrepeated).nonzero()[0]
    assert x is not None
    cliffs = jumps_of(sample, initial, state.trusted)
    if cliffs.tolist() != jumps.tolist() or is_smooth(x.take(rows), state.residual.take(rows), FAINT_PATTERN):
        yield state.with_trust(state.trust)._replace(jumps=cliffs, changes_curve=True)
    if not len(jumps):
        return
    near = np.clip(np.searchsorted(x, jumps)[:, None] + np.arange(-3, 3), 0, len(x) - 1)
    low, high = state.fitted[near].min(axis=1, keepdims=True), state.fitted[near].max(axis=1, keepdims=True)
    partway = np.abs(sample.y[near] - (low + high) / 2) < 0.4 * (high - low) - 2 * initial.step[near]
    if (partway := partway & ~state.excluded[near]).any():
        trust = np.maximum(state.trust, np.isin(np.arange(len(x)), near[partway]))
        yield state.with_trust(trust)._replace(jumps=jumps[~partway.any(axis=1)], changes_curve=True)


def _is_map(sample: Sample) -> bool:
    return len(sample.axes) == 2 and not sample.is_nominal.any() and not sample.hints.given & {"period", "bandwidth"}


def field(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """On a map, puts a Matern field in the place of the smooth surface; or the other way round."""
    if not _is_map(sample) or state.is_exact:
        return
    same = state.with_trust(state.trust)._replace(changes_curve=True, terms=(tuple(sample.rulers),))
    rows_per_dof = len(sample.y) / state.smoother.effective_dof()
    if not state.smoother.is_field:
        if len(sample.y) < SMALL_MAP or rows_per_dof < FIELD_ROWS_PER_DOF[1]:
            yield same._replace(order=1)
    elif rows_per_dof > FIELD_ROWS_PER_DOF[0] and not state.trusted.all():  # bad rows may have made it seem rough
        yield same._replace(order=3)


def rougher(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Off a map, penalises a lower derivative, which suits terms that have detail at every scale."""
    smoother = state.smoother
    if smoother.order == 1 or smoother.tabular or smoother.hinted or state.is_exact or _is_map(sample):
        return
    if len(smoother.parts) > 1 and len(smoother.coef) > LARGE_SUM:
        return
    if smoother.order < 3 or smoother.effective_dof() > max(ROUGH_DOF, len(sample.y) / WELL_KNOWN_ROWS_PER_DOF):
        yield state.with_trust(state.trust)._replace(order=smoother.order - 1, changes_curve=True)


def _calls_for_terms(sample: Sample, state: State, rows: float) -> bool:
    roomy = state.smoother.copy()
    roomy.room = FINAL_ROOM
    return sample.patterns.more_terms(roomy, *working_residuals(sample, state), rows) != roomy.terms


def larger(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Gives a table's interactions more coefficients, and room for more of them.

    It comes before any proposal that splits the rows, since what a cramped fit has missed can pass for a population.
    """
    smoother = state.smoother
    if len(smoother.parts) == 1 or smoother.has_grown:
        return
    rows = float(sample.weight @ state.trust)
    if smoother.wants_growth(rows) or (not smoother.free_places() and _calls_for_terms(sample, state, rows)):
        yield state.with_trust(state.trust)._replace(grows=True, changes_curve=True)
