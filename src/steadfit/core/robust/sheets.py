"""Sheets: second populations that follow the curve with another gain or offset, or stay at one level."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.jit import vector_kernel
from steadfit.core.robust.mixture import GAIN, OFFSET, RELATIVE, SHIFT, WIDTH
from steadfit.core.robust.sample import Sample

CLEAR = 2.8  # in noise scales: two curves this far apart make two humps, which no ordinary noise does
CLEAR_SHARE = 0.12  # of a sheet's rows must be clear of the curve, or it is a part of the honest noise
LEAST_ROWS = 8
WIDTHS = (0.02, 2.0)  # of a sheet over that of the honest noise: a wider one is junk
SEARCH_ROWS = 700  # that the search for a sheet looks at: more find fainter sheets, and cost time in every fit
BANDS = 5  # of the fit's values, each with a noise of its own in that search
OTHERS = 0.1  # the most of its present density that a row keeps if it lies on neither line
HOPE = 0.3  # log-likelihood per row of a sheet that the search may lose, since it cannot move the fit
TURNS = (4, 12)  # from each start of that search, and then from the best


def fit_sheets(
    sample: Sample, belongs: Array, level: tuple[bool, ...], fitted: Array, scale: Array
) -> tuple[Array, Array]:
    """The sheets that stand clear of the curve, and which ones those are."""
    sheets, kept = np.zeros((len(level), 5)), []
    for k, flat in enumerate(level):
        rows = np.flatnonzero(belongs[k] > 1e-4)
        weight, y, mean, noise = (belongs[k] * sample.weight)[rows], sample.y[rows], fitted[rows], scale[rows]
        if weight.sum() < LEAST_ROWS:
            continue
        typical = np.average(noise, weights=weight)
        unit = np.full(len(y), typical) if flat else noise
        design = np.column_stack(
            [np.ones(len(y))] + ([] if flat else [mean - np.average(mean, weights=weight), noise - typical])
        )
        weighted = design.T * (weight / unit**2)
        ridge = (weight / unit**2).sum() * np.diag([0, 1e-3, 1e-3][: len(weighted)]) * typical**2
        coef = np.linalg.solve(weighted @ design + ridge, weighted @ (y - mean * (not flat)))
        curve = design @ coef + mean * (not flat)
        width = float(np.clip(np.sqrt(np.average(((y - curve) / unit) ** 2, weights=weight)), *WIDTHS))
        if flat:
            sheets[k, [OFFSET, WIDTH]] = coef[0], width * typical
        else:
            offset = coef[0] - coef[1] * np.average(mean, weights=weight) - coef[2] * typical
            sheets[k, [OFFSET, GAIN, SHIFT, RELATIVE]] = offset, 1 + coef[1], coef[2], width
        clear = np.abs(curve - mean) > CLEAR * np.sqrt((noise**2 + (width * unit) ** 2) / 2)
        if weight @ clear > CLEAR_SHARE * weight.sum():
            kept.append(k)
    return sheets[kept], np.array(kept, np.int64)


@vector_kernel
def _responsibilities(rows: Array, band: Array, lines: Array, factors: Array, out: Array) -> float:
    """`rows` holds the fit, the labels, their noise, what a line's offset multiplies, and the density of all else.

    `lines` holds the offset, gain, share and relative width of two lines; `factors` scale the noise in each band.
    """
    total = 0.0
    for i in range(len(band)):
        for k in range(2):
            spread = rows[2, i] * factors[band[i]] * lines[k, 3]
            z = abs(rows[1, i] - lines[k, 0] * rows[3, i] - lines[k, 1] * rows[0, i]) / spread
            out[k, i] = lines[k, 2] * 0.39894228 / spread * np.exp(-0.5 * z * z) if z < 7 else 0.0
        density = out[0, i] + out[1, i] + rows[4, i]
        out[0, i], out[1, i], total = out[0, i] / density, out[1, i] / density, total + np.log(density)
    return total


@vector_kernel
def _two_lines(rows: Array, band: Array, lines: Array, factors: Array, turns: int) -> float:
    """Fits two lines through the labels against the fit, from the given ones. Returns the log-likelihood."""
    belongs, u, y, noise, one = np.empty((2, len(band))), rows[0], rows[1], rows[2], rows[3]
    for _ in range(turns):
        _responsibilities(rows, band, lines, factors, belongs)
        squares, counts = np.zeros((2, len(factors))), np.zeros((2, len(factors)))
        for k in range(2):
            oo = ou = uu = oy = uy = 1e-300
            for i in range(len(y)):
                w = belongs[k, i] / (noise[i] * factors[band[i]]) ** 2
                oo, ou, uu = oo + w * one[i] ** 2, ou + w * one[i] * u[i], uu + w * u[i] ** 2
                oy, uy = oy + w * one[i] * y[i], uy + w * u[i] * y[i]
            lines[k, 1] = (uy - ou * oy / oo + lines[k, 1]) / (max(uu - ou * ou / oo, 0.0) + 1)
            lines[k, 0] = (oy - lines[k, 1] * ou) / oo
            for i in range(len(y)):
                z = min(abs(y[i] - lines[k, 0] * one[i] - lines[k, 1] * u[i]) / noise[i], 1e9)
                squares[k, band[i]] += belongs[k, i] * z * z
                counts[k, band[i]] += belongs[k, i]
        relative = first = second = 0.1
        for b in range(len(factors)):
            pooled = squares[0, b] + squares[1, b] / lines[1, 3] ** 2 + 2 * factors[b] ** 2
            factors[b] = max(np.sqrt(pooled / (counts[0, b] + counts[1, b] + 2)), WIDTHS[0])
            relative, first, second = (
                relative + squares[1, b] / factors[b] ** 2,
                first + counts[0, b],
                second + counts[1, b],
            )
        lines[0, 2], lines[1, 2] = first / len(y), second / len(y)
        lines[1, 3] = min(max(np.sqrt(relative / second), 0.05), WIDTHS[1])
    return _responsibilities(rows, band, lines, factors, belongs)


def _starts(y: Array, fitted: Array, noise: Array, trust: Array) -> list[tuple[float, float, float, bool]]:
    """The second line's offset, gain and width, and whether its offset follows the noise."""
    low, high = ranked(fitted, 0.02), ranked(fitted, 0.98)
    starts = [(side * 3.0, 1.0, 1.0, True) for side in (-1, 1)]
    starts += [(pivot * (1 - gain), gain, 0.6, False) for pivot in (low, high) for gain in (0.4, 2.0)]
    starts += [((low + high) / 2 * (1 - gain), gain, width, False) for gain, width in ((0.45, 0.6), (-1.0, 1.0))]
    if (off := np.abs(y - fitted) > 2 * noise).sum() > LEAST_ROWS:  # the densest level among the rows off the curve
        labels, run = np.sort(y[off]), max(LEAST_ROWS // 2, int(off.sum()) // 12)
        starts.append((labels[np.argmin(labels[run:] - labels[:-run]) + run // 2], 0.0, 0.2, False))
    if len(rejected := np.flatnonzero(trust < 0.5)) > 3 * LEAST_ROWS:  # and Tukey's line through the rejected ones
        thirds = rejected[: len(rejected) // 3], rejected[-(len(rejected) // 3) :]
        (u0, y0), (u1, y1) = ((ranked(fitted[third]), ranked(y[third])) for third in thirds)
        if u1 > u0:
            starts.append((y0 - u0 * (y1 - y0) / (u1 - u0), (y1 - y0) / (u1 - u0), 2.0, False))
    return starts


def seek_sheet(y: Array, fitted: Array, noise: Array, trust: Array, density: Array) -> tuple[Array, bool] | None:
    """Looks for two lines in the labels against the fit, which is what a gain, a shift or a level leaves there.

    `density` is each row's under the present mixture. Returns the responsibilities of the larger line and of the
    smaller, and whether that is a level; or None if they are not clear of each other, or add nothing to the mixture.
    """
    if (bands := min(BANDS, len(y) // 40)) < 1:
        return None
    order, band = np.argsort(fitted, kind="stable"), np.empty(len(y), np.int64)
    band[order] = np.arange(len(y)) * bands // len(y)
    few = order[np.linspace(0, len(y) - 1, min(len(y), SEARCH_ROWS)).round().astype(np.int64)]
    rows = np.array([fitted, y, noise, np.ones(len(y)), density * np.minimum(1.002 - trust, OTHERS) + 1e-200])
    trials, seen, seen_band = [], rows.take(few, axis=1), band[few]
    for offset, gain, width, follows in _starts(y[few], fitted[few], noise[few], trust[few]):
        lines, factors, seen[3] = (
            np.array([[0, 1, 0.8, 1], [offset, gain, 0.2, width]]),
            np.ones(bands),
            seen[2] if follows else 1.0,
        )
        trials.append((_two_lines(seen, seen_band, lines, factors, TURNS[0]), lines, factors, follows))
    for _, lines, factors, follows in sorted(trials, key=lambda trial: -trial[0])[:2]:
        seen[3], rows[3] = (seen[2], noise) if follows else (1.0, 1.0)
        gained = _two_lines(seen, seen_band, lines, factors, TURNS[1]) - np.log(density[few] + 1e-200).sum()
        _responsibilities(rows, band, lines, factors, belongs := np.empty((2, len(y))))
        gained -= np.log(OTHERS) * (1 - belongs.sum(axis=0)[few]) @ (1 - trust[few])  # junk stays as well explained
        first, second = (0, 1) if lines[0, 2] >= lines[1, 2] else (1, 0)
        apart = np.abs((lines[0, 0] - lines[1, 0]) * rows[3] + (lines[0, 1] - lines[1, 1]) * fitted)
        apart /= noise * factors[band] * np.sqrt((1 + lines[1, 3] ** 2) / 2)
        size, mixed = belongs[second].sum(), belongs[second] @ trust
        if (
            belongs[second] @ (apart > CLEAR) > max(CLEAR_SHARE * size, LEAST_ROWS)
            and mixed > max(LEAST_ROWS / 2, 0.02 * size)
            and gained > -HOPE * lines[second, 2] * len(few)
        ):
            return belongs[[first, second]], bool(abs(lines[second, 1]) < 0.1 * abs(lines[first, 1]))
    return None
