"""Whatever stands around the header, each name gets its own column."""

import numpy as np
import pytest
from made_up_tables import workbook

from steadfit.files.read import delimited
from steadfit.files.read.dataset import Roles

NAN = np.nan


@pytest.mark.parametrize(
    "content",
    [
        "# x,y\n1.5,7\n2.5,8\n",
        "#x y\n1.5 7\n2.5 8\n",
        "% x y z\n1.5 7 0\n2.5 8 0\n",
        "#\tt\tx\ty\tz\n0\t1.5\t7\t20\n1\t2.5\t8\t20\n",
        "#\tx\ty\n1\t1.5\t7\n2\t2.5\t8\n",
        "#,x,y,note\n1,1.5,7,\n2,2.5,8,\n",
        '"x" "y"\n"1" 1.5 7\n"2" 2.5 8\n',
        '"x","y"\n"Mazda RX4",1.5,7\n"Fiat 128",2.5,8\n',
        '"","x","y"\n"1",1.5,7\n"2",2.5,8\n',
        "    x y\n1 1.5 7\n2 2.5 8\n",
        "x    y\n---- --\n1.5  7\n2.5  8\n",
        "tag,x,y\n#1,1.5,7\n# paused\n#2,2.5,8\n",
        "tag,x,y\nred,1.5,7\n# paused, at noon, again\n#2,2.5,8\n",
        workbook(Data=[["x", "y"], ["m/s", "kW"], [1.5, 7], [2.5, 8]]),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_columns_never_shift(read, content):
    assert read(content)[1].tolist() == [[1.5, 7], [2.5, 8]]


@pytest.mark.parametrize("align", "<>")
@pytest.mark.parametrize("share", [0.2, 0.6])
def test_blank_cells_in_aligned_columns(read, monkeypatch, align, share):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 2000)
    random = np.random.default_rng(0)
    values = (10 ** random.uniform(0, 4, (600, 4))).round(2)
    values[(random.random(values.shape) < share) & (np.arange(4) != 2)] = NAN
    rows = [["t", "x", "pressure", "y"], *([str(value).replace("nan", "") for value in row] for row in values)]
    text = "".join("".join(f"{cell:{align}10}" for cell in row).rstrip() + "\n" for row in rows)
    np.testing.assert_array_equal(read(text, Roles(["t", "x", "pressure"], "y"))[1], values)


def test_blank_cells_between_single_spaces(read):
    values = read("t x y\n1 2 3\n 2 3\n1  3\n1 2 \n1 2 3\n")[1]
    np.testing.assert_array_equal(values, [[2, 3], [2, 3], [NAN, 3], [2, NAN], [2, 3]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("t x y\n1 2 3\n2 3\n1 2 3\n", "line 3: fewer cells"),
        ("#\tx\ty\tz\n1\t2\t3\t\n", "line 1: '#' could start a comment"),
        ("x,y\n1,2,5\n2,3,5\n", "line 2: 3 cells"),
        ("t x y\n2024-01-01 00:00 1 2\n2024-01-02 00:00 1 2\n", "line 2: 4 cells"),
        ("Title\na b\n1 2\n3 4\n", "its columns are 'a', 'b'"),
    ],
)
def test_a_row_that_cannot_be_lined_up_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("first", ["#N/A,3", "NA,NA", "off,off"])
def test_missing_cells_are_neither_comments_nor_units(read, first):
    data, values, _ = read(f"x,y\n{first}\n1,2\n3,4\n", missing=("off",))
    assert (len(values), data.table.notes) == (3, [])


def test_what_is_left_out_is_said(read):
    units, comments = read("x,y\nm/s,kW\n1,2\n# restart\n3,4\n")[0].table.notes
    assert "line 2" in units
    assert "'m/s', 'kW'" in units
    assert "1 comment line " in comments


@pytest.mark.parametrize(
    "content",
    ["1.5,7\n2.5,8\n", "\ufeff1,5;7\n2,5;8\n", "1.5 7\n2.5 8\n", workbook(Data=[[1.5, 7], [2.5, 8]])],
    ids=["commas", "semicolons", "spaces", "workbook"],
)
def test_a_file_without_a_header_takes_its_names_from_an_option(read, content):
    with pytest.raises(ValueError, match=r"has no header.*2 columns.*--header"):
        read(content)
    assert read(content, header=("x", "y"))[1].tolist() == [[1.5, 7], [2.5, 8]]


def test_too_few_names_are_refused(read):
    with pytest.raises(ValueError, match="--header names 2 columns"):
        read("1,2,3\n4,5,6\n", header=("x", "y"))
