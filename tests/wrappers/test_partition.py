import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import PartitionMedianRegressor


class Remembers(DummyRegressor):
    def fit(self, X, y):
        self.seen_ = y.tolist()
        return super().fit(X, y)


@parametrize_with_checks([PartitionMedianRegressor()])
def test_scikit_learn(estimator, check):
    check(estimator)


def test_rows_are_dealt_in_turn_and_ties_go_by_position():
    X, y = [[1, 0], [0, 5], [1, 0], [0, 2], [1, 0], [2, -1], [1, 0]], [9, 1, 4, 0, 7, 20, 2]
    model = PartitionMedianRegressor(estimator=Remembers(), parts=3).fit(X, y)
    assert [part.seen_ for part in model.estimators_] == [[0, 4, 20], [1, 7], [9, 2]]
    assert model.predict([[0, 0]]) == np.median([8, 4, 5.5])


def test_a_changed_label_reaches_one_part_even_with_ties_and_a_random_estimator():
    rng = np.random.default_rng(0)
    X, y, queries = rng.integers(0, 5, (60, 2)), rng.normal(size=60), rng.uniform(0, 4, (100, 2))

    def parts(labels):
        model = PartitionMedianRegressor(estimator=ExtraTreeRegressor(), parts=4).fit(X, labels)
        return np.array([part.predict(queries) for part in model.estimators_])

    assert_array_equal(parts(y), parts(y))
    for row in range(0, 60, 7):
        assert (parts(np.where(np.arange(60) == row, -1e3, y)) != parts(y)).any(axis=1).sum() <= 1


@pytest.mark.parametrize("setting", [{"parts": 0}, {"parts": 2.5}, {"parts": 11}, {"estimator": 3}], ids=str)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        PartitionMedianRegressor(**setting).fit(np.arange(10.0)[:, None], np.arange(10.0))
