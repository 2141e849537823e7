"""The candidate baselines: penalised splines over the same points, on a grid of bandwidths from wide to narrow."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.baseline.points import Points
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.algebra.banded import CUBIC, SparseRows, add_cubic_products, solve_cubic
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.ruler import ruler_of
from steadfit.core.spline.tensor import Axis, Tensor

FIRST_BANDWIDTH = 0.4  # the first candidate's bandwidth, as a share of the range: nearly a straight line
LAST_BANDWIDTH = 2.0  # the last candidate's bandwidth, in points
BANDWIDTH_RATIO = 1.6  # from one candidate's bandwidth to the next: time against accuracy
MIN_CANDIDATES = 3  # candidates are judged by their neighbours
CELLS_PER_BANDWIDTH = 0.7  # more cost time, and fewer would do the penalty's smoothing
FEWEST_CELLS = 8
STRAIGHT = 0.5  # the bandwidth at which the second derivative has its full penalty. Narrower ones rely on the third
SECOND = np.array([0.0, 0, 2, 3])  # derivatives of (1, t, t^2, t^3) in the middle of a cell
THIRD = np.array([0.0, 0, 0, 6])


class Designs(NamedTuple):
    """The design matrices and penalties of all candidates, with their coefficients end to end."""

    starts: Array  # each candidate's first coefficient, and the end of the last
    column: Array  # (candidates, points, 4), counted from that start
    value: Array
    penalty: Array


class BandwidthGrid(NamedTuple):
    bandwidths: Array  # per candidate, as a share of the range
    tensors: list[Tensor]
    designs: Designs


@loop
def solve_candidate(designs: Designs, k: int, y: Array, weight: Array, work: Array, sums: Array, coef: Array) -> None:
    """Fits candidate k into its part of `coef`. `work` is two bands; the second gets the covariance."""
    start, stop = designs.starts[k], designs.starts[k + 1]
    for j in range(start, stop):
        sums[j, 0] = sums[j, 1] = 0.0
        for a in range(CUBIC):
            work[0, j, a] = designs.penalty[j, a]
    add_cubic_products(designs.column[k], designs.value[k], weight, y, work[0][start:stop], sums[start:stop])
    for j in range(start, stop):
        coef[j] = sums[j, 0]
    solve_cubic(work[0][start:stop], coef[start:stop], work[1][start:stop])


def bandwidth_grid(points: Points) -> BandwidthGrid:
    """The penalties are scaled for weights whose mean is 1."""
    count, ruler = len(points.x), ruler_of(points.x, points.low, points.high)
    size = max(MIN_CANDIDATES, 1 + int(np.log(FIRST_BANDWIDTH * count / LAST_BANDWIDTH) / np.log(BANDWIDTH_RATIO)))
    bandwidths = FIRST_BANDWIDTH * BANDWIDTH_RATIO ** -np.arange(size)
    axes = [Axis(0, ruler.edges(max(FEWEST_CELLS, int(CELLS_PER_BANDWIDTH / h))), np.empty(0)) for h in bandwidths]
    tensors, starts = [Tensor((axis,)) for axis in axes], np.cumsum([0, *(axis.size for axis in axes)])
    column, value = np.empty((size, count, CUBIC), np.uint32), np.empty((size, count, CUBIC))
    for k, tensor in enumerate(tensors):
        column[k], value[k] = Basis((tensor,)).rows(points.x[:, None])

    cells = np.array([len(axis.splines) for axis in axes])
    columns = np.concatenate([a.splines + start for a, start in zip(axes, starts, strict=False)]).astype(np.uint32)
    pieces = np.concatenate([axis.pieces for axis in axes])
    curvature, twist = (SparseRows(columns, (pieces * derivative).sum(axis=2)) for derivative in (SECOND, THIRD))
    in_cells = bandwidths * cells
    bending = (bandwidths / STRAIGHT * in_cells) ** 4
    penalty, unused = np.zeros((starts[-1], 4)), np.zeros((starts[-1], 2))
    for derivative, cost in ((curvature, bending), (twist, in_cells**6 + bending / 12)):
        derivative.add_products(np.repeat(cost * count / cells, cells), np.zeros(len(columns)), penalty, unused)
    return BandwidthGrid(bandwidths, tensors, Designs(starts, column, value, penalty))
