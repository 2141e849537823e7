"""What the local, piecewise and adaptive estimators all promise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import AdaptivePolynomialRegressor as Adaptive
from steadfit import LocalPolynomialRegressor as Local
from steadfit import PiecewisePolynomialRegressor as Piecewise
from steadfit import load, save


@pytest.fixture(params=[Local, Piecewise, Adaptive])
def estimator(request):
    return request.param


def truth(X):
    return np.sin(5 * X[:, 0]) + X[:, -1]


def sample(rows=400, inputs=1):
    rng = np.random.default_rng(0)
    X = rng.random((rows, inputs))
    return X, truth(X) + 0.1 * rng.normal(size=rows), rng.uniform(0.02, 0.98, (50, inputs))


@parametrize_with_checks([Local(), Piecewise(), Adaptive()])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("literal", [False, True])
@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_polynomials_and_their_slopes_are_reproduced(estimator, inputs, degree, literal):
    rng, slope = np.random.default_rng(0), np.array([1, -2, 0.5])[:inputs]
    rows = 300_000 if estimator is Adaptive else 1000  # its ridge cannot be set, and goes off only with many rows
    X, queries = rng.random((rows, inputs)), rng.uniform(0.4, 0.6, (10, inputs))
    settings = {"max_smoothness": 8, "threshold": 1} if estimator is Adaptive else {"bandwidth": 0.3, "ridge": 0}
    settings |= {} if estimator is Local else {"cells": 1}
    model = estimator(degree=degree, literal=literal, **settings).fit(X, (X @ slope + 2) ** degree)
    assert_allclose(model.predict(queries), (queries @ slope + 2) ** degree, atol=1e-8, rtol=0)
    assert_allclose(model.gradient(queries), np.outer(degree * (queries @ slope + 2) ** (degree - 1), slope), atol=1e-7)


@pytest.mark.parametrize("inputs", [1, 2])
def test_order_units_and_origins_change_nothing(estimator, inputs):
    X, y, queries = sample(inputs=inputs)
    expected = estimator().fit(X, y).predict(queries)
    assert np.sqrt(np.mean((expected - truth(queries)) ** 2)) < 0.06
    assert_allclose(estimator().fit(X[::-1], y[::-1]).predict(queries), expected, atol=1e-9)
    units = np.array([-1e6, 1e-3])[:inputs]
    for scale, origin in ((1e-12, 0), (1e12, 0), (1, 1e9)):
        model = estimator().fit((X + 40) * units, y * scale + origin)
        assert_allclose((model.predict((queries + 40) * units) - origin) / scale, expected, atol=1e-5)


def test_constant_and_copied_inputs_change_nothing(estimator):
    def padded(X):
        return np.column_stack([np.full(len(X), 7), X, 32 + 1.8 * X])

    X, y, queries = sample()
    assert_allclose(estimator().fit(padded(X), y).predict(padded(queries)), estimator().fit(X, y).predict(queries))


def test_gaps_and_far_queries_get_values_like_the_rows(estimator):
    X, y, _ = sample(1000)
    X[X > 0.5] += 2
    found = estimator().fit(X, y + 300).predict(np.append(np.linspace(-1, 4, 500), [-1e300, 1e300])[:, None])
    assert y.min() - 0.5 < found.min() - 300 < found.max() - 300 < y.max() + 0.5


def test_far_off_rows_leave_the_rest_alone(estimator):
    X, y, queries = sample()
    X[0], X[1], y[1] = 1e300, 0.0, 1e300
    queries = queries[queries[:, 0] > 0.5]
    assert_allclose(estimator().fit(X, y).predict(queries), truth(queries), atol=0.1)


@pytest.mark.parametrize("rows", [1, 2, 3, 10, 200])
def test_an_exact_line(estimator, rows):
    X = np.arange(rows)[:, None] + 2000.0
    assert_allclose(estimator().fit(X, 3 * X[:, 0] - 6000).predict(X), 3 * X[:, 0] - 6000, atol=1e-6)


def test_few_distinct_inputs_give_their_means(estimator):
    rng = np.random.default_rng(0)
    levels, y = np.array([[1], [2], [5]]), np.array([[4], [-3], [9]]) + rng.normal(size=(3, 100))
    assert_allclose(estimator().fit(np.repeat(levels, 100, axis=0), y.ravel()).predict(levels), y.mean(1), atol=0.1)


def test_the_degree_falls_as_inputs_grow(estimator):
    assert [estimator().fit(*sample(80, inputs)[:2]).degree_ for inputs in (3, 12, 400)] == [2, 1, 0]
    with pytest.raises(ValueError, match="degree=4 with 30 inputs makes 46,376 terms"):
        estimator(degree=4).fit(*sample(80, 30)[:2])


@pytest.mark.parametrize("inputs", [1, 7])
def test_a_saved_model_is_the_same_bit_for_bit(estimator, inputs, tmp_path):
    X, y, queries = sample(200, inputs)
    model = estimator().fit(X, y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    for method in ("predict", "gradient", "bandwidth_at")[: 3 if estimator is Adaptive else 2]:
        assert_array_equal(getattr(loaded, method)(queries), getattr(model, method)(queries))


BAD_SETTINGS = {
    "degree": [-1, 1.5, "two", 99],
    "bandwidth": [0, np.nan, np.inf, [1, 2], None],
    "kernel": ["gaussian", None],
    "ridge": [-1, np.inf],
    "literal": ["yes"],
    "domain": [(1, 0), 3],
    "cells": [0, 2.5, [2, 2], 10**30],
    "radius": [-1, [1, 2]],
    "smoothness": [0, "auto"],
    "power": [0.5, "inf"],
    "max_smoothness": [0, None],
    "threshold": [-1, np.nan],
}


def test_a_bad_setting_is_named(estimator):
    X, y, _ = sample(30)
    for name in estimator().get_params():
        for value in BAD_SETTINGS[name]:
            with pytest.raises(ValueError, match=name):
                estimator(**{name: value}).fit(X, y)
