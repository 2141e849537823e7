"""The hard functions (4.4)-(4.7): a swing that every accurate estimator inherits (Peng and Yang, Lemma 1).

Each function is built for the radius that it is attacked with.
"""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from steadfit import AdaptivePolynomialRegressor, PiecewisePolynomialRegressor
from steadfit.audit import Ball, swing
from studies import Lab, Panel, Series, Sketch
from studies._moved_inputs import Array, Curve, even_points, radius_exponent, risk, sample

SMOOTHNESS = {0.5: "Ridges (4.5), beta = 0.5", 2: "Ramp (4.7), beta = 2"}
RADII, NOISE = 2.0 ** np.arange(-9, -4), 0.05


def ridges(smoothness: float, radius: float, X: Array) -> Array:
    """(4.4)-(4.5), with C = 2."""
    period, phase = np.divmod(X[:, 0], 8 * radius)
    height = np.clip(np.minimum(phase - 2 * radius, 8 * radius - phase), 0, 2 * radius) ** smoothness
    return np.where(period < 1 // (8 * radius), height, 0)


def ramp(radius: float, X: Array) -> Array:
    """(4.6)-(4.7), with B = 1."""
    way = np.clip((X[:, 0] - 2 * radius) / (1 - 4 * radius), 0, 1)
    with np.errstate(divide="ignore"):
        return np.exp(-1 / (1 - (way - 1) ** 2))


def hard_function(smoothness: float, radius: float) -> Curve:
    return partial(ridges, smoothness, radius) if smoothness <= 1 else partial(ramp, radius)


def trial(smoothness: float, rows: int, points: int, radius: float, rng: np.random.Generator) -> list[float]:
    """The squared swing of the truth, then that of the piecewise fit, and the risks of both fits."""
    truth, threat = hard_function(smoothness, radius), Ball(radius, domain=(0, 1))
    (X, y), queries = sample(truth, rows, NOISE, rng), even_points(points, rng)
    # It is not told the smoothness: the samples that calibrate (3.12) would be too sparse to see the finest ridges.
    piecewise = PiecewisePolynomialRegressor(radius=radius, domain=(0, 1)).fit(X, y)
    adaptive = AdaptivePolynomialRegressor(domain=(0, 1)).fit(X, y)
    swings = [swing(curve, queries, threat) ** 2 for curve in (truth, piecewise)]
    return swings + [risk(model, queries, truth, radius, 2) for model in (piecewise, adaptive)]


def draw(smoothness: float, radius: float, ax: Axes) -> None:
    x = np.linspace(0, 1, 2001)
    truth = hard_function(smoothness, radius)
    reachable = truth(np.clip(x[:, None] + np.linspace(-radius, radius, 41), 0, 1).reshape(-1, 1)).reshape(len(x), -1)
    ax.fill_between(x, reachable.min(axis=1), reachable.max(axis=1), alpha=0.2, lw=0, label="within the attack's reach")
    ax.plot(x, truth(x[:, None]), label=f"built for r = {radius}")
    ax.set(xlabel="x", ylabel="f(x)")
    ax.legend(fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.18))


def run(lab: Lab) -> list[Panel | Sketch]:
    rows, points, repeats, radii = lab.size((200_000, 2000, 6, RADII), (5000, 200, 1, RADII[2:]))
    names = ["swing² of the truth", "swing² of the piecewise fit", "risk, piecewise", "risk, adaptive"]
    panels: list[Panel | Sketch] = []
    for (smoothness, title), shown in zip(SMOOTHNESS.items(), (0.02, 0.05), strict=True):
        found = lab.sweep(partial(trial, smoothness, rows, points), radii, repeats, title)
        series = [Series(name, radii, found[..., k], radius_exponent(smoothness, 2)) for k, name in enumerate(names)]
        panels += [Sketch(title, partial(draw, smoothness, shown)), Panel(title, "radius r", "power 2", series)]
    return panels
