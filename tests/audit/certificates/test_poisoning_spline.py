"""No attack leaves the range of a Huber spline."""

import itertools

import naive
import numpy as np
import pytest
from sklearn.base import clone

from steadfit import HuberSplineRegressor, LipschitzCorrectedRegressor, SteadyRegressor
from steadfit.audit import poison, poisoning_range, rows_needed
from steadfit.audit.certificates.largest_gains import THINNING, Gains
from steadfit.core.spline.algebra.banded import SparseRows

GRID = np.linspace(0.005, 0.995, 100)[:, None]


def fitted(X, seed=0, weight=None, **hints):
    y = np.cos(5 * X[:, 0]) + X[:, 1:].sum(axis=1) + 0.2 * np.random.default_rng(seed).normal(size=len(X))
    return HuberSplineRegressor(like=SteadyRegressor(**hints).fit(X, y, weight)).fit(X, y, weight), y


def uniform(rows, inputs=1, seed=1):
    return np.random.default_rng(seed).random((rows, inputs))


def holds(ends, values):
    return ((ends[0] <= values) & (values <= ends[1])).all()


@pytest.mark.parametrize(("ties", "weighted"), [(False, False), (True, True)])
def test_brute_force_stays_in_range(ties, weighted):
    X, weight = uniform(60), np.random.default_rng(0).choice([0, 1, 1.5], 60) if weighted else None
    X = X.round(1) if ties else X
    model, y = fitted(X, weight=weight, bandwidth=1.0)
    ends, seen = np.array(poisoning_range(model, GRID, 1)), []
    for row, label in itertools.product(range(60), (-1e300, 0.0, 1e300)):
        seen.append(clone(model).fit(X, np.where(np.arange(60) == row, label, y), weight).predict(GRID))
    assert holds(ends, seen)
    assert np.median(np.ptp(seen, axis=0) / np.ptp(ends, axis=0)) > 0.7


@pytest.mark.parametrize("seed", range(8))
def test_blocks_and_the_worst_attack_stay_in_range(seed):
    rng = np.random.default_rng(seed)
    X = uniform(1200, (1, 1, 2, 4)[seed % 4], seed) ** rng.choice([1, 2])
    X, weight = (X.round(2), rng.choice([0, 1, 3], 1200)) if seed > 3 else (X, None)
    (model, y), at, budget = fitted(X, seed, weight), X[:60], (12, 20, 4, 3)[seed % 4]
    ends = poisoning_range(model, at, budget)
    assert np.isfinite(ends).mean() > 0.3
    attacks = [poison(X, y, budget, estimator=model, at=at[:1], refits=3).y]
    for centre, sign in itertools.product([X.min(axis=0), X.max(axis=0), at[1]], (-1, 1)):
        near = np.argsort(np.abs(X - centre).sum(axis=1))[: budget * rng.choice([1, 3])]
        attacks.append(y.copy())
        attacks[-1][near[np.argsort(sign * y[near])[:budget]]] = sign * rng.choice([1e3, 1e300])
    for labels in attacks:
        assert holds(ends, clone(model).fit(X, labels, weight).predict(at))


def test_it_is_narrow_and_attacks_come_close():
    X = uniform(5000)
    model, y = fitted(X)
    assert np.ptp(poisoning_range(model, GRID, 50), axis=0).mean() < 0.15
    proved = np.abs(poisoning_range(model, [[0.5]], 50) - model.predict([[0.5]])).max()
    assert 0.8 * proved < poison(X, y, 50, estimator=model, at=[[0.5]], refits=40).damage <= proved


def test_a_thin_end_does_not_void_the_middle():
    X = np.random.default_rng(0).exponential(0.3, (3000, 1))
    model, _ = fitted(X)
    middle, end = np.ptp(poisoning_range(model, [[0.2], [np.quantile(X, 0.998)]], 30), axis=0)
    assert middle < 0.2
    assert end > 2


def test_rows_needed_is_the_budget_that_reaches():
    model, _ = fitted(uniform(800))
    for at, needed in zip(GRID[20::30], rows_needed(model, GRID[20::30], 0.05, direction="up"), strict=True):
        short, enough = (poisoning_range(model, [at], int(k))[1] - model.predict([at]) for k in (needed - 1, needed))
        assert short < 0.05 <= enough


