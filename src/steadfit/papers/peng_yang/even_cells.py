"""Peng and Yang's grid of equal cells (3.10). It lists no cells, so it may have more than memory could hold."""

from dataclasses import dataclass
from math import isqrt, prod

import numpy as np

from steadfit.core.arrays import Array

MIN_CELL_STEPS = 4  # in steps of float64, so that edges and centres stay distinct


def most_cells(low: Array, high: Array) -> Array:
    """The number of cells along each input that float64 can tell apart."""
    steps = (high - low) / np.spacing(np.maximum(np.abs(low), np.abs(high)))
    return np.maximum(steps // MIN_CELL_STEPS, 1).astype(np.int64)


def untied_count(least: float) -> int:
    """1, or the next odd prime. Evenly spaced inputs then seldom lie on an edge, where rounding picks the cell."""
    count = max(1, int(np.ceil(least - 1e-6))) | 1
    while any(count % factor == 0 for factor in range(3, isqrt(count) + 1, 2)):
        count += 2
    return count


def distinct_rows(cells: Array) -> tuple[Array, Array]:
    """The distinct rows of an array of cell numbers, and the position of each row among them."""
    shape = [int(top) + 1 for top in cells.max(axis=0)]
    if prod(shape) < 2**62:  # sorting one number per row is many times faster
        flat = cells @ np.array([prod(shape[j + 1 :]) for j in range(len(shape))])
        _, first, position = np.unique(flat, return_index=True, return_inverse=True)
        return cells[first], position
    distinct, position = np.unique(cells, axis=0, return_inverse=True)
    return distinct, position.ravel()


@dataclass(frozen=True, eq=False)
class EvenCells:
    """A box cut into `counts` equal cells along each input. A cell is a row of whole numbers, one per input."""

    low: Array
    high: Array
    counts: Array

    def __post_init__(self) -> None:
        if self.low.ndim != 1 or self.high.shape != self.low.shape or self.counts.shape != self.low.shape:
            raise ValueError("cells need a low end, a high end and a count for each input")
        if not (self.low < self.high).all() or self.counts.dtype.kind != "i" or not (self.counts > 0).all():
            raise ValueError("cells need a box with some width, and whole, positive counts")

    @property
    def width(self) -> Array:
        return (self.high - self.low) / self.counts

    def corner(self, cells: Array) -> Array:
        """The low corner of each cell."""
        return np.where(cells < self.counts, self.low + (self.high - self.low) * (cells / self.counts), self.high)

    def centre(self, cells: Array) -> Array:
        return self.corner(cells + 0.5)

    def locate(self, X: Array) -> Array:
        """The cell with the nearest centre. A tie goes to the lower cell, as in Surface."""
        X = np.clip(X, self.low, self.high)
        cells = np.floor((X - self.low) / self.width).astype(np.int64)
        cells += self.corner(cells + 1) < X  # the rounded edges decide, not the rounded quotient
        cells -= self.corner(cells) >= X
        return np.clip(cells, 0, self.counts - 1)

    def block(self, first: Array, last: Array) -> tuple[Array, tuple[Array, ...]]:
        """The cells from `first` to `last`, in C order, and their edges along each input."""
        shape = last - first + 1
        strides = np.array([shape[j + 1 :].prod() for j in range(len(shape))])
        corners = self.corner(first + np.arange(shape.max() + 1)[:, None])
        edges = tuple(corners[: size + 1, j].copy() for j, size in enumerate(shape))
        return first + np.arange(shape.prod())[:, None] // strides % shape, edges
