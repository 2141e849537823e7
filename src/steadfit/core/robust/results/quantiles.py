"""Learns the noise's quantiles from the trusted rows' scores: overall, and near a few nodes along one quantity."""

from math import ceil

import numpy as np
from scipy.special import ndtr, stdtrit

from steadfit.core.arrays import Array
from steadfit.core.model.bands import SCORES, Skew
from steadfit.core.runtime.jit import formula, loop, uint

ROWS_PER_SKEW_NODE, MAX_SKEW_NODES = (
    400,
    9,
)  # along which the noise's shape may change: more follow it closer, each less surely
AS_IF_NORMAL = 60  # rows: with this many, the noise's shape is taken half from them and half from the normal law
SHARES = ndtr(SCORES)
AS_IF = AS_IF_NORMAL * 0.025 / ndtr(-np.maximum(np.abs(SCORES), 2))  # more in the tails, where fewer rows tell
# The logarithm of Student's quantiles over the normal ones, at even steps of 1 / freedom. It is nearly straight.
STUDENT = np.log(stdtrit(1 / np.linspace(1e-12, 1, 129)[:, None], ndtr(SCORES + 1e-4)) / (SCORES + 1e-4))
ROWS, SUM_OF_SQUARES, WEIGHT_BELOW, LAST_AT, LAST_SCORE, DONE = range(6)  # what is tallied for each set of quantiles
_WANTED = np.append(SHARES, np.inf)


@formula
def _part(weight: float, place: float, which: int) -> tuple[np.uint64, float]:
    """A row counts in three sets: the first and, if it is well trusted, those of the two nodes around it."""
    node, near = int(place), weight * (weight > 0.5)
    if not which:
        return uint(0), weight
    return uint(node + which), near * (place - node if which == 2 else node + 1 - place)


@loop
def _add_up(score: Array, weight: Array, place: Array, tally: Array) -> None:
    for i in range(len(score)):
        for which in range(3):
            s, part = _part(weight[i], place[i], which)
            tally[s, ROWS] += part
            tally[s, SUM_OF_SQUARES] += part * min(score[i] * score[i], 25.0)


@loop
def _cross(order: Array, score: Array, weight: Array, place: Array, tally: Array, seen: Array) -> None:
    """Goes up the scores, and notes where each set passes each of `SHARES`. A row stands at its weight's middle."""
    for step in range(len(order)):
        i = uint(order[step])
        for which in range(3):
            s, part = _part(weight[i], place[i], which)
            if part > 0:
                at = tally[s, WEIGHT_BELOW] + part / 2
                while at >= tally[s, ROWS] * _WANTED[uint(tally[s, DONE])]:
                    k = uint(tally[s, DONE])
                    back = (at - tally[s, ROWS] * SHARES[k]) / (at - tally[s, LAST_AT]) * (tally[s, WEIGHT_BELOW] > 0)
                    seen[s, k] = score[i] - back * (score[i] - tally[s, LAST_SCORE])
                    tally[s, DONE] += 1
                tally[s, WEIGHT_BELOW], tally[s, LAST_AT], tally[s, LAST_SCORE] = (
                    tally[s, WEIGHT_BELOW] + part,
                    at,
                    score[i],
                )


@loop
def _temper(tally: Array, seen: Array) -> None:
    """Draws each set towards the quantiles that so many rows of normal noise would have. An empty one is the first."""
    for s in range(len(seen)):
        rows, least = tally[s, ROWS], -np.inf
        spread = np.sqrt(tally[s, SUM_OF_SQUARES] / rows) if rows > 20 else 1.0
        at = (len(STUDENT) - 1) / max(rows / 2, 1.0)
        step = min(int(at), len(STUDENT) - 2)
        for k in range(len(SCORES)):
            stretch = STUDENT[step, k] + (at - step) * (STUDENT[step + 1, k] - STUDENT[step, k])
            usual = spread * SCORES[k] * np.exp(stretch)
            own = seen[s, k] if k < tally[s, DONE] else tally[s, LAST_SCORE]
            least = max(least, usual + (own - usual) * rows / (rows + AS_IF[k]))
            seen[s, k] = least if rows > 0 or not s else seen[0, k]


def _nodes(along: Array, count: int) -> Array:
    """The middles of so many equal shares of the rows. Sorts `along`."""
    along.sort()
    nodes = set()
    for k in range(count):
        below, part = divmod((k + 0.5) / count * (len(along) - 1), 1)
        nodes.add(along.item(int(below)) + part * (along.item(ceil(below + part)) - along.item(int(below))))
    return np.array(sorted(nodes))


def noise_shapes(score: Array, weight: Array, along: Array, column: int) -> tuple[Array, Skew | None]:
    """The quantiles at `SCORES`; and how they change along that column, if there are rows enough to see."""
    nodes, place = np.empty(0), np.zeros(len(score))
    if (count := min(int(weight.sum() / ROWS_PER_SKEW_NODE), MAX_SKEW_NODES)) > 1 and len(kept := along[weight > 0.5]):
        nodes = _nodes(kept, count)
        place = np.interp(along, nodes, np.arange(float(len(nodes))))
    tally, seen = np.zeros((len(nodes) + 3, DONE + 1)), np.empty((len(nodes) + 3, len(SCORES)))
    _add_up(score, weight, place, tally)
    _cross(score.argsort(), score, weight, place, tally, seen)
    _temper(tally, seen[: 1 + len(nodes)])
    return seen[0], Skew(column, nodes, seen[1 : 1 + len(nodes)]) if len(nodes) else None
