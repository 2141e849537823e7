import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from steadfit import SteadyRegressor, load
from steadfit.cli.options import ESTIMATORS
from steadfit.files import fitting, grouping, spool
from steadfit.files.read import dataset, delimited, parquet

FIT = "fit data.csv --x x --y y"


def test_the_rows_written_are_the_librarys_verdicts_to_the_last_bit(cli, curve):
    x, y, bad = curve
    ran = cli(f"{FIT} --out - --level 80%")
    rows, model = ran.columns, SteadyRegressor().fit(x[:, None], y)
    found, (low, high) = model.screen(x[:, None], y), model.predict_interval(x[:, None], level=0.8)
    assert list(rows) == ["x", "y", "expected", "low", "high", "score", "flagged", "reason", "p_value", "clean"]
    np.testing.assert_array_equal(rows["p_value"].astype(float), found.p_value)
    for name, values in {"x": x, "expected": found.expected, "low": low, "high": high, "score": found.score}.items():
        np.testing.assert_array_equal(rows[name].astype(float), values)
    assert rows["flagged"].tolist() == ["true" if flag else "false" for flag in found.flagged]
    assert rows["reason"].tolist() == found.reason.tolist()
    assert found.flagged[bad].all()
    assert "600 used" in ran.err


def test_the_summary_and_the_json_tell_what_happened(cli, write):
    random = np.random.default_rng(1)
    x = random.uniform(0, 6, 2000)
    block = (x > 2) & (x < 2.4)
    y = np.sin(x) + random.normal(0, 0.1, 2000) + 5 * block
    write("data.csv", {"x": [*x, 1], "y": [*y, "NA"]})
    facts, text = cli(f"{FIT} --json").facts, cli(FIT).out
    assert (facts["rows"], facts["used"], facts["skipped"]) == (2001, 2000, 1)
    assert block.sum() <= facts["flagged"] < block.sum() + 20
    assert facts["noise"] == pytest.approx(0.1, rel=0.1)
    (region,) = facts["suspect_regions"]
    assert (region["low"]["x"], region["high"]["x"]) == pytest.approx((2, 2.4), abs=0.1)
    assert "2,000 used, 1 skipped: missing" in text
    assert re.search(rf"Flagged +{facts['flagged']} ", text)
    assert re.search(r"Suspect regions +x [\d.]+ to 2\.\d+: ", text)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--outliers above", {"outliers": "above"}),
        ("--monotone down", {"monotone": -1}),
        ("--monotone X=up", {"monotone": 1}),
        ("--bounds -0.5 inf", {"bounds": (-0.5, None)}),
        ("--period 6.283", {"period": 6.283}),
        ("--bandwidth 2", {"bandwidth": 2}),
        ("--lipschitz 1.5", {"lipschitz": 1.5}),
        ("--extrapolate linear --seed 3 --jobs 1", {"extrapolate": "linear", "random_state": 3}),
        ("--set bounds=none,0.5", {"bounds": (None, 0.5)}),
    ],
)
def test_a_hint_gives_the_same_fit_as_in_python(cli, curve, options, settings):
    assert cli(f"{FIT} --model model {options}").status == 0
    at = np.linspace(-1, 7, 50)[:, None]
    expected = SteadyRegressor(**settings).fit(curve[0][:, None], curve[1]).predict(at)
    np.testing.assert_array_equal(load("model").predict(at), expected)


def test_two_explanations_are_named_with_the_option_that_settles_them(cli, write):
    random = np.random.default_rng(2)
    x = random.uniform(0, 6, 2000)
    write("data.csv", {"x": x, "y": np.sin(x) + random.normal(0, 0.1, 2000) + 0.6 * (np.arange(2000) % 2)})
    assert re.search(r"Two explanations .*\n +--outliers above or below would settle it", cli(FIT).out)
    assert cli(f"{FIT} --json --report r.html").facts["doubts"][0]["option"] == "--outliers"
    assert "--outliers</code> would settle it" in Path("r.html").read_text(encoding="utf-8")
    assert cli(f"{FIT} --json --outliers above").facts["doubts"] == []


