"""The path from a user's columns to a model's numbers."""

import datetime as dt
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import steadfit
from steadfit import HuberKernelRegressor, SteadyRegressor, load, save, smooth
from steadfit.estimators.inputs._columns import MOST_LEVELS, learn
from steadfit.estimators.steady import regressor
from steadfit.views import plot_curve

pytestmark = pytest.mark.filterwarnings("error")

ESTIMATORS = [getattr(steadfit, name) for name in steadfit.__all__ if name.endswith("Regressor")]
DAYS = pd.date_range("2024-01-01", periods=300, freq="D", unit="us")
SECONDS = np.array([day.replace(tzinfo=dt.UTC).timestamp() for day in DAYS.to_pydatetime()])
Y = np.sin(np.arange(300) / 30) + np.random.default_rng(0).normal(0, 0.1, 300)
ZONED = DAYS.tz_localize("UTC").tz_convert(dt.timezone(dt.timedelta(hours=5, minutes=30)))
DATES = {
    **{unit: pd.DataFrame({"t": DAYS.as_unit(unit)}) for unit in ("s", "ms", "us", "ns")},
    "zone": pd.DataFrame({"t": ZONED}),
    "period": pd.DataFrame({"t": DAYS.to_period()}),
    "date objects": pd.DataFrame({"t": DAYS.date}),
    "zoned objects": pd.DataFrame({"t": pd.Series(list(ZONED.to_pydatetime()), dtype=object)}),
    "arrow dates": pd.DataFrame({"t": pd.Series(DAYS.date, dtype="date32[pyarrow]")}),
    "arrow zone": pd.DataFrame({"t": pd.Series(ZONED).astype("timestamp[ns, tz=Asia/Tokyo][pyarrow]")}),
    "polars date": pl.DataFrame({"t": DAYS.date.tolist()}),
    "polars zone": pl.DataFrame({"t": DAYS.to_numpy()}).cast(pl.Datetime("ns", "Asia/Tokyo")),
    "arrow table": pa.table({"t": DAYS.to_numpy()}),
}


@pytest.mark.parametrize("form", DATES)
def test_a_date_is_seconds_since_1970_in_any_form(form):
    columns, rows = learn(DATES[form])
    assert (columns.names, columns.kinds) == (("t",), ("date",))
    assert_array_equal(rows[:, 0], SECONDS)


@pytest.mark.parametrize(
    ("X", "kind", "number"),
    [
        (np.array([["1970-02"], ["NaT"]], "M8[M]"), "date", 31 * 86400),
        (np.array([[-1500], ["NaT"]], "M8[ms]"), "date", -1.5),
        ([[dt.date(9999, 1, 1)], [None]], "date", 253370764800),
        (pd.DataFrame({"a": pd.to_datetime([1, None], unit="ns")}), "date", 1e-9),
        (pd.DataFrame({"a": pd.PeriodIndex(["1970-02", None], freq="M")}), "date", 31 * 86400),
        (pd.DataFrame({"a": pd.to_timedelta([-2, None], unit="h")}), "duration", -7200),
        (pl.DataFrame({"a": [dt.timedelta(minutes=1), None]}), "duration", 60),
        ([[dt.timedelta(minutes=1)], [pd.NaT]], "duration", 60),
        (pd.DataFrame({"a": [3, None]}, dtype="Int64"), "number", 3),
        (pl.DataFrame({"a": [Decimal("2.5"), None]}), "number", 2.5),
        ([[Decimal("2.5")], [pd.NA]], "number", 2.5),
        (np.ma.masked_invalid([[2], [np.inf]]), "number", 2),
        (np.ma.masked_equal([["a"], ["b"]], "b"), "category", 0),
        (pd.DataFrame({"a": [True, None]}, dtype="boolean"), "category", 0),
        (pl.DataFrame({"a": [True, None]}), "category", 0),
    ],
)
def test_a_missing_cell_is_nan_in_any_form(X, kind, number):
    columns, rows = learn(X)
    assert columns.kinds == (kind,)
    assert_array_equal(rows, [[number], [np.nan]])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_method_gives_one_answer_for_one_instant(estimator, tmp_path):
    save(estimator().fit(DATES["us"], Y), tmp_path / "model")
    model, plain = load(tmp_path / "model"), estimator().fit(SECONDS[:, None], Y)
    methods = ("predict", "gradient", "support", "predict_interval", "bandwidth_at")
    for form in ("ns", "period", "polars zone"):
        for method in (name for name in methods if hasattr(plain, name)):
            assert_array_equal(getattr(model, method)(DATES[form]), getattr(plain, method)(SECONDS[:, None]))
        if hasattr(plain, "screen"):
            assert_array_equal(model.screen(DATES[form], Y).score, plain.screen(SECONDS[:, None], Y).score)
    with pytest.raises(ValueError, match="holds dates where numbers are needed"):
        plain.predict(DAYS.to_numpy()[:, None])
    with pytest.raises(ValueError, match="'t': it holds durations where dates are needed"):
        model.predict(pd.DataFrame({"t": DAYS - DAYS[0]}))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(pd.DataFrame({"other": DAYS}))


