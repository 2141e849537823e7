"""Accuracy and speed of Peng and Yang's estimators. Run with `python -m benchmarks.peng_yang [--quick]`."""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import cos, exp, pi, sin, sqrt

from steadfit import AdaptivePolynomialRegressor, LocalPolynomialRegressor, PiecewisePolynomialRegressor
from steadfit.core.arrays import Array

# Each curve on [0, 1], and its noise. The first five are smooth.
CURVES: dict[str, tuple[Callable[[Array], Array], float]] = {
    "sine": (lambda x: sin(2 * pi * x), 0.3),
    "cosine": (lambda x: cos(5 * x), 0.2),
    "growth": (lambda x: exp(2 * x), 0.5),
    "logistic": (lambda x: 2 / (1 + exp(-20 * (x - 0.35))), 0.2),
    "chirp": (lambda x: sin(8 * pi * x**2), 0.2),
    "doppler": (lambda x: 3 * sqrt(x * (1 - x)) * sin(2.4 * pi / (x + 0.2)), 0.2),
    "peak": (lambda x: x + 2 * exp(-((40 * (x - 0.6)) ** 2)), 0.2),
    "step": (lambda x: 0.5 * sin(2 * pi * x) + 2 * (x > 0.55), 0.2),
}


def accuracy(seeds: int) -> Iterator[str]:
    yield "| Curve | Best fixed bandwidth, RMSE | Local | Piecewise | Adaptive | Adaptive, worst seed |"
    yield "|---|---|---|---|---|---|"
    queries = (np.arange(2000)[:, None] + 0.5) / 2000
    defaults = [LocalPolynomialRegressor(), PiecewisePolynomialRegressor(), AdaptivePolynomialRegressor()]
    fixed = [LocalPolynomialRegressor(degree=2, bandwidth=h) for h in np.geomspace(0.004, 1, 40)]
    for place, (name, (curve, noise)) in enumerate(CURVES.items()):
        errors = np.empty((seeds, len(defaults + fixed)))
        for seed in range(seeds):
            rng = np.random.default_rng([place, seed])
            X = rng.random((4000, 1))
            y = curve(X[:, 0]) + noise * rng.normal(size=len(X))
            predicted = np.array([model.fit(X, y).predict(queries) for model in defaults + fixed])
            errors[seed] = sqrt(((predicted - curve(queries[:, 0])) ** 2).mean(axis=1))
        ours, best = errors[:, : len(defaults)], errors[:, len(defaults) :].min(axis=1)
        ratios = [*ours.mean(axis=0) / best.mean(), (ours[:, -1] / best).max()]
        yield f"| {name} | {best.mean():.4f} | " + " | ".join(f"{ratio:.2f}" for ratio in ratios) + " |"


def _problem(rows: int, inputs: int, queries: int) -> tuple[Array, Array, Array]:
    rng = np.random.default_rng(0)
    X = rng.random((rows, inputs))
    return X, sin(2 * pi * X).sum(axis=1) + 0.3 * rng.normal(size=rows), rng.random((queries, inputs))


def _seconds(model: Any, X: Array, y: Array, queries: Array) -> float:
    """The best of three fits and predictions, so that compilation is left out."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        model.fit(X, y).predict(queries)
        times.append(time.perf_counter() - start)
    return min(times)


def speed(rows: int) -> Iterator[str]:
    from statsmodels.nonparametric.kernel_regression import KernelReg

    yield "| Task | Inputs | Rows | Seconds | Compared with | Its seconds | Ratio |"
    yield "|---|---|---|---|---|---|---|"
    for inputs in (1, 2):
        X, y, queries = _problem(rows, inputs, 1000)
        ours = _seconds(LocalPolynomialRegressor(degree=1, bandwidth=0.1), X, y, queries)
        start = time.perf_counter()  # its Gaussian kernel gets the same variance as ours
        KernelReg(y, X, "c" * inputs, "ll", bw=[0.1 / sqrt(inputs + 4)] * inputs).fit(queries)
        peer = time.perf_counter() - start
        ratio = f"{peer / ours:.0f}x as fast"
        yield f"| Local line | {inputs} | {rows:,} | {ours:.3f} | `KernelReg` | {peer:.2f} | {ratio} |"
    for inputs in (1, 2):
        for size in (rows // 10, rows, rows * 10):
            problem, model = _problem(size, inputs, 10_000), AdaptivePolynomialRegressor()
            ours = _seconds(model, *problem)
            widest = PiecewisePolynomialRegressor(cells=model.cells_, bandwidth=model.bandwidths_[-1])
            peer = _seconds(widest, *problem)
            ratio = f"{ours / peer:.1f}x as long"
            yield f"| Adaptive | {inputs} | {size:,} | {ours:.3f} | piecewise | {peer:.3f} | {ratio} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, and a tenth of the rows")
    parser.add_argument("--only", choices=["accuracy", "speed"], help="print one of the two tables")
    options = parser.parse_args()
    tables = {"accuracy": accuracy(1 if options.quick else 10), "speed": speed(10_000 if options.quick else 100_000)}
    for name in [options.only] if options.only else tables:
        for line in tables[name]:
            print(line, flush=True)
        print()


if __name__ == "__main__":
    main()
