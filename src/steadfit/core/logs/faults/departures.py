"""Faults in which the readings leave the level and come back by a cliff: an offset, a dead sensor, and a drift.

Each is offered with the log of its odds. They grow as its cliffs are rare for this log, and as it lies farther off
than the level wanders in such a time. A cliff that no episode explains is a move of the level.
"""

from collections.abc import Iterator
from math import log

import numpy as np
from scipy.ndimage import median_filter

from steadfit.core.arrays import Array, median, ranked
from steadfit.core.logs.faults.episodes import HABIT, LONGEST_FAULT, SPIKE_ROWS, Episode, best_path, covered
from steadfit.core.logs.faults.walk import Cliff, Walk

LATER_CLIFFS = 8  # that are tried as the end of what a cliff began
UNEQUAL = 4.0  # the most that the one may be of the other
# What each explanation must gain, in log odds. Higher prices miss more small faults, and cut out fewer storms.
PRICES = {"offset": 1.0, "spike": 1.5, "drift": 1.0}
PRICE_OF_LENGTH = 16.0  # for all the rows
PRICE_OF_MISMATCH = 4.0  # for missing the level after the fault by the fault's whole size
PRICE_OF_CROOKEDNESS = 8.0  # for a drift's mean distance from a straight line, likewise
APART = 0.1  # of the other rows: fewer must lie near a dead sensor's reading
LIKE_SIZE = 0.5  # of a fault's size: lone cliffs from so large show that the level moves that way too
UNVISITED = 3.0  # in log odds, for a level that a log of many cliffs never otherwise takes
DUTY = 0.03  # of the rows: like offsets that fill fewer are dropouts, however often they come
STILL = 0.2  # of the log's usual moves: a sensor that moves less is dead


def _remoteness(walk: Walk, distance: float, start: int, stop: int) -> float:
    """The evidence that the level would not have strayed so far in the time of those rows."""
    return 1.5 * log(distance / (3 * float(walk.usual_change(walk.time[stop] - walk.time[start]))))


def _is_unvisited(walk: Walk, start: int, stop: int) -> bool:
    """Whether most of a stretch lies well outside the range in which the rest of the log stays."""
    rest, inside = np.delete(walk.y, slice(start, stop)), walk.y[start:stop]
    low, high = ranked(rest, APART), ranked(rest, 1 - APART)
    return bool(np.mean(np.abs(inside - (low + high) / 2) > high - low) > 0.5)


def _offset(walk: Walk, leave: Cliff, back: Cliff) -> Episode | None:
    """Two cliffs that cancel; or that lead away, and then back to where the level would have been."""
    start, stop, size = leave.start, back.stop, min(abs(leave.size), abs(back.size))
    before, after, inside = walk.before(start), walk.after(stop), walk.y[start:stop]
    away = np.sign(leave.size) * (inside - np.linspace(before, after, len(inside)))
    away = away[leave.stop - start : max(back.start, leave.stop + 1) - start]  # without the rows on the cliffs' faces
    distance = median(away)
    if (
        ranked(away, 0.1) < 0.25 * size
        or abs(median(walk.y[leave.stop : max(back.start, leave.stop + 1)]) - walk.surroundings(start, stop))
        < 0.5 * distance
    ):
        return None
    unexplained = max(abs(after - before) - float(walk.usual_change(walk.time[stop] - walk.time[start - 1])), 0)
    reason = "spike" if len(inside) <= SPIKE_ROWS else "offset"
    gain = walk.rarity(leave) + walk.rarity(back) + min(_remoteness(walk, distance, start - 1, stop), 1.0)
    gain -= PRICE_OF_MISMATCH * min(abs(leave.size + back.size) / size, unexplained / distance)
    gain -= 2 * max(log(ranked(away, 0.9) / (1.5 * size)), 0)  # a storm goes far beyond its cliffs
    gain -= PRICES[reason] + PRICE_OF_LENGTH * len(inside) / len(walk.y)
    if walk.moves_by_cliffs and _is_unvisited(walk, start, stop):  # its cliffs cannot be rare, but its level is
        gain += UNVISITED
    return walk.episode(start, stop, reason, gain, leave.size)


def _offsets(walk: Walk) -> Iterator[Episode]:
    sizes = np.array([cliff.size for cliff in walk.cliffs])
    for k, leave in enumerate(walk.cliffs):
        ratio = -sizes[k + 1 :] / leave.size
        for later in np.flatnonzero((ratio > 1 / UNEQUAL) & (ratio < UNEQUAL))[:LATER_CLIFFS] + k + 1:
            back = walk.cliffs[later]
            pairs = (
                back.stop - leave.start < LONGEST_FAULT * len(walk.y)
                and walk.rarity(leave) + walk.rarity(back) > -walk.moves_by_cliffs
            )
            if pairs and (found := _offset(walk, leave, back)):
                yield found


