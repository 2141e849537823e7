"""Cuts rows into pieces: within a piece, neighbours differ by a usual step; between pieces lies a gap or a cliff."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from steadfit.core.arrays import Array, plain
from steadfit.core.jit import kernel

OFFSETS = np.array([1, -1, 2, -2, 3, -3, 5, -5, 8, -8, 12, -12])  # along one input: far ones reach past bad rows
NEIGHBOURS = 12
USUAL = 3.0  # a link spans at most this many mean steps: for normal noise, 3.4 standard deviations
TOUCH = 1.25  # in mean steps: rows this near, once averaged with their links, touch
JOINED = (0.35, 0.45)  # for one input and more: the share of pairs along a boundary that must touch, to remove it


class Links(NamedTuple):
    height: Array  # what was compared
    near: Array  # (rows, neighbours)
    step: Array  # each row's mean step to neighbours of its own kind
    along: Array  # (rows, neighbours): the rise to each neighbour that the local slope explains
    piece: Array  # each row's piece, numbered from 0


def neighbours(U: Array) -> Array:
    """Rows of one input must be in order. Near an end, a missing neighbour is replaced by one on the other side."""
    rows = len(U)
    if U.shape[1] > 1:
        return KDTree(U, balanced_tree=False).query(U, min(NEIGHBOURS + 1, rows))[1][:, 1:].astype(np.int32, order="C")
    offsets = OFFSETS[np.abs(OFFSETS) <= max(2, rows // 6)].astype(np.int32)
    near = np.arange(rows, dtype=np.int32)[:, None] + offsets
    for end in (slice(12), slice(-12, None)):
        part = near[end]
        part[:] = np.clip(np.where((part < 0) | (part >= rows), part - 2 * offsets, part), 0, rows - 1)
    return near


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
def _touches(r: Array, along: Array, near: Array, step: Array, usual: float, touch: Array, piece: Array) -> None:
    """Marks the neighbours that are level with each row, and starts pieces from those that are very nearly so.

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
        piece[i], nearest = i, 0.3
        for k in range(count):
            j, steepest = near[i, k], 2 * along[i, k]  # any slope up to twice the row's own explains a rise
            rise = level[j] - level[i]
            apart = abs(rise - min(max(rise, min(steepest, 0.0)), max(steepest, 0.0))) / min(step[i], step[j])
            touch[i, k] = apart <= TOUCH
            if j < i and apart < nearest and step[i] < 3 * step[j]:
                piece[i], nearest = j, apart
        piece[i] = piece[piece[i]] if i // 64 == piece[i] // 64 else i


@kernel
def _merge(near: Array, touch: Array, joined: float, piece: Array) -> None:
    """Joins each piece to the larger one that the greatest share of its rim touches, until none is left to join."""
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
        size[piece[i]] += 1
        rim[i] = parent[i] = i
    on_rim, changed = rows, True
    while changed:
        changed, kept = False, 0
        for at in range(on_rim):
            head[piece[rim[at]]] = -1
        for at in range(on_rim):
            i, foreign = rim[at], False
            if 2 * size[piece[i]] > rows:  # it will never meet a larger piece
                continue
            for j in near[i]:
                foreign |= piece[j] != piece[i]
            if foreign:
                following[i], head[piece[i]], rim[kept], kept = head[piece[i]], i, i, kept + 1
        on_rim = kept
        for at in range(on_rim):
            own = piece[rim[at]]
            i, found = head[own], 0
            head[own] = -1
            while i >= 0:
                for k in range(count):
                    other = piece[near[i, k]]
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
            while parent[piece[i]] != piece[i]:
                piece[i] = parent[piece[i]]
            size[piece[i]] += 1


def boundaries(near: Array, piece: Array) -> tuple[Array, Array]:
    """The pairs of neighbours that lie in different pieces, as a row and a place in that row of `near`."""
    return np.divmod(np.flatnonzero(piece[near] != piece[:, None]), near.shape[1])


def link(U: Array, r: Array, floor: float) -> Links:
    """`r` holds the labels, less anything smooth that is known about them."""
    near, step, piece = neighbours(U), np.empty(len(r)), np.empty(len(r), np.int64)
    along, touch = np.empty(near.shape), np.empty(near.shape, np.bool_)
    _usual_steps(r, near, floor, USUAL, step)
    _slopes(r, plain(U), near, step, USUAL, along)
    _touches(r, along, near, step, USUAL, touch, piece)
    _merge(near, touch, JOINED[U.shape[1] > 1], piece)
    return Links(r, near, step, along, (np.cumsum(np.bincount(piece) > 0) - 1)[piece])
