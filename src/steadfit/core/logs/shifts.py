"""Level shifts that a person would point at: sudden, lasting, and far larger than the log's other moves."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import ranked
from steadfit.core.logs.faults.episodes import HABIT
from steadfit.core.logs.faults.walk import Cliff, Walk

SHIFT_WINDOWS = 40  # into which the log is cut: a shift must last for two of them, or to the end
STANDS_OUT_OF_MOVES = 4.0  # times the usual change from one window to the next
MOST_TRIED = 60  # cliffs, from the largest down


class Shift(NamedTuple):
    row: int  # the first at the new level, among all rows
    time: float  # halfway from the trusted row before
    size: float


def _size(walk: Walk, cliff: Cliff, window: int, usual: float) -> float:
    """How far the level shifts at a cliff, which may be only the steepest part of the shift; or 0."""
    short = max(window // 8, 3)
    sudden = walk.after(cliff.stop, short) - (before := walk.before(cliff.start, short))
    lasting = walk.after(cliff.stop, window) - walk.before(cliff.start, window)
    later = walk.after(min(cliff.stop + window, len(walk.y) - short), window) - before
    lasts = sudden and min(lasting / sudden, later / sudden) > 0.6 and lasting / sudden < 2.5
    if not lasts or min(abs(lasting), abs(sudden)) < STANDS_OUT_OF_MOVES * usual:
        return 0.0
    return lasting if abs(lasting) > 1.3 * abs(cliff.size) + 2 * usual else cliff.size


def level_shifts(walk: Walk) -> list[Shift]:
    """In the order of time. Steps that the log often takes, as a pump or a tank does, are left out."""
    window = max(len(walk.y) // SHIFT_WINDOWS, HABIT)
    levels = np.median(walk.y[: len(walk.y) // window * window].reshape(-1, window), axis=1)
    if len(levels) < 3:
        return []
    moves = np.diff(levels)
    usual, found = ranked(np.abs(moves - ranked(moves)), 0.6), dict[Cliff, float]()
    for cliff in sorted(walk.cliffs, key=lambda cliff: -abs(cliff.size))[:MOST_TRIED]:
        apart = all(abs(cliff.start - other.start) > window for other in found)
        if apart and 3 < cliff.start < len(walk.y) - 3 and (size := _size(walk, cliff, window, usual)):
            found[cliff] = size
    sizes = np.abs([cliff.size for cliff in walk.cliffs])
    return [
        Shift(int(walk.rows[cliff.start]), float(walk.time[cliff.start - 1 : cliff.start + 1].mean()), size)
        for cliff, size in sorted(found.items())
        if np.count_nonzero(sizes > 0.5 * abs(size)) < 2 * HABIT and walk.time[cliff.start - 1] < walk.time[cliff.start]
    ]
