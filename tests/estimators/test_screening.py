"""Rows past the fitted range, and the noise model of the papers' estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steadfit
from steadfit import HuberKernelRegressor, SteadyRegressor, load, save

PAPERS = [
    getattr(steadfit, name)
    for name in steadfit.__all__
    if name.endswith("Regressor") and name not in ("SteadyRegressor", "ScreenedRegressor", "CertifiedRegressor")
]


def line(rows=1000, noise=0.2, seed=0):
    random = np.random.default_rng(seed)
    X = random.uniform(0, 10, (rows, 1))
    return X, 2 * X[:, 0] + random.normal(0, noise, rows)


@pytest.mark.parametrize(
    "model",
    [*(SteadyRegressor(extrapolate=rule) for rule in ("hold", "linear", "nan", "raise")), HuberKernelRegressor()],
    ids=repr,
)
def test_rows_past_the_range_are_neither_flagged_nor_passed(model):
    new = np.linspace(10.5, 13, 20)[:, None]
    model.fit(*line())
    for labels in (2 * new[:, 0], np.full(20, 20.0)):  # honest, and frozen at the edge's value
        found = model.screen(new, labels)
        assert set(found.reason) == {"outside"}
        assert not found.flagged.any()
    assert "outside" not in model.screen(*line()).reason


def test_far_inputs_and_stuck_codes_stay_flagged_outside():
    X, y = line()
    y[::10] = -200
    found = SteadyRegressor().fit(X, y).screen([[12], [1e6], [12]], [-200, 20, np.nan])
    assert found.reason.tolist() == ["stuck", "far_input", "missing"]
    assert found.flagged.tolist() == [True, True, False]


@pytest.mark.parametrize("rule", ["hold", "linear"])
def test_a_row_a_hair_outside_is_judged_but_not_by_the_held_value(rule):
    model = SteadyRegressor(extrapolate=rule).fit(*line(noise=1e-4))
    x = (model.surface_.high[0] + model.judged_box_[1][0]) / 2
    assert 2 * (x - model.surface_.high[0]) > 10 * model.noise_
    assert model.screen([[x]] * 2, [2 * x, 2 * x + 5]).reason.tolist() == ["", "above"]


def test_an_input_with_a_period_has_no_outside():
    X, y = line()
    model = SteadyRegressor(period=2 * np.pi).fit(X, np.sin(X[:, 0]) + y - 2 * X[:, 0])
    assert model.screen([[100]] * 2, [np.sin(100), 9]).reason.tolist() == ["", "above"]


@pytest.mark.parametrize("estimator", PAPERS)
def test_the_papers_estimators_know_their_noise_and_keep_it_in_a_file(estimator, tmp_path):
    save(estimator().fit(*line()), tmp_path / "model")
    model, (X, y) = load(tmp_path / "model"), line(seed=1)
    assert model.noise_ == pytest.approx(0.2, rel=0.2)
    low, high = model.predict_interval(X, level=0.9)
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.05)
    found = model.screen([[5], [5], [5], [np.nan]], [10, 13, 7, 10])
    assert found.reason.tolist() == ["", "above", "below", "missing"]
    assert_array_equal(found.flagged, [False, True, True, False])
    with pytest.raises(ValueError, match="no band for the curve"):
        model.predict_interval(X, kind="curve")


def test_the_noise_follows_the_fit_and_is_measured_anew_by_each_fit():
    X, y = line(30_000, noise=1)
    model = steadfit.PiecewisePolynomialRegressor(bandwidth=1).fit(X, 2 * X[:, 0] + (y - 2 * X[:, 0]) * X[:, 0] / 10)
    assert_allclose(model.screen([[2], [8]], [0, 0]).scale, [0.2, 0.8], rtol=0.2)
    assert model.fit(*line(noise=3)).noise_ == pytest.approx(3, rel=0.2)
