"""Prepares rows for a baseline: sorted, without lone outliers, averaged down to a bounded number, with their noise."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from steadfit.core.arrays import Array, median, ranked

MOST_POINTS = 16_384  # more rows are averaged with their neighbours: time against the finest detail
NOISE_BLOCK = 100  # the fewest points that share a noise level: fewer follow it more closely, and less surely
MOST_BLOCKS = 16  # more, and a broad peak's own noise would fill a block
LEAST_NOISE = 1e-4  # of the labels' spread, so that exact data are not judged by the splines' own error
# differences are noise if they grow less than this when the lag doubles: more takes crowded peaks for noise
LEVEL = 1.5
# the most that the 35% quantile of differences may be over the 10% one. Noise has 3.6, crowded peaks far more
MIXED = 6.0
POINTS_PER_STEP = 50  # a series shorter than this many steps cannot tell shared noise from peaks
WILD = 5.0  # in standard deviations, past the median of a point's neighbours
FENCE = 1e6  # in spreads: further out, a label's size says no more, and would cost precision


class Points(NamedTuple):
    """Labels are `centre + spread * y`."""

    x: Array
    y: Array
    noise: Array
    low: float  # the range of the rows' inputs
    high: float
    centre: float
    spread: float


def _merged_ties(x: Array, y: Array) -> tuple[Array, Array]:
    """The distinct inputs in order, and the median label of each."""
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    starts = np.flatnonzero(np.concatenate([[True], x[1:] > x[:-1]]))
    if len(starts) == len(x):
        return x, y
    y, ends = y[np.lexsort((y, x))], np.append(starts[1:], len(x))
    return x[starts], y[(starts + ends - 1) // 2] / 2 + y[(starts + ends) // 2] / 2


def noise_of(y: Array) -> Array:
    """The standard deviation near each point, from third differences, which peaks and slopes hardly reach."""
    if len(y) < 4:
        return np.full(len(y), LEAST_NOISE)
    sizes = np.abs(np.diff(y, 3))
    blocks = min(max(len(sizes) // NOISE_BLOCK, 1), MOST_BLOCKS)
    each = len(sizes) // blocks
    smallest = np.sort(sizes[: blocks * each].reshape(blocks, each))[:, : max(3 * each // 4, 1)]
    levels = smallest.mean(axis=1) / (0.5149 * np.sqrt(20))  # the mean of the lower three quarters of a half-normal
    levels = np.maximum(levels, max(median(levels) / 3, LEAST_NOISE))
    return np.interp(np.arange(len(y)), (np.arange(blocks) + 0.5) * each + 1, levels)


def _tamed(y: Array) -> Array:
    """A lone value far below its neighbours is replaced. One far above them is a peak, which the fit leaves out."""
    if len(y) < 10:
        return y
    usual = median_filter(y, 5, mode="mirror")
    lower = median_filter(np.minimum(y, usual), 15, mode="mirror")
    return np.where(y < np.minimum(usual, lower) - WILD * noise_of(y) - 2 * np.abs(usual - lower), usual, y)


def _independent_step(y: Array) -> int:
    """How many points share their noise, as after a filter or an interpolation.

    Differences over longer and longer steps level off once the noise is independent. Those of peaks go on growing.
    """
    step, size = 1, np.inf
    for longer in (1, 2, 4, 8, 16, 32):
        if len(y) < POINTS_PER_STEP * longer:
            break
        change = y[longer:] - y[:-longer]
        for _ in range(2):
            change = change[longer:] - change[:-longer]
        before, size = size, ranked(np.abs(change), 0.35)
        if size > MIXED * ranked(np.abs(change), 0.1):
            break
        if longer > 1 and size <= LEVEL * before:
            return step
        step = longer
    return 1


def points_of(x: Array, y: Array) -> Points:
    """Of at least one row, with no NaN."""
    x, y = _merged_ties(x, y)
    centre = median(y)
    away = np.abs(y - centre)
    spread = ranked(away, 0.8) or float(away.max()) or 1.0
    y = _tamed(np.clip(y - centre, -FENCE * spread, FENCE * spread) / spread)
    low, high = float(x[0]), float(x[-1])
    if (count := min(len(x) // _independent_step(y), MOST_POINTS)) < len(x):
        starts = np.arange(count + 1) * len(x) // count
        y = -_tamed(-y)  # once averaged, a spike would pass for noise
        x, y = (np.add.reduceat(v, starts[:-1]) / np.diff(starts) for v in (x - low, y))
        x = np.minimum(low + x, high)
    return Points(x, y, noise_of(y), low, high, centre, spread)
