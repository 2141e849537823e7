"""Zhao and Wan's initial estimator (5): the kernel-weighted Huber location of the labels around a point.

The estimate is the root of the pull, sum(w * clip(y - s, -T, T)), which falls with s and is piecewise linear.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, distinct_rows, plain
from steadfit.core.runtime.jit import kernel, vector_kernel
from steadfit.core.runtime.threads import map_chunks
from steadfit.papers.kernels import KERNELS
from steadfit.papers.windows import EDGE, FARTHEST, SortedRows
from steadfit.papers.zhao_wan.lipschitz_chain import TIE

QUERIES_AT_ONCE = 256  # per task: more spend less time in Python, fewer share out better among threads
BLOCK_NUMBERS = 2**16  # in one block of windows: more spend less time in Python, fewer stay in the cache


@vector_kernel
def _pull(y: Array, w: Array, threshold: float, s: float) -> tuple[float, float, float]:
    """The pull at s, the rate at which it falls, and the size of its terms."""
    pull = slope = size = 0.0
    for i in range(len(y)):
        residual = y[i] - s
        clipped = min(max(residual, -threshold), threshold)
        pull += w[i] * clipped
        slope += w[i] if clipped == residual else 0.0
        size += w[i] * abs(clipped)
    return pull, slope, size


@vector_kernel
def _centre_of_flat(y: Array, w: Array, threshold: float, root: float) -> float:
    """The roots form an interval only where a gap of 2T in the labels parts the weight in half."""
    balance = total = 0.0
    for i in range(len(y)):
        balance += w[i] if y[i] > root else -w[i]
        total += w[i]
    if abs(balance) > TIE * total:
        return root
    below, above = -np.inf, np.inf
    for i in range(len(y)):
        if w[i] > 0 and y[i] > root:
            above = min(above, y[i])
        elif w[i] > 0:
            below = max(below, y[i])
    return below / 2 + above / 2 if above - below >= 2 * threshold else root


@kernel
def _kink_between(y: Array, threshold: float, low: float, high: float, turn: float) -> float:
    """Some kink of the pull inside the bracket, or NaN. The search starts at a scattered place, as in quickselect."""
    i = int(turn * 0.6180339887498949 % 1 * len(y))
    for _ in range(len(y)):
        if low < y[i] - threshold < high:
            return y[i] - threshold
        if low < y[i] + threshold < high:
            return y[i] + threshold
        i = i + 1 if i + 1 < len(y) else 0
    return np.nan


@kernel
def _root(y: Array, w: Array, threshold: float, s: float) -> float:
    """Newton's method from s, which is exact once it reaches the root's piece. Every step narrows a bracket."""
    low, high, turn = -np.inf, np.inf, 0.0
    while True:
        pull, slope, size = _pull(y, w, threshold, s)
        if abs(pull) <= TIE * size < np.inf:
            break
        low, high, turn = (s, high, turn + 1) if pull > 0 else (low, s, turn + 1)
        step = s + pull / slope
        s = step if step != s else np.nextafter(s, pull * np.inf)
        if not low < s < high:
            s = _kink_between(y, threshold, low, high, turn)
        if np.isnan(s):  # the pull is linear within the bracket
            s = low / 2 + high / 2
            pull, slope, size = _pull(y, w, threshold, s)
            if abs(pull) > TIE * size:
                s = min(max(s + pull / slope, low), high)
            break
    return _centre_of_flat(y, w, threshold, s)


@kernel
def _roots(y: Array, w: Array, threshold: float, s: Array) -> None:
    for c in range(len(s)):
        s[c] = _root(y[c], w[c], threshold, s[c])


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
            a, b, d = labels[count // 4], labels[count // 2], labels[3 * count // 4]
            out[c] = _root(labels, w, threshold, max(min(a, b), min(max(a, b), d)))


def huber_roots(y: Array, weights: Array, threshold: float, start: Array) -> Array:
    """The Huber location of each row of `y`, searched from `start`. Under half the weight may be on infinite labels."""
    roots = np.array(start, np.float64)
    _roots(plain(y), plain(weights), float(threshold), roots)
    return roots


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
            values = self._estimate(centres, np.tile(self.bandwidth, (len(centres), 1)))
            if (empty := np.isnan(values)).any():
                values[empty] = self._estimate(centres[empty], self._widened(centres[empty]))
            return values

        self._check(X)
        distinct, back = distinct_rows(X)  # in order, so that neighbouring queries find their rows in the cache
        values = np.concatenate(list(map_chunks(estimate, len(distinct), n_jobs, QUERIES_AT_ONCE)))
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

    def _widened(self, centres: Array) -> Array:
        """For empty windows: the widths that reach one bandwidth past the nearest row."""
        distance = self.rows.nearest(centres, self.bandwidth)
        factor = np.where(distance < FARTHEST / 2, distance * (1 + 1e-9) + 1, np.inf)
        with np.errstate(over="ignore"):
            return factor[:, None] * self.bandwidth
