"""A step of Fisher scoring through a link."""

import numpy as np

from steadfit import SteadyRegressor
from steadfit.core.model.mixture import HONEST
from steadfit.core.passes import fitting
from steadfit.core.robust.refine.curve_step import fit_curve
from steadfit.core.robust.select import search


def test_a_lone_row_far_above_a_log_curve_does_not_make_it_overshoot(monkeypatch):
    random, fits, fit_sample = np.random.default_rng(0), [], fitting.fit_sample
    monkeypatch.setattr(fitting, "fit_sample", lambda *given: fits.append(fit_sample(*given)) or fits[-1])
    x = np.append(random.random(500), 1.5)
    y = np.exp(np.sin(6 * x) + random.normal(0, 0.1, 501))
    y[-1] = 1e6
    SteadyRegressor(link="log").fit(x[:, None], y)
    sample, state = fits[-1].sample, fits[-1].state
    assert not state.trusted[-1]
    before, responsibility = state.fitted[-1], state.responsibility.copy()
    responsibility[:, -1] = np.arange(len(responsibility)) == HONEST
    state.assign(responsibility)
    fit_curve(sample, state, 0)
    assert before < state.fitted[-1] < sample.y[-1]


def test_a_proposal_that_has_run_away_does_not_win(monkeypatch):
    random = np.random.default_rng(0)
    X = random.random((600, 3))
    y = np.exp(2 * X.sum(axis=1) + random.normal(0, 0.2, 600))
    assert SteadyRegressor().fit(X, y).link_ == "log"
    refine = search.refine

    def running_away(*given):
        state = refine(*given)
        if state.response.link.name == "log":
            state.fitted[300] = 1e9
        return state

    monkeypatch.setattr(search, "refine", running_away)
    assert SteadyRegressor().fit(X, y).link_ == "identity"
