"""The priors for the curve of a small experiment: Matern processes on several scales of the input, and polynomials.

Doses that double, and times that crowd after the start, are even on a logarithmic scale. A response that switches
between two doses is smooth on a logistic one. Which scale suits is left to the marginal likelihood.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from steadfit.core.arrays import Array

LENGTHS = (0.12, 0.3, 0.8, 2.5)  # of the Matern 5/2 kernel, as shares of the warped range
SWITCH_CENTRES = np.linspace(0.15, 0.85, 6)  # of the logistic warps, on the scale on which the sites are most even
SWITCH_WIDTH, SWITCH_SHARE, SWITCH_LENGTH = 0.05, 0.7, 1.0  # their width, their share of the range, and their kernel's
# The prior odds of each family of priors. The logarithms' go to the one that evens out the sites, if any does.
ODDS = {"polynomial": 0.15, "plain": 0.5, "logarithm": 0.2, "switch": 0.15}
EVEN_ENOUGH = 0.8  # a warp that leaves the gaps between sites more uneven than this share of before is not the design's
LEAST_ORIGIN = 1e-7  # of the range: the nearest that the origin of a logarithm comes to the first site


def _logarithms(unit: Array, sites: Array) -> list[Array]:
    """Warps of `unit` that stretch the start or the end: a strong one, which suits the gap there, and a mild one."""
    warps = []
    for distance, gap, sign in ((unit, sites[1], 1), (1 - unit, 1 - sites[-2], -1)):
        strong = min(max(gap / 2, LEAST_ORIGIN), 0.03)
        for origin in (strong, np.sqrt(strong) / 2):
            warps.append((sign < 0) + sign * np.log1p(distance / origin) / np.log1p(1 / origin))
    return warps


def _most_even(sites: Array) -> int:
    """Which warp spreads the sites most evenly: 0 for none, or else its place among the `_logarithms`, from 1."""
    unevenness = np.array([(np.diff(warp) ** 2).sum() for warp in (sites, *_logarithms(sites, sites))])
    unevenness[0] *= EVEN_ENOUGH
    return int(unevenness.argmin())


class Priors(NamedTuple):
    """A stack of covariance functions, known at some nodes along the input. The sites are among the nodes."""

    places: Array  # (priors, nodes): each node on the prior's own scale, from 0 to 1
    lengths: Array  # per prior; 0 for a polynomial
    degrees: Array  # per prior: that of the polynomial, or 0
    log_odds: Array

    @classmethod
    def at(cls, nodes: Array, sites: Array) -> "Priors":
        """Both run from 0 to 1."""
        warps, even = [nodes, *_logarithms(nodes, sites)], _most_even(sites)
        rows = [(nodes, 0.0, degree, ODDS["polynomial"] / 2) for degree in (1, 2)]
        for k, warp in enumerate(warps):
            odds = ODDS["plain"] if k == even else ODDS["logarithm"] / (len(warps) - 1)
            rows += [(warp, length, 0, odds / len(LENGTHS)) for length in LENGTHS]
        for centre in SWITCH_CENTRES:
            switch = (1 - SWITCH_SHARE) * warps[even] + SWITCH_SHARE * expit((warps[even] - centre) / SWITCH_WIDTH)
            rows.append((switch, SWITCH_LENGTH, 0, ODDS["switch"] / len(SWITCH_CENTRES)))
        places, lengths, degrees, chances = map(np.array, zip(*rows, strict=True))
        return cls(places, lengths, degrees, np.log(chances))

    def covariances(self, chosen: Array, nodes: Array) -> Array:
        """(chosen priors, nodes, nodes), up to a factor for each prior."""
        places, lengths, degrees = self.places[chosen][:, nodes], self.lengths[chosen], self.degrees[chosen]
        apart = (
            np.abs(places[:, :, None] - places[:, None, :]) * (5**0.5 / np.where(lengths, lengths, 1))[:, None, None]
        )
        covariances = (1 + apart * (1 + apart / 3)) * np.exp(-apart)
        for k in np.flatnonzero(degrees):
            powers = (2 * places[k, :, None] - 1) ** np.arange(1, degrees[k] + 1)
            covariances[k] = powers @ powers.T
        return covariances
