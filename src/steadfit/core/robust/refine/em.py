"""The one refinement: the EM algorithm, from any proposal to the nearest fixed point.

Each round fits the curve (`curve_step`), then the noise's scale (`noise_step`), and then the mixture, from which it
gets the rows' new responsibilities (`mixture_step`).
"""

from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.model.grid import informative_inputs
from steadfit.core.model.link import Response
from steadfit.core.model.mixture import FIRST_SECONDARY, HONEST, JUNK
from steadfit.core.model.noise import Noise
from steadfit.core.robust.refine import misfit
from steadfit.core.robust.refine.curve_step import fit_curve, known_part, working_residuals, working_rows
from steadfit.core.robust.refine.mixture_step import cell_weight_factors, weigh_rows
from steadfit.core.robust.refine.noise_step import learn_noise
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.breaks import BESIDE_JUMP, jumps_of, kinks_of
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import Proposal, State
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.smoother import Smoother
from steadfit.core.spline.terms import TermSearch

MAX_ROUNDS = 14  # since the terms last changed: more settle slow cases, and cost time in those that never settle
PENALTY_STEPS = (4, 2)  # updates of the penalty in a round: for one input, and for more, where each solve is costly
PROTECTED_ROUNDS = 2  # in which the proposal's rows keep their trust, until the fit is flexible enough to judge them
PROTECTED_RUN_ROUNDS = 7  # the same for runs of rows with similar residuals, as in a sharp feature not yet followed
TRUST_TOLERANCE, SCALE_TOLERANCE = 0.003, 0.08  # mean changes of the trust and of the log scale that count as converged
LEAK = 0.01  # of the labels' range: rows on a floor may be off by this much, as a turbine at rest draws a little power
STILL_MISSED = 5.0  # while any `State.misfit_weight` is above this, the fit has not converged
FIRST_MARGIN = (
    0.3  # in noise scales: how far inside a link's limits the first means lie. Less starts with wilder weights
)
LEAST_JUMP = 0.7  # in noise scales: a smaller jump is left to the smooth curve


def _first_predictor(
    sample: Sample, initial: InitialFit, response: Response, trust: Array, parent: State | None
) -> Array:
    """The parent's, if it has the same link. Else it is taken midway between the labels and the last fit."""
    if parent is not None and parent.response.link == response.link:
        return parent.predictor
    fitted = initial.pilot if parent is None else parent.fitted
    if response.link.is_identity:
        return fitted
    fitted = np.clip(fitted, *sample.labels.scaled(np.array(response.link.limits)))
    return response.spline(fitted + (sample.y - fitted) * trust / 2, FIRST_MARGIN * ranked(initial.scale))


def _first_state(sample: Sample, initial: InitialFit, proposal: Proposal, parent: State | None) -> State:
    excluded, rulers = sample.excluded(proposal.honest_values), sample.rulers
    responsibility = np.empty((FIRST_SECONDARY + len(proposal.secondaries), len(excluded)))
    responsibility[HONEST], responsibility[FIRST_SECONDARY:] = proposal.trust, proposal.secondaries
    responsibility[JUNK] = np.maximum(1 - proposal.trust - proposal.secondaries.sum(axis=0), 0)
    responsibility *= ~excluded
    trusted, rejected = responsibility[HONEST] > 0.5, responsibility[HONEST] < 0.5
    used = [[*rulers][a] for a in initial.inputs]
    grid, cell = sample.grid_along(informative_inputs(sample.X, rejected & ~excluded, rulers, used))
    jumps = jumps_of(sample, initial, trusted) if proposal.jumps is None else proposal.jumps
    kinks = kinks_of(sample, trusted, proposal.floors, jumps)
    response = proposal.response or (parent.response if parent else Response(sample.labels))
    predictor = _first_predictor(sample, initial, response, responsibility[HONEST], parent)
    spread = (
        initial.label_range
        if response.link.is_identity
        else max(ranked(predictor, 0.98) - ranked(predictor, 0.02), 1e-3)
    )
    state = State(
        smoother=Smoother(sample.axes, sample.hints, spread, jumps, kinks, proposal.order),
        response=response,
        predictor=predictor,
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
        variance=np.zeros(len(excluded)),
        plain_noise=proposal.plain_noise,
    )
    state.assign(responsibility)
    return state


