"""The slope-limited L1 fit on a grid of two or more axes, by a primal-dual sweep.

All nodes start at the lowest value. A node with more weight above it than below has an excess of pull, and rises. It
drags along every node that the slope limit ties to it; these form its tree. When a node of a tree would rather stay,
pull flows to it from the root along the ties. A root whose excess is spent stops, and so does its tree, but for the
parts that another tree can adopt (as in Boykov and Kolmogorov's maximum flow). All trees rise at the same speed, so one
heap orders the moments at which a node passes a value or a new tie forms. When no excess is left, the flow is a dual
solution that proves the levels optimal.

Levels and weights are 64-bit integers, so that "tied" and "spent" are exact and the sweep always ends.
"""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import kernel
from steadfit.papers.zhao_wan.lipschitz_chain import TIE

BITS = 59  # of the largest level and of the total weight: sums of a few of them must fit in 63
NEVER = 2**62
REGROW = 8  # links walked per node before the trees are regrown: regrowing visits every node, and shortens the paths

# Columns of the table of nodes. A rising node's LEVEL is counted from the clock, so that rising costs nothing.
LEVEL, EXCESS, PARENT, PASSED, STAMP, DEPTH, QUEUED, SLOT = range(8)
# PARENT is the direction of the parent (direction ^ 1 is its opposite), or one of these.
RESTING, ROOT, ORPHAN = -1, -2, -3
# Columns of the table of links, which has a row for each node and direction. FLOW is the pull on the neighbour.
NEIGHBOUR, STEP, FLOW = range(3)


@kernel
def _schedule(nodes: Array, heap: Array, size: int, node: int, time: int) -> int:
    """Wakes `node` no later than `time`; waking too early is harmless. Returns the heap's new size."""
    at = nodes[node, SLOT]
    if at < 0:
        at, size = size, size + 1
    elif heap[at, 0] <= time:
        return size
    while at > 0 and heap[(at - 1) >> 1, 0] > time:
        parent = (at - 1) >> 1
        heap[at, 0], heap[at, 1] = heap[parent, 0], heap[parent, 1]
        nodes[heap[at, 1], SLOT] = at
        at = parent
    heap[at, 0], heap[at, 1], nodes[node, SLOT] = time, node, at
    return size


@kernel
def _drop_first(nodes: Array, heap: Array, last: int) -> None:
    first, at, child = heap[0, 1], 0, 1
    while child < last:
        child += heap[child + 1, 0] < heap[child, 0]
        if heap[child, 0] >= heap[last, 0]:
            break
        heap[at, 0], heap[at, 1] = heap[child, 0], heap[child, 1]
        nodes[heap[at, 1], SLOT] = at
        at, child = child, 2 * child + 1
    heap[at, 0], heap[at, 1] = heap[last, 0], heap[last, 1]
    nodes[heap[at, 1], SLOT] = at
    nodes[first, SLOT] = -1


@kernel
def _enqueue(nodes: Array, queue: Array, tail: int, node: int) -> int:
    """The queue is a ring whose length is a power of two."""
    if nodes[node, QUEUED]:
        return tail
    nodes[node, QUEUED], queue[tail & (len(queue) - 1)] = 1, node
    return tail + 1


@kernel
def _augment(nodes: Array, links: Array, orphans: Array, sink: int) -> tuple[int, int]:
    """Sends pull from the root to `sink`. Lists the nodes cut off; returns how many, and the path's length."""
    amount, node = -nodes[sink, EXCESS], sink
    while nodes[node, PARENT] != ROOT:
        up = nodes[node, PARENT]
        parent = links[node, up, NEIGHBOUR]
        if nodes[parent, LEVEL] - nodes[node, LEVEL] != links[node, up, STEP]:  # held only by pull the other way
            amount = min(amount, links[node, up, FLOW])
        node = parent
    amount = min(amount, nodes[node, EXCESS])
    nodes[node, EXCESS] -= amount
    nodes[sink, EXCESS] += amount
    count, length, node = 0, 0, sink
    while nodes[node, PARENT] != ROOT:
        up = nodes[node, PARENT]
        parent = links[node, up, NEIGHBOUR]
        links[node, up, FLOW] -= amount
        links[parent, up ^ 1, FLOW] += amount
        if links[node, up, FLOW] == 0 and nodes[parent, LEVEL] - nodes[node, LEVEL] != links[node, up, STEP]:
            nodes[node, PARENT], orphans[count] = ORPHAN, node
            count += 1
        length, node = length + 1, parent
    if nodes[node, EXCESS] == 0:
        nodes[node, PARENT], orphans[count] = ORPHAN, node
        count += 1
    return count, length


