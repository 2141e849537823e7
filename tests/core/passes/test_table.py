"""The passes by table against the saved rule and a dense design matrix."""

import naive
import numpy as np
import pytest
from made_up_surfaces import jumpy_term

from steadfit import SteadyRegressor
from steadfit.core.model.grid import Grid
from steadfit.core.model.labels import Labels
from steadfit.core.model.mixture import JUNK_EDGES, Mixture
from steadfit.core.model.noise import FITTED, Factor, Noise
from steadfit.core.model.noise_shapes import normal_shape
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import Surface
from steadfit.core.passes import all_rows, fitting, sampling, sources
from steadfit.core.passes.sources import Batch, Batches

ROWS = 9000


def rows_of(kind):
    """The arguments of a fit, and its settings."""
    rng = np.random.default_rng(0)
    X, bad = rng.random((ROWS, 3)) ** [2, 1, 1], rng.random(ROWS) < 0.1
    x, z, w = X.T
    y = np.sin(2 * np.pi * x) + rng.normal(0, 0.1 + 0.1 * x) + bad * rng.uniform(-9, 9, ROWS)
    one, two, both = X[:, :1], X[:, :2], y + np.cos(2 * np.pi * z)
    weight, groups = rng.choice([0, 0.2, 1, 9], ROWS), np.maximum(rng.integers(-15, 30, ROWS), 0)
    time = np.arange(ROWS, dtype=float)
    return {
        "junk": ((one, y), {}),
        "block": ((one, y + 3 * (np.abs(x - 0.4) < 0.03)), {}),
        "jump": ((one, y + 2 * (x > 0.4)), {}),
        "stuck": ((one, np.where(w < 0.1, 0.25, y)), {}),
        "rounded": ((one, np.round(4 * y) / 4), {}),
        "floor": ((one, np.maximum(y, -0.5)), {}),
        "second curve": ((one, y + 2 * (w < 0.25)), {}),
        "far": ((one + 1e6 * (time < 9)[:, None], y), {}),
        "empty rows": ((np.where(w < 0.02, np.nan, x)[:, None], y), {}),
        "constant": ((0 * one, y), {}),
        "weights": ((one, y, weight), {}),
        "inverse variances": ((one, x + rng.normal(0, 0.1 / np.sqrt(weight + 0.01)), weight), {}),
        "groups": ((one, y + 2 * (groups == 7), None, groups), {}),
        "bounds": ((one, y), {"bounds": (-0.8, 0.8)}),
        "period": ((one + rng.integers(0, 3, (ROWS, 1)), y), {"period": 1}),
        "one side": ((one, y), {"outliers": "above"}),
        "linear": ((one, y), {"extrapolate": "linear"}),
        "season": ((time[:, None], np.sin(time * np.pi / 12) + time / ROWS + y - np.sin(2 * np.pi * x)), {}),
        "wander": ((time[:, None], np.cumsum(rng.normal(0, 0.05, ROWS)) + rng.normal(0, 0.1, ROWS)), {}),
        "two curves": ((two, both), {}),
        "three curves": ((X, both + 2 * w**2), {"period": [0, 1, 0]}),
        "noise by the fit": ((two, (1 + 9 * x + 9 * z) * rng.normal(1, 0.1, ROWS)), {}),
        "interaction": ((X, y + 4 * z * w), {}),
        "holes": ((np.where(rng.random((ROWS, 2)) < [0.0005, 0.1], np.nan, two), both), {}),
        "category": ((np.column_stack([x, groups % 4]), y + groups % 4), {"categorical": [1]}),
    }[kind]


KINDS = (
    *("junk", "block", "jump", "stuck", "rounded", "floor", "second curve", "far", "empty rows", "constant"),
    *("weights", "inverse variances", "groups", "bounds", "period", "one side", "linear", "season", "wander"),
    *("two curves", "three curves", "noise by the fit", "interaction", "holes", "category"),
)


def whole(source):
    first, *others = source.total(lambda batch: [batch], list.__add__)
    return first.joined(*others)


