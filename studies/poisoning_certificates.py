"""What can be proved about the Huber and the corrected estimator when labels are changed."""

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import clone

from steadfit import HuberKernelRegressor, LipschitzCorrectedRegressor
from steadfit.audit import poison, poisoning_range
from studies import Lab, Panel, Series, Sketch

ROWS, BUDGET = 5000, 150  # a window holds 150 rows on average
BUDGETS = [1, 3, 10, 20, 30, 45, 60, 80, BUDGET, 250, 400, 600]


def run(lab: Lab) -> list[Panel | Sketch]:
    rng, x = np.random.default_rng(0), np.linspace(0, 1, lab.size(401, 51))
    X, points = rng.random((ROWS, 1)), x[:, None]
    y = np.cos(5 * X[:, 0]) + 0.2 * rng.normal(size=ROWS)
    huber = HuberKernelRegressor(bandwidth=0.015, threshold=0.3, bound=10).fit(X, y)
    corrected = LipschitzCorrectedRegressor(estimator=huber, lipschitz=6).fit(X, y)
    models = {"Huber": huber, "corrected": corrected}
    ranges = {
        name: np.array([poisoning_range(model, points, budget) for budget in lab.track(BUDGETS, name)])
        for name, model in models.items()
    }
    attacked = poison(X, y, BUDGET, "concentrated", at=0.6).y

    def draw(ax: Axes) -> None:
        for colour, (name, model) in zip(("C0", "C1"), models.items(), strict=True):
            band = ranges[name][BUDGETS.index(BUDGET)]
            ax.fill_between(
                x, *band, color=colour, alpha=0.1 if model is huber else 0.35, lw=0, label=f"{name}: proved"
            )
            ax.plot(x, clone(model).fit(X, attacked).predict(points), color=colour, label=f"{name}: a block at 0.6")
        ax.set(xlabel="x", ylabel="prediction")
        ax.legend(fontsize=8, frameon=False, loc="lower left")

    widths = {name: np.ptp(found, axis=1) for name, found in ranges.items()}
    series = [
        Series("Huber, mean over x", BUDGETS, widths["Huber"].mean(axis=1), fit=None),
        Series("corrected, mean over x", BUDGETS, widths["corrected"].mean(axis=1), fit=None),
        Series("corrected, widest", BUDGETS, widths["corrected"].max(axis=1), fit=None),
    ]
    return [
        Sketch(f"{BUDGET} of {ROWS:,} labels changed", draw),
        Panel("Width of the proved range", "changed labels", "high - low", series),
    ]
