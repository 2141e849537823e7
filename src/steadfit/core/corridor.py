"""A corridor made of order statistics of the nearest labels, and how far changed rows can shift it.

Rows that tie for a window's last places share them equally. Then changing, adding, removing or moving a row takes at
most one unit of weight out of a window and puts at most one in, so each order statistic shifts by at most one rank.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.corridor_plan import Plan, Stage, plans

MISSING = -1e300  # the place of a missing input: far from every number
FARTHEST = 1e290  # distances are cut here, so that their sums stay finite
EDGE_WIDENING = 0.8  # in widths, where a window lies to one side: more lets a trend run on further, and proves less
QUERIES_PER_LEAF = 6  # fewer have fewer rows to sort through, and take longer to find


class Limits(NamedTuple):
    """The least and the greatest value that each end of a stage can take."""

    least_low: Any
    most_low: Any
    least_high: Any
    most_high: Any


def narrowed(limits: Array, low: Any, high: Any) -> tuple[Array, Array]:
    """Bounds on a value between `low` and `high` once each stage has clipped it. `limits` is (stages, 4, ...)."""
    for least_low, most_low, least_high, most_high in limits:
        low = np.minimum(np.maximum(low, least_low), least_high)
        high = np.minimum(np.maximum(high, most_low), most_high)
    return low, high


def middle(limits: Array) -> tuple[Array, Array]:
    """Bounds on the middle of the corridor, which stands in for a prediction that is not a number."""
    (least_low, most_low), (least_high, most_high) = (narrowed(limits, end, end) for end in (-np.inf, np.inf))
    return least_low / 2 + least_high / 2, most_low / 2 + most_high / 2


def _window(distance: Array, size: int) -> tuple[Array, Array, int]:
    """The positions of a window's rows, their weights as whole numbers, and the weight of one full row."""
    if len(distance) <= size:
        return np.arange(len(distance)), np.ones(len(distance), np.int64), 1
    radius = _ranked(distance, size)
    rows = np.flatnonzero(distance <= radius)
    tied = distance[rows] == radius
    unit = int(np.count_nonzero(tied))
    return rows, np.where(tied, size - (len(rows) - unit), unit), unit


def _ranked(values: Array, rank: int, beyond: float = np.inf) -> float:
    return np.partition(values, rank - 1)[rank - 1] if rank <= len(values) else beyond


def _smallest(values: Array, weight: Array, unit: int, ranks: Array) -> Array:
    """The weighted order statistics: minus infinity for a rank below 1, and infinity for one past the total."""
    if unit == 1:
        ordered, places = np.sort(values), ranks - 1
    else:
        order = np.argsort(values)
        ordered, places = values[order], np.searchsorted(weight[order].cumsum(), ranks * unit)
    return np.where(ranks < 1, -np.inf, np.append(ordered, np.inf)[np.clip(places, 0, len(values))])


