"""Honest rows that look like faults to a model that is too simple."""

import numpy as np
import pandas as pd
import pytest

import steadfit as sf
from steadfit.core.model.labels import read_labels


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_lack_an_influential_input_are_trusted_unless_no_value_explains_them(seed):
    random = np.random.default_rng(seed)
    on, x, hole = random.random(2000) < 0.25, random.random(2000), random.random(2000) < 0.15
    wild = hole & (random.random(2000) < 0.03)
    X, y = pd.DataFrame({"on": np.where(hole, np.nan, on), "x": x}), 3 * on + x + random.normal(0, 0.05, 2000)
    model = sf.SteadyRegressor().fit(X, y + 30 * wild)
    low, high = model.predict_interval(X)
    assert model.inlier_mask_[hole & ~wild].mean() > 0.99
    assert not model.inlier_mask_[wild].any()
    assert np.mean(((low < y) & (y < high))[hole]) > 0.9


@pytest.mark.parametrize("rows", [16, 30, 100])
def test_a_step_without_noise_is_exact(rows):
    y = 23.7 + 40.0 * (np.arange(rows) >= 0.4 * rows)
    assert sf.smooth(np.arange(rows), y) == pytest.approx(y, abs=0.01)


@pytest.mark.parametrize("seed", [0, 2, 36, 38])
def test_a_curve_beside_a_switch_without_noise_is_exact(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"on": random.random(400) < 0.5, "x": random.random(400)})
    model = sf.SteadyRegressor().fit(X, y := np.sin(5 * X.x) + X.on)
    assert np.abs(model.predict(X) - y).max() < 1e-3
    assert model.inlier_mask_.all()


@pytest.mark.parametrize(("cities", "named_months"), [(20, False), (8, True)])
def test_each_city_has_its_own_seasons(cities, named_months):
    random = np.random.default_rng(2)
    city, month = np.repeat(np.arange(cities), 120), np.tile(np.arange(12), 10 * cities)
    swing = random.uniform(2, 14, cities) * np.where(np.arange(cities) < 1, -1, 1)
    truth = random.uniform(5, 25, cities)[city] - swing[city] * np.cos(np.pi * month / 6)
    X = pd.DataFrame({"city": [f"c{k}" for k in city], "month": [f"m{k}" for k in month] if named_months else month})
    model = sf.SteadyRegressor().fit(X, truth + random.normal(size=len(city)))
    assert model.inlier_mask_.mean() > 0.995
    assert np.std(model.predict(X) - truth) < 0.4


@pytest.mark.parametrize(("offset", "flagged"), [(4, 0.0), (8, 2 / 7)])
def test_a_close_parallel_curve_of_many_rows_is_an_omitted_input_and_a_far_one_is_a_fault(offset, flagged):
    random = np.random.default_rng(0)
    x, weekend = random.random(1400), np.arange(1400) % 7 < 2
    y = 40 * (x - 0.4) ** 2 - offset * weekend + random.normal(size=1400)
    assert 1 - sf.SteadyRegressor().fit(x[:, None], y).inlier_mask_.mean() == pytest.approx(flagged, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_turbine_ends_on_its_rated_power_though_most_rows_there_are_derated(seed):
    random = np.random.default_rng(seed)
    wind = 11 * random.weibull(2.3, 4400)
    free = 2050 * (np.maximum(wind + random.normal(0, 0.35, 4400) - 2.5, 0) / 9.5) ** 2
    power = free / (1 + (free / 2050) ** 15) ** (1 / 15) + random.normal(0, 2, 4400)
    held = (random.random(4400) < 0.55) & (power > 1968)
    model = sf.SteadyRegressor().fit(wind[:, None], np.where(held, random.normal(1968, 2, 4400), power))
    assert model.predict([[17.0]])[0] == pytest.approx(2050, abs=5)
    assert model.inlier_mask_[~held & (power > 2030)].mean() > 0.99


def test_a_stuck_value_between_no_and_yes_is_no_outcome():
    random = np.random.default_rng(0)
    x = random.random(1000)
    stuck, y = np.abs(x - 0.3) < 0.05, 1.0 * (random.random(1000) < x)
    assert np.array_equal(sf.SteadyRegressor().fit(x[:, None], np.where(stuck, 0.9, y)).inlier_mask_, ~stuck)


def test_a_negative_code_among_mostly_zero_amounts_is_no_outcome():
    random = np.random.default_rng(0)
    x, coded = random.random(2000), random.random(2000) < 0.1
    y = np.where(coded, -99, x * random.gamma(1.5, 1, 2000) * (random.random(2000) < 0.25))
    model = sf.SteadyRegressor().fit(x[:, None], y)
    assert not model.inlier_mask_[coded].any()
    assert model.predict([[0.8]])[0] == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("code", [3, 10, 999])
@pytest.mark.parametrize("depth", [1.6, 3.5])
def test_a_floor_and_a_common_code_above_the_amounts_are_not_no_and_yes(code, depth):
    random = np.random.default_rng(0)
    x, bad = random.random(2000), random.random(2000) < 0.3
    truth = (4 * np.sin(8 * np.pi * x) - depth).clip(0)
    model = sf.SteadyRegressor().fit(x[:, None], np.where(bad, code, truth * random.normal(1, 0.08, 2000)))
    assert np.mean(model.inlier_mask_ == bad) < 0.01
    assert np.std(model.predict(x[:, None]) - truth) < 0.1 * truth.std()


@pytest.mark.parametrize("no", [0, -1])
@pytest.mark.parametrize(("share", "junk"), [(0.3, (10, 10)), (0.4, (-9, -9)), (0.3, (-10, 10))])
def test_yes_or_no_is_known_among_many_other_labels(no, share, junk):
    random = np.random.default_rng(0)
    x, bad = random.random(2000), random.random(2000) < share
    chance = 1 / (1 + np.exp(4 - 8 * x))
    y = np.where(bad, random.uniform(*junk, 2000), np.where(random.random(2000) < chance, 1, no))
    model = sf.SteadyRegressor().fit(x[:, None], y)
    assert model.inlier_mask_[~bad].mean() > 0.98
    assert np.std((model.predict(x[:, None]) - no) / (1 - no) - chance) < 0.05


def test_a_stuck_value_beside_no_is_not_taken_for_amounts():
    labels, _ = read_labels(np.repeat([0, 0.055, 1], [27, 3, 13]))
    assert labels.step * labels.unit == pytest.approx(1)
