"""The small loops that stand in for NumPy inside kernels, and the sums over cells."""

import naive
import numpy as np
import pytest

from steadfit.core.arrays import distinct_rows, least_first, lexical_order
from steadfit.core.robust.cells import window_sums
from steadfit.core.runtime.order import select


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.mark.parametrize("kinds", [1, 3, 1000])
@pytest.mark.parametrize("share", [0, 0.3, 0.5, 1])
def test_selecting_is_sorting(rng, kinds, share):
    values, count = rng.integers(0, kinds, 60) / 7, rng.integers(1, 60)
    assert select(values.copy(), count, share) == np.sort(values[:count])[min(int(share * count), count - 1)]


@pytest.mark.parametrize("count", [0, 1, 17, 99, 100, 500])
def test_the_least_come_first_and_ties_keep_their_order(rng, count):
    values = rng.integers(12, size=100) * 1.0
    assert least_first(values, count).tolist() == sorted(range(100), key=values.__getitem__)[:count]


@pytest.mark.parametrize("shape", [(1,), (9,), (4, 5), (3, 1, 6)], ids=str)
@pytest.mark.parametrize("radius", [0, 1, 4])
def test_window_sums(rng, shape, radius):
    counts = rng.random((np.prod(shape), 3))
    assert window_sums(counts, shape, radius) == pytest.approx(naive.window_sums(counts, shape, radius))


@pytest.mark.parametrize("rows", [0, 1, 500])
@pytest.mark.parametrize("values", [1, 20, 1000, 10**9])
def test_lexical_order_is_lexsort(rows, values):
    random = np.random.default_rng(values)
    keys = random.choice([-1, 0, np.nan], rows), random.integers(values, size=rows) * random.choice([-1.0, 1], rows)
    assert lexical_order(*keys).tolist() == np.lexsort(keys).tolist()
    keys = random.integers(3, size=rows, dtype=np.uint64) << np.uint64(62), *keys, random.random(rows) < 0.5
    assert lexical_order(*keys).tolist() == np.lexsort(keys).tolist()


@pytest.mark.parametrize("rows", [0, 1, 200])
def test_distinct_rows_are_those_of_unique(rows):
    X = np.random.default_rng(0).integers(-2, 3, (rows, 3)) / 2
    distinct, place = distinct_rows(X)
    assert (distinct.tolist(), distinct[place].tolist()) == (np.unique(X, axis=0).tolist(), X.tolist())
