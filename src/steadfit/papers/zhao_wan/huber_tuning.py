"""Chooses the settings of Zhao and Wan's estimators so that bad rows have little say.

Settings are judged without the stray rows and within pieces, where the cliff around a bad block counts for nothing.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum, minimum
from scipy.spatial import KDTree

from steadfit.core.arrays import Array, plain, ranked
from steadfit.core.robust.start.segments import segments_of
from steadfit.core.runtime.jit import vector_kernel
from steadfit.papers.kernels import KERNELS

SAMPLE_ROWS = 4096  # for up to two inputs: more see finer detail, at a cost that grows with their square
SOLID = 4  # rows: a smaller segment is made of strays
MEDIAN_PER_MEAN = 0.87  # of the steps between neighbours, for normal noise
NEIGHBOURS = 8  # through which a plane is laid: more see less of a steep slope
UNEXPLAINED = 0.3  # of their labels' spread, at most, by that plane; a cliff leaves about 0.5
LOSS_CAP = 3.0  # in usual steps: the largest error that counts in full when bandwidths are compared
THRESHOLD = 1.5  # in usual steps, about 1.4 standard deviations: higher is more efficient, lower is less biased
CAUTION = 0.6  # the charge on a row's share of its own window: lower picks narrow windows by chance, higher blurs
GIVE_UP = 1.2  # times the least loss so far: higher tries more wide windows, which cost the most
WINDOW_ROWS = 20  # at least, in a typical window: more outvote stray rows, fewer follow noiseless data better
NARROWEST = 0.6  # bandwidth, in gaps between an input's values: below a half, windows between them would be empty
WHOLE = 0.8  # of an input's range: if the usual piece is shorter, cliffs cut across that input
PIECE_SHARE = 0.1  # the widest bandwidth then, of that piece's length: higher blurs more of it, lower is noisier
CHANCE = 1.0  # standard errors taken off each slope: lower lets noise set the limit, higher misses faint slopes
SLOPE_MARGIN = 1.4  # over the steepest slope seen: higher spares honest slopes, lower cuts a block down further
SLOPE_CAP = 4.0  # times the slope that 90% of rows stay under: higher spares narrow peaks, and smooth bad bumps too
SLOPE_FLOOR = 5.0  # in interquartile ranges of y per range of an input: lets the fit cross gaps and real jumps


@vector_kernel
def _local_means(
    columns: Array, y: Array, piece: Array, centres: Array, own: Array, spans: Array, shape: Array, out: Array
) -> None:
    """For each centre, sums of w y, of w and of 1 over the rows spans[c] of piece own[c]. Lengths are in bandwidths."""
    height, linear, quadratic, work = shape[0], shape[1], shape[2], np.empty(len(y))
    for c in range(len(centres)):
        start, stop = spans[c, 0], spans[c, 1]
        squared, labels, pieces, mine = work[start:stop], y[start:stop], piece[start:stop], own[c]
        for i in range(len(squared)):
            squared[i] = 0.0 if pieces[i] == mine else 2.0
        for j in range(len(columns)):
            x, middle = columns[j, start:stop], centres[c, j]
            for i in range(len(squared)):
                squared[i] += (x[i] - middle) ** 2
        total = weight = count = 0.0
        for i in range(len(squared)):
            inside = 1.0 if squared[i] <= 1 else 0.0
            w = inside * (height - linear * np.sqrt(squared[i]) - quadratic * squared[i])
            total, weight, count = total + w * labels[i], weight + w, count + inside
        out[0, c], out[1, c], out[2, c] = total, weight, count


def _shuffled(X: Array, y: Array, seed: int) -> Array:
    """A random order of the rows that ignores their given order and units, and that any new ranking of y redraws."""
    order = np.lexsort([y, *X.T[::-1]])
    digest = zlib.crc32(np.argsort(y[order], kind="stable").astype("<i8").tobytes())
    return np.random.default_rng([seed, digest]).permutation(order)


@np.errstate(over="ignore")
def _pieces(U: Array, y: Array) -> tuple[Array, Array, Array, float]:
    """Without the stray rows: the inputs, labels in usual steps from the median, segments, and that step."""
    y = np.clip(y, -1e290, 1e290) - (middle := np.quantile(y, 0.5, method="lower"))
    sizes = np.abs(y[y != 0])
    unit = ranked(sizes, 0.3) if len(sizes) else abs(middle) or 1.0
    y = np.clip(y / unit, -1e100, 1e100)
    found = segments_of(U, y, 1e-9)
    kept = found.follows & (np.bincount(found.segment)[found.segment] >= min(SOLID, len(y) // 10))
    steps = found.step[kept]
    moving = steps[steps > 1e-9]  # stuck values and runs of zeros say nothing of the noise, unless nearly all are such
    step = ranked(moving if len(moving) >= len(steps) / 4 else steps) * MEDIAN_PER_MEAN
    return U[kept], y[kept] / step, np.unique(found.segment[kept], return_inverse=True)[1], step * unit


def _plane_slopes(U: Array, y: Array, piece: Array) -> Array:
    """The gradient of the plane through each row and its neighbours; zero unless it explains them."""
    if len(y) <= NEIGHBOURS or 2 * (U.shape[1] + 1) > NEIGHBOURS + 1:  # a plane would explain anything
        return np.zeros(U.shape)
    group = KDTree(U).query(U, NEIGHBOURS + 1)[1]
    inputs, labels = (a - a.mean(axis=1, keepdims=True) for a in (U[group], (y[group] - y[:, None])[..., None]))
    gradient = np.linalg.pinv(inputs, 1e-6) @ labels
    explains = (labels - inputs @ gradient).std(axis=1) < np.minimum(UNEXPLAINED * labels.std(axis=1), 2)
    return np.where(explains & (piece[group] == piece[:, None]).all(axis=1, keepdims=True), gradient[..., 0], 0)


@dataclass(frozen=True, eq=False)
class Survey:
    """A sample of the rows without the stray ones, sorted by the first input. Inputs without width are left out."""

    U: Array  # inputs, with the domain scaled to the unit cube
    y: Array  # labels less their median, in usual steps
    piece: Array
    step: float  # the usual difference between the labels of neighbours
    span: Array  # of the domain, for every input
    share: float  # of the rows that were sampled
    kernel: str

    @classmethod
    def of(cls, X: Array, y: Array, low: Array, high: Array, kernel: str, seed: int) -> "Survey":
        varied = low < high
        size = int(SAMPLE_ROWS * min(1, 2 / max(1, varied.sum())) ** 0.75)
        drawn = _shuffled(X, y, seed)[:size]
        with np.errstate(over="ignore"):
            U = np.clip((X[drawn] - low)[:, varied] / (high - low)[varied], -1e3, 1e3)
        # Rounded, so that the units do not decide between neighbours that are equally far.
        U = np.round(U * 2.0**36) / 2.0**36 if varied.any() else np.zeros((len(drawn), 1))
        U, labels, piece, step = _pieces(U, y[drawn])
        order = np.argsort(U[:, 0], kind="stable")
        return cls(U[order], labels[order], piece[order], step, high - low, len(drawn) / len(y), kernel)

    def threshold(self) -> float:
        return THRESHOLD * self.step

    def bandwidth(self) -> Array:
        """Per input, in the user's units. It narrows from the sample to all rows at a rate between the paper's, for
        Lipschitz functions, and that for smooth ones."""
        local = self._widths < 1
        widths = np.where(local, self._widths * self.share ** (1 / (local.sum() + 3)), self._widths)
        bandwidth = np.full(len(self.span), np.inf)
        bandwidth[self.span > 0] = widths * self.span[self.span > 0]
        return bandwidth

    def lipschitz(self) -> Array:
        """Per input, in the user's units: a little over the steepest slope within pieces, unless that is a rare one."""
        floor = SLOPE_FLOOR * np.ptp(np.quantile(self.y, [0.25, 0.75]))
        limits, planes = np.zeros(len(self.span)), np.abs(_plane_slopes(self.U, self.y, self.piece))
        for axis, column in enumerate(np.flatnonzero(self.span > 0)):
            slopes = self._slopes(axis), planes[:, axis]  # windows see through noise, planes see the steepest parts
            steepest, common = np.max([np.quantile(some, [0.995, 0.9]) for some in slopes], axis=0)
            limit = max(min(SLOPE_MARGIN * steepest, SLOPE_CAP * common), floor)
            limits[column] = limit * self.step / self.span[column]
        return limits

    def _sums(self, y: Array, centres: Array, widths: Array, piece: Array) -> Array:
        """Around one centre for each row."""
        columns, centres = plain((self.U / widths).T), plain(centres / widths)
        spans = np.searchsorted(columns[0], centres[:, :1] + [-1.001, 1.001])
        out, piece = np.empty((3, len(centres))), plain(piece)
        _local_means(columns, plain(y), piece, centres, piece, spans, plain(KERNELS[self.kernel]), out)
        return out

    def _loss(self, widths: Array) -> float:
        """The mean capped square of the leave-one-out errors; infinite if the windows are too small to be robust."""
        total, weight, count = self._sums(self.y, self.U, widths, self.piece)
        if np.median(count) < min(WINDOW_ROWS, np.sqrt(len(self.y) / 2)):
            return np.inf
        own = KERNELS[self.kernel].height
        errors = np.divide(
            total - weight * self.y, weight - own, np.full(len(total), np.inf), where=weight > own + 1e-9
        )
        return float(np.mean(np.minimum(np.abs(errors), LOSS_CAP) ** 2) * (1 + CAUTION * np.mean(own / weight)))

    @cached_property
    def _gaps(self) -> Array:
        """The usual distance between an input's distinct values."""
        return np.array([np.median(np.diff(np.unique(u))) if np.ptp(u) else 1.0 for u in self.U.T])

    @cached_property
    def _widths(self) -> Array:
        """The best of a series of round windows, then stretched along one input at a time while that helps."""
        inputs = self.U.shape[1]
        narrowest, widest = NARROWEST * self._gaps, 4.1 * np.sqrt(inputs)
        best, least = np.full(inputs, widest), np.inf
        for step in range(int(2 * np.log2(widest / narrowest.min())), 0, -1):
            loss = self._loss(widths := np.maximum(widest / 2 ** (step / 2), narrowest))
            if loss < least - 1e-9:  # of equals, the narrowest: pieces that are flat must still be told apart
                best, least = widths, loss
            elif np.inf > loss > GIVE_UP * least:
                break

        trades = (np.eye(inputs) * inputs - 1) / max(inputs - 1, 1)  # one input against the others, at equal volume
        moves = [*trades, *np.eye(inputs), np.full(inputs, 0.5)] if inputs > 1 else []
        for stride in (1.0, 1.0, 0.5):
            for move in moves:
                for factor in (2 ** (-stride * move), 2 ** (stride * move)):
                    start = least
                    while (loss := self._loss(widths := np.clip(best * factor, narrowest, widest))) < least - 1e-4:
                        best, least = widths, loss
                    if least < start:
                        break
        return self._within_pieces(best)

    def _within_pieces(self, widths: Array) -> Array:
        """Flat pieces ask for wide windows, but the estimator itself would blur the cliffs between them."""
        numbers, full = np.arange(self.piece.max() + 1), np.ptp(self.U, axis=0)
        extents = np.array([maximum(u, self.piece, numbers) - minimum(u, self.piece, numbers) for u in self.U.T])
        usual = np.median(extents[:, self.piece], axis=1)
        cap = np.where(usual < WHOLE * full, np.maximum(PIECE_SHARE * usual, NARROWEST * self._gaps), np.inf)
        while (widths > cap).any():
            narrower = np.where(widths > cap, np.maximum(widths / np.sqrt(2), cap), widths)
            if self._loss(narrower) == np.inf:
                break
            widths = narrower
        return widths

    def _slopes(self, axis: int) -> Array:
        """The sizes of the slopes over one window's width, in usual steps per domain."""
        gap, width = self._gaps[axis], self._widths[axis]
        levels = gap > width / 2  # a window spans so few values of this input that every change looks like a cliff
        piece, lag = (np.zeros(len(self.y)), gap) if levels else (self.piece, min(width, 0.5))
        shift = lag * np.eye(self.U.shape[1])[axis]
        starts = self.U if levels else self.U - shift / 2
        windows = [(centres, self._widths, piece) for centres in (starts, starts + shift)]
        labels, places = (np.array([self._sums(v, *window) for window in windows]) for v in (self.y, self.U[:, axis]))
        with np.errstate(invalid="ignore"):  # an empty window has no mean
            rise, run = (np.diff(sums[:, 0] / sums[:, 1], axis=0)[0] for sums in (labels, places))
        seen = run > lag / 4  # at the end of a piece, the run is less than the lag
        chance = CHANCE * np.sqrt((1 / labels[:, 2, seen]).sum(axis=0))
        return np.maximum(np.abs(rise[seen]) - chance, 0) / run[seen] if seen.any() else np.zeros(1)
