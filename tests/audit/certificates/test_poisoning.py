import naive
import numpy as np
import pytest
from made_up_rows import cosine
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.tree import ExtraTreeRegressor

from steadfit import HuberKernelRegressor as Huber
from steadfit import LipschitzCorrectedRegressor as Corrected
from steadfit import PartitionMedianRegressor as Partition
from steadfit.audit import poison, poisoning_range, rows_needed

FIXED = Huber(bandwidth=0.1, threshold=0.3)


def refit(model, X, queries):
    model = clone(model)
    return lambda labels: model.fit(X, labels).predict(queries)


def attacks(X, y, budget, rng, count):
    """Blocks, thinned blocks and scattered rows, moved a little or a lot, one way or both."""
    for _ in range(count):
        near = np.argsort(np.linalg.norm(X - rng.random(X.shape[1]), axis=1))
        rows = rng.permutation(near[: budget * rng.choice([1, 1, 2, 3, len(y)])])[:budget]
        signs = rng.choice([-1, 1], rng.choice([1, 1, 1, budget]))
        changed = y.copy()
        changed[rows] += signs * rng.choice([0.5, 3, 1e3, 1e9, 1e300])
        yield changed


@pytest.mark.parametrize("kernel", ["tent", "rectangular", "epanechnikov"])
@pytest.mark.parametrize("ties", [False, True])
def test_the_huber_range_equals_brute_force(kernel, ties):
    rng = np.random.default_rng(1)
    for trial in range(9):
        inputs, budget, threshold = 1 + trial % 2, 1 + trial % 3, rng.choice([0.05, 0.5, 5])
        X, y, queries = 2 * rng.random((8, inputs)), 2 * rng.normal(size=8), rng.uniform(-1, 3, (15, inputs))
        if ties:
            X, y, queries = np.round(X), np.round(y), np.round(2 * queries) / 2
        model = Huber(bandwidth=2, threshold=threshold, bound=50, kernel=kernel)
        least, most = naive.range_over_subsets(refit(model, X, queries), y, budget, 1e4)
        low, high = poisoning_range(model.fit(X, y), queries, budget)
        assert_allclose([low, high], [least, most], rtol=0, atol=1e-8)
        assert ((low <= least) & (most <= high)).all()


