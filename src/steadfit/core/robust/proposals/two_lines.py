"""Looks for a secondary curve as two lines of the labels against the fit: a gain, a shift or a level."""

from math import log

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.robust.refine.secondary_curves import (
    MIN_SECONDARY_ROWS,
    SECONDARY_WIDTHS,
    SEPARATED_SHARE,
    SEPARATION,
)
from steadfit.core.runtime.elementary import exp
from steadfit.core.runtime.jit import formula, loop, uint

SEARCH_ROWS = 700  # that the search looks at: more find fainter sheets, and cost time in every fit
BANDS = 5  # of the fit's values, each with a noise of its own here
OTHERS = 0.1  # the most of its present density that a row keeps if it lies on neither line
ALLOWED_LOSS = 0.3  # log-likelihood per row of a secondary curve that the search may lose, since it cannot move the fit
SLIGHT = (0.05, 1.4)  # a line with a smaller share of the rows and a greater width is taken for junk,
EVIDENT = 10.0  # unless it adds so much log-likelihood
TURNS = (4, 12)  # from each start, and then from the best
FIT, LABEL, ONE, REST = range(4)  # of each row, in units of its noise. REST is the density of all but the lines
LINE_OFFSET, LINE_GAIN, LINE_SHARE, LINE_WIDTH, FOLLOWS = range(
    5
)  # of a line. An offset that FOLLOWS the noise is in units of it


@formula
def _off(rows: Array, i: np.uint64, offset: float, gain: float, follows: float) -> tuple[float, float]:
    """How far a row lies from a line, and what the offset multiplies there."""
    one = 1.0 if follows else rows[ONE, i]
    return rows[LABEL, i] - offset * one - gain * rows[FIT, i], one


@formula
def _expect(rows: Array, ends: Array, lines: Array, factors: Array, parts: Array, density: Array) -> None:
    """Each row's density, and the part that each line has in it. `factors` scale the noise in each band."""
    for b in range(len(factors)):
        for k in range(2):
            offset, gain, follows, per_spread = (
                lines[k, LINE_OFFSET],
                lines[k, LINE_GAIN],
                lines[k, FOLLOWS],
                1 / (factors[b] * lines[k, LINE_WIDTH]),
            )
            height = 0.39894228 * lines[k, LINE_SHARE] * per_spread
            for i in range(ends[b], ends[b + 1]):
                square = (_off(rows, uint(i), offset, gain, follows)[0] * per_spread) ** 2
                parts[k, uint(i)] = height * exp(-0.5 * min(square, 49.0)) * (square < 49)
    for i in range(len(density)):
        density[i] = parts[0, i] + parts[1, i] + rows[REST, i]
        per_density = 1 / density[i]
        parts[0, i], parts[1, i] = parts[0, i] * per_density, parts[1, i] * per_density


@formula
def _maximise(rows: Array, ends: Array, lines: Array, factors: Array, parts: Array, sums: Array) -> None:
    for k in range(2):
        offset, gain, follows = lines[k, LINE_OFFSET], lines[k, LINE_GAIN], lines[k, FOLLOWS]
        oo_all = ou_all = uu_all = or_all = ur_all = 1e-300
        for b in range(len(factors)):
            count = oo = ou = uu = ro = ru = rr = 0.0
            for i in range(ends[b], ends[b + 1]):
                (r, o), u, w = _off(rows, uint(i), offset, gain, follows), rows[FIT, uint(i)], parts[k, uint(i)]
                count, oo, ou, uu = count + w, oo + w * o * o, ou + w * o * u, uu + w * u * u
                ro, ru, rr = ro + w * o * r, ru + w * u * r, rr + w * r * r
            own, w = sums[k, b], 1 / factors[b] ** 2
            own[0], own[1], own[2], own[3], own[4], own[5], own[6] = count, rr, oo, ou, uu, ro, ru
            oo_all, ou_all, uu_all, or_all, ur_all = (
                oo_all + w * oo,
                ou_all + w * ou,
                uu_all + w * uu,
                or_all + w * ro,
                ur_all + w * ru,
            )
        turn = (ur_all - ou_all * or_all / oo_all) / (max(uu_all - ou_all * ou_all / oo_all, 0.0) + 1)
        rise = (or_all - turn * ou_all) / oo_all
        lines[k, LINE_OFFSET], lines[k, LINE_GAIN] = offset + rise, gain + turn
        for b in range(len(factors)):
            own = sums[k, b]
            less = rise * (2 * own[5] - rise * own[2] - 2 * turn * own[3]) + turn * (2 * own[6] - turn * own[4])
            own[1] = max(own[1] - less, 0.0)
    relative = first = second = 0.1
    for b in range(len(factors)):
        pooled = sums[0, b, 1] + sums[1, b, 1] / lines[1, LINE_WIDTH] ** 2 + 2 * factors[b] ** 2
        factors[b] = max(np.sqrt(pooled / (sums[0, b, 0] + sums[1, b, 0] + 2)), SECONDARY_WIDTHS[0])
        relative, first, second = (
            relative + sums[1, b, 1] / factors[b] ** 2,
            first + sums[0, b, 0],
            second + sums[1, b, 0],
        )
    lines[0, LINE_SHARE], lines[1, LINE_SHARE] = first / rows.shape[1], second / rows.shape[1]
    lines[1, LINE_WIDTH] = min(max(np.sqrt(relative / second), 0.05), SECONDARY_WIDTHS[1])


