"""predict --invert."""

import numpy as np
import pandas as pd
import pytest

from steadfit import SteadyRegressor, load, save

DOSE = np.tile(2.0 ** np.arange(7), 2)
SIGNAL = DOSE / (DOSE + 8) + np.random.default_rng(0).normal(0, 0.005, 14)


def test_readings_are_read_back_without_a_column_for_the_input(cli, write):
    write("standards.csv", {"dose": DOSE, "signal": SIGNAL})
    cli("fit standards.csv --x dose --y signal --model model")
    write("new.csv", {"id": ["007", "008", "009"], "signal": [0.5, "", 3]})
    ran = cli("predict model new.csv --invert --level 0.9")
    rows, wanted = ran.columns, load("model").invert([0.5], 0.9)
    assert [float(rows[name][0]) for name in ("estimate", "low", "high")] == [each[0] for each in wanted]
    assert wanted[0][0] == pytest.approx(8, rel=0.05)
    assert rows["id"].tolist() == ["007", "008", "009"]
    assert rows["reason"].tolist() == ["", "missing", "outside"]
    assert rows["estimate"].tolist()[1:] == ["", ""]


def test_each_plate_has_its_own_standards(cli, write):
    write("standards.csv", {"dose": [*DOSE, *(10 * DOSE)], "signal": [*SIGNAL] * 2, "plate": ["a"] * 14 + ["b"] * 14})
    cli("fit standards.csv --x dose --y signal --by plate --model model")
    write("new.csv", {"plate": ["b", "a", "c"], "od": [0.5] * 3})
    rows = cli("predict model new.csv --invert --y od").columns
    assert rows["estimate"][:2].astype(float) == pytest.approx([80, 8], rel=0.05)
    assert rows["reason"][2] == "no_model"


def test_a_date_is_written_as_one(cli, write):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20)})
    save(SteadyRegressor(monotone=1).fit(days, np.arange(20) + np.random.default_rng(0).normal(0, 0.01, 20)), "model")
    write("new.csv", {"height": [4.5, 99]})
    rows = cli("predict model new.csv --invert --y height").columns
    assert rows["estimate"][0].startswith("2024-01-05T1")
    assert rows["estimate"][1] == ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--invert", "--y"), ("--invert --y y", "monotone"), ("--y y", "--invert"), ("--invert --gradient", "no use")],
)
def test_what_cannot_be_read_back_is_refused(options, cause, write, capsys):
    from steadfit.cli.app import run

    x = np.linspace(-1, 1, 20)
    save(SteadyRegressor().fit(x[:, None], x**2), "model")
    write("new.csv", {"x": [0.1], "y": [0.5]})
    assert run(["predict", "model", "new.csv", *options.split()]) == 2
    assert cause in capsys.readouterr().err