def _add_knots_for_waves(sample: Sample, initial: InitialFit, state: State) -> None:
    """Along one input, adds knots while the residuals are smooth. Else waves finer than the knots pass for noise."""
    if sample.only_input is None or len(sample.axes) > 1 or state.smoother.hinted:
        return
    kept, smoother = (state.trusted & sample.unrepeated).nonzero()[0], state.smoother
    x = sample.only_input.take(kept)
    if not misfit.is_smooth(x, (sample.y - initial.pilot).take(kept), misfit.FAINT_PATTERN):
        return  # the stiff pilot follows the curve, so the first knots can too
    while True:
        smoother.load(sample.X, *working_rows(sample, state))
        smoother.tune(0)
        fitted = state.response.mean(smoother.rows(sample.X).times(smoother.coef) + known_part(sample, state))
        residual = (sample.y - fitted).take(kept)
        if not misfit.is_smooth(x, residual, misfit.FAINT_PATTERN):
            return
        rough = np.sqrt(np.mean(misfit.roughness(x, residual) / state.scale[kept][1:-1] ** 2))
        state.scale = np.maximum(state.scale * min(rough, 1), sample.labels.floor)
        if not smoother.refine(total(sample.weight * state.trust), total(working_rows(sample, state)[1])):
            return


def _start_terms(
    sample: Sample, initial: InitialFit, state: State, proposal: Proposal, parent: State | None
) -> TermSearch:
    """Gives the smoother its first terms. With several inputs, it starts from the `parent`'s terms and penalties."""
    smoother, several, trust = state.smoother, len(sample.axes) > 1, state.trust
    smoother.room = smoother.room if parent is None else parent.smoother.room
    if parent is not None and parent.response != state.response:  # its interactions may only have mimicked the link
        state.scale, parent = np.minimum(state.scale, parent.scale), None
    known = list(proposal.terms or (parent.smoother.terms if parent else ()))
    if parent is not None and several and np.array_equal(parent.smoother.jumps, smoother.jumps):
        state.scale = np.minimum(state.scale, parent.scale)
        if parent.smoother.order == proposal.order and not proposal.terms:
            smoother.resume(parent.smoother)
            state.refitter = parent.refitter.resumed()
    rows, precision_in_all = total(weight := sample.weight * trust), total(working_rows(sample, state)[1])
    if parent is not None and proposal.grows:  # the parent's residuals show more than those of the grown terms would
        smoother.grow(rows, precision_in_all)
        state.refitter.tune_afresh()
        known = sample.patterns.more_terms(smoother, *working_residuals(sample, parent), rows)
    terms = TermSearch(sample.axes, sample.patterns if several else None, known)
    smoother.use_terms(terms.first(sample.adjusted * (trust > 0), weight), rows, precision_in_all)
    _add_knots_for_waves(sample, initial, state)
    return terms


@loop
def _protect(proposed: Array, kept: Array, before: Array, responsibility: Array) -> tuple[float, float, float]:
    """Raises the trust of the `kept` rows to the `proposed` one, in place.

    Returns the largest such raise, the largest trust of any row, and the mean change of trust since `before`.
    """
    given = most = change = 0.0
    for i in range(len(proposed)):
        own = responsibility[HONEST, i]
        if kept[i] & (proposed[i] > own):
            for k in range(JUNK, len(responsibility)):
                responsibility[k, i] *= (1 - proposed[i]) / (1 - own + 1e-12)
            responsibility[HONEST, i], given = proposed[i], max(given, proposed[i] - own)
        most, change = max(most, responsibility[HONEST, i]), change + abs(responsibility[HONEST, i] - before[i])
    return given, most, change / len(proposed)


def _protected(sample: Sample, state: State, proposal: Proposal, proposed_rows: Array, rounds: int) -> Array:
    """Marks the rows that keep their proposed trust: at first all, and then runs of rows with similar residuals."""
    if rounds < PROTECTED_ROUNDS:
        return ~state.excluded
    kept = np.zeros(len(sample.y), np.bool_)
    if rounds < PROTECTED_RUN_ROUNDS and sample.only_input is not None:
        misfit.mark_runs(sample.only_input, state.residual, proposed_rows, kept)
    return kept & state.trusted


