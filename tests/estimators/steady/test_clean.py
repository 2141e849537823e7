import numpy as np
import pandas as pd
import polars as pl
import pytest

from steadfit import clean

TIME = pd.date_range("2024-01-01", periods=600, freq="h", tz="Europe/Berlin", name="when")
TRUTH = 20 + 3 * np.sin(2 * np.pi * np.arange(600) / 24)
BAD = np.isin(np.arange(600), [50, 120, 121, *range(300, 330)])


@pytest.fixture
def labels():
    y = np.where(BAD, -200, TRUTH + np.random.default_rng(0).normal(0, 0.1, 600))
    y[[120, 121]] = np.nan
    return y


def test_bad_and_missing_labels_become_the_fit_and_no_other_changes(labels):
    series = pd.Series(labels, TIME, name="air").sample(frac=1, random_state=0)
    before, cleaned = series.copy(), clean(series)
    pd.testing.assert_series_equal(series, before)
    pd.testing.assert_index_equal(cleaned.index, series.index)
    assert cleaned.name == "air"
    assert (cleaned[TIME][~BAD] == labels[~BAD]).all()
    assert cleaned[TIME][BAD].to_numpy() == pytest.approx(TRUTH[BAD], abs=0.1)


@pytest.mark.parametrize(
    "kind",
    [
        list,
        tuple,
        np.array,
        np.ma.masked_invalid,
        lambda y: y.astype(np.float32),
        lambda y: pd.Series(y, dtype="Float64"),
        lambda y: pl.Series("air", y, nan_to_null=True),
    ],
)
def test_the_result_has_the_labels_type(labels, kind):
    given = kind(labels)
    cleaned = clean(TIME, given)
    assert type(cleaned) is type(given)
    assert getattr(cleaned, "dtype", None) == getattr(given, "dtype", None)
    assert np.asarray(cleaned, float) == pytest.approx(TRUTH, abs=0.5)


def test_a_row_without_a_time_is_left_alone(labels):
    time = pd.Series(TIME).mask(np.isin(np.arange(600), [50, 120]))
    assert clean(time, labels)[[50, 120]] == pytest.approx([-200, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TRUTH,), "Series with a date index"),
        ((pd.DataFrame({"a": TRUTH}, TIME),), "Series with a date index"),
        ((pd.Series(TRUTH, TIME.astype(str)),), "to_datetime"),
        ((TIME, TRUTH[1:]), "one value for each"),
        ((TIME, np.full(600, np.nan)), "no rows"),
        ((TIME, np.ones((600, 2))), "one series"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        clean(*arguments)
