"""The default on a made-up table with text columns, beside LightGBM, and on wide tables in which two inputs matter.

python -m benchmarks.tables [--parts text wide] [--rows 20000] [--wide 2000x1000 5000x100]

A twentieth of the labels are junk. The error is the root mean square distance from the truth at new rows. LightGBM has
the L1 loss and its defaults, and gets the text as categories. Times include no compilation. Peak memory is that of the
whole process, and is measured on Linux only.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks import timing
from benchmarks.markdown import figure, print_table
from benchmarks.methods import METHODS, Array
from benchmarks.problems import PROBLEMS, TURN, rms
from steadfit import SteadyRegressor

NOISE, JUNK, NEW_ROWS = 0.3, 0.05, 5000
LEVELS = {"shift": 3, "site": 12, "product": 200, "clerk": 30}  # the clerk has no effect
WARM_ROWS, WARM_INPUTS = 2000, 20


def observe(random: Generator, truth: Array) -> Array:
    rows = len(truth)
    return np.where(random.random(rows) < JUNK, random.uniform(-10, 10, rows), random.normal(truth, NOISE))


def make_table(random: Generator, rows: int) -> tuple[pd.DataFrame, Array]:
    """Four numeric columns, one of them idle, and four of text whose later levels are rarer; and the truth."""
    numbers = {name: random.random(rows) for name in ("hour", "load", "age", "idle")}
    codes = {name: (count * random.random(rows) ** 2).astype(int) for name, count in LEVELS.items()}
    effects = {name: random.normal(size=count)[codes[name]] for name, count in LEVELS.items()}
    truth = np.sin(TURN * numbers["hour"]) + np.exp(-3 * numbers["age"]) + (2 + effects["shift"]) * numbers["load"] ** 2
    truth += effects["site"] + 0.5 * effects["product"]
    return pd.DataFrame(numbers | {name: [f"{name} {k}" for k in code] for name, code in codes.items()}), truth


def text(method: str, rows: int) -> tuple[float, float]:
    """The seconds and the error."""
    random = np.random.default_rng(0)
    table, truth = make_table(random, rows + NEW_ROWS)
    if method == "LightGBM":
        table = table.astype(dict.fromkeys(LEVELS, "category"))
    fit = partial(METHODS[method].fit, table[:rows], observe(random, truth[:rows]), True)
    error = rms(fit().predict(table[rows:]) - truth[rows:])
    return timing.best(fit), error


def print_text(rows: int) -> None:
    results = {method: timing.alone(text, method, rows) for method in ("steadfit", "LightGBM")}
    peer_seconds, peer_error = results["LightGBM"]
    print_table(
        [f"{rows:,} rows with text columns", "Seconds", "Over LightGBM's", "Error", "Over LightGBM's"],
        ([m, *map(figure, (s, s / peer_seconds, e, e / peer_error))] for m, (s, e) in results.items()),
        text_columns=1,
    )


def wide(rows: int, inputs: int) -> list[object]:
    random = np.random.default_rng([rows, inputs])
    X, live = random.random((rows + NEW_ROWS, inputs)), random.choice(inputs, 2, replace=False)
    truth = PROBLEMS["waves"].truth(X[:, live])
    y = observe(random, truth[:rows])
    warm = min(rows, WARM_ROWS)
    SteadyRegressor().fit(X[:warm, np.union1d(live, np.arange(min(inputs, WARM_INPUTS)))], y[:warm])
    seconds, peak, model = timing.with_peak(partial(SteadyRegressor().fit, X[:rows], y))
    kept, error = model.active_inputs_, rms(model.predict(X[rows:]) - truth[rows:])
    sizes = f"{rows:,}", f"{inputs:,}"
    return [*sizes, figure(seconds), f"{peak / 1e6:,.0f} MB", len(kept), np.isin(live, kept).sum(), figure(error)]


def shape(words: str) -> tuple[int, int]:
    rows, inputs = map(int, words.split("x"))
    return rows, inputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=("text", "wide"), default=["text", "wide"])
    parser.add_argument("--rows", type=int, default=20_000, help="of the table with text")
    parser.add_argument("--wide", nargs="+", type=shape, default=[(2000, 1000), (5000, 100)], metavar="ROWSxINPUTS")
    options = parser.parse_args()
    if "text" in options.parts:
        print_text(options.rows)
    if "wide" in options.parts:
        header = ["Rows", "Inputs", "Seconds", "Peak memory", "Inputs kept", "Of the 2 that matter", "Error"]
        print_table(header, (timing.alone(wide, *size) for size in options.wide))


if __name__ == "__main__":
    main()
