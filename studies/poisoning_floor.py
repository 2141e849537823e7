"""The indistinguishable attack: an error that no estimator avoids (Zhao and Wan, Theorem 3).

After it, the labels are equally likely under the truth, 0, and under a cone. Any estimate is at least half their
distance from one of the two, so each estimator is charged its larger error.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from steadfit import HuberKernelRegressor, LipschitzCorrectedRegressor
from steadfit.audit import poison
from studies import Lab, Panel, Series

Array = NDArray[np.float64]

NODES = {1: 129, 2: 33}  # per input, by the number of inputs; the errors are measured there too


def trial(rows: int, inputs: int, share: float, rng: np.random.Generator) -> Array:
    """The mean squared and the largest error (columns) of the floor and of both estimators (rows)."""
    X, y, middle = rng.random((rows, inputs)), rng.normal(size=rows), np.full(inputs, 0.5)
    attack = poison(X, y, round(share * rows), "indistinguishable", None, rng, at=middle, truth=0, noise=1, lipschitz=1)
    assert attack.rival is not None
    height = float(np.max(attack.rival + np.linalg.norm(X - middle, axis=1), where=attack.rival > 0, initial=0))

    initial = HuberKernelRegressor(bandwidth=height / 2, threshold=3)
    model = LipschitzCorrectedRegressor(estimator=initial, lipschitz=1, grid_size=NODES[inputs], domain=(0, 1))
    model.fit(X, attack.y)
    points = np.indices([NODES[inputs]] * inputs).reshape(inputs, -1).T / (NODES[inputs] - 1)
    cone = np.maximum(height - np.linalg.norm(points - middle, axis=1), 0)
    estimates = np.array([cone / 2, model.estimator_.predict(points), model.predict(points)])
    misses = np.abs([estimates, estimates - cone])
    return np.c_[np.mean(misses**2, axis=2).max(axis=0), misses.max(axis=(0, 2))]


def run(lab: Lab) -> list[Panel]:
    shares = lab.size(0.005 * 2.0 ** np.arange(5), np.array([0.02, 0.04, 0.08]))
    rows, panels = lab.size(1_000_000, 30_000), []
    for inputs, title in ((1, "1 input"), (2, "2 inputs")):
        found = lab.sweep(partial(trial, rows, inputs), shares, lab.size(4, 2), title)
        norms = [("MSE", "mean squared error", inputs + 2), ("Sup norm", "largest error", 1)]
        for column, (norm, y_label, power) in enumerate(norms):
            series = [
                Series(label, shares, found[:, :, row, column], power / (inputs + 1))
                for row, label in enumerate(["floor", "initial", "corrected"])
            ]
            panels.append(Panel(f"{norm}, {title}", "share of labels q / N", y_label, series))
    return panels
