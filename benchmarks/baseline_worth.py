"""Learns `FEATURE_WEIGHTS` in core/baseline/selection.py, on other seeds than those of benchmarks/baselines.py.

Run: python -m benchmarks.baseline_worth
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from benchmarks.peaked import SPECTRA, TRANSITS, Case, cases, row_weights
from steadfit.core.arrays import Array
from steadfit.core.baseline.candidates import bandwidth_grid
from steadfit.core.baseline.fitting import SIDES, candidates
from steadfit.core.baseline.points import points_of
from steadfit.core.baseline.selection import FEATURE_WEIGHTS

SEED = 100
COUNTS = dict.fromkeys(SPECTRA, 60) | dict.fromkeys(TRANSITS, 40) | {"broad": 140, "bands": 140}
MAX_CANDIDATES = 20


def lessons() -> Iterator[Case]:
    """One case in ten has its signal taken away, so that none is invented."""
    for kind, count in COUNTS.items():
        for number, case in enumerate(cases(kind, count, SEED)):
            yield case._replace(y=case.y - SIDES[case.peaks] * case.signal) if number % 10 == 9 else case


def measure(case: Case) -> tuple[Array, Array, Array]:
    """The features, the products of the errors over the least squared one, and which candidates there are."""
    side = SIDES[case.peaks]
    points = points_of(case.x, side * case.y)
    found = candidates(points, bandwidth_grid(points))
    count = len(found.grid.bandwidths)
    errors = np.array([found.blend(alone, side).values(case.x[:, None]) for alone in np.eye(count)]) - case.truth
    products, spare = (errors * row_weights(case)) @ errors.T, (0, MAX_CANDIDATES - count)
    features = np.column_stack([np.pad(found.features[name], spare) for name in FEATURE_WEIGHTS])
    return features, np.pad(products / products.diagonal().min(), spare), np.arange(MAX_CANDIDATES) < count


def loss(worth: Array, features: Array, products: Array, present: Array) -> tuple[float, Array]:
    """The mean log of the blend's error over the best candidate's, with more for large ones; and its gradient."""
    shares = softmax(np.where(present, features @ worth, -np.inf), axis=1)
    pulls = np.einsum("cij,cj->ci", products, shares)
    squares = (pulls * shares).sum(axis=1, keepdims=True)
    regret = 0.5 * np.log(squares)
    excess = np.maximum(regret, 0)
    slopes = shares * (pulls / squares - 1) * (1 + 0.4 * excess)
    value = np.mean(regret + 0.2 * excess**2) + 1e-4 * worth @ worth
    return value, np.einsum("ci,cim->m", slopes, features) / len(features) + 2e-4 * worth


def main() -> None:
    measured = tuple(map(np.array, zip(*map(measure, lessons()), strict=True)))
    best = minimize(loss, np.array(list(FEATURE_WEIGHTS.values())), measured, jac=True)
    print(dict(zip(FEATURE_WEIGHTS, best.x.round(1).tolist(), strict=True)), f"loss {best.fun:.3f}")


if __name__ == "__main__":
    main()
