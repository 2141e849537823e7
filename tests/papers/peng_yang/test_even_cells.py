import numpy as np
import pytest
from numpy.testing import assert_array_equal

from steadfit.papers.peng_yang.even_cells import EvenCells, distinct_rows, untied_count


@pytest.mark.parametrize(("low", "high", "count"), [(0, 1, 10), (-3.3, 7.1, 97), (1e11, 1e11 + 1, 1009)])
def test_an_edge_belongs_to_the_lower_cell(low, high, count):
    grid = EvenCells(np.array([low], float), np.array([high], float), np.array([count]))
    cells, (edges,) = grid.block(np.array([0]), np.array([count - 1]))
    assert (edges[0], edges[-1]) == (low, high)
    assert_array_equal(grid.locate(edges[1:, None]), cells)
    assert_array_equal(grid.locate(np.nextafter(edges[:-1, None], np.inf)), cells)
    assert grid.locate(np.array([[-1e300], [1e300]])).ravel().tolist() == [0, count - 1]


@pytest.mark.parametrize("scale", [1, 10**9])
def test_distinct_rows(scale):
    cells = np.random.default_rng(0).integers(0, 3, (200, 3)) * scale
    distinct, position = distinct_rows(cells)
    assert_array_equal(distinct, np.unique(cells, axis=0))
    assert_array_equal(distinct[position], cells)


def test_counts_are_one_or_odd_primes():
    assert [untied_count(least) for least in (0, 1, 2, 8, 24.5, 2000)] == [1, 1, 3, 11, 29, 2003]
