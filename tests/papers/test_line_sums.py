"""Windows of one input, where whole blocks of sorted rows enter by their moments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadfit.papers.kernels import KERNELS
from steadfit.papers.line_sums import GROWTH, SMALLEST
from steadfit.papers.monomials import basis_for
from steadfit.papers.strips import in_strips

SMALL, LARGE = 2**SMALLEST, 2 ** (SMALLEST + 2 * GROWTH)
LEPSKI_GRID = np.array([1e-4, 0.02, 0.3, 0.3, 1])
INPUTS = {
    "even": lambda rng: rng.random(3000),
    "tied": lambda rng: rng.integers(0, 5, 3000) / 4,
    "clumped": lambda rng: np.append(0.5 + 1e-5 * rng.normal(size=2000), rng.random(1000)),
    "dates": lambda rng: 1.7e9 + rng.random(3000),
    "far off": lambda rng: np.append(rng.random(3000), [-1e300, 1e300]),
}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("radii", [LEPSKI_GRID, np.ones(1)], ids=["Lepski grid", "one"])
@pytest.mark.parametrize("degree", [0, 1, 7])
@pytest.mark.parametrize("inputs", INPUTS)
def test_sums_equal_those_row_by_row(inputs, degree, radii, kernel):
    rng, basis = np.random.default_rng(degree), basis_for(1, degree)
    x = INPUTS[inputs](rng)
    y, centres = rng.normal(size=len(x)), np.median(x) + np.array([[0], [1e-5], [-0.4], [0.9], [5]])
    gram, cross, squares = in_strips(x[:, None], y).sums(centres, np.array([0.7]), radii, KERNELS[kernel], basis)
    for c, k in np.ndindex(len(centres), len(radii)):
        u = np.clip((x - centres[c]) / (0.7 * radii[k]), -2, 2)
        design, weight = basis.design(u[:, None]), KERNELS[kernel].weights(u**2)
        assert_allclose(gram[c, k] / basis.scale, design.T @ (weight[:, None] * design) / basis.scale, atol=1e-9)
        assert_allclose(cross[c, k] / basis.scale, design.T @ (weight * y) / basis.scale, atol=1e-9)
        assert_allclose(squares[c, k], weight @ y**2, atol=1e-9)


@pytest.mark.parametrize("count", [SMALL - 1, SMALL, LARGE, LARGE + 11 * SMALL + 1])
def test_each_row_counts_once_wherever_a_window_ends(count):
    x, reach = np.arange(count), np.array([3, SMALL, LARGE + 44])
    rows = in_strips(x[:, None] / 10, x.astype(float))
    sums = rows.sums(x[:, None] / 10, reach[-1:] / 10, reach / reach[-1], KERNELS["rectangular"], basis_for(1, 0))
    inside = np.abs(x[:, None] - x)[:, None] <= reach[:, None]
    assert_array_equal(sums.weight, inside.sum(axis=2))
    assert_array_equal(sums.cross[:, :, 0], inside @ x)


def test_a_window_depends_neither_on_other_windows_nor_on_labels_outside_it():
    rng, rule = np.random.default_rng(0), (np.array([0.2]), LEPSKI_GRID, KERNELS["tent"], basis_for(1, 2))
    X, y = rng.random((5000, 1)), rng.normal(size=5000)
    alone = in_strips(X, y).sums(np.array([[0.5]]), *rule)
    y[np.abs(X[:, 0] - 0.5) > 0.2] = 1e300
    among = in_strips(X, y).sums(np.array([[0.41], [0.63], [0.5]]), *rule)
    for one, many in zip(alone, among, strict=True):
        assert_array_equal(one[0], many[-1])
