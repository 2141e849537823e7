"""A corridor made of order statistics of the nearest labels, and how far changed rows can shift it.

Rows that tie for a window's last places share them equally. Then changing, adding, removing or moving a row takes at
most one unit of weight out of a window and puts at most one in, so each order statistic shifts by at most one rank.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array, distinct_rows, plain
from steadfit.core.certified.corridor_plan import Plan, Stage, plans
from steadfit.core.certified.label_counts import show_beyond
from steadfit.core.certified.nearest_labels import (
    ROUNDING,
    nearest_rows,
    order_statistics,
    outermost_order_statistics,
    positions_of,
    radius_of,
    ranked,
)
from steadfit.core.certified.swings import OrderedRows, Swings
from steadfit.core.runtime.jit import kernel
from steadfit.core.runtime.threads import ordered_map

MISSING = -1e300  # the place of a missing input: far from every number
FARTHEST = 1e290  # distances are cut here, so that their sums stay finite
EDGE_WIDENING = 0.8  # in widths, where a window lies to one side: more lets a trend run on further, and proves less
QUERIES_PER_LEAF = 6  # fewer have fewer rows to sort through, and take longer to find
QUERIES_COUNTED = 128  # so few are settled one by one: more save halvings, and must count through more rows
DISTANCES_AT_ONCE = 2**15  # queries times rows: more take fewer calls, and fewer stay in the cache
THREADED_WINDOW = 10_000  # rows: a smaller window is done sooner than it is handed to a thread


class Limits(NamedTuple):
    """The least and the greatest value that each end of a stage can take."""

    least_low: Any
    most_low: Any
    least_high: Any
    most_high: Any


class Nearby(NamedTuple):
    """Some of a corridor's rows, copied together so that they stay in the processor's cache."""

    rows: Array  # their positions
    columns: Array  # (inputs, rows): their places
    y: Array

    def take(self, kept: Array) -> "Nearby":
        return Nearby(self.rows.take(kept), self.columns.take(kept, axis=1), self.y.take(kept))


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


def around_centre(ends: Array, centre: Array) -> Array:
    """(2, queries): bounds on predictions, from those on their distances from a trusted model, and on that model.

    They allow for the rounding in taking that model off a prediction and adding it back.
    """
    slack = np.where(centre == 0, 0, 4 * np.finfo(float).eps * (np.abs(centre) + np.abs(ends)))
    return centre + ends + slack * [[-1], [1]]


@kernel
def _add_distances(columns: Array, low: Array, high: Array, rate: Array, is_category: Array, total: Array) -> None:
    """From each box to each row. It never falls as a gap grows, rounding included.

    With its ends swapped, a box gives the distance from its farthest point.
    """
    for k in range(len(total)):
        for j in range(len(columns)):
            start, stop, own, named = low[k, j], high[k, j], rate[j], is_category[j]
            for i in range(columns.shape[1]):
                before, after = start - columns[j, i], columns[j, i] - stop
                gap = before if before > after else after  # unlike max and min, these become vector instructions
                along = own if named else 2 * (gap * own)
                total[k, i] += (along if along < FARTHEST else FARTHEST) if gap > 0 else 0.0


def _margin(spread: Any, widening: Any, swings: Swings | None) -> Any:
    """How far the corridor reaches past two order statistics that are `spread` apart. It rises with the spread."""
    return widening * spread + (swings.room(spread) if swings else 0)


def _outer_ends(low: Array, high: Array, widening: Any, swings: Swings | None) -> tuple[Array, Array]:
    """`low` and `high` hold the order statistics after a shift outwards of 0, 1, 2 and up to all changed rows."""
    # A row that shifts one end outwards cannot also shift the other; one more rank allows for shared places.
    rest = np.minimum(np.arange(len(low), 0, -1), len(low) - 1)
    below, above = (_margin(spread, widening, swings) for spread in (high[rest] - low, high - low[rest]))
    return (low - below).min(axis=0), (high + above).max(axis=0)


@dataclass(frozen=True, eq=False)
class Corridor:
    """The distance is the sum over the inputs of `rate` times the gap; between two levels of a category that is 1."""

    X: Array
    y: Array
    rate: Array
    is_category: Array
    budget: float  # a number of rows, or a share
    sloped: bool  # whether the distance is the most that the truth can change
    residuals: bool = False  # whether y is what a trusted model leaves, and so has no bends or trends to allow for
    time: int | None = None  # the input along which the rows may be a log, and then have room for its seasons
    dated: bool = False  # whether that input holds dates

    def __post_init__(self) -> None:
        if self.X.shape != (*self.y.shape, *self.rate.shape) or self.is_category.shape != self.rate.shape:
            raise ValueError("a corridor needs a label for each row, and a rate for each input")
        if self.time not in (None, *range(len(self.rate))):
            raise ValueError("a corridor's time must be one of its inputs")
        if not (self.budget > 0 and self.plans()):
            raise ValueError("a corridor needs a budget, and enough rows for it")

    def plans(self, changed: int = 0) -> list[Plan]:
        return plans(self.budget, len(self.y), self.sloped, changed)

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self._placed(self.X).T)

    @property
    def _all_rows(self) -> Nearby:
        return Nearby(np.arange(len(self.y)), self._columns, self.y)

    def _placed(self, X: Array) -> Array:
        """Halved, so that no gap overflows. Inputs without a say are dropped."""
        return np.nan_to_num(X[:, self.rate > 0] / 2, nan=MISSING)

    def _distances(self, columns: Array, low: Array, high: Array, rate: Array | None = None) -> Array:
        total, used = np.zeros((len(low), columns.shape[1])), (self.rate if rate is None else rate)[self.rate > 0]
        _add_distances(plain(columns), plain(low), plain(high), plain(used), ~self._ordered, total)
        return total

    @cached_property
    def _ordered(self) -> Array:
        return ~self.is_category[self.rate > 0]

    def _widening(self, size: int, thinnest_side: Any) -> Any:
        """Enough to reach the top of a parabola from its quartiles, and more at an edge of the data."""
        inputs, at_an_edge = (1, 0) if self.residuals else (max(int(self._ordered.sum()), 1), EDGE_WIDENING)
        return 1 / (3 ** (2 / inputs) - 1) + at_an_edge * np.minimum(np.maximum(1 - 4 * thinnest_side / size, 0), 1)

    @cached_property
    def _in_time(self) -> OrderedRows | None:
        if self.time is None or not self.rate[self.time] > 0:
            return None
        times = np.nan_to_num(self.X[:, self.time] / 2, nan=MISSING)
        return OrderedRows.of(times, self._columns[~self._ordered], self.y)

    def _swings_after(self, changed: int) -> Swings | None:
        return None if self._in_time is None else self._in_time.swings(self.dated, changed)

    @cached_property
    def _swings(self) -> Swings | None:
        return self._swings_after(0)

    def _thinnest_side(self, columns: Array, rows: Array, weight: Any, low: Array, high: Array) -> Array:
        """Per box, the least weight of its `rows` that lies to one side along one input, the box itself included."""
        least = np.full(len(rows), np.inf)
        for j in np.flatnonzero(self._ordered):
            along = columns[j].take(rows)
            for side in (along >= low[:, j, None], along <= high[:, j, None]):
                least = np.minimum(least, (side * weight).sum(axis=1))
        return least

    def _stage_limits(
        self, stage: Stage, changed: int, swings: Swings | None, at: Array, nearby: Nearby, distance: Array
    ) -> Limits:
        rows, weight, unit = nearest_rows(distance, stage.rows)
        y, ranks = nearby.y.take(rows), stage.depth - np.append(np.arange(changed + 1), -changed)
        if self.sloped:
            slack = np.take_along_axis(distance, rows, 1)
            (low, _), (_, high) = (order_statistics(labels, weight, unit, ranks) for labels in (y - slack, y + slack))
        else:
            low, high = order_statistics(y, weight, unit, ranks)
        if self.sloped or changed >= stage.depth:  # then there is no widening, or no outer limit to widen
            return Limits(low[changed], low[-1], high[-1], high[changed])
        side = self._thinnest_side(nearby.columns, rows, weight, at, at) / unit[:, 0]
        least, most = (self._widening(stage.rows, side + change) for change in (changed, -changed))
        least_low, most_high = _outer_ends(low[:-1], high[:-1], most, swings)
        if swings and len(self.rate) == 1:
            below, above = swings.flanks(at[:, 0], stage, changed)
            least_low, most_high = np.minimum(least_low, below), np.maximum(most_high, above)
        if not changed:
            return Limits(least_low, least_low, most_high, most_high)
        gap = np.maximum(high[-1] - low[-1], 0)
        return Limits(least_low, low[-1] - least * gap, high[-1] + least * gap, most_high)

    def _around(
        self, low: Array, high: Array, nearby: Nearby, size: int, least_rate: Array | None = None
    ) -> tuple[Nearby, Array, Array]:
        """The rows that are in the window of some point of a box, with their least and greatest distances from it."""
        (near,) = self._distances(nearby.columns, low[None], high[None], least_rate)
        (far,) = self._distances(nearby.columns, high[None], low[None])
        kept = np.flatnonzero(near <= ranked(far, size))
        return nearby.take(kept), near.take(kept), far.take(kept)

    def _inner_ends(self, low: Array, high: Array, nearby: Nearby, near: Array, far: Array) -> Array:
        """(stages, 2): for all points of a box, the most that the low end can be, and the least for the high end."""
        ends = []
        for size, depth in self._plan:
            sure = np.flatnonzero(far < ranked(near, size))  # in every point's window, with full weight
            if len(sure) < depth:
                ends.append((nearby.y.max(), nearby.y.min()))
                continue
            y, slack = nearby.y.take(sure), near.take(sure) if self.sloped else 0.0
            below, above = ranked(y - slack, depth), -ranked(-y - slack, depth)
            if not self.sloped and below < above:
                sides = (nearby.columns >= low[:, None], nearby.columns <= high[:, None])
                side = min((np.count_nonzero(own) for each in sides for own in each[self._ordered]), default=np.inf)
                margin = _margin(above - below, self._widening(size, side), self._swings)
                below, above = below - margin, above + margin
            ends.append((below, above))
        return np.array(ends)

    def _surely_inside(self, values: Array, places: Array, nearby: Nearby, distance: Array) -> Array:
        """Which values counts of labels show to be inside the corridor. `distance` is from about the places' middle."""
        (_, columns, y), rate = nearby, self.rate[self.rate > 0]
        # Places are halved, so two levels of a category are at least a half apart.
        metric = plain(np.where(self._ordered, 2, 4) * rate), plain(np.where(self._ordered, FARTHEST, rate))

        def shown(stage: Stage, some: Array, levels: Array) -> Array:
            found, radius = np.zeros(len(some), np.bool_), float(ranked(distance, stage.rows))
            work = plain(places[some]), plain(levels), np.empty(len(y)), found
            show_beyond((plain(columns), plain(y)), metric, (stage.rows, stage.depth), radius, *work)
            return found

        inside = np.full(len(values), np.isfinite(metric[0]).all())
        for stage in self._plan:
            some = np.flatnonzero(inside)
            inside[some] = shown(stage, some, np.column_stack([values[some], values[some]]))
        if self.sloped or inside.all() or not inside.any():
            return inside
        # A value beyond one order statistic is within its margin, if the other one is far enough away.
        some, widening = np.flatnonzero(~inside), self._widening(stage.rows, np.inf)
        low, centre, high = np.quantile(y[distance <= ranked(distance, stage.rows)], [0.4, 0.5, 0.6])
        other = np.where(values[some] < centre, high, low)
        levels = np.sort([other + 1.01 * (values[some] - other) / (1 + widening), other], axis=0)
        margin = widening * (levels[1] - levels[0])
        covered = (levels[0] - margin <= values[some]) & (values[some] <= levels[1] + margin) & (margin < np.inf)
        inside[some] = covered & shown(stage, some, levels.T)
        return inside

    @cached_property
    def _plan(self) -> Plan:
        return self.plans()[0]

    def _neighbours(
        self, X: Array, size: int, unsettled: Callable[..., Array] | None = None, least_rate: Array | None = None
    ) -> Iterator[tuple[Array, Array, Nearby, Array]]:
        """Some queries' positions and places, rows that hold their windows, and the distances to those.

        Groups of queries are halved, and each half looks only at the rows that the whole could need. With
        `least_rate`, the rows hold the windows under every rate from that to the corridor's own.
        """
        places = np.asfortranarray(self._placed(X))
        groups = [(np.arange(len(X)), self._all_rows)] if len(X) else []
        while groups:
            queries, nearby = groups.pop()
            own = places.T.take(queries, axis=1)
            low, high = own.min(axis=1), own.max(axis=1)
            nearby, near, far = self._around(low, high, nearby, size, least_rate)
            if unsettled is not None:
                queries = unsettled(queries, places, low, high, nearby, near, far)
            at_once = max(DISTANCES_AT_ONCE // len(nearby.y), 1)
            if len(queries) > max(QUERIES_PER_LEAF, at_once) and len(low):
                along = places[queries, np.argmax((high - low) * self.rate[self.rate > 0])]
                groups += [(half, nearby) for half in np.array_split(queries[along.argpartition(len(along) // 2)], 2)]
            else:
                for some in (queries[start : start + at_once] for start in range(0, len(queries), at_once)):
                    yield some, places[some], nearby, self._distances(nearby.columns, places[some], places[some])

    def _each_window(self, work: Callable[..., None], X: Array, size: int, least_rate: Array | None = None) -> None:
        """Calls `work` with each item of `_neighbours`, on several threads if the windows are large."""

        @np.errstate(over="ignore", invalid="ignore")
        def quietly(item: tuple[Array, Array, Nearby, Array]) -> None:
            work(*item)

        items = self._neighbours(X, size, least_rate=least_rate)
        list(ordered_map(quietly, items, None if size > THREADED_WINDOW and len(X) > 1 else 1))

    @np.errstate(over="ignore", invalid="ignore")
    def limits(self, X: Array, changed: int = 0) -> list[Array]:
        """For each plan that `changed` rows can bring about, `Limits` as an array of (stages, 4, queries)."""
        possible = self.plans(changed)
        stages = sorted({stage for plan in possible for stage in plan})
        found, swings = np.empty((len(stages), 4, len(X))), self._swings_after(changed) if changed else self._swings

        def bound(queries: Array, *around: Any) -> None:
            found[:, :, queries] = [self._stage_limits(stage, changed, swings, *around) for stage in stages]

        self._each_window(bound, X, stages[-1].rows)
        return [found[[stages.index(stage) for stage in plan]] for plan in possible]

    @np.errstate(over="ignore", invalid="ignore")
    def hull(self, X: Array, changed: int, least_rate: Array) -> tuple[Array, Array]:
        """The ends that `changed` rows cannot move the corridor past, even if they also lower `rate` to `least_rate`.

        Under any rate between the two, a window lies among the rows whose least distance is within the window's
        greatest radius. Counting all of those in can only shift its order statistics outwards.
        """
        stages = sorted(stage for (stage,) in self.plans(changed))
        if changed >= min(stage.depth for stage in stages):
            return np.full(len(X), -np.inf), np.full(len(X), np.inf)
        place = distinct_rows(self._columns.T)[1]
        copies, ends, swings = (
            np.bincount(place)[place],
            np.empty((len(stages), 2, len(X))),
            self._swings_after(changed),
        )

        def bound(queries: Array, at: Array, nearby: Nearby, far: Array) -> None:
            rows, columns, y = nearby
            near = self._distances(columns, at, at, least_rate)
            for s, stage in enumerate(stages):
                size = min(stage.rows, len(self.y))
                most_weight = np.minimum(size / copies[rows], 1)  # rows with the same inputs share their places
                possible, used = positions_of(near <= radius_of(far, size))
                weight = most_weight[possible] * used
                sure = used & (np.take_along_axis(far, possible, 1) < radius_of(near, size))
                ranks = stage.depth - np.arange(changed + 1)
                low, high = outermost_order_statistics(y[possible], weight, ranks)
                # A side holds its sure rows, and also whatever the possible rows on the other side cannot fill.
                surplus = weight.sum(axis=1) - size + ROUNDING
                sides = (self._thinnest_side(columns, possible, counted, at, at) for counted in (sure, weight))
                side = np.maximum(next(sides), next(sides) - surplus)
                ends[s][:, queries] = _outer_ends(low, high, self._widening(stage.rows, side - changed), swings)

        self._each_window(bound, X, stages[-1].rows, least_rate)
        return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)

    @np.errstate(over="ignore", invalid="ignore")
    def clip(self, X: Array, values: Array) -> Array:
        """Values that surely lie inside are settled by group or by counting, so only the others cost a sort each."""

        def unsettled(
            queries: Array, places: Array, low: Array, high: Array, nearby: Nearby, near: Array, far: Array
        ) -> Array:
            own, ends = values[queries], self._inner_ends(low, high, nearby, near, far)
            left = ~((own >= ends[:, 0].max()) & (own <= ends[:, 1].min()))
            if 0 < left.sum() <= QUERIES_COUNTED and places.size and not counted[queries[0]]:
                counted[queries] = True
                left[left] = ~self._surely_inside(own[left], places[queries[left]], nearby, near / 2 + far / 2)
            return queries[left]

        clipped, counted = values.copy(), np.zeros(len(values), np.bool_)
        for k, at, nearby, distance in self._neighbours(X, self._plan[-1].rows, unsettled):
            limits = np.array(
                [self._stage_limits(stage, 0, self._swings, at, nearby, distance) for stage in self._plan]
            )
            clipped[k] = narrowed(limits, values[k], values[k])[0]
            if (failed := np.isnan(values[k])).any():
                clipped[k[failed]] = middle(limits)[0][failed]
        return clipped

    @np.errstate(over="ignore", invalid="ignore")
    def clip_over(self, box: Array, low: float, high: float, halvings: int) -> tuple[float, float]:
        """Bounds on what values from `low` to `high` are clipped to, anywhere in a box of (2, inputs)."""
        pieces, least, most = [(self._placed(box), self._all_rows, halvings)], low, high
        while pieces:
            piece, nearby, left = pieces.pop()
            nearby, near, far = self._around(piece[0], piece[1], nearby, self._plan[-1].rows)
            ends = self._inner_ends(piece[0], piece[1], nearby, near, far)
            lowest, highest = min(ends[:, 1].min(), least), max(ends[:, 0].max(), most)
            if (lowest, highest) == (least, most) or not left or not np.ptp(piece, axis=0).any():
                least, most = lowest, highest
                continue
            axis, lower, upper = np.argmax(np.ptp(piece, axis=0) * self.rate[self.rate > 0]), piece.copy(), piece.copy()
            lower[1, axis] = upper[0, axis] = piece[:, axis].mean()
            pieces += [(lower, nearby, left - 1), (upper, nearby, left - 1)]
        return least, most

    @np.errstate(over="ignore")
    def most_in_a_window(self, marked: Array, at: Array) -> float:
        """The greatest weight of the `marked` rows in the plain window of any of the points `at`."""
        ((stage,),) = plans(self.budget, len(self.y), sloped=False)
        most = 0.0
        for *_, nearby, distance in self._neighbours(at, stage.rows):
            rows, weight, unit = nearest_rows(distance, stage.rows)
            most = max(most, ((weight * marked[nearby.rows][rows]).sum(axis=1) / unit[:, 0]).max())
        return most
