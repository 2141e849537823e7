"""The one comparison, which accepts or refuses every proposal. All terms are in shares of the rows.

Likelihood says how many populations there are, but not which is the truth: it would prefer a tight block. That is left
to a prior: the truth has trusted rows nearly everywhere, few cliffs, and makes no needless detour.
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.mixture import FIRST_SECONDARY, HONEST, NEGLIGIBLE_NOISE
from steadfit.core.robust.cells import pair_sums, window_sums
from steadfit.core.robust.refine.secondary_curves import SEPARATION
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.cliff_costs import line_cliffs, rim_cliffs
from steadfit.core.robust.select.disputes import Dispute, dispute, straight_way
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import State
from steadfit.core.runtime.jit import loop

EACH_ROW = 0.1  # what trusting a row is worth where its place is covered anyway: more keeps second curves in the noise
SATURATION = 5  # how soon a place counts as covered: with 5, 30% of its rows are worth 83% of all
ONE_SIDE = 3.0  # how much less the number of trusted rows matters if the user has named the side of the bad ones
CHANCE_COVERAGE = 0.15  # of a place's rows: fewer count for less, since junk lies near any curve
DETOUR = 0.45  # the cost of a row's place, where the curve leaves and comes back but need not
CAPPED = 0.3  # a way whose noise falls to this share is a machine held at a level, however straight it is
LOCAL = 0.35  # of the rows: a larger departure is no detour
OTHER_NOISE = 1.2  # where two noises differ by this factor, likelihood counts though few rows change sides
SPANS_BOTH = 2.5  # a noise that is so much wider than its rival's holds that rival's rejected rows as a second hump
WIDESPREAD = 0.2  # of the rows: such a sheet is a second curve throughout, and offers no shorter way
SURE_NOISE = 200  # rows, from which that holds: with fewer, trimming any of them narrows the noise by as much
SURPRISE = 6.0  # the most log-likelihood that one row can bring
SECONDARY_ROW_COST = (
    0.05  # the same for each honest row that a sheet takes: real noise is never quite like the library's
)
WANDER = 0.045  # the cost of wander in log-likelihood per row: less lets it stand in for a curve's own detail
TUNED = (0.4, 60)  # log-likelihood that a curve owes to its tuning, for each degree of freedom past so many
SECONDARY_COST = 2.0  # the cost of a sheet in log-likelihood, per logarithm of the rows


class ScoreChange(NamedTuple):
    """What a proposal gains over the present state."""

    coverage: float
    cliffs: float
    detour: float = 0.0
    likelihood: float = 0.0

    @property
    def total(self) -> float:
        return sum(self)


@loop
def _coverage(counts: Array, around: Array, lenient: float) -> float:
    """The columns hold the trusted rows and all rows."""
    covered, each = 0.0, EACH_ROW / lenient
    for c in range(len(counts)):
        if counts[c, 0] > 0:
            share = min((counts[c, 0] / counts[c, 1] + around[c, 0] / around[c, 1]) / 2, 1.0)
            bare = (1 - share * min(share / CHANCE_COVERAGE, 1.0)) ** (SATURATION * lenient)
            covered += (1 - each) * counts[c, 1] * (1 - bare) + each * counts[c, 0]
    return covered


def coverage(sample: Sample, where: Dispute, trust: Array) -> float:
    counts = pair_sums(where.cell, where.grid.size, sample.mass * trust, sample.mass)
    return _coverage(counts, window_sums(counts, where.grid.shape, 1), ONE_SIDE if sample.hints.side else 1.0)


def prior_terms(
    sample: Sample, initial: InitialFit, state: State, trust: Array, seen_from: Array | None = None
) -> ScoreChange:
    """The terms that need no fit. `seen_from` stands for the curve without the rows that the proposal drops."""
    present = state.coverage_trust(trust)
    old, new = present > 0.5, trust > 0.5
    where = dispute(sample, state, old != new)
    if sample.only_input is not None:
        saved = line_cliffs(sample, initial, where, old, new)
    else:
        saved = rim_cliffs(sample, initial, where, old, new, initial.pilot if seen_from is None else seen_from)
        saved -= rim_cliffs(sample, initial, where, new, old, state.fitted)
    return ScoreChange(coverage(sample, where, trust) - coverage(sample, where, present), saved)


def _detour(sample: Sample, initial: InitialFit, where: Dispute, old: State, new: State) -> float:
    """Where two curves part and meet again, the one that holds the bump between them makes a detour."""
    if not where.places:
        return 0.0
    gain, secondaries = 0.0, old.responsibility[FIRST_SECONDARY:]
    swapped = (old.trust - new.trust) * (1 - secondaries[secondaries @ sample.mass > WIDESPREAD].sum(axis=0))
    for place in range(1, where.places + 1):
        patch = where.place == place
        straight, around = straight_way(sample, where, patch, (old.fitted + new.fitted) / 2)
        if (share := sample.mass @ patch) < LOCAL and around.any():
            straight = straight if len(where.grid.inputs) == len(sample.rulers) else initial.pilot
            bump = (old.fitted - new.fitted)[patch]
            held = (
                (old.fitted - straight)[patch] @ bump / (bump @ bump + 1e-300)
            )  # 1 if all in the old, 0 if in the new
            winner, loser = (new, old) if held > 0.5 else (old, new)
            if ranked(winner.scale[patch]) > CAPPED * min(ranked(loser.scale[patch]), ranked(winner.scale[around])):
                rows = min(np.maximum(side * swapped[patch], 0).mean() for side in (-1, 1))  # a bridge is no other way
                gain += DETOUR * share * min(1.0, rows / 0.12) * np.clip(3 * (held - 0.5), -1, 1)
    return float(gain)


def _log_density(state: State, rival: State) -> Array:
    """A row that is rejected can be explained as well as its rival explains it, so that tightness decides nothing."""
    rejected = 1 - state.mixture.shares[state.cell, HONEST]
    rejected[rival.scale > SPANS_BOTH * state.scale] = 1.0  # its density is already shared between two populations
    return np.log(np.maximum(state.density[0], rejected * rival.density[1] * (1 - state.trust)) + 1e-300)


def curve_distance(old: State, new: State) -> Array:
    """How far two curves lie from each other at each row, in noise scales."""
    return np.abs(old.fitted - new.fitted) / np.maximum(np.minimum(old.scale, new.scale), old.min_scale())


def compare(sample: Sample, initial: InitialFit, old: State, new: State, same_rows: bool) -> ScoreChange:
    """`same_rows` says that the proposal was about the curve, and not about which rows to trust."""
    margin = prior_terms(sample, initial, old, new.coverage_trust(old.trust), new.fitted)
    moved = curve_distance(old, new)
    differs = (np.abs(old.trust - new.trust) > 0.2) | same_rows
    place, wider = dispute(sample, old, differs).place, np.maximum(old.scale, new.scale)
    # Where the curves lie apart, or only one has rows, the question is which is true, and not how many there are.
    both = np.minimum(*(np.bincount(old.cell, state.trust) for state in (old, new))) > 0.1 * np.bincount(old.cell)
    which = (np.abs(old.fitted - new.fitted) > SEPARATION * wider) | ~both[old.cell]
    clear = np.bincount(place, differs * np.where(which, 1, -1)) > 0
    other_noise = (wider > OTHER_NOISE * np.minimum(old.scale, new.scale)) & (len(wider) >= SURE_NOISE)
    counted = np.where(place > 0, ~clear[place], other_noise)
    weight = np.maximum(old.trust, new.trust) * (counted & (wider > NEGLIGIBLE_NOISE * old.noise.level))
    weight *= (sample.value_index < 0) & (
        old.honest_values == new.honest_values
    ).all()  # a point mass has no density to compare
    gained = (weight * sample.mass) @ np.clip(_log_density(new, old) - _log_density(old, new), -SURPRISE, SURPRISE)
    rows = sample.weight.sum()
    gained -= np.clip(gained, -1 / rows, 1 / rows) + SECONDARY_COST * np.log(rows) / rows * (
        len(new.is_flat) - len(old.is_flat)
    )
    gained -= (
        SECONDARY_ROW_COST
        * sample.mass
        @ (
            new.responsibility[FIRST_SECONDARY:].sum(axis=0) * old.trust
            - old.responsibility[FIRST_SECONDARY:].sum(axis=0) * new.trust
        )
    )
    if old.wander is None and new.wander is not None:  # only its likelihood can speak for it
        margin = ScoreChange(min(margin.coverage, 0.0), min(margin.cliffs, 0.0))
        gained += TUNED[0] * max(old.smoother.dof_along(sample.hints.time) - TUNED[1], 0) / rows - WANDER
    swapped = dispute(sample, old, (moved > 3) & (np.abs(old.trust - new.trust) > 0.5))
    return margin._replace(detour=_detour(sample, initial, swapped, old, new), likelihood=float(gained))
