"""The less usual types of Parquet files, and the cells of workbooks that only seem empty."""

import io
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from made_up_tables import moment, workbook

from steadfit import smooth
from steadfit.estimators.inputs._arrow import for_polars
from steadfit.estimators.inputs._columns import learn


def parquet(x, **options):
    file = io.BytesIO()
    pq.write_table(pa.table({"x": x, "y": [1.0], "copied": pa.ListArray.from_arrays([0, 1], x)}), file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (pa.array([Decimal("1.625")], pa.decimal256(20, 3)), 1.625),
        (pa.array([Decimal("1.625")], pa.decimal256(60, 3)), 1.625),
        (pa.array([86_400_000], pa.timestamp("ms", "+05:30")), 86_400),
        (pa.array([1_500], pa.timestamp("ns")), 1.5e-6),
        (pa.array([900], pa.duration("ns")), 9e-7 / 3600),
        (pa.array([-900], pa.duration("ns")), -9e-7 / 3600),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_parquet_types(read, cells, value):
    assert read(parquet(cells))[1][0, 0] == pytest.approx(value, rel=1e-14, abs=0)


@pytest.mark.parametrize(
    ("cells", "value"),
    [(pa.array([datetime(9999, 12, 31)]), moment(9999, 12, 31)), (pa.array([1_500], pa.timestamp("ns")), 1.5e-6)],
)
def test_int96_keeps_far_years_and_nanoseconds(read, cells, value):
    file = io.BytesIO()
    pq.write_table(pa.table({"x": cells, "y": [1]}), file, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(file.getvalue())[1][0, 0] == pytest.approx(value, rel=1e-14, abs=0)


def test_a_negative_duration_in_a_workbook(read):
    rows = [["x", "y"], [timedelta(minutes=-30), 1], [timedelta(hours=-25.25), 1], [timedelta(hours=2), 1]]
    assert read(workbook(Data=rows))[1][:, 0].tolist() == [-0.5, -25.25, 2]


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "3M", "W", "W-WED", "W-SAT", "D", "h", "15min", "s", "ms"]
)
def test_pandas_periods_are_the_dates_on_which_they_start(read, frequency):
    periods = pd.PeriodIndex(["1950-03-07", "2024-02-29 13:45", None], freq=frequency, name="x")
    wanted = (periods.to_timestamp() - pd.Timestamp(0)).total_seconds()
    frame = pd.DataFrame({"y": [1, 2, 3]}, index=periods)
    for written in frame, frame.reset_index():
        data, values, _ = read(written.to_parquet())
        assert data.inputs[0].kind == "date"
        np.testing.assert_array_equal(values[:, 0], wanted)


@pytest.mark.parametrize(("frequency", "start"), [("A-DEC", date(2020, 1, 1)), ("B", date(1970, 3, 12))])
def test_periods_are_read_without_pandas(frequency, start):
    extension = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": f'{{"freq": "{frequency}"}}'}
    assert for_polars(pa.array([50]), pa.field("x", pa.int64(), metadata=extension)).to_pylist() == [start]


def test_a_named_range_index_is_a_column(read, monkeypatch):
    monkeypatch.setattr("steadfit.files.read.parquet.BATCH_ROWS", 2)
    frame = pd.DataFrame({"y": [1, 2, 3]}, index=pd.RangeIndex(1960, 1990, 10, name="x"))
    data, values, _ = read(frame.to_parquet())
    assert values.tolist() == [[1960, 1], [1970, 2], [1980, 3]]
    assert [len(batch.lines) for batch in data.table.batches([1])] == [2, 1]
    assert read(frame.reset_index().to_parquet())[0].table.names == ["x", "y"]


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([Decimal(k) / 8 for k in range(9)], pa.decimal256(20, 3)),
        pa.array([Decimal(k) / 8 for k in range(9)], pa.decimal256(60, 3)),
        pa.array(range(9), pa.timestamp("s", "+05:30")),
        pa.array([time(k, 30) for k in range(9)], pa.time32("s")),
        pa.array([time(k, 30, 9) for k in range(9)], pa.time64("us")),
        pa.array(pd.period_range("2020", periods=9, freq="M").array),
    ],
    ids=lambda cells: str(cells.type)[:30],
)
def test_an_arrow_table_is_read_as_its_parquet_file(read, cells):
    table, file = pa.table({"x": cells, "y": range(9)}), io.BytesIO()
    pq.write_table(table, file)
    data, values, _ = read(file.getvalue())
    for X in table.select(["x"]), table.select(["x"]).to_batches()[0], table.select(["x"]).to_pandas():
        columns, rows = learn(X)
        assert columns.kinds == (data.inputs[0].kind,)
        np.testing.assert_allclose(rows[:, 0], values[:, 0], rtol=1e-15)
    np.testing.assert_allclose(smooth(table.select(["x"]), table["y"]), range(9), atol=0.1)


@pytest.mark.parametrize("shown", ["h:mm", "hh:mm:ss", "[$-409]h:mm AM/PM;@", "[h]:mm"])
def test_hours_past_24_in_a_workbook(read, shown):
    book, file, hours = openpyxl.Workbook(), io.BytesIO(), [0, 23.5, 24, 25.5, 100, 2000]
    for row in [["x", "y"], *([hour / 24, 1] for hour in hours)]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = shown
    book.save(file)
    assert read(file.getvalue())[1][:, 0].tolist() == hours


def test_early_dates_and_whole_timestamps_in_a_workbook_stay_dates(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["x", "y"], [datetime(1900, 1, 2, 6), 1], [datetime(2024, 1, 1, 6), 1]]:
        book.active.append(row)
    book.active["A3"].number_format = "h:mm"
    book.save(file)
    assert read(file.getvalue())[1][:, 0].tolist() == [moment(1900, 1, 2, 6), moment(2024, 1, 1, 6)]


def test_merged_cells_give_each_row_their_value(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["Title"], ["y", "x"], [1, 5], [2], [3], [4, 6]]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("B3:B5")
    book.save(file)
    data, values, _ = read(file.getvalue())
    assert values.tolist() == [[5, 1], [5, 2], [5, 3], [6, 4]]
    assert "merged cells, such as B3:B5" in data.table.notes[0]


def test_a_formula_without_a_saved_value_is_named(read):
    with pytest.raises(ValueError, match="cell B3: column 'y' holds a formula without a saved value"):
        read(workbook(Data=[["x", "y"], [1, 2], [2, "=A3*2"]]))
    assert "cell C2" in read(workbook(Data=[["x", "y", "z"], [1, 2, "=A2"]]))[0].table.notes[0]


def test_a_formula_with_a_saved_value_is_read(read):
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook(Data=[["x", "y"], [2, 4]]))) as old, zipfile.ZipFile(saved, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"<v>4</v>", b"<f>A2*2</f><v>4</v>"))
    data, values, _ = read(saved.getvalue())
    assert (values.tolist(), data.table.notes) == ([[2, 4]], [])
