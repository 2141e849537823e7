"""The rows whose weighted squares make a tensor's penalties: derivatives, and differences of coefficients."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.algebra.banded import SparseRows
from steadfit.core.spline.tensor import Tensor, in_order

GAUSS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
THREE_POINTS = (0.5 + np.array([-1, 0, 1]) * np.sqrt(0.15), np.array([5, 8, 5]) / 18)
DERIVATIVES = {  # of (1, t, t^2, t^3), scaled so that the squares sum to the integral over a cell
    1: np.array([np.sqrt(w) * np.array([0, 1, 2 * t, 3 * t * t]) for t, w in zip(*THREE_POINTS, strict=True)]),
    2: np.array([[0, 0, 2, 6 * t] for t in GAUSS]) / np.sqrt(2),
    3: np.array([[0.0, 0, 0, 6]]),
}
LEFT, RIGHT, AXIS = range(3)  # the columns of `Penalties.owners`


class Penalties(NamedTuple):
    """Splines are numbered along their grid in C order, which is not the order of the coefficients."""

    rows: SparseRows  # the derivatives
    owners: Array  # per derivative: the two splines that set its stiffness, and its axis
    steps: tuple[SparseRows, Array, Array]  # the differences; each one's input; and its weight in a squared slope
    positions: Array  # per spline: its coefficient
    volumes: Array  # per spline: its integral
    log_masses: Array  # (axes, splines): the log of its integral along each axis


@loop
def _along_axis(
    axis: tuple[Array, ...],
    derivatives: Array,
    numbers: tuple[int, ...],
    grid: tuple[Array, ...],
    out: tuple[Array, ...],
) -> None:
    (edges, splines, pieces, centres, masses), (a, source, stride, order) = axis, numbers
    (positions, volumes, log_masses), (column, value, owners, pairs, signs, inputs, weight) = grid, out
    length, row, step = len(masses), 0, 0
    for line in range(len(positions) // length):
        start = line // stride * length * stride + line % stride
        across = volumes[start] / masses[0]
        for c in range(len(splines)):
            width = edges[c + 1] - edges[c]
            factor = np.sqrt(across * width) / width**order
            for q in range(len(derivatives)):
                for j in range(4):
                    total = 0.0
                    for p in range(1, 4):
                        total += pieces[c, j, p] * derivatives[q, p]
                    column[row, j], value[row, j] = positions[start + splines[c, j] * stride], factor * total
                owners[row, LEFT], owners[row, RIGHT] = start + splines[c, 1] * stride, start + splines[c, 2] * stride
                owners[row, AXIS], row = a, row + 1
        for s in range(length):
            log_masses[a, start + s * stride] = np.log(masses[s])
        for s in range(length - 1):
            apart = centres[s + 1] - centres[s]  # a jump is free, and so is a steep slope where the knots crowd
            pairs[step, 0], pairs[step, 1] = positions[start + s * stride], positions[start + (s + 1) * stride]
            signs[step, 0], signs[step, 1], inputs[step] = -1.0, 1.0, source
            weight[step], step = across * (apart > 1e-12) / max(apart, 0.2 / length), step + 1


def penalties_of(tensor: Tensor, order: int) -> Penalties:
    volumes, stride, folded = reduce(np.multiply.outer, [axis.masses for axis in tensor.axes]), tensor.size, False
    grid, parts = (tensor.positions.ravel(), volumes.ravel(), np.empty((len(tensor.axes), tensor.size))), []
    for a, axis in enumerate(tensor.axes):
        stride, lines, folded = stride // axis.size, tensor.size // axis.size, folded or axis.periodic
        rows, steps = lines * len(axis.splines) * len(DERIVATIVES[order]), tensor.size - lines
        own = np.empty((rows, 4), np.uint32), np.empty((rows, 4)), np.empty((rows, 3), np.uint32)
        parts.append(
            (*own, np.empty((steps, 2), np.uint32), np.empty((steps, 2)), np.empty(steps, np.int64), np.empty(steps))
        )
        known = axis.unit_edges, axis.splines, axis.pieces, axis.centres, axis.masses
        _along_axis(known, DERIVATIVES[order], (a, axis.column, stride, order), grid, parts[-1])
    joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    column, value, owners, pairs, signs, inputs, weight = joined
    sparse = in_order if folded else SparseRows
    return Penalties(sparse(column, value), owners, (sparse(pairs, signs), inputs, weight), *grid)
