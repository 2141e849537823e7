"""Categories, missing inputs and wide tables in the default fit."""

import numpy as np
import pandas as pd
import pytest
from made_up_rows import SITES, rms, table

from steadfit import SteadyRegressor


@pytest.fixture(scope="module")
def model():
    X, y, _ = table()
    return SteadyRegressor().fit(X, y + 5 * (np.arange(len(y)) % 20 == 0))


def test_levels_get_their_effects(model):
    X, _, truth = table(seed=1)
    assert rms(model.predict(X) - truth) < 0.025
    assert not model.inlier_mask_[::20].any()
    assert model.inlier_mask_.mean() > 0.94


def test_an_unseen_level_gets_the_common_fit(model):
    X = pd.DataFrame({"x": 0.5, "z": 0.5, "site": [*SITES, "new"]})
    assert model.predict(X)[-1] == pytest.approx(model.predict(X)[:-1].mean(), abs=0.05)
    assert model.support(X).tolist() == ["measured"] * 4 + ["unseen"]


def test_the_components_are_the_centred_effects(model):
    X, _, _ = table()
    parts, errors = model.components(X), model.component_errors(X)
    assert sum(parts.values()) == pytest.approx(model.predict(X))
    assert set(errors) == set(parts) - {"intercept"}
    for name, truth in {"x": 0.5 * np.sin(5 * X.x), "z": 2 * X.z**2, "site": X.site.map(SITES)}.items():
        missed = parts[name] - (truth - truth.mean()).to_numpy(float)
        assert rms(missed) < 0.02, name
        assert 0.002 < np.median(errors[name]) < 0.02, name


@pytest.mark.parametrize("spread", [0.0, 0.3])
def test_rare_levels_are_shrunk_as_far_as_their_spread_calls_for(spread):
    rng = np.random.default_rng(0)
    level, x, effects = np.arange(900) % 300, rng.random(900), rng.normal(0, spread, 300)
    X, noisy = pd.DataFrame({"x": x, "level": level.astype(str)}), effects[level] + rng.normal(0, 0.3, 900)
    best = np.bincount(level, noisy) / 3 * spread**2 / (spread**2 + 0.3**2 / 3)  # the mean, if the spread is known
    model = SteadyRegressor().fit(X, np.sin(5 * x) + noisy)
    assert rms(model.predict(X) - np.sin(5 * x) - best[level]) < 0.06
    assert model.inlier_mask_.mean() > 0.99


def test_levels_interact_with_a_smooth_input():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(1500), "on": rng.random(1500) < 0.5})
    truth = np.where(X.on, np.sin(5 * X.x), X.x)
    model = SteadyRegressor().fit(X, truth + rng.normal(0, 0.1, 1500))
    assert rms(model.predict(X) - truth) < 0.03
    assert model.inlier_mask_.mean() > 0.99


@pytest.mark.parametrize("categorical", [None, [1]])
@pytest.mark.parametrize("seed", range(3))
def test_integer_codes_are_not_rejected_in_bulk(categorical, seed):
    rng = np.random.default_rng(seed)
    x, site = rng.random(1500), rng.integers(0, 12, 1500)
    X, truth = np.column_stack([x, site]), np.sin(5 * x) + rng.normal(0, 1, 12)[site]
    model = SteadyRegressor(categorical=categorical).fit(X, truth + rng.normal(0, 0.1, 1500))
    assert model.inlier_mask_.mean() > 0.97
    assert rms(model.predict(X) - truth) < 0.05


def test_a_row_is_used_with_the_inputs_that_it_has():
    X, y, truth = table(holes=0.1)
    model, whole, no_x = SteadyRegressor().fit(X, y), X.notna().all(axis=1), X.x.isna() & X.site.notna()
    missed = model.predict(X) - truth
    assert rms(missed[whole]) < 0.03
    assert rms(missed[no_x]) < 1.1 * np.std(0.5 * np.sin(5 * X.x))
    assert model.inlier_mask_[whole].mean() > 0.99
    assert model.inlier_mask_[~whole].mean() > 0.95
    low, high = model.predict_interval(X)
    assert ((low < y) & (y < high))[~whole].mean() > 0.9
    assert sum(model.components(X).values()) == pytest.approx(model.predict(X))
    assert (model.gradient(X)[no_x, 0] == 0).all()


def test_a_row_with_no_input_is_missing(model):
    X = pd.DataFrame({"x": [np.nan, 0.5], "z": [np.nan, 0.5], "site": [None, "east"]})
    assert np.isnan(model.predict(X)).tolist() == [True, False]
    assert model.support(X)[0] == model.screen(X, [0, 0]).reason[0] == "missing"


@pytest.mark.parametrize("share", [0.01, 0.1, 0.3])
@pytest.mark.parametrize("span", [1, 1000])
def test_a_code_in_an_input_is_not_trusted_as_a_value(share, span):
    X, y, truth = table()
    X["x"] *= span
    coded = np.random.default_rng(1).random(len(y)) < share
    model = SteadyRegressor().fit(X.assign(x=X.x.mask(coded, -200)), y)
    assert model.surface_.low[0] >= 0
    assert rms(model.predict(X) - truth) < 0.03
    assert model.inlier_mask_[~coded].mean() > 0.99


def test_of_many_inputs_those_that_matter_are_used():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 200))
    truth = np.sin(5 * X[:, 7]) + 2 * X[:, 150]
    model = SteadyRegressor().fit(X, truth + rng.normal(0, 0.1, 1000))
    assert model.active_inputs_.tolist() == [7, 150]
    assert rms(model.predict(X) - truth) < 0.03


def test_too_many_inputs_are_refused_before_any_pass_over_the_rows():
    def batches():
        yield np.zeros((3, 5001)), np.zeros(3)
        pytest.fail("a second batch was read")

    with pytest.raises(ValueError, match=r"5,001 inputs.*at most 5,000"):
        SteadyRegressor().fit(*next(batches()))
    with pytest.raises(ValueError, match=r"5,001 inputs.*at most 5,000"):
        SteadyRegressor().fit_batches(batches)


def test_a_new_hole_or_level_widens_the_noise_by_what_the_input_would_have_told():
    rng = np.random.default_rng(0)
    site = rng.integers(0, 12, 3000)
    rows = pd.DataFrame({"x": rng.random(3000), "z": rng.random(3000), "site": site.astype(str)})
    y = 5 * rows.x + rows.z + rng.normal(0, 2, 12)[site] + rng.normal(0, 0.1, 3000)
    model = SteadyRegressor().fit(rows, y)
    for blinded in (rows.assign(x=np.nan), rows.assign(site="new")):
        low, high = model.predict_interval(blinded)
        assert np.mean((low < y) & (y < high)) > 0.9
        assert model.screen(blinded, y).flagged.mean() < 0.02
        assert model.screen(blinded, y + 30).flagged.all()
