import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from sklearn.linear_model import LinearRegression

from steadfit import SteadyRegressor
from steadfit.views import Column, plot_curve, plot_map, plot_residuals, plot_slices
from steadfit.views.plots.style import FLAGGED, TRUSTED


def fitted(inputs, count=1000):
    random = np.random.default_rng(0)
    X = random.random((count, inputs))
    y = np.sin(4 * X[:, 0]) + X[:, 1:2].sum(axis=1) + random.normal(0, 0.05, count)
    y[np.abs(X[:, 0] - 0.5) < 0.04] += 2
    return SteadyRegressor().fit(X, y), X, y


def dots(ax, colour):
    drawn = [dots for dots in ax.collections if isinstance(dots, PathCollection) and len(dots.get_offsets())]
    return np.vstack([dots.get_offsets() for dots in drawn if to_hex(dots.get_facecolor()[0]) == colour])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_curve_shows_the_fit_the_verdicts_and_the_regions():
    model, X, y = fitted(1)
    ax = plt.subplot()
    assert plot_curve(model, X, y, ax=ax, level=0.9) is ax
    x, curve = ax.lines[0].get_data()
    solid = ~np.isnan(curve)
    np.testing.assert_array_equal(curve[solid], model.predict(x[solid, None]))
    assert not solid[np.abs(x - 0.5) < 0.02].any()
    assert sorted(dots(ax, FLAGGED)[:, 1]) == sorted(y[~model.inlier_mask_])
    assert sorted(dots(ax, TRUSTED)[:, 1]) == sorted(y[model.inlier_mask_])
    assert {f"flagged ({model.n_flagged_})", "90% band for rows", "suspect region"} <= set(legend(ax))


def test_a_wild_row_is_pinned_to_the_edge():
    model, X, y = fitted(1)
    y[0], X[1] = 1e300, -1e300
    ax = plot_curve(model, X, y)
    ax.figure.canvas.draw()
    assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 5
    assert "off the scale" in legend(ax)


def test_many_rows_are_sampled_but_counted_and_a_lone_bad_row_is_drawn():
    model, _, _ = fitted(1)
    x = np.linspace(0.01, 0.4, 200_000)
    y = np.sin(4 * x)
    y[123_456] = -0.9
    ax = plot_curve(model, x, y)
    assert len(dots(ax, TRUSTED)) < 25_000
    assert dots(ax, FLAGGED).tolist() == [[x[123_456], -0.9]]
    assert "trusted (199,999)" in legend(ax)


def test_the_sample_is_even_for_rows_made_with_a_common_seed():
    model, _, _ = fitted(1)
    x = np.random.default_rng(0).random(100_000)
    ax = plot_curve(model, x, np.sin(4 * x))
    assert dots(ax, TRUSTED)[:, 0].mean() == pytest.approx(0.5, abs=0.05)


def test_dates_are_on_the_axis():
    seconds = 1_704_067_200 + 86_400 * np.arange(1000.0)[:, None]
    ax = plot_curve(SteadyRegressor().fit(seconds, np.arange(1000.0)), inputs=[Column("day", "date")])
    assert "2025" in [label.get_text() for label in ax.get_xticklabels()]


def test_names_come_from_a_frame_and_are_not_read_as_formulas():
    _, X, y = fitted(1)
    X, y = pd.DataFrame({"$x^$": X[:, 0]}), pd.Series(y, name="power")
    ax = plot_curve(SteadyRegressor().fit(X, y), X, y)
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$x^\$", "power")


def test_the_map_puts_flagged_rows_at_their_inputs():
    model, X, y = fitted(2)
    ax = plot_map(model, X, y, label="height")
    assert sorted(dots(ax, FLAGGED).tolist()) == sorted(X[~model.inlier_mask_].tolist())
    assert ax.figure.axes[1].get_ylabel() == "height"


def test_slices_follow_the_inputs_that_matter_through_the_given_point():
    model, X, y = fitted(4)
    axes = plot_slices(model, X, y, ax=plt.subplots(1, 2)[1], at=[0.2] * 4, inputs=list("abcd"))
    assert [ax.get_xlabel() for ax in axes] == ["a", "b"]
    b, curve = axes[1].lines[0].get_data()
    assert np.nanmax(np.abs(curve - np.sin(0.8) - b)) < 0.1
    assert len(plot_slices(model)) == len(model.active_inputs_)


def test_residuals_are_the_scores():
    model, X, y = fitted(1)
    drawn = dots(plot_residuals(model, X, y, by_row=True), TRUSTED)
    np.testing.assert_array_equal(drawn[:, 1], model.screen(X, y).score[drawn[:, 0].astype(int) - 1])


def test_any_regressor_can_be_drawn():
    _, X, y = fitted(1)
    assert legend(plot_curve(LinearRegression().fit(X, y), X, y)) == ["rows (1,000)", "fit"]


def test_a_wrong_call_says_what_would_work():
    model, X, y = fitted(1)
    with pytest.raises(ValueError, match="use plot_curve"):
        plot_map(model)
    with pytest.raises(ValueError, match="both X and y"):
        plot_curve(model, X)
    with pytest.raises(ValueError, match="must have shape"):
        plot_curve(model, X, y[1:])


def test_a_new_week_of_a_log_fills_the_picture():
    hour = np.arange(21 * 168)
    y = np.sin(2 * np.pi * hour / 24) + np.random.default_rng(0).normal(0, 0.1, len(hour))
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(hour), freq="h")})
    model = SteadyRegressor().fit(X[:-168], y[:-168])
    assert 6.9 < np.ptp(plot_curve(model, X[-168:], y[-168:]).get_xlim()) < 8  # days
    plt.close("all")
    assert np.ptp(plot_curve(model, X[:-168], y[:-168]).get_xlim()) > 139
