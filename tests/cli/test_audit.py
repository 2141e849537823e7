import re
from pathlib import Path

import numpy as np
import pytest

from steadfit import CertifiedRegressor, HuberKernelRegressor, HuberSplineRegressor, SteadyRegressor, load, save
from steadfit.audit import Ball, poisoning_range, prediction_range
from steadfit.cli.commands.audit import budget_rows
from steadfit.views.pages.audit_story import ROUND_CEILING, ROUND_FLOOR, rounded

AUDIT = "audit data.csv --x x --y y --refits 2"
HUBER = "--estimator huber --set bandwidth=0.5 --set threshold=0.2"


def figures(facts):
    findings = [*facts["changed_labels"], facts["moved_inputs"]]
    return [step[place] for finding in findings for step in finding["damage"] for place in ("at_point", "worst_row")]


def test_the_default_fit_gets_no_proof_that_is_not_its_own(cli, curve):
    facts = cli(f"{AUDIT} --radius 0.2 --at 2 --json").facts
    own, *others = facts["changed_labels"]
    assert (own["estimator"], own["damage"][-1]["at_point"]["proved"]) == ("SteadyRegressor", None)
    assert [step["budget"] for step in own["damage"]] == [1, 3, 12]
    assert others
    assert all(other["estimator"] != "SteadyRegressor" and other["fixed_settings"] for other in others)
    assert all(pair["found"] <= pair["proved"] for pair in figures(facts) if isinstance(pair["proved"], float))

    model = SteadyRegressor().fit(curve[0][:, None], curve[1])
    reach = np.abs(np.array(prediction_range(model, [[2]], Ball(0.2))) - model.predict([[2]])).max()
    assert facts["moved_inputs"]["damage"][-1]["at_point"] == pytest.approx({"found": reach, "proved": reach}, rel=0.03)


def test_an_estimator_with_its_own_proof_stands_alone(cli, curve):
    facts = cli(f"{AUDIT} {HUBER} --budget 100 --at 2 --json").facts
    (own,) = facts["changed_labels"]
    model = HuberKernelRegressor(bandwidth=0.5, threshold=0.2).fit(curve[0][:, None], curve[1])
    reach = np.abs(np.array(poisoning_range(model, [[2]], 6)) - model.predict([[2]])).max()
    assert own["damage"][0]["at_point"]["proved"] == pytest.approx(reach)
    assert 0.6 * reach < own["damage"][0]["at_point"]["found"] <= reach
    assert own["damage"][-1]["at_point"]["proved"] == "unbounded"
    assert "not a piecewise polynomial" in facts["moved_inputs"]["refusal"]


def test_the_search_goes_to_the_row_with_the_widest_proof(cli, write):
    random = np.random.default_rng(0)
    x = np.r_[random.uniform(0, 4, 100), 5, random.uniform(6, 10, 100)]  # one label decides the fit at 5
    write("data.csv", {"x": x, "y": random.normal(0, 0.1, len(x))})
    (own,) = cli(f"{AUDIT} {HUBER} --budget 1 --at 2 --json").facts["changed_labels"]
    assert own["damage"][0]["at_point"]["found"] < 0.1
    assert own["damage"][0]["worst_row"]["found"] > 3


def test_tuned_settings_are_fixed_for_the_proof(cli, curve):
    tuned, _, fixed = cli(f"{AUDIT} --estimator huber --json").facts["changed_labels"]
    assert "auto" in tuned["refusal"]
    assert (fixed["estimator"], fixed["refusal"]) == ("HuberKernelRegressor", None)
    assert fixed["prediction"] == tuned["prediction"]


