"""A quick check that spares most data the search for a second population."""

import numpy as np

from steadfit.core.steady.rounds import Rounds

LEVELS = 5  # of the fit, at which the residuals' shape is checked


def looks_normal(rounds: Rounds) -> bool:
    """Whether the skew and kurtosis are normal at every level of the fit, with no crowd of rows just past the cut."""
    weight, score = rounds.sample.weight * rounds.trust, rounds.residual / rounds.scale
    rows, labels, noise = weight.sum(), rounds.sample.labels, rounds.noise
    if rows < 100 or (labels.step and labels.step > 0.7 * np.median(rounds.scale)) or noise.level < 10 * noise.floor:
        return True
    off = score[(np.abs(score) > 3) & (rounds.block < 0) & ~rounds.aside]
    # Junk that is spread evenly also lies under the curve, and is no sign of a second one. Per unit of score:
    junk = min(np.count_nonzero(np.abs(off - middle) < 2) for middle in (-12, -8, 8, 12)) / 4
    if np.count_nonzero(np.abs(off) < 6) - 6 * junk > 0.015 * rows + 5:
        return False
    low, high = rounds.fitted.min(), rounds.fitted.max()
    level = ((rounds.fitted - low) * ((LEVELS - 1e-3) / (high - low + 1e-300))).astype(np.int64)
    z = np.clip(score, -4, 4)
    squares, counts = z * z, np.bincount(level, weight) + 10
    of_junk = junk * sum(cut**5 / 5 - 2 * cut**3 + 3 * cut for cut in np.minimum(rounds.cuts, 4)) * counts / rows
    skew = np.bincount(level, weight * z * (squares - 3)) ** 2 / (6 * counts)
    kurtosis = (np.bincount(level, weight * (squares * (squares - 6) + 3)) - of_junk) ** 2 / (24 * counts)
    return bool((skew + kurtosis).sum() < 28 + 0.002 * rows)
