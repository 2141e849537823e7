"""A routine that fails to happen, as on a holiday or in a snowstorm. It need not begin or end with a cliff.

It can be seen only in a log that keeps its routine closely on nearly all other turns. A routine that has a week is
kept by people, and a large departure from it is an event. Any other may follow the weather, which has dull days: there
the routine must be all but absent.
"""

from collections.abc import Iterator
from math import log

import numpy as np
from scipy.ndimage import uniform_filter1d

from steadfit.core.arrays import Array, ranked
from steadfit.core.logs.faults.episodes import Episode, runs
from steadfit.core.logs.faults.walk import Walk
from steadfit.core.logs.routines.profiles import Routine, medians_by

TURNS_TO_KNOW = 14  # of the shortest routine: fewer do not show how closely it is kept
WEEKS_TO_KNOW = 6  # with fewer, two dull Fridays can make a week
SLOW_TURNS = 7  # over which the level that the routine rides on is taken
HABITUAL_TURNS = (3, 0.1)  # a departure that so many turns make, and such a share of them, is no fault
WEEKLY_SHARE = 0.03  # of the routines' variance, from which a week shows that people keep them
KEPT_CLOSELY = 0.08  # of the routines' range: the median departure of a log that can show a lapse
# The least departure: in habitual ones, and in ranges of the routines; and the most that it may correlate with them.
BY_PEOPLE, BY_WEATHER = (1.5, 0.3, -0.2), (3.5, 0.6, -0.7)
LARGEST_LAPSE = 1.2  # in ranges of the routines: more is a storm, and no lapse


def _departure(walk: Walk, shortest: Routine) -> Array:
    """From the slow level, averaged over a twelfth of a turn."""
    stretch = shortest.phases.turn[walk.rows] // SLOW_TURNS
    seen = np.bincount(stretch) > 0
    middles = np.bincount(stretch, walk.time)[seen] / np.bincount(stretch)[seen]
    off = walk.y - np.interp(walk.time, middles, medians_by(walk.y, stretch, len(seen))[seen])
    return uniform_filter1d(off, len(off) // shortest.phases.turns // 12 + 1)


def _kept_by_people(routines: list[Routine], seasonal: Array) -> bool:
    weeks = (
        routine
        for routine in routines
        if routine.phases.is_week(routines[0].period) and routine.phases.turns >= WEEKS_TO_KNOW
    )
    return any(np.var(week.values) > WEEKLY_SHARE * np.var(seasonal) for week in weeks)


def _lapses(walk: Walk, routines: list[Routine], seasonal: Array, side: int) -> Iterator[Episode]:
    off, seasonal, turns = _departure(walk, routines[0]), seasonal[walk.rows], routines[0].phases.turns
    usual, height = ranked(np.abs(off)), ranked(seasonal, 0.98) - ranked(seasonal, 0.02)
    rarer, least, correlation = BY_PEOPLE if _kept_by_people(routines, seasonal) else BY_WEATHER
    rank = int(max(HABITUAL_TURNS[0], HABITUAL_TURNS[1] * turns))
    for sign in (side,) if side else (-1, 1):
        start, stop = runs(sign * off > 2 * usual)
        if usual > KEPT_CLOSELY * height or not len(start):
            continue
        peaks = np.maximum.reduceat(sign * off, start)
        habit = np.sort(np.append(np.full(rank, 4 * usual + 1e-300), peaks))[-rank]
        for k in np.flatnonzero((peaks > max(rarer * habit, least * height)) & (peaks < LARGEST_LAPSE * height)):
            first, *_, last = np.repeat(start[k] + np.flatnonzero(sign * off[start[k] : stop[k]] > peaks[k] / 4), 2)
            around = slice(max(first - len(off) // turns // 3 - 1, 0), last + len(off) // turns // 3 + 2)
            if np.ptp(seasonal[around]) and np.corrcoef(off[around], seasonal[around])[0, 1] < correlation:
                yield walk.episode(int(first), int(last) + 1, "offset", log(peaks[k] / habit))


def lapses(walk: Walk, routines: list[Routine], seasonal: Array, side: int) -> list[Episode]:
    """`seasonal` is the sum of the routines at all rows, and `side` is the hint `outliers`."""
    known = routines and routines[0].phases.turns >= TURNS_TO_KNOW
    return list(_lapses(walk, routines, seasonal, side)) if known else []
