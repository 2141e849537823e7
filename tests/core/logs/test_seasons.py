"""The search for cycles."""

import naive
import numpy as np
import pytest
from made_up_rows import DAY, HOUR, WEEK, daily, rms, wandering, weekly

from steadfit.core.logs.seasons import (
    MOST_CYCLES,
    _background,
    _best_line,
    _least_squares,
    _less,
    _trend,
    find_seasons,
)


def found(x, y, dated=False, given=()):
    return find_seasons(x, y, np.arange(len(x)), len(x), dated, given)


def times(kind, rng):
    even = np.arange(2000.0)
    return {
        "even": even,
        "gaps": even[(even % 700 < 520) & (rng.random(2000) < 0.8)],
        "uneven": rng.uniform(0, 2000, 2000),
    }[kind]


@pytest.mark.parametrize("kind", ["even", "gaps", "uneven"])
@pytest.mark.parametrize("period", [12, 37.3, 210.5])
@pytest.mark.parametrize("shape", [np.sin, lambda turn: turn % (2 * np.pi) / 2], ids=["wave", "saw"])
def test_one_cycle_is_found_on_a_trend(kind, period, shape):
    rng = np.random.default_rng(0)
    x = times(kind, rng)
    (seen,) = found(x, shape(2 * np.pi * (x + 0.5) / period) + (x / 1000) ** 2 + rng.normal(0, 0.3, len(x))).periods
    assert 2000 / seen == pytest.approx(2000 / period, abs=0.05)  # in cycles: how far the phase drifts over all rows


@pytest.mark.parametrize("kind", ["even", "gaps", "uneven"])
def test_two_unrelated_cycles_are_found(kind):
    rng = np.random.default_rng(1)
    x = times(kind, rng)
    truth = np.sin(2 * np.pi * x / 23.1) + 0.6 * np.sin(2 * np.pi * x / 131.7)
    seasons = found(x, truth + rng.normal(0, 0.3, len(x)))
    assert 2000 / np.array(seasons.periods) == pytest.approx([2000 / 23.1, 2000 / 131.7], abs=0.1)
    assert rms(seasons.guess - truth) < 0.3


@pytest.mark.parametrize("kind", ["even", "gaps", "uneven"])
def test_along_dates_a_day_and_a_week_are_exact(kind):
    rng = np.random.default_rng(2)
    x = HOUR * times(kind, rng)
    assert found(x, daily(x) + weekly(x) + rng.normal(0, 0.3, len(x)), dated=True).periods == (DAY, WEEK)


@pytest.mark.parametrize("memory", [0.01, 3, 30, 300])
@pytest.mark.parametrize("kind", ["even", "gaps"])
def test_noise_has_no_cycle(memory, kind):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        x = times(kind, rng)
        assert found(x, wandering(rng, 2000, memory)[x.astype(int)]).periods == (), seed


def test_a_given_period_is_folded_into_the_means_of_its_phases():
    rng, x = np.random.default_rng(0), np.arange(1200.0)
    y = np.tile(rng.normal(size=12), 100) + rng.normal(0, 0.1, 1200)
    seasons, means = found(x, y, given=(12.0,)), y.reshape(100, 12).mean(axis=0)
    assert seasons.periods == (12,)
    assert seasons.guess == pytest.approx(np.tile(means - means.mean(), 100), abs=0.02)


@pytest.mark.parametrize("known", [[], [21.3]])
@pytest.mark.parametrize("size", [25, 60, 700])
def test_the_best_line_is_the_strongest_that_stands_out(size, known):
    for seed in range(20):
        power = np.random.default_rng(seed).exponential(size=size) ** 2 / np.arange(1, size + 1)
        given = power, *_background(power), 6.0, np.array(known, float)
        assert _best_line(*given) == pytest.approx(naive.strongest_line(*given))


@pytest.mark.parametrize("size", [18, 19, 35, 500, 2 * MOST_CYCLES])
def test_the_background_is_the_median_of_each_band(size):
    power, start = np.random.default_rng(0).exponential(size=size), 2
    for middle, level in zip(*_background(power), strict=True):
        band, start = np.sort(power[start : int(2 * middle) - start]), int(2 * middle) - start
        assert level == band[len(band) // 2]
    assert start == (size if size > 18 else 2)


def test_the_trend_joins_the_means_of_its_cells():
    rng = np.random.default_rng(0)
    u = np.sort(np.append(rng.uniform(0, 0.3, 150), rng.uniform(0.6, 1, 150)))
    y, cell = rng.normal(size=300), np.floor(8 * u)
    line = np.interp(u, (np.unique(cell) + 0.5) / 8, [y[cell == k].mean() for k in np.unique(cell)])
    np.testing.assert_allclose(_less(u, y, _trend(u, y, 8)), y - line, atol=1e-12)


@pytest.mark.parametrize("places", [2, 3, 50])
def test_least_squares_gives_the_projection_even_with_too_few_places(places):
    rng = np.random.default_rng(0)
    design, y = np.vander(rng.choice(np.linspace(-1, 1, places), 100), 4).T.copy(), rng.normal(size=100)
    np.testing.assert_allclose(_least_squares(design, y) @ design, np.linalg.lstsq(design.T, y)[0] @ design, atol=1e-9)
