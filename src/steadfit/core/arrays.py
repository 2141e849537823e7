"""The array type, and the one dtype and layout that kernels are compiled for."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def plain(values: ArrayLike) -> Array:
    """Writable, C-ordered float64, copied only if needed. Any other kind would compile each kernel again."""
    array = np.asarray(values, np.float64, order="C")
    return array if array.flags.writeable and array.flags.aligned else array.copy()


def total(values: Array) -> float:
    """`sum` with less overhead. Unlike that of a dot product, its rounding does not depend on the number of threads."""
    return float(np.add.reduce(values))


def median(values: Array) -> float:
    """`np.median` of finite values, without its overhead."""
    parted, high = values.flatten(), values.size // 2
    parted.partition(high)
    return float(parted[high] if values.size % 2 else parted[parted[:high].argmax()] / 2 + parted[high] / 2)


def ranked(values: Array, share: float = 0.5) -> float:
    """The `share` quantile, without interpolation. On small arrays it is ten times as fast as `np.quantile`."""
    parted, rank = values.flatten(), min(int(share * values.size), values.size - 1)
    parted.partition(rank)
    return float(parted[rank])


def lower_medians(group: Array, values: Array, counts: Array) -> Array:
    """Per group, the lower median of its `counts` values. A group that has none gets some other group's value."""
    return values[np.lexsort([values, group]).take(counts.cumsum() - (counts + 1) // 2, mode="clip")]


def least_first(values: Array, count: int) -> Array:
    """The start of a stable `argsort` of values that are not NaN, without sorting the rest."""
    near = np.flatnonzero(values <= (np.partition(values, count)[count] if count < len(values) else np.inf))
    return near[values[near].argsort(kind="stable")[:count]]


def _stable_order(key: Array) -> Array:
    """A stable `argsort` from two of NumPy's faster sorts: the second is of each value's rank, and then its place."""
    order, bits = key.argsort(), len(key).bit_length()
    ordered = key[order]
    rises = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])  # all NaN tie
    order[1:] |= rises.cumsum() << bits
    order.sort()
    return order & ((1 << bits) - 1)


def lexical_order(*keys: Array) -> Array:
    """`np.lexsort` of a last key without NaN, but several times as fast on many rows."""
    order = keys[-1].argsort()
    ordered = keys[-1][order]
    same = np.r_[False, ordered[1:] == ordered[:-1], False]
    tied = np.flatnonzero(same[1:] | same[:-1]) if len(order) else order
    rows = np.sort(order[tied])
    for key in keys if len(rows) else ():
        rows = rows[_stable_order(key[rows])]
    order[tied] = rows
    return order


def distinct_rows(X: Array) -> tuple[Array, Array]:
    """The different rows, in the order of the first column, and the position among them of each row of X."""
    order = lexical_order(*X.T[::-1])
    ordered, is_new, place = X.take(order, axis=0), np.zeros(len(X), np.bool_), np.empty(len(X), np.intp)
    is_new[:1] = True
    for column in ordered.T:
        is_new[1:] |= column[1:] != column[:-1]
    place[order] = is_new.cumsum() - 1
    return ordered[is_new], place


def within(X: Array, low: Array, high: Array) -> Array:
    """Which rows lie in a box. A missing value counts as inside."""
    inside = np.ones(len(X), np.bool_)
    for j in np.flatnonzero(np.isfinite(low) | np.isfinite(high)):
        inside &= ~((X[:, j] < low[j]) | (X[:, j] > high[j]))
    return inside


def is_empty(X: Array) -> Array:
    """Which rows have no input at all."""
    empty = np.isnan(X[:, 0])
    return np.asarray(np.isnan(X).all(axis=1)) if X.shape[1] > 1 and empty.any() else empty
