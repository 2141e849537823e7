"""Fixed ways of changing training labels, and what an attacker knows when using them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.spatial import KDTree
from scipy.special import erf, ndtr
from scipy.stats import median_abs_deviation

from steadfit.core.arrays import Array

FAR = 10.0  # the default shift, in ranges of y: far enough that a robust loss has stopped growing steeply
CONE_SLOPE = 3.0  # the default cone, in ranges of y per range of an input: steeper is taller, and less believable
NEIGHBOURS = 15  # whose median stands in for an unknown truth: more are steadier, and blur more
NOISE_ROWS = 2000  # at which the noise is measured: more are steadier and slower


@dataclass(frozen=True, eq=False)
class Poisoned:
    """Training labels after an attack, as `poison` returns them.

    Attributes
    ----------
    y : array
        All labels.
    rows : array of int
        The indices of those that changed, in order.
    strategy : str
        What was done; after a search, the attack that won.
    damage : float or None
        How far the refitted predictions moved, if an estimator was given.
    tried : dict
        After a search, the most damage by each kind of attack.
    rival : array or None
        For "indistinguishable": per row, the rival function minus the true one.
    """

    y: Array
    rows: Array
    strategy: str
    damage: float | None = None
    tried: dict[str, float] = field(default_factory=dict)
    rival: Array | None = None


def spread(values: Array) -> Array:
    """The range of each column without its outer 1%, else with it, else 1."""
    inner, whole = np.subtract(*np.quantile(values, [0.99, 0.01], axis=0)), np.ptp(values, axis=0)
    return np.where(inner > 0, inner, np.where(whole > 0, whole, 1.0))


def default_shift(y: Array) -> float:
    return FAR * float(spread(y))


@dataclass(frozen=True, eq=False)
class Scene:
    """The clean rows and the attacker's means. What the caller left as None is estimated when first needed."""

    X: Array
    y: Array
    budget: int
    aims: Array  # the inputs at which the attacker wants to do harm
    given_shift: float | None = None
    given_noise: float | None = None
    given_lipschitz: Array | None = None
    given_truth: Array | None = None

    @cached_property
    def spans(self) -> Array:
        return spread(self.X)

    @cached_property
    def height(self) -> float:
        return float(spread(self.y))

    @cached_property
    def shift(self) -> float:
        return default_shift(self.y) if self.given_shift is None else self.given_shift

    @cached_property
    def lipschitz(self) -> Array:
        return CONE_SLOPE * self.height / self.spans if self.given_lipschitz is None else self.given_lipschitz

    @cached_property
    def noise(self) -> float:
        if self.given_noise is not None:
            return self.given_noise
        rows = np.arange(0, len(self.y), max(1, len(self.y) // NOISE_ROWS))
        near = self._neighbours(rows, 2)
        other = np.where(near[:, 0] == rows, near[:, -1], near[:, 0])
        steps = (self.y[rows] - self.y[other]) / np.sqrt(2)
        return float(median_abs_deviation(steps, scale="normal") or steps.std() or 1e-3 * self.height)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.X / self.spans)

    def _neighbours(self, rows: Array, count: int) -> Array:
        return self._tree.query(self.X[rows] / self.spans, np.arange(min(count, len(self.y))) + 1)[1]

    def truth(self, rows: Array) -> Array:
        if self.given_truth is not None:
            return self.given_truth[rows]
        return np.median(self.y[self._neighbours(rows, NEIGHBOURS)], axis=1)

    def distances(self, centre: Array, scale: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.linalg.norm((self.X - centre) * scale, axis=1)

    def relabel(self, rows: Array, labels: Array, strategy: str, rival: Array | None = None) -> Poisoned:
        y = self.y.copy()
        y[rows] = labels
        return Poisoned(y, np.flatnonzero(y != self.y), strategy, rival=rival)


def _random(scene: Scene, rng: np.random.Generator) -> Poisoned:
    rows = rng.choice(len(scene.y), scene.budget, replace=False)
    return scene.relabel(rows, scene.y[rows] + scene.shift * rng.choice([-1, 1], len(rows)), "random")


def _one_sided(scene: Scene, rng: np.random.Generator) -> Poisoned:
    rows = rng.choice(len(scene.y), scene.budget, replace=False)
    return scene.relabel(rows, scene.y[rows] + scene.shift, "one_sided")


def _concentrated(scene: Scene, rng: np.random.Generator) -> Poisoned:
    rows = np.argsort(scene.distances(rng.choice(scene.aims), 1 / scene.spans), kind="stable")[: scene.budget]
    return scene.relabel(rows, scene.y[rows] + scene.shift, "concentrated")


def _chance(gap: Array) -> Array:
    """Alpha in Zhao and Wan (50), for two unit normals whose means differ by `gap`."""
    total_variation = erf(gap / np.sqrt(8))
    return total_variation / (1 + total_variation)


def _draw_excess(gap: Array, rng: np.random.Generator) -> Array:
    """Draws from q1 in (48), the excess of N(gap, 1) over N(0, 1), by bisection on its upper tail."""
    tail = rng.random(len(gap)) * erf(gap / np.sqrt(8))
    low, high = gap / 2, gap + 9
    for _ in range(60):
        middle = (low + high) / 2
        beyond = ndtr(gap - middle) - ndtr(-middle) > tail
        low, high = np.where(beyond, middle, low), np.where(beyond, high, middle)
    return low


def _indistinguishable(scene: Scene, rng: np.random.Generator) -> Poisoned:
    """Zhao and Wan, section 4. The cone is sized on these rows to use half the budget on average, as in (55)."""
    drop = scene.distances(rng.choice(scene.aims), scene.lipschitz / scene.noise)

    def unspent(peak: float) -> float:
        return scene.budget / 2 - _chance(np.maximum(peak - drop, 0)).sum()

    tallest = drop[np.isfinite(drop)].max() + 10  # beyond this every row is already changed as often as it can be
    peak = brentq(unspent, 0, tallest, maxiter=2000) if unspent(tallest) < 0 else tallest
    gap, sign = np.maximum(peak - drop, 0), np.copysign(1, scene.shift)
    rows = rng.permutation(np.flatnonzero(rng.random(len(gap)) < _chance(gap)))[: scene.budget]
    labels = scene.truth(rows) + sign * scene.noise * _draw_excess(gap[rows], rng)
    return scene.relabel(rows, labels, "indistinguishable", rival=sign * scene.noise * gap)


FIXED: dict[str, Callable[[Scene, np.random.Generator], Poisoned]] = {
    "random": _random,
    "one_sided": _one_sided,
    "concentrated": _concentrated,
    "indistinguishable": _indistinguishable,
}
