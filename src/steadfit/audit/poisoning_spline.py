"""How far changed labels can move a Huber spline. docs/poisoning-certificates.md has the proof.

Suppose that every row's fitted value moves within a box. Two arguments then give a new box. If that lies strictly
inside the old one it is true, because the fit moves continuously with the labels and so can never reach the old walls.
All lengths are in units of the local noise.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, cho_solve_banded, cholesky_banded
from scipy.sparse import csr_array, dia_array

from steadfit.core.arrays import Array, plain
from steadfit.core.huber_spline import TOLERANCE, HuberSpline, band_times, normal_equations
from steadfit.core.jit import kernel, vector_kernel
from steadfit.core.spline.banded import SparseRows, solve_and_invert

Box = tuple[Array, Array]

WIDEN = 1.08  # a box that fails is tried again this much wider than its image: more takes fewer tries, and proves less
MOST_TRIES = 30
WORTH_SHRINKING = 0.96  # a true box is replaced by its image while some row's bounds shrink to less than this
HOPELESS = 30.0  # the median move, in noise scales, at which the search for a box stops
MARGIN = 100 * TOLERANCE  # in noise scales, and as a share of each bound: for the solver's tolerance and for rounding
ROUNDING = 1e-15  # of the size of the penalty's terms, which can be far above their sum: the error of its pull
SAMPLED_GAINS = 60  # about so many of the largest gains set a cut: fewer are quicker, and widen the bounds a little
DIRECTIONS_AT_ONCE = 256  # more spread the cost of reading a row, fewer stay in the cache
NUMBERS_AT_ONCE = 2**18  # directions times rows: more take memory, fewer take more time in Python


def _matrix(design: SparseRows, size: int) -> csr_array:
    rows, entries = design.value.shape
    return csr_array((design.value.ravel(), design.column.ravel(), entries * np.arange(rows + 1)), (rows, size))


def _inverse(band: Array) -> Array:
    if 8 * band.shape[1] < len(band):
        return cho_solve_banded((cholesky_banded(band.T, lower=True), True), np.eye(len(band)))
    lower = dia_array((band.T, -np.arange(band.shape[1])), (len(band), len(band))).toarray()
    return cho_solve(cho_factor(lower, lower=True), np.eye(len(band)))


def _top_sums(values: Array, count: int) -> Array:
    """Along the last axis, which is reordered."""
    values.partition(-count, axis=-1)
    return values[..., -count:].sum(axis=-1)


@kernel
def _gains(influence: Array, limits: Array, base: Array, gain: Array) -> None:
    """For each direction, downwards and upwards: what honest rows can add, and what more each row can if changed."""
    for i in range(len(influence)):
        low, high, lower, higher = limits[i, 0], limits[i, 1], limits[i, 2], limits[i, 3]
        for k in range(influence.shape[1]):
            g = influence[i, k]
            base[0, k] -= min(g * low, g * high)
            base[1, k] += max(g * low, g * high)
            gain[0, k, i] = -min(g * lower, g * higher)
            gain[1, k, i] = max(g * lower, g * higher)


@vector_kernel
def _add_above(column: Array, value: Array, response: Array, limits: Array, cut: Array, total: Array) -> None:
    """Adds what `_gains` calls the base, and every gain's excess over the cut. `response` is (size, directions)."""
    influence = np.empty(response.shape[1])
    for i in range(len(value)):
        for k in range(len(influence)):
            influence[k] = 0.0
        for a in range(value.shape[1]):
            entry, line = value[i, a], response[column[i, a]]
            for k in range(len(influence)):
                influence[k] += entry * line[k]
        low, high, lower, higher = limits[i, 0], limits[i, 1], limits[i, 2], limits[i, 3]
        for k in range(len(influence)):
            g = influence[k]
            total[0, k] += max(-min(g * lower, g * higher) - cut[0, k], 0.0) - min(g * low, g * high)
            total[1, k] += max(max(g * lower, g * higher) - cut[1, k], 0.0) + max(g * low, g * high)


