from functools import reduce

import numpy as np
import pytest
from scipy.signal import lfilter

from steadfit.core.watch import evidence, lasting
from steadfit.core.watch.alarms import CLEAN_ROWS, FALSE_DISCOVERIES, p_value_cut
from steadfit.core.watch.evidence import Evidence, Trace
from steadfit.core.watch.tails import Tails

NORMAL = Tails.of_scores(np.random.default_rng(0).normal(size=5000), np.ones(5000))


def lasting_noise(random, rows, keep):
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=rows + 1000))[1000:]


def shifts(score, flagged=None, side=0):
    return lasting.shifts(score, np.zeros(len(score), bool) if flagged is None else flagged, NORMAL, 5000, side)


@pytest.mark.parametrize("bad", [0, 30, 2000])
def test_the_cut_is_benjamini_and_hochbergs_to_within_a_bin(bad):
    p_value = np.sort(np.random.default_rng(bad).random(4000) * np.where(np.arange(4000) < bad, 1e-4, 1))
    allowed = FALSE_DISCOVERIES * np.arange(1, 4001) / (4000 + CLEAN_ROWS)
    naive = p_value[p_value <= allowed].max(initial=0)
    cut = p_value_cut(Evidence.of(p_value, None).counts, 10**6)
    assert 0.85 * naive <= cut <= max(allowed[p_value <= allowed].max(initial=0), 1e-7)


def test_a_thinned_trace_depends_on_neither_order_nor_batches(monkeypatch):
    monkeypatch.setattr(evidence, "MOST_TIMED_ROWS", 100)
    random = np.random.default_rng(0)
    columns = np.array([random.integers(-5000, 5000, 3000) * 0.37, *random.random((5, 3000))])
    whole = Trace(*columns).bounded()
    parts = np.split(random.permutation(columns, axis=1), [40, 90, 700, 2990], axis=1)
    pieced = reduce(Trace.joined, (Trace(*part).bounded() for part in parts))
    assert 50 <= len(whole.time) <= 100
    np.testing.assert_array_equal(whole[:-1], pieced[:-1])


@pytest.mark.parametrize("keep", [0, 0.7, 0.9])
def test_the_variance_of_a_mean_allows_for_correlation(keep):
    found = lasting.mean_variances(lasting_noise(np.random.default_rng(1), 20_000, keep), 1.0, 10**9)
    for doublings in (2, 4, 6):
        lags = np.abs(np.subtract.outer(*2 * [np.arange(2**doublings)]))
        assert found[doublings] - lasting.MODEL_ERROR**2 == pytest.approx((keep**lags).mean(), rel=0.3)


@pytest.mark.parametrize("keep", [0, 0.7, 0.95, 0.99])
@pytest.mark.parametrize("rows", [50, 300, 10_000])
def test_correlated_noise_is_no_shift(keep, rows):
    assert not any(shifts(lasting_noise(np.random.default_rng(seed), rows, keep)) for seed in range(5))


def test_a_small_shift_is_found_with_its_ends_and_on_its_side_only():
    score = lasting_noise(np.random.default_rng(0), 8000, 0.3)
    score[3000:3400] -= 1.3
    (found,) = shifts(score)
    assert (found.start, found.stop) == pytest.approx((3000, 3400), abs=15)
    assert not shifts(score, side=1)


def test_scattered_junk_on_one_side_is_no_shift():
    random = np.random.default_rng(0)
    junk = random.random(5000) < 0.35
    assert not shifts(random.normal(size=5000) + 20 * junk, junk)
