"""A series that wanders, such as a price or the weather, is full of low cliffs. Only high ones part it."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from steadfit.core.arrays import Array, ranked
from steadfit.core.robust.links import Links

LAG = 12  # rows
WANDERS = 1.8  # how much more a wandering series bends over LAG rows than over one. Noise about a curve gives 1
HIGH = 7.0  # in usual steps


def _bend(y: Array, lag: int) -> float:
    return ranked(np.abs(y[2 * lag :] - 2 * y[lag:-lag] + y[: -2 * lag])[:: len(y) // 2000 + 1], 0.3)


def wanders(y: Array) -> bool:
    """The labels must be in the order of their one input."""
    return len(y) > 10 * LAG and _bend(y, LAG) > WANDERS * _bend(y, 1) > 0


def joined_over_low_cliffs(links: Links) -> Links:
    piece, step = links.piece, np.maximum(links.step, ranked(links.step))
    rows = np.flatnonzero((piece[links.near] == piece[:, None]).mean(axis=1) > 0.3)  # not the stray ones
    before, after = np.concatenate([rows[:-1], rows[:-LAG]]), np.concatenate([rows[1:], rows[LAG:]])
    reach = HIGH * np.minimum(step[before], step[after]) * np.sqrt(np.maximum((after - before) / LAG, 1))
    low = np.abs(links.height[after] - links.height[before]) < reach
    joins = coo_array((np.ones(low.sum()), (piece[before[low]], piece[after[low]])), (piece.max() + 1,) * 2)
    return links._replace(piece=connected_components(joins, directed=False)[1][piece])
