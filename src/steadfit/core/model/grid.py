"""A grid over up to three inputs, on which trusted and rejected rows are counted."""

from dataclasses import dataclass, field
from math import prod

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.model.surface import are_edges, flat_index, locate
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


def _edges(ruler: Ruler, cells: int) -> Array:
    """Edges lie halfway between an input's values, so that rounding leaves no cell empty."""
    levels, edges = ruler.levels, ruler.edges(cells)
    stride = (len(levels) - 1) // 500 + 1
    gaps = levels[1::stride] - levels[:-1:stride]
    above = levels[1:-1].searchsorted(edges[1:-1])
    low, gap = levels[above], levels[above + 1] - levels[above]
    np.copyto(edges[1:-1], low + gap / 2, where=gap <= LEVEL_GAP * median(gaps))
    if len(levels) <= cells:
        edges = np.sort(np.concatenate([edges, levels[:-1] + (levels[1:] - levels[:-1]) / 2]))
    return without_repeats(edges)


def informative_inputs(X: Array, rejected: Array, rulers: dict[int, Ruler], used: list[int]) -> list[int]:
    """Up to three inputs for the grid: those along which rejected rows cluster, or else those that the fit uses."""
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


def patches(grid: Grid, chosen: Array) -> tuple[Array, int]:
    """Numbers the connected sets of chosen cells from 1."""
    from scipy.ndimage import label  # late, since a saved model needs only `Grid`

    number, count = label(chosen.reshape(grid.shape), output=np.int64)
    return number.ravel(), count