@kernel
def _depth(nodes: Array, links: Array, start: int, stamp: int) -> int:
    """The number of links from `start` to its root, or NEVER if it is cut off. `stamp` marks depths already known."""
    depth, node = 0, start
    while nodes[node, STAMP] != stamp and nodes[node, PARENT] != ROOT:
        if nodes[node, PARENT] == ORPHAN:
            return NEVER
        depth, node = depth + 1, links[node, nodes[node, PARENT], NEIGHBOUR]
    if nodes[node, PARENT] != ROOT:
        depth += nodes[node, DEPTH]
    left = depth
    while start != node:
        nodes[start, STAMP], nodes[start, DEPTH] = stamp, left
        left, start = left - 1, links[start, nodes[start, PARENT], NEIGHBOUR]
    return depth


@kernel
def _adopt(
    nodes: Array, links: Array, orphans: Array, count: int, queue: Array, tail: int, clock: int, stamp: int
) -> int:
    """Gives each orphan the parent nearest to a root, or lets it rest. Returns the queue's new tail."""
    done, ring = 0, len(orphans) - 1
    while done < count:
        node = orphans[done & ring]
        done += 1
        best, least = RESTING, NEVER
        for way in range(links.shape[1]):
            other = links[node, way, NEIGHBOUR]
            if other < 0 or nodes[other, PARENT] == RESTING:
                continue
            if links[node, way, FLOW] > 0 or nodes[other, LEVEL] - nodes[node, LEVEL] == links[node, way, STEP]:
                depth = _depth(nodes, links, other, stamp)
                if depth < least:
                    best, least = way, depth
        nodes[node, PARENT] = best
        if best != RESTING:
            continue
        nodes[node, LEVEL] += clock
        for way in range(links.shape[1]):
            other = links[node, way, NEIGHBOUR]
            if other < 0 or nodes[other, PARENT] == RESTING:
                continue
            tail = _enqueue(nodes, queue, tail, other)
            if nodes[other, PARENT] == way ^ 1:
                nodes[other, PARENT], orphans[count & ring] = ORPHAN, other
                count += 1
    return tail


@kernel
def _sweep(
    nodes: Array, links: Array, values: Array, weights: Array, heap: Array, queue: Array, orphans: Array
) -> None:
    """Raises the nodes until all rest. Each node's values are sorted."""
    zero: Any = np.int64(0)  # a literal 0 would compile each kernel that it is passed to twice
    clock = stamp = size = head = walked = zero
    tail = len(nodes)
    while head < tail or size > 0:
        if walked > REGROW * len(nodes):
            walked = 0
            for node in range(len(nodes)):
                if nodes[node, PARENT] == ROOT:
                    tail = _enqueue(nodes, queue, tail, node)
                elif nodes[node, PARENT] != RESTING:
                    nodes[node, PARENT] = RESTING
                    nodes[node, LEVEL] += clock
        if head < tail:
            node = queue[head & (len(queue) - 1)]
            nodes[node, QUEUED] = 0
            head += 1
        else:
            clock, node = heap[0, 0], heap[0, 1]
            size -= 1
            _drop_first(nodes, heap, size)
        if nodes[node, PARENT] == RESTING:
            continue
        level, passed = nodes[node, LEVEL] + clock, nodes[node, PASSED]
        while passed < values.shape[1] and values[node, passed] <= level:
            nodes[node, EXCESS] -= 2 * weights[node, passed]
            passed += 1
        nodes[node, PASSED] = passed
        while nodes[node, PARENT] != RESTING:
            if nodes[node, PARENT] == ROOT and nodes[node, EXCESS] <= 0:
                nodes[node, PARENT], orphans[0], count = ORPHAN, node, 1
            elif nodes[node, EXCESS] < 0:
                count, length = _augment(nodes, links, orphans, node)
                walked += length
            else:
                break
            stamp += 1
            tail = _adopt(nodes, links, orphans, count, queue, tail, clock, stamp)
        if nodes[node, PARENT] == RESTING:
            continue
        wait = values[node, passed] - level if passed < values.shape[1] else NEVER
        for way in range(links.shape[1]):
            other = links[node, way, NEIGHBOUR]
            if other < 0 or nodes[other, PARENT] != RESTING:
                continue
            slack = nodes[other, LEVEL] + links[node, way, STEP] - level
            if slack == 0 or links[node, way, FLOW] < 0:
                nodes[other, PARENT] = way ^ 1
                nodes[other, LEVEL] -= clock
                tail = _enqueue(nodes, queue, tail, other)
            else:
                wait = min(wait, slack)
        if wait < NEVER:
            size = _schedule(nodes, heap, size, node, clock + wait)


