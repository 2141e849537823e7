"""The room that a table's interactions share."""

from itertools import combinations

import numpy as np
import pytest

from steadfit import SteadyRegressor
from steadfit.core.spline import interactions
from steadfit.core.spline.ruler import ruler_of


@pytest.mark.parametrize("room", [200, 600, 1700])
def test_interactions_share_the_room_and_small_ones_leave_theirs(room):
    rulers = {j: ruler_of(np.arange(float(values)), 0, values - 1) for j, values in enumerate([2, 3, 20, 20, 20])}
    terms = [(2, 3), (0, 1), (3, 4), (2, 3, 4)]
    sizes = {part.tensor.inputs: part.tensor.size for part in interactions.new_effects(terms, rulers, room, 1e4, 1.0)}
    assert set(sizes) == set(terms)
    assert sizes[0, 1] == 6
    assert 0.85 * min(room, 606) < sum(sizes.values()) <= min(room, 606)


def test_a_table_with_many_interactions_outgrows_the_first_room(monkeypatch):
    random = np.random.default_rng(0)
    X = random.integers(14, size=(6000, 4)).astype(float)
    truth = sum(np.sin(X[:, a] * X[:, b] / 8) for a, b in combinations(range(4), 2))
    y = truth + random.normal(0, 0.2, 6000)

    def error():
        model = SteadyRegressor().fit(X, y)
        return np.std(model.predict(X) - truth), model.inlier_mask_.mean()

    grown, trusted = error()
    monkeypatch.setattr(interactions, "FINAL_ROOM", interactions.FIRST_ROOM)
    assert grown < min(0.12, 0.7 * error()[0])
    assert trusted > 0.995


def test_smooth_interactions_that_use_few_coefficients_still_get_room_for_all():
    random = np.random.default_rng(0)
    X = random.integers(12, size=(4000, 5)) - 5.5
    truth = sum(X[:, a] * X[:, b] / 12 for a, b in combinations(range(5), 2))
    model = SteadyRegressor().fit(X, truth + random.normal(0, 1, 4000))
    assert np.std(model.predict(X) - truth) < 0.35  # one of the ten left out would add 1
