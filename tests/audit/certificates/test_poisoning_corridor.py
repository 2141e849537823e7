"""No attack leaves the range of a certified fit."""

import itertools

import numpy as np
import pandas as pd
import pytest
from made_up_rows import cosine
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.dummy import DummyRegressor

from steadfit import CertifiedRegressor, HuberKernelRegressor, PartitionMedianRegressor, SteadyRegressor
from steadfit.audit import Ball, found_range, poison, poisoning_range, prediction_range, rows_needed
from steadfit.core.certified.corridor import Corridor, narrowed
from steadfit.core.certified.corridor_plan import budget_rows, plans

pytestmark = pytest.mark.filterwarnings("ignore:.*look bad")


class Obedient(RegressorMixin, BaseEstimator):
    """Predicts the label of greatest size, so one row controls it. Some labels break it."""

    def fit(self, X, y, sample_weight=None):
        self.value_, self.inlier_mask_ = y[np.abs(y).argmax()], np.ones(len(y), bool)
        if self.value_ == 1e7:
            raise RuntimeError("broken")
        return self

    def predict(self, X):
        return np.full(len(X), {1e8: np.nan, 1e9: np.inf}.get(self.value_, self.value_))


def holds(ends, values):
    return ((ends[0] <= values) & (values <= ends[1])).all()


@pytest.mark.parametrize("lipschitz", [None, 1.0])
@pytest.mark.parametrize("ties", [False, True])
def test_no_change_of_one_row_leaves_the_range(lipschitz, ties):
    rng = np.random.default_rng(0)
    X, y, at = 3 * rng.random((18, 1)), rng.normal(size=18), np.array([[-1], [0.5], [2]])
    X, y = (X.round(), y.round()) if ties else (X, y)
    model = CertifiedRegressor(estimator=Obedient(), budget=1, lipschitz=lipschitz)
    ends = poisoning_range(model.fit(X, y), at, 1)
    assert np.isfinite(ends).all()
    added = [None, *itertools.product([0, 0.5, 2, 1e300], [-1e300, 1e300])]
    for removed, new in itertools.product([[], *range(18)], added):
        rows, labels = np.delete(X, removed, axis=0), np.delete(y, removed)
        if new:
            rows, labels = np.r_[rows, [new[:1]]], np.r_[labels, new[1]]
        assert holds(ends, model.fit(rows, labels).corridor(at))


@pytest.mark.parametrize("seed", range(24))
def test_no_mixed_attack_shifts_the_corridor_past_its_limits(seed):
    """The budget is a share, so added and removed rows change the plan too."""
    rng = np.random.default_rng(seed)
    rows, inputs = rng.choice([12, 40, 130, 260]), 1 + seed % 3
    X, y = cosine(rows, inputs, seed)
    X, y = (X.round(1), (2 * y).round()) if seed % 2 else (X, y)
    settings = rng.choice([0.3, 2], inputs), np.arange(inputs) == 2, rng.choice([0.03, 0.1, 0.2]), seed % 4 < 2
    corridor, at = Corridor(X, y, *settings), rng.uniform(-0.1, 1.1, (3, inputs)).round(1)
    budget = int(budget_rows(settings[2], rows))
    ends = np.array([narrowed(limits, -np.inf, np.inf) for limits in corridor.limits(at, budget)])
    ends = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    assert np.isfinite(ends).all()
    for _ in range(40):
        aim = at[rng.integers(3)]
        near = np.argsort(np.abs(X - aim).sum(axis=1))[: budget * rng.choice([1, 3, 6])]
        order = rng.choice([y[near], -y[near], X[near, 0], rng.random(len(near))])
        kept = np.delete(np.arange(rows), near[np.argsort(order)[: rng.choice([0, budget, budget])]])
        count = rng.choice([0, budget, budget])
        places = aim + rng.choice([0, 0.1, 9]) * rng.choice([-1, 1], rng.choice([1, count]) if count else 1)[:, None]
        labels = np.where(np.arange(count) < rng.choice([0, count, rng.integers(count + 1)]), -1e200, 1e200)
        changed = np.r_[X[kept], np.broadcast_to(places, (count, inputs))], np.r_[y[kept], labels]
        if plans(settings[2], len(changed[1]), False):
            assert holds(ends, narrowed(Corridor(*changed, *settings).limits(at)[0], -np.inf, np.inf))


@pytest.mark.filterwarnings("ignore:.*failed on these rows")
@pytest.mark.parametrize("label", [-1e300, 1e7, 1e8, 1e9])
def test_a_fit_that_fails_or_gives_no_number_stays_in_range(label):
    (X, y), at = cosine(300), np.linspace(0, 1, 9)[:, None]
    weight = np.random.default_rng(0).choice([0, 1, 50], 300)
    model = CertifiedRegressor(estimator=Obedient(), budget=5).fit(X, y, weight)
    y[np.argsort(np.abs(X[:, 0] - 0.5) + (weight == 0))[:5]] = label
    assert holds(poisoning_range(model, at, 5), clone(model).fit(X, y, weight).predict(at))