def test_groups_outvote_one_large_episode(cli, write):
    random = np.random.default_rng(3)
    device = np.concatenate([np.repeat(list("abcdefghij"), 60), ["big"] * 1400])
    x = random.uniform(0, 6, 2000)
    write("data.csv", {"x": x, "y": np.sin(x) + random.normal(0, 0.1, 2000) + (device == "big"), "device": device})
    flagged = cli(f"{FIT} --groups device --model model --out -").columns["flagged"] == "true"
    assert flagged[device == "big"].mean() > 0.95
    assert flagged[device != "big"].mean() < 0.03
    np.testing.assert_array_equal(cli("screen model data.csv --out -").columns["flagged"] == "true", flagged)


def test_rows_of_no_weight_are_skipped(cli, write, curve):
    x, y, bad = curve
    write("data.csv", {"x": x, "y": y, "w": 1.0 * ~bad})
    rows = cli(f"{FIT} --weights w --out -").columns
    assert set(rows["reason"][bad]) == {"zero_weight"}
    expected = SteadyRegressor().fit(x[~bad, None], y[~bad]).predict(x[:, None])
    np.testing.assert_allclose(rows["expected"].astype(float), expected, atol=1e-8)


def test_by_fits_each_value_on_its_own_and_keeps_the_order(cli, write, curve):
    x, y, _ = curve
    unit = np.array(["T10", "T2", "T2"] * 200)
    y, unit[7] = y + 10 * (unit == "T10"), ""
    write("data.csv", {"x": x, "y": y, "unit": unit})
    rows = cli(f"{FIT} --by unit --model model --out -").columns
    assert list(load("model")) == ["T2", "T10"]
    assert rows["reason"][7] == "missing"
    for name in ("T2", "T10"):
        own = unit == name
        expected = SteadyRegressor().fit(x[own, None], y[own]).predict(x[own, None])
        np.testing.assert_array_equal(rows["expected"][own].astype(float), expected)
    facts = cli(f"{FIT} --by unit --json").facts
    assert {own["value"]: own["used"] for own in facts["models"]} == {"T2": 399, "T10": 200}
    assert re.search(r"T10 +200 +0 ", cli(f"{FIT} --by unit").out)


def test_dates_take_lengths_with_units(cli, write):
    hours = np.arange(24 * 20)
    y = np.sin(2 * np.pi * hours / 24) + np.random.default_rng(4).normal(0, 0.1, len(hours))
    write("data.csv", {"x": np.datetime64("2024-01-01T00:00") + 60 * hours, "y": y})
    assert "needs a unit" in cli(f"{FIT} --period 24").refusal
    assert cli(f"{FIT} --period 1d --model model --plot p.png").status == 0
    rows = cli("table model --gradient --grid 2030-05-01T06:00..2030-05-02..6h").columns
    assert rows["x"][1] == "2030-05-01T12:00:00"
    np.testing.assert_allclose(rows["expected"].astype(float), [1, 0, -1, 0], atol=0.1)
    assert float(rows["slope_x"][3]) == pytest.approx(2 * np.pi, rel=0.2)


def test_a_far_row_is_flagged_whatever_the_rule_for_extrapolation(cli, write, curve):
    write("data.csv", {"x": [*curve[0], 1e6], "y": [*curve[1], 0]})
    for rule in ("nan", "raise"):
        assert cli(f"{FIT} --extrapolate {rule} --out - --plot p.png").columns["reason"][-1] == "far_input"


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_goes_through_every_command(cli, curve, name):
    fitted = cli(f"{FIT} --estimator {name} --model model --out - --plot p.png").columns
    assert type(load("model")).__name__ == ESTIMATORS[name]
    assert np.median(np.abs(fitted["expected"].astype(float) - np.sin(curve[0]))) < 0.25
    assert (fitted["flagged"][curve[2]] == "true").all()
    screened = cli("screen model data.csv --out -").columns
    assert all((screened[column] == fitted[column]).all() for column in fitted)
    assert (cli("predict model data.csv").columns["expected"] == fitted["expected"]).all()
    assert cli("table model").columns["x"].astype(float)[[0, -1]] == pytest.approx([0, 6], abs=0.1)


