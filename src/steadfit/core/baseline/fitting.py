"""The baseline as a blend of the bandwidth grid's candidates."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.baseline.candidates import BandwidthGrid, bandwidth_grid
from steadfit.core.baseline.masking import fits_beneath
from steadfit.core.baseline.points import Points, points_of
from steadfit.core.baseline.selection import selection_features, shares
from steadfit.core.model.surface import Surface

SIDES = {"above": 1.0, "below": -1.0}  # where the peaks are


class Candidates(NamedTuple):
    points: Points
    grid: BandwidthGrid
    coef: Array
    features: dict[str, Array]

    def blend(self, parts: Array, side: float) -> Surface:
        """`parts` has a share for each candidate."""
        points, starts = self.points, self.grid.designs.starts
        terms = tuple(
            self.grid.tensors[k].term(side * points.spread * parts[k] * self.coef[starts[k] : starts[k + 1]])
            for k in np.flatnonzero(parts)
        )
        return Surface(side * points.centre, terms, np.array([points.low]), np.array([points.high]))


def candidates(points: Points, grid: BandwidthGrid) -> Candidates:
    floor, roof = (fits_beneath(grid, y, points.noise) for y in (points.y, -points.y))
    return Candidates(points, grid, floor.coef, selection_features(grid, points, floor, roof))


def _same_places(ours: Points, theirs: Points) -> bool:
    return (ours.low, ours.high) == (theirs.low, theirs.high) and np.array_equal(ours.x, theirs.x)


def fit_baselines(x: Array, series: Iterable[Array], peaks: str) -> Iterator[Surface | None]:
    """The baseline of each series of labels, or None if it has no row without NaN."""
    side, last = SIDES[peaks], None
    for y in series:
        used = ~(np.isnan(x) | np.isnan(y))
        if not used.any():
            yield None
            continue
        points = points_of(x[used], side * y[used])
        if len(points.x) == 1:
            yield Surface(side * points.centre, (), points.x, points.x)
            continue
        last = candidates(points, last.grid if last and _same_places(points, last.points) else bandwidth_grid(points))
        yield last.blend(shares(last.features), side)
