"""The default on made-up seasonal series with faults, beside statsmodels' robust STL and MSTL.

python -m benchmarks.series [--parts small large minutes] [--small 2016] [--large 100000] [--years 10] [--seed 0]

The peers are told the true periods and otherwise have their defaults; steadfit is told nothing. The error is the root
mean square distance from the true trend plus seasons at all rows, in units of the noise. A small series has one fault
at a time, and a large one has all. Times include no compilation.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.stats import gmean
from statsmodels.tsa.seasonal import MSTL, STL

from benchmarks import timing
from benchmarks.markdown import figure, print_table
from benchmarks.methods import Array
from benchmarks.problems import TURN, rms
from steadfit import SteadyRegressor

NOISE = 0.3
FAULTS = ("spikes", "dead", "shifted", "stuck")
BLOCK = 0.03  # of the rows, in each faulty block
PARTS = ("small", "large", "minutes")


class Kind(NamedTuple):
    periods: tuple[int, ...]  # in rows
    memory: float = 0.0  # the correlation of the noise from one row to the next


HOURLY = {"daily": Kind((24,)), "daily, correlated noise": Kind((24,), 0.7), "daily and weekly": Kind((24, 168))}
MINUTES = Kind((1440, 10_080))


def make_series(kind: Kind, rows: int, faults: Sequence[str], seed: int) -> tuple[Array, Array]:
    """The labels, and the trend plus seasons."""
    random, time = np.random.default_rng(seed), np.arange(rows)

    def waves(period: float, harmonics: int) -> Array:
        return sum(np.sin(TURN * (k * time / period + random.random())) / k for k in range(1, harmonics + 1))

    truth = 10 + 1.5 * waves(2 * rows, 3) + sum(waves(period, 4) / (1 + k) for k, period in enumerate(kind.periods))
    y = truth + NOISE * lfilter([np.sqrt(1 - kind.memory**2)], [1, -kind.memory], random.normal(size=rows))
    starts = rows * (random.permutation([0.15, 0.4, 0.65]) + random.uniform(0, 0.15, 3))
    dead, shifted, stuck = (slice(int(start), int(start + BLOCK * rows)) for start in starts)
    if "shifted" in faults:
        y[shifted] += 4
    if "spikes" in faults:
        hit = random.random(rows) < 0.05
        y[hit] += random.choice([-1, 1], hit.sum()) * (2 + random.exponential(4, hit.sum()))
    if "dead" in faults:
        y[dead] = 0
    if "stuck" in faults:
        y[stuck] = y[stuck.start]
    return y, truth


def _times(y: Array) -> Array:
    return np.arange(len(y), dtype=float)[:, None]


def fit(y: Array) -> SteadyRegressor:
    return SteadyRegressor().fit(_times(y), y)


def decompose(y: Array) -> tuple[SteadyRegressor, Array]:
    """The model, and its trend plus seasons."""
    model, X = fit(y), _times(y)
    return model, model.predict(X) - model.components(X).get("wander", 0)


def peer(y: Array, periods: tuple[int, ...]) -> Array:
    if len(periods) == 1:
        return y - STL(y, period=periods[0], robust=True).fit().resid
    return y - MSTL(y, periods=periods, stl_kwargs={"robust": True}).fit().resid


def _found(model: SteadyRegressor) -> str:
    return ", ".join(f"{period:,.5g}" for period in model.seasons_) or "none"


def print_race(rows: int, fault_sets: Sequence[Sequence[str]], seed: int) -> None:
    lines, ratios = [], []
    for name, kind in HOURLY.items():
        fit(make_series(kind, min(rows, timing.WARM_ROWS), FAULTS, seed)[0])
        for k, faults in enumerate(fault_sets):
            y, truth = make_series(kind, rows, faults, seed + k)
            our_time, (model, ours) = timing.timed(partial(decompose, y))
            their_time, theirs = timing.timed(partial(peer, y, kind.periods))
            our_error, their_error = rms(ours - truth) / NOISE, rms(theirs - truth) / NOISE
            ratios.append((our_error / their_error, their_time / our_time))
            figures = our_error, their_error, ratios[-1][0], our_time, their_time, ratios[-1][1]
            names = name, ", ".join(faults) or "none", "STL" if len(kind.periods) == 1 else "MSTL", _found(model)
            lines.append([*names, *map(figure, figures)])
    error, speed = map(figure, gmean(ratios))
    header = [f"{rows:,} hours", "Faults", "Peer", "Periods found", "Error", "Peer's error", "Ours over the peer's"]
    header += ["Seconds", "Peer's seconds", "The peer's over ours"]
    print_table(header, [*lines, ["Geometric mean", *[""] * 5, error, "", "", speed]], text_columns=4)


def minutes(years: float, seed: int) -> list[str]:
    rows = round(years * 365 * MINUTES.periods[0])
    fit(make_series(MINUTES, min(rows, timing.WARM_ROWS), FAULTS, seed)[0])
    y, truth = make_series(MINUTES, rows, FAULTS, seed)
    seconds, peak, (model, ours) = timing.with_peak(partial(decompose, y))
    return [f"{rows:,}", _found(model), figure(rms(ours - truth) / NOISE), figure(seconds), f"{peak / 1e6:,.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--small", type=int, default=12 * 168, help="rows of a small series")
    parser.add_argument("--large", type=int, default=100_000, help="rows of a large series")
    parser.add_argument("--years", type=float, default=10, help="of minutes, with a daily and a weekly cycle")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if "small" in options.parts:
        print_race(options.small, [(), *((fault,) for fault in FAULTS)], options.seed)
    if "large" in options.parts:
        print_race(options.large, [FAULTS], options.seed)
    if "minutes" in options.parts:
        row = timing.alone(minutes, options.years, options.seed)
        print_table(["Minutes", "Periods found", "Error", "Seconds", "Peak memory"], [row])


if __name__ == "__main__":
    main()
