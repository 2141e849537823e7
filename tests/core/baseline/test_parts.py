"""The parts of the baseline, against slow and obvious versions."""

import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.ndimage import gaussian_filter1d

from steadfit.core.baseline import masking
from steadfit.core.baseline.candidates import STRAIGHT, bandwidth_grid, solve_candidate
from steadfit.core.baseline.points import noise_of, points_of
from steadfit.core.spline.algebra.banded import SparseRows


def test_each_rung_is_its_own_penalised_fit():
    rng = np.random.default_rng(0)
    points = points_of(rng.random(120) ** 2, rng.normal(size=120))
    grid, unit = bandwidth_grid(points), (points.x - points.low) / (points.high - points.low)
    weights = rng.random((len(grid.tensors), len(unit)))
    designs, size = grid.designs, len(grid.designs.penalty)
    bands, sums, coef = np.empty((2, size, 4)), np.empty((size, 2)), np.empty(size)
    for k, (tensor, h) in enumerate(zip(grid.tensors, grid.bandwidths, strict=True)):
        edges, splines = tensor.axes[0].unit_edges, BSpline(tensor.axes[0].knots, np.eye(tensor.size), 3)
        widths, B = np.diff(edges), splines(unit)
        second, third = (splines(edges[:-1] + widths / 2, nu) * widths[:, None] ** nu for nu in (2, 3))
        bending = (h / STRAIGHT * h * len(widths)) ** 4 * (second.T @ second + third.T @ third / 12)
        penalty = len(unit) / len(widths) * (bending + (h * len(widths)) ** 6 * third.T @ third)
        spread = B @ np.linalg.solve(B.T * weights[k] @ B + penalty, B.T)
        solve_candidate(designs, k, points.y, weights[k], bands, sums, coef)
        rows = SparseRows(designs.column[k], designs.value[k]).shifted(designs.starts[k])
        np.testing.assert_allclose(rows.times(coef), spread @ (weights[k] * points.y), atol=1e-7)
        np.testing.assert_allclose(rows.forms(bands[1]), np.diag(spread), atol=1e-7)


@pytest.mark.parametrize("half", [0, 1, 4, 30])
def test_averages_are_in_standard_errors(half):
    (score, kept, variance), z, running = np.random.default_rng(1).random((3, 20)), np.empty(20), np.zeros((2, 81))
    masking._run_up.py_func(kept, score - 0.5, *running)
    dips = masking._averages.py_func(*running, half, variance, kept, z)
    near = np.abs(np.subtract.outer(range(20), range(20))) <= half
    mass = near @ kept
    np.testing.assert_allclose(
        z, near @ (kept * (score - 0.5)) / np.sqrt(mass + mass**2 * variance + 0.5 * (half > 0)), 1e-6
    )
    assert dips == pytest.approx(-(kept * z)[z < 0].sum() / (kept[z < 0].sum() + 1e-9))


def test_the_noise_is_followed_past_slopes_and_peaks():
    x = np.linspace(0, 1, 16_000)
    y = 500 * x**2 + 100 * np.exp(-(((x - 0.5) / 0.01) ** 2)) + np.random.default_rng(2).normal(0, 1 + x)
    np.testing.assert_allclose(noise_of(y), 1 + x, rtol=0.15)


def test_only_points_that_share_their_noise_are_averaged():
    x, noise = np.arange(4000.0), np.random.default_rng(3).normal(size=4000)
    assert len(points_of(x, noise).x) == 4000
    assert 250 <= len(points_of(x, gaussian_filter1d(noise, 2)).x) <= 1000
