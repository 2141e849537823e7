"""The manual's code runs, its pictures come from the examples, and its reference names all that there is.

Links and anchors are checked when the site is built.
"""

import inspect
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from typer.main import get_command

import steadfit
from examples.__main__ import draw_all
from steadfit import audit, views
from steadfit.cli.app import app, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
COMMANDS = get_command(app).commands
ESTIMATORS = [name for name in steadfit.__all__ if name.endswith("Regressor")]
PUBLIC = [(module, name) for module in (steadfit, audit, views) for name in module.__all__]
INTERNAL_STATE = {  # model files hold it, but users do not read it
    *("bands_", "cell_bandwidths_", "cell_support_", "corridor_", "grid_", "huber_fit_", "judge_", "local_fit_"),
    *("offset_", "spline_", "tails_"),
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", read(page), re.M | re.S)


def without_numbers(text):
    return re.sub(r"\d[\d,.]*", "0", " ".join(text.split()))


def check_module_command(module, *arguments):
    """Benchmarks and studies run for minutes. So only see that they exist, and know these arguments."""
    path = ROOT / module.replace(".", "/")
    source = read(path / "__main__.py" if path.is_dir() else path.with_suffix(".py"))
    for argument in arguments:
        if argument.startswith("--"):
            assert f'"{argument}"' in source, f"{module} has no {argument}"
        elif module == "studies":
            assert (path / f"{argument}.py").exists(), argument


def run_or_check(line):
    """Runs a `steadfit` command. Of one that installs, tests, builds or measures, checks the names."""
    for group in re.findall(r"--group (\w+)", line):
        assert group in PROJECT["dependency-groups"], line
    match shlex.split(re.sub(r"^uv run( --\w+ \w+)*", "", line), comments=True):
        case ["steadfit", *arguments]:
            assert run(arguments) == 0, line
        case ["python", "-m", *arguments]:
            check_module_command(*arguments)
        case ["sphinx-build", "-W", "-c", folder, ".", _]:
            assert f"sphinx-build -W -q -c {folder} . " in read(".ci/run"), line
        case ["pytest", *_]:
            assert line.split("#")[0].strip() in read(".ci/run").splitlines(), line
        case words:
            assert words == ["pip", "install", "."], f"no test for: {line}"


def run_alarm_script(script):
    """The script must mail a summary, and not an error. Its `mail` only prints here."""
    stand_ins = f'steadfit() {{ {shlex.quote(sys.executable)} -m steadfit "$@"; }}\nmail() {{ cat; }}\n'
    mailed = subprocess.run(["sh", "-c", stand_ins + script], capture_output=True, text=True, check=True).stdout
    assert "Flagged" in mailed, mailed


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda path: path.stem)
def test_a_pages_code_runs(page, capsys):
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh" and code.startswith("#!"):
            run_alarm_script(code)
        elif language == "sh":
            capsys.readouterr()
            for line in code.splitlines():
                run_or_check(line)
        elif language == "text":  # what the commands above it print
            assert without_numbers(code) in without_numbers(capsys.readouterr().out)
        elif language == "dockerfile":
            assert re.findall(r"RUN steadfit (\w+)", code)[0] in COMMANDS
        else:
            assert language == "math", f"no test for a block of {language!r}"  # the site's build converts formulas


@pytest.mark.parametrize("page", [*PAGES, ROOT / "DESIGN.md"], ids=lambda path: path.stem)
def test_commands_within_the_text_exist(page):
    prose = re.sub(r"```.*?```", "", read(page), flags=re.S)
    assert not re.search(r"\n\n {4}\S", prose), "an indented block would not be tested"
    for command in re.findall(r"`python -m ([^`]+)`", prose):
        check_module_command(*shlex.split(command))


def test_the_examples_draw_the_manuals_pictures(tmp_path):
    draw_all(tmp_path)
    shown = {name for page in PAGES for name in re.findall(r"img/(\w+\.png)", read(page))}
    assert {path.name for path in tmp_path.iterdir()} == shown == {path.name for path in ROOT.glob("docs/img/*")}


def test_the_manual_names_every_option():
    words = set(re.findall(r"--[\w-]+", "".join(map(read, ROOT.glob("docs/reference/*.md")))))
    options = {name for command in COMMANDS.values() for parameter in command.params for name in parameter.opts}
    assert {name for name in options if name.startswith("--")} - words == set()


def test_the_reference_shows_every_public_name_from_its_docstring():
    pages = "".join(map(read, ROOT.glob("docs/reference/python/*.rst")))
    assert set(re.findall(r"\.\. auto(?:class|function):: (\w+)", pages)) == {name for _, name in PUBLIC}
    assert [name for module, name in PUBLIC if not getattr(module, name).__doc__] == []


def entries(docstring, section):
    """The names that a section of a NumPy docstring explains."""
    body = docstring.split(f"{section}\n{'-' * len(section)}\n")[1].split("\n\n")[0]
    return {name for names in re.findall(r"^(\w[\w, ]*?)(?: :.*)?\n {4}\S", body, re.M) for name in names.split(", ")}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_docstrings_explain_every_setting_method_and_fitted_attribute(name):
    random = np.random.default_rng(0)
    X = random.random((200, 1))
    kind = getattr(steadfit, name)
    model, docstring = kind().fit(X, X[:, 0] + random.normal(0, 0.1, 200)), inspect.getdoc(kind)

    assert entries(docstring, "Parameters") == set(model.get_params(deep=False))
    fitted = {attribute for attribute in vars(model) if re.fullmatch(r"[a-z]\w*_", attribute)}
    assert fitted - INTERNAL_STATE - entries(docstring, "Attributes") == set()
    members = {member for member in dir(kind) if not member.startswith("_")}
    assert {member for member in members if not inspect.getdoc(getattr(kind, member))} == set()


def test_the_version_is_the_same_everywhere():
    assert PROJECT["project"]["version"] == steadfit.__version__
    assert f"\nversion: {steadfit.__version__}\n" in read("CITATION.cff")
    assert f"\n## {steadfit.__version__}\n" in read("CHANGELOG.md")
