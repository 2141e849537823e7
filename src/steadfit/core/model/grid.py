"""Where rows were trusted and where they were rejected, counted over a grid of up to three inputs."""

from dataclasses import dataclass, field
from math import prod

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.model.surface import are_edges, flat_index, locate
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.ruler import Ruler, without_repeats

ROWS_PER_CELL = (6, 10, 14)  # by number of inputs: fewer give sharper regions, and more cells that are empty by chance
MAX_GRID_CELLS = (1024, 10_000, 27_000)
LEVEL_GAP = 2.5  # in typical gaps between an input's values: a wider one is a gap in the data


@dataclass(frozen=True, eq=False)
class Grid:
    inputs: tuple[int, ...]
    edges: tuple[Array, ...]
    shape: tuple[int, ...] = field(init=False)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        if not all(map(are_edges, self.edges)):
            raise ValueError("a grid's edges must be finite and increasing")
        shape = tuple([len(e) - 1 for e in self.edges]) or (1,)
        vars(self).update(shape=shape, size=prod(shape))

    def cells(self, X: Array) -> Array:
        return (
            flat_index(locate(X, self.inputs, self.edges)[0], self.shape) if self.inputs else np.zeros(len(X), np.int64)
        )


def grid_for(rulers: dict[int, Ruler], inputs: list[int], rows: int, coarser: int = 0) -> Grid:
    if not inputs:
        return Grid((), ())
    per_cell = min(max(ROWS_PER_CELL[len(inputs) - 1], coarser), max(2, rows / 12))
    cells = (
        int(min(rows / per_cell, MAX_GRID_CELLS[len(inputs) - 1] / (3 if coarser else 1)) ** (1 / len(inputs))) // 2 * 2
        + 1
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


def _edges(ruler: Ruler, cells: int) -> Array:
    """Edges lie halfway between an input's values, so that rounding leaves no cell empty."""
    levels, edges = ruler.levels, ruler.edges(cells)
    stride = (len(levels) - 1) // 500 + 1
    gaps = levels[1::stride] - levels[:-1:stride]
    _snap(levels, LEVEL_GAP * median(gaps), edges)
    if len(levels) <= cells:
        edges = np.sort(np.concatenate([edges, levels[:-1] + (levels[1:] - levels[:-1]) / 2]))
    return without_repeats(edges)


def informative_inputs(X: Array, rejected: Array, rulers: dict[int, Ruler], used: list[int]) -> list[int]:
    """Up to three inputs: those along which rejected rows gather, and then those that the fit uses."""
    if len(rulers) <= 3:
        return list(rulers)
    gathering, share = {}, rejected.mean()
    for j, ruler in rulers.items():
        cell = locate(X, (j,), (ruler.edges(15),))[0][0]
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
