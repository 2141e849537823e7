"""What is printed as proved holds from the file to the number: an attacked file is refused, or stays in range."""

from pathlib import Path

import numpy as np
import openpyxl
import pytest

from steadfit import CertifiedRegressor, SteadyRegressor, load, save
from steadfit.audit import poisoning_range

ROWS, BUDGET = 240, 5
FIT = f"fit data.csv --y y --budget {BUDGET} --model model"
ODD_CELLS = ["", "NA", "1", "true", "101", "1,5", "1.000", "1e300", "-1e300", "12%", "01.2019", "03/25/2024", "north "]


def honest_cells(seed=0):
    """Each column is one that few cells could have read otherwise."""
    rng = np.random.default_rng(seed)
    x, on, day = rng.random(ROWS), rng.random(ROWS) < 0.5, rng.integers(1, 29, ROWS)
    rare, site = np.arange(ROWS) % 25 == 0, rng.choice(["north", "south"], ROWS)
    y = 20 + np.cos(5 * x) + 3 * on + 10 * rare + day / 10 + rng.normal(0, 0.1, ROWS)
    return {
        "x": [f"{value:.4f}" for value in x],
        "on": [str(value) for value in on],
        "rare": [str(int(value)) for value in rare],
        "day": [f"{value:02}/03/2024" for value in day],
        "site": list(site),
        "y": [f"{value:.3f}" for value in y],
    }


def attacks(cells, used, rng):
    """Tables in which up to BUDGET rows are changed, added or removed."""
    rows = [list(row) for row in zip(*cells.values(), strict=True)]
    yield rows[BUDGET:]
    yield [[*row[:-1], str(101 + k)] for k, row in enumerate(rows[:BUDGET])] + rows[BUDGET:]
    for column in [list(cells).index(name) for name in (*used, "y")]:
        for cell in ["", "1", rows[-1][column], *rng.choice(ODD_CELLS, 3, replace=False)]:
            count, label = rng.choice([1, BUDGET]), rng.choice(["-900.5", "900.5"])
            bad = [[*row[:-1], label] for row in rows[:count]]
            for row in bad:
                row[column] = cell
            yield bad + rows[count * rng.integers(2) :]


def numbers(found, *names):
    return np.array([found[name].astype(float) for name in names])


@pytest.mark.parametrize(
    ("used", "options"),
    [
        (["x"], ""),
        (["x"], "--estimator partition --set parts=11"),
        (["x", "rare"], ""),
        (["x", "on"], ""),
        (["day"], ""),
        (["x", "rare", "on", "day", "site"], "--like trusted"),
    ],
    ids=str,
)
def test_no_attack_on_the_file_leaves_the_proved_range(cli, write, used, options):
    cells, inputs = honest_cells(), " ".join(f"--x {name}" for name in used)
    if "--like" in options:
        write("old.csv", honest_cells(1))
        assert cli(f"fit old.csv {inputs} --y y --model trusted").status == 0
    asked = {name: own[:30] for name, own in cells.items()}
    write("asked.csv", asked | {"on": ["1", "0", *asked["on"][2:]]})
    write("data.csv", cells)
    assert f"against {BUDGET} bad rows" in cli(f"{FIT} {inputs} {options}").out
    low, high = numbers(cli("predict model asked.csv --proved").columns, "proved_low", "proved_high")
    assert np.median(high - low) < 40
    fitted = 0
    for rows in attacks(cells, used, np.random.default_rng(0)):
        write("data.csv", dict(zip(cells, zip(*rows, strict=True), strict=True)))
        if (ran := cli(f"{FIT} {inputs} {options}")).status:
            assert ran.refusal
            continue
        (expected,), fitted = numbers(cli("predict model asked.csv").columns, "expected"), fitted + 1
        assert ((low <= expected) & (expected <= high)).all(), rows[:BUDGET]
    assert fitted >= 6


def test_the_proved_range_covers_blank_labels_around_a_partition(cli, curve):
    assert cli("fit data.csv --x x --y y --budget 3 --estimator partition --model model").status == 0
    found, model = cli("table model --proved").columns, load("model")
    at = numbers(found, "x").T
    np.testing.assert_allclose(
        numbers(found, "proved_low", "proved_high"), poisoning_range(model, at, 3, any_rows=True)
    )
    assert (
        np.ptp(poisoning_range(model, at, 3), axis=0).mean()
        < np.ptp(numbers(found, "proved_low", "proved_high"), axis=0).mean()
    )


