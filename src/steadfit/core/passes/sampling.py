"""Draws the sample by a salted hash of each row's contents, so that order, chunks and threads cannot change it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.grid import Grid
from steadfit.core.passes.hashing import select, summarise, uniform
from steadfit.core.passes.sources import Batch, Source
from steadfit.core.robust.select.groups import GroupSizes, GroupWeights

SAMPLE_ROWS = (3_500, 16_000, 30_000)  # for one, two and more inputs: tuning takes time in proportion
POOL = 2.5  # times the sample's size is drawn first, and then thinned: more can favour sparse regions further
LARGEST_LINE = 50_000  # a sample of one input is drawn again, larger, only while it has fewer rows
UNEVEN = 8  # the pool is so many times larger if a single input has thinly covered stretches
WHOLE = 20_000  # so few rows are never sampled
CELLS = (128, 12, 5)  # along each axis of the grid on which the pool is thinned, for one, two and three inputs


class Survey(NamedTuple):
    """What one pass over all rows shows."""

    rows: int
    low: Array
    high: Array
    digests: Array  # per input: a hash of its values together with the labels
    heaviest: float  # the largest weight
    groups: GroupSizes | None

    @classmethod
    def of(cls, batch: Batch) -> "Survey":
        X, y, weight, groups = batch
        low, high, digests, holes = summarise(X, y)
        if (holes or weight is not None) and (usable := batch.usable()) is not None:
            return cls.of(batch.take(usable))
        heaviest = 1.0 if weight is None else float(weight.max(initial=0))
        return cls(len(y), low, high, digests, heaviest, None if groups is None else GroupSizes.of(groups, weight))

    def joined(self, other: "Survey") -> "Survey":
        return Survey(
            self.rows + other.rows,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.digests + other.digests,
            max(self.heaviest, other.heaviest),
            self.groups and other.groups and self.groups.joined(other.groups),
        )

    def varied(self) -> list[int]:
        """The inputs that are neither constant nor a copy of an earlier one."""
        firsts = {digest: j for j, digest in reversed(list(enumerate(self.digests.tolist())))}
        return [j for j in sorted(firsts.values()) if self.low[j] < self.high[j]]


class Focus(NamedTuple):
    """Cells in which a larger share of rows is drawn."""

    grid: Grid
    cells: Array  # True or False
    rate: float


class Drawn(NamedTuple):
    """Distinct rows, in order of their hashes. Their weights are sums over their copies."""

    batch: Batch
    hashes: Array
    copies: Array

    def joined(self, other: "Drawn") -> "Drawn":
        both = Drawn(
            self.batch.joined(other.batch), *(np.concatenate(pair) for pair in zip(self[1:], other[1:], strict=True))
        )
        return both.distinct() if len(both.hashes) > 200_000 else both

    def distinct(self) -> "Drawn":
        order = np.argsort(self.hashes)
        hashes = self.hashes[order]
        starts = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1]])[: len(hashes)])
        batch = self.batch.take(order[starts])
        if len(starts) == len(order):
            return Drawn(batch, hashes, self.copies[order])
        if self.batch.weight is not None:
            batch = batch._replace(weight=np.add.reduceat(self.batch.weight[order], starts))
        return Drawn(batch, hashes[starts], np.add.reduceat(self.copies[order], starts))


def _draw(
    salt: int, inputs: list[int], rate: float, group_weights: GroupWeights | None, focus: Focus | None, batch: Batch
) -> Drawn:
    rows, hashes = select(batch.X, batch.y, batch.groups, inputs, salt, _rates(batch, rate, group_weights, focus))
    if (usable := (drawn := batch.take(rows)).usable()) is not None:
        drawn, hashes = drawn.take(usable), hashes[usable]
    return Drawn(drawn, hashes, np.ones(len(hashes)))


def _rates(batch: Batch, rate: float, group_weights: GroupWeights | None, focus: Focus | None) -> Array:
    """The probability with which each row enters the pool."""
    rates = np.array(rate)
    if focus is not None:
        rates = np.where(focus.cells[focus.grid.cells(batch.X)], max(rate, focus.rate), rate)
    return rates if group_weights is None or batch.groups is None else rates * group_weights.of(batch.groups)


def _cells(X: Array, inputs: list[int]) -> Array:
    cell = np.zeros(len(X), np.int64)
    for j in inputs if len(inputs) <= len(CELLS) else ():
        cells, half = CELLS[len(inputs) - 1], np.where(np.isnan(X[:, j]), 0, X[:, j] / 2)
        some = np.sort(half[:: len(X) // 2000 + 1])
        low, high = np.interp(np.array([0.001, 0.999]) * (len(some) - 1), np.arange(len(some)), some)
        with np.errstate(over="ignore"):
            place = (half - low) / (high - low + 1e-300) * cells
        cell = cell * cells + place.clip(0, cells - 1).astype(np.int64)
    return cell


def _thinning(X: Array, inputs: list[int], size: int) -> Array:
    """Each row's chance to stay, so that dense cells lose rows first."""
    counts = np.bincount(cell := _cells(X, inputs))
    ordered = np.sort(counts)
    cap = ((size - (np.cumsum(ordered) - ordered)) / np.arange(len(counts), 0, -1)).max()
    return np.minimum(1, cap / np.maximum(counts, 1))[cell]


