"""What all proposers use to choose the regions that they try."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.start.first_guess import MIN_SEGMENT_ROWS

MAX_REGIONS = 8  # that each proposer tries: more find smaller faults, and cost time
CONTENDER = 0.17  # of the rows in its region: a population with fewer is not proposed as the truth there


def largest(number: Array, least: float = MIN_SEGMENT_ROWS) -> Iterator[Array]:
    """Given each row's set, marks the rows of the largest sets in turn. It skips set 0, and any under `least`."""
    sizes = np.bincount(number)[1:]
    return (number == k + 1 for k in (-sizes).argsort(kind="stable")[:MAX_REGIONS].tolist() if sizes[k] >= least)
