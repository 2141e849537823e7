"""The one refinement: expectation and maximisation, from any first guess at the honest rows to a fixed point."""

from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, total
from steadfit.core.logs.wander import Wander
from steadfit.core.model.grid import telling_inputs
from steadfit.core.model.mixture import FIRST_SHEET, HONEST, JUNK
from steadfit.core.model.noise import Noise
from steadfit.core.robust.refine import misfit
from steadfit.core.robust.refine.curve_step import fit_curve, precision
from steadfit.core.robust.refine.mixture_step import says_of, weigh_rows
from steadfit.core.robust.refine.noise_step import learn_noise
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.breaks import BESIDE_JUMP, jumps_of, kinks_of
from steadfit.core.robust.start.first_guess import Start
from steadfit.core.robust.state import Proposal, State
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.smoother import Smoother
from steadfit.core.spline.terms import TermSearch

MOST_ROUNDS = 14  # since the terms last changed: more settle slow cases, and cost time in those that never settle
STEPS = (4, 2)  # of the stiffness in each round, for one input and for more, where solving costs far more than a round
CAREFUL = 2  # rounds in which the first guess keeps its trust, until the fit is supple enough to judge it
MOST_CAREFUL = 7  # the same for runs of rows that the fit misses alike, as it does a sharp feature
SETTLED = (0.003, 0.08)  # the mean changes of trust and of the log noise that are too small to go on for
LEAK = 0.01  # of the labels' spread: a floor may leak this much, as a turbine at rest draws a little power
MISSED = 5.0  # a row's extra weight from which a feature counts as still missed
LEAST_JUMP = (0.7, 3.0)  # in noise scales, and in the wander's size: a smaller jump is left to the curve
TREND_CELLS = 8  # a trend starts with these beside wander or seasons: a supple one would leave them nothing


def _first_state(sample: Sample, first: Start, proposal: Proposal) -> State:
    aside, rulers = sample.aside(proposal.honest), sample.rulers
    belongs = np.empty((FIRST_SHEET + len(proposal.sheets), len(aside)))
    belongs[HONEST], belongs[FIRST_SHEET:] = proposal.trust, proposal.sheets
    belongs[JUNK] = np.maximum(1 - proposal.trust - (proposal.sheets.sum(axis=0) if proposal.level else 0), 0)
    belongs *= ~aside
    trusted, rejected = belongs[HONEST] > 0.5, belongs[HONEST] < 0.5
    grid, cell = sample.places(
        telling_inputs(sample.X, rejected & ~aside, rulers, [[*rulers][a] for a in first.inputs])
    )
    jumps = jumps_of(sample, first, trusted) if proposal.jumps is None else proposal.jumps
    kinks = kinks_of(sample, trusted, proposal.floors, jumps)
    state = State(
        smoother=Smoother(sample.axes, sample.hints, first.reach, jumps, kinks, proposal.order),
        grid=grid,
        cell=cell,
        shape=np.array(grid.shape),
        honest=proposal.honest,
        aside=aside,
        held=np.zeros(len(aside), np.bool_) if proposal.held is None else proposal.held & rejected,
        level=proposal.level,
        floors=np.array([[value, LEAK * first.reach, 1.0] for value in proposal.floors]).reshape(-1, 3),
        noise=Noise(sqrt(total(first.rough**2) / len(aside)), (), sample.labels.floor),
        scale=first.rough / sample.spread,
        say=np.ones((grid.size, 2)),
        extra=sample.ones,
    )
    state.assign(belongs)
    return state


def _resolve(sample: Sample, first: Start, state: State) -> None:
    """A curve with more waves than the first knots can show would pass for noise, and never get more."""
    if sample.line is None or len(sample.axes) > 1 or state.smoother.hinted:
        return
    kept, smoother = (state.trusted & sample.unique).nonzero()[0], state.smoother
    x = sample.line.take(kept)
    if not misfit.is_smooth(x, (sample.y - first.pilot).take(kept), misfit.FAINTLY):
        return  # what the stiff pilot can follow, the first knots can
    while True:
        smoother.load(sample.X, sample.y, precision(sample, state))
        smoother.tune(0)
        residual = (sample.y - smoother.rows(sample.X).times(smoother.coef)).take(kept)
        if not misfit.is_smooth(x, residual, misfit.FAINTLY):
            return
        rough = np.sqrt(np.mean(misfit.roughness(x, residual) / state.scale[kept][1:-1] ** 2))
        state.scale = np.maximum(state.scale * min(rough, 1), sample.labels.floor)
        if not smoother.refine(total(sample.weight * state.trust), total(precision(sample, state))):
            return


