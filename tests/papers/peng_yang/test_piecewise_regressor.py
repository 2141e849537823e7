import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit import PiecewisePolynomialRegressor
from steadfit.papers.kernels import KERNELS


def noisy_sine(rows):
    rng = np.random.default_rng(0)
    X = rng.random((rows, 1))
    return X, np.sin(6 * X[:, 0]) + 0.3 * rng.normal(size=rows)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("degree", "ridge"), [(0, "auto"), (1, 0.3), (2, "auto"), (3, 1e-4)])
@pytest.mark.parametrize(("inputs", "cells"), [(1, 8), (2, 8), (3, 4), (3, 32)])
def test_literal_is_the_formula(inputs, cells, degree, ridge, kernel):
    """Rows thin out to empty windows, multiples of 1/8 are ties, and 32^3 cells are computed on demand."""
    rng = np.random.default_rng([inputs, degree])
    X, y = 0.7 * rng.beta(1, 2, (200, inputs)), 5 + rng.normal(size=200)
    queries = np.vstack([rng.beta(1, 2, (8, inputs)), rng.integers(0, 6, (8, inputs)) / 8, np.ones(inputs)])
    settings = {"cells": cells, "degree": degree, "bandwidth": 0.23, "kernel": kernel, "ridge": ridge}
    model = PiecewisePolynomialRegressor(literal=True, domain=(0, 1), **settings).fit(X, y)
    assert (model.surface_ is None) == (cells == 32)
    assert_allclose(model.predict(queries), naive.piecewise_polynomial(X, y, queries, **settings), atol=1e-8, rtol=0)
    assert model.predict(queries)[-1] == 0


@pytest.mark.parametrize("smoothness", [0.5, 1, 2.5])
def test_the_bandwidth_falls_at_the_rate_of_theorem_2(smoothness):
    few, many = (PiecewisePolynomialRegressor(smoothness=smoothness).fit(*noisy_sine(n)) for n in (8000, 128_000))
    assert few.degree_ == np.ceil(smoothness) - 1
    exponent = np.log(many.bandwidth_[0] / few.bandwidth_[0]) / np.log(16)
    assert exponent == pytest.approx(-1 / (2 * smoothness + 1), abs=0.07)


def test_radius_and_power_widen_the_bandwidth():
    X, y = noisy_sine(2000)
    plain, weak, strong, largest = (
        PiecewisePolynomialRegressor(smoothness=2, **settings).fit(X, y)
        for settings in ({}, {"radius": 1e-3}, {"radius": 0.4}, {"power": np.inf})
    )
    assert weak.bandwidth_ == plain.bandwidth_ < strong.bandwidth_ == 0.4
    assert strong.cells_ < plain.cells_
    assert_allclose(largest.bandwidth_, plain.bandwidth_ * np.log(2000) ** (1 / 5))
