import numpy as np
import pytest
from scipy import stats

from steadfit.core.model.bands import SCORES
from steadfit.core.watch.tails import LOG_ODDS, Tails

LAWS = {"normal": stats.norm(), "laplace": stats.laplace(scale=0.7), "gamma": stats.gamma(4, -2, 0.5)}


def fitted(law, rows=20_000):
    return Tails.of_scores(law.rvs(rows, random_state=0), np.ones(rows))


@pytest.mark.parametrize("name", LAWS)
def test_p_values_are_those_of_the_law(name):
    law, shares = LAWS[name], np.array([0.4, 0.1, 0.02, 0.005])
    tails = fitted(law)
    np.testing.assert_allclose(tails.p_values(law.isf(shares)), 2 * shares, rtol=0.25)
    np.testing.assert_allclose(tails.p_values(law.ppf(shares)), 2 * shares, rtol=0.35)
    np.testing.assert_allclose(tails.p_values(law.isf(shares), side=1), shares, rtol=0.25)
    assert tails.p_values(law.isf(shares), side=-1).min() > 0.55
    np.testing.assert_allclose(tails.moments(99), (law.mean(), law.var()), atol=0.05)


def test_an_exponential_tail_goes_on_past_the_last_row():
    law = LAWS["laplace"]
    assert np.log10(fitted(law).p_values(law.isf([5e-8]))) == pytest.approx(-7, abs=0.7)


def test_p_values_keep_falling_however_far_out_a_row_is():
    p_values = fitted(LAWS["normal"]).p_values(np.geomspace(1, 1e9, 50))
    assert (np.diff(p_values) < 0).all()
    assert p_values[-1] > 0


def test_a_score_that_a_trusted_row_had_is_not_called_impossible():
    score = np.append(LAWS["normal"].rvs(999, random_state=0), 15)
    assert Tails.of_scores(score, np.ones(1000)).p_values(np.array([15.0])) > 0.02 / 1000


def test_the_quantiles_of_bands_stand_in_for_a_model_without_tails():
    law = LAWS["laplace"]
    tails, shares = Tails.of_quantiles(SCORES, law.ppf(stats.norm.cdf(SCORES))), np.array([0.2, 1e-3, 1e-6])
    np.testing.assert_allclose(tails.p_values(law.ppf(shares)), 2 * shares, rtol=0.25)


def test_widening_takes_the_longer_tail_on_each_side():
    lower, upper = (Tails(LOG_ODDS * np.where(sign * LOG_ODDS > 0, 2, 1)) for sign in (-1, 1))
    np.testing.assert_array_equal(lower.widened(upper).quantiles, 2 * LOG_ODDS)


def test_p_values_interpolate_the_log_odds_and_a_missing_score_has_none():
    tails = fitted(LAWS["normal"])
    score = np.random.default_rng(0).uniform(*tails.quantiles[[0, -1]], 1000)
    plain = 2 / (1 + np.exp(np.abs(np.interp(score, tails.quantiles, LOG_ODDS))))
    np.testing.assert_allclose(tails.p_values(np.append(score, np.nan)), np.append(plain, np.nan), rtol=1e-5)
