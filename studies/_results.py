"""What a study measured, and the power law that fits it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from scipy.stats import linregress


class Exponent(NamedTuple):
    """The power law y = factor * x ** value, and the standard error of `value`."""

    value: float
    error: float
    factor: float


def fit_exponent(x: ArrayLike, y: ArrayLike) -> Exponent:
    """Least squares of log(mean y) on log x, for y of shape (repeats, len(x)) or (len(x),).

    The theorems bound expectations, so repeats are averaged before the logarithm. The error is the larger of the
    jackknife's over repeats, which allows for points that share data, and the regression's, which notices a bend.
    """
    x, y = np.asarray(x, float), np.atleast_2d(np.asarray(y, float))
    mean = y.mean(axis=0)
    if len(x) < 2 or mean.shape != x.shape or not ((x > 0) & (mean > 0) & np.isfinite(mean)).all():
        raise ValueError(f"an exponent needs two or more points with positive x and mean y, got {x} and {mean}")
    line = linregress(np.log(x), np.log(mean))
    errors = [line.stderr] if len(x) > 2 else []
    if (repeats := len(y)) > 1:
        left_out = np.array([np.delete(y, r, axis=0).mean(axis=0) for r in range(repeats)])
        if (left_out > 0).all():
            errors.append(np.polyfit(np.log(x), np.log(left_out).T, 1)[0].std() * np.sqrt(repeats - 1))
    return Exponent(float(line.slope), float(max(errors, default=np.nan)), float(np.exp(line.intercept)))


@dataclass(frozen=True)
class Series:
    """One curve: `y` is (repeats, len(x)), or (len(x),) for a value that has no noise."""

    label: str
    x: ArrayLike
    y: ArrayLike
    theory: float | None = None  # the exponent that the paper gives
    tight: bool = True  # False if the paper's exponent is only a bound on this curve
    fit: tuple[float, float] | None = (0, np.inf)  # the range of x to fit, ends included; None to fit nothing

    @property
    def mean(self) -> NDArray[np.float64]:
        return np.atleast_2d(self.y).mean(axis=0)

    @property
    def standard_error(self) -> NDArray[np.float64]:
        y = np.atleast_2d(self.y)
        return y.std(axis=0, ddof=1) / np.sqrt(len(y)) if len(y) > 1 else np.zeros(y.shape[1])

    @property
    def fitted(self) -> NDArray[np.bool_]:
        x = np.asarray(self.x, float)
        return (x >= self.fit[0]) & (x <= self.fit[1]) & (x > 0) if self.fit else np.zeros(len(x), bool)

    @cached_property
    def exponent(self) -> Exponent | None:
        if self.fit is None:
            return None
        return fit_exponent(np.asarray(self.x)[self.fitted], np.atleast_2d(self.y)[:, self.fitted])


@dataclass(frozen=True)
class Panel:
    """Series on shared logarithmic axes. `decorate` may add to the axes, such as a line at a phase transition."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    decorate: Callable[[Axes], object] | None = None


@dataclass(frozen=True)
class Sketch:
    """A panel that the study draws itself. It adds nothing to the CSV."""

    title: str
    draw: Callable[[Axes], object]
