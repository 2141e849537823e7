import numpy as np
import pytest
from naive import lepski_ladder
from numpy.testing import assert_allclose

from steadfit.papers.peng_yang.lepski import choose_candidate, lepski_bandwidths, smoothness_of_candidate


@pytest.mark.parametrize("rows", [20, 1000, 10**6])
@pytest.mark.parametrize(("inputs", "smoothness"), [(1, 0.5), (2, 3), (3, 1e6)])
def test_the_grid_is_the_papers(rows, inputs, smoothness):
    assert_allclose(lepski_bandwidths(rows, inputs, smoothness), lepski_ladder(rows, inputs, smoothness))


def test_each_candidate_has_a_smoothness_that_ends_there():
    for candidate in range(len(lepski_bandwidths(4000, 1, np.inf))):
        assert len(lepski_bandwidths(4000, 1, smoothness_of_candidate(4000, candidate))) == candidate + 1


def test_the_widest_passing_candidate_is_chosen_or_else_the_narrowest():
    scores = np.array([[0, 9, 1, 9], [9, 9, 9, 9], [np.nan, 9, 9, 9]])
    assert choose_candidate(scores, 1, np.arange(4))[:, -1].tolist() == [2, 0, 1]


def test_only_a_candidate_below_the_top_retreats():
    scores = np.array([[0, 0, 0, 9], [0, 0, 0, 0], [np.nan, 0, 9, 9]])
    assert choose_candidate(scores, 1, np.array([0, 0, 1, 2]))[:, -1].tolist() == [1, 3, 1]
