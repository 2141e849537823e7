"""Where the honest noise ends on each side: it thins out steadily, and bad rows lie past a gap or a valley."""

import numpy as np

from steadfit.core.arrays import Array

NEAREST_CUT = 3.0  # in noise scales
GROWTH = 1.3  # of each window over the one before
EDGES = NEAREST_CUT * GROWTH ** np.arange(-3.0, 14)
ENOUGH = 6  # rows in a window from which the tail's rate of decay can be read
LEFT_BEYOND = 0.25  # the number of honest rows that the cut is expected to lose
SOFTNESS = 0.08  # trust fades over this share of the cut on either side of it, so that the fit is continuous in y


def _rises(counts: Array, k: int) -> bool:
    """Whether the counts stop falling at window k: plainly, or for two windows running."""
    before, level = counts[k - 1], counts[k : k + 2]
    return bool(level[0] > before + 2 * np.sqrt(before + level[0]) or (level > 0.95 * before).all())


def _cut(counts: Array) -> float:
    """Follows the counts outwards for as long as they fall, and carries on their last clear rate of decay."""
    last = 1
    for k in range(2, len(counts)):
        if k >= 3 and counts[k] >= ENOUGH and _rises(counts, k):
            return float(max(NEAREST_CUT, EDGES[k - 1] * np.sqrt(GROWTH)))
        if counts[k] < ENOUGH:
            break
        last = k
    if counts[last] < ENOUGH:
        return NEAREST_CUT
    # Bad rows spread thinly far out also lie under the tail, and would make it seem to decay slowly.
    widths, far = np.diff(EDGES), slice(last + 2, last + 5)
    background = counts[far].sum() / (widths[far].sum() or 1.0)
    counts = np.maximum(counts - background * widths, 0.1 * counts)
    middles = EDGES[last - 1 : last + 2] * np.sqrt(GROWTH)
    after = counts[last + 1] + 0.5 if last + 1 < len(counts) else 0.5
    rate = np.log((counts[last - 1] + 0.5) * GROWTH**2 / after) / (middles[2] - middles[0])
    rate = max(rate, 2 / middles[1])
    beyond = counts[last] / (1 - np.exp(-rate * (EDGES[last + 1] - EDGES[last])))
    return float(max(NEAREST_CUT, EDGES[last] + np.log(beyond / max(LEFT_BEYOND, background / rate)) / rate))


def cuts(score: Array, weight: Array) -> tuple[float, float]:
    """How many noise scales below and above the curve honest rows reach."""
    far = np.flatnonzero(np.abs(score) > EDGES[0])
    windows = len(EDGES) - 1
    window = np.minimum(np.searchsorted(EDGES, np.abs(score[far])) - 1, windows)
    counts = np.bincount(window + (windows + 1) * (score[far] > 0), weight[far], 2 * windows + 2).reshape(2, -1)
    least = NEAREST_CUT + 0.3 + 8 / max(weight.sum(), 4.0)  # few rows leave the scale itself in doubt
    below, above = (_cut(side[:windows]) for side in counts)
    crowded = counts[:, 3:6].sum(axis=1) > 0.01 * weight.sum() + ENOUGH
    return below if crowded[0] else max(below, least), above if crowded[1] else max(above, least)


def trust_within(score: Array, below: float, above: float) -> Array:
    """1 well within the cuts, a half on them and 0 well beyond."""
    reach = np.maximum(score * (1 / above), score * (-1 / below))
    return np.clip((0.5 + 0.5 / SOFTNESS) - reach * (0.5 / SOFTNESS), 0, 1)
