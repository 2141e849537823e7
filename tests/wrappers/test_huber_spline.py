from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest
from made_up_rows import cosine, dates, load_curve, rms, sensor_log
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import CertifiedRegressor, HuberSplineRegressor, SteadyRegressor, load, save
from steadfit.audit import poisoning_range
from steadfit.files.write.lookup import data_range

GRID = np.linspace(0, 1, 101)[:, None]


@parametrize_with_checks([HuberSplineRegressor()])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("inputs", [1, 4])
def test_each_tier_is_the_minimum(inputs):
    X, y = cosine(150, inputs)
    y[::10] += 5
    spline = HuberSplineRegressor().fit(X, y, np.arange(150) % 3).spline_
    rows, size = spline.design(spline.X, spline.noise), len(spline.penalty)
    design, penalty = np.column_stack([rows.times(unit) for unit in np.eye(size)]), np.zeros((size, size))
    for i, j in zip(*np.triu_indices(size), strict=True):
        penalty[i, j] = penalty[j, i] = spline.penalty[i, j - i] if j - i < spline.penalty.shape[1] else 0
    for tier in spline.tiers:
        slow = naive.huber_spline(design, spline.y, spline.weight * tier.weights(rows), penalty, spline.threshold)
        assert_allclose(design @ tier.coef, design @ slow, atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shift", [0, 1e4])
def test_it_follows_new_rows_with_last_years_choices(shift):
    like, (X, y) = SteadyRegressor().fit(*cosine(2000)), cosine(2000, seed=1)
    y += shift
    y[::100] = 1e300
    model = clone(CertifiedRegressor(estimator=HuberSplineRegressor(like=like))).estimator.fit(X, y)
    assert np.abs(model.predict(GRID) - np.cos(5 * GRID[:, 0]) - shift).mean() < 0.03
    before = model.predict(GRID)
    like.fit(X, -y)
    assert_array_equal(model.predict(GRID), before)


def test_it_keeps_the_period_and_the_bounds():
    X, y = cosine(500)
    like = SteadyRegressor(period=2 * np.pi / 5, bounds=(None, 0.5)).fit(3 * X, np.cos(15 * X[:, 0]) + y / 10)
    model = HuberSplineRegressor(like=like).fit(3 * X, np.cos(15 * X[:, 0]))
    assert_allclose(model.predict(GRID + 4 * np.pi), model.predict(GRID), atol=1e-9)
    assert model.predict(GRID).max() == 0.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [slice(0, None, 7), slice(0, 120)])
def test_constant_labels_may_have_holes_in_the_input(rows):
    X = np.linspace(0, 1, 200)[:, None]
    X[rows] = np.nan
    assert_allclose(HuberSplineRegressor().fit(X, np.full(200, 3.0)).predict(X), 3)


def test_a_constant_fit_is_a_huber_location():
    X = np.ones((40, 1))
    y = np.r_[np.random.default_rng(0).normal(3, 0.1, 39), 1e9]
    model = HuberSplineRegressor(like=SteadyRegressor().fit(X, y)).fit(X, y)
    assert_allclose(poisoning_range(model, [[1]], 2), 3, atol=0.1)


def test_rows_beyond_the_knots_are_left_out_with_a_warning():
    X, y = cosine(600)
    model = HuberSplineRegressor(like=SteadyRegressor().fit(X, y))
    alone = model.fit(X, y).predict(GRID)
    with pytest.warns(UserWarning, match="600 of 1,200 rows lie beyond"):
        assert_array_equal(model.fit(np.r_[X, X + 2], np.r_[y, y + 9]).predict(GRID), alone)


def test_dates_are_read_as_like_reads_them_and_it_is_saved(tmp_path):
    X, y = cosine(300)
    table = pd.DataFrame({"day": pd.Timestamp("2024") + pd.to_timedelta((1e6 * X[:, 0]).round(), "s")})
    model = HuberSplineRegressor(like=SteadyRegressor().fit(table, y)).fit(table.astype("datetime64[s]"), y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert np.ptp(data_range(loaded)) == np.ptp((1e6 * X).round())
    assert np.abs(loaded.predict(table) - np.cos(5 * X[:, 0])).mean() < 0.1
    assert_array_equal(poisoning_range(loaded, table, 1), poisoning_range(model, table, 1))
    assert_array_equal(clone(loaded).fit(table, y).predict(table), model.predict(table))


def test_like_must_be_fitted_and_hold_its_penalty():
    X, y = cosine(100)
    old = SteadyRegressor().fit(X, y)
    old.bands_ = replace(old.bands_, penalty=None)
    for like, cause in (SteadyRegressor(), "a fitted SteadyRegressor"), (3, "like"), (old, "format 1"):
        with pytest.raises(ValueError, match=cause):
            HuberSplineRegressor(like=like).fit(X, y)


@pytest.mark.parametrize("wander", [0.0, 0.5])
def test_a_logs_routines_are_kept_and_the_proof_still_holds(wander):
    seconds, y = sensor_log(42, wander=wander)
    X, trusted = dates(seconds), SteadyRegressor().fit(dates(seconds), sensor_log(42, wander=wander, seed=1)[1])
    model = HuberSplineRegressor(like=trusted).fit(X, y + 0.3)
    assert rms(model.predict(X) - load_curve(seconds) - 0.3) < 0.05 + wander / 2
    low, high = poisoning_range(model, X[500:520], 10)
    attacked = HuberSplineRegressor(like=trusted).fit(X, y + 0.3 + 1e6 * (np.abs(np.arange(len(y)) - 510) < 5))
    assert ((low <= attacked.predict(X[500:520])) & (attacked.predict(X[500:520]) <= high)).all()
