"""Lays rows out in strips with plain sorts, which take well under half the time of `argsort`."""

from math import isqrt

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.papers.windows import SortedRows

STRIP_FACTOR = 4  # a strip holds this times sqrt(rows): thinner strips fit a ball better, but each costs a search


def _ascending(values: Array) -> Array:
    """The order of each row of finite values. Each value is sorted with its position in its lowest bits."""
    values, (count, size) = plain(values), values.shape
    mask = (1 << size.bit_length()) - 1
    order = values.view(np.int64) & ~mask
    order |= np.arange(size)
    order.view(np.float64).sort()
    order &= mask
    order += size * np.arange(count)[:, None]
    ordered = values.take(order)
    if (ordered[:, 1:] < ordered[:, :-1]).any():  # some differ only in those bits; nearly sorted, so this is quick
        order = np.take_along_axis(order, ordered.argsort(kind="stable"), axis=1)
    return order.ravel()


def in_strips(X: Array, y: Array) -> SortedRows:
    order = _ascending(X[None, :, 0])
    size = len(X) if X.shape[1] == 1 else min(len(X), STRIP_FACTOR * isqrt(len(X)))
    starts = np.arange(0, len(X), size)
    ends = X[order[np.column_stack([starts, np.minimum(starts + size, len(X)) - 1])], 0]
    if X.shape[1] > 1:
        for part in np.split(order, [starts[-1]]):  # the last strip may be shorter
            if len(part):
                part[:] = part.take(_ascending(X[:, -1][part].reshape(-1, min(size, len(part)))))
    return SortedRows(plain(X.take(order, axis=0).T), plain(y.take(order)), size, plain(ends))
