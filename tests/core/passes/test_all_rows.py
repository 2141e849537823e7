"""The lookups that the passes over all rows rest on, against their slow versions."""

import itertools
from dataclasses import replace

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_surfaces import jumpy_term

from steadfit import SteadyRegressor
from steadfit.core.model.mixture import JUNK_EDGES, REASONS, junk_slot
from steadfit.core.model.rule import is_among
from steadfit.core.model.surface import are_edges, locate
from steadfit.core.passes.sources import CHUNK_VALUES, Batch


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


@pytest.mark.parametrize("rows", [0, 1, CHUNK_VALUES // 8, CHUNK_VALUES // 8 + 1, 150_001])
def test_chunks_are_even_and_hold_each_row_once(rows):
    chunks = [chunk.y for chunk in Batch(np.zeros((rows, 8)), np.arange(rows)).chunks()]
    assert np.array_equal(np.concatenate([[], *chunks]), np.arange(rows))
    assert all(0.99 * len(chunks[0]) <= len(chunk) <= CHUNK_VALUES // 8 for chunk in chunks)
