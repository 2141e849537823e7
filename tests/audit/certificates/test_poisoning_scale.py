"""Bad rows also change the automatic scale of a corridor, and the proof allows for that."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit import CertifiedRegressor
from steadfit.audit import poisoning_range, rows_needed
from steadfit.core.certified.corridor import Corridor, narrowed
from steadfit.core.certified.corridor_scale import rate_of, scale_bounds

pytestmark = pytest.mark.filterwarnings("ignore:.*look bad")


def awkward_input(rng, rows):
    kinds = [
        rng.random(rows),
        rng.integers(0, 3, rows),
        rng.random(rows) < rng.choice([0, 0.02, 0.05, 0.1, 0.5]),
        rng.exponential(size=rows) * (rng.random(rows) < 0.04),
        np.where(rng.random(rows) < rng.choice([0.3, 0.97, 1]), np.nan, rng.random(rows)),
    ]
    return kinds[rng.integers(len(kinds))].astype(float)


def attacked(rng, X, y, budget, aim):
    order = rng.choice([y, -y, X[:, 0], -X[:, -1], np.abs(X - aim).sum(axis=1)])
    kept = np.argsort(order)[rng.choice([0, budget, budget]) :]
    count = rng.choice([0, 1, budget, budget])
    places = aim + rng.choice([0, 0, 1e-9, 0.3, -1e6, 1e6, np.nan], (rng.choice([1, max(count, 1)]), X.shape[1]))
    return np.r_[X[kept], np.broadcast_to(places, (count, X.shape[1]))], np.r_[y[kept], rng.choice([-1e9, 1e9], count)]


def naive_scale(x, budget):
    x = np.sort(x[~np.isnan(x)])
    if not len(x):
        return np.inf
    tail = min(max(len(x) // 20, 3 * budget), len(x) // 4)
    others = np.sort(np.abs(x - x[tail])[x != x[tail]])
    return x[-1 - tail] - x[tail] or (others[(len(others) - 1) // 2] if len(others) else np.inf)


@pytest.mark.parametrize("seed", range(40))
def test_no_attack_leaves_the_bounds_on_the_scale_or_on_the_corridor(seed):
    rng = np.random.default_rng(seed)
    rows, budget, named = rng.choice([40, 150, 400]), rng.choice([1, 3, 0.02, 0.08]), np.zeros(2 + seed % 2, bool)
    X = np.column_stack([awkward_input(rng, rows) for _ in named])
    y, at = np.nan_to_num(X) @ rng.normal(0, 5, len(named)) + rng.normal(size=rows), X[rng.integers(rows, size=4)]
    at[0], changed = 1, int(budget if budget >= 1 else np.ceil(budget * rows))
    assert_allclose(scale_bounds(X, named, budget), [[naive_scale(x, changed) for x in X.T]] * 2)
    least, most = scale_bounds(X, named, budget, changed)
    low, high = Corridor(X, y, rate_of(least), named, budget, False).hull(at, changed, rate_of(most))
    assert np.isfinite([low, high]).all()
    for _ in range(40):
        rows, labels = attacked(rng, X, y, changed, at[rng.integers(4)])
        scale, _ = scale_bounds(rows, named, budget)
        assert ((least <= scale) & (scale <= most)).all()
        ends = narrowed(Corridor(rows, labels, rate_of(scale), named, budget, False).limits(at)[0], -np.inf, np.inf)
        assert ((low <= ends[0]) & (ends[1] <= high)).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_hull_holds_the_range_under_every_rate_between(seed):
    rng = np.random.default_rng(seed)
    X, at, named = rng.random((300, 2)).round(1 + seed % 3), rng.random((20, 2)).round(1), np.zeros(2, bool)
    y, most = np.sin(X @ [6, 3]) + rng.normal(0, 0.1, 300), np.array([1, rng.choice([1.1, 3])])
    low, high = Corridor(X, y, most, named, 4, False).hull(at, 4, np.array([1, 1.0]))
    for rate in np.linspace([1, 1], most, 7):
        for limits in Corridor(X, y, rate, named, 4, False).limits(at, 4):
            ends = narrowed(limits, -np.inf, np.inf)
            assert ((low <= ends[0]) & (ends[1] <= high)).all()


def test_one_far_row_in_an_input_that_is_mostly_zero():
    rng, at = np.random.default_rng(0), [[0.5, 1]]
    X = np.c_[rng.random(2000), np.arange(2000) < 80]
    y = np.cos(5 * X[:, 0]) + 10 * X[:, 1] + rng.normal(0, 0.1, 2000)
    model = CertifiedRegressor(budget=3).fit(X, y)
    (low,), (high,) = poisoning_range(model, at, 1, any_rows=True)
    assert 8 < low < CertifiedRegressor(budget=3).fit(np.r_[X, [[0.5, 1e6]]], np.r_[y, 0]).predict(at)[0] < high < 12
    assert rows_needed(model, at, 5)[0] > 3


def test_allowing_for_the_scale_costs_little_width():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3)) * [1, 1000, 1e-3]
    y = np.cos(5 * X[:, 0]) + rng.normal(0, 0.2, 3000)
    auto = CertifiedRegressor().fit(X, y)
    fixed = CertifiedRegressor(scale=auto.scale_).fit(X, y)
    wider, narrower = (np.ptp(poisoning_range(model, X[:50], 30), axis=0) for model in (auto, fixed))
    assert (wider >= narrower).all()
    assert wider.mean() < 1.25 * narrower.mean()
