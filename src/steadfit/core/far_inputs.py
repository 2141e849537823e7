"""Which inputs lie so far off that they are not part of the data's range."""

import numpy as np

from steadfit.core.arrays import Array

MAX_FAR_SHARE = 0.1  # the largest share of rows that can be far off on one side of one input
WIDE_GAP = 4.0  # in units of all that lies before the gap: lower sets aside nearer rows, and the ends of long tails
CODE_ROWS = 5  # that must share a far value, for it to be a code
OTHER_SIGN = 0.1  # of the usual gap is enough for a code whose sign no other row has
VARIED = 25  # distinct values that the other rows must have then: with fewer, the far one is just another level


def _is_code(ordered: Array) -> bool:
    """Whether the largest value is one like -200 or 9999: repeated, and far from the many values of the rest.

    A plain 0 is more often a machine that is off.
    """
    if len(ordered) < CODE_ROWS or ordered[-CODE_ROWS] < ordered[-1] or ordered[-1] == 0:
        return False
    rest = _below_largest(ordered)
    if len(ordered) >= 2 * len(rest):
        return False
    spread = rest[-1 - len(rest) // 10] / 2 - rest[len(rest) // 10] / 2
    spread *= OTHER_SIGN if ordered[-1] > 0 >= rest[-1] else 1
    return bool(ordered[-1] / 2 - rest[-1] / 2 > spread and np.count_nonzero(rest[1:] > rest[:-1]) > VARIED)


def _below_largest(ordered: Array) -> Array:
    return ordered[: ordered.searchsorted(ordered[-1])]


def _end(ordered: Array) -> tuple[float, float]:
    """The largest value that no wide gap parts from the bulk, and the limit past which a value would be far off."""
    if _is_code(ordered):
        end, limit = _end(_below_largest(ordered))
        return end, min(limit, 0.1 * end + 0.9 * ordered.item(-1))
    outer = int(MAX_FAR_SHARE * len(ordered) + 0.5)
    origin, start, end = ordered.item(outer) / 2, ordered.item(-1 - outer) / 2, ordered.item(-1)
    if (end / 2 - start) / WIDE_GAP > start - origin:  # else the whole tail is shorter than a wide gap
        tail = ordered[-1 - outer :] / 2  # halved, so that no difference overflows
        covered = tail[:-1] - origin
        gaps = np.flatnonzero(((tail[1:] - tail[:-1]) / WIDE_GAP > covered) & (covered > 0))
        end = ordered.item(gaps[0] - 1 - outer) if len(gaps) else end
    room = 2 * WIDE_GAP * (end / 2 - origin)
    return end, end + room if room else np.inf


def _box(X: Array, which: int) -> tuple[Array, Array]:
    """From the first or second result of `_end`."""
    low, high = np.empty(X.shape[1]), np.empty(X.shape[1])
    for j in range(X.shape[1]):
        ordered = X[:, j].copy()
        ordered.sort()
        ordered = ordered[: ordered.searchsorted(np.nan)]  # missing cells are sorted last
        low[j], high[j] = (-_end(-ordered[::-1])[which], _end(ordered)[which]) if len(ordered) else (-np.inf, np.inf)
    return low, high


def data_box(X: Array) -> tuple[Array, Array]:
    """The box around the rows, without those beyond a wide gap. A long tail is not a gap."""
    return _box(X, 0)


def reach(X: Array) -> tuple[Array, Array]:
    """The wider box outside which a row is far off."""
    return _box(X, 1)
