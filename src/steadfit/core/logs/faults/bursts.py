"""Bursts of noise: stretches that zigzag around the level, far more than the log's rougher stretches do."""

from math import log

import numpy as np
from scipy.ndimage import binary_closing, median_filter

from steadfit.core.arrays import Array, median, ranked
from steadfit.core.logs.faults.episodes import HABIT, Episode, best_path, runs

LOUDER = 5.0  # times the roughness that 85% of the log stays under
ROUGHNESS_WINDOW = 11  # rows
SHORTEST_BURST = 8
ZIGZAG = 0.8  # a burst's mean step over its mean distance from the level. White noise has 1.4, and a storm far less


def _roughness(step: Array) -> Array:
    """The least distance among each three rows, so that a lone spike or cliff is not rough."""
    least = np.minimum(np.minimum(np.abs(step[1:]), np.abs(step[:-1])), np.abs(step[1:] + step[:-1]))
    return median_filter(least, ROUGHNESS_WINDOW, mode="mirror")


def _zigzags(y: Array, start: int, stop: int) -> bool:
    before, after = median(y[max(start - HABIT, 0) : start + 1]), median(y[stop - 1 : stop + HABIT])
    off = y[start:stop] - np.linspace(before, after, stop - start)
    return bool(np.abs(np.diff(off)).mean() > ZIGZAG * np.abs(off).mean())


def bursts(y: Array, usable: Array) -> list[Episode]:
    rows = np.flatnonzero(usable)
    y, step = y[rows], np.diff(y[rows])
    if not step.any():
        return []
    rough, size = _roughness(step), np.abs(step)
    usual = max(ranked(rough, 0.85), ranked(size, 0.85) / 4, ranked(size[size > 0], 0.05) / 2)
    loud = binary_closing(np.pad(rough > LOUDER * usual, ROUGHNESS_WINDOW), np.ones(ROUGHNESS_WINDOW + 4))
    found = []
    for start, stop in zip(*runs(loud[ROUGHNESS_WINDOW:-ROUGHNESS_WINDOW]), strict=True):
        if stop - start >= SHORTEST_BURST and _zigzags(y, start, stop + 2):
            typical = median(size[start:stop])
            calm = max(0.3 * typical, 8 * usual)
            while start > 0 and size[max(start - 2, 0) : start].max() > calm:
                start -= 1
            while stop < len(step) - 1 and size[stop : stop + 2].max() > calm:
                stop += 1
            found.append(Episode(int(rows[start + 1]), int(rows[stop - 1]) + 1, "burst", log(typical / usual)))
    found = best_path(found)
    gains = np.array([episode.gain for episode in found])  # a machine that is rough whenever it runs is not at fault
    return [episode for episode in found if np.count_nonzero(np.abs(gains - episode.gain) < log(2)) < HABIT]
