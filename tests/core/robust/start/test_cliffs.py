"""Cliffs along a line and around a patch."""

import numpy as np
import pytest

from steadfit.core.robust.start.cliffs import cliff_around, cliffs_along, strays_along

NOISE = 0.1


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def believed(x, truth, rng, limit=0.0):
    found = cliffs_along(x, truth + rng.normal(0, NOISE, len(x)), np.full(len(x), NOISE), limit, np.zeros(1))
    return found._make(part[found.belief > 0.5] for part in found)


@pytest.mark.parametrize("decimals", [9, 2], ids=["distinct", "tied"])
def test_a_block_has_a_cliff_at_each_end(rng, decimals):
    x = np.sort(rng.random(1000)).round(decimals)
    found = believed(x, np.sin(5 * x) + 2 * ((x > 0.305) & (x < 0.405)), rng)
    assert found.height == pytest.approx([2, -2], abs=0.3)
    assert (found.before < [0.305, 0.405]).all()
    assert (found.after > [0.305, 0.405]).all()


@pytest.mark.parametrize(
    "truth",
    [lambda x: 0 * x, lambda x: 500 * x, lambda x: 3 * np.sin(40 * x), lambda x: 5 * np.tanh(50 * (x - 0.5))],
    ids=["flat", "steep", "wave", "ramp"],
)
def test_a_smooth_curve_has_none(rng, truth):
    x = np.sort(rng.random(1000))
    assert not len(believed(x, truth(x), rng).height)


def test_lone_spikes_are_strays_and_no_cliffs(rng):
    x, spikes = np.linspace(0, 1, 500), np.arange(500) % 50 == 25
    assert np.array_equal(strays_along(x, 5 * spikes + rng.normal(0, NOISE, 500), np.full(500, NOISE)), spikes)
    assert not len(believed(x, 5 * spikes, rng).height)


def test_a_slope_limit_says_whether_a_rise_over_a_gap_is_a_cliff(rng):
    x = np.r_[0:0.4:200j, 0.6:1:200j]
    assert [len(believed(x, 2.0 * (x > 0.5), rng, limit).height) for limit in (1.0, 20.0)] == [1, 0]


def test_a_raised_patch_has_a_rim_and_a_hill_has_none(rng):
    U, noise = rng.random((3000, 2)), rng.normal(0, NOISE, 3000)
    distance = np.linalg.norm(U - 0.5, axis=1)
    sides = np.flatnonzero(distance < 0.2), np.flatnonzero(distance >= 0.2)
    assert cliff_around(U, 2 * (distance < 0.2) + noise, *sides, 1e-6) == pytest.approx((2, 1), abs=0.1)
    assert cliff_around(U, 4 * np.exp(-((distance / 0.2) ** 2)) + noise, *sides, 1e-6)[1] == 0


def test_rows_that_lie_among_the_others_have_no_rim(rng):
    U, raised = rng.random((3000, 2)), rng.random(3000) < 0.2
    assert cliff_around(U, 2.0 * raised, np.flatnonzero(raised), np.flatnonzero(~raised), 1e-6)[1] == 0
