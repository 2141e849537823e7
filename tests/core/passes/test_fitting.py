"""Data flows one way through the default fit."""

import numpy as np
import pytest

from steadfit import SteadyRegressor
from steadfit.core.passes import fitting


@pytest.mark.parametrize("rows", [2000, 30_000], ids=["whole", "sampled"])
@pytest.mark.parametrize("hints", [{}, {"monotone": 1}], ids=str)
def test_later_steps_leave_the_searchs_spline_with_its_residuals(monkeypatch, rows, hints):
    rng, fits, fit_sample = np.random.default_rng(0), [], fitting.fit_sample
    monkeypatch.setattr(fitting, "fit_sample", lambda *given: fits.append(fit_sample(*given)) or fits[-1])
    X = rng.random((rows, 1))
    SteadyRegressor(**hints).fit(X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, rows))
    sample, state = fits[-1].sample, fits[-1].state
    design = state.smoother.basis.rows(sample.X)
    np.testing.assert_allclose(state.residual, sample.y - design.times(state.smoother.coef), rtol=0, atol=1e-12)
    np.testing.assert_allclose(state.variance, design.forms(state.smoother.inverse), rtol=1e-9)
