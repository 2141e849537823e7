import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadfit import lipschitz_projection
from steadfit.papers.zhao_wan.lipschitz import slope_limited_fit

SHAPES = [(1,), (2,), (23,), (1, 9), (5, 6), (2, 9), (3, 4, 3), (3, 1, 4), (2, 2, 2, 3)]


def draw(rng, shape, ties):
    """Values and weights. Small whole numbers tie often, and leave some nodes without weight."""
    if ties:
        values, weights = rng.integers(-4, 5, shape).astype(float), rng.integers(0, 3, shape).astype(float)
    else:
        values, weights = rng.normal(size=shape) + 9 * (rng.random(shape) < 0.2), rng.exponential(size=shape)
    weights.flat[0] = 1
    return values, weights


def assert_feasible(g, steps):
    for axis, step in enumerate(steps):
        assert (np.abs(np.diff(np.moveaxis(g, axis, -1))) <= step + 1e-11).all()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("ties", [False, True])
def test_projection_agrees_with_a_linear_program(shape, ties):
    rng = np.random.default_rng(len(shape))
    for trial in range(6):
        values, weights = draw(rng, shape, ties)
        weights = weights if trial % 2 else np.ones(shape)
        limits = rng.integers(0, 4, len(shape)) if ties else rng.exponential(0.5, len(shape))
        problem = values[..., None], weights[..., None], [np.full(n - 1, s) for n, s in zip(shape, limits, strict=True)]
        g = lipschitz_projection(values, limits, weights)
        assert_feasible(g, limits)
        assert (weights * np.abs(g - values)).sum() == pytest.approx(naive.slope_limited_cost(*problem), abs=1e-8)
        assert_allclose(g, naive.slope_limited_midpoint(*problem), atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("ties", [False, True])
def test_several_values_per_node_and_uneven_steps(shape, ties):
    rng = np.random.default_rng(1)
    for k in (2, 3, 5):
        values, weights = draw(rng, (*shape, k), ties)
        weights[rng.random(shape) < 0.2] = 0
        weights.flat[0] = 1
        steps = [rng.integers(0, 3, n - 1) if ties else rng.exponential(0.3, n - 1) for n in shape]
        g = slope_limited_fit(np.where(weights > 0, values, np.nan), weights, steps)
        assert_feasible(g, steps)
        cost = (weights * np.abs(g[..., None] - values)).sum()
        assert cost == pytest.approx(naive.slope_limited_cost(values, weights, steps), abs=1e-8)
        assert_allclose(g, naive.slope_limited_midpoint(values, weights, steps), atol=1e-6)


@pytest.mark.parametrize("shape", [(200,), (17, 20), (6, 7, 5)], ids=str)
@pytest.mark.parametrize("ties", [False, True])
def test_feasible_idempotent_symmetric_monotone_and_never_worse(shape, ties):
    rng = np.random.default_rng(2)
    for _ in range(25):
        values, weights = draw(rng, shape, ties)
        limits = rng.integers(0, 4, len(shape)) if ties else rng.exponential(0.5, len(shape))
        g = lipschitz_projection(values, limits, weights)
        assert_feasible(g, limits)
        assert_allclose(lipschitz_projection(g, limits, weights + 1), g, atol=1e-11)
        assert_allclose(lipschitz_projection(-values, limits, weights), -g, atol=1e-11)
        assert_allclose(lipschitz_projection(np.flip(values), limits, np.flip(weights)), np.flip(g), atol=1e-11)
        assert_allclose(lipschitz_projection(values.T, limits[::-1], weights.T), g.T, atol=1e-11)
        raised = values + rng.integers(0, 9, shape) * (rng.random(shape) < 0.3)
        assert (lipschitz_projection(raised, limits, weights) >= g - 1e-11).all()
        truth = lipschitz_projection(rng.normal(size=shape), limits)
        error = lipschitz_projection(truth + values, limits, weights + 1) - truth
        assert np.abs(error).max() <= np.abs(values).max() + 1e-11


def test_ties_go_to_the_midpoint():
    assert_array_equal(lipschitz_projection([0, 0, 5, 5, 0, 0, 0], 1), [0, 0.5, 1.5, 1.5, 0.5, 0, 0])


@pytest.mark.parametrize("shape", [(60,), (8, 9)], ids=str)
def test_units_offsets_and_rounded_weights_change_nothing(shape):
    values, weights = draw(np.random.default_rng(3), shape, ties=True)
    weights = weights + (values > 0)
    g = lipschitz_projection(values, 1, weights)
    for unit in (1e-200, 1e-12, 0.1, 1e12, 1e200):
        assert_allclose(lipschitz_projection(values * unit, unit, weights * unit) / unit, g, atol=1e-11)
    assert_allclose(lipschitz_projection(values + 1e9, 1, weights) - 1e9, g, atol=1e-6)


@pytest.mark.parametrize("shape", [(60,), (8, 9)], ids=str)
@pytest.mark.parametrize("far", [1e12, 1e300])
def test_far_values_cost_no_precision(shape, far):
    rng = np.random.default_rng(4)
    values, signs = rng.normal(size=shape), rng.choice([-1, 0, 0, 0, 0, 0, 1], shape)
    near = lipschitz_projection(values + 100 * signs, 0.1)
    assert_allclose(lipschitz_projection(values + far * signs, 0.1), near, atol=1e-12)


def test_an_axis_without_a_limit_parts_the_problem():
    values = np.random.default_rng(5).normal(size=(4, 9))
    values[0, 0] = 1e300
    assert_allclose(lipschitz_projection(values, [np.inf, 0.2]), [lipschitz_projection(row, 0.2) for row in values])
    assert_array_equal(lipschitz_projection(values, np.inf), values)


def test_the_input_is_left_alone():
    values = np.zeros(3)
    values.flags.writeable = False
    assert not np.shares_memory(lipschitz_projection(values, 1), values)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (([], 1), "values"),
        ((3.0, 1), "values"),
        (([1, np.nan], 1), "values"),
        ((["a"], 1), "values"),
        (([1, 2], -1), "max_step"),
        (([1, 2], np.nan), "max_step"),
        (([1, 2], [1, 1]), "max_step"),
        (([1, 2], 1, [1]), "weights"),
        (([1, 2], 1, [1, -1]), "weights"),
        (([1, 2], 1, [0, 0]), "weights"),
    ],
)
def test_bad_input_is_named(arguments, name):
    with pytest.raises(ValueError, match=name):
        lipschitz_projection(*arguments)
