"""The default estimator's settings, bands and verdicts."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import SteadyRegressor

GRID = np.linspace(0.01, 0.99, 500)[:, None]


def wave(rows=2000, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 1))
    return X, np.sin(5 * X[:, 0]) + noise * rng.normal(size=rows), rng


def error(model):
    return np.abs(model.predict(GRID) - np.sin(5 * GRID[:, 0])).max()


@parametrize_with_checks([SteadyRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_a_search_and_a_pickle():
    X, y, _ = wave(500)
    pipeline = make_pipeline(StandardScaler(), SteadyRegressor())
    search = GridSearchCV(pipeline, {"steadyregressor__bandwidth": [0.5, 50.0]}, cv=3).fit(X, y)
    assert search.best_params_ == {"steadyregressor__bandwidth": 0.5}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize(
    "setting",
    [
        {"outliers": "left"},
        {"monotone": 2},
        {"monotone": [1, 1]},
        {"bounds": (2, 1)},
        {"period": -1},
        {"extrapolate": "wrap"},
        {"bandwidth": -1},
        {"lipschitz": "steep"},
        {"n_jobs": 0},
        {"random_state": -1},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        SteadyRegressor(**setting).fit(*wave(50)[:2])


@pytest.mark.parametrize("rows", [2000, 200_000])
def test_a_block_is_one_suspect_region_and_is_bridged(rows):
    X, y, rng = wave(rows)
    block, junk = np.abs(X[:, 0] - 0.5) < 0.04, rng.random(rows) < 0.05
    model = SteadyRegressor().fit(X, np.where(junk, rng.uniform(-10, 10, rows), y + 3 * block))
    (region,) = model.suspect_regions_
    assert [region.low[0], region.high[0]] == pytest.approx([0.46, 0.54], abs=0.006)
    assert region.rejected_share > 0.9
    assert model.support([[0.3], [0.5]]).tolist() == ["measured", "bridged"]
    assert error(model) < 2.5 / np.sqrt(rows)


def test_a_partial_outage_on_rounded_inputs_is_one_region():
    X, y, rng = wave(8000)
    X = X.round(3)
    y[(np.abs(X[:, 0] - 0.3) < 0.08) & (rng.random(8000) < 0.7)] = -3
    assert len(SteadyRegressor().fit(X, y).suspect_regions_) == 1


def test_scattered_bad_rows_make_no_region():
    X, y, rng = wave(8000)
    y[rng.random(8000) < 0.2] = -3
    assert not SteadyRegressor().fit(X, y).suspect_regions_


def test_screen_repeats_the_fits_verdicts_and_gives_reasons():
    X, y, rng = wave()
    y[rng.random(2000) < 0.1] = 0.25
    y += 2 * (np.abs(X[:, 0] - 0.7) < 0.02) * (y != 0.25)
    model = SteadyRegressor().fit(X, y)
    assert np.array_equal(model.screen(X, y).flagged, ~model.inlier_mask_)
    x = np.array([0.2, 0.2, 0.2, 0.7, 1e4, 0.2, 0.2])
    rows = model.screen(x[:, None], np.sin(5 * x) * [1, 1, 1, 1, 1, 0, 1] + [0, 2, -2, 2, 0, 0.25, np.nan])
    assert rows.reason.tolist() == ["", "above", "below", "suspect_region", "far_input", "stuck", "missing"]
    assert rows.score[1] == pytest.approx(20, rel=0.2)


@pytest.mark.parametrize("inputs", [1, 2, 5])
def test_the_gradient_is_the_slope_of_the_predictions(inputs):
    rng = np.random.default_rng(0)
    X = rng.random((1500, inputs))
    model = SteadyRegressor().fit(X, np.sin(3 * X[:, 0] * X[:, -1]) + 0.05 * rng.normal(size=1500))
    at = 0.1 + 0.8 * X[:50]
    slopes = [(model.predict(at + step) - model.predict(at - step)) / 2e-6 for step in 1e-6 * np.eye(inputs)]
    assert model.gradient(at) == pytest.approx(np.transpose(slopes), abs=1e-5)
    assert np.array_equal(model.predict(at)[:1], model.predict(at[:1]))


@pytest.mark.parametrize("inputs", [1, 2, 5])
@pytest.mark.parametrize("sign", [1, -1])
def test_monotone_holds_exactly(inputs, sign):
    rng = np.random.default_rng(inputs)
    X = rng.random((1500, inputs))
    y = sign * (X[:, 0] + 0.3 * np.sin(12 * X[:, 0])) * (1 + X[:, -1]) + 0.1 * rng.normal(size=1500)
    model = SteadyRegressor(monotone=[sign] + [0] * (inputs - 1)).fit(X, y)
    for row in X[:20]:
        line = np.tile(row, (400, 1))
        line[:, 0] = np.linspace(-0.2, 1.2, 400)
        assert (sign * np.diff(model.predict(line))).min() >= -1e-12
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y)


def test_bounds_hold_exactly():
    X, y, _ = wave()
    model = SteadyRegressor(bounds=(-0.95, 0.9), extrapolate="linear").fit(X, y)
    values = model.predict(np.linspace(-3, 3, 2000)[:, None])
    assert (values.min(), values.max()) == (-0.95, 0.9)


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_period_holds_exactly_and_joins_the_ends(inputs):
    rng = np.random.default_rng(0)
    X = rng.uniform(-400, 900, (3000, inputs))
    truth = np.sin(np.radians(X[:, 0])) + (X[:, -1] / 900 if inputs > 1 else 0)
    y = truth + 0.1 * rng.normal(size=3000) + 4 * (np.abs((X[:, 0] + 10) % 360 - 10) < 8)
    model = SteadyRegressor(period=[360] + [0] * (inputs - 1)).fit(X, y)
    assert model.predict(X + 720 * np.eye(inputs)[0]) == pytest.approx(model.predict(X), abs=1e-9)
    assert np.abs(model.predict(X) - truth).max() < 0.08
    turn = np.column_stack([np.linspace(0, 360, 3601), np.zeros((3601, inputs - 1))])
    assert np.abs(np.diff(model.predict(turn))).max() < 0.003


@pytest.mark.parametrize("gap", [0.7, 3.0])
@pytest.mark.parametrize(("side", "offset"), [("above", 0), ("below", 1)])
def test_two_even_curves_raise_a_doubt_that_its_hint_settles(gap, side, offset):
    X, y, _ = wave()
    y[::2] += gap
    assert "outliers" in [doubt.hint for doubt in SteadyRegressor().fit(X, y).doubts_]
    model = SteadyRegressor(outliers=side).fit(X, y)
    assert not model.doubts_
    assert np.abs(model.predict(GRID) - np.sin(5 * GRID[:, 0]) - offset * gap).max() < 0.08


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_one_sided_outliers_may_be_the_majority(share):
    X, y, rng = wave(4000)
    y -= (rng.random(4000) < share) * rng.uniform(0.3, 3, 4000)
    assert error(SteadyRegressor(outliers="below").fit(X, y)) < 0.1


def test_a_large_jump_raises_a_doubt_that_a_slope_limit_settles():
    X, y, _ = wave()
    shifted = X[:, 0] > 0.8
    model = SteadyRegressor().fit(X, y + 3 * shifted)
    assert [doubt.hint for doubt in model.doubts_] == ["lipschitz"]
    assert model.inlier_mask_.mean() > 0.99
    model = SteadyRegressor(lipschitz=6).fit(X, y + 3 * shifted)
    assert not model.inlier_mask_[shifted].any()
    assert model.inlier_mask_[~shifted].mean() > 0.99


def test_a_bandwidth_sets_the_detail():
    X, y, _ = wave()
    models = [SteadyRegressor(bandwidth=width).fit(X, y) for width in (0.02, 0.2)]
    assert [model.bandwidth_[0] for model in models] == pytest.approx([0.02, 0.2], rel=0.1)
    assert np.std(np.diff(models[0].predict(GRID), 2)) > 3 * np.std(np.diff(models[1].predict(GRID), 2))


@pytest.mark.parametrize("rows", [3000, 100_000])
@pytest.mark.parametrize("wrong", [lambda y: y + 2, lambda y: y + 0.3, lambda y: 0.5 * y, lambda y: 0 * y])
def test_one_large_group_cannot_outvote_ten_others(rows, wrong):
    X, y, rng = wave(rows)
    groups = np.where(rng.random(rows) < 0.7, "large", rng.integers(0, 10, rows).astype(str))
    model = SteadyRegressor().fit(X, np.where(groups == "large", wrong(y), y), groups=groups)
    assert error(model) < 0.08
    assert model.inlier_mask_[groups == "large"].mean() < 0.01
    assert model.inlier_mask_[groups != "large"].mean() > 0.99


def test_honest_groups_are_all_kept():
    X, y, rng = wave()
    groups = rng.integers(0, 12, 2000)
    assert SteadyRegressor().fit(X, y + 0.03 * rng.normal(size=12)[groups], groups=groups).inlier_mask_.mean() > 0.99


def test_weights_pull_the_fit():
    X, y, _ = wave()
    heavy = np.arange(2000) % 2 == 0
    model = SteadyRegressor().fit(X, y + 0.1 * heavy, sample_weight=np.where(heavy, 9, 1))
    assert np.mean(model.predict(GRID) - np.sin(5 * GRID[:, 0])) == pytest.approx(0.09, abs=0.01)


@pytest.mark.parametrize("rows", [4000, 60_000])
@pytest.mark.parametrize("skewed", [False, True])
def test_observation_bands_cover_quiet_and_noisy_rows(rows, skewed):
    rng = np.random.default_rng(0)

    def draw(n):
        x = rng.random(n)
        noise = (rng.gamma(3, size=n) - 3) / np.sqrt(3) if skewed else rng.normal(size=n)
        return x[:, None], np.sin(5 * x) + (0.05 + 0.4 * x**2) * noise

    X, y = draw(rows)
    y[: rows // 10] = rng.choice([-1, 1], rows // 10) * rng.uniform(5, 9, rows // 10)
    model, (X, y) = SteadyRegressor().fit(X, y), draw(40_000)
    low, high = model.predict_interval(X)
    for part in (X[:, 0] < 0.3, X[:, 0] > 0.7):
        assert 0.93 < ((low < y) & (y < high))[part].mean() < 0.97
    assert (y < low).mean() == pytest.approx((y > high).mean(), abs=0.015)
    assert model.screen(X, y).flagged.mean() < 0.01


@pytest.mark.parametrize(("rows", "seeds"), [(200, 40), (3000, 40), (50_000, 20)])
def test_curve_bands_cover_the_truth(rows, seeds):
    covered = []
    for seed in range(seeds):
        X, y, _ = wave(rows, seed, 0.3)
        y[: rows // 10] += 6
        low, high = SteadyRegressor().fit(X, y).predict_interval(GRID, kind="curve")
        covered.append((low < np.sin(5 * GRID[:, 0])) & (np.sin(5 * GRID[:, 0]) < high))
    assert 0.91 < np.mean(covered) < 0.99


def test_the_curve_band_widens_over_a_rejected_region():
    X, y, _ = wave()
    y[np.abs(X[:, 0] - 0.5) < 0.08] = 9
    low, high = SteadyRegressor().fit(X, y).predict_interval([[0.25], [0.5]], kind="curve")
    assert high[1] - low[1] > 1.3 * (high[0] - low[0])


@pytest.mark.parametrize("inputs", [1, 2])
def test_threads_and_batches_change_nothing(inputs):
    rng = np.random.default_rng(0)
    X = rng.random((200_000, inputs))
    y = np.sin(5 * X.sum(axis=1)) + 0.1 * rng.normal(size=len(X)) + 5 * (X[:, 0] < 0.03)
    expected = SteadyRegressor(n_jobs=1).fit(X, y).predict(X)
    assert np.array_equal(SteadyRegressor(n_jobs=2).fit(X, y).predict(X), expected)
    parts = np.split(np.argsort(X[:, 0]), [0, 10, 5000, 90_000])
    streamed = SteadyRegressor().fit_batches(lambda: ((X[part], y[part]) for part in parts))
    assert streamed.predict(X) == pytest.approx(expected, abs=1e-7)


def test_phases_that_differ_only_by_rounding_do_not_get_ever_more_knots():
    x = np.arange(128.0)
    y = np.exp(30 * x / 128)
    assert np.isfinite(SteadyRegressor(period=0.7).fit(x[:, None], y).predict(x[:, None])).all()
