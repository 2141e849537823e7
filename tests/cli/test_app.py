"""The program as a whole: help, the demo, progress, and runs that fail or are stopped."""

import errno
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from steadfit import __version__
from steadfit.cli.commands.demo import turbine
from steadfit.views.pages import report

OUTPUTS = {"rows.csv": "--out", "model": "--model", "p.png": "--plot", "r.html": "--report"}
FIT = "fit data.csv --x x --y y " + " ".join(f"{option} {name}" for name, option in OUTPUTS.items())
PROGRAM = [sys.executable, "-m", "steadfit"]


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def earlier(curve):
    for name in OUTPUTS:
        Path(name).write_text(f"the earlier {name}")
    return contents()


def test_help_imports_nothing_heavy():
    ran = subprocess.run([sys.executable, "-X", "importtime", *PROGRAM[1:], "fit", "--help"], capture_output=True)
    imported = set(re.findall(r"\| +(\w+)", ran.stderr.decode()))
    assert ran.returncode == 0
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "scipy", "sklearn", "polars", "matplotlib"}


def test_version_and_bare_command(cli):
    assert cli("--version").out == f"steadfit {__version__}\n"
    assert "Usage" in cli("").out


def test_the_demo_finds_its_outage_and_its_next_step_works(cli):
    facts = cli("demo --json").facts
    assert Path("steadfit-demo.png").read_bytes().startswith(b"\x89PNG")
    assert facts["flagged"] == pytest.approx(turbine()[2].sum(), rel=0.1)
    assert facts["suspect_regions"]
    assert all(11.5 < r["low"]["wind_ms"] < r["high"]["wind_ms"] < 14.5 for r in facts["suspect_regions"])
    next_step = cli("demo --data t.csv").out.partition("Next: steadfit ")[2]
    assert cli(next_step, "--json").facts["flagged"] == facts["flagged"]


def test_a_terminal_gets_progress_and_a_pipe_does_not(cli, curve, monkeypatch):
    assert "Judging rows" not in cli("fit data.csv --x x --y y").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    ran = cli("fit data.csv --x x --y y --json")
    assert "Judging rows" in ran.err
    assert ran.facts["rows"] == 600


@pytest.mark.parametrize(
    ("trouble", "status"),
    [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left on device"), 2), (MemoryError(), 2)],
)
def test_trouble_in_the_last_output_leaves_all_earlier_files(cli, earlier, monkeypatch, trouble, status):
    def fail(path, *more, **named):
        path.write_text("half a page")
        raise trouble

    monkeypatch.setattr(report, "write_report", fail)
    assert cli(FIT).status == status
    assert contents() == earlier


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_process_leaves_all_earlier_files(earlier, name):
    number = getattr(signal, name)
    with subprocess.Popen(
        [*PROGRAM, *FIT.replace("data.csv", "-").split()],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    ) as child:
        child.stdin.write(earlier["data.csv"] * 100)  # more than a pipe holds: the child has started its outputs
        child.send_signal(number)
        child.communicate()
    after = contents()
    if name == "SIGKILL":  # nothing can clean up after it
        after = {file: content for file, content in after.items() if not file.startswith(".steadfit-")}
    assert child.returncode in (128 + number, -number)
    assert after == earlier


@pytest.mark.parametrize("command", ["screen model data.csv", "predict model data.csv", "fit data.csv --x x --y y"])
def test_the_default_model_does_without_scikit_learn(saved, command):
    line = [sys.executable, "-X", "importtime", *PROGRAM[1:], *command.split(), "--out", "out.csv"]
    ran = subprocess.run(line, capture_output=True, text=True)
    imported = set(re.findall(r"\| +([\w.]+)", ran.stderr))
    assert ran.returncode == 0
    assert not imported & {"sklearn", "pandas"}
    assert ("steadfit.core.robust.select.search" in imported) == command.startswith("fit")
    assert "scipy.ndimage" not in imported or command.startswith("fit")
