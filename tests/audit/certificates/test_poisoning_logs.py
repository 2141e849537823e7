"""The corridor of a log has room for its seasons, and the proof allows for that room."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor

from steadfit import CertifiedRegressor, SteadyRegressor
from steadfit.audit import poisoning_range
from steadfit.core.certified.corridor import Corridor, narrowed
from steadfit.core.certified.corridor_plan import budget_rows
from steadfit.core.certified.corridor_scale import rate_of, scale_bounds

pytestmark = pytest.mark.filterwarnings("ignore:.*look bad")

HOURS = np.arange(3000)
DATES = pd.DataFrame({"time": pd.date_range("2024", periods=len(HOURS), freq="h")})
NOISE = np.random.default_rng(0).normal(size=len(HOURS))
SEASONS = {
    "wave": 5 * np.sin(HOURS * np.pi / 12),
    "wave on a trend": 20 * np.sin(HOURS * np.pi / 26) + HOURS / 10,
    "daylight": 50 * np.maximum(np.sin(HOURS * np.pi / 12), 0) ** 2,
    "four hours a day": 20.0 * (HOURS % 24 < 4),
}


def ends_of(corridor, at, changed=0):
    ends = np.array([narrowed(limits, -np.inf, np.inf) for limits in corridor.limits(at, changed)])
    return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)


@pytest.mark.parametrize("X", [DATES, HOURS[:, None]], ids=["dates", "even numbers"])
@pytest.mark.parametrize("name", SEASONS)
def test_honest_seasons_lie_within_the_corridor(X, name):
    low, high = CertifiedRegressor(estimator=DummyRegressor()).fit(X, SEASONS[name] + NOISE).corridor(X)
    assert np.mean((low <= SEASONS[name]) & (SEASONS[name] <= high)) > 0.97


def test_a_seasonal_fit_passes_nearly_whole_also_around_a_trusted_one():
    y = SEASONS["wave"] + NOISE
    assert CertifiedRegressor().fit(DATES, y).clipped(DATES).mean() < 0.02
    model = CertifiedRegressor(like=SteadyRegressor().fit(DATES, SEASONS["wave"] + NOISE[::-1])).fit(DATES, y)
    assert model.clipped(DATES).mean() < 0.02
    assert np.ptp(poisoning_range(model, DATES[::30], 30), axis=0).mean() < 4


def test_noise_gets_little_room_and_scattered_rows_none():
    log, plain = (
        Corridor(HOURS[:, None] + 0.0, NOISE, np.ones(1), np.zeros(1, bool), 30, False, time=time) for time in (0, None)
    )
    assert (
        np.ptp(ends_of(log, log.X[::30], 30), axis=0).mean()
        < 1.15 * np.ptp(ends_of(plain, log.X[::30], 30), axis=0).mean()
    )
    X = np.random.default_rng(0).random((3000, 1))
    model = CertifiedRegressor(estimator=DummyRegressor()).fit(X, np.sin(200 * X[:, 0]))
    plain = Corridor(X, model.corridor_.y, np.ones(1), np.zeros(1, bool), 0.01, False)
    assert_array_equal(poisoning_range(model, X[:50], 30), ends_of(plain, X[:50], 30))


def test_the_ends_are_the_formula():
    y, X = (SEASONS["four hours a day"] + SEASONS["wave"] + NOISE)[:256], HOURS[:256, None] + 0.0
    step, size, depth = np.sort(np.abs(np.diff(y)))[127], 6 * 4 + 16, 10
    found = np.transpose(ends_of(Corridor(X, y, np.ones(1), np.zeros(1, bool), 4, False, time=0), X[90:160] - 0.5))
    for place, ends in zip(range(90, 160), found, strict=True):
        low, high = np.sort(y[place - size // 2 : place + size // 2])[[depth - 1, -depth]]
        margin = (high - low) / 8 + 0.75 * max(high - low - 2 * step, 0)
        flanks = np.sort([y[place - 2 * size : place], y[place : place + 2 * size]])
        below, above = flanks[:, depth - 1].max(), flanks[:, -depth].min()
        room = 0.5 * max(above - below - 5 * step, 0)
        assert_allclose(ends, [min(low - margin, below - room), max(high + margin, above + room)])


@pytest.mark.parametrize("seed", range(36))
def test_no_attack_on_a_log_leaves_the_range(seed):
    """Some logs have tied times, some a second input, and some are only just evenly spaced."""
    rng = np.random.default_rng(seed)
    rows, budget, dated = rng.choice([30, 120, 400]), rng.choice([1, 4, 0.03, 0.1]), seed % 2 == 0
    times = np.cumsum(rng.choice([1, rng.choice([0, 1, 3])], rows, p=[0.6, 0.4])) + 0.0
    X = np.c_[times, rng.integers(2, size=rows)][:, : 1 + (seed % 3 == 0)]
    y = (rng.choice([0, 3, 30]) * np.sin(times / 2) ** rng.choice([1, 9]) + rng.normal(size=rows)).round(seed % 4)
    named, changed = np.arange(X.shape[1]) == 1, int(budget_rows(budget, rows))
    at = X[[0, *rng.integers(rows, size=3)]]

    def corridor(X, y, scale):
        return Corridor(X, y, rate_of(scale), named, budget, False, time=0, dated=dated)

    least, most = scale_bounds(X, named, budget, changed)
    own = corridor(X, y, least)
    low, high = own.hull(at, changed, rate_of(most)) if len(named) > 1 else ends_of(own, at, changed)
    assert np.isfinite([low, high]).all()
    for _ in range(40):
        aim, count = at[rng.integers(4)], rng.choice([0, changed, changed])
        order = rng.choice([np.abs(times - aim[0]), y, -y, -np.abs(np.diff(y, append=0)), rng.random(rows)])
        kept, beside = np.argsort(order)[rng.choice([0, changed]) :], rng.integers(rows, size=count)
        places = np.array(
            [np.tile(aim, (count, 1)), X[beside], X[beside] + ~named, X[[-1]] + np.arange(count)[:, None] * ~named]
        )
        labels = np.array([y[beside], np.full(count, 1e9), np.full(count, -1e9), rng.choice([-1e9, 1e9], count)])
        new, labels = np.r_[X[kept], rng.choice(places)], np.r_[y[kept], rng.choice(labels)]
        attacked = corridor(new, labels, scale_bounds(new, named, budget)[0])
        ends = ends_of(attacked, at)
        assert ((low <= ends[0]) & (ends[1] <= high)).all()
        values = rng.normal(0, 10, 4)
        assert_array_equal(attacked.clip(at, values), np.clip(values, *ends))
