"""The kernels that only several inputs need, against their slow versions."""

import naive
import numpy as np
import pytest
from made_up_surfaces import uneven_edges

from steadfit.core.hints import Hints
from steadfit.core.robust.start.neighbours import NEIGHBOUR_LAGS, NEIGHBOURS, neighbours
from steadfit.core.runtime.threads import limited
from steadfit.core.spline.algebra.banded import NO_CORE, dense, solve_and_invert
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.patterns import BINS, LEVELS_PER_BIN, BinnedInputs
from steadfit.core.spline.ruler import category_ruler, ruler_of
from steadfit.core.spline.smoother import Smoother, Sums
from steadfit.core.spline.tensor import Axis, Hats, Levels, Tensor
from steadfit.core.spline.terms import _needed_terms

NONE = np.empty(0)


@pytest.mark.parametrize("rows", [2, 6, 13, 17, 64, 65, 1100])
@pytest.mark.parametrize("inputs", [2, 5])
def test_neighbours_are_the_nearest_in_order(rows, inputs):
    U = np.random.default_rng(rows).random((rows, inputs)) ** 3
    U[:, 1] = np.round(U[:, 1], 1)  # many rows tie where the tree is halved
    assert np.array_equal(neighbours(U), naive.nearest_others(U, NEIGHBOURS))


