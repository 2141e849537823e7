"""The compiled steps of the default fit's search against their slow versions."""

import naive
import numpy as np
import pytest
from made_up_surfaces import uneven_edges

from steadfit.core.robust.proposals import two_lines
from steadfit.core.robust.refine import misfit, noise_scale, secondary_curves, shares
from steadfit.core.robust.start.neighbour_graph import neighbour_graph
from steadfit.core.robust.start.neighbours import neighbours
from steadfit.core.robust.start.segments import JOINED, segments_of
from steadfit.core.spline.stiffness import flexible_start
from steadfit.core.spline.tensor import Axis, Tensor


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def rows_with_a_block(rng, rows, inputs):
    X = rng.random((rows, inputs))
    X = X[X[:, 0].argsort()]
    y = 30 * np.maximum(X[:, 0] - 0.7, 0) + 2 * (np.abs(X[:, 0] - 0.3) < 0.1) + rng.normal(0, 0.03, rows)
    return X, np.where(rng.random(rows) < 0.1, rng.uniform(-3, 9, rows), y)


@pytest.mark.parametrize(("rows", "inputs"), [(7, 1), (40, 1), (420, 1), (200, 2), (140, 3)])
def test_links(rng, rows, inputs):
    X, y = rows_with_a_block(rng, rows, inputs)
    near = neighbours(X)
    for ours, slow in zip(neighbour_graph(X, y, near, 1e-3), naive.links(X, y, near, 1e-3), strict=True):
        assert ours == pytest.approx(slow)


@pytest.mark.parametrize(("rows", "inputs"), [(30, 1), (420, 1), (300, 2)])
def test_segments_merge_as_they_would_one_boundary_at_a_time(rng, rows, inputs):
    chosen = segments_of(*rows_with_a_block(rng, rows, inputs), 1e-3).representatives
    slow = naive.merged(chosen.near, chosen.graph.touch, chosen.graph.alike, JOINED[inputs > 1])
    assert ((chosen.segment[:, None] == chosen.segment) == (slow[:, None] == slow)).all()
    assert set(chosen.segment) == set(range(len(set(slow))))


@pytest.mark.parametrize("nodes", [2, 17, noise_scale.MAX_SCALE_NODES + 1])
def test_the_noise_along_a_grid(rng, nodes):
    node, weight = np.append(np.arange(nodes), rng.integers(0, nodes, 900 - nodes)), rng.random(900)
    squares = rng.normal(0, 1 + 3 * node / nodes) ** 2
    gain, factors = noise_scale._table(
        (np.arange(nodes), node, node, node), squares, np.full(900, 2.0), weight, 3.0, False
    )
    assert np.append(factors, gain) == pytest.approx(
        naive.local_scales(node, squares / 4, weight, noise_scale.SCALE_BANDWIDTHS)
    )


@pytest.mark.parametrize("shape", [(40,), (6, 7)], ids=str)
def test_the_mixtures_shares(rng, shape):
    cell, weight = rng.integers(0, np.prod(shape), 900), rng.random(900)
    belongs = rng.dirichlet([2, 0.2, 0.1], 900).T.copy()
    belongs[:, cell < 5] = belongs[::-1, cell < 5]
    belongs *= rng.random(900) > 0.1
    rows = rng.normal(size=900), np.zeros(900), np.ones(900), weight, cell
    found = shares.learn_mixture(rows, belongs, 1.0, 0, np.prod(shape), np.array(shape))[0]
    assert found == pytest.approx(naive.shares(cell, weight, belongs, shape, shares.RADII[len(shape) - 1]))


@pytest.mark.parametrize("flat", [False, True])
def test_a_secondary_curve_is_a_weighted_regression(rng, flat):
    fitted, scale, belongs, weight = rng.normal(size=200), rng.uniform(0.1, 0.2, 200), *rng.uniform(0.1, 1, (2, 200))
    y = 3 + (not flat) * 0.5 * fitted + rng.normal(0, scale)
    found = secondary_curves.fit_secondary_curve(y, fitted, scale, belongs * weight, flat)
    assert found == pytest.approx(naive.sheet(y, fitted, scale, belongs * weight, flat))


@pytest.mark.parametrize("follows", [0, 1])
def test_a_turn_of_two_lines(rng, follows):
    fitted, noise, rest = np.sort(rng.normal(size=90)), rng.uniform(0.1, 0.2, 90), rng.uniform(0.01, 0.1, 90)
    y = np.where(rng.random(90) < 0.3, 0.5 * fitted + 0.3, fitted) + rng.normal(0, noise)
    lines, factors = np.array([[[0, 1, 0.8, 1, follows], [0.2, 0.6, 0.2, 0.8, follows]]]), np.array([[1.0, 1.2]])
    slow = naive.two_lines_turn(y, fitted, noise, rest, 1 * (np.arange(90) >= 40), lines[0], factors[0])
    rows = np.array([fitted / noise, y / noise, 1 / noise, rest * noise])
    two_lines.improved(rows, np.array([0, 40, 90]), lines, factors, 1)
    assert np.append(lines, factors) == pytest.approx(np.append(*slow))


def test_a_step_of_the_stiffness(rng):
    tensor = Tensor((Axis(0, uneven_edges(rng, 12), np.empty(0)),))
    part, mass = flexible_start(tensor, 3, 1e4, 0.6, 500), rng.uniform(100, 900, tensor.size)
    coef, freedom = rng.normal(0, 0.05, tensor.size), rng.uniform(0.2, 0.9, tensor.size)
    part.observe(np.column_stack([mass, mass]))
    bending = part.weights() * part.rows[0].times(coef) ** 2
    slow = naive.stiffness_step(part.level[0] + part.field, bending, freedom, mass, tensor.axes[0].masses)
    part.update(coef, part.weights(), freedom, 0.0)
    assert part.level[0] + part.field == pytest.approx(slow)


def test_runs_of_like_residuals(rng):
    x, residual = np.sort(rng.integers(0, 900, 200)) / 1.0, rng.normal(size=200) + 3 * np.sin(np.arange(200) / 9)
    rows, found = np.flatnonzero(rng.random(200) < 0.8), np.zeros(200, bool)
    misfit.mark_runs(x, residual, rows, found)
    assert set(np.flatnonzero(found)) == set(rows[naive.in_runs(x[rows], residual[rows])])
