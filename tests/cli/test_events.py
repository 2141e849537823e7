from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from steadfit import load
from steadfit.estimators.steady._events import events
from steadfit.estimators.steady._fitter import SteadyFitter
from steadfit.files.read import dataset, delimited

HUBER = "--x x --y y --estimator huber --bandwidth 0.1"
TIMES = np.datetime64("2024-03-01T00:00:00") + np.arange(1200) * np.timedelta64(30, "m")


@pytest.fixture
def log(write):
    """The model of clean.csv sees, in log.csv, ten hours at 40 too little and one spike."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, 1200).round(4)
    columns = {"when": TIMES, "x": x, "y": (10 * x + random.uniform(-1, 1, 1200)).round(4), "unit": ["a", "<b>"] * 600}
    write("clean.csv", columns)
    columns["y"][300:320] -= 40
    columns["y"][900] += 100
    write("log.csv", columns)
    return x[:, None], columns["y"]


def test_screen_finds_the_events_of_python_by_the_time_of_the_fit(cli, log, monkeypatch):
    assert cli(f"fit clean.csv {HUBER} --time when --model model --json").facts["events"] == []
    expected = events(load("model"), *log, time=TIMES)
    rows = cli("screen model log.csv --events -").columns
    assert list(rows) == ["start", "end", "rows", "reason", "excess"]
    assert rows["start"].tolist() == ["2024-03-07T06:00:00", "2024-03-19T18:00:00"]
    assert rows["excess"].astype(float).tolist() == [event.excess for event in expected]
    assert expected[0].excess == pytest.approx(-400, rel=0.02)
    monkeypatch.setattr(dataset, "KEPT_CELLS", 0)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 4000)
    np.testing.assert_equal(cli("screen model log.csv --events -").columns, rows)


def test_the_largest_events_are_in_the_summary_and_the_report(cli, log):
    ran = cli(f"fit log.csv {HUBER} --time when --report r.html")
    assert "2024-03-07 06:00 to 2024-03-07 15:30" in ran.out
    assert "<td>2024-03-07 06:00:00</td><td>2024-03-07 15:30:00</td>" in Path("r.html").read_text()
    facts = cli(f"fit log.csv {HUBER} --time when --by unit --json").facts
    assert (facts["time"], facts["event_count"]) == ("when", 3)
    assert {(event["value"], event["rows"]) for event in facts["events"][:2]} == {("a", 10), ("<b>", 10)}
    assert facts["events"][0]["excess"] == pytest.approx(-400, rel=0.02)


def test_without_a_time_events_are_by_row_and_only_on_request(cli, log):
    assert "events" not in cli(f"fit log.csv {HUBER} --json").facts
    assert cli(f"fit log.csv {HUBER} --events -").columns["start"].tolist() == ["301", "901"]
    assert "both go to standard output" in cli(f"fit log.csv {HUBER} --events - --out -").refusal
    assert "'unit'" in cli(f"fit log.csv {HUBER} --time unit").refusal


def test_level_shifts_and_doubts_are_shown_with_their_place(cli, log, monkeypatch):
    fit, noon = SteadyFitter.fit, float(TIMES[24].astype(np.int64))

    def with_findings(self, X, y):
        fit(self, X, y)
        self.jumps_ = [SimpleNamespace(at=noon, size=2.5)]
        self.doubts_ = [SimpleNamespace(message="it may be so", hint="", low=[noon], high=[noon + 3600])]
        return self

    monkeypatch.setattr(SteadyFitter, "fit", with_findings)
    facts = cli("fit clean.csv --x when --y y --json --report r.html").facts
    assert facts["jumps"] == [{"along": "when", "at": "2024-03-01T12:00:00", "size": 2.5}]
    assert (facts["doubts"][0]["option"], facts["doubts"][0]["low"]) == (None, {"when": "2024-03-01T12:00:00"})
    for text in (cli("fit clean.csv --x when --y y").out, Path("r.html").read_text()):
        assert "+2.5 at when 2024-03-01 12:00" in text
        assert "at when 2024-03-01 12:00" in text.partition("may be so")[2][:60]
        assert "settle" not in text