@pytest.mark.parametrize("parts", [4, 5])
def test_the_partition_range_equals_brute_force(parts):
    X, y = cosine(10)
    model = Partition(estimator=DummyRegressor(), parts=parts)
    expected = naive.range_over_subsets(refit(model, X, X[:1]), y, (parts - 1) // 2, 1e4)
    assert_array_equal(poisoning_range(model.fit(X, y), X[:1], (parts - 1) // 2), expected)
    assert_array_equal(poisoning_range(model, X[:1], (parts + 1) // 2), [[-np.inf], [np.inf]])


@pytest.mark.parametrize("inputs", [1, 2])
def test_the_corrected_range_holds_over_all_subsets(inputs):
    rng, finite = np.random.default_rng(2), 0
    for trial in range(6):
        (X, y), queries, budget = cosine(12, inputs, trial), rng.uniform(-0.1, 1.1, (30, inputs)), 1 + trial % 2
        inner = Huber(bandwidth=rng.uniform(0.05, 0.2) * inputs, threshold=rng.choice([0.1, 1]))
        model = Corrected(estimator=inner, lipschitz=rng.choice([0, 1, 5]), grid_size=25 if inputs == 1 else 6)
        least, most = naive.range_over_subsets(refit(model, X, queries), y, budget, 1e4)
        low, high = poisoning_range(model.fit(X, y), queries, budget)
        assert ((low <= least) & (most <= high)).all()
        finite += np.isfinite(high - low).all()
    assert finite >= 3


@pytest.mark.parametrize(
    ("model", "inputs", "budget"),
    [
        (FIXED, 1, 12),
        (Huber(bandwidth=0.3, threshold=0.3, kernel="rectangular"), 2, 12),
        (Corrected(estimator=FIXED, lipschitz=6), 1, 8),
        (Corrected(estimator=Huber(bandwidth=0.02, threshold=0.3), lipschitz=6), 1, 25),
        (Corrected(estimator=Huber(bandwidth=0.02, threshold=0.3, bound=0.8), lipschitz=2), 1, 25),
        (Corrected(estimator=Huber(bandwidth=0.1, threshold=0.3), lipschitz=[6, 1], grid_size=16), 2, 10),
        (Corrected(estimator=FIXED, lipschitz=np.inf), 1, 8),
        (Corrected(estimator=Partition(estimator=LinearRegression(), parts=5), lipschitz=1, grid_size=9), 1, 2),
        (Partition(parts=3), 1, 1),  # these three tune or draw again in every refit
        (Partition(estimator=Corrected(), parts=3), 1, 1),
        (Partition(estimator=ExtraTreeRegressor(), parts=6), 2, 2),
    ],
)
def test_no_attack_leaves_the_range(model, inputs, budget):
    (X, y), rng = cosine(400, inputs), np.random.default_rng(3)
    y[:8] = 5  # the given labels need not be clean
    queries = rng.uniform(-0.05, 1.05, (100, inputs))
    low, high = poisoning_range(clone(model).fit(X, y), queries, budget)
    assert np.isfinite(high - low).mean() > 0.7
    searched = poison(X, y, budget, "worst", model, at=queries[:1], refits=4).y
    for values in map(refit(model, X, queries), [y, searched, *attacks(X, y, budget, rng, 15)]):
        assert ((low <= values) & (values <= high)).all()


def test_the_corrected_range_is_useful_where_a_window_can_be_owned():
    (X, y), queries = cosine(5000), np.linspace(0, 1, 101)[:, None]
    huber = Huber(bandwidth=0.015, threshold=0.3, bound=10)
    initial, corrected = (
        np.ptp(poisoning_range(model.fit(X, y), queries, 150), axis=0)
        for model in (huber, Corrected(estimator=huber, lipschitz=6))
    )
    assert_array_equal(initial, 20)
    assert (corrected < initial / 3).all()


@pytest.mark.parametrize(
    "model",
    [FIXED, Corrected(estimator=FIXED, lipschitz=6, grid_size=40), Partition(estimator=FIXED, parts=7)],
    ids=["huber", "corrected", "partition"],
)
def test_rows_needed_inverts_the_range(model):
    (X, y), queries = cosine(150), np.linspace(0, 1, 7)[:, None]
    model, amounts = clone(model).fit(X, y), np.geomspace(0.02, 2, 7)
    low, high = np.moveaxis([poisoning_range(model, queries, budget) for budget in range(40)], 1, 0)
    now = model.predict(queries)
    assert_allclose([low[0], high[0]], [now, now], atol=1e-9)
    up, down = (high >= now + amounts).argmax(axis=0), (low <= now - amounts).argmax(axis=0)
    assert_array_equal(rows_needed(model, queries, amounts, direction="up"), up)
    assert_array_equal(rows_needed(model, queries, amounts, direction="down"), down)
    assert_array_equal(rows_needed(model, queries, amounts), np.minimum(up, down))


def test_a_mean_falls_to_one_row_and_a_bound_to_none():
    X, y = cosine(50)
    model = Huber(bandwidth=0.2, threshold=np.inf).fit(X, y)
    assert_array_equal(poisoning_range(model, [[0.5]], 1), [[-np.inf], [np.inf]])
    assert rows_needed(model, [[0.5]], 1e9) == 1
    assert rows_needed(model.set_params(bound=2).fit(X, y), [[0.5]], 5) == np.inf


def test_an_uncorrected_fit_has_the_range_of_its_estimator():
    (X, y), inner = cosine(100, 4), Huber(bandwidth=0.8, threshold=0.3)
    with pytest.warns(UserWarning, match="uncorrected"):
        model = Corrected(estimator=inner).fit(X, y)
    assert_array_equal(poisoning_range(model, X, 2), poisoning_range(inner.fit(X, y), X, 2))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Huber(threshold=1), "bandwidth"),
        (Huber(bandwidth=1), "threshold"),
        (Huber(bandwidth=1, threshold=1, bound="auto"), "bound"),
        (Corrected(estimator=FIXED), "lipschitz"),
        (Corrected(lipschitz=1), "bandwidth and threshold"),
        (Corrected(estimator=LinearRegression(), lipschitz=1), "LinearRegression"),
        (LinearRegression(), "LinearRegression"),
    ],
)
@pytest.mark.parametrize("certify", [poisoning_range, rows_needed])
def test_what_cannot_be_proved_is_refused(model, cause, certify):
    X, y = cosine(30)
    with pytest.raises(ValueError, match=f"{cause}.*PartitionMedianRegressor"):
        certify(model.fit(X, y), X, 1)


def test_settings_changed_after_the_fit_do_not_earn_a_certificate():
    X, y = cosine(30)
    with pytest.raises(ValueError, match="'auto'"):
        poisoning_range(Huber().fit(X, y).set_params(bandwidth=1, threshold=1), X, 1)


def test_bad_input_is_named():
    X, y = cosine(30)
    with pytest.raises(NotFittedError):
        poisoning_range(clone(FIXED), X, 1)
    model = clone(FIXED).fit(X, y)
    for budget in (-1, 0.02, np.nan, np.inf, True, "2%"):
        with pytest.raises(ValueError, match="budget"):
            poisoning_range(model, X, budget)
    for amount in (0, -1, np.nan, [1, 2]):
        with pytest.raises(ValueError, match="amount"):
            rows_needed(model, X, amount)
    with pytest.raises(ValueError, match="direction"):
        rows_needed(model, X, 1, direction="left")


def test_the_range_holds_with_ties_odd_units_and_extreme_settings():
    rng = np.random.default_rng(4)
    for trial in range(40):
        inputs, rows, unit = 1 + trial % 3, rng.integers(10, 80), rng.choice([1e-12, 1, 1e12])
        X, y, queries = rng.random((rows, inputs)) ** 2, rng.standard_t(2, rows), rng.uniform(-0.2, 1.2, (10, inputs))
        if trial % 2:
            X, y, queries = np.round(5 * X) / 5, np.round(y), np.round(queries, 1)
        y, budget = unit * (y + rng.choice([0, 1e9])), int(rng.integers(rows // 5))
        model = Huber(
            bandwidth=rng.choice([0.2, 0.6, np.inf]),
            threshold=unit * rng.choice([1e-9, 0.1, 1, 1e15]),
            kernel=rng.choice(["tent", "rectangular", "epanechnikov"]),
        )
        if trial % 4 < 2:
            model = Corrected(estimator=model, lipschitz=unit * rng.choice([0, 0.5, 5, 1e4], inputs), grid_size=5)
        low, high = poisoning_range(model.fit(X, y), queries, budget)
        for query, sign in zip(queries[:4], [1, -1, 1, -1], strict=True):
            changed = y.copy()
            changed[np.argsort(np.linalg.norm(X - query, axis=1))[:budget]] = sign * 1e280
            values = model.fit(X, changed).predict(queries)
            assert ((low <= values) & (values <= high)).all()
