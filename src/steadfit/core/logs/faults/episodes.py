"""Faults as stretches of rows, and the choice among those that overlap."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array

HABIT = 8  # what a log does so many times is no fault
SPIKE_ROWS = 3  # an episode of so few rows is a spike
LONGEST_FAULT = 0.4  # of the rows: a longer departure is the new level


class Episode(NamedTuple):
    """Another explanation of the rows from `start` up to, but not with, `stop`."""

    start: int
    stop: int
    reason: str
    gain: float  # the log of its odds against those rows being honest
    size: float = 0.0  # of the cliff that begins it or, for a drift, ends it

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)


def best_path(candidates: Iterable[Episode]) -> list[Episode]:
    """The episodes that gain most together without overlapping: a shortest path through the log."""
    ordered = sorted((episode for episode in candidates if episode.gain > 0), key=lambda episode: episode.stop)
    earlier = np.searchsorted([episode.stop for episode in ordered], [episode.start for episode in ordered], "right")
    best = [0.0]
    for episode, before in zip(ordered, earlier, strict=True):
        best.append(max(best[-1], best[before] + episode.gain))
    path, count = [], len(ordered)
    while count:
        if best[count] > best[count - 1]:
            path.append(ordered[count - 1])
            count = earlier[count - 1]
        else:
            count -= 1
    return path[::-1]


def covered(episodes: Iterable[Episode], rows: int) -> Array:
    marked = np.zeros(rows, np.bool_)
    for episode in episodes:
        marked[episode.rows] = True
    return marked


def runs(marked: Array) -> tuple[Array, Array]:
    """Where each run of marked rows starts and stops."""
    padded = np.concatenate([[False], marked, [False]])
    edges = (padded[1:] != padded[:-1]).nonzero()[0]
    return edges[::2], edges[1::2]


def nth_largest(values: Array, rank: int) -> float:
    """Counted from 1. It is 0 if there are fewer."""
    return float(np.partition(values, -rank)[-rank]) if len(values) >= rank else 0.0
