"""The fitted model that prediction, gradients, certificates and the model file share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import zip_longest
from math import isnan, prod
from operator import iadd

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.circle import Circle
from steadfit.core.model.clock import Clock
from steadfit.core.model.link import IDENTITY, Link
from steadfit.core.model.polynomials import polynomial_values
from steadfit.core.runtime.jit import loop, uint

LONGEST_ERROR = 2.0  # in a link's predictor: a band that reaches further widens linearly, or else it could explode
BUCKETS_PER_CELL = 8  # of an evenly spaced lookup table: more take longer to fill, and leave less to search


def are_edges(edges: Array) -> bool:
    """Whether they are finite and increasing, as kernels take for granted."""
    if edges.ndim != 1 or len(edges) < 2 or np.count_nonzero(edges[1:] > edges[:-1]) < len(edges) - 1:
        return False
    return 1e-300 < float(edges[-1]) - float(edges[0]) < np.inf


def buckets_for(edges: Array, rows: int) -> Array:
    """An empty lookup table for `locate_column`, which will hold the first cell of each bucket."""
    return np.zeros(min(BUCKETS_PER_CELL * len(edges), rows) + 3, np.uint32)


@loop
def locate_column(X: Array, column: int, edges: Array, first: Array, cell: Array, place: Array) -> None:
    """`first` is from `buckets_for`. The first call fills it, and later ones with the same edges may use it again."""
    low, high, one = edges[0], edges[len(edges) - 1], uint(1)
    density = (len(first) - 2) / (high - low)
    if not first[len(first) - 1]:
        for c in range(1, len(edges) - 1):
            first[uint((edges[c] - low) * density) + one] = c
        below = first[0]
        for b in range(len(first)):
            first[b] = below = below if below > first[b] else first[b]
    for i in range(len(X)):
        value = X[i, uint(column)] if X[i, uint(column)] > low else low
        place[i] = value = value if value < high else high
        cell[i] = np.int32((value - low) * density)
    for i in range(len(X)):
        bucket, value = uint(cell[i]), place[i]
        left = uint(first[bucket])
        left += uint(edges[left + one] < value)
        if edges[left + one] < value:  # rare, unless the cells are very uneven
            right = uint(first[bucket + one])
            while left < right:
                middle = (left + right + one) >> one
                left, right = (middle, right) if edges[middle] < value else (left, middle - one)
        cell[i], place[i] = left, (value - edges[left]) / (edges[left + one] - edges[left])


def locate_along(X: Array, column: int, edges: Array, cell: Array, place: Array) -> None:
    if not (X.flags.carray and X.dtype == np.float64 and 0 <= column < X.shape[1]):
        X, column = plain(X[:, column, None]), 0
    locate_column(X, column, plain(edges), buckets_for(edges, len(X)), cell, place)


def locate(X: Array, inputs: tuple[int, ...], edges: tuple[Array, ...]) -> tuple[Array, Array]:
    """Each row's cell along each axis and its place in that cell, from 0 to 1. Both are (axes, rows)."""
    cell, place = np.empty((len(inputs), len(X)), np.int64), np.empty((len(inputs), len(X)))
    for axis, column in enumerate(inputs):
        locate_along(X, column, edges[axis], cell[axis], place[axis])
    return cell, place


def flat_index(cell: Array, shape: tuple[int, ...]) -> Array:
    """Numbers the cells of a grid in C order."""
    flat = cell[0]
    for axis in range(1, len(shape)):
        flat = flat * shape[axis] + cell[axis]
    return flat


@dataclass(frozen=True, eq=False)
class Term:
    """A piecewise polynomial of some of the inputs, on a grid whose cells may be uneven.

    Each input is warped, linearly within each cell, to a cell number and a place t from 0 to 1. A point on an edge
    belongs to the lower cell, and one beyond the grid is moved onto it. The term may jump between cells.
    """

    inputs: tuple[int, ...]  # columns of X, one per axis
    edges: tuple[Array, ...]  # per axis, strictly increasing, in the user's units
    powers: Array  # (monomials, axes): the exponents of t
    coef: Array  # (cells in C order, monomials)

    def __post_init__(self) -> None:
        """Kernels do not check bounds, so a term that came from a damaged file must stop here."""
        if not self.inputs or min(self.inputs) < 0 or len(self.edges) != len(self.inputs):
            raise ValueError("a term needs one list of edges for each of its inputs")
        if not all(map(are_edges, self.edges)):
            raise ValueError("a term's edges must be finite and increasing")
        if self.powers.shape[1:] != (len(self.inputs),) or not all(0 <= p < 64 for p in self.powers.ravel().tolist()):
            raise ValueError("a term needs a small, non-negative power for each monomial and input")
        if self.coef.shape != (prod(self.shape), len(self.powers)):
            raise ValueError("a term needs one coefficient for each cell and monomial")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(e) - 1 for e in self.edges)

    def values(self, X: Array) -> Array:
        cell, place = locate(X, self.inputs, self.edges)
        return polynomial_values(self.coef, self.powers, flat_index(cell, self.shape), place)

    def derivative(self, axis: int) -> "Term":
        """The slope along one of the term's axes, within each cell."""
        widths = np.diff(self.edges[axis])[np.indices(self.shape)[axis].ravel()]
        lowered = self.powers.copy()
        lowered[:, axis] = np.maximum(lowered[:, axis] - 1, 0)
        return Term(self.inputs, self.edges, lowered, self.coef * self.powers[:, axis] / widths[:, None])


