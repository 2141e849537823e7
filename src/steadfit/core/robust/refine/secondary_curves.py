"""Secondary curves: populations that follow the main curve with another gain or offset, or stay at one level."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.mixture import GAIN, OFFSET, RELATIVE, SHIFT, WIDTH
from steadfit.core.runtime.jit import formula, loop

SEPARATION = 2.8  # in noise scales: two curves this far apart make two humps, which no ordinary noise does
SEPARATED_SHARE = 0.12  # of a secondary curve's rows must be so far from the main one, or it is a part of the noise
MIN_SECONDARY_ROWS = 8  # fewer are left to the junk component
MIN_RESPONSIBILITY = 1e-4  # a row with less is left out of a secondary curve's fit, so that wild labels cannot pull it
SECONDARY_WIDTHS = (0.02, 2.0)  # the limits of its noise over that of the main curve: a wider population is junk


@formula
def _regression(y: Array, fitted: Array, scale: Array, weight: Array, mean_scale: float) -> tuple[float, float, float]:
    """The offset, gain and shift in y = offset + gain * fitted + shift * scale, by weighted least squares.

    A slight ridge draws the gain towards 1 and the shift towards 0, for when the fit or its scale is constant.
    """
    total = mean_f = mean_s = mean_r = 0.0  # f is the fit, s the scale and r the residual
    for i in range(len(y)):
        w = weight[i] / scale[i] ** 2
        total, mean_f, mean_s = total + w, mean_f + w * fitted[i], mean_s + w * scale[i]
        mean_r += w * (y[i] - fitted[i])
    mean_f, mean_s, mean_r = mean_f / total, mean_s / total, mean_r / total
    ff = ss = 1e-3 * total * mean_scale**2
    fs = fr = sr = 0.0
    for i in range(len(y)):
        w, f, s, r = weight[i] / scale[i] ** 2, fitted[i] - mean_f, scale[i] - mean_s, y[i] - fitted[i] - mean_r
        ff, fs, ss, fr, sr = ff + w * f * f, fs + w * f * s, ss + w * s * s, fr + w * f * r, sr + w * s * r
    slope, shift = (fr * ss - sr * fs) / (ff * ss - fs * fs), (sr * ff - fr * fs) / (ff * ss - fs * fs)
    return mean_r - slope * mean_f - shift * mean_s, 1 + slope, shift


@loop
def _fit_secondary(y: Array, fitted: Array, scale: Array, weight: Array, flat: bool, out: Array) -> bool:
    """Fills in a row of `Mixture.sheets`. Returns whether it has enough rows, and enough that are separated."""
    rows = mean_scale = mean_y = squares = separated = 0.0
    for i in range(len(y)):
        rows, mean_scale, mean_y = rows + weight[i], mean_scale + weight[i] * scale[i], mean_y + weight[i] * y[i]
    if rows < MIN_SECONDARY_ROWS:
        return False
    mean_scale /= rows
    offset, gain, shift = (mean_y / rows, 0.0, 0.0) if flat else _regression(y, fitted, scale, weight, mean_scale)
    for i in range(len(y)):
        residual = y[i] - offset - gain * fitted[i] - shift * scale[i]
        squares += weight[i] * (residual / (mean_scale if flat else scale[i])) ** 2
    width = min(max(np.sqrt(squares / rows), SECONDARY_WIDTHS[0]), SECONDARY_WIDTHS[1])
    fixed, relative = (width * mean_scale, 0.0) if flat else (0.0, width)
    for i in range(len(y)):
        gap, own_scale = offset + (gain - 1) * fitted[i] + shift * scale[i], fixed + relative * scale[i]
        separated += weight[i] * (2 * gap**2 > SEPARATION**2 * (scale[i] ** 2 + own_scale**2))
    out[OFFSET], out[GAIN], out[SHIFT], out[WIDTH], out[RELATIVE] = offset, gain, shift, fixed, relative
    return separated > SEPARATED_SHARE * rows


def fit_secondary_curve(y: Array, fitted: Array, scale: Array, weight: Array, flat: bool) -> Array | None:
    """A row of `Mixture.sheets`; or None if it has too few rows, or too few that are separated from the main curve."""
    return curve if _fit_secondary(y, fitted, scale, weight, flat, curve := np.empty(5)) else None