def test_the_table_the_picture_and_the_page_keep_names_as_text(cli, write, curve):
    name = "<script>$x^$\x1b[31m"
    write("data.csv", {name: curve[0], "y": curve[1]})
    ran = cli(f"audit data.csv --y y --refits 0 {HUBER} --plot a.png --report a.html --x", name)
    assert ran.status == 0, ran.err
    assert "Changed labels: HuberKernelRegressor" in ran.out
    assert "\x1b" not in ran.out
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    page = Path("a.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|srcset|href)="([^"]*)', page))
    for cell in re.search(r"12 \(2%\)(.*)", ran.out)[1].split():
        assert f">{cell}</td>" in page


def test_dates_take_units_and_other_inputs_stay_put(cli, write):
    random = np.random.default_rng(0)
    day, load = np.arange(150), random.random(150)
    write("data.csv", {"day": np.datetime64("2024-01-01") + day, "load": load, "y": 0.5 * day + 9 * load})
    line = "audit data.csv --x day --x load --y y --refits 0 --budget 1 --radius day=2d --at day=2024-03-01"
    ran = cli(f"{line} --estimator piecewise")
    assert "The point is day = 2024-03-01, load = 0." in ran.out
    assert "day = 2d, load = 0" in ran.out
    assert [float(cell) for cell in re.search(r" 100% (.*)", ran.out)[1].split()] == pytest.approx([1] * 4, abs=0.05)


@pytest.mark.parametrize("inputs", [2, 5])
def test_a_constant_input_and_many_inputs_are_audited(cli, write, inputs):
    X = np.random.default_rng(0).random((inputs, 80))
    X[-1] = 1
    write("data.csv", {**{f"x{j}": x for j, x in enumerate(X)}, "y": X[0]})
    names = " ".join(f"--x x{j}" for j in range(inputs))
    facts = cli(f"audit data.csv {names} --y y --refits 0 --budget 1 --estimator piecewise --json").facts
    assert facts["changed_labels"][-1]["refusal"] is None
    assert facts["moved_inputs"]["damage"][-1]["at_point"]["found"] == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("--budget 601", "from 1 to 600"),
        ("--budget 0%", "--budget"),
        ("--budget 2.5", "--budget"),
        ("--radius -1", "radius"),
        ("--norm 0", "--norm"),
        ("--refits -1", "--refits"),
        ("--at 1..2", "--at"),
        ("--at 99 --set extrapolate=raise", "outside the data"),
        ("--plot a.txt", ".png"),
        ("--report data.csv", "overwritten"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, curve, more, cause):
    assert cause in cli(f"{AUDIT} --plot a.png {more}").refusal
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_a_share_is_rounded_up_to_rows():
    assert [budget_rows(text, 100) for text in ("7%", "0.07", "7", "0.1%")] == [7, 7, 7, 1]


def test_rounding_keeps_both_kinds_of_figure_true():
    assert [rounded(1234.5, way) for way in (ROUND_FLOOR, ROUND_CEILING)] == ["1,230", "1,240"]
    assert rounded(0.1, ROUND_CEILING) == "0.1"


def test_the_answer_comes_first_and_is_about_the_users_fit(cli, curve):
    ran, facts = cli(AUDIT), cli(f"{AUDIT} --json").facts
    assert ran.out.splitlines()[2].startswith("Changing 12 labels (2%) moved your fit of y by")
    twin = facts["changed_labels"][1]
    model = CertifiedRegressor(budget=12).fit(curve[0][:, None], curve[1])
    at = [[facts["point"]["x"]]]
    reach = np.abs(poisoning_range(model, at, 12) - model.predict(at)).max()
    assert twin["damage"][-1]["at_point"]["proved"] == pytest.approx(reach)
    assert f"at most {rounded(reach, ROUND_CEILING)} at the point" in facts["answer"]
    assert "allow any label" not in " ".join(ran.out.split())


def test_the_printed_settings_are_the_proved_ones(cli, curve):
    line = f"{AUDIT} --estimator huber --at 2"
    printed = re.search(r"bandwidth (\S+); threshold (\S+)\. ", " ".join(cli(line).out.split()))
    model = HuberKernelRegressor(bandwidth=float(printed[1]), threshold=float(printed[2]))
    model.fit(curve[0][:, None], curve[1])
    reach = np.abs(poisoning_range(model, [[2]], 1) - model.predict([[2]])).max()
    assert cli(f"{line} --json").facts["changed_labels"][-1]["damage"][0]["at_point"]["proved"] == reach


def test_a_larger_budget_gets_a_wider_bandwidth(cli, curve):
    def bandwidth(budget):
        facts = cli(f"audit data.csv --x x --y y --refits 0 --budget {budget} --json").facts
        return facts["changed_labels"][-1]["fixed_settings"]["bandwidth"][0]

    assert bandwidth(60) > 1.9 * bandwidth(1)


def test_a_saved_model_is_audited(cli, write, curve):
    assert cli("fit data.csv --x x --y y --bandwidth 2 --model model").status == 0
    facts = cli("audit data.csv --model model --refits 0 --at 2 --json").facts
    expected = load("model").predict([[2]])[0]
    assert (facts["changed_labels"][0]["prediction"], facts["refit_differs_by"]) == (expected, 0)

    write("new.csv", {"x": curve[0], "y": curve[1] + 1})
    facts = cli("audit new.csv --model model --refits 0 --at 2 --json").facts
    assert facts["moved_inputs"]["prediction"] == expected
    assert facts["refit_differs_by"] == pytest.approx(1, abs=0.05)
    assert "--set" in cli("audit data.csv --model model --set bandwidth=1").refusal
    assert "overwritten" in cli("audit data.csv --model model --report model").refusal
    assert "--x and --y" in cli("audit data.csv --x x").refusal


@pytest.mark.parametrize(
    "model", [CertifiedRegressor(budget=12), HuberSplineRegressor()], ids=lambda m: type(m).__name__
)
def test_certified_models_from_python_are_audited(cli, curve, model):
    save(model.fit(curve[0][:, None], curve[1]), "model")
    facts = cli("audit data.csv --model model --x x --y y --refits 1 --budget 4 --json").facts
    assert (facts["changed_labels"][-1]["estimator"], facts["changed_labels"][-1]["refusal"]) == (
        type(model).__name__,
        None,
    )
    assert all(pair["found"] <= pair["proved"] for pair in figures(facts) if isinstance(pair["proved"], float))
