"""Where rows were trusted and where they were rejected, counted over a grid of up to three inputs."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np
from scipy import ndimage, special

from steadfit.core.arrays import Array, median
from steadfit.core.jit import loop
from steadfit.core.spline.ruler import Ruler, without_repeats
from steadfit.core.surface import are_edges, flat_index, locate

ROWS_PER_CELL = (6, 10, 14)  # by number of inputs: fewer give sharper regions, and more cells that are empty by chance
MOST_CELLS = (1024, 10_000, 27_000)
DESERTED = 0.08  # the share of trusted rows below which a place has none that can be believed
BY_CHANCE = 1e-3  # how often scattered bad rows may make up a region somewhere on the grid
LEVEL_GAP = 2.5  # in typical gaps between an input's values: a wider one is a gap in the data


@dataclass(frozen=True, eq=False)
class SuspectRegion:
    """A box in which most rows were rejected."""

    low: Array  # per input
    high: Array
    rows: int
    rejected_share: float


@dataclass(frozen=True, eq=False)
class Grid:
    inputs: tuple[int, ...]
    edges: tuple[Array, ...]

    def __post_init__(self) -> None:
        for e in self.edges:
            if not are_edges(e):
                raise ValueError("a grid's edges must be finite and increasing")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([len(e) - 1 for e in self.edges]) or (1,)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def cells(self, X: Array) -> Array:
        return (
            flat_index(locate(X, self.inputs, self.edges)[0], self.shape) if self.inputs else np.zeros(len(X), np.int64)
        )


def grid_for(rulers: dict[int, Ruler], inputs: list[int], rows: int, coarser: int = 0) -> Grid:
    if not inputs:
        return Grid((), ())
    per_cell = min(max(ROWS_PER_CELL[len(inputs) - 1], coarser), max(2, rows / 12))
    cells = (
        int(min(rows / per_cell, MOST_CELLS[len(inputs) - 1] / (3 if coarser else 1)) ** (1 / len(inputs))) // 2 * 2 + 1
    )
    return Grid(tuple(inputs), tuple(_edges(rulers[j], cells) for j in inputs))


@loop
def _snap(levels: Array, widest: float, edges: Array) -> None:
    """Moves each inner edge to the middle of the gap between levels that it lies in, unless that is too wide."""
    above = 1
    for k in range(1, len(edges) - 1):
        while above < len(levels) - 1 and levels[above] < edges[k]:
            above += 1
        gap = levels[above] - levels[above - 1]
        if gap <= widest:
            edges[k] = levels[above - 1] + gap / 2


@lru_cache(maxsize=8)  # each refinement of a search asks for the same ones
def _edges(ruler: Ruler, cells: int) -> Array:
    """Edges lie halfway between an input's values, so that rounding leaves no cell empty."""
    levels, edges = ruler.levels, ruler.edges(cells)
    stride = (len(levels) - 1) // 500 + 1
    gaps = levels[1::stride] - levels[:-1:stride]
    _snap(levels, LEVEL_GAP * median(gaps), edges)
    if len(levels) <= cells:
        edges = np.sort(np.concatenate([edges, levels[:-1] + (levels[1:] - levels[:-1]) / 2]))
    return without_repeats(edges)


def _around(grid: Grid, counts: Array) -> Array:
    """The sum over each cell and those around it."""
    side = 5 if len(grid.shape) == 1 else 3
    return ndimage.correlate(counts.reshape(grid.shape), np.ones((side,) * len(grid.shape)), mode="constant").ravel()


def telling_inputs(X: Array, rejected: Array, rulers: dict[int, Ruler], used: list[int]) -> list[int]:
    """Up to three inputs: those along which rejected rows gather, and then those that the fit uses."""
    if len(rulers) <= 3:
        return list(rulers)
    gathering, share = {}, rejected.mean()
    for j, ruler in rulers.items():
        cell = np.minimum(ruler.place(X[:, j]) * 15, 14).astype(np.int64)
        rows, off = np.bincount(cell), np.bincount(cell, rejected)
        gathering[j] = ((off - share * rows) ** 2 / (share * rows + 1)).sum()
    gathered = sorted((j for j in rulers if gathering[j] > 60), key=lambda j: -gathering[j])
    strong = [j for j in gathered if gathering[j] > 0.2 * gathering[gathered[0]]]
    return sorted((strong or used)[:3])


@loop
def _flood(depth: int, width: int, number: Array, waiting: Array) -> int:
    """Numbers the patches of cells that hold -1. The grid's last two axes have `depth` and `width` cells."""
    count = 0
    for first in range(len(number)):
        if number[first] < 0:
            count += 1
            number[first], waiting[0], left = count, first, 1
            while left:
                left -= 1
                cell = waiting[left]
                for stride, block in ((1, width), (width, depth * width), (depth * width, len(number))):
                    for other in range(cell - stride, cell + stride + 1, 2 * stride):
                        if 0 <= other < len(number) and number[other] < 0 and other // block == cell // block:
                            number[other], waiting[left] = count, other
                            left += 1
    return count


def patches(grid: Grid, chosen: Array) -> tuple[Array, int]:
    """Numbers the connected sets of chosen cells from 1."""
    number, (depth, width) = np.negative(chosen.ravel(), dtype=np.int64), (1, *grid.shape)[-2:]
    return number, _flood(depth, width, number, np.empty_like(number))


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