def _drifts(walk: Walk) -> Iterator[Episode]:
    """A departure that grows steadily, until a cliff takes it back. A storm does the same in reverse."""
    for reset in walk.cliffs:
        first, after = max(reset.start - int(LONGEST_FAULT * len(walk.y)), 0), walk.after(reset.stop)
        if walk.rarity(reset) < 0 or reset.start - first < HABIT:
            continue
        share = ((after - walk.y[first : reset.start]) / reset.size)[::-1]  # of the whole drift, going back in time
        if not (share < 0.5).any():
            continue
        share = median_filter(share[: 3 * np.argmax(share < 0.5) + 20], 5, mode="nearest")
        halfway, early = np.argmax(share < 0.5), np.argmax(share < 0.25) or len(share)
        length = int(min(2.2 * halfway, early / 0.77, len(share)))
        start = reset.start - length
        if length < HABIT - 2 or np.abs(walk.step[start : reset.start]).max() > abs(reset.size) / 2:
            continue
        usual, around = (
            walk.usual_change(walk.time[reset.stop] - walk.time[start]),
            walk.surroundings(start, reset.stop),
        )
        if abs(reset.size) < 2 * usual:  # the log always moves so, as a tank drains
            continue
        gain = walk.rarity(reset) + min(_remoteness(walk, abs(reset.size), start, reset.start), 2.0)
        gain -= PRICE_OF_CROOKEDNESS * float(np.abs(share[:length] - 1 + np.arange(length) / length).mean())
        gain -= PRICE_OF_MISMATCH * max(abs(after - around) - float(usual), 0) / abs(reset.size)
        yield walk.episode(start, reset.stop, "drift", gain - PRICES["drift"], reset.size)


def _is_still(labels: Array, rows: slice) -> bool:
    """Whether the labels there hardly move, against those of the whole log."""
    inside = labels[rows]
    if (lag := len(inside) // 2) < HABIT / 2:
        return False
    return median(np.abs(inside[lag:] - inside[:-lag])) < STILL * median(np.abs(labels[lag:] - labels[:-lag]))


def _dead(walk: Walk, labels: Array) -> Iterator[Episode]:
    """Readings that stand still beside a cliff, away from all others. They ignore routines, and may last to the end."""
    trusted = labels[walk.rows]
    for cliff in sorted(walk.cliffs, key=lambda cliff: -abs(cliff.size))[: 3 * LATER_CLIFFS]:
        for row in (cliff.start - 1, cliff.stop) if walk.rarity(cliff) > -walk.moves_by_cliffs / 2 else ():
            others = np.flatnonzero(np.abs(trusted - trusted[row]) > STILL * abs(cliff.size))
            at = int(others.searchsorted(row))
            start, stop = others[at - 1] + 1 if at else 0, others[at] if at < len(others) else len(trusted)
            edges = [other for other in walk.cliffs if start <= other.stop and other.start <= stop]
            episode = walk.episode(
                start, stop, "dead", sum(max(walk.rarity(edge), 0) + 0.5 for edge in edges), cliff.size
            )
            if stop - start < LONGEST_FAULT * len(trusted) and _is_still(labels, episode.rows):
                rest = np.delete(trusted, slice(start, stop))
                if np.mean(np.abs(rest - trusted[row]) < max(0.4 * abs(cliff.size), np.std(rest) / 2)) < APART:
                    yield episode


def _is_habit(episode: Episode, others: list[Episode], lone: Array, walk: Walk) -> bool:
    """A pump that often starts and stops is not at fault; nor is a tank or a set point that often takes such steps.

    `lone` has the sizes of the lasting cliffs that belong to no offset.
    """
    start, stop = walk.rows.searchsorted([episode.start, episode.stop])
    if episode.reason == "spike" or (walk.moves_by_cliffs and _is_unvisited(walk, start, stop)):
        return False
    ratio = lone / episode.size
    along, against = (np.count_nonzero((way * ratio > LIKE_SIZE) & (way * ratio < 2.5)) for way in (1, -1))
    if episode.reason == "drift":
        return bool(along > HABIT / 2)
    shortest = max((episode.stop - episode.start) / 4, SPIKE_ROWS)
    lengths = [other.stop - other.start for other in others if abs(other.size / episode.size - 1) < 0.3]
    repeats = sum(length > shortest for length in lengths) >= HABIT and sum(lengths) > DUTY * len(walk.y)
    return bool(repeats or min(along, against) >= HABIT / 4)  # a river that only leaps up makes no offsets


def _without_habits(episodes: list[Episode], walk: Walk) -> list[Episode]:
    faulty = covered((episode for episode in episodes if episode.reason != "drift"), walk.rows[-1] + 1)
    lone = np.array([c.size for c in walk.lasting_cliffs if not faulty[walk.rows[[c.start - 1, c.stop]]].any()])
    kept = [episode for episode in episodes if not _is_habit(episode, episodes, lone, walk)]
    return kept if len(kept) == len(episodes) else _without_habits(kept, walk)


def departures(walk: Walk, y: Array, labels: Array, side: int) -> list[Episode]:
    """`y` is all rows' `labels` less their routines, and `side` is the hint `outliers`."""
    path = _without_habits(best_path([*_offsets(walk), *_drifts(walk), *_dead(walk, labels)]), walk)
    return [
        episode._replace(reason="dead") if episode.reason == "offset" and _is_still(labels, episode.rows) else episode
        for episode in path
        if side * (median(y[episode.rows]) - y[episode.start - 1 if episode.start else episode.stop]) >= 0
    ]
