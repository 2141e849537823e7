"""The code in the docs runs, their links lead somewhere, and the reference pages name all that there is."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from typer.main import get_command

import steadfit
from steadfit import views
from steadfit.cli.app import app, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOT_RUN = ("dask.md",)  # it needs a cluster and its files; its code is only compiled


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", read(page), re.M | re.S)


def steps(page):
    """Its Python and its `steadfit` commands, in order. Commands that install, test or measure are left out."""
    for language, code in blocks(page):
        if language == "python":
            yield compile(code, page.name, "exec")
        elif language in ("sh", "bash", "shell", "console"):
            yield from re.findall(r"^(?:\$ )?steadfit (.*)", code.replace("\\\n", " "), re.M)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if list(steps(page)) and page.name not in NOT_RUN], ids=lambda path: path.name
)
def test_a_pages_code_runs(page):
    names = {}
    for step in steps(page):
        if isinstance(step, str):
            assert run(shlex.split(step, comments=True)) == 0, step
        else:
            exec(step, names)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_runs_and_draws(script):
    runpy.run_path(str(script), run_name="__main__")
    assert list(Path().glob("*.png"))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", read(page), flags=re.S)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_every_option():
    text = "".join(map(read, PAGES))
    commands = get_command(app).commands.values()
    options = {name for command in commands for parameter in command.params for name in parameter.opts}
    assert {name for name in options if name.startswith("--") and name not in text} == set()


def test_the_reference_names_every_estimator_setting_and_plot():
    estimators = [getattr(steadfit, name)() for name in steadfit.__all__ if name.endswith("Regressor")]
    names = {*steadfit.__all__, *views.__all__, *(name for model in estimators for name in model.get_params())}
    assert names - set(re.findall(r"\w+", read("docs/reference/api.md"))) == set()


def test_the_reference_names_every_method_of_the_default_fit():
    methods = {name for name in vars(steadfit.SteadyRegressor) if not name.startswith(("_", "set_"))}
    assert methods - set(re.findall(r"`(\w+)\(", read("docs/reference/api.md"))) == set()
