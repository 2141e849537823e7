"""Files as people save them, from the command to its outputs. files/read/test_dataset.py has more spellings."""

import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from steadfit.files.model.archive import load_bundle

FIT = "fit data.csv --x x --y y"
ADDED = ("expected", "low", "high", "score", "flagged", "reason", "p_value", "clean")


def verdicts(ran):
    columns = ran.columns
    return [columns[name].tolist() for name in ADDED]


def test_a_european_export_gives_the_clean_files_result(cli, curve):
    rows = "".join(f'{x};"{y}";;\r\n'.replace(".", ",") for x, y in zip(*curve[:2], strict=True))
    Path("export.csv").write_bytes(f"\ufeffSite report\r\n\r\n X ;Y;;\r\n{rows};;;\r\n;;;\r\n".encode())
    ran = cli("fit export.csv --x x --y y --out - --model model")
    assert verdicts(ran) == verdicts(cli(f"{FIT} --out -"))
    assert list(ran.columns) == [" X ", "Y", *ADDED]
    assert load_bundle("model").inputs[0].name == " X "


def test_every_format_is_read(cli, curve, monkeypatch):
    text, book = Path("data.csv").read_bytes(), openpyxl.Workbook()
    Path("data.csv.gz").write_bytes(gzip.compress(text))
    pl.read_csv(text).write_parquet("data.parquet")
    for row in [("x", "y"), *zip(*curve[:2], strict=True)]:
        book.active.append(row)
    book.save("data.xlsx")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    clean = verdicts(cli(f"{FIT} --out -"))
    for file in ("data.csv.gz", "data.parquet", "data.xlsx", "-"):
        assert verdicts(cli(f"fit {file} --x x --y y --out -")) == clean


def test_every_format_is_written(cli, curve):
    for name in ("o.csv", "o.csv.gz", "o.tsv", "o.parquet"):
        assert cli(f"{FIT} --out {name}").status == 0
    plain = pl.read_csv("o.csv")
    assert pl.read_csv("o.csv.gz").equals(plain)
    assert pl.read_csv("o.tsv", separator="\t").equals(plain)
    assert pl.read_parquet("o.parquet").select("expected", "flagged").equals(plain.select("expected", "flagged"))


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        ("xs,y\n1,2\n", ["no column 'x'", "nearest names are 'xs'"]),
        ("x,y\n01/02/2024,1\n03/04/2024,2\n", ["column 'x'", "--date-order dmy"]),
        ('x,y\n1,"1,234"\n2,987\n', ["column 'y'", "--decimal point"]),
        ("x,y\n1,2\n2,broken\n", ["line 3", "column 'y'", "'broken'"]),
        ("x,y\n1,\n2,NA\n", ["column 'y'", "no values"]),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(cli, text, causes):
    Path("data.csv").write_text(text)
    line = cli(f"{FIT} --out rows.csv").refusal
    assert all(cause in line for cause in causes), line
    assert not Path("rows.csv").exists()


def test_missing_cells_keep_their_rows(cli, write, curve):
    words = ["", "NA", "n/a", "NaN", "#N/A"]
    clean = cli(f"{FIT} --out -").columns
    write("data.csv", {"x": [*words, *[1] * 5, *curve[0]], "y": [*[0] * 5, *words, *curve[1]]})
    ran = cli(f"{FIT} --out -")
    rows = ran.columns
    assert rows["x"][:5].tolist() == words
    assert set(zip(rows["reason"][:10], rows["flagged"][:10], strict=True)) == {("missing", "false")}
    assert (rows["expected"][10:] == clean["expected"]).all()
    assert "10 skipped" in ran.err


@pytest.mark.parametrize("code", [-200, -9999])
def test_codes_are_rejected_without_a_hint_and_skipped_with_one(cli, write, curve, code):
    x, y, _ = curve
    x[1:30], y[20:90] = code, code
    write("data.csv", {"x": x, "y": y})
    rows = cli(f"{FIT} --out -").columns
    assert (rows["flagged"][1:90] == "true").all()
    assert np.abs(rows["expected"].astype(float) - np.sin(x))[90:].max() < 0.1
    assert (cli(f"{FIT} --out - --missing {code}").columns["reason"][1:90] == "missing").all()


def test_other_columns_come_back_as_they_were_and_new_ones_make_way(cli, write, curve):
    texts = ["007", "12345678901234567890123", 'a "b", c\nd', " é ", "1e5", "NA", "", "=A1", "1.50", "TRUE"] * 60
    write("data.csv", {"expected": texts, "x": curve[0], "y": curve[1], "Score": texts})
    ran = cli(f"{FIT} --out -")
    rows = ran.columns
    assert rows["expected"].tolist() == rows["Score"].tolist() == texts
    assert list(rows)[4:] == ["expected_2", "low", "high", "score_2", "flagged", "reason", "p_value", "clean"]
    assert "the new one is 'expected_2'" in ran.err


def test_typed_text_does_not_turn_into_a_formula(cli, saved):
    pl.DataFrame({"x": [1.0] * 3, "=note": ["=1+1", "@SUM(A1)", "-5"]}).write_parquet("new.parquet")
    assert cli("predict model new.parquet").columns["'=note"].tolist() == ["'=1+1", "'@SUM(A1)", "-5"]
    cli("predict model new.parquet --out rows.parquet")
    assert pl.read_parquet("rows.parquet")["=note"][0] == "=1+1"


def test_parquet_types_that_csv_lacks_become_text(cli, saved):
    columns = {"list": [[1, 2]], "bytes": [b"\xff"], "span": pd.interval_range(0, 1), "kind": pd.Categorical(["a"])}
    pd.DataFrame({"x": [1.0], **columns}).to_parquet("new.parquet")
    rows = cli("predict model new.parquet").columns
    assert [rows[name][0] for name in columns] == ["[1, 2]", "ff", '{"left": 0, "right": 1}', "a"]


def test_names_stay_plain_text(cli, write, curve):
    write("<b>.csv", {"<script>": curve[0], "$x^$": curve[1], "[red]": ["\x1b[2J", "<i>$\\b$"] * 300})
    ran = cli("fit <b>.csv --x <script> --y $x^$ --by [red] --plot p.svg --report r.html")
    assert "Fitted $x^$ against <script> for each [red] in <b>.csv" in ran.out
    assert "\x1b" not in ran.out
    page = Path("r.html").read_text(encoding="utf-8")
    assert "$x^$ against &lt;script&gt;, by [red]" in page
    assert not any(tag in page for tag in ("<script", "<b>", "<i>"))
    assert "<script" not in Path("p.svg").read_text(encoding="utf-8")


def test_a_file_without_a_header(cli, saved):
    Path("bare.csv").write_text(Path("data.csv").read_text().partition("\n")[2])
    assert "--header" in cli("fit bare.csv --x x --y y").refusal
    assert cli("fit bare.csv --x x --y y --out - --header x,y").out == cli(f"{FIT} --out -").out
    assert cli("predict model bare.csv --header x,y").out == cli("predict model data.csv").out


def test_a_failed_parquet_write_gets_one_line(cli, saved):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    script = f"import resource as r, steadfit.cli as c; r.setrlimit(r.RLIMIT_FSIZE, (2000, {limits[1]})); c.main()"
    command = [sys.executable, "-B", "-c", script, "predict", "model", "data.csv", "--out", "rows.parquet"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 2
    assert "too large" in ran.stderr.splitlines()[-1]
    assert "Traceback" not in ran.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "model"]
