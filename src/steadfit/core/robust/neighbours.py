"""Each row's nearest others."""

import numpy as np
from scipy.spatial import KDTree

from steadfit.core.arrays import Array

OFFSETS = np.array([1, -1, 2, -2, 3, -3, 5, -5, 8, -8, 12, -12])  # along one input: far ones reach past bad rows
NEIGHBOURS = 12


def neighbours(U: Array) -> Array:
    """Rows of one input must be in order. Near an end, a missing neighbour is replaced by one on the other side."""
    rows = len(U)
    if U.shape[1] > 1:
        return KDTree(U, balanced_tree=False).query(U, min(NEIGHBOURS + 1, rows))[1][:, 1:].astype(np.int32, order="C")
    offsets = OFFSETS[np.abs(OFFSETS) <= max(2, rows // 6)].astype(np.int32)
    near = np.arange(rows, dtype=np.int32)[:, None] + offsets
    for end in (slice(12), slice(-12, None)):
        part = near[end]
        part[:] = np.clip(np.where((part < 0) | (part >= rows), part - 2 * offsets, part), 0, rows - 1)
    return near
