from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import QuadMesh

from steadfit import CertifiedRegressor, LocalPolynomialRegressor, SteadyRegressor, load
from steadfit.views import plot_components, plot_curve
from steadfit.views.terms import MOST_LEVELS


def titled(axes):
    return {ax.get_title("left"): ax for ax in axes}


def curve(ax):
    return ax.lines[1].get_data()  # after the line at zero


def ticks(ax):
    return [label.get_text() for label in ax.get_xticklabels()]


@pytest.fixture(scope="module")
def table():
    """Level 0 is rare, and x and z act together."""
    random = np.random.default_rng(0)
    x, z, level = random.random(1500), random.random(1500), random.integers(1, MOST_LEVELS + 1, 1500)
    level[:3] = 0
    names = np.array(["$a rare$", "$x^$", "_b", *(f"c{k:02}" for k in range(MOST_LEVELS - 2))])
    y = 3 * np.sin(4 * x) + z + 4 * (x - 0.5) * (z - 0.5) + 0.1 * level + random.normal(0, 0.1, 1500)
    X = pd.DataFrame({"x": x, "z": z, "site": names[level]})
    return SteadyRegressor().fit(X, y), X, y


def test_a_curve_and_its_band_are_the_component_and_its_errors(table):
    model, X, y = table
    ax = titled(plot_components(model, X, y, level=0.6827))["x"]
    x, drawn = curve(ax)
    at = pd.DataFrame({"x": x, "z": 0.5, "site": "_b"})
    np.testing.assert_allclose(drawn, model.components(at)["x"])
    edge = ax.collections[0].get_paths()[0].vertices
    heights = [np.ptp(edge[edge[:, 0] == place, 1]) for place in x]
    np.testing.assert_allclose(heights, 2 * model.component_errors(at)["x"], rtol=1e-3)


def test_a_category_shows_its_commonest_levels_as_text(table):
    model, X, y = table
    ax = titled(plot_components(model, X, y))["site"]
    ax.figure.canvas.draw()
    assert ticks(ax)[:2] == [r"\$x^\$", "_b"]
    assert ax.get_xlabel() == f"site ({MOST_LEVELS} commonest of {MOST_LEVELS + 1})"
    wanted = model.components(pd.DataFrame({"x": 0.5, "z": 0.5, "site": ["$x^$", "_b"]}))["site"]
    np.testing.assert_allclose(curve(ax)[1][[0, 3]], wanted)


def test_an_interaction_is_a_heat_map_with_its_first_input_across(table):
    model, X, y = table
    (mesh,) = [part for part in titled(plot_components(model, X, y))["x x z"].collections if isinstance(part, QuadMesh)]
    x, z = np.asarray(mesh.get_coordinates()).reshape(-1, 2).T
    wanted = model.components(pd.DataFrame({"x": x, "z": z, "site": "_b"}))["x x z"]
    np.testing.assert_allclose(mesh.get_array().ravel(), wanted)


def test_few_axes_get_the_largest_components_even_without_rows(table):
    assert list(titled(plot_components(table[0], ax=plt.subplot()))) == ["x"]


def test_a_missing_input_and_an_interaction_with_a_category_are_drawn():
    random = np.random.default_rng(0)
    x, other = random.random(1200), random.random(1200) < 0.5
    y = np.where(other, 2, -1) * np.sin(4 * x) + random.normal(0, 0.1, 1200)
    x[:100], y[:100] = np.nan, random.normal(np.where(other[:100], 1.8, -0.6), 0.1)
    X = pd.DataFrame({"x": x, "site": np.where(other, "_b", "$a$")})
    panels = titled(plot_components(SteadyRegressor().fit(X, y), X, y))
    assert [text.get_text() for text in panels["x x site"].get_legend().get_texts()] == [r"\$a\$", "_b"]
    assert ticks(panels["x missing"]) == ["known", "missing"]


def test_seasons_start_at_midnight_and_on_monday():
    hour = np.arange(8 * 168)
    X = pd.DataFrame({"time": pd.date_range("2024-01-03 05:00", periods=len(hour), freq="h")})  # a Wednesday
    y = np.cos(2 * np.pi * (hour - 1) / 24) + np.cos(2 * np.pi * (hour - 19) / 168) + hour / 500
    y += np.random.default_rng(0).normal(0, 0.1, len(hour))
    model = SteadyRegressor(seasons=["1d", "1w"], extrapolate="raise").fit(X, y)
    panels = titled(plot_components(model, X, y))
    assert [name for name in panels if name != "wander"] == ["trend", "season 1d", "season 1w"]
    for name, peak in {"season 1d": "06:00", "season 1w": "Thu"}.items():
        x, values = curve(panels[name])
        assert x[values.argmax()] == pytest.approx(panels[name].get_xticks()[ticks(panels[name]).index(peak)], abs=0.04)


def test_the_curve_of_many_turns_reaches_every_peak():
    x = np.arange(6000.0)
    y = np.sin(2 * np.pi * x / 12) + np.random.default_rng(0).normal(0, 0.05, len(x))
    x, drawn = plot_curve(SteadyRegressor(seasons=12).fit(x[:, None], y)).lines[0].get_data()
    assert min(np.nanmax(drawn[x // 12 == turn]) for turn in range(499)) > 0.9


def test_a_certified_model_shows_its_fit_and_other_models_are_refused(table):
    _, X, y = table
    X = X[["x", "z"]][:400]
    model = CertifiedRegressor().fit(X, y[:400])
    assert set(titled(plot_components(model, X, y[:400]))) == set(model.estimator_.components(X)) - {"intercept"}
    with pytest.raises(ValueError, match="LocalPolynomialRegressor has none"):
        plot_components(LocalPolynomialRegressor().fit(X, y[:400]))


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("files/saved/v1/steady*.steadfit")), ids=str)
def test_a_model_of_format_1_is_drawn(path):
    model = load(path)
    assert all(np.isfinite(ax.get_ylim()).all() for ax in plot_components(model))
