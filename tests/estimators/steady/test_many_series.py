import os
import warnings

import numpy as np
import pandas as pd
import pytest

from steadfit import DoubtWarning, SteadyRegressor, baseline, smooth
from steadfit.core.runtime import processes, threads
from steadfit.estimators.inputs._columns import Columns
from steadfit.estimators.steady import _series

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.DoubtWarning")


@pytest.fixture
def stack():
    """Five series, of which the third has no label."""
    random = np.random.default_rng(0)
    x = random.random(150)
    Y = np.sin(np.outer(x, np.arange(2, 7))) + random.normal(0, 0.1, (150, 5)) + 3 * (random.random((150, 5)) < 0.05)
    x[3], Y[:, 2], Y[::7, 1] = np.nan, np.nan, np.nan
    return x, Y


@pytest.fixture
def long(stack):
    """The same series as shuffled rows, some without a key."""
    x, Y = stack
    rows = pd.DataFrame({"x": np.repeat(x, 5), "y": Y.ravel(), "key": list("abcde") * 150})
    rows.loc[::41, "key"] = None
    return rows.sample(frac=1, random_state=0, ignore_index=True)


def alone(x, y, **more):
    return np.full(len(more.get("at", x)), np.nan) if np.isnan(y).all() else smooth(x, y, **more)


@pytest.mark.parametrize("more", [{}, {"at": [0.1, np.nan, 0.7], "bounds": (None, 0.8)}])
def test_columns_are_fitted_as_one_by_one(stack, more):
    x, Y = stack
    np.testing.assert_array_equal(smooth(x, Y, **more), np.column_stack([alone(x, y, **more) for y in Y.T]))


@pytest.mark.parametrize("kind", ["plain", "far", "tied", "wrapped", "two"])
def test_columns_that_share_their_inputs_are_fitted_as_one_by_one(kind):
    random = np.random.default_rng(0)
    x = random.permutation(120) + {"far": 1e6 * np.eye(120)[0]}.get(kind, 0.0)
    x = {"tied": x // 2, "two": np.c_[x, random.random(120)]}.get(kind, x)
    Y = np.sin(x.reshape(120, -1)[:, :1] * np.pi / 20 + np.arange(3)) + 0.1 * random.standard_t(2, (120, 3))
    more = {"period": 40} if kind == "wrapped" else {}
    np.testing.assert_array_equal(smooth(x, Y, **more), np.column_stack([smooth(x, y, **more) for y in Y.T]))


def test_keys_are_fitted_as_one_by_one(long):
    wanted = np.full(len(long), np.nan)
    for _, rows in long.groupby("key"):
        wanted[rows.index] = alone(rows.x, rows.y)
    np.testing.assert_array_equal(smooth(long.x, long.y, by=long.key), wanted)
    codes = long.key.map({key: 1e9 + code / 4 for code, key in enumerate("abcde")}).to_numpy(float)
    np.testing.assert_array_equal(smooth(long.x, long[["y", "y"]], by=codes), np.c_[wanted, wanted])
    assert np.isnan(smooth(long.x, long.y, by=[None] * len(long))).all()


def test_processes_give_the_same_fits(stack, long, with_helpers):
    x, Y = stack
    np.testing.assert_array_equal(smooth(x, Y), smooth(x, Y, n_jobs=1))
    np.testing.assert_array_equal(smooth(long.x, long.y, by=long.key), smooth(long.x, long.y, by=long.key, n_jobs=1))
    np.testing.assert_array_equal(baseline(x, np.tile(Y, 30)), np.tile(baseline(x, Y), 30))


def where(jobs):
    return list(processes.map_fits(lambda k: (k, os.getpid(), threads.thread_count(None)), range(9), 9, jobs))


def test_only_long_work_leaves_the_process(request):
    assert {pid for _, pid, _ in where(None)} == {os.getpid()}
    request.getfixturevalue("with_helpers")
    assert {pid for _, pid, _ in where(1)} == {os.getpid()}
    order, pids, cores = zip(*where(None), strict=True)
    assert (order, cores[1:]) == (tuple(range(9)), (1,) * 8)
    assert pids[1] != pids[-1] == os.getpid()


def test_the_first_error_is_raised_and_a_lost_helper_is_replaced(with_helpers):
    with pytest.raises(ValueError, match="first"):
        list(processes.map_fits(int, ["1", "first", *["later"] * 7], 9))
    here = os.getpid()
    assert list(processes.map_fits(lambda k: k if os.getpid() == here else os._exit(1), range(9), 9)) == list(range(9))
    assert len({pid for _, pid, _ in where(None)}) == 2


@pytest.mark.parametrize("hints", [{}, {"extrapolate": "nan"}, {"extrapolate": "linear", "monotone": 1}])
@pytest.mark.parametrize("rows", [2, 200, 30_000])
def test_a_smooth_is_the_estimators_prediction(rows, hints):
    random, at = np.random.default_rng(rows), np.linspace(-0.1, 1.1, 50)
    x = random.random(rows)
    y = np.tanh(5 * x) + 0.1 * random.standard_t(2, rows)
    wanted = SteadyRegressor(**hints).fit(x[:, None], y).predict(at[:, None])
    np.testing.assert_array_equal(smooth(x, y, at, **hints), wanted)


def test_many_series_warn_once():
    x = np.linspace(0, 1, 400)
    Y = np.outer(x, [5, -5, -5, -5]) + np.random.default_rng(1).normal(0, 0.1, (400, 4))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DoubtWarning)
        smooth(x, Y, monotone=1)
        smooth(np.tile(x, 4), Y.T.ravel(), by=np.repeat(list("abcd"), 400), monotone=1)
    assert [list(warning.message.doubts) for warning in caught] == [[1, 2, 3], ["b", "c", "d"]]
    assert str(caught[0].message).startswith("3 series in doubt, such as 1: ")
    assert caught[0].filename == __file__


def test_a_series_knows_only_its_own_levels():
    columns = Columns((), ("category",), (("a", "b", "c"),))
    own, fitted, places = _series._narrowed(columns, np.c_[[2, 0, np.nan]], np.c_[[0, 1, 2, 3, np.nan]])
    assert own.levels == (("a", "c"),)
    np.testing.assert_array_equal(np.r_[fitted, places].ravel(), [1, 0, np.nan, 0, 2, 1, 2, np.nan])


@pytest.mark.parametrize(("more", "cause"), [({"by": [1, 2]}, "by must have one"), ({"by": [1] * 150, "at": 0}, "at")])
def test_bad_keys_are_refused(stack, more, cause):
    with pytest.raises(ValueError, match=cause):
        smooth(*stack, **more)


def test_dask_gives_the_values_in_memory(long):
    dd = pytest.importorskip("dask.dataframe")
    rows = dd.from_pandas(long, npartitions=4)
    rows, long = rows.map_partitions(lambda part: part[part.index >= 200]), long[200:]  # empties a block
    wanted = smooth(long.x, long.y, by=long.key)
    np.testing.assert_array_equal(smooth(rows.x, rows.y, by=rows.key).compute(), wanted)
    np.testing.assert_array_equal(smooth(rows.x.values, long.y, by=long.key).compute(), wanted)
    with pytest.raises(ValueError, match="outliers"):
        smooth(rows.x, rows.y, by=rows.key, outliers="left")
