"""Finds the cycles along one input: lines that stand far above the spectrum around them. The comparison judges them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft

from steadfit.core.arrays import Array, ranked
from steadfit.core.robust.labels import EXACT

MOST_SEASONS = 3
FEWEST_CYCLES = 3.5  # over the input's range: with fewer, a trend does as well
SAME_TIME = 1e-7  # of the range: inputs that differ by less were one value before single precision rounded them
MOST_CYCLES = 16_384  # more need a longer transform in every fit
STANDS_OUT = 9.0  # a line's height over its background, beyond the logarithm of the number of lines
FAINTEST = 0.003  # of the strongest line's power: a weaker one is likelier a change in that season than another
ONE_PHASE = 0.8  # rows that crowd so much at one phase show how the input was rounded, and no season
WIDE_GAP = 0.02  # of the range: such a gap smears a line over its own background, which is then measured without it
SPIKES = (0.15, 0.1)  # of a season's size and of the noise: if most of it is flatter, it may be mere spikes
HARMONICS = 6  # by which a frequency is made exact
LONGEST_MULTIPLE = 7  # of a period, sought behind a later line: up to 4 it replaces that period, else it joins it
CALENDAR = (3600.0, 86_400.0, 604_800.0, 365.2425 * 86_400)


class Seasons(NamedTuple):
    periods: tuple[float, ...]
    guess: Array  # their sum at each row, roughly


def _binned(cell: Array, values: Array, cells: int) -> tuple[Array, Array]:
    """The middles of the cells that have rows, and their means."""
    rows = np.bincount(cell, None, cells)
    return np.flatnonzero(rows) + 0.5, np.bincount(cell, values, cells)[rows > 0] / rows[rows > 0]


def _wave(u: Array, y: Array, cycles: float) -> Array:
    """The wave near that frequency, as fitted beside a cubic."""
    wave = np.column_stack([np.sin(2 * np.pi * cycles * u), np.cos(2 * np.pi * cycles * u)])
    design = np.column_stack([wave, wave * (u - 0.5)[:, None], np.vander(2 * u - 1, 4)])
    return design[:, :4] @ np.linalg.lstsq(design.T @ design, y @ design)[0][:4]


def _detrended(u: Array, y: Array, cycles: float) -> Array:
    """Less its means over each cycle, or over enough cycles to hold some rows."""
    cells = cycles / np.ceil(10 * cycles / len(u))
    return y - np.interp(u * cells, *_binned((u * cells).astype(np.int64), y, int(cells) + 1))


def _cyclic(u: Array, y: Array, cycles: float) -> Array:
    """Detrended; but a cycle that a gap cuts short has a mean, which is no trend."""
    wave = _wave(u, y, cycles)
    return wave + _detrended(u, y - wave, cycles)


def _folded(u: Array, y: Array, cycles: float, at: Array, step: float) -> Array:
    """The mean of `y` at each phase of `at`."""
    bins = int(np.clip(min(len(u) / 4, np.rint(1 / (cycles * step))), 2, 1000))
    shift = 0.5 - u[0] * cycles * bins % 1  # rows on a lattice then lie in the middles of bins
    middles, means = _binned(((u * cycles * bins + shift) % bins).astype(np.int64), y, bins)
    return np.interp(at * cycles * bins + shift, middles, means - means.mean(), period=bins)


def _spectrum(u: Array, y: Array, most: float) -> Array:
    """Two entries to a cycle. It has a floor, since rounding errors have lines too."""
    size = fft.next_fast_len(int(4 * most), real=True)
    grid, slow = np.linspace(0, 1, size // 2 + 1), y - _detrended(u, y, len(u))
    # Were the slow part known only at the rows, any pattern in their places would echo it as a line.
    even = np.bincount(np.rint(u * (size // 2)).astype(np.int64), y - slow)
    even += np.interp(grid, u, slow) * len(u) / len(grid)
    return np.abs(fft.rfft(even * np.sin(np.pi * grid) ** 2, size)[: int(2 * most)]) ** 2 + len(u) * EXACT**2


def _strongest(u: Array, y: Array, most: float, known: list[float]) -> tuple[float, float, float]:
    """The strongest line that stands out: its cycles over the range, height over its background, and power; or 0."""
    power = background = _spectrum(u, y, most)
    if np.diff(u).max() > WIDE_GAP:
        peak = int(2 * FEWEST_CYCLES) + power[int(2 * FEWEST_CYCLES) :].argmax()
        background = _spectrum(u, y - _wave(u, y, peak / 2), most)
        power = np.where(np.abs(np.arange(len(power)) - peak) <= 1, power, background)
    edges = [2]
    while edges[-1] < len(power) - 16:
        edges.append(max(edges[-1] + 16, int(1.6 * edges[-1])))
    edges[-1] = len(power)
    levels = [np.log(ranked(background[a:b])) for a, b in pairwise(edges)]
    if not levels:
        return 0.0, 0.0, 0.0
    cycles, middles = np.arange(len(power)) / 2, (np.array(edges[1:]) + edges[:-1]) / 4
    height = np.log(2) * power / np.exp(np.interp(cycles, middles, levels))
    lines = np.flatnonzero((height > (np.log(most) + STANDS_OUT) * (1 + (cycles < 9))) & (cycles >= FEWEST_CYCLES))
    for frequency in known:  # what is left beside a known season's harmonics is a change in its size
        lines = lines[
            np.abs(cycles[lines] - frequency * np.maximum(np.rint(cycles[lines] / frequency), 1))
            > max(3.5, frequency / 100)
        ]
    lines = lines[power[lines] >= power[lines - 1]]
    best = lines[power[lines].argmax()] if len(lines) else 0
    return float(cycles[best]), float(height[best]), float(power[best])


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
    rows = rows[np.argsort(x[rows], kind="stable")]
    start, span = x[rows[0]], x[rows[-1]] - x[rows[0]]
    if len(rows) < 24 or not span:
        return Seasons(given, np.zeros(len(x)))
    u, everywhere, gaps = (x[rows] - start) / span, (x - start) / span, np.diff(x[rows]) / span
    step = ranked(gaps[gaps > SAME_TIME], 0.1)
    most = min(0.45 / step, total / 2, MOST_CYCLES)
    powers = np.vander(2 * u - 1, 4)
    left = y[rows] - powers @ np.linalg.lstsq(powers.T @ powers, y[rows] @ powers)[0]
    limit = 3 * ranked(np.abs(left), 0.9)
    left = np.clip(left, -limit, limit)
    found: list[float] = [span / period for period in given]
    strongest = 0.0
    for _ in range(2 * MOST_SEASONS if most > 2 * FEWEST_CYCLES and not given else 0):
        rest = left - _sum_of(u, left, found, u, step)
        cycles, height, power = _strongest(u, rest, most, found)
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
    periods = given or tuple(sorted(float(f"{span / cycles:.14g}") for cycles in found))
    return Seasons(periods, _sum_of(u, left, found, everywhere, step))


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
    rest = _cyclic(u, y, min(found)) if found else y
    for cycles in sorted(found, reverse=True):
        total += _folded(u, rest, cycles, at, step)
        rest = rest - _folded(u, rest, cycles, u, step)
    return total
