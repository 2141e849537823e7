"""The smoothing kernels of both papers' estimators. Each is zero outside the closed Euclidean unit ball."""

from math import exp, lgamma, log, pi
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array


class Profile(NamedTuple):
    """K(u) = height - linear |u| - quadratic |u|^2. Compiled loops take the three numbers, so they need no branch."""

    height: float
    linear: float
    quadratic: float

    def weights(self, squared_distance: Array) -> Array:
        inside = np.minimum(squared_distance, 1)
        return (self.height - self.linear * np.sqrt(inside) - self.quadratic * inside) * (squared_distance <= 1)

    def mass(self, inputs: int) -> float:
        """The integral of K. Divide by it for a kernel that integrates to one."""
        ball = exp(inputs / 2 * log(pi) - lgamma(inputs / 2 + 1))
        return ball * (self.height - self.linear * inputs / (inputs + 1) - self.quadratic * inputs / (inputs + 2))


KERNELS = {
    "rectangular": Profile(1.0, 0.0, 0.0),
    "epanechnikov": Profile(1.0, 0.0, 1.0),
    "tent": Profile(2.0, 1.0, 0.0),
}
