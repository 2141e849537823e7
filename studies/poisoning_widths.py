"""Width and accuracy of each certificate against the budget, beside Hammoudeh and Lowd's and the floor.

Their two are the median of the nearest labels and the median of fits on disjoint parts (arXiv 2208.13904).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from steadfit import CertifiedRegressor, HuberSplineRegressor, PartitionMedianRegressor, SteadyRegressor
from steadfit.audit import poison, poisoning_range
from studies import Lab, Panel, Series

Array = NDArray[np.float64]

ROWS, NOISE, SLOPE_LIMIT, STEEPEST = 5000, 0.2, 6, 5
PER_CHANGE = 4  # neighbours, or parts, for each changed label: fewer are more accurate, and prove less
LEAST_NEIGHBOURS = 201  # about the most accurate number
NAMES = ["Huber spline", "certified default", "the same, lipschitz=6", "kNN median", "partition median"]


def truth(X: Array) -> Array:
    return np.cos(STEEPEST * X[:, 0])


def _nearest_median(X: Array, y: Array, at: Array, budget: int) -> tuple[Array, Array]:
    count = max(LEAST_NEIGHBOURS, PER_CHANGE * budget + 1)
    labels = np.sort(y[KDTree(X).query(at, count)[1]])
    return labels[:, count // 2], labels[:, count // 2 + budget] - labels[:, count // 2 - budget]


def trial(budget: int, rng: np.random.Generator) -> Array:
    """For each of NAMES and the floor, the median width, and the mean squared error; and the default's error."""
    X, at = rng.random((ROWS, 1)), np.linspace(0.005, 0.995, 100)[:, None]
    y = truth(X) + NOISE * rng.normal(size=ROWS)
    default = SteadyRegressor().fit(X, y)

    def measured(model: Any) -> tuple[Array, Array]:
        return model.fit(X, y).predict(at), np.ptp(poisoning_range(model, at, budget), axis=0)

    cone = poison(
        X, y, budget, "indistinguishable", None, rng, at=0.5, truth=truth, noise=NOISE, lipschitz=SLOPE_LIMIT - STEEPEST
    ).rival
    assert cone is not None
    found = [
        measured(HuberSplineRegressor(like=default)),
        measured(CertifiedRegressor(budget=budget)),
        measured(CertifiedRegressor(budget=budget, lipschitz=SLOPE_LIMIT)),
        _nearest_median(X, y, at, budget),
        measured(PartitionMedianRegressor(estimator=SteadyRegressor(), parts=PER_CHANGE * budget + 1)),
        (default.predict(at), 2 * cone.max(keepdims=True)),
    ]
    return np.array([[np.median(width), np.mean((fit - truth(at)) ** 2)] for fit, width in found])


def run(lab: Lab) -> list[Panel]:
    budgets = np.array(lab.size([5, 10, 25, 50, 100, 150, 250], [5, 25]))
    widths, errors = lab.sweep(trial, budgets, lab.size(6, 1), "budget").transpose(3, 2, 0, 1)
    shares, proved = 100 * budgets / ROWS, (widths < 10).all(axis=1)  # beyond that a range says nothing
    width = [
        Series(name, shares[shown], found[:, shown], fit=None)
        for name, found, shown in zip([*NAMES, "floor"], widths, proved, strict=True)
    ]
    ratios = np.sqrt(errors.mean(axis=1) / errors[-1].mean(axis=0))
    accuracy = [Series(name, shares, ratio, fit=None) for name, ratio in zip(NAMES, ratios, strict=False)]
    return [
        Panel("Width of the proved range", "changed labels, %", "median over x of high - low", width),
        Panel("Accuracy without an attack", "budget, % of the rows", "error over the default's", accuracy),
    ]
