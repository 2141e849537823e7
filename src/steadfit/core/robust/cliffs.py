"""Checks on a cliff between pieces along one input, which its nearest rows alone could get wrong."""

import numpy as np
from scipy import special

from steadfit.core.arrays import Array, median

WINDOWS = (12, 24, 48)  # rows on each side
HEIGHT = 2.0  # in standard deviations of the noise
RIM = 50  # rows
GAP = 0.25  # of the stretch that the rows of a contact cover: chance seldom leaves so much of it empty


def step_between(x: Array, y: Array, second: Array) -> tuple[float, float, float]:
    """Fits one parabola, with a step for the rows marked `second`. Returns the step, its error and the noise."""
    u = (x - x.mean()) / (np.ptp(x) or 1.0)
    columns = np.column_stack([y, second])
    smooth = np.vander(u, 3)
    y, second = (columns - smooth @ np.linalg.lstsq(smooth, columns)[0]).T
    size = second @ second + 1e-12
    step = y @ second / size
    noise = np.sqrt(((y - step * second) ** 2).sum() / (len(y) - 4))
    return float(step), float(noise / np.sqrt(size)), float(noise)


def is_real(x: Array, y: Array, first: Array, second: Array) -> bool:
    """Among thousands of rows, noise on a slope makes a few low cliffs. Each piece's rows are given nearest first."""
    chance, narrower = special.ndtr(-np.sqrt(2 * np.log(len(x))) - 0.5), np.inf  # so small that no place has it
    for window in WINDOWS:
        rows = np.concatenate([first[:window], second[:window]])
        step, error, noise = step_between(x[rows], y[rows], np.arange(len(rows)) >= len(first[:window]))
        sure = -special.stdtrit(len(rows) - 4, chance)  # Student's t, since so few rows give the noise only roughly
        if max(HEIGHT * noise, sure * error) < abs(step) < narrower / 0.6:  # a bend makes a step that grows
            return True
        narrower = abs(step)
    return False


def is_only_the_rim(x: Array, y: Array, first: Array, second: Array, tolerance: float) -> bool:
    """Whether two large pieces would meet, but for a few rows that lead one of them up to the cliff."""
    if min(len(first), len(second)) < 3 * RIM:
        return False
    contact, ends = x[first[0]], []
    for rows in (first, second):
        (x1, y1), (x2, y2) = ((median(x[part]), median(y[part])) for part in rows[RIM : 3 * RIM].reshape(2, -1))
        ends.append(y1 + (y2 - y1) * (contact - x1) / (x2 - x1 or np.inf))
    straight = min(abs(median(y[rows[:9]]) - end) for rows, end in zip((first, second), ends, strict=True))
    return bool(max(abs(ends[0] - ends[1]), straight) < tolerance)


def is_a_gap(x: Array, y: Array, piece: Array, first: Array, second: Array) -> bool:
    """Whether rows are missing at a contact, and pieces often change as much over such a distance.

    `first` and `second` hold the pairs of neighbours across it. `x` is in order.
    """
    gap = max(x[second].min() - x[first].max(), x[first].min() - x[second].max())
    if gap <= GAP * np.ptp(x[np.concatenate([first, second])]):
        return False
    later = np.searchsorted(x, x + median(np.abs(x[second] - x[first])))
    rows = np.flatnonzero(later < len(x))
    rows = rows[piece[rows] == piece[later[rows]]]
    if len(rows) < RIM:
        return False
    return bool(abs(median(y[second] - y[first])) < 1.5 * np.quantile(np.abs(y[later[rows]] - y[rows]), 0.95))
