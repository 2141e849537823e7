"""The mixture's responsibilities, and the shapes of its honest noise."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from scipy import stats

from steadfit.core.model.mixture import JUNK_EDGES, JUNK_WIDTHS, REASONS, Mixture, shape_place
from steadfit.core.model.noise_shapes import HALFWAY, NODES, normal_shape, shape_of

PLACES = np.linspace(-1, 1, NODES)[1:-1]
SCORES = HALFWAY * PLACES / (1 - np.abs(PLACES))  # at the table's inner nodes
LEVEL, SHEETS = 0.5, np.array([[4.0, 0, 0, 0.2, 0], [-1, 0.9, -3, 0, 1.2]])  # a level, and a second curve
JUNK = np.tile(1 / JUNK_WIDTHS, 2) * np.linspace(1, 2, 2 * len(JUNK_EDGES)) / (3 * len(JUNK_EDGES))
SHARES = np.array([[0.7, 0.1, 0.1, 0.1], [0.2, 0.3, 0.05, 0.45]])
MIXTURE = Mixture(np.pad(stats.norm.pdf(SCORES), 1), JUNK, SHEETS, np.empty((0, 3)), SHARES, LEVEL, 0)


def junk_density(residual):
    place = np.searchsorted(JUNK_EDGES, abs(residual) / LEVEL, "right") - 1
    return JUNK[place + len(JUNK_EDGES) * (residual > 0)] / LEVEL


def weighed(mixture, y, fitted=0.0, scale=LEVEL):
    y, each = np.array(y, float), np.ones(len(y))
    return mixture.weigh(y, fitted * each, scale * each, np.zeros(len(y), np.int64))


def test_the_responsibilities_follow_bayes_rule():
    rng = np.random.default_rng(0)
    fitted, scale, cell = rng.normal(size=400), rng.uniform(0.3, 0.8, 400), rng.integers(0, 2, 400)
    y = fitted + rng.normal(size=400) * rng.choice([0.5, 3, 300], 400)
    wanted = [
        naive.responsibilities(*row, stats.norm.pdf, junk_density, SHEETS)
        for row in zip(y, fitted, scale, SHARES[cell], strict=True)
    ]
    found = MIXTURE.weigh(y, fitted, scale, cell)
    assert pytest.approx(np.array(wanted), abs=0.01) == (found.parts / found.parts.sum(axis=0)).T
    assert found.trust == pytest.approx(np.array(wanted)[:, 0], abs=0.01)


def test_a_flagged_row_gets_the_reason_of_its_likeliest_source():
    reasons = REASONS[weighed(MIXTURE, [0.1, 4, -2.6, 50, -1e30]).reason]
    assert reasons.tolist() == ["", "stuck", "second_curve", "above", "below"]


@pytest.mark.parametrize("side", [1, -1])
def test_rows_on_the_clean_side_are_trusted(side):
    assert weighed(replace(MIXTURE, side=side), [-20 * side, 20 * side]).trust == pytest.approx([1, 0], abs=1e-9)


def test_a_row_on_a_floor_is_stuck_only_where_the_curve_is_far():
    floored = replace(MIXTURE, floors=np.array([[0.0, 0.0, 1.0]]))
    assert REASONS[weighed(floored, [0, 0], np.array([0.2, 9])).reason].tolist() == ["", "stuck"]


def counted(scores):
    """At the nearest node of the shape's table."""
    return np.bincount(np.rint(shape_place.py_func(scores, 1.0)).astype(int), minlength=NODES) * 1.0


LAWS = {
    "normal": stats.norm(),
    "uniform": stats.uniform(),
    "heavy": stats.t(5),
    "skewed": stats.gamma(3),
    "skewed down": stats.pearson3(-1.2),
    "lognormal": stats.lognorm(0.5),
}


@pytest.mark.parametrize("name", LAWS)
def test_the_shape_learnt_from_scores_is_their_law(name):
    law = LAWS[name]
    scores = (law.rvs(5000, random_state=0) - law.mean()) / law.std()
    shape = shape_of(counted(scores))[1:-1]
    assert np.trapezoid(shape, SCORES) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(shape * SCORES, SCORES) == pytest.approx(0, abs=0.03)
    below = np.cumsum(shape * np.gradient(SCORES)) - shape * np.gradient(SCORES) / 2
    assert np.abs(below - law.cdf(law.mean() + law.std() * SCORES)).max() < 0.025


def test_no_shape_takes_in_a_second_hump():
    scores = np.random.default_rng(0).normal(0, 0.3, 4000) + np.repeat([-0.95, 0.95], 2000)
    shape = shape_of(counted(scores))[1:-1]
    assert np.interp(0, SCORES, shape) > 0.95 * np.interp([-0.95, 0.95], SCORES, shape).min()


def test_the_first_shape_is_nearly_normal():
    assert normal_shape()[1:-1] == pytest.approx(stats.norm.pdf(SCORES), abs=0.015)
