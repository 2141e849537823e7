"""Looks for a secondary curve with a mixture of two regressions of the labels on the fitted values, by EM.

The second line finds rows with another gain, a shift, or a constant level.
"""

from math import log

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.robust.refine.secondary_curves import (
    MIN_SECONDARY_ROWS,
    SECONDARY_WIDTHS,
    SEPARATED_SHARE,
    SEPARATION,
)
from steadfit.core.runtime.jit import formula, loop, uint

SEARCH_ROWS = 700  # rows that the search uses: more find rarer secondary curves, and cost time in every fit
BANDS = 5  # the rows are split by fitted value into this many bands, each with its own noise scale
OTHERS = 0.1  # a row on neither line keeps at most this share of its density under the present mixture
ALLOWED_LOSS = 0.3  # log-likelihood that the lines may lose per row of the second, since the fit is held fixed here
SLIGHT = (0.05, 1.4)  # a line with a smaller share of the rows and a greater relative width is taken for junk,
EVIDENT = 10.0  # unless it adds this much log-likelihood
TURNS = (4, 12)  # EM iterations from each start, and then from the best starts
# What `rows` holds, all in units of each row's noise. REST is the density of the components other than the lines.
FIT, LABEL, ONE, REST = range(4)
# A line's parameters. If FOLLOWS is set, its offset is a multiple of the local noise scale and not a constant.
LINE_OFFSET, LINE_GAIN, LINE_SHARE, LINE_WIDTH, FOLLOWS = range(5)


@formula
def _off(rows: Array, i: np.uint64, offset: float, gain: float, follows: float) -> tuple[float, float]:
    """A row's residual from a line, and the regressor that the line's offset multiplies there."""
    one = 1.0 if follows else rows[ONE, i]
    return rows[LABEL, i] - offset * one - gain * rows[FIT, i], one


@loop
def _log_densities(rows: Array, ends: Array, lines: Array, factors: Array, parts: Array) -> None:
    """Fills `parts`, (trials, 2, rows), with the log of each line's share times its normal density, cut off at 7 SD."""
    for trial in range(len(lines)):
        for k in range(2):
            line, out = lines[trial, k], parts[trial, k]
            offset, gain, follows = line[LINE_OFFSET], line[LINE_GAIN], line[FOLLOWS]
            for b in range(factors.shape[1]):
                per_spread = 1 / (factors[trial, b] * line[LINE_WIDTH])
                peak = np.log(0.39894228 * line[LINE_SHARE] * per_spread)
                for i in range(ends[b], ends[b + 1]):
                    square = (_off(rows, uint(i), offset, gain, follows)[0] * per_spread) ** 2
                    out[uint(i)] = peak - 0.5 * square if square < 49 else -np.inf


@formula
def _refit_line(rows: Array, ends: Array, line: Array, factors: Array, weights: Array) -> None:
    """Weighted least squares: regresses the residuals r on the offset's regressor o and the fit u."""
    offset, gain, follows = line[LINE_OFFSET], line[LINE_GAIN], line[FOLLOWS]
    oo = ou = uu = ro = ru = 1e-300
    for b in range(len(factors)):
        precision = 1 / factors[b] ** 2
        for i in range(ends[b], ends[b + 1]):
            (r, o), u, w = _off(rows, uint(i), offset, gain, follows), rows[FIT, uint(i)], precision * weights[uint(i)]
            oo, ou, uu, ro, ru = oo + w * o * o, ou + w * o * u, uu + w * u * u, ro + w * o * r, ru + w * u * r
    slope = (ru - ou * ro / oo) / (max(uu - ou * ou / oo, 0.0) + 1)
    line[LINE_OFFSET], line[LINE_GAIN] = offset + (ro - slope * ou) / oo, gain + slope


@formula
def _squares(rows: Array, start: int, stop: int, line: Array, weights: Array) -> tuple[float, float]:
    """The sum of the weights of some rows, and of their weighted squared residuals from a line."""
    offset, gain, follows, count, squares = line[LINE_OFFSET], line[LINE_GAIN], line[FOLLOWS], 0.0, 0.0
    for i in range(start, stop):
        count += weights[uint(i)]
        squares += weights[uint(i)] * _off(rows, uint(i), offset, gain, follows)[0] ** 2
    return count, squares


