"""How wide the proofs against poisoning are, and what they cost in accuracy and time.

python -m benchmarks.certificates [PART ...] [--wind FILE]

FILE is a power curve with the columns wind_ms and power_kw. Times are processor seconds.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import steadfit
from benchmarks.markdown import figure, print_table
from steadfit import (
    CertifiedRegressor,
    HuberKernelRegressor,
    HuberSplineRegressor,
    LipschitzCorrectedRegressor,
    PartitionMedianRegressor,
    SteadyRegressor,
)
from steadfit.audit import poison, poisoning_range, rows_needed
from steadfit.core.arrays import Array

ROWS, NOISE, QUERIES = 5000, 0.2, 400
TRUTHS: dict[int, Callable[[Array], Array]] = {
    1: lambda X: np.cos(5 * X[:, 0]),
    2: lambda X: np.cos(5 * X[:, 0]) + np.sin(4 * X[:, 1]),
    5: lambda X: np.cos(5 * X[:, 0]) + np.sin(4 * X[:, 1]) + X[:, 2] ** 2 + X[:, 3] - X[:, 4] / 2,
}
MODELS: dict[str, Callable[[SteadyRegressor, float], Any]] = {
    "spline": lambda like, share: HuberSplineRegressor(like=like),
    "certified": lambda like, share: CertifiedRegressor(budget=share),
    "certified, lipschitz=6": lambda like, share: CertifiedRegressor(budget=share, lipschitz=6),
    "certified, like": lambda like, share: CertifiedRegressor(budget=share, like=like),
    "certified spline": lambda like, share: CertifiedRegressor(estimator=HuberSplineRegressor(like=like), budget=share),
}


def sample(inputs: int, seed: int, rows: int = ROWS) -> tuple[Array, Array, Array]:
    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    return X, TRUTHS[inputs](X) + NOISE * rng.normal(size=rows), rng.random((1000, inputs))


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def _measure(name: str, inputs: int, share: float, seed: int) -> tuple[float, float, Array]:
    """The model's mean squared error, the default's, and the widths."""
    X, y, at = sample(inputs, seed)
    default = SteadyRegressor().fit(X, y)
    like = SteadyRegressor().fit(*sample(inputs, 1000 + seed)[:2]) if name == "certified, like" else default
    model = MODELS[name](like, share).fit(X, y)
    own, usual = (float(np.mean((fit.predict(at) - TRUTHS[inputs](at)) ** 2)) for fit in (model, default))
    return own, usual, np.ptp(poisoning_range(model, at[:QUERIES], round(share * ROWS)), axis=0)


def widths() -> None:
    cases = [(name, 1, share, 8) for name in MODELS for share in (0.01, 0.02)] + [("spline", 1, 0.03, 3)]
    cases += [(name, inputs, 0.01, 3) for inputs in (2, 5) for name in ("spline", "certified", "certified, like")]
    lines = []
    for name, inputs, share, seeds in cases:
        own, usual, width = map(np.array, zip(*(_measure(name, inputs, share, s) for s in range(seeds)), strict=True))
        finite = np.ma.masked_invalid(width)
        errors = f"{np.sqrt(own.sum() / usual.sum()):.2f}", f"{np.sqrt(own / usual).max():.2f}"
        sizes = (figure(float(size), 3) for size in (finite.mean(), finite.mean(axis=1).max(), np.ma.median(finite)))
        lines.append([name, inputs, f"{share:.0%}", seeds, *errors, f"{np.isfinite(width).mean():.0%}", *sizes])
    header = ["Model", "Inputs", "Budget", "Samples", "Error over the default's", "Worst sample", "Finite"]
    print_table([*header, "Mean width", "Worst sample", "Median width"], lines, 1)


def seasons() -> None:
    """Hourly logs with noise 1, at 1%. The last one has no season."""
    hours, lines = np.arange(ROWS), []
    shapes = {
        "Sine of height 5": 5 * np.sin(hours * np.pi / 12),
        "Daylight of height 50": 50 * np.maximum(np.sin(hours * np.pi / 12), 0) ** 2,
        "Working hours of height 20": 20.0 * ((hours % 24 < 8) & (hours % 168 < 120)),
        "None": np.zeros(ROWS),
    }
    X = hours.astype("M8[h]")[:, None]
    for name, shape in shapes.items():
        y, past = shape + np.random.default_rng(0).normal(size=(2, ROWS))
        line = [name]
        for like in None, SteadyRegressor().fit(X - np.timedelta64(30, "W"), past):
            model = CertifiedRegressor(like=like).fit(X, y)
            width = np.ptp(poisoning_range(model, X[::13], model.budget_), axis=0).mean()
            line += [f"{model.clipped(X).mean():.1%}", figure(width, 2)]
        lines.append(line)
    print_table(["Season", "Clipped", "Mean width", "Clipped with like", "Mean width with like"], lines, 1)


def _by_influence(model: HuberSplineRegressor, X: Array, y: Array, at: Array, budget: int, sign: int) -> float:
    """The move after sending those rows far off that a local average says have most to give."""
    residual, moves = np.clip(y - model.predict(X), -1.75 * NOISE, 1.75 * NOISE), []
    for width in (0.03, 0.06, 0.12):
        gain = np.exp(-((X[:, 0] - at[0, 0]) ** 2) / (2 * width**2)) * (1.75 * NOISE - sign * residual)
        changed = y.copy()
        changed[np.argsort(-gain)[:budget]] = sign * 1e6
        moves.append(sign * (clone(model).fit(X, changed).predict(at)[0] - model.predict(at)[0]))
    return max(moves)


def sharpness() -> None:
    """The share of the spline's bound that attacks reach, at 1%."""
    X, y, _ = sample(1, 0)
    model, budget, lines = HuberSplineRegressor(like=SteadyRegressor().fit(X, y)).fit(X, y), ROWS // 100, []
    for x in (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99):
        at = np.array([[x]])
        bounds = np.abs(np.ravel(poisoning_range(model, at, budget)) - model.predict(at))
        aimed = [_by_influence(model, X, y, at, budget, sign) for sign in (-1, 1)] / bounds
        searched = poison(X, y, budget, estimator=model, at=at, refits=40).damage / bounds.max()
        lines.append([x, figure(bounds.max()), *(f"{share:.0%}" for share in (*aimed, searched))])
    print_table(["x", "Proved move", "Aimed down", "Aimed up", "poison"], lines)


