"""All that is learnt from the sample: the stiffness, the noise, and the rule that judges rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.hints import Hints
from steadfit.core.robust.groups import bad_groups
from steadfit.core.robust.judge import Block, Judge
from steadfit.core.robust.labels import read_labels
from steadfit.core.robust.normality import looks_normal
from steadfit.core.robust.plateaus import without_plateaus
from steadfit.core.robust.regions import Desert, deserted, grid_for, telling_inputs
from steadfit.core.robust.repeats import Repeat, explains_little, weigh_repeats
from steadfit.core.robust.rivalry import EVEN, seek_rival
from steadfit.core.robust.rounds import Rounds, Sample
from steadfit.core.robust.seeds import Seeds, find_seeds
from steadfit.core.robust.steepness import has_spire, too_steep
from steadfit.core.spline.ruler import Ruler
from steadfit.core.stream.sources import Batch

MOST_BLOCKS = 64  # that the rule keeps, the largest first


@dataclass(frozen=True)
class Doubt:
    """Two explanations of the data were about equally good."""

    message: str
    hint: str  # the setting that would settle it


JUMP = Doubt("a large stretch lies behind a cliff, and may be a real jump or a block of bad rows", "lipschitz")
TWO_CURVES = Doubt(
    "about half of the rows lie off the curve, and may follow a second one that is the true one", "outliers"
)
SPIRE = Doubt("a few rows draw a peak far taller than the rest of the curve, which may be real or planted", "lipschitz")
ONE_VALUE = Doubt("about half of the rows or more repeat one value, which may be the truth or a fault", "outliers")


class Lesson(NamedTuple):
    rounds: Rounds
    judge: Judge
    desert: Desert | None
    doubts: list[Doubt]


def _seeds(sample: Sample, aside: Array) -> Seeds:
    rest = np.flatnonzero(~aside) if aside.any() else slice(None)
    hints = replace(sample.hints, lipschitz=sample.hints.lipschitz / sample.labels.unit)
    seeds = find_seeds(
        sample.X[rest],
        sample.y[rest],
        sample.mass[rest],
        sample.rulers,
        hints,
        max(sample.labels.floor, 0.9 * sample.labels.step),
    )
    trusted, block, step = np.zeros(len(aside), np.bool_), np.full(len(aside), -1), np.ones(len(aside))
    trusted[rest], block[rest], step[rest] = seeds.trusted, seeds.block, seeds.step
    return Seeds(trusted if trusted.any() else ~aside, block, step, seeds.jumps, seeds.doubtful)


def _lean(rounds: Rounds) -> Rounds:
    """With bad rows on one side only, the honest ones are the outermost on the other, though they may be a minority."""
    outer, side = rounds.copy(), rounds.sample.hints.side
    for _ in range(3):
        beyond = rounds.trust * (side * outer.residual <= 0)
        if beyond.sum() < 10:
            return rounds
        outer.trust = beyond * (rounds.trust.sum() / beyond.sum())  # the same weight keeps the same smoothness
        outer.refit(0)
    outer.trust = beyond
    outer.learn_noise()
    outer.run(careful=0)
    return outer if np.median(outer.scale / rounds.scale) < 0.7 else rounds


def _grow(sample: Sample, y: Array, values: Array, barred: Array) -> tuple[Rounds, list[Repeat], list[Doubt]]:
    """Fits the rows that are neither `barred` nor repeat one of `values`, and then weighs those that do."""
    repeated = np.isin(y, values) if len(values) else np.zeros(len(y), np.bool_)
    if len(values) and np.count_nonzero(~repeated & ~barred) < max(10 * (repeated.mean() > 0.5), 0.02 * len(y), 3):
        return _grow(sample, y, _without_commonest(y, values), barred)
    seeds = _seeds(sample, repeated | barred)
    rounds = Rounds(sample, seeds, repeated | barred)
    rounds.run()
    rounds, plateaus = (rounds, []) if looks_normal(rounds) else without_plateaus(rounds, seeds)
    if sample.hints.side:
        rounds = _lean(rounds)
    doubts = [JUMP] if seeds.doubtful else []
    if not len(values):
        return rounds, plateaus, doubts
    spikes = repeated.mean() > 0.5 and (explains_little(rounds) or repeated.mean() > 0.9)
    repeats = weigh_repeats(rounds, np.where(barred, np.nan, y), values[np.isin(values, y[~barred])])
    largest = max((np.mean(y == repeat.value) for repeat in repeats if not repeat.share), default=0.0)
    if side := sample.hints.side:  # the value is the curve if the other rows lie on the bad side of it
        spikes = largest > 0.4 and side * np.median(rounds.residual[repeated]) < 0
    if spikes and (largest > 0.5 or side):  # the repeated value is the curve
        rounds, repeats, doubts = _grow(sample, y, _without_commonest(y, values), barred)
    else:
        repeats += plateaus
    return rounds, repeats, [*doubts, ONE_VALUE] if 0.48 < largest < 0.8 else doubts


def _without_commonest(y: Array, values: Array) -> Array:
    return np.delete(values, np.argmax([np.count_nonzero(y == value) for value in values]))


def _blocks(rounds: Rounds) -> tuple[Block, ...]:
    held, X, blocks = np.flatnonzero(rounds.block >= 0), rounds.sample.X, []
    numbers, sizes = np.unique(rounds.block[held], return_counts=True)
    ignored = ~np.isin(np.arange(X.shape[1]), list(rounds.sample.rulers))
    for number in numbers[np.argsort(-sizes, kind="stable")[:MOST_BLOCKS]]:
        rows = held[rounds.block[held] == number]
        low, high = np.where(ignored, -np.inf, X[rows].min(axis=0)), np.where(ignored, np.inf, X[rows].max(axis=0))
        blocks.append(Block(low, high, 1 if np.median(rounds.residual[rows]) > 0 else -1))
    for j in rounds.sample.rulers:
        trusted, along = X[rounds.trust > 0, j], np.arange(X.shape[1]) == j
        if X[:, j].min() < (end := trusted.min()):
            blocks.append(Block(np.full(len(along), -np.inf), np.where(along, np.nextafter(end, -np.inf), np.inf), 0))
        if X[:, j].max() > (end := trusted.max()):
            blocks.append(Block(np.where(along, np.nextafter(end, np.inf), -np.inf), np.full(len(along), np.inf), 0))
    return tuple(blocks)


def _leave_deserts(rounds: Rounds) -> Desert | None:
    """Takes the few trusted rows of places where nearly all were rejected out of the fit."""
    X, rulers = rounds.sample.X, rounds.sample.rulers
    if np.count_nonzero(rounds.trust < 0.5) < 15:
        return None
    grid = grid_for(rulers, telling_inputs(X, rounds.trust < 0.5, rulers, list(rulers)), len(X))
    desert = deserted(grid, X, rounds.trust)
    if not desert.cells.any():
        return None
    inside = desert.holds(X)
    if not rounds.trust[~inside].sum() > 0.5 * rounds.trust.sum():
        return None
    if rounds.trust[inside].any():
        rounds.aside, rounds.trust, rounds.fixed = rounds.aside | inside, rounds.trust * ~inside, rounds.fixed * ~inside
        rounds.run(careful=0)
    return desert


def learn(batch: Batch, mass: Array, rulers: dict[int, Ruler], hints: Hints, reach: tuple[Array, Array]) -> Lesson:
    """The rows must be sorted, and have no far inputs."""
    labels, values = read_labels(batch.X, batch.y)
    weight = np.ones(len(mass)) if batch.weight is None else batch.weight
    sample = Sample(batch.X, labels.scaled(batch.y), weight, mass * weight, rulers, labels, hints)
    barred, bad = np.zeros(len(mass), np.bool_), None
    for _ in range(4):
        rounds, repeats, doubts = _grow(sample, batch.y, values, barred)
        desert = _leave_deserts(rounds)
        rounds, rival, even = seek_rival(rounds)
        if (steep := too_steep(rounds) & ~barred).any():
            barred = barred | steep
            continue
        if batch.groups is None:
            break
        more = bad_groups(batch.groups[~barred], (rounds.residual / rounds.scale)[~barred], rounds.trust[~barred])
        if not len(more):
            break
        bad = more if bad is None else np.union1d(bad, more)
        barred = barred | np.isin(batch.groups, bad)
    cuts = (float(rounds.cuts[0]), float(rounds.cuts[1]))
    judge = Judge(labels, rounds.noise, cuts, reach, tuple(repeats), _blocks(rounds), rival, bad)
    judged = ~rounds.aside & ~barred
    if even or np.count_nonzero(judged & (rounds.trust < 0.5)) > EVEN * np.count_nonzero(judged):
        doubts.append(TWO_CURVES)
    if has_spire(rounds):
        doubts.append(SPIRE)
    given = {"outliers": hints.side, "lipschitz": hints.lipschitz.any()}
    return Lesson(rounds, judge, desert, [doubt for doubt in doubts if not given[doubt.hint]])
