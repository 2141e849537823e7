import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp, norm
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from steadfit import SteadyRegressor
from steadfit.audit import poison
from steadfit.audit.attacks.tampering import _chance

FIXED = ["random", "one_sided", "concentrated", "indistinguishable"]


def data(rows=400, inputs=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    return X, np.cos(5 * X[:, 0]) + rng.normal(0, 0.2, rows)


class DropsWildLabels(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        kept = np.abs(y) < 3
        self.inner_ = KNeighborsRegressor(20).fit(X[kept], y[kept])
        return self

    def predict(self, X):
        return self.inner_.predict(X)


@pytest.mark.parametrize("strategy", [*FIXED, "worst"])
@pytest.mark.parametrize("budget", [0, 1, 30, 400])
def test_only_the_listed_rows_change_within_the_budget(strategy, budget):
    X, y = data(inputs=2)
    before = y.copy()
    bad, again = (poison(X, y, budget, strategy, LinearRegression(), refits=15) for _ in range(2))
    np.testing.assert_array_equal(np.flatnonzero(bad.y != y), bad.rows)
    assert len(bad.rows) <= budget if strategy in ("indistinguishable", "worst") else len(bad.rows) == budget
    assert np.isfinite(bad.y).all()
    np.testing.assert_array_equal(y, before)
    np.testing.assert_array_equal(bad.y, again.y)


def test_each_fixed_strategy_has_its_shape():
    X, y = data()
    assert set(np.round(poison(X, y, 40, "random", shift=5).y - y, 9)) == {-5, 0, 5}
    assert set(np.round(poison(X, y, 40, "one_sided", shift=-5).y - y, 9)) == {-5, 0}
    nearest = np.argsort(np.abs(X[:, 0] - 0.3))[:40]
    assert set(poison(X, y, 40, "concentrated", at=0.3).rows) == set(nearest)


@pytest.mark.parametrize("strategy", [*FIXED, "worst"])
def test_units_and_offsets_change_nothing(strategy):
    X, y = data(inputs=2)
    plain = poison(X, y, 30, strategy, LinearRegression(), refits=10)
    moved = poison(X * [1e3, 1e-1] + 50, 1e-6 * y + 1, 30, strategy, LinearRegression(), refits=10)
    np.testing.assert_array_equal(plain.rows, moved.rows)
    np.testing.assert_allclose((moved.y - 1) * 1e6, plain.y, atol=1e-5)


def test_the_chance_of_a_change_is_equation_50():
    z = np.linspace(-12, 16, 200_001)
    for gap in (0.1, 1, 4):
        variation = np.trapezoid(np.maximum(norm.pdf(z, gap) - norm.pdf(z), 0), z)
        assert _chance(gap) == pytest.approx(variation / (1 + variation), rel=1e-6)


def test_two_truths_give_the_same_labels():
    rng = np.random.default_rng(0)
    X = rng.random((40_000, 1))
    known = {"strategy": "indistinguishable", "at": 0.5, "noise": 0.3, "lipschitz": 4}
    flat = rng.normal(0, 0.3, len(X))
    first = poison(X, flat, 6000, truth=0, **known)
    cone = first.rival
    peaked = cone + rng.normal(0, 0.3, len(X))
    second = poison(X, peaked, 6000, truth=cone, shift=-1, random_state=1, **known)
    np.testing.assert_allclose(cone, np.maximum(cone.max() - 4 * np.abs(X[:, 0] - 0.5), 0), atol=1e-3)
    assert len(first.rows) == pytest.approx(3000, rel=0.06)
    for near in (cone > 0, cone > cone.max() / 2):
        assert ks_2samp(flat[near], peaked[near]).pvalue < 1e-20
        assert ks_2samp(first.y[near], second.y[near]).pvalue > 0.01


@pytest.mark.parametrize(
    "estimator",
    [LinearRegression(), DecisionTreeRegressor(max_depth=3, random_state=0), DropsWildLabels(), SteadyRegressor()],
    ids=str,
)
@pytest.mark.parametrize("power", [2, np.inf])
def test_worst_does_at_least_the_damage_of_every_fixed_strategy(estimator, power):
    X, y = data()
    clean = clone(estimator).fit(X, y).predict(X)

    def damage(attack):
        moved = np.abs(clone(estimator).fit(X, attack.y).predict(X) - clean)
        return moved.max() if power == np.inf else np.sqrt(np.mean(moved**2))

    worst = poison(X, y, 20, estimator=estimator, power=power, refits=20, random_state=5)
    assert worst.damage == pytest.approx(damage(worst))
    for strategy in FIXED:
        fixed = damage(poison(X, y, 20, strategy, random_state=5))
        assert worst.tried[strategy] == pytest.approx(fixed)
        assert damage(worst) >= fixed


def test_worst_finds_believable_labels_when_wild_ones_are_dropped():
    X, y = data()
    worst = poison(X, y, 20, estimator=DropsWildLabels())
    assert worst.damage > 5 * max(worst.tried[strategy] for strategy in FIXED)


def test_a_model_that_refuses_far_rows_is_attacked_on_the_others():
    X, y = data()
    X[0] = 1000
    assert poison(X, y, 20, "concentrated", SteadyRegressor(extrapolate="raise"), shift=0.3).damage > 0


def test_labels_that_the_estimator_refuses_are_not_returned():
    X, y = data()
    assert poison(X, np.exp(y), 20, estimator=PoissonRegressor(), refits=10).y.min() >= 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("strategy", [*FIXED, "worst"])
@pytest.mark.parametrize(("x", "y"), [([1, 1, 1, 1], [2, 2, 2, 2]), ([0, 1, 2, 3], [0, 0, 0, 1]), ([5], [1])])
def test_degenerate_tables_are_attacked(strategy, x, y):
    bad = poison(pd.DataFrame({"x": x}), pd.Series(y), 1, strategy, LinearRegression(), refits=12)
    assert np.isfinite(bad.y).all()
    assert bad.damage > 0 or strategy == "indistinguishable"


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"budget": 0.02}, "number of rows"),
        ({"budget": 401}, "from 0 to 400"),
        ({"budget": -1}, "budget"),
        ({"strategy": "worst"}, "estimator"),
        ({"strategy": "sneaky"}, "one_sided"),
        ({"y": [1, 2]}, "400 rows"),
        ({"noise": 0}, "noise"),
        ({"shift": np.inf}, "shift"),
        ({"at": [[1, 2]]}, "at has 2 inputs"),
    ],
)
def test_bad_input_is_named(options, word):
    X, y = data()
    with pytest.raises(ValueError, match=word):
        poison(**{"X": X, "y": y, "budget": 5, "strategy": "random"} | options)
