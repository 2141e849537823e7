"""prediction_range against `predict`, for every estimator that it covers."""

import numpy as np
import pytest
from naive import densely_sampled_range, searched_range

import steadfit
from steadfit import AdaptivePolynomialRegressor, PiecewisePolynomialRegressor, SteadyRegressor
from steadfit.audit import Ball, Segment, evade, prediction_range


def data(inputs, rows=600):
    """A wave with a real jump, and a few wild labels."""
    rng = np.random.default_rng(inputs)
    X = rng.random((rows, inputs))
    y = np.sin(2 * np.pi * X[:, 0]) + 3 * (X[:, 0] > 0.6) + X[:, -1] * X[:, inputs // 2] + rng.normal(0, 0.1, rows)
    y[:10] += 20
    return X, y


def queries(inputs):
    """At the jump, at both ends, beyond one, and elsewhere."""
    X = np.random.default_rng(0).random((6, inputs))
    X[:4, 0] = 0.59, 0.02, 0.99, 1.05
    return X


def check(model, inputs, radius=0.08):
    X = queries(inputs)
    for threat in (Ball(radius), Ball(radius, np.inf, (0, 1)), Ball(radius, 0.7), Segment(np.ones(inputs), radius)):
        (low, high), (least, most) = prediction_range(model, X, threat), searched_range(model, X, threat)
        assert np.isfinite([low, high]).all()
        assert (low <= least).all()
        assert (most <= high).all()
        if inputs <= 2:
            least, most = densely_sampled_range(model, X, threat)
            assert (high - low <= 1.1 * (most - least) + 1e-9).all()


def on_first(value, inputs):
    return [value] + [0] * (inputs - 1)


HINTS = {
    "none": lambda inputs: {},
    "monotone": lambda inputs: {"monotone": on_first(1, inputs)},
    "bounds": lambda inputs: {"bounds": (0.2, 2.8)},
    "period": lambda inputs: {"period": on_first(1.0, inputs)},
    "linear": lambda inputs: {"extrapolate": "linear"},
    "nan": lambda inputs: {"extrapolate": "nan"},
    "together": lambda inputs: {"period": on_first(1.0, inputs), "bounds": (0, None), "extrapolate": "linear"},
}


@pytest.mark.parametrize(
    ("hint", "inputs"),
    [*((hint, inputs) for hint in HINTS for inputs in (1, 2)), ("monotone", 3), ("together", 8), ("none", 30)],
)
def test_the_default_fit(hint, inputs):
    check(SteadyRegressor(**HINTS[hint](inputs)).fit(*data(inputs)), inputs)


def test_a_real_jump_is_counted():
    low, high = prediction_range(SteadyRegressor().fit(*data(1, 2000)), [[0.6], [0.3]], Ball(0.02))
    assert high[0] - low[0] > 2.5
    assert high[1] - low[1] < 0.3


@pytest.mark.parametrize(("before", "after"), [("hold", "linear"), ("linear", "hold")])
def test_extrapolation_may_be_changed_after_the_fit(before, after):
    check(SteadyRegressor(extrapolate=before).fit(*data(1)).set_params(extrapolate=after), 1)


def test_a_model_is_certified_only_where_it_predicts():
    model, threat = SteadyRegressor(extrapolate="nan").fit(*data(1)), Ball(0.1)
    low, high = prediction_range(model, [[0.95], [2]], threat)
    assert np.isnan([low, high]).tolist() == [[False, True]] * 2
    model.set_params(extrapolate="raise")
    assert low[0] <= model.predict(evade(model, [[0.95]], 0, threat))[0] <= high[0]
    with pytest.raises(ValueError, match="outside the data"):
        prediction_range(model, [[2]], threat)


@pytest.mark.parametrize("inputs", [1, 2, 5])
@pytest.mark.parametrize("kind", [PiecewisePolynomialRegressor, AdaptivePolynomialRegressor])
def test_cellwise_polynomials(kind, inputs):
    check(kind().fit(*data(inputs, 300)), inputs, radius=0.08 if inputs <= 2 else 0.02)


@pytest.mark.parametrize(("inputs", "cells"), [(1, 100_000), (2, 300), (6, 20)])
@pytest.mark.parametrize("kind", [PiecewisePolynomialRegressor, AdaptivePolynomialRegressor])
def test_cells_on_demand(kind, inputs, cells):
    model = kind(cells=cells, degree=1).fit(*data(inputs, 200))
    assert model.surface_ is None
    check(model, inputs, radius=0.7 / cells)


def test_thirty_inputs_are_certified_until_the_cells_are_too_many():
    model = PiecewisePolynomialRegressor(cells=3, degree=1).fit(*data(30, 100))
    X, threat = queries(30)[:2], Ball(0.02)
    (low, high), (least, most) = prediction_range(model, X, threat), searched_range(model, X, threat)
    assert (low <= least).all()
    assert (most <= high).all()
    with pytest.raises(ValueError, match="smaller radius"):
        prediction_range(model, X, Ball(0.5))


@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_the_corrected_estimator(inputs):
    check(steadfit.LipschitzCorrectedRegressor().fit(*data(inputs)), inputs)


@pytest.mark.parametrize(("inputs", "parts"), [(1, 4), (2, 3), (5, 3)])
@pytest.mark.parametrize("kind", [SteadyRegressor, PiecewisePolynomialRegressor])
def test_partition_medians(kind, inputs, parts):
    check(steadfit.PartitionMedianRegressor(estimator=kind(), parts=parts).fit(*data(inputs)), inputs)


def test_rows_that_share_cells_on_demand_get_their_own_ranges():
    model, X = PiecewisePolynomialRegressor(cells=70, degree=1).fit(*data(2, 200)), queries(2)[:10]
    assert model.surface_ is None
    one_by_one = np.hstack([prediction_range(model, x[None], Ball(0.02)) for x in X])
    low, high = prediction_range(model, X, Ball(0.02))
    assert np.abs([low, high] - one_by_one).max() < 0.02 * (high - low).max()
    check(model, 2, radius=0.02)
