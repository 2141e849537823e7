"""Cuts rows into pieces: within a piece, neighbours differ by a usual step; between pieces lies a gap or a cliff."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from steadfit.core.arrays import Array
from steadfit.core.jit import kernel

OFFSETS = np.array([1, -1, 2, -2, 3, -3, 5, -5, 8, -8, 12, -12])  # along one input: far ones reach past bad rows
NEIGHBOURS = 12
USUAL = 3.0  # a link spans at most this many mean steps: for normal noise, 3.4 standard deviations
JOINED = 0.35  # the share of links along their whole boundary that makes two pieces one


class Links(NamedTuple):
    near: Array  # (rows, neighbours)
    step: Array  # each row's mean step to neighbours of its own kind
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
def _root(parent: Array, i: int) -> int:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@kernel
def _fragments(r: Array, near: Array, step: Array, usual: float, linked: Array, parent: Array) -> None:
    """Joins rows only where they are close after averaging over their links, so that a chance link joins nothing."""
    rows, count = near.shape
    smooth = np.empty(rows)
    for i in range(rows):
        total, links = r[i], 1.0
        for k in range(count):
            j = near[i, k]
            linked[i, k] = link = abs(r[i] - r[j]) <= usual * min(step[i], step[j])
            total += r[j] * link
            links += link
        smooth[i], parent[i] = total / links, i
    for i in range(rows):
        best, nearest = -1, np.inf
        for k in range(count):
            j = near[i, k]
            if linked[i, k] and step[i] < 3 * step[j] and step[j] < 3 * step[i]:
                apart = abs(smooth[i] - smooth[j])
                if apart < nearest:
                    best, nearest = j, apart
                if apart <= 0.25 * min(step[i], step[j]) and parent[i] != parent[j]:
                    a, b = _root(parent, i), _root(parent, j)
                    parent[max(a, b)] = min(a, b)
        if best >= 0 and nearest <= min(step[i], step[best]):
            a, b = _root(parent, i), _root(parent, best)
            parent[max(a, b)] = min(a, b)
    for i in range(rows):
        parent[i] = _root(parent, i)


@kernel
def _merge(first: Array, second: Array, parent: Array) -> None:
    """Joins pairs in the given order, each piece at most once as the smaller and never after it has grown."""
    busy = np.zeros(len(parent), np.int64)
    for k in range(len(first)):
        small, large = first[k], second[k]
        if busy[small] == 0 and busy[large] != 1:
            parent[small], busy[small], busy[large] = large, 1, 2


def boundaries(near: Array, piece: Array) -> tuple[Array, Array]:
    """The pairs of neighbours that lie in different pieces, as a row and a place in that row of `near`."""
    return np.divmod(np.flatnonzero(piece[near] != piece[:, None]), near.shape[1])


def link(U: Array, r: Array, floor: float) -> Links:
    """`r` holds the labels, less anything smooth that is known about them."""
    near, step, piece = neighbours(U), np.empty(len(r)), np.empty(len(r), np.int64)
    linked = np.empty(near.shape, np.bool_)
    _usual_steps(r, near, floor, USUAL, step)
    _fragments(r, near, step, USUAL, linked, piece)
    row, k = boundaries(near, piece)
    a, b, links, pairs = piece[row], piece[near[row, k]], linked[row, k].astype(float), np.ones(len(row))
    while len(a):
        sizes = np.bincount(piece, minlength=len(r))
        swap = (sizes[a] > sizes[b]) | ((sizes[a] == sizes[b]) & (a > b))
        keys, which = np.unique(np.where(swap, b * len(r) + a, a * len(r) + b), return_inverse=True)
        (a, b), links, pairs = np.divmod(keys, len(r)), np.bincount(which, links), np.bincount(which, pairs)
        share = links / (pairs + 2)
        good = np.flatnonzero(share >= JOINED)
        if not len(good):
            break
        good = good[np.argsort(-share[good], kind="stable")]
        parent = np.arange(len(r))
        _merge(a[good], b[good], parent)
        piece, a, b = parent[piece], parent[a], parent[b]
        a, b, links, pairs = (values[a != b] for values in (a, b, links, pairs))
    return Links(near, step, (np.cumsum(np.bincount(piece) > 0) - 1)[piece])
