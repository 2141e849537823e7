"""Kernel-weighted sums over the rows in a ball, or in nested balls at little more than the widest's cost."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import kernel, vector_kernel
from steadfit.papers.kernels import Profile
from steadfit.papers.line_sums import line_sums
from steadfit.papers.monomials import Basis

EDGE = 1 + 1e-12  # balls are closed, and rounding must not decide about a row that lies on the edge
FARTHEST = 1e100  # in bandwidths; larger distances count as this one, so that their squares stay finite
BUFFER_NUMBERS = 32_768  # of rows awaiting summation: more spreads the cost per ring, fewer stay in the cache
RING_BUCKETS = 2048  # of the table from squared distance to ring
ZERO: Any = np.int64(0)  # a literal 0 would compile each kernel that it is passed to twice


@kernel
def first_not_below(values: Array, start: int, stop: int, value: float) -> int:
    """The first position in the sorted values[start:stop] that is not below `value`."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start


@vector_kernel
def _add_moments(rows: Array, start: int, stop: int, weight: Array, tree: Array, work: Array, out: Array) -> None:
    """Adds to `out` the weighted sums of u^s for each monomial, of y u^s for each term, and of y^2."""
    monomials = tree.shape[1]
    for first in range(start, stop, work.shape[1]):
        size = min(work.shape[1], stop - first)
        y = rows[len(rows) - 2, first : first + size]
        for m in range(monomials):
            total, raised = 0.0, work[m]
            if m == 0:
                factor, squares = weight[first : first + size], 0.0
                for i in range(size):
                    raised[i] = factor[i]
                    total += factor[i]
                    squares += factor[i] * y[i] * y[i]
                out[len(out) - 1] += squares
            else:
                lower, factor = work[tree[0, m]], rows[tree[1, m], first : first + size]
                for i in range(size):
                    value = lower[i] * factor[i]
                    raised[i] = value
                    total += value
            out[m] += total
            if monomials + m < len(out) - 1:
                total = 0.0
                for i in range(size):
                    total += raised[i] * y[i]
                out[monomials + m] += total


@vector_kernel
def _load(columns: Array, y: Array, start: int, size: int, centre: Array, width: Array, rows: Array, at: int) -> None:
    """Copies a run of rows to `rows[:, at:]` as u, y and |u|^2."""
    inputs = len(columns)
    source, labels, squared = y[start : start + size], rows[inputs, at : at + size], rows[inputs + 1, at : at + size]
    for i in range(size):
        labels[i] = source[i]
        squared[i] = 0.0
    for j in range(inputs):
        source, u = columns[j, start : start + size], rows[j, at : at + size]
        middle, inverse = centre[j], 1 / width[j]
        for i in range(size):
            value = min(max((source[i] - middle) * inverse, -2.0), 2.0)  # an outside row's zero weight must win
            u[i] = value
            squared[i] += value * value


@kernel
def _sort_into_rings(rows: Array, size: int, limits: Array, table: Array, ring: Array, ends: Array, out: Array) -> None:
    """A counting sort that drops the rows outside the last ring. Ring k ends at `ends[k]`."""
    squared, rings, kept = rows[len(rows) - 1], len(limits), 0
    for i in range(size):
        ring[0, kept] = i
        kept += squared[i] <= limits[rings - 1]
    for k in range(rings + 1):
        ends[k] = 0
    for i in range(kept):
        distance = squared[ring[0, i]]
        k = table[np.uint64(distance * RING_BUCKETS)]
        while distance > limits[k]:
            k += 1
        ring[1, i] = k
        ends[k + 1] += 1
    for k in range(rings):
        ends[k + 1] += ends[k]
    for i in range(kept):
        k = ring[1, i]
        ring[2, np.uint64(ends[k])] = ring[0, i]
        ends[k] += 1
    for j in range(len(rows)):
        for i in range(kept):
            out[j, i] = rows[j, ring[2, i]]


