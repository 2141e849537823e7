"""Links, as in a generalised linear model: the terms add up to a predictor, and the mean is a function of that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.labels import Labels

LINKS = ("identity", "log", "logit")
LARGEST_PREDICTOR = 60.0  # it is cut here, either way, so that no square of a mean overflows or is 0


@dataclass(frozen=True)
class Link:
    """The mean is the predictor itself, or `size` times its exponential ("log") or its logistic function ("logit")."""

    name: str = "identity"
    size: float = 1.0  # in the user's units: for "log" a typical label, and for "logit" the highest possible one

    def __post_init__(self) -> None:
        if self.name not in LINKS or not 0 < self.size < np.inf:
            raise ValueError("a link needs a known name and a size above 0")

    @property
    def is_identity(self) -> bool:
        return self.name == "identity"

    @property
    def limits(self) -> tuple[float, float]:
        """Between which the labels lie."""
        return -np.inf if self.is_identity else 0.0, self.size if self.name == "logit" else np.inf

    def mean(self, predictor: Array) -> Array:
        if self.is_identity:
            return predictor
        cut = np.clip(predictor, -LARGEST_PREDICTOR, LARGEST_PREDICTOR)
        return np.asarray(self.size * np.exp(cut) if self.name == "log" else self.size / (1 + np.exp(-cut)))

    def slope(self, predictor: Array) -> Array:
        """The derivative of `mean`."""
        if self.is_identity:
            return np.ones(np.shape(predictor))
        mean = self.mean(predictor)
        return mean if self.name == "log" else mean * (self.mean(-predictor) / self.size)

    def bend(self, predictor: Array) -> Array:
        """The second derivative of `mean`."""
        if self.name == "logit":
            return np.asarray(self.slope(predictor) * (1 - 2 * self.mean(predictor) / self.size))
        return self.slope(predictor) * (self.name == "log")

    def predictor(self, mean: Array, margin: float = 0.0) -> Array:
        """The inverse of `mean`. The means are first moved inside the `limits` by a `margin`, in the user's units."""
        if self.is_identity:
            return mean
        least = min(max(margin / self.size, np.exp(-LARGEST_PREDICTOR)), 0.25)
        share = np.maximum(mean / self.size, least)
        return np.asarray(np.log(share if self.name == "log" else share / np.maximum(1 - share, least)))

    def gain(self, mean: Array, labels: Labels) -> Array | float:
        """Scaled labels per unit of the spline, where the fit is `mean` in the user's units."""
        return 1.0 if self.is_identity else self.slope(self.predictor(mean)) / labels.unit

    def scaling(self, labels: Labels) -> tuple[float, float]:
        """The predictor is the first of these plus the second times the spline, which is fitted to scaled labels."""
        return (labels.centre, labels.unit) if self.is_identity else (0.0, 1.0)


IDENTITY = Link()
UNCUT = (-np.inf, np.inf)
CENSORED_SLOPE = 0.01  # of a row on a floor that the spline has passed: it all but stops pulling


class Response(NamedTuple):
    """How the spline's values become means, in scaled labels: through a link, or cut off at a floor or a ceiling."""

    labels: Labels
    link: Link = IDENTITY
    cuts: tuple[float, float] = UNCUT

    @property
    def is_linear(self) -> bool:
        return self.link.is_identity and self.cuts == UNCUT

    def mean(self, spline: Array) -> Array:
        if self.link.is_identity:
            return spline if self.cuts == UNCUT else np.clip(spline, *self.cuts)
        return self.labels.scaled(self.link.mean(spline))

    def spline(self, mean: Array, margin: float) -> Array:
        """The inverse of `mean`. The means are first moved inside the link's limits by a `margin`."""
        if self.link.is_identity:
            return mean
        return self.link.predictor(self.labels.centre + self.labels.unit * mean, self.labels.unit * margin)

    def censors(self, spline: Array, y: Array) -> Array:
        """Marks the rows on a floor or a ceiling that the spline has passed. They show neither it nor the noise."""
        return (np.maximum(spline, y) <= self.cuts[0]) | (np.minimum(spline, y) >= self.cuts[1])

    def slope(self, spline: Array, y: Array) -> Array:
        """How fast the mean of a row with the label `y` moves with the spline."""
        if not self.link.is_identity:
            return self.link.slope(spline) / self.labels.unit
        return np.where(self.censors(spline, y), CENSORED_SLOPE, 1.0)

    def working(self, spline: Array, y: Array, least_slope: float) -> tuple[Array, Array]:
        """For a step of iteratively reweighted least squares from `spline`: the working labels, and the `slope`.

        A row's weight is its precision times the square of its slope. Raising a slope to `least_slope` keeps the
        equations unbiased, and stops the spline from swinging where the mean is at a limit of the link.
        """
        slope = self.slope(spline, y)
        if self.link.is_identity:
            return np.where(slope < 1, spline, y), slope
        slope = np.maximum(slope, least_slope)
        return spline + (y - self.mean(spline)) / slope, slope
