"""Level shifts that a person would point at: sudden, lasting, and far larger than the log's other moves."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from steadfit.core.arrays import ranked
from steadfit.core.logs.faults.episodes import HABIT
from steadfit.core.logs.faults.walk import Cliff, Walk

SHIFT_WINDOWS = 40  # into which the log is cut: a shift must last for three of them, or to the end
STANDS_OUT_OF_MOVES = 4.0  # times the usual change from one window to the next
SUDDEN = 8  # a shift must be mostly over within a window divided by this
MOST_TRIED = 60  # cliffs, from the largest down


class Shift(NamedTuple):
    row: int  # the first at the new level, among all rows
    time: float  # halfway from the trusted row before
    size: float


def _steep_stretches(walk: Walk, short: int) -> list[Cliff]:
    """The largest moves over a few rows, each as a cliff at its steepest step. A shift may take more than one."""
    moves, found = walk.y[short:] - walk.y[:-short], []
    tops = np.flatnonzero(np.abs(moves) == maximum_filter1d(np.abs(moves), 8 * short))
    for first in tops[np.argsort(-np.abs(moves[tops]))[: MOST_TRIED // 2]].tolist():
        row = first + 1 + int(np.argmax(np.sign(moves[first]) * walk.step[first + 1 : first + short + 1]))
        if abs(walk.step[row]) < abs(moves[first]) / 2:
            found.append(Cliff(row, row, walk.after(row, short) - walk.before(row, short)))
    return found


def _holds(walk: Walk, cliff: Cliff, window: int, move: float) -> bool:
    """Whether most rows of the next three windows keep over half of that `move`. After a storm they do not."""
    short = max(window // SUDDEN, 3)
    later = walk.y[min(cliff.stop + short, len(walk.y) - 1) : cliff.stop + 3 * window] - walk.before(cliff.start, short)
    kept = np.quantile(later, [0.15, 0.85]) / move
    return bool(kept.min() > 0.5 and (cliff.stop + window < len(walk.y) or np.ptp(kept) < 0.5))


def _size(walk: Walk, cliff: Cliff, window: int, usual: float) -> float:
    """How far the level shifts at a cliff, which may be only the steepest part of the shift; or 0."""
    short = max(window // SUDDEN, 3)
    sudden, lasting = (walk.after(cliff.stop, rows) - walk.before(cliff.start, rows) for rows in (short, window))
    usual *= sqrt(window / min(window, cliff.start, len(walk.y) - cliff.stop))  # near an end, fewer rows tell
    if min(abs(lasting), abs(sudden)) <= STANDS_OUT_OF_MOVES * usual:
        return 0.0
    if not (0.5 < lasting / sudden < 2.5 and _holds(walk, cliff, window, lasting)):
        return 0.0
    if cliff in walk.cliffs and abs(lasting) < 1.3 * abs(cliff.size) + 2 * usual:  # the cliff is the whole shift
        return cliff.size
    late, early = min(cliff.stop + short // 2, len(walk.y) - 1), max(cliff.start - short // 2, 1)
    beside = walk.after(late, short) - walk.before(early, short)  # this has less wander in it than `lasting`
    return beside if abs(beside - lasting) < 0.25 * abs(lasting) else lasting


def level_shifts(walk: Walk) -> list[Shift]:
    """In the order of time. Steps that the log often takes, as a pump or a tank does, are left out."""
    window = max(len(walk.y) // SHIFT_WINDOWS, HABIT)
    levels = np.median(walk.y[: len(walk.y) // window * window].reshape(-1, window), axis=1)
    if len(levels) < 3:
        return []
    moves = np.diff(levels)
    usual, found = ranked(np.abs(moves - ranked(moves)), 0.6), dict[Cliff, float]()
    candidates = walk.cliffs + _steep_stretches(walk, max(window // SUDDEN, 3))
    for cliff in sorted(candidates, key=lambda cliff: -abs(cliff.size))[:MOST_TRIED]:
        apart = all(abs(cliff.start - other.start) > window for other in found)
        least = usual if cliff in walk.cliffs else usual + abs(ranked(moves))  # a steep trend is no shift
        if apart and 3 < cliff.start <= cliff.stop < len(walk.y) - 3 and (size := _size(walk, cliff, window, least)):
            found[cliff] = size
    sizes = np.abs([cliff.size for cliff in walk.cliffs])
    return [
        Shift(int(walk.rows[cliff.start]), float(walk.time[cliff.start - 1 : cliff.start + 1].mean()), size)
        for cliff, size in sorted(found.items())
        if np.count_nonzero(sizes > 0.5 * abs(size)) < 2 * HABIT and walk.time[cliff.start - 1] < walk.time[cliff.start]
    ]
