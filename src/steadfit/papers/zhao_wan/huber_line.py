"""Huber estimates along one input, where neighbouring queries share most of their work.

The input is cut into cells far narrower than a window. Within a cell the estimate hardly changes, so most labels are
clipped above, clipped below or not clipped for all of its queries alike. Each of those three groups pulls as one row
does, with a weight that is a polynomial in the query's place. Only the loose rows are left to read: those near a
threshold, or near the middle or an end of the window. The root is still exact.

Cells depend on the training rows alone, so a prediction does not depend on the rows predicted with it.
"""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import kernel, vector_kernel
from steadfit.papers.windows import EDGE, ZERO, first_not_below
from steadfit.papers.zhao_wan.huber_root import first_guess, root_from
from steadfit.papers.zhao_wan.lipschitz_chain import TIE

HALF_CELL = 1 / 128  # in bandwidths: wider cells are shared by more queries, and have more loose rows
DRIFT = 1 / 32  # in thresholds, by which a root may differ from that of its cell: more leaves more rows loose
LEAST_ROWS = 100  # in a window: a smaller one is as quickly read in full, even where many queries share a cell
FINEST = 1e-9  # of a place or a label: a cell or a drift that is smaller than this could be lost to rounding
GROUPS = 3  # not clipped, clipped above, and clipped below


@vector_kernel
def _weigh(x: Array, centre: float, width: float, shape: Array, out: Array) -> None:
    height, linear, quadratic, inverse = shape[0], shape[1], shape[2], 1 / width
    for i in range(len(x)):
        u = abs(x[i] - centre) * inverse
        weight = height - linear * u - quadratic * u * u
        out[i] = weight if (u * u <= EDGE) & (weight > TIE) else 0.0


@vector_kernel
def _sum_groups(x: Array, y: Array, w: Array, level: float, threshold: float, sums: Array, centre: float) -> None:
    """The sums of w, 1 and x - centre: a column for each group, and a last with the unclipped residuals as factors."""
    inner, outer = threshold * (1 - DRIFT), threshold * (1 + DRIFT)
    for group in range(GROUPS + 1):
        low, high = (outer, np.inf) if group == 1 else (-np.inf, -outer) if group == 2 else (-inner, inner)
        weights = count = offsets = 0.0
        for i in range(len(y)):
            residual = y[i] - level
            factor = (residual if group == GROUPS else 1.0) if (low <= residual) & (residual <= high) else 0.0
            weights, count, offsets = weights + factor * w[i], count + factor, offsets + factor * (x[i] - centre)
        sums[0, group], sums[1, group], sums[2, group] = weights, count, offsets


@kernel
def _list_loose(x: Array, y: Array, level: float, threshold: float, grouped: bool, work: Array, count: int) -> int:
    """Appends the places and residuals of all rows or, if they are `grouped`, of those that are in no group."""
    inner, outer = threshold * (1 - DRIFT), threshold * (1 + DRIFT)
    for i in range(len(y)):
        residual = y[i] - level
        if (not grouped) | ((inner < abs(residual)) & (abs(residual) < outer)):
            work[0, count], work[1, count], count = x[i], residual, count + 1
    return count


@kernel
def _summarise(
    x: Array, y: Array, middle: float, width: float, shape: Array, threshold: float, work: Array, groups: Array
) -> tuple[float, int]:
    """A cell's level, or NaN if it is of no use; and the number of its loose rows, which go to `work`.

    `groups` gets the sums of `_sum_groups` as quadratics in a query's distance from the middle, in bandwidths.
    """
    cuts, sums, reach = np.empty(6, np.int64), np.empty(groups.shape), 1.25 * HALF_CELL
    for k in range(6):  # around the window's low end, its middle and its high end
        cuts[k] = first_not_below(x, ZERO, len(x), middle + width * (k // 2 - 1 + (reach if k % 2 else -reach)))
    first, last = cuts[1], cuts[4]
    if last - first < LEAST_ROWS or not FINEST * abs(middle) < HALF_CELL * width or 4 * threshold == np.inf:
        return np.nan, ZERO
    w = work[2, : last - first]
    _weigh(x[first:last], middle, width, shape, w)
    level, loose = root_from(y[first:last], w, threshold, first_guess(y[first:last])), ZERO
    groups.fill(0.0)
    for k in range(5):
        start, stop, side = cuts[k], cuts[k + 1], k - 2
        loose = _list_loose(x[start:stop], y[start:stop], level, threshold, k % 2 == 1, work, loose)
        if k % 2:
            _sum_groups(x[start:stop], y[start:stop], w[start - first : stop - first], level, threshold, sums, middle)
            for group in range(GROUPS + 1):
                groups[0, group] += sums[0, group]
                groups[1, group] += side * shape[1] * sums[1, group] + 2 * shape[2] * sums[2, group] / width
                groups[2, group] -= shape[2] * sums[1, group]
    return level if FINEST * abs(level) < DRIFT * threshold else np.nan, loose


@kernel
def line_estimates(
    x: Array, y: Array, centres: Array, width: float, shape: Array, threshold: float, work: Array, out: Array
) -> None:
    """Leaves `out` as it is where a cell does not settle the estimate. Sorted `centres` are quickest.

    `work` is (3, rows + GROUPS).
    """
    half, groups, sums = HALF_CELL * width, np.empty((3, GROUPS + 1)), np.empty(GROUPS + 1)
    current, level, loose = np.nan, np.nan, 0
    for c in range(len(centres)):
        middle = x[0] + half * (2 * np.floor((centres[c] - x[0]) / (2 * half)) + 1)
        if not abs(centres[c] - middle) < 1.1 * half:
            continue
        if middle != current:
            current, (level, loose) = middle, _summarise(x, y, middle, width, shape, threshold, work, groups)
        if np.isnan(level):
            continue
        shift, residuals, w = (centres[c] - middle) / width, work[1, : loose + GROUPS], work[2, : loose + GROUPS]
        for group in range(GROUPS + 1):
            sums[group] = groups[0, group] + shift * (groups[1, group] + shift * groups[2, group])
        if sums[0] > 0 and abs(sums[GROUPS]) < np.inf:  # then the pull falls, and has one root
            _weigh(work[0, :loose], centres[c], width, shape, w)
            residuals[loose], w[loose] = sums[GROUPS] / sums[0], sums[0]
            residuals[loose + 1], w[loose + 1] = 2 * threshold, sums[1]
            residuals[loose + 2], w[loose + 2] = -2 * threshold, sums[2]
            change = root_from(residuals, w, threshold, 0.0)
            if abs(change) < 0.99 * DRIFT * threshold:
                out[c] = level + change
