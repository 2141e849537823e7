"""Finds periods that the calendar does not give: lines that stand far above the spectrum around them."""

from functools import lru_cache
from math import ceil, log
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.clock import DAY, WEEK, YEAR
from steadfit.core.model.labels import EXACT
from steadfit.core.runtime.jit import loop
from steadfit.core.runtime.order import select

FEWEST_CYCLES = 3.5  # over the input's range: with fewer, a trend does as well
SAME_TIME = 1e-7  # of the range: inputs that differ by less were one value before single precision rounded them
MOST_CYCLES = 16_384  # more need a longer transform in every fit
MOST_BANDS = 4 + 2 * MOST_CYCLES.bit_length()  # of the background: two of them more than double the frequency
STANDS_OUT = 9.0  # a line's height over its background, beyond the logarithm of the number of lines
ONE_PHASE = 0.8  # rows that crowd so much at one phase show how the input was rounded, and no season
SMEARING_GAP = 0.02  # of the range: such a gap smears a line over its own background, which is then measured without it
SPIKES = (0.15, 0.1)  # of a season's size and of the noise: if most of it is flatter, it may be mere spikes
HARMONICS = 6  # by which a frequency is made exact
LONGEST_MULTIPLE = 7  # of a period, sought behind a later line: up to 4 it replaces that period, else it joins it
ROUND_PERIODS = (3600.0, DAY, WEEK, YEAR)  # along dates
FEWEST_FOR_SPECTRUM = 24  # rows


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


def _least_squares(design: Array, y: Array) -> Array:
    """With a trace of ridge, since the rows may have too few places."""
    return np.linalg.solve(design @ design.T + 1e-13 * len(y) * np.eye(len(design)), design @ y)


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
                stands_out &= abs(cycles - known[j] * max(np.rint(cycles / known[j]), 1.0)) > max(3.5, known[j] / 40)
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


class Line(NamedTuple):
    period: float
    power: float
    replaces: float = 0.0  # a known period of which this is a small multiple


def _multiple(known: list[float], cycles: float) -> tuple[float, float] | None:
    """If this frequency is a harmonic of a few times a known period, as a weekend is: its base, and that one."""
    for times in range(2, LONGEST_MULTIPLE + 1):
        for other in known:
            base = other / times
            if base >= FEWEST_CYCLES and abs(cycles - base * max(round(cycles / base), 1)) < min(0.3, 0.03 * base):
                return base, other
    return None


def strongest_line(time: Array, y: Array, rows: float, dated: bool, known: list[float]) -> Line | None:
    """The strongest that is no harmonic of a `known` period. The times are in order, and stand for so many `rows`."""
    span = float(time[-1] - time[0]) if len(time) >= FEWEST_FOR_SPECTRUM else 0.0
    if not span:
        return None
    u, gaps = (time - time[0]) / span, (time[1:] - time[:-1]) / span
    step, gapped = ranked(gaps[gaps > SAME_TIME], 0.1), bool(gaps[gaps.argmax()] > SMEARING_GAP)
    if (most := min(0.45 / step, rows / 2, MOST_CYCLES)) <= 2 * FEWEST_CYCLES:
        return None
    powers, found = _cubic(u), [span / period for period in known]
    rest = y - _least_squares(powers, y).dot(powers)
    limit = 3 * ranked(np.abs(rest), 0.9)
    rest = np.minimum(np.maximum(rest, -limit, out=rest), limit, out=rest)
    cycles, height, power = _strongest(u, rest, most, found, gapped)
    if not cycles:
        return None
    cycles = _exact(u, _cyclic(u, rest, cycles), cycles, most)
    if abs(np.exp(2j * np.pi * cycles * u).mean()) > ONE_PHASE:
        return None
    if multiple := _multiple(found, cycles):
        times, period = round(multiple[1] / multiple[0]), known[found.index(multiple[1])]
        return Line(times * period, power, period * (times <= 4))
    cycles = _rounded(cycles, height, step, tuple(np.divide(ROUND_PERIODS, span)) * dated)
    return Line(float(f"{span / cycles:.14g}"), power)


def are_spikes(season: Array, noise: float) -> bool:
    """Whether a season, in the order of time, is lone rows off a flat line: a fault that recurs at a fixed step."""
    off = season - ranked(season)
    flat = ranked(np.abs(off)) < SPIKES[0] * np.std(off) + SPIKES[1] * noise
    tall = np.abs(off) > np.abs(off).max() / 2
    return bool(flat and np.abs(off).max() > 2 * noise and (tall[1:] & tall[:-1]).sum() < 0.2 * tall.sum())
