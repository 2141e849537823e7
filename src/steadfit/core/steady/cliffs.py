"""Whether a low cliff along one input is real. Among thousands of rows, noise on a slope makes a few by chance."""

import numpy as np

from steadfit.core.arrays import Array

WINDOWS = (12, 24, 48)  # rows on each side
HEIGHT = 2.0  # in standard deviations of the noise
SURE = 4.5  # in standard errors: more than the largest that chance gives over a whole sample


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


def is_real(x: Array, y: Array, first: Array, second: Array, contact: float) -> bool:
    """`first` and `second` are the rows of two pieces, which meet near the row `contact`."""
    first, second = (rows[np.argsort(np.abs(rows - contact), kind="stable")] for rows in (first, second))
    for window in WINDOWS:
        rows = np.concatenate([first[:window], second[:window]])
        step, error, noise = step_between(x[rows], y[rows], np.arange(len(rows)) >= len(first[:window]))
        if abs(step) > max(HEIGHT * noise, SURE * error):
            return True
    return False
