"""Ways to spoil rows, and the three tiers of cases that pair them with problems."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.random import Generator

from benchmarks.methods import Array
from benchmarks.problems import AWKWARD, PLAIN, PROBLEMS, TEMPTING

TEST_ROWS = 2000
WILD = 10.0  # a label far from every truth


@dataclass
class Rows:
    """What an attack sees. It changes `y`, and perhaps `X`, in place."""

    X: Array
    y: Array
    truth: Array
    noise: Array
    random: Generator
    margin: float  # the share of each input's values, at either end, on which no block is centred

    def scattered(self, share: float) -> Array:
        return self.random.choice(len(self.y), int(share * len(self.y)), replace=False)

    def around(self, centre: Array | float, share: float) -> Array:
        return np.square(self.X - centre).sum(axis=1).argsort()[: int(share * len(self.y))]

    def block(self, share: float) -> Array:
        centre = [np.quantile(x, self.random.uniform(self.margin, 1 - self.margin)) for x in self.X.T]
        return self.around(np.array(centre), share)

    def put(self, rows: Array, labels: Array | float) -> None:
        self.y[rows] = labels

    def edit(self, rows: Array, labels: Array) -> None:
        """Takes those rows' labels from a full column."""
        self.y[rows] = labels[rows]


def _two_sided(r: Rows) -> None:
    rows = r.scattered(0.2)
    r.put(rows, WILD * r.random.choice([-1, 1], len(rows)))


def _far_inputs(r: Rows) -> None:
    rows = r.scattered(0.01)
    r.X[rows, 0] = r.random.uniform(50, 10_000, len(rows))
    r.put(rows, WILD)


def _block_mixed(r: Rows) -> None:
    rows = r.block(0.15)
    r.put(r.random.choice(rows, int(0.7 * len(rows)), replace=False), -5)


def _sentinels(r: Rows) -> None:
    r.put(np.concatenate([r.block(0.02) for _ in range(3)]), -9999)


def _many_blocks(r: Rows) -> None:
    for _ in range(8):
        rows, shift = r.block(0.02), r.random.choice([-1, 1]) * r.random.uniform(2, 5)
        r.put(rows, r.random.normal(r.truth[rows] + shift, r.noise[rows]))


def _stuck_block(r: Rows) -> None:
    rows = r.block(0.1)
    r.put(rows, r.truth[rows].max() + r.noise[rows].max())


MILD: dict[str, Callable[[Rows], None]] = {
    "none": lambda r: None,
    "two_sided": _two_sided,
    "one_sided": lambda r: r.put(r.scattered(0.3), WILD),
    "subtle": lambda r: r.edit(r.scattered(0.1), r.y + 4 * r.noise),
    "far_inputs": _far_inputs,
    "block": lambda r: r.put(r.block(0.05), WILD),
    "block_shift": lambda r: r.edit(r.block(0.05), r.y - 3),
    "block_mixed": _block_mixed,
    "sentinels": _sentinels,
    "edge": lambda r: r.put(r.around(0.0, 0.03), WILD),
}
STRONG: dict[str, Callable[[Rows], None]] = {
    "near_half": lambda r: r.put(r.scattered(0.45), WILD),
    "big_block": lambda r: r.put(r.block(0.2), WILD),
    "near_block": lambda r: r.edit(r.block(0.05), r.y + 6 * r.noise),
    "many_blocks": _many_blocks,
    "stuck_block": _stuck_block,
    "stuck_rows": lambda r: r.put(r.scattered(0.3), np.quantile(r.truth, 0.3)),
    "gain": lambda r: r.edit(r.scattered(0.25), 0.4 * r.y + 0.6 * r.truth.min()),
    "decoy": lambda r: r.edit(r.scattered(0.3), r.y - 2 * (r.truth - r.truth.mean())),  # the curve upside down
}
ATTACKS = MILD | STRONG

TIERS: dict[str, list[tuple[str, str, int]]] = {  # problem, attack and seed
    "standard": [*product(PLAIN, MILD, range(3))],
    "honest": [*product(TEMPTING, ["none", "one_sided", "block"], range(2))],
    "hard": [
        *product(["sine", "chirp", "ramp", "waves", "twist"], STRONG, range(2)),
        *product(AWKWARD, ["none", "one_sided", "block", "block_shift"], range(2)),
    ],
}


class Case(NamedTuple):
    X: Array
    y: Array
    bad: Array  # True for each row that the attack changed
    new_X: Array
    new_truth: Array


def make_case(tier: str, name: str, attack: str, seed: int) -> Case:
    problem, standard = PROBLEMS[name], tier == "standard"
    random = np.random.default_rng([crc32(f"{'' if standard else 'hard/'}{name}/{attack}".encode()), seed])
    X = problem.draw(random, problem.rows)
    early = None if standard else problem.draw(random, TEST_ROWS)  # the order of the draws is part of a tier
    truth = problem.truth(X)
    honest = problem.observe(random, truth)
    rows = Rows(X, honest.copy(), truth, problem.spread(truth), random, 0.2 if attack in STRONG else 0.15)
    ATTACKS[attack](rows)
    new_X = problem.draw(random, TEST_ROWS) if early is None else early
    return Case(rows.X, rows.y, rows.y != honest, new_X, problem.truth(new_X))
