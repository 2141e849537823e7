"""Branch and bound: splits each threat set into boxes until what is proved is close to what is attained."""

from typing import NamedTuple

import numpy as np

from steadfit.audit.certificates.cell_bounds import EPSILON
from steadfit.audit.certificates.enclosure import Enclosure
from steadfit.audit.certificates.surface_bounds import Bounds
from steadfit.audit.threats import Threat
from steadfit.core.arrays import Array

TOLERANCE = 0.01  # of the attained range, on each side: half of it costs about 1.4 times as much with two inputs
# The boxes that one row may use, by the number of dimensions in which it can move. Splitting helps less and less as
# these grow, and beyond the list only the first box is used. A row that runs out gets a wider, but true, range.
BOXES = {1: 20_000, 2: 20_000, 3: 1_000, 4: 100}
MOST_SPLITS = 64  # of one box, in turn: ends the chase after a sliver that only rounding puts in the set
BOXES_AT_ONCE = 8192  # more take memory, above all for a median of many parts; fewer take more time in Python


class _Boxes(NamedTuple):
    row: Array
    low: Array
    high: Array
    lower: Array  # what is proved so far
    upper: Array

    def take(self, chosen: Array | slice) -> "_Boxes":
        return _Boxes._make(field[chosen] for field in self)


