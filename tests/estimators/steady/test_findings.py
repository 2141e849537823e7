"""What the default fit tells besides its predictions: quantiles, SciPy's curve, and doubts."""

import warnings

import numpy as np
import pytest
from made_up_rows import table, wandering

from steadfit import DoubtWarning, SteadyRegressor, smooth

X = np.linspace(0, 1, 1500)[:, None]
WAVE = np.sin(5 * X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, len(X))
SPIKES = np.random.default_rng(1).random(len(X)) < 0.02


def test_quantiles_follow_a_skew_that_changes():
    rng = np.random.default_rng(0)

    def draw(rows):
        x = rng.random(rows)
        shape = 1.5 + 40 * x**3
        return x[:, None], np.sin(5 * x) + (0.1 + 0.2 * x) * (rng.gamma(shape) - shape) / np.sqrt(shape)

    model, (X, y) = SteadyRegressor().fit(*draw(15_000)), draw(50_000)
    quantiles = model.predict_quantile(X, [0.1, 0.5, 0.9])
    for fifth in range(5):
        below = (y[:, None] < quantiles)[(5 * X[:, 0]).astype(int) == fifth]
        assert below.mean(axis=0) == pytest.approx([0.1, 0.5, 0.9], abs=0.03)
    assert np.array_equal(model.predict_quantile(X, 0.5), quantiles[:, 1])
    assert (np.diff(model.predict_quantile(X[:99], [1e-9, 1e-3, 0.3, 0.999, 1 - 1e-9])) > 0).all()


@pytest.mark.parametrize("q", [0, 1, np.nan, [], [[0.5]], "median"])
def test_a_bad_share_is_named(q):
    with pytest.raises((ValueError, TypeError), match="q must"):
        SteadyRegressor().fit(X[::30], WAVE[::30]).predict_quantile(X, q)


@pytest.mark.parametrize(
    ("hints", "y"),
    [
        ({}, WAVE),
        ({}, WAVE + 3 * (X[:, 0] > 0.5)),
        ({}, WAVE + wandering(np.random.default_rng(0), len(X), 10)),
        ({"bounds": (-0.9, 0.8)}, WAVE),
        ({"period": 2 * np.pi / 5}, WAVE),
    ],
    ids=["plain", "jump", "wander", "bounds", "period"],
)
def test_the_ppoly_is_the_curve(hints, y):
    model, at = SteadyRegressor(**hints).fit(X, y), np.random.default_rng(0).random((2000, 1))
    assert model.to_ppoly()(at[:, 0]) == pytest.approx(model.predict(at), abs=1e-8)
    assert model.to_ppoly().derivative()(at[:, 0]) == pytest.approx(model.gradient(at)[:, 0], abs=1e-5)


def test_the_ppoly_gives_roots_and_integrals():
    curve = SteadyRegressor().fit(X + 0.1, WAVE).to_ppoly()
    assert curve.roots()[-1] == pytest.approx(0.1 + np.pi / 5, abs=0.005)
    assert curve.integrate(0.1, 1.1) == pytest.approx((1 - np.cos(5)) / 5, abs=0.01)


def test_only_one_number_that_varies_has_a_ppoly():
    frame, y, _ = table(100)
    for inputs in (frame[["x", "z"]], frame[["site"]], np.ones((100, 1))):
        with pytest.raises(ValueError, match="to_ppoly"):
            SteadyRegressor().fit(inputs, y).to_ppoly()


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 30])
@pytest.mark.parametrize("inputs", ["one", "constant", "two", "table"])
def test_tiny_fits_have_components_and_quantiles(rows, inputs):
    frame, y, _ = table(rows)
    frame = {"one": frame[["x"]], "constant": np.ones((rows, 1)), "two": frame[["x", "z"]], "table": frame}[inputs]
    model = SteadyRegressor().fit(frame, y)
    assert sum(model.components(frame).values()) == pytest.approx(model.predict(frame))
    assert np.isfinite(list(model.component_errors(frame).values())).all()
    assert np.isfinite(model.predict_quantile(frame, [0.1, 0.9])).all()


def test_three_rows_with_named_seasons_have_components():
    model = SteadyRegressor(seasons=[0.1, 0.7]).fit(X[::500], WAVE[::500])
    assert sum(model.components(X).values()) == pytest.approx(model.predict(X))


def test_component_errors_follow_the_rule_for_extrapolation():
    model = SteadyRegressor(extrapolate="nan").fit(X, WAVE)
    assert np.isnan(model.component_errors([[0.5], [2], [np.nan]])["trend"]).tolist() == [False, True, True]
    with pytest.raises(ValueError, match="outside"):
        model.set_params(extrapolate="raise").component_errors([[2]])


def test_smooth_warns_of_a_doubt_and_says_where():
    with pytest.warns(DoubtWarning, match="lipschitz") as caught:
        smooth(X, WAVE + 3 * (X[:, 0] > 0.8))
    doubt = caught[0].message.doubt
    assert [doubt.low[0], doubt.high[0]] == pytest.approx([0.8, 1], abs=0.02)


@pytest.mark.parametrize(
    ("hint", "y"),
    [
        ({"monotone": 1}, WAVE),
        ({"bounds": (0, None)}, WAVE),
        ({"period": 0.137}, WAVE),
        ({"lipschitz": 0.5}, WAVE),
        ({"outliers": "above"}, WAVE - 5 * SPIKES),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_hint_that_the_rows_contradict_is_reported(hint, y):
    with pytest.warns(DoubtWarning, match=f"contradict the setting {next(iter(hint))}"):
        smooth(X, y, **hint)


@pytest.mark.parametrize(
    "hint", [{}, {"bounds": (-1, 1)}, {"period": 2 * np.pi / 5}, {"lipschitz": 5}, {"outliers": "above"}], ids=str
)
def test_a_true_hint_raises_no_doubt(hint):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert smooth(X, WAVE + 5 * SPIKES, **hint) == pytest.approx(np.sin(5 * X[:, 0]), abs=0.06)
