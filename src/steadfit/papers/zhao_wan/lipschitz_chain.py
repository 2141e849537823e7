"""The slope-limited L1 fit along one axis, by dynamic programming (the "slope trick").

The least cost of the nodes so far is a convex, piecewise linear function of the last node's value. Its kinks are kept
in two heaps, one on each side of the minimum. Going on to the next node moves both heaps outwards by the step, and a
value with weight w adds a kink of size 2w.
"""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import kernel

TIE = 2.0**-40  # sums of weights this close, relative to their size, tie: above rounding, below any real difference


@kernel
def _push(heaps: Array, side: int, size: int, key: float, weight: float) -> None:
    while size > 0 and heaps[side, (size - 1) >> 1, 0] > key:
        parent = (size - 1) >> 1
        heaps[side, size, 0], heaps[side, size, 1] = heaps[side, parent, 0], heaps[side, parent, 1]
        size = parent
    heaps[side, size, 0], heaps[side, size, 1] = key, weight


@kernel
def _pop(heaps: Array, side: int, last: int) -> None:
    at, child = 0, 1
    while child < last:
        child += heaps[side, child + 1, 0] < heaps[side, child, 0]
        if heaps[side, child, 0] >= heaps[side, last, 0]:
            break
        heaps[side, at, 0], heaps[side, at, 1] = heaps[side, child, 0], heaps[side, child, 1]
        at, child = child, 2 * child + 1
    heaps[side, at, 0], heaps[side, at, 1] = heaps[side, last, 0], heaps[side, last, 1]


@kernel
def _forward(values: Array, weights: Array, steps: Array, heaps: Array, sizes: Array, ends: Array) -> None:
    """Writes the ends of each node's interval of minima, the left one negated.

    Side 0 is the left heap, mirrored so that both are min-heaps. A kink lies at its key plus `moved`.
    """
    moved = 0.0
    for node in range(len(values)):
        surplus = total = 0.0  # surplus: the size of kinks that must pass from the left heap to the right one
        for j in range(values.shape[1]):
            value, weight = values[node, j], weights[node, j]
            if weight > 0:
                side = 0 if sizes[0] > 0 and -value - moved > heaps[0, 0, 0] else 1
                _push(heaps, side, sizes[side], (2 * side - 1) * value - moved, 2 * weight)
                sizes[side] += 1
                surplus += (1 - 2 * side) * weight
                total += weight
        side = 0 if surplus > 0 else 1
        owed = abs(surplus) if abs(surplus) > TIE * total else 0.0
        while owed > 0 and sizes[side] > 0:
            key, weight = heaps[side, 0, 0], heaps[side, 0, 1]
            if weight - owed > TIE * weight:
                heaps[side, 0, 1] = weight - owed
                weight = owed
            else:
                sizes[side] -= 1
                _pop(heaps, side, sizes[side])
            _push(heaps, 1 - side, sizes[1 - side], -(key + moved) - moved, weight)
            sizes[1 - side] += 1
            owed = owed - weight if owed - weight > TIE * weight else 0.0
        for side in range(2):
            ends[side, node] = heaps[side, 0, 0] + moved if sizes[side] > 0 else np.inf
        if node < len(steps):
            moved += steps[node]


@kernel
def _backward(ends: Array, steps: Array) -> None:
    """Moves each end to within a step of the next node's."""
    for node in range(len(steps) - 1, -1, -1):
        if ends[node] > ends[node + 1] + steps[node]:
            ends[node] = ends[node + 1] + steps[node]
        elif ends[node] < ends[node + 1] - steps[node]:
            ends[node] = ends[node + 1] - steps[node]


def fit_chain(values: Array, weights: Array, steps: Array) -> Array:
    """The midpoint of the least and the greatest minimiser. `values` and `weights` are (nodes, k)."""
    nodes, k = values.shape
    ends = np.empty((2, nodes))
    _forward(values, weights, steps, np.empty((2, nodes * (k + 1), 2)), np.zeros(2, np.int64), ends)
    _backward(ends[0], steps)
    _backward(ends[1], steps)
    return ends[1] / 2 - ends[0] / 2
