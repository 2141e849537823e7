"""predict, screen and table."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steadfit import SteadyRegressor, load, save


def test_predict_keeps_every_row_and_says_what_supports_it(cli, saved, write):
    write("new.csv", {"id": ["007", "008", "009"], " X": [1.5, "", 99]})
    ran = cli("predict model new.csv --band curve --level 0.9 --gradient")
    rows, model = ran.columns, load("model")
    assert rows["id"].tolist() == ["007", "008", "009"]
    assert rows["support"].tolist() == ["measured", "", "outside"]
    assert rows["reason"].tolist() == ["", "missing", ""]
    assert rows["expected"][1] == ""
    assert float(rows["expected"][0]) == model.predict([[1.5]])[0]
    assert float(rows["high"][0]) == model.predict_interval([[1.5]], 0.9, "curve")[1][0]
    assert float(rows["slope_x"][0]) == model.gradient([[1.5]])[0, 0]
    assert "2 rows predicted, 1 skipped" in ran.err
    facts = cli("predict model new.csv --out rows.csv --json").facts
    assert (facts["used"], facts["skipped"], facts["outside"]) == (2, 1, 1)


def test_screen_fails_only_past_the_limit_and_still_writes_its_rows(cli, saved, write):
    x = np.linspace(0.5, 5.5, 100)
    write("new.csv", {"x": x, "y": np.sin(x) - 2 * (np.arange(100) < 10)})
    assert cli("screen model new.csv --max-flagged 10% --json").facts["reasons"] == {"below": 10}
    ran = cli("screen model new.csv --max-flagged 0.09 --json --out rows.csv --report r.html")
    assert ran.status == 1
    assert json.loads(ran.out)["passed"] is False
    assert Path("rows.csv").read_text().count(",true,below") == 10
    assert "Failed:</strong> 10.0% of the rows are flagged, and --max-flagged is 0.09." in Path("r.html").read_text()
    cli("screen model new.csv --max-flagged 10% --report passed.html")
    assert "Failed" not in Path("passed.html").read_text()
    assert "10.0% of the rows are flagged" in cli("screen model new.csv --max-flagged 5%").err


def test_screen_does_not_pass_a_file_without_values(cli, saved, write):
    write("new.csv", {"x": [1, 2], "y": ["", "NA"]})
    ran = cli("screen model new.csv --max-flagged 5% --plot p.png --report r.html")
    assert ran.status == 1
    assert "no row could be judged" in ran.err


def test_a_value_without_a_model_is_reported(cli, write, curve):
    write("data.csv", {"x": curve[0], "y": curve[1], "unit": ["a", "b"] * 300})
    write("new.csv", {"x": [1, 1], "y": [0.84, 0.84], "unit": ["b", "c"]})
    cli("fit data.csv --x x --y y --by unit --model model")
    for command in ("predict model new.csv", "screen model new.csv --out - --plot p.png --report r.html"):
        ran = cli(command)
        assert ran.columns["reason"].tolist() == ["", "no_model"]
        assert "no model where 'unit' is 'c'" in ran.err
    assert cli("table model --points 2").columns["unit"].tolist() == ["a", "a", "b", "b"]


def test_the_model_remembers_its_missing_codes(cli, curve, write):
    cli("fit data.csv --x x --y y --missing -200 --model model")
    write("new.csv", {"x": [-200, 1], "y": [0, -200]})
    assert cli("screen model new.csv --out -").columns["reason"].tolist() == ["missing", "missing"]


def test_a_table_of_two_inputs(cli, write):
    a, b = np.random.default_rng(0).random((2, 500))
    write("data.csv", {"a": a, "b": b, "y": a + 2 * b})
    cli("fit data.csv --x a --x b --y y --model model")
    rows = cli("table model --grid a=0.1..0.4..0.1 --grid b=0.5").columns
    assert rows["a"].tolist() == ["0.1", "0.2", "0.3", "0.4"]
    np.testing.assert_allclose(rows["expected"].astype(float), [1.1, 1.2, 1.3, 1.4], atol=1e-5)
    assert cli("table model --points 7 --out t.csv --json").facts["rows"] == 49
    assert "over 100,000,000 rows" in cli("table model --points 20000").refusal


def test_a_model_saved_in_python_brings_its_column_names(cli, curve):
    x, y, _ = curve
    save(SteadyRegressor().fit(pd.DataFrame({"x": x}), y), "named")
    save(SteadyRegressor().fit(x[:, None], y), "unnamed")
    named = cli("screen named data.csv --y y --out -")
    assert "warning" not in named.err
    assert named.out == cli("screen unnamed data.csv --x x --y y --out -").out != ""
    assert "give --x" in cli("predict unnamed data.csv").refusal
    assert "pass --y" in cli("screen named data.csv").refusal


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict data.csv model", "data.csv is not a steadfit model file"),
        ("predict absent data.csv", "absent: No such file"),
        ("predict model dates.csv --out rows.csv", "holds dates, but the model was fitted to numbers"),
        ("predict model data.csv --by y --out rows.csv", "--by has no use"),
        ("screen model data.csv --out model", "would be overwritten"),
        ("screen model data.csv --max-flagged 5", "--max-flagged"),
        ("table model --grid 5..1", "increasing order"),
        ("table model --points 1", "at least 2"),
    ],
)
def test_a_mistake_gets_one_line(cli, saved, write, line, cause):
    write("dates.csv", {"x": ["2024-01-01"]})
    assert cause in cli(line).refusal
    assert not Path("rows.csv").exists()


def test_rows_that_cannot_be_judged_count_against_the_limit(cli, saved, write):
    write("new.csv", {"x": [1] * 1000, "y": [0.84, *[""] * 999]})
    ran = cli("screen model new.csv --max-flagged 5%")
    assert ran.status == 1
    assert "99.9% of the rows are flagged (0) or could not be judged (999)" in ran.err
    facts = cli("screen model new.csv --max-flagged 99.95% --json").facts
    assert (facts["flagged_share"], facts["failed_share"], facts["passed"]) == (0, 0.999, True)


def test_escape_codes_do_not_reach_the_terminal(cli, write, curve, monkeypatch):
    write("data.csv", {"\x1b[2Jx": curve[0], "y": curve[1], "unit": ["\x9b31m"] * 600})
    cli("fit data.csv --y y --by unit --model model --x", "\x1b[2Jx")
    rows = cli("table model --points 2 --gradient").columns
    assert {"\\x1b[2Jx", "slope_\\x1b[2Jx"} < set(rows)
    assert rows["unit"][0] == "\\x9b31m"
    assert "\x1b[2Jx" in cli("predict model data.csv").columns  # a pipe gets the file's own cells
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\x1b" not in cli("predict model data.csv").out


def test_rows_past_the_fitted_range_are_counted_and_not_flagged(cli, saved, write):
    x = np.r_[np.linspace(1, 5, 60), np.linspace(8, 12, 40)]
    write("new.csv", {"x": x, "y": np.sin(x)})
    facts = cli("screen model new.csv --json --plot p.png --report r.html").facts
    assert (facts["used"], facts["outside"], facts["flagged"], facts["reasons"]) == (60, 40, 0, {"outside": 40})
    ran = cli("screen model new.csv --max-flagged 39%")
    assert ran.status == 1
    assert "40 (40.0%) lie outside" in ran.out
    assert cli("screen model new.csv --max-flagged 40%").status == 0


def test_a_model_fitted_to_durations_in_python(cli, write):
    hours = np.linspace(0, 48, 200)
    save(SteadyRegressor().fit(pd.DataFrame({"age": pd.to_timedelta(hours, "h")}), 2 * hours), "model")
    write("new.csv", {"age": ["26:30:00"]})
    pd.DataFrame({"age": [pd.Timedelta(hours=26.5)]}).to_parquet("new.parquet")
    for file in ("new.csv", "new.parquet"):
        assert float(cli(f"predict model {file}").columns["expected"][0]) == pytest.approx(53, abs=1e-3)
    rows = cli("table model --grid 30min..25h..24h --gradient").columns
    assert rows["age"].tolist() == ["0:30:00", "24:30:00"]
    np.testing.assert_allclose(rows["slope_age"].astype(float), 48, atol=1e-2)
    write("new.csv", {"age": [26.5]})
    assert "fitted to durations" in cli("predict model new.csv").refusal
