"""How far changed labels can move a Huber spline. docs/method/certificates.md has the proof.

Suppose that every row's fitted value moves within a box. Two arguments then give a new box. If that lies strictly
inside the old one it is true, because the fit moves continuously with the labels and so can never reach the old walls.
All lengths are in units of the local noise.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import LinAlgError, cho_solve_banded, cholesky_banded
from scipy.sparse import csr_array, dia_array

from steadfit.audit.certificates.largest_gains import Gains
from steadfit.core.arrays import Array
from steadfit.core.certified.huber_spline import TOLERANCE, HuberSpline, band_times, normal_equations
from steadfit.core.spline.algebra.banded import SparseRows, dense, solve_and_invert
from steadfit.core.spline.algebra.panels import Core, solve_dense

Box = tuple[Array, Array]

WIDEN = 1.08  # a box that fails is tried again this much wider than its image: more takes fewer tries, and proves less
MOST_TRIES = 30
WORTH_SHRINKING = 0.96  # a true box is replaced by its image while some row's bounds shrink to less than this
HOPELESS = 30.0  # the median move, in noise scales, at which the search for a box stops
MARGIN = 100 * TOLERANCE  # in noise scales, and as a share of each bound: for the solver's tolerance and for rounding
ROUNDING = 1e-15  # of the size of the penalty's terms, which can be far above their sum: the error of its pull
NARROW = 16  # the width of a band up to which LAPACK's banded solver inverts it faster than `solve_dense`
NUMBERS_AT_ONCE = 2**18  # directions times coefficients: more take memory, fewer take more time in Python


def _matrix(design: SparseRows, size: int) -> csr_array:
    rows, entries = design.value.shape
    return csr_array((design.value.ravel(), design.column.ravel(), entries * np.arange(rows + 1)), (rows, size))


def _inverse(band: Array) -> Array:
    size, width = band.shape
    if width <= NARROW:
        return cho_solve_banded((cholesky_banded(band.T, lower=True), True), np.eye(size))
    square, inverse = np.zeros((size, size + 1)), np.zeros((size, size))
    square[:, :width] = band
    solve_dense(dense(square), np.zeros(size), Core(0, size, width - 1) if 2 * width < size else Core(), inverse)
    return np.where(inverse == 0, inverse.T, inverse)


def _top_sums(values: Array, count: int) -> Array:
    """Along the last axis, which is reordered."""
    values.partition(-count, axis=-1)
    return values[..., -count:].sum(axis=-1)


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
        gains = Gains(self.design, limits, budget)
        down, up = np.hstack([gains.extremes(v) + np.abs(v) @ rounding for v in responses])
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
        spread = self.design._replace(value=np.abs(self.design.value)).times(high / 2 - low / 2)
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
        order = np.lexsort(spline.design(spline.X, spline.noise).column.T[::-4])  # rows of one cell share cached lines
        y, noise, weight = spline.y[order], spline.noise[order], spline.weight[order]
        design = spline.design(spline.X[order], noise)
        self.tiers = [
            TierProof(
                design,
                y - design.times(tier.coef),
                weight * tier.weights(design),
                spline.penalty,
                spline.threshold,
                noise,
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