@formula
def _maximise(rows: Array, ends: Array, lines: Array, factors: Array, parts: Array) -> None:
    """The M step: both lines, each band's noise factor, the lines' shares, and the second line's relative width."""
    for k in range(2):
        _refit_line(rows, ends, lines[k], factors, parts[k])
    relative = first = second = 0.1
    for b in range(len(factors)):
        in_first, first_squares = _squares(rows, ends[b], ends[b + 1], lines[0], parts[0])
        in_second, second_squares = _squares(rows, ends[b], ends[b + 1], lines[1], parts[1])
        pooled = first_squares + second_squares / lines[1, LINE_WIDTH] ** 2 + 2 * factors[b] ** 2
        factors[b] = max(np.sqrt(pooled / (in_first + in_second + 2)), SECONDARY_WIDTHS[0])
        relative, first, second = relative + second_squares / factors[b] ** 2, first + in_first, second + in_second
    lines[0, LINE_SHARE], lines[1, LINE_SHARE] = first / rows.shape[1], second / rows.shape[1]
    lines[1, LINE_WIDTH] = min(max(np.sqrt(relative / second), 0.05), SECONDARY_WIDTHS[1])


@loop
def _em_step(
    rows: Array, ends: Array, lines: Array, factors: Array, parts: Array, density: Array, m_step: bool
) -> None:
    """Turns `parts` from densities into responsibilities, writes the mixture's `density`, and may take the M step."""
    for trial in range(len(lines)):
        first, second, both = parts[trial, 0], parts[trial, 1], density[trial]
        for i in range(len(both)):
            both[i] = first[i] + second[i] + rows[REST, i]
            per_density = 1 / both[i]
            first[i], second[i] = first[i] * per_density, second[i] * per_density
        if m_step:
            _maximise(rows, ends, lines[trial], factors[trial], parts[trial])


def improved(rows: Array, ends: Array, lines: Array, factors: Array, turns: int) -> tuple[Array, Array]:
    """Runs EM on each trial's pair of `lines` and its noise `factors`, in place. `ends` delimits the bands of rows.

    Returns each pair's density at each row, and the responsibilities under the last pair.
    """
    parts, density = np.empty((len(lines), 2, rows.shape[1])), np.empty((len(lines), rows.shape[1]))
    for turn in range(turns + 1):
        _log_densities(rows, ends, lines, factors, parts)
        _em_step(rows, ends, lines, factors, np.exp(parts, out=parts), density, turn < turns)
    return density, parts[-1]


