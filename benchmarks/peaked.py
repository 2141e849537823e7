"""Made-up spectra and light curves whose baselines are known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from steadfit.core.arrays import Array

SPECTRA = (
    *("sharp", "Lorentzian", "crowded", "broad", "tailing", "weak", "counts", "filtered", "short", "spiky", "wavy"),
    "bands",
)
TRANSITS = (
    *("quiet star", "spotted star", "fast rotator", "shallow", "eclipses", "flares", "red noise", "long cadence"),
    "many turns",
)


class Case(NamedTuple):
    x: Array
    y: Array
    truth: Array
    signal: Array  # the size of the peaks or dips
    peaks: str


def _between(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _wander(rng: Generator, rows: int, width: float) -> Array:
    """Smooth noise of variance 1, correlated over `width` rows."""
    return gaussian_filter1d(rng.normal(size=rows), width, mode="wrap") * np.sqrt(2 * np.sqrt(np.pi) * width)


def _background(rng: Generator, x: Array) -> Array:
    shapes = (
        x * rng.normal(),
        np.polynomial.chebyshev.chebval(2 * x - 1, rng.normal(size=4) / [1, 2, 4, 8]),
        np.exp(-x / rng.uniform(0.15, 0.8)),
        np.exp(-0.5 * ((x - rng.random()) / rng.uniform(0.2, 0.5)) ** 2),
        0.4 * np.sin(rng.uniform(3, 9) * x + rng.uniform(0, 7)) + x * rng.normal(0, 0.5),
        1 / (1 + np.exp((x - rng.uniform(0.3, 0.7)) / rng.uniform(0.08, 0.2))),
    )
    return shapes[rng.integers(len(shapes))]


def spectrum(kind: str, rng: Generator) -> Case:
    rows = int(_between(rng, 100, 300) if kind == "short" else _between(rng, 600, 4000))
    x, signal = np.linspace(0, 1, rows), np.zeros(rows)
    count, width = {
        "crowded": (rng.integers(25, 70), _between(rng, 0.002, 0.006)),
        "broad": (rng.integers(1, 6), _between(rng, 0.025, 0.06)),
        "bands": (rng.integers(3, 9), _between(rng, 0.025, 0.06)),
        "short": (rng.integers(1, 6), _between(rng, 0.008, 0.025)),
    }.get(kind, (rng.integers(3, 16), _between(rng, 0.002, 0.012)))
    lorentzian = {"Lorentzian": 1.0, "sharp": 0.0, "tailing": 0.0}.get(kind, rng.choice([0, rng.random()]))
    for _ in range(count):
        u = (x - rng.uniform(*((-0.05, 0.85) if kind == "bands" else (0.04, 0.96)))) / (width * _between(rng, 0.6, 1.6))
        shape = lorentzian / (1 + u**2 / 1.4) + (1 - lorentzian) * np.exp(-0.5 * u**2)
        if kind == "tailing":
            shape = np.exp(-np.logaddexp(0, -3 * u) - np.logaddexp(0, u / 2)) * 2.5
        signal += _between(rng, 0.15, 1) * shape
    truth = _background(rng, x) * (_between(rng, 0.03, 0.5) if kind == "bands" else _between(rng, 0.2, 4))
    if kind == "wavy":
        truth += _between(rng, 0.03, 0.2) * np.sin(rng.uniform(15, 40) * x + rng.uniform(0, 7))
    size = _between(rng, *{"weak": (0.1, 0.4), "bands": (0.0003, 0.02)}.get(kind, (0.001, 0.05)))
    y = truth + signal + size * (_wander(rng, rows, rng.uniform(1, 3)) if kind == "filtered" else rng.normal(size=rows))
    if kind == "counts":
        exposure = _between(rng, 50, 20_000)
        truth += 0.05 - truth.min()
        y = rng.poisson(exposure * (truth + signal)) / exposure
    if kind == "spiky":
        y += (rng.random(rows) < 0.02) * rng.normal(0, 3, rows)
    return Case(400 + 1600 * x, y, truth, signal, "above")


def light_curve(kind: str, rng: Generator) -> Case:
    days, step = (80, 1 / 48) if kind in ("long cadence", "many turns") else (27, rng.choice([1 / 144, 1 / 288]))
    time = np.arange(0, days, step)
    rows, noise = len(time), _between(rng, 1e-4, 1e-3)
    turn = _between(rng, 0.8, 2.5) if kind in ("fast rotator", "many turns") else _between(rng, 3, 20)
    swing = _between(rng, 0.1, 1) if kind == "quiet star" else _between(rng, 1, 100)
    truth = np.ones(rows)
    for harmonic, share in ((1, 1.0), (2, rng.uniform(0, 0.5))):
        size = 1 + 0.4 * _wander(rng, rows, 1.5 * turn / step)
        truth += noise * swing * share * size * np.sin(2 * np.pi * harmonic * time / turn + rng.uniform(0, 7))
    depth = noise * _between(rng, *{"shallow": (0.7, 2), "eclipses": (30, 200)}.get(kind, (2, 15)))
    period, length = _between(rng, 2, 10), _between(rng, 0.08, 0.25)
    u = np.abs((time - rng.uniform(0, period)) % period - period / 2) / (length / 2)
    signal = depth * np.clip((1 - u) / (1 if kind == "eclipses" else 0.2), 0, 1) * (1 - 0.2 * np.minimum(u, 1) ** 2)
    y = truth - signal + noise * rng.normal(size=rows)
    if kind == "red noise":
        y += noise * rng.uniform(0.2, 0.6) * _wander(rng, rows, rng.uniform(1, 3))
    for start in rng.uniform(0, days, 12 * (kind == "flares")):
        y += noise * _between(rng, 5, 100) * (time > start) * np.exp(-np.abs(time - start) / _between(rng, 0.005, 0.04))
    seen = np.abs(time - days * rng.uniform(0.4, 0.6)) > rng.uniform(0, 1.5)
    return Case(time[seen], y[seen], truth[seen], signal[seen], "below")


def cases(kind: str, count: int, seed: int) -> Iterator[Case]:
    for number in range(count):
        rng = np.random.default_rng([seed, (SPECTRA + TRANSITS).index(kind), number])
        yield spectrum(kind, rng) if kind in SPECTRA else light_curve(kind, rng)


def row_weights(case: Case) -> Array:
    """Half is spread over all rows. Half follows the signal, whose size is read against the baseline there."""
    return 0.5 / len(case.x) + 0.5 * case.signal / case.signal.sum()


def error(case: Case, found: Array) -> float:
    return float(np.sqrt(row_weights(case) @ (found - case.truth) ** 2))
