"""A quick check that spares most data the search for a second population."""

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.robust.misfit import is_smooth
from steadfit.core.robust.rounds import Rounds

LEVELS = 5  # of the fit, at which the residuals' shape is checked
JUNK_SKEW = 2600  # the integral of (z^3 - 3z)^2 from -4 to 4


def _wanders(rounds: Rounds, score: Array) -> bool:
    """Along one input, rows of two populations take turns abruptly. Those of an unseen cycle move gradually."""
    column, *others = rounds.sample.rulers
    near = np.flatnonzero((np.abs(score) < 8) & (rounds.block < 0) & ~rounds.aside)
    return not others and is_smooth(rounds.sample.X[near, column], score[near])


def looks_normal(rounds: Rounds) -> bool:
    """Whether the residuals are neither lopsided nor flat-topped at any level of the fit, nor crowd past the cut."""
    weight, score = rounds.sample.weight * rounds.trust, rounds.residual / rounds.scale
    rows, labels, noise = weight.sum(), rounds.sample.labels, rounds.noise
    if rows < 100 or (labels.step and labels.step > 0.7 * median(rounds.scale)) or noise.level < 10 * noise.floor:
        return True
    far = np.flatnonzero((np.abs(score) > 3) & (rounds.block < 0) & ~rounds.aside)
    off = score[far if len(rounds.sample.rulers) == 1 else far[np.argsort(rounds.fitted[far], kind="stable")]]
    # Junk that is spread evenly also lies under the curve, and is no sign of a second one. Per unit of score:
    junk = min(np.count_nonzero(np.abs(off - middle) < 2) for middle in (-12, -8, 8, 12)) / 4
    # Many rejected rows that follow each other are a curve, and a faint sign that it meets the fit is enough.
    curve = len(off) > 0.05 * rows and median(np.abs(np.diff(off))) < 2
    if np.count_nonzero(np.abs(off) < 6) - 6 * junk > (0.005 if curve else 0.015) * rows + 5:
        return _wanders(rounds, score)
    low, high = rounds.fitted.min(), rounds.fitted.max()
    level = ((rounds.fitted - low) * ((LEVELS - 1e-3) / (high - low + 1e-300))).astype(np.int64)
    z, counts = np.clip(score, -4, 4), np.bincount(level, weight) + 10
    squares = z * z
    skew = np.bincount(level, weight * z * (squares - 3)) ** 2 / ((6 + JUNK_SKEW * junk / rows) * counts)
    flatness = np.minimum(np.bincount(level, weight * (squares * (squares - 6) + 3)), 0) ** 2 / (24 * counts)
    return bool((skew + flatness).sum() < (10 if curve else 24) + 0.002 * rows) or _wanders(rounds, score)
