"""The terms of the comparison that need no fit."""

import numpy as np
import pytest

from steadfit import SteadyRegressor
from steadfit.core.passes import fitting
from steadfit.core.robust.proposals import PROPOSERS
from steadfit.core.robust.select.comparison import prior_terms
from steadfit.core.robust.select.search import Search


@pytest.fixture
def margin(monkeypatch):
    """Gives what trusting the rows `new(x)` gains over trusting `old(x)`, where `fault(x)` is added to a surface."""
    samples, learn = [], fitting.fit_sample

    def recorded(*arguments):
        samples.append((sample_fit := learn(*arguments)).sample)
        return sample_fit

    def between(inputs, fault, old, new):
        rng = np.random.default_rng(0)
        X = rng.random((2000, inputs))
        SteadyRegressor(seasons=None).fit(X, np.sin(3 * X.sum(axis=1)) + rng.normal(0, 0.1, 2000) + fault(X))
        search, X = Search(samples[-1]), samples[-1].X
        search.state.assign(np.array([old(X), ~old(X)], float))
        search.state.is_flat = ()
        return prior_terms(search.sample, search.initial, search.state, 1.0 * new(X))

    monkeypatch.setattr(fitting, "fit_sample", recorded)
    return between


def every(X):
    return np.ones(len(X), bool)


def nothing(X):
    return np.zeros(len(X))


def block(X):
    return (np.abs(X - 0.5) < 0.1 ** (1 / X.shape[1]) / 2).all(axis=1)  # a tenth of the rows


def around(X):
    return ~block(X)


@pytest.mark.parametrize("inputs", [1, 2])
def test_the_same_rows_gain_nothing(margin, inputs):
    assert margin(inputs, lambda X: 3 * block(X), around, around).total == 0


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_bare_place_costs_most_of_its_share_and_scattered_rows_far_less(margin, inputs):
    bare, thinned = (margin(inputs, nothing, every, kept) for kept in (around, lambda X: np.arange(len(X)) % 10 > 0))
    assert -0.1 <= bare.coverage < -0.05  # cells on the edge are still half covered
    assert bare.coverage / 4 < thinned.coverage < 0
    assert (bare.cliffs, thinned.cliffs) == pytest.approx((0, 0), abs=0.01)


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_blocks_cliffs_cost_more_than_its_rows_bring(margin, inputs):
    dropped, taken = (margin(inputs, lambda X: 3 * block(X), *rows) for rows in ((every, around), (around, every)))
    assert dropped.cliffs > -dropped.coverage > 0
    assert taken.coverage == pytest.approx(-dropped.coverage)
    assert taken.cliffs == pytest.approx(-dropped.cliffs, rel=0.2)


def test_a_higher_cliff_costs_more_but_never_outweighs_half_of_the_rows(margin):
    low, high = (margin(1, lambda X, size=size: size * block(X), every, around).cliffs for size in (1, 100))
    assert 0 < low < high
    assert margin(1, lambda X: 100 * (X[:, 0] > 0.5), every, lambda X: X[:, 0] <= 0.5).total < 0


def test_a_proposal_that_trusts_no_row_is_passed_over(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((200, 1))
    y, fits = np.sin(3 * X[:, 0]) + rng.normal(0, 0.1, 200), []
    for proposers in ((), (lambda _, __, state: [state.with_trust(0 * state.trust)],)):
        monkeypatch.setitem(PROPOSERS, "curve", proposers)
        fits.append(SteadyRegressor().fit(X, y).predict(X))
    assert (fits[0] == fits[1]).all()
