"""The default fit's building blocks against their slow versions."""

import naive
import numpy as np
import pytest
from made_up_surfaces import jumpy_term, uneven_edges

from steadfit.core.arrays import median
from steadfit.core.robust.refine.misfit import roughness
from steadfit.core.spline.algebra.banded import product_diagonal, solve_and_invert
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.smoother import Sums
from steadfit.core.spline.stiffness import Stiffness, blur
from steadfit.core.spline.tensor import Axis, Tensor

NONE = np.empty(0)


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def design_of(basis, X):
    rows, design = basis.rows(X), np.zeros((len(X), basis.band_shape[0]))
    np.put_along_axis(design, rows.column.astype(int), rows.value, axis=1)
    return design


@pytest.mark.parametrize("jumps", [[], [2, 5]])
def test_splines_are_scipys(rng, jumps):
    edges, x = uneven_edges(rng, 8), rng.random(200)
    basis = Basis((Tensor((Axis(0, edges, edges[jumps]),)),))
    assert design_of(basis, x[:, None]) == pytest.approx(naive.spline_design(edges, edges[jumps], x), abs=1e-10)


@pytest.mark.parametrize("periodic", [False, True])
def test_a_sum_of_tensors_equals_its_polynomials(rng, periodic):
    axes = [Axis(j, uneven_edges(rng, 5 + j), NONE, periodic and j == 1) for j in range(3)]
    basis, X = Basis((Tensor(tuple(axes)), Tensor((axes[1],)), Tensor((axes[0], axes[2])))), rng.random((50, 3))
    coef = rng.normal(size=basis.band_shape[0])
    assert sum(term.values(X) for term in basis.terms(coef)) == pytest.approx(design_of(basis, X) @ coef, abs=1e-10)


@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_a_terms_values(rng, inputs):
    term = jumpy_term(rng, tuple(range(inputs)), 4)
    X = np.vstack([rng.uniform(-0.2, 1.2, (40, inputs)), np.column_stack(term.edges)])
    assert term.values(X) == pytest.approx([naive.term_value(term, x) for x in X], abs=1e-10)


@pytest.mark.parametrize("cells", [(1,), (9,), (20, 2), (8, 8)], ids=["cell", "line", "band", "dense"])
def test_the_banded_solution_is_the_dense_one(rng, cells):
    basis = Basis((Tensor(tuple(Axis(j, uneven_edges(rng, n), NONE) for j, n in enumerate(cells))),))
    X, y, weight = rng.random((400, len(cells))), rng.normal(size=400), rng.random(400)
    design, sums, rows = design_of(basis, X), Sums.zero(basis), basis.rows(X)
    rows.add_products(weight, y, *sums)
    gram, width = design.T * weight @ design, basis.band_shape[1]
    assert sums.gram == pytest.approx(naive.band_of(gram, width), abs=1e-10)
    band, inverse = sums.gram.copy(), np.linalg.inv(gram + np.eye(len(gram)))
    band[:, 0] += 1
    solution, inverse_band = solve_and_invert(band, sums.moments[:, 0])
    assert solution == pytest.approx(inverse @ design.T @ (weight * y), abs=1e-10)
    assert rows.forms(inverse_band) == pytest.approx(np.diag(design @ inverse @ design.T), abs=1e-10)
    assert product_diagonal(inverse_band, sums.gram) == pytest.approx(np.diag(inverse @ gram), abs=1e-10)


@pytest.mark.parametrize("order", [2, 3])
def test_the_penalty_is_the_integral_of_a_squared_derivative(rng, order):
    tensor = Tensor((Axis(0, uneven_edges(rng, 6), NONE),))
    coef, edges = rng.normal(size=tensor.size), tensor.axes[0].edges
    slope = tensor.term(coef)
    for _ in range(order):
        slope = slope.derivative(0)
    x = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(500) + 0.5) / 500
    integral = (slope.values(x.reshape(-1, 1)).reshape(x.shape) ** 2).mean(axis=1) @ np.diff(edges)
    rows = Stiffness(tensor, order, np.zeros(1), np.zeros(tensor.size)).rows[0]
    assert (rows.times(coef) ** 2).sum() == pytest.approx(integral, rel=1e-4)


def test_the_blur(rng):
    values, keep = rng.normal(size=(2, 7, 3)), rng.random(6)
    blur((out := values.copy()).reshape(-1), 7, 3, np.append(keep, 0), np.empty(7))
    assert out == pytest.approx(np.apply_along_axis(naive.blurred, 1, values, keep))


def test_roughness_measures_the_noise_and_not_a_line(rng):
    x = np.sort(rng.random(20_000))
    assert roughness(x, 1000 * x + rng.normal(0, 2, len(x))).mean() == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("size", [1, 2, 7, 10])
def test_the_median(rng, size):
    values = rng.normal(size=size)
    assert median(values) == pytest.approx(np.median(values))
