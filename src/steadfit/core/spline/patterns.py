"""Tests of whether residuals depend on one, two or three inputs: chi-square tests on bins, and a test of slope."""

from math import lcm
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.surface import locate
from steadfit.core.runtime.jit import formula, loop, uint
from steadfit.core.runtime.simd import add_vector, load
from steadfit.core.runtime.threads import map_chunks
from steadfit.core.spline.ruler import Ruler

Inputs = tuple[int, ...]
BINS = ((3, 9, 41), (2, 4, 9, 24), (2, 3, 5))  # per axis, by number of axes: each pattern is sought at several scales
ROWS_PER_BIN = 5
LEVELS_PER_BIN = 6  # a category is seen in so many times as many bins as a number, since its levels have no order
SCORED_AT_ONCE = 150_000  # rows times candidates, for one thread: fewer are not worth handing over
SLOPE = -1  # the last column of the scores: for a linear trend, or a product of two, which shows in the fewest rows
# sums per bin: of weight * residual, weight, and the first's square. A fourth fills the SIMD vector
PULL, WEIGHT, SQUARE = range(3)


class Slots(NamedTuple):
    """Each input cut at the bin edges of all scales at once, so that one pass over the rows serves every scale."""

    slot: Array  # (inputs, rows)
    bins: Array  # (inputs, scales, slots)
    used: Array  # how many slots each input has


@formula
def _normal_score(chi_square: float, dof: float) -> float:
    """Wilson and Hilferty's transform of a chi-square variable."""
    return ((chi_square / dof) ** (1 / 3) - 1 + 2 / (9 * dof)) / (2 / (9 * dof)) ** 0.5


@formula
def _slope_score(first: Array, second: Array, centres: tuple[float, float], pull: Array) -> float:
    along, chance = 0.0, 1e-300
    for i in range(len(pull)):
        part = pull[i] * (first[i] - centres[0]) * (second[i] - centres[1])
        along, chance = along + part, chance + part * part
    return _normal_score(along * along / chance, 1.0)


@formula
def _add_up(slots: Slots, a: int, b: int, c: int, parts: Array, fine: Array) -> None:
    first, second, third, deep, wide = slots.slot[a], slots.slot[b], slots.slot[c], slots.used[b], slots.used[c]
    for k in range(4 * slots.used[a] * deep * wide):
        fine[k] = 0.0
    for i in range(len(parts)):
        at = 4 * ((first[i] * deep + second[i]) * wide + third[i])
        add_vector(fine, at, 1.0, load(parts, 4 * i))


@formula
def _bin_score(slots: Slots, a: int, b: int, c: int, scale: int, fine: Array, coarse: Array) -> float:
    """The chi-square test at one scale. Each bin's variance is empirical, so a wrong noise model shows no pattern."""
    bins, used = slots.bins, slots.used
    deep, wide = bins[b, scale, used[b] - 1] + 1, bins[c, scale, used[c] - 1] + 1
    cells = (bins[a, scale, used[a] - 1] + 1) * deep * wide
    if ROWS_PER_BIN * cells > slots.slot.shape[1]:
        return -np.inf
    for k in range(4 * cells):
        coarse[k] = 0.0
    source, chi_square, filled = 0, 0.0, 0.0
    for i in range(used[a]):
        for j in range(used[b]):
            for k in range(used[c]):
                at = 4 * ((bins[a, scale, i] * deep + bins[b, scale, j]) * wide + bins[c, scale, k])
                add_vector(coarse, at, 1.0, load(fine, source))
                source += 4
    for at in range(0, 4 * cells, 4):
        chi_square += coarse[uint(at + PULL)] ** 2 / (coarse[uint(at + SQUARE)] + 1e-300)
        filled += coarse[uint(at + WEIGHT)] != 0
    return _normal_score(chi_square, max(filled - 1, 1.0))


@loop
def _score(
    picks: Array, slots: Slots, places: Array, centres: Array, parts: Array, pull: Array, work: Array, scores: Array
) -> None:
    """For each row of inputs in `picks`, the score at each scale and then of the slope. -1 stands for no input."""
    for k in range(len(picks)):
        a, b, c = picks[k, 0], picks[k, 1], picks[k, 2]
        _add_up(slots, a, b, c, parts, work[0])
        for scale in range(slots.bins.shape[1]):
            scores[k, scale] = _bin_score(slots, a, b, c, scale, work[0], work[1])
        scores[k, SLOPE] = _slope_score(places[b], places[c], (centres[b], centres[c]), pull) if a < 0 else -np.inf


