"""The fitted model that prediction, gradients, certificates and the model file share."""

from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class Surface:
    """`offset` plus a sum of terms, cut to `bounds`.

    An input with a period is first wrapped into [low, low + period). Beyond the box from `low` to `high` the surface
    holds the value at the nearest point of the box or, if `linear`, goes on from there along its gradient.
    """

    offset: float
    terms: tuple[Term, ...]
    low: Array  # per input; infinite for an input that is ignored
    high: Array
    period: Array | None = None  # per input, 0 for none
    bounds: tuple[float, float] = (-np.inf, np.inf)
    linear: bool = False
    monotone: Array | None = None  # per input: not 0 if the surface must also be monotone along it beyond the box

    def __post_init__(self) -> None:
        if self.low.ndim != 1 or any(
            a is not None and a.shape != self.low.shape for a in (self.high, self.period, self.monotone)
        ):
            raise ValueError("a surface needs a low end, a high end and a period for each input")
        if any(max(term.inputs) >= len(self.low) for term in self.terms):
            raise ValueError("a term uses an input that the surface does not have")

    def goes_on(self, term: Term, axis: int) -> bool:
        """Whether a term follows its slope beyond the box. It holds if that could turn another, monotone input's."""
        others = [j for a, j in enumerate(term.inputs) if a != axis]
        return self.linear and (self.monotone is None or not self.monotone[others].any())

    def wrap(self, X: Array) -> Array:
        if self.period is None:
            return X
        X = X.copy()
        for j in np.flatnonzero(self.period):
            X[:, j] = self.low[j] + np.mod(X[:, j] - self.low[j], self.period[j])
        return X

    def values(self, X: Array) -> Array:
        values = self._unbounded(self.wrap(X))
        return values if self.bounds == (-np.inf, np.inf) else np.clip(values, *self.bounds)

    def gradient(self, X: Array) -> Array:
        X = self.wrap(X)
        beyond = X - np.clip(X, self.low, self.high)
        slopes = np.where(beyond == 0, self._slopes(X), self._slopes(X, beyond=True) if beyond.any() else 0)
        if self.linear:  # moving along a face of the box also changes the slope that leads out of it
            for term in self.terms if beyond.any() else ():
                for a, i in enumerate(term.inputs):
                    for b, j in enumerate(term.inputs):
                        if a != b and self.goes_on(term, b):
                            twist = term.derivative(a).derivative(b).values(X)
                            slopes[:, i] += np.where(beyond[:, i] == 0, twist * beyond[:, j], 0)
        if self.bounds != (-np.inf, np.inf):
            values = self._unbounded(X)
            slopes[(values < self.bounds[0]) | (values > self.bounds[1])] = 0
        return slopes

    def _unbounded(self, X: Array) -> Array:
        total = np.zeros(len(X))
        for term in self.terms:
            total += term.values(X)
        if self.linear:
            beyond = X - np.clip(X, self.low, self.high)
            outside = np.flatnonzero(beyond.any(axis=1))
            total[outside] += (self._slopes(X[outside], beyond=True) * beyond[outside]).sum(axis=1)
        total += self.offset
        return total

    def _slopes(self, X: Array, beyond: bool = False) -> Array:
        slopes = np.zeros(X.shape)
        for term in self.terms:
            for axis, column in enumerate(term.inputs):
                if not beyond or self.goes_on(term, axis):
                    slopes[:, column] += term.derivative(axis).values(X)
        return slopes
