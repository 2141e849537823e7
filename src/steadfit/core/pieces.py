"""Drops the stray rows of a sample, and cuts the rest into pieces at its cliffs.

Neighbouring labels differ by a usual step. They may differ by much more on a steep slope, but then they lie on a plane.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from steadfit.core.arrays import Array

NEIGHBOURS = 8  # that each row is compared with: more outvote clumps of bad rows, fewer see less of the slope
STRAY = 4.0  # in usual steps from its neighbours: higher keeps nearer bad rows, lower drops honest tails
CLIFF = 2.0  # in usual steps between local medians: higher joins a nearer block, lower cuts up honest parts
UNEXPLAINED = 0.3  # of the labels' spread, at most, by the plane on a slope; a cliff leaves about 0.5


def _neighbours(U: Array) -> Array:
    """The nearest other rows. Of rows with tied inputs, the search may return others in place of the row itself."""
    near = KDTree(U).query(U, np.arange(min(NEIGHBOURS + 1, len(U))) + 1)[1]
    itself_last = np.argsort(near == np.arange(len(U))[:, None], axis=1, kind="stable")
    return np.take_along_axis(near, itself_last[:, : max(1, near.shape[1] - 1)], axis=1)


def _steps(U: Array, y: Array) -> tuple[Array, float]:
    """Each row's median difference from its neighbours, and the usual one.

    Stuck values and runs of zeros say nothing of the noise, unless nearly all rows are such.
    """
    steps = np.quantile(np.abs(y[:, None] - y[_neighbours(U)]), 0.5, axis=1, method="higher")
    moving = steps[steps > 0]
    if len(moving) >= len(steps) / 4:
        return steps, float(np.quantile(moving, 0.5, method="lower"))
    gaps = np.diff(np.unique(y))
    return steps, 1e-9 * float(gaps.min()) if len(gaps) else 1.0


def _components(links: Array, rows: int) -> Array:
    return connected_components(coo_array((np.ones(links.shape[1]), tuple(links)), (rows, rows)), directed=False)[1]


def plane_slopes(U: Array, y: Array, step: float = 1.0) -> Array:
    """The gradient, in steps, of the plane through each row and its neighbours; zero unless it explains them."""
    group = np.c_[np.arange(len(y)), _neighbours(U)]
    if 2 * (U.shape[1] + 1) > group.shape[1]:  # a plane would explain anything
        return np.zeros(U.shape)
    inputs, labels = U[group] - U[:, None], np.clip((y[group] - y[:, None]) / step, -1e100, 1e100)[..., None]
    inputs, labels = (a - a.mean(axis=1, keepdims=True) for a in (inputs, labels))
    gradient = np.linalg.pinv(inputs, 1e-6) @ labels
    misfit = (labels - inputs @ gradient).std(axis=1)
    return np.where(misfit < np.minimum(UNEXPLAINED * labels.std(axis=1), CLIFF), gradient[..., 0], 0)


def _links(U: Array) -> Array:
    """Pairs of neighbours. Gaps and ties leave islands of them, which neighbours in ever thinner samples bridge."""
    links, island, size = np.empty((2, 0), np.int64), np.arange(len(U)), len(U)
    while size and island.any():
        near = _neighbours(U[:size])
        row, rank = np.nonzero(island[:size, None] != island[near])
        links = np.c_[links, [row, near[row, rank]]]
        island, size = _components(links, len(U)), size // 4
    return links


@np.errstate(over="ignore")
def cut_into_pieces(U: Array, y: Array) -> tuple[Array, Array, Array, float]:
    """For rows in random order: the kept inputs, their labels in steps from the median, their pieces, and the step."""
    y = np.clip(y, -1e290, 1e290)  # so that the step is finite, and sums of it too
    steps, step = _steps(U, y)
    kept = (steps <= STRAY * step) | plane_slopes(U, y, step).any(axis=1)
    U, y = U[kept], y[kept]
    step = min(step, _steps(U, y)[1])  # the stray rows had widened it
    y = np.clip((y - np.quantile(y, 0.5, method="lower")) / step, -1e100, 1e100)
    links, level = _links(U), np.median(np.c_[y, y[_neighbours(U)]], axis=1)
    level = np.where(np.abs(y - level) <= STRAY, level, y)  # at a cliff, most neighbours may lie on the other side
    sloped = np.count_nonzero(plane_slopes(U, y), axis=1) > 0
    joined = (np.abs(level[links[0]] - level[links[1]]) <= CLIFF) | sloped[links].all(axis=0)
    return U, y, _components(links[:, joined], len(y)), step
