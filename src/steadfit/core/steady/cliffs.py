"""Two checks on a cliff between pieces along one input, which its nearest rows alone could get wrong."""

import numpy as np

from steadfit.core.arrays import Array, median

WINDOWS = (12, 24, 48)  # rows on each side
HEIGHT = 2.0  # in standard deviations of the noise
RIM = 50  # rows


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
    sure, narrower = np.sqrt(2 * np.log(len(x))) + 0.5, np.inf  # in standard errors: past what chance gives anywhere
    for window in WINDOWS:
        rows = np.concatenate([first[:window], second[:window]])
        step, error, noise = step_between(x[rows], y[rows], np.arange(len(rows)) >= len(first[:window]))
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