def _starts(y: Array, fitted: Array, noise: Array, trust: Array) -> Array:
    """Starting values for EM: pairs of lines, of which the first is the present fit. The rows are sorted by fit."""
    low, high = float(fitted[int(0.02 * len(y))]), float(fitted[int(0.98 * len(y))])
    starts = [(side * 3.0, 1.0, 1.0) for side in (-1, 1)]  # the second line's offset, gain and width
    starts += [(pivot * (1 - gain), gain, 0.6) for pivot in (low, high) for gain in (0.4, 2.0)]
    starts += [((low + high) / 2 * (1 - gain), gain, width) for gain, width in ((0.45, 0.6), (-1.0, 1.0))]
    labels, rejected = np.sort(y[np.abs(y - fitted) > 2 * noise]), np.flatnonzero(trust < 0.5)
    if len(labels) > MIN_SECONDARY_ROWS:  # a level at the mode of the labels that lie off the curve
        run = max(MIN_SECONDARY_ROWS // 2, len(labels) // 12)
        starts.append((labels[(labels[run:] - labels[:-run]).argmin() + run // 2], 0.0, 0.2))
    if len(rejected) > 3 * MIN_SECONDARY_ROWS:  # Tukey's resistant line through the rejected rows
        thirds = rejected[: len(rejected) // 3], rejected[-(len(rejected) // 3) :]
        (u0, y0), (u1, y1) = ((fitted[third[len(third) // 2]], ranked(y.take(third))) for third in thirds)
        if u1 > u0:
            starts.append((y0 - u0 * (y1 - y0) / (u1 - u0), (y1 - y0) / (u1 - u0), 2.0))
    pairs = [(0, 1, 0.8, 1, k < 2, offset, gain, 0.2, width, k < 2) for k, (offset, gain, width) in enumerate(starts)]
    return np.array(pairs).reshape(-1, 2, 5)


def _in_noise(fitted: Array, y: Array, noise: Array, trust: Array, density: Array) -> Array:
    rest = density * np.minimum(1.002 - trust, OTHERS) + 1e-200
    return np.array([fitted / noise, y / noise, 1 / noise, rest * noise])


def _evidence(ratio: Array, share: float) -> float:
    """The gain in log-likelihood from adding a line at half its `share`. `ratio` is its density over the mixture's."""
    return total(np.log(1 + 0.5 * (np.minimum(ratio, 400 * share) - share)))


def find_secondary_curve(rows: Array, known: tuple[Array, ...]) -> tuple[Array, bool] | None:
    """Looks among some `rows`. `known` holds all rows' fit, label, noise, trust, and density under the present mixture.

    Returns the responsibilities of the larger line and of the smaller, and whether that is a level; or None if they are
    not well separated, or add nothing to the mixture.
    """
    if (bands := min(BANDS, len(rows) // 40)) < 1:
        return None
    order, count = known[0].take(rows).argsort(kind="stable"), min(len(rows), SEARCH_ROWS)
    ends = -(np.arange(bands + 1) * -len(rows) // bands)
    picks = (np.arange(count) * ((len(rows) - 1) / (count - 1)) + 0.5).astype(np.int64)
    few, few_ends = rows.take(order.take(picks)), picks.searchsorted(ends)
    fitted, y, noise, trust, density = (values.take(few) for values in known)
    seen, lines = _in_noise(fitted, y, noise, trust, density), _starts(y, fitted, noise, trust)
    factors, now = np.ones((len(lines), bands)), (density + 1e-200) * noise
    likelihoods = np.add.reduce(np.log(improved(seen, few_ends, lines, factors, TURNS[0])[0]), axis=1)
    for best in (-likelihoods).argsort(kind="stable")[:2].tolist():
        pair, own = lines[best : best + 1], factors[best : best + 1]
        (ratio,), parts = improved(seen, few_ends, pair, own, TURNS[1])
        ratio /= now
        # The second term gives back what OTHERS took from rows that are junk in both models.
        gained = total(np.log(ratio)) - log(OTHERS) * total((1 - parts[0] - parts[1]) * (1 - trust))
        first, second = (0, 1) if pair[0, 0, LINE_SHARE] >= pair[0, 1, LINE_SHARE] else (1, 0)
        share = pair[0, second, LINE_SHARE]
        is_slight = share < SLIGHT[0] and pair[0, 1, LINE_WIDTH] > SLIGHT[1]
        if gained <= -ALLOWED_LOSS * share * count or (is_slight and _evidence(ratio * parts[second], share) < EVIDENT):
            continue
        every = [values.take(rows.take(order)) for values in known]
        parts = improved(scaled := _in_noise(*every), ends, pair, own, 0)[1]
        offset, gain = pair[0, 0, [LINE_OFFSET, LINE_GAIN]] - pair[0, 1, [LINE_OFFSET, LINE_GAIN]]
        apart = np.abs(offset * (1 if pair[0, 0, FOLLOWS] else scaled[ONE]) + gain * scaled[FIT])
        needed = SEPARATION * np.sqrt((1 + pair[0, 1, LINE_WIDTH] ** 2) / 2) * own[0].repeat(np.diff(ends))
        size, separated, trusted = (total(parts[second] * among) for among in (1, apart > needed, every[3]))
        enough_apart = separated > max(SEPARATED_SHARE * size, MIN_SECONDARY_ROWS)
        if enough_apart and trusted > max(MIN_SECONDARY_ROWS / 2, 0.02 * size):
            responsibility = np.empty(parts.shape)
            responsibility[0, order], responsibility[1, order] = parts[first], parts[second]
            return responsibility, bool(abs(pair[0, second, LINE_GAIN]) < 0.1 * abs(pair[0, first, LINE_GAIN]))
    return None
