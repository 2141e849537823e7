import csv
import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from steadfit.cli.app import run


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def facts(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def columns(self):
        """Of the table on standard output: text, by name."""
        assert self.status == 0, self.err
        header, *rows = csv.reader(io.StringIO(self.out, newline=""))
        return dict(zip(header, np.array(rows).T, strict=True))

    @property
    def refusal(self):
        lines = [line for line in self.err.splitlines() if "compiling" not in line]
        assert (self.status, self.out, len(lines)) == (2, "", 1), self.err
        return lines[0]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. The first argument is split at spaces."""
    monkeypatch.chdir(tmp_path)

    def cli(line, *more):
        return Ran(run([*line.split(), *more]), *capsys.readouterr())

    return cli


@pytest.fixture
def write(cli):
    def write(name, columns):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])

    return write


@pytest.fixture
def curve(write):
    """data.csv: sin(x) from 0 to 6 with noise 0.1, and every 20th row 3 too high."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, 600).round(4)
    bad = np.arange(600) % 20 == 0
    y = (np.sin(x) + random.normal(0, 0.1, 600) + 3 * bad).round(4)
    write("data.csv", {"x": x, "y": y})
    return x, y, bad


@pytest.fixture
def saved(cli, curve):
    """The fit of data.csv, in the file `model`."""
    assert cli("fit data.csv --x x --y y --model model").status == 0
