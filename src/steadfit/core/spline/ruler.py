"""A scale for placing knots and cells: a mix of an input's ranks and its own units.

Cells that are even on this scale are fine where rows are dense, and still cover a long tail.
"""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Array

BY_RANK = 0.7  # the weight of the ranks in the mix: more gives dense places finer cells, and tails coarser ones
MARKS = 1025  # most points of the warp, so that using it costs the same for any number of rows


@dataclass(frozen=True, eq=False)
class Ruler:
    """A monotone warp of one input onto [0, 1]."""

    levels: Array  # the distinct values, and the ends of the range
    marks: Array  # values of the input
    places: Array  # the same on the warped scale
    periodic: bool
    counts: Array | None = None  # for a category: the rows of each level
    derived: bool = False  # it says whether another input is missing

    @property
    def distinct(self) -> int:
        return len(self.levels) if self.counts is None else int(np.count_nonzero(self.counts))

    @property
    def span(self) -> float:
        return float(self.marks[-1] - self.marks[0])

    def edges(self, cells: int) -> Array:
        """The edges of so many cells that are even on the warped scale. Any that coincide are merged."""
        edges = np.interp(np.arange(cells + 1) / cells, self.places, self.marks)
        edges[0], edges[-1] = self.marks[0], self.marks[-1]
        return without_repeats(np.sort(edges))

    def place(self, x: Array) -> Array:
        return np.interp(x, self.marks, self.places)


def without_repeats(ordered: Array) -> Array:
    rises = ordered[1:] > ordered[:-1]
    return ordered if np.count_nonzero(rises) == len(rises) else ordered[np.concatenate(([True], rises))]


def ruler_of(x: Array, low: float, high: float, periodic: bool = False) -> Ruler:
    """Ranks are taken among the distinct values, so that one repeated value does not take all the cells."""
    ordered = np.empty(len(x) + 2)
    ordered[0], ordered[1:-1], ordered[-1] = low, x, high
    ordered[1:-1].sort()
    marks = levels = without_repeats(ordered[int(ordered[1] == low) : len(ordered) - int(ordered[-2] == high)])
    count = min(len(levels), MARKS)
    ranks = np.arange(float(count)) / max(count - 1, 1)
    if len(levels) > MARKS:
        at = ranks * (len(levels) - 1)
        below = at.astype(np.int64)
        marks = levels[below]
        marks += (at - below) * (levels.take(below + 1, mode="clip") - marks)
    return Ruler(levels, marks, BY_RANK * ranks + (1 - BY_RANK) * (marks - low) / (high - low), periodic)


def category_ruler(codes: Array, levels: int, derived: bool = False) -> Ruler:
    counts = np.bincount(codes.astype(np.int64), minlength=levels + 1)
    counts[levels] = 0  # the code of an unseen level, or of a missing one
    return replace(ruler_of(codes, 0, levels), counts=counts, derived=derived)
