"""The less usual types of Parquet files, and the cells of workbooks that only seem empty."""

import io
import zipfile
from datetime import datetime, timedelta
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from made_up_tables import moment, workbook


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
