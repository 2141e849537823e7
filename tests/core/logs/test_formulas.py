"""The parts of the model for logs, each against a slow and obvious version."""

from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import naive
import numpy as np
import pytest
from scipy import stats

from steadfit.core.logs.faults.episodes import Episode, best_path
from steadfit.core.logs.faults.spikes import ErrorLaw
from steadfit.core.logs.level import Level, combined
from steadfit.core.logs.routines.calendar import Cycle, cycle_of
from steadfit.core.logs.routines.profiles import Phases, medians_by
from steadfit.core.logs.terms import corners
from steadfit.core.logs.volatility import running_sum
from steadfit.core.model.clock import DAY, MONTH, Clock


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture(params=[4.0, np.inf])
def level(request, rng):
    """With uneven and repeated times, rejected rows and a cliff."""
    gap, weight, cliffs = rng.choice([0, 1, 1, 2.5], 30), 1.0 * (rng.random(30) < 0.8), 9.0 * (np.arange(30) == 12)
    weight[0] = 1.0
    return Level(gap, weight, rng.uniform(0.5, 2, 30), cliffs, 0.3, 0.2, request.param)


def test_the_smoother_gives_the_gaussian_posterior(level, rng):
    y, covariance = rng.normal(size=30), naive.level_covariance(level)
    mean, variance = naive.gaussian_posterior(covariance, level.precision, y)
    assert np.array(level.smoothed(y)) == pytest.approx(np.array([mean, variance]), abs=1e-5)
    without = [naive.gaussian_posterior(covariance, level.precision * (np.arange(30) != i), y)[0][i] for i in range(30)]
    assert combined(level.before(y), level.after(y)).mean == pytest.approx(without, abs=1e-5)


def test_scores_and_likelihood_are_those_of_the_dense_covariance(level, rng):
    y, rows = rng.normal(size=30), level.weight > 0
    covariance = naive.level_covariance(level)[rows][:, rows] + np.diag(1 / level.precision[rows])
    assert level.score(y)[rows] == pytest.approx(np.linalg.solve(covariance, y[rows]), abs=1e-5)
    assert (level.whitened(y) ** 2).sum() == pytest.approx(y[rows] @ np.linalg.solve(covariance, y[rows]), rel=1e-5)

    def dense(other):
        own = naive.level_covariance(other)[rows][:, rows] + np.diag(1 / other.precision[rows])
        factor = y[rows] @ np.linalg.solve(own, y[rows]) / rows.sum()
        return -(np.linalg.slogdet(own)[1] + rows.sum() * np.log(factor)) / 2

    other = replace(level, noise=0.1, rate=0.5)
    gain = other.log_likelihood(y)[0] - level.log_likelihood(y)[0]
    assert gain == pytest.approx(dense(other) - dense(level), abs=1e-4)


def test_tuning_finds_the_noise_and_the_rate(rng):
    y, ones = np.cumsum(rng.normal(0, 0.2, 20_000)) + rng.normal(0, 0.5, 20_000), np.ones(20_000)
    level = Level(ones, ones, ones, 0 * ones, 1.0, 1.0).tuned(y, 0.0)
    assert (level.noise, level.rate) == pytest.approx((0.25, 0.04), rel=0.2)


def test_the_spectrum_is_the_transform_of_the_covariances():
    ones, lags = np.ones(1000), np.arange(-400, 401)
    level, frequency = Level(ones, ones, ones, 0 * ones, 0.3, 0.2, 10.0), np.array([0.01, 0.1, 0.4])
    waves = np.cos(2 * np.pi * frequency[:, None] * lags)
    assert level.power(frequency) == pytest.approx(0.3 + waves @ (level.size * np.exp(-np.abs(lags) / 10)))


def test_honest_errors_follow_students_law_and_junk_takes_its_share(rng):
    law, score = ErrorLaw(4.0, 1.3, 0.1, 30.0), rng.normal(0, 5, 20)
    assert law.honest(score) == pytest.approx(stats.t(4, scale=1.3).pdf(score))
    errors = np.where(rng.random(5000) < 0.2, rng.uniform(-30, 30, 5000), rng.normal(size=5000))
    for _ in range(5):
        law = law.refitted(errors, np.ones(5000))
    assert (law.junk_share, law.deviation) == pytest.approx((0.2, 1), rel=0.15)


def test_the_path_is_the_best_set_of_episodes_that_do_not_overlap(rng):
    for _ in range(20):
        starts = rng.integers(0, 30, 8)
        offered = [Episode(start, start + rng.integers(1, 10), "offset", rng.normal(1, 1)) for start in starts]
        assert sorted(best_path(offered)) == naive.best_disjoint(offered)


def test_running_sums_and_medians(rng):
    values, group = rng.normal(size=50), rng.integers(0, 6, 50)
    assert running_sum(values, 4) == pytest.approx([values[max(i - 4, 0) : i + 5].sum() for i in range(50)])
    assert medians_by(values, group, 7)[:6] == pytest.approx([np.median(values[group == k]) for k in range(6)])
    assert np.isnan(medians_by(values, group, 7)[6])


def test_folding_is_the_transpose_of_reading_a_profile(rng):
    phases = Phases.of(Cycle(7.3), np.sort(rng.uniform(0, 100, 400)), 0.05)
    profile, values = rng.normal(size=phases.nodes), rng.normal(size=400)
    assert phases.at_rows(profile) == pytest.approx(
        np.interp(phases.place, np.arange(phases.nodes), profile, period=phases.nodes)
    )
    assert phases.fold(values, 3).sum(axis=0) @ profile == pytest.approx(values @ phases.at_rows(profile))


def test_corners_keep_a_broken_line_within_its_tolerance(rng):
    x, y, tolerance = np.cumsum(rng.uniform(0.1, 1, 500)), np.cumsum(rng.normal(size=500)), rng.uniform(0.5, 2, 500)
    kept = corners(x, y, tolerance, 500)
    assert kept.sum() < 300
    assert (np.abs(np.interp(x, x[kept], y[kept]) - y) <= tolerance + 1e-9).all()
    assert corners(x, y, tolerance, 20).sum() <= 20


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe"])
def test_the_clocks_read_the_local_hour_and_day_of_the_month(rng, zone):
    time = np.sort(rng.integers(1.5e9, 1.7e9, 300)).astype(float)
    local = [datetime.fromtimestamp(second, UTC).astimezone(ZoneInfo(zone)) for second in time]
    seconds = [3600 * moment.hour + 60 * moment.minute + moment.second for moment in local]
    assert cycle_of(DAY, time, 3600, zone).reads(time) % DAY == pytest.approx(seconds)
    days = [naive.day_of_even_month(moment) for moment in local]
    assert (cycle_of(MONTH, time, 3600, zone).reads(time) % MONTH // DAY).tolist() == days


def test_a_clock_bounds_its_offset_over_a_stretch(rng):
    clock, first = Clock(np.arange(1.0, 10), rng.normal(size=10)), rng.uniform(-1, 11, 40)
    last = first + rng.uniform(0, 4, 40)
    seen = [clock.offset(np.linspace(a, b, 200)) for a, b in zip(first, last, strict=True)]
    assert np.array(clock.offset_range(first, last)).T.tolist() == [[own.min(), own.max()] for own in seen]
