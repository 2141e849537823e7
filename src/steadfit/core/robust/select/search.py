"""The search: refine the initial fit, then take each proposal that the comparison prefers, until none is left.

Two gates stand before a refinement, and both are there to save time: `_was_tried` and `_may_win`.
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.findings import Doubt
from steadfit.core.model.link import Response
from steadfit.core.robust.proposals import proposals_from
from steadfit.core.robust.proposals.links import named_link
from steadfit.core.robust.proposals.models import larger
from steadfit.core.robust.proposals.pieces import without_blocks, without_strays
from steadfit.core.robust.refine.em import refine
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select import priors
from steadfit.core.robust.select.comparison import MOVED, ScoreChange, compare, curve_distance, prior_terms
from steadfit.core.robust.select.doubts import close_call, kept_peak
from steadfit.core.robust.start.first_guess import initial_fit, updated_by_fit
from steadfit.core.robust.state import Proposal, State

MAX_REFINEMENTS = (24, 10)  # for one input and for more: more untangle more faults, and cost time where none help
COSTLY_SOLVE, MAX_CHARGE = 3e8, 3  # a refinement counts once more for so many multiplications a solve, up to 3 times
SAME_EDIT = 0.25  # of the rows that a proposal changes: if it differs from an earlier one in fewer, it is the same
MIN_OTHER_ROWS, MIN_OTHER_SHARE = 10, 0.1  # that must be left when the rows of repeated values are excluded
RUNAWAY = 2.0  # times the largest trusted label: no converged mean at a trusted row lies so high
MIN_SEARCH_ROWS = 6  # with fewer, nothing is proposed


class Trial(NamedTuple):
    """The record of a proposal that has been considered."""

    model: tuple[object, ...]  # from `_model_key`
    edit: Array  # from `edit_of`
    doubt: Doubt | None


def edit_of(state: State, trust: Array) -> Array:
    """Per row: 1 if `trust` takes in a row that the state rejects, -1 if it drops one that the state trusts, else 0."""
    return np.asarray((trust > 0.5).astype(np.int8) - state.trusted)


def _model_key(proposal: Proposal) -> tuple[object, ...]:
    """Proposals of the same rows are still different if these keys differ."""
    if proposal.drops_blocks:
        return ()
    jumps = None if proposal.jumps is None else len(proposal.jumps)
    curve = (
        jumps,
        proposal.order,
        proposal.grows,
        proposal.response and (proposal.response.link.name, proposal.response.cuts),
    )
    return curve, proposal.normal_rounds, proposal.plain_noise, len(proposal.is_flat), int(proposal.honest_values.sum())


def _may_win(sample: Sample, state: State, proposal: Proposal, prior: ScoreChange) -> bool:
    """Whether the terms that need a fit could make up for the `prior` terms. Their bound is generous, not proven."""
    if not ((proposal.trust > 0.5) & ~sample.excluded(proposal.honest_values)).any():
        return False
    edit = edit_of(state, proposal.trust)
    gained, lost = sample.mass @ (edit > 0), sample.mass @ (edit < 0)
    upper_bound = (priors.DETOUR_COST * gained + lost) * (gained > 0.1 * lost)
    return proposal.changes_noise or proposal.changes_curve or bool(prior.total + upper_bound > 0)


def _is_same_fixed_point(old: State, new: State) -> bool:
    same_model = old.is_flat == new.is_flat and (old.honest_values == new.honest_values).all()
    same_model &= old.response == new.response
    return bool(same_model and curve_distance(old, new).max() <= 0.5 and np.abs(old.trust - new.trust).mean() <= 0.01)


def _decide_diverged(sample: Sample, state: State) -> bool:
    """Whether Fisher scoring has run away under the log link. The comparison can miss that, as it caps each row."""
    if state.response.link.name != "log":
        return False
    highest_mean = sample.labels.centre + sample.labels.unit * state.fitted[state.trusted].max(initial=-np.inf)
    return bool(highest_mean > RUNAWAY * sample.given_y[state.trusted].max(initial=0))


def _first_honest_values(sample: Sample) -> Array:
    """Repeated values start as faults. If that leaves too few rows to fit, the commonest start as honest."""
    counts = np.bincount(sample.value_index + 1, minlength=len(sample.repeated_values) + 1)[1:]
    honest, fewest = np.zeros(len(counts), np.bool_), max(MIN_OTHER_ROWS, MIN_OTHER_SHARE * len(sample.y))
    while not honest.all() and np.count_nonzero(~sample.excluded(honest)) < fewest:
        honest[np.argmax(counts * ~honest)] = True
    return honest


class Search:
    """Making one refines the initial fit, and `run` tries the proposals. `state` is the best so far."""

    def __init__(self, sample: Sample) -> None:
        honest = _first_honest_values(sample)
        excluded, no_curves = sample.excluded(honest), np.zeros((0, len(sample.y)))
        self.sample, self.guess = sample, initial_fit(sample, excluded)
        self.trials: list[Trial] = []
        self.budget = MAX_REFINEMENTS[sample.only_input is None] * (len(sample.y) >= MIN_SEARCH_ROWS)
        initial = updated_by_fit(sample, self.guess, self.guess.pilot, self.guess.scale, self.guess.trusted, excluded)
        response = Response(sample.labels, named_link(sample))
        self._take(refine(sample, initial, Proposal(initial.trusted * 1.0, honest, no_curves, response=response)))

    def _take(self, state: State) -> None:
        scale = state.scale * self.sample.noise_factor
        self.state = state
        self.initial = updated_by_fit(self.sample, self.guess, state.fitted, scale, state.trusted, state.excluded)

    def _was_tried(self, proposal: Proposal, edit: Array) -> bool:
        model, slack = _model_key(proposal), SAME_EDIT * np.count_nonzero(edit)
        if self.state.smoother.has_grown and proposal.response != self.state.response:
            return any(trial.model[:1] == model[:1] for trial in self.trials)  # a second start from nothing is too dear
        return any(trial.model == model and np.count_nonzero(trial.edit != edit) <= slack for trial in self.trials)

    def _screened(self, proposal: Proposal, asked: Array) -> tuple[Proposal, ScoreChange, bool]:
        """The proposal without the strays and blocks that it would let in, its prior terms, and whether to refine it.

        It is not refined if that has undone most of the edit that it `asked` for.
        """
        known = self.sample, self.initial, self.state
        proposal = cleaned = proposal._replace(trust=without_strays(*known, proposal.trust))
        prior = prior_terms(*known, proposal.trust)
        if prior.cliffs < 0:
            kept = without_strays(*known, without_blocks(*known, proposal.trust))
            cleaned = proposal._replace(trust=kept, locked_out=self.state.locked_out | (proposal.trust - kept > 0.5))
        survives = (edit_of(self.state, cleaned.trust) == asked)[asked != 0]
        if not proposal.changes_curve and len(survives) and survives.mean() <= SAME_EDIT:
            return proposal, prior, False
        prior = prior if cleaned is proposal else prior_terms(*known, cleaned.trust)
        return cleaned, prior, _may_win(self.sample, self.state, cleaned, prior)

    def _move_to(self, new: State) -> None:
        """Forgets the trials that may now end differently, and records the way back as tried."""
        old = self.state
        moved, far = curve_distance(old, new) > MOVED, np.abs(new.trust - old.trust).mean() > SAME_EDIT
        self.trials = [
            trial
            for trial in self.trials
            if np.count_nonzero(trial.edit[moved]) <= 0.5 * np.count_nonzero(trial.edit) and (trial.doubt or not far)
        ]
        self.trials.append(Trial(_model_key(new.with_trust(old.trust)), edit_of(new, old.trust), None))
        self._take(new)

    def _try(self, proposal: Proposal) -> bool:
        """Refines a proposal, and moves to it if it scores better. Returns whether it did."""
        sample, old, asked = self.sample, self.state, edit_of(self.state, proposal.trust)
        if self._was_tried(proposal, asked):
            return False
        proposal, change, worth_refining = self._screened(proposal, asked)
        trust = proposal.trust
        if worth_refining:
            new = refine(sample, self.initial, proposal, old)
            size, width = new.smoother.basis.band_shape
            self.budget = max(self.budget - min(1 + int(size * width**2 / COSTLY_SOLVE), MAX_CHARGE), 0)
            change, trust = compare(sample, self.initial, old, new, proposal.changes_curve), new.trust
            if change.total > 0 and not _is_same_fixed_point(old, new) and not _decide_diverged(sample, new):
                self._move_to(new)
        if proposal.bridges_peak:  # the refinement may have climbed the peak again, so the proposed rows count
            doubt = kept_peak(sample, old, proposal.trust, change)
        else:
            doubt = close_call(sample, old, trust, change)
        self.trials.append(Trial(_model_key(proposal), asked, doubt))
        return self.state is not old

    def run(self) -> "Search":
        """After each win, the proposals start again from the new state."""
        while self.budget:
            if not any(self.budget and self._try(p) for p in proposals_from(self.sample, self.initial, self.state)):
                self.budget = 0
        for proposal in larger(self.sample, self.initial, self.state):  # the budget may have run out before its turn
            self._try(proposal)
        return self

    @property
    def doubts(self) -> list[Doubt]:
        return [trial.doubt for trial in self.trials if trial.doubt]
