"""The fitted model that prediction, gradients, certificates and the model file share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import iadd

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.jit import kernel

BUCKETS_PER_CELL = 16  # of the table that replaces a binary search: more buckets, fewer mispredicted branches


@kernel
def _locate(x: Array, edges: Array, cell: Array, place: Array) -> None:
    cells = len(edges) - 1
    buckets = max(1, min(BUCKETS_PER_CELL * cells, len(x)))
    low, high = edges[0], edges[cells]
    density = buckets / (high - low)
    first = np.zeros(buckets + 2, np.uint32)  # first[b]: the inner edges that lie in buckets before b
    for c in range(1, cells):
        first[int((edges[c] - low) * density) + 1] += 1
    for b in range(buckets + 1):
        first[b + 1] += first[b]
    one = np.uint64(1)
    for i in range(len(x)):
        value = min(x[i], high) if x[i] > low else low
        bucket = np.uint64((value - low) * density)
        left, right = np.uint64(first[bucket]), np.uint64(first[bucket + one])
        while left < right:
            middle = (left + right + one) >> one
            if edges[middle] < value:
                left = middle
            else:
                right = middle - one
        cell[i] = left
        place[i] = (value - edges[left]) / (edges[left + one] - edges[left])


def locate(X: Array, inputs: tuple[int, ...], edges: tuple[Array, ...]) -> tuple[Array, Array]:
    """Each row's cell along each axis and its place in that cell, from 0 to 1. Both are (axes, rows)."""
    cell, place = np.empty((len(inputs), len(X)), np.int64), np.empty((len(inputs), len(X)))
    for axis, column in enumerate(inputs):
        _locate(plain(X[:, column]), plain(edges[axis]), cell[axis], place[axis])
    return cell, place


def flat_index(cell: Array, shape: tuple[int, ...]) -> Array:
    """Numbers the cells of a grid in C order."""
    flat = cell[0]
    for axis in range(1, len(shape)):
        flat = flat * shape[axis] + cell[axis]
    return flat


@kernel
def _add_polynomials(coef: Array, powers: Array, cell: Array, place: Array, out: Array) -> None:
    """Works on a block of rows at a time, so that the innermost loops run over rows and vectorise."""
    block, top = 256, 0
    for m in range(len(powers)):
        for axis in range(len(place)):
            top = max(top, powers[m, axis])
    raised, product = np.empty((len(place), top + 1, block)), np.empty(block)
    for start in range(0, len(cell), block):
        cells, total = cell[start : start + block], out[start : start + block]
        for axis in range(len(place)):
            t = place[axis, start : start + block]
            for p in range(1, top + 1):
                for i in range(len(t)):
                    raised[axis, p, i] = t[i] if p == 1 else t[i] * raised[axis, p - 1, i]
        for m in range(len(powers)):
            for i in range(len(cells)):
                product[i] = coef[np.uint64(cells[i]), m]
            for axis in range(len(place)):
                if powers[m, axis]:
                    factor = raised[axis, powers[m, axis]]
                    for i in range(len(cells)):
                        product[i] *= factor[i]
            for i in range(len(cells)):
                total[i] += product[i]


def polynomial_values(coef: Array, powers: Array, cell: Array, place: Array) -> Array:
    """For each row i, the sum over m of coef[cell[i], m] * prod(place[:, i] ** powers[m])."""
    out = np.zeros(len(cell))
    _add_polynomials(plain(coef), np.array(powers, np.int64, order="C"), cell, place, out)
    return out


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
        for e in self.edges:
            if e.ndim != 1 or len(e) < 2 or not ((e[1:] > e[:-1]).all() and 1e-300 < e[-1] - e[0] < np.inf):
                raise ValueError("a term's edges must be finite and increasing")
        if self.powers.shape[1:] != (len(self.inputs),) or not ((self.powers >= 0) & (self.powers < 64)).all():
            raise ValueError("a term needs a small, non-negative power for each monomial and input")
        if self.coef.shape != (np.prod(self.shape, dtype=object), len(self.powers)):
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


