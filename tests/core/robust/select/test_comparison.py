"""The comparison, term by term, between states that are made by hand."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest

from steadfit import SteadyRegressor
from steadfit.core.passes import fitting
from steadfit.core.robust.select import priors
from steadfit.core.robust.select.comparison import compare, coverage
from steadfit.core.robust.select.disputes import dispute
from steadfit.core.robust.select.search import Search

ROWS, NOISE = 2000, 0.1


class Scene:
    """Rows around a plane, plus `fault(X)`."""

    def __init__(self, fault=lambda X: 0, inputs=1, **hints):
        rng, fits, fit_sample = np.random.default_rng(0), [], fitting.fit_sample
        X = rng.random((ROWS, inputs))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(fitting, "fit_sample", lambda *given: fits.append(fit_sample(*given)) or fits[-1])
            SteadyRegressor(seasons=None, **hints).fit(X, X.sum(axis=1) + rng.normal(0, NOISE, ROWS) + fault(X))
        self.search, self.sample, self.X = Search(fits[-1].sample), fits[-1].sample, fits[-1].sample.X

    def state(self, trust=1.0, above=0.0, noise=NOISE, log_density=0.0, secondary=None):
        """Its curve lies so far `above` the plane. `secondary` is the responsibility of a secondary curve."""
        state, labels, ones = copy(self.search.state), self.sample.labels, np.ones(ROWS)
        curves = [] if secondary is None else [secondary * ones]
        state.assign(np.array([trust * ones, ones - trust - sum(curves), *curves]))
        state.is_flat, state.fitted = (False,) * len(curves), labels.scaled(self.X.sum(axis=1) + above)
        state.residual, state.scale = self.sample.y - state.fitted, noise / labels.unit * ones
        state.density = np.exp(log_density) * np.array([ones, ones])
        return state

    def compare(self, old, new, changes_curve=False):
        return compare(self.sample, self.search.initial, old, new, changes_curve)


def block(X, share=0.1):
    return (np.abs(X - 0.5) < share ** (1 / X.shape[1]) / 2).all(axis=1)


@pytest.fixture(scope="module")
def clean():
    return Scene()


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_state_gains_nothing_over_itself(inputs):
    scene = Scene(lambda X: 3 * block(X), inputs)
    for state in (scene.state(), scene.state(~block(scene.X)), scene.state(0.7, secondary=0.3)):
        assert scene.compare(state, state, True) == (0, 0, 0, 0)


@pytest.mark.parametrize(("hints", "lenience"), [({}, 1), ({"outliers": "above"}, priors.ONE_SIDED_HINT)])
def test_coverage_is_its_formula(hints, lenience):
    scene = Scene(**hints)
    trust = np.random.default_rng(1).random(ROWS) < scene.X[:, 0] ** 2
    where, wanted, per_row = dispute(scene.sample, scene.search.state, trust), 0.0, priors.PER_ROW_CREDIT / lenience
    for cell in np.unique(where.cell[trust]):
        share = (trust[where.cell == cell].mean() + trust[np.abs(where.cell - cell) <= 1].mean()) / 2
        covered = 1 - (1 - share * min(share / priors.CHANCE_COVERAGE, 1)) ** (priors.SATURATION * lenience)
        wanted += (1 - per_row) * covered * np.mean(where.cell == cell)
    assert coverage(scene.sample, where, 1.0 * trust) == pytest.approx(wanted + per_row * trust.mean())


def test_30_percent_of_every_cell_earn_83_percent_of_its_coverage(clean):
    change = clean.compare(clean.state(), clean.state(0.3))
    assert 1 + change.coverage == pytest.approx(0.9 * 0.83 + 0.1 * 0.3, abs=0.003)


@pytest.mark.parametrize("inputs", [1, 2])
def test_an_uncovered_region_costs_most_of_its_share_and_scattered_rows_far_less(inputs):
    scene = Scene(inputs=inputs)
    kept = ~block(scene.X), np.arange(ROWS) % 10 > 0
    uncovered, thinned = (scene.compare(scene.state(), scene.state(rows)) for rows in kept)
    assert -0.1 <= uncovered.coverage < -0.05  # cells on the edge are still half covered
    assert uncovered.coverage / 4 < thinned.coverage < 0
    assert (uncovered.cliffs, thinned.cliffs) == pytest.approx((0, 0), abs=0.01)


def dropping_a_block(height, inputs=1, **hints):
    scene = Scene(lambda X: height * block(X), inputs, **hints)
    follows, bridges = scene.state(above=height * block(scene.X)), scene.state(~block(scene.X))
    return scene, scene.compare(follows, bridges), scene.compare(bridges, follows)


@pytest.mark.parametrize(("inputs", "cliffs"), [(1, np.sqrt(2)), (2, priors.RIM_FACTOR)])
@pytest.mark.parametrize("height", [1.5, 100])
def test_a_block_pays_for_its_cliffs_by_their_height_up_to_a_limit(height, inputs, cliffs):
    scene, dropped, taken = dropping_a_block(height, inputs)
    initial = scene.search.initial
    relative = height / scene.sample.labels.unit / min(initial.curve_range, initial.label_range)
    each = min(priors.CLIFF_COST + priors.CLIFF_COST_PER_DOUBLING * np.log2(1 + relative), priors.MAX_CLIFF_COST)
    assert (each == priors.MAX_CLIFF_COST) == (height == 100)
    assert dropped.cliffs == pytest.approx(cliffs * each, rel=0.05)
    assert (taken.cliffs, taken.coverage) == pytest.approx((-dropped.cliffs, -dropped.coverage))
    assert dropped.total > 0 > taken.total


def test_a_slope_limit_forbids_cliffs():
    assert dropping_a_block(3, lipschitz=2)[1].cliffs == pytest.approx(np.sqrt(2) * priors.FORBIDDEN_CLIFF_COST)


def test_no_cliff_outweighs_half_of_the_rows():
    scene = Scene(lambda X: 100 * (X[:, 0] > 0.5))
    right = scene.X[:, 0] > 0.5
    change = scene.compare(scene.state(above=100 * right), scene.state(~right))
    one_doubling = priors.CLIFF_COST + priors.CLIFF_COST_PER_DOUBLING  # the cliff is as high as the curve's range
    assert change.cliffs == pytest.approx(one_doubling, rel=0.01)
    assert change.total < 0


def two_paths(scene, share, **straight):
    """Over that share of the range, every other row lies on a bump. One state takes the bump, and one goes straight."""
    inside, odd = block(scene.X, share), np.arange(ROWS) % 2 == 1
    return scene.state(~inside | odd, above=2.0 * inside), scene.state(**{"trust": ~inside | ~odd} | straight)


def test_a_detour_costs_in_proportion_to_its_region(clean):
    for share in (0.1, 0.25):
        bump, straight = two_paths(clean, share)
        gain = clean.compare(bump, straight).detour
        assert priors.DETOUR_COST * 0.9 * share < gain < priors.DETOUR_COST * (share + 0.04)  # a region has a margin
        assert clean.compare(straight, bump).detour == pytest.approx(-gain)


def test_no_detour_is_charged_for_a_large_region_a_bridge_or_a_capped_path(clean):
    inside, odd = block(clean.X), np.arange(ROWS) % 2 == 1
    assert clean.compare(*two_paths(clean, 0.5)).detour == 0
    assert clean.compare(*two_paths(clean, 0.1, trust=~inside)).detour == 0
    assert clean.compare(*two_paths(clean, 0.1, noise=NOISE * np.where(inside, 0.1, 1))).detour == 0
    throughout = clean.state(odd, above=2.0 * inside, secondary=~odd)
    assert clean.compare(throughout, clean.state(~odd)).detour == 0


@pytest.mark.parametrize(("log_ratio", "counted"), [(0.1, 0.1), (-0.1, -0.1), (50, priors.MAX_LOG_RATIO)])
def test_likelihood_is_the_mean_log_ratio_less_one_unit(clean, log_ratio, counted):
    change = clean.compare(clean.state(), clean.state(log_density=log_ratio), True)
    assert change == pytest.approx((0, 0, 0, counted - np.sign(counted) / ROWS))


def test_likelihood_counts_only_where_the_question_is_how_many_populations_there_are(clean):
    old, better = clean.state(), {"log_density": 0.1}
    assert clean.compare(old, clean.state(**better)).likelihood == 0
    assert clean.compare(old, clean.state(noise=NOISE / 2, **better)).likelihood == pytest.approx(0.1 - 1 / ROWS)
    assert clean.compare(old, clean.state(above=10 * NOISE, **better), True).likelihood == 0


def test_rejected_rows_borrow_the_rivals_density(clean):
    """So a tight population does not win by the poor density that junk gives it."""
    even = np.arange(ROWS) % 2 == 0
    old, new = clean.state(even, log_density=np.where(even, 0, -5)), clean.state()
    old.mixture = replace(old.mixture, shares=np.full(old.mixture.shares.shape, 0.5))
    assert clean.compare(old, new).likelihood == pytest.approx(np.log(2) / 2 - 1 / ROWS)


def test_a_secondary_curve_pays_once_and_for_each_trusted_row_that_it_takes(clean):
    charge = priors.SECONDARY_COST * np.log(ROWS) / ROWS + priors.SECONDARY_ROW_COST * 0.25
    one, two = clean.state(), clean.state(0.75, secondary=0.25)
    assert clean.compare(one, two).likelihood == pytest.approx(-charge)
    assert clean.compare(two, one).likelihood == pytest.approx(charge)
