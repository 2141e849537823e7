"""Makes the model files that every later version must open, from made-up rows.

    python tests/files/saved_models.py

It writes saved/vN for the current format version. Once a release has written that version, leave its files alone.
"""

import json
from pathlib import Path

import numpy as np

import steadfit
from steadfit.files.model import VERSION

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
    return models


def answers(model):
    """All that a model says about some new rows, of which a few lie outside its data."""
    X, y = rows(26, model.n_features_in_, seed=2)
    X = 1.1 * X - 0.05
    found = {"predict": model.predict(X)}
    for method in ("gradient", "support", "bandwidth_at"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(X)
    if hasattr(model, "screen"):
        found |= model.screen(X, y, np.arange(len(y)) % 10)._asdict()
        kinds = ("observation", "curve") if hasattr(model, "support") else ("observation",)
        found |= {kind: np.array(model.predict_interval(X, kind=kind)) for kind in kinds}
    return found


if __name__ == "__main__":
    folder = FOLDER / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in fitted_models().items():
        steadfit.save(model, folder / f"{name}.steadfit")
        said = {question: values.tolist() for question, values in answers(model).items()}
        (folder / f"{name}.json").write_text(json.dumps(said) + "\n")
