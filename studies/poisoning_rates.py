"""Error under poisoned labels, against the rows N and the budget q (Zhao and Wan, Theorems 1, 2 and 4).

The theorems take the worst attack. Each point here is the worst of a ladder of attacks, which send every k-th row
around the middle far upwards: k = 1 is a solid block, and a larger k spreads the same budget more widely.
"""

import numpy as np
from numpy.typing import NDArray

from steadfit import HuberKernelRegressor, LipschitzCorrectedRegressor
from studies import Lab, Panel, Series

Array = NDArray[np.float64]

LIPSCHITZ, THRESHOLD, BOUND = 1.0, 1.0, 3.0
GROWTH = 0.6  # q grows as N to this power: fast enough that the attack outweighs the noise
POINTS = np.linspace(0, 1, 1025)[:, None]


def truth(X: Array) -> Array:
    return 0.1 * np.sin(5 * X[:, 0])


def errors(X: Array, y: Array, bandwidth: float) -> Array:
    """The mean squared and the largest error (columns) of the initial and the corrected estimator (rows)."""
    initial = HuberKernelRegressor(bandwidth=bandwidth, threshold=THRESHOLD, bound=BOUND)
    model = LipschitzCorrectedRegressor(estimator=initial, lipschitz=LIPSCHITZ, grid_size=len(POINTS), domain=(0, 1))
    model.fit(X, y)
    misses = np.abs([fit.predict(POINTS) - truth(POINTS) for fit in (model.estimator_, model)])
    return np.c_[np.mean(misses**2, axis=1), misses.max(axis=1)]


def trial(rows: int, budget: int, bandwidth: float, noise: float, rng: np.random.Generator) -> Array:
    """`errors` without an attack, and under the worst one."""
    X = np.sort(rng.random(rows))[:, None]
    y = truth(X) + noise * rng.normal(size=rows)
    # The corrected estimator is hurt most near the stride at which the bump is as steep as it lets pass.
    fitting = np.sqrt(THRESHOLD * rows / (LIPSCHITZ * budget))
    attacked = []
    for stride in [1, *(fitting * 2.0 ** np.arange(-1, 1.6, 0.5))]:
        if stride * budget < rows:
            changed = y.copy()
            changed[(rows / 2 + stride * (np.arange(budget) - budget / 2)).astype(int)] = 1e6
            attacked.append(errors(X, changed, bandwidth))
    return np.array([errors(X, y, bandwidth), np.max(attacked, axis=0)])


def against_rows(lab: Lab) -> list[Panel]:
    rows = 1000 * lab.size(2 ** np.arange(9), 4 ** np.arange(3))
    found = lab.sweep(
        lambda n, rng: trial(n, round(0.1 * n**GROWTH), 0.2 * n ** (-1 / 3), 0.05, rng), rows, lab.size(12, 2), "rows"
    )
    clean, attacked, share = found[:, :, 0], found[:, :, 1], GROWTH - 1
    squared = [
        Series("initial, attacked", rows, attacked[..., 0, 0], 2 * share + 1 / 3),
        Series("corrected, attacked", rows, attacked[..., 1, 0], 1.5 * share),
        Series("initial, no attack", rows, clean[..., 0, 0], -2 / 3),
        Series("corrected, no attack", rows, clean[..., 1, 0], -2 / 3),
    ]
    largest = [
        Series("initial, attacked", rows, attacked[..., 0, 1], share + 1 / 3),
        Series("corrected, attacked", rows, attacked[..., 1, 1], share + 1 / 3, tight=False),
        Series("initial, no attack", rows, clean[..., 0, 1], -1 / 3),
        Series("corrected, no attack", rows, clean[..., 1, 1], -1 / 3),
    ]
    return [
        Panel("MSE against N", "rows N", "mean squared error", squared),
        Panel("Sup norm against N", "rows N", "largest error", largest),
    ]


def against_budget(lab: Lab) -> list[Panel]:
    rows, bandwidth, budgets = lab.size(
        (200_000, 0.004, 10 * 2 ** np.arange(10)), (40_000, 0.005, 5 * 3 ** np.arange(5))
    )
    found = lab.sweep(lambda q, rng: trial(rows, q, bandwidth, 0.005, rng)[1], budgets, lab.size(6, 1), "budget")
    # The initial estimator's bounds are rates only while the attacker holds a small share of a window, and the
    # corrected one's only once the bump is wider than a window.
    minority, wide = (0, 2 * rows * bandwidth / 8), (16 * rows * bandwidth**2 * LIPSCHITZ / THRESHOLD, np.inf)
    squared = [
        Series("initial", budgets, found[..., 0, 0], 2, fit=minority),
        Series("corrected", budgets, found[..., 1, 0], 1.5, fit=wide),
    ]
    largest = [
        Series("initial", budgets, found[..., 0, 1], 1, fit=minority),
        Series("corrected", budgets, found[..., 1, 1], 1, tight=False, fit=wide),
    ]
    return [
        Panel("MSE against q", "changed labels q", "mean squared error", squared),
        Panel("Sup norm against q", "changed labels q", "largest error", largest),
    ]


def run(lab: Lab) -> list[Panel]:
    return against_rows(lab) + against_budget(lab)
