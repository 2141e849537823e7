"""A second population that overlaps the honest one: a wrong gain, a small shift, a decoy curve."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.surface import Term

CLEAR = 2.8  # in noise scales: two curves this far apart make two humps, which no ordinary noise does
FAINTEST = 0.1  # of the noise's root mean square: curves are no further apart for lying where the noise is less
STRAY = 1e-4  # the density, per noise scale, of rows that belong to neither curve


@dataclass(frozen=True, eq=False)
class Rival:
    """The second curve, in scaled labels: a mix of 1, the fit and its noise scale, plus a smooth remainder."""

    mix: Array
    terms: tuple[Term, ...]
    width: float  # its noise over the honest noise
    share: float

    def values(self, X: Array, fitted: Array, scale: Array) -> Array:
        return self.mix[0] + self.mix[1] * fitted + self.mix[2] * scale + sum(term.values(X) for term in self.terms)

    def weigh(self, X: Array, y: Array, fitted: Array, scale: Array, level: float) -> tuple[Array, Array]:
        """The chance that each row belongs to the first curve, and whether it plainly belongs to the second."""
        curve = self.values(X, fitted, scale)
        first, second = densities(y, fitted, curve, np.maximum(scale, FAINTEST * level), self.width, self.share)
        honest = (first + STRAY) / (first + second + STRAY)
        return honest, (honest < 0.5) & (distance(curve - fitted, scale, level, self.width) > 0.8 * CLEAR)


def distance(gap: Array, scale: Array, level: float, width: float) -> Array:
    return np.abs(gap) / (np.maximum(scale, FAINTEST * level) * np.sqrt((1 + width**2) / 2))


def densities(y: Array, fitted: Array, rival: Array, scale: Array, width: float, share: float) -> tuple[Array, Array]:
    first, second = (
        np.minimum(np.abs(y - curve) / spread, 30) for curve, spread in ((fitted, scale), (rival, width * scale))
    )
    return (1 - share) * np.exp(-0.5 * first**2), share / width * np.exp(-0.5 * second**2)
