"""What all kinds of proposal use to find their places."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.first_guess import MIN_SEGMENT_ROWS
from steadfit.core.robust.state import State

MOST_PLACES = 8  # that each kind of proposal tries, the largest first
CONTENDER = 0.17  # of its place's rows: a rejected segment with fewer cannot be the truth there


def largest(number: Array, least: float = MIN_SEGMENT_ROWS) -> Iterator[Array]:
    """The rows of each of the largest numbered sets, leaving out number 0."""
    sizes = np.bincount(number)[1:]
    return (number == k + 1 for k in (-sizes).argsort(kind="stable")[:MOST_PLACES].tolist() if sizes[k] >= least)


def off_floor(sample: Sample, state: State, rows: Array) -> Array:
    """Without those of places where many lie on a floor: steps between the others say little of the noise there."""
    return (
        rows & (state.local_share(state.trust * ~sample.unrepeated, state.trust) <= CONTENDER)
        if len(state.floors)
        else rows
    )
