"""Learns how large the honest noise is from place to place."""

from dataclasses import replace
from math import sqrt

import numpy as np
from scipy.special import gammaln

from steadfit.core.arrays import Array
from steadfit.core.model.noise import FITTED, Factor, Noise, locate_nodes
from steadfit.core.runtime.elementary import exp, log
from steadfit.core.runtime.jit import formula, loop, uint
from steadfit.core.runtime.order import select
from steadfit.core.runtime.simd import load, plus, store, zero
from steadfit.core.spline.ruler import Ruler, ruler_of

ROWS_PER_SCALE_NODE, MAX_SCALE_NODES = 8, 97
SCALE_BANDWIDTHS = np.array([0.6, 1.2, 2.4, 5.0, 11.0, 1e9])  # of the blurs that are compared, in nodes
MOST_FACTORS = 4  # besides one for each derived column
SPIKIEST = 1.3  # a node's mean square over its squared mean size, against that of the typical node
PRIOR_ROWS = 2.0 ** np.arange(1, 12)  # by which a level's variance may be drawn towards the common one
WORTH_A_FACTOR = 8.0  # the gain in deviance for which a further factor is kept
N_BANDWIDTHS = len(SCALE_BANDWIDTHS)
NODE_DISTANCES = np.abs(
    np.arange(-MAX_SCALE_NODES, MAX_SCALE_NODES + 16)
)  # in nodes, from one end of a blur to the other
BLURS = (np.exp(-0.5 * np.minimum(NODE_DISTANCES / SCALE_BANDWIDTHS[:, None], 20) ** 2) + 1e-30) * (NODE_DISTANCES > 0)
FADES = np.vstack([BLURS, 0.5 * (np.exp(-NODE_DISTANCES / 5.0) + 0.03)])  # the last pools the errors of the others


@formula
def _blurred(fade: Array, values: Array, out: Array) -> None:
    """`out` has room for the nodes in whole sixteens."""
    for i in range(0, len(values), 16):
        a = b = c = d = zero()
        for j in range(len(values)):
            at, value = MAX_SCALE_NODES - j + i, values[j]
            a, b = plus(a, value, load(fade, at)), plus(b, value, load(fade, at + 4))
            c, d = plus(c, value, load(fade, at + 8)), plus(d, value, load(fade, at + 12))
        store(out, i, a)
        store(out, i + 4, b)
        store(out, i + 8, c)
        store(out, i + 12, d)


@formula
def _blurs(squares: Array, counts: Array, dispersion: float, fades: Array, fits: Array, loss: Array) -> None:
    """Each blur's variance at each node, and its loss there without that node. Each leans on the next wider one."""
    nodes, total, count = len(counts), 0.0, 0.0
    for i in range(nodes):
        total, count = total + squares[i], count + counts[i]
    for i in range(nodes):
        fits[N_BANDWIDTHS, i] = total / count
    for k in range(N_BANDWIDTHS - 1, -1, -1):
        _blurred(fades[k], squares, fits[k])
        _blurred(fades[k], counts, loss[k])
        for i in range(nodes):
            total, count = fits[k, i] + 0.1 * fits[k + 1, i], loss[k, i] + 0.1
            loss[k, i] = (counts[i] * log(total / count) + squares[i] * count / total) / dispersion
            fits[k, i] = (total + squares[i]) / (count + counts[i])


@loop
def _local_scales(squares: Array, counts: Array, dispersion: float, fades: Array, work: Array, out: Array) -> float:
    """Mixes blurs by how well each predicts the nodes around, which it leaves out. Returns the gain over the widest."""
    fits, loss, pooled, nodes, gain = work[0], work[1], work[2], len(counts), 0.0
    _blurs(squares, counts, dispersion, fades, fits, loss)
    for k in range(N_BANDWIDTHS):
        _blurred(fades[N_BANDWIDTHS], loss[k, :nodes], pooled[k])
    for i in range(nodes):
        best = np.inf
        for k in range(N_BANDWIDTHS):
            best = min(best, pooled[k, i] - 0.4 * k)
        pooled[N_BANDWIDTHS, i] = best
    for k in range(N_BANDWIDTHS):
        for i in range(nodes):
            pooled[k, i], fits[k, i] = exp(pooled[N_BANDWIDTHS, i] - pooled[k, i] + 0.4 * k), log(fits[k, i])
    for i in range(nodes):
        total = value = mixed = 0.0
        for k in range(N_BANDWIDTHS):
            total, value, mixed = (
                total + pooled[k, i],
                value + pooled[k, i] * fits[k, i],
                mixed + pooled[k, i] * loss[k, i],
            )
        gain += loss[N_BANDWIDTHS - 1, i] - mixed / total
        own = squares[i] / (counts[i] + 6 * np.sqrt(dispersion * counts[i]) + 4 * dispersion)
        out[i] = np.sqrt(max(exp(value / total), own))  # a node that is plainly noisier is believed
    return gain


