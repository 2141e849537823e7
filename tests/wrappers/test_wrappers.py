"""Estimators and attacks that hand the user's table to another estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import (
    HuberKernelRegressor,
    LipschitzCorrectedRegressor,
    PartitionMedianRegressor,
    ScreenedRegressor,
    SteadyRegressor,
    load,
    save,
)
from steadfit.audit import Ball, evade, poison

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"x": RANDOM.random(300), "site": RANDOM.choice(["a", "b"], 300), "t": pd.date_range("2024", periods=300, tz="CET")}
).set_axis(np.arange(300)[::-1])
TRUTH = (2 * FRAME["x"] + (FRAME["site"] == "b")).to_numpy()
NOISE = RANDOM.normal(0, 0.05, 300)


def by_name(*steps):
    return make_pipeline(make_column_transformer(*steps), LinearRegression())


WITH_TEXT = by_name((SimpleImputer(), ["x"]), (OneHotEncoder(), ["site"]))


class Remembers(DummyRegressor):
    def fit(self, X, y, sample_weight=None):
        self.seen_ = X, y, sample_weight
        return super().fit(X, y, sample_weight)


@parametrize_with_checks([ScreenedRegressor(), ScreenedRegressor(estimator=LinearRegression())])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", [lambda frame: frame, pl.from_pandas])
def test_the_partition_takes_the_frames_that_its_estimator_takes(form):
    model = PartitionMedianRegressor(estimator=WITH_TEXT, parts=3).fit(form(FRAME), TRUTH)
    assert_allclose(model.predict(form(FRAME)), TRUTH)
    assert_allclose(model.screen(form(FRAME), TRUTH).expected, TRUTH)
    holes = form(FRAME.assign(x=FRAME["x"].mask(np.arange(300) == 5)))
    assert np.isfinite(model.fit(holes, TRUTH).predict(holes)).all()


@pytest.mark.filterwarnings("error")
def test_wrappers_keep_names():
    X = FRAME[["x", "t"]]
    assert PartitionMedianRegressor().fit(X, NOISE).estimators_[0].feature_names_in_.tolist() == ["x", "t"]
    assert LipschitzCorrectedRegressor().fit(X, NOISE).estimator_.feature_names_in_.tolist() == ["x", "t"]


def test_the_corrected_fit_asks_a_pipeline_about_dates_by_name():
    days = FunctionTransformer(lambda frame: ((frame["t"] - FRAME["t"].iloc[0]).dt.total_seconds() / 86400).to_frame())
    y = days.transform(FRAME)["t"].to_numpy()
    model = LipschitzCorrectedRegressor(estimator=by_name((days, ["t"])), lipschitz="2/d").fit(FRAME[["t"]], y)
    assert model.corrected_
    assert_allclose(model.predict(FRAME[["t"]]), y, atol=1e-6)


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_nodes_reach_another_librarys_estimator_in_the_unit_of_its_fit(unit):
    X = pd.date_range("2024", periods=300, unit=unit).to_numpy()[:, None]
    ticks = make_pipeline(FunctionTransformer(lambda table: np.asarray(table).astype(float)), LinearRegression())
    for table in (X, pd.DataFrame(X, columns=["t"]), pl.DataFrame({"t": X[:, 0].astype("M8[D]")})):
        model = LipschitzCorrectedRegressor(estimator=ticks, lipschitz="2/d").fit(table, np.arange(300))
        assert_allclose(model.predict(table), np.arange(300), atol=0.6)


@pytest.mark.parametrize("wrapper", [PartitionMedianRegressor, ScreenedRegressor])
def test_a_wrapper_of_a_fit_that_refuses_to_extrapolate_can_be_saved(wrapper, tmp_path):
    model = wrapper(estimator=SteadyRegressor(extrapolate="raise")).fit(1 + FRAME[["x"]].to_numpy(), TRUTH)
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").predict([[1.5]]) == model.predict([[1.5]])


def test_the_corrected_fit_leaves_categories_uncorrected():
    with pytest.warns(UserWarning, match="categories"):
        model = LipschitzCorrectedRegressor(estimator=WITH_TEXT).fit(FRAME, TRUTH)
    assert_allclose(model.predict(FRAME), TRUTH)


def test_the_partition_passes_weights_on_and_deals_no_row_of_weight_zero():
    X, y = np.arange(6.0)[:, None], np.arange(6.0)
    model = PartitionMedianRegressor(estimator=Remembers(), parts=2).fit(X, y, [0.5, 0, 2, 3, 4, 0])
    assert [np.array(part.seen_[1:]).tolist() for part in model.estimators_] == [[[0, 3], [0.5, 3]], [[2, 4], [2, 4]]]


def test_whole_weights_repeat_rows_for_an_estimator_that_takes_none():
    X, weight, inner = FRAME[["x"]], np.arange(300) % 3, HuberKernelRegressor(bandwidth=0.1, threshold=1)
    model = PartitionMedianRegressor(estimator=inner, parts=1)
    repeated = np.repeat(np.arange(300), weight)
    assert_allclose(model.fit(X, TRUTH, weight).predict(X), inner.fit(X.iloc[repeated], TRUTH[repeated]).predict(X))
    with pytest.raises(ValueError, match="takes no sample_weight"):
        model.fit(X, TRUTH, weight / 2)


def test_poison_takes_frames_with_text_dates_and_holes():
    holes = FRAME.assign(x=FRAME["x"].mask(np.arange(300) == 5))
    for at in (None, holes[:3]):
        bad = poison(holes, TRUTH + NOISE, 10, estimator=WITH_TEXT, at=at, refits=5, random_state=0)
        before, after = (WITH_TEXT.fit(holes, y).predict(holes if at is None else at) for y in (TRUTH + NOISE, bad.y))
        assert 0 < len(bad.rows) <= 10
        assert bad.damage == pytest.approx(np.sqrt(np.mean((after - before) ** 2)))


@pytest.mark.parametrize("form", [lambda frame: frame, pl.from_pandas])
def test_evade_moves_dates_by_seconds_and_returns_dates(form):
    X = form(FRAME[["t"]])
    model = SteadyRegressor().fit(X, np.arange(300) + NOISE)
    moved = evade(model, X[100:103], np.zeros(3), Ball(2 * 86400))
    assert_allclose(model.predict(moved) - model.predict(X[100:103]), 2, atol=0.1)


@pytest.mark.parametrize("form", [lambda frame: frame, pl.from_pandas])
def test_a_screened_regressor_gets_the_trusted_rows_as_they_were(form):
    X, bad = form(FRAME[["x", "t"]]), np.arange(300) % 10 == 0
    y, weight = 2 * FRAME["x"].to_numpy() + NOISE + 5 * bad, 1.0 + np.arange(300) % 2
    model = ScreenedRegressor(estimator=Remembers()).fit(X, y, weight)
    assert_array_equal(model.inlier_mask_, SteadyRegressor().fit(X, y, weight).inlier_mask_)
    assert not model.inlier_mask_[bad].any()
    assert model.estimator_.seen_[0].equals(form(FRAME[["x", "t"]][model.inlier_mask_]))
    assert_array_equal(model.estimator_.seen_[1:], [y[model.inlier_mask_], weight[model.inlier_mask_]])
    line = ScreenedRegressor(estimator=by_name(("passthrough", ["x"]))).fit(X, y)
    assert_allclose(line.predict(X), 2 * FRAME["x"], atol=0.03)


def test_the_screener_takes_hints():
    y = NOISE + 5 * (np.arange(300) == 0) - 5 * (np.arange(300) == 1)
    model = ScreenedRegressor(estimator=LinearRegression(), screener=SteadyRegressor(outliers="above"))
    assert model.fit(FRAME[["x"]], y).inlier_mask_[:2].tolist() == [False, True]
    with pytest.raises(ValueError, match="screener must be"):
        ScreenedRegressor(screener=LinearRegression()).fit(FRAME[["x"]], y)
