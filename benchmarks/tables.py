"""The default beside peers on made-up tables that resemble real ones, and on wide tables in which two inputs matter.

python -m benchmarks.tables [--parts peers wide] [--tables survey] [--peers LightGBM EBM pyGAM] [--wide 2000x1000]

A twentieth of the labels are junk. The error is the root mean square distance from the truth at new rows. LightGBM has
the L1 loss and its defaults. EBM and pyGAM tune themselves, and are not robust. Times include tuning and no
compilation. Peak memory is that of the whole process, and is measured on Linux only.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from importlib import import_module

import numpy as np
from numpy.random import Generator

from benchmarks import timing
from benchmarks.markdown import figure, print_table
from benchmarks.methods import FOR_TABLES, Array
from benchmarks.problems import PROBLEMS, rms
from benchmarks.table_cases import TABLES
from steadfit import SteadyRegressor
from steadfit.core.runtime.precompile import listed, precompile

NOISE, JUNK, NEW_ROWS = 0.3, 0.05, 5000
PACKAGES = {"LightGBM": "lightgbm", "EBM": "interpret.glassbox", "pyGAM": "pygam"}  # imported before the clock starts
WARM_ROWS, WARM_INPUTS = 2000, 20


def observe(random: Generator, truth: Array) -> Array:
    rows = len(truth)
    return np.where(random.random(rows) < JUNK, random.uniform(-10, 10, rows), random.normal(truth, NOISE))


def measure(method: str, name: str) -> tuple[float, float]:
    """The seconds and the error."""
    random, (make, rows) = np.random.default_rng(0), TABLES[name]
    table, truth = make(random, rows + NEW_ROWS)
    fit = partial(FOR_TABLES[method], table[:rows], observe(random, truth[:rows]), True)
    seconds, result = timing.timed(fit)
    return timing.best(fit, seconds), rms(result.predict(table[rows:]) - truth[rows:])


def beside_peers(name: str, peers: list[str]) -> Iterator[list[str]]:
    seconds, error = measure("steadfit", name)
    for peer in peers:
        peer_seconds, peer_error = measure(peer, name)
        ratios = seconds / peer_seconds, peer_error / error
        yield [name, peer, f"{TABLES[name].rows:,}", *map(figure, (seconds, peer_seconds, *ratios))]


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
    parser.add_argument("--parts", nargs="+", choices=("peers", "wide"), default=["peers", "wide"])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--peers", nargs="+", choices=PACKAGES, default=list(PACKAGES))
    parser.add_argument("--wide", nargs="+", type=shape, default=[(2000, 1000), (5000, 100)], metavar="ROWSxINPUTS")
    options = parser.parse_args()
    if "peers" in options.parts:
        precompile(listed())
        for peer in options.peers:
            import_module(PACKAGES[peer])
        header = ["Table", "Peer", "Rows", "Seconds", "The peer's", "Time over the peer's", "Its error over steadfit's"]
        print_table(header, (line for name in options.tables for line in beside_peers(name, options.peers)), 2)
    if "wide" in options.parts:
        header = ["Rows", "Inputs", "Seconds", "Peak memory", "Inputs kept", "Of the 2 that matter", "Error"]
        print_table(header, (timing.alone(wide, *size) for size in options.wide))


if __name__ == "__main__":
    main()
