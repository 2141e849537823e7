"""Certificates read their rows as the model does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from steadfit import HuberKernelRegressor, PartitionMedianRegressor, SteadyRegressor
from steadfit.audit import Ball, poisoning_range, prediction_range

DAYS = pd.DataFrame({"t": pd.date_range("2024", periods=200, unit="us")})
SECONDS = DAYS.to_numpy().astype("M8[s]").astype(float)
Y = np.sin(np.arange(200) / 30) + np.random.default_rng(0).normal(0, 0.1, 200)


@pytest.mark.parametrize(
    ("model", "certify", "size"),
    [
        (SteadyRegressor(), prediction_range, Ball(86400)),
        (HuberKernelRegressor(bandwidth=9e5, threshold=0.2), poisoning_range, 2),
        (PartitionMedianRegressor(parts=3), poisoning_range, 1),
    ],
)
def test_dates_are_certified_as_seconds(model, certify, size):
    on_dates = certify(model.fit(DAYS, Y), DAYS[::20].astype("datetime64[ns]"), size)
    assert_array_equal(on_dates, certify(model.fit(SECONDS, Y), SECONDS[::20], size))


def test_parts_that_pick_columns_by_name_are_certified():
    X = pd.DataFrame({"x": np.arange(200.0)})
    inner = make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearRegression())
    model = PartitionMedianRegressor(estimator=inner, parts=3).fit(X, Y)
    parts = np.array([part.predict(X) for part in model.estimators_])
    assert_array_equal(poisoning_range(model, X, 1), [parts.min(axis=0), parts.max(axis=0)])
