"""The passes over all rows, and the lookups that they rest on, against their slow versions."""

import itertools
from dataclasses import replace

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_surfaces import jumpy_term

from steadfit import SteadyRegressor
from steadfit.core.robust.labels import Labels
from steadfit.core.robust.mixture import JUNK_EDGES, REASONS, Mixture, junk_slot
from steadfit.core.robust.noise import Factor, Noise
from steadfit.core.robust.regions import Grid
from steadfit.core.robust.rule import Rule, is_among
from steadfit.core.robust.shapes import normal_shape
from steadfit.core.stream import line, line_loops, passes
from steadfit.core.stream.sources import CHUNK_VALUES, Batch
from steadfit.core.surface import Surface, are_edges, locate

ROWS = passes.WORTH_A_TABLE + 1000


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 999), st.integers(1, 300), st.sampled_from([0.0, 1.0, 6.0]), st.sampled_from([0, 1, 500]))
def test_a_value_is_located_as_a_search_would(seed, cells, unevenness, rows):
    rng = np.random.default_rng(seed)
    edges = np.cumsum(np.sort(np.exp(unevenness * rng.normal(size=cells + 1))))
    near = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, 0), [-np.inf, np.inf, np.nan]])
    x = rng.choice(np.concatenate([near, rng.uniform(edges[0], edges[-1], 300)]), rows)
    inside = np.fmin(np.fmax(x, edges[0]), edges[-1])
    wanted = np.searchsorted(edges[1:], inside)
    for order in "CF":
        (cell,), (place,) = locate(np.array(np.column_stack([-x, x]), order=order), (1,), (edges,))
        assert np.array_equal(cell, wanted)
        assert place == pytest.approx((inside - edges[wanted]) / np.diff(edges)[wanted])


@pytest.mark.parametrize("edges", [[], [1], [[0, 1], [2, 3]], [0, 0, 1], [0, np.nan, 1], [0, np.inf], [-1e308, 1e308]])
def test_edges_that_would_mislead_a_kernel_are_refused(edges):
    assert not are_edges(np.array(edges, float))


@pytest.mark.parametrize(("inputs", "degree"), list(itertools.product([1, 2, 3], [2, 3])))
def test_a_terms_values_depend_on_no_other_row_and_no_order_of_its_powers(inputs, degree):
    rng = np.random.default_rng(inputs)
    term, X = jumpy_term(rng, tuple(range(inputs)), 3, degree), rng.random((70, inputs))
    values = term.values(X)
    assert values == pytest.approx([naive.term_value(term, x) for x in X], abs=1e-10)
    assert values.tolist() == [term.values(x[None])[0] for x in X]
    assert replace(term, powers=term.powers[::-1], coef=term.coef[:, ::-1]).values(X) == pytest.approx(values)


def test_a_rows_bin_of_junk_is_the_one_between_whose_edges_it_lies():
    sizes = np.concatenate([JUNK_EDGES, np.nextafter(JUNK_EDGES[1:], 0), np.geomspace(1e-300, 1e300, 61)])
    for residual in (*sizes, *-sizes):
        wanted = np.searchsorted(JUNK_EDGES, abs(residual), "right") - 1 + len(JUNK_EDGES) * (residual > 0)
        assert junk_slot.py_func(residual, 1.0) == wanted


@pytest.mark.parametrize("count", [0, 1, 2, 7, 40])
def test_the_rule_bars_stuck_values_far_rows_empty_rows_and_bad_groups(count):
    rng = np.random.default_rng(count)
    X = rng.random((600, 2))
    model = SteadyRegressor().fit(X, X.sum(axis=1) + rng.normal(0, 0.1, 600))
    y, groups = np.round(rng.normal(1, 1, 600), 1), rng.integers(0, 20, 600).astype(np.uint64)
    X = np.where(rng.random(X.shape) < 0.3, rng.choice([np.nan, np.nan, -99, 99], X.shape), X)
    values = rng.permutation(np.arange(-30, 50)) / 10
    stuck, repeats = np.sort(values[:count]), np.sort(values[count : 2 * count])
    everywhere = np.full(2, -np.inf), np.full(2, np.inf)
    free = replace(model.judge_, reach=everywhere).verdicts(model.surface_, X, y)
    rule = replace(model.judge_, stuck=stuck, honest_repeats=repeats, bad_groups=np.array([3], np.uint64))
    found = rule.verdicts(model.surface_, X, y, groups)
    barred = [groups == 3, np.isnan(X).all(axis=1), (np.abs(X) > 9).any(axis=1), np.isin(y, stuck)]
    cases = [*barred, np.isin(y, repeats) & (free.reason > 0)]
    wanted = np.select(cases, ["group", "missing", "far_input", "stuck", "stuck"], REASONS[free.reason])
    assert np.array_equal(REASONS[found.reason], wanted)
    assert np.array_equal(found.trust, free.trust * ~np.any(barred, axis=0))
    assert np.array_equal(is_among(y, stuck), barred[-1])


