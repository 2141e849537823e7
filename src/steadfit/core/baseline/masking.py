"""Fits each candidate baseline beneath the peaks: it alternates between masking peaks and fitting the other points."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.baseline.candidates import BandwidthGrid, Designs, solve_candidate
from steadfit.core.runtime.jit import formula, loop, uint
from steadfit.core.spline.algebra.banded import cubic_forms, times

EVEN_TURNS = 2  # first iterations with symmetric weights, so that outliers below do not draw the fit down
# A peak's threshold in each later iteration, in typical dips. Starting low lets a stiff fit sink under broad peaks.
RATIOS = (1.0, 1.25, 1.5, 1.75, 2.0, 2.25, 2.5)
SINKS = 0.02  # narrower bandwidths use the last ratio throughout, or they would sink into the baseline's own waves
SIGNIFICANT = 3.6  # in standard errors: less masks noise, and more leaves shallow peaks in the fit
DOUBT = 0.15  # a peak within this share of the threshold is masked in part, so that the fit is continuous
EDGE = 0.4  # a peak found by a moving average ends where that falls to this share of the threshold
LONGEST = 4.0  # the widest average, in bandwidths
WING = 0.7  # how far a peak's wings reach, in its own widths: more suits Lorentzians, and less suits crowds
WING_DOUBT = 10.0  # a wing's weight is divided by one more than this at the peak's foot
WILD_DIP = 4.0  # in typical dips, where a point below the fit has half its weight
FAR_LABEL = 5.0  # in spreads, where a label starts with half its weight
MASKED = 1e-4  # the weight left to a peak, which keeps the equations solvable
HALF_NORMAL = 0.8  # the mean size of a standard normal variable


class Fits(NamedTuple):
    """All but `coef` are (candidates, points)."""

    coef: Array
    scores: Array  # residuals in units of the noise
    weights: Array  # from 0 to 1


class Room(NamedTuple):
    """Scratch space."""

    lines: Array  # (4, points)
    running: Array  # two running sums, which start with a margin of zeros
    bands: Array  # as `solve_candidate` takes them, with its `sums`
    sums: Array


@formula
def _typical_dip(score: Array) -> float:
    """A Winsorised estimate of the standard deviation from the negative scores alone; at least 1."""
    size = np.inf
    for _ in range(4):
        total, count = 0.0, 1e-9
        for i in range(len(score)):
            total += min(max(-score[i], 0.0), 2 * size)
            count += 1.0 if score[i] < 0 else 0.0
        size = total / count
    return max(size / HALF_NORMAL, 1.0)


@formula
def _run_up(kept: Array, score: Array, pulls: Array, masses: Array) -> None:
    """Running sums of the kept scores and of their weights. They stay level in a margin at each end."""
    margin, pull, mass = (len(pulls) - len(kept) - 1) // 2, 0.0, 0.0
    for i in range(len(kept)):
        pull, mass = pull + kept[i] * score[i], mass + kept[i]
        pulls[uint(margin + 1 + i)], masses[uint(margin + 1 + i)] = pull, mass
    for i in range(margin + 1 + len(kept), len(pulls)):
        pulls[uint(i)], masses[uint(i)] = pull, mass


@formula
def _averages(pulls: Array, masses: Array, half: int, variance: Array, kept: Array, z: Array) -> float:
    """Each point's average with `half` on either side, in standard errors. Returns the mean size of those below 0."""
    margin, spare = (len(pulls) - len(kept) - 1) // 2, 0.5 if half else 1e-9
    below, total = 0.0, 1e-9
    for i in range(len(kept)):
        start, stop = uint(margin - half + i), uint(margin + half + 1 + i)
        mass = masses[stop] - masses[start]
        z[i] = own = (pulls[stop] - pulls[start]) / np.sqrt(mass + mass * mass * max(variance[i], 0.0) + spare)
        below, total = below + kept[i] * max(-own, 0.0), total + kept[i] * (1.0 if own < 0 else 0.0)
    return below / total


