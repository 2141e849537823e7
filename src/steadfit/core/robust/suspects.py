"""Finds the boxes in which most rows were rejected."""

import numpy as np
from scipy import special

from steadfit.core.arrays import Array
from steadfit.core.robust.findings import SuspectRegion
from steadfit.core.robust.regions import Grid, patches

BY_CHANCE = 1e-3  # how often scattered bad rows may make up a region somewhere on the grid


def _around(grid: Grid, counts: Array) -> Array:
    """The sum over each cell and those around it."""
    from scipy import ndimage  # late, here and below: it is slow to import, and few fits get so far

    side = 5 if len(grid.shape) == 1 else 3
    return ndimage.correlate(counts.reshape(grid.shape), np.ones((side,) * len(grid.shape)), mode="constant").ravel()


def _extent(edges: Array, rejected: Array) -> tuple[float, float]:
    """A box's ends along its first axis. An outer layer of cells counts by its rejected rows over the next layer's."""
    if rejected.ndim == 1 or len(rejected) < 3:
        return edges[0], edges[-1]
    layers = rejected.reshape(len(rejected), -1).sum(axis=1)
    empty = 1 - np.minimum(1.25 * layers[[0, -1]] / np.maximum(layers[[1, -2]], 1), 1)
    return edges[0] + empty[0] * (edges[1] - edges[0]), edges[-1] - empty[1] * (edges[-1] - edges[-2])


def suspect_regions(
    grid: Grid, rows: Array, rejected: Array, low: Array, high: Array
) -> tuple[list[SuspectRegion], Array]:
    """The regions, largest first, and the cells that they cover. `low` and `high` bound all inputs."""
    chosen = rejected > 0.5 * rows
    if not np.count_nonzero(chosen) or not grid.inputs:
        return [], np.zeros(len(rows), np.bool_)
    from scipy import ndimage

    # Cells that are empty, or below a half by chance, do not part a region.
    usual, margin = (rejected[~chosen].sum() + 0.5) / (rows[~chosen].sum() + 1), 4 if len(grid.inputs) == 1 else 1
    padded = np.pad(chosen.reshape(grid.shape), margin)
    closed = ndimage.binary_closing(padded, np.ones((3,) * padded.ndim), margin)[
        (slice(margin, -margin),) * padded.ndim
    ]
    chosen |= closed.ravel() & (_around(grid, rejected) >= (0.25 + usual / 2) * _around(grid, rows))
    number, count = patches(grid, chosen)
    total, off = np.bincount(number, rows), np.bincount(number, rejected)
    others = (rejected.sum() - off + 0.5) / (rows.sum() - total + 1)
    chance = special.betainc(np.maximum(off, 1), total - off + 1, np.minimum(others, 0.5))  # of so many or more
    real = (off >= 4) & (off > 0.5 * total) & (chance * len(rows) < BY_CHANCE)
    real[0] = False
    regions, boxes = [], ndimage.find_objects(number.reshape(grid.shape), count)
    for k in sorted(np.flatnonzero(real), key=lambda k: -off[k]):
        corner = [low.copy(), high.copy()]
        inside = rejected.reshape(grid.shape)[boxes[k - 1]]
        for a, (j, edges, cells) in enumerate(zip(grid.inputs, grid.edges, boxes[k - 1], strict=True)):
            corner[0][j], corner[1][j] = _extent(edges[cells.start : cells.stop + 1], np.moveaxis(inside, a, 0))
        regions.append(SuspectRegion(corner[0], corner[1], int(total[k]), float(off[k] / total[k])))
    return regions, real[number]
