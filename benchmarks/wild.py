"""How often the default fails on random problems. Any range of seeds gives new ones.

python -m benchmarks.wild [--start 0] [--count 400] [--inputs 1 2 4] [--jobs 2] [--without-each] [--other]
python -m benchmarks.wild --show 17 23 [--png wild.png]

A case's score is its root mean square error against the truth over the oracle's: a fit to the honest rows alone, tuned
on the truth. A case fails if it scores over 3 and its error is over a quarter of the noise, or if over 5% of its honest
rows are flagged, and more than one. The score of many cases is the geometric mean.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from benchmarks.markdown import print_table
from benchmarks.problems import rms
from benchmarks.wild_cases import Case, case, oracle, other_case
from steadfit import SteadyRegressor
from steadfit.core.robust.proposals import PROPOSERS, Proposer

WORST_SCORE, HARMLESS, MOST_FLAGGED = 3, 0.25, 0.05  # what counts as a failure
CRASH = 1000.0  # the score of a fit that raises, or that is not finite
NAMES = list(dict.fromkeys(proposer.__name__ for proposers in PROPOSERS.values() for proposer in proposers))


class Outcome(NamedTuple):
    score: float
    failed: bool


class Result(NamedTuple):
    tags: dict[str, Any]
    outcome: Outcome
    without: dict[str, Outcome]  # by the proposer left out, for those that proposed anything


def judge(c: Case, least_error: float) -> Outcome:
    try:
        model = SteadyRegressor().fit(c.X, c.y)
        error, flagged = rms(model.predict(c.X) - c.truth), 1 - model.inlier_mask_[~c.bad].mean()
    except Exception as problem:  # one crash must not hide the other figures
        print(f"seed {c.tags['seed']}: {problem!r}", file=sys.stderr)
        return Outcome(CRASH, True)
    if not np.isfinite(error):
        return Outcome(CRASH, True)
    score, allowed = error / least_error, max(MOST_FLAGGED, 1.5 / np.count_nonzero(~c.bad))
    return Outcome(score, bool((score > WORST_SCORE and error >= HARMLESS * c.noise) or flagged > allowed))


def _noting(proposer: Proposer, heard: set[str]) -> Proposer:
    def propose(*arguments: Any) -> Iterator[Any]:
        for proposal in proposer(*arguments):
            heard.add(proposer.__name__)
            yield proposal

    return propose


def run(seed: int, draw: Callable[[int], Case], without_each: bool) -> Result:
    c, heard, without = draw(seed), set(), {}
    least_error = oracle(c)
    if not without_each:
        return Result(c.tags, judge(c, least_error), without)
    with patch.dict(PROPOSERS, {key: tuple(_noting(p, heard) for p in ps) for key, ps in PROPOSERS.items()}):
        outcome = judge(c, least_error)
    for name in heard:
        with patch.dict(PROPOSERS, {key: tuple(p for p in ps if p.__name__ != name) for key, ps in PROPOSERS.items()}):
            without[name] = judge(c, least_error)
    return Result(c.tags, outcome, without)


def _one_thread() -> None:
    threadpool_limits(1)


def _failures(outcomes: Sequence[Outcome]) -> str:
    return f"{np.mean([outcome.failed for outcome in outcomes]):.1%}" if outcomes else ""


def _score(outcomes: Sequence[Outcome]) -> str:
    return f"{gmean([outcome.score for outcome in outcomes]):.3f}"


def print_summary(results: list[Result]) -> None:
    groups = {n: [r for r in results if r.tags["inputs"] == n] for n in sorted({r.tags["inputs"] for r in results})}
    rows = []
    for name, group in {"all": results, **groups}.items():
        every, clean = [r.outcome for r in group], [r.outcome for r in group if r.tags["faults"] == "none"]
        rows.append([name, len(every), _failures(every), len(clean), _failures(clean), _score(every)])
    print_table(["Inputs", "Cases", "Failures", "Cases with no fault", "Failures there", "Score"], rows, text_columns=1)
    if failed := sorted((r for r in results if r.outcome.failed), key=lambda r: -r.outcome.score):
        print("Failing seeds, worst first:", *(r.tags["seed"] for r in failed), end="\n\n")


def print_without_each(results: list[Result]) -> None:
    whole = [r.outcome for r in results]
    rows = [["none", "", _failures(whole), _score(whole)]]
    for name in NAMES:
        outcomes = [r.without.get(name, r.outcome) for r in results]
        rows.append([f"`{name}`", sum(name in r.without for r in results), _failures(outcomes), _score(outcomes)])
    print_table(["Proposal left out", "Cases in which it is made", "Failures", "Score"], rows, text_columns=1)


def show(cases: list[Case], path: Path) -> None:
    columns = min(len(cases), 4)
    lines = -(-len(cases) // columns)
    chart = Figure((5 * columns, 3.6 * lines), dpi=80, layout="constrained")
    for k, c in enumerate(cases):
        ax, fit, curve = chart.add_subplot(lines, columns, k + 1), SteadyRegressor().fit(c.X, c.y), c.X.shape[1] == 1
        x = c.X[:, 0] if curve else c.truth
        order = np.argsort(x)
        ax.scatter(x, c.y.clip(-4, 5), s=3, c=np.where(c.bad, "tab:red", "0.6"))
        ax.plot(x[order], c.truth[order], "k", x[order], fit.predict(c.X)[order].clip(-4, 5), "tab:blue", lw=1)
        ax.set_xlabel("input" if curve else "truth")
        ax.set_title(" ".join(map(str, c.tags.values())), size=10)
    chart.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=400, help="of seeds")
    parser.add_argument("--inputs", nargs="+", type=int, choices=(1, 2, 4), help="of these, only such cases")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--without-each", action="store_true", help="also leave out each proposal in turn")
    parser.add_argument("--show", nargs="+", type=int, help="seeds to draw: bad rows red, truth black, fit blue")
    parser.add_argument("--png", type=Path, default=Path("wild.png"), help="where to draw")
    parser.add_argument("--other", action="store_true", help="the second family: other shapes and labels, and few rows")
    options = parser.parse_args()
    draw = other_case if options.other else case
    if options.show:
        show([draw(seed) for seed in options.show], options.png)
        return
    seeds = range(options.start, options.start + options.count)
    if not (chosen := [seed for seed in seeds if not options.inputs or draw(seed).tags["inputs"] in options.inputs]):
        parser.error("that selects no case")
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), _one_thread) as pool:
        results = list(pool.map(partial(run, draw=draw, without_each=options.without_each), chosen))
    print(f"Seeds {seeds[0]} to {seeds[-1]}\n")
    print_summary(results)
    if options.without_each:
        print_without_each(results)


if __name__ == "__main__":
    main()
