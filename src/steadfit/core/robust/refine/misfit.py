"""Along one input, tells a sharp feature that the fit has missed from a noisy stretch.

Left alone, such a feature passes for noise, loses its weight and so stays missed. But noise changes from row to row,
and the residuals of a missed feature do not. So their variance is set against a difference-based estimate of the
noise, here called their roughness.
"""

import numpy as np

from steadfit.core.arrays import Array, plain, ranked
from steadfit.core.runtime.jit import loop

MISFIT_RADIUS = 4  # rows on each side in the window that is tested: fewer see narrower features, and more by chance
LOUD = 2.0  # only where the scale is so many times the median can it hide a feature
CLEAR_PATTERN, FAINT_PATTERN = 4.0, 1.5  # ratios of variance to roughness above which residuals show a curve
MISFIT_RATIO = 8.0  # in one window, that ratio may be so high by chance. Above it, the rows get more weight


@loop
def _roughness(x: Array, residual: Array, out: Array) -> tuple[float, float]:
    """Fills `out` with the `roughness`. Returns its sum, and the sum of the squared residuals."""
    total, squares = 0.0, residual[0] ** 2 + residual[len(x) - 1] ** 2
    for i in range(len(out)):
        left, right, own = x[i + 1] - x[i], x[i + 2] - x[i + 1], residual[i + 1]
        share = (left + 1e-300) / (left + right + 2e-300)
        off = own - (1 - share) * residual[i] - share * residual[i + 2]
        tied = (left == 0) | (right == 0)  # tied rows are sorted by label, so they only seem smooth
        out[i] = own**2 if tied else off**2 / (1 + share**2 + (1 - share) ** 2)
        total, squares = total + out[i], squares + own**2
    return total, squares


def roughness(x: Array, residual: Array) -> Array:
    """Each inner row's squared distance from the line through its neighbours, scaled to estimate the noise variance."""
    _roughness(x, residual, out := np.empty(len(x) - 2))
    return out


def is_smooth(x: Array, residual: Array, times: float = CLEAR_PATTERN) -> bool:
    """Whether the residuals move gradually from row to row, as those of a cycle that the fit has missed do."""
    if (rows := len(x)) <= 2:
        return False
    rough, squares = _roughness(plain(x), residual, np.empty(rows - 2))
    return (times + 5 / rows**0.5) * rough / (rows - 2) < squares / rows


@loop
def _extra(rough: Array, residual: Array, scale: Array, rows: Array, typical: float, factor: Array) -> None:
    for at in range(len(rows)):
        most = (scale[rows[at]] / typical) ** 2
        if most > LOUD**2:
            squares, jumps = 0.0, 1e-300
            for j in range(max(at - MISFIT_RADIUS, 0), min(at + MISFIT_RADIUS + 1, len(rows))):
                squares, jumps = squares + residual[j] ** 2, jumps + rough[min(max(j - 1, 0), len(rough) - 1)]
            ratio = min(squares / jumps, most * MISFIT_RATIO)
            factor[rows[at]] = max(min((ratio / MISFIT_RATIO) ** 2, min(ratio, most)), 1.0)


def extra_weight(x: Array, residual: Array, scale: Array, trusted: Array) -> Array | None:
    """A factor for each row's weight: above 1 where the noise `scale` is mostly misfit. Rows are in the order of x."""
    loudest = scale[scale.argmax()]
    if loudest < LOUD * scale[scale.argmin()] or loudest < LOUD * (typical := ranked(scale[::8])):
        return None
    if len(rows := trusted.nonzero()[0]) < 4 * (2 * MISFIT_RADIUS + 1):
        return None
    residual, factor = residual.take(rows), np.ones(len(x))
    _extra(roughness(x.take(rows), residual), residual, scale, rows, typical, factor)
    return factor


@loop
def mark_runs(x: Array, residual: Array, rows: Array, found: Array) -> None:
    """Marks in `found` each run of three or more of the `rows` whose residuals are within 60% of each other."""
    before = False
    for at in range(1, len(rows)):
        i, j = rows[at - 1], rows[at]
        alike = (abs(residual[j] - residual[i]) < 0.6 * max(abs(residual[i]), abs(residual[j]))) & (x[j] > x[i])
        found[j], before = alike & before, alike
        found[i] |= found[j]
        found[rows[max(at - 2, 0)]] |= found[j]