def _extremes(design: SparseRows, response: Array, limits: Array, budget: int) -> Array:
    """(2, directions): the most that the rows can add downwards and upwards, if `budget` of them are changed.

    For any cut, the q largest gains add up to at most q cuts plus all excesses over it. So for a large budget the cut
    is found among some of the rows, and the others need no sorting.
    """
    every = max(1, budget // SAMPLED_GAINS)
    some = _matrix(SparseRows(design.column[::every], design.value[::every]), response.shape[1])
    size, rank = max(8, NUMBERS_AT_ONCE // some.shape[0]), budget // every
    total, cut = np.empty((2, 2, len(response)))
    for block in (slice(start, start + size) for start in range(0, len(response), size)):
        influence = plain(some @ plain(response[block].T))
        base, gain = np.zeros((2, influence.shape[1])), np.empty((2, *influence.T.shape))
        _gains(influence, plain(limits[::every]), base, gain)
        total[:, block], cut[:, block] = base + _top_sums(gain, rank), gain[..., -rank]
    for start in range(0, len(response) if every > 1 else 0, DIRECTIONS_AT_ONCE):
        block = slice(start, start + DIRECTIONS_AT_ONCE)
        sums = plain(budget * cut[:, block])
        _add_above(design.column, design.value, plain(response[block].T), limits, plain(cut[:, block]), sums)
        total[:, block] = sums
    return total


@dataclass(frozen=True, eq=False)
class TierProof:
    design: SparseRows
    residual: Array
    weight: Array
    penalty: Array
    threshold: float
    noise: Array
    travelled: float
    _boxes: dict[int, Box | None] = field(default_factory=dict)

    def _change(self, move: Array) -> Array:
        """Of an honest row's pull, if its fitted value moves."""
        T = self.threshold
        return np.clip(self.residual - move, -T, T) - np.clip(self.residual, -T, T)

    def _rounding(self, box: Box) -> Array:
        """The pull on each coefficient that rounding may add, in this fit and a refit."""
        way = 2 * self.travelled + (self.noise * (box[1] - box[0])).max()
        return ROUNDING * way * band_times(np.abs(self.penalty), np.ones(len(self.penalty)))

    def _by_influence(self, box: Box, budget: int, directions: csr_array) -> Box:
        """The move is exactly H^-1 B' W e, where e is what each row pulls beyond a linear spring."""
        (low, high), T, r = box, self.threshold, self.residual
        spring, pull = (self._change(low) - self._change(high)) / (high - low), np.clip(r, -T, T)
        corners = [self._change(m) + spring * m for m in (low, high, np.clip(r - T, *box), np.clip(r + T, *box))]
        least, most = np.min(corners, axis=0), np.max(corners, axis=0)
        limits = np.column_stack([least, most, spring * low - T - pull - least, spring * high + T - pull - most])
        limits *= self.weight[:, None]
        inverse = _inverse(normal_equations(self.design, self.weight * spring, self.penalty))
        size, rounding = max(1, NUMBERS_AT_ONCE // len(inverse)), self._rounding(box)
        responses = (directions[start : start + size] @ inverse for start in range(0, directions.shape[0], size))
        down, up = np.hstack([_extremes(self.design, v, limits, budget) + np.abs(v) @ rounding for v in responses])
        return -down, up

    def _by_energy(self, box: Box, budget: int, at: SparseRows) -> Array:
        """The changed rows' work is at least what the honest rows and the penalty store. This bounds both signs."""
        (low, high), T, r = box, self.threshold, self.residual
        softest = np.where(np.abs(r) < T, np.minimum(self._change(low) / -low, self._change(high) / -high), 0)
        force = np.maximum(T + np.clip(r, -T, T) - softest * low, T - np.clip(r, -T, T) + softest * high)
        band = normal_equations(self.design, self.weight * softest, self.penalty)
        covariance = solve_and_invert(band, np.zeros(len(band)))[1]
        with np.errstate(invalid="ignore"):
            own, asked = np.sqrt(self.design.forms(covariance)), np.sqrt(at.forms(covariance))
        if not ((covariance[:, 0] > 0).all() and np.isfinite(own).all()):  # the band is singular, to rounding
            return np.full(len(asked), np.inf)
        size = _top_sums(self.weight * force * own, budget) + np.sqrt(covariance[:, 0]) @ self._rounding(box)
        return np.nan_to_num(asked * size, nan=np.inf, posinf=np.inf)

    def _tighter(self, moves: Box, box: Box, budget: int, at: SparseRows) -> Box:
        reach = self._by_energy(box, budget, at)
        low, high = np.clip(moves[0], -reach, 0), np.clip(moves[1], 0, reach)
        return low * (1 + MARGIN) - MARGIN, high * (1 + MARGIN) + MARGIN

    def _image(self, box: Box, budget: int) -> Box:
        """The rows' moves, from those of the coefficients."""
        size = len(self.penalty)
        if np.median(box[1] - box[0]) > 2 * self.threshold:  # most rows may leave the quadratic part: no spring fits
            return self._tighter((np.array(-np.inf), np.array(np.inf)), box, budget, self.design)
        low, high = self._by_influence(box, budget, csr_array(dia_array((np.ones(size), 0), (size, size))))
        middle = self.design.times(low / 2 + high / 2)
        spread = SparseRows(self.design.column, np.abs(self.design.value)).times(high / 2 - low / 2)
        return self._tighter((middle - spread, middle + spread), box, budget, self.design)

    def _box(self, budget: int) -> Box | None:
        low, high = np.full(len(self.residual), -MARGIN), np.full(len(self.residual), MARGIN)
        for _ in range(MOST_TRIES if self.travelled < np.inf else 0):
            least, most = self._image((low, high), budget)
            if (least > low).all() and (most < high).all():
                return self._shrunk((least, most), (low, high), budget)
            if not (np.isfinite(most - least).all() and np.median(most - least) < 2 * HOPELESS):
                break
            low, high = np.minimum(low, WIDEN * least), np.maximum(high, WIDEN * most)
        return None

    def _shrunk(self, box: Box, before: Box, budget: int) -> Box:
        """The image of a true box is true too."""
        for _ in range(MOST_TRIES):
            if (box[1] - box[0] >= WORTH_SHRINKING * (before[1] - before[0])).all():
                break
            low, high = self._image(box, budget)
            box, before = (np.maximum(low, box[0]), np.minimum(high, box[1])), box
        return box

    def box(self, budget: int) -> Box | None:
        """Proved bounds on every row's move, if some are found."""
        if budget not in self._boxes:
            try:
                self._boxes[budget] = self._box(budget)
            except LinAlgError:  # so little holds the fit that it is singular, to rounding
                self._boxes[budget] = None
        return self._boxes[budget]

    def moves(self, at: SparseRows, box: Box, budget: int) -> Box:
        """The least and the greatest move at each of the rows `at`."""
        try:
            return self._tighter(self._by_influence(box, budget, _matrix(at, len(self.penalty))), box, budget, at)
        except LinAlgError:
            return self._tighter((np.array(-np.inf), np.array(np.inf)), box, budget, at)


class SplineProof:
    """The tiers' bounds, mixed as their predictions are."""

    def __init__(self, spline: HuberSpline) -> None:
        self.spline = spline
        design = spline.design(spline.X, spline.noise)
        self.tiers = [
            TierProof(
                design,
                spline.y - design.times(tier.coef),
                spline.weight * tier.weights(design),
                spline.penalty,
                spline.threshold,
                spline.noise,
                tier.travelled,
            )
            for tier in spline.tiers
        ]

    def moves(self, X: Array, noise: Array, budget: int) -> Array:
        """(2, queries): the least and the greatest move, in scaled labels."""
        design, moves = self.spline.design(X, noise), np.zeros((2, len(X)))
        shares = self.spline.shares(design)
        for k, (proof, share) in enumerate(zip(self.tiers, shares, strict=True)):
            waiting, served = shares[k:].any(axis=0), share > 0
            if not waiting.any() or (box := proof.box(budget)) is None:  # the later tiers are weaker still
                moves[:, waiting] = [[-np.inf], [np.inf]]
                break
            if served.any():
                at = SparseRows(design.column[served], design.value[served])
                moves[:, served] += share[served] * proof.moves(at, box, budget)
        return moves * noise
