"""Tables as people really save them give the numbers of the clean table, or a message that names the cause."""

import csv
import gzip
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_tables import XY, as_parquet, column, moment, read_files, workbook

from steadfit.files.read import dataset, delimited, parquet
from steadfit.files.read.dataset import Dataset, Roles, joined
from steadfit.files.read.source import Format
from steadfit.files.read.table import open_table

CLEAN = "id,x,y\n007,0.5,1234.5\n008,1.25,-2\n009,3,0.001\n"
VALUES = [[0.5, 1234.5], [1.25, -2], [3, 0.001]]


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "space after commas": CLEAN.replace(",", ", "),
    "space before quotes": CLEAN.replace("0.5", '"0.5"').replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,x,y\n007,"0,5","1234,5"\n008,"1,25",-2\n009,3,"0,001"\n',
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1\u202f234"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("0.001", "1E-03"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Export of x, y and more\n\n" + CLEAN,
    "metadata that names the columns": "x,y\nunit,m\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom before quotes": '\ufeff"id"' + CLEAN[2:],
    "other case and spaces": CLEAN.replace("x,y", " X ,Y"),
    "files joined end to end": CLEAN.replace("009", "id,x,y\n009"),
    "totals": CLEAN + "Total,4.75,1232.501\n",
    "units": CLEAN.replace("y\n", "y\n,1/s,kW\n"),
    "units in files joined end to end": CLEAN.replace("009", "id,x,y\n009").replace("y\n", "y\n-,m,kW\n"),
    "logger": '"TOA5","Mast","CR1000","7"\n' + CLEAN.replace("y\n", 'y\n"RN","m/s","kW"\n"","Avg","Avg"\n'),
    "comments": "# x, y\n" + CLEAN.replace("\n", '\n# a "restart, at 3, or 4, or so\n#010,1,2\n'),
    "comment sign and tab": "#\t" + CLEAN.replace(",", "\t"),
    "comment sign and space": "# " + CLEAN.replace(",", " "),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzipped utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "per cent": "id,x,y\n007,0.5%,1234.5 %\n008,1.25%,-2 %\n009,3%,0.001 %\n",
    "dollars": 'id,x,y\n007,$0.5,"$1,234.5"\n008,$1.25,-$2\n009,3,$0.001\n',
    "euros": "id;x;y\n007;0,5 €;1.234,5 €\n008;1,25 €;-2 €\n009;3 €;0,001 €\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "xlsx": workbook(
        Notes=[["About"]],
        Data=[["Title"], [], [None, "id", "x", "y"], *([None, f"00{7 + i}", *row] for i, row in enumerate(VALUES))],
    ),
    "parquet": as_parquet(id=["007", "008", "009"], x=[0.5, 1.25, 3], y=[1234.5, -2, 0.001]),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_as_the_clean_file(read, form):
    _, values, cells = read(SAVED[form])
    assert values.tolist() == VALUES
    assert [row[0] for row in cells] == ["id", "007", "008", "009"]
    assert len(cells[0]) == 3


def test_names_are_kept_as_the_file_spells_them(read):
    data, _, _ = read("Wind  Speed ,POWER\n1,2\n", Roles(["wind_speed"], "power"))
    assert (data.inputs[0].name, data.label.name) == ("Wind  Speed ", "POWER")


