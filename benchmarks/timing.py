"""Measures one method on one size of problem, in a process of its own."""

import ctypes
import gc
import multiprocessing
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.methods import TIMED, Array
from benchmarks.problems import PROBLEMS, rms

SHAPES = {1: "sine", 2: "waves", 3: "twist", 8: "eight"}  # the problem for each number of inputs
REPEATS, PATIENCE = 9, 2.0  # the best of so many runs counts, or of as many as start within so many seconds
WARM_ROWS = 100_000  # enough to load or compile the kernels for large data too
QUERIES, KNOTS = 1_000_000, 1000


class Measure(NamedTuple):
    seconds: float
    memory: float  # the peak, in bytes, above what the process held with the rows loaded; NaN except on Linux
    error: float  # root mean square against the truth, at the first 10,000 rows


def make_rows(rows: int, inputs: int) -> tuple[Array, Array]:
    """A tenth of the labels are junk from -10 to 10. They are scattered, which every peer is built to resist."""
    problem, random = PROBLEMS[SHAPES[inputs]], np.random.default_rng([rows, inputs])
    X = problem.draw(random, rows)
    y = problem.observe(random, problem.truth(X))
    junk = random.random(rows) < 0.1
    y[junk] = random.uniform(-10, 10, junk.sum())
    return X, y


def _resident(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * float(found[1]) if found else np.nan


def _reset_peak() -> float:
    """Returns the resident bytes, after handing back freed memory that could hide new use."""
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return np.nan
    return _resident("VmRSS")


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best(work: Callable[[], Any], *earlier: float) -> float:
    times = list(earlier)
    while len(times) < REPEATS and sum(times) < PATIENCE:
        times.append(timed(work)[0])
    return min(times)


def with_peak(work: Callable[[], Any]) -> tuple[float, float, Any]:
    """The seconds, the whole process's peak in bytes meanwhile (NaN except on Linux), and the result."""
    known = not np.isnan(_reset_peak())
    seconds, result = timed(work)
    return seconds, _resident("VmHWM") if known else np.nan, result


def fitting(method: str, rows: int, inputs: int, cap: float) -> Measure:
    """The process ends if the fit takes more than `cap` seconds, unless that is 0."""
    fit, (X, y) = TIMED[method].fit, make_rows(rows, inputs)
    warm = WARM_ROWS if method == "steadfit" else 200
    fit(X[:warm], y[:warm], False)
    before = _reset_peak()
    signal.setitimer(signal.ITIMER_REAL, cap)
    seconds, result = timed(lambda: fit(X, y, False))
    signal.setitimer(signal.ITIMER_REAL, 0)
    memory = before if np.isnan(before) else _resident("VmHWM") - before
    scored = slice(10_000)
    error = rms(result.fitted(scored) - PROBLEMS[SHAPES[inputs]].truth(X[scored]))
    del result
    return Measure(best(lambda: fit(X, y, False), seconds), memory, error)


def predicting(rows: int, inputs: int) -> tuple[float, float]:
    """Seconds for unsorted queries: by a fit to so many rows, and by `np.interp` on their first input."""
    predict = TIMED["steadfit"].fit(*make_rows(rows, inputs), True).predict
    queries, knots = np.random.default_rng(0).random((QUERIES, inputs)), np.linspace(0, 1, KNOTS)
    x, values = queries[:, 0].copy(), np.sin(knots)
    predict(queries)
    return best(lambda: predict(queries)), best(lambda: np.interp(x, knots, values))


def _report(pipe: Connection, work: Callable[..., Any], *arguments: Any) -> None:
    pipe.send(work(*arguments))


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    """What `work` returns in a new process, or None if its time ran out."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_report, args=(theirs, work, *arguments), daemon=True)
    process.start()
    process.join()
    if process.exitcode not in (0, -signal.SIGALRM):
        raise ChildProcessError(f"{work.__name__}{arguments} ended with code {process.exitcode}")
    return ours.recv() if ours.poll() else None
