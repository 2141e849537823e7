from dataclasses import replace

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import CertifiedRegressor, SteadyRegressor, load, save
from steadfit.audit import poisoning_range
from steadfit.core.certified.corridor import narrowed
from steadfit.core.certified.corridor_plan import budget_rows, plans

GRID = np.linspace(0, 1, 101)[:, None]


def cosine(rows, inputs=1):
    rng = np.random.default_rng(0)
    X = rng.random((rows, inputs))
    return X, np.cos(5 * X[:, 0]) + 0.2 * rng.normal(size=rows)


@pytest.mark.filterwarnings("ignore:.*look bad")
@parametrize_with_checks([CertifiedRegressor()])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("lipschitz", [None, 4])
@pytest.mark.parametrize(("inputs", "ties"), [(1, False), (1, True), (2, False), (2, True)])
def test_the_corridor_is_the_formula(lipschitz, inputs, ties):
    X, y = cosine(70, inputs)
    X, at = (8 * X).round() / 8 if ties else X, np.random.default_rng(1).integers(-1, 10, (12, inputs)) / 8
    model = CertifiedRegressor(estimator=LinearRegression(), budget=2, lipschitz=lipschitz, scale=1).fit(X, y)
    plan = model.corridor_.plans()[0]
    slow = [naive.corridor(X, y, point, lipschitz or 1, plan, bool(lipschitz)) for point in at]
    assert_allclose(np.transpose(model.corridor(at)), slow, atol=1e-12)


@pytest.mark.parametrize("lipschitz", [None, 4])
@pytest.mark.parametrize("inputs", [1, 2])
def test_predictions_are_clipped_to_the_corridor(lipschitz, inputs):
    X, y = cosine(600, inputs)
    y[:9] += 5
    model = CertifiedRegressor(estimator=KNeighborsRegressor(1), budget=10, lipschitz=lipschitz).fit(X, y)
    assert_array_equal(model.predict(X), np.clip(y, *model.corridor(X)))
    assert_array_equal(model.clipped(X), model.predict(X) != y)
    assert 0 < model.clipped(X).mean() < 0.9


@pytest.mark.parametrize("lipschitz", [None, 4])
@pytest.mark.parametrize("seed", range(6))
def test_counting_labels_settles_only_values_that_the_corridor_holds(lipschitz, seed):
    random = np.random.default_rng(seed)
    X, y = cosine(1500, 3)
    X[:, 1], X[:, 2] = (X[:, 1] * [4, 10**6][seed % 2]).round(), (3 * X[:, 2]).round()
    y = y.round(1) if seed % 3 else y
    settings = {"lipschitz": [lipschitz, 1 / X[:, 1].max(), 1]} if lipschitz else {}
    corridor = CertifiedRegressor(estimator=LinearRegression(), budget=20, **settings).fit(X, y).corridor_
    corridor = replace(corridor, is_category=np.array([False, False, seed > 2]))
    (limits,), values = corridor.limits(X), y + random.normal(0, 1.5, len(y))
    expected = narrowed(limits, values, values)[0]
    assert_array_equal(corridor.clip(X, values), expected)
    assert 0 < (expected != values).mean() < 1


def test_order_and_units_change_nothing():
    X, y = cosine(300, 2)
    X, order, units = (X * 16).round() / 16, np.random.default_rng(0).permutation(300), np.array([1024, 1 / 64])
    ends = CertifiedRegressor().fit(X, y).corridor(X)
    assert_array_equal(CertifiedRegressor().fit(X[order] * units, y[order]).corridor(X * units), ends)


