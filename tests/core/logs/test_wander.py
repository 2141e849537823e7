"""Kalman's filter and smoother against the dense Gaussian process."""

import naive
import numpy as np
import pytest
from made_up_rows import wandering

from steadfit.core.logs.wander import Wander, strayed


@pytest.mark.parametrize("times", ["even", "uneven", "tied"])
@pytest.mark.parametrize("wander", [Wander(0.5, 3.0), Wander(4.0, 0.2), Wander(0.01, 500.0)], ids=str)
def test_the_filter_and_smoother_are_the_dense_process(times, wander):
    rng = np.random.default_rng(0)
    steps = {"even": np.ones(60), "uneven": rng.exponential(1, 60) ** 2, "tied": rng.integers(0, 3, 60) * 1.0}[times]
    time, y, precision = np.cumsum(steps), rng.normal(size=60), rng.uniform(0.5, 30, 60) * (rng.random(60) < 0.8)
    likelihood, mean, variance = naive.gaussian_process(time, y, precision, *wander)
    constant = np.log(precision[precision > 0] / (2 * np.pi)).sum() / 2
    assert wander.likelihood(time, y, precision) + constant == pytest.approx(likelihood)
    assert wander.smoothed(time, y, precision) == pytest.approx(np.array([mean, variance]), abs=1e-9)


def test_newtons_steps_find_the_size_and_the_memory():
    rng, time, precision = np.random.default_rng(0), np.arange(20_000.0), np.full(20_000, 4.0)
    y = 2 * wandering(rng, len(time), 15) + rng.normal(0, 0.5, len(time))
    wander = Wander.guess(time, y, 1e-3)
    for _ in range(10):
        wander = wander.improved(time, y, precision)
    assert wander == pytest.approx((4, 15), rel=0.15)


def test_the_broken_line_through_the_nodes_follows_the_process_into_gaps():
    wander, time = Wander(1.0, 5.0), np.r_[0.0:20, 80:100]
    nodes, fine = wander.nodes(time), np.arange(-30, 130, 0.25)
    at_nodes, exact = (
        naive.gaussian_process(t, 0 * t + 1, 100.0 * np.isin(t, time), *wander)[1] for t in (nodes, fine)
    )
    assert np.interp(fine, nodes, at_nodes) == pytest.approx(exact, abs=0.03)


def test_only_a_stretch_that_goes_far_has_strayed():
    score = np.zeros(60)
    score[5:15], score[20], score[30:40] = [4, 4, 9, 9, 9, 9, 9, 9, 4, 4], 20, -4
    assert np.flatnonzero(strayed(score)).tolist() == list(range(5, 15))
