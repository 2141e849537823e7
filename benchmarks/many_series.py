"""Many short series in one call beside a loop of fastlowess, and the time that the command line takes to start.

python -m benchmarks.many_series [--series 3000] [--rows 200] [--parts series start]

A tenth of the labels are junk. steadfit's time includes its tuning, and no compilation. Its first call also starts
the helper processes, which later calls find running.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import steadfit
from benchmarks import timing
from benchmarks.markdown import figure, print_table
from benchmarks.methods import METHODS, Array
from benchmarks.problems import TURN, rms

CHECKED = 50  # so many series are also fitted one by one
FILE_ROWS = 6000
IMPORTS = "import numpy, polars, numba"


def make_series(count: int, rows: int) -> tuple[Array, Array, Array]:
    """The input, the labels and the truth, with one column for each series."""
    random, x = np.random.default_rng(0), np.linspace(0, 1, rows)
    truth = np.sin(TURN * (x[:, None] * random.uniform(0.5, 2, count) + random.random(count)))
    Y = truth + random.uniform(0.1, 0.3, count) * random.normal(size=truth.shape)
    return x, np.where(random.random(Y.shape) < 0.1, random.uniform(-10, 10, Y.shape), Y), truth


def lowess_loop(x: Array, Y: Array) -> Array:
    return np.column_stack([METHODS["fastlowess"].fit(x[:, None], y, False).fitted(slice(None)) for y in Y.T.copy()])


def print_series(count: int, rows: int) -> None:
    warnings.simplefilter("ignore", steadfit.DoubtWarning)
    x, Y, truth = make_series(count, rows)
    singly = np.column_stack([steadfit.smooth(x, y) for y in Y.T[:CHECKED]])
    firsts, seconds, fits = {}, {}, {}
    for name, smooth in {"`smooth(x, Y)`": steadfit.smooth, "A loop of fastlowess": lowess_loop}.items():
        smooth(x, Y[:, :CHECKED])
        firsts[name], fits[name] = timing.timed(partial(smooth, x, Y))
        seconds[name] = min(firsts[name], timing.best(partial(smooth, x, Y)))
    ours, theirs = fits
    print_table(
        [f"{count:,} series of {rows:,} rows", "First call", "Best call", "Over fastlowess's", "Error"],
        ([m, *map(figure, (firsts[m], seconds[m], seconds[m] / seconds[theirs], rms(fits[m] - truth)))] for m in fits),
        text_columns=1,
    )
    difference = np.abs(fits[ours][:, :CHECKED] - singly).max()
    print(f"Largest difference from fits one by one, in {singly.shape[1]} series: {difference:.2g}\n")


def print_start() -> None:
    commands = {
        f'python -c "{IMPORTS}"': ["-c", IMPORTS],
        "steadfit fit": ["-m", "steadfit", "fit", "rows.csv", "--x", "x", "--y", "y", "--model", "model"],
        "steadfit screen": ["-m", "steadfit", "screen", "model", "rows.csv", "--out", "screened.csv"],
        "steadfit predict": ["-m", "steadfit", "predict", "model", "rows.csv", "--out", "predicted.csv"],
    }
    with tempfile.TemporaryDirectory(prefix="steadfit-") as folder:

        def python(arguments: list[str]) -> None:
            done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(done.stderr)

        rows = np.column_stack(timing.make_rows(FILE_ROWS, 1))
        np.savetxt(Path(folder, "rows.csv"), rows, "%.6f", ",", header="x,y", comments="")
        seconds = {}
        for name, arguments in commands.items():
            python(arguments)
            seconds[name] = min(timing.timed(partial(python, arguments))[0] for _ in range(3))
    imports = next(iter(seconds.values()))
    print_table(
        [f"Command, on {FILE_ROWS:,} rows", "Seconds", "Over the imports'"],
        ([f"`{name}`", figure(taken), figure(taken / imports)] for name, taken in seconds.items()),
        text_columns=1,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--series", type=int, default=3000)
    parser.add_argument("--rows", type=int, default=200, help="of each series")
    parser.add_argument("--parts", nargs="+", choices=("series", "start"), default=["series", "start"])
    options = parser.parse_args()
    if "series" in options.parts:
        print_series(options.series, options.rows)
    if "start" in options.parts:
        print_start()


if __name__ == "__main__":
    main()
