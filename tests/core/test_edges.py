"""What comes before and after the search: the rows' order, the labels' scale, and the noise's quantiles."""

import naive
import numpy as np
import pytest

from steadfit.core.robust import bands
from steadfit.core.robust.labels import HUGE, Labels, read_labels
from steadfit.core.stream.frame import _order_by


@pytest.mark.parametrize("rows", [1, 2, 300])
@pytest.mark.parametrize("levels", [(1000,), (3, 3), (1, 5, 10**9), (10**9, 2)])
def test_rows_are_ordered_by_each_key_in_turn(levels, rows):
    keys = np.array([np.random.default_rng(k).integers(count, size=rows) - 1.0 for k, count in enumerate(levels)])
    keys[0, keys[0] == 1] = np.nan
    np.testing.assert_array_equal(keys[:, _order_by(iter(keys))], keys[:, np.lexsort(keys[::-1])])


def test_scaled_labels_are_cut_and_keep_their_shape():
    scaled = Labels(1.0, 1e-3, 0.0, 0.0).scaled(np.array([[2, 1e308], [np.nan, -np.inf]]))
    np.testing.assert_array_equal(scaled, [[1000, HUGE], [np.nan, -HUGE]])


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("rows", [300, 301])
def test_labels_are_scaled_without_the_stuck_ones(rows, decimals):
    y = np.random.default_rng(0).normal(size=rows).round(decimals)
    for stuck in ([], [99.0]):
        labels, repeated = read_labels(np.append(y, stuck * 50))
        apart = np.sort(np.abs(np.unique(y) - labels.centre))
        assert repeated.tolist() == stuck
        assert (labels.centre, labels.unit) == (np.quantile(y, 0.5, method="lower"), apart[len(apart) // 3])
        assert labels.step * labels.unit == pytest.approx(0.1 * (decimals == 1))


@pytest.mark.parametrize("node", [0, 1, 2])
@pytest.mark.parametrize("rows", [8, 400])
def test_quantiles_near_a_node_are_those_of_its_weights(rows, node):
    random, seen = np.random.default_rng(rows), np.empty(len(bands.SHARES))
    score, place = np.sort(random.normal(size=rows)), random.uniform(0, 2, rows)
    weight = random.random(rows) * (random.random(rows) < 0.9)
    near = weight * np.maximum(1 - np.abs(place - node), 0)
    total, spread = bands._quantiles(score, weight, place, node, seen)
    np.testing.assert_allclose(seen, naive.weighted_quantiles(score, near, bands.SHARES))
    assert (total, spread**2) == pytest.approx((near.sum(), np.average(score**2, weights=near) if rows > 8 else 1))
