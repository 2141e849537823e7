"""The projection beside SciPy's HiGHS, and the Huber estimator beside a SciPy root search, on one thread.

Also the error that a bad block leaves in the corrected estimator.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.spatial import KDTree

from steadfit import HuberKernelRegressor, LipschitzCorrectedRegressor, lipschitz_projection
from steadfit.core.arrays import Array

BANDWIDTH, THRESHOLD, LIPSCHITZ = 0.05, 0.3, 8.0


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least CPU time, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def sine_with_block(shape: tuple[int, ...], noise: float) -> Array:
    x = np.array(np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij"))
    values = np.sin(2 * np.pi * x).mean(axis=0) + noise * np.random.default_rng(0).normal(size=shape)
    return np.where((np.abs(x - 0.4) < 0.04 * len(shape)).all(axis=0), 10, values)


def differences(shape: tuple[int, ...]) -> sparse.csr_array:
    """One row for each pair of neighbours."""
    number, unit = np.arange(np.prod(shape)).reshape(shape), sparse.eye_array(np.prod(shape), format="csr")
    ends = [np.concatenate([np.delete(number, end, axis).ravel() for axis in range(len(shape))]) for end in (0, -1)]
    return unit[ends[0]] - unit[ends[1]]


def highs(values: Array, step: float, cap: float) -> tuple[float, float | None]:
    """The time of the faster of the dual and the primal program, and the least cost unless both ran out of time."""
    D, r = differences(values.shape), values.ravel()
    limits, ones = np.r_[step - D @ r, step + D @ r], np.ones(2 * len(r))
    A = sparse.block_array([[D, -D], [-D, D]])  # the projection is r plus a rise less a fall, at each node

    def dual() -> tuple[Any, int]:
        flows = optimize.LinearConstraint(sparse.hstack([D.T, -D.T]), -1, 1)
        return optimize.milp(limits, constraints=flows, options={"time_limit": cap}), -1

    def primal() -> tuple[Any, int]:
        return optimize.linprog(ones, A, limits, options={"time_limit": cap}), 1

    cost = None
    for program in (dual, primal):
        seconds, (result, sign) = timed(program)
        if result.success:
            cap, cost = min(cap, seconds), sign * result.fun
    return cap, cost


def projection_row(shape: tuple[int, ...], noise: float, cap: float) -> str:
    values, step = sine_with_block(shape, noise), LIPSCHITZ / (shape[0] - 1)
    ours, projected = timed(lambda: lipschitz_projection(values, step), 3)
    theirs, cost = highs(values, step, cap)
    gap = "" if cost is None else f"{abs(np.abs(projected - values).sum() / cost - 1):.0e}"
    name = f"Projection, {' x '.join(f'{n:,}' for n in shape)} nodes, noise {noise}"
    over = "over " if cost is None else ""
    return f"| {name} | {ours:.3f} | {over}{theirs:.2f} | {over}{theirs / ours:,.0f} | {gap} |"


def root_search(X: Array, y: Array, queries: Array) -> Array:
    def pull(s: float, labels: Array, weights: Array) -> float:
        return float(weights @ np.clip(labels - s, -THRESHOLD, THRESHOLD))

    tree, roots = KDTree(X), []
    for query in queries:
        near = np.array(tree.query_ball_point(query, BANDWIDTH))
        labels, weights = y[near], 2 - np.linalg.norm(X[near] - query, axis=1) / BANDWIDTH
        roots.append(optimize.brentq(pull, labels.min(), labels.max(), (labels, weights)))
    return np.array(roots)


def huber_row(rows: int) -> str:
    rng = np.random.default_rng(0)
    X, queries = rng.random((rows, 2)), rng.random((1000, 2))
    y = np.where(rng.random(rows) < 0.05, 10, np.sin(5 * X).sum(axis=1) + 0.2 * rng.normal(size=rows))
    model = HuberKernelRegressor(bandwidth=BANDWIDTH, threshold=THRESHOLD, n_jobs=1)
    ours, found = timed(lambda: model.fit(X, y).predict(queries), 10)
    theirs, expected = timed(lambda: root_search(X, y, queries), 3)
    name = f"Huber, {rows:,} rows, 1,000 queries, 2 inputs"
    return f"| {name} | {ours:.3f} | {theirs:.2f} | {theirs / ours:,.0f} | {np.abs(found - expected).max():.0e} |"


def block_row(name: str, centres: Array) -> str:
    errors, points = [], np.linspace(0, 1, 1001)
    for seed, centre in enumerate(centres):
        rng = np.random.default_rng(seed)
        x = rng.random(5000)
        y = np.where(np.abs(x - centre) < 0.03, 10, np.cos(5 * x) + 0.2 * rng.normal(size=5000))
        fit = LipschitzCorrectedRegressor().fit(x[:, None], y).predict(points[:, None])
        errors.append(np.abs(fit - np.cos(5 * points)).max())
    return f"| {name} | {len(errors)} | {np.median(errors):.2f} | {max(errors):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes")
    quick = parser.parse_args().quick
    samples = 3 if quick else 50
    print("| Block | Samples | Largest error, median | Largest error, worst |\n|---|---|---|---|")
    print(block_row("At 0.4", np.full(samples, 0.4)))
    print(block_row("From 0.2 to 0.8", np.linspace(0.2, 0.8, samples)), end="\n\n")
    print("| Task | steadfit (s) | SciPy (s) | Ratio | Disagreement |\n|---|---|---|---|---|")
    print(huber_row(20_000 if quick else 100_000), flush=True)
    for shape in [(5000,), (48, 48)] if quick else [(100_000,), (256, 256)]:
        for noise in (0, 0.2):
            print(projection_row(shape, noise, cap=5 if quick else 120), flush=True)


if __name__ == "__main__":
    main()
