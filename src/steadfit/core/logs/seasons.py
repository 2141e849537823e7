"""Finds the cycles along one input: lines that stand far above the spectrum around them. The comparison judges them."""

from functools import lru_cache
from math import ceil, log
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.labels import EXACT
from steadfit.core.runtime.jit import loop
from steadfit.core.runtime.order import select

MOST_SEASONS = 3
FEWEST_CYCLES = 3.5  # over the input's range: with fewer, a trend does as well
SAME_TIME = 1e-7  # of the range: inputs that differ by less were one value before single precision rounded them
MOST_CYCLES = 16_384  # more need a longer transform in every fit
MOST_BANDS = 4 + 2 * MOST_CYCLES.bit_length()  # of the background: two of them more than double the frequency
STANDS_OUT = 9.0  # a line's height over its background, beyond the logarithm of the number of lines
FAINTEST = 0.003  # of the strongest line's power: a weaker one is likelier a change in that season than another
ONE_PHASE = 0.8  # rows that crowd so much at one phase show how the input was rounded, and no season
SMEARING_GAP = 0.02  # of the range: such a gap smears a line over its own background, which is then measured without it
SPIKES = (0.15, 0.1)  # of a season's size and of the noise: if most of it is flatter, it may be mere spikes
HARMONICS = 6  # by which a frequency is made exact
LONGEST_MULTIPLE = 7  # of a period, sought behind a later line: up to 4 it replaces that period, else it joins it
CALENDAR = (3600.0, 86_400.0, 604_800.0, 365.2425 * 86_400)


class Seasons(NamedTuple):
    periods: tuple[float, ...]
    guess: Array  # their sum at each row, roughly


@loop
def _average(at: Array, values: Array, middles: Array, means: Array) -> int:
    """Fills two arrays of zeros, one entry for each cell that has rows. Returns how many have."""
    for i in range(len(at)):
        cell = np.uint64(at[i])
        middles[cell] += 1
        means[cell] += values[i]
    count = 0
    for k in range(len(means)):
        if middles[k] > 0:
            middles[count], means[count] = k + 0.5, means[k] / middles[k]
            count += 1
    return count


def _binned(at: Array, values: Array, cells: int) -> tuple[Array, Array]:
    """The middles of the cells that have rows, and their means. Cell k reaches from k to k + 1."""
    middles, means = np.zeros(cells + 1), np.zeros(cells + 1)
    count = _average(at, values, middles, means)
    return middles[:count], means[:count]


def _cubic(u: Array, more: int = 0) -> Array:
    """The powers of a cubic, one to a row, and room for `more` rows."""
    design, centred = np.empty((4 + more, len(u))), 2 * u - 1
    design[0], design[1], design[2] = 1.0, centred, centred * centred
    np.multiply(design[2], centred, out=design[3])
    return design


@loop
def _solve(design: Array, y: Array, system: Array) -> None:
    """Gauss and Jordan on the normal equations, with a trace of ridge, since the rows may have too few places."""
    size = len(design)
    for a in range(size):
        for b in range(a, size + 1):
            other, total = design[b] if b < size else y, 1e-13 * len(y) * (a == b)
            for i in range(len(y)):
                total += design[a, i] * other[i]
            system[a, b] = system[b, a] = total
    for a in range(size):
        for b in range(size):
            factor = system[b, a] / system[a, a] * (a != b)
            for c in range(a, size + 1):
                system[b, c] -= factor * system[a, c]


def _least_squares(design: Array, y: Array) -> Array:
    system = np.empty((len(design) + 1, len(design) + 1))
    _solve(design, y, system)
    return system[:-1, -1] / system.diagonal()[:-1]


def _wave(u: Array, y: Array, cycles: float) -> Array:
    """The wave near that frequency, as fitted beside a cubic."""
    design, turn = _cubic(u, 4), 2 * np.pi * cycles * u
    design[4], design[5] = np.sin(turn), np.cos(turn)
    design[6:] = design[4:6] * design[1]
    return _least_squares(design, y)[4:].dot(design[4:])


@loop
def _add_line(at: Array, middles: Array, means: Array, factor: float, out: Array) -> None:
    """Adds a multiple of the broken line through the means, at places in increasing order."""
    k, slope = -1, 0.0
    for i in range(len(at)):
        while k + 1 < len(middles) and middles[k + 1] <= at[i]:
            k += 1
            slope = (means[k + 1] - means[k]) / (middles[k + 1] - middles[k]) if k + 1 < len(middles) else 0.0
        out[i] += factor * (means[max(k, 0)] + slope * (at[i] - middles[max(k, 0)]))


def _trend(u: Array, y: Array, cycles: float) -> tuple[Array, Array]:
    """The middles and means of each cycle, or of enough cycles to hold some rows."""
    cells = cycles / ceil(10 * cycles / len(u))
    middles, means = _binned(u * cells, y, int(cells))
    return middles / cells, means


