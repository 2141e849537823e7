"""Files of format 1 with dates. Release 0.1.0 made everything in `saved_dates` from its `rows.csv`.

NAME.steadfit is from `steadfit fit rows.csv --x time --y level`, with `--estimator huber` or `--by site`, and NAME.csv
from `steadfit screen NAME.steadfit new.csv`. python.steadfit is a SteadyRegressor of the same columns, in microseconds.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from steadfit import load
from steadfit.cli.app import run

FOLDER = Path(__file__).parents[1] / "saved_dates"


def new_times(unit):
    return pd.read_csv(FOLDER / "new.csv", parse_dates=["time"])[["time"]].astype(f"datetime64[{unit}]")


@pytest.mark.parametrize("name", ["steady", "huber", "huber_by"])
def test_the_command_line_gives_the_old_values_bands_and_flags(name, tmp_path):
    out = tmp_path / "out.csv"
    assert run(["screen", str(FOLDER / f"{name}.steadfit"), str(FOLDER / "new.csv"), "--out", str(out)]) == 0
    rows = pd.read_csv(out).drop(columns=["p_value", "clean"])
    pd.testing.assert_frame_equal(rows, pd.read_csv(FOLDER / f"{name}.csv"), rtol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["steady", "huber"])
def test_python_gives_them_for_dates_in_any_unit(name):
    model, old = load(FOLDER / f"{name}.steadfit"), pd.read_csv(FOLDER / f"{name}.csv")
    for unit in ("s", "ns"):
        assert_allclose(model.predict_interval(new_times(unit)), old[["low", "high"]].T)
        assert model.screen(new_times(unit), old["level"]).flagged.tolist() == old["flagged"].tolist()


def test_a_python_model_still_takes_dates_in_the_unit_of_its_fit():
    with pytest.warns(UserWarning, match="unit of its dates"):
        values = load(FOLDER / "python.steadfit").predict(new_times("us"))
    assert_allclose(values, np.loadtxt(FOLDER / "python.csv"))


@pytest.mark.filterwarnings("error")
def test_a_new_model_from_the_command_line_knows_its_dates_and_names(tmp_path):
    path, out = tmp_path / "model", tmp_path / "out.csv"
    assert run(["fit", str(FOLDER / "rows.csv"), "--x", "time", "--y", "level", "--model", str(path)]) == 0
    assert run(["predict", str(path), str(FOLDER / "new.csv"), "--out", str(out)]) == 0
    for X in (new_times("ns"), new_times("s").to_numpy()):
        assert_allclose(load(path).predict(X), pd.read_csv(out)["expected"])
    with pytest.raises(ValueError, match="columns must be"):
        load(path).predict(new_times("s").rename(columns={"time": "other"}))
