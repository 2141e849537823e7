"""Routines and faults of sensor logs, with default settings."""

import numpy as np
import pandas as pd
import pytest
from made_up_rows import DAY, WEEK, rms, wandering
from scipy.stats import f_oneway

from steadfit import SteadyRegressor, audit, load, save
from steadfit.core.logs import readings
from steadfit.core.logs.faults.straight import stuck_values

FAULTS = ("offset", "dead", "frozen", "filled", "burst", "drift", "spike")


def times(rows, step="h", zone=None):
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=rows, freq=step, tz=zone)})


def weather(rows, seed=0):
    rng = np.random.default_rng(seed)
    return 20 + 3 * np.sin(2 * np.pi * np.arange(rows) / 24) + wandering(rng, rows, 24) + rng.normal(0, 0.2, rows)


def with_faults(clean, seed=0):
    """One of each kind, and each row's kind."""
    rng, y, kinds = np.random.default_rng(seed), clean.copy(), np.full(len(clean), "", object)
    size, length = np.ptp(clean), len(clean) // 60
    for k, kind in enumerate(FAULTS, 1):
        start = len(y) * k // 8
        own, rows = clean[start : start + length], slice(start, start + (1 if kind == "spike" else length))
        kinds[rows] = kind
        y[rows] = {
            "offset": own + size,
            "dead": clean.min() - size + rng.normal(0, size / 1000, length),
            "frozen": clean[start - 1],
            "filled": np.linspace(clean[start - 1], clean[start + length], length + 2)[1:-1],
            "burst": own + rng.normal(0, size, length),
            "drift": own + np.linspace(0, 2 * size, length),
            "spike": own[0] + size,
        }[kind]
    return y, kinds


def assert_each_fault_is_one_event(model, X, y, kinds):
    assert [event.reason for event in model.events(X, y, time=X["time"])] == list(FAULTS)
    flagged = model.screen(X, y).flagged
    assert flagged[kinds == ""].mean() < 0.002
    assert flagged[(kinds != "") & (kinds != "drift")].mean() > 0.97
    assert flagged[kinds == "drift"].mean() > 0.7


@pytest.fixture(scope="module")
def faulty():
    X, (y, kinds) = times(4000), with_faults(weather(4000))
    return SteadyRegressor().fit(X, y), X, y, kinds


def test_each_fault_is_one_event_with_its_reason(faulty):
    assert_each_fault_is_one_event(*faulty)
    model, X, y, _ = faulty
    assert (model.screen(X, y).flagged == ~model.inlier_mask_).all()


def test_mended_rows_pass_where_an_offset_was(faulty):
    model, X, _, kinds = faulty
    assert not model.screen(X, weather(4000)).flagged[(kinds == "offset") | (kinds == "dead")].any()


def test_plain_numbers_may_be_time(faulty):
    X = pd.DataFrame({"time": np.arange(4000.0)})
    assert_each_fault_is_one_event(SteadyRegressor().fit(X, faulty[2]), X, *faulty[2:])


def test_order_copies_and_batches_change_nothing(faulty):
    model, X, y, _ = faulty
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(4000), 2))
    batched = SteadyRegressor().fit_batches(lambda: ((X.iloc[part], y[part]) for part in np.array_split(rows, 5)))
    assert batched.predict(X) == pytest.approx(model.predict(X), abs=1e-6)
    assert (batched.screen(X, y).reason == model.screen(X, y).reason).all()


def test_faults_are_found_beside_another_input():
    rng, X = np.random.default_rng(1), times(4000)
    hour = X.time.dt.hour.to_numpy()
    X["air"] = 10 + 5 * np.sin(2 * np.pi * (hour - 9) / 24) + 4 * wandering(rng, 4000, 50)
    heating, routine = 2 * np.maximum(15 - X.air.to_numpy(), 0), 30.0 * ((hour >= 8) & (hour < 18))
    y, kinds = with_faults(50 + heating + routine + 2 * wandering(rng, 4000, 10) + rng.normal(size=4000))
    model = SteadyRegressor().fit(X, y)
    assert_each_fault_is_one_event(model, X, y, kinds)
    assert np.std(model.components(X)["air"] - heating) < 1
    assert np.std(model.components(X)["season 1d"] - routine) < 1


