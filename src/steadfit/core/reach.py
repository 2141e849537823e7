"""Which inputs lie so far off that they are not part of the data's range."""

import numpy as np

from steadfit.core.arrays import Array

TAIL = 0.1  # the largest share of rows that can be far off on one side of one input
WIDE_GAP = 4.0  # in units of all that lies before the gap: lower sets aside nearer rows, and the ends of long tails


def _last_before_gap(ordered: Array) -> float:
    """The largest value that no wide gap parts from the bulk, or infinity if there is no such gap."""
    start = len(ordered) - 1 - int(TAIL * len(ordered) + 0.5)
    tail = ordered[start:] / 2  # halved, so that no difference overflows
    covered = tail[:-1] - ordered[len(ordered) - 1 - start] / 2
    gaps = np.flatnonzero((np.diff(tail) / WIDE_GAP > covered) & (covered > 0))
    return float(ordered[start + gaps[0]]) if len(gaps) else np.inf


def data_box(X: Array) -> tuple[Array, Array]:
    """The box around the rows, without those beyond a wide gap. A long tail is not a gap."""
    low, high = np.empty(X.shape[1]), np.empty(X.shape[1])
    for j in range(X.shape[1]):
        ordered = np.sort(X[:, j])
        low[j] = max(ordered[0], -_last_before_gap(-ordered[::-1]))
        high[j] = min(ordered[-1], _last_before_gap(ordered))
    return low, high
