import re
from pathlib import Path

import numpy as np
import pytest

from steadfit import load

FIT = "fit log.csv --x time --y y"


@pytest.fixture
def log(write):
    """Thirty days of hours with a daily cycle, and three more in next.csv, whose row 31 is bad."""
    hour = np.arange(33 * 24)
    time = np.datetime64("2024-01-01T00:00") + hour * np.timedelta64(1, "h")
    y = np.sin(2 * np.pi * hour / 24) + hour / 400 + np.random.default_rng(0).normal(0, 0.1, len(hour))
    y[750] -= 2
    for name, rows in {"log.csv": slice(720), "next.csv": slice(720, None)}.items():
        write(name, {"time": time[rows], "hour": hour[rows], "y": y[rows].round(4)})


def test_found_seasons_are_in_the_summary_the_json_and_the_report(cli, log):
    assert cli(f"{FIT} --json").facts["seasons"] == [{"along": "time", "period": 86_400, "name": "1d"}]
    assert re.search(r"Seasons +1d along time", cli(f"{FIT} --report r.html").out)
    page = Path("r.html").read_text(encoding="utf-8")
    assert "Seasons that the fit follows: 1d." in page
    assert "<h2>Components</h2>" in page


def test_seasons_judge_the_days_after_the_fit(cli, log):
    cli(f"{FIT} --model model")
    rows = cli("screen model next.csv --out -").columns
    assert rows["reason"][30] == "below"
    assert np.mean(rows["reason"] == "") > 0.9


@pytest.mark.parametrize(
    ("options", "periods"),
    [
        ("--x time --seasons auto", [86_400]),
        ("--x time --seasons None", []),
        ("--x time --seasons 1w,24h", [86_400, 604_800]),
        ("--x hour --seasons 24", [24]),
    ],
)
def test_the_option_names_or_forbids_seasons(cli, log, options, periods):
    facts = cli(f"fit log.csv --y y {options} --model model --json").facts
    assert [season["period"] for season in facts["seasons"]] == load("model").seasons_ == periods


def test_a_certified_fit_reports_its_seasons(cli, log):
    assert [season["name"] for season in cli(f"{FIT} --budget 1 --json").facts["seasons"]] == ["1d"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--seasons 24", "needs a unit"),
        ("--seasons 1d,", "--seasons takes"),
        ("--seasons 0", "above 0"),
        ("--seasons 1d --period 1w", "neither a period"),
        ("--seasons none --estimator huber", "does not take --seasons"),
    ],
)
def test_bad_seasons_are_refused(cli, log, options, cause):
    assert cause in cli(f"{FIT} {options}").refusal


def test_a_level_shift_is_listed(cli, write):
    x = np.arange(1000) / 1000
    write("step.csv", {"x": x, "y": x + 2 * (x > 0.6) + np.random.default_rng(0).normal(0, 0.1, 1000)})
    jump = max(cli("fit step.csv --x x --y y --json").facts["jumps"], key=lambda jump: jump["size"])
    assert (jump["along"], jump["at"], jump["size"]) == ("x", pytest.approx(0.6, abs=0.01), pytest.approx(2, abs=0.2))
    assert re.search(r"Level shifts +\+[\d.]+ at x 0\.6", cli("fit step.csv --x x --y y").out)


def test_time_beside_one_input_is_drawn_as_slices_not_as_a_map(cli, write):
    random, hour = np.random.default_rng(0), np.arange(500)
    x = random.random(500)
    write("two.csv", {"hour": hour, "x": x, "y": np.sin(2 * np.pi * hour / 24) + x + random.normal(0, 0.1, 500)})
    assert cli("fit two.csv --x hour --x x --y y --seasons 24 --report r.html").status == 0
    assert "Each panel follows one input" in Path("r.html").read_text(encoding="utf-8")
