"""Proposals of another curve for the same rows."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import total
from steadfit.core.robust.refine.misfit import FAINT_PATTERN, is_smooth
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.breaks import jumps_of
from steadfit.core.robust.start.first_guess import InitialFit, bare_rows
from steadfit.core.robust.state import Proposal, State

BUSY = (12, 0.02)  # degrees of freedom, and their share of the rows, from which a curve's detail may be wander
CORRELATED = 3.0  # standard errors by which neighbouring residuals must agree, to suggest it
FEWEST_TIMES = (40, 0.5)  # distinct times that wander needs, and their share of the rows
SMALL_MAP = 500  # rows
LARGE_SUM = 700  # coefficients: a rough sum of terms needs more still, and its solves cost their cube
ROUGH = 15  # degrees of freedom from which a surface may be rough
WELL_KNOWN_ROWS_PER_DOF = 500  # with more, a surface is too well known for another penalty to move it by half the noise


def curves(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """The same rows from a supple start: with other jumps, or if the residuals still show a curve."""
    assert sample.only_input is not None
    held, noisy = state.smoother.true_jumps, (state.trusted & sample.unrepeated).nonzero()[0]
    wanted = jumps_of(sample, initial, state.trusted)
    if wanted.tolist() != held.tolist() or is_smooth(
        sample.only_input.take(noisy), state.residual.take(noisy), FAINT_PATTERN
    ):
        yield state.with_trust("curves", state.trust)._replace(jumps=wanted)
    if not len(held):
        return
    near = np.clip(np.searchsorted(sample.only_input, held)[:, None] + np.arange(-3, 3), 0, len(sample.y) - 1)
    low, high = state.fitted[near].min(axis=1, keepdims=True), state.fitted[near].max(axis=1, keepdims=True)
    on_face = np.abs(sample.y[near] - (low + high) / 2) < 0.4 * (high - low) - 2 * initial.step[near]
    if (on_face := on_face & ~state.excluded[near]).any():
        trust = np.maximum(state.trust, np.isin(np.arange(len(sample.y)), near[on_face]))
        yield state.with_trust("curves", trust)._replace(jumps=held[~on_face.any(axis=1)])


def wander(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Takes the detail of the curve, or what its residuals have in common, for noise that is correlated in time."""
    if state.wander is not None or not sample.may_wander:
        return
    (time, order), trusted = sample.clock, state.trusted
    if np.count_nonzero(time[1:] > time[:-1]) < max(FEWEST_TIMES[0], FEWEST_TIMES[1] * len(time)):
        return
    score = (state.residual / state.scale).take(order[trusted.take(order)])
    correlated = total(score[1:] * score[:-1]) * len(score) ** 0.5 > CORRELATED * total(score * score)
    if correlated or state.smoother.dof_along(sample.hints.time) > max(BUSY[0], BUSY[1] * len(score)):
        trust = state.trust
        if sample.only_input is not None:
            trust = np.maximum(
                trust, bare_rows(sample, trusted, state.excluded) & (np.abs(state.residual) < initial.label_range)
            )
        # Wander looks like a change in a season, so each such change must show itself again.
        terms = tuple(inputs for inputs in state.smoother.terms if len(inputs) == 1 or not sample.is_seasonal(inputs))
        yield state.with_trust("wander", trust)._replace(wanders=True, terms=terms)


def rougher(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Penalises a lower derivative, which suits a field that has detail at every scale.

    A small map has too few rows for its residuals to show that its two coordinates interact, so it gets that term too.
    """
    smoother, pair = state.smoother, tuple(sample.rulers)
    if smoother.order == 1 or smoother.tabular or smoother.hinted:
        return
    if len(smoother.parts) > 1 and len(smoother.coef) > LARGE_SUM:
        return
    is_map = len(sample.axes) == 2 and not sample.is_nominal.any() and len(smoother.terms) == 2
    if is_map and len(sample.y) < SMALL_MAP:
        yield state.with_trust("rougher", state.trust)._replace(order=smoother.order - 1, terms=(pair,))
    elif smoother.effective_dof() > max(ROUGH, len(sample.y) / WELL_KNOWN_ROWS_PER_DOF) * (smoother.order == 3):
        yield state.with_trust("rougher", state.trust)._replace(order=smoother.order - 1)
