"""The one refinement: expectation and maximisation, from any first guess at the honest rows to a fixed point."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust import misfit
from steadfit.core.robust.breaks import BESIDE_JUMP, jumps_of, kinks_of
from steadfit.core.robust.mixture import HONEST, JUNK_WIDTHS, Mixture
from steadfit.core.robust.noise import Noise
from steadfit.core.robust.regions import grid_for, telling_inputs
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.shapes import normal_shape
from steadfit.core.robust.start import Start
from steadfit.core.robust.state import ROWS_PER_PLACE, Proposal, State
from steadfit.core.robust.steps import fit_curve, learn_noise, precision, says_of, weigh_rows
from steadfit.core.robust.wander import Wander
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
    aside, rows, rulers = sample.aside(proposal.honest), len(sample.y), sample.rulers
    trust = proposal.trust * ~aside
    inputs = telling_inputs(sample.X, (trust < 0.5) & ~aside, rulers, [list(rulers)[a] for a in first.inputs])
    grid = grid_for(rulers, inputs, rows, ROWS_PER_PLACE)
    noise = Noise(float(np.sqrt(np.mean(first.rough**2))), (), sample.labels.floor)
    jumps = jumps_of(sample, first, trust > 0.5) if proposal.jumps is None else proposal.jumps
    kinks = kinks_of(sample, trust > 0.5, proposal.floors, jumps)
    floors = np.array([[value, LEAK * first.reach, 1.0] for value in proposal.floors]).reshape(-1, 3)
    unknown = np.zeros(2 * len(JUNK_WIDTHS)), np.zeros((0, 5)), floors, np.ones((grid.size, 2))
    return State(
        smoother=Smoother(sample.axes, sample.hints, first.reach, jumps, kinks, proposal.order),
        grid=grid,
        cell=grid.cells(sample.X),
        honest=proposal.honest,
        aside=aside,
        held=np.zeros(rows, np.bool_) if proposal.held is None else proposal.held & (trust < 0.5),
        belongs=np.array([trust, np.maximum(1 - trust - proposal.sheets.sum(axis=0), 0), *proposal.sheets]) * ~aside,
        level=proposal.level,
        noise=noise,
        scale=first.rough / sample.spread,
        mixture=Mixture(normal_shape(), *unknown, noise.level, sample.hints.side),
        fitted=np.zeros(rows),
        variance=np.zeros(rows),
        free=np.ones(rows),
        density=np.zeros((2, rows)),
        say=np.ones((grid.size, 2)),
    )


def _resolve(sample: Sample, state: State) -> None:
    """A curve with more waves than the first knots can show would pass for noise, and never get more."""
    kept = (state.trust > 0.5) & (sample.repeat < 0)
    while sample.line is not None and len(sample.axes) == 1 and not sample.hints.bandwidth.any():
        fit_curve(sample, state, 0)
        x, residual = sample.line[kept], (sample.y - state.fitted)[kept]
        if not misfit.is_smooth(x, residual, misfit.FAINTLY):
            return
        rough = np.sqrt(np.mean(misfit.roughness(x, residual) / state.scale[kept][1:-1] ** 2))
        state.scale = np.maximum(state.scale * min(rough, 1), sample.labels.floor)
        if not state.smoother.refine(float(sample.weight @ state.trust), precision(sample, state).sum()):
            return


def _start_terms(sample: Sample, state: State, proposal: Proposal, like: State | None) -> TermSearch:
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
    chosen = terms.first(np.where(trust > 0, sample.y, 0), sample.weight * trust)
    smoother.use_terms(chosen, float(sample.weight @ trust), precision(sample, state).sum(), cells)
    if proposal.wanders:
        fit_curve(sample, state, 0)
        time, order = sample.clock
        kept = trust[order] > 0.5
        state.wander = Wander.guess(time[kept], (sample.y - state.fitted)[order][kept], sample.labels.floor)
    else:
        _resolve(sample, state)
    return terms


def _protect(sample: Sample, state: State, first_guess: Array, belongs: Array, rounds: int) -> bool:
    """Keeps the first guess's trust in the first rounds. Returns whether the fit must go on for that."""
    if rounds >= (CAREFUL if sample.line is None else MOST_CAREFUL):
        return False
    kept = first_guess * ~state.aside
    if rounds >= CAREFUL and sample.line is not None:
        kept *= misfit.in_runs(sample.line, sample.y - state.fitted, kept > 0.5) * (state.trust > 0.5)
    kept = np.maximum(belongs[HONEST], kept)
    needed = rounds < CAREFUL or bool((kept - belongs[HONEST]).max() >= 0.5)
    belongs *= (1 - kept) / (1 - belongs[HONEST] + 1e-12)
    belongs[HONEST] = kept
    return needed


def _round(sample: Sample, state: State, proposal: Proposal, rounds: int) -> tuple[bool, bool]:
    """Returns whether all has settled, and whether the noise has."""
    settled = fit_curve(sample, state, STEPS[sample.line is None], ahead=True)
    calm = learn_noise(sample, state) < SETTLED[1]
    before, belongs = state.trust, weigh_rows(sample, state, rounds < proposal.narrow)
    if not proposal.wanders:
        settled &= not _protect(sample, state, proposal.trust, belongs, rounds)
    if (belongs[HONEST] > 0.5).any():
        state.belongs = belongs
    settled &= bool(np.abs(state.trust - before).mean() <= SETTLED[0]) and rounds >= max(CAREFUL, proposal.narrow)
    residual = sample.y - state.fitted
    if not proposal.wanders:
        state.say = says_of(state, residual / (state.scale * sample.spread))
        if sample.line is not None:
            state.extra = misfit.extra_weight(
                sample.line, residual, state.scale, (state.trust > 0.5) & (sample.repeat < 0)
            )
    return settled and calm and bool(np.max(state.extra) < MISSED), calm


def _change_terms(sample: Sample, state: State, terms: TermSearch, calm: bool) -> bool:
    if terms.patterns is None:
        return False
    residual = np.clip(sample.y - state.fitted, -4 * state.scale, 4 * state.scale)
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
    terms, smoother = _start_terms(sample, state, proposal, like), state.smoother
    turn = rounds = 0
    while True:
        settled, calm = _round(sample, state, proposal, rounds)
        turn, rounds = turn + 1, rounds + 1
        if _change_terms(sample, state, terms, calm):
            turn = 0
        elif not (turn < MOST_ROUNDS - 2 and smoother.reknot()) and (settled or turn >= MOST_ROUNDS):
            break
    if len(jumps := smoother.true_jumps) and not (kept := _needed(sample, state, jumps)).all():
        return refine(sample, first, proposal._replace(trust=state.trust, jumps=jumps[kept]))
    fit_curve(sample, state, 2 * (sample.line is not None))
    return state
