"""Awkward arrays, each with its right result."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

from steadfit import SteadyRegressor, smooth

GRID = np.linspace(0.02, 0.98, 49)[:, None]


def wave(rows=600, seed=0, inputs=1):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    y = np.sin(5 * X.sum(axis=1) / inputs) + 0.1 * rng.normal(size=rows)
    y[::17] += 4
    return X, y


def fit(X, y, **more):
    return SteadyRegressor().fit(X, y, **more)


@pytest.mark.parametrize("rows", [10, 50, 1000, 30_000])
@pytest.mark.parametrize(("start", "slope"), [(0.0, 0.0), (7.5, 0.0), (1.0, -3.0), (1e6, 2.0)])
@pytest.mark.parametrize("spikes", [[], [3], [0, 4]])
def test_an_exact_line_is_kept_and_only_spikes_are_flagged(rows, start, slope, spikes):
    x = np.linspace(0, 1, rows)
    line = start + slope * x
    y = line.copy()
    y[spikes] += 50
    model = fit(x[:, None], y)
    assert np.abs(model.predict(x[:, None]) - line).max() <= 1e-6 * max(abs(slope), 1)
    assert np.flatnonzero(~model.inlier_mask_).tolist() == spikes


@pytest.mark.parametrize("inputs", [2, 3, 6])
def test_an_exact_plane_is_kept(inputs):
    X = np.random.default_rng(0).random((500, inputs))
    plane = 2 + X @ np.arange(1, inputs + 1)
    y = plane + 30 * (np.arange(500) % 100 == 0)
    model = fit(X, y)
    assert np.abs(model.predict(X) - plane).max() < 1e-6 * plane.max()
    assert np.array_equal(model.inlier_mask_, y == plane)


@pytest.mark.parametrize("wet", [0.15, 0.3, 0.45])
def test_rain_that_is_mostly_zero_gives_its_mean(wet):
    rng = np.random.default_rng(1)
    X = rng.random((4000, 1))
    y = (rng.random(4000) < wet) * rng.exponential(1 + X[:, 0])
    model = fit(X, y)
    assert np.abs(model.predict(GRID) / (wet * (1 + GRID[:, 0])) - 1).mean() < 0.15
    assert model.inlier_mask_.mean() > 0.99


@pytest.mark.parametrize("each", [100, 7000])
def test_tied_inputs_give_each_level_its_mean(each):
    x = np.repeat([1.0, 2.0, 3.0], each)
    y = np.repeat([0.0, 5.0, 1.0], each) + 0.2 * np.random.default_rng(0).normal(size=len(x))
    y[::10] = 40 + x[::10] * np.arange(len(x))[::10] / len(x)
    assert fit(x[:, None], y).predict([[1], [2], [3]]) == pytest.approx([0, 5, 1], abs=0.8 / np.sqrt(each))


def test_one_tied_input_gives_the_mean():
    y = np.random.default_rng(0).normal(3, 1, 20_000)
    y[:3000] = -50
    assert fit(np.full((20_000, 1), 4.0), y).predict([[4.0], [9.0]]) == pytest.approx([3, 3], abs=0.03)


@pytest.mark.parametrize("rows", [600, 40_000])
def test_constant_and_copied_inputs_change_nothing(rows):
    X, y = wave(rows)
    wider = fit(np.column_stack([np.full(rows, 3.0), X, X]), y)
    assert wider.predict(np.column_stack([np.full(49, 3.0), GRID, GRID])) == pytest.approx(fit(X, y).predict(GRID))


@pytest.mark.parametrize(
    ("x", "y", "expected"), [([2], [5], [5, 5]), ([0, 2], [1, 5], [1, 3]), ([0, 1, 2], [0, 3, 0], [1, 1])]
)
def test_up_to_three_rows_give_a_constant_or_a_line(x, y, expected):
    assert fit(np.array(x)[:, None], y).predict([[0], [1]]) == pytest.approx(expected)


@pytest.mark.parametrize("inputs", [1, 2, 5, 30])
@pytest.mark.parametrize("rows", [1, 2, 4, 5, 6, 7, 9, 13, 20, 45])
def test_few_rows_give_a_finite_fit(rows, inputs):
    X, y = wave(rows, rows, inputs)
    model = fit(X, y)
    assert np.abs(model.predict(X + 0.1)).max() < 10
    assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.parametrize(
    ("X", "y", "weight", "cause"),
    [
        (np.empty((0, 1)), [], None, "0 sample"),
        ([[1], [2]], [1], None, "inconsistent numbers"),
        ([["a"], [2]], [1, 2], None, "text"),
        ([[1], [2]], ["a", "b"], None, "string"),
        ([[1], [np.inf]], [1, 2], None, "infinity"),
        ([[1], [2]], [1, np.inf], None, "infinity"),
        ([[np.nan], [np.nan]], [1, 2], None, "NaN"),
        ([[1], [2]], [1, np.nan], None, "NaN"),
        ([[1], [2]], [1, 2], [1, -1], "negative"),
        ([[1], [2]], [1, 2], [0, 0], "zero"),
    ],
)
def test_bad_arrays_are_refused_with_their_cause(X, y, weight, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fit(X, y, sample_weight=weight)


def test_nan_is_passed_on_by_predict_reported_by_screen_and_skipped_by_smooth():
    X, y = wave()
    model = fit(X[2:], y[2:])
    X[0], y[1] = np.nan, np.nan
    assert np.flatnonzero(np.isnan(model.predict(X))).tolist() == [0]
    assert model.screen(X, y).reason[:3].tolist() == ["missing", "missing", ""]
    smoothed = smooth(X[:, 0], y)
    assert np.isnan(smoothed[0])
    assert smoothed[2:] == pytest.approx(model.predict(X[2:]))


@pytest.mark.parametrize("inputs", [1, 2])
@pytest.mark.parametrize(
    ("x0", "x1", "y0", "y1"),
    [
        (1e11, 1e4, 0, 1),
        (1.7e18, 1e16, 0, 1),
        (0, 1, 1e9, 1),
        (0, 1, 0, 1e-12),
        (0, 1e-9, 0, 1e12),
        (3, -1, 0, 1),
        (0, 1, 2, -1),
    ],
)
def test_units_offsets_and_mirrors_move_the_fit_with_them(inputs, x0, x1, y0, y1):
    X, y = wave(inputs=inputs)
    plain, moved = fit(X, y), fit(x0 + x1 * X, y0 + y1 * y)
    assert (moved.predict(x0 + x1 * X) - y0) / y1 == pytest.approx(plain.predict(X), abs=1e-5)
    assert np.array_equal(moved.inlier_mask_, plain.inlier_mask_)


@pytest.mark.parametrize("rows", [600, 40_000])
@pytest.mark.parametrize("inputs", [1, 2])
def test_the_order_of_rows_changes_nothing(rows, inputs):
    X, y = wave(rows, inputs=inputs)
    order = np.random.default_rng(0).permutation(rows)
    plain, shuffled = fit(X, y), fit(X[order], y[order])
    assert shuffled.predict(X) == pytest.approx(plain.predict(X), abs=1e-8)
    assert np.array_equal(shuffled.inlier_mask_, plain.inlier_mask_[order])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [600, 40_000])
@pytest.mark.parametrize("huge", [1e300, -1e300])
@pytest.mark.parametrize("where", ["label", "input"])
def test_a_huge_value_is_flagged_and_has_no_effect(rows, huge, where):
    X, y = wave(rows)
    clean = fit(X[1:], y[1:])
    (y if where == "label" else X)[0] = huge
    model = fit(X, y)
    assert not model.inlier_mask_[0]
    assert model.screen(X[:1], y[:1]).flagged[0]
    assert model.predict(GRID) == pytest.approx(clean.predict(GRID), abs=0.2 / np.sqrt(rows))


@pytest.mark.parametrize("rows", [3000, 60_000])
def test_inputs_over_six_decades_keep_their_detail(rows):
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(0, 6, rows)
    model, at = fit(x[:, None], np.sin(np.log(x)) + 0.1 * rng.normal(size=rows)), np.logspace(0.1, 5.9, 200)
    assert np.sqrt(np.mean((model.predict(at[:, None]) - np.sin(np.log(at))) ** 2)) < 0.025
    assert model.inlier_mask_[x > 1e5].mean() > 0.99


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


@pytest.mark.parametrize(
    "form",
    [
        lambda a: a.astype(np.int64),
        lambda a: a.astype(np.float32),
        read_only,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a.tolist(),
        lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a),
        lambda a: pl.DataFrame(a) if a.ndim == 2 else pl.Series(a),
    ],
)
def test_every_form_of_array_gives_the_same_fit(form):
    X, y = wave(inputs=2)
    X, y = np.round(1900 + 120 * X), np.round(1000 * y)
    given = form(X.copy()), form(y.copy())
    assert np.array_equal(fit(*given).predict(given[0]), fit(X, y).predict(X))
    assert np.array_equal(given[0], X)
    assert np.array_equal(given[1], y)


@pytest.mark.parametrize("form", [np.asarray, pd.Series, pl.Series, pd.DatetimeIndex, lambda a: a.tolist()])
def test_smooth_takes_dates(form):
    _, y = wave(400)
    days = np.datetime64("2020-01-01", "us") + np.arange(400) * np.timedelta64(1, "D")
    y = y + np.arange(400) / 50
    assert smooth(form(days), y) == pytest.approx(smooth(np.arange(400), y), abs=1e-6)
    assert smooth(form(days), y, at=form(days[5:9])) == pytest.approx(smooth(np.arange(400), y)[5:9], abs=1e-6)


@pytest.mark.parametrize("rows", [600, 40_000])
def test_zero_weights_leave_rows_out(rows):
    X, y = wave(rows)
    kept = X[:, 0] < 0.8
    assert fit(X, y, sample_weight=kept * 1.0).predict(GRID) == pytest.approx(fit(X[kept], y[kept]).predict(GRID))


def test_predictions_outside_follow_the_rule():
    X, y = wave()
    model, end, outside = fit(X, y), X.max(), [[3.0], [-1e300]]
    assert model.support([[0.5], *outside]).tolist() == ["measured", "outside", "outside"]
    assert model.predict(outside) == pytest.approx(model.predict([[end], [X.min()]]))
    line = model.predict([[end]]) + (3 - end) * model.gradient([[end]])[0]
    assert model.set_params(extrapolate="linear").predict([[3.0]]) == pytest.approx(line)
    assert np.isnan(model.set_params(extrapolate="nan").predict([[0.5], *outside])).tolist() == [False, True, True]
    with pytest.raises(ValueError, match="outside"):
        model.set_params(extrapolate="raise").predict(outside)


def small_fit(seed):
    return fit(*wave(60, seed)).predict(GRID)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_many_small_fits_agree_in_threads_and_forked_workers():
    fit(*wave(200_000))
    threads = threading.active_count()
    expected = [small_fit(seed) for seed in range(40)]
    assert threading.active_count() <= threads
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(small_fit, range(40))), expected)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert np.array_equal(pool.map(small_fit, range(40)), expected)