def test_dates_in_batches_and_on_dask_give_the_fit_in_memory():
    wanted = SteadyRegressor().fit(DATES["us"], Y).predict(DATES["us"])
    batches = [(DATES["s"][:100], Y[:100]), (DATES["polars zone"][100:], Y[100:])]
    assert_allclose(SteadyRegressor().fit_batches(lambda: batches).predict(DATES["ns"]), wanted)
    lazy = SteadyRegressor().fit(dd.from_pandas(DATES["zone"], npartitions=3), Y)
    assert_allclose(lazy.predict(dd.from_pandas(DATES["ns"], npartitions=2)).compute(), wanted)


@pytest.mark.parametrize("estimator", [SteadyRegressor, HuberKernelRegressor])
def test_a_plot_has_dates_on_its_axis_and_trusts_no_row_outside(estimator):
    ax = plot_curve(estimator().fit(DATES["s"][:250], Y[:250]), DATES["zone"], Y, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    labels = [*ax.get_xticklabels(), ax.xaxis.get_offset_text()]
    assert any("2024" in label.get_text() for label in labels)
    assert not any("trusted" in text.get_text() for text in ax.get_legend().get_texts())


def test_smooth_takes_periods_and_places_in_another_form():
    wanted = smooth(SECONDS, Y)
    assert_allclose(smooth(DAYS.to_period(), Y), wanted)
    assert_allclose(smooth(pd.Series(ZONED, name="t"), Y, at=pl.Series("when", DAYS.to_numpy()[:3])), wanted[:3])
    assert_allclose(smooth(DAYS, Y, at=DAYS[7]), wanted[7:8])


@pytest.mark.parametrize(
    ("estimator", "setting", "given", "seconds"),
    [
        (SteadyRegressor, "period", "27w", 27 * 604_800),
        (SteadyRegressor, "period", [pd.Timedelta(days=188)], 188 * 86400),
        (SteadyRegressor, "bandwidth", np.timedelta64(9, "D"), 9 * 86400),
        (SteadyRegressor, "lipschitz", "0.5/d", 0.5 / 86400),
        (HuberKernelRegressor, "bandwidth", dt.timedelta(days=9), 9 * 86400),
        (HuberKernelRegressor, "domain", (DAYS[9], DAYS[99].date()), (SECONDS[9], SECONDS[99])),
        (steadfit.LocalPolynomialRegressor, "bandwidth", "9.5 d", 9.5 * 86400),
        (steadfit.PiecewisePolynomialRegressor, "radius", "0.5y", 365.2425 * 43200),
        (steadfit.LipschitzCorrectedRegressor, "lipschitz", "0.001/2h", 0.001 / 7200),
    ],
)
def test_settings_along_dates_take_units(estimator, setting, given, seconds, tmp_path):
    save(estimator(**{setting: given}).fit(DATES["ns"], Y), tmp_path / "model")
    wanted = estimator(**{setting: seconds}).fit(DATES["s"], Y).predict(DATES["s"])
    assert_array_equal(load(tmp_path / "model").predict(DATES["s"]), wanted)


def test_a_unit_must_be_known_and_needs_dates():
    with pytest.raises(ValueError, match=r"period must be like '7d'.*'1 moon'"):
        SteadyRegressor(period="1 moon").fit(DATES["s"], Y)
    with pytest.raises(ValueError, match="holds no dates"):
        SteadyRegressor(period="1d").fit(SECONDS[:, None], Y)


HIDDEN = np.arange(300) % 50 == 7
HOLES = {
    "masked": np.ma.array(Y + 9 * HIDDEN, mask=HIDDEN),
    "pd.NA": pd.Series(Y, dtype="Float64").mask(HIDDEN),
    "null": pl.Series(np.where(HIDDEN, np.nan, Y), nan_to_null=True),
    "list": [pd.NA if hidden else label for hidden, label in zip(HIDDEN, Y, strict=True)],
}


@pytest.mark.parametrize("form", HOLES)
def test_a_missing_label_is_refused_by_fit_reported_by_screen_and_skipped_by_smooth(form):
    X = SECONDS[:, None]
    for estimator in ESTIMATORS:
        with pytest.raises(ValueError, match="y contains NaN"):
            estimator().fit(X, HOLES[form])
    model = SteadyRegressor().fit(X[~HIDDEN], Y[~HIDDEN])
    assert_array_equal(model.screen(X, HOLES[form]).reason == "missing", HIDDEN)
    assert_array_equal(smooth(SECONDS, HOLES[form]), model.predict(X))


def test_a_mask_is_kept_on_dask():
    with pytest.raises(ValueError, match="y contains NaN"):
        SteadyRegressor().fit(da.from_array(SECONDS[:, None], 100), da.from_array(HOLES["masked"], 70, asarray=False))


def test_a_row_whose_only_input_is_nat_is_missing():
    X = DATES["ns"].mask(HIDDEN[:, None])
    assert_array_equal(SteadyRegressor().fit(DATES["s"], Y).screen(X, Y).reason == "missing", HIDDEN)
    assert_array_equal(np.isnan(smooth(X, Y)), HIDDEN)
    with pytest.raises(ValueError, match="'t' contains NaN"):
        HuberKernelRegressor().fit(X, Y)


def test_every_batch_must_have_the_same_columns():
    frame = pd.DataFrame({"a": SECONDS, "b": Y})
    with pytest.raises(ValueError, match="same order"):
        SteadyRegressor().fit_batches(lambda: [(frame, Y), (frame[["b", "a"]], Y)])
    with pytest.raises(ValueError, match="'a': it holds dates"):
        SteadyRegressor().fit_batches(lambda: [(frame, Y), (frame.assign(a=DAYS), Y)])


@pytest.mark.parametrize("estimator", [SteadyRegressor, HuberKernelRegressor, steadfit.LipschitzCorrectedRegressor])
def test_random_state_may_be_a_generator(estimator, tmp_path):
    first, second = (estimator(random_state=np.random.RandomState(1)).fit(DATES["s"], Y) for _ in range(2))
    save(second, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(DATES["s"]), first.predict(DATES["s"]))


SITES = ["b", "a", None, "10", "b", "9"]


@pytest.mark.parametrize(
    "form",
    [
        lambda cells: [[cell] for cell in cells],
        lambda cells: pd.DataFrame({"site": cells}),
        lambda cells: pd.DataFrame({"site": cells}, dtype=object),
        lambda cells: pd.DataFrame({"site": pd.Categorical(cells, ["unused", "new", "b", "a", "9", "10"])}),
        lambda cells: pl.DataFrame({"site": cells}),
        lambda cells: pl.DataFrame({"site": cells}, {"site": pl.Categorical}),
    ],
)
def test_levels_are_coded_in_the_order_of_their_text(form):
    columns, rows = learn(form(SITES))
    assert columns.levels == (("10", "9", "a", "b"),)
    assert_array_equal(rows[:, 0], [3, 2, np.nan, 0, 3, 1])
    assert_array_equal(columns.encode(form(["new", "a", None]))[:, 0], [4, 2, np.nan])


def test_declared_codes_and_booleans_match_however_they_are_stored():
    frame = pd.DataFrame({"x": [0.5, 1, 2], "site": [2**60 + 1, 2**60, 7], "on": [True, False, True]})
    for categorical in ("site", [1], np.array(["site"])):
        columns, rows = learn(frame, "all", categorical)
        assert_array_equal(rows, [[0.5, 1, 1], [1, 0, 0], [2, 2, 1]])
    assert_array_equal(columns.encode(pl.from_pandas(frame)), rows)
    assert_array_equal(columns.encode(np.array([[3, 7.0, 0], [3, 8, np.nan]])), [[3, 2, 0], [3, 3, np.nan]])
    assert_array_equal(columns.encode(columns.marked(rows)), rows)
    assert_array_equal(learn(frame[["on"]], "none")[1], [[1], [0], [1]])
    for wrong in ("place", 3, [True, False, False]):
        with pytest.raises(ValueError, match="categorical must be"):
            learn(frame, "all", wrong)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1.5, "n/a"], r"mixes.*'n/a'"),
        (["1.5", "2.25", "n/a"], "written as text"),
        (["2024-01-01", "2024-01-02"], "written as text"),
        ([f"id {k}" for k in range(MOST_LEVELS + 1)], "over 10,000 levels"),
    ],
)
def test_text_that_is_no_category_is_refused(cells, cause):
    with pytest.raises(ValueError, match=f"input 'a'.*{cause}"):
        learn(pd.DataFrame({"a": cells}))


