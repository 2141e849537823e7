import numpy as np
import pytest
from scipy.spatial.distance import cdist

import steadfit as sf
from steadfit.core.spline.matern import Matern, lattice
from steadfit.core.spline.ruler import ruler_of


def terrain(rows, seed, noise=0.1):
    """Places, their heights under an exponential covariance, noisy labels, and the covariance."""
    random = np.random.default_rng(seed)
    covariance = np.exp(-cdist(X := random.random((rows, 2)), X) / 0.3)
    height = np.linalg.cholesky(covariance + 1e-9 * np.eye(rows)) @ random.normal(size=rows)
    return X, height, height + random.normal(0, noise, rows), covariance


def kriging(covariance, y, known, noise=0.1):
    return covariance[:, known] @ np.linalg.solve(
        covariance[known][:, known] + noise**2 * np.eye(known.sum()), y[known]
    )


def test_the_penalty_is_a_quadratic_in_the_stretched_laplacian():
    x = np.linspace(0, 1, 30)
    field = Matern(lattice((0, 1), {j: ruler_of(x, 0, 1) for j in (0, 1)}, 20), 0.0, np.log([0.5, 2.0, 3.0]), 0.4)
    size, (rows, _) = field.tensor.shape[0], field.rows
    step = np.diff(np.eye(size), axis=0)
    laplacian = np.exp(0.4) * np.kron(step.T @ step, np.eye(size)) + np.exp(-0.4) * np.kron(np.eye(size), step.T @ step)
    precision = 0.5 * np.eye(size**2) + 2 * laplacian + 3 * laplacian @ laplacian
    coef = np.random.default_rng(0).normal(size=size**2)
    on_grid = coef[field.tensor.positions].ravel()
    assert field.weights() @ rows.times(coef) ** 2 == pytest.approx(on_grid @ precision @ on_grid)
    assert np.sort(field._part_weights() @ field._spectra) == pytest.approx(np.linalg.eigvalsh(precision))


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_gap_in_rough_terrain_is_bridged_as_well_as_by_kriging(seed):
    X, height, y, covariance = terrain(900, seed)
    known = np.hypot(*(X - 0.5).T) > 0.22
    model = sf.SteadyRegressor().fit(X[known], y[known])
    error, best = (np.mean((fit - height)[~known] ** 2) for fit in (model.predict(X), kriging(covariance, y, known)))
    assert error < 1.4 * best
    assert model.inlier_mask_.mean() > 0.99


def test_junk_is_told_from_roughness_on_a_hundred_rows():
    ratios = []
    for seed in range(10):
        X, height, y, covariance = terrain(300, seed)
        given, junk = np.arange(300) < 100, np.arange(300) < 15
        y[junk] = np.random.default_rng(seed).uniform(y.min() - np.ptp(y), y.max() + np.ptp(y), 15)
        fits = sf.SteadyRegressor().fit(X[given], y[given]).predict(X), kriging(covariance, y, given & ~junk)
        ratios.append(np.divide(*(np.std((fit - height)[~given]) for fit in fits)))
    assert np.mean(ratios) < 1.3


def test_a_field_obeys_a_monotone_hint():
    X, _, y, _ = terrain(200, 0)
    model = sf.SteadyRegressor(monotone=[1, 0]).fit(X, y + 4 * X[:, 0])
    assert np.diff(model.predict(np.column_stack([np.linspace(0, 1, 99), np.full(99, 0.5)]))).min() > -1e-9