@formula
def _mask_runs(z: Array, threshold: float, edge: float, kept: Array, wings: Array) -> bool:
    """Masks each run of positive `z` that reaches the threshold, and marks its wings. Returns whether there was one."""
    count, stop, least, found = len(z), 0, (1 - DOUBT) * threshold, False
    while stop < count:
        if not z[uint(stop)] > least:
            stop += 1
            continue
        low, top, found = stop, 0.0, True
        while low and z[uint(low - 1)] > 0:
            low -= 1
        while stop < count and z[uint(stop)] > 0:
            top, stop = max(top, z[uint(stop)]), stop + 1
        share, high = min((top / threshold - 1 + DOUBT) / (2 * DOUBT), 1.0), stop
        while z[uint(low)] < edge * min(top, threshold):
            low += 1
        while z[uint(high - 1)] < edge * min(top, threshold):
            high -= 1
        for i in range(low, high):
            kept[uint(i)] *= 1 - share
        reach, per_reach = int(WING * (high - low)), 1 / (WING * (high - low))
        for i in range(max(low - reach, 0), low):
            wings[uint(i)] += share * WING_DOUBT * (1 - (low - i) * per_reach) ** 2
        for i in range(high, min(high + reach, count)):
            wings[uint(i)] += share * WING_DOUBT * (1 - (i + 1 - high) * per_reach) ** 2
    return found


@formula
def _weigh(score: Array, variance: Array, dip: float, longest: float, ratio: float, room: Room, weight: Array) -> None:
    """Looks for peaks in averages of 1, 3, 9, ... points, each time among those that are left.

    `score` holds residuals, and `variance` is that of the fit, in units of the noise.
    """
    kept, wings, z, pulls, masses = room.lines[0], room.lines[1], room.lines[2], room.running[0], room.running[1]
    for i in range(len(score)):
        wild = (min(score[i], 0.0) * (1 / (WILD_DIP * dip))) ** 2
        kept[i], wings[i] = 1 / (1 + wild * wild), 0.0
        weight[i] = kept[i] * MASKED * dip / (dip + max(score[i], 0.0))
    window, changed = 1, True
    while window <= longest:
        if changed:
            _run_up(kept, score, pulls, masses)
        dips = _averages(pulls, masses, window // 2, variance, kept, z) / HALF_NORMAL
        changed = _mask_runs(z, max(SIGNIFICANT, ratio * dips), EDGE if window > 1 else 0.0, kept, wings)
        window *= 3
    for i in range(len(score)):
        weight[i] = max(weight[i], kept[i] / (1 + wings[i]))


@loop
def _sink(
    designs: Designs,
    bandwidths: Array,
    longest: Array,
    y: Array,
    noise: Array,
    precision: Array,
    room: Room,
    fits: Fits,
) -> None:
    """Fits the candidates one after another, so that each one's design stays in the processor's cache."""
    for k in range(len(bandwidths)):
        score, weight, line, start = fits.scores[k], fits.weights[k], room.lines[3], designs.starts[k]
        for i in range(len(y)):
            weight[i] = 1 / (1 + (y[i] * (1 / FAR_LABEL)) ** 2)
        for turn in range(-EVEN_TURNS, len(RATIOS) + 1):
            for i in range(len(y)):
                line[i] = weight[i] * precision[i]
            solve_candidate(designs, k, y, line, room.bands, room.sums, fits.coef)
            times(designs.column[k], designs.value[k], fits.coef[start:], score)
            for i in range(len(y)):
                score[i] = (y[i] - score[i]) / noise[i]
            dip = _typical_dip(score)
            if turn < 0:
                for i in range(len(y)):
                    weight[i] = 1 / (1 + (score[i] * (1 / (WILD_DIP * dip))) ** 2)
            elif turn < len(RATIOS):
                cubic_forms(designs.column[k], designs.value[k], room.bands[1][start:], line)
                for i in range(len(y)):
                    line[i] *= precision[i]
                _weigh(score, line, dip, longest[k], RATIOS[turn if bandwidths[k] > SINKS else -1], room, weight)


def fits_beneath(grid: BandwidthGrid, y: Array, noise: Array) -> Fits:
    (size, width), shape = grid.designs.penalty.shape, (len(grid.bandwidths), len(y))
    longest = np.maximum(np.minimum(LONGEST * grid.bandwidths, 0.25) * len(y), 1.0)
    running = np.zeros((2, len(y) + 1 + 2 * int(longest.max() / 2)))
    room = Room(np.empty((4, len(y))), running, np.empty((2, size, width)), np.empty((size, 2)))
    fits = Fits(np.empty(size), np.empty(shape), np.empty(shape))
    _sink(grid.designs, grid.bandwidths, longest, y, noise, noise**-2 / np.mean(noise**-2), room, fits)
    return fits
