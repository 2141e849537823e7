"""Proposals about labels that repeat."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.mixture import REACHED
from steadfit.core.robust.proposals.places import CONTENDER, largest
from steadfit.core.robust.refine.em import LEAK
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.comparison import LOCAL
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import Proposal, State

PLAUSIBLE = 3.5  # in noise scales: a repeated value that stays so near the curve may be a favourite round number
NEARS = (3.5, 0.06)  # in standard errors, and in shares of the labels' spread: how near a curve comes to its floor
TOUCHED = (0.3, 0.01)  # noise reaches a floor if, within so many scales of it, lies so great a share of the rows
ALONE = 0.85  # of the rows of a cell: a repeated value with more has the place to itself
BEYOND = 0.01  # of the trusted rows: if more of a series lie clearly beyond a value, it is no floor
HEAP = 0.08  # of the rows: a rarer value is tried as a round number before it is tried as a floor


def _is_floor(sample: Sample, initial: InitialFit, state: State, rows: Array, alone: Array) -> bool:
    """Whether the curve stays on one side of these rows' value, and either it or its noise reaches that."""
    value, trusted = sample.y[rows][0], state.trusted
    weight, large = sample.weight * trusted, sample.mass @ rows > LOCAL / 2
    side = 1 if weight @ np.sign(state.fitted - value) >= 0 else -1
    error = np.minimum(NEARS[0] * np.sqrt(state.variance), 3 * NEARS[1] * initial.label_range)
    crossed = weight * (side * (value - state.fitted) > error + 0.3 * state.scale + 0.005 * initial.label_range)
    present = state.local_share(rows, rows | trusted) > CONTENDER / 2
    own = sample.weight @ rows
    if crossed @ ~present > 0.002 * weight.sum() + 0.1 * large * own or crossed.sum() > 0.3 * own:
        return False
    beyond = weight @ (side * (value - sample.y) > 0.3 * state.scale + LEAK * initial.label_range)
    if (sample.periods or state.wander is not None) and beyond > BEYOND * weight.sum():
        return False
    beside = trusted & (state.local_share(rows, rows | trusted, 0) > 0)
    near = side * (sample.y - value) < TOUCHED[0] * state.scale + 1.1 * sample.labels.step
    if (rows & ~alone).sum() > 0.5 * rows.sum():
        return bool((near & beside).sum() >= TOUCHED[1] * beside.sum() + 1)
    rim = np.flatnonzero(alone)
    if sample.only_input is None:
        rim = rim[np.argsort(state.variance[rim], kind="stable")[: max(3, len(rim) // 20)]]
    else:
        both = np.flatnonzero(rows | trusted)
        turns = np.flatnonzero(rows[both][1:] != rows[both][:-1])
        rim = np.where(rows[both[turns]], both[turns], both[turns + 1])
    return bool(
        large
        or (len(rim) and ranked((np.abs(state.fitted - value) - error)[rim], 0.6) < NEARS[1] * initial.label_range)
    )


def repeats(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Values that repeat may be honest: round numbers, or a floor or ceiling that the curve or its noise reaches."""
    if np.count_nonzero(state.honest_values) == len(state.honest_values):
        return
    which, usable = sample.value_index + 1, ~sample.barred
    distance = np.abs(state.residual) / state.scale
    plausible, company = distance < PLAUSIBLE, state.local_share(state.trust, usable, 0) > 1 - ALONE
    counts = np.bincount(which, usable)[1:]
    likely = ~state.honest_values & (np.bincount(which, usable & plausible & company)[1:] > 0.85 * counts)
    common = counts > HEAP * len(which)

    def heaps(among: Array) -> Iterator[Proposal]:
        if (chosen := likely & among).any():
            trust = state.trust + np.append(False, chosen)[which] * plausible
            yield state.with_trust("repeats", trust)._replace(honest_values=state.honest_values | chosen)

    yield from heaps(~common)
    for rows in largest(which * (usable & state.excluded), 0.01 * len(which)):
        share = state.local_share(rows, rows | state.trusted, 0)
        if _is_floor(sample, initial, state, rows, alone := rows & (share > ALONE)):
            far = np.abs(sample.y[rows][0] - state.fitted) > PLAUSIBLE * state.scale
            enough = CONTENDER if sample.mass @ far < LOCAL / 2 else 0.5
            under = far & (state.local_share(rows, usable) > enough)
            side = np.sign(state.trust @ np.sign(state.fitted - sample.y[rows][0]))
            under |= far & (side * (sample.y[rows][0] - state.fitted) > 0)
            trust = np.where(rows, alone | (distance < REACHED) | under, state.trust * ~under)
            proposal = state.with_trust("repeats", trust)
            honest = state.honest_values | (np.arange(len(state.honest_values)) == sample.value_index[rows][0])
            yield proposal._replace(honest_values=honest, floors=(*proposal.floors, sample.y[rows][0]))
    yield from heaps(common)
