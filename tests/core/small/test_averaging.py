"""The average over Gaussian processes, against dense formulas on the rows; and what it does for small experiments."""

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

from steadfit import SteadyRegressor
from steadfit.core.small import averaging
from steadfit.core.small.averaging import Average, Design

TIMES = np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])


def naive_models(design, y, precision):
    """Each model's log evidence, and its mean and covariance at the nodes, by universal kriging."""
    nodes, at, rows = np.arange(design.priors.places.shape[1]), design.site_nodes[design.site], len(y)
    share, ones = precision / precision.sum(), np.ones(len(y))
    for k, prior in enumerate(design.priors.covariances(np.arange(len(design.priors.lengths)), nodes)):
        on_rows = prior[np.ix_(at, at)]
        size = share @ on_rows.diagonal() - share @ on_rows @ share
        for ratio, log_prior in zip(averaging.SIGNAL_RATIOS[:20], averaging.LOG_PRIOR, strict=False):
            scaled = ratio * prior / size
            inverse, across = np.linalg.inv(scaled[np.ix_(at, at)] + np.diag(1 / precision)), scaled[:, at]
            total = ones @ inverse @ ones
            level = ones @ inverse @ y / total
            squares, unknown = (y - level) @ inverse @ (y - level), 1 - across @ inverse @ ones
            log = np.linalg.slogdet(inverse)[1] - np.log(total) - (rows - 1) * np.log(np.pi * squares)
            log = log / 2 + gammaln((rows - 1) / 2) + log_prior + design.priors.log_odds[k]
            covariance = scaled - across @ inverse @ across.T + np.outer(unknown, unknown) / total
            yield log, level + across @ inverse @ (y - level), covariance * squares / (rows - 1)


def test_the_average_is_that_of_kriging_with_each_model(monkeypatch):
    monkeypatch.setattr(averaging, "NEGLIGIBLE", 0.0)
    rng, x = np.random.default_rng(0), np.repeat(TIMES[:7], 2)
    y, precision = np.sin(x) + rng.normal(0, 0.3, 14), rng.uniform(0.5, 2, 14)
    design = Design.of(x, np.union1d(x, [0.1, 4.0]))
    logs, means, covariances = map(np.array, zip(*naive_models(design, y, precision), strict=True))
    chance = np.exp(logs - logsumexp(logs))
    mean = chance @ means
    average = Average(design, y, np.ones(14), precision, 1e-9)
    assert average.log_evidence == pytest.approx(logsumexp(logs), abs=1e-3)
    assert average.posterior().mean == pytest.approx(mean, abs=1e-3)
    wanted = np.tensordot(chance, covariances, 1) + (means - mean).T * chance @ (means - mean)
    assert average.posterior().covariance == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(4))
def test_a_steep_start_is_kept_at_either_end(seed, sign):
    truth = 10 * (np.exp(-0.09 * TIMES) - np.exp(-(1 + seed) * TIMES))
    y = truth * np.random.default_rng(seed).normal(1, 0.05, 11)
    model = SteadyRegressor().fit(sign * TIMES[:, None], y)
    assert model.inlier_mask_.all()
    assert model.predict(sign * TIMES[:, None]) == pytest.approx(truth, abs=1)


def test_a_wild_row_is_rejected_beside_a_steep_start():
    truth = 10 * (np.exp(-0.09 * TIMES) - np.exp(-3 * TIMES))
    y = truth + np.random.default_rng(0).normal(0, 0.1, 11) + 30 * (TIMES == 5)
    assert TIMES[~SteadyRegressor().fit(TIMES[:, None], y).inlier_mask_].tolist() == [5]


def test_doses_that_double_prove_no_jump():
    dose = np.repeat(2.0 ** np.arange(8), 4)
    y = (dose > 12) + np.random.default_rng(0).normal(0, 0.03, 32)
    model = SteadyRegressor().fit(dose[:, None], y)
    assert not model.jumps_
    assert model.inlier_mask_.all()
    assert np.diff(model.predict(np.linspace(8, 16, 41)[:, None])).max() < 0.1


@pytest.mark.parametrize("seed", range(6))
def test_a_quiet_stretch_before_a_pulse_is_kept(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 160)
    age, bad = np.maximum(x - 0.2, 0), rng.random(160) < 0.15
    y = np.where(bad, -1.5, np.exp(-age / 0.2) - np.exp(-age / 0.02)) + rng.normal(0, 0.025, 160)
    trusted = SteadyRegressor().fit(x[:, None], y).inlier_mask_
    assert trusted[~bad].mean() > 0.95
    assert not trusted[bad].any()


def test_a_rejected_end_is_a_doubt():
    x = np.arange(15.0)
    y = x + np.random.default_rng(0).normal(0, 0.1, 15) + 200 * (x == 14)
    model = SteadyRegressor().fit(x[:, None], y)
    assert not model.inlier_mask_[-1]
    assert [(doubt.low[0], doubt.high[0]) for doubt in model.doubts_] == [(14, 14)]


def test_exact_zeros_before_the_dose_are_no_stuck_value():
    t = np.tile(TIMES, 6)
    y = 10 * (np.exp(-0.09 * t) - np.exp(-3 * t)) * np.random.default_rng(0).normal(1, 0.1, 66)
    model = SteadyRegressor().fit(t[:, None], y)
    assert model.inlier_mask_[t == 0].all()
    assert model.predict([[0.0]])[0] < 0.3
