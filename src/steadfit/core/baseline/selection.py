"""Chooses among the candidate baselines, by a linear score of their features.

A flexible curve through the peaks fits as well as a stiff one beneath them, so goodness of fit alone cannot choose.
Each candidate is also fitted upside down: a baseline's own waves look alike from both sides, and peaks do not.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from steadfit.core.arrays import Array
from steadfit.core.baseline.candidates import BandwidthGrid
from steadfit.core.baseline.masking import Fits
from steadfit.core.baseline.points import Points

# What a unit of each feature adds to a candidate's log share. `python -m benchmarks.baseline_worth` learns these.
FEATURE_WEIGHTS = {
    "contact": 5.5,
    "misfit": -4.1,
    "troughs": -4.3,
    "nearness": 9.4,
    "signal": 2.4,
    "loose_ends": -4.1,
    "headroom": 4.4,
    "rough_roof": 1.7,
    "drift": -3.4,
    "spiky_steps": 3.4,
    "patchy_steps": -3.1,
    "detail": -4.5,
    "fine_detail": -4.1,
    "dive": -2.3,
}
SLOW = 0.03  # bandwidths above this share of the range are not penalised for detail
FINE = 0.005  # below this share, detail has a weight of its own: few peaks are left that a fit could climb
VISIBLE = 0.05  # residuals below this share of the labels' spread count as near: less penalises long wings of peaks
TROUGH = 4.0  # in standard errors: less counts noise as troughs
MOST_TROUGHS = 600  # troughs are sought in averages of 1/600 of the points: more sees faster waves, fewer fainter ones
BLEND_RADIUS = 2  # candidates on either side of the best that are averaged with it. Further ones disagree too much
MIN_BLEND_SHARE = 0.01  # candidates with less are dropped, which keeps the result small


def _near(values: Array, windows: Array) -> Array:
    """Each candidate's moving average."""
    return np.array([uniform_filter1d(row, window) for row, window in zip(values, windows, strict=True)])


def _troughs(score: Array, window: int) -> int:
    """How often the average residual goes from above the fit to well below it."""
    z = uniform_filter1d(score, window) * np.sqrt(window)
    low = z[(z > 0) | (z < -TROUGH)] < 0
    return int(np.count_nonzero(low[1:] > low[:-1]))


def _so_far(steps: Array) -> Array:
    return np.append(0, np.cumsum(steps))


def selection_features(grid: BandwidthGrid, points: Points, floor: Fits, roof: Fits) -> dict[str, Array]:
    """Per candidate, on log scales that level off where noise takes over. `roof` is the fit to the negated labels."""
    count = len(points.y)
    windows = np.maximum(np.minimum(np.maximum(grid.bandwidths * count, 3), count / 8), 1).astype(int)
    sizes = windows[:, None]
    pull, mass = (_near(values, windows) * sizes for values in (roof.weights * roof.scores, roof.weights))
    steps = np.abs(np.diff(floor.scores, axis=0))
    mean_step, mean_square = steps.mean(axis=1), np.mean(steps**2, axis=1)
    drift = 0.5 * np.log(mean_square + 0.3 / count)
    heights, end = floor.scores * points.noise / np.hypot(2 * points.noise, VISIBLE), 1 + count // 100
    sunk = np.maximum(points.y.min() - points.y + floor.scores * points.noise, 0)
    return {
        # The share of points where the average residual is what noise would give.
        "contact": np.log(np.mean(1 / (1 + _near(floor.scores, windows) ** 2 * sizes / 4), axis=1) + 0.003),
        # How badly it fits the points that it keeps, and how many waves it cuts through.
        "misfit": np.log(np.maximum(np.average(floor.scores**2, axis=1, weights=floor.weights), 0.5)),
        "troughs": np.log1p([_troughs(score, 1 + count // MOST_TROUGHS) / 4 for score in floor.scores]),
        # The same share as the eye sees it, however small the noise; and whether any signal is left to see.
        "nearness": np.log(np.mean(1 / (1 + heights**2), axis=1) + 0.003),
        "signal": np.log(np.minimum(np.mean(1 - floor.weights, axis=1), 0.1) + 0.005),
        # A slope that climbs to an end is more often the baseline than half a peak.
        "loose_ends": np.log1p(np.abs(heights[:, :end].mean(axis=1)) + np.abs(heights[:, -end:].mean(axis=1))),
        # How far the fit upside down stays from the points, and how badly it fits those that it keeps.
        "headroom": 2 * np.log(np.mean(np.sqrt(np.abs(roof.scores)), axis=1) + 0.1),
        "rough_roof": np.log1p(np.sum(pull**2 / (mass + 0.5), axis=1) / (np.sum(mass / (mass + 0.5), axis=1) + 1e-9)),
        # The distance to the next candidate: it changes little while the peaks are out and the baseline is in.
        "drift": np.append(drift, drift[-1]),
        # How unevenly the steps down to this candidate were spread along the input, by two measures.
        "spiky_steps": _so_far(np.log((np.sqrt(mean_square) + 0.2) / (mean_step + 0.2))),
        "patchy_steps": _so_far(np.log(mean_step + 0.2) - np.log(steps + 0.2).mean(axis=1)),
        "detail": np.log(np.clip(SLOW / grid.bandwidths, 1, SLOW / FINE)),
        "fine_detail": np.log(np.maximum(FINE / grid.bandwidths, 1)),
        # How far the fit runs below the lowest point, as it may under a peak at an end.
        "dive": np.log1p(10 * sunk.mean(axis=1)),
    }


def shares(found: dict[str, Array]) -> Array:
    """Each candidate's part in the baseline. They add up to 1."""
    total = np.sum([FEATURE_WEIGHTS[name] * feature for name, feature in found.items()], axis=0)
    odds = np.maximum(np.exp(total - total.max()) - MIN_BLEND_SHARE, 0)
    odds[np.abs(np.arange(len(odds)) - total.argmax()) > BLEND_RADIUS] = 0
    return odds / odds.sum()
