"""Cuts rows into segments: within one, neighbours differ by a usual step; between two lies a gap or a cliff."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, median, plain
from steadfit.core.jit import kernel, loop
from steadfit.core.order import select
from steadfit.core.robust.neighbours import neighbours

USUAL = 3.0  # a link spans at most this many mean steps: for normal noise, 3.4 standard deviations
TOUCH = 1.25  # in mean steps: rows this near, once averaged with their links, touch
JOINED = (0.35, 0.45)  # for one input and more: the share of pairs along a boundary that must touch, to remove it
LOUDER = 4.0  # a stray row's step is more than this many times that of the rows that it lies among
THIRDS = np.array([1.1, 0.1, 2.1])
GOLDEN = (np.sqrt(5) - 1) / 2


class Links(NamedTuple):
    height: Array  # what was compared
    near: Array  # (rows, neighbours)
    step: Array  # each row's mean step to neighbours of its own kind
    along: Array  # (rows, neighbours): the rise to each neighbour that the local slope explains
    segment: Array  # each row's segment, numbered from 0


@kernel
def _usual_steps(r: Array, near: Array, floor: float, usual: float, step: Array) -> None:
    """Starts from a low quantile of each row's steps, which bad neighbours cannot raise, and pools it over links."""
    rows, count = near.shape
    total, links = np.empty(rows), np.empty(rows)
    for i in range(rows):
        first = second = third = np.inf
        for j in near[i]:
            apart = abs(r[i] - r[j])
            third = min(third, max(second, apart))
            second = min(second, max(first, apart))
            first = min(first, apart)
        step[i] = max(2.5 * third if count > 8 else 1.5 * second, floor)
    for _ in range(2):
        for i in range(rows):
            summed = linked = 0.0
            for j in near[i]:
                apart = abs(r[i] - r[j])
                link = apart <= usual * min(step[i], step[j])
                summed += apart * link
                linked += link
            total[i], links[i] = summed, linked
        pooled = np.empty(rows)
        for i in range(rows):
            summed, linked = total[i], links[i]
            for j in near[i]:
                link = abs(r[i] - r[j]) <= usual * min(step[i], step[j])
                summed += total[j] * link
                linked += links[j] * link
            pooled[i] = max(1.1 * summed / linked, floor) if linked else step[i]
        for i in range(rows):
            step[i] = pooled[i]


@kernel
def _slopes(r: Array, U: Array, near: Array, step: Array, usual: float, along: Array) -> None:
    """The rise to each neighbour on the plane through a row's links, or 0 where that explains little."""
    count, left, link = near.shape[1], np.empty(near.shape[1]), np.empty(near.shape[1])
    for i in range(len(near)):
        links = before = after = 0.0
        for k in range(count):
            j = near[i, k]
            link[k] = abs(r[j] - r[i]) <= usual * min(step[i], step[j])
            left[k], along[i, k] = (r[j] - r[i]) * link[k], 0.0
            links, before = links + link[k], before + left[k] ** 2
        for turn in range(2 * U.shape[1] - 1):
            a, pull, size = turn % U.shape[1], 0.0, 1e-300
            for k in range(count):
                run = (U[near[i, k], a] - U[i, a]) * link[k]
                pull, size = pull + run * left[k], size + run * run
            for k in range(count):
                rise = (U[near[i, k], a] - U[i, a]) * (pull / size)
                left[k], along[i, k] = left[k] - rise * link[k], along[i, k] + rise
        for k in range(count):
            after += left[k] ** 2
        if links < 2 + U.shape[1] or after > 0.03 * (links - U.shape[1]) * before / U.shape[1]:
            for k in range(count):
                along[i, k] = 0.0


@kernel
def _touches(r: Array, along: Array, near: Array, step: Array, usual: float, touch: Array, segment: Array) -> None:
    """Marks the neighbours that are level with each row, and starts segments from those that are very nearly so.

    Rows are first averaged with their links, twice, so that one halfway up a cliff slides to one side.
    """
    rows, count = near.shape
    level, before = np.empty(rows), np.empty(rows)
    for turn in range(2):
        for i in range(rows):
            before[i] = level[i] if turn else r[i]
        for i in range(rows):
            total, links, reach = 0.0, 1.0, (0.6 * usual if turn else usual)
            for k in range(count):
                j = near[i, k]
                rise = before[j] - before[i] - along[i, k]
                link = abs(rise) <= reach * min(step[i], step[j])
                total, links = total + link * rise, links + link
            level[i] = before[i] + total / links
    for i in range(rows):
        segment[i], nearest = i, 0.3
        for k in range(count):
            j, steepest = near[i, k], 2 * along[i, k]  # any slope up to twice the row's own explains a rise
            rise = level[j] - level[i]
            apart = abs(rise - min(max(rise, min(steepest, 0.0)), max(steepest, 0.0))) / min(step[i], step[j])
            touch[i, k] = apart <= TOUCH
            if j < i and apart < nearest and step[i] < 3 * step[j]:
                segment[i], nearest = j, apart
        segment[i] = segment[segment[i]] if i // 64 == segment[i] // 64 else i