def test_a_thinned_log_keeps_its_faults_whatever_the_batches(monkeypatch):
    monkeypatch.setattr(readings, "MOST_READINGS", 3000)
    rng, X = np.random.default_rng(0), times(24_000, "10min")
    y, kinds = with_faults(
        np.interp(np.arange(24_000) / 6, np.arange(4000), weather(4000)) + rng.normal(0, 0.2, 24_000)
    )
    model, rows = SteadyRegressor().fit(X, y), rng.permutation(24_000)
    assert_each_fault_is_one_event(model, X, y, kinds)
    batched = SteadyRegressor().fit_batches(lambda: ((X.iloc[part], y[part]) for part in np.array_split(rows, 7)))
    assert (batched.predict(X) == model.predict(X)).all()


def test_a_long_log_saves_small_and_its_band_holds_the_trend(tmp_path):
    rng, x = np.random.default_rng(0), np.arange(200_000.0)[:, None]
    trend = 3 * np.sin(x[:, 0] / 40_000)
    model = SteadyRegressor().fit(x, trend + wandering(rng, len(x), 100) + rng.normal(0, 0.2, len(x)))
    low, high = model.predict_interval(x[::100], kind="curve")
    assert np.mean((low < trend[::100]) & (trend[::100] < high)) > 0.88
    assert rms(model.components(x[::100])["trend"] - trend[::100]) < 0.2
    save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 700_000


