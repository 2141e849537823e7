"""Adaptation to an unknown smoothness and radius (Peng and Yang, Theorem 3).

The adaptive estimator has its default settings. Its rival is the piecewise estimator that is told the smoothness.
"""

from functools import partial

import numpy as np

from steadfit import AdaptivePolynomialRegressor, PiecewisePolynomialRegressor
from studies import Lab, Panel, Series
from studies._moved_inputs import POWERS, Array, even_points, radius_exponent, risk, rough_curve, rows_exponent, sample

SMOOTHNESS, NOISE = (0.5, 1.5, 2.5), 0.3
MANY_ROWS = 16_000  # exponents are fitted from here on: the ladder is tuned on 8,000 rows, and the curves bend there
RADII = 2.0 ** np.arange(-6, -2.9, 0.5)


def against_rows(smoothness: float, points: int, rows: int, rng: np.random.Generator) -> Array:
    """The risk without an attack, of the adaptive and the told estimator (rows) for each power (columns)."""
    truth = rough_curve(smoothness, rng)
    (X, y), queries = sample(truth, rows, NOISE, rng), even_points(points, rng)
    adaptive, risks = AdaptivePolynomialRegressor(domain=(0, 1)).fit(X, y), []
    for power in POWERS:
        told = PiecewisePolynomialRegressor(smoothness=smoothness, power=power, domain=(0, 1)).fit(X, y)
        risks.append([risk(model, queries, truth, 0, power) for model in (adaptive, told)])
    return np.transpose(risks)


def against_radius(rows: int, points: int, smoothness: float, rng: np.random.Generator) -> Array:
    """The risk of one adaptive fit, for each power (rows) and radius (columns)."""
    truth, queries = rough_curve(smoothness, rng), even_points(points, rng)
    model = AdaptivePolynomialRegressor(domain=(0, 1)).fit(*sample(truth, rows, NOISE, rng))
    return np.array([[risk(model, queries, truth, radius, power) for radius in RADII] for power in POWERS])


def run(lab: Lab) -> list[Panel]:
    rows, (points, repeats) = 1000 * lab.size(2 ** np.arange(9), 4 ** np.arange(1, 4)), lab.size((4000, 12), (200, 1))
    clean = {s: lab.sweep(partial(against_rows, s, points), rows, repeats, f"beta = {s}") for s in SMOOTHNESS}
    attacked = lab.sweep(partial(against_radius, rows[-1], points // 4), SMOOTHNESS, repeats, "radius")
    size, fit, panels = rows / np.log(rows), (MANY_ROWS / np.log(MANY_ROWS), np.inf), []
    for column, (power, title) in enumerate(POWERS.items()):
        by_rows, by_radius, prices = [], [], []
        for place, (smoothness, risks) in enumerate(clean.items()):
            name, (adaptive, told) = f"beta = {smoothness}", np.moveaxis(risks[..., column], 2, 0)
            by_rows.append(Series(name, size, adaptive, rows_exponent(smoothness, power), fit=fit))
            by_radius.append(Series(name, RADII, attacked[:, place, column], radius_exponent(smoothness, power)))
            prices.append(Series(name, rows, adaptive / told.mean(axis=0), fit=None))
        panels += [
            Panel(f"{title}: against n, with r = 0", "n / log n", "risk", by_rows),
            Panel(f"{title}: against r", "radius r", "adversarial risk", by_radius),
            Panel(f"{title}: the price of not knowing beta", "rows n", "risk over the told estimator's", prices),
        ]
    return panels