def _places(X: Array, j: int, ruler: Ruler) -> Array:
    """`ruler.place`, faster for many rows in no order."""
    (cell,), (within,) = locate(X, (j,), (ruler.marks,))
    return np.asarray(ruler.places.take(cell) + within * np.diff(ruler.places).take(cell))


class BinnedInputs:
    """Inputs are cut into slots when they are first searched alone, in pairs or in triples."""

    def __init__(self, X: Array, rulers: dict[int, Ruler]) -> None:
        self._index = {j: a for a, j in enumerate(rulers)}
        self._places = np.array([*(_places(X, j, ruler) for j, ruler in rulers.items()), np.ones(len(X))])
        self._slots: dict[int, Slots] = {}
        self._ranks = {}  # of each row's level, the commonest first
        for a, (j, ruler) in enumerate(rulers.items()):
            if ruler.counts is not None:
                self._ranks[a] = np.argsort(np.argsort(-ruler.counts, kind="stable"))[X[:, j].astype(np.int64)]

    def _slots_for(self, axes: int) -> Slots:
        if axes not in self._slots:
            scales, inputs = np.array(BINS[axes - 1])[:, None], len(self._places)
            steps, most = lcm(*BINS[axes - 1]), LEVELS_PER_BIN * BINS[axes - 1][-1]
            of_steps = np.minimum(np.arange(steps + 1) * scales // steps, scales - 1)
            _, first, slot_of = np.unique(of_steps.sum(axis=0), return_index=True, return_inverse=True)
            slot, bins = np.zeros(self._places.shape, np.uint8), np.zeros((inputs, len(scales), most), np.int64)
            bins[:-1, :, : len(first)] = of_steps[:, first]
            for a in range(inputs - 1):
                if a in self._ranks:
                    slot[a] = np.minimum(self._ranks[a], most - 1)
                    bins[a] = np.minimum(np.arange(most), LEVELS_PER_BIN * scales - 1)
                else:  # the offset keeps evenly spaced values off the edges
                    slot[a] = slot_of.take((self._places[a] * steps + 1e-6).astype(np.int64))
            self._slots[axes] = Slots(slot, bins, slot.max(axis=1).astype(np.int64) + 1)
        return self._slots[axes]

    def _centres(self, picks: Array, weight: Array) -> Array:
        centres, total = np.zeros(len(self._places)), weight.sum()
        for a in set(picks.ravel().tolist()) - {-1}:
            centres[a] = np.einsum("i,i", self._places[a], weight) / total
        return centres

    def scores(self, candidates: list[Inputs], residual: Array, weight: Array) -> Array:
        """Normal scores: for candidates with the same number of inputs, at each scale and then of the slope."""
        axes, pull, parts = len(candidates[0]), weight * residual, np.zeros((len(weight), 4))
        parts[:, PULL], parts[:, WEIGHT], parts[:, SQUARE] = pull, weight, pull * pull
        picks = np.array([[-1] * (3 - axes) + [self._index[j] for j in inputs] for inputs in candidates])
        slots, scores = self._slots_for(axes), np.empty((len(picks), len(BINS[axes - 1]) + 1))
        centres, cells = self._centres(picks, weight), slots.used[picks].prod(axis=1).max()

        def score(some: slice) -> None:
            _score(picks[some], slots, self._places, centres, parts, pull, np.empty((2, 4 * cells)), scores[some])

        list(map_chunks(score, len(picks), size=max(SCORED_AT_ONCE // len(weight), 1)))
        return scores

    def pattern(self, inputs: Inputs, scale: int, residual: Array, weight: Array) -> Array:
        """The fitted pattern at each row, for one column of `scores`: bin means, or the trend."""
        picks, slots = np.array([self._index[j] for j in inputs]), self._slots_for(len(inputs))
        if scale == len(BINS[len(inputs) - 1]):
            shape = (self._places[picks] - self._centres(picks, weight)[picks, None]).prod(axis=0)
            return np.asarray((weight * residual * shape).sum() / ((weight * shape * shape).sum() + 1e-300) * shape)
        cells = np.zeros(1, np.int64)
        for a in picks:
            cells = cells * (slots.bins[a, scale, slots.used[a] - 1] + 1) + slots.bins[a, scale].take(slots.slot[a])
        return (np.bincount(cells, weight * residual) / (np.bincount(cells, weight) + 1e-300))[cells]
