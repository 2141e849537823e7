"""Rulers, the grids laid along them, and patches of cells."""

import naive
import numpy as np
import pytest
from scipy import ndimage

from steadfit.core.model import grid as regions
from steadfit.core.robust.results import suspects
from steadfit.core.spline.ruler import BY_RANK, ruler_of

INPUTS = {
    "few": lambda random: random.random(7),
    "skewed": lambda random: random.exponential(size=400),
    "rounded": lambda random: random.normal(size=400).round(1),
    "many": lambda random: random.normal(size=3000),
}


@pytest.mark.parametrize("margin", [0, 0.5])
@pytest.mark.parametrize("kind", INPUTS)
def test_a_ruler_follows_ranks_and_scale(kind, margin):
    x = INPUTS[kind](np.random.default_rng(0))
    low, high = x.min() - margin, x.max() + margin
    ruler, (levels, places) = ruler_of(x, low, high), naive.ruler_places(x, low, high, BY_RANK)
    np.testing.assert_array_equal(ruler.levels, levels)
    np.testing.assert_allclose(ruler.places, np.interp(ruler.marks, levels, places), atol=1e-12)
    np.testing.assert_allclose(ruler.place(ruler.edges(9)), np.linspace(0, 1, 10), atol=1e-12)
    assert ruler.edges(9)[[0, -1]].tolist() == [low, high]


@pytest.mark.parametrize("kind", ["few", "skewed", "rounded"])
def test_a_grids_edges_lie_between_the_values(kind):
    x = INPUTS[kind](np.random.default_rng(1))
    ruler = ruler_of(x, x.min(), x.max())
    (edges,), levels = regions.grid_for({0: ruler}, [0], 186).edges, ruler.levels
    wanted = naive.snapped_edges(levels, ruler.edges(31), regions.LEVEL_GAP * np.median(np.diff(levels)))
    middles = levels[:-1] + np.diff(levels) / 2 if kind == "few" else []
    np.testing.assert_array_equal(edges, np.union1d(wanted, middles))


def test_patches_join_cells_that_share_a_side():
    grid = regions.Grid((0, 1), (np.arange(3.0), np.arange(5.0)))
    number, count = regions.patches(grid, np.array([1, 0, 1, 1, 0, 1, 0, 1], bool))
    assert (number.reshape(2, 4).tolist(), count) == ([[1, 0, 2, 2], [0, 3, 0, 2]], 3)


@pytest.mark.parametrize(("shape", "radius"), [((3,), 4), ((90,), 4), ((9, 12), 1), ((5, 6, 7), 1)])
def test_gaps_are_closed_by_growing_and_shrinking(shape, radius):
    chosen = np.random.default_rng(0).random(shape) < 0.15
    padded = ndimage.binary_closing(np.pad(chosen, radius), np.ones((3,) * len(shape)), radius)
    np.testing.assert_array_equal(suspects._closed(chosen, radius), padded[(slice(radius, -radius),) * len(shape)])