def test_bands_and_flags_are_passed_on():
    X, y = cosine(1000)
    y += 3 * np.exp(-(((X[:, 0] - 0.5) / 0.02) ** 2)) + 9 * (np.arange(1000) < 3)
    model, own = CertifiedRegressor(budget=80).fit(X, y), SteadyRegressor().fit(X, y)
    same, expected = ~model.clipped(GRID), model.predict(GRID)
    assert not same[50]
    assert same[:30].all()
    assert_array_equal(model.inlier_mask_, own.inlier_mask_)
    found, whole = model.screen(X, y), ~model.clipped(X)
    assert_array_equal(found.flagged[whole], own.screen(X, y).flagged[whole])
    assert_allclose(found.score, (y - model.predict(X)) / found.scale, atol=1e-9)
    assert found.flagged[~whole & (found.score > 8)].sum() == (~whole & (found.score > 8)).sum() > 0
    assert not model.screen(GRID, expected).flagged.any()
    assert_array_equal(model.screen(GRID, expected).expected, expected)
    assert_allclose(model.screen(GRID, expected).score, 0, atol=1e-9)
    low, high = model.predict_interval(GRID, kind="curve")
    assert ((low <= expected) & (expected <= high)).all()
    assert_array_equal(low[same], own.predict_interval(GRID, kind="curve")[0][same])
    other = CertifiedRegressor(estimator=LinearRegression()).fit(X, y)
    assert not any(hasattr(other, name) for name in ("screen", "predict_interval", "inlier_mask_"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_it_warns_of_more_bad_rows_in_one_place_than_the_budget(estimator):
    X, y = cosine(2000)
    model = CertifiedRegressor(estimator=estimator, budget=20)
    model.fit(X, y + 9 * (np.arange(2000) < 60))
    with pytest.warns(UserWarning, match="more than the budget of 20"):
        model.fit(X, y + 9 * (np.abs(X[:, 0] - 0.5) < 0.015))


def test_labels_that_break_the_fit_give_the_middle_of_the_corridor():
    X, y = cosine(500)
    with pytest.warns(UserWarning, match="PoissonRegressor failed"):
        model = CertifiedRegressor(estimator=PoissonRegressor()).fit(X, y)
    assert_allclose(model.predict(GRID), np.mean(model.corridor(GRID), axis=0))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("searched", [False, True])
def test_weights_and_groups_reach_a_pipeline_or_a_search(routing, searched):
    X, y = cosine(300)
    weight, groups = np.exp(5 * X[:, 0]), np.arange(300) % 3 if searched else None
    with config_context(enable_metadata_routing=routing):
        last = LinearRegression()
        last = last.set_fit_request(sample_weight=True) if routing else last
        inner = make_pipeline(FunctionTransformer(), last)
        inner = GridSearchCV(inner, {}, cv=GroupKFold(3), scoring=lambda *_: 0) if searched else inner
        fits = [CertifiedRegressor(estimator=inner).fit(X, y, weight, groups)]
        if routing:
            params = {"sample_weight": weight} | ({"groups": groups} if searched else {})
            everything = [(np.arange(300), np.arange(300))]
            fits += cross_validate(
                fits[0], X, y, cv=everything, params=params, scoring=lambda *_: 0, return_estimator=True
            )["estimator"]
        else:
            fits.append(
                CertifiedRegressor(estimator=inner).fit(X, y, None, groups, linearregression__sample_weight=weight)
            )
    for fit in fits:
        assert_allclose(fit.estimator_.predict(GRID), LinearRegression().fit(X, y, weight).predict(GRID))


def test_weights_that_nothing_takes_are_refused():
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        CertifiedRegressor(estimator=make_pipeline(KNeighborsRegressor())).fit(*cosine(30), np.ones(30))


def test_it_is_saved_with_its_proof(tmp_path):
    model = CertifiedRegressor(lipschitz=6).fit(*cosine(300))
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(GRID), model.predict(GRID))
    assert_array_equal(poisoning_range(load(tmp_path / "model"), GRID, 3), poisoning_range(model, GRID, 3))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        *(({"budget": budget}, "budget") for budget in (0, -1, 2.5, "1%", 0.4, 11, 1e300)),
        ({"lipschitz": -1}, "lipschitz"),
        ({"scale": [1, 2]}, "scale"),
        ({"estimator": 3}, "estimator"),
        ({"estimator": SteadyRegressor(outliers="left")}, "outliers"),
    ],
    ids=str,
)
def test_bad_settings_are_named(setting, cause):
    with pytest.raises(ValueError, match=cause):
        CertifiedRegressor(**setting).fit(*cosine(30))


@pytest.mark.parametrize("sloped", [False, True])
@pytest.mark.parametrize("budget", [1, 5, 0.01, 0.1, 0.24])
def test_every_plan_that_an_attack_brings_about_is_deeper_than_the_budget(budget, sloped):
    for rows in [*range(1, 130), 999, 5000]:
        if now := plans(budget, rows, sloped):
            changed = int(budget_rows(budget, rows))
            assert all(2 * stage.depth <= min(stage.rows, rows + 1) for stage in now[0])
            assert all(stage.depth > changed for plan in plans(budget, rows, sloped, changed) for stage in plan)
