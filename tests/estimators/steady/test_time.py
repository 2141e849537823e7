"""Seasons, wander, jumps and events in the default fit."""

import numpy as np
import pytest
from made_up_rows import DAY, HOUR, WEEK, daily, dates, load_curve, rms, sensor_log, site_log, wandering, weekly

from steadfit import SteadyRegressor


@pytest.fixture(scope="module")
def log():
    """Days 30 to 34 read 5 too high."""
    seconds, y = sensor_log()
    bad = (seconds >= 30 * DAY) & (seconds < 35 * DAY)
    return seconds, y + 5 * bad, bad, SteadyRegressor().fit(dates(seconds), y + 5 * bad)


def test_seasons_carry_the_fit_across_a_rejected_block(log):
    seconds, _, bad, model = log
    assert model.seasons_ == [DAY, WEEK]
    assert not model.inlier_mask_[bad].any()
    assert model.inlier_mask_[~bad].mean() > 0.99
    assert rms((model.predict(dates(seconds)) - load_curve(seconds))[bad]) < 0.1


def test_the_components_are_the_trend_and_each_season(log):
    seconds, _, _, model = log
    parts, errors = model.components(dates(seconds)), model.component_errors(dates(seconds))
    assert list(parts) == list(errors) == ["trend", "season 1d", "season 1w"]
    assert sum(parts.values()) == pytest.approx(model.predict(dates(seconds)))
    seasons = daily(seconds), weekly(seconds)  # each has mean 0 over a turn
    # At least that of a mean. The trend's slope, its bend and the doubt about its smoothing each add a little.
    assert 1 < errors["trend"].min() / (0.2 / np.sqrt(len(seconds))) < 2
    for name, truth in zip(parts, (load_curve(seconds) - sum(seasons), *seasons), strict=True):
        assert rms(parts[name] - truth) < 0.06, name
        assert 0.2 < rms((parts[name] - truth) / errors[name]) < 2, name


def test_next_weeks_rows_are_screened_in_a_band_that_widens(log):
    model, (seconds, y) = log[-1], (part[-168:] for part in sensor_log(77, seed=1))
    spikes = np.arange(168) % 40 == 9
    rows = model.screen(dates(seconds), y + 3 * spikes)
    assert rows.flagged[spikes].all()
    assert (rows.reason[~spikes] == "").mean() > 0.98
    low, high = model.predict_interval(dates(seconds[[0, -1]]), kind="curve")
    assert high[1] - low[1] > high[0] - low[0]


def test_the_block_is_the_largest_event(log):
    seconds, y, bad, model = log
    event = max(model.events(dates(seconds), y), key=lambda event: event.rows)
    assert [event.start, event.end] == dates(seconds[bad][[0, -1]]).time.tolist()
    assert (event.rows, event.excess) == (120, pytest.approx(5 * 120, rel=0.02))


def test_the_gradient_and_the_ppoly_follow_the_seasons(log):
    seconds, model = log[0][1:-1:7] + 100, log[-1]
    at, curve = model.columns_.encode(dates(seconds))[:, 0], model.to_ppoly()
    assert curve(at) == pytest.approx(model.predict(dates(seconds)), abs=1e-6)
    assert curve.derivative()(at) == pytest.approx(model.gradient(dates(seconds))[:, 0], abs=1e-8)


@pytest.mark.parametrize(
    ("seasons", "periods"), [(None, []), (["1d", "1w"], [DAY, WEEK]), ("1d", [DAY]), ([np.timedelta64(7, "D")], [WEEK])]
)
def test_seasons_can_be_named_or_forbidden(seasons, periods):
    seconds, y = sensor_log(35)
    model = SteadyRegressor(seasons=seasons).fit(dates(seconds), y)
    assert model.seasons_ == periods
    assert rms(model.predict(dates(seconds)) - load_curve(seconds)) < (0.1 if len(periods) == 2 else 0.2)


@pytest.mark.parametrize("seasons", ["daily", [0], [-1.0], [np.nan], list(range(1, 99)), [[1, 2]], True])
def test_bad_seasons_are_named(seasons):
    with pytest.raises((ValueError, TypeError), match="seasons"):
        SteadyRegressor(seasons=seasons).fit(np.arange(50.0)[:, None], np.arange(50.0))


