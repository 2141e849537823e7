import numpy as np
import pandas as pd
import pytest

import steadfit as sf
from steadfit.core.hints import Hints
from steadfit.core.spline import shrinkage
from steadfit.core.spline.ruler import category_ruler, ruler_of
from steadfit.core.spline.smoother import Smoother


def named(codes):
    return pd.Series(codes).astype(str).radd("s")


def test_rare_levels_get_the_effects_of_the_dense_equations(monkeypatch):
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(0, 40, 400), random.integers(0, 30, 400), random.random(400)])
    y, weight = random.normal(size=400), random.uniform(1, 3, 400)
    rulers = {0: category_ruler(X[:, 0], 40), 1: category_ruler(X[:, 1], 30), 2: ruler_of(X[:, 2], 0, 1)}
    fits = []
    for most in (600, 7):
        monkeypatch.setattr(shrinkage, "MOST_LEVELS", most)
        smoother = Smoother(rulers, Hints(0, *np.zeros((4, 3)), (-np.inf, np.inf), False, np.zeros(3, int)), 1.0)
        smoother.use_terms([(0,), (1,), (2,)], 400, weight.sum())
        for part in smoother.parts[:2]:
            part.level = np.array([0.7])
        smoother.load(X, y, weight)
        smoother.tune(0)
        fits.append(smoother.values(X))
        assert (smoother.rare is None) == (most == 600)
        assert sum(term.values(X) for term in smoother.polynomials(2.0)) == pytest.approx(2 * fits[-1])
    assert fits[1] == pytest.approx(fits[0], abs=1e-3)


@pytest.mark.parametrize(("levels", "rows"), [(10_000, 40_000), (1500, 120_000)])
def test_every_level_has_its_own_effect_and_band(levels, rows, tmp_path):
    random = np.random.default_rng(1)
    code, x = random.integers(0, levels, rows), random.random(rows)
    X, truth = pd.DataFrame({"shop": named(code), "x": x}), random.normal(size=levels)[code] + np.sin(5 * x)
    model = sf.SteadyRegressor().fit(X, truth + random.normal(0, 0.1, rows))
    low, high = model.predict_interval(X, kind="curve")
    assert np.std(model.predict(X) - truth) < 1.3 * 0.1 * np.sqrt(levels / rows)
    assert 0.92 < np.mean((low < truth) & (truth < high)) < 0.995
    assert model.inlier_mask_.mean() > 0.995
    sf.save(model, path := tmp_path / "model.steadfit")
    assert path.stat().st_size < 30e6
    assert np.array_equal(sf.load(path).predict_interval(X[:99], kind="curve")[0], low[:99])


def test_an_interaction_has_no_cell_for_each_pair_of_rare_levels():
    rulers = {j: category_ruler(np.random.default_rng(j).integers(0, 5000, 20_000), 5000) for j in (0, 1)}
    tensor = shrinkage.shrunk_tensor((0, 1), rulers, 200)
    assert len(tensor.term(np.ones(tensor.size)).coef) < 1000
