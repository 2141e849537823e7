"""Rows that join the curve smoothly pass for a feature, however tall. Only a slope limit can rule that out."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.robust.rounds import Rounds
from steadfit.core.surface import Surface

LEEWAY = 1.5  # of the user's slope limit: noise makes the fit steeper than the truth
FEW = 0.06  # of the rows
TALLER = 2.0  # how far a spire passes the range of the other rows' fit, in such ranges


def too_steep(rounds: Rounds) -> Array:
    """Marks the rows at which the fit breaks the hint `lipschitz`, if some trusted ones do, and not most."""
    sample, smoother = rounds.sample, rounds.smoother
    limits = sample.hints.lipschitz
    if not limits.any():
        return np.zeros(len(sample.y), np.bool_)
    anywhere = np.full(len(limits), np.inf)
    surface = Surface(0.0, smoother.basis.terms(smoother.coef * sample.labels.unit), -anywhere, anywhere)
    steep = (np.abs(surface.gradient(sample.X)) > LEEWAY * np.where(limits, limits, np.inf)).any(axis=1)
    return steep & (0 < rounds.trust[steep].sum() < 0.5 * rounds.trust.sum())


def has_spire(rounds: Rounds) -> bool:
    """Whether a few rows, close together, carry the fit far beyond the range that all the others give it."""
    fitted = rounds.fitted[rounds.trust > 0.5]
    if len(fitted) < 100:
        return False
    low, high = ranked(fitted, FEW), ranked(fitted, 1 - FEW)
    margin = TALLER * (high - low) + 10 * ranked(rounds.scale)
    for beyond in (rounds.fitted > high + margin, rounds.fitted < low - margin):
        X = rounds.sample.X[beyond & (rounds.trust > 0.5)]
        if len(X) and any(np.ptp(X[:, j]) < 0.15 * ruler.span for j, ruler in rounds.sample.rulers.items()):
            return True
    return False
