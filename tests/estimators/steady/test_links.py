"""Links, cuts at a floor, and rare events."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import steadfit
from steadfit import HuberSplineRegressor, SteadyRegressor, audit


def rms(values):
    return np.sqrt(np.mean(values**2))


def product(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 3))
    mean = np.exp(3 * X[:, 0] + np.sin(6 * X[:, 1]) - 2 * X[:, 2])
    return X, mean * rng.lognormal(-0.02, 0.2, rows), mean


def yes_or_no(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 3))
    chance = expit(4 * (X - 0.5).sum(axis=1) - 1)
    return X, 100.0 * (rng.random(rows) < chance), 100 * chance


@pytest.fixture(scope="module", params=["log", "logit"])
def linked(request):
    X, y, mean = {"log": product, "logit": yes_or_no}[request.param](2000)
    model = SteadyRegressor().fit(X, y)
    assert model.link_ == request.param
    return model, X, y, mean


def test_the_prediction_is_the_mean(linked):
    model, X, y, mean = linked
    assert rms(model.predict(X) - mean) < 0.12 * mean.mean()
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.02)
    assert model.n_flagged_ <= 2


def test_effects_that_add_get_no_link():
    rng = np.random.default_rng(0)
    X = rng.random((2000, 3))
    mean = 1 + 10 * X.sum(axis=1)
    assert SteadyRegressor().fit(X, mean * rng.normal(1, 0.05, 2000)).link_ == "identity"


def test_slipped_digits_are_flagged_at_every_size():
    X, y, _ = product(3000)
    slip = np.random.default_rng(1).choice([1, 10, 0.1], 3000, p=[0.96, 0.02, 0.02])
    trusted = SteadyRegressor().fit(X, y * slip).inlier_mask_
    assert trusted[slip != 1].mean() < 0.05
    assert trusted[slip == 1].mean() > 0.995


@pytest.mark.parametrize("extrapolate", ["hold", "linear"])
def test_gradients_match_differences(linked, extrapolate):
    model = SteadyRegressor(extrapolate=extrapolate, link=linked[0].link_).fit(*linked[1:3])
    X = np.random.default_rng(1).uniform(-0.1, 1.1, (200, 3))
    differences = [(model.predict(X + step) - model.predict(X - step)) / 2e-7 for step in 1e-7 * np.eye(3)]
    np.testing.assert_allclose(model.gradient(X), np.transpose(differences), rtol=1e-4, atol=1e-4)


def test_linear_extrapolation_is_straight_in_the_labels_units():
    X, y, _ = product(500)
    model = SteadyRegressor(link="log", extrapolate="linear").fit(X, y)
    values = model.predict(np.array([[x, 0.5, 0.5] for x in (2, 3, 4)]))
    assert values[2] - values[1] == pytest.approx(values[1] - values[0])
    assert values[1] > values[0]


def test_bands_cover_and_stay_within_what_labels_can_be(linked):
    model, X, y, mean = linked
    (low, high), curve = model.predict_interval(X), model.predict_interval(X, kind="curve")
    assert np.mean((low <= y) & (y <= high)) > 0.93
    assert np.mean((curve[0] <= mean) & (mean <= curve[1])) > 0.85
    draws = model.draws(X[:200], 400)
    for values in (low, high, *curve, model.predict_quantile(X, [0.01, 0.99]), draws):
        assert values.min() >= 0
        assert values.max() <= (100 if model.link_ == "logit" else np.inf)
    widths = np.ptp(np.quantile(draws, [0.025, 0.975], axis=1), axis=0)
    assert np.median(widths / (curve[1] - curve[0])[:200]) == pytest.approx(1, abs=0.15)


def test_counts_have_no_negative_band_without_a_link():
    X, _, mean = product(1000)
    model = SteadyRegressor(link="identity").fit(X, np.random.default_rng(0).poisson(mean / 3))
    assert min(model.predict_interval(X)[0].min(), model.predict_quantile(X, 0.05).min()) == 0


def test_components_add_and_factors_multiply(linked):
    model, X, *_ = linked
    parts, factors, mean = model.components(X), model.factors(X), model.predict(X)
    np.testing.assert_allclose(sum(parts.values()), mean)
    np.testing.assert_allclose(
        np.prod([*factors.values()], axis=0), mean if model.link_ == "log" else mean / (100 - mean)
    )
    np.testing.assert_allclose(parts["intercept"], parts["intercept"][0])
    np.testing.assert_allclose(factors["intercept"], factors["intercept"][0])
    assert all((errors > 0).all() for errors in model.component_errors(X).values())
    if model.link_ == "log":
        log_mean = (mean - parts["intercept"]) / np.log(mean / parts["intercept"])
        np.testing.assert_allclose(parts["x0"], log_mean * np.log(factors["x0"]), rtol=1e-6)


def test_a_sum_has_no_factors():
    X, y, _ = product(100)
    with pytest.raises(ValueError, match="no factors"):
        SteadyRegressor(link="identity").fit(X, y).factors(X)


def test_the_piecewise_polynomial_and_the_inverse_are_of_the_mean():
    rng = np.random.default_rng(0)
    x = rng.random((600, 1))
    model = SteadyRegressor(link="log", bounds=(None, 60)).fit(x, rng.poisson(np.exp(5 * x[:, 0])))
    np.testing.assert_allclose(model.to_ppoly()(x[:, 0]), model.predict(x), rtol=1e-8)
    estimate, low, high = model.invert([np.exp(2.5)], kind="curve")
    assert 0.47 < low[0] < estimate[0] < high[0] < 0.53


@pytest.mark.parametrize("extrapolate", ["hold", "linear"])
def test_the_proved_range_holds_and_is_tight(linked, extrapolate):
    model = SteadyRegressor(extrapolate=extrapolate, link=linked[0].link_).fit(*linked[1:3])
    rng = np.random.default_rng(2)
    X = rng.uniform(-0.1, 1.1, (30, 3))
    low, high = audit.prediction_range(model, X, audit.Ball(0.05, p=np.inf))
    moves = np.clip(rng.uniform(-0.1, 0.1, (500, 3)), -0.05, 0.05)
    seen = np.array([model.predict(X + move) for move in moves])
    assert (low <= seen.min(axis=0)).all()
    assert (seen.max(axis=0) <= high).all()
    assert np.median((high - low) / (np.ptp(seen, axis=0) + 1e-9)) < 1.1


def test_the_huber_spline_follows_new_labels_and_keeps_its_proof():
    like, (X, y, mean) = SteadyRegressor().fit(*product(1500)[:2]), product(1500, seed=1)
    model = HuberSplineRegressor(like=like).fit(X, 1.3 * y)
    assert rms(model.predict(X) / (1.3 * mean) - 1) < 0.06
    low, high = audit.poisoning_range(model, X[:20], 5)
    assert np.median((high - low) / mean[:20]) < 0.5
    for wild in (-1e9, 1e9):
        changed = np.where(np.arange(1500) < 5, wild, 1.3 * y)
        moved = HuberSplineRegressor(like=like).fit(X, changed).predict(X[:20])
        assert ((low <= moved) & (moved <= high)).all()


def test_a_saved_model_keeps_its_link(linked, tmp_path):
    model, X, y, _ = linked
    steadfit.save(model, tmp_path / "model")
    loaded = steadfit.load(tmp_path / "model")
    assert loaded.link_ == model.link_
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    np.testing.assert_array_equal(loaded.screen(X, y).p_value, model.screen(X, y).p_value)


def test_all_rows_of_large_data_are_fitted_through_the_link_also_on_dask():
    X, y, mean = product(90_000)
    y[::50] *= 10
    model = SteadyRegressor().fit(X, y)
    assert model.link_ == "log"
    assert rms(model.predict(X) / mean - 1) < 0.006
    assert model.n_flagged_ == pytest.approx(1800, rel=0.03)
    lazy = SteadyRegressor().fit(da.from_array(X, (30_000, 3)), da.from_array(y, 30_000))
    np.testing.assert_allclose(lazy.predict(X[:100]), model.predict(X[:100]), rtol=1e-4)


@pytest.mark.parametrize("counts", [False, True])
def test_seasons_multiply_under_a_named_link(counts):
    rng, hour = np.random.default_rng(0), np.arange(24 * 60)
    mean = 3 * np.exp(hour / 700 + np.sin(2 * np.pi * hour / 24))
    y = rng.poisson(mean) * 1.0 if counts else mean * rng.lognormal(-0.02, 0.2, len(hour))
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(hour), freq="h")})
    model = SteadyRegressor(link="log").fit(X, y)
    assert (model.link_, model.seasons_) == ("log", [86400])
    assert rms(model.predict(X) / mean - 1) < (0.1 if counts else 0.04)
    assert model.inlier_mask_.mean() > 0.99
    assert model.factors(X)["season 1d"][6] / model.factors(X)["season 1d"][18] == pytest.approx(np.e**2, rel=0.2)


@pytest.mark.parametrize(
    ("link", "labels", "message"),
    [("probit", [0, 1], "link"), ("log", [-1, 2], "lowest is -1"), ("logit", [0.5, 2], "highest is 2")],
)
def test_a_link_that_cannot_be_is_refused(link, labels, message):
    x, y = np.arange(40.0), np.tile(labels, 20)
    with pytest.raises(ValueError, match=message):
        SteadyRegressor(link=link).fit(x[:, None], y)
    with pytest.raises(ValueError, match=message):
        steadfit.smooth(x, np.column_stack([y, y]), link=link)


@pytest.mark.parametrize("link", ["log", "logit"])
@pytest.mark.parametrize(
    "labels", [[0.0] * 30, [1.0] * 30, [0.5], [0.2, 0.6], [0.0, 1.0, 0.0, 1.0, 1.0], [0.0] * 20 + [1.0] * 20]
)
def test_a_named_link_fits_the_least_of_data(link, labels):
    for x in (np.arange(len(labels))[:, None], np.zeros((len(labels), 1))):
        model = SteadyRegressor(link=link).fit(x, labels)
        assert model.link_ == link
        assert np.isfinite(model.predict_interval(x)).all()
        assert model.predict(x).mean() == pytest.approx(np.mean(labels), abs=0.06)


@pytest.mark.parametrize("kind", ["yes or no", "rain", "product"])
def test_the_unit_of_the_labels_changes_no_fit_and_no_flag(kind):
    rng = np.random.default_rng(0)
    X, y, _ = product(3000)
    if kind != "product":
        X, y = X[:, :1], (rng.random(3000) < 0.05) * (rng.exponential(3, 3000) if kind == "rain" else 1.0)
    model, other = SteadyRegressor().fit(X, y), SteadyRegressor().fit(X, 137 * y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.05)
    np.testing.assert_allclose(other.predict(X), 137 * model.predict(X), rtol=1e-4)
    np.testing.assert_array_equal(other.inlier_mask_, model.inlier_mask_)


@pytest.mark.parametrize("seed", range(3))
def test_rare_peaks_of_yes_are_followed(seed):
    x = np.linspace(0, 1, 4000)
    chance = 0.03 + sum(0.8 / (1 + ((x - centre) / 0.015) ** 2) for centre in (0.25, 0.45, 0.65, 0.85))
    assert rms(steadfit.smooth(x, 1.0 * (np.random.default_rng(seed).random(4000) < chance)) - chance) < 0.06


@pytest.mark.parametrize("side", [1, -1])
def test_a_sum_that_is_cut_off_keeps_its_rows(side):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    line = 300 + 450 * X[:, 0] - 200 * X[:, 1]
    model = SteadyRegressor().fit(X, side * np.maximum(line + rng.normal(0, 15, 400), 0))
    assert model.n_flagged_ <= 2
    assert rms(model.predict(X) - side * np.maximum(line, 0)) < 5


def test_a_routine_of_counts_that_are_often_zero_keeps_its_depth():
    mean = 0.7 * np.exp(2 * np.sin(2 * np.pi * np.arange(24 * 60) / 24))
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(mean), freq="h")})
    model = SteadyRegressor(link="log").fit(X, np.random.default_rng(0).poisson(mean))
    assert rms(model.predict(X) - mean) < 0.18 * mean.mean()