def _round(sample: Sample, state: State, proposal: Proposal, proposed_rows: Array, rounds: int) -> tuple[bool, bool]:
    """One round of EM. Returns whether everything has converged, and whether the noise's scale has."""
    settled = fit_curve(sample, state, PENALTY_STEPS[sample.only_input is None], ahead=True)
    scale_settled = learn_noise(sample, state) < SCALE_TOLERANCE
    responsibility = weigh_rows(sample, state, state.plain_noise or rounds < proposal.normal_rounds)
    kept = _protected(sample, state, proposal, proposed_rows, rounds)
    given, most, change = _protect(proposal.trust, kept, state.trust, responsibility)
    if most > 0.5:  # a round that would trust no row is not taken
        state.assign(responsibility)
    still = most <= 0.5 or change <= max(TRUST_TOLERANCE, 1 / len(kept))  # less than one row's trust is no change
    settled &= scale_settled and still and given < 0.5 and rounds >= max(PROTECTED_ROUNDS, proposal.normal_rounds)
    state.weight_factor = cell_weight_factors(sample, state)
    if sample.only_input is not None:
        extra = misfit.extra_weight(sample.only_input, state.residual, state.scale, state.trusted & sample.unrepeated)
        state.misfit_weight = sample.ones if extra is None else extra
        settled &= extra is None or bool(extra.max() < STILL_MISSED)
    return settled, scale_settled


def _change_terms(sample: Sample, state: State, terms: TermSearch, scale_settled: bool) -> bool:
    """Adds or drops the terms that the residuals call for. Returns whether there were any."""
    if terms.patterns is None or state.refitter.reused_inverse:
        return False
    (residual, weight), rows = working_residuals(sample, state), float(sample.weight @ state.trust)
    before = set(state.smoother.terms)
    changed = terms.change(state.smoother, residual, weight, rows, state.noise.level, scale_settled)
    if changed and not set(state.smoother.terms) < before:
        state.refitter.tune_afresh()
    return changed


def _decide_jumps(sample: Sample, state: State, jumps: Array) -> Array:
    """Marks the jumps to keep: those that stand out of the noise, and have trusted rows on both sides."""
    assert sample.only_input is not None
    enough = np.bincount(np.searchsorted(jumps, sample.only_input), state.trust, len(jumps) + 1) > BESIDE_JUMP / 2
    if not enough.all():
        return enough[1:] & enough[:-1]
    scale = state.scale / state.response.slope(state.predictor, sample.y)  # in the spline's units
    return np.abs(state.smoother.jump_sizes()) > LEAST_JUMP * np.interp(jumps, sample.only_input, scale)


def refine(sample: Sample, initial: InitialFit, proposal: Proposal, parent: State | None = None) -> State:
    """The fixed point that a proposal leads to. `parent` is the state that it was made from, and is not changed."""
    state = _first_state(sample, initial, proposal, parent)
    terms, smoother = _start_terms(sample, initial, state, proposal, parent), state.smoother
    turn = rounds = 0
    proposed_rows = state.trusted.nonzero()[0]
    while True:
        settled, scale_settled = _round(sample, state, proposal, proposed_rows, rounds)
        turn, rounds = turn + 1, rounds + 1
        may_reknot = turn < MAX_ROUNDS - 2 and state.refitter.is_tuning(smoother)
        if _change_terms(sample, state, terms, scale_settled):
            turn = 0
        elif not (may_reknot and smoother.reknot()) and (settled or turn >= MAX_ROUNDS):
            break
    if len(jumps := smoother.true_jumps):
        fit_curve(sample, state, 0)
        if not (kept := _decide_jumps(sample, state, jumps)).all():
            return refine(
                sample, initial, proposal._replace(trust=state.trust, jumps=jumps[kept], response=state.response)
            )
    fit_curve(sample, state, 2 * (sample.only_input is not None))
    return state
