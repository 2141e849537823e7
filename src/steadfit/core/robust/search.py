"""The search: refine the start, then take each proposal that the comparison prefers, until none is left."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust import proposals
from steadfit.core.robust.doubts import Doubt, close_call, doubt_at
from steadfit.core.robust.refine import Proposal, State, refine
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.score import DETOUR, apart, compare, foresee
from steadfit.core.robust.start import Start, informed, start

MOST_REFINEMENTS = (24, 10)  # for one input and for more: more untangle more faults, and cost time where none help
SAME = 0.25  # of the rows that a proposal changes: one that differs from an earlier one in fewer is not tried
FEWEST_OTHERS = (10, 0.1)  # rows, and their share, that must be left when repeated values are set aside
MOVED = 3.0  # in noise scales: where the curve has moved so far, earlier proposals may be made again
BY_LIKELIHOOD = ("shortcuts", "branches", "core", "sheet", "curves")  # proposals that may win though the prior loses


class Trial(NamedTuple):
    """A proposal that has been weighed."""

    model: tuple[int, ...]  # what it has besides its rows
    edit: Array  # per row: 1 where it adds trust, and -1 where it takes it away
    doubt: Doubt | None


def _hope(sample: Sample, proposal: Proposal, edit: Array) -> float:
    """The most that the terms which need a fit can bring."""
    gained, lost = sample.mass @ (edit > 0), sample.mass @ (edit < 0)
    return np.inf if proposal.name in BY_LIKELIHOOD else (DETOUR * gained + lost) * (gained > 0.1 * lost)


class Search:
    def __init__(self, sample: Sample) -> None:
        counts = np.bincount(sample.repeat + 1, minlength=len(sample.values) + 1)[1:]
        honest, fewest = np.zeros(len(counts), np.bool_), max(FEWEST_OTHERS[0], FEWEST_OTHERS[1] * len(sample.y))
        while not honest.all() and np.count_nonzero(~sample.aside(honest)) < fewest:
            honest[np.argmax(counts * ~honest)] = True
        self.sample, self.guess = sample, start(sample, sample.aside(honest))
        self.trials: list[Trial] = []
        self.left = MOST_REFINEMENTS[sample.line is None] * (len(sample.y) >= 6)
        no_sheets = np.zeros((0, len(sample.y)))
        first = informed(
            sample, self.guess, self.guess.pilot, self.guess.rough, self.guess.trusted, sample.aside(honest)
        )
        self._take(refine(sample, first, Proposal("start", first.trusted * 1.0, honest, no_sheets)))

    def _take(self, state: State) -> None:
        self.state = state
        self.first: Start = informed(
            self.sample, self.guess, state.fitted, state.scale * self.sample.spread, state.trust > 0.5, state.aside
        )

    def _weigh(self, proposal: Proposal) -> bool:
        """Returns whether the proposal has won."""
        sample, first, state = self.sample, self.first, self.state
        trusted, new = state.trust > 0.5, None
        asked = (proposal.trust > 0.5).astype(np.int8) - trusted
        model = (
            proposal.jumps is not None and 1 + len(proposal.jumps),
            proposal.narrow,
            len(proposal.level),
            int(proposal.honest.sum()),
        )
        if proposal.name == "stretches":  # it has already won by the prior, so only its own failure counts against it
            model = (-1, 0, 0, 0)
        if any(
            t.model == model and np.count_nonzero(t.edit != asked) <= SAME * np.count_nonzero(asked)
            for t in self.trials
        ):
            return False
        proposal = proposal._replace(trust=proposals.without_strays(sample, first, state, proposal.trust))
        margin, tidy = foresee(sample, first, state, proposal.trust), proposal
        if margin.cliffs < 0:
            kept = proposals.without_strays(
                sample, first, state, proposals.tidied(sample, first, state, proposal.trust)
            )
            tidy = proposal._replace(trust=kept, held=state.held | (proposal.trust - kept > 0.5))
        edit = (tidy.trust > 0.5).astype(np.int8) - trusted
        if not asked.any() or np.count_nonzero(edit * asked > 0) > SAME * np.count_nonzero(asked):
            proposal, margin = tidy, margin if tidy is proposal else foresee(sample, first, state, tidy.trust)
            if margin.total + _hope(sample, proposal, edit) > 0:
                self.left, new = self.left - 1, refine(sample, first, proposal, state)
                margin = compare(sample, first, state, new, proposal.jumps is not None)
                proposal = proposal if proposal.name == "peaks" else proposal._replace(trust=new.trust)
        kind = close_call(sample, state, proposal, margin)
        trial = Trial(model, asked, kind and doubt_at(kind, sample.X[(proposal.trust > 0.5) != trusted]))
        if won := new is not None and margin.total > 0 and _differs(state, new):
            moved = apart(state, new) > MOVED
            self.trials = [t for t in self.trials if np.count_nonzero(t.edit[moved]) <= 0.5 * np.count_nonzero(t.edit)]
            if np.abs(new.trust - state.trust).mean() > SAME:
                self.trials = [t for t in self.trials if t.doubt]
            back = trusted.astype(np.int8) - (new.trust > 0.5)
            self.trials.append(Trial((False, 0, len(new.level), int(new.honest.sum())), back, None))
            self._take(new)
        self.trials.append(trial)
        return won

    def run(self) -> tuple[State, list[Doubt]]:
        while self.left:
            made = (
                p
                for propose in proposals.PROPOSERS[self.sample.line is not None]
                for p in propose(self.sample, self.first, self.state)
            )
            if not any(self.left and self._weigh(proposal) for proposal in made):
                break
        return self.state, [trial.doubt for trial in self.trials if trial.doubt]


def _differs(old: State, new: State) -> bool:
    """Whether the proposal has led to another fixed point at all."""
    same_model = old.level == new.level and (old.honest == new.honest).all()
    return bool(not same_model or apart(old, new).max() > 0.5 or np.abs(old.trust - new.trust).mean() > 0.01)