def test_a_papers_estimator_does_not_flag_the_noisy_part(cli, write):
    random = np.random.default_rng(6)
    x = random.random(3000)
    write("data.csv", {"x": x, "y": 10 * x + random.normal(0, 0.05 + x**2)})
    assert cli(f"{FIT} --estimator huber --json").facts["flagged_share"] < 0.01


def test_a_region_is_described_by_the_inputs_that_limit_it(cli, write):
    random = np.random.default_rng(7)
    x, z = random.random((2, 3000))
    write("data.csv", {"x": x, "z": z, "y": x + z + random.normal(0, 0.05, 3000) + 3 * (np.abs(z - 0.5) < 0.06)})
    assert re.search(r"Suspect regions +z 0\.4\d* to 0\.5\d*: ", cli(f"{FIT} --x z").out)


@pytest.mark.parametrize("by", ["", "--by k"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_streamed_files_give_the_fit_in_memory(cli, monkeypatch, suffix, by):
    random = np.random.default_rng(5)
    x = np.sort(random.uniform(0, 6, 3000))
    y = np.sin(x) + random.normal(0, 0.1, 3000) + 4 * (np.abs(x - 3) < 0.15)
    y[:400] = np.nan  # a whole batch with nothing to fit
    frame = pl.DataFrame({"x": x, "y": y, "w": random.integers(1, 3, 3000), "k": np.arange(3000) % 2})
    for number, part in enumerate(frame.iter_slices(1000)):
        getattr(part, f"write_{suffix}")(f"part{number}.{suffix}")
    command = f"fit part*.{suffix} --x x --y y --weights w --out - {by}"
    whole = cli(command).columns
    for module, limit, value in [
        (dataset, "KEPT_CELLS", 0),
        (fitting, "KEPT_CELLS", 0),
        (spool, "IN_MEMORY", 1000),
        (grouping, "MOST_ROWS_SENT", 1000),
        (grouping, "SHARE_CELLS", 5000),
        (parquet, "BATCH_ROWS", 300),
        (delimited, "BLOCK_CHARACTERS", 8000),
    ]:
        monkeypatch.setattr(module, limit, value)
    monkeypatch.setattr(fitting, "MOST_CELLS_IN_MEMORY", 0)
    streamed = cli(command).columns
    np.testing.assert_allclose(streamed["expected"].astype(float), whole["expected"].astype(float), atol=1e-6)
    np.testing.assert_array_equal(streamed["reason"], whole["reason"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv --x x --y y", "no such file: absent.csv"),
        ("fit . --x x --y y", "is a folder"),
        ("fit data.csv --x x", "--y"),
        ("fit data.csv --x y --y y", "both an input"),
        (f"{FIT} --colour red", "--colour"),
        (f"{FIT} --level 95", "--level"),
        (f"{FIT} --monotone sideways", "--monotone: 'sideways'"),
        (f"{FIT} --period z=3", "no column 'z'"),
        (f"{FIT} --bounds 2 1", "bounds"),
        (f"{FIT} --encoding klingon", "'klingon' is not a known text encoding"),
        (f"{FIT} --estimator forest", "no estimator 'forest'"),
        (f"{FIT} --set bandwith=1", "did you mean 'bandwidth'"),
        (f"{FIT} --estimator local --monotone up", "does not take --monotone"),
        (f"{FIT} --estimator local --groups x", "does not take --groups"),
        (f"{FIT} --plot p.doc", "cannot draw a .doc"),
        (f"{FIT} --out rows.xlsx", "cannot write .xlsx"),
        (f"{FIT} --out nowhere/rows.csv", "folder does not exist"),
        (f"{FIT} --out data.csv", "would be overwritten"),
        (f"{FIT} --out same --model same", "two outputs"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(cli, curve, line, cause):
    before = Path("data.csv").read_bytes()
    assert cause in cli(line).refusal
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"data.csv": before}
