import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from steadfit import HuberKernelRegressor
from steadfit.estimators.steady._events import NEIGHBOURS, Flagged, events, merge, times_around
from steadfit.estimators.steady.regressor import SteadyRegressor

ROWS = 3000
TIMES = pd.date_range("2024-03-01", periods=ROWS, freq="10min")
OUTAGE = slice(1000, 1072)


@pytest.fixture(scope="module")
def turbine():
    """Twelve hours at 300 kW too little, in which two readings are right, and one spike."""
    random = np.random.default_rng(0)
    X = random.uniform(5, 15, (ROWS, 1))
    model = SteadyRegressor().fit(X, 100 * X[:, 0] + random.normal(0, 5, ROWS))
    y = 100 * X[:, 0] + random.uniform(-5, 5, ROWS)
    y[OUTAGE] -= 300
    y[[1020, 1050]] += 300
    y[2000] += 900
    return model, X, y


def spans(places, rows=10_000):
    time = np.array(places, float)
    flagged = Flagged(time, np.ones(len(time)), np.full(len(time), b"above"))
    found = merge(flagged, times_around(flagged.moments(), np.arange(float(rows))), False)
    return list(zip(time[found.first], time[found.last], strict=True))


def test_an_outage_is_one_event_with_its_energy(turbine):
    outage, spike = events(*turbine, time=TIMES)
    assert outage[:3] == (TIMES[1000], TIMES[1071], 70)
    assert outage.excess == pytest.approx(-300 * 70 / 6, rel=0.01)
    assert spike[:4] == (TIMES[2000], TIMES[2000], 1, "above")
    assert spike.excess == pytest.approx(900 / 6, rel=0.01)


def test_without_a_time_rows_count_from_zero(turbine):
    outage, spike = events(*turbine)
    assert (outage.start, outage.end, spike.start) == (1000, 1071, 2000)
    assert type(outage.start) is int
    assert outage.excess == pytest.approx(-300 * 70, rel=0.01)


@pytest.mark.parametrize(
    ("time", "hours"),
    [
        (pd.Series(TIMES.tz_localize("Asia/Tokyo"), index=np.arange(ROWS)[::-1]), 1 / 6),
        (TIMES.to_numpy(), 1 / 6),
        (TIMES.to_period("10min"), 1 / 6),
        (list(TIMES.to_pydatetime()), 1 / 6),
        (pl.Series(TIMES.to_numpy()), 1 / 6),
        (TIMES - TIMES[0], 1 / 6),
        (np.arange(ROWS) / 7, 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_times_come_back_as_they_were_given(turbine, time, hours):
    outage, given = events(*turbine, time=time)[0], list(time)
    assert (outage.start, outage.end, type(outage.start)) == (given[1000], given[1071], type(given[1000]))
    assert outage.excess == pytest.approx(-300 * 70 * hours, rel=0.01)


def test_a_date_input_is_the_time_for_any_estimator():
    X, y = pd.DataFrame({"t": TIMES}), np.random.default_rng(0).uniform(-1, 1, ROWS)
    model = HuberKernelRegressor(bandwidth="2d").fit(X, y)
    assert events(model, X, y) == []
    y[50:56] = 20
    (event,) = events(model, X, y)
    assert event[:4] == (TIMES[50], TIMES[55], 6, "above")
    assert event.excess == pytest.approx(20, rel=0.02)


def test_order_and_blocks_change_nothing(turbine):
    model, X, y = turbine
    order = np.random.default_rng(1).permutation(ROWS)
    X_, y_, time = X[order], y[order], TIMES[order]
    expected = events(model, X, y, TIMES)
    assert events(model, X_, y_, time) == expected
    frame = dd.from_pandas(pd.DataFrame({"y": y_, "t": time}), npartitions=4)
    assert events(model, da.from_array(X_, 170), frame.y, frame.t) == expected
    assert events(model, da.from_array(X, 103), da.from_array(y, 500)) == events(model, X, y)


def test_the_step_follows_a_change_of_rate_and_not_a_hole(turbine):
    minutes = np.cumsum(np.where(np.arange(ROWS) < 1500, 10, 1) + 5000 * np.isin(np.arange(ROWS), (2000, 2001)))
    outage, spike = events(*turbine, time=minutes.astype("M8[m]"))
    assert (outage.excess, spike.excess) == pytest.approx((-300 * 70 / 6, 900 / 60), rel=0.01)


def test_the_times_kept_are_the_nearest_however_they_are_split():
    random = np.random.default_rng(0)
    times = random.integers(0, 3000, 2000).astype(float)
    moments, every = np.unique(times[:20]), np.unique(times)
    ranks = np.searchsorted(every, moments)
    nearest = [time for rank, time in enumerate(every) if np.abs(ranks - rank).min() <= NEIGHBOURS]
    assert times_around(moments, *(times_around(moments, part) for part in np.split(times, 8))).tolist() == nearest


def test_long_events_merge_over_longer_pauses():
    assert spans([10, 13, 17]) == [(10, 13), (17, 17)]
    assert spans([*range(100), 110, *range(120, 220)]) == [(0, 219)]
    assert spans([*range(100), 110, *range(200, 300)]) == [(0, 99), (110, 110), (200, 299)]


def test_a_flickering_fault_is_one_event_and_scattered_rows_are_many():
    draws = np.random.default_rng(0).random(10_000)
    assert max(end - start for start, end in spans(np.flatnonzero(draws[:1000] < 0.6))) > 950
    assert max(end - start for start, end in spans(np.flatnonzero(draws < 0.2))) < 100


def test_bad_times_are_named(turbine):
    for time, cause in ((TIMES[1:], "one value for each"), (TIMES.astype(str), "not text")):
        with pytest.raises(ValueError, match=cause):
            events(*turbine, time=time)
    with pytest.warns(UserWarning, match="1 flagged rows have no time"):
        assert len(events(*turbine, time=TIMES.where(np.arange(ROWS) != 2000))) == 1
