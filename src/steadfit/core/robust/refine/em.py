"""The one refinement: expectation and maximisation, from any first guess at the honest rows to a fixed point."""

from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, total
from steadfit.core.logs.wander import Wander
from steadfit.core.model.grid import informative_inputs
from steadfit.core.model.mixture import FIRST_SECONDARY, HONEST, JUNK
from steadfit.core.model.noise import Noise
from steadfit.core.robust.refine import misfit
from steadfit.core.robust.refine.curve_step import fit_curve, precision
from steadfit.core.robust.refine.mixture_step import cell_weight_factors, weigh_rows
from steadfit.core.robust.refine.noise_step import learn_noise
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.breaks import BESIDE_JUMP, jumps_of, kinks_of
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import Proposal, State
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.smoother import Smoother
from steadfit.core.spline.terms import TermSearch

MOST_ROUNDS = 14  # since the terms last changed: more settle slow cases, and cost time in those that never settle
PENALTY_STEPS = (
    4,
    2,
)  # of the stiffness in each round, for one input and for more, where solving costs far more than a round
CAREFUL = 2  # rounds in which the first guess keeps its trust, until the fit is supple enough to judge it
MOST_CAREFUL = 7  # the same for runs of rows that the fit misses alike, as it does a sharp feature
EM_TOLERANCE = (0.003, 0.08)  # the mean changes of trust and of the log noise that are too small to go on for
LEAK = 0.01  # of the labels' spread: a floor may leak this much, as a turbine at rest draws a little power
MISSED = 5.0  # a row's extra weight from which a feature counts as still missed
LEAST_JUMP = (0.7, 3.0)  # in noise scales, and in the wander's size: a smaller jump is left to the curve
TREND_CELLS = 8  # a trend starts with these beside wander or seasons: a supple one would leave them nothing


def _first_state(sample: Sample, initial: InitialFit, proposal: Proposal) -> State:
    excluded, rulers = sample.excluded(proposal.honest_values), sample.rulers
    responsibility = np.empty((FIRST_SECONDARY + len(proposal.secondaries), len(excluded)))
    responsibility[HONEST], responsibility[FIRST_SECONDARY:] = proposal.trust, proposal.secondaries
    responsibility[JUNK] = np.maximum(
        1 - proposal.trust - (proposal.secondaries.sum(axis=0) if proposal.is_flat else 0), 0
    )
    responsibility *= ~excluded
    trusted, rejected = responsibility[HONEST] > 0.5, responsibility[HONEST] < 0.5
    grid, cell = sample.grid_along(
        informative_inputs(sample.X, rejected & ~excluded, rulers, [[*rulers][a] for a in initial.inputs])
    )
    jumps = jumps_of(sample, initial, trusted) if proposal.jumps is None else proposal.jumps
    kinks = kinks_of(sample, trusted, proposal.floors, jumps)
    state = State(
        smoother=Smoother(sample.axes, sample.hints, initial.label_range, jumps, kinks, proposal.order),
        grid=grid,
        cell=cell,
        grid_shape=np.array(grid.shape),
        honest_values=proposal.honest_values,
        excluded=excluded,
        locked_out=np.zeros(len(excluded), np.bool_) if proposal.locked_out is None else proposal.locked_out & rejected,
        is_flat=proposal.is_flat,
        floors=np.array([[value, LEAK * initial.label_range, 1.0] for value in proposal.floors]).reshape(-1, 3),
        noise=Noise(sqrt(total(initial.scale**2) / len(excluded)), (), sample.labels.floor),
        scale=initial.scale / sample.noise_factor,
        weight_factor=np.ones((grid.size, 2)),
        misfit_weight=sample.ones,
    )
    state.assign(responsibility)
    return state


def _resolve(sample: Sample, initial: InitialFit, state: State) -> None:
    """A curve with more waves than the first knots can show would pass for noise, and never get more."""
    if sample.only_input is None or len(sample.axes) > 1 or state.smoother.hinted:
        return
    kept, smoother = (state.trusted & sample.unrepeated).nonzero()[0], state.smoother
    x = sample.only_input.take(kept)
    if not misfit.is_smooth(x, (sample.y - initial.pilot).take(kept), misfit.FAINT_PATTERN):
        return  # what the stiff pilot can follow, the first knots can
    while True:
        smoother.load(sample.X, sample.y, precision(sample, state))
        smoother.tune(0)
        residual = (sample.y - smoother.rows(sample.X).times(smoother.coef)).take(kept)
        if not misfit.is_smooth(x, residual, misfit.FAINT_PATTERN):
            return
        rough = np.sqrt(np.mean(misfit.roughness(x, residual) / state.scale[kept][1:-1] ** 2))
        state.scale = np.maximum(state.scale * min(rough, 1), sample.labels.floor)
        if not smoother.refine(total(sample.weight * state.trust), total(precision(sample, state))):
            return