@pytest.mark.parametrize(
    ("column", "cells", "option"),
    [
        ("y", ["101", "102", "103", "104", "105", *honest_cells()["y"][5:]], "--decimal comma"),
        ("x", ["25/03/2024"] * BUDGET + [f"{k % 12 + 1:02}/03/2024" for k in range(ROWS - BUDGET)], "--date-order dmy"),
        ("x", ["03/25/2024"] + [f"{k % 12 + 1:02}/03/2024" for k in range(ROWS - 1)], "--date-order mdy"),
        ("x", [f"{k % 12 + 1:02}.{2000 + k // 12}" for k in range(ROWS)], "--date-order dmy"),
        ("z", ["a", "b", "a", "1"] + [""] * (ROWS - 4), "--categorical 'z'"),
    ],
    ids=["thousands", "day first", "month first", "months", "names"],
)
@pytest.mark.parametrize("budget", [f"--budget {BUDGET}", "--budget 2%", "--estimator certified --set budget=5"])
def test_a_reading_that_the_budget_could_flip_needs_its_option(cli, write, column, cells, option, budget):
    write("data.csv", honest_cells() | {"x": range(ROWS)} | {column: cells})
    line = "fit data.csv --x x --y y" + " --x z" * (column == "z")
    assert cli(line).status == 0
    if column == "z" and "certified" in budget:  # only the default takes categories
        return
    assert option in cli(f"{line} {budget}").refusal
    assert cli(f"{line} {budget} {option}".replace("'", "")).status == 0


def test_each_value_of_by_adds_its_budget(cli, write):
    days = ["25/03/2024"] * 8 + [f"{k % 12 + 1:02}/03/2024" for k in range(ROWS - 8)]
    write("data.csv", honest_cells() | {"day": days})
    assert cli(f"{FIT} --x day").status == 0
    assert "budget of 10 bad rows" in cli(f"{FIT} --x day --by site").refusal


def test_an_audit_reads_as_carefully(cli, write):
    write(
        "data.csv",
        honest_cells() | {"x": range(ROWS), "y": ["101", "102", "103", "104", "105", *honest_cells()["y"][5:]]},
    )
    assert "--decimal comma" in cli("audit data.csv --x x --y y --budget 5").refusal


def lines(separator=","):
    cells = honest_cells()
    return [separator.join(row) for row in zip(cells["site"], cells["x"], cells["y"], strict=True)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (["site,x,y", '"a,0.5,20', *lines()[:200], 'b",0.5,20', *lines()[200:]], "several lines"),
        (["site,y,x", "site,x,y", *lines()], "could be the header too"),
        (
            ["site,x,y", *(f"#{line}" for line in lines()[:3]), "1,0.5,20", "2,0.5,20", *lines()[:1]],
            "a comment or a row",
        ),
        (["site  x  y", *lines("  "), "north  0.5"], "fewer cells"),
    ],
    ids=["quotes", "header", "comments", "spaces"],
)
def test_rows_have_no_say_in_the_layout_of_the_file(cli, text, cause):
    Path("data.csv").write_text("\n".join(text))
    assert cause in cli(f"{FIT} --x x").refusal


def test_rows_cannot_take_others_out_of_the_file(cli):
    """Without a budget, the first of these passes for a row of units, and the last for a sum."""
    Path("data.csv").write_text("\n".join(["site,x,y", "north", *["7,0.5,20"] * 11, *lines(), "Total,0.5,20"]))
    assert cli("fit data.csv --x x --y y --budget 15 --json").facts["used"] == ROWS + 12


def test_rows_cannot_choose_the_sheet(cli):
    book = openpyxl.Workbook()
    for sheet in book.active, book.create_sheet("other"):
        for line in ["site,x,y", *lines()]:
            sheet.append(line.split(","))
    book.save("data.xlsx")
    assert "pass --sheet" in cli("fit data.xlsx --x x --y y --budget 3").refusal
    assert cli("fit data.xlsx --x x --y y --budget 3 --sheet other").status == 0


