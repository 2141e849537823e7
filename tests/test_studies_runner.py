import csv
import sys

import numpy as np
import pytest

import studies
from studies import Lab, fit_exponent
from studies.__main__ import main

STUDY = '''"""A square."""
from studies import Panel, Series, Sketch

def run(lab):
    x = lab.size([1, 2, 4, 8, 16], [1, 2, 4, 8])
    y = lab.sweep(lambda value, rng: max(value, 2) ** 2 * rng.uniform(0.99, 1.01), x, repeats=3)
    curves = [Series("area", x, y, theory=2, fit=(2, 16)), Series("side", x, x, fit=None)]
    return [Panel("Squares", "side", "size", curves), Sketch("A line", lambda ax: ax.plot(x))]
'''


def test_the_error_of_an_exponent_matches_its_scatter():
    x, rng = np.geomspace(10, 1000, 6), np.random.default_rng(0)
    fits = [fit_exponent(x, 3 * x**-0.8 * rng.gamma(4, 1 / 4, (10, 6))) for _ in range(200)]
    values, errors, factors = np.transpose(fits)
    assert values.mean() == pytest.approx(-0.8, abs=0.01)
    assert np.median(factors) == pytest.approx(3, rel=0.1)
    assert 0.9 < errors.mean() / values.std() < 1.4


def test_zeros_have_no_exponent():
    with pytest.raises(ValueError, match="positive"):
        fit_exponent([1, 2, 3], [1, 0, 1])


def test_more_repeats_keep_the_earlier_ones():
    few, many = (Lab().sweep(lambda value, rng: rng.random(2), [1, 2, 3], repeats) for repeats in (2, 4))
    assert many.shape == (4, 3, 2)
    np.testing.assert_array_equal(few, many[:2])
    assert len(np.unique(many)) == many.size


def test_a_new_module_is_found_run_and_written(tmp_path, monkeypatch, capsys):
    (tmp_path / "square.py").write_text(STUDY)
    monkeypatch.setattr(studies, "__path__", [str(tmp_path)])
    main(["--quick", "--out", str(tmp_path / "out")])
    del sys.modules["studies.square"]
    with (tmp_path / "out/square.csv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    assert [line["in_fit"] for line in lines if line["series"] == "area"] == ["False", "True", "True", "True"]
    assert float(lines[0]["exponent"]) == pytest.approx(float(lines[0]["theory"]), abs=0.02)
    assert (tmp_path / "out/square.png").read_bytes().startswith(b"\x89PNG")
    assert "| Squares | area | 2.0" in capsys.readouterr().out


def test_an_unknown_study_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["nothing"])
    assert "no study is called 'nothing'" in capsys.readouterr().err


def test_a_quick_run_leaves_the_figures_of_the_docs_alone(tmp_path, monkeypatch):
    (tmp_path / "square.py").write_text(STUDY)
    monkeypatch.setattr(studies, "__path__", [str(tmp_path)])
    monkeypatch.setitem(main.__globals__, "ROOT", tmp_path)
    main(["--quick"])
    del sys.modules["studies.square"]
    assert (tmp_path / "build/studies/square.png").exists()
    assert not (tmp_path / "docs").exists()