def has_holes(X: Array) -> bool:
    return isnan(np.minimum.reduce(X, None, initial=0.0))


def with_derived(X: Array, derived: Array, fill: Array | None, clocks: Sequence[Clock | None] = ()) -> Array:
    """X with `fill` in its empty cells, and then a column for each row of `derived`: an input, a start and a period.

    That column is the input's phase; or with an infinite period the input again; or with none, 1 where it is missing.
    A phase is read on that column's clock, if it has one.
    """
    filled = np.where(np.isnan(X), fill, X) if fill is not None and has_holes(X) else X
    if not len(derived):
        return filled
    columns = []
    for (source, start, period), clock in zip_longest(derived.tolist(), clocks):
        if not period:
            columns.append(np.isnan(X[:, int(source)]))
        else:
            time = filled[:, int(source)] if clock is None else clock.reads(filled[:, int(source)])
            columns.append(time if np.isinf(period) else start + np.mod(time - start, period))
    return np.column_stack([filled, *columns])


@dataclass(frozen=True, eq=False)
class Surface:
    """The mean, by the `link`, of a predictor that is `offset` plus a sum of terms; cut to `bounds`.

    An input with a period is first wrapped into [low, low + period). Beyond the box from `low` to `high` the surface
    holds the value at the nearest point of the box or, if `linear`, goes on from there along its gradient. Terms may
    also use derived columns, which follow the inputs and know no box: so seasons go on.
    """

    offset: float
    terms: tuple[Term, ...]
    low: Array  # per input; infinite for an input that is ignored
    high: Array
    period: Array | None = None  # per input, 0 for none
    bounds: tuple[float, float] = (-np.inf, np.inf)
    linear: bool = False
    monotone: Array | None = None  # per input: not 0 if the surface must also be monotone along it beyond the box
    derived: Array = field(default_factory=lambda: np.empty((0, 3)))  # see `with_derived`
    fill: Array | None = None  # per input: what a missing cell counts as
    clocks: tuple[Clock | None, ...] = ()  # per derived column, if any has one
    link: Link = IDENTITY
    circle: Circle | None = None  # if the labels are angles: `values` lie on it, and `values_at` go on winding

    def __post_init__(self) -> None:
        each = self.high, self.period, self.monotone, self.fill
        if self.low.ndim != 1 or any(a is not None and a.shape != self.low.shape for a in each):
            raise ValueError("a surface needs a low end, a high end and a period for each input")
        if self.derived.shape[1:] != (3,) or any(j not in range(len(self.low)) for j in self.derived[:, 0].tolist()):
            raise ValueError("a derived column needs an input, a start and a period")
        if len(self.clocks) not in (0, len(self.derived)):
            raise ValueError("each derived column needs a clock or none")
        if any(max(term.inputs) >= len(self.low) + len(self.derived) for term in self.terms):
            raise ValueError("a term uses an input that the surface does not have")

    def source(self, column: int) -> int:
        """The input that a column is, or is derived from."""
        return column if column < len(self.low) else int(self.derived[column - len(self.low), 0])

    def goes_on(self, term: Term, axis: int) -> bool:
        """Whether a term keeps its slope beyond the box. Not if that could break `monotone` along another input."""
        others = [self.source(j) for a, j in enumerate(term.inputs) if a != axis]
        free = self.monotone is None or not self.monotone[others].any()
        return self.linear and free and term.inputs[axis] < len(self.low)

    def wrap(self, X: Array) -> Array:
        if self.period is None:
            return X
        X = X.copy()
        for j in np.flatnonzero(self.period):
            X[:, j] = self.low[j] + np.mod(X[:, j] - self.low[j], self.period[j])
        return X

    def place(self, X: Array) -> Array:
        """The columns that the terms use."""
        return with_derived(self.wrap(X), self.derived, self.fill, self.clocks)

    def _beyond(self, placed: Array) -> Array:
        """How far each column lies outside the box."""
        inputs, beyond = len(self.low), np.zeros(placed.shape)
        beyond[:, :inputs] = placed[:, :inputs] - np.clip(placed[:, :inputs], self.low, self.high)
        return beyond

    def parts(self, placed: Array) -> Iterator[Array]:
        """Each term's values, with its share of the linear extrapolation."""
        if not self.linear:
            yield from (term.values(placed) for term in self.terms)
            return
        beyond = self._beyond(placed)
        outside = np.flatnonzero(beyond.any(axis=1))
        for term in self.terms:
            values = term.values(placed)
            for axis, column in enumerate(term.inputs):
                if len(outside) and self.goes_on(term, axis):
                    values[outside] += term.derivative(axis).values(placed[outside]) * beyond[outside, column]
            yield values

    def predictor(self, placed: Array) -> Array:
        total = reduce(iadd, self.parts(placed)) if self.terms else np.zeros(len(placed))
        total += self.offset
        return total

    @property
    def held(self) -> "Surface":
        """The same surface, without the linear extrapolation."""
        return replace(self, linear=False) if self.linear else self

    def unbounded(self, placed: Array) -> Array:
        predictor = self.predictor(placed)
        if self.link.is_identity or not self.linear:
            return self.link.mean(predictor)
        at_edge = self.held.predictor(placed)  # the mean goes on in a straight line, and not its predictor
        return np.asarray(self.link.mean(at_edge) + self.link.slope(at_edge) * (predictor - at_edge))

    def values_at(self, placed: Array) -> Array:
        values = self.unbounded(placed)
        return values if self.bounds == (-np.inf, np.inf) else np.clip(values, *self.bounds, out=values)

    def varied(self, placed: Array, errors: Array) -> Array:
        """`values_at` if each of a row's `errors`, which are (rows, any number), were added to its predictor."""
        values, link = self.values_at(placed)[:, None], self.link
        if link.is_identity:
            return values + errors
        at, step = self.held.predictor(placed)[:, None], np.clip(errors, -LONGEST_ERROR, LONGEST_ERROR)
        return np.asarray(values + (link.mean(at + step) - link.mean(at)) + link.slope(at) * (errors - step))

    def values(self, X: Array) -> Array:
        return self.wound(self.values_at(self.place(X)))

    def wound(self, values: Array) -> Array:
        """From `values_at` to `values`."""
        return values if self.circle is None else self.circle.wrapped(values)

    def turns(self, placed: Array) -> Array | float:
        """(rows, 1): the whole turns that carry a band around `values_at` to one around `values`."""
        if self.circle is None:
            return 0.0
        values = self.values_at(placed)[:, None]
        return self.circle.wrapped(values) - values

    def unwound(self, y: Array, near: Array) -> Array:
        """Angles are moved by whole turns to lie `near` those values. Other labels stay as they are."""
        return y if self.circle is None else self.circle.nearest(y, near)

    def _predictor_gradient(self, placed: Array) -> Array:
        slopes, beyond = np.zeros((len(placed), len(self.low))), self._beyond(placed)
        for term in self.terms:
            for a, i in enumerate(term.inputs):
                slope, inside = term.derivative(a), beyond[:, i] == 0
                if i >= len(self.low):
                    inside = (term.edges[a][0] <= placed[:, i]) & (placed[:, i] <= term.edges[a][-1])
                slopes[:, self.source(i)] += slope.values(placed) * (inside | self.goes_on(term, a))
                # Moving along a face of the box changes the slope that leads out of it.
                for b, j in enumerate(term.inputs):
                    if a != b and self.goes_on(term, b) and beyond[:, j].any():
                        twist = slope.derivative(b).values(placed) * beyond[:, j]
                        slopes[:, self.source(i)] += np.where(inside, twist, 0)
        return slopes

    def gradient(self, X: Array) -> Array:
        """It is 0 along an input that is missing."""
        placed = self.place(X)
        slopes = self._predictor_gradient(placed)
        if not self.link.is_identity:
            at_edge = self.held.predictor(placed)
            slopes *= self.link.slope(at_edge)[:, None]
            if self.linear:
                bent = self.link.bend(at_edge) * (self.predictor(placed) - at_edge)
                slopes += bent[:, None] * self.held._predictor_gradient(placed)
        if self.bounds != (-np.inf, np.inf):
            values = self.unbounded(placed)
            slopes[(values < self.bounds[0]) | (values > self.bounds[1])] = 0
        return np.where(np.isnan(X), 0, slopes)
