"""What comes before and after the search: the rows' order, the labels' scale, and the noise's quantiles."""

import naive
import numpy as np
import pytest
from scipy import stats

from steadfit.core.model.labels import HUGE, Labels, read_labels
from steadfit.core.passes.frame import _order_by
from steadfit.core.robust.results import quantiles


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


def tempered_quantiles(score, weight):
    rows = weight.sum()
    spread = np.sqrt(np.average(np.minimum(score**2, 25), weights=weight)) if rows > 20 else 1
    usual = spread * stats.t.ppf(quantiles.PROBABILITIES, max(rows / 2, 1))
    believed = rows / (rows + quantiles.PRIOR_QUANTILE_ROWS)
    seen = naive.weighted_quantiles(score, weight, quantiles.PROBABILITIES)
    return np.maximum.accumulate(believed * seen + (1 - believed) * usual)


@pytest.mark.parametrize("rows", [1, 5, 40, 2400])
def test_the_noises_quantiles_are_those_of_the_rows_near_each_node(rows):
    random = np.random.default_rng(rows)
    along, weight = random.random(rows), np.minimum(1.5 * random.random(rows), 1) * (random.random(rows) < 0.97)
    score = random.exponential(size=rows) * (along - 0.3)
    overall, skew = quantiles.noise_shapes(score, weight, along, 0)
    np.testing.assert_allclose(overall, tempered_quantiles(score, weight), rtol=5e-4, atol=1e-9)  # of the table
    assert (skew is None) == (rows < 2400)
    if skew is not None:
        np.testing.assert_allclose(skew.nodes, np.quantile(along[weight > 0.5], [1 / 6, 1 / 2, 5 / 6]))
        for hat, own in zip(np.eye(3), skew.quantiles, strict=True):
            near = weight * (weight > 0.5) * np.interp(along, skew.nodes, hat)
            np.testing.assert_allclose(own, tempered_quantiles(score, near), atol=1e-4)
