"""Labels that are angles. They are fitted on a line that winds around the circle, and results are wound back."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Array


@dataclass(frozen=True)
class Circle:
    turn: float  # in the user's units, such as 360
    start: float = 0.0  # results lie from here to a turn above

    def __post_init__(self) -> None:
        if not (0 < self.turn < np.inf and np.isfinite(self.start)):
            raise ValueError("a circle needs a start, and a turn above 0")

    def wrapped(self, angles: Array) -> Array:
        within = np.mod(angles - self.start, self.turn)
        return self.start + np.where(within == self.turn, 0.0, within)  # a tiny negative angle rounds up to a turn

    def nearest(self, angles: Array, to: Array) -> Array:
        """The same `angles`, moved by whole turns to within half a turn of `to`."""
        return np.asarray(angles + self.turn * np.rint((to - angles) / self.turn))