def _start_terms(
    sample: Sample, initial: InitialFit, state: State, proposal: Proposal, like: State | None
) -> TermSearch:
    """With several inputs, the fit goes on from the terms and the stiffness of `like`."""
    smoother, several, trust = state.smoother, len(sample.axes) > 1, state.trust
    terms = TermSearch(
        sample.axes, sample.patterns if several else None, list(proposal.terms or (like.smoother.terms if like else ()))
    )
    if like is not None and several and np.array_equal(like.smoother.jumps, smoother.jumps):
        state.scale = np.minimum(state.scale, like.scale)
        if (like.smoother.order, like.wander is not None) == (proposal.order, proposal.wanders) and not proposal.terms:
            smoother.resume(like.smoother)
    cells = TREND_CELLS if proposal.wanders else max(sample.cycles / 2, TREND_CELLS) if sample.periods else np.inf
    chosen = terms.first(sample.y * (trust > 0), weight := sample.weight * trust)
    smoother.use_terms(chosen, total(weight), total(precision(sample, state)), cells)
    if proposal.wanders:
        fit_curve(sample, state, 0)
        time, order = sample.clock
        kept = trust[order] > 0.5
        state.wander = Wander.guess(time[kept], state.residual[order][kept], sample.labels.floor)
    else:
        _resolve(sample, initial, state)
    return terms


@loop
def _protect(guess: Array, kept: Array, before: Array, responsibility: Array) -> tuple[float, float, float]:
    """The `kept` rows stay trusted as far as the first guess had them.

    Returns the most trust that this gave a row, the most that any has, and its mean change.
    """
    given = most = change = 0.0
    for i in range(len(guess)):
        own = responsibility[HONEST, i]
        if kept[i] & (guess[i] > own):
            for k in range(JUNK, len(responsibility)):
                responsibility[k, i] *= (1 - guess[i]) / (1 - own + 1e-12)
            responsibility[HONEST, i], given = guess[i], max(given, guess[i] - own)
        most, change = max(most, responsibility[HONEST, i]), change + abs(responsibility[HONEST, i] - before[i])
    return given, most, change / len(guess)


def _protected(sample: Sample, state: State, proposal: Proposal, guessed: Array, rounds: int) -> Array:
    """The rows that keep the first guess's trust: at first all, and then those that the fit misses alike."""
    if rounds < CAREFUL and not proposal.wanders:
        return ~state.excluded
    kept = np.zeros(len(sample.y), np.bool_)
    if rounds < MOST_CAREFUL and sample.only_input is not None and not proposal.wanders:
        misfit.mark_runs(sample.only_input, state.residual, guessed, kept)
    return kept & state.trusted


def _round(sample: Sample, state: State, proposal: Proposal, guessed: Array, rounds: int) -> tuple[bool, bool]:
    """Returns whether all has settled, and whether the noise has."""
    settled = fit_curve(sample, state, PENALTY_STEPS[sample.only_input is None], ahead=True)
    calm = learn_noise(sample, state) < EM_TOLERANCE[1]
    responsibility = weigh_rows(sample, state, rounds < proposal.normal_rounds)
    kept = _protected(sample, state, proposal, guessed, rounds)
    given, most, change = _protect(proposal.trust, kept, state.trust, responsibility)
    if most > 0.5:
        state.assign(responsibility)
    still = most <= 0.5 or change <= max(EM_TOLERANCE[0], 1 / len(kept))  # less than one row's trust is no change
    settled &= calm and still and given < 0.5 and rounds >= max(CAREFUL, proposal.normal_rounds)
    if not proposal.wanders:
        state.weight_factor = cell_weight_factors(sample, state)
        if sample.only_input is not None:
            misfit_weight = misfit.extra_weight(
                sample.only_input, state.residual, state.scale, state.trusted & sample.unrepeated
            )
            state.misfit_weight = sample.ones if misfit_weight is None else misfit_weight
            settled &= misfit_weight is None or bool(misfit_weight.max() < MISSED)
    return settled, calm


def _change_terms(sample: Sample, state: State, terms: TermSearch, calm: bool) -> bool:
    if terms.patterns is None:
        return False
    residual = np.clip(state.residual, -4 * state.scale, 4 * state.scale)
    rows = float(sample.weight @ state.trust)
    return terms.change(state.smoother, residual, precision(sample, state), rows, state.noise.level, calm)


def _needed(sample: Sample, state: State, jumps: Array) -> Array:
    """Marks the jumps that stand out of the noise, and have rows on both sides to hold the curve there."""
    assert sample.only_input is not None
    fit_curve(sample, state, 0)
    enough = np.bincount(np.searchsorted(jumps, sample.only_input), state.trust, len(jumps) + 1) > BESIDE_JUMP / 2
    if not enough.all():
        return enough[1:] & enough[:-1]
    noise = np.interp(jumps, sample.only_input, state.scale)
    wander = 0.0 if state.wander is None else np.sqrt(state.wander.size) * noise / state.noise.level
    return np.abs(state.smoother.jump_sizes()) > np.maximum(LEAST_JUMP[0] * noise, LEAST_JUMP[1] * wander)


def refine(sample: Sample, initial: InitialFit, proposal: Proposal, like: State | None = None) -> State:
    """`like` is the state that the proposal was made from."""
    state = _first_state(sample, initial, proposal)
    terms, smoother = _start_terms(sample, initial, state, proposal, like), state.smoother
    turn = rounds = 0
    guessed = state.trusted.nonzero()[0]
    while True:
        settled, calm = _round(sample, state, proposal, guessed, rounds)
        turn, rounds = turn + 1, rounds + 1
        if _change_terms(sample, state, terms, calm):
            turn = 0
        elif not (turn < MOST_ROUNDS - 2 and smoother.reknot()) and (settled or turn >= MOST_ROUNDS):
            break
    if len(jumps := smoother.true_jumps) and not (kept := _needed(sample, state, jumps)).all():
        return refine(sample, initial, proposal._replace(trust=state.trust, jumps=jumps[kept]))
    fit_curve(sample, state, 2 * (sample.only_input is not None))
    return state
