"""The curves that the studies of moved inputs rest on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from studies import fit_exponent
from studies._moved_inputs import rough_curve
from studies.perturbation_hard_functions import hard_function
from studies.perturbation_rates import critical_radius


@pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5])
def test_a_rough_curve_has_its_smoothness(smoothness):
    curve, steps = rough_curve(smoothness, np.random.default_rng(0)), 2.0 ** np.arange(-12, -5)
    sizes = [np.diff(curve(np.arange(0, 1, step)[:, None]), 4).std() for step in steps]
    assert fit_exponent(steps, sizes).value == pytest.approx(smoothness, abs=0.1)


def test_the_ridges_are_the_papers():
    """With r = 0.02, six periods of 0.16 fit. Each is low, rising, high and falling for a quarter."""
    x = np.array([[0.02], [0.05], [0.1], [0.15], [0.9], [0.99]])
    assert_allclose(hard_function(0.5, 0.02)(x), [0, 0.1, 0.2, 0.1, 0.2, 0])


def test_the_ramp_is_the_papers():
    x = np.array([[0], [0.1], [0.5], [0.9], [1]])
    assert_allclose(hard_function(2, 0.05)(x), [0, 0, np.exp(-4 / 3), np.exp(-1), np.exp(-1)])


@pytest.mark.parametrize(("power", "exponent"), [(2, 2), (np.inf, 1)])
def test_the_critical_radius_doubles_the_error(power, exponent):
    radii = np.append(0, np.geomspace(1e-4, 1, 50))
    assert critical_radius(radii, (0.01 + radii) ** exponent, power) == pytest.approx(0.01, rel=0.01)
    assert np.isnan(critical_radius(radii, (1e-6 + radii) ** exponent, power))
