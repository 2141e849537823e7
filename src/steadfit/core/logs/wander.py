"""Wander: noise that is correlated in time. It is an Ornstein-Uhlenbeck process, beside the noise of single rows."""

from math import exp
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.runtime.jit import loop

LENGTHS = (0.5, 0.1)  # of its memory: the least in steps between rows, and the most in ranges, past which it is trend
STRAYS = (5.0, 3.0)  # in the residuals' own spread: a stretch that reaches the first is rejected as far as the second
PROBES = (exp(-0.3), 1.0, exp(0.3))  # the factors at which the likelihood is read, for a Newton step
STRETCH = 3  # rows, at least
GAP_NODES = np.array([0.15, 0.4, 0.8, 1.4, 2.2, 3.5, 6.0])  # in memories from the nearest row: where a gap gets nodes


@loop
def _filter(time: Array, y: Array, precision: Array, size: float, length: float, out: Array) -> float:
    """Kalman's filter, which returns the log-likelihood up to a constant; and, if `out` has room, the smoother.

    `out` gets each row's mean and variance.
    """
    mean, variance, total, gap, fade = 0.0, size, 0.0, -1.0, 0.0
    for i in range(len(y)):
        if i:
            if time[i] - time[i - 1] != gap:
                gap = time[i] - time[i - 1]
                fade = np.exp(-gap / length)
            mean, variance = fade * mean, size + fade * fade * (variance - size)
        if precision[i] > 0:
            surprise, share = y[i] - mean, 1 / (1 + variance * precision[i])
            total += np.log(share) - surprise * surprise * precision[i] * share
            mean, variance = mean + (1 - share) * surprise, variance * share
        if len(out):
            out[0, i], out[1, i] = mean, variance
    for i in range(len(y) - 2 if len(out) else -1, -1, -1):
        fade = np.exp((time[i] - time[i + 1]) / length)
        ahead = size + fade * fade * (out[1, i] - size)
        gain = out[1, i] * fade / max(ahead, 1e-300)
        out[0, i] += gain * (out[0, i + 1] - fade * out[0, i])
        out[1, i] += gain * gain * (out[1, i + 1] - ahead)
    return total / 2


class Wander(NamedTuple):
    """Times are in order."""

    size: float  # its variance
    length: float  # of its memory

    @classmethod
    def guess(cls, time: Array, residual: Array, least: float) -> "Wander":
        size = max(float(np.var(residual)), least**2)
        kept = np.clip(1 - np.mean(np.diff(residual) ** 2) / (2 * size), 0.3, 0.98)
        return cls(size, float((time[-1] - time[0]) / len(time) / -np.log(kept)))

    def likelihood(self, time: Array, residual: Array, precision: Array) -> float:
        return _filter(time, residual, precision, self.size, self.length, np.empty((0, 0)))

    def improved(self, time: Array, residual: Array, precision: Array) -> "Wander":
        """A Newton step on the marginal likelihood in the size, and one in the memory at a fixed rate of change."""
        best, span = self, float(time[-1] - time[0])
        for power in (0, 1):
            tried = [Wander(best.size * f, best.length * f**power) for f in PROBES]
            low, middle, high = (other.likelihood(time, residual, precision) for other in tried)
            step = min(max(0.15 * (high - low) / max(2 * middle - low - high, 1e-9), -1), 1)
            length = min(max(best.length * exp(power * step), LENGTHS[0] * span / len(time)), LENGTHS[1] * span)
            best = Wander(best.size * (length / best.length if power else exp(step)), length)
        return best

    def smoothed(self, time: Array, residual: Array, precision: Array) -> Array:
        """(2, rows): its mean and variance at each row."""
        out = np.empty((2, len(time)))
        _filter(time, residual, precision, self.size, self.length, out)
        return out

    def colour(self, white: float, step: float, period: float) -> float:
        """The noise's power at cycles of that period, over what it would be if all rows were independent."""
        memory = 1 / np.tanh(step / self.length / 2)  # the sum of all correlations
        power = memory / (1 + (2 * np.pi * self.length / period) ** 2)
        return max((white + self.size * power) / (white + self.size), 0.05)

    def nodes(self, time: Array) -> Array:
        """Times between which it is nearly straight: the rows', those halfway, and some in gaps and past the ends."""
        time = np.unique(time)
        wide = np.flatnonzero(np.diff(time) > max(0.5 * self.length, 3 * ranked(np.diff(time))))
        after, before = (
            time[np.append(wide, -1), None] + self.length * GAP_NODES,
            time[np.append(wide + 1, 0), None] - self.length * GAP_NODES,
        )
        after, before = (
            after[after < np.append(time[wide + 1], np.inf)[:, None]],
            before[before > np.append(time[wide], -np.inf)[:, None]],
        )
        return np.unique(np.concatenate([time, time[1:] / 2 + time[:-1] / 2, after, before]))


def strayed(score: Array) -> Array:
    """Marks the stretches that go far beyond the wander's own size. The scores are in the order of time."""
    if np.count_nonzero(np.abs(score) > STRAYS[0]) < STRETCH:
        return np.zeros(len(score), np.bool_)
    side = np.sign(score) * (np.abs(score) > STRAYS[1])
    run = np.cumsum(np.diff(side, prepend=0) != 0)
    return (np.bincount(run, np.abs(score) > STRAYS[0]) >= STRETCH)[run]
