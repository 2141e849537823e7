from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from made_up_rows import DAY, HOUR, site_log

from steadfit import SteadyRegressor, load, save
from steadfit.files import fitting
from steadfit.files.read import dataset, delimited

FIT = "fit data.csv --x x --x site --y y"
SITES = np.array(["<b>", "NA", "north $x^$"])


@pytest.fixture
def frame(cli):
    """Row 1 lacks x, row 2 its site, and row 3 both."""
    random = np.random.default_rng(0)
    x, level = random.uniform(0, 3, 450).round(4), np.arange(450) // 150
    y = (np.sin(x) + 0.2 * level + random.normal(0, 0.1, 450)).round(4)
    frame = pd.DataFrame({"x": x, "site": SITES[level], "code": 10.0 * level, "on": level > 0, "y": y})
    frame.loc[[0, 2], "x"] = np.nan
    frame.loc[[1, 2], ["site", "code"]] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


def test_a_file_gives_the_fit_of_its_frame_streamed_or_not(cli, frame, monkeypatch):
    rows = cli(f"{FIT} --model model --out -").columns
    assert (rows["reason"] == "missing").nonzero()[0].tolist() == [2]
    used = frame.drop(2)
    model = SteadyRegressor().fit(used[["x", "site"]], used.y)
    assert load("model").columns_ == model.columns_
    np.testing.assert_allclose(np.delete(rows["expected"], 2).astype(float), model.predict(used[["x", "site"]]))
    for module in (dataset, fitting):
        monkeypatch.setattr(module, "KEPT_CELLS", 0)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 2000)
    np.testing.assert_equal(cli(f"{FIT} --out -").columns, rows)


def test_codes_and_booleans_are_the_same_levels_in_any_format(cli, frame):
    pl.from_pandas(frame).write_parquet("data.parquet")
    for file in ("data.csv", "data.parquet"):
        facts = cli(f"fit {file} --x code --x on --categorical CODE --missing 20 --y y --model model --json").facts
        assert facts["categories"] == {"code": 2, "on": 2}
        assert load("model").columns_.levels == (("0", "10"), ("False", "True"))


def test_a_saved_model_predicts_screens_and_tabulates_by_level(cli, frame, write):
    cli(f"{FIT} --model model")
    write("new.csv", {"x": [1, 1, -200, ""], "site": [" NA", "7", "NA", ""], "y": [9, 1, 1, 1]})
    wanted = load("model").predict(pd.DataFrame({"x": [1, 1, np.nan], "site": ["NA", "7", "NA"]}))
    for command in ("predict model new.csv --gradient", "screen model new.csv --out -"):
        rows = cli(f"{command} --missing -200").columns
        np.testing.assert_allclose(rows["expected"][:3].astype(float), wanted)
        assert rows["reason"][3] == "missing"
        assert "slope_site" not in rows
    assert cli("table model --points 2").columns["site"].tolist() == [*SITES] * 2
    assert float(cli("table model --grid x=1 --grid site=NA").columns["expected"][0]) == pytest.approx(wanted[0])
    assert "no level 'south'" in cli("table model --grid site=south").refusal


def test_models_with_different_levels_each_get_their_own_codes(cli, frame, write):
    parts = {"early": frame[3:300], "late": frame[150:]}
    models = {key: SteadyRegressor().fit(part[["x", "site"]], part.y) for key, part in parts.items()}
    save(models, "model")
    write("new.csv", {"x": [1, 1], "site": ["NA", "NA"], "part": list(parts)})
    wanted = [model.predict(pd.DataFrame({"x": [1], "site": ["NA"]}))[0] for model in models.values()]
    np.testing.assert_allclose(cli("predict model new.csv --by part").columns["expected"].astype(float), wanted)


@pytest.mark.parametrize("inputs", ["--x site", "--x x --x site", "--x x --x code"])
def test_pictures_take_levels_and_holes(cli, frame, inputs):
    frame.assign(y=frame.y + 9 * (frame.index == 5)).to_csv("data.csv", index=False)
    assert cli(f"fit data.csv {inputs} --y y --report r.html").status == 0
    assert ("&lt;b&gt;" in Path("r.html").read_text()) == ("site" in inputs)


@pytest.mark.parametrize(
    "cells",
    [[f"{k % 50} kW" for k in range(450)], [f"id{k}" for k in range(450)], ["off"] * 300 + list(range(150))],
    ids=["units", "ids", "code"],
)
def test_measurements_and_ids_are_not_taken_for_levels(cli, frame, cells):
    frame.assign(site=cells).to_csv("data.csv", index=False)
    assert "--categorical 'site'" in cli(FIT).refusal


def test_what_needs_numbers_refuses_a_category_and_skips_holes(cli, frame):
    assert "no order" in cli(f"{FIT} --monotone site=up").refusal
    assert cli(f"{FIT} --bandwidth 0.5").status == 0
    assert "no input" in cli(f"{FIT} --categorical code").refusal
    assert "'site'" in cli(f"{FIT} --estimator huber").refusal
    assert cli("fit data.csv --x x --x code --y y --estimator huber --json").facts["reasons"]["missing"] == 3


def test_seasons_beside_categories_and_holes_give_one_fit_streamed_or_not(cli, monkeypatch):
    X, y, _ = site_log(1000, HOUR)
    X.assign(y=y).to_csv("log.csv", index=False)
    wanted = SteadyRegressor().fit(X, y)
    for module in (dataset, fitting):
        monkeypatch.setattr(module, "KEPT_CELLS", 0)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 9000)
    rows = cli("fit log.csv --x time --x site --x x --y y --model model --out -").columns
    assert load("model").seasons_ == wanted.seasons_ == [DAY]
    np.testing.assert_allclose(rows["expected"].astype(float), wanted.predict(X), atol=1e-6)