@dataclass(frozen=True, eq=False)
class Corridor:
    """The distance is the sum over the inputs of `rate` times the gap; between two levels of a category that is 1."""

    X: Array
    y: Array
    rate: Array
    is_category: Array
    budget: float  # a number of rows, or a share
    sloped: bool  # whether the distance is the most that the truth can change

    def __post_init__(self) -> None:
        if self.X.shape != (*self.y.shape, *self.rate.shape) or self.is_category.shape != self.rate.shape:
            raise ValueError("a corridor needs a label for each row, and a rate for each input")
        if not (self.budget > 0 and self.plans()):
            raise ValueError("a corridor needs a budget, and enough rows for it")

    def plans(self, changed: int = 0) -> list[Plan]:
        return plans(self.budget, len(self.y), self.sloped, changed)

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self._placed(self.X).T)

    def _placed(self, X: Array) -> Array:
        """Halved, so that no gap overflows. Inputs without a say are dropped."""
        return np.nan_to_num(X[:, self.rate > 0] / 2, nan=MISSING)

    def _distance(self, gaps: Array) -> Array:
        """It never falls as a gap grows, rounding included."""
        total, used = np.zeros(gaps.shape[1]), self.rate > 0
        for gap, rate, is_category in zip(gaps, self.rate[used], self.is_category[used], strict=True):
            total += np.minimum(((gap > 0) if is_category else 2 * gap) * rate, FARTHEST)
        return total

    @cached_property
    def _ordered(self) -> Array:
        return ~self.is_category[self.rate > 0]

    def _widening(self, size: int, thinnest_side: Any) -> Any:
        """Enough to reach the top of a parabola from its quartiles, and more at an edge of the data."""
        power = 2 / max(int(self._ordered.sum()), 1)
        return 1 / (3**power - 1) + EDGE_WIDENING * min(max(1 - 4 * thinnest_side / size, 0), 1)

    def _thinnest_side(self, columns: Array, weight: Any, low: Array, high: Array) -> float:
        """The least weight that lies to one side along one input, the box from `low` to `high` included."""
        sides = np.concatenate([columns >= low[:, None], columns <= high[:, None]])[np.tile(self._ordered, 2)]
        return float((sides * weight).sum(axis=1).min()) if len(sides) else np.inf

    def _stage_limits(self, stage: Stage, changed: int, at: Array, columns: Array, y: Array, distance: Array) -> Limits:
        rows, weight, unit = _window(distance, stage.rows)
        slack = distance[rows] if self.sloped else 0.0
        ranks = stage.depth - np.append(np.arange(changed + 1), -changed)
        low, high = _smallest(y[rows] - slack, weight, unit, ranks), -_smallest(-y[rows] - slack, weight, unit, ranks)
        if self.sloped or changed >= stage.depth:  # then there is no widening, or no outer limit to widen
            return Limits(low[changed], low[-1], high[-1], high[changed])
        side = self._thinnest_side(columns[:, rows], weight, at, at) / unit
        least, most = (self._widening(stage.rows, side + change) for change in (changed, -changed))
        # A row that shifts one end outwards cannot also shift the other; one more rank allows for shared places.
        rest, gap = np.minimum(np.arange(changed + 1, 0, -1), changed), max(high[-1] - low[-1], 0)
        return Limits(
            (low[:-1] - most * (high[rest] - low[:-1])).min(),
            low[-1] - least * gap,
            high[-1] + least * gap,
            (high[:-1] + most * (high[:-1] - low[rest])).max(),
        )

    def _around(self, low: Array, high: Array, rows: Array, size: int) -> tuple[Array, Array, Array]:
        """Of `rows`, those in the window of some point of a box, with their least and greatest distances from it."""
        columns = self._columns[:, rows]
        before, after = low[:, None] - columns, columns - high[:, None]
        near = self._distance(np.maximum(np.maximum(before, after), 0))
        far = self._distance(np.maximum(high[:, None] - columns, columns - low[:, None]))
        kept = near <= _ranked(far, size)
        return rows[kept], near[kept], far[kept]

    def _inner_ends(self, low: Array, high: Array, rows: Array, near: Array, far: Array) -> Array:
        """(stages, 2): for all points of a box, the most that the low end can be, and the least for the high end."""
        ends, y = [], self.y[rows]
        for size, depth in self._plan:
            sure = far < _ranked(near, size)  # in every point's window, with full weight
            slack = near[sure] if self.sloped else 0.0
            below, above = _ranked(y[sure] - slack, depth, y.max()), -_ranked(-y[sure] - slack, depth, -y.min())
            if not self.sloped and below < above:
                widening = self._widening(size, self._thinnest_side(self._columns[:, rows], 1, low, high))
                below, above = below - widening * (above - below), above + widening * (above - below)
            ends.append((below, above))
        return np.array(ends)

    @cached_property
    def _plan(self) -> Plan:
        return self.plans()[0]

    def _neighbours(
        self, X: Array, size: int, unsettled: Callable[..., Array] | None = None
    ) -> Iterator[tuple[int, Array, Array, Array, Array]]:
        """Each query's position and place, and some rows that hold its window: their inputs, labels and distances.

        Groups of queries are halved, and each half looks only at the rows that the whole could need.
        """
        places = self._placed(X)
        groups = [(np.arange(len(X)), np.arange(len(self.y)))] if len(X) else []
        while groups:
            queries, rows = groups.pop()
            low, high = places[queries].min(axis=0), places[queries].max(axis=0)
            rows, near, far = self._around(low, high, rows, size)
            if unsettled is not None:
                queries = unsettled(queries, self._inner_ends(low, high, rows, near, far))
            if len(queries) > QUERIES_PER_LEAF and len(low):
                order = np.argsort(places[queries, np.argmax((high - low) * self.rate[self.rate > 0])])
                groups += [(half, rows) for half in np.array_split(queries[order], 2)]
            elif len(queries):
                columns, y = self._columns[:, rows], self.y[rows]
                for k in queries.tolist():
                    yield k, places[k], columns, y, self._distance(np.abs(columns - places[k, :, None]))

    @np.errstate(over="ignore", invalid="ignore")
    def limits(self, X: Array, changed: int = 0) -> list[Array]:
        """For each plan that `changed` rows can bring about, `Limits` as an array of (stages, 4, queries)."""
        possible = self.plans(changed)
        stages = sorted({stage for plan in possible for stage in plan})
        found = np.empty((len(stages), 4, len(X)))
        for k, *around in self._neighbours(X, stages[-1].rows):
            found[:, :, k] = [self._stage_limits(stage, changed, *around) for stage in stages]
        return [found[[stages.index(stage) for stage in plan]] for plan in possible]

    @np.errstate(over="ignore", invalid="ignore")
    def clip(self, X: Array, values: Array) -> Array:
        """Values that surely lie inside are settled a group at a time, so only the others cost a window each."""

        def unsettled(queries: Array, ends: Array) -> Array:
            return queries[~((values[queries] >= ends[:, 0].max()) & (values[queries] <= ends[:, 1].min()))]

        clipped = values.copy()
        for k, *around in self._neighbours(X, self._plan[-1].rows, unsettled):
            limits = np.array([self._stage_limits(stage, 0, *around) for stage in self._plan])
            clipped[k] = (middle(limits) if np.isnan(values[k]) else narrowed(limits, values[k], values[k]))[0]
        return clipped

    @np.errstate(over="ignore", invalid="ignore")
    def clip_over(self, box: Array, low: float, high: float, halvings: int) -> tuple[float, float]:
        """Bounds on what values from `low` to `high` are clipped to, anywhere in a box of (2, inputs)."""
        pieces, least, most = [(self._placed(box), np.arange(len(self.y)), halvings)], low, high
        while pieces:
            piece, rows, left = pieces.pop()
            rows, near, far = self._around(piece[0], piece[1], rows, self._plan[-1].rows)
            ends = self._inner_ends(piece[0], piece[1], rows, near, far)
            lowest, highest = min(ends[:, 1].min(), least), max(ends[:, 0].max(), most)
            if (lowest, highest) == (least, most) or not left or not np.ptp(piece, axis=0).any():
                least, most = lowest, highest
                continue
            axis, lower, upper = np.argmax(np.ptp(piece, axis=0) * self.rate[self.rate > 0]), piece.copy(), piece.copy()
            lower[1, axis] = upper[0, axis] = piece[:, axis].mean()
            pieces += [(lower, rows, left - 1), (upper, rows, left - 1)]
        return least, most

    @np.errstate(over="ignore")
    def most_in_a_window(self, marked: Array, at: Array) -> float:
        """The greatest weight of the `marked` rows in the plain window of any of the points `at`."""
        ((stage,),) = plans(self.budget, len(self.y), sloped=False)
        counted, most = Corridor(self.X, marked, self.rate, self.is_category, self.budget, False), 0.0
        for *_, marks, distance in counted._neighbours(at, stage.rows):
            rows, weight, unit = _window(distance, stage.rows)
            most = max(most, (weight * marks[rows]).sum() / unit)
        return most
