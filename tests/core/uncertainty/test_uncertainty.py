"""Bands under hints and groups, plausible curves, and the way back from a label."""

from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from steadfit import SteadyRegressor, load, save
from steadfit.core.uncertainty.draws import correlated
from steadfit.core.uncertainty.smoothing import full_matrix

DOSE = np.repeat([0, 0.94, 1.88, 3.75, 7.5, 15, 30], 3)[:, None]


def assay(seed=0, **settings):
    y = 0.5 + 7.3 / (1 + (DOSE[:, 0] / 3) ** 3) + np.random.default_rng(seed).normal(0, 0.2, 21)
    return SteadyRegressor(**settings).fit(DOSE, y)


def fitted(kind):
    """A model, and rows to ask it about."""
    rng = np.random.default_rng(1)
    X, noise = rng.random((900, 3)), rng.normal(0, 0.2, 900)
    if kind == "small":
        return assay(), np.linspace(-3, 33, 30)[:, None]
    if kind == "log":
        X = pd.DataFrame({"t": pd.date_range("2024", periods=900, freq="h")})
        wander = np.convolve(rng.normal(0, 0.2, 929), np.ones(30), "valid")
        return SteadyRegressor().fit(X, 3 * np.sin(np.arange(900) * np.pi / 12) + wander + noise), X[::30]
    if kind == "link":
        return SteadyRegressor(link="log").fit(X[:, :1], np.exp(3 * X[:, 0] + noise)), X[:30, :1]
    X, y = {
        "curve": (X[:, :1], np.sin(6 * X[:, 0])),
        "surface": (X[:, :2], np.sin(6 * X[:, 0] * X[:, 1])),
        "table": (X, np.sin(6 * X[:, 0]) + X[:, 1] ** 2 + X[:, 2]),
        "constant": (np.ones((900, 1)), 0.0),
    }[kind]
    return SteadyRegressor().fit(X, y + noise), X[:30]


def test_the_band_of_a_covariance_gives_all_of_it():
    rng, band = np.random.default_rng(0), np.zeros((12, 3))
    precision = full_matrix(np.column_stack([np.full(12, 5.0), rng.uniform(-1, 1, (12, 2))]))
    for lag in range(3):
        band[: 12 - lag, lag] = np.linalg.inv(precision).diagonal(lag)
    root = correlated(band, np.eye(12))
    assert root @ root.T == pytest.approx(np.linalg.inv(precision), abs=1e-9)


@pytest.mark.parametrize("kind", ["small", "curve", "surface", "table", "constant", "log", "link"])
def test_draws_spread_as_the_band_does_also_after_saving(kind, tmp_path):
    model, X = fitted(kind)
    curves, (low, high) = model.draws(X, 4000), model.predict_interval(X, kind="curve")
    assert (np.abs(np.quantile(curves, [0.025, 0.975], axis=1) - [low, high]) < 0.1 * (high - low)).all()
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").draws(X[:3], 4000) == pytest.approx(curves[:3])


@pytest.mark.parametrize("name", ["v1/steady_five_inputs", "v2/steady_seasons_wander"])
def test_draws_of_a_released_model_spread_as_its_band_does(name):
    model = load(Path(__file__).parents[2] / "files" / "saved" / f"{name}.steadfit")
    X = model.columns_.marked(np.nan_to_num([model.surface_.low], neginf=0))
    low, high = model.predict_interval(X, kind="curve")
    assert 3.92 * model.draws(X, 4000).std(axis=1) == pytest.approx(high - low, rel=0.05)


def test_two_models_draw_independently_with_one_seed():
    a, b = (assay(seed).draws([[2.0]], 2000)[0] for seed in (0, 1))
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.1


def test_draws_on_dask_are_the_same_curves():
    model, X = fitted("curve")
    assert model.draws(da.from_array(X, chunks=(7, 1)), 5).compute() == pytest.approx(model.draws(X, 5))