@vector_kernel
def _add_rings(rows: Array, ends: Array, shape: Array, weight: Array, tree: Array, work: Array, out: Array) -> None:
    """One window gets its weighted sums. Each ring of a Lepski grid gets those of the flat and falling parts."""
    rings, squared = len(out), rows[len(rows) - 1]
    height, linear, quadratic = shape[0], shape[1], shape[2]
    for part in range(out.shape[1]):
        flat, falling = (height, 1.0 if rings == 1 else 0.0) if part == 0 else (0.0, 1.0)
        for i in range(ends[rings - 1]):
            weight[i] = flat - falling * quadratic * squared[i]
        if falling * linear != 0:
            for i in range(ends[rings - 1]):
                weight[i] -= linear * np.sqrt(squared[i])
        if rings == 1:
            for i in range(ends[0]):
                weight[i] = weight[i] if squared[i] <= EDGE else 0.0
        for k in range(rings):
            start = ends[k - 1] if k else 0
            if start < ends[k]:
                _add_moments(rows, start, ends[k], weight, tree, work, out[k, part])


@kernel
def _ring_sums(
    columns: Array,
    y: Array,
    strips: Array,
    strip_rows: int,
    centres: Array,
    widths: Array,
    limits: Array,
    table: Array,
    shape: Array,
    tree: Array,
    out: Array,
) -> None:
    inputs, count = columns.shape
    capacity = min(count, max(64, BUFFER_NUMBERS // (inputs + 2)))
    rows, ordered = np.empty((inputs + 2, capacity)), np.empty((inputs + 2, capacity))
    weight, ring = np.empty(capacity), np.empty((3, capacity + 1), np.uint32)
    work = np.empty((tree.shape[1], max(16, min(256, 16 * BUFFER_NUMBERS // tree.shape[1]))))
    ends, along = np.empty(len(limits) + 1, np.int64), columns[inputs - 1]
    sort = len(limits) > 1 or inputs > 2  # with two inputs, nearly every row that is loaded lies in the ball
    for c in range(len(centres)):
        centre, width, filled = centres[c], widths[c], ZERO
        strip, start, stop = -1, ZERO, ZERO
        while strip < len(strips):
            if start < stop:
                size = min(stop - start, capacity - filled)
                _load(columns, y, start, size, centre, width, rows, filled)
                start, filled = start + size, filled + size
            else:
                strip += 1
                if strip < len(strips):
                    gap = max(strips[strip, 0] - centre[0], centre[0] - strips[strip, 1], 0.0) / width[0]
                    if gap <= EDGE:
                        chord = np.sqrt(EDGE**4 - gap * gap) * width[inputs - 1]
                        stop = min((strip + 1) * strip_rows, count)
                        start = first_not_below(along, strip * strip_rows, stop, centre[inputs - 1] - chord)
                        stop = first_not_below(along, start, stop, np.nextafter(centre[inputs - 1] + chord, np.inf))
            if filled == capacity or (filled and strip == len(strips)):
                ends[0] = filled
                if sort:
                    _sort_into_rings(rows, filled, limits, table, ring, ends, ordered)
                _add_rings(ordered if sort else rows, ends, shape, weight, tree, work, out[c])
                filled = 0


@kernel
def _nearest(columns: Array, strips: Array, strip_rows: int, centres: Array, width: Array, out: Array) -> None:
    last, count = len(columns) - 1, columns.shape[1]
    for c in range(len(centres)):
        centre, best, home = centres[c], FARTHEST**2, 0
        while home < len(strips) - 1 and strips[home, 1] < centre[0]:
            home += 1
        for turn in range(len(strips)):
            strip = home - turn if turn <= home else turn
            if (max(strips[strip, 0] - centre[0], centre[0] - strips[strip, 1], 0.0) / width[0]) ** 2 >= best:
                continue
            start, stop = strip * strip_rows, min((strip + 1) * strip_rows, count)
            middle = first_not_below(columns[last], start, stop, centre[last])
            for step in (-1, 1):
                i = middle if step > 0 else middle - 1
                while start <= i < stop and ((columns[last, i] - centre[last]) / width[last]) ** 2 < best:
                    squared = 0.0
                    for j in range(last + 1):
                        squared += ((columns[j, i] - centre[j]) / width[j]) ** 2
                    best, i = min(best, squared), i + step
        out[c] = np.sqrt(best)


class Sums(NamedTuple):
    """For each centre and radius. `gram` and `cross` are (3.5) and (3.6) without their constant factor."""

    gram: Array  # (centres, radii, terms, terms): of K U U'
    cross: Array  # (centres, radii, terms): of K U y
    squares: Array  # (centres, radii): of K y^2

    @property
    def weight(self) -> Array:
        return self.gram[:, :, 0, 0]


@dataclass(frozen=True, eq=False)
class SortedRows:
    """Rows cut into strips along the first input and sorted within each along the last, so a ball is a few runs."""

    columns: Array  # (inputs, rows)
    y: Array
    strip_rows: int
    strips: Array  # (strips, 2): the least and greatest first input in each

    def __post_init__(self) -> None:
        """Kernels do not check bounds, so rows that came from a damaged file must stop here."""
        if self.columns.ndim != 2 or not self.columns.size or self.y.shape != self.columns.shape[1:]:
            raise ValueError("sorted rows need at least one input, and one label for each row")
        if not 0 < self.strip_rows <= len(self.y) or self.strips.shape != (-(-len(self.y) // self.strip_rows), 2):
            raise ValueError("sorted rows need the ends of each strip")

    def nearest(self, centres: Array, bandwidth: Array) -> Array:
        """The distance from each centre to the nearest row, in bandwidths."""
        centres, bandwidth, out = self._points(centres), self._points(bandwidth[None])[0], np.empty(len(centres))
        _nearest(plain(self.columns), plain(self.strips), int(self.strip_rows), centres, bandwidth, out)
        return out

    def sums(self, centres: Array, widths: Array, radii: Array, profile: Profile, basis: Basis) -> Sums:
        """Window (c, k) has the bandwidths widths[c] * radii[k], and `radii` ascends to 1.

        Each row is summed once, into the ring between two radii; the rings are then added up.
        """
        centres, monomials = self._points(centres), len(basis.parent)
        widths, limits = self._points(np.broadcast_to(widths, centres.shape)), radii**2 * EDGE
        if radii[-1] != 1 or not (np.diff(radii) >= 0).all() or basis.powers.shape[1] != len(self.columns):
            raise ValueError("radii must ascend to 1, and the basis must suit the rows")
        parts = 2 if len(radii) > 1 and (profile.linear or profile.quadratic) else 1
        rings = np.zeros((len(centres), len(radii), parts, monomials + basis.terms + 1))
        columns, y, shape = plain(self.columns), plain(self.y), plain(profile)
        if len(columns) == 1:
            line_sums(columns[0], y, centres, widths, np.sqrt(limits), shape, rings)
        else:
            table = np.searchsorted(limits, np.arange(RING_BUCKETS + 1) / RING_BUCKETS)
            strips, tree = (plain(self.strips), int(self.strip_rows)), np.array([basis.parent, basis.axis])
            _ring_sums(columns, y, *strips, centres, widths, limits, table, shape, tree, rings)

        with np.errstate(over="ignore", invalid="ignore"):  # the squares of huge labels
            np.cumsum(rings, axis=1, out=rings)
            sums = rings[:, :, 0]
            if parts == 2:
                sums = sums + rings[:, :, 1] / radii[:, None] ** (1 if profile.linear else 2)
        sums /= radii[:, None] ** np.concatenate([basis.order, basis.order[: basis.terms], [0]])
        gram = sums.take(basis.product, axis=2)
        gram *= np.outer(basis.scale, basis.scale)
        return Sums(gram, sums[:, :, monomials:-1] * basis.scale, sums[:, :, -1])

    def _points(self, points: Array) -> Array:
        if points.shape[1:] != (len(self.columns),):
            raise ValueError("a point needs one number for each input of the rows")
        return plain(points)
