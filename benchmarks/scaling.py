"""How the time of each estimator and certificate grows with the rows, at default settings.

    python -m benchmarks.scaling [--inputs 1 2] [--rows 100 1000 10000 100000] [--only WORD]

Times are processor milliseconds on one core, the best of up to five runs. Queries are 1,000 new rows unless a task says
otherwise. Certificates are for 1% of the rows, with the tuned settings held fixed. Growth is the largest ratio between
two sizes, scaled to ten times the rows.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import steadfit
from benchmarks.markdown import figure, print_table
from benchmarks.methods import Array
from steadfit import audit
from steadfit.audit.stand_ins import with_fixed_settings
from steadfit.core.runtime.threads import limited

ESTIMATORS = {
    "Certified": steadfit.CertifiedRegressor,
    "Huber spline": steadfit.HuberSplineRegressor,
    "Huber": steadfit.HuberKernelRegressor,
    "Corrected": steadfit.LipschitzCorrectedRegressor,
    "Partition": steadfit.PartitionMedianRegressor,
    "Screened": steadfit.ScreenedRegressor,
    "Local": steadfit.LocalPolynomialRegressor,
    "Piecewise": steadfit.PiecewisePolynomialRegressor,
    "Adaptive": steadfit.AdaptivePolynomialRegressor,
}
POISONING = ("Certified", "Huber spline", "Huber", "Corrected", "Partition")
MOVED_INPUTS = ("Corrected", "Piecewise", "Adaptive")
PATIENCE = 0.3  # seconds, after which no other run starts


def _rows(rows: int, inputs: int) -> tuple[Array, Array]:
    random = np.random.default_rng([rows, inputs])
    X = random.random((rows, inputs))
    return X, np.sin(5 * X[:, 0] + 2 * X[:, -1] ** 2) + X.sum(axis=1) + 0.2 * random.normal(size=rows)


def _tasks(rows: int, inputs: int, only: str) -> Iterator[tuple[str, Callable[[], object]]]:
    """A model's first task fits it for the others."""
    (X, y), at = _rows(rows, inputs), _rows(1000, inputs)[0] ** 1.1
    if inputs == 1 and only in "baseline":
        yield "baseline", partial(steadfit.baseline, X, y + 5 * np.sin(40 * X[:, 0]) ** 40)
    if only in "Steady":
        steady, ball = steadfit.SteadyRegressor(), audit.Ball(0.02)
        yield "Steady: fit", partial(steady.fit, X, y)
        yield "Steady: screen all rows", partial(steady.screen, X, y)
        yield "Steady: `prediction_range` at all rows", partial(audit.prediction_range, steady, X, ball)
        yield "Steady: `found_range` at all rows", partial(audit.found_range, steady, X, ball)
    for name in (name for name in ESTIMATORS if only in name):
        model = ESTIMATORS[name]()
        yield f"{name}: fit", partial(model.fit, X, y)
        yield f"{name}: predict", partial(model.predict, at)
        yield f"{name}: predict all rows", partial(model.predict, X)
        if name in POISONING:
            model = with_fixed_settings(model, X, y) or model
            yield f"{name}: `poisoning_range`", partial(audit.poisoning_range, model, at, -(-rows // 100))
            yield f"{name}: `rows_needed`, one query", partial(audit.rows_needed, model, at[:1], 0.2)
        if name in MOVED_INPUTS and getattr(model, "corrected_", True):
            yield f"{name}: `prediction_range`", partial(audit.prediction_range, model, at, audit.Ball(0.02))


def _best(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 5 and sum(times) < PATIENCE:
        start = time.process_time()
        with limited(1):
            work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inputs", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000, 10_000, 100_000])
    parser.add_argument("--only", default="", metavar="WORD", help="the estimators with this in their name")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for inputs in options.inputs:
        steadfit.SteadyRegressor().fit(*_rows(100_000, inputs))  # compiles the passes
        for _, work in _tasks(2000, inputs, options.only):  # and the other kernels
            work()
        found = [{task: _best(work) for task, work in _tasks(rows, inputs, options.only)} for rows in options.rows]
        lines = []
        for task in found[0]:
            times = np.array([each[task] for each in found])
            growth = 10 ** (np.diff(np.log(times)) / np.diff(np.log(options.rows))).max(initial=0)
            lines.append([task, *(figure(1000 * taken, 2) for taken in times), f"{growth:.1f}"])
        print_table([f"Inputs: {inputs}", *(f"{rows:,} rows" for rows in options.rows), "Growth"], lines, 1)


if __name__ == "__main__":
    main()
