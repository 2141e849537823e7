"""Each row's nearest others.

With several inputs the rows are halved into a tree, and the four of a leaf search it together, one in each lane of a
quad. A key is a squared distance with a row's number in its last bits, so that keeping the least needs no branch.
"""

from bisect import bisect

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import formula, loop
from steadfit.core.runtime.simd import any_below, full, load, ordered, plus, store, tagged

NEIGHBOUR_LAGS = (1, 2, 3, 5, 8, 12)  # to the neighbours on each side, along one input: far ones reach past bad rows
OFFSETS = np.outer(NEIGHBOUR_LAGS, [1, -1]).ravel()
NEIGHBOURS = 12
KEPT = NEIGHBOURS + 1  # with the row itself
LEAF = 4
BUCKET = 16  # rows of a node that are all measured: more waste distances, and fewer waste branches
TINY = 1e-200  # added to squared distances, so that no key is subnormal


@formula
def _select(x: Array, order: Array, start: int, stop: int, middle: int) -> None:
    """Moves the rows with the least `x` before `middle`."""
    while stop - start > 1:
        pivot, below = x[order[(start + stop) >> 1]], start
        for i in range(start, stop):
            row = order[np.uint64(i)]
            order[np.uint64(i)], order[np.uint64(below)] = order[np.uint64(below)], row
            below += x[row] < pivot
        if middle < below:
            stop = below
            continue
        start = below
        for i in range(below, stop):  # rows that tie with the pivot are in place
            row = order[np.uint64(i)]
            if x[row] == pivot:
                order[np.uint64(i)], order[np.uint64(start)] = order[np.uint64(start)], row
                start += 1
        if middle <= start:
            return


@loop
def _grow(columns: Array, order: Array, spans: Array, boxes: Array) -> None:
    """Halves each node along the longest side of its box. Node k has the children 2k and 2k + 1, and the root is 1."""
    spans[1, 0], spans[1, 1] = 0, len(order)
    for node in range(1, len(spans)):
        start, stop, longest, length = spans[node, 0], spans[node, 1], 0, 0.0
        for axis in range(len(columns)):
            low, high = np.inf, -np.inf
            for i in range(start, stop):
                x = columns[axis, order[np.uint64(i)]]
                low, high = min(low, x), max(high, x)
            boxes[node, axis, 0], boxes[node, axis, 1] = low, high
            if high - low > length:
                longest, length = axis, high - low
        if stop - start > LEAF:
            middle = start + (stop - start + 2 * LEAF - 1) // (2 * LEAF) * LEAF  # all leaves but the last are full
            _select(columns[longest], order, start, stop, middle)
            spans[2 * node, 0], spans[2 * node, 1] = start, middle
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = middle, stop


@formula
def _may_hold(columns: Array, first: int, box: Array, best: Array) -> bool:
    """Whether a box is nearer to one of a leaf's rows than the last of its `best`."""
    squares = full(0.0)
    for axis in range(len(columns)):
        x = load(columns, axis * columns.shape[1] + first)
        gap = plus(x, -1.0, ordered(ordered(x, full(box[axis, 0]))[1], full(box[axis, 1]))[0])
        squares = plus(squares, gap, gap)
    return bool(any_below(squares, load(best, LEAF * NEIGHBOURS)))


@formula
def _offer(columns: Array, first: int, other: int, mask: int, tag: int, best: Array) -> None:
    key = full(TINY)
    for axis in range(len(columns)):
        gap = plus(full(columns[axis, np.uint64(other)]), -1.0, load(columns, axis * columns.shape[1] + first))
        key = plus(key, gap, gap)
    if any_below(key, load(best, LEAF * NEIGHBOURS)):
        key = tagged(key, mask, tag)
        for k in range(KEPT):
            lesser, key = ordered(load(best, LEAF * k), key)
            store(best, LEAF * k, lesser)


@loop
def _search(columns: Array, order: Array, spans: Array, boxes: Array, mask: int, waiting: Array, keys: Array) -> None:
    """Fills `keys`, (leaves, KEPT, LEAF). `columns` are in the tree's order. Each leaf looks at nearer nodes first."""
    for leaf in range(len(keys)):
        first, node, left, best = LEAF * leaf, 1, 0, keys[leaf]
        while spans[node, 1] - spans[node, 0] > BUCKET:
            node = 2 * node + (first >= spans[2 * node, 1])
            waiting[left], left = node ^ 1, left + 1
        waiting[left], left = node, left + 1
        while left:
            node, left = waiting[left - 1], left - 1
            if not _may_hold(columns, first, boxes[node], best):
                continue
            if spans[node, 1] - spans[node, 0] > BUCKET:
                nearer = 2 * node + (first > spans[node, 0])
                waiting[left], waiting[left + 1], left = nearer ^ 1, nearer, left + 2
            else:
                for other in range(spans[node, 0], spans[node, 1]):
                    _offer(columns, first, other, mask, order[other], best)


def _in_space(unit_X: Array) -> Array:
    (rows, inputs), leaves = unit_X.shape, -(-len(unit_X) // LEAF)
    depth, mask = (leaves - 1).bit_length() + 1, (1 << rows.bit_length()) - 1
    columns, order = np.array(unit_X.T, np.float64, order="C"), np.arange(rows, dtype=np.uint32)
    spans, boxes = np.zeros((1 << depth, 2), np.int64), np.empty((1 << depth, inputs, 2))
    _grow(columns, order, spans, boxes)
    keys, near = np.full((leaves, KEPT, LEAF), np.inf), np.empty((rows, min(NEIGHBOURS, rows - 1)), np.int32)
    columns = columns.take(order.take(np.arange(LEAF * leaves), mode="clip"), axis=1)
    _search(columns, order, spans, boxes, mask, np.empty(2 * depth, np.int64), keys)
    found = keys.view(np.int64).astype(np.int32) & mask
    near[order] = found.swapaxes(1, 2).reshape(-1, KEPT)[:rows, 1 : 1 + near.shape[1]]
    return near


@loop
def _along_line(near: Array) -> None:
    """Near an end, a missing neighbour is replaced by one on the other side."""
    rows, count = near.shape
    for i in range(rows):
        for k in range(count):
            j = i + OFFSETS[k]
            near[i, k] = j if (j >= 0) & (j < rows) else min(max(i - OFFSETS[k], 0), rows - 1)


def neighbours(unit_X: Array) -> Array:
    """Rows of one input must be in order."""
    if unit_X.shape[1] > 1:
        return _in_space(unit_X)
    _along_line(near := np.empty((len(unit_X), 2 * bisect(NEIGHBOUR_LAGS, max(2, len(unit_X) // 6))), np.int32))
    return near