class _Search:
    def __init__(self, bounds: Bounds, threat: Threat, X: Array, low: Array, high: Array) -> None:
        self.bounds, self.threat, self.X, self.low, self.high = bounds, threat, X, low, high
        self.edges = [np.unique(bounds.edges(column)) for column in range(X.shape[1])]
        self.used = np.array([len(edges) > 0 for edges in self.edges])
        self.grid = np.array([edges[[0, -1]] if len(edges) else [0, 0] for edges in self.edges]).T
        self.least, self.most = np.full(len(X), np.inf), np.full(len(X), -np.inf)  # attained

    def visit(self, row: Array, points: Array) -> None:
        """Evaluates points of the sets near the given ones. This decides when to stop, and no proof rests on it."""
        X, threat = self.X[row], self.threat
        points = threat.move(X, threat.confine(X, threat.towards(X, points)))
        inside = ((self.low[row] <= points) & (points <= self.high[row])).all(axis=1)
        values = np.where(inside, self.bounds.values(points), np.nan)
        np.fmin.at(self.least, row, values)
        np.fmax.at(self.most, row, values)

    def _plane_reach(self, boxes: _Boxes, found: Enclosure) -> tuple[Array, Array]:
        """Bounds from the enclosing plane over the threat set itself, which may be far smaller than the box."""
        X, half = self.X[boxes.row], boxes.high / 2 - boxes.low / 2
        slope = np.divide(found.slope, half, out=np.zeros(half.shape), where=half > 0)
        at_x = found.centre + (slope * (X - boxes.low) - found.slope).sum(axis=1)
        sizes = (np.abs(slope) * (np.abs(X - boxes.low) + np.abs(self.threat.reach(X.shape[1])))).sum(axis=1)
        margin = found.error + EPSILON * (4 * np.abs(found.centre) + (2 * X.shape[1] + 8) * (sizes + found.radius))
        margin += (np.abs(found.slope) * (half < np.finfo(float).tiny)).sum(axis=1) * 4  # halving these is inexact
        down, up = (self.threat.rise(X, boxes.low, boxes.high, sign * slope) for sign in (-1, 1))
        return at_x - down - margin, at_x + up + margin

    def examine(self, boxes: _Boxes) -> None:
        """Improves the boxes' bounds in place, and what is attained."""
        found = self.bounds.enclose(boxes.low, boxes.high)
        lower, upper = self._plane_reach(boxes, found)
        np.fmax(boxes.lower, np.fmax(found.lower, lower), out=boxes.lower)
        np.fmin(boxes.upper, np.fmin(found.upper, upper), out=boxes.upper)
        nearest = np.clip(self.X[boxes.row], boxes.low, boxes.high)
        corners = [
            np.where(s > 0, boxes.high, np.where(s < 0, boxes.low, nearest)) for s in (found.slope, -found.slope)
        ]
        self.visit(np.tile(boxes.row, 3), np.concatenate([nearest, *corners]))

    def _shares(self, boxes: _Boxes) -> Array:
        """Each side of a box as a share of the first box's, whole or only within the grid, whichever is more."""
        ends = np.array([[boxes.low, boxes.high], [self.low[boxes.row], self.high[boxes.row]]])
        sides = [np.diff(e / 2, axis=1)[:, 0] for e in (ends, np.clip(ends, *self.grid))]
        return np.nan_to_num(np.fmax(*(side / whole for side, whole in sides))) * self.used

    def split(self, boxes: _Boxes) -> _Boxes:
        """Cuts the longest side, at the edge nearest its middle if it has one: only that parts the sides of a jump."""
        index, axis = np.arange(len(boxes.row)), self._shares(boxes).argmax(axis=1)
        start, stop = boxes.low[index, axis], boxes.high[index, axis]
        cut = np.clip(start / 2 + stop / 2, start, np.nextafter(stop, start))
        for column in np.flatnonzero(self.used):
            on, edges = np.flatnonzero(axis == column), self.edges[column]
            after = np.clip(np.searchsorted(edges, cut[on]), 1, len(edges) - 1)
            before = (cut[on] - edges[after - 1] <= edges[after] - cut[on]) | (edges[after] >= stop[on])
            edge = edges[after - before]
            cut[on] = np.where((start[on] <= edge) & (edge < stop[on]), edge, cut[on])
        halves = boxes.take(np.tile(index, 2))
        halves.high[index, axis], halves.low[index + len(index), axis] = cut, np.nextafter(cut, np.inf)
        return self.within_threat(halves)

    def within_threat(self, boxes: _Boxes) -> _Boxes:
        low, high = self.threat.shrink(self.X[boxes.row], boxes.low, boxes.high)
        return boxes._replace(low=low, high=high).take(np.flatnonzero((low <= high).all(axis=1)))

    def run(self) -> tuple[Array, Array]:
        rows, inputs = self.X.shape
        unknown = np.full(rows, np.inf)
        boxes = self.within_threat(_Boxes(np.arange(rows), self.low, self.high, -unknown, unknown))
        lower, upper = np.full(rows, np.nan), np.full(rows, np.nan)
        dimensions = min(self.threat.freedom(inputs), int((self.used & (self.threat.reach(inputs) != 0)).sum()))
        allowance = np.full(rows, BOXES.get(dimensions, 1) - 1)
        if dimensions in BOXES:
            point = self.bounds.enclose(self.X, self.X)
            rounding = 2 * (point.upper - point.lower)
        for splits_left in range(MOST_SPLITS if dimensions in BOXES else 0, -1, -1):
            for start in range(0, len(boxes.row), BOXES_AT_ONCE):
                self.examine(boxes.take(slice(start, start + BOXES_AT_ONCE)))
            loose = np.zeros(len(boxes.row), bool)
            if splits_left:
                slack = TOLERANCE * (self.most - self.least) + rounding
                loose = (boxes.upper > (self.most + slack)[boxes.row]) | (boxes.lower < (self.least - slack)[boxes.row])
                allowance -= 2 * np.bincount(boxes.row[loose], minlength=rows)
                loose &= (allowance[boxes.row] >= 0) & (boxes.high > boxes.low)[:, self.used].any(axis=1)
            np.fmin.at(lower, boxes.row[~loose], boxes.lower[~loose])
            np.fmax.at(upper, boxes.row[~loose], boxes.upper[~loose])
            if not loose.any():
                break
            boxes = self.split(boxes.take(loose))
        return lower, upper


def proved_range(bounds: Bounds, threat: Threat, X: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Bounds on the function over each row's threat set, cut to that row's box. NaN where nothing is left of it."""
    with np.errstate(all="ignore"):  # a bound that overflows becomes NaN, which fmin and fmax pass over
        return _Search(bounds, threat, X, low, high).run()
