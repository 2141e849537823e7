"""Labels that wrap around."""

import dask.array as da
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import steadfit
from steadfit import HuberSplineRegressor, SteadyRegressor, audit


def apart(a, b):
    return (a - b + 180) % 360 - 180


def winding(turns, inputs=1, rows=1000):
    rng = np.random.default_rng(0)
    X = rng.random((rows, inputs))
    truth = 350 + 360 * turns * X[:, -1] + 30 * np.sin(6 * X[:, 0])
    return X, (truth + rng.normal(0, 4, rows)) % 360, truth


@pytest.mark.parametrize(("turns", "inputs"), [(0, 1), (3, 1), (0, 3), (-1, 3)])
def test_angles_are_fitted_across_the_seam_and_wild_ones_flagged(turns, inputs):
    X, y, truth = winding(turns, inputs)
    y[::20] = (y[::20] + np.linspace(60, 300, 50)) % 360
    model = SteadyRegressor(wrap=360).fit(X, y)
    fit, verdict, (low, high) = model.predict(X), model.screen(X, y), model.predict_interval(X)
    assert np.sqrt(np.mean(apart(fit, truth) ** 2)) < 1
    assert ((fit >= 0) & (fit < 360) & (low < fit) & (fit < high) & (high - low < 25)).all()
    assert verdict.flagged[::20].all()
    assert model.n_flagged_ <= 52
    np.testing.assert_allclose(verdict.expected, fit)
    np.testing.assert_allclose(verdict.score * verdict.scale, apart(y, fit), atol=1e-9)
    np.testing.assert_allclose(sum(model.components(X).values()), fit, atol=1e-9)
    assert max(abs(event.excess) / event.rows for event in model.events(X, y)) <= 180


def test_signed_angles_stay_signed():
    X, y, truth = winding(1)
    fit = steadfit.smooth(X, np.radians(apart(y, 0)), wrap=2 * np.pi)
    assert np.abs(fit).max() <= np.pi
    assert np.abs(apart(np.degrees(fit), truth)).max() < 3


def test_files_dask_and_proved_ranges_keep_the_circle(tmp_path):
    X, y, _ = winding(1)
    model = SteadyRegressor(wrap=360).fit(X, y)
    steadfit.save(model, tmp_path / "model")
    np.testing.assert_array_equal(steadfit.load(tmp_path / "model").predict(X), model.predict(X))
    lazy = SteadyRegressor(wrap=360).fit(da.from_array(X, (300, 1)), da.from_array(y, 300))
    np.testing.assert_allclose(lazy.predict(X), model.predict(X))
    low, high = audit.prediction_range(model, X[:100], audit.Ball(0.01))
    for move in np.linspace(-0.01, 0.01, 9):
        assert ((low <= model.predict(X[:100] + move)) & (model.predict(X[:100] + move) <= high)).all()
    assert np.median(high - low) < 15
    with pytest.raises(ValueError, match="wrap"):
        HuberSplineRegressor(like=model).fit(X, y)


@pytest.mark.parametrize(("turns", "inputs"), [(0, 1), (3, 1), (0, 3)])
def test_labels_that_plainly_wrap_raise_a_doubt(turns, inputs):
    X, y, _ = winding(turns, inputs)
    assert "wrap" in [doubt.hint for doubt in SteadyRegressor().fit(X, y).doubts_]
    for labels in (np.random.default_rng(1).uniform(0, 360, len(y)), 360.0 * (y > 180)):
        assert "wrap" not in [doubt.hint for doubt in SteadyRegressor().fit(X, labels).doubts_]


@pytest.mark.parametrize("settings", [{"wrap": 0}, {"wrap": "all"}, {"wrap": [360]}, {"wrap": 360, "link": "log"}])
def test_a_turn_that_cannot_be_is_refused(settings):
    with pytest.raises(ValueError, match="wrap"):
        SteadyRegressor(**settings).fit(*winding(0, rows=20)[:2])


@pytest.mark.parametrize("wrapper", [steadfit.CertifiedRegressor, steadfit.PartitionMedianRegressor])
@pytest.mark.parametrize("estimator", [SteadyRegressor(wrap=360), make_pipeline(SteadyRegressor(wrap=360))])
def test_proofs_that_order_the_labels_refuse_angles(wrapper, estimator):
    X, y, _ = winding(1)
    with pytest.raises(ValueError, match=r"angles .* cannot be certified"):
        wrapper(estimator=estimator).fit(X, y)
