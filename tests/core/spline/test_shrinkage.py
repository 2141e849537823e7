"""The penalty of shrunk terms, and the update of its weights, against dense matrices."""

import naive
import numpy as np
import pytest
from scipy import optimize

from steadfit.core.spline.shrinkage import Shrinkage
from steadfit.core.spline.tensor import Hats, Levels, Tensor

AXES = {"levels": Levels(0, np.arange(40), False), "few": Levels(0, np.arange(3), False)}
AXES |= {"x": Hats(1, np.linspace(0, 1, 5)), "z": Hats(2, np.linspace(0, 1, 4))}


@pytest.mark.parametrize("names", [["levels"], ["few", "x", "z"]], ids=" by ".join)
def test_the_updates_reach_the_greatest_marginal_likelihood(names):
    rng, tensor = np.random.default_rng(0), Tensor(tuple(AXES[name] for name in names))
    shape, order = tensor.positions.shape, np.argsort(tensor.positions.ravel())
    ordered, unit = [a for a, axis in enumerate(tensor.axes) if isinstance(axis, Hats)], np.eye(tensor.size)

    def penalty(level):
        return sum(naive.shrinkage_penalty(shape, ordered, np.exp(level)))[order][:, order]

    def cost(level):  # each coefficient is seen once, with a precision of 30
        covariance = np.linalg.inv(penalty(level)) + unit / 30
        return np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)

    term = Shrinkage.loose(tensor, 30 * tensor.size)
    y = rng.multivariate_normal(np.zeros(tensor.size), np.linalg.inv(penalty(0 * term.level)) + unit / 30)
    rows = np.column_stack([term.rows[0].times(coef) for coef in unit])
    for _ in range(100):
        assert rows.T * term.weights() @ rows == pytest.approx(penalty(term.level))
        posterior = np.linalg.inv(30 * unit + penalty(term.level))
        term.update(posterior @ (30 * y), np.diag(rows @ posterior @ rows.T))
    assert cost(term.level) == pytest.approx(optimize.minimize(cost, 0 * term.level).fun, abs=0.01)
