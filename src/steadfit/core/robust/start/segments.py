"""Cuts rows into segments: within one, neighbours differ by a usual step; between two lies a gap or a cliff."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.robust.start.neighbour_graph import EDGE_STEPS, NeighbourGraph, neighbour_graph
from steadfit.core.robust.start.neighbours import neighbours
from steadfit.core.runtime.jit import formula, loop

JOINED = (0.35, 0.45)  # for one input and more: the share of pairs along a boundary that must touch, to remove it
LOUDER = 4.0  # a stray row's step is more than this many times that of the rows that it lies among
FIRST_SPAN = 64  # rows: no segment starts longer, so that a chance likeness across a cliff joins little
THIRDS = np.array([1.1, 0.1, 2.1])
GOLDEN = (np.sqrt(5) - 1) / 2
PAIR = 1 << 32  # a tally holds the pairs of neighbours in its upper half, and those that touch in its lower
SIZE, HEAD, NEXT, PARENT, TALLY, BEGIN, END = range(7)  # what is kept for each segment, at the row that names it


@formula
def _gather(
    own: int, pairs: tuple[Array, Array], first: bool, segment: Array, known: Array, rims: Array, end: int
) -> int:
    """Lists a segment's rim from `end` on: who lies beyond it, and a tally. Returns the new end.

    At `first` its parts are rows, and later the segments that it was made of.
    """
    (near, touch), part, begin = pairs, known[HEAD, own], end
    while part >= 0:
        for e in range(near.shape[1]) if first else range(known[BEGIN, part], known[END, part]):
            other = np.uint64(segment[np.uint64(near[part, e] if first else rims[e, 0])])
            tally = known[TALLY, other]
            rims[np.uint64(end), 0], end = other, end + ((tally == 0) & (other != own))
            known[TALLY, other] = tally + (PAIR + ((touch[part] >> e) & 1) if first else rims[e, 1])
        part = known[NEXT, part]
    for e in range(begin, end):
        rims[e, 1], known[TALLY, rims[e, 0]] = known[TALLY, rims[e, 0]], 0
    known[TALLY, own], known[BEGIN, own], known[END, own] = 0, begin, end
    return end


@loop
def _merge(pairs: tuple[Array, Array], joined: float, segment: Array, known: Array, live: Array, rims: Array) -> None:
    """Joins each segment to the larger one that the greatest share of its rim touches, until none is left to join.

    `segment` starts as each row's most alike earlier one, and ends as its segment's number. `live` starts as all rows.
    """
    rows, count, first, changed, half = len(segment), len(segment), True, True, len(rims) // 2
    for i in range(rows):
        segment[i] = segment[segment[i]] if i // FIRST_SPAN == segment[i] // FIRST_SPAN else i
        known[SIZE, i], known[HEAD, i] = 1, -1
    end = half
    while changed:
        changed, end, parts, count = False, half if end < half else 0, count, 0
        for part in live[:parts]:
            own = segment[part]
            known[NEXT, part], known[HEAD, own] = known[HEAD, own], part
            known[SIZE, own] += known[SIZE, part] * (own != part)
            live[count], count = part, count + (own == part)
        for own in live[:count]:
            size, best, parent = known[SIZE, own], joined, own
            if 2 * size <= rows:  # else it will never meet a larger segment
                end = _gather(own, pairs, first, segment, known, rims, end)
                for e in range(known[BEGIN, own], end):
                    other, share = rims[e, 0], (rims[e, 1] & (PAIR - 1)) / ((rims[e, 1] >> 32) + 1.0)
                    if (share > best) & (2 * known[SIZE, other] + (other < own) > 2 * size):
                        best, parent, changed = share, other, True
            known[PARENT, own], known[HEAD, own] = parent, -1
        for own in live[:count]:
            root = own
            while known[PARENT, root] != root:
                root = known[PARENT, root]
            segment[own] = known[PARENT, own] = root
        first = False
    for number in range(count):
        known[TALLY, live[number]] = number
    for i in range(rows):
        root = segment[i]
        while segment[root] != root:
            root = segment[root]
        known[NEXT, i] = known[TALLY, root]
    for i in range(rows):
        segment[i] = known[NEXT, i]


def _joined(near: Array, graph: NeighbourGraph, joined: float) -> Array:
    """Each row's segment, numbered from 0."""
    segment, rows = graph.alike.copy(), len(near)
    room = np.zeros((7, rows), np.int64), np.arange(rows), np.empty((2 * near.size + 2, 2), np.int64)
    _merge((near, graph.touch), joined, segment, *room)
    return segment


