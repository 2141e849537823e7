"""Finds the boxes in which most rows were rejected."""

import numpy as np
from scipy.special import betainc

from steadfit.core.arrays import Array, total
from steadfit.core.model.findings import SuspectRegion
from steadfit.core.model.grid import Grid, patches
from steadfit.core.robust.cells import window_sums

FALSE_REGIONS = 1e-3  # the chance that scattered bad rows make up a region somewhere on the grid


def _closed(chosen: Array, radius: int) -> Array:
    """The morphological closing: fills the gaps into which no box of that radius fits."""
    padded, inner = np.zeros([cells + 2 * radius for cells in chosen.shape]), (slice(radius, -radius),) * chosen.ndim
    padded[inner] = chosen
    clear = window_sums(padded, padded.shape, radius) == 0
    return window_sums(clear.astype(float), padded.shape, radius)[inner] == 0


def _extent(edges: Array, rejected: Array) -> tuple[float, float]:
    """A box's ends along its first axis. An outer layer of cells counts by its rejected rows over the next layer's."""
    if rejected.ndim == 1 or len(rejected) < 3:
        return edges[0], edges[-1]
    layers = rejected.reshape(len(rejected), -1).sum(axis=1)
    empty = 1 - np.minimum(1.25 * layers[[0, -1]] / np.maximum(layers[[1, -2]], 1), 1)
    return edges[0] + empty[0] * (edges[1] - edges[0]), edges[-1] - empty[1] * (edges[-1] - edges[-2])


def _box(grid: Grid, cells: Array, rejected: Array, low: Array, high: Array) -> tuple[Array, Array]:
    spans = [slice(along[along.argmin()], along[along.argmax()] + 1) for along in cells.reshape(grid.shape).nonzero()]
    inside, low, high = rejected.reshape(grid.shape)[tuple(spans)], low.copy(), high.copy()
    for a, (j, edges, span) in enumerate(zip(grid.inputs, grid.edges, spans, strict=True)):
        low[j], high[j] = _extent(edges[span.start : span.stop + 1], inside.swapaxes(a, 0))
    return low, high


def suspect_regions(
    grid: Grid, rows: Array, rejected: Array, low: Array, high: Array
) -> tuple[list[SuspectRegion], Array]:
    """The regions, largest first, and the cells that they cover. `low` and `high` bound all inputs."""
    chosen = rejected > 0.5 * rows
    if not np.count_nonzero(chosen) or not grid.inputs:
        return [], np.zeros(len(rows), np.bool_)
    # Cells that are empty, or below a half by chance, do not part a region.
    all_rows, all_rejected, line = total(rows), total(rejected), len(grid.inputs) == 1
    usual = (all_rejected - total(rejected[chosen]) + 0.5) / (all_rows - total(rows[chosen]) + 1)
    around = [window_sums(counts.astype(float), grid.shape, 2 if line else 1) for counts in (rejected, rows)]
    troubled = around[0] >= (0.25 + usual / 2) * around[1]
    chosen |= _closed(chosen.reshape(grid.shape), 4 if line else 1).ravel() & troubled
    number = patches(grid, chosen)[0]
    sizes, offs = np.bincount(number, rows).tolist(), np.bincount(number, rejected).tolist()
    regions, covered = [], np.zeros(len(rows), np.bool_)
    for k in sorted(range(1, len(offs)), key=lambda k: -offs[k]):
        size, off = sizes[k], offs[k]
        others = min((all_rejected - off + 0.5) / (all_rows - size + 1), 0.5)
        # The incomplete beta function is the binomial chance of so many rejected rows or more.
        if off >= 4 and off > 0.5 * size and betainc(off, size - off + 1, others) * len(rows) < FALSE_REGIONS:
            covered |= (cells := number == k)
            regions.append(SuspectRegion(*_box(grid, cells, rejected, low, high), int(size), off / size))
    return regions, covered
