import numpy as np
import pytest
from made_up_rows import wandering

from steadfit.core.logs.routines.periods import are_spikes, strongest_line


@pytest.mark.parametrize("period", [7.0, 12.42, 83.3])
@pytest.mark.parametrize("even", [True, False])
def test_the_line_is_that_of_a_search_by_least_squares(period, even):
    rng = np.random.default_rng(0)
    time = np.arange(2000.0) if even else np.sort(rng.uniform(0, 2000, 2000))
    y = np.sin(2 * np.pi * time / period) + time / 1000 + rng.normal(0, 0.5, 2000)

    def misfit(tried):
        design = np.column_stack([time**0, time, np.sin(2 * np.pi * time / tried), np.cos(2 * np.pi * time / tried)])
        return np.linalg.lstsq(design, y)[1][0]

    best = min(period * np.linspace(0.98, 1.02, 401), key=misfit)
    assert 2000 / strongest_line(time, y, 2000, False, []).period == pytest.approx(2000 / best, abs=0.05)


@pytest.mark.parametrize("memory", [1, 30, 300])
def test_wandering_noise_has_no_line(memory):
    assert strongest_line(np.arange(3000.0), wandering(np.random.default_rng(0), 3000, memory), 3000, False, []) is None


def test_a_near_copy_of_a_known_period_is_no_new_line():
    time = np.arange(6000.0)
    y = 0.2 * np.sin(2 * np.pi * time / 23.7) + np.random.default_rng(0).normal(0, 0.3, 6000)
    assert strongest_line(time, y, 6000, False, []).period == pytest.approx(23.7, abs=0.02)
    assert strongest_line(time, y, 6000, False, [24.0]) is None


def test_lone_rows_at_a_fixed_step_are_spikes_and_a_wave_is_not():
    assert are_spikes(5.0 * (np.arange(600) % 30 == 7), 0.5)
    assert not are_spikes(np.sin(np.arange(600) / 5), 0.5)