@pytest.mark.parametrize("lipschitz", [None, 6])
def test_the_worst_attack_on_the_default_stays_in_range(lipschitz):
    X, y = cosine(600)
    model = CertifiedRegressor(budget=0.03, lipschitz=lipschitz).fit(X, y)
    for at in ([[0.0]], [[0.6]]):
        bad = poison(X, y, 18, estimator=model, at=at, refits=8)
        assert bad.damage > 0
        assert holds(poisoning_range(model, at, 18), clone(model).fit(X, bad.y).predict(at))


@pytest.mark.parametrize(("lipschitz", "limit"), [(None, 1.2), (6, 0.65)])
def test_it_is_narrow_and_costs_no_accuracy(lipschitz, limit):
    (X, y), at = cosine(5000), np.linspace(0.005, 0.995, 100)[:, None]
    model = CertifiedRegressor(budget=0.02, lipschitz=lipschitz).fit(X, y)
    assert np.ptp(poisoning_range(model, at, 100), axis=0).mean() < limit
    assert not model.clipped(at).any()


def test_an_inner_proof_narrows_the_range_unless_rows_may_be_added():
    (X, y), at = cosine(1000), np.linspace(0, 1, 15)[:, None]
    inner = HuberKernelRegressor(bandwidth=0.04, threshold=0.3).fit(X, y)
    model, plain = (CertifiedRegressor(estimator=fit, budget=30).fit(X, y) for fit in (inner, DummyRegressor()))
    assert_array_equal(poisoning_range(model, at[1:-1], 3), poisoning_range(inner, at[1:-1], 3))
    assert_array_equal(poisoning_range(model, at, 30, any_rows=True), poisoning_range(plain, at, 30))
    assert not np.isfinite(poisoning_range(inner, at, 30)).all()
    assert holds(poisoning_range(plain, at, 30), poisoning_range(model, at, 30))
    with pytest.raises(ValueError, match="only a CertifiedRegressor"):
        poisoning_range(inner, at, 3, any_rows=True)


@pytest.mark.filterwarnings("ignore:.*failed on these rows")
def test_a_part_that_fails_is_covered_too():
    X, y = cosine(300)
    y[::10] = 5  # every part predicts this
    model = CertifiedRegressor(estimator=PartitionMedianRegressor(estimator=Obedient(), parts=3), budget=9).fit(X, y)
    ends, y[0] = poisoning_range(model, X[:20], 1), 1e7
    assert model.fit(X, y).estimator_ is None
    assert holds(ends, model.predict(X[:20]))


def test_rows_needed_is_the_first_budget_that_reaches():
    (X, y), at = cosine(600), np.linspace(0, 1, 5)[:, None]
    model = CertifiedRegressor(budget=20).fit(X, y)
    reach = np.array([np.abs(poisoning_range(model, at, k) - model.predict(at)).max(axis=0) for k in range(60)])
    assert np.isinf(reach[-1]).all()
    for amount in (0.01, 1.0, 1e6):
        assert_array_equal(rows_needed(model, at, amount), (reach >= amount).argmax(axis=0))


def test_dates_levels_and_missing_inputs_have_a_range():
    X, y = cosine(200)
    days = pd.Timestamp("2024") + pd.to_timedelta(X[:, 0], "D")
    table = pd.DataFrame({"day": days, "site": ["a", "b"] * 100, "load": np.where(y > 1, np.nan, X[:, 0])})
    model = CertifiedRegressor(estimator=Obedient(), budget=3, scale=["1d", 1, 1]).fit(table, y + [0, 50] * 100)
    low, high = poisoning_range(model, table.dropna().astype({"day": "datetime64[ms]"}), 3)
    assert_array_equal(low > 10, table.dropna()["site"] == "b")
    assert (high - low < 30).all()
    assert np.isfinite(poisoning_range(model, table[y > 1], 3)).all()


@pytest.mark.parametrize("lipschitz", [None, 6])
def test_the_range_for_moved_inputs_covers_the_clipping(lipschitz):
    (X, y), at, threat = cosine(800), np.array([[0.2], [0.47], [0.5]]), Ball(0.02)
    y += 3 * np.exp(-(((X[:, 0] - 0.5) / 0.02) ** 2))
    model = CertifiedRegressor(budget=60, lipschitz=lipschitz).fit(X, y)
    ends, inner = prediction_range(model, at, threat), prediction_range(model.estimator_, at, threat)
    assert holds(ends, found_range(model, at, threat))
    assert model.predict(at)[2] < inner[0][2]
    assert_array_equal(np.array(ends)[:, 0], np.array(inner)[:, 0])


def test_subclasses_that_predict_otherwise_are_refused():
    class Shifted(SteadyRegressor):
        def predict(self, X):
            return super().predict(X) + 1

    class Renamed(SteadyRegressor):
        pass

    X, y = cosine(100)
    assert np.isfinite(prediction_range(Renamed().fit(X, y), X[:2], Ball(0.1))).all()
    for model in Shifted(), CertifiedRegressor(estimator=Shifted()), PartitionMedianRegressor(estimator=Shifted()):
        with pytest.raises(ValueError, match="Shifted, which predicts with code of its own"):
            prediction_range(model.fit(X, y), X[:2], Ball(0.1))