def _is_even(x: Array, size: int) -> bool:
    """Whether the pool has enough rows all along its one input."""
    counts = np.bincount(_cells(x[:, None], [0]))
    return bool(np.count_nonzero(counts * (counts < 0.5 * size / CELLS[0])) < 0.05 * np.count_nonzero(counts))


def sample_size(survey: Survey) -> int:
    return SAMPLE_ROWS[min(max(len(survey.varied()), 1), len(SAMPLE_ROWS)) - 1]


def draw(
    source: Source, survey: Survey, size: int, seed: int, group_weights: GroupWeights | None, focus: Focus | None
) -> tuple[Batch, Array]:
    """The sample, and how many rows of the data each of its rows stands for."""
    inputs = survey.varied()
    salt = (int(survey.digests[inputs].sum()) + 0x9E3779B97F4A7C15 * (seed + 1)) % 2**64
    rate, even = min(1.0, POOL * size / survey.rows), True
    while True:  # copies are drawn together, so data with few distinct rows needs a higher rate
        found = source.total(partial(_draw, salt, inputs, rate, group_weights, focus), Drawn.joined)
        assert found is not None
        batch, hashes, copies = found.distinct()
        if rate < 1 and len(hashes) > size and even and len(inputs) == 1 and not _is_even(batch.X[:, inputs[0]], size):
            even, size, rate = False, 2 * size, min(1.0, UNEVEN * rate)
            continue
        if rate == 1 or len(hashes) > size:
            break
        rate = min(1.0, rate * max(2.0, 2 * size / (len(hashes) + 1)))
    if copies.max() > 1:  # repeats each row in proportion to its copies, though none may be over half of the pool
        weight = None if batch.weight is None else batch.weight / copies
        copies = np.minimum(copies, copies.sum() - copies.max() if len(copies) > size else np.inf)
        copies = (copies * min(1.0, POOL * size / copies.sum()) + uniform(hashes, 0)).astype(np.int64)
        rows = np.repeat(np.arange(len(copies)), copies)
        batch, hashes = batch._replace(weight=weight).take(rows), hashes[rows] + np.arange(len(rows), dtype=np.uint64)
    rates = np.broadcast_to(_rates(batch, rate, None, focus), len(hashes))
    chance = np.ones(len(hashes))
    if len(hashes) > size:
        chance = np.where(rates > rate, 1, _thinning(batch.X, inputs, size))  # rows in the focus are not thinned
    rows = np.flatnonzero(uniform(hashes, 1) < chance)
    return batch.take(rows), 1 / (rates[rows] * chance[rows])
