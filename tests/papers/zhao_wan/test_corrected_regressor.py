import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RegularGridInterpolator
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import (
    HuberKernelRegressor,
    LipschitzCorrectedRegressor,
    PartitionMedianRegressor,
    lipschitz_projection,
    load,
    save,
)

GRID = np.linspace(0, 1, 501)[:, None]


def sample(rows, inputs=1, seed=0, truth=lambda x: np.cos(5 * x)):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    return X, truth(X[:, 0]) + 0.2 * rng.normal(size=rows)


@pytest.mark.filterwarnings("ignore:a grid cannot serve")
@parametrize_with_checks([LipschitzCorrectedRegressor()])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("sizes", [(30,), (7, 9), (4, 3, 5)], ids=str)
def test_any_regressor_is_evaluated_projected_and_interpolated(sizes):
    (X, y), inputs = sample(200, len(sizes)), len(sizes)
    slopes, axes = np.arange(1, inputs + 1), [np.linspace(-0.1, 1.1, n) for n in sizes]
    model = LipschitzCorrectedRegressor(
        estimator=DecisionTreeRegressor(), lipschitz=slopes, grid_size=sizes, domain=(-0.1, 1.1)
    ).fit(X, y)
    initial = model.estimator_.predict(np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, inputs))
    projected = lipschitz_projection(initial.reshape(sizes), slopes * 1.2 / (np.array(sizes) - 1))
    queries = np.random.default_rng(1).uniform(-0.5, 1.5, (300, inputs))
    expected = RegularGridInterpolator(axes, projected)(np.clip(queries, -0.1, 1.1))
    assert_allclose(model.predict(queries), expected, atol=1e-10)
    assert_array_equal(model.surface_.values(queries), model.predict(queries))


@pytest.mark.parametrize("centre", [0.2, 0.3, 0.4, 0.43, 0.5, 0.63, 0.7, 0.8])
def test_the_default_cuts_down_a_block(centre):
    X, y = sample(5000, seed=int(100 * centre))
    model = LipschitzCorrectedRegressor().fit(X, np.where(np.abs(X[:, 0] - centre) < 0.03, 10, y))
    assert np.abs(model.estimator_.predict(GRID) - np.cos(5 * GRID[:, 0])).max() > 8
    assert np.abs(model.predict(GRID) - np.cos(5 * GRID[:, 0])).max() < (0.6 if 0.4 <= centre <= 0.43 else 0.9)


@pytest.mark.parametrize(
    "truth",
    [lambda x: np.exp(5 * x) / 20, lambda x: np.sin(40 * x), lambda x: 2 * np.exp(-(((x - 0.5) / 0.05) ** 2))],
)
def test_auto_spares_honest_slopes(truth):
    model = LipschitzCorrectedRegressor().fit(*sample(2000, truth=truth))
    initial, corrected = (np.linalg.norm(m.predict(GRID) - truth(GRID[:, 0])) for m in (model.estimator_, model))
    assert corrected < 1.1 * initial


def test_the_chosen_settings_give_the_same_fit_again():
    X, y = sample(300, 2)
    X = np.c_[X, np.ones(300)]
    model = LipschitzCorrectedRegressor().fit(X, y)
    inner = HuberKernelRegressor(bandwidth=model.estimator_.bandwidth_, threshold=model.estimator_.threshold_)
    again = LipschitzCorrectedRegressor(estimator=inner, lipschitz=model.lipschitz_, grid_size=model.grid_size_)
    assert_array_equal(again.fit(X, y).predict(X), model.predict(X))
    assert (model.tuned_, again.tuned_) == (("lipschitz",), ())


def test_order_units_and_a_far_row_change_nothing():
    X, y = sample(400)
    expected = LipschitzCorrectedRegressor().fit(X, y).predict(GRID)
    moved = LipschitzCorrectedRegressor().fit(1e3 * X[::-1] + 1e5, 1e12 * y[::-1])
    assert_allclose(moved.predict(1e3 * GRID + 1e5) / 1e12, expected, atol=1e-8)
    far = LipschitzCorrectedRegressor().fit(np.r_[X, [[1e300]]], np.r_[y, 1e300])
    assert_allclose(far.predict(GRID), expected, atol=0.15)


def test_too_many_inputs_leave_the_fit_uncorrected():
    X, y = sample(100, 4)
    with pytest.warns(UserWarning, match="4 inputs"):
        model = LipschitzCorrectedRegressor().fit(X, y)
    assert model.corrected_ is False
    assert_array_equal(model.predict(X), HuberKernelRegressor().fit(X, y).predict(X))
    assert model.set_params(grid_size=3).fit(X, y).corrected_ is True


@pytest.mark.filterwarnings("ignore:a grid cannot serve")
@pytest.mark.parametrize("kind", [HuberKernelRegressor, LipschitzCorrectedRegressor, PartitionMedianRegressor])
@pytest.mark.parametrize("inputs", [1, 2, 4])
def test_a_saved_model_predicts_bit_for_bit_the_same(kind, inputs, tmp_path):
    X, y = sample(150, inputs)
    model = kind().fit(X, y)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(3 * X - 1), model.predict(3 * X - 1))


@pytest.mark.parametrize(
    "setting",
    [
        {"grid_size": 10**6},
        {"grid_size": 10**30},
        {"grid_size": 1},
        {"grid_size": 2.5},
        {"grid_size": [3, 3, 3]},
        {"lipschitz": -1},
        {"estimator": "huber"},
        {"estimator": HuberKernelRegressor},
        {"domain": 1},
    ],
    ids=str,
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        LipschitzCorrectedRegressor(**setting).fit(*sample(20, 2))
