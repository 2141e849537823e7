import numpy as np
import pytest
from naive import taylor_basis, unit_mass_kernel
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from steadfit.papers.kernels import KERNELS
from steadfit.papers.monomials import basis_for
from steadfit.papers.strips import in_strips
from steadfit.papers.windows import SortedRows


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("radii", [[1.0], [0.01, 0.3, 0.3001, 0.7, 1.0]])
@pytest.mark.parametrize(("inputs", "rows"), [(1, 1), (1, 30_000), (2, 20_000), (3, 500), (5, 500)])
def test_sums_equal_those_over_all_rows(inputs, rows, radii, kernel):
    """The large cases fill the buffer of rows more than once."""
    rng = np.random.default_rng(inputs)
    X, y, basis = rng.random((rows, inputs)), rng.normal(size=rows), basis_for(inputs, 2)
    centres, widths = rng.uniform(-0.2, 1.2, (2, inputs)), rng.uniform(0.7, 1.2, (2, inputs))
    gram, cross, squares = in_strips(X, y).sums(centres, widths, np.array(radii), KERNELS[kernel], basis)
    for c, k in np.ndindex(2, len(radii)):
        u = (X - centres[c]) / (widths[c] * radii[k])
        design, weight = basis.design(u), unit_mass_kernel(u, kernel) * KERNELS[kernel].mass(inputs)
        assert_allclose(gram[c, k], design.T @ (weight[:, None] * design), atol=1e-8)
        assert_allclose(cross[c, k], design.T @ (weight * y), atol=1e-8)
        assert_allclose(squares[c, k], weight @ y**2, atol=1e-8)


def test_rows_on_the_edge_of_a_window_are_inside():
    X = np.array(list(np.ndindex(11, 11))) / 10
    rows = in_strips(X, np.ones(len(X)))
    sums = rows.sums(X[[60]], np.full(2, 0.5), np.array([0.2, 1]), KERNELS["rectangular"], basis_for(2, 0))
    assert sums.weight.ravel().tolist() == [5, 81]


@pytest.mark.parametrize("inputs", [1, 2, 4])
def test_nearest_row(inputs):
    rng = np.random.default_rng(inputs)
    X, centres, widths = rng.random((900, inputs)).round(2), rng.uniform(-1, 2, (50, inputs)), 0.1 + rng.random(inputs)
    found = in_strips(X, X[:, 0]).nearest(centres, widths)
    assert_allclose(found, cdist(centres / widths, X / widths).min(axis=1), atol=1e-12)


def test_the_basis_is_the_papers_and_can_be_recentred():
    rng, basis = np.random.default_rng(0), basis_for(3, 3)
    u, shift, coef = rng.normal(size=(9, 3)), rng.normal(size=(9, 3)), rng.normal(size=(9, basis.terms))
    assert_allclose(np.sort(basis.design(u)), np.sort(taylor_basis(u, 3)))
    moved = basis.recentred(coef, shift) * basis.design(u - shift)
    assert_allclose(moved.sum(axis=1), (coef * basis.design(u)).sum(axis=1))


def test_rows_that_do_not_fit_together_are_refused():
    with pytest.raises(ValueError, match="one label for each row"):
        SortedRows(np.zeros((1, 5)), np.zeros(4), 4, np.zeros((1, 2)))
    with pytest.raises(ValueError, match="each strip"):
        SortedRows(np.zeros((1, 5)), np.zeros(5), 2, np.zeros((1, 2)))
