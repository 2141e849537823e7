import numpy as np
import pytest
from numpy.testing import assert_array_equal

from steadfit.audit.certificates.budget_search import least_budget

FIRST = np.array([1, 2, 3, 17, 1000, 4999, 5000, 5001])
SHAPES = {
    "straight": (lambda share: share, 7),
    "convex": (lambda share: share * (1 + share) / 2, 11),
    "giving out": (lambda share: np.where(share < 1.2, 0.2 * share / np.maximum(1.2 - share, 1e-9), np.inf), 9),
    "one step": (lambda share: np.where(share < 1, 0.9, np.inf), 20),
    "steep": (lambda share: share**30, 30),
}


@pytest.mark.parametrize(("shape", "most_trials"), SHAPES.values(), ids=SHAPES)
def test_the_first_budget_is_found_in_few_trials(shape, most_trials):
    trials = np.zeros(len(FIRST))

    def reach(some, budget):
        trials[some] += 1
        return shape(budget / FIRST[some])

    assert_array_equal(least_budget(reach, len(FIRST), 5000), np.where(FIRST > 5000, np.inf, FIRST))
    assert trials.max() <= most_trials