@pytest.mark.parametrize("rows", [6, 13, 30, 100])
def test_a_lag_that_passes_an_end_turns_back(rows):
    near = neighbours(np.linspace(0, 1, rows)[:, None])
    lags = [sign * lag for lag in NEIGHBOUR_LAGS if lag <= max(2, rows // 6) for sign in (1, -1)]
    assert near.tolist() == [[i + lag if 0 <= i + lag < rows else i - lag for lag in lags] for i in range(rows)]


def test_equal_rows_are_each_others_neighbours():
    U = np.repeat([[0.0, 0.5], [1.0, 0.5]], 30, axis=0)
    assert (U[neighbours(U)] == U[:, None]).all()


def _basis(kind, rng):
    def axis(column, cells, periodic=False):
        return Axis(column, uneven_edges(rng, cells), NONE, periodic)

    pair = axis(0, 18), axis(1, 9)
    terms = {
        "band first": [pair, (axis(2, 5),)],
        "band between": [(axis(2, 5),), pair, (axis(0, 2), axis(2, 3))],
        "folded": [(axis(2, 30, True), axis(1, 6)), (Hats(0, uneven_edges(rng, 4)),)],
        "cube": [(axis(0, 7), axis(1, 3), axis(2, 3))],
        "levels": [(axis(0, 5),), (Levels(3, np.arange(200), True),)],
    }
    return Basis(tuple(map(Tensor, terms[kind])))


@pytest.mark.parametrize("kind", ["band first", "band between", "folded", "cube", "levels"])
def test_a_band_with_a_border_has_the_dense_solution(kind):
    rng = np.random.default_rng(0)
    basis, X = _basis(kind, rng), np.column_stack([rng.random((600, 3)), rng.integers(200, size=600)])
    y, weight, sums, rows = rng.normal(size=600), np.maximum(rng.normal(1, 1, 600), 0), Sums.zero(basis), basis.rows(X)
    design = np.zeros((len(X), basis.band_shape[0]))
    np.put_along_axis(design, rows.column.astype(int), rows.value, axis=1)
    rows.add_products(weight, y, *sums)
    assert sums.moments == pytest.approx(design.T @ np.column_stack([weight * y, weight]), abs=1e-10)
    sums.gram[:, 0] += 0.1
    expected = np.linalg.inv(design.T * weight @ design + 0.1 * np.eye(design.shape[1]))
    assert basis.core.stop
    solution, inverse = solve_and_invert(sums.gram, sums.moments[:, 0], basis.core)
    assert np.abs(dense(inverse) - np.triu(expected)).max() < 1e-9
    assert rows.times(solution) == pytest.approx(design @ expected @ design.T @ (weight * y), abs=1e-9)
    assert rows.forms(inverse) == pytest.approx(np.diag(design @ expected @ design.T), abs=1e-9)


@pytest.mark.parametrize("size", [101, 400, 401, 480, 650])
def test_a_dense_solution_is_the_same_on_any_threads(size):
    rng = np.random.default_rng(size)
    design, right, band = rng.normal(size=(size, size)), rng.normal(size=size), np.zeros((size, size + 1))
    matrix = design.T @ design + np.eye(size)
    dense(band)[:] = np.triu(matrix)
    solution, inverse = solve_and_invert(band.copy(), right)
    assert np.abs(dense(inverse) - np.triu(np.linalg.inv(matrix))).max() < 1e-12
    assert matrix @ solution == pytest.approx(right, abs=1e-10)
    with limited(1):
        alone = solve_and_invert(band, right)
    assert (alone[0] == solution).all()
    assert (alone[1] == inverse).all()


@pytest.mark.parametrize("size", [1, 2, 4, 5, 11, 38, 100])
@pytest.mark.parametrize("width", [1, 2, 4, 5, 6, 13, 39])
def test_a_band_of_any_shape_has_the_dense_solution(size, width):
    rng, columns = np.random.default_rng([size, width]), np.arange(size)[:, None] + np.arange(width)
    root, right = np.triu(np.tril(rng.normal(size=(size, size)), width - 1)), rng.normal(size=size)
    matrix = root.T @ root + np.eye(size)

    def band_of(square):
        return np.take_along_axis(square, columns % size, axis=1) * (columns < size)

    solution, inverse = solve_and_invert(band_of(matrix), right)
    assert matrix @ solution == pytest.approx(right, abs=1e-12)
    assert np.abs(inverse - band_of(np.linalg.inv(matrix))).max() < 1e-12


@pytest.mark.parametrize("pivot", [70, 170])
@pytest.mark.parametrize("banded", [True, False])
def test_a_spoilt_pivot_is_passed_over(banded, pivot):
    basis = _basis("band first", np.random.default_rng(0))
    band = np.zeros(basis.band_shape)
    band[:, 0] = expected = np.where(np.arange(len(band)) == pivot, 0.0, 1.0)
    assert solve_and_invert(band, np.ones(len(band)), basis.core if banded else NO_CORE)[0] == pytest.approx(expected)


@pytest.mark.parametrize("inputs", [(0,), (2,), (0, 1), (1, 2), (0, 1, 2), (0, 1, 3)])
def test_patterns_are_scored_over_the_bins_of_each_scale(inputs):
    rng, rows = np.random.default_rng(1), 900
    X = np.column_stack([rng.random((rows, 2)) ** 2, rng.geometric(0.2, rows) - 1, rng.integers(4, size=rows)])
    rulers = {j: ruler_of(X[:, j], 0, X[:, j].max()) for j in (0, 1, 3)} | {2: category_ruler(X[:, 2], 99)}
    residual, weight = rng.normal(size=rows) + X[:, 0], np.maximum(rng.normal(1, 1, rows), 0)
    binned, rank = BinnedInputs(X, rulers), np.argsort(np.argsort(-rulers[2].counts, kind="stable"))
    (scores,) = binned.scores([inputs], residual, weight)
    for scale, bins in enumerate(BINS[len(inputs) - 1]):
        along = [
            np.minimum(rank[X[:, 2].astype(int)], LEVELS_PER_BIN * bins - 1)
            if j == 2
            else np.minimum(rulers[j].place(X[:, j]) * bins + 1e-7, bins - 1).astype(int)
            for j in inputs
        ]
        score, pattern = naive.pattern_score(list(zip(*along, strict=True)), residual, weight)
        assert scores[scale] == pytest.approx(score if 5 * np.prod(np.max(along, axis=1) + 1) <= rows else -np.inf)
        assert binned.pattern(inputs, scale, residual, weight) == pytest.approx(pattern)
    if len(inputs) < 3:
        places = [rulers[j].place(X[:, j]) for j in inputs]
        shape = np.prod([place - np.average(place, weights=weight) for place in places], axis=0)
        assert scores[-1] == pytest.approx(naive.pattern_score([0] * rows, residual * shape, weight)[0])
        slope = np.linalg.lstsq((shape * weight**0.5)[:, None], residual * weight**0.5)[0]
        assert binned.pattern(inputs, len(scores) - 1, residual, weight) == pytest.approx(slope * shape)


def test_a_shrunk_interaction_is_never_left_alone():
    X = np.random.default_rng(0).integers(3, size=(600, 3)).astype(float)
    rulers = {j: ruler_of(X[:, j], 0, 2) for j in range(3)}
    smoother = Smoother(rulers, Hints(0, *np.zeros((4, 3)), (-np.inf, np.inf), False, np.zeros(3, int)), 1.0)
    smoother.use_terms([(0,), (1, 2)], 600, 6000.0)
    smoother.load(X, (X[:, 1] - 1) * (X[:, 2] - 1), np.full(600, 10.0))
    smoother.tune(2)
    assert _needed_terms(smoother) == [(0,), (1, 2)]
