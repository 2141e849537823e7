"""Why the adaptive estimator's defaults miss the rate on a rough curve (Peng and Yang, Theorem 3).

The theorem is for a fixed `max_smoothness`, and cells in proportion to the rows. By default the first is
cross-validated on a sample, and the second stops at about 2,000.
"""

from functools import partial
from typing import Any

import numpy as np

from steadfit import AdaptivePolynomialRegressor
from studies import Lab, Panel, Series
from studies._moved_inputs import Array, even_points, risk, rough_curve, rows_exponent, sample
from studies.perturbation_adaptation import MANY_ROWS, NOISE

SMOOTHNESS = 0.5
ERRATIC = "fixed top"  # its risk follows no power law


def variants(rows: int) -> dict[str, dict[str, Any]]:
    fixed = {"max_smoothness": 3}
    return {
        "default": {},
        "literal": {"literal": True},
        "fixed top": fixed,
        "fixed top, n / 4 cells": fixed | {"cells": rows // 4},
        "fixed top, n / 4 cells, literal": fixed | {"cells": rows // 4, "literal": True},
    }


def trial(points: int, rows: int, rng: np.random.Generator) -> Array:
    """For each variant, the risk without an attack and the median of the cells' bandwidths."""
    truth = rough_curve(SMOOTHNESS, rng)
    (X, y), queries = sample(truth, rows, NOISE, rng), even_points(points, rng)
    models = (AdaptivePolynomialRegressor(domain=(0, 1), **given).fit(X, y) for given in variants(rows).values())
    return np.array([[risk(model, queries, truth, 0, 2), np.median(model.bandwidth_at(queries))] for model in models])


def run(lab: Lab) -> list[Panel]:
    rows, (points, repeats) = 1000 * lab.size(2 ** np.arange(9), 2 ** np.arange(3, 6)), lab.size((2000, 5), (200, 1))
    size, fit = rows / np.log(rows), (MANY_ROWS / np.log(MANY_ROWS), np.inf)
    risks, widths = lab.sweep(partial(trial, points), rows, repeats, "rows").transpose(3, 2, 0, 1)

    def panel(name: str, found: Array, theory: float) -> Panel:
        series = [
            Series(label, size, y, fit=None) if label == ERRATIC else Series(label, size, y, theory, fit=fit)
            for label, y in zip(variants(0), found, strict=True)
        ]
        return Panel(f"beta = {SMOOTHNESS}: {name}", "n / log n", name, series)

    return [
        panel("risk", risks, rows_exponent(SMOOTHNESS, 2)),
        panel("median bandwidth", widths, -1 / (2 * SMOOTHNESS + 1)),
    ]