def with_derived(X: Array, derived: Array, fill: Array | None) -> Array:
    """X with `fill` in its empty cells, and then a column for each row of `derived`: an input, a start and a period.

    That column is the input's phase; or with an infinite period the input again; or with none, 1 where it is missing.
    """
    filled = np.where(np.isnan(X), fill, X) if fill is not None and np.isnan(X).any() else X
    columns = [
        np.isnan(X[:, j])
        if not period
        else filled[:, j]
        if np.isinf(period)
        else start + np.mod(filled[:, j] - start, period)
        for j, start, period in zip(derived[:, 0].astype(np.int64), derived[:, 1], derived[:, 2], strict=True)
    ]
    return np.column_stack([filled, *columns]) if columns else filled


@dataclass(frozen=True, eq=False)
class Surface:
    """`offset` plus a sum of terms, cut to `bounds`.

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

    def __post_init__(self) -> None:
        each = self.high, self.period, self.monotone, self.fill
        if self.low.ndim != 1 or any(a is not None and a.shape != self.low.shape for a in each):
            raise ValueError("a surface needs a low end, a high end and a period for each input")
        if self.derived.shape[1:] != (3,) or not np.isin(self.derived[:, 0], np.arange(len(self.low))).all():
            raise ValueError("a derived column needs an input, a start and a period")
        if any(max(term.inputs) >= len(self.low) + len(self.derived) for term in self.terms):
            raise ValueError("a term uses an input that the surface does not have")

    def source(self, column: int) -> int:
        """The input that a column is, or is derived from."""
        return column if column < len(self.low) else int(self.derived[column - len(self.low), 0])

    def goes_on(self, term: Term, axis: int) -> bool:
        """Whether a term follows its slope beyond the box. It holds if that could turn another, monotone input's."""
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
        return with_derived(self.wrap(X), self.derived, self.fill)

    def _beyond(self, placed: Array) -> Array:
        """How far each column lies outside the box."""
        inputs, beyond = len(self.low), np.zeros(placed.shape)
        beyond[:, :inputs] = placed[:, :inputs] - np.clip(placed[:, :inputs], self.low, self.high)
        return beyond

    def parts(self, placed: Array) -> Iterator[Array]:
        """Each term's values, with its share of the linear extrapolation."""
        beyond = self._beyond(placed) if self.linear else placed[:0]
        outside = np.flatnonzero(beyond.any(axis=1))
        for term in self.terms:
            values = term.values(placed)
            for axis, column in enumerate(term.inputs):
                if len(outside) and self.goes_on(term, axis):
                    values[outside] += term.derivative(axis).values(placed[outside]) * beyond[outside, column]
            yield values

    def _unbounded(self, placed: Array) -> Array:
        total = reduce(iadd, self.parts(placed)) if self.terms else np.zeros(len(placed))
        total += self.offset
        return total

    def values_at(self, placed: Array) -> Array:
        values = self._unbounded(placed)
        return values if self.bounds == (-np.inf, np.inf) else np.clip(values, *self.bounds, out=values)

    def values(self, X: Array) -> Array:
        return self.values_at(self.place(X))

    def gradient(self, X: Array) -> Array:
        """It is 0 along an input that is missing."""
        placed, slopes = self.place(X), np.zeros(X.shape)
        beyond = self._beyond(placed)
        for term in self.terms:
            for a, i in enumerate(term.inputs):
                slope, inside = term.derivative(a), beyond[:, i] == 0
                if i >= len(self.low):
                    inside = (term.edges[a][0] <= placed[:, i]) & (placed[:, i] <= term.edges[a][-1])
                slopes[:, self.source(i)] += slope.values(placed) * (inside | self.goes_on(term, a))
                for b, j in enumerate(
                    term.inputs
                ):  # moving along a face of the box changes the slope that leads out of it
                    if a != b and self.goes_on(term, b) and beyond[:, j].any():
                        slopes[:, self.source(i)] += np.where(
                            inside, slope.derivative(b).values(placed) * beyond[:, j], 0
                        )
        if self.bounds != (-np.inf, np.inf):
            values = self._unbounded(placed)
            slopes[(values < self.bounds[0]) | (values > self.bounds[1])] = 0
        return np.where(np.isnan(X), 0, slopes)
