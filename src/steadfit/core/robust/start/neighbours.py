"""Each row's neighbours: rows at fixed lags along a single input, or the nearest rows in several."""

from bisect import bisect

import numpy as np
from scipy.spatial import KDTree

from steadfit.core.arrays import Array
from steadfit.core.runtime.threads import map_chunks

NEIGHBOUR_LAGS = (1, 2, 3, 5, 8, 12)  # on each side, along one input: the long ones reach past runs of bad rows
OFFSETS = np.outer(NEIGHBOUR_LAGS, [1, -1]).ravel().astype(np.int32)
NEIGHBOURS = 12  # with several inputs
QUERY_ROWS = 1024  # that a thread looks up at a time


def _nearest(unit_X: Array) -> Array:
    tree = KDTree(unit_X, leafsize=16, balanced_tree=False, compact_nodes=False)
    count = min(NEIGHBOURS, len(unit_X) - 1)
    in_tree_order, near = unit_X[tree.indices], np.empty((len(unit_X), count), np.int32)  # which is faster to look up
    found = map_chunks(lambda part: tree.query(in_tree_order[part], count + 1)[1], len(near), size=QUERY_ROWS)
    near[tree.indices] = np.vstack(list(found))[:, 1:]  # the nearest of all is the row itself
    return near


def _at_lags(rows: int) -> Array:
    """A lag that would pass an end is taken in the other direction. There must be at least 4 rows."""
    offsets = OFFSETS[: 2 * bisect(NEIGHBOUR_LAGS, max(2, rows // 6))]
    near = np.arange(rows, dtype=np.int32)[:, None] + offsets
    for end in (near[: NEIGHBOUR_LAGS[-1]], near[-NEIGHBOUR_LAGS[-1] :]):
        np.copyto(end, end - 2 * offsets, where=(end < 0) | (end >= rows))
    return near


def neighbours(unit_X: Array) -> Array:
    """(rows, neighbours): their row numbers. With one input, the rows must be sorted by it."""
    return _nearest(unit_X) if unit_X.shape[1] > 1 else _at_lags(len(unit_X))