def test_it_can_be_corrected():
    X = uniform(800)
    spline, y = fitted(X)
    model = LipschitzCorrectedRegressor(estimator=spline, lipschitz=4, grid_size=33).fit(X, y)
    ends = poisoning_range(model, GRID, 4)
    assert np.isfinite(ends).all()
    assert holds(ends, model.fit(X, poison(X, y, 4, "concentrated").y).predict(GRID))


def test_one_that_tuned_itself_is_refused():
    X = uniform(200)
    with pytest.raises(ValueError, match=r"tuned itself.*like=.*CertifiedRegressor"):
        poisoning_range(HuberSplineRegressor().fit(X, X[:, 0]), X, 1)


@pytest.mark.parametrize("seed", range(8))
def test_rounding_in_a_very_stiff_penalty_is_allowed_for(seed):
    """Hardly any noise, and labels far from those of `like`."""
    rng = np.random.default_rng(seed)
    X = rng.random((100, 3)) ** 3
    y = np.round(3 * X[:, 0] * X[:, 2]) + 1e-4 * rng.normal(size=100) * (1 + 3 * X[:, 0])
    model = HuberSplineRegressor(like=SteadyRegressor().fit(X, y)).fit(X, y + 100)
    ends = poisoning_range(model, X, 1)
    for row in range(3):
        assert holds(ends, model.fit(X, np.where(np.arange(100) == row, 1e300, y + 100)).predict(X))


def gains_and_extremes(budget, fooled=False):
    """With `fooled`, the rows of the sample have far less, or far more, influence than the others."""
    rng, rows = np.random.default_rng(budget), 2000
    column, value = np.sort(rng.random((rows, 30)).argsort()[:, :3]).astype(np.uint32), rng.random((rows, 3))
    value[::THINNING] *= fooled or 1
    limits, response, design = rng.random((rows, 4)) * [-1, 1, -5, 5], rng.normal(size=(21, 30)), np.zeros((rows, 30))
    np.put_along_axis(design, column, value, axis=1)
    found = Gains(SparseRows(column, value), limits, budget).extremes(response)
    return found, naive.extreme_sums(design @ response.T, limits, budget)


@pytest.mark.parametrize("budget", [1, 7, 150, 1500, 2000])
def test_the_largest_gains_are_those_of_a_full_sort(budget):
    found, exact = gains_and_extremes(budget)
    assert found == pytest.approx(exact)


@pytest.mark.parametrize("signs", [(1,), (-1, 1)])
def test_cells_that_are_not_read_are_bounded_and_exactly_so_if_their_responses_have_one_sign(signs):
    rng, rows, size = np.random.default_rng(0), 6000, 60
    column = (np.sort(rng.integers(size - 2, size=rows))[:, None] + np.arange(3)).astype(np.uint32)
    value, limits, design = rng.random((rows, 3)), rng.random((rows, 4)) * [-1, 1, -5, 5], np.zeros((rows, size))
    np.put_along_axis(design, column, value, axis=1)
    response = np.exp(-np.abs(np.arange(size) - np.arange(size)[:, None]) / 2) * rng.choice(signs, (size, size))
    found = Gains(SparseRows(column, value), limits, 20).extremes(response)
    exact = naive.extreme_sums(design @ response.T, limits, 20)
    assert (found >= exact * (1 - 1e-12)).all()
    assert found == pytest.approx(exact, rel=1e-12 if len(signs) == 1 else 0.1)
    assert len(signs) == 1 or (found > exact * (1 + 1e-9)).any()


def test_threads_leave_the_gains_as_they_are(monkeypatch):
    alone = gains_and_extremes(150)[0]
    monkeypatch.setattr("steadfit.audit.certificates.largest_gains.THREADED", 0)
    assert (gains_and_extremes(150)[0] == alone).all()


@pytest.mark.parametrize("fooled", [0.01, 100])
def test_a_misleading_sample_only_widens_the_bound(fooled):
    found, exact = gains_and_extremes(150, fooled)
    assert (found >= exact * (1 - 1e-12)).all()
    assert (found > exact * 1.01).any()