def test_a_trusted_model_gives_the_columns_their_reading_and_its_hints(cli, write):
    old, new = honest_cells(1), honest_cells()
    write("old.csv", old)
    assert cli("fit old.csv --x x --x day --x site --y y --missing -200 --outliers above --model trusted").status == 0
    new["day"] = [f"{min(int(day[:2]), 12):02}/03/2024" for day in new["day"]]
    new["y"][:6], new["site"][-9:] = ["101", "102", "103", "104", "105", "-200"], ["east"] * 9
    write("data.csv", new)
    for columns in "", "--x site --x x --x day":
        facts = cli(f"fit data.csv --like trusted --budget 8 --model model --json {columns}").facts
        assert (facts["x"], facts["y"], facts["skipped"]) == (["x", "day", "site"], "y", 1)
    model = load("model")
    assert (model.estimator_.outliers, model.columns_.levels[2]) == ("above", ("east", "north", "south"))
    assert np.ptp(model.corridor_.X[:, 1]) == 11 * 86_400
    assert abs(np.median(model.corridor_.y)) < 3
    assert "input" in cli("fit data.csv --like trusted --budget 8 --model trusted").refusal


def test_each_value_has_its_own_trusted_model(cli, write):
    cells = honest_cells()
    cells["y"] = [float(y) + 100 * (site == "north") for y, site in zip(cells["y"], cells["site"], strict=True)]
    write("old.csv", cells)
    assert cli("fit old.csv --x x --y y --by site --model trusted").status == 0
    write("data.csv", cells | {"site": ["east", *cells["site"][1:]]})
    facts = cli("fit data.csv --like trusted --budget 3 --model model --json").facts
    assert (facts["by"], facts["reasons"]["no_model"]) == ("site", 1)
    assert facts["clipped"] == sum(own["clipped"] for own in facts["models"])
    assert all(abs(np.median(model.corridor_.y)) < 3 for model in load("model").values())


def test_a_model_from_python_can_be_trusted_and_others_cannot(cli, curve):
    X, y = curve[0][:, None], curve[1]
    save(SteadyRegressor().fit(X, y), "trusted")
    save(CertifiedRegressor().fit(X, y), "certified")
    line = "fit data.csv --x x --y y --like"
    assert cli(f"{line} trusted --budget 1% --model model --plot fit.png --report page.html").status == 0
    wanted = CertifiedRegressor(like=load("trusted")).fit(X, y)
    np.testing.assert_allclose(poisoning_range(load("model"), X, 6), poisoning_range(wanted, X, 6))
    assert cli("audit data.csv --model model --refits 0").status == 0
    assert cli(f"{line} trusted --estimator spline --json").facts["estimator"] == "HuberSplineRegressor"
    assert "holds a CertifiedRegressor" in cli(f"{line} certified --budget 1%").refusal
    assert "--like needs" in cli(f"{line} trusted --estimator huber").refusal
    assert "give --y" in cli("fit data.csv --x x --like trusted --budget 1%").refusal


def test_the_summary_gives_the_share_clipped(cli, curve, write):
    x, y, _ = curve
    write("data.csv", {"x": x, "y": y + 3 * np.exp(-(((x - 3) / 0.15) ** 2))})
    facts = cli("fit data.csv --x x --y y --budget 8% --model model --json").facts
    assert facts["clipped"] == load("model").clipped(x[:, None]).sum() > 0
    assert f"{facts['clipped']} ({facts['clipped'] / 600:.1%}) of the predictions" in cli("screen model data.csv").out


def test_levels_that_differ_in_spaces_are_one_and_in_case_are_named(cli, write):
    cells = honest_cells()
    cells["site"][:3], cells["on"][0] = [" north", "\xa0south\xa0", "North"], "1"
    write("data.csv", cells)
    facts = cli("fit data.csv --x x --x site --x on --y y --json").facts
    assert facts["categories"] == {"site": 3, "on": 2}
    for notes in facts["notes"], cli("fit data.csv --x x --by site --y y --json").facts["notes"]:
        assert notes == [
            "Column 'site' has values that differ only in letter case, and are kept apart: 'North', 'north'."
        ]


def test_a_budget_for_angles_is_refused(cli, write):
    write("data.csv", honest_cells())
    assert "cannot be certified" in cli(f"{FIT} --x x --wrap 360").refusal