def _representatives(unit_X: Array, y: Array) -> tuple[Array, Array]:
    """The rows that stand for the others, in order, and each row's nearest one. Tied rows are in order of y.

    Three rows stand for any number with the same inputs, so that usual steps are those from place to place.
    """
    order, stands_for = unit_X[:, 0].argsort(kind="stable"), np.empty(len(y), np.int64)
    along = unit_X[:, 0].take(order)
    if not np.count_nonzero(along[1:] == along[:-1]):
        stands_for[order] = np.arange(len(y))
        return order, stands_for
    order = np.lexsort([y, *unit_X.T[::-1]])
    first = np.append(True, (unit_X[order[1:]] != unit_X[order[:-1]]).any(axis=1))
    starts, site, ordered = first.nonzero()[0], first.cumsum() - 1, y.take(order)
    thirds = (THIRDS + 0.8 * (np.arange(len(starts))[:, None] ** 2 * GOLDEN % 1)) / 3  # as scattered as the rows
    picks = (starts[:, None] + (thirds * np.bincount(site)[:, None]).astype(np.int64)).take(site, axis=0)
    own = picks[np.arange(len(y)), np.abs(ordered.take(picks) - ordered[:, None]).argmin(axis=1)]
    chosen = np.zeros(len(y), np.bool_)
    chosen[own] = True
    stands_for[order] = (np.cumsum(chosen) - 1)[own]
    return order[chosen], stands_for


class Representatives(NamedTuple):
    """The rows that stand for the others."""

    inputs: Array
    height: Array
    near: Array  # (rows, neighbours)
    graph: NeighbourGraph
    segment: Array


class Segments(NamedTuple):
    representatives: Representatives
    number: int
    segment: Array  # per row
    step: Array
    follows: Array  # False for a row that lies far from the one that stands for it, or strays among calmer ones


def _segmented(V: Array, height: Array, every: Array, floor: float) -> Representatives:
    """`every` holds the heights of the other rows too."""
    if len(V) < 6:
        step, none = (
            np.full(len(V), max(1.7 * median(np.abs(every - median(every))), floor)),
            np.zeros(len(V), np.int64),
        )
        off, graph = (
            np.abs(height - median(every)) > EDGE_STEPS * step,
            NeighbourGraph(step, step, np.zeros(V.T.shape), none, none),
        )
        return Representatives(V, height, np.zeros((len(V), 0), np.int32), graph, off * np.cumsum(off))
    if V.shape[1] > 1:  # a nudge far above rounding error settles ties between distances on a grid
        V = V + 1e-5 * (np.outer(np.arange(len(V)) ** 2 % 9973, GOLDEN ** np.arange(1, V.shape[1] + 1)) % 1)
    graph = neighbour_graph(V, height, near := neighbours(V), float(floor))
    return Representatives(V, height, near, graph, _joined(near, graph, JOINED[V.shape[1] > 1]))


def segments_of(unit_X: Array, height: Array, floor: float) -> Segments:
    """`unit_X` holds the inputs on [0, 1], and `floor` is the least step."""
    chosen, stands_for = _representatives(unit_X, height)
    representatives = _segmented(unit_X.take(chosen, axis=0), height.take(chosen), height, floor)
    step, around, slope, _, _ = representatives.graph
    follows = ((step <= LOUDER * around) | (slope[0] != 0)).take(stands_for)  # a steep flank has large steps too
    if len(chosen) < len(height):
        follows &= np.abs(height - representatives.height[stands_for]) <= EDGE_STEPS * step[stands_for]
    segment = representatives.segment.take(stands_for)
    return Segments(
        representatives,
        int(segment[segment.argmax()]) + 1,
        segment,
        np.minimum(step, 2 * around).take(stands_for),
        follows,
    )
