"""Made-up problems whose truth is known. The truth is always the mean of the honest labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks.methods import Array

TURN = 2 * np.pi


class Problem(NamedTuple):
    rows: int
    formula: Callable[..., Array]  # of one array per input
    noise: float | Callable[[Array], Array] = 0.0  # the standard deviation of normal noise, or that from the truth
    inputs: int = 1
    places: Callable[[Generator, tuple[int, int]], Array] = Generator.random
    readings: Callable[[Generator, Array], Array] | None = None  # labels from the truth, if the noise is not normal
    terms: tuple[tuple[int, ...], ...] | None = None  # the inputs that interact; None for all of them

    def draw(self, random: Generator, rows: int) -> Array:
        return self.places(random, (rows, self.inputs))

    def truth(self, X: Array) -> Array:
        return self.formula(*X.T)

    def spread(self, truth: Array) -> Array:
        return self.noise(truth) if callable(self.noise) else np.full(len(truth), self.noise)

    def observe(self, random: Generator, truth: Array) -> Array:
        if self.readings is not None:
            return self.readings(random, truth)
        return truth + self.spread(truth) * random.normal(size=len(truth))


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _wave(x: Array) -> Array:
    return np.sin(TURN * x)


def _bump(x: Array, at: float, width: float) -> Array:
    return np.exp(-(((x - at) / width) ** 2) / 2)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _franke(a: Array, b: Array) -> Array:
    """Twice Franke's test function."""
    a, b = 9 * a, 9 * b
    hills = 1.5 * _bump(np.hypot(a - 2, b - 2), 0, 2**0.5) + _bump(np.hypot(a - 7, b - 3), 0, 2**0.5)
    slope = 1.5 * np.exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
    return hills + slope - 0.4 * _bump(np.hypot(a - 4, b - 7), 0, 0.5**0.5)


def _friedman(a: Array, b: Array, c: Array, d: Array, e: Array, *idle: Array) -> Array:
    """A fifth of Friedman's first test function."""
    return 2 * _wave(a * b / 2) + (2 * c - 1) ** 2 + 2 * d + e


def _beat(phase: Array) -> Array:
    """The P, Q, R, S and T waves of an electrocardiogram."""
    spike = 3 * _bump(phase, 0.4, 0.014) - 0.3 * _bump(phase, 0.36, 0.012) - 0.6 * _bump(phase, 0.44, 0.012)
    return 0.35 * _bump(phase, 0.2, 0.035) + spike + 0.8 * _bump(phase, 0.68, 0.055)


def _half_steps(random: Generator, truth: Array) -> Array:
    """Readings in steps of 0.5. Dither of one step keeps their mean at the truth."""
    dither = random.uniform(-0.5, 0.5, len(truth))
    return np.round(2 * truth + dither + random.normal(0, 0.2, len(truth))) / 2


# Smooth shapes with normal noise.
PLAIN = {
    "sine": Problem(2000, _wave, 0.3),
    "chirp": Problem(4000, lambda x: _wave(4 * x**2), 0.2),
    "peak": Problem(4000, lambda x: x + 2 * _bump(x, 0.6, 0.5**0.5 / 40), 0.2),
    "ramp": Problem(
        4000,
        lambda x: 2 * _logistic(20 * x - 7),
        lambda level: 0.2 - 0.16 * (level - 1) ** 2,
        places=lambda random, shape: random.beta(1.5, 4, shape),
    ),
    "waves": Problem(6000, lambda a, b: _wave(a) + np.cos(TURN * b), 0.3, 2),
    "franke": Problem(6000, _franke, 0.15, 2),
    "twist": Problem(10_000, lambda a, b, c: _wave(a * b) + (2 * c - 1) ** 2 / 2, 0.2, 3),
}

# Real structure that a robust fit is tempted to throw away: tall, steep, rare or discrete.
TEMPTING = {
    "peaks": Problem(
        4000, lambda x: 0.3 * x + 4 * _bump(x, 0.3, 0.012) + 2 * _bump(x, 0.6, 0.015) + _bump(x, 0.8, 0.006), 0.02
    ),
    "transit": Problem(4000, lambda x: np.interp(np.abs(x - 0.5), [0.025, 0.035], [-2, 0]), 0.1),
    "heartbeat": Problem(6000, lambda x: _beat(5 * x % 1), 0.04),
    "growth": Problem(2000, lambda x: 4 * np.exp(10 * x - 10), 0.02),
    "powerlaw": Problem(
        3000, lambda x: 4 / x, lambda level: 0.1 * level, places=lambda random, shape: 1000 ** random.random(shape)
    ),
    "daylight": Problem(4000, lambda x: (4 * _wave(4 * x) - 1.6).clip(0), lambda level: 0.08 * level),
    "titration": Problem(3000, lambda x: 0.35 * np.arcsinh(1000 * x - 500), 0.02),
    "rareload": Problem(
        3000,
        lambda x: 3 * x**2,
        0.1,
        places=lambda random, shape: random.random(shape) / (1 + 49 * (random.random(shape) < 0.95)),
    ),
    "binary": Problem(
        3000, lambda x: _logistic(8 * x - 4), readings=lambda random, p: 1.0 * (random.random(len(p)) < p)
    ),
    "rounded": Problem(3000, _wave, readings=_half_steps),
    "stars": Problem(
        6000,
        lambda a, b: 4 * _bump(np.hypot(a - 0.4, b - 0.6), 0, 0.05) + 2 * _bump(np.hypot(a - 0.75, b - 0.25), 0, 0.04),
        0.05,
        2,
    ),
    "channel": Problem(6000, lambda a, b: a - 2 * _bump(b, 0.5 + 0.15 * np.sin(6 * a), 0.035), 0.05, 2),
}

# Few rows, odd noise, odd layouts and many inputs.
AWKWARD = {
    "small": Problem(120, _wave, 0.2),
    "precise": Problem(3000, _wave, 0.001),
    "heavy": Problem(3000, _wave, readings=lambda random, mean: mean + random.standard_t(3, len(mean)) / 5),
    "skew": Problem(3000, _wave, readings=lambda random, mean: mean + 0.3 * (random.exponential(1, len(mean)) - 1)),
    "counts": Problem(
        4000, lambda x: 0.3 * np.exp(0.8 * _wave(x)), readings=lambda random, mean: random.poisson(4 * mean) / 4
    ),
    "step": Problem(3000, lambda x: _wave(x) / 2 + np.where(x > 0.55, 2, 0), 0.2),
    "doppler": Problem(6000, lambda x: 3 * np.sqrt(x - x**2) * _wave(1.2 / (x + 0.2)), 0.2),
    "levels": Problem(2000, _wave, 0.3, places=lambda random, shape: random.integers(30, size=shape) / 29),
    "islands": Problem(
        3000, _wave, 0.2, places=lambda random, shape: random.normal(random.choice([0.05, 0.3, 0.4, 0.9], shape), 0.03)
    ),
    "diagonal": Problem(
        4000,
        lambda a, b: _wave(a) + 8 * (a - b),
        0.15,
        2,
        places=lambda random, shape: random.normal(random.random((shape[0], 1)), 0.03, shape),
    ),
    "four": Problem(10_000, lambda a, b, c, d: b * _wave(a) + np.exp(-3 * c * d), 0.15, 4, terms=((0, 1), (2, 3))),
    "eight": Problem(10_000, _friedman, 0.2, 8, terms=((0, 1), (2,), (3,), (4,))),
}

PROBLEMS = PLAIN | TEMPTING | AWKWARD
