"""Fits every rung of a ladder beneath the peaks, by turns finding them and fitting the other points."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.baseline.ladder import Ladder
from steadfit.core.jit import vector_kernel

EVEN_TURNS = 2  # first, with both sides alike, so that wild points below do not draw the fit down to them
# Then per turn, how many times higher than the dips a peak must stand. Starting low lets a stiff fit sink under bands.
RATIOS = (1.0, 1.25, 1.5, 1.75, 2.0, 2.25, 2.5)
SINKS = 0.02  # rungs of less bandwidth use the last ratio throughout: they would sink into the baseline's own waves
SIGNIFICANT = 3.6  # in standard errors: less masks noise, and more leaves shallow peaks in the fit
DOUBT = 0.15  # a peak within this share of the threshold is masked in part, so that the fit is continuous
EDGE = 0.4  # of the threshold, where a peak found by averaging ends
LONGEST = 4.0  # the widest average, in bandwidths
WING = 0.7  # how far a peak's wings reach, in its own widths: more suits Lorentzians, and less suits crowds
WING_DOUBT = 10.0  # how many times less a wing weighs at the peak's foot
WILD_DIP = 4.0  # in typical dips, where a point below the fit has half its weight
FAR_LABEL = 5.0  # in spreads, where a label starts with half its weight
MASKED = 1e-4  # the weight left to a peak, which keeps the equations solvable
HALF_NORMAL = 0.8  # the mean size of a standard normal variable


@vector_kernel
def _typical_dip(score: Array) -> float:
    """The standard deviation that the negative scores suggest, with the far ones drawn in; at least 1."""
    size = np.inf
    for _ in range(4):
        total, count = 0.0, 1e-9
        for value in score:
            total += min(max(-value, 0.0), 2 * size)
            count += value < 0
        size = total / count
    return max(size / HALF_NORMAL, 1.0)


@vector_kernel
def _window_sums(values: Array, half: int, running: Array, out: Array) -> None:
    """The sum over the `half` points on either side of each point and itself. `running` has one more entry."""
    count, total = len(values), 0.0
    running[0] = 0.0
    for i in range(count):
        total += values[i]
        running[i + 1] = total
    for i in range(count):
        out[i] = running[np.uint64(min(i + half + 1, count))] - running[np.uint64(max(i - half, 0))]


@vector_kernel
def _mask_runs(z: Array, threshold: float, edge: float, kept: Array, wings: Array) -> None:
    """Masks each run of positive `z` that reaches the threshold, and marks its wings."""
    count, start, top = len(z), 0, 0.0
    for stop in range(count + 1):
        if stop < count and z[stop] > 0:
            top = max(top, z[stop])
            continue
        if top > (1 - DOUBT) * threshold:
            share, low, high = min((top / threshold - 1 + DOUBT) / (2 * DOUBT), 1.0), start, stop
            while z[low] < edge * min(top, threshold):
                low += 1
            while z[high - 1] < edge * min(top, threshold):
                high -= 1
            for i in range(low, high):
                kept[i] *= 1 - share
            reach = WING * (high - low)
            for away in range(1, int(reach) + 1):
                doubt = share * WING_DOUBT * (1 - away / reach) ** 2
                if low - away >= 0:
                    wings[low - away] += doubt
                if high + away <= count:
                    wings[high + away - 1] += doubt
        start, top = stop + 1, 0.0


@vector_kernel
def _weigh(scores: Array, variances: Array, longest: Array, ratios: Array, weights: Array) -> None:
    """Per rung, looks for peaks in averages of 1, 3, 9, ... points, each time among those that are left.

    `scores` are residuals, and `variances` those of the fit, in units of the noise.
    """
    count = scores.shape[1]
    kept, wings, pull, z, mass = np.empty(count), np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    running = np.empty(count + 1)
    for rung in range(len(scores)):
        score, dip = scores[rung], _typical_dip(scores[rung])
        for i in range(count):
            kept[i], wings[i] = 1 / (1 + (min(score[i], 0.0) / (WILD_DIP * dip)) ** 4), 0.0
            weights[rung, i] = kept[i] * MASKED / (1 + max(score[i], 0.0) / dip)
        window = 1
        while window <= longest[rung]:
            for i in range(count):
                pull[i] = kept[i] * score[i]
            _window_sums(pull, window // 2, running, z)
            _window_sums(kept, window // 2, running, mass)
            below, total, spare = 0.0, 1e-9, 0.5 if window > 1 else 1e-9
            for i in range(count):
                z[i] /= np.sqrt(mass[i] + mass[i] ** 2 * max(variances[rung, i], 0.0) + spare)
                below += kept[i] * max(-z[i], 0.0)
                total += kept[i] * (z[i] < 0)
            threshold = max(SIGNIFICANT, ratios[rung] * below / total / HALF_NORMAL)
            _mask_runs(z, threshold, EDGE if window > 1 else 0.0, kept, wings)
            window *= 3
        for i in range(count):
            weights[rung, i] = max(weights[rung, i], kept[i] / (1 + wings[i]))


@vector_kernel
def _weigh_evenly(scores: Array, weights: Array) -> None:
    for rung in range(len(scores)):
        size = WILD_DIP * _typical_dip(scores[rung])
        for i in range(scores.shape[1]):
            weights[rung, i] = 1 / (1 + (scores[rung, i] / size) ** 2)


class Fits(NamedTuple):
    """All but `coef` are (rungs, points)."""

    coef: Array
    scores: Array  # residuals in units of the noise
    weights: Array  # from 0 to 1


def fits_beneath(ladder: Ladder, y: Array, noise: Array) -> Fits:
    labels = np.tile(y, (len(ladder.bandwidths), 1))
    precision = noise**-2 / np.mean(noise**-2)
    longest = np.maximum(np.minimum(LONGEST * ladder.bandwidths, 0.25) * len(y), 1.0)
    weights = 1 / (1 + (labels / FAR_LABEL) ** 2)
    for turn in range(-EVEN_TURNS, len(RATIOS) + 1):
        coef, values, variances = ladder.solve(labels, weights * precision)
        scores = (y - values) / noise
        if turn < 0:
            _weigh_evenly(scores, weights)
        elif turn < len(RATIOS):
            ratios = np.where(ladder.bandwidths > SINKS, RATIOS[turn], RATIOS[-1])
            _weigh(scores, variances * precision, longest, ratios, weights)
    return Fits(coef, scores, weights)
