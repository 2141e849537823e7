"""Adversarial risk against the rows n and the radius r, and its phase transition (Peng and Yang, Theorems 1 and 2).

The piecewise estimator is told the smoothness, the radius and the power, and finds its constant itself.
"""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from steadfit import PiecewisePolynomialRegressor
from studies import Lab, Panel, Series
from studies._moved_inputs import POWERS, Array, even_points, radius_exponent, risk, rough_curve, rows_exponent, sample

SMOOTHNESS, NOISE = (0.5, 1.5), 0.2
SHOWN_RADIUS = 2.0**-8  # of the curves against n that level off
DOMINANT = 4  # times the critical radius: from here on, the attack is taken to dominate
SMALL_RADIUS = 1 / 16  # the largest that is fitted: beyond it, the edges of the domain and the curve's height tell


def trial(smoothness: float, radii: Array, points: int, rows: int, rng: np.random.Generator) -> Array:
    """The risk for each power (rows) and radius (columns)."""
    truth = rough_curve(smoothness, rng)
    (X, y), queries = sample(truth, rows, NOISE, rng), even_points(points, rng)
    risks = np.empty((len(POWERS), len(radii)))
    for row, power in enumerate(POWERS):
        model = PiecewisePolynomialRegressor(smoothness=smoothness, power=power, domain=(0, 1)).fit(X, y)
        for column, radius in enumerate(radii):
            if radius > model.bandwidth_[0]:  # what `radius` would choose, without calibrating again
                model.set_params(bandwidth=radius).fit(X, y)
            risks[row, column] = risk(model, queries, truth, radius, power)
    return risks


def critical_radius(radii: Array, risks: Array, power: float) -> float:
    """Where the error (for power 2, the root of the risk) is twice that at radii[0] = 0; NaN beyond the radii."""
    rise = np.log2(np.maximum.accumulate(risks[1:]) / risks[0]) / (1 if power == np.inf else power)
    return float(np.exp(np.interp(1, rise, np.log(radii[1:]), np.nan, np.nan)))


def mark(radii: list[float], ax: Axes) -> None:
    for place, radius in enumerate(radii):
        ax.axvline(radius, color=f"C{place}", ls="--", lw=0.8)


def panels(power: float, rows: NDArray[np.integer], radii: Array, found: dict[float, Array]) -> list[Panel]:
    """`found` holds (repeats, rows, radii) for each smoothness."""
    size, size_label = (rows / np.log(rows), "n / log n") if power == np.inf else (rows, "rows n")
    clean, attacked, by_radius, transitions, marks = [], [], [], [], []
    for smoothness, risks in found.items():
        name, against_rows = f"beta = {smoothness}", rows_exponent(smoothness, power)
        against_radius = radius_exponent(smoothness, power)
        critical = np.apply_along_axis(partial(critical_radius, radii, power=power), 2, risks)
        marks.append(critical[:, -1].mean())
        dominant = (min(DOMINANT * marks[-1], SMALL_RADIUS / 4), SMALL_RADIUS)
        clean.append(Series(f"{name}, r = 0", size, risks[:, :, 0], against_rows))
        attacked.append(Series(f"{name}, r = 1/256", size, risks[:, :, list(radii).index(SHOWN_RADIUS)], fit=None))
        by_radius.append(Series(name, radii[1:], risks[:, -1, 1:], against_radius, fit=dominant))
        transitions.append(Series(name, size, critical, against_rows / against_radius))
    title = POWERS[power]
    return [
        Panel(f"{title}: against n", size_label, "adversarial risk", clean + attacked),
        Panel(
            f"{title}: against r", "radius r (dashed: critical)", "adversarial risk", by_radius, partial(mark, marks)
        ),
        Panel(f"{title}: the transition", size_label, "critical radius", transitions),
    ]


def run(lab: Lab) -> list[Panel]:
    rows = 1000 * lab.size(4 ** np.arange(6), 4 ** np.arange(3))
    radii = np.append(0, 2.0 ** np.r_[-20:-14:2, -14 : -1 : lab.size(1, 2)])
    points, repeats = lab.size((2000, 8), (200, 1))
    found = {s: lab.sweep(partial(trial, s, radii, points), rows, repeats, f"beta = {s}") for s in SMOOTHNESS}
    return [
        panel
        for place, power in enumerate(POWERS)
        for panel in panels(power, rows, radii, {s: risks[:, :, place] for s, risks in found.items()})
    ]
