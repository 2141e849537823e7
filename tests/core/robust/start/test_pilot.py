"""The cells of the pilot fit, against their definitions."""

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from steadfit.core.robust.start import pilot


@pytest.mark.parametrize("values", [3, 7, 30, 10**6])
def test_cells_keep_ties_and_are_summarised_by_quantiles(values):
    rng = np.random.default_rng(values)
    u, y = rng.integers(values, size=200) / values, rng.normal(size=200)
    cell, centres = pilot._cut(u, 5)
    assert len(centres) == (values if values < pilot.FEW_LEVELS else 5)
    assert all(u[cell == c].max() < u[cell == c + 1].min() for c in range(len(centres) - 1))
    assert centres == pytest.approx([u[cell == c].mean() for c in range(len(centres))])
    *found, empty = pilot._cell_quantiles(y, cell, len(centres) + 1)
    for c, quantiles in enumerate(found):
        own = sorted(y[cell == c])
        assert quantiles.tolist() == [own[int(level * len(own))] for level in pilot.LEVELS]
    assert np.isnan(empty).all()


def test_the_pilot_is_linear_between_cells_and_constant_beyond():
    rng = np.random.default_rng(0)
    centres, grid, X = [np.sort(rng.random(n)) for n in (4, 2, 5)], rng.normal(size=(4, 2, 5)), rng.random((50, 3))
    inside = np.clip(X, [c[0] for c in centres], [c[-1] for c in centres])
    assert pilot._interpolate(grid, centres, X) == pytest.approx(RegularGridInterpolator(centres, grid)(inside))
