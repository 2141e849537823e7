"""A saved model on new rows: p-values, lasting departures, and refits that do not learn a fault."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter
from sklearn.base import clone

from steadfit import CertifiedRegressor, HuberKernelRegressor, SteadyRegressor, load, save

NOISES = {
    "normal": lambda random, mean: random.normal(mean, 0.3),
    "laplace": lambda random, mean: random.laplace(mean, 0.3),
    "student": lambda random, mean: mean + 0.3 * random.standard_t(3, len(mean)),
    "gamma": lambda random, mean: random.gamma(2, mean / 2),
    "counts": lambda random, mean: random.poisson(mean) * 1.0,
}


def plant(rows, seed=0):
    """Solar panels by day, 40 rows to a day. Their noise is skewed, lasts a while, and grows with the output."""
    random, k = np.random.default_rng(seed), np.arange(rows)
    time = np.datetime64("2024-05-01T07:00") + (k // 40 * 96 + k % 40) * np.timedelta64(15, "m")
    sun = np.sin(np.pi * (k % 40 + 2) / 44) * random.uniform(0.4, 1, rows)
    noise = lfilter([0.014], [1, -0.7], random.normal(size=rows)) - 0.03 * (random.exponential(1, rows) - 1)
    return pd.DataFrame({"time": time, "sun": sun}), 1000 * sun * (1 + noise)


@pytest.fixture(scope="module")
def solar():
    X, y = plant(9000)
    return SteadyRegressor().fit(X[["sun"]][:3000], y[:3000]), X[["sun"]][3000:], y[3000:], X["time"][3000:]


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("rows", [500, 5000])
def test_p_values_are_calibrated_and_a_healthy_file_is_left_alone(noise, rows):
    random = np.random.default_rng(1)
    X = random.random((rows + 20_000, 1))
    y = NOISES[noise](random, 3 + 2 * np.sin(5 * X[:, 0]))
    model = SteadyRegressor().fit(X[:rows], y[:rows])
    found = model.screen(X[rows:], y[rows:])
    assert 0.003 <= (found.p_value < 0.01).mean() <= 0.02
    assert found.flagged.mean() <= 0.005
    assert_array_equal(model.screen(X[:rows], y[:rows]).flagged, ~model.inlier_mask_)


def test_a_loss_that_the_fit_never_met_is_flagged_in_a_batch_and_row_by_row(solar):
    model, X, y, _ = solar
    assert model.screen(X, 0.7 * y).flagged.mean() > 0.95
    assert np.mean([model.screen(X[k : k + 1], 0.7 * y[k : k + 1]).flagged for k in range(40)]) > 0.85


def test_a_model_that_was_saved_without_its_tails_catches_it_too(solar):
    model, X, y, _ = solar
    released = model._light()
    del released.tails_
    assert released.screen(X, 0.7 * y).flagged.mean() > 0.95
    assert released.screen(X, y).flagged.mean() < 0.005


def test_false_alarms_is_the_share_of_good_rows_that_are_flagged(solar):
    model, X, y, _ = solar
    found = model.screen(X, y, false_alarms=0.05)
    assert_array_equal(found.flagged, found.p_value <= 0.05)
    assert found.flagged.mean() == pytest.approx(0.05, abs=0.02)
    assert not model.screen(X[:50], 0.7 * y[:50], false_alarms=1e-30).flagged.any()


@pytest.mark.parametrize("estimator", [HuberKernelRegressor(), CertifiedRegressor(budget=3)], ids=repr)
def test_other_estimators_give_p_values_too(estimator):
    random = np.random.default_rng(0)
    X = random.random((2000, 1))
    y = X[:, 0] + random.normal(0, 0.1, 2000)
    found = estimator.fit(X[:1000], y[:1000]).screen(X[1000:], y[1000:], false_alarms=0.1)
    assert_array_equal(found.flagged, found.p_value <= 0.1)
    assert found.flagged.mean() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("share", [0, 1, -0.1, np.nan, "1%", [0.1], True])
def test_a_bad_share_of_false_alarms_is_refused(solar, share):
    with pytest.raises(ValueError, match="false_alarms must be None or a share between 0 and 1"):
        solar[0].screen(*solar[1:3], false_alarms=share)


def test_rows_that_are_not_judged_have_no_p_value(solar):
    found = solar[0].screen(pd.DataFrame({"sun": [0.5, 0.5, 1.5, np.nan]}), [500, np.nan, 1, 1])
    assert np.isnan(found.p_value).tolist() == [False, True, True, True]


def test_a_small_lasting_loss_is_one_event_with_its_cost(solar):
    model, X, y, time = solar
    assert not model.screen(X, y, time=time).flagged.any()
    loss = 0.06 * y * (np.arange(len(y)) // 400 == 7)
    (event,) = (event for event in model.events(X, y - loss, time=time) if event.rows > 10)
    assert event.reason == "shifted"
    assert event.excess == pytest.approx(-loss.sum() / 4, rel=0.2)
    assert "shifted" not in model.screen(X, y - loss).reason


def test_a_reading_that_freezes_within_the_noise_is_flagged():
    random = np.random.default_rng(0)
    X = random.random((1500, 1))
    y = 0.1 * X[:, 0] + random.normal(5, 1, 1500)
    y[1200:1240] = y[1199]
    reason = SteadyRegressor().fit(X[:1000], y[:1000]).screen(X[1000:], y[1000:], time=np.arange(500)).reason
    assert reason.tolist() == [""] * 200 + ["frozen"] * 40 + [""] * 260


def test_dask_and_any_order_give_the_same_verdicts(solar):
    model, X, y, time = solar
    model, X, time = model._light(), X.to_numpy(), time.to_numpy()
    del model.feature_names_in_
    y = y * np.select([np.arange(len(y)) // 400 == 7, np.arange(len(y)) // 400 == 10], [0.94, 0.7], 1)
    whole, order = model.screen(X, y, time=time), np.random.default_rng(0).permutation(len(y))
    lazy = model.screen(da.from_array(X[order], chunks=700), y[order], time=time[order])
    assert {"", "shifted", "below"} <= set(whole.reason)
    assert_array_equal(lazy.reason.compute(), whole.reason[order])
    assert_array_equal(lazy.p_value.compute(), whole.p_value[order])


@pytest.mark.parametrize("inputs", [["sun"], ["time", "sun"]], ids=str)
def test_a_refit_like_a_trusted_model_does_not_learn_a_loss(inputs):
    X, y = plant(4000, seed=1)
    X, healthy = X[inputs], np.arange(4000) < 1700
    trusted = SteadyRegressor().fit(X[:1500], y[:1500])
    model = SteadyRegressor(like=trusted).fit(X, y * np.where(healthy, 1, 0.7))
    assert model.predict(X[1700:]).sum() == pytest.approx(y[1700:].sum(), rel=0.02)
    assert (model.inlier_mask_ != healthy).mean() < 0.02
    assert (model.n_rows_, model.n_flagged_) == (4000, (~model.inlier_mask_).sum())
    assert model.n_left_out_ == pytest.approx(2300, abs=60)
    assert model.moved_ < model.noise_


def test_where_time_has_no_effect_rows_are_judged_years_later():
    X, y = plant(3000, seed=1)
    model, later = SteadyRegressor().fit(X[:1500], y[:1500]), X[1500:].assign(time=X["time"] + pd.Timedelta(days=900))
    inside = later["sun"].between(0.1, 0.9)
    assert (model.screen(later, y[1500:]).reason[inside] == "").mean() > 0.995
    assert model.screen(later, 0.5 * y[1500:]).flagged[inside].mean() > 0.95


def test_a_log_that_wanders_gives_p_values_for_the_weeks_that_follow():
    random, hours = np.random.default_rng(0), np.arange(4800)
    X = pd.DataFrame({"time": np.datetime64("2024-01-01", "s") + hours.astype("m8[h]")})
    y = 5 * np.sin(2 * np.pi * hours / 24) + lfilter([0.3], [1, -0.9], random.standard_t(5, 4800))
    model = SteadyRegressor().fit(X[:4000], y[:4000])
    found = model.screen(X[4000:], y[4000:])
    assert "wander" in model.components(X[:1])
    assert (found.p_value < 0.1).mean() == pytest.approx(0.1, abs=0.06)
    assert not found.flagged.any()
    assert model.screen(X[4000:], y[4000:] - 6).flagged.mean() > 0.95


def test_a_refit_takes_in_new_ground_and_new_levels_and_says_how_far_it_moved():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": np.append(random.random(1000), 2 * random.random(1000)), "site": [1, 2] * 900 + [0] * 200})
    y = np.sin(2 * X["x"]) + 0.3 * (X["site"] == 2) + random.normal(0, 0.1, 2000)
    trusted = SteadyRegressor(categorical=["site"]).fit(X[:1000], y[:1000])
    model = SteadyRegressor(like=trusted).fit(X, y + 0.03)
    assert model.columns_.levels[1] == ("0", "1", "2")
    assert model.predict(pd.DataFrame({"x": [1.8], "site": [1]})) == pytest.approx(np.sin(3.6) + 0.03, abs=0.05)
    judged = X[trusted.screen(X, y + 0.03).reason == ""]
    assert model.moved_ == pytest.approx(np.sqrt(np.mean((model.predict(judged) - trusted.predict(judged)) ** 2)))


def test_a_refit_is_the_same_from_memory_batches_and_dask():
    X, y = plant(3000)
    X, y = X[["sun"]].to_numpy(), y * np.where(np.arange(3000) < 2000, 1, 0.7)
    estimator = SteadyRegressor(like=SteadyRegressor().fit(X[:1000], y[:1000]))
    whole, lazy = clone(estimator).fit(X, y), clone(estimator).fit(da.from_array(X, chunks=500), y)
    streamed = clone(estimator).fit_batches(lambda: zip(np.split(X, 6), np.split(y, 6), strict=True))
    for other in (lazy, streamed):
        np.testing.assert_allclose(other.predict(X), whole.predict(X))
        assert other.n_flagged_ == whole.n_flagged_
    assert_array_equal(lazy.inlier_mask_.compute(), whole.inlier_mask_)


def test_a_file_does_not_grow_with_each_refit(solar, tmp_path):
    model, X, y, _ = solar
    for _ in range(3):
        model = SteadyRegressor(like=model).fit(X[:500], y[:500])
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").like.like is None
    assert model.like.like is not None


def test_a_like_that_does_not_suit_the_rows_is_refused(solar):
    model, X, y, time = solar
    for like, rows, labels, message in [
        (
            model,
            X.rename(columns={"sun": "wind"}),
            y,
            r"like was fitted to the columns \['sun'\], but X has \['wind'\]",
        ),
        (model, X.assign(time=time), y, r"like was fitted to 1 input\(s\), but X has 2"),
        (model, X.assign(sun=time), y, "'sun' is of kind date in X, but like was fitted to kind number"),
        (model, X[X["sun"].between(0.2, 0.9)][:99], -y[:99], "like rejects every row"),
        (SteadyRegressor(), X, y, "like must be None or a fitted SteadyRegressor"),
    ]:
        with pytest.raises(ValueError, match=message):
            SteadyRegressor(like=like).fit(rows, labels)