def test_memory_batches_and_dask_hand_the_fit_the_same_numbers(monkeypatch):
    seen = []

    def record(self, columns, source, like, masks):
        seen.append((columns, np.concatenate(source.total(lambda batch: [batch.X], list.__add__))))
        raise InterruptedError

    monkeypatch.setattr(SteadyRegressor, "_fit", record)
    monkeypatch.setattr(regressor, "_refuse_missing_inputs", lambda columns, X: X, raising=False)
    frame = pd.DataFrame({"t": DAYS[:6], "site": [None, None, *SITES[2:]], "code": [5, 5, 3, 3, 1, 40]})
    frame["on"], model = frame["code"] > 4, SteadyRegressor(categorical="code")
    for fit in (
        lambda: model.fit(frame, Y[:6]),
        lambda: model.fit_batches(lambda: ((frame[k : k + 2], Y[k : k + 2]) for k in (0, 2, 4, 300))),
        lambda: model.fit(dd.from_pandas(frame, npartitions=3), Y[:6]),
    ):
        with pytest.raises(InterruptedError):
            fit()
    assert seen[0][0].levels == ((), ("10", "9", "b"), ("1", "3", "40", "5"), ("False", "True"))
    for columns, rows in seen[1:]:
        assert columns == seen[0][0]
        assert_array_equal(rows, seen[0][1])


def test_only_categories_cost_a_pass(monkeypatch):
    monkeypatch.setattr(SteadyRegressor, "_fit", lambda *args, **more: None)
    for categorical, calls in ((None, 1), (0, 2)):
        made = []
        SteadyRegressor(categorical=categorical).fit_batches(lambda made=made: made.append(1) or [([[1]], [1])])
        assert len(made) == calls
