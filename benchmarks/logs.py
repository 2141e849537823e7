"""Are the right rows of a sensor log flagged? The default beside a Hampel filter, robust STL and SaQC.

python -m benchmarks.logs [--start 0] [--count 210] [--methods steadfit hampel stl saqc]

A fault is found if half of its rows are flagged. A log fails if a fault is not found, or if over 2% of its honest rows
are flagged. The peers are told the length of a day; steadfit is told nothing. SaQC is not among the benchmarks'
dependencies, since it pins its own: run this with `uv run --group benchmarks --with saqc`.
"""

import argparse
import time

import numpy as np
import pandas as pd
from statsmodels.tsa.seasonal import STL

from benchmarks.log_cases import FAULTS, Log, make_log
from benchmarks.markdown import figure, print_table
from benchmarks.methods import Array
from steadfit import SteadyRegressor

MOST_HONEST_FLAGGED = 0.02
PEERS_LIMIT = 5.0  # in standard deviations. At the customary 3 they flag far more honest rows
MAD_TO_DEVIATION = 1.4826


def steadfit(log: Log) -> Array:
    return ~SteadyRegressor().fit(pd.DataFrame({"time": log.time}), log.y).inlier_mask_


def hampel(log: Log) -> Array:
    """Over a day."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(log.y, log.per_day // 2, "reflect"), log.per_day + 1)
    middle = np.median(windows, axis=1)
    spread = MAD_TO_DEVIATION * np.median(np.abs(windows - middle[:, None]), axis=1)
    return np.abs(log.y - middle) > PEERS_LIMIT * spread


def stl(log: Log) -> Array:
    """Residuals beyond Tukey's fences at three times the range from the 10% to the 90% quantile."""
    residual = STL(log.y, period=log.per_day, robust=True).fit().resid
    low, high = np.quantile(residual, [0.1, 0.9])
    return (residual < low - 3 * (high - low)) | (residual > high + 3 * (high - low))


def saqc(log: Log) -> Array:
    """Its tests that need no knowledge of the sensor: constants for a day, and a local outlier factor over 1.5."""
    from saqc import SaQC

    checked = SaQC(pd.DataFrame({"y": log.y}, pd.DatetimeIndex(log.time)))
    return checked.flagConstants("y", thresh=0, window="1D").flagUniLOF("y", thresh=1.5).flags["y"].to_numpy() > 0


METHODS = {method.__name__: method for method in (steadfit, hampel, stl, saqc)}


def scores(name: str, logs: list[Log]) -> list[str]:
    METHODS[name](logs[0])  # so that no time is that of compiling
    found, false, failed, start = {fault: [] for fault in FAULTS}, [], [], time.perf_counter()
    for log in logs:
        flagged = METHODS[name](log)
        own = [flagged[log.fault == number].mean() >= 0.5 for number in range(1, len(log.faults) + 1)]
        for fault, was_found in zip(log.faults, own, strict=True):
            found[fault].append(was_found)
        false.append(flagged[log.fault == 0].mean())
        failed.append(not all(own) or false[-1] > MOST_HONEST_FLAGGED)
    shares = [np.mean(failed), np.mean(np.concatenate(list(found.values())))]
    each = [f"{np.mean(found[fault]):.0%}" for fault in FAULTS]
    seconds = (time.perf_counter() - start) / len(logs)
    return [name, *(f"{share:.1%}" for share in shares), f"{np.mean(false):.2%}", figure(seconds, 2), *each]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--count", type=int, default=210)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    logs = [make_log(seed) for seed in range(options.start, options.start + options.count)]
    header = ["Method", "Failed logs", "Faults found", "Honest rows flagged", "Seconds a log", *FAULTS]
    print_table(header, [scores(name, logs) for name in options.methods], text_columns=1)


if __name__ == "__main__":
    main()
