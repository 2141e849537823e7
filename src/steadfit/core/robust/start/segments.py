"""Cuts rows into segments: within one, neighbours differ by an ordinary step; between two lies a gap or a cliff.

This is agglomerative clustering on the neighbour graph. Two neighbours touch if their labels are nearly level.
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.robust.start.neighbour_graph import EDGE_STEPS, NeighbourGraph, neighbour_graph
from steadfit.core.robust.start.neighbours import neighbours
from steadfit.core.runtime.jit import formula, loop

JOINED = (0.35, 0.45)  # for one input and more: segments join if this share of the pairs between them touch
STRAY_STEP_RATIO = 4.0  # a row is a stray if its mean step is so many times that of its neighbours
FIRST_SPAN = 64  # rows: no segment starts longer, so that a chance likeness across a cliff joins little
THIRDS = np.array([1.1, 0.1, 2.1])  # one row is picked from each third of a set of tied rows: the middle one first
GOLDEN = (np.sqrt(5) - 1) / 2  # its multiples scatter evenly, and stand in for random numbers
PAIR = 1 << 32  # a tally counts pairs of neighbours in its upper 32 bits, and those that touch in its lower
# A segment is named by one of its rows. There `table` holds its size, a linked list of its parts, the segment that it
# joins, a scratch tally, and where its boundary is listed in `rims`.
SIZE, HEAD, NEXT, PARENT, TALLY, BEGIN, END = range(7)


@formula
def _gather(
    own: int, pairs: tuple[Array, Array], first: bool, segment: Array, table: Array, rims: Array, end: int
) -> int:
    """Lists in `rims`, from `end` on, each segment that borders on `own` and their tally. Returns the new end.

    On the `first` pass the parts of `own` are rows. Later they are the segments that it was made of.
    """
    (near, touch), part, begin = pairs, table[HEAD, own], end
    while part >= 0:
        for e in range(near.shape[1]) if first else range(table[BEGIN, part], table[END, part]):
            other = np.uint64(segment[np.uint64(near[part, e] if first else rims[e, 0])])
            tally = table[TALLY, other]
            rims[np.uint64(end), 0], end = other, end + ((tally == 0) & (other != own))
            table[TALLY, other] = tally + (PAIR + ((touch[part] >> e) & 1) if first else rims[e, 1])
        part = table[NEXT, part]
    for e in range(begin, end):
        rims[e, 1], table[TALLY, rims[e, 0]] = table[TALLY, rims[e, 0]], 0
    table[TALLY, own], table[BEGIN, own], table[END, own] = 0, begin, end
    return end


@loop
def _merge(
    pairs: tuple[Array, Array], min_share: float, segment: Array, table: Array, live: Array, rims: Array
) -> None:
    """Joins each segment to the larger one that the greatest share of its rim touches, until none is left to join.

    `segment` starts as each row's most alike earlier one, and ends as its segment's number. `live` starts as all rows.
    """
    rows, count, first, changed, half = len(segment), len(segment), True, True, len(rims) // 2
    for i in range(rows):
        segment[i] = segment[segment[i]] if i // FIRST_SPAN == segment[i] // FIRST_SPAN else i
        table[SIZE, i], table[HEAD, i] = 1, -1
    end = half
    while changed:
        changed, end, parts, count = False, half if end < half else 0, count, 0
        for part in live[:parts]:
            own = segment[part]
            table[NEXT, part], table[HEAD, own] = table[HEAD, own], part
            table[SIZE, own] += table[SIZE, part] * (own != part)
            live[count], count = part, count + (own == part)
        for own in live[:count]:
            size, best, parent = table[SIZE, own], min_share, own
            if 2 * size <= rows:  # else it will never meet a larger segment
                end = _gather(own, pairs, first, segment, table, rims, end)
                for e in range(table[BEGIN, own], end):
                    other, share = rims[e, 0], (rims[e, 1] & (PAIR - 1)) / ((rims[e, 1] >> 32) + 1.0)
                    if (share > best) & (2 * table[SIZE, other] + (other < own) > 2 * size):
                        best, parent, changed = share, other, True
            table[PARENT, own], table[HEAD, own] = parent, -1
        for own in live[:count]:
            root = own
            while table[PARENT, root] != root:
                root = table[PARENT, root]
            segment[own] = table[PARENT, own] = root
        first = False
    for number in range(count):
        table[TALLY, live[number]] = number
    for i in range(rows):
        root = segment[i]
        while segment[root] != root:
            root = segment[root]
        table[NEXT, i] = table[TALLY, root]
    for i in range(rows):
        segment[i] = table[NEXT, i]


def _joined(near: Array, graph: NeighbourGraph, min_share: float) -> Array:
    """Each row's segment, numbered from 0."""
    segment, rows = graph.alike.copy(), len(near)
    room = np.zeros((7, rows), np.int64), np.arange(rows), np.empty((2 * near.size + 2, 2), np.int64)
    _merge((near, graph.touch), min_share, segment, *room)
    return segment


def _representatives(unit_X: Array, y: Array) -> tuple[Array, Array]:
    """The rows that stand for the others, sorted by their inputs; and for each row, the one that stands for it.

    Of any number of rows with the same inputs, three are taken. Else a row's neighbours would all be its own ties.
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
    number: int  # of segments
    segment: Array  # per row
    step: Array  # per row: the mean step to its neighbours
    follows: Array  # False for a row that lies far from the one that stands for it, and for a stray


def _segmented(unit_X: Array, height: Array, every: Array, floor: float) -> Representatives:
    """Segments the representatives. `every` holds the heights of all rows, for when these are too few for a graph."""
    if len(unit_X) < 6:
        step = np.full(len(unit_X), max(1.7 * median(np.abs(every - median(every))), floor))
        off, none = np.abs(height - median(every)) > EDGE_STEPS * step, np.zeros(len(unit_X), np.int64)
        graph = NeighbourGraph(step, step, np.zeros(unit_X.T.shape), none, none)
        return Representatives(unit_X, height, np.zeros((len(unit_X), 0), np.int32), graph, off * np.cumsum(off))
    if unit_X.shape[1] > 1:  # a nudge far above rounding error settles ties between distances on a grid
        nudge = np.outer(np.arange(len(unit_X)) ** 2 % 9973, GOLDEN ** np.arange(1, unit_X.shape[1] + 1)) % 1
        unit_X = unit_X + 1e-5 * nudge
    graph = neighbour_graph(unit_X, height, near := neighbours(unit_X), float(floor))
    return Representatives(unit_X, height, near, graph, _joined(near, graph, JOINED[unit_X.shape[1] > 1]))


def segments_of(unit_X: Array, height: Array, floor: float) -> Segments:
    """`unit_X` holds the inputs on [0, 1], and `floor` is the least step."""
    chosen, stands_for = _representatives(unit_X, height)
    representatives = _segmented(unit_X.take(chosen, axis=0), height.take(chosen), height, floor)
    step, around, slope, _, _ = representatives.graph
    follows = ((step <= STRAY_STEP_RATIO * around) | (slope[0] != 0)).take(
        stands_for
    )  # a steep flank has large steps too
    if len(chosen) < len(height):
        follows &= np.abs(height - representatives.height[stands_for]) <= EDGE_STEPS * step[stands_for]
    segment, step = representatives.segment.take(stands_for), np.minimum(step, 2 * around).take(stands_for)
    return Segments(representatives, int(segment.max()) + 1, segment, step, follows)