def _start_terms(sample: Sample, first: Start, state: State, proposal: Proposal, like: State | None) -> TermSearch:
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
        _resolve(sample, first, state)
    return terms


@loop
def _protect(guess: Array, kept: Array, before: Array, belongs: Array) -> tuple[float, float, float]:
    """The `kept` rows stay trusted as far as the first guess had them.

    Returns the most trust that this gave a row, the most that any has, and its mean change.
    """
    given = most = change = 0.0
    for i in range(len(guess)):
        own = belongs[HONEST, i]
        if kept[i] & (guess[i] > own):
            for k in range(JUNK, len(belongs)):
                belongs[k, i] *= (1 - guess[i]) / (1 - own + 1e-12)
            belongs[HONEST, i], given = guess[i], max(given, guess[i] - own)
        most, change = max(most, belongs[HONEST, i]), change + abs(belongs[HONEST, i] - before[i])
    return given, most, change / len(guess)


def _protected(sample: Sample, state: State, proposal: Proposal, guessed: Array, rounds: int) -> Array:
    """The rows that keep the first guess's trust: at first all, and then those that the fit misses alike."""
    if rounds < CAREFUL and not proposal.wanders:
        return ~state.aside
    kept = np.zeros(len(sample.y), np.bool_)
    if rounds < MOST_CAREFUL and sample.line is not None and not proposal.wanders:
        misfit.mark_runs(sample.line, state.residual, guessed, kept)
    return kept & state.trusted


def _round(sample: Sample, state: State, proposal: Proposal, guessed: Array, rounds: int) -> tuple[bool, bool]:
    """Returns whether all has settled, and whether the noise has."""
    settled = fit_curve(sample, state, STEPS[sample.line is None], ahead=True)
    calm = learn_noise(sample, state) < SETTLED[1]
    belongs = weigh_rows(sample, state, rounds < proposal.narrow)
    kept = _protected(sample, state, proposal, guessed, rounds)
    given, most, change = _protect(proposal.trust, kept, state.trust, belongs)
    if most > 0.5:
        state.assign(belongs)
    still = most <= 0.5 or change <= max(SETTLED[0], 1 / len(kept))  # less than one row's trust is no change
    settled &= calm and still and given < 0.5 and rounds >= max(CAREFUL, proposal.narrow)
    if not proposal.wanders:
        state.say = says_of(sample, state)
        if sample.line is not None:
            extra = misfit.extra_weight(sample.line, state.residual, state.scale, state.trusted & sample.unique)
            state.extra = sample.ones if extra is None else extra
            settled &= extra is None or bool(extra.max() < MISSED)
    return settled, calm


def _change_terms(sample: Sample, state: State, terms: TermSearch, calm: bool) -> bool:
    if terms.patterns is None:
        return False
    residual = np.clip(state.residual, -4 * state.scale, 4 * state.scale)
    rows = float(sample.weight @ state.trust)
    return terms.change(state.smoother, residual, precision(sample, state), rows, state.noise.level, calm)


def _needed(sample: Sample, state: State, jumps: Array) -> Array:
    """Marks the jumps that stand out of the noise, and have rows on both sides to hold the curve there."""
    assert sample.line is not None
    fit_curve(sample, state, 0)
    enough = np.bincount(np.searchsorted(jumps, sample.line), state.trust, len(jumps) + 1) > BESIDE_JUMP / 2
    if not enough.all():
        return enough[1:] & enough[:-1]
    noise = np.interp(jumps, sample.line, state.scale)
    wander = 0.0 if state.wander is None else np.sqrt(state.wander.size) * noise / state.noise.level
    return np.abs(state.smoother.jump_sizes()) > np.maximum(LEAST_JUMP[0] * noise, LEAST_JUMP[1] * wander)


def refine(sample: Sample, first: Start, proposal: Proposal, like: State | None = None) -> State:
    """`like` is the state that the proposal was made from."""
    state = _first_state(sample, first, proposal)
    terms, smoother = _start_terms(sample, first, state, proposal, like), state.smoother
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
        return refine(sample, first, proposal._replace(trust=state.trust, jumps=jumps[kept]))
    fit_curve(sample, state, 2 * (sample.line is not None))
    return state