@kernel
def _merge(near: Array, touch: Array, joined: float, segment: Array) -> None:
    """Joins each segment to the larger one that the greatest share of its rim touches, until none is left to join."""
    rows, count = near.shape
    size, met, touching = np.zeros(rows, np.int64), np.zeros(rows, np.int64), np.zeros(rows, np.int64)
    head, following, rim, parent = (
        np.zeros(rows, np.int64),
        np.zeros(rows, np.int64),
        np.zeros(rows, np.int64),
        np.zeros(rows, np.int64),
    )
    others = np.zeros(rows, np.int64)
    for i in range(rows):
        size[segment[i]] += 1
        rim[i] = parent[i] = i
    on_rim, changed = rows, True
    while changed:
        changed, kept = False, 0
        for at in range(on_rim):
            head[segment[rim[at]]] = -1
        for at in range(on_rim):
            i, foreign = rim[at], False
            if 2 * size[segment[i]] > rows:  # it will never meet a larger segment
                continue
            for j in near[i]:
                foreign |= segment[j] != segment[i]
            if foreign:
                following[i], head[segment[i]], rim[kept], kept = head[segment[i]], i, i, kept + 1
        on_rim = kept
        for at in range(on_rim):
            own = segment[rim[at]]
            i, found = head[own], 0
            head[own] = -1
            while i >= 0:
                for k in range(count):
                    other = segment[near[i, k]]
                    if size[other] > size[own] or (size[other] == size[own] and other < own):
                        if not met[other]:
                            others[found], found = other, found + 1
                        met[other], touching[other] = met[other] + 1, touching[other] + touch[i, k]
                i = following[i]
            best = joined
            for other in others[:found]:
                share = touching[other] / (met[other] + 1.0)
                if share > best:
                    best, parent[own], changed = share, other, True
                met[other] = touching[other] = 0
        for i in range(rows):
            size[i] = 0
        for i in range(rows):
            while parent[segment[i]] != segment[i]:
                segment[i] = parent[segment[i]]
            size[segment[i]] += 1


def link(U: Array, r: Array, floor: float) -> Links:
    """`r` holds the labels, less anything smooth that is known about them."""
    near, step, segment = neighbours(U), np.empty(len(r)), np.empty(len(r), np.int64)
    along, touch = np.empty(near.shape), np.empty(near.shape, np.bool_)
    _usual_steps(r, near, floor, USUAL, step)
    _slopes(r, plain(U), near, step, USUAL, along)
    _touches(r, along, near, step, USUAL, touch, segment)
    _merge(near, touch, JOINED[U.shape[1] > 1], segment)
    return Links(r, near, step, along, ((np.bincount(segment) > 0).cumsum() - 1).take(segment))


def _representatives(U: Array, y: Array) -> tuple[Array, Array]:
    """The rows that stand for the others, in order, and each row's nearest one. Tied rows are in order of y.

    Three rows stand for any number with the same inputs, so that usual steps are those from place to place.
    """
    order, stands_for = U[:, 0].argsort(kind="stable"), np.empty(len(y), np.int64)
    along = U[:, 0].take(order)
    if not np.count_nonzero(along[1:] == along[:-1]):
        stands_for[order] = np.arange(len(y))
        return order, stands_for
    order = np.lexsort([y, *U.T[::-1]])
    first = np.append(True, (U[order[1:]] != U[order[:-1]]).any(axis=1))
    starts, site, ordered = first.nonzero()[0], first.cumsum() - 1, y.take(order)
    thirds = (THIRDS + 0.8 * (np.arange(len(starts))[:, None] ** 2 * GOLDEN % 1)) / 3  # as scattered as the rows
    picks = (starts[:, None] + (thirds * np.bincount(site)[:, None]).astype(np.int64)).take(site, axis=0)
    own = picks[np.arange(len(y)), np.abs(ordered.take(picks) - ordered[:, None]).argmin(axis=1)]
    chosen = np.zeros(len(y), np.bool_)
    chosen[own] = True
    stands_for[order] = (np.cumsum(chosen) - 1)[own]
    return order[chosen], stands_for


class Segments(NamedTuple):
    links: Links  # of the rows that stand for the others
    number: int
    segment: Array  # per row
    step: Array
    follows: Array  # False for a row that lies far from the one that stands for it, or strays among calmer ones


@loop
def _calm_steps(near: Array, step: Array, along: Array, calm: Array, stray: Array, work: Array) -> None:
    """Cuts each step to twice that of the calmer third of its neighbours, and marks those far above it."""
    count = near.shape[1]
    for i in range(len(step)):
        calmer = 0
        for k in range(count):
            calmer += 2 * step[np.uint64(near[i, k])] < step[i]
        if calmer > count // 3:
            sloped = False  # a steep flank has large steps too
            for k in range(count):
                work[k], sloped = step[near[i, k]], sloped | (along[i, k] != 0)
            around = select(work, count, 0.34)
            calm[i], stray[i] = 2 * around, step[i] > LOUDER * around and not sloped


def segments_of(U: Array, height: Array, floor: float) -> Segments:
    """`U` holds the inputs on [0, 1], and `floor` is the least step."""
    chosen, stands_for = _representatives(U, height)
    V = U.take(chosen, axis=0)
    if V.shape[1] > 1:  # a nudge far above rounding error settles ties between distances on a grid
        V = V + 1e-5 * (np.outer(np.arange(len(V)) ** 2 % 9973, GOLDEN ** np.arange(1, V.shape[1] + 1)) % 1)
    if len(chosen) < 6:
        step = np.full(len(chosen), max(1.7 * median(np.abs(height - median(height))), floor))
        off = np.abs(height[chosen] - median(height)) > USUAL * step
        near = np.zeros((len(chosen), 0), np.int32)
        links = Links(height[chosen], near, step, np.zeros(near.shape), off * np.cumsum(off))
    else:
        links = link(V, height.take(chosen), floor)
    step, stray = links.step.copy(), np.zeros(len(chosen), np.bool_)
    _calm_steps(links.near, links.step, links.along, step, stray, np.empty(links.near.shape[1]))
    follows = ~stray.take(stands_for)
    if len(chosen) < len(height):
        follows &= np.abs(height - links.height[stands_for]) <= USUAL * links.step[stands_for]
    segment = links.segment.take(stands_for)
    return Segments(links, int(segment[segment.argmax()]) + 1, segment, step.take(stands_for), follows)
