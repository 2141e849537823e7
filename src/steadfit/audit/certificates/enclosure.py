"""What is proved about a function on a box, and how such proofs combine."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadfit.audit.certificates.cell_bounds import EPSILON
from steadfit.core.arrays import Array
from steadfit.core.model.circle import Circle
from steadfit.core.model.link import LARGEST_PREDICTOR, Link


class Enclosure(NamedTuple):
    """On each of some boxes, lower <= f <= upper and |f - centre - slope . u| <= error, rounding included.

    Across a box each entry of u runs from -1 to 1. The plane is what lets the slopes of summed terms cancel, and what
    lets a round threat set gain on its box; its error falls with the square of the box's size.
    """

    lower: Array
    upper: Array
    centre: Array
    slope: Array  # (boxes, inputs)
    error: Array

    @property
    def radius(self) -> Array:
        """How far f can be from `centre`."""
        return np.abs(self.slope).sum(axis=1) + self.error

    @property
    def magnitude(self) -> Array:
        return np.maximum(np.abs(self.centre) + self.radius, np.maximum(-self.lower, self.upper))

    def padded(self, rounding: Array) -> "Enclosure":
        return self._replace(lower=self.lower - rounding, upper=self.upper + rounding, error=self.error + rounding)

    def without_plane(self, rows: Array) -> "Enclosure":
        """On the chosen boxes, keeps only what `lower` and `upper` say."""
        flat = interval(self.lower, self.upper, self.slope.shape[1])
        centre, error = np.where(rows, flat.centre, self.centre), np.where(rows, flat.error, self.error)
        return self._replace(centre=centre, slope=np.where(rows[:, None], 0, self.slope), error=error)

    def narrowed(self) -> "Enclosure":
        """Lets the plane improve `lower` and `upper`."""
        reach = self.radius + EPSILON * (2 * np.abs(self.centre) + (self.slope.shape[1] + 2) * self.radius)
        return self._replace(
            lower=np.fmax(self.lower, self.centre - reach), upper=np.fmin(self.upper, self.centre + reach)
        )

    def times(self, factor: float) -> "Enclosure":
        ends = factor * self.lower, factor * self.upper
        exact = Enclosure(
            np.minimum(*ends), np.maximum(*ends), factor * self.centre, factor * self.slope, abs(factor) * self.error
        )
        return exact.padded(2 * EPSILON * exact.magnitude)

    def clipped(self, least: float, most: float) -> "Enclosure":
        cut = self._replace(lower=np.clip(self.lower, least, most), upper=np.clip(self.upper, least, most))
        return cut.without_plane((self.lower < least) | (self.upper > most))


def band(lower: Array, upper: Array, slope: Array, below: Array, above: Array) -> Enclosure:
    """From bounds on f, and on f - slope . u."""
    error = above / 2 - below / 2 + 2 * EPSILON * np.maximum(np.abs(below), np.abs(above))
    return Enclosure(lower, upper, below / 2 + above / 2, slope, error)


def interval(lower: Array, upper: Array, inputs: int) -> Enclosure:
    return band(lower, upper, np.zeros((len(lower), inputs)), lower, upper)


def total(parts: Sequence[Enclosure], among: int = 0) -> Enclosure:
    """The sum, in whichever order it is computed, even if that mixes the parts with `among` other numbers."""
    rounding = 2 * EPSILON * (len(parts) + among) * sum(part.magnitude for part in parts)
    return Enclosure._make(map(sum, zip(*parts, strict=True))).padded(np.asarray(rounding))


def product(f: Enclosure, g: Enclosure) -> Enclosure:
    corners = np.array([f.lower * g.lower, f.lower * g.upper, f.upper * g.lower, f.upper * g.upper])
    slope = f.centre[:, None] * g.slope + g.centre[:, None] * f.slope
    error = np.abs(f.centre) * g.error + np.abs(g.centre) * f.error + f.radius * g.radius
    exact = Enclosure(corners.min(axis=0), corners.max(axis=0), f.centre * g.centre, slope, error)
    return exact.padded(EPSILON * (2 * slope.shape[1] + 8) * f.magnitude * g.magnitude)


def mean_by(link: Link, predictor: Enclosure) -> Enclosure:
    """`link.mean` of it. The plane is the tangent's, with the remainder of Taylor's series as a further error.

    For both links, the second derivative is at most the mean in size, and the mean rises.
    """
    f = predictor.clipped(-LARGEST_PREDICTOR, LARGEST_PREDICTOR)
    tangent, remainder = link.slope(f.centre), link.mean(f.centre + f.radius) * f.radius**2 / 2
    ends = link.mean(f.lower), link.mean(f.upper)
    exact = Enclosure(*ends, link.mean(f.centre), tangent[:, None] * f.slope, tangent * f.error + remainder)
    exact = exact.without_plane(exact.error > ends[1] - ends[0])
    return exact.padded(EPSILON * (f.slope.shape[1] + 16) * exact.magnitude)


def slope_by(link: Link, predictor: Enclosure) -> Enclosure:
    """`link.slope` of it."""
    mean = mean_by(link, predictor)
    return mean if link.name == "log" else product(mean, mean_by(link, predictor.times(-1)).times(1 / link.size))


def on_circle(circle: Circle, f: Enclosure) -> Enclosure:
    """`circle.wrapped` of it. Where it may cross the seam, that is the whole turn."""
    f = f.padded(4 * EPSILON * (f.magnitude + 2 * circle.turn))
    turns, last = (np.floor((end - circle.start) / circle.turn) for end in (f.lower, f.upper))
    shift, seam = turns * circle.turn, turns != last
    lower, upper = (
        np.where(seam, circle.start, f.lower - shift),
        np.where(seam, circle.start + circle.turn, f.upper - shift),
    )
    return Enclosure(lower, upper, f.centre - shift, f.slope, f.error).without_plane(seam)


def median(parts: Sequence[Enclosure]) -> Enclosure:
    """A median rises with each of its arguments, and passes on any plane that is taken off all of them."""
    lower, upper, centre, slopes, error = map(np.array, zip(*parts, strict=True))
    slope = slopes[np.argsort(centre, axis=0)[len(parts) // 2], np.arange(centre.shape[1])]
    error = (error + np.abs(slopes - slope).sum(axis=2)) * (1 + EPSILON * (slope.shape[1] + 4))
    error += EPSILON * np.abs(centre)
    lower, upper, below, above = np.median([lower, upper, centre - error, centre + error], axis=1)
    middle = band(lower, upper, slope, below, above)
    # The two middle values are averaged, and they may be far larger than their mean.
    ranks = [(len(parts) - 1) // 2, len(parts) // 2]
    largest = np.abs(np.sort([centre - error, centre + error], axis=1)[:, ranks]).max(axis=(0, 1))
    return middle.padded(2 * EPSILON * (largest + np.abs(slope).sum(axis=1)))