def test_seasons_are_found_at_uneven_times_with_a_gap():
    rng = np.random.default_rng(0)
    seconds, gap = rng.uniform(0, 70 * DAY, 2000), np.arange(31 * DAY, 38 * DAY, HOUR)
    seconds = seconds[(seconds < gap[0]) | (seconds > gap[-1])]
    model = SteadyRegressor().fit(dates(seconds), load_curve(seconds) + rng.normal(0, 0.2, len(seconds)))
    assert model.seasons_ == [DAY, WEEK]
    assert rms(model.predict(dates(gap)) - load_curve(gap)) < 0.1


def test_a_year_of_minutes_has_its_seasons():
    seconds, y = sensor_log(365, 60.0)
    y[::97] += 6
    model = SteadyRegressor().fit(dates(seconds), y)
    assert model.seasons_ == [DAY, WEEK]
    assert rms(model.predict(dates(seconds[::50])) - load_curve(seconds[::50])) < 0.02
    assert not model.inlier_mask_[::97].any()


def test_other_inputs_may_stand_beside_time():
    X, y, truth = site_log(1500, HOUR)
    model = SteadyRegressor().fit(X, y)
    assert model.seasons_ == [DAY]
    assert rms(model.predict(X) - truth) < 0.1
    assert {"intercept", "season 1d", "site", "x"} <= set(parts := model.components(X))
    assert sum(parts.values()) == pytest.approx(model.predict(X))


@pytest.mark.parametrize("seed", range(4))
def test_independent_noise_has_no_season_and_no_wander(seed):
    x = np.arange(1000.0)[:, None]
    model = SteadyRegressor().fit(x, np.sin(x[:, 0] / 200) + np.random.default_rng(seed).normal(0, 0.3, 1000))
    assert (model.seasons_, model.jumps_, list(model.components(x))) == ([], [], ["trend"])


@pytest.mark.parametrize("memory", [3, 30, 300])
def test_wandering_noise_has_no_season(memory):
    for seed in range(4):
        y = wandering(np.random.default_rng(seed), 2000, memory)
        assert SteadyRegressor().fit(np.arange(2000.0)[:, None], y).seasons_ == [], seed


def test_wander_is_told_from_the_trend_and_the_band_is_honest_about_it():
    x, covered = np.arange(1500.0)[:, None], []
    for seed in range(5):
        rng, trend = np.random.default_rng(seed), 3 * np.sin(x[:, 0] / 400)
        wander = wandering(rng, 1500, 10)
        model = SteadyRegressor().fit(x, trend + wander + rng.normal(0, 0.2, 1500))
        parts, (low, high) = model.components(x), model.predict_interval(x, kind="curve")
        assert list(parts) == ["trend", "wander"]
        assert sum(parts.values()) == pytest.approx(model.predict(x))
        assert rms(parts["trend"] - trend) < 0.5
        assert rms(model.predict(x) - trend - wander) < 0.2
        assert model.inlier_mask_.mean() > 0.99
        covered.append((low < trend) & (trend < high))
    assert np.mean(covered) > 0.9


def test_a_lone_smooth_excursion_may_be_a_storm_and_raises_a_doubt():
    rng, x = np.random.default_rng(0), np.arange(3000.0)
    peak = 15 * np.exp(-(((x - 2000) / 40) ** 2))
    model = SteadyRegressor().fit(x[:, None], wandering(rng, 3000, 10) + rng.normal(0, 0.2, 3000) + peak)
    (doubt,) = model.doubts_
    assert 1900 < doubt.low[0] < 2000 < doubt.high[0] < 2100
    assert model.inlier_mask_.mean() > 0.99


@pytest.mark.parametrize("seasonal", [False, True])
def test_a_believed_shift_is_a_jump(seasonal):
    seconds = np.arange(0, 50 * DAY, HOUR)
    y = seasonal * daily(seconds) - 4 * (seconds > 24.3 * DAY) + np.random.default_rng(0).normal(0, 0.2, len(seconds))
    (jump,) = SteadyRegressor().fit(seconds[:, None], y).jumps_
    assert (jump.at, jump.size) == (pytest.approx(24.3 * DAY, abs=HOUR), pytest.approx(-4, abs=0.2))
