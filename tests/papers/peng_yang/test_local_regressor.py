import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit import LocalPolynomialRegressor
from steadfit.papers.kernels import KERNELS


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("ridge", ["auto", 1e-4, 0.3])
@pytest.mark.parametrize("degree", [0, 1, 3])
@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_literal_is_the_formula(inputs, degree, ridge, kernel):
    rng = np.random.default_rng([inputs, degree])
    X, y = rng.beta(1, 3, (300, inputs)), 5 + rng.normal(size=300)
    queries = np.vstack([rng.beta(1, 2, (20, inputs)), np.full(inputs, 2)])
    settings = {"degree": degree, "bandwidth": rng.uniform(0.1, 0.4, inputs), "kernel": kernel, "ridge": ridge}
    found = LocalPolynomialRegressor(literal=True, **settings).fit(X, y).predict(queries)
    assert_allclose(found, naive.local_polynomial(X, y, queries, **settings), atol=1e-8, rtol=0)
    assert found[-1] == 0


@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_the_ridge_switches_on_at_the_least_eigenvalue(inputs):
    rng = np.random.default_rng(inputs)
    X, y, query = rng.random((200, inputs)), 5 + rng.normal(size=200), np.full((1, inputs), 0.5)
    settings = {"degree": 2, "bandwidth": 0.5, "kernel": "tent"}
    least = np.linalg.eigvalsh(naive.window_system(X, y, query[0], **settings)[0])[0]
    off, below, above = (
        LocalPolynomialRegressor(literal=True, ridge=ridge, **settings).fit(X, y).predict(query)[0]
        for ridge in (0, least * (1 - 1e-6), least * (1 + 1e-6))
    )
    assert below == off
    assert abs(above - off) > 1e-3
    assert above == pytest.approx(
        naive.local_polynomial(X, y, query, ridge=least * (1 + 1e-6), **settings)[0], abs=1e-8
    )


@pytest.mark.parametrize("ridge", ["auto", 0])
@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_singular_systems(inputs, ridge):
    """Two distinct points cannot fix a quadratic. Without a ridge the answer is the pseudo-inverse's (Remark 3)."""
    rng = np.random.default_rng(inputs)
    X, y, queries = np.repeat(rng.random((2, inputs)), 10, axis=0), rng.normal(size=20), rng.random((10, inputs))
    settings = {"degree": 2, "bandwidth": 1.5, "kernel": "epanechnikov", "ridge": ridge}
    found = LocalPolynomialRegressor(literal=True, **settings).fit(X, y).predict(queries)
    assert_allclose(found, naive.local_polynomial(X, y, queries, **settings), atol=1e-8, rtol=0)


def test_the_default_is_the_formula_where_the_ridge_is_off():
    rng = np.random.default_rng(0)
    X, y, queries = rng.random((3000, 2)), 300 + rng.normal(size=3000), rng.uniform(0.3, 0.7, (10, 2))
    settings = {"degree": 2, "bandwidth": 0.3, "kernel": "epanechnikov"}
    found = LocalPolynomialRegressor(**settings).fit(X, y).predict(queries)
    assert_allclose(found, naive.local_polynomial(X, y, queries, **settings), atol=1e-8, rtol=0)


def test_degree_zero_has_a_slope():
    X = np.random.default_rng(0).random((500, 2))
    model = LocalPolynomialRegressor(degree=0, bandwidth=0.3).fit(X, X @ [2, -3])
    assert_allclose(model.gradient([[0.5, 0.5]]), [[2, -3]])
