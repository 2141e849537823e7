"""A file's routines run on its local clock."""

import numpy as np
import pandas as pd
import pytest

from steadfit import load
from steadfit.cli.app import run

TIME = pd.date_range("2024-01-01", "2024-11-30", freq="h", tz="Europe/Berlin")
TRUTH = 30.0 * ((TIME.hour >= 8) & (TIME.hour < 18))


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [("log.csv", 3000, []), ("log.parquet", 1500, []), ("log.csv", 1500, ["--zone", "Europe/Berlin"])],
)
def test_the_routine_goes_on_past_the_next_change_of_the_clocks(tmp_path, name, rows, options):
    table = pd.DataFrame({"time": TIME, "kw": TRUTH + np.random.default_rng(0).normal(size=len(TIME))})[:rows]
    (table.to_csv if name.endswith("csv") else table.to_parquet)(tmp_path / name, index=False)
    assert not run(["fit", str(tmp_path / name), "--x", "time", "--y", "kw", "--model", str(tmp_path / "m"), *options])
    assert np.abs(load(tmp_path / "m").predict(pd.DataFrame({"time": TIME})) - TRUTH).max() < 1


def test_an_unknown_zone_is_named(tmp_path, capsys):
    pd.DataFrame({"time": TIME[:50], "kw": TRUTH[:50]}).to_csv(tmp_path / "log.csv", index=False)
    assert run(["fit", str(tmp_path / "log.csv"), "--x", "time", "--y", "kw", "--zone", "Berlin"]) == 2
    assert "Europe/Berlin" in capsys.readouterr().err
