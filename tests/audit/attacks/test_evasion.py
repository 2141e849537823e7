import numpy as np
import pandas as pd
import polars as pl
import pytest
from naive import sampled_range
from scipy.optimize import linprog
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from steadfit.audit import Ball, Segment, evade, found_range


def waves(X):
    return np.sin(7 * X[:, 0]) * np.cos(5 * X[:, -1] + 1) + X[:, 0]


@pytest.mark.parametrize("inputs", [1, 2, 30])
@pytest.mark.parametrize(("p", "dual"), [(0.5, np.inf), (1, np.inf), (2, 2), (3, 1.5), (np.inf, 1)])
def test_a_plane_moves_by_the_dual_norm(inputs, p, dual):
    rng = np.random.default_rng(0)
    X, slope, radius = rng.random((4, inputs)), rng.normal(size=inputs), rng.uniform(0.1, 1, inputs)
    low, high = found_range(lambda Z: Z @ slope, X, Ball(radius, p))
    reach = np.linalg.norm(slope * radius, dual)
    np.testing.assert_allclose([low, high], [X @ slope - reach, X @ slope + reach], atol=1e-9)


def test_a_plane_in_a_domain_matches_a_linear_program():
    rng = np.random.default_rng(1)
    X, slope = rng.random((6, 8)), rng.normal(size=8)
    _, high = found_range(lambda Z: Z @ slope, X, Ball(1.5, 1, (0, 1)))
    for x, found in zip(X, high, strict=True):
        limits = [(0, room) for room in [*(1 - x), *x]]
        best = -linprog([*-slope, *slope], np.ones((1, 16)), [1.5], bounds=limits).fun
        assert found == pytest.approx(x @ slope + best)


@pytest.mark.parametrize("threat", [Ball(0.3), Ball(0.4, 0.5, (0, 1)), Ball(0.2, np.inf), Segment([1, 2], 0.5, (0, 1))])
def test_the_search_matches_dense_sampling(threat):
    X = np.random.default_rng(2).random((30, 2))
    (low, high), (least, most) = found_range(waves, X, threat), sampled_range(waves, X, threat, 101)
    assert ((high - low) / (most - least)).min() > 0.97


@pytest.mark.parametrize("threat", [Ball(0.1, 1, (0, 1)), Ball([0.1, 0, 0.2]), Segment([1, -1, 0], 0.2, (0, 1))])
def test_a_forest_is_evaded_within_the_set(threat):
    X = np.random.default_rng(3).random((200, 3))
    y = waves(X)
    model, before = RandomForestRegressor(5, random_state=0).fit(X, y), X.copy()
    moved = evade(model, X, y, threat)
    harm, plain = np.abs(model.predict(moved) - y), np.abs(model.predict(X) - y)
    assert threat.contains(X, moved).all()
    assert (harm >= plain).all()
    assert harm.mean() > 3 * plain.mean()
    np.testing.assert_array_equal(X, before)
    np.testing.assert_array_equal(evade(model, X[5:9], y[5:9], threat), moved[5:9])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", [lambda columns: pd.DataFrame(columns, index=[7, 3, 5]), pl.DataFrame])
def test_frames_keep_their_names(frame):
    X = frame({"a": [0.0, 1, 2], "b": [5.0, 3, 9]})
    model = make_pipeline(make_column_transformer(("passthrough", ["a"])), LinearRegression()).fit(X, [0, 2, 4])
    moved = evade(model, X, -1, Ball(0.5, np.inf))
    assert type(moved) is type(X)
    assert list(getattr(moved, "index", [])) == list(getattr(X, "index", []))
    np.testing.assert_allclose(model.predict(moved), [1, 3, 5])


def test_inputs_without_a_prediction_are_passed_over():
    low, high = found_range(lambda Z: np.where(Z[:, 0] > 1, np.nan, Z[:, 0]), [[0.9], [1.1], [5]], Ball(0.3))
    np.testing.assert_allclose([low, high], [[0.6, 0.8, np.nan], [1, 1, np.nan]], atol=1e-3)


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="Ball"):
        evade(waves, [[0.0]], 0, 0.1)
    with pytest.raises(ValueError, match="target must have one value"):
        evade(waves, [[0.0]], [1, 2], Ball(1))
    with pytest.raises(ValueError, match="NaN"):
        evade(waves, [[np.nan]], 0, Ball(1))
    with pytest.raises(TypeError, match="predict"):
        evade("model", [[0.0]], 0, Ball(1))
