"""steadfit beside its peers on made-up problems with bad rows.

python -m benchmarks.accuracy [--tiers hard] [--problems sine step] [--attacks none block] [--by attack]

A case's score is the root mean square error against the truth on new rows, over that of an oracle: a penalised spline
that is given only the honest rows and, above three inputs, told which interact. So 1 means "as if the bad rows had
never been there". A cell holds the geometric mean of its cases and, in brackets, the worst. It is empty unless the
method ran on all of them.

standard: smooth shapes under common faults. honest: tall, steep or discrete structure that must survive.
hard: stronger attacks, and awkward data.
"""

import argparse
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.markdown import figure, print_table
from benchmarks.methods import METHODS, Array
from benchmarks.oracle import oracle
from benchmarks.problems import PROBLEMS
from benchmarks.tiers import ATTACKS, TIERS, make_case

LOESS_INPUTS = 4  # with eight, fastloess needs minutes for a case


class Outcome(NamedTuple):
    labels: dict[str, str]  # by which cases can be grouped
    scores: dict[str, float]  # per method
    caught: float | None  # the share of the bad rows that steadfit flagged
    lost: float | None  # and of the honest rows


def run(tier: str, name: str, attack: str, seed: int, methods: list[str]) -> Outcome:
    problem, case = PROBLEMS[name], make_case(tier, name, attack, seed)

    def error(predicted: Array) -> float:
        return float(np.sqrt(np.mean((predicted - case.new_truth) ** 2))) if np.isfinite(predicted).all() else np.inf

    yardstick = error(oracle(case.X[~case.bad], case.y[~case.bad], case.new_X, problem.terms))
    scores, caught, lost = {}, None, None
    for method in methods:
        if problem.inputs > (LOESS_INPUTS if method == "fastloess" else METHODS[method].most_inputs):
            continue
        fit = METHODS[method].fit(case.X, case.y, True)
        scores[method] = error(fit.predict(case.new_X)) / yardstick
        if fit.trusted is not None:
            caught = 1 - fit.trusted[case.bad].mean() if case.bad.any() else None
            lost = 1 - fit.trusted[~case.bad].mean()
    inputs = (
        "1" if problem.inputs == 1 else f"2 to {LOESS_INPUTS}" if problem.inputs <= LOESS_INPUTS else problem.inputs
    )
    return Outcome({"inputs": str(inputs), "problem": name, "attack": attack}, scores, caught, lost)


def cells(outcomes: list[Outcome], methods: list[str]) -> Iterator[str]:
    yield str(len(outcomes))
    for method in methods:
        scores = [outcome.scores[method] for outcome in outcomes if method in outcome.scores]
        complete = len(scores) == len(outcomes)
        yield f"{figure(np.exp(np.log(scores).mean()))} ({figure(max(scores), 2)})" if complete else ""
    for shares in ([outcome.caught for outcome in outcomes], [outcome.lost for outcome in outcomes]):
        known = [share for share in shares if share is not None]
        yield f"{np.mean(known):.1%}" if known else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option, names in (("tiers", TIERS), ("problems", PROBLEMS), ("attacks", ATTACKS), ("methods", METHODS)):
        parser.add_argument(
            f"--{option}", nargs="+", choices=names, default=list(names), metavar="NAME", help=", ".join(names)
        )
    parser.add_argument("--seeds", nargs="+", type=int, choices=range(3), default=range(3))
    parser.add_argument("--by", choices=["inputs", "problem", "attack"], default="inputs", help="what a row stands for")
    options = parser.parse_args()
    rows = []
    for tier in options.tiers:
        chosen = [
            (name, attack, seed)
            for name, attack, seed in TIERS[tier]
            if name in options.problems and attack in options.attacks and seed in options.seeds
        ]
        print(f"{tier}: {len(chosen)} cases", file=sys.stderr)
        outcomes = [run(tier, *case, options.methods) for case in chosen]
        groups: dict[str, list[Outcome]] = {}
        for outcome in outcomes:
            groups.setdefault(outcome.labels[options.by], []).append(outcome)
        if len(groups) > 1:
            groups["all"] = outcomes
        rows += [[tier, label, *cells(group, options.methods)] for label, group in groups.items()]
    if not rows:
        parser.error("no case has that tier, problem, attack and seed")
    header = ["Tier", options.by.capitalize(), "Cases", *options.methods, "Bad rows flagged", "Honest rows flagged"]
    print_table(header, rows, text_columns=2)


if __name__ == "__main__":
    main()
