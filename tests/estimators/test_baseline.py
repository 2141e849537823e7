"""`baseline` keeps what is signal, and takes its rows as `smooth` does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from steadfit import baseline


def bump(x, at, width):
    return np.exp(-0.5 * ((x - at) / width) ** 2)


def spectrum(rows=800, seed=0, noise=0.02):
    x = np.linspace(0, 1, rows)
    truth = 1 + np.sin(3 * x) - x
    peaks = bump(x, 0.2, 0.006) + 0.5 * bump(x, 0.45, 0.02) + 0.8 * bump(x, 0.8, 0.01)
    return x, truth + peaks + np.random.default_rng(seed).normal(0, noise, rows), truth


@pytest.mark.parametrize(("rows", "limit"), [(150, 0.03), (800, 0.015), (40_000, 0.005)])
def test_it_runs_under_the_peaks(rows, limit):
    x, y, truth = spectrum(rows)
    assert np.std(baseline(x, y) - truth) < limit
    assert abs(np.mean(baseline(x, y) - truth)) < limit


@pytest.mark.parametrize("noise", [0.0, 0.001, 0.03])
def test_a_broad_smooth_peak_is_signal(noise):
    x = np.linspace(0, 1, 1500)
    y = 2 - x + bump(x, 0.55, 0.07) + np.random.default_rng(1).normal(0, noise, len(x))
    assert np.abs(baseline(x, y) - (2 - x)).max() < 0.05


def light_curve_errors(turn, swing, seed):
    """How much of their depth of 2 the dips lose, and the baseline's root mean square error."""
    time = np.arange(0, 27, 1 / 400)
    star, dip = swing * np.sin(2 * np.pi * time / turn), np.abs(time % 3.1 - 1.5) < 0.05
    found = baseline(time, star - 2 * dip + np.random.default_rng(seed).normal(size=len(time)), peaks="below")
    return abs((found - star)[dip].mean()), np.sqrt(np.mean((found - star) ** 2))


@pytest.mark.parametrize(("turn", "swing"), [(1.0, 5), (1.0, 20), (4.0, 10), (10.0, 0)])
def test_shallow_dips_keep_their_depth_and_the_stars_waves_go(turn, swing):
    lost, error = light_curve_errors(turn, swing, 2)
    assert lost < 0.3
    assert error < 0.3


def test_waves_20_times_as_high_as_the_dips_go_but_take_much_of_the_dips_with_them():
    """This is a known miss, which docs/guides/baselines.md states. If the losses shrink, tighten both."""
    lost, error = np.transpose([light_curve_errors(1.0, 40, seed) for seed in range(2, 8)])
    assert error.max() < 0.35
    assert lost.mean() == pytest.approx(0.74, abs=0.1)
    assert lost.max() < 1.5


@pytest.mark.parametrize("size", [-1e30, -3.0, 3.0, 1e30])
@pytest.mark.parametrize("where", ["scattered", "block", "ends"])
def test_wild_rows_on_either_side_do_not_move_it(size, where):
    x, y, truth = spectrum()
    y[{"scattered": np.random.default_rng(3).choice(800, 40), "block": slice(480, 500), "ends": [0, -1]}[where]] = size
    assert np.abs(baseline(x, y) - truth).max() < 0.05


def test_order_units_offsets_and_side_change_nothing():
    x, y, _ = spectrum()
    x = x.round(2) + (np.arange(len(x)) % 2) / 200  # with ties
    order, expected = np.random.default_rng(4).permutation(len(x)), baseline(x, y)
    np.testing.assert_array_equal(baseline(x[order], y[order]), expected[order])
    np.testing.assert_array_equal(baseline(x, -y, peaks="below"), -expected)
    np.testing.assert_allclose(baseline(1e4 * x + 2e6, 1e-9 * y + 1e-6) * 1e9 - 1e3, expected, atol=1e-5)


def test_dates_and_missing_cells():
    x, y, _ = spectrum()
    dates = pd.Series(pd.date_range("2024-03-01", periods=len(x), freq="min", tz="UTC"))
    dates[5], y[300] = pd.NaT, np.nan
    found, used = baseline(dates, pd.Series(y)), np.delete(np.arange(len(x)), [5, 300])
    assert np.flatnonzero(np.isnan(found)).tolist() == [5]
    np.testing.assert_allclose(found[used], baseline(x[used], y[used]), atol=1e-5)


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_many_series_are_fitted_as_one_by_one(kind):
    x = spectrum()[0]
    Y = np.column_stack([spectrum(seed=seed)[1] for seed in range(13)])
    Y[:, 2], Y[:50, 4] = np.nan, np.nan
    found = baseline(x, kind(Y))
    assert np.isnan(found[:, 2]).all()
    for j in set(range(13)) - {2}:
        np.testing.assert_array_equal(found[:, j], baseline(x, Y[:, j]))
    np.testing.assert_array_equal(baseline(x, kind(Y), n_jobs=1), found)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 9, 30])
@pytest.mark.parametrize("slope", [0.0, 2.0])
def test_an_exact_line_is_its_own_baseline(rows, slope):
    x = np.arange(rows) ** 1.5
    np.testing.assert_allclose(baseline(x, 7 + slope * x), 7 + slope * x, rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, 2], "up"), "peaks must be one of 'above', 'below'"),
        (([[1, 2], [3, 4]], [1, 2]), "one input"),
        (([1, 2], [1, 2, 3]), "one value for each of the 2 rows"),
        (([1, 2], [[1, 2], [3, np.inf]]), "column 1 of y contains infinity"),
        (([1, np.nan], [np.nan, 2]), "no rows with both"),
        ((["a", "b"], [1, 2]), "input 0"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        baseline(*arguments)
