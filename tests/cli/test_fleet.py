"""A fleet from the first fit to the daily alarm and the refit."""

import html
import json
import re
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadfit import SteadyRegressor, load
from steadfit.core.model.findings import Doubt
from steadfit.core.model.mixture import REASONS
from steadfit.files.findings import doubt_inputs
from steadfit.files.model import stored
from steadfit.files.read import dataset, delimited
from steadfit.files.verdicts import SKIPPED, exact_sum
from steadfit.views.pages import report
from steadfit.views.plots import picture

FIT = "fit history.csv --x sun --y kW --by unit --time time --model model"


def readings(seed, start, rows=900):
    random = np.random.default_rng(seed)
    sun = random.uniform(0.1, 1, 4 * rows).round(3)
    time = np.datetime64(start, "ms") + np.repeat(np.arange(rows), 4) * np.timedelta64(15, "m")
    kW = (100 * sun * random.normal(1, 0.03, 4 * rows)).round(3)
    return pl.DataFrame({"time": time, "unit": list("ABCD") * rows, "sun": sun, "kW": kW})


@pytest.fixture
def new(cli):
    """B is halved for 200 rows, C loses 6% for 300, and D has two rows without a label and one outside."""
    readings(0, "2025-01-01").write_csv("history.csv")
    assert cli(FIT).status == 0
    rows, k = readings(1, "2025-02-01"), np.arange(3600) // 4
    unit, kW, sun = rows["unit"].to_numpy(), rows["kW"].to_numpy().copy(), rows["sun"].to_numpy().copy()
    kW[(unit == "B") & (k >= 700)] *= 0.5
    kW[(unit == "C") & (k // 300 == 1)] *= 0.94
    kW[[3, 7]], sun[11] = np.nan, 1.5
    rows = rows.with_columns(kW=pl.Series(kW, nan_to_null=True), sun=sun)
    rows.write_csv("new.csv")
    return rows


def test_each_unit_has_its_totals_and_the_worst_comes_first(cli, new):
    facts = cli("screen model new.csv --json --out out.csv").facts
    judged = pl.read_csv("out.csv").filter(pl.col("p_value").is_not_null())
    assert [own["value"] for own in facts["models"]][:2] == ["B", "C"]
    for own in [facts, *facts["models"]]:
        rows = judged.filter(unit=own["value"]) if "value" in own else judged
        assert_allclose([own["actual"], own["expected"]], [rows["kW"].sum(), rows["expected"].sum()])
        assert own["loss"] == pytest.approx(own["expected"] - own["actual"])
    assert facts["models"][1]["reasons"]["shifted"] == pytest.approx(300, abs=30)
    text = cli("screen model new.csv").out
    assert re.search(r"loss\n  B .*\n  C ", text)
    assert "shifted: a stretch" in text


def test_the_limit_applies_to_each_unit_and_an_absent_one_is_named(cli, new):
    new.filter(pl.col("unit") != "A").write_csv("new.csv")
    ran = cli("screen model new.csv --max-flagged 30% --json")
    facts = json.loads(ran.out)
    assert (ran.status, facts["failed"], facts["absent"], facts["passed"]) == (1, ["C"], ["A"], False)
    assert facts["failed_share"] < 0.3
    ran = cli("screen model new.csv --max-flagged 30%")
    assert "where 'unit' is 'C'" in ran.err
    assert "no rows where 'unit' is 'A'" in ran.out
    assert cli("screen model new.csv --max-flagged 40%").status == 0


@pytest.mark.parametrize("many", [False, True])
def test_a_streamed_file_gets_the_verdicts_of_memory(cli, new, monkeypatch, many):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 9000)
    monkeypatch.setattr(dataset, "KEPT_CELLS", 10)
    monkeypatch.setattr(stored, "FEW_MODELS", 2 if many else 100)
    reason = cli("screen model new.csv --out -").columns["reason"]
    for unit, model in load("model").items():
        rows = new.filter(unit=unit)
        found = model.screen(rows.select("sun").to_numpy(), rows["kW"], time=rows["time"])
        assert_array_equal(reason[new["unit"].to_numpy() == unit], found.reason)


def test_clean_replaces_only_flagged_and_missing_labels(cli, new):
    new.with_columns(pl.col("unit").replace("A", "unknown")).write_csv("new.csv")
    assert cli("screen model new.csv --out out.csv").status == 0
    rows = pl.read_csv("out.csv")
    replaced = pl.col("flagged") | pl.col("kW").is_null()
    assert rows.filter(replaced).height > 400
    assert rows.select(pl.when(replaced).then("expected").otherwise("kW")).to_series().equals(rows["clean"])


@pytest.mark.parametrize("line", [FIT, "screen model history.csv"])
def test_false_alarms_is_the_share_flagged(cli, new, line):
    assert cli(f"{line} --false-alarms 5% --json").facts["flagged_share"] == pytest.approx(0.05, abs=0.015)
    assert "--false-alarms must be above 0" in cli(f"{line} --false-alarms 0").refusal
    assert "--false-alarms must be a share" in cli(f"{line} --false-alarms 5").refusal


def test_a_refit_learns_neither_loss(cli, new):
    facts = cli("fit history.csv new.csv --like model --model refit --json").facts
    left_out = {own["value"]: own["left_out"] for own in facts["models"]}
    assert left_out == pytest.approx({"A": 0, "B": 200, "C": 300, "D": 0}, abs=35)
    assert max(own["moved"] for own in facts["models"]) < 0.2
    assert_allclose([model.predict([[0.8]]) for model in load("refit").values()], 80, rtol=0.004)
    assert "left out" in cli("fit history.csv new.csv --like model").out
    assert "give --x once for each" in cli("fit new.csv --like model --x sun --x time").refusal


def test_the_page_agrees_with_the_terminal_and_shows_events_up_close(cli, new, monkeypatch):
    drawn = []
    monkeypatch.setattr(report, "draw_close_ups", lambda figure, scene, close_ups: drawn.extend(close_ups))
    facts = cli("screen model new.csv --report page.html --json").facts
    page = html.unescape(re.sub("<[^>]*>", " ", Path("page.html").read_text(encoding="utf-8")))
    assert [own["skipped"] for own in facts["models"] if own["value"] == "D"] == [3]
    for own in facts["models"]:
        assert re.search(rf" {own['value']} +{own['used']} +{own['skipped']}\s+{own['flagged']} ", page)
    assert report.MEANINGS["shifted"] in page
    assert {close_up.event["reason"] for close_up in drawn} >= {"below", "shifted"}
    for close_up in drawn:
        assert close_up.digest.used > close_up.digest.flagged >= close_up.event["rows"]


def test_every_reason_is_explained():
    assert set(report.MEANINGS) == set(REASONS.tolist()) - {"", *SKIPPED}


def test_with_two_inputs_the_picture_has_the_labels_against_the_fit_and_along_time(cli, new, monkeypatch):
    figures, draw = [], picture.draw_fit
    monkeypatch.setattr(picture, "draw_fit", lambda figure, scene: (draw(figure, scene), figures.append(figure)))
    new.with_columns(wind=np.random.default_rng(0).random(3600)).write_csv("new.csv")
    assert cli("fit new.csv --x sun --x wind --y kW --time time --plot fit.png").status == 0
    axes = {(ax.get_xlabel(), ax.get_ylabel()) for ax in figures[0].axes}
    assert axes >= {("expected kW", "kW"), ("time", "kW"), ("sun", "wind")}


def test_a_doubt_names_only_the_inputs_along_which_it_is_narrow():
    random = np.random.default_rng(0)
    X = np.column_stack([random.random((600, 2)), random.integers(0, 12, (600, 2))])
    model = SteadyRegressor(categorical=[2, 3]).fit(X, X.sum(axis=1) + random.normal(0, 0.1, 600))
    doubt = Doubt("", "", np.array([0.05, 0.4, 1, 5]), np.array([0.95, 0.5, 11, 5]))
    assert doubt_inputs(model, doubt) == [1, 3]
    assert doubt_inputs(model, SimpleNamespace(low=None)) == []


def test_totals_are_exact():
    values = np.random.default_rng(0).normal(size=300) * 10.0 ** np.arange(-150, 150)
    for some in (values, np.array([1e308, 1e308, 5e-324, 0.0]), values[:0]):
        assert exact_sum(some) == sum(map(Fraction, some.tolist()))
