"""How often the 95% bands and inverse intervals of small experiments hold the truth.

python -m benchmarks.coverage [--repeats 40] [--seed 0]
"""

import argparse
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from steadfit import SteadyRegressor

Array = np.ndarray
ROWS = (10, 20, 50, 100, 200)
MEASURES = ("curve", "observation", "inverse of curve", "inverse of observation")


class Shape(NamedTuple):
    truth: Callable[[Array], Array]  # of an input from 0 to 1; it spans about 1
    monotone: int  # its true direction, or 0
    doubling: bool = False  # whether the inputs crowd at the start, as doses and the times of blood samples do


SHAPES = {
    "line": Shape(lambda x: x, 1),
    "growth": Shape(lambda x: np.exp(3 * x - 3), 1),
    "sigmoid": Shape(lambda x: 1 / (1 + np.exp(6 - 12 * x)), 1),
    "saturation": Shape(lambda x: x / (x + 0.1), 1, doubling=True),
    "dose response": Shape(lambda x: 1 / (1 + (x / 0.1) ** 3), -1, doubling=True),
    "peak": Shape(lambda x: np.exp(-(((x - 0.4) / 0.2) ** 2)), 0),
    "wave": Shape(lambda x: np.sin(7 * x) / 2, 0),
    "drug level": Shape(lambda x: np.exp(-2 * x) - np.exp(-40 * x), 0, doubling=True),
}


def design(rng: Generator, rows: int, doubling: bool) -> Array:
    """Half of the designs have replicates at 5 to 10 values, and the others one row at each value."""
    values = min(rows // 2, 10) if rng.random() < 0.5 else rows
    x = np.resize(np.linspace(0, 1, values), rows)
    return (64**x - 1) / 63 if doubling else x


def trial(rng: Generator, shape: Shape, rows: int) -> dict[str, float]:
    """The shares of 30 new inputs, spread as the design's are, at which each interval holds the truth."""
    x, noise = design(rng, rows, shape.doubling), float(np.exp(rng.uniform(np.log(0.02), np.log(0.15))))
    model = SteadyRegressor(monotone=shape.monotone or None)
    model.fit(x[:, None], shape.truth(x) + rng.normal(0, noise, rows))
    new = rng.random(30)
    new = (64**new - 1) / 63 if shape.doubling else new
    labels = {"curve": shape.truth(new), "observation": shape.truth(new) + rng.normal(0, noise, len(new))}
    found = {"flagged": 1 - model.inlier_mask_.mean()}
    found["error"] = np.sqrt(np.mean((model.predict(new[:, None]) - labels["curve"]) ** 2)) / noise
    for kind, y in labels.items():
        low, high = model.predict_interval(new[:, None], kind=kind)
        found[kind] = np.mean((low <= y) & (y <= high))
        if shape.monotone:
            _, low, high = model.invert(y, kind=kind)
            found[f"inverse of {kind}"] = np.mean((low <= new) & (new <= high))
    return found


def measure(repeats: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    cases = product(SHAPES, ROWS, range(repeats))
    return pd.DataFrame({"shape": name, "rows": rows, **trial(rng, SHAPES[name], rows)} for name, rows, _ in cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    results = measure(**vars(parser.parse_args()))
    for key in ("rows", "shape"):
        table = results.groupby(key, sort=False)[[*MEASURES, "flagged", "error"]].mean()
        print(table.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
