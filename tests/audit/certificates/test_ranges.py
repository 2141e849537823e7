"""prediction_range on made-up surfaces, which reach options and jumps that few fits would."""

import numpy as np
import pandas as pd
import pytest
from made_up_surfaces import jumpy_term, random_surface_model, random_threat, unit_model
from naive import densely_sampled_range, searched_range
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from steadfit import SteadyRegressor
from steadfit.audit import Ball, Segment, prediction_range
from steadfit.core.model.surface import Term


def staircase(heights):
    edges = np.linspace(0, 1, len(heights) + 1)
    return unit_model([Term((0,), (edges,), np.zeros((1, 1), int), np.array(heights, float)[:, None])], 1)


@pytest.mark.parametrize("seed", range(36))
def test_no_input_leaves_the_range(seed):
    rng = np.random.default_rng(seed)
    inputs = (1, 2, 3, 4, 8, 30)[seed % 6]
    model, threat = random_surface_model(rng, inputs), random_threat(rng, inputs)
    X = rng.uniform(-0.2, 1.2, (6, inputs))
    (low, high), (least, most) = prediction_range(model, X, threat), searched_range(model, X, threat)
    assert np.isfinite([low, high]).all()
    assert (low <= least).all()
    assert (most <= high).all()


@pytest.mark.parametrize("seed", range(20))
def test_the_range_is_tight_for_one_and_two_inputs(seed):
    rng = np.random.default_rng([1, seed])
    inputs = 1 + seed % 2
    model, threat = random_surface_model(rng, inputs), random_threat(rng, inputs)
    X = rng.random((4, inputs))
    low, high = prediction_range(model, X, threat)
    least, most = densely_sampled_range(model, X, threat)
    assert (high - low <= 1.1 * (most - least) + 1e-9).all()


def test_a_jump_counts_from_the_first_number_beyond_its_edge():
    model, X = staircase([0, 1, 5, 2]), [[0.375]]
    np.testing.assert_allclose(prediction_range(model, X, Ball(0.124)), [[1], [1]])
    np.testing.assert_allclose(prediction_range(model, X, Ball(0.125)), [[0], [1]], atol=1e-12)
    np.testing.assert_allclose(prediction_range(model, X, Ball(0.125 + 2e-16)), [[0], [5]], atol=1e-12)


def test_a_cell_too_narrow_for_any_search_is_counted():
    edges = np.array([0, 0.4321, 0.4321 + 1e-13, 1])
    model = unit_model([Term((0,), (edges,), np.zeros((1, 1), int), np.array([[0.0], [7], [0]]))], 1)
    assert prediction_range(model, [[0.5]], Ball(0.1))[1] == pytest.approx(7)


def test_the_corner_of_a_box_that_the_set_misses_is_not_counted():
    edges = np.array([0, 0.5, 1])
    model = unit_model([Term((0, 1), (edges, edges), np.zeros((1, 2), int), np.array([[0.0], [0], [0], [9]]))], 2)
    threats = Ball(0.12, np.inf), Ball(0.15), Ball(0.12), Ball(0.15, 1), Segment([1, -1], 0.3)
    highs = [prediction_range(model, [[0.4, 0.4]], threat)[1][0] for threat in threats]
    np.testing.assert_allclose(highs, [9, 9, 0, 0, 0], atol=1e-12)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_no_radius_leaves_only_rounding(offset):
    rng = np.random.default_rng(0)
    model, X = unit_model([jumpy_term(rng, [0, 1], 4)], 2, offset), rng.random((50, 2))
    low, high = prediction_range(model, X, Ball(0))
    assert (low <= model.predict(X)).all()
    assert (model.predict(X) <= high).all()
    assert (high - low).max() < 1e-13 * (100 + offset)


def test_a_row_does_not_depend_on_the_others_or_on_threads():
    rng = np.random.default_rng(0)
    model, X = unit_model([jumpy_term(rng, [0], 9)], 1), rng.random((1200, 1))
    together = np.array(prediction_range(model, X, Ball(0.05), n_jobs=2))
    np.testing.assert_array_equal(prediction_range(model, X[700:703], Ball(0.05), n_jobs=1), together[:, 700:703])


def test_what_cannot_be_proved_is_refused():
    with pytest.raises(ValueError, match=r"cannot certify a LinearRegression.*found_range"):
        prediction_range(LinearRegression().fit([[0], [1]], [0, 1]), [[0]], Ball(1))
    with pytest.raises(NotFittedError):
        prediction_range(SteadyRegressor(), [[0]], Ball(1))
    with pytest.raises(ValueError, match="2 features"):
        prediction_range(staircase([0, 1]), [[0, 0]], Ball(1))
    with pytest.raises(ValueError, match="NaN"):
        prediction_range(staircase([0, 1]), [[np.nan]], Ball(1))
    with pytest.raises(ValueError, match="floating-point"):
        prediction_range(staircase([0, 1]), [[1e308]], Ball(1e308))


def test_columns_in_another_order_are_refused():
    model = unit_model([jumpy_term(np.random.default_rng(0), [0], 2)], 2)
    model.feature_names_in_ = np.array(["a", "b"], object)
    with pytest.raises(ValueError, match="same order"):
        prediction_range(model, pd.DataFrame({"b": [0.0], "a": [1.0]}), Ball(1))
