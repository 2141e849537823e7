"""The survey of all rows, and the draw by their hashes."""

import numpy as np
import pytest
from scipy import stats

from steadfit.core.passes.hashing import select, summarise, uniform
from steadfit.core.passes.sampling import Survey
from steadfit.core.passes.sources import Batch

ODD = [np.nan, -np.nan, 0.0, -0.0, 5e-324, -5e-324, 1.7e308, -1.7e308]


@pytest.mark.parametrize("rows", [0, 1, 3, 200])
@pytest.mark.parametrize("seed", range(5))
def test_the_ends_and_holes_are_numpys(rows, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.choice(ODD, rows), rng.normal(size=rows), -rng.random(rows), np.full(rows, np.nan)])
    low, high, _, holes = summarise(X, rng.random(rows))
    assert np.array_equal(low, np.fmin.reduce(X, initial=np.inf))
    assert np.array_equal(high, np.fmax.reduce(X, initial=-np.inf))
    assert holes == (rows > 0)
    for x in X.T:
        low, high, _, holes = summarise(x[:, None], x)
        assert holes == np.isnan(x).any()
        assert (*low, *high) == (np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf))


def test_a_survey_leaves_out_empty_rows_and_those_of_no_weight():
    X, y = np.array([[1, np.nan], [np.nan, np.nan], [2, 5], [9, 9]]), np.arange(4.0)
    found, wanted = Survey.of(Batch(X, y, np.array([1, 7, 2, 0.0]))), Survey.of(Batch(X[::2], y[::2]))
    assert (found.rows, found.low.tolist(), found.high.tolist(), found.heaviest) == (2, [1, 5], [2, 5], 2)
    assert np.array_equal(found.digests, wanted.digests)


def test_a_hash_depends_on_the_values_of_its_row_alone():
    rng, rows, every = np.random.default_rng(0), 4000, np.array(1.0)
    X, y, groups = rng.choice(ODD, (rows, 3)), rng.random(rows), rng.integers(0, 9, rows).astype(np.uint64)
    order, (_, hashes) = rng.permutation(rows), select(X, y, groups, [0, 2], 5, every)
    respelt = np.where(np.isnan(X) | (X == 0), -X, X)[order] * [1, 0.5, 1]
    assert np.array_equal(select(respelt, y[order], groups[order], [0, 2], 5, every)[1], hashes[order])
    for other in (groups + 1, [0, 2], 5), (groups, [0], 5), (groups, [], 5), (groups, [0, 2], 6):
        assert not np.isin(select(X, y, *other, every)[1], hashes).all()


@pytest.mark.parametrize("each", [False, True])
def test_rows_are_drawn_at_their_rates(each):
    X = np.arange(6000.0)[:, None]
    rates = np.linspace(0, 1.2, len(X)) if each else np.array(0.1)
    _, hashes = select(X, X[:, 0], None, [0], 1, np.array(1.0))
    rows, theirs = select(X, X[:, 0], None, [0], 1, rates)
    assert np.array_equal(rows, np.flatnonzero(hashes / 2**64 <= rates))
    assert np.array_equal(theirs, hashes[rows])
    for shares in hashes / 2**64, uniform(theirs, 0), uniform(theirs, 1):
        assert stats.kstest(shares, "uniform").pvalue > 0.001
