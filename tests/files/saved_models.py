"""Makes the model files that every later version must open, from made-up rows.

    python tests/files/saved_models.py

It writes saved/vN for the current format version. Once a release has written that version, leave its files alone.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import steadfit
from steadfit.files.model.archive import VERSION

FOLDER = Path(__file__).parent / "saved"
NAMES = [name for name in steadfit.__all__ if name.endswith("Regressor")]


def rows(count, inputs, seed=0):
    """A smooth function whose noise grows, with a block that reads too high and a missing-value code."""
    random = np.random.default_rng(seed)
    X = random.random((count, inputs))
    y = np.sin(4 * X[:, 0]) + X[:, 1:3].sum(axis=1) + random.normal(0, 0.03 + 0.1 * X[:, 0])
    y[np.abs(X[:, 0] - 0.5) < 0.04] += 4
    y[::25] = -200
    return X, y


def series(hours):
    """A daily cycle with noise that wanders, and some spikes."""
    random, hour = np.random.default_rng(3), np.arange(hours)
    wander = np.convolve(random.normal(0, 0.2, hours + 49), 0.9 ** np.arange(50), "valid")
    y = 3 * np.sin(2 * np.pi * hour / 24) + wander + random.normal(0, 0.1, hours) + 9 * (random.random(hours) < 0.03)
    return pd.DataFrame({"time": np.datetime64("2024-01-01", "s") + hour.astype("m8[h]")}), y


def sites(count, seed=0):
    """A number and a category that interact, each with holes, and some spikes."""
    random = np.random.default_rng(seed)
    x, level = random.random(count), random.integers(0, 3, count)
    y = np.sin(4 * x) + level * x + random.normal(0, 0.1, count) + 9 * (np.arange(count) % 11 == 5)
    X = pd.DataFrame({"x": x, "site": np.array(["east", "north", "west"])[level]})
    X.loc[3::10, "x"], X.loc[4::20, "site"] = np.nan, None
    return X, y


def fitted_models():
    """One of each estimator, and more of those whose state depends on the data and the hints."""
    models = {name: getattr(steadfit, name)().fit(*rows(300, 1)) for name in NAMES}
    models["steady_hints"] = steadfit.SteadyRegressor(period=[1.57, 0], monotone=[0, 1], bounds=(-2, None)).fit(
        *rows(300, 2)
    )
    models["steady_five_inputs"] = steadfit.SteadyRegressor(extrapolate="linear").fit(*rows(300, 5))
    models["adaptive_five_inputs"] = steadfit.AdaptivePolynomialRegressor().fit(*rows(100, 5))
    random = np.random.default_rng(1)
    x, group = random.random((2000, 1)), np.arange(2000) % 10
    y = 2 + np.sin(4 * x[:, 0]) + random.normal(0, 0.1, 2000)
    models["steady_second_curve"] = steadfit.SteadyRegressor().fit(x, y + 0.45 * (group < 3))
    models["steady_groups"] = steadfit.SteadyRegressor().fit(x, y + (group == 0), groups=group)
    models["steady_seasons_wander"] = steadfit.SteadyRegressor().fit(*series(500))
    models["steady_categories_holes"] = steadfit.SteadyRegressor().fit(*sites(400))
    models["steady_jump"] = steadfit.SteadyRegressor().fit(x[:300], y[:300] + 3 * (x[:300, 0] > 0.7))
    return models


def _questions(model):
    """New rows, of which a few lie outside the model's data."""
    kinds = model.columns_.kinds
    if "category" in kinds:
        X, y = sites(26, seed=2)
        X.loc[0, "site"], X.loc[1, "x"] = "south", 1.05
        return X, y
    if "date" in kinds:
        X, y = series(700)
        return X[5::28], y[5::28]
    X, y = rows(26, model.n_features_in_, seed=2)
    return 1.1 * X - 0.05, y


def answers(model):
    """All that a model says about some new rows."""
    X, y = _questions(model)
    found = {"predict": model.predict(X)}
    for method in ("gradient", "support", "bandwidth_at"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(X)
    if hasattr(model, "screen"):
        found |= model.screen(X, y, np.arange(len(y)) % 10)._asdict()
        kinds = ("observation", "curve") if hasattr(model, "support") else ("observation",)
        found |= {kind: np.array(model.predict_interval(X, kind=kind)) for kind in kinds}
    if hasattr(model, "components"):
        found |= {f"component {name}": values for name, values in model.components(X).items()}
        found |= {f"error of {name}": values for name, values in model.component_errors(X).items()}
        found["quantiles"], found["seasons"] = model.predict_quantile(X, [0.1, 0.5, 0.9]), np.array(model.seasons_)
        found["jumps"] = np.array([[jump.at, jump.size] for jump in model.jumps_])
    return found


if __name__ == "__main__":
    folder = FOLDER / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in fitted_models().items():
        steadfit.save(model, folder / f"{name}.steadfit")
        said = {question: values.tolist() for question, values in answers(model).items()}
        (folder / f"{name}.json").write_text(json.dumps(said) + "\n")
