"""Searches a threat set for the inputs that move a prediction most. It needs nothing of a model but its values."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import qmc

from steadfit.audit._inputs import Function, answered_box, as_function, as_rows, at_rows, check_count, like
from steadfit.audit.threats import Threat, check_threat
from steadfit.core.arrays import Array, plain

STARTS = 64  # points of the first scan, per unit of effort and for up to 3 axes: more find narrower peaks
ROUNDS = 10  # of local search, each with half the stride of the last: more get closer to a peak or a jump
SLOPE_ROUNDS = 4  # rounds that also measure the slope, at two predictions per input: many inputs need them
NUDGES = 6  # trial steps in each round
BATCH_NUMBERS = 2_000_000  # input values in one call to a model: more take memory, fewer take more calls


class Extremes(NamedTuple):
    """The lowest and the highest value found around each row, and the steps that led to them."""

    low: Array
    high: Array
    step_low: Array
    step_high: Array


@cache
def _pattern(axes: int, effort: int) -> tuple[Array, Array]:
    """Steps for the first scan, and directions for each round. All rows share them, so none depends on another."""
    if axes == 1:
        nudges = np.linspace(-1, 1, NUDGES + 1)
        return np.linspace(-1, 1, STARTS * effort + 1)[:, None], np.tile(nudges[nudges != 0, None], (ROUNDS, 1, 1))
    rng = np.random.default_rng(0)
    cloud = 2 * qmc.Halton(axes, seed=rng).random(STARTS * min(axes, 3) * effort) - 1
    corners = np.unique(np.sign(cloud[:STARTS]), axis=0)
    nudges = rng.normal(size=(ROUNDS, NUDGES * effort // 2, axes))
    nudges /= np.linalg.norm(nudges, axis=2, keepdims=True)
    return np.vstack([np.eye(axes), -np.eye(axes), corners, cloud]), np.hstack([nudges, -nudges])


class _Climb:
    """The best step so far around each row, for one direction of the function: `sign` is 1 for up, -1 for down."""

    def __init__(self, function: Function, X: Array, threat: Threat, sign: int, start: Array) -> None:
        self.function, self.X, self.threat, self.sign = function, X[:, None], threat, sign
        self.step = np.zeros((len(X), threat.freedom(X.shape[1])), order="F")
        self.height = np.where(np.isnan(start), -np.inf, sign * start)

    def values(self, steps: Array) -> Array:
        points = self.threat.move(self.X, steps).swapaxes(0, 1)
        return self.function(plain(points.reshape(-1, points.shape[2]))).reshape(points.shape[:2]).T

    def keep_best(self, steps: Array, values: Array) -> None:
        heights = np.where(np.isnan(values), -np.inf, self.sign * values)
        best = heights.argmax(axis=1)
        rows = np.flatnonzero(heights.max(axis=1) > self.height)
        self.step[rows], self.height[rows] = steps[rows, best[rows]], heights[rows, best[rows]]

    def uphill(self, stride: float) -> Array:
        """Steps part or all of the way to where the local plane is highest."""
        here, probes = self.step[:, None], stride * np.eye(self.step.shape[1])
        least, greatest = self.threat.limits(self.X)
        ahead, behind = np.minimum(here + probes, greatest), np.maximum(here - probes, least)
        run = np.einsum("ijj->ij", ahead - behind)
        with np.errstate(invalid="ignore", divide="ignore"):
            slope = self.sign * (self.values(ahead) - self.values(behind)) / run
        top = self.threat.steepest(self.X[:, 0], np.nan_to_num(slope, posinf=0, neginf=0))
        return here + np.array([1, 0.5, 0.2])[:, None] * (top[:, None] - here)

    def refine(self, nudges: Array, stride: float) -> None:
        for count, directions in enumerate(nudges):
            steps = np.add(self.step[:, None], stride * directions, order="F")
            if count < SLOPE_ROUNDS and self.step.shape[1] > 1:
                steps = np.hstack([steps, self.uphill(stride / 2)])
            steps = self.threat.confine(self.X, steps)
            self.keep_best(steps, self.values(steps))
            stride /= 2


def _search(function: Function, X: Array, threat: Threat, effort: int) -> Extremes:
    start, X = function(X), np.asfortranarray(X)  # NumPy then loops over the many rows, and not over the few inputs
    down, up = (_Climb(function, X, threat, sign, start) for sign in (-1, 1))
    if threat.reach(X.shape[1]).any():
        axes = threat.freedom(X.shape[1])
        scan, nudges = _pattern(axes, effort)
        scan = np.asfortranarray(scan)
        least, greatest = threat.limits(X[:, None])
        steps = threat.confine(X[:, None], np.abs(scan) * np.where(scan > 0, greatest, least))
        values = up.values(steps)
        for climb in (down, up):
            climb.keep_best(steps, values)
            climb.refine(nudges, stride=min(0.5, 4 / len(scan) ** (1 / axes)))
    unanswered = up.height < -down.height
    low, high = np.where(unanswered, np.nan, -down.height), np.where(unanswered, np.nan, up.height)
    return Extremes(low, high, down.step, up.step)


def find_extremes(function: Function, X: Array, threat: Threat, effort: int) -> Extremes:
    """Scans each row's set, then climbs from the lowest and the highest point. NaN values are passed over."""
    effort = check_count("effort", effort, 1)
    scan, _ = _pattern(threat.freedom(X.shape[1]), effort)
    batch = max(1, BATCH_NUMBERS // (len(scan) * X.shape[1]))
    found = [_search(function, X[start : start + batch], threat, effort) for start in range(0, len(X), batch)]
    return Extremes(*map(np.concatenate, zip(*found, strict=True)))


def within_answers(model: Any, threat: Threat, inputs: int) -> Threat:
    """The threat, cut to where the model predicts at all."""
    (low, high), (first, last) = check_threat(threat).ends(inputs), answered_box(model, inputs)
    return threat.changed(domain=(np.clip(first, low, high), np.clip(last, low, high)))


def found_range(model: Any, X: ArrayLike, threat: Threat, *, effort: int = 1) -> tuple[Array, Array]:
    """The lowest and the highest prediction that a search finds around each row. The true range may be wider.

    `model` is any fitted regressor, or a function of an array of rows. The search makes about 190 predictions per row
    for one input, 360 for two and 1,500 for thirty; `effort` multiplies the density of its scan.
    """
    rows = as_rows(X)
    return find_extremes(as_function(model, X), rows, within_answers(model, threat, rows.shape[1]), effort)[:2]


def evade(model: Any, X: ArrayLike, target: Any, threat: Threat, *, effort: int = 1) -> Any:
    """Moves each row within its threat set so that its prediction is as far from `target` as a search can make it.

    `target` is a number, one per row, or a function that gives them from the unmoved rows. The result is an array,
    or a frame if X is one. No row does less damage than it did before the move. See `found_range` for the cost.
    """
    rows = as_rows(X)
    target, threat = at_rows("target", target, X, rows), within_answers(model, threat, rows.shape[1])
    found = find_extremes(as_function(model, X), rows, threat, effort)
    upward = found.high - target >= target - found.low
    moved = like(X, threat.move(rows, np.where(upward[:, None], found.step_high, found.step_low)))
    return moved.set_axis(X.index) if hasattr(X, "iloc") else moved  # type: ignore[union-attr]
