import naive
import numpy as np
import pytest
from made_up_rows import cosine
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import HuberKernelRegressor

KERNELS = ["tent", "rectangular", "epanechnikov"]


@parametrize_with_checks([HuberKernelRegressor()])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("inputs", [1, 2, 3, 5])
@pytest.mark.parametrize("ties", [False, True])
def test_agrees_with_bisection(kernel, inputs, ties):
    """Whole numbers put rows on the edge of windows, and give intervals of minimisers. Some windows are empty."""
    rng = np.random.default_rng(inputs)
    for threshold in (1e-3, 0.5, 3.0, 1e6, np.inf):
        X, y, queries = 4 * rng.random((70, inputs)), 3 * rng.standard_t(1, 70), rng.uniform(-2, 6, (10, inputs))
        bandwidth = rng.uniform(0.2, 2, inputs)
        if ties:
            X, y, queries, bandwidth = np.round(X), np.round(y), np.round(queries), np.ceil(bandwidth)
        model = HuberKernelRegressor(bandwidth=bandwidth, threshold=threshold, bound=6, kernel=kernel).fit(X, y)
        expected = naive.huber_predictions(X, y, queries, bandwidth, threshold, kernel, bound=6)
        assert_allclose(model.predict(queries), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("ties", [False, True])
def test_large_windows_along_one_input_agree_with_bisection(kernel, ties):
    """Cells settle most of these. They leave those at the jump, those past the data, and the extreme thresholds."""
    rng = np.random.default_rng(0)
    X, queries = 40 * rng.random((5000, 1)), rng.uniform(-10, 50, (25, 1))
    y = np.sin(X[:, 0] / 9) + 20 * (X[:, 0] > 30) + rng.standard_t(1, 5000)
    X, y, queries = (values.round() if ties else values for values in (X, y, queries))
    for threshold in (1e-3, 1.0, 1e6, np.inf):
        model = HuberKernelRegressor(bandwidth=8, threshold=threshold, bound=99, kernel=kernel).fit(X, y)
        expected = naive.huber_predictions(X, y, queries, np.array([8.0]), threshold, kernel, bound=99)
        assert_allclose(together := model.predict(queries), expected, rtol=0, atol=1e-8)
        assert_array_equal(model.predict(np.r_[queries, queries + 0.01, queries - 0.01])[:25], together)
        assert threshold != 1 or np.isfinite(model.huber_fit_._along_line(queries[:, 0])).sum() >= (3 if ties else 8)


def test_an_interval_of_minimisers_gives_its_midpoint():
    model = HuberKernelRegressor(bandwidth=1, threshold=1)
    assert model.fit([[0]] * 4, [-5, 0, 10, 100]).predict([[0]]) == 5
    assert model.fit([[0]] * 2, [0, 1e300]).predict([[0]]) == 5e299


def test_lemma_2():
    rng, checked = np.random.default_rng(0), 0
    for kernel, ratio in [("tent", 2), ("rectangular", 1)] * 10:
        X, y = cosine(400, seed=rng.integers(2**32))
        bad, threshold, queries = rng.random(400) < 0.06, rng.uniform(3, 8), rng.random((20, 1))
        attacked = np.where(bad, rng.choice([-1e6, 1e6, 3]), y)
        model = HuberKernelRegressor(bandwidth=0.05, threshold=threshold, kernel=kernel)
        moved = np.abs(model.fit(X, attacked).predict(queries) - model.fit(X, y).predict(queries))
        inside = np.abs(X.T - queries) <= 0.05
        r = ratio * (inside & bad).sum(axis=1) / (inside & ~bad).sum(axis=1)
        z = 2 * 5 * 0.05 + np.ptp(y - np.cos(5 * X[:, 0]))
        applies = r <= (threshold - z) / (threshold + z)
        assert (moved <= (threshold + z) * r + 1e-12)[applies].all()
        checked += applies.sum()
    assert checked > 200


@pytest.mark.parametrize("far", [1e12, 1e300, 1.7e308])
def test_far_labels_and_inputs_cost_no_precision(far):
    X, y = cosine(300)
    signs = np.random.default_rng(1).choice([-1, 1, *[0] * 10], 300)
    model = HuberKernelRegressor(bandwidth=0.1, threshold=0.3)
    near = model.fit(X, y + 100 * signs).predict(X)
    model.fit(np.r_[X, [[far]]], np.r_[y + far * signs, 0])
    assert_allclose(model.predict(X), near, atol=1e-11)
    assert np.isfinite(model.predict([[-far], [far / 2], [far]])).all()


def test_a_prediction_depends_on_neither_threads_nor_other_queries():
    X, y = cosine(1000, inputs=2)
    model = HuberKernelRegressor(bandwidth=0.03, threshold=0.2).fit(X[:300], y[:300])
    together = model.predict(X)
    assert_array_equal(model.set_params(n_jobs=1).predict(X[::-1]), together[::-1])
    assert_array_equal(model.predict(X[700:701]), together[700:701])


@pytest.mark.parametrize(("rows", "inputs", "lattice"), [(500, 1, False), (500, 2, True), (6000, 1, False)])
def test_auto_ignores_order_units_and_offsets(rows, inputs, lattice):
    X, y = cosine(rows, inputs=inputs)
    X = np.round(X, 1) if lattice else X
    expected = HuberKernelRegressor().fit(X, y).predict(X[:50])
    order, units = np.random.default_rng(2).permutation(rows), np.array([1e4, 1e-3])[:inputs]
    moved = HuberKernelRegressor().fit((X[order] + 3) * units, 1e-9 * (y[order] - 70))
    assert_allclose(moved.predict((X[:50] + 3) * units) * 1e9 + 70, expected, atol=1e-7)


@pytest.mark.parametrize("attack", ["scattered", "block", "near block", "garbage block"])
def test_bad_rows_do_not_steer_auto(attack):
    X, y = cosine(3000)
    clean, block = HuberKernelRegressor(bound="auto").fit(X, y), np.abs(X[:, 0] - 0.6) < 0.04
    y = {
        "scattered": np.where(np.arange(3000) < 300, 1e300, y),
        "block": np.where(block, 1e6, y),
        "near block": y + 2 * block,
        "garbage block": np.where(block, np.random.default_rng(3).uniform(-100, 100, 3000), y),
    }[attack]
    model = HuberKernelRegressor(bound="auto").fit(X, y)
    assert model.threshold_ == pytest.approx(clean.threshold_, rel=0.1)
    assert model.bound_ == pytest.approx(clean.bound_, rel=0.2)
    assert 0.49 < model.bandwidth_[0] / clean.bandwidth_[0] < 2.01


@pytest.mark.parametrize("truth", [lambda x: np.sin(30 * x), lambda x: 2 * x, lambda x: np.tanh(20 * x - 10)])
def test_auto_is_near_the_best_bandwidth_in_hindsight(truth):
    rng = np.random.default_rng(4)
    X, grid = rng.random((2000, 1)), np.linspace(0, 1, 200)[:, None]
    y = truth(X[:, 0]) + 0.2 * rng.normal(size=2000)

    def error(bandwidth):
        model = HuberKernelRegressor(bandwidth=bandwidth, threshold=0.3).fit(X, y)
        return np.linalg.norm(model.predict(grid) - truth(grid[:, 0]))

    assert error("auto") < 1.5 * min(map(error, np.geomspace(0.003, 0.3, 15)))


def test_awkward_data():
    X, y = cosine(300)
    spiked = np.where(np.arange(300) % 30 == 0, 1e3, 7.0)
    assert_allclose(HuberKernelRegressor().fit(X, spiked).predict(X), 7, rtol=1e-6)
    levels = np.round(2 * X)
    assert_allclose(HuberKernelRegressor().fit(levels, 5.0 * (levels[:, 0] == 1)).predict([[0], [1], [2]]), [0, 5, 0])
    padded = np.c_[np.ones(300), X]
    assert_allclose(HuberKernelRegressor().fit(padded, y).predict(padded), HuberKernelRegressor().fit(X, y).predict(X))


@pytest.mark.parametrize(
    "setting",
    [
        {"bandwidth": 0},
        {"bandwidth": [1, 1]},
        {"bandwidth": "wide"},
        {"threshold": -1},
        {"threshold": np.nan},
        {"bound": -1},
        {"kernel": "gaussian"},
        {"domain": (1, 0)},
        {"n_jobs": 0},
        {"random_state": -1},
    ],
    ids=str,
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        HuberKernelRegressor(**setting).fit(*cosine(20))