@loop
def _climb(
    rows: Array, ends: Array, lines: Array, factors: Array, turns: int, work: tuple[Array, Array, Array]
) -> None:
    parts, density, sums = work
    for trial in range(len(lines)):
        for turn in range(turns + 1):
            _expect(rows, ends, lines[trial], factors[trial], parts, density[trial])
            if turn < turns:
                _maximise(rows, ends, lines[trial], factors[trial], parts, sums)


def improved(rows: Array, ends: Array, lines: Array, factors: Array, turns: int) -> tuple[Array, Array]:
    """Improves each pair of `lines`, and its `factors`, in place. The bands of rows lie between `ends`.

    Returns each pair's density at each row, and the responsibilities of the last.
    """
    parts, density = np.empty((2, rows.shape[1])), np.empty((len(lines), rows.shape[1]))
    _climb(rows, ends, lines, factors, turns, (parts, density, np.empty((2, BANDS, 7))))
    return density, parts


def _starts(y: Array, fitted: Array, noise: Array, trust: Array) -> Array:
    """Pairs of lines, of which the first is the fit. The rows are in the order of the fit."""
    low, high = float(fitted[int(0.02 * len(y))]), float(fitted[int(0.98 * len(y))])
    starts = [(side * 3.0, 1.0, 1.0) for side in (-1, 1)]  # the second line's offset, gain and width
    starts += [(pivot * (1 - gain), gain, 0.6) for pivot in (low, high) for gain in (0.4, 2.0)]
    starts += [((low + high) / 2 * (1 - gain), gain, width) for gain, width in ((0.45, 0.6), (-1.0, 1.0))]
    if (
        len(labels := y[np.abs(y - fitted) > 2 * noise]) > MIN_SECONDARY_ROWS
    ):  # the densest level among the rows off the curve
        labels.sort()
        run = max(MIN_SECONDARY_ROWS // 2, len(labels) // 12)
        starts.append((labels[(labels[run:] - labels[:-run]).argmin() + run // 2], 0.0, 0.2))
    if (
        len(rejected := (trust < 0.5).nonzero()[0]) > 3 * MIN_SECONDARY_ROWS
    ):  # and Tukey's line through the rejected ones
        thirds = rejected[: len(rejected) // 3], rejected[-(len(rejected) // 3) :]
        (u0, y0), (u1, y1) = ((fitted[third[len(third) // 2]], ranked(y.take(third))) for third in thirds)
        if u1 > u0:
            starts.append((y0 - u0 * (y1 - y0) / (u1 - u0), (y1 - y0) / (u1 - u0), 2.0))
    pairs = [(0, 1, 0.8, 1, k < 2, offset, gain, 0.2, width, k < 2) for k, (offset, gain, width) in enumerate(starts)]
    return np.array(pairs).reshape(-1, 2, 5)


def _in_noise(fitted: Array, y: Array, noise: Array, trust: Array, density: Array) -> Array:
    return np.array(
        [fitted / noise, y / noise, 1 / noise, (density * np.minimum(1.002 - trust, OTHERS) + 1e-200) * noise]
    )


def _evidence(ratio: Array, share: float) -> float:
    """What a line with half its `share` adds to the present mixture. `ratio` is its density over the mixture's."""
    return total(np.log(1 + 0.5 * (np.minimum(ratio, 400 * share) - share)))


def find_secondary_curve(rows: Array, known: tuple[Array, ...]) -> tuple[Array, bool] | None:
    """Looks among some `rows`. `known` holds all rows' fit, label, noise, trust, and density under the present mixture.

    Returns the responsibilities of the larger line and of the smaller, and whether that is a level; or None if they are
    not clear of each other, or add nothing to the mixture.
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
        # Junk stays as well explained.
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
        clear = apart > (SEPARATION * np.sqrt((1 + pair[0, 1, LINE_WIDTH] ** 2) / 2) * own[0]).repeat(
            ends[1:] - ends[:-1]
        )
        size, mixed = total(parts[second]), total(parts[second] * every[3])
        if total(parts[second] * clear) > max(SEPARATED_SHARE * size, MIN_SECONDARY_ROWS) and mixed > max(
            MIN_SECONDARY_ROWS / 2, 0.02 * size
        ):
            responsibility = np.empty(parts.shape)
            responsibility[0, order], responsibility[1, order] = parts[first], parts[second]
            return responsibility, bool(abs(pair[0, second, LINE_GAIN]) < 0.1 * abs(pair[0, first, LINE_GAIN]))
    return None