def test_an_exact_name_wins_over_another_case(read):
    assert read("t,T\n1,2\n", Roles(["T"], "t"))[1].tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,xs,y\n1,2,3\n", "no column 'x'; the nearest names are 'xs'"),
        ("Title\na;b\n1,5;2,5\n3,5;4,5\n", "no column 'x'; its columns are 'a', 'b'"),
        ("x,y,x\n1,2,3\n", "2 columns called 'x'"),
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n" + "1,2\n" * 30 + "x,y,more\n1,2,3\n", "line 32: 3 cells"),
        ("Title\nx,y\n1,2\n\n3,oops\n", "line 5: column 'y' holds 'oops', which is not a number"),
        ('x,y,note\n1,2,"a\nb"\n3,oops,c\n', "line 4: column 'y' holds 'oops'"),
        ("x;y\n1,5;2\noff;3\n", "line 3: column 'x' holds 'off'.*--missing 'off'"),
        ("x;y\n1,5;1\n2,5;1\n3.5;1\n", "line 4: column 'x' holds '3.5'.*like the others"),
        ("x,y\ninf,inf\n1,2\n", "line 2: column 'x' holds 'inf'"),
        ("x,y\n1,2\n#####,3\n", "line 3: column 'x' holds '#####'"),
        ("x,y\n1,2\n3,inf\n", "line 3: column 'y' holds 'inf', which is infinite"),
        ("x,y\n1,2\n2,3\n1,5,2,5\n3,4\n", "line 4: 4 cells, but the header has 2"),
        ('x,y,note\n1,2,"open\n3,4,b\n', "line 2: a quoted cell is not closed"),
        ('x,y\n1,"1,234"\n2,987\n', "column 'y' holds '1,234'.*--decimal point to read 1234.*comma to read 1.234"),
        ("x;y\n1;1.234\n2;987\n", "column 'y' holds '1.234'.*--decimal"),
        ("x;y\n1,5;1.234\n", "column 'y' holds '1.234'.*--decimal"),
        (column("01/02/2024", "03/04/2024"), "column 'x'.*--date-order dmy or --date-order mdy"),
        (column("2024-02-01", "2024-03-01", "13/01/2024"), "line 4.*like the others"),
        (column("2024-02-28", "2024-02-30"), "line 3.*not a date"),
        ("x,y\n1,2024-01-01\n", "only inputs can be dates"),
        ("x,y,place\n1,2,Süd\n".encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16")[:-1], "is not utf-16 text"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (SAVED["parquet"][:-20], "not a readable Parquet file"),
        (SAVED["parquet"][:8] + bytes(60) + SAVED["parquet"][68:], "not a readable Parquet file"),
        (SAVED["xlsx"][:-50], "not a readable .xlsx workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old .xls workbook"),
        (as_parquet(x=[[1.0]], y=[1.0]), "column 'x' holds List"),
        (workbook(Data=[[], ["x", "y"], [1, 2], [2, "#DIV/0!"]]), "row 4: column 'y' holds '#DIV/0!'"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "file",
)
def test_a_refusal_names_its_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "form", "row"),
    [
        ('x,y\n1,"1,234"\n', {"decimal": "point"}, [1, 1234]),
        ('x,y\n1,"1,234"\n', {"decimal": "comma"}, [1, 1.234]),
        ("x,y\n1,1.234\n", {}, [1, 1.234]),
        ("x;y\n0,5;1,234\n", {}, [0.5, 1.234]),
        ("x;y;unused\n1;1,234;0,5\n", {}, [1, 1.234]),
        ("x;y;unused\n1;1.234;0.5\n", {}, [1, 1.234]),
        (column("01/02/2024"), {"date_order": "dmy"}, [moment(2024, 2, 1), 1]),
        (column("01/02/2024"), {"date_order": "mdy"}, [moment(2024, 1, 2), 1]),
        (column("24/01/02"), {"date_order": "ymd"}, [moment(2024, 1, 2), 1]),
        (column("2024-01-02"), {"date_order": "dmy"}, [moment(2024, 1, 2), 1]),
        ("x,y,Süd\n1,2,3\n".encode("cp1252"), {"encoding": "cp1252"}, [1, 2]),
        ("x,y\n1,2\n".encode("utf-16"), {"encoding": "utf-16"}, [1, 2]),
        (workbook(A=[["x", "y"], [1, 2]], B=[["x", "y"], [3, 4]]), {"sheet": "b"}, [3, 4]),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_an_option_or_another_column_settles_a_doubt(read, content, form, row):
    assert read(content, **form)[1].tolist() == [row]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2024-01-31", moment(2024, 1, 31)),
        ("2024-01", moment(2024, 1, 1)),
        ("2024/1/31 18:30", moment(2024, 1, 31, 18, 30)),
        ("2024-01-31T18:30:05", moment(2024, 1, 31, 18, 30, 5)),
        ("2024-01-31 18:30:05.25Z", moment(2024, 1, 31, 18, 30, 5, 250_000)),
        ("2024-01-31T18:30:00+05:30", moment(2024, 1, 31, 13)),
        ("2024-01-31 18:30:00 -0700", moment(2024, 2, 1, 1, 30)),
        ("31.01.2024 18.00.00", moment(2024, 1, 31, 18)),
        ("31/01/2024 24:00", moment(2024, 2, 1)),
        ("1/31/2024 12:30 AM", moment(2024, 1, 31, 0, 30)),
        ("1/31/99 1:30:00 PM", moment(1999, 1, 31, 13, 30)),
        ("31 Jan 2024", moment(2024, 1, 31)),
        ("31-JAN-24", moment(2024, 1, 31)),
        ("September 3, 1958", moment(1958, 9, 3)),
        ("Mar 2024", moment(2024, 3, 1)),
        ("Jan-19", moment(2019, 1, 1)),
        ("Sept-69", moment(1969, 9, 1)),
        ("01/2019", moment(2019, 1, 1)),
        ("01.2019", moment(2019, 1, 1)),
        ("01 01 2018 00:00", moment(2018, 1, 1)),
        ("31. 01. 2024, 18:30:05,5 UTC", moment(2024, 1, 31, 18, 30, 5, 500_000)),
        ("6:30 pm", 18.5),
        ("-30:15", -30.25),
        ("18:30", 18.5),
        ("18.30.00", 18.5),
        ("18.30", 18.3),
        ("2024.01", 2024.01),
    ],
)
def test_dates_and_times(read, cell, value):
    assert read(column(cell))[1][0, 0] == value


