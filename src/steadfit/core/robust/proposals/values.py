"""Proposals about labels that repeat too often for chance. They start as faults, and may be proposed as honest."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.mixture import REACHED
from steadfit.core.robust.proposals.regions import CONTENDER, largest
from steadfit.core.robust.refine.em import LEAK
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select import priors
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import Proposal, State

# Looser limits here accept more real floors, and more stuck values as floors.
PLAUSIBLE = 3.5  # in noise scales: a repeated value that stays so near the curve may be a favourite round number
FLOOR_ERRORS, FLOOR_GAP = 3.5, 0.06  # a curve reaches a floor within these standard errors plus this share of its range
TOUCH_DISTANCE, TOUCH_SHARE = 0.3, 0.01  # noise reaches a floor if this share of the rows lies within so many scales
ALONE = 0.85  # of the rows of a cell: a repeated value with more has the cell to itself
BEYOND = 0.01  # of the trusted rows: if more of a series lie clearly beyond a value, it is no floor
COMMON_VALUE = 0.08  # of the rows: a commoner value is tried as a floor first, and a rarer one as a round number
LARGE_SHARE = priors.MAX_DETOUR_SHARE / 2  # of the rows: a value with more may be a floor far from the present curve


def _decide_floor(sample: Sample, initial: InitialFit, state: State, rows: Array, alone: Array) -> bool:
    """Whether the value of these `rows` is a floor or a ceiling. Those marked `alone` have their cells to themselves.

    It is one if the curve stays on one side of it, and either the curve or its noise reaches it. This gate decides most
    floors: a point mass has no likelihood to compare, and trusting more rows seldom loses on the prior terms.
    """
    value, trusted, label_range = sample.y[rows][0], state.trusted, initial.label_range
    weight, own, large = sample.weight * trusted, sample.weight @ rows, sample.mass @ rows > LARGE_SHARE
    side = 1 if weight @ np.sign(state.fitted - value) >= 0 else -1
    error = np.minimum(FLOOR_ERRORS * np.sqrt(state.variance), 3 * FLOOR_GAP * label_range)
    crossed = weight * (side * (value - state.fitted) > error + 0.3 * state.scale + 0.005 * label_range)
    present = state.local_share(rows, rows | trusted) > CONTENDER / 2
    if crossed @ ~present > 0.002 * weight.sum() + 0.1 * large * own or crossed.sum() > 0.3 * own:
        return False
    beyond = weight @ (side * (value - sample.y) > 0.3 * state.scale + LEAK * label_range)
    if np.ndim(sample.offset) and beyond > BEYOND * weight.sum():
        return False
    if (rows & ~alone).sum() > 0.5 * rows.sum():  # it lies among other rows, so their noise must reach it
        beside = trusted & (state.local_share(rows, rows | trusted, 0) > 0)
        near = side * (sample.y - value) < TOUCH_DISTANCE * state.scale + 1.1 * sample.labels.step
        return bool((near & beside).sum() >= TOUCH_SHARE * beside.sum() + 1)
    if sample.only_input is None:  # it has regions of its own, so the curve must meet it at their edge
        edge = np.flatnonzero(alone)
        edge = edge[np.argsort(state.variance[edge], kind="stable")[: max(3, len(edge) // 20)]]
    else:
        both = np.flatnonzero(rows | trusted)
        turns = np.flatnonzero(rows[both][1:] != rows[both][:-1])
        edge = np.where(rows[both[turns]], both[turns], both[turns + 1])
    gap = (np.abs(state.fitted - value) - error)[edge]
    return bool(large or (len(gap) and ranked(gap, 0.6) < FLOOR_GAP * label_range))


def _as_floor(sample: Sample, state: State, rows: Array, alone: Array) -> Proposal:
    """Trusts the `rows` of a floor where the curve may lie on it, in the place of any others there."""
    value, index = sample.y[rows][0], sample.value_index[rows][0]
    far = np.abs(value - state.fitted) > PLAUSIBLE * state.scale
    common_here = state.local_share(rows, ~sample.barred) > (CONTENDER if sample.mass @ far < LARGE_SHARE else 0.5)
    crossed = np.sign(state.trust @ np.sign(state.fitted - value)) * (value - state.fitted) > 0
    replaced, reached = far & (common_here | crossed), np.abs(state.residual) / state.scale < REACHED
    proposal = state.with_trust(np.where(rows, alone | reached | replaced, state.trust * ~replaced))
    honest_values = state.honest_values | (np.arange(len(state.honest_values)) == index)
    return proposal._replace(honest_values=honest_values, floors=(*proposal.floors, value))


def repeats(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Takes repeated values for round numbers within the noise, or for a floor or a ceiling."""
    if state.honest_values.all():
        return
    which, usable = sample.value_index + 1, ~sample.barred
    plausible = np.abs(state.residual) / state.scale < PLAUSIBLE
    among_others = state.local_share(state.trust, usable, 0) > 1 - ALONE
    counts = np.bincount(which, usable)[1:]
    in_noise = ~state.honest_values & (np.bincount(which, usable & plausible & among_others)[1:] > 0.85 * counts)
    common = counts > COMMON_VALUE * len(which)

    def as_round_numbers(chosen: Array) -> Iterator[Proposal]:
        if chosen.any():
            trust = state.trust + np.append(False, chosen)[which] * plausible
            yield state.with_trust(trust)._replace(honest_values=state.honest_values | chosen)

    yield from as_round_numbers(in_noise & ~common)
    for rows in largest(which * (usable & state.excluded), 0.01 * len(which)):
        alone = rows & (state.local_share(rows, rows | state.trusted, 0) > ALONE)
        if _decide_floor(sample, initial, state, rows, alone):
            yield _as_floor(sample, state, rows, alone)
    yield from as_round_numbers(in_noise & common)
