"""The default estimator on a real cluster of two local processes, against the same rows in memory."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from dask.base import tokenize
from distributed import Client, LocalCluster, get_task_stream
from made_up_rows import DAY, site_log
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from steadfit import SteadyRegressor, load, save, smooth

ROWS = 30_000  # too many to use whole, so one input goes through the sample and the sums


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},  # else it asks for a fixed port
    ) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def client(cluster):
    with Client(cluster) as client:
        yield client


def make(rows=ROWS, inputs=1):
    """Sorted by the first input. The rows from 40% to 45% are all bad, and so are some others."""
    random = np.random.default_rng(inputs)
    X = random.random((rows, inputs))
    X = X[np.argsort(X[:, 0])]
    y = np.sin(6 * X[:, 0]) + X[:, -1] ** 2 + random.normal(0, 0.2, rows)
    y[random.random(rows) < 0.05] -= 4
    y[rows * 40 // 100 : rows * 45 // 100] += 10
    return X, y


@pytest.fixture(scope="module")
def data():
    X, y = make()
    return X, y, SteadyRegressor().fit(X, y)


def assert_same_fit(model, wanted, X):
    assert_allclose(model.predict(X), wanted.predict(X), rtol=0, atol=1e-6)
    assert_allclose(
        model.predict_interval(X[:50], kind="curve"), wanted.predict_interval(X[:50], kind="curve"), 0, 1e-6
    )
    assert (model.n_rows_, model.n_flagged_) == (wanted.n_rows_, wanted.n_flagged_)
    assert [region.rows for region in model.suspect_regions_] == [region.rows for region in wanted.suspect_regions_]


@pytest.mark.parametrize(
    ("x_chunks", "y_chunks"),
    [(ROWS, ROWS), (1700, 1700), ((0, 1, 9999, 0, 0, 20_000, 0), (0, 7, 0, 9993, 5000, 15_000, 0))],
    ids=["one", "many", "uneven and empty"],
)
def test_chunks_do_not_change_the_fit(data, x_chunks, y_chunks):
    X, y, wanted = data
    model = SteadyRegressor().fit(da.from_array(X, (x_chunks, 1)), da.from_array(y, (y_chunks,)))
    assert_same_fit(model, wanted, X)
    assert_array_equal(model.inlier_mask_.compute(), wanted.inlier_mask_)


def test_a_chunk_of_only_bad_rows_is_rejected(data):
    X, y, wanted = data
    chunks = (12_000, 1500, 16_500)
    model = SteadyRegressor().fit(da.from_array(X, (chunks, 1)), da.from_array(y, (chunks,)))
    assert_same_fit(model, wanted, X)
    assert not model.inlier_mask_.blocks[1].any().compute()
    assert np.abs(model.predict(X) - np.sin(6 * X[:, 0]) - X[:, 0] ** 2).max() < 0.1


@pytest.mark.parametrize(("rows", "inputs"), [(300, 1), (45_000, 2), (80_000, 4)])
def test_few_rows_and_more_inputs(rows, inputs):
    X, y = make(rows, inputs)
    model = SteadyRegressor().fit(da.from_array(X, (rows // 7, 1)), y)
    assert_same_fit(model, SteadyRegressor().fit(X, y), X)


def test_unknown_chunk_sizes(data):
    X, y, wanted = data
    padded = da.from_array(np.insert(np.column_stack([X, y]), np.arange(0, ROWS, 3), np.nan, axis=0), (9000, 2))
    rows = padded[~da.isnan(padded[:, 0])]
    model = SteadyRegressor().fit(rows[:, :1], rows[:, 1])
    assert np.isnan(rows.shape[0])
    assert_same_fit(model, wanted, X)
    assert_allclose(model.predict(rows[:, :1]).compute(), wanted.predict(X), atol=1e-6)


@pytest.mark.parametrize("kind", ["str", "datetime64[s, UTC]"])
def test_a_frame_with_weights_groups_and_empty_partitions(data, kind):
    X, y, _ = data
    random = np.random.default_rng(0)
    device = np.maximum(random.integers(-20, 11, ROWS), 0)  # device 0 has two thirds of the rows, and reads wrong
    table = pd.DataFrame({"x": X[:, 0], "y": y + 2 * (device == 0), "weight": random.integers(0, 4, ROWS)})
    table = table.assign(device=pd.Series(device).astype(kind), y=table["y"].astype("Float64"))
    frame = dd.from_pandas(table, npartitions=10)
    frame, table = (rows[(rows["x"] > 0.12) & ((rows["x"] < 0.68) | (rows["x"] > 0.82))] for rows in (frame, table))
    assert frame.map_partitions(len).compute().tolist().count(0) == 2
    model, wanted = (
        SteadyRegressor().fit(rows[["x"]], rows["y"], rows["weight"], rows["device"]) for rows in (frame, table)
    )
    assert_same_fit(model, wanted, table[["x"]])
    assert_array_equal(model.feature_names_in_, ["x"])
    assert_array_equal(model.inlier_mask_.compute(), wanted.inlier_mask_)
    assert not wanted.inlier_mask_[device[table.index] == 0].any()


def test_columns_stay_together_through_a_shuffle(data):
    X, y, wanted = data
    frame = dd.from_pandas(pd.DataFrame({0: X[:, 0], 1: y, 2: np.arange(ROWS) % 97}), npartitions=12)
    with dask.config.set(scheduler="threads", num_workers=4):  # their shuffle leaves the rows in no fixed order
        frame = frame.shuffle(2, shuffle_method="disk")
        assert_same_fit(SteadyRegressor().fit(frame[[0]], frame[1]), wanted, X)


@pytest.mark.parametrize("persist", [False, True])
def test_from_parquet_and_back(data, tmp_path, persist):
    X, y, wanted = data
    table = pd.DataFrame({"x": X[:, 0], "y": y} | dict.fromkeys("abcdef", 1.0))  # Dask merges narrow reads
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path / "in")
    rows = dd.read_parquet(tmp_path / "in", columns=["x", "y"])
    rows = rows.repartition(npartitions=3).persist() if persist else rows
    model = SteadyRegressor().fit(rows[["x"]], rows["y"])
    found = model.screen(rows[["x"]], rows["y"])
    rows.assign(expected=model.predict(rows[["x"]]), flagged=found.flagged).to_parquet(tmp_path / "out")
    written = pd.read_parquet(tmp_path / "out").sort_index()
    assert_allclose(written["expected"], wanted.predict(X), atol=1e-6)
    assert_array_equal(written["flagged"], ~wanted.inlier_mask_)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(table[["x"]]), model.predict(table[["x"]]))


def test_row_wise_methods_match():
    X, y = make(2000, 2)
    model = SteadyRegressor(extrapolate="nan").fit(X, y)
    X, y[5] = 1.2 * X, np.nan
    lazy = da.from_array(X, ((700, 0, 1300), 1))

    def results(X):
        band = model.predict_interval(X, 0.8, "curve")
        return model.predict(X), model.gradient(X), model.support(X), *band, *model.screen(X, y)

    for promised, got, wanted in zip(results(lazy), dask.compute(*results(lazy)), results(X), strict=True):
        assert (promised.shape, promised.dtype) == (wanted.shape, wanted.dtype)
        assert_array_equal(got, wanted)


def test_predictions_are_lazy_and_outlive_a_refit(data):
    X, y, _ = data
    model = SteadyRegressor().fit(X[::50], y[::50])
    wanted, spoilt = model.predict(X[:10]), da.from_array(np.r_[X[:10], [[np.inf]]], (10, 1))
    lazy = model.predict(spoilt)
    model.fit(X[::50], -y[::50])
    assert_array_equal(lazy[:10].compute(), wanted)
    with pytest.raises(ValueError, match="infinity"):
        lazy.compute()


LINE = da.arange(100.0, chunks=30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LINE, LINE), r"X must have shape \(rows, inputs\)"),
        ((LINE[:, None], None), "y must have one value for each of the 100 rows of X, got None"),
        ((LINE[:, None], LINE[1:]), "y must have one value for each of the 100 rows"),
        ((LINE[:, None], da.ones((100, 2))), "y must have one value for each row of X, in a single column"),
        ((LINE[:, None], da.where(LINE == 70, np.nan, LINE)), "y contains NaN"),
        ((LINE[:, None], LINE, -LINE), "sample_weight must not be negative"),
        ((LINE[:, None], LINE, 0), "sample_weight is zero for every row"),
        ((LINE[:, None], LINE, None, [1, 2]), "groups must have one value for each of the 100 rows"),
        ((LINE[LINE < 0][:, None], LINE[LINE < 0]), "there are no rows to fit"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        SteadyRegressor().fit(*arguments)


def test_queries_are_checked_at_once(data):
    with pytest.raises(NotFittedError):
        SteadyRegressor().predict(LINE[:, None])
    with pytest.raises(ValueError, match="X has 2 features"):
        data[2].screen(da.ones((100, 2)), LINE)


def test_a_killed_worker_does_not_change_the_fit(client, data, tmp_path):
    X, y, wanted = data

    def read(block, block_id=None):
        """The worker that reads chunk 5 for the third time, in the pass that adds up the rows, waits to be killed."""
        if block_id[0] == 5:
            with (tmp_path / "reads").open("a") as reads:
                reads.write(".")
            if (tmp_path / "reads").read_text() == "...":
                (tmp_path / "new").write_text(str(os.getpid()))
                (tmp_path / "new").rename(tmp_path / "victim")
                time.sleep(60)
        return block

    before = set(client.run(os.getpid).values())
    lazy = da.from_array(X, (3000, 1)).map_blocks(read, meta=X[:0])
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(SteadyRegressor().fit, lazy, y)
        while not (tmp_path / "victim").exists() and not fitting.done():
            time.sleep(0.02)
        victim = int((tmp_path / "victim").read_text())
        assert victim in before
        psutil.Process(victim).kill()
        assert_same_fit(fitting.result(), wanted, X)
    assert victim not in client.run(os.getpid).values()


@pytest.mark.parametrize(("rows", "step"), [(1200, 3600.0), (80_000, 60.0)], ids=["whole", "sampled"])
def test_categories_holes_and_seasons_give_one_fit_in_memory_in_batches_and_on_dask(rows, step):
    X, y, _ = site_log(rows, step)
    X.loc[::50, "site"] = None
    wanted, order = SteadyRegressor().fit(X, y), np.argsort(X.site.fillna("").to_numpy(str))  # a part lacks levels
    assert wanted.seasons_ == [DAY]
    frame = dd.from_pandas(X.assign(y=y).iloc[order].reset_index(drop=True), npartitions=5)
    lazy = SteadyRegressor().fit(frame[list(X)], frame.y)
    streamed = SteadyRegressor().fit_batches(lambda: ((X.iloc[part], y[part]) for part in np.array_split(order, 7)))
    for model in (lazy, streamed):
        assert (model.seasons_, model.columns_) == (wanted.seasons_, wanted.columns_)
        assert_same_fit(model, wanted, X)
    assert_array_equal(lazy.inlier_mask_.compute(), wanted.inlier_mask_[order])
    quantiles = lazy.predict_quantile(frame[list(X)], [0.1, 0.9]).compute()
    assert_allclose(quantiles, wanted.predict_quantile(X, [0.1, 0.9])[order], rtol=0, atol=1e-6)


@pytest.mark.filterwarnings("ignore::steadfit.DoubtWarning")
def test_the_keys_of_many_series_spread_over_the_workers(client):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"x": random.random(4000), "key": random.integers(40, size=4000).astype(str)})
    rows["y"] = np.sin(rows.x * rows.key.astype(int) / 5) + random.normal(0, 0.1, 4000)
    lazy = dd.from_pandas(rows, npartitions=3)
    with get_task_stream(client) as stream:
        values = smooth(lazy.x, lazy.y, by=lazy.key).compute()
    np.testing.assert_allclose(values, smooth(rows.x, rows.y, by=rows.key), atol=1e-9)
    assert len({task["worker"] for task in stream.data if "steadfit-fit-" in str(task["key"])}) == 2


@pytest.mark.filterwarnings("ignore::steadfit.DoubtWarning")
def test_repeated_calls_send_one_task_under_each_key():
    X, y = make(600)
    lazy = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": y, "key": np.arange(600) % 2}), npartitions=3)
    seen = {}

    def scheduler(graph, keys, **_):
        graph = dict(graph.__dask_graph__() if hasattr(graph, "__dask_graph__") else graph)
        for key, task in graph.items():
            if not str(key).startswith("('steadfit-"):
                assert seen.setdefault(key, tokenize(task)) == tokenize(task), key
        return dask.get(graph, keys)

    with dask.config.set(scheduler=scheduler):
        first, second = (smooth(lazy.x, lazy.y, by=lazy.key).compute() for _ in range(2))
    assert seen
    assert_array_equal(first, second)
