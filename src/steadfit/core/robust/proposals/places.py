"""What all kinds of proposal use to find their places."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start import SOLID
from steadfit.core.robust.state import State

MOST_PLACES = 8  # that each kind of proposal tries, the largest first
CONTENDER = 0.17  # of its place's rows: a rejected segment with fewer cannot be the truth there


def largest(number: Array, least: float = SOLID) -> Iterator[Array]:
    """The rows of each of the largest numbered sets, leaving out number 0."""
    sizes = np.bincount(number)[1:]
    return (number == k + 1 for k in np.argsort(-sizes, kind="stable")[:MOST_PLACES] if sizes[k] >= least)


def on_floor(sample: Sample, state: State) -> Array:
    """Marks the rows of places where many lie on a floor: steps between the others say little of the noise there."""
    if not len(state.mixture.floors):
        return np.zeros(len(sample.y), np.bool_)
    return state.local_share(state.trust * (sample.repeat >= 0), state.trust) > CONTENDER
