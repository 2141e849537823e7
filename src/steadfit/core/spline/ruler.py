"""Spreads cells over an input so that they are fine where rows are dense, yet never skip a long tail."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Array

BY_RANK = 0.7  # the share of cells that follow the rows; the others follow the input's own scale
MARKS = 1025  # at most, so that reading the ruler costs the same for any number of rows


@dataclass(frozen=True, eq=False)
class Ruler:
    """A monotone warp of one input onto [0, 1]."""

    levels: Array  # the distinct values, and the ends of the range
    marks: Array
    places: Array
    periodic: bool
    counts: Array | None = None  # for a category: the rows of each level
    derived: bool = False  # a season's phase, or whether an input is missing

    @property
    def distinct(self) -> int:
        return len(self.levels) if self.counts is None else int(np.count_nonzero(self.counts))

    @property
    def is_phase(self) -> bool:
        return self.derived and self.periodic

    @property
    def span(self) -> float:
        return float(self.marks[-1] - self.marks[0])

    def edges(self, cells: int) -> Array:
        return np.unique(np.interp(np.arange(cells + 1) / cells, self.places, self.marks))

    def place(self, x: Array) -> Array:
        return np.interp(x, self.marks, self.places)


def ruler_of(x: Array, low: float, high: float, periodic: bool = False) -> Ruler:
    """Ranks count distinct values, so that a pile of ties does not take all the cells."""
    ordered = np.concatenate([[low], np.sort(x), [high]])
    levels = ordered[np.concatenate([[True], ordered[1:] > ordered[:-1]])]
    ranks = np.linspace(0, 1, min(len(levels), MARKS))
    marks = levels
    if len(levels) > MARKS:
        at = ranks * (len(levels) - 1)
        below = np.minimum(at.astype(np.int64), len(levels) - 2)
        marks = levels[below] + (at - below) * (levels[below + 1] - levels[below])
        marks[-1] = high
    return Ruler(levels, marks, BY_RANK * ranks + (1 - BY_RANK) * (marks - low) / (high - low), periodic)


def category_ruler(codes: Array, levels: int, derived: bool = False) -> Ruler:
    counts = np.bincount(codes.astype(np.int64), minlength=levels + 1)
    counts[levels] = 0  # the code of an unseen level, or of a missing one
    return replace(ruler_of(codes, 0, levels), counts=counts, derived=derived)
