"""Which inputs lie so far off that they are not part of the data's range."""

import numpy as np

from steadfit.core.arrays import Array

TAIL = 0.1  # the largest share of rows that can be far off on one side of one input
WIDE_GAP = 4.0  # in units of all that lies before the gap: lower sets aside nearer rows, and the ends of long tails
CODE_ROWS = 5  # that must share a far value, for it to be a code
OTHER_SIGN = 0.1  # of the usual gap is enough for a code whose sign no other row has
VARIED = 25  # distinct values that the other rows must have then: with fewer, the far one is just another level


def _is_code(ordered: Array, rest: Array) -> bool:
    """Whether the largest value is one like -200 or 9999: repeated, and far from the many values of the `rest`.

    A plain 0 is more often a machine that is off.
    """
    if ordered[-1] == 0 or not CODE_ROWS <= len(ordered) - len(rest) < len(rest):
        return False
    spread = rest[-1 - len(rest) // 10] / 2 - rest[len(rest) // 10] / 2
    spread *= OTHER_SIGN if ordered[-1] > 0 >= rest[-1] else 1
    return bool(ordered[-1] / 2 - rest[-1] / 2 > spread and np.count_nonzero(rest[1:] > rest[:-1]) > VARIED)


def _end(ordered: Array) -> tuple[float, float]:
    """The largest value that no wide gap parts from the bulk, and the limit past which a value would be far off."""
    if _is_code(ordered, rest := ordered[: np.searchsorted(ordered, ordered[-1])]):
        end, limit = _end(rest)
        return end, min(limit, 0.1 * end + 0.9 * float(ordered[-1]))
    start = len(ordered) - 1 - int(TAIL * len(ordered) + 0.5)
    tail = ordered[start:] / 2  # halved, so that no difference overflows
    covered = tail - ordered[len(ordered) - 1 - start] / 2
    gaps = np.flatnonzero((np.diff(tail) / WIDE_GAP > covered[:-1]) & (covered[:-1] > 0))
    last = int(gaps[0]) if len(gaps) else len(tail) - 1
    end, room = float(ordered[start + last]), 2 * WIDE_GAP * float(covered[last])
    return end, end + room if room else np.inf


def _ends(X: Array) -> Array:
    ends = np.tile([[-np.inf], [np.inf]], (X.shape[1], 1, 2))
    for j, x in enumerate(X.T):
        ordered = np.sort(x)
        if len(ordered := ordered[: np.searchsorted(ordered, np.nan)]):  # missing cells are sorted last
            ends[j] = np.negative(_end(-ordered[::-1])), _end(ordered)
    return ends


def data_box(X: Array) -> tuple[Array, Array]:
    """The box around the rows, without those beyond a wide gap. A long tail is not a gap."""
    low, high = _ends(X)[:, :, 0].T.copy()
    return low, high


def reach(X: Array) -> tuple[Array, Array]:
    """The wider box outside which a row is far off."""
    low, high = _ends(X)[:, :, 1].T.copy()
    return low, high
