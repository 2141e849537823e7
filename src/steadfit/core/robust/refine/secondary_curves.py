"""Sheets: second populations that follow the curve with another gain or offset, or stay at one level."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.mixture import GAIN, OFFSET, RELATIVE, SHIFT, WIDTH
from steadfit.core.robust.sample import Sample
from steadfit.core.runtime.jit import loop

SEPARATION = 2.8  # in noise scales: two curves this far apart make two humps, which no ordinary noise does
SEPARATED_SHARE = 0.12  # of a sheet's rows must be clear of the curve, or it is a part of the honest noise
MIN_SECONDARY_ROWS = 8
MIN_RESPONSIBILITY = 1e-4  # a row that belongs less to a sheet has no say in it
SECONDARY_WIDTHS = (0.02, 2.0)  # of a sheet over that of the honest noise: a wider one is junk


@loop
def _fit_secondary(rows: tuple[Array, ...], flat: bool, secondary: Array) -> bool:
    """Regresses the labels on the fit and its noise. Returns whether the sheet is large enough, and stands clear."""
    responsibility, weight, y, fitted, scale = rows
    total = typical = heft = mean = noise = height = 0.0
    follows = 0.0 if flat else 1.0
    for i in range(len(y)):
        own = responsibility[i] * weight[i] if responsibility[i] > MIN_RESPONSIBILITY else 0.0
        total, typical = total + own, typical + own * scale[i]
        own /= 1.0 if flat else scale[i] ** 2
        heft, mean, noise = heft + own, mean + own * fitted[i], noise + own * scale[i]
        height += own * (y[i] - follows * fitted[i])
    if total < MIN_SECONDARY_ROWS:
        return False
    typical, mean, noise, height = typical / total, mean / heft, noise / heft, height / heft
    uu = ss = 1e-3 * heft * typical**2
    us = uy = sy = squares = clear = 0.0
    for i in range(0 if flat else len(y)):
        own = responsibility[i] * weight[i] / scale[i] ** 2 if responsibility[i] > MIN_RESPONSIBILITY else 0.0
        u, s, off = fitted[i] - mean, scale[i] - noise, y[i] - fitted[i] - height
        uu, us, ss, uy, sy = (
            uu + own * u * u,
            us + own * u * s,
            ss + own * s * s,
            uy + own * u * off,
            sy + own * s * off,
        )
    steeper, shift = (uy * ss - sy * us) / (uu * ss - us * us), (sy * uu - uy * us) / (uu * ss - us * us)
    offset, gain = height - steeper * mean - shift * noise, follows + steeper
    for i in range(len(y)):
        own = responsibility[i] * weight[i] if responsibility[i] > MIN_RESPONSIBILITY else 0.0
        squares += own * ((y[i] - offset - gain * fitted[i] - shift * scale[i]) / (typical if flat else scale[i])) ** 2
    width = min(max(np.sqrt(squares / total), SECONDARY_WIDTHS[0]), SECONDARY_WIDTHS[1])
    fixed, relative = (1 - follows) * width * typical, follows * width
    for i in range(len(y)):
        own, apart = (
            responsibility[i] * weight[i] if responsibility[i] > MIN_RESPONSIBILITY else 0.0,
            offset + (gain - 1) * fitted[i] + shift * scale[i],
        )
        clear += own * (2 * apart**2 > SEPARATION**2 * (scale[i] ** 2 + (fixed + relative * scale[i]) ** 2))
    secondary[OFFSET], secondary[GAIN], secondary[SHIFT], secondary[WIDTH], secondary[RELATIVE] = (
        offset,
        gain,
        shift,
        fixed,
        relative,
    )
    return clear > SEPARATED_SHARE * total


def fit_secondary_curves(
    sample: Sample, responsibility: Array, level: tuple[bool, ...], fitted: Array, scale: Array
) -> tuple[Array, Array]:
    """The sheets that stand clear of the curve, and which ones those are."""
    secondaries, known = np.zeros((len(level), 5)), (sample.weight, sample.y, fitted, scale)
    kept = [k for k, flat in enumerate(level) if _fit_secondary((responsibility[k], *known), flat, secondaries[k])]
    return secondaries.take(kept, axis=0) if kept else secondaries[:0], np.array(kept, np.int64)
