"""Learns `WORTH` in core/baseline/selection.py, on other seeds than those of benchmarks/baselines.py.

Run: python -m benchmarks.baseline_worth
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from benchmarks.peaked import SPECTRA, TRANSITS, Case, cases, row_weights
from steadfit.core.arrays import Array
from steadfit.core.baseline.candidates import ladder_of
from steadfit.core.baseline.fitting import SIDES, candidates
from steadfit.core.baseline.points import points_of
from steadfit.core.baseline.selection import WORTH

SEED = 100
COUNTS = dict.fromkeys(SPECTRA, 60) | dict.fromkeys(TRANSITS, 40) | {"broad": 140, "bands": 140}
MOST_RUNGS = 20


def lessons() -> Iterator[Case]:
    """One case in ten has its signal taken away, so that none is invented."""
    for kind, count in COUNTS.items():
        for number, case in enumerate(cases(kind, count, SEED)):
            yield case._replace(y=case.y - SIDES[case.peaks] * case.signal) if number % 10 == 9 else case


def measure(case: Case) -> tuple[Array, Array, Array]:
    """The rungs' merits, the products of their errors over the best one's square, and which rungs there are."""
    side = SIDES[case.peaks]
    points = points_of(case.x, side * case.y)
    found = candidates(points, ladder_of(points))
    rungs = len(found.ladder.bandwidths)
    errors = np.array([found.blend(alone, side).values(case.x[:, None]) for alone in np.eye(rungs)]) - case.truth
    products, spare = (errors * row_weights(case)) @ errors.T, (0, MOST_RUNGS - rungs)
    merits = np.column_stack([np.pad(found.merits[name], spare) for name in WORTH])
    return merits, np.pad(products / products.diagonal().min(), spare), np.arange(MOST_RUNGS) < rungs


def loss(worth: Array, merits: Array, products: Array, present: Array) -> tuple[float, Array]:
    """The mean log of the blend's error over the best rung's, with more for large ones; and its gradient."""
    shares = softmax(np.where(present, merits @ worth, -np.inf), axis=1)
    pulls = np.einsum("cij,cj->ci", products, shares)
    squares = (pulls * shares).sum(axis=1, keepdims=True)
    regret = 0.5 * np.log(squares)
    excess = np.maximum(regret, 0)
    slopes = shares * (pulls / squares - 1) * (1 + 0.4 * excess)
    value = np.mean(regret + 0.2 * excess**2) + 1e-4 * worth @ worth
    return value, np.einsum("ci,cim->m", slopes, merits) / len(merits) + 2e-4 * worth


def main() -> None:
    measured = tuple(map(np.array, zip(*map(measure, lessons()), strict=True)))
    best = minimize(loss, np.array(list(WORTH.values())), measured, jac=True)
    print(dict(zip(WORTH, best.x.round(1).tolist(), strict=True)), f"loss {best.fun:.3f}")


if __name__ == "__main__":
    main()
