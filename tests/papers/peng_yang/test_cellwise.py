"""Cells that are computed on demand, and the surface that certificates read."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadfit import AdaptivePolynomialRegressor, PiecewisePolynomialRegressor
from steadfit.audit import Ball, found_range, prediction_range

pytestmark = pytest.mark.parametrize("estimator", [PiecewisePolynomialRegressor, AdaptivePolynomialRegressor])


def fitted(estimator, inputs, cells):
    rng = np.random.default_rng(inputs)
    X = rng.random((300, inputs))
    return estimator(cells=cells).fit(X, np.sin(4 * X.sum(axis=1)) + 0.1 * rng.normal(size=300))


def test_a_surface_over_a_box_equals_the_model_there(estimator):
    model = fitted(estimator, 2, [100, 70])
    assert model.surface_ is None
    points = np.random.default_rng(0).uniform([-0.1, 0.4], [0.2, 0.6], (200, 2))
    surface = model.surface_over(points.min(axis=0), points.max(axis=0))
    assert_allclose(surface.values(points), model.predict(points), atol=1e-12)
    assert_allclose(surface.gradient(points), model.gradient(points), atol=1e-9)


@pytest.mark.parametrize(("inputs", "cells"), [(1, 9), (2, 100), (5, 11)])
def test_a_search_stays_within_the_certificate(estimator, inputs, cells):
    model, threat = fitted(estimator, inputs, cells), Ball(0.05)
    X = np.vstack([np.random.default_rng(0).random((2, inputs)), np.zeros(inputs)])
    (low, high), (least, most) = prediction_range(model, X, threat), found_range(model, X, threat)
    assert (low <= least).all()
    assert (most <= high).all()
    if inputs <= 2:  # with more, the search misses the corners of cells
        assert (high - low < 1.1 * (most - least)).all()


def test_more_cells_than_memory_could_hold(estimator):
    model = fitted(estimator, 4, 10**6)
    X = np.random.default_rng(0).random((20, 4))
    assert np.isfinite(model.predict(X)).all()
    assert_array_equal(model.predict(X)[:1], model.predict(X[:1]))
    with pytest.raises(ValueError, match="smaller radius"):
        prediction_range(model, X, Ball(0.1))
