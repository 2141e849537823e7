"""Cells that could be read in two ways give the right numbers, or a message whose option works."""

import pytest
from made_up_tables import as_parquet, column, moment, workbook

THOUSANDTHS = [f"20.{n:03}" for n in range(999)]


def test_one_decimal_comma_does_not_rescale_a_column(read):
    with pytest.raises(ValueError, match=r"line 502: column 'x' holds '20,5', but also '20.000' .*line 2\)"):
        read(column(*THOUSANDTHS[:500], "20,5", *THOUSANDTHS[500:]))


@pytest.mark.parametrize(
    ("usual", "odd"), [("20.134", "1.234,5"), ("20.134", "1.234.567"), ("20,134", "20.5"), ("20.13", "20,134")]
)
def test_nor_does_any_other_single_cell(read, usual, odd):
    with pytest.raises(ValueError, match=r"line 52\b"):
        read(column(*[usual] * 50, odd))


@pytest.mark.parametrize(
    ("cells", "message", "form", "values"),
    [
        (["769", "1.628"], "line 3.*--decimal comma to read 1628", {"decimal": "comma"}, [769, 1628]),
        (["769", "1.628"], "--decimal point to read 1.628", {"decimal": "point"}, [769, 1.628]),
        (["$769", "$1,628"], "--decimal point to read 1628", {"decimal": "point"}, [769, 1628]),
        (["769", "1.628", "1.629", "1.5"], "correct '1.5'", {"decimal": "point"}, [769, 1.628, 1.629, 1.5]),
        (["1.628", "1,628"], "--decimal point", {"decimal": "point"}, [1.628, 1628]),
        (["20,5", "1.628"], "--decimal comma", {"decimal": "comma"}, [20.5, 1628]),
        (["1.2019", "2.2019"], "--decimal point", {"decimal": "point"}, [1.2019, 2.2019]),
        (["1.2019"], "--date-order dmy", {"date_order": "dmy"}, [moment(2019, 1, 1)]),
        (["Jan-19", "Jan-20"], "--date-order dmy", {"date_order": "dmy"}, [moment(2019, 1, 1), moment(2020, 1, 1)]),
    ],
)
def test_the_advised_option_works(read, cells, message, form, values):
    with pytest.raises(ValueError, match=message):
        read(column(*cells))
    assert read(column(*cells), **form)[1][:, 0].tolist() == values


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (column("1.628", "-200", "-200"), [1.628, -200, -200]),
        (column("1.628", "769", "0.125", "12.5"), [1.628, 769, 0.125, 12.5]),
        (column("1,628", "1,234,567", "2,345.5"), [1628, 1234567, 2345.5]),
        (column("12%", "0"), [12, 0]),
        (column("03.2019", "03.4567", "04.5000"), [3.2019, 3.4567, 4.5]),
        (column("Dec-19", "Jan-20", "Feb-20"), [moment(2019, 12, 1), moment(2020, 1, 1), moment(2020, 2, 1)]),
        (column("Jan 19 2020", "Jan 20 2020"), [moment(2020, 1, 19), moment(2020, 1, 20)]),
        (column(769, 770, 824, 903, 985, "1.006", "1.628"), [769, 770, 824, 903, 985, 1006, 1628]),
        (column(769, 770, 824, 903, 985, "1,006", "1,628"), [769, 770, 824, 903, 985, 1006, 1628]),
        ("x;y\n769;0,5\n1.628;0,25\n", [769, 1628]),
        (workbook(Data=[["x", "y"], [769, 1], [1.628, 1]]), [769, 1.628]),
        (as_parquet(x=[769.0, 1.628], y=[1, 1]), [769, 1.628]),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else None,
)
def test_enough_evidence_needs_no_option(read, content, values):
    assert read(content)[1][:, 0].tolist() == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["12%", "0.13"], "line 3.*'0.13', but also '12%'"),
        (["$12", "€12"], "line 3.*one unit"),
        (["01.2019", "02.2019", "13.2019"], "line 4.*'13.2019'"),
    ],
)
def test_a_mixed_column_is_refused(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read(column(*cells))


@pytest.mark.parametrize("cells", [["north"] * 9, [f"{n} kW" for n in range(9)], ["1", *(f"{n}k" for n in range(9))]])
def test_a_typical_cell_is_not_called_a_missing_code(read, cells):
    with pytest.raises(ValueError, match="column 'x' holds") as refusal:
        read(column(*cells))
    assert "--missing" not in str(refusal.value)