@pytest.mark.parametrize("extra", ["inverse variances", "zero weights", "groups", "second curve", "holes", "jump"])
def test_the_table_for_one_input_adds_and_counts_as_the_rule_does(monkeypatch, extra):
    rng = np.random.default_rng(0)
    x, weight, groups = rng.random(ROWS) ** 2, None, None
    y, noise = np.sin(6 * x), rng.normal(0, 0.1, ROWS) + (rng.random(ROWS) < 0.05) * rng.uniform(-9, 9, ROWS)
    if extra == "inverse variances":
        weight = rng.choice([0, 0.2, 1, 9], ROWS)
        noise /= np.sqrt(np.where(weight, weight, 1))
    elif extra == "zero weights":
        weight = rng.integers(0, 3, ROWS)
    elif extra == "groups":
        groups = np.maximum(rng.integers(-15, 30, ROWS), 0)
        y += 2 * (groups == 7)
    elif extra == "holes":
        x[::50] = np.nan
    else:
        y += 2 * (x > 0.4 if extra == "jump" else rng.random(ROWS) < 0.25)
    runs = []
    monkeypatch.setattr(line_loops, "count", lambda *given, run=line_loops.count: runs.append(run(*given)))
    quick = SteadyRegressor().fit(x[:, None], y + noise, weight, groups)
    assert runs
    monkeypatch.setattr(line, "suits", lambda *_: False)
    slow, at = SteadyRegressor().fit(x[:, None], y + noise, weight, groups), np.linspace(0, 1, 200)[:, None]
    assert quick.predict(at) == pytest.approx(slow.predict(at), abs=1e-7)
    assert (quick.n_rows_, quick.n_flagged_) == (slow.n_rows_, slow.n_flagged_)
    assert np.array_equal(quick.inlier_mask_, slow.inlier_mask_)
    assert np.array_equal(quick.cell_support_, slow.cell_support_)


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-0.5, 0.8)])
@pytest.mark.parametrize("floors", [[], [[0.0, 0.25, 1.0]]], ids=["no floor", "floor"])
@pytest.mark.parametrize("noise", [0.003, 0.3])
def test_no_row_in_a_band_would_have_been_flagged(bounds, floors, noise):
    """Junk is so likely that each row is flagged unless it is within `never_flagged`, and the cells are coarse."""
    rng = np.random.default_rng(0)
    term, nodes = jumpy_term(rng, (0,), 6), np.linspace(0, 1, 4)
    surface = Surface(0.0, (term,), np.zeros(1), np.ones(1), bounds=bounds)
    junk, shares = np.full(2 * len(JUNK_EDGES), 1e3), np.array([[0.5, 0.5]])
    mixture = Mixture(normal_shape(), junk, np.empty((0, 5)), np.reshape(floors, (-1, 3)), shares, noise, 0)
    scales, none = Noise(noise, (Factor(0, nodes, rng.uniform(0.3, 3, 4)),), noise / 2), np.empty(0)
    rule = Rule(Labels(0.0, 1.0, 0.0, 0.0), scales, mixture, Grid((), ()), (np.zeros(1), np.ones(1)), none, none)
    X, grid = rng.random((ROWS, 1)), Grid((0,), (np.linspace(0, 1, 20),))
    y = surface.values(X) + rng.normal(0, 3 * noise, ROWS)
    counter, trusted = passes.Counter(surface, rule, grid, True), rule.verdicts(surface, X, y).reason == 0
    counts = counter(Batch(X, y))
    assert (counter._line.bands[:, line_loops.HALF_WIDTH] > 0).any()
    assert np.array_equal(counts.masks[0], trusted)
    assert np.array_equal(counts.cells[:, 0], np.bincount(grid.cells(X), trusted))


@pytest.mark.parametrize("rows", [0, 1, CHUNK_VALUES // 8, CHUNK_VALUES // 8 + 1, 150_001])
def test_chunks_are_even_and_hold_each_row_once(rows):
    chunks = [chunk.y for chunk in Batch(np.zeros((rows, 8)), np.arange(rows)).chunks()]
    assert np.array_equal(np.concatenate([[], *chunks]), np.arange(rows))
    assert all(0.99 * len(chunks[0]) <= len(chunk) <= CHUNK_VALUES // 8 for chunk in chunks)
