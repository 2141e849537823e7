"""Estimators that hold a trusted model fixed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor

from steadfit import CertifiedRegressor, HuberSplineRegressor, SteadyRegressor, load, save
from steadfit.audit import Ball, found_range, poison, poisoning_range, prediction_range

pytestmark = pytest.mark.filterwarnings("ignore:.*look bad")


def waves(rows, inputs, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    return X, np.sin(5 * X).sum(axis=1) + rng.normal(0, 0.2, rows)


def holds(ends, values):
    return ((ends[0] <= values) & (values <= ends[1])).all()


@pytest.fixture(scope="module")
def trusted():
    return SteadyRegressor().fit(*waves(2000, 5, 0))


def test_five_inputs_have_a_narrow_range_and_follow_a_real_shift(trusted):
    (X, y), at = waves(3000, 5, 1), waves(100, 5, 2)[0]
    model = CertifiedRegressor(like=trusted).fit(X, y + 0.3)
    assert np.ptp(poisoning_range(model, at, 30, any_rows=True), axis=0).mean() < 0.7
    assert_array_equal(model.predict(at), SteadyRegressor().fit(X, y + 0.3).predict(at))
    assert not model.clipped(at).any()


def test_the_corridor_is_the_quartiles_of_the_nearest_residuals(trusted):
    (X, y), at = waves(256, 5, 1), waves(9, 5, 2)[0]
    model = CertifiedRegressor(estimator=KNeighborsRegressor(1), budget=4, like=trusted).fit(X, y)
    sides, ends = trusted.surface_.high - trusted.surface_.low, []
    for point in at:
        near = np.argsort(np.abs((X - point) / sides).sum(axis=1))[: 6 * 4 + 16]
        low, high = np.sort((y - trusted.predict(X))[near])[[9, -10]]
        ends.append(trusted.predict([point]) + np.array([low - (high - low) / 8, high + (high - low) / 8]))
    assert_allclose(np.transpose(model.corridor(at)), ends)
    assert_allclose(model.predict(at), np.clip(model.estimator_.predict(at), *model.corridor(at)))


@pytest.mark.parametrize("lipschitz", [None, 0.2])
def test_no_added_removed_or_moved_rows_leave_the_range(trusted, lipschitz):
    (X, y), at, rng = waves(400, 5, 1), waves(3, 5, 2)[0], np.random.default_rng(0)
    model = CertifiedRegressor(estimator=KNeighborsRegressor(1), budget=0.02, like=trusted, lipschitz=lipschitz)
    ends, reached = poisoning_range(model.fit(X, y), at, 8, any_rows=True), 0
    for _ in range(16):
        k, sign = rng.integers(3), rng.choice([-1, 1])
        near = np.argsort(np.abs(X - at[k]).sum(axis=1))[:40]
        kept = np.delete(np.arange(400), near[np.argsort(sign * (y - trusted.predict(X))[near])[: rng.choice([0, 8])]])
        places = at[k] + rng.choice([0, 0, 0, 1e6], (8, 1))
        moved = clone(model).fit(np.r_[X[kept], places], np.r_[y[kept], [sign * 1e200] * 8]).predict(at)
        assert holds(ends, moved)
        reached = max(reached, np.abs(moved - np.mean(ends, axis=0))[k] / np.ptp(ends, axis=0)[k] * 2)
    assert reached > 0.7


def test_searches_stay_within_both_kinds_of_range():
    like, (X, y), at = SteadyRegressor().fit(*waves(600, 1, 0)), waves(600, 1, 1), np.array([[0.2], [0.47], [0.5]])
    y += 3 * np.exp(-(((X[:, 0] - 0.5) / 0.02) ** 2))
    for inner in None, HuberSplineRegressor(like=like):
        model = CertifiedRegressor(estimator=inner, budget=40, like=like).fit(X, y)
        bad = poison(X, y, 10, estimator=model, at=at[:1], refits=4)
        assert holds(poisoning_range(model, at, 10), clone(model).fit(X, bad.y).predict(at))
    model = CertifiedRegressor(budget=40, like=like).fit(X, y)
    ends, inner = prediction_range(model, at, Ball(0.02)), prediction_range(model.estimator_, at, Ball(0.02))
    assert model.clipped(at)[2]
    assert holds(ends, found_range(model, at, Ball(0.02)))
    assert_allclose(np.array(ends)[:, 0], np.array(inner)[:, 0])


def test_the_columns_are_read_as_the_trusted_model_reads_them(tmp_path):
    X, y = waves(600, 1, 0)
    old = pd.DataFrame({"x": X[:, 0], "unit": np.arange(600) % 3 * 10, "on": np.arange(600) % 2 == 0})
    y += np.array([0, 9, 2])[old.unit // 10] + 4 * old.on
    like = SteadyRegressor(categorical=["unit"]).fit(old, y)
    new = old.assign(unit=old.unit.replace(0, 5), on=old.on.astype(object))
    model = CertifiedRegressor(like=like, budget=3).fit(new, y)
    assert model.columns_.levels == ((), ("0", "10", "20", "5"), ("False", "True"))
    assert np.abs(model.predict(new) - y).mean() < 0.3
    ends = poisoning_range(model, old[:12], 2)
    new.loc[0, "unit"], new.loc[1, "on"] = 0, 1
    assert holds(ends, clone(model).fit(new, y).predict(old[:12]))
    save(model, tmp_path / "model")
    assert_array_equal(poisoning_range(load(tmp_path / "model"), old[:12], 2), ends)
    with pytest.raises(ValueError, match="feature names"):
        model.fit(new[["unit", "x", "on"]], y)


@pytest.mark.parametrize("kind", [CertifiedRegressor, HuberSplineRegressor])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_grid_over_like_works_and_one_over_its_settings_is_refused(kind, frozen):
    X, y = waves(400, 1, 0)
    likes = [SteadyRegressor(bandwidth=width).fit(X, y) for width in (2.0, "auto")]
    grid = {"like": [FrozenEstimator(like) if frozen else like for like in likes]}
    search = GridSearchCV(kind(), grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_estimator_.like_.bandwidth == likes[search.best_index_].bandwidth
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    with pytest.raises(ValueError, match="like__bandwidth would have no effect"):
        GridSearchCV(kind(like=likes[0]), {"like__bandwidth": [0.1, 1]}, cv=2).fit(X, y)
    for like in SteadyRegressor(), "last month":
        with pytest.raises(ValueError, match="fitted SteadyRegressor"):
            kind(like=like).fit(X, y)