@pytest.mark.parametrize(
    ("step", "rows", "shape", "names"),
    [
        ("h", 2016, lambda t: 30 * t.hour.between(8, 17), ["1d"]),
        ("h", 504, lambda t: 30 * t.hour.between(8, 17) * (t.day_of_week < 5), ["1d", "1w"]),
        ("D", 1095, lambda t: 60 * (t.day_of_week < 5), ["1w"]),
        ("D", 1095, lambda t: 40 * (t.is_month_end | (t.day == 25)), ["1mo"]),
        ("MS", 60, lambda t: 25 * (t.month == 12) - 12 * (t.month < 3), ["1y"]),
        ("ME", 48, lambda t: 25 * (t.month == 12) - 12 * (t.month < 3), ["1y"]),
    ],
)
def test_routines_keep_their_edges_and_go_on(step, rows, shape, names):
    X = times(rows + rows // 4, step)
    truth = 100 + shape(X.time.dt).to_numpy(float)
    model = SteadyRegressor().fit(X[:rows], truth[:rows] + np.random.default_rng(0).normal(0, 1.5, rows))
    assert list(model.components(X)) == ["trend", *(f"season {name}" for name in names)]
    assert model.inlier_mask_.mean() > 0.99
    assert rms(model.predict(X) - truth) < 1.2


@pytest.mark.parametrize("library", ["pandas", "polars", "objects"])
def test_a_routine_follows_the_local_clock(library, tmp_path):
    import polars as pl

    X = times(24 * 120, zone="Europe/Berlin")
    truth = 30.0 * X.time.dt.hour.between(8, 17).to_numpy()
    X = {"pandas": X, "polars": pl.from_pandas(X), "objects": X.astype(object)}[library]
    save(SteadyRegressor().fit(X[:2000], truth[:2000] + np.random.default_rng(0).normal(size=2000)), tmp_path / "model")
    assert rms(load(tmp_path / "model").predict(X[2000:]) - truth[2000:]) < 0.3


def test_ranges_and_pieces_hold_across_a_change_of_the_clocks():
    X = times(24 * 150, zone="Europe/Berlin")
    truth = 30.0 * X.time.dt.hour.between(1, 8).to_numpy() + 20.0 * (X.time.dt.day == 1).to_numpy()
    model = SteadyRegressor().fit(X, truth + np.random.default_rng(0).normal(size=len(X)))
    assert len(model.seasons_) == 2
    at = pd.Timestamp("2024-03-31 01:00", tz="UTC").timestamp() + np.linspace(-2 * DAY, 2 * DAY, 97) + 7
    assert model.to_ppoly()(at) == pytest.approx(model.predict(model.columns_.marked(at[:, None])), abs=1e-6)
    low, high = audit.prediction_range(model, model.columns_.marked(at[:, None]), audit.Ball(2500.0))
    for moved in np.linspace(-2500, 2500, 41):
        values = model.predict(model.columns_.marked(at[:, None] + moved))
        assert ((low <= values) & (values <= high)).all()


@pytest.mark.parametrize("smooth", [False, True])
def test_a_routine_that_fails_on_one_day_is_a_fault(smooth):
    X = times(2016)
    hour, day_off = X.time.dt.hour.to_numpy(), np.arange(2016) // 24 == 38
    routine = 30 * np.exp(-(((hour - 13) / 3) ** 2)) if smooth else 30.0 * ((hour >= 8) & (hour < 18))
    y = 50 + routine * ~day_off + np.random.default_rng(0).normal(size=2016)
    model = SteadyRegressor().fit(X, y)
    (event,) = model.events(X, y)
    assert event.excess == pytest.approx(-routine[day_off].sum(), rel=0.15)


def honest_logs():
    rng, k = np.random.default_rng(0), np.arange(3000)
    storms = sum(rng.lognormal() * np.exp((start - k) / 40) * (k >= start) for start in rng.integers(0, 3000, 15))
    yield "storms", (1 + storms) * rng.normal(1, 0.005, 3000)
    yield (
        "refills",
        100
        - 0.2 * np.concatenate([np.arange(n) for n in rng.integers(120, 400, 25)])[:3000]
        + rng.normal(0, 0.3, 3000),
    )
    yield "nights", np.maximum(weather(3000) - 20, 0)
    yield "ice", np.maximum(weather(3000) - 12 + 16 * np.cos(2 * np.pi * k / 3000), 0).round(2)
    yield "pump", 5 + 45 * np.repeat(np.arange(60) % 2, rng.integers(50, 120, 60))[:3000] + rng.normal(size=3000)
    yield "set point", np.repeat(rng.integers(18, 24, 30), 100) * 1.0
    yield "rain", (wandering(rng, 3000, 2) > 0.7) * rng.gamma(0.7, 8, 3000).round(1)
    yield "small counts", rng.poisson(0.3 + 5 * (k % 24 // 8 == 1)) * 1.0
    yield "whole degrees", weather(3000).round()


@pytest.mark.parametrize("y", [pytest.param(y, id=name) for name, y in honest_logs()])
def test_what_a_log_often_does_is_no_fault(y):
    model = SteadyRegressor().fit(times(3000), y)
    assert model.inlier_mask_.mean() > 0.995
    assert model.screen(times(3000), y).flagged.mean() < 0.005


def test_days_without_sun_in_a_row_are_a_dead_sensor():
    X, y, dead = times(3000), np.maximum(weather(3000) - 19, 0), np.abs(np.arange(3000) - 1500) < 60
    event = max(SteadyRegressor().fit(X, y * ~dead).events(X, y * ~dead), key=lambda event: event.rows)
    assert (event.reason, event.rows) == ("dead", pytest.approx(dead.sum(), abs=24))


def test_a_gauge_that_is_frozen_for_most_of_its_log_is_not_believed():
    frozen = (np.arange(1200) >= 300) & (np.arange(1200) < 1000)
    model = SteadyRegressor().fit(times(1200), np.where(frozen, 21.3, weather(1200)).round(2))
    assert (model.inlier_mask_ == frozen).mean() < 0.005


def test_rows_after_a_drift_and_its_reset_are_trusted():
    x = np.linspace(0, 1, 1500)
    for seed in range(5):
        y = np.sin((4 + seed) * x) + np.random.default_rng(seed).normal(0, 0.1, 1500)
        y[1150:1270] -= np.linspace(0.2, 4, 120)
        trusted = SteadyRegressor().fit(x[:, None], y).inlier_mask_
        assert trusted[1270:].mean() > 0.98
        assert not trusted[1210:1270].any()


def test_common_junk_on_a_rough_log_is_no_habit():
    rng, clean = np.random.default_rng(0), 30 * wandering(np.random.default_rng(1), 3000, 100)
    junk = rng.random(3000) < 0.15
    model = SteadyRegressor().fit(times(3000), np.where(junk, rng.uniform(-300, 300, 3000), clean))
    assert model.inlier_mask_[~junk].mean() > 0.99
    assert rms((model.predict(times(3000)) - clean)[junk]) < 6


@pytest.mark.parametrize("rows", [1, 6])
def test_a_level_shift_is_listed_even_if_it_takes_some_rows(rows):
    X = times(6000)
    y = weather(6000) - 12 * np.clip((np.arange(6000) - 3500) / rows, 0, 1)
    model, size = SteadyRegressor().fit(X, y), y[3506:3530].mean() - y[3476:3500].mean()  # from one day to the next
    (jump,) = model.jumps_
    assert (jump.at, jump.size) == (pytest.approx(X.time[3503].timestamp(), abs=5 * 3600), pytest.approx(size, abs=2))
    assert model.inlier_mask_.mean() > 0.998


def test_a_shift_just_before_the_end_raises_a_doubt():
    model = SteadyRegressor().fit(times(3000), weather(3000) + 15 * (np.arange(3000) > 2900))
    (doubt,) = model.doubts_
    assert doubt.low[0] == pytest.approx(times(3000).time[2901].timestamp(), abs=3600)


def test_a_dated_log_has_no_routine_that_it_does_not_keep():
    for seed in range(6):
        y = wandering(np.random.default_rng(seed), 1000 + 500 * seed, 50)
        assert WEEK not in SteadyRegressor().fit(times(len(y)), y).seasons_


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_labels_unit_changes_nothing(faulty, unit):
    model, X, y, _ = faulty
    other = SteadyRegressor().fit(X, unit * y)
    assert (other.inlier_mask_ == model.inlier_mask_).all()
    assert other.predict(X) / unit == pytest.approx(model.predict(X), abs=0.05)


def test_a_drop_that_overshoots_is_a_shift_and_a_storm_is_not():
    k = np.arange(8000)
    y = weather(8000) - (k > 2000) * (15 + 10 * np.exp((2000 - np.maximum(k, 2000)) / 60))
    y += (k > 5000) * 40 * np.exp((5000 - np.maximum(k, 5000)) / 150)
    (jump,) = SteadyRegressor().fit(times(8000), y).jumps_
    assert jump.at == pytest.approx(times(8000).time[2000].timestamp(), abs=3600)
    assert -26 < jump.size < -14


def test_days_of_unlike_height_make_no_week():
    X = times(22 * 96, "15min")
    sun = np.maximum(np.sin(2 * np.pi * (np.arange(len(X)) / 96 - 0.25)), 0)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        heights = rng.uniform(0.4, 1, 22)
        if f_oneway(*(heights[day::7] for day in range(7))).pvalue < 0.002:  # these do repeat weekly, by chance
            continue
        y = 100 * sun * np.repeat(heights, 96) * rng.normal(1, 0.02, len(X))
        assert SteadyRegressor().fit(X, y).seasons_ == [DAY], seed


@pytest.mark.parametrize("seed", range(3))
def test_junk_that_gathers_at_a_phase_by_chance_is_no_routine(seed):
    rng, hour = np.random.default_rng(seed), np.arange(6 * 168)
    clean = weather(len(hour), seed) + 4 * (hour // 24 % 7 < 5) * (np.abs(hour % 24 - 12) < 5)
    y = np.where(rng.random(len(hour)) < 0.15, 10 * clean, clean)
    assert np.abs(SteadyRegressor().fit(times(len(hour)), y).predict(times(len(hour))) - clean).max() < 10


@pytest.mark.parametrize("seed", range(3))
def test_a_rounded_measurement_is_no_clock(seed):
    rng = np.random.default_rng(seed)
    light = np.round(np.maximum(rng.uniform(-40, 40, 1200), 0) / 0.004 + rng.normal(0, 1, 1200)) * 0.004
    y = 13 * light * rng.normal(1, 0.1, 1200) + rng.normal(0, 1, 1200)
    y[(rng.random(1200) < 0.2) & (light < 27)] *= 0.35
    grid = np.linspace(10, 38, 200)
    assert np.abs(SteadyRegressor().fit(light[:, None], y).predict(grid[:, None]) / (13 * grid) - 1).max() < 0.1


@pytest.mark.parametrize(("rows", "length"), [(700, 6), (1400, 9)])
@pytest.mark.parametrize("count", [3, 4, 7, 10])
def test_like_offsets_do_not_hide_each_other(count, rows, length):
    rng, bad = np.random.default_rng(count), np.zeros(rows, bool)
    for start in rng.choice(np.arange(1, 19), count, replace=False) * (rows // 20) + rng.integers(0, 15, count):
        bad[start : start + length] = True
    y = np.sin(2 * np.pi * np.arange(rows) / 24) + rng.normal(0, 0.1, rows) + 3 * bad
    assert np.count_nonzero(SteadyRegressor().fit(times(rows), y).inlier_mask_ == bad) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_a_value_that_stutters_within_one_stretch_is_no_state_of_the_log(seed):
    rng, row = np.random.default_rng(seed), np.arange(400)
    y = np.exp(-(((row - 180) / 25) ** 2)) + rng.normal(0, 0.005, 400)
    bad = (row >= 180) & (row < 270) & (rng.random(400) < 0.6)
    y[bad] = -0.2
    np.testing.assert_array_equal(stuck_values(y, np.array([-0.2]), np.zeros(400, bool)), [-0.2])
    assert np.count_nonzero(SteadyRegressor().fit(times(400), y).inlier_mask_ == bad) <= 2
