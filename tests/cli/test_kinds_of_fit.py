"""`fit --budget`, `fit --baseline`, and `--by` in parallel."""

from pathlib import Path

import numpy as np
import pytest

from steadfit import CertifiedRegressor, baseline, load
from steadfit.audit import poisoning_range
from steadfit.files import fitting, grouping
from steadfit.views import plot_curve

FIT = "fit data.csv --x x --y y"


def test_a_budget_gives_the_certified_default_and_its_range(cli, curve):
    x, y, _ = curve
    facts = cli(f"{FIT} --budget 2% --model model --report page.html --json").facts
    assert (facts["estimator"], facts["budget"]) == ("CertifiedRegressor", 12)
    assert "if any 12 of its labels are changed" in Path("page.html").read_text(encoding="utf-8")
    model = CertifiedRegressor(budget=0.02).fit(x[:, None], y)
    for command in ("predict model data.csv", "table model"):
        found = cli(f"{command} --proved").columns
        places = found["x"].astype(float)[:, None]
        written = [found[name].astype(float) for name in ("expected", "proved_low", "proved_high")]
        np.testing.assert_allclose(written, [model.predict(places), *poisoning_range(model, places, 12)])


def test_a_plot_draws_the_proved_range(curve):
    from matplotlib.figure import Figure

    model = CertifiedRegressor(budget=12).fit(curve[0][:, None], curve[1])
    ax = plot_curve(model, *curve[:2], ax=Figure().subplots())
    low, high = (line.get_xydata() for line in ax.lines[:2])
    np.testing.assert_allclose([low[:, 1], high[:, 1]], poisoning_range(model, low[:, :1], 12))


def test_hints_reach_the_certified_fit_and_crowding_is_told(cli, curve, write):
    x, y, _ = curve
    z = np.random.default_rng(1).random(600)
    write("data.csv", {"x": x, "z": z, "y": y + 5 * (np.abs(x - 3) < 0.2)})
    facts = cli(f"{FIT} --budget 6 --lipschitz 2 --outliers above --model model --json").facts
    assert (load("model").lipschitz, load("model").estimator_.outliers) == ([2], "above")
    assert facts["suspect_regions"]
    assert "more than the budget of 6" in facts["notes"][0]
    assert cli(f"{FIT} --x z --budget 6 --lipschitz x=2 --model model --plot map.png").status == 0
    assert load("model").lipschitz is None


@pytest.mark.parametrize(("peaks", "sign"), [("above", 1), ("below", -1)])
def test_a_baseline_is_written_drawn_and_saved(cli, write, peaks, sign):
    x = np.linspace(0, 1, 800)
    peak = np.exp(-(((x - 0.6) / 0.03) ** 2))
    y = 2 - x + sign * peak + np.random.default_rng(0).normal(0, 0.02, 800)
    write("data.csv", {"x": x, "y": y})
    found = cli(f"{FIT} --baseline {peaks} --out - --model model --plot fit.png --report page.html").columns
    np.testing.assert_allclose(found["expected"].astype(float), baseline(x, y, peaks))
    assert set(found["reason"][peak > 0.2]) == {peaks}
    assert load("model").noise_ == pytest.approx(0.02, rel=0.25)
    np.testing.assert_array_equal(cli("predict model data.csv").columns["expected"], found["expected"])
    np.testing.assert_array_equal(cli("screen model data.csv --out -").columns["score"], found["score"])
    assert len(cli("table model").columns["x"]) == 101


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{FIT} --budget 0", "--budget must be"),
        (f"{FIT} --budget 1.5", "--budget must be"),
        (f"{FIT} --budget 40%", "too large"),
        (f"{FIT} --budget 1% --extrapolate nan", "every row a value"),
        (f"{FIT} --baseline above --budget 1%", "--baseline takes"),
        (f"{FIT} --baseline above --monotone up", "does not take --monotone"),
        ("table model --proved", "fit it with --budget"),
    ],
)
def test_refusals(cli, saved, line, cause):
    assert cause in cli(line).refusal


def test_by_gives_the_same_file_in_parallel(cli, curve, write, monkeypatch, request):
    write("data.csv", {"x": curve[0], "y": curve[1], "k": np.arange(600) % 8 % 6})
    assert cli(f"{FIT} --by k --model one").status == 0
    monkeypatch.setattr(grouping, "MOST_ROWS_SENT", 100)
    request.getfixturevalue("with_helpers")
    assert cli(f"{FIT} --by k --model two").status == 0
    assert Path("one").read_bytes() == Path("two").read_bytes()


def test_by_refuses_too_many_values(cli, curve, monkeypatch):
    monkeypatch.setattr(fitting, "MANY_MODELS", 100)
    assert "values in 600 rows, too many" in cli(f"{FIT} --by y").refusal
    monkeypatch.setattr(fitting, "MOST_MODELS", 200)
    assert "over 200 values" in cli(f"{FIT} --by y").refusal