@loop
def _tally(node: Array, squares: Array, scale: Array, weight: Array, sums: Array, work: Array) -> float:
    """Fills the first two rows of `sums` with each node's weight and relative squares. Returns their kurtosis."""
    for i in range(len(node)):
        at, relative = uint(node[i]), squares[i] / (scale[i] * scale[i])
        sums[0, at] += weight[i]
        sums[1, at] += weight[i] * relative
        sums[2, at] += weight[i] * relative * relative
        sums[3, at] += weight[i] * np.sqrt(relative)
    peopled, fourths, total = 0, 0.0, 0.0
    for j in range(len(work)):
        fourths, total = fourths + sums[2, j] * (sums[0, j] / (sums[1, j] + 1e-150)) ** 2, total + sums[0, j]
        sums[3, j] = sums[3, j] ** 2 / (sums[0, j] + 1e-300) + 1e-300
        work[peopled] = sums[1, j] / sums[3, j]
        peopled += sums[0, j] > 0
    # A few wild rows must not pass for a noisy place: that would let in more of them, and keep them in.
    spikiest = SPIKIEST * select(work, peopled, 0.5)
    for j in range(len(work)):
        sums[1, j] = min(sums[1, j], spikiest * sums[3, j]) + 1e-300
    return fourths / total


@loop
def _raise_and_add(squares: Array, weight: Array, least: float) -> tuple[float, float]:
    total, summed = 1e-300, 0.0
    for i in range(len(squares)):
        squares[i] = max(squares[i], least)
        total, summed = total + weight[i], summed + weight[i] * squares[i]
    return total, summed


class NoiseLearner:
    """Fits `Noise` to the squared residuals of one sample, again and again."""

    def __init__(self, X: Array, rulers: dict[int, Ruler], floor: float) -> None:
        self.X, self.floor = X, floor
        self.most = MOST_FACTORS + sum(ruler.derived for ruler in rulers.values())
        self.named = {j for j, ruler in rulers.items() if ruler.counts is not None}
        self.holes = {j for j in self.named if rulers[j].derived}
        self.cells = min(MAX_SCALE_NODES, len(X) // ROWS_PER_SCALE_NODE) // 2 * 2
        self.grids = {j: self._grid(j, ruler, X[:, 0]) for j, ruler in rulers.items()} if self.cells else {}

    def _grid(self, column: int, ruler: Ruler, fitted: Array) -> tuple[Array, Array, Array, Array]:
        nodes = ruler.levels if len(ruler.levels) <= self.cells + 1 else ruler.edges(self.cells)
        cell, place = locate_nodes(self.X, fitted, column, nodes)
        return nodes, cell, place, cell + (place > 0.5)

    def fit(self, fitted: Array, squares: Array, weight: Array, kurtosis: float = 3.0) -> tuple[Noise, Array]:
        """The noise, and its scale at each row. With more `kurtosis`, large squares gather more often by chance.

        `squares` is overwritten.
        """
        grids, least = self.grids, 1e-4 * self.floor**2
        if len(grids) > 1 and (high := fitted.max()) - (low := fitted.min()) > self.floor:
            grids = {FITTED: self._grid(FITTED, ruler_of(fitted, low, high), fitted)} | grids
        total, summed = _raise_and_add(squares, weight, least)
        scale, left = np.empty(len(fitted)), dict(grids)
        scale.fill(level := sqrt(summed / total + least))
        factors: list[Factor] = []
        while left and len(factors) < self.most and total > 1:
            tables = {j: _table(grid, squares, scale, weight, kurtosis, j in self.named) for j, grid in left.items()}
            left = {j: left[j] for j in left if tables[j][0] > WORTH_A_FACTOR or len(grids) == 1}
            if left:
                # Holes come first, or their filling would pass for a noisy place.
                best = max(left, key=lambda j: (j in self.holes, tables[j][0]))
                nodes, cell, place, _ = left.pop(best)
                factors.append(Factor(best, nodes, tables[best][1]))
                scale *= factors[-1].between(cell, place)
        for k, factor in enumerate(factors[:-1]):
            if factor.column in self.holes:  # later factors have also scaled its rows, whose noise is mostly its own
                _, cell, place, _ = grid = grids[factor.column]
                scale /= factor.between(cell, place)
                factors[k] = replace(factor, scales=_table(grid, squares, scale, weight, kurtosis, True)[1])
                scale *= factors[k].between(cell, place)
        return Noise(level, tuple(factors), self.floor), np.maximum(scale, self.floor, out=scale)


def _variance_by_level(squares: Array, counts: Array) -> tuple[float, Array]:
    """Levels have no neighbours. Their variances share an inverse gamma law, which the marginal likelihood picks."""
    overall, prior = squares.sum() / counts.sum(), PRIOR_ROWS[:, None] / 2
    shape, rate = prior + counts / 2, prior + squares / overall / 2
    evidence = (prior * np.log(prior) - gammaln(prior) + gammaln(shape) - shape * np.log(rate)).sum(axis=1)
    best = evidence.argmax()
    return float(2 * evidence[best] + counts.sum()), np.sqrt(overall * rate[best] / shape[best])


def _table(
    grid: tuple[Array, Array, Array, Array], squares: Array, scale: Array, weight: Array, kurtosis: float, named: bool
) -> tuple[float, Array]:
    """What a factor along that grid gains over the present `scale`, and its value at each node."""
    sums, factors = np.zeros((4, nodes := len(grid[0]))), np.empty(nodes)
    dispersion = max(1.0, (max(kurtosis, _tally(grid[3], squares, scale, weight, sums, factors)) - 1) / 2)
    counts, squares = sums[0], sums[1]
    if named:
        return _variance_by_level(squares / dispersion, counts / dispersion)
    return _local_scales(
        squares, counts, dispersion, FADES, np.empty((3, N_BANDWIDTHS + 1, nodes + 15)), factors
    ), factors
