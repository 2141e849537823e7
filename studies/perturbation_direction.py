"""The direction of the attack matters only if the smoothness depends on it (Peng and Yang, Remark 1)."""

from functools import partial

import numpy as np

from steadfit import PiecewisePolynomialRegressor
from steadfit.audit import Ball, Segment, adversarial_risk
from studies import Lab, Panel, Series
from studies._moved_inputs import Array, radius_exponent, rough_curve, sample

SURFACES = {"Equally smooth": (0.5, 0.5), "Smoother along x2": (0.5, 1.5)}  # each input's smoothness
ATTACKS = {"along x1": (1, 0), "along x2": (0, 1), "diagonal": (1, 1), "any direction": None}
RADII, NOISE = 2.0 ** np.arange(-5.5, -2.9, 0.5), 0.05
WINDOW_ROWS = 50  # on average: the noise is low, so small windows serve best


def trial(rows: int, points: int, smoothness: tuple[float, float], rng: np.random.Generator) -> Array:
    """The risk for each attack (rows) and radius (columns)."""
    first, second = (rough_curve(beta, rng, axis) for axis, beta in enumerate(smoothness))

    def truth(X: Array) -> Array:
        return first(X) + second(X)

    # Both inputs get the same bias, h ** smoothness.
    shares = 1 / np.array(smoothness)
    bandwidth = (WINDOW_ROWS / (np.pi * rows)) ** (shares / shares.sum())
    cells = np.ceil(1 / bandwidth).astype(int)
    model = PiecewisePolynomialRegressor(degree=1, bandwidth=bandwidth, cells=cells, domain=(0, 1))
    model.fit(*sample(truth, rows, NOISE, rng, inputs=2))
    queries = rng.random((points, 2))
    threats = [Ball if way is None else partial(Segment, way) for way in ATTACKS.values()]
    return np.array([[adversarial_risk(model, queries, truth, t(r, domain=(0, 1))) for r in RADII] for t in threats])


def run(lab: Lab) -> list[Panel]:
    rows, points, repeats = lab.size((1_000_000, 500, 6), (50_000, 50, 1))
    found, panels = lab.sweep(partial(trial, rows, points), list(SURFACES.values()), repeats, "surfaces"), []
    for place, (title, smoothness) in enumerate(SURFACES.items()):
        series = []
        for row, (name, way) in enumerate(ATTACKS.items()):
            roughest = min(smoothness[axis] for axis in np.flatnonzero(way or (1, 1)))
            series.append(Series(name, RADII, found[:, place, row], radius_exponent(roughest, 2)))
        panels.append(Panel(f"{title}: beta = {smoothness}", "radius r", "adversarial risk, power 2", series))
    return panels
