"""prediction_range on fits with seasons, wander, categories and holes."""

import numpy as np
import pytest
from made_up_rows import DAY, HOUR, WEEK, sensor_log, site_log, table
from naive import densely_sampled_range

from steadfit import CertifiedRegressor, SteadyRegressor
from steadfit.audit import Ball, Segment, prediction_range


def assert_sound(found, attained):
    assert np.isfinite(found).all()
    assert (found[0] <= attained[0]).all()
    assert (attained[1] <= found[1]).all()


@pytest.mark.parametrize("wander", [0.0, 0.5])
@pytest.mark.parametrize("extrapolate", ["hold", "linear"])
def test_seasons_and_wander(wander, extrapolate):
    seconds, y = sensor_log(42, wander=wander)
    model = SteadyRegressor(seasons=[DAY, WEEK], extrapolate=extrapolate).fit(seconds[:, None], y)
    assert ("wander" in model.components([[0.0]])) == bool(wander)
    X = DAY * np.array([[-3.3], [0], [7], [12.34], [41.9], [42.3], [400.6]])
    for radius in (60, 2 * HOUR, 0.6 * DAY, 5 * DAY):
        (low, high), (least, most) = ranges = [
            find(model, X, Ball(radius)) for find in (prediction_range, densely_sampled_range)
        ]
        assert_sound(*ranges)
        assert (high - low <= 1.1 * (most - least) + 1e-6).all()


@pytest.mark.parametrize("extrapolate", ["hold", "linear"])
@pytest.mark.parametrize("data", ["table", "log"])
def test_categories_and_holes(data, extrapolate):
    X, y, _ = table(holes=0.1) if data == "table" else site_log(1000, HOUR)
    radius = np.array([0.1, 0.2, 0] if data == "table" else [3 * HOUR, 0, 0.2])
    model = SteadyRegressor(extrapolate=extrapolate).fit(X, y)
    assert any("missing" in name for name in model.components(X))
    X = X.dropna()[:8].reset_index(drop=True)
    X.loc[0, "site"], X.loc[1, "x"] = "new", 1.05
    rows = model.columns_.encode(X)
    for threat in (Ball(radius), Ball(radius, np.inf), Segment(np.sign(radius), radius)):
        points = threat.sample(np.repeat(rows, 2000, axis=0), 0)
        values = model.predict(model.columns_.marked(points)).reshape(len(X), -1)
        low, high = prediction_range(model, X, threat)
        assert_sound((low, high), (values.min(axis=1), values.max(axis=1)))
        assert (high - low <= 1.3 * np.ptp(values, axis=1)).all()


def test_a_level_is_not_moved():
    X, y, _ = table(500)
    model = SteadyRegressor().fit(X, y)
    assert np.array_equal(
        prediction_range(model, X[:9], Ball(0.7)), prediction_range(model, X[:9], Ball([0.7, 0.7, 0]))
    )
    for threat in (Ball([0.1, 0.1, 1]), Segment([1, 0, 1], 0.1)):
        with pytest.raises(ValueError, match="'site' is a category"):
            prediction_range(model, X[:9], threat)


def test_a_row_with_a_hole_is_refused():
    X, y, _ = table(500, holes=0.1)
    with pytest.raises(ValueError, match="'x' contains NaN"):
        prediction_range(SteadyRegressor().fit(X, y), X, Ball(0.1))


def test_a_certified_fit_with_seasons():
    seconds, y = sensor_log(28)
    model, X = CertifiedRegressor(estimator=SteadyRegressor()).fit(seconds[:, None], y), seconds[::170, None]
    assert DAY in model.estimator_.seasons_
    assert_sound(prediction_range(model, X, Ball(HOUR)), densely_sampled_range(model, X, Ball(HOUR)))
