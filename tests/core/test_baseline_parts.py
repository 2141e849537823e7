"""The parts of the baseline, against slow and obvious versions."""

import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.ndimage import gaussian_filter1d

from steadfit.core.baseline import masking
from steadfit.core.baseline.ladder import STRAIGHT, ladder_of
from steadfit.core.baseline.points import noise_of, points_of


def test_each_rung_is_its_own_penalised_fit():
    rng = np.random.default_rng(0)
    points = points_of(rng.random(120) ** 2, rng.normal(size=120))
    ladder, unit = ladder_of(points), (points.x - points.low) / (points.high - points.low)
    weights = rng.random((len(ladder.tensors), len(unit)))
    _, values, variances = ladder.solve(np.tile(points.y, (len(weights), 1)), weights)
    for k, (tensor, h) in enumerate(zip(ladder.tensors, ladder.bandwidths, strict=True)):
        edges, splines = tensor.axes[0].unit_edges, BSpline(tensor.axes[0].knots, np.eye(tensor.size), 3)
        widths, B = np.diff(edges), splines(unit)
        second, third = (splines(edges[:-1] + widths / 2, nu) * widths[:, None] ** nu for nu in (2, 3))
        bending = (h / STRAIGHT * h * len(widths)) ** 4 * (second.T @ second + third.T @ third / 12)
        penalty = len(unit) / len(widths) * (bending + (h * len(widths)) ** 6 * third.T @ third)
        spread = B @ np.linalg.solve(B.T * weights[k] @ B + penalty, B.T)
        np.testing.assert_allclose(values[k], spread @ (weights[k] * points.y), atol=1e-7)
        np.testing.assert_allclose(variances[k], np.diag(spread), atol=1e-7)


@pytest.mark.parametrize("half", [0, 1, 4, 30])
def test_window_sums(half):
    values, out = np.random.default_rng(1).normal(size=20), np.empty(20)
    masking._window_sums(values, half, np.empty(21), out)
    np.testing.assert_allclose(out, [values[max(i - half, 0) : i + half + 1].sum() for i in range(20)])


def test_the_noise_is_followed_past_slopes_and_peaks():
    x = np.linspace(0, 1, 16_000)
    y = 500 * x**2 + 100 * np.exp(-(((x - 0.5) / 0.01) ** 2)) + np.random.default_rng(2).normal(0, 1 + x)
    np.testing.assert_allclose(noise_of(y), 1 + x, rtol=0.15)


def test_only_points_that_share_their_noise_are_averaged():
    x, noise = np.arange(4000.0), np.random.default_rng(3).normal(size=4000)
    assert len(points_of(x, noise).x) == 4000
    assert 250 <= len(points_of(x, gaussian_filter1d(noise, 2)).x) <= 1000