def test_one_late_cell_settles_a_whole_column(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50)
    _, values, _ = read("x;y\n" + "01/02/2024;1,234\n" * 150 + "13/02/2024;1,5\n")
    assert values[0].tolist() == [moment(2024, 2, 1), 1.234]


def test_missing_words_and_codes(read):
    cells = ["", "NA", "n/a", "NaN", "#N/A", "-200", "-200.0", " off ", "-2000"]
    assert np.isnan(read(column(*cells), missing=("-200", "OFF"))[1][:, 0]).tolist() == [True] * 8 + [False]


def test_parquet_types(read):
    columns = {
        "day": [date(2024, 1, 31)],
        "zoned": pl.Series([datetime(2024, 1, 31, 12)]).dt.replace_time_zone("Europe/Paris"),
        "clock": [time(18, 30)],
        "code": pl.Series([-999.9], dtype=pl.Float32),
        "a.text": pl.Series(["1,5"], dtype=pl.Categorical),
        "y": [Decimal("2.5")],
    }
    data, values, _ = read(as_parquet(**columns), Roles(list(columns)[:-1], "y"), missing=("-999.9",))
    np.testing.assert_array_equal(values, [[moment(2024, 1, 31), moment(2024, 1, 31, 11), 18.5, np.nan, 1.5, 2.5]])
    assert [column.kind for column in data.inputs] == ["date", "date", "number", "number", "number"]


def test_a_workbook_keeps_every_digit_and_a_note_beside_the_table(read):
    rows = [["x", "y"], [datetime(2024, 1, 31, 6), 1.234567890123e-12], [date(2024, 2, 1), "NA", None, "see me"]]
    _, values, cells = read(workbook(Data=rows))
    np.testing.assert_array_equal(values, [[moment(2024, 1, 31, 6), 1.234567890123e-12], [moment(2024, 2, 1), np.nan]])
    assert cells[2] == ("2024-02-01", "NA", "see me")


def test_total_as_a_category_is_data(read):
    assert len(read("kind,x,y\ntotal,1,2\npart,2,3\ntotal,3,4\n")[1]) == 3


def test_several_files_are_matched_by_name(tmp_path):
    (tmp_path / "a [1].csv").write_text("x,y,note\n1,2,first\n")
    (tmp_path / "b.csv").write_text("Y;X;extra\n4;3;e\n")
    _, values, cells = read_files([tmp_path / "a [1].csv", tmp_path / "*.csv"])
    assert values.tolist() == [[1, 2], [3, 4]]
    assert cells == [("x", "y", "note", "extra"), ("1", "2", "first", ""), ("3", "4", "", "e")]
    (tmp_path / "c.csv").write_text("x,z\n1,2\n")
    with pytest.raises(ValueError, match=r"c\.csv has no column 'y'"):
        read_files([tmp_path / "*.csv"])


def test_parquet_batches_cover_every_row_once(read, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 7)
    assert read(as_parquet(x=range(50), y=range(50)))[1][:, 0].tolist() == list(range(50))


def test_labels_are_the_same_from_any_format(read):
    def labels(content):
        return joined(list(read(content, Roles(["x"], "y", by="k"))[0].batches())).by.to_list()

    assert labels("x,y,k\n1,1,Su\u0308d\n1,1, S\u00fcd\n1,1,NA\n1,1,\n") == ["S\u00fcd", "S\u00fcd", "NA", None]
    assert labels(as_parquet(x=[1, 1], y=[1, 1], k=[7.0, np.nan])) == ["7", None]


def test_a_file_that_grows_between_passes_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "KEPT_CELLS", 0)
    (tmp_path / "t").write_text(CLEAN)
    with open_table([str(tmp_path / "t")], XY.names, Format()) as table:
        data = Dataset(table, XY, Format())
        (tmp_path / "t").write_text(CLEAN + "1,2,3\n")
        with pytest.raises(ValueError, match="changed while"):
            data.arrays()


def test_a_bare_quotation_mark_is_text(read):
    assert [row[2] for row in read('x,y,size\n1,2,5" pipe\n3,4,6" pipe\n')[2]] == ["size", '5" pipe', '6" pipe']


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    notes=st.lists(st.text('a0 ,;"\n\r\t\0é#', max_size=6), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t"),
    block=st.integers(1, 80),
)
def test_any_text_survives_any_block_size(tmp_path_factory, notes, separator, block):
    path = tmp_path_factory.mktemp("blocks") / "t.csv"
    rows = [("note", "x", "y"), *((note, str(number), "1") for number, note in enumerate(notes))]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        assert read_files([path])[2] == rows