def test_bands_and_draws_obey_monotone_and_bounds():
    model, grid = assay(monotone=-1, bounds=(0, None)), np.linspace(0, 40, 401)[:, None]
    low, high = model.predict_interval(grid, kind="curve")
    curves = np.column_stack([low, high, model.draws(grid, 500)])
    assert np.diff(curves, axis=0).max() < 1e-9
    assert curves.min() >= 0
    assert high[150:].max() < 1.2
    assert model.predict_interval(grid)[0].min() == 0
    assert 0.92 < np.mean((low[:, None] <= curves) & (curves <= high[:, None])) < 0.99


def test_one_of_several_inputs_can_be_monotone():
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    model = SteadyRegressor(monotone=[1, 0]).fit(X, np.minimum(X[:, 0], 0.4) + X[:, 1] + rng.normal(0, 0.1, 300))
    line = np.column_stack([np.linspace(0.01, 0.99, 50), np.full(50, 0.5)])
    assert np.diff(model.draws(line, 100), axis=0).min() > -1e-9


@pytest.mark.parametrize(("groups", "rows"), [(20, 12), (20, 300), (300, 10)])
def test_the_band_is_that_of_the_groups_means(groups, rows):
    rng = np.random.default_rng(0)
    who, x, own = np.repeat(np.arange(groups), rows), np.tile(np.arange(rows) / rows, groups), rng.normal(size=groups)
    model = SteadyRegressor().fit(x[:, None], 5 * x + own[who] + rng.normal(0, 0.3, len(x)), groups=who)
    low, high = model.predict_interval([[0.5]], kind="curve")
    assert model.inlier_mask_.mean() > 0.98
    assert (high - low) / 4 == pytest.approx(own.std(ddof=1) / groups**0.5, rel=0.25)


def test_groups_widen_the_band_alike_from_batches_and_dask():
    rng = np.random.default_rng(0)
    X, who = rng.random((60_000, 1)), rng.integers(30, size=60_000)
    y = np.sin(4 * X[:, 0]) + rng.normal(0, 0.2, 30)[who] + rng.normal(0, 0.3, 60_000)
    wanted = np.array(SteadyRegressor().fit(X, y, groups=who).predict_interval(X[:5], kind="curve"))
    assert (wanted[1] - wanted[0]) / 4 == pytest.approx(0.2 / 30**0.5, rel=0.35)
    batches = [(X[k::3], y[k::3], None, who[k::3]) for k in range(3)]
    lazy = da.from_array(X, chunks=(20_000, 1)), da.from_array(y, 20_000), None, da.from_array(who, 20_000)
    for model in (SteadyRegressor().fit_batches(lambda: batches), SteadyRegressor().fit(*lazy)):
        assert np.array(model.predict_interval(X[:5], kind="curve")) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("kind", ["observation", "curve"])
def test_the_inverse_interval_is_where_the_band_holds_the_label(kind):
    model, grid, y = assay(monotone=-1), np.linspace(0, 30, 30_001), np.array([6.0, 4.15, 2.0])
    (estimate, low, high), band = model.invert(y, 0.9, kind), model.predict_interval(grid[:, None], 0.9, kind)
    assert model.predict(estimate[:, None]) == pytest.approx(y)
    for value, ends in zip(y, np.column_stack([low, high]), strict=True):
        assert grid[(band[0] <= value) & (value <= band[1])][[0, -1]] == pytest.approx(ends, abs=2e-3)


def test_a_label_beyond_the_curve_has_no_estimate_or_an_open_end():
    model = assay(monotone=-1)
    estimate, low, high = model.invert([50.0, np.nan, model.predict([[30.0]])[0] - 0.05])
    assert np.isnan([*estimate, *low[:2], *high[:2]]).all()
    assert 3 < low[2] < 30
    assert high[2] == np.inf


def test_what_cannot_be_inverted_is_refused():
    with pytest.raises(ValueError, match="monotone"):
        fitted("curve")[0].invert([0.5])
    with pytest.raises(ValueError, match="one input"):
        fitted("table")[0].invert([0.5])
