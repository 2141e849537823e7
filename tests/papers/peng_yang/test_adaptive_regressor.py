import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit import AdaptivePolynomialRegressor, LocalPolynomialRegressor


@pytest.mark.parametrize(("kernel", "degree"), [("rectangular", 0), ("tent", 1), ("epanechnikov", 2)])
@pytest.mark.parametrize("threshold", [0.05, 0.4])
@pytest.mark.parametrize(("inputs", "cells"), [(1, 32), (2, 8), (3, 4), (3, 32)])
def test_literal_is_the_formula(inputs, cells, threshold, kernel, degree):
    """Rows thin out to empty windows, multiples of 1/8 are ties, and 32^3 cells are computed on demand."""
    rng = np.random.default_rng([inputs, degree])
    X = 0.6 * rng.beta(1, 2, (200, inputs))
    y = np.sin(9 * X.sum(axis=1)) + 2 * (X[:, 0] > 0.2) + 0.1 * rng.normal(size=200)
    queries = np.vstack([0.6 * rng.random((5, inputs)), rng.integers(0, 4, (4, inputs)) / 8, np.ones(inputs)])
    settings = {"cells": cells, "degree": degree, "max_smoothness": 2, "kernel": kernel, "threshold": threshold}
    model = AdaptivePolynomialRegressor(literal=True, domain=(0, 1), **settings).fit(X, y)
    values, bandwidths = naive.adaptive_polynomial(X, y, queries, **settings)
    assert len(set(bandwidths)) > 1
    assert_allclose(model.bandwidth_at(queries), np.tile(bandwidths[:, None], inputs))
    assert_allclose(model.predict(queries), values, atol=1e-8, rtol=0)


def test_it_beats_every_fixed_bandwidth_where_the_detail_varies():
    rng = np.random.default_rng(0)
    x, queries = rng.random((4000, 1)), np.linspace(0, 1, 500)[:, None]
    y = np.sin(25 * x[:, 0] ** 6) + 0.2 * rng.normal(size=4000)

    def error(model):
        return np.linalg.norm(model.fit(x, y).predict(queries) - np.sin(25 * queries[:, 0] ** 6))

    fixed = (LocalPolynomialRegressor(degree=2, bandwidth=h, ridge=0) for h in np.geomspace(0.005, 0.2, 15))
    assert error(AdaptivePolynomialRegressor()) < min(map(error, fixed))


@pytest.mark.parametrize(
    "noise", [lambda rng, x: x**2 * rng.normal(size=3000), lambda rng, x: rng.laplace(0, 0.3, 3000)]
)
def test_uneven_or_heavy_noise_makes_no_spikes(noise):
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    model = AdaptivePolynomialRegressor().fit(x[:, None], np.sin(6 * x) + noise(rng, x))
    assert_allclose(model.predict(x[:, None]), np.sin(6 * x), atol=0.3)


def test_windows_narrow_at_a_jump():
    rng = np.random.default_rng(0)
    X = 50 * rng.random((2000, 1))
    model = AdaptivePolynomialRegressor().fit(X, (X[:, 0] > 20) + 0.1 * rng.normal(size=2000))
    near, far = model.bandwidth_at([[20.5], [40]])[:, 0]
    assert near < 1.5 < 10 < far
    assert_allclose(model.predict([[19], [21]]), [0, 1], atol=0.1)


def test_the_stored_settings_give_the_same_literal_fit():
    rng = np.random.default_rng(1)
    X = rng.random((1000, 1))
    y = np.sin(9 * X[:, 0]) + 0.2 * rng.normal(size=1000)
    tuned = AdaptivePolynomialRegressor(literal=True).fit(X, y)
    settings = {name: getattr(tuned, name + "_") for name in ("max_smoothness", "degree", "cells", "threshold")}
    assert_allclose(
        AdaptivePolynomialRegressor(literal=True, **settings).fit(X, y).predict(X), tuned.predict(X), atol=1e-12
    )


def test_dropping_candidates_that_few_cells_take_costs_little(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 1))
    truth = 3 * np.sqrt(X * (1 - X))[:, 0] * np.sin(7.5 / (X[:, 0] + 0.2))
    labels = truth + 0.2 * rng.normal(size=(6, len(X)))

    def candidates_and_error():
        models = [AdaptivePolynomialRegressor().fit(X, y) for y in labels]
        return sum(len(m.bandwidths_) for m in models), np.linalg.norm([m.predict(X) - truth for m in models])

    candidates, error = candidates_and_error()
    monkeypatch.setattr("steadfit.papers.peng_yang.local_tuning.RARE", 0)
    all_candidates, least_error = candidates_and_error()
    assert candidates < all_candidates
    assert error < 1.05 * least_error
