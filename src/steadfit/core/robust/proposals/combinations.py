"""The proposal that whole combinations of levels are honest: they interact, as a city's seasons do with the city."""

from collections.abc import Iterator
from itertools import combinations as pairs_of

import numpy as np

from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import Proposal, State

LOST_SHARE, FEWEST_LOST = 0.6, 3  # of the rows of a combination must be rejected, as a share and as a number
BEYOND_LABELS = 0.25  # of the labels' range: how far past the trusted labels an interaction is taken to lead


def combinations(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Trusts every combination of a category's level with a nominal input's value in which most rows are rejected."""
    nominal = [j for j, is_nominal in zip(sample.rulers, sample.is_nominal, strict=True) if is_nominal]
    pairs = [pair for pair in pairs_of(nominal, 2) if any(sample.rulers[j].counts is not None for j in pair)]
    if not (pairs := [pair for pair in pairs if set(pair) <= set(state.grid.inputs)]):
        return
    labels, room = sample.y[state.trusted], BEYOND_LABELS * initial.label_range
    rejected = ~state.trusted & ~state.excluded & (labels.min() - room < sample.y) & (sample.y < labels.max() + room)
    chosen = np.zeros(len(rejected), np.bool_)
    for first, second in pairs:
        codes = [sample.rulers[j].levels.searchsorted(sample.X[:, j]) for j in (first, second)]
        _, number, rows = np.unique(codes[0] * (codes[1].max() + 1) + codes[1], return_inverse=True, return_counts=True)
        chosen |= rejected & (np.bincount(number, rejected) >= np.maximum(LOST_SHARE * rows, FEWEST_LOST))[number]
    if chosen.any():
        yield state.with_trust(np.maximum(state.trust, chosen))