def check_sums(adder, surface, source, found):
    X, y, weight, groups = batch = whole(source)
    rule, (per_variance, min_scale), placed = adder.rule, adder.weighing, surface.place(X)
    _, scale, trust, _ = rule.verdicts(surface, X, y, groups, weight)
    precision = per_variance[rule.grid.cells(placed)] * trust / np.maximum(scale, min_scale) ** 2
    precision *= weight_factor if len(weight_factor := adder._weight_factor(batch)) else 1
    rows, design = adder.basis.rows(placed), np.zeros((len(y), len(adder.base)))
    np.add.at(design, (np.arange(len(y))[:, None], rows.column), rows.value)
    weighted, residual = design.T * precision, rule.labels.scaled(y) - design @ adder.base
    if adder.offset is not None:
        residual -= adder.offset.values(placed) / rule.labels.unit
    close = {"rtol": 1e-8, "atol": 1e-11 * precision.sum()}
    np.testing.assert_allclose(found.gram, naive.band_of(weighted @ design, found.gram.shape[1]), **close)
    np.testing.assert_allclose(found.moments, np.column_stack([weighted @ residual, weighted.sum(axis=1)]), **close)


def check_counts(counter, source, found):
    X, y, weight, groups = whole(source)
    reason, wanted = counter.rule.verdicts(counter.surface, X, y, groups, weight).reason, np.zeros_like(found.cells)
    cell = counter.grid.cells(counter.surface.place(X))
    for column, reasons in enumerate([[0], [1, 2, 5], [3, 4, 7], [6]]):
        np.add.at(wanted[:, column], cell, np.isin(reason, reasons) & (weight is None or weight > 0))
    assert np.array_equal(found.cells, wanted)
    assert np.array_equal(np.concatenate(found.masks), reason == 0)


@pytest.fixture(autouse=True)
def few_rows_are_many(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", (2000, 2000, 2000))
    monkeypatch.setattr(sampling, "LARGEST_LINE", 0)
    monkeypatch.setattr(sampling, "WHOLE", 0)
    monkeypatch.setattr(sources, "CHUNK_VALUES", 10_000)
    monkeypatch.setattr(all_rows, "WORTH_A_TABLE", 0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fits_passes_add_and_count_as_its_rule_does(monkeypatch, kind):
    checked = set()

    class RowAccumulator(all_rows.RowAccumulator):
        def total(self, source):
            check_sums(self, self.table.surface, source, (found := super().total(source))[0])
            checked.add("sums")
            return found

    class RowCounter(all_rows.RowCounter):
        def total(self, source):
            check_counts(self, source, found := super().total(source))
            checked.add("counts")
            return found

    monkeypatch.setattr(fitting, "RowAccumulator", RowAccumulator)
    monkeypatch.setattr(fitting, "RowCounter", RowCounter)
    arguments, settings = rows_of(kind)
    SteadyRegressor(**settings).fit(*arguments)
    assert checked == {"sums", "counts"}


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-0.5, 0.8)])
@pytest.mark.parametrize("floors", [[], [[0.0, 0.25, 1.0]]], ids=["no floor", "floor"])
@pytest.mark.parametrize("noise", [0.003, 0.3])
def test_no_row_that_is_sifted_out_would_have_been_flagged(bounds, floors, noise):
    """Junk is so likely that each row is flagged unless it is very near. Rows and nodes lie beyond the terms too."""
    rng, none, far = np.random.default_rng(0), np.empty(0), np.full(2, np.inf)
    terms = jumpy_term(rng, (0,), 6), jumpy_term(rng, (0,), 4, 1), jumpy_term(rng, (1,), 3, 4)
    surface = Surface(0.3, terms, np.zeros(2), np.ones(2), bounds=bounds)
    junk, shares = np.full(2 * len(JUNK_EDGES), 1e3), np.array([[0.5, 0.5]])
    mixture = Mixture(normal_shape(), junk, np.empty((0, 5)), np.reshape(floors, (-1, 3)), shares, noise, 0)
    factors = tuple(Factor(j, np.linspace(-0.1, 0.9, 4), rng.uniform(0.5, 2, 4)) for j in (FITTED, 0))
    labels = Labels(0.0, 1.0, 0.0, 0.0)
    rule = Rule(labels, Noise(noise, factors, noise / 2), mixture, Grid((), ()), (-far, far), none, none)
    X, grid = rng.uniform(-0.2, 1.2, (ROWS, 2)), Grid((1, 0), (np.linspace(0, 1, 20), np.linspace(0.2, 0.7, 5)))
    y = surface.values(X) + rule.scale(X, surface.values(X)) * rng.uniform(-4, 4, ROWS)
    source = Batches(lambda: [Batch(X, y)], 1)
    counter = all_rows.RowCounter(surface, rule, grid, True)
    check_counts(counter, source, found := counter.total(source))
    assert 0.1 * ROWS < found.cells[:, 0].sum() < 0.9 * ROWS
