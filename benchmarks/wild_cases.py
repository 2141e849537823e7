"""An endless supply of random problems. A seed draws a design, a shape, a noise and up to two faults."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import linalg, sparse
from scipy.interpolate import BSpline
from scipy.spatial.distance import cdist

from benchmarks.methods import Array
from benchmarks.problems import rms

DESIGNS = ("uniform", "grid", "skewed", "gaps", "levels")
SHAPES = ("smooth", "sigmoid", "peak", "cycle", "kink", "growth", "jump", "ceiling", "floor")
NOISES = ("normal", "heavy", "skewed", "fanning", "relative", "rounded", "counts", "zeros")
FAULTS = ("junk", "spikes", "code", "block", "stuck", "outage", "gain", "caps", "mound")
# A second family, which differs from the first in every part but the designs and the faults.
OTHER_SHAPES = ("line", "saturating", "logarithm", "pulse", "damped", "chirp", "two_peaks", "stairs", "terrain")
OTHER_NOISES = ("normal", "lognormal", "yes_or_no", "shares", "overdispersed", "laplace", "uniform")


@dataclass(frozen=True)
class Case:
    tags: dict[str, Any]
    X: Array
    y: Array
    bad: Array  # marks the rows that a fault changed
    truth: Array  # at the rows
    noise: float  # the root mean square of the honest noise


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _design(name: str, rng: Generator, n: int, d: int) -> Array:
    X = rng.random((n, d))
    if name == "grid":
        X[:, 0] = np.linspace(0, 1, n)
    elif name == "skewed":
        X = rng.beta(rng.uniform(1, 2), rng.uniform(3, 6), (n, d))
    elif name == "gaps":
        stretches = rng.integers(2, 9)
        X[:, 0] = (rng.integers(0, stretches, n) + rng.uniform(0.55, 0.9) * X[:, 0]) / stretches
    elif name == "levels":
        levels = rng.integers(25, 80)
        X = np.floor(X * levels) / levels
    return (X - X.min(axis=0)) / np.ptp(X, axis=0)


def _shape(name: str, rng: Generator, u: Array, d: int) -> Array:
    """Of `u` in [0, 1]. Every feature is drawn by enough rows to be believed."""
    places = len(np.unique(u)) if d == 1 else 40
    centre, sign = np.quantile(u, rng.uniform(0.3, 0.7)), rng.choice([-1, 1])
    narrowest = max(0.006, 6 / places) if d == 1 else 0.06
    orders = range(1, rng.integers(3, 7 if d == 1 else 5))
    wave = sum(rng.normal() / k * np.cos(np.pi * k * u + rng.uniform(0, 6.3)) for k in orders)
    wave = (wave - wave.min()) / np.ptp(wave)
    if name == "sigmoid":
        return sign / (1 + np.exp((centre - u) / _log_uniform(rng, narrowest / 2, 0.15)))
    if name == "peak":
        return 0.3 * wave + sign * np.exp(
            -0.5 * ((u - centre) / _log_uniform(rng, narrowest, max(narrowest, 0.1))) ** 2
        )
    if name == "cycle":
        phase = 2 * np.pi * u * _log_uniform(rng, 1.5, max(2, min(places / 12, 100 if d == 1 else 2)))
        return rng.uniform(0, 3) * wave + np.sin(phase) + rng.uniform(0, 0.4) * np.sin(2 * phase + 1)
    if name == "kink":
        return 0.2 * wave + sign * 2 * np.abs(u - centre)
    if name == "growth":
        return np.exp(sign * rng.uniform(2, 7) * u)
    if name == "jump":
        return wave + sign * rng.uniform(0.4, 1.5) * (u > centre)
    if name == "ceiling":
        return np.minimum(u, centre) ** rng.uniform(1, 3)
    if name == "floor":
        return np.maximum(wave - np.quantile(wave, rng.uniform(0.2, 0.6)), 0)
    return wave


def _observe(name: str, rng: Generator, truth: Array, u: Array, sd: float, flat: Array) -> tuple[Array, Array]:
    """The labels, and the standard deviation of each. `truth` runs from 0 to 1, and stays their mean."""
    n, z, scale = len(truth), rng.normal(size=len(truth)), np.full(len(truth), sd)
    if name == "counts":
        top = _log_uniform(rng, 4, 300)
        return rng.poisson(top * truth) / top, np.sqrt(truth / top)
    if name == "zeros":
        wet = rng.uniform(0.3, 0.8)
        return truth * (rng.random(n) < wet) * rng.gamma(1.5, 1 / 1.5, n) / wet, truth * np.sqrt(5 / 3 / wet - 1)
    if name == "rounded":
        step = sd * rng.uniform(1, 3)
        return step * np.round((truth + sd * z) / step + rng.uniform(-0.5, 0.5, n)), np.hypot(scale, step / 6**0.5)
    if name == "heavy":
        z = rng.standard_t(4, n) / 2**0.5
    elif name == "skewed":
        z = rng.choice([-1, 1]) * (rng.gamma(2, 1, n) - 2) / 2**0.5
    elif name == "fanning":
        scale = sd * np.exp(rng.choice([-2.5, 2.5]) * (u - 0.5))
    elif name == "relative":
        scale = sd * (0.05 + 2 * truth)
    scale = np.where(flat, 0, scale)
    return truth + scale * z, scale


def _plant(name: str, rng: Generator, X: Array, y: Array, truth: Array, sd: Array) -> Array:
    y, n, sign = y.copy(), len(y), rng.choice([-1, 1])
    loud = float(np.quantile(sd, 0.9))
    inner = np.flatnonzero(np.abs(X[:, 0].argsort().argsort() / n - 0.5) < 0.35)
    distance = np.linalg.norm(X[:, :2] - X[rng.choice(inner), :2], axis=1)

    def anywhere(low: float, high: float) -> Array:
        return rng.random(n) < rng.uniform(low, high)

    def together(low: float, high: float) -> Array:
        return distance <= np.quantile(distance, rng.uniform(low, high))

    if name == "junk":
        rows = anywhere(0.02, 0.2)
        y[rows] = rng.uniform(-1 - 15 * loud, 2 + 15 * loud, rows.sum())
    elif name == "spikes":
        rows = anywhere(0.01, 0.15)
        y[rows] += sign * (8 * loud + rng.exponential(0.5, rows.sum()))
    elif name == "code":
        y[together(0.01, 0.08) | anywhere(0, 0.08)] = -99
    elif name == "block":
        y[together(0.02, 0.1)] += sign * (rng.uniform(0.6, 3) + 10 * loud)
    elif name == "stuck":
        rows = together(0.03, 0.12)
        y[rows] = (0.9 if truth[rows].mean() < 0.5 else 0.1) + rng.uniform(-0.05, 0.05)
    elif name == "outage":
        rows = together(0.05, 0.25) & anywhere(0.4, 0.75)
        y[rows] = -0.2 - 8 * loud + 0.2 * loud * rng.normal(size=rows.sum())
    elif name == "gain":
        y[anywhere(0.05, 0.2)] *= rng.choice([0.3, 3, 10])
    elif name == "caps":  # a machine that is held at a few set points
        for level in rng.uniform(0.15, 0.7, rng.integers(1, 5)):
            rows = anywhere(0.02, 0.07) & (truth > level + 3 * sd)
            y[rows] = level + 0.1 * loud * rng.normal(size=rows.sum())
    elif name == "mound":  # a smooth bump that outnumbers the honest rows left under it
        near = together(0.04, 0.15)
        rows = near & anywhere(0.55, 0.7)
        height = sign * (rng.uniform(0.5, 3) + 15 * loud)
        y[rows] += height * np.cos(np.pi / 2 * distance[rows] / (distance[near].max() + 1e-9)) ** 2
    return y


def case(seed: int) -> Case:
    """A change in the order of the draws would give every seed another case."""
    rng = np.random.default_rng([7, seed])
    d = int(rng.choice([1, 1, 1, 1, 1, 1, 1, 2, 2, 4]))
    n = int(_log_uniform(rng, 200 if d == 1 else 1500, 30_000 if d == 1 else 10_000))
    design, shape, noise = (str(rng.choice(names)) for names in (DESIGNS, SHAPES, NOISES))
    if d > 1 and shape == "jump":
        shape = "sigmoid"
    X = _design(design, rng, n, d)
    u = X[:, 0] if d == 1 else X[:, :2] @ rng.dirichlet([1, 1])
    truth = _shape(shape, rng, u, d)
    flat = (
        truth == (truth.max() if shape == "ceiling" else 0)
        if shape in ("ceiling", "floor") and d < 4
        else np.zeros(n, bool)
    )
    if d == 4:
        truth = truth / np.ptp(truth) + 0.5 * _shape("smooth", rng, X[:, 2], d)
    truth = (truth - truth.min()) / np.ptp(truth)
    clean, sd = _observe(noise, rng, truth, u, _log_uniform(rng, 0.004, 0.2), flat & (rng.random() < 0.5))
    faults, y = list(rng.choice(FAULTS, rng.choice([0, 1, 1, 2]), replace=False)), clean
    if noise in ("counts", "zeros"):  # in such noise these faults cannot be seen
        faults = [fault for fault in faults if fault not in ("gain", "caps")]
    for fault in faults:
        y = _plant(fault, rng, X, y, truth, sd)
    tags = {
        "seed": seed,
        "inputs": d,
        "rows": n,
        "design": design,
        "shape": shape,
        "noise": noise,
        "faults": "+".join(faults) or "none",
    }
    return Case(tags, X, y, y != clean, truth, rms(sd))


def _other_shape(name: str, rng: Generator, u: Array) -> Array:
    """Of `u` in [0, 1]. Fewer rows get wider features."""
    narrowest, turns = min(max(0.01, 4 / len(u)), 0.2), rng.uniform(1, np.clip(len(u) / 25, 1.5, 8))
    if name == "saturating":
        return u / (u + _log_uniform(rng, narrowest, 0.5))
    if name == "logarithm":
        return np.log(u + _log_uniform(rng, narrowest / 2, 0.3))
    if name == "pulse":
        age, rise = np.maximum(u - rng.uniform(0, 0.3), 0), _log_uniform(rng, narrowest, 0.2)
        return np.exp(-age / (rise * rng.uniform(2, 6))) - np.exp(-age / rise)
    if name == "damped":
        return np.exp(-rng.uniform(1, 4) * u) * np.cos(2 * np.pi * turns * u)
    if name == "chirp":
        return np.sin(2 * np.pi * turns * u**2)
    if name == "two_peaks":
        centres, widths = rng.uniform(0.2, 0.8, 2), [_log_uniform(rng, narrowest, 0.2) for _ in range(2)]
        return np.exp(-0.5 * ((u[:, None] - centres) / widths) ** 2) @ rng.uniform(0.4, 1, 2)
    if name == "stairs":
        return np.searchsorted(np.quantile(u, [rng.uniform(0.3, 0.4), rng.uniform(0.6, 0.7)]), u) * 1.0
    if name == "terrain":
        orders = np.arange(1, int(6 * turns))
        return np.cos(np.pi * orders * u[:, None] + rng.uniform(0, 6.3, len(orders))) @ (1 / orders**1.2)
    return u


def _other_labels(name: str, rng: Generator, truth: Array) -> tuple[Array, Array, Array]:
    """The labels, their mean, and the standard deviation of each. `truth` runs from 0 to 1."""
    n, sd = len(truth), _log_uniform(rng, 0.01, 0.15)
    if name == "lognormal":
        mean, width = rng.uniform(0.02, 0.3) + truth, _log_uniform(rng, 0.05, 0.7)
        return mean * rng.lognormal(-(width**2) / 2, width, n), mean, mean * np.sqrt(np.expm1(width**2))
    if name in ("yes_or_no", "shares"):
        mean, trials = 0.02 + rng.uniform(0.3, 0.96) * truth, 1 if name == "yes_or_no" else rng.integers(5, 200)
        return rng.binomial(trials, mean) / trials, mean, np.sqrt(mean * (1 - mean) / trials)
    if name == "overdispersed":
        mean, top, shape = 0.05 + truth, _log_uniform(rng, 5, 300), _log_uniform(rng, 2, 50)
        counts = rng.poisson(top * mean * rng.gamma(shape, 1 / shape, n))
        return counts / top, mean, np.sqrt(mean / top + mean**2 / shape)
    draws = {"normal": rng.normal(size=n), "laplace": rng.laplace(0, 0.5**0.5, n), "uniform": rng.uniform(-1, 1, n)}
    return truth + sd * draws[name] * (3**0.5 if name == "uniform" else 1), truth, np.full(n, sd)


def other_case(seed: int) -> Case:
    """A curve from the second family. Half have 10 to 200 rows; those under 40 get at most one or two wild rows."""
    rng = np.random.default_rng([8, seed])
    n = int(_log_uniform(rng, *((10, 200) if rng.random() < 0.5 else (200, 5000))))
    design, shape, noise = (str(rng.choice(names)) for names in (DESIGNS, OTHER_SHAPES, OTHER_NOISES))
    X = _design(design, rng, n, 1)
    truth = rng.choice([-1, 1]) * _other_shape(shape, rng, X[:, 0])
    clean, truth, sd = _other_labels(noise, rng, (truth - truth.min()) / np.ptp(truth))
    visible = [fault for fault in FAULTS if fault not in ("gain", "caps", "mound") or (sd.max() < 0.2 and n > 200)]
    faults = list(rng.choice(visible, rng.choice([0, 1, 1, 2]), replace=False))
    faults, y = ["wild"][: len(faults)] if n < 40 else faults, clean
    for fault in faults:
        if fault == "wild":
            rows = np.isin(X[:, 0].argsort().argsort(), rng.integers(2, n - 2, 1 + n // 20))  # none at an end
            y = y + rows * rng.choice([-1, 1]) * (2 + 10 * sd)
        else:
            y = _plant(fault, rng, X, y, truth, sd)
    tags = {"seed": seed, "inputs": 1, "rows": n, "design": design, "shape": shape, "noise": noise}
    return Case(tags | {"faults": "+".join(faults) or "none"}, X, y, y != clean, truth, rms(sd))


def _spline_fits(x: Array, y: Array, good: Array) -> Iterable[Array]:
    for knots in sorted({15, 60, int(np.clip(good.sum() / 3, 60, 1000))}):
        B = BSpline.design_matrix(x, np.arange(-3, knots + 4) / knots, 3).tocsr()
        D = sparse.diags([1.0, -2, 1], [0, 1, 2], (knots + 1, knots + 3))
        bands = [
            np.array([np.r_[np.zeros(k), M.diagonal(k)] for k in (3, 2, 1, 0)]) for M in (B[good].T @ B[good], D.T @ D)
        ]
        right = B[good].T @ y[good]
        for penalty in np.geomspace(1e-4, 1e7, 23):
            yield B @ linalg.solveh_banded(bands[0] + penalty * bands[1], right)


def _kernel_fits(X: Array, y: Array, good: Array) -> Iterable[Array]:
    X = X[:, :3]  # the fourth input is idle
    distance = cdist(X, X[np.random.default_rng(0).choice(len(X), 300, replace=False)], "sqeuclidean")
    for width in (0.08, 0.16, 0.32, 0.64):
        K, mean = np.exp(-distance / (2 * width**2)), y[good].mean()
        values, vectors = linalg.eigh(K[good].T @ K[good])
        right = vectors.T @ (K[good].T @ (y[good] - mean))
        for penalty in np.geomspace(1e-7, 1e3, 11):
            yield mean + K @ (vectors @ (right / (np.maximum(values, 0) + penalty)))


def oracle(c: Case) -> float:
    """The error of a penalised spline or a kernel ridge fit to the honest rows alone, tuned on the truth."""
    fits = _spline_fits(c.X[:, 0], c.y, ~c.bad) if c.X.shape[1] == 1 else _kernel_fits(c.X, c.y, ~c.bad)
    return min(rms(fit - c.truth) for fit in fits)