def _kernel(X: Array, y: Array) -> HuberKernelRegressor:
    tuned = HuberKernelRegressor().fit(X, y)
    return HuberKernelRegressor(bandwidth=tuned.bandwidth_, threshold=tuned.threshold_)


def _times(inputs: int, twist: bool, rows: int) -> dict[str, Any]:
    X, y, at = sample(inputs, 0, rows)
    y += twist * np.sin(3 * X[:, -1] + 2 * X[:, 0])
    like, repeats = SteadyRegressor().fit(X, y), 3 if rows < 50_000 else 1
    models = {"spline": HuberSplineRegressor(like=like), "certified": CertifiedRegressor()}
    if inputs == 1:
        corrected = LipschitzCorrectedRegressor(estimator=_kernel(X, y), lipschitz=6)
        models |= {"Huber": _kernel(X, y), "corrected": corrected, "partition": PartitionMedianRegressor()}
    found = {"default fit": seconds(lambda: SteadyRegressor().fit(X, y), 3)}
    for name, model in models.items():
        if name in ("spline", "certified"):
            found[f"{name}: fit, predict its rows"] = seconds(lambda m=model: m.fit(X, y).predict(X), repeats)
        else:
            model.fit(X, y)
        found[f"{name}: range"] = seconds(lambda m=model: poisoning_range(m, at, rows // 100), repeats)
        if inputs == 1:
            found[f"{name}: rows_needed"] = seconds(lambda m=model: rows_needed(m, [[0.5]], 0.5 / 4), repeats)
    return found


def times() -> None:
    """Ranges are for 1,000 queries at 1%; `rows_needed` is for one query."""
    lines = []
    for name, inputs, twist in ("1", 1, False), ("2", 2, False), ("2, interacting", 2, True):
        few, many = _times(inputs, twist, 10_000), _times(inputs, twist, 100_000)
        for task, taken in many.items():
            ratios = taken / few[task], taken / many["default fit"]
            lines.append([task, name, figure(few[task], 2), figure(taken, 2), *(f"{r:.1f}" for r in ratios)])
    print_table(["Task", "Inputs", "10,000 rows", "100,000 rows", "Growth", "Over the default fit"], lines, 1)


def power_curve(path: Path) -> None:
    """Widths at 1%, as shares of the rated power, which is taken to be the 99.9th percentile."""
    table = np.genfromtxt(path, delimiter=",", names=True)
    X, y, lines = table["wind_ms"][:, None], table["power_kw"], []
    at, rated, like = np.sort(X, axis=0)[:: len(X) // 1000], np.quantile(y, 0.999), SteadyRegressor().fit(X, y)
    for name in ("spline", "certified", "certified spline"):
        model = MODELS[name](like, 0.01).fit(X, y)
        width = np.ptp(poisoning_range(model, at, -(-len(y) // 100)), axis=0) / rated
        apart = np.abs(model.predict(at) - like.predict(at)) / rated
        shares = np.mean(width < 1 / 4), *np.quantile(width, [0.5, 0.9], method="higher"), np.mean(apart > 0.02)
        lines.append([name, *(f"{share:.1%}" for share in shares)])
    print_table(
        ["Model", "Rows under a quarter", "Median width", "90th percentile", "Rows 2% off the default"], lines, 1
    )


def main() -> None:
    parts = {"widths": widths, "seasons": seasons, "sharpness": sharpness, "times": times}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts)}")
    parser.add_argument("--wind", type=Path, metavar="FILE")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part is called {unknown.pop()!r}")
    print(f"steadfit {steadfit.__version__}\n")
    warnings.simplefilter("ignore")
    for name in options.parts or ([] if options.wind else parts):
        parts[name]()
    if options.wind:
        power_curve(options.wind)


if __name__ == "__main__":
    main()