def _less(u: Array, y: Array, trend: tuple[Array, Array]) -> Array:
    rest = y.copy()
    _add_line(u, *trend, -1.0, rest)
    return rest


def _cyclic(u: Array, y: Array, cycles: float) -> Array:
    """Detrended; but a cycle that a gap cuts short has a mean, which is no trend."""
    return _less(u, y, _trend(u, y - _wave(u, y, cycles), cycles))


def _folded(u: Array, y: Array, cycles: float, at: Array, step: float) -> Array:
    """The mean of `y` at each phase of `at`."""
    bins = int(np.clip(min(len(u) / 4, np.rint(1 / (cycles * step))), 2, 1000))
    shift = 0.5 - u[0] * cycles * bins % 1  # rows on a lattice then lie in the middles of bins
    middles, means = _binned((u * cycles * bins + shift) % bins, y, bins)
    return np.interp(at * cycles * bins + shift, middles, means - means.mean(), period=bins)


@lru_cache(maxsize=16)
def _window(cells: int) -> tuple[Array, Array]:
    """An even grid, and a taper on it."""
    grid = np.linspace(0, 1, cells + 1)
    return grid, np.sin(np.pi * grid) ** 2


def _spectrum(u: Array, y: Array, most: float) -> Array:
    """Two entries to a cycle. It has a floor, since rounding errors have lines too."""
    size = next_fast_len(int(4 * most), real=True)
    (grid, taper), slow = _window(size // 2), _trend(u, y, len(u))
    # Were the slow part known only at the rows, any pattern in their places would echo it as a line.
    even = np.bincount((u * (size // 2) + 0.5).astype(np.int64), _less(u, y, slow))
    _add_line(grid, *slow, len(u) / len(grid), even)
    lines = np.fft.rfft(even * taper, size)[: int(2 * most)]
    return lines.real**2 + lines.imag**2 + len(u) * EXACT**2


@loop
def _medians(power: Array, middles: Array, levels: Array) -> int:
    """Overwrites `power`. Returns the number of bands."""
    bands, start = 0, 2
    while start < len(power) - 16:
        end = max(start + 16, int(1.6 * start))
        count = (end if end < len(power) - 16 else len(power)) - start
        middles[bands], levels[bands] = start + count / 2, select(power[start:], count, 0.5)
        bands, start = bands + 1, end
    return bands


def _background(power: Array) -> tuple[Array, Array]:
    """The middles of ever wider bands, as places in `power`, and the median of each."""
    middles, levels = np.empty(MOST_BANDS), np.empty(MOST_BANDS)
    bands = _medians(power.copy(), middles, levels)
    return middles[:bands], levels[:bands]


@loop
def _best_line(power: Array, middles: Array, levels: Array, least: float, known: Array) -> tuple[int, float]:
    """The place and height of the strongest line that is more than `least` times as high as its background."""
    best, best_height, strongest, band = 0, 0.0, np.inf, 0
    for level in levels:
        strongest = min(strongest, least * level)
    for k in range(int(2 * FEWEST_CYCLES), len(power)):
        if power[np.uint64(k)] > strongest and power[k] >= power[k - 1]:
            while band + 1 < len(middles) and middles[band + 1] <= k:
                band += 1
            after = band + (band + 1 < len(middles))
            share = max(k - middles[band], 0.0) / max(middles[after] - middles[band], 1.0)
            height, cycles = np.log(2.0) * power[k] / (levels[band] * (levels[after] / levels[band]) ** share), k / 2
            stands_out = height > least * (1 + (cycles < 9))
            for j in range(len(known)):  # what is left beside a known season's harmonics is a change in its size
                stands_out &= abs(cycles - known[j] * max(np.rint(cycles / known[j]), 1.0)) > max(3.5, known[j] / 100)
            if stands_out:
                best, best_height, strongest = k, height, power[k]
    return best, best_height


def _strongest(u: Array, y: Array, most: float, known: list[float], gapped: bool) -> tuple[float, float, float]:
    """The strongest line that stands out: its cycles over the range, height over its background, and power; or 0."""
    power = background = _spectrum(u, y, most)
    if gapped:
        peak = int(2 * FEWEST_CYCLES) + power[int(2 * FEWEST_CYCLES) :].argmax()
        background = _spectrum(u, y - _wave(u, y, peak / 2), most)
        power, line = background.copy(), power[peak - 1 : peak + 2]
        power[peak - 1 : peak + 2] = line
    middles, levels = _background(background)
    if not len(levels):
        return 0.0, 0.0, 0.0
    best, height = _best_line(power, middles, levels, log(most) + STANDS_OUT, np.array(known, float))
    return best / 2, height, float(power[best])


def _exact(u: Array, y: Array, cycles: float, most: float) -> float:
    """Newton's steps on the power of the first harmonics."""
    turn, tapered = 2 * np.pi * (u - 0.5), y * np.sin(np.pi * u)
    moments = np.array([tapered, tapered * turn, tapered * turn**2])
    for harmonics in (1, 1, HARMONICS, HARMONICS):
        wave, slope, bend = np.exp(1j * cycles * turn), 0.0, 0.0
        power = wave
        for h in range(1, max(1, min(harmonics, int(most / cycles))) + 1):
            total, first, second = (moments * power).sum(axis=1)
            slope -= h * (total.conjugate() * first).imag
            bend += h * h * (abs(first) ** 2 - (total.conjugate() * second).real)
            power = power * wave
        cycles += float(np.clip(-slope / bend, -0.3, 0.3)) if bend < 0 else 0.0
    return cycles


def _rounded(cycles: float, height: float, step: float, lengths: tuple[float, ...]) -> float:
    """A whole number of steps, or one of `lengths`, if the rows cannot tell that from what was found."""
    plain = [1 / length for length in lengths] + [1 / (step * max(round(1 / (cycles * step)), 1))]
    leeway = min(1.5 / np.sqrt(height), 0.2)
    return next((other for other in plain if abs(other - cycles) < leeway), cycles)


def find_seasons(x: Array, y: Array, rows: Array, total: float, dated: bool, given: tuple[float, ...]) -> Seasons:
    """From the `rows` that look honest. The sample stands for `total` rows. With `given` periods it only folds."""
    rows = rows[x[rows].argsort(kind="stable")]
    times = x[rows]
    start, span = float(times[0]), float(times[-1] - times[0])
    if len(rows) < 24 or not span:
        return Seasons(given, np.zeros(len(x)))
    u, gaps = (times - start) / span, (times[1:] - times[:-1]) / span
    step, gapped = ranked(gaps[gaps > SAME_TIME], 0.1), bool(gaps[gaps.argmax()] > SMEARING_GAP)
    most = min(0.45 / step, total / 2, MOST_CYCLES)
    powers, left = _cubic(u), y[rows]
    left -= _least_squares(powers, left).dot(powers)
    limit = 3 * ranked(np.abs(left), 0.9)
    left = np.minimum(np.maximum(left, -limit, out=left), limit, out=left)
    found: list[float] = [span / period for period in given]
    strongest = 0.0
    for _ in range(2 * MOST_SEASONS if most > 2 * FEWEST_CYCLES and not given else 0):
        rest = left - _sum_of(u, left, found, u, step) if found else left
        cycles, height, power = _strongest(u, rest, most, found, gapped)
        strongest = max(strongest, power)
        if not cycles or power < FAINTEST * strongest or len(found) == MOST_SEASONS:
            break
        cycles = _exact(u, _cyclic(u, rest, cycles), cycles, most)
        if abs(np.exp(2j * np.pi * cycles * u).mean()) > ONE_PHASE:
            break
        found = _joined(found, cycles) or [
            *found,
            _rounded(cycles, height, step, tuple(np.divide(CALENDAR, span)) * dated),
        ]
    if not found:
        return Seasons((), np.zeros(len(x)))
    periods = given or tuple(sorted(float(f"{span / cycles:.14g}") for cycles in found))
    return Seasons(periods, _sum_of(u, left, found, (x - start) / span, step))


def are_spikes(season: Array, noise: float) -> bool:
    """Whether a season, in the order of time, is lone rows off a flat line: a fault that recurs at a fixed step."""
    off = season - ranked(season)
    flat = ranked(np.abs(off)) < SPIKES[0] * np.std(off) + SPIKES[1] * noise
    tall = np.abs(off) > np.abs(off).max() / 2
    return bool(flat and np.abs(off).max() > 2 * noise and (tall[1:] & tall[:-1]).sum() < 0.2 * tall.sum())


def _joined(found: list[float], cycles: float) -> list[float]:
    """The frequencies, if this one is a harmonic of a few times a known period: as a week is of a day. Else none."""
    for times in range(2, LONGEST_MULTIPLE + 1):
        for known in found:
            base = known / times
            if base >= FEWEST_CYCLES and abs(cycles - base * max(round(cycles / base), 1)) < min(0.3, 0.03 * base):
                return [other for other in found if other != known or times > 4] + [base]
    return []


def _sum_of(u: Array, y: Array, found: list[float], at: Array, step: float) -> Array:
    total = np.zeros(len(at))
    rest = _cyclic(u, y, min(found))
    for cycles in sorted(found, reverse=True):
        total += _folded(u, rest, cycles, at, step)
        rest = rest - _folded(u, rest, cycles, u, step)
    return total
