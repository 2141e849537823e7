"""The level of a log: a Gaussian process in time, seen through white noise. Kalman's filter gives it in linear time.

While faults are sought the level is a random walk, which needs no trend beside it. In the final fit it is an
Ornstein-Uhlenbeck process around a trend, and users know it as wander.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, log
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, total
from steadfit.core.runtime.jit import loop

DIFFUSE = 1e8  # the variance of a random walk's first value, in scaled labels
SIGNAL_TO_NOISE = (-20.0, 7.0)  # the range that is searched for the log of a step's variance over the noise's
GOLDEN_SECTION = 0.381966


@loop
def _predict(fade: Array, added: Array, y: Array, precision: Array, mean: Array, variance: Array) -> None:
    """The level's mean and variance at each row, given the rows before it."""
    level, doubt = 0.0, 0.0
    for i in range(len(y)):
        level, doubt = fade[i] * level, fade[i] * fade[i] * doubt + added[i]
        mean[i], variance[i] = level, doubt
        kept = 1 / (1 + doubt * precision[i])
        level, doubt = level + doubt * precision[i] * kept * (y[i] - level), doubt * kept


@loop
def _look_back(fade: Array, added: Array, y: Array, precision: Array, pull: Array, information: Array) -> None:
    """What the rows after each row say of the level there: a precision, and that times their estimate."""
    towards, known = 0.0, 0.0
    for i in range(len(y) - 1, -1, -1):
        pull[i], information[i] = towards, known
        towards, known = towards + precision[i] * y[i], known + precision[i]
        kept = fade[i] / (1 + known * added[i])
        towards, known = towards * kept, known * kept * fade[i]


class Estimate(NamedTuple):
    mean: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class Level:
    """The model at some rows in the order of time. Variances are those of a row whose volatility is 1."""

    gap: Array  # the time since the row before, in typical steps
    weight: Array  # how far each row is trusted
    volatility: Array  # per row: a factor of both the noise and the level's steps
    cliffs: Array  # per row: the variance of a further step just before it
    noise: float
    rate: float  # the variance that the level gains in one step
    memory: float = np.inf  # in steps: the time in which its correlation falls to 1/e

    @property
    def size(self) -> float:
        """The variance around the trend."""
        return self.rate * self.memory / 2

    @cached_property
    def precision(self) -> Array:
        return self.weight / (self.noise * self.volatility**2)

    @cached_property
    def _steps(self) -> tuple[Array, Array]:
        """Per row: the share of the level before that is left, and the variance that is added."""
        if self.memory == np.inf:
            fade, added = np.ones(len(self.gap)), self.rate * self.gap
            added[0] = DIFFUSE / self.volatility[0] ** 2
        else:
            fade = np.exp(-self.gap / self.memory)
            fade[0] = 0.0
            added = self.size * (1 - fade * fade)
        return fade, added * self.volatility**2 + self.cliffs + 1e-300

    def before(self, y: Array) -> Estimate:
        """The level at each row, from the rows before it."""
        found = Estimate(np.empty(len(y)), np.empty(len(y)))
        _predict(*self._steps, y, self.precision, *found)
        return found

    def after(self, y: Array, own: bool = False) -> Estimate:
        """The level at each row, from the rows after it, and with `own` from the row itself too."""
        pull, information = np.empty(len(y)), np.empty(len(y))
        _look_back(*self._steps, y, self.precision, pull, information)
        if own:
            pull, information = pull + self.precision * y, information + self.precision
        variance = 1 / (information + 1e-100)
        return Estimate(pull * variance, variance)

    def smoothed(self, y: Array) -> Estimate:
        return combined(self.before(y), self.after(y, own=True))

    def score(self, y: Array) -> Array:
        """The inverse of the rows' covariance matrix, times `y`."""
        return self.precision * (y - self.smoothed(y).mean)

    def whitened(self, y: Array) -> Array:
        """The errors of predicting each row from those before, in standard errors. They are independent."""
        mean, variance = self.before(y)
        return (y - mean) * np.sqrt(self.precision / (1 + self.precision * variance))

    def power(self, frequency: Array) -> Array:
        """The spectrum of level and noise together, at so many cycles a step, if trusted rows were evenly spaced."""
        step = total(self.gap) / total(self.weight)
        fade = exp(-step / self.memory)
        added = self.rate * step if fade == 1 else self.size * (1 - fade**2)
        turn = 2 * np.pi * np.clip(frequency * step, 1e-9, 0.5)
        return self.noise + added / ((1 - fade) ** 2 + 4 * fade * np.sin(turn / 2) ** 2)

    def log_likelihood(self, y: Array) -> tuple[float, float]:
        """Up to a constant, when noise and rate are both multiplied by the best factor; and that factor."""
        mean, variance = self.before(y)
        wider, rows = 1 + self.precision * variance, total(self.weight)
        factor = max(total((y - mean) ** 2 * self.precision / wider) / rows, 1e-300)
        return -(total(np.log(wider)) + rows * log(factor * self.noise)) / 2, factor

    def tuned(self, y: Array, least: float, steps: int = 9) -> "Level":
        """With the noise and rate that are likeliest. `least` is the smallest variance that labels can show."""

        def with_ratio(ratio: float) -> "Level":
            variance = self.noise + self.rate
            return replace(self, noise=variance / (1 + exp(ratio)), rate=variance / (1 + exp(-ratio)))

        level = with_ratio(best_between(lambda ratio: with_ratio(ratio).log_likelihood(y)[0], *SIGNAL_TO_NOISE, steps))
        factor = max(level.log_likelihood(y)[1], least / (level.noise + level.rate))
        return replace(level, noise=level.noise * factor, rate=level.rate * factor)


def combined(before: Estimate, after: Estimate) -> Estimate:
    share = before.variance / (before.variance + after.variance)
    return Estimate(before.mean + share * (after.mean - before.mean), share * after.variance)


def best_between(score: Callable[[float], float], low: float, high: float, steps: int) -> float:
    """Where a function is highest, by golden sections. A fixed number of steps makes its cost known."""
    left, right = low + GOLDEN_SECTION * (high - low), high - GOLDEN_SECTION * (high - low)
    at_left, at_right = score(left), score(right)
    for _ in range(steps):
        if at_left > at_right:
            high, right, at_right = right, left, at_left
            at_left = score(left := low + GOLDEN_SECTION * (high - low))
        else:
            low, left, at_left = left, right, at_right
            at_right = score(right := high - GOLDEN_SECTION * (high - low))
    return left if at_left > at_right else right
