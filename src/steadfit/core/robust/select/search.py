"""The search: refine the start, then take each proposal that the comparison prefers, until none is left."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.proposals import proposals_from
from steadfit.core.robust.proposals.pieces import tidied, without_strays
from steadfit.core.robust.refine.em import refine
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.comparison import DETOUR, ScoreChange, compare, curve_distance, prior_terms
from steadfit.core.robust.select.doubts import Doubt, close_call, doubt_at
from steadfit.core.robust.start.first_guess import initial_fit, updated_by_fit
from steadfit.core.robust.state import Proposal, State

MOST_REFINEMENTS = (24, 10)  # for one input and for more: more untangle more faults, and cost time where none help
COSTLY = (3e8, 3)  # a refinement counts once more for each so many products in a solve, up to so many times
SAME = 0.25  # of the rows that a proposal changes: one that differs from an earlier one in fewer is not tried
FEWEST_OTHERS = (10, 0.1)  # rows, and their share, that must be left when repeated values are set aside
FEWEST_ROWS = 6  # with fewer, nothing is proposed
MOVED = 3.0  # in noise scales: where the curve has moved so far, earlier proposals may be made again
OTHER_CURVE = ("curves", "wander", "rougher")  # proposals that are about the curve, and so bear on every row
BY_LIKELIHOOD = ("shortcuts", "branches", "core", "sheet", *OTHER_CURVE)  # those that may win though the prior loses


class Trial(NamedTuple):
    """A proposal that has been weighed."""

    model: tuple[object, ...]  # what it has besides its rows
    edit: Array  # per row: 1 where it adds trust, and -1 where it takes it away
    doubt: Doubt | None


def _model(proposal: Proposal) -> tuple[object, ...]:
    if proposal.name in ("stretches", "wander"):  # these are not undone by another proposal of the same rows
        return (proposal.name,)
    jumps = None if proposal.jumps is None else len(proposal.jumps)
    return jumps, proposal.normal_rounds, len(proposal.is_flat), int(proposal.honest_values.sum()), proposal.order


def edit_of(state: State, trust: Array) -> Array:
    """Per row: 1 where `trust` adds to that of the state, and -1 where it takes away."""
    return np.asarray((trust > 0.5).astype(np.int8) - state.trusted)


def _upper_bound(sample: Sample, proposal: Proposal, edit: Array) -> float:
    """The most that the terms which need a fit can bring."""
    gained, lost = sample.mass @ (edit > 0), sample.mass @ (edit < 0)
    return np.inf if proposal.name in BY_LIKELIHOOD else (DETOUR * gained + lost) * (gained > 0.1 * lost)


def _differs(old: State, new: State) -> bool:
    """Whether the proposal has led to another fixed point at all."""
    same_model = old.is_flat == new.is_flat and (old.honest_values == new.honest_values).all()
    return bool(not same_model or curve_distance(old, new).max() > 0.5 or np.abs(old.trust - new.trust).mean() > 0.01)


class Search:
    def __init__(self, sample: Sample) -> None:
        counts = np.bincount(sample.value_index + 1, minlength=len(sample.repeated_values) + 1)[1:]
        honest, fewest = np.zeros(len(counts), np.bool_), max(FEWEST_OTHERS[0], FEWEST_OTHERS[1] * len(sample.y))
        while not honest.all() and np.count_nonzero(~sample.excluded(honest)) < fewest:
            honest[np.argmax(counts * ~honest)] = True
        excluded = sample.excluded(honest)
        self.sample, self.guess = sample, initial_fit(sample, excluded)
        self.trials: list[Trial] = []
        self.left = MOST_REFINEMENTS[sample.only_input is None] * (len(sample.y) >= FEWEST_ROWS)
        initial = updated_by_fit(sample, self.guess, self.guess.pilot, self.guess.scale, self.guess.trusted, excluded)
        self._take(
            refine(sample, initial, Proposal("start", initial.trusted * 1.0, honest, np.zeros((0, len(excluded)))))
        )

    def _take(self, state: State) -> None:
        scale = state.scale * self.sample.noise_factor
        self.state = state
        self.initial = updated_by_fit(self.sample, self.guess, state.fitted, scale, state.trusted, state.excluded)
        if state.wander is not None:  # a step that the wander could take is no cliff
            self.initial = self.initial._replace(
                step=np.maximum(self.initial.step, np.sqrt(state.wander.size) * np.maximum(state.loudness(), 1))
            )

    def _is_new(self, proposal: Proposal, edit: Array) -> bool:
        model, least = _model(proposal), SAME * np.count_nonzero(edit) if proposal.name != "wander" else np.inf
        return not any(trial.model == model and np.count_nonzero(trial.edit != edit) <= least for trial in self.trials)

    def _screened(self, proposal: Proposal, asked: Array) -> tuple[Proposal, ScoreChange, bool]:
        """The proposal without its strays and blocks; the terms that need no fit; and whether it could still win."""
        known = self.sample, self.initial, self.state
        proposal = proposal._replace(trust=without_strays(*known, proposal.trust))
        margin, tidy = prior_terms(*known, proposal.trust), proposal
        if margin.cliffs < 0:
            kept = without_strays(*known, tidied(*known, proposal.trust))
            tidy = proposal._replace(trust=kept, locked_out=self.state.locked_out | (proposal.trust - kept > 0.5))
        edit = edit_of(self.state, tidy.trust)
        if proposal.name not in OTHER_CURVE and asked.any() and np.mean((edit == asked)[asked != 0]) <= SAME:
            return proposal, margin, False
        margin = margin if tidy is proposal else prior_terms(*known, tidy.trust)
        has_rows = np.count_nonzero((tidy.trust > 0.5) & ~self.sample.excluded(tidy.honest_values)) > 0
        return tidy, margin, bool(has_rows and margin.total + _upper_bound(self.sample, tidy, edit) > 0)

    def _weigh(self, proposal: Proposal) -> bool:
        """Returns whether the proposal has won."""
        sample, state, asked, new = self.sample, self.state, edit_of(self.state, proposal.trust), None
        if not self._is_new(proposal, asked):
            return False
        proposal, margin, could_win = self._screened(proposal, asked)
        if could_win:
            new = refine(sample, self.initial, proposal, state)
            size, width = new.smoother.basis.band_shape
            self.left = max(self.left - min(1 + int(size * width**2 / COSTLY[0]), COSTLY[1]), 0)
            margin = compare(sample, self.initial, state, new, proposal.name in OTHER_CURVE)
            proposal = proposal if proposal.name == "peaks" else proposal._replace(trust=new.trust)
        kind = close_call(sample, state, proposal, margin)
        trial = Trial(
            _model(proposal), asked, kind and doubt_at(kind, sample.inputs[edit_of(state, proposal.trust) != 0])
        )
        won = new is not None and margin.total > 0 and _differs(state, new)
        if won and new is not None:
            moved, far = curve_distance(state, new) > MOVED, np.abs(new.trust - state.trust).mean() > SAME
            self.trials = [
                t
                for t in self.trials
                if np.count_nonzero(t.edit[moved]) <= 0.5 * np.count_nonzero(t.edit) and (t.doubt or not far)
            ]
            self.trials.append(Trial(_model(new.with_trust("back", state.trust)), edit_of(new, state.trust), None))
            self._take(new)
        self.trials.append(trial)
        return won

    def run(self) -> "Search":
        while self.left and any(
            self.left and self._weigh(p) for p in proposals_from(self.sample, self.initial, self.state)
        ):
            pass
        self.left = 0
        return self

    @property
    def doubts(self) -> list[Doubt]:
        return [trial.doubt for trial in self.trials if trial.doubt]
