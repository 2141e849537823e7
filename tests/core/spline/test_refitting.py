"""Solving from the last inverse, against solving afresh."""

import naive
import numpy as np
import pytest

from steadfit.core.hints import Hints
from steadfit.core.spline import smoother as smoother_module
from steadfit.core.spline.algebra.banded import SparseRows, dense
from steadfit.core.spline.algebra.warm_start import CHI_SQUARE_TOLERANCE, Squares, minimised
from steadfit.core.spline.refitting import COSTLY_SUM, TUNING_ROUNDS, ExactSolve, Refitter
from steadfit.core.spline.ruler import ruler_of
from steadfit.core.spline.smoother import Smoother

SIZE = 40


def random_rows(random, rows, entries):
    column = np.sort([random.choice(SIZE, entries, replace=False) for _ in range(rows)]).astype(np.uint32)
    return SparseRows(column, random.normal(size=column.shape))


def matrix_of(rows):
    matrix = np.zeros((len(rows.value), SIZE))
    np.add.at(matrix, (np.arange(len(matrix))[:, None], rows.column), rows.value)
    return matrix


def solved(objective):
    rows, weights, targets = zip(*objective, strict=True)
    return naive.least_squares([matrix_of(each) for each in rows], weights, targets)


def as_band(matrix):
    band = np.zeros((SIZE, SIZE + 1))
    dense(band)[:] = np.triu(matrix)
    return band


@pytest.mark.parametrize("seed", range(5))
def test_conjugate_gradients_reach_the_minimum_for_other_weights(seed):
    random = np.random.default_rng(seed)
    data = Squares(random_rows(random, 300, 5), random.uniform(1e3, 2e3, 300), random.normal(size=300))
    penalty = Squares.penalty(random_rows(random, 60, 2), np.full(60, 500.0))
    start, old_inverse = solved([data, penalty])
    objective = [data._replace(weight=data.weight * random.choice([0, 1, 1, 1, 2], 300)), penalty]
    best, inverse = solved(objective)

    def excess(coef):
        return (coef - best) @ np.linalg.solve(inverse, coef - best)

    assert excess(start) > 1000
    assert excess(minimised(objective, start, np.zeros(SIZE), as_band(old_inverse))) < CHI_SQUARE_TOLERANCE


def test_a_useless_inverse_gives_no_answer():
    random = np.random.default_rng(0)
    data = Squares(random_rows(random, 60, 3), 10 ** random.uniform(0, 12, 60), random.normal(size=60))
    assert minimised([data], np.zeros(SIZE), np.zeros(SIZE), as_band(np.eye(SIZE))) is None


@pytest.mark.parametrize("factor", [0.0, 0.5, 3.0])
def test_a_row_whose_weight_alone_changes_gets_its_exact_variance(factor):
    random = np.random.default_rng(1)
    data = Squares(random_rows(random, 200, 4), random.uniform(1, 2, 200), np.zeros(200))
    design, weight = matrix_of(data.rows), data.weight * np.where(np.arange(200) == 7, factor, 1)
    before, after = (np.diag(design @ solved([data._replace(weight=w)])[1] @ design.T) for w in (data.weight, weight))
    exact = ExactSolve(None, data.weight, before)
    assert exact.variances_for(weight)[7] == pytest.approx(after[7])
    assert exact.drift(data.weight) == 0
    assert exact.drift(weight) == pytest.approx(abs(weight - data.weight)[7] * max(before[7], after[7]) / SIZE)


@pytest.mark.parametrize("seed", range(3))
def test_dropping_zeros_keeps_the_matrix_and_its_order(seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 50, 12)
    rows.value[random.random(rows.value.shape) < 0.6] = 0
    fewer = rows.without_zeros()
    assert fewer.value.shape[1] == np.count_nonzero(rows.value, axis=1).max() < 12
    assert np.array_equal(matrix_of(fewer), matrix_of(rows))
    assert (np.diff(fewer.column.astype(int)) > 0).all()


@pytest.fixture
def tuned():
    """A costly sum after its rounds of tuning, with its rows."""
    random = np.random.default_rng(0)
    X = random.integers(14, size=(3000, 3)).astype(float)
    y = np.sin(X[:, 0] * X[:, 1] / 30) + np.cos(X[:, 1] * X[:, 2] / 40) + random.normal(0, 0.2, 3000)
    rulers = {j: ruler_of(X[:, j], 0, 13) for j in range(3)}
    smoother = Smoother(rulers, Hints(0, *np.zeros((4, 3)), (-np.inf, np.inf), False, np.zeros(3, int)), 1.0)
    refitter, weight = Refitter(), np.full(3000, 25.0)
    smoother.use_terms([(0,), (1,), (2,), (0, 1), (1, 2)], 3000, weight.sum())
    for _ in range(TUNING_ROUNDS):
        refitter.refit(smoother, (X, y, weight), 2, False)
    assert len(smoother.coef) > COSTLY_SUM
    return refitter, smoother, X, y, weight


def test_a_small_change_of_weights_needs_no_inverse_and_gives_the_same_fit(tuned, monkeypatch):
    refitter, smoother, X, y, weight = tuned
    rows, before = (X, y + 0.1 * (X[:, 0] > 9), weight * (np.arange(3000) % 20 > 0)), smoother.values(X)
    afresh = smoother.copy()
    afresh.load(*rows)
    afresh.tune(0)
    monkeypatch.delattr(smoother_module, "solve_and_invert")
    settled, variances = refitter.refit(smoother, rows, 2, True)
    assert settled
    assert np.abs(smoother.values(X) - afresh.values(X)).max() < 0.005 < 0.05 < np.abs(before - afresh.values(X)).max()
    assert np.median(variances / afresh.variances(X, rows[2])) == pytest.approx(1, abs=0.06)


def test_a_large_change_of_weights_is_solved_exactly(tuned):
    refitter, smoother, X, y, weight = tuned
    weight = weight * (X[:, 0] > 5)
    _, variances = refitter.refit(smoother, (X, y, weight), 0, False)
    assert not refitter.reused_inverse
    assert np.array_equal(variances, smoother.variances(X, weight))
    assert np.median(variances[X[:, 0] < 3]) > 10 * np.median(variances[X[:, 0] > 5])
