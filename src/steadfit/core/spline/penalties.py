"""What a tensor's penalties square: its derivatives along each axis, and the differences between its coefficients."""

from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import loop
from steadfit.core.spline.banded import SparseRows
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
    owners: Array  # per derivative: the two splines in its middle, and its axis
    steps: tuple[SparseRows, Array, Array]  # the differences; each one's input; and its weight in a squared slope
    positions: Array  # per spline: its coefficient
    volumes: Array
    log_masses: Array  # (axes, splines)


@loop
def _along_axis(
    axis: tuple[Array, ...], derivatives: Array, order: int, grid: tuple[Array, Array], out: tuple[Array, ...]
) -> None:
    """The `grid` has this axis in the middle of three dimensions."""
    (edges, splines, pieces, centres, masses), (positions, volumes) = axis, grid
    column, value, owners, pairs, signs, weight, log_masses = out
    outer, length, inner = positions.shape
    row = step = 0
    for line in range(outer * inner):
        o, i = line // inner, line % inner
        across = volumes[o, 0, i] / masses[0]
        for point in range(len(splines) * len(derivatives)):
            c, q = point // len(derivatives), point % len(derivatives)
            factor = np.sqrt(across) * (edges[c + 1] - edges[c]) ** (0.5 - order)
            for j in range(4):
                total = 0.0
                for p in range(1, 4):
                    total += pieces[c, j, p] * derivatives[q, p]
                column[row, j], value[row, j] = positions[o, splines[c, j], i], factor * total
            for side in range(2):
                owners[row, side] = (o * length + splines[c, 1 + side]) * inner + i
            row += 1
        for s in range(length):
            log_masses[(o * length + s) * inner + i] = np.log(masses[s])
        for s in range(length - 1):
            apart = centres[s + 1] - centres[s]  # a jump is free, and so is a steep slope where the knots crowd
            pairs[step, 0], pairs[step, 1] = positions[o, s, i], positions[o, s + 1, i]
            signs[step, 0], signs[step, 1] = -1.0, 1.0
            weight[step] = across * (apart > 1e-12) / max(apart, 0.2 / length)
            step += 1


def lines(tensor: Tensor, axis: int) -> tuple[int, int, int]:
    """The shape of the grid of splines with one axis in the middle."""
    return prod(tensor.shape[:axis]), tensor.shape[axis], prod(tensor.shape[axis + 1 :])


def penalties_of(tensor: Tensor, order: int) -> Penalties:
    positions, log_masses = tensor.positions.ravel(), np.empty((len(tensor.axes), tensor.size))
    volumes, parts = reduce(np.multiply.outer, [axis.masses for axis in tensor.axes]).ravel(), []
    for a, axis in enumerate(tensor.axes):
        shape, count = lines(tensor, a), tensor.size // axis.size
        rows, steps = count * len(axis.splines) * len(DERIVATIVES[order]), tensor.size - count
        own = np.empty((rows, 4), np.uint32), np.empty((rows, 4)), np.empty((rows, 3), np.uint32)
        differences = np.empty((steps, 2), np.uint32), np.empty((steps, 2)), np.empty(steps)
        known = axis.unit_edges, axis.splines, axis.pieces, axis.centres, axis.masses
        grid = positions.reshape(shape), volumes.reshape(shape)
        _along_axis(known, DERIVATIVES[order], order, grid, (*own, *differences, log_masses[a]))
        own[2][:, AXIS] = a
        parts.append((*own, *differences, np.full(steps, axis.column)))
    joined = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    column, value, owners, pairs, signs, weight, inputs = joined
    sparse = in_order if any(axis.periodic for axis in tensor.axes) else SparseRows
    return Penalties(
        sparse(column, value), owners, (sparse(pairs, signs), inputs, weight), positions, volumes, log_masses
    )
