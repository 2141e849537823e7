import numpy as np
import pytest
from numpy.testing import assert_array_equal

from steadfit.papers.strips import in_strips

VALUES = {
    "signed": lambda random, shape: random.normal(size=shape),
    "tied": lambda random, shape: random.choice([-1.0, -0.0, 0.0, 2.0], shape),
    "last bits": lambda random, shape: -1e11 + np.spacing(1e11) * random.integers(0, 5000, shape),
    "extreme": lambda random, shape: random.choice([np.finfo(float).min, -5e-324, 5e-324, np.finfo(float).max], shape),
}


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (300, 1), (16, 2), (64, 2), (1001, 3)])
def test_every_row_is_kept_in_exact_order(kind, shape):
    X = VALUES[kind](np.random.default_rng(0), shape)
    given = X.copy()
    rows = in_strips(X, np.arange(len(X), dtype=float))
    assert_array_equal(X, given)
    assert_array_equal(np.sort(rows.y), np.arange(len(X)))
    assert_array_equal(rows.columns.T, X[rows.y.astype(int)])
    for ends, start in zip(rows.strips, range(0, len(X), rows.strip_rows), strict=True):
        strip = slice(start, start + rows.strip_rows)
        assert_array_equal(np.sort(rows.columns[0, strip]), np.sort(X[:, 0])[strip])
        assert_array_equal(ends, np.sort(X[:, 0])[strip][[0, -1]])
        assert_array_equal(rows.columns[-1, strip], np.sort(rows.columns[-1, strip]))
