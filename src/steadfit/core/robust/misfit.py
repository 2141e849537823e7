"""Along one input, tells a sharp feature that the fit has missed from a noisy stretch.

Left alone, such a feature passes for noise, loses its weight and so stays missed. But noise jumps from row to row, and
the residuals of a missed feature do not.
"""

import numpy as np

from steadfit.core.arrays import Array, ranked

WINDOW = np.ones(9)  # rows
LOUD = 2.0  # times the typical noise: only such stretches can hide a feature
PLAINLY, FAINTLY = 4.0, 1.5  # the residuals' variance over their roughness, past which they show a curve
BY_CHANCE = 8.0  # of the residuals' variance over that of their jumps


def roughness(x: Array, residual: Array) -> Array:
    """Each inner row's squared distance from the line through its neighbours, scaled to estimate the noise variance."""
    share = (x[1:-1] - x[:-2] + 1e-300) / (x[2:] - x[:-2] + 2e-300)
    off = residual[1:-1] - (1 - share) * residual[:-2] - share * residual[2:]
    tied = (x[1:-1] == x[:-2]) | (x[1:-1] == x[2:])  # these are in the order of their labels, and only seem smooth
    return np.where(tied, residual[1:-1] ** 2, off**2 / (1 + share**2 + (1 - share) ** 2))


def is_smooth(x: Array, residual: Array, times: float = PLAINLY) -> bool:
    """Whether the residuals move gradually from row to row, as those of a cycle that the fit has missed do."""
    return len(x) > 2 and bool((times + 5 / np.sqrt(len(x))) * roughness(x, residual).mean() < (residual**2).mean())


def extra_weight(x: Array, residual: Array, scale: Array, trusted: Array) -> Array | float:
    """A factor for each row's weight: above 1 where the noise `scale` is mostly misfit. Rows are in the order of x."""
    typical = ranked(scale[::8])
    if scale.max() < LOUD * typical or len(rows := np.flatnonzero(trusted)) < 4 * len(WINDOW):
        return 1.0
    rough = np.convolve(np.pad(roughness(x[rows], residual[rows]), 1, "edge"), WINDOW, "same")
    ratio = np.convolve(residual[rows] ** 2, WINDOW, "same") / (rough + 1e-300)
    factor, most = np.ones(len(x)), (scale[rows] / typical) ** 2
    excess = np.minimum(ratio, most * BY_CHANCE) / BY_CHANCE
    factor[rows] = np.where(most > LOUD**2, np.maximum(np.minimum(excess**2, np.minimum(ratio, most)), 1), 1.0)
    return factor


def in_runs(x: Array, residual: Array, among: Array) -> Array:
    """Marks the rows whose residual is much like those of the rows before and after them, among the given ones."""
    rows, found = np.flatnonzero(among), np.zeros(len(x), np.bool_)
    r = residual[rows]
    alike = (np.abs(np.diff(r)) < 0.6 * np.maximum(np.abs(r[1:]), np.abs(r[:-1]))) & (np.diff(x[rows]) > 0)
    found[rows[1:-1]] = alike[1:] & alike[:-1]
    found[rows[1:]] |= found[rows[:-1]] & alike
    found[rows[:-1]] |= found[rows[1:]] & alike
    return found
