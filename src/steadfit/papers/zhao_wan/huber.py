"""Zhao and Wan's initial estimator (5): the kernel-weighted Huber location of the labels around a point."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, distinct_rows, plain
from steadfit.core.runtime.jit import kernel, vector_kernel
from steadfit.core.runtime.threads import map_chunks
from steadfit.papers.kernels import KERNELS
from steadfit.papers.windows import EDGE, FARTHEST, SortedRows
from steadfit.papers.zhao_wan.huber_line import GROUPS, line_estimates
from steadfit.papers.zhao_wan.huber_root import first_guess, root_from
from steadfit.papers.zhao_wan.lipschitz_chain import TIE

# The fewest queries in a task, and the most tasks: larger ones spend less time in Python, and share out less evenly.
QUERIES_AT_ONCE, MOST_TASKS = 256, 64
BLOCK_NUMBERS = 2**16  # in one block of windows: more spend less time in Python, fewer stay in the cache


@kernel
def _ranks(values: Array, low: float, high: float) -> tuple[int, int]:
    """How many of the sorted values lie below each limit. Two searches without branches share their waits."""
    start, stop, left = 0, 0, len(values)
    while left > 1:
        half = left >> 1
        start += half & -int(values[np.uint64(start + half - 1)] < low)
        stop += half & -int(values[np.uint64(stop + half - 1)] < high)
        left -= half
    return start + (values[start] < low), stop + (values[stop] < high)


@vector_kernel
def _weigh(columns: Array, start: int, centre: Array, width: Array, shape: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(columns)):
        x, middle, inverse = columns[j, start : start + len(out)], centre[j], 1 / width[j]
        if inverse > 0:
            for i in range(len(out)):
                out[i] += ((x[i] - middle) * inverse) ** 2
    height, linear, quadratic = shape[0], shape[1], shape[2]
    for i in range(len(out)):
        out[i] = height - linear * np.sqrt(out[i]) - quadratic * out[i] if out[i] <= EDGE else 0.0


@kernel
def _gather(layout: tuple[Array, Array, int, Array], centre: Array, width: Array, rows: Array, w: Array) -> int:
    """Writes the positions and weights of the rows in one window, and returns how many there are."""
    columns, strips, strip_rows, shape = layout
    last, count = len(columns) - 1, np.uint64(0)
    for strip in range(len(strips)):
        gap = max(strips[strip, 0] - centre[0], centre[0] - strips[strip, 1], 0.0) / width[0]
        if gap > EDGE:
            continue
        chord = np.sqrt(EDGE**4 - gap * gap * (last > 0)) * width[last]
        first = strip * strip_rows
        along = columns[last, first : first + strip_rows]
        low, high = np.nextafter(centre[last] - chord, -np.inf), np.nextafter(centre[last] + chord, np.inf)
        start, stop = _ranks(along, low, high)
        start, stop = first + start, first + stop
        run = w[np.int64(count) : np.int64(count) + stop - start]
        _weigh(columns, start, centre, width, shape, run)
        for i in range(len(run)):
            weight = run[i]
            rows[count], w[count] = start + i, weight
            count += np.uint64(weight > TIE)
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _estimates(
    layout: tuple[Array, Array, int, Array],
    y: Array,
    centres: Array,
    widths: Array,
    threshold: float,
    rows: Array,
    work: Array,
    out: Array,
) -> None:
    """Leaves `out` as it is for an empty window."""
    for c in range(len(centres)):
        count = _gather(layout, centres[c], widths[c], rows, work[0])
        if count:
            w, labels = work[0, :count], work[1, :count]
            for i in range(count):
                labels[i] = y[np.uint64(rows[i])]
            out[c] = root_from(labels, w, threshold, first_guess(labels))


class Windows(NamedTuple):
    """The windows of consecutive queries, one per row of each array, padded with weights of zero."""

    queries: slice
    rows: Array  # positions among the sorted rows
    y: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class HuberFit:
    """Rows and settings. Which rows a query uses, and with what weights, depends on the inputs alone."""

    rows: SortedRows
    bandwidth: Array
    threshold: float
    bound: float  # infinite for none
    kernel: str

    def __post_init__(self) -> None:
        """Kernels do not check bounds, so settings that came from a damaged file must stop here."""
        if self.bandwidth.shape != (len(self.rows.columns),) or not (self.bandwidth > 0).all():
            raise ValueError("a Huber fit needs a positive bandwidth for each input")
        if not (self.threshold > 0 and self.bound >= 0 and self.kernel in KERNELS and np.isfinite(self.rows.y).all()):
            raise ValueError("a Huber fit needs finite labels, a positive threshold, a bound and a known kernel")

    def values(self, X: Array, n_jobs: int | None = None) -> Array:
        def estimate(chunk: slice) -> Array:
            centres = plain(distinct[chunk])
            values = self._along_line(centres[:, 0]) if X.shape[1] == 1 else np.full(len(centres), np.nan)
            left = np.isnan(values)
            values[left] = self._estimate(centres[left], np.tile(self.bandwidth, (left.sum(), 1)))
            if (empty := np.isnan(values)).any():
                values[empty] = self._estimate(centres[empty], self._widened(centres[empty]))
            return values

        self._check(X)
        distinct, back = distinct_rows(X)  # in order, so that neighbouring queries find their rows in the cache
        size = max(QUERIES_AT_ONCE, len(distinct) // MOST_TASKS)
        values = np.concatenate(list(map_chunks(estimate, len(distinct), n_jobs, size)))
        return np.clip(values[back], -self.bound, self.bound)

    def windows(self, X: Array) -> Iterator[Windows]:
        """The rows and weights behind `values`, a block of queries at a time."""
        self._check(X)
        layout, centres, bandwidth = self._layout(), plain(X), plain(self.bandwidth)
        rows, w = np.empty(len(self.rows.y), np.int64), np.empty(len(self.rows.y))
        held: list[tuple[Array, Array]] = []
        longest = 0
        for c, centre in enumerate(centres):
            count = _gather(layout, centre, bandwidth, rows, w)
            if not count:
                count = _gather(layout, centre, self._widened(centre[None])[0], rows, w)
            held.append((rows[:count].copy(), w[:count].copy()))
            longest = max(longest, count)
            if len(held) * longest >= BLOCK_NUMBERS or c == len(centres) - 1:
                positions, weights = np.zeros((len(held), longest), np.int64), np.zeros((len(held), longest))
                for k, (some, theirs) in enumerate(held):
                    positions[k], positions[k, : len(some)], weights[k, : len(some)] = some[0], some, theirs
                yield Windows(slice(c + 1 - len(held), c + 1), positions, plain(self.rows.y[positions]), weights)
                held, longest = [], 0

    def _check(self, X: Array) -> None:
        if X.shape[1:] != self.bandwidth.shape:
            raise ValueError("a query needs one number for each input of the rows")

    def _layout(self) -> tuple[Array, Array, int, Array]:
        return plain(self.rows.columns), plain(self.rows.strips), int(self.rows.strip_rows), plain(KERNELS[self.kernel])

    def _estimate(self, centres: Array, widths: Array) -> Array:
        y, out = plain(self.rows.y), np.full(len(centres), np.nan)
        work = np.empty(len(y), np.int64), np.empty((2, len(y)))
        _estimates(self._layout(), y, centres, plain(widths), float(self.threshold), *work, out)
        return out

    def _along_line(self, centres: Array) -> Array:
        """For one input. NaN where a window must be read in full."""
        x, y, out = plain(self.rows.columns[0]), plain(self.rows.y), np.full(len(centres), np.nan)
        width, shape, work = float(self.bandwidth[0]), plain(KERNELS[self.kernel]), np.empty((3, len(y) + GROUPS))
        line_estimates(x, y, plain(centres), width, shape, float(self.threshold), work, out)
        return out

    def _widened(self, centres: Array) -> Array:
        """For empty windows: the widths that reach one bandwidth past the nearest row."""
        distance = self.rows.nearest(centres, self.bandwidth)
        factor = np.where(distance < FARTHEST / 2, distance * (1 + 1e-9) + 1, np.inf)
        with np.errstate(over="ignore"):
            return factor[:, None] * self.bandwidth