@kernel
def _limit_room(nodes: Array, links: Array, slack: Array, room: Array, queue: Array) -> None:
    """Shortest paths: a node can move no further than a neighbour can, plus that neighbour's slack towards it."""
    tail: Any = np.int64(0)
    head = 0
    for node in range(len(nodes)):
        if room[node] < np.inf:
            tail = _enqueue(nodes, queue, tail, node)
    while head < tail:
        node = queue[head & (len(queue) - 1)]
        nodes[node, QUEUED] = 0
        head += 1
        for way in range(links.shape[1]):
            other = links[node, way, NEIGHBOUR]
            if other >= 0 and room[node] + slack[node, way] < room[other]:
                room[other] = room[node] + slack[node, way]
                tail = _enqueue(nodes, queue, tail, other)


def _neighbours(shape: tuple[int, ...], steps: list[Array]) -> tuple[Array, Array]:
    """For each node and direction, the next node (-1 for none) and the step allowed to it."""
    number = np.arange(np.prod(shape)).reshape(shape)
    neighbour, step = np.full((*shape, 2 * len(shape)), -1), np.zeros((*shape, 2 * len(shape)))
    for axis, along in enumerate(steps):
        lower, upper = ((slice(None),) * axis + (part, ...) for part in (slice(None, -1), slice(1, None)))
        neighbour[*lower, 2 * axis], neighbour[*upper, 2 * axis + 1] = number[upper], number[lower]
        step[*lower, 2 * axis] = step[*upper, 2 * axis + 1] = along.reshape(-1, *[1] * (len(shape) - axis - 1))
    return neighbour.reshape(number.size, -1), step.reshape(number.size, -1)


def _shift_to_middle(nodes: Array, links: Array, step: Array, values: Array, weights: Array, queue: Array) -> Array:
    """From one minimiser to the midpoint of the extreme ones.

    Every minimiser agrees with the flow: links that carry pull stay taut, and a node moves only between values where
    its own pull balances the flow.
    """
    level, flow = nodes[:, LEVEL], links[:, :, FLOW]
    total, outflow = weights.sum(axis=1), flow.sum(axis=1)
    rounding = int(TIE * np.median(total[total > 0]))
    taut, rise, above = np.abs(flow) > rounding, level[links[:, :, NEIGHBOUR]] - level[:, None], values - level[:, None]
    shift = np.zeros(len(nodes))
    for sign in (1, -1):
        ahead = (sign * above > 0) & (weights > 0)
        balanced = 2 * (weights * ahead).sum(axis=1) - total - sign * outflow >= -rounding
        room = np.where(balanced, np.where(ahead, sign * above, np.inf).min(axis=1), 0.0)
        _limit_room(nodes, links, np.where(taut, 0.0, np.maximum(step - sign * rise, 0)), room, queue)
        shift += sign * room / 2
    return shift


def fit_grid(values: Array, weights: Array, steps: list[Array]) -> Array:
    """The midpoint of the least and the greatest minimiser. `values` and `weights` are (*shape, k)."""
    shape, k = values.shape[:-1], values.shape[-1]
    order = np.argsort(values.reshape(-1, k), axis=1) + np.arange(0, values.size, k)[:, None]
    values, weights = values.ravel()[order], weights.ravel()[order]
    bits = BITS - np.frexp(np.abs(values).max())[1]  # scaling by a power of two keeps exact ties exact
    values = np.rint(np.ldexp(values, bits)).astype(np.int64)
    weights = np.rint(np.ldexp(weights, BITS - np.frexp(weights.sum())[1])).astype(np.int64)
    neighbour, step = _neighbours(shape, [np.ldexp(along, bits) for along in steps])

    links = np.zeros((*step.shape, 3), np.int64)
    links[:, :, NEIGHBOUR], links[:, :, STEP] = neighbour, np.minimum(step, 2.0 ** (BITS + 1))
    nodes = np.zeros((len(values), 8), np.int64)
    nodes[:, LEVEL], nodes[:, EXCESS], nodes[:, QUEUED], nodes[:, SLOT] = values.min(), weights.sum(axis=1), 1, -1
    nodes[:, PARENT] = np.where(nodes[:, EXCESS] > 0, ROOT, RESTING)
    queue = np.arange(1 << len(nodes).bit_length())
    _sweep(nodes, links, values, weights, np.empty((len(nodes), 2), np.int64), queue, np.empty_like(queue))
    middle = nodes[:, LEVEL] + _shift_to_middle(nodes, links, step, values, weights, queue)
    return np.ldexp(middle, -bits).reshape(shape)
