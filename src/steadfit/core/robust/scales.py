"""Learns how large the honest noise is from place to place."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from steadfit.core.arrays import Array, median
from steadfit.core.jit import kernel, vector_kernel
from steadfit.core.robust.noise import FITTED, Factor, Noise, locate_nodes
from steadfit.core.spline.ruler import Ruler, ruler_of

ROWS_PER_NODE, MOST_NODES = 8, 97
WIDTHS = np.array([0.6, 1.2, 2.4, 5.0, 11.0, 1e9])  # of the blurs that are compared, in nodes
MOST_FACTORS = 4  # besides one for each derived column
SPIKIEST = 1.3  # a node's mean square over its squared mean size, against that of the typical node
PRIOR_ROWS = 2.0 ** np.arange(1, 12)  # by which a level's variance may be drawn towards the common one
WORTH_A_FACTOR = 8.0  # the gain in deviance for which a further factor is kept


@vector_kernel
def _local_variance(squares: Array, counts: Array, widths: Array, dispersion: float, out: Array) -> float:
    """Mixes blurs by how well each predicts the nodes that it leaves out. Returns the gain over the widest."""
    nodes, rungs = len(counts), len(widths)
    overall = squares.sum() / counts.sum()
    fits, loss = np.empty((rungs, nodes)), np.empty((rungs, nodes))
    fade, share = np.empty(2 * nodes), np.empty(rungs)  # fade[nodes + j] is the weight at a distance of j
    for k in range(rungs - 1, -1, -1):
        for j in range(nodes):
            fade[nodes + j] = fade[nodes - j] = (np.exp(-0.5 * min(j / widths[k], 20.0) ** 2) + 1e-30) * (j > 0)
        for i in range(nodes):
            wider = overall if k == rungs - 1 else fits[k + 1, i]
            total, count = 0.1 * wider, 0.1
            for j in range(nodes):
                total += fade[np.uint64(nodes - i + j)] * squares[j]
                count += fade[np.uint64(nodes - i + j)] * counts[j]
            loss[k, i] = (counts[i] * np.log(total / count) + squares[i] * count / total) / dispersion
            fits[k, i] = (total + squares[i]) / (count + counts[i])
    for j in range(nodes):
        fade[nodes + j] = fade[nodes - j] = np.exp(-j / 5.0) + 0.03
    gain = 0.0
    for i in range(nodes):
        best = np.inf
        for k in range(rungs):
            total = 0.0
            for j in range(nodes):
                total += fade[np.uint64(nodes - i + j)] * loss[k, j]
            share[k] = 0.5 * total - 0.4 * k
            best = min(best, share[k])
        total = value = mixed = 0.0
        for k in range(rungs):
            weight = np.exp(best - share[k])
            total += weight
            value += weight * np.log(fits[k, i])
            mixed += weight * loss[k, i]
        gain += loss[rungs - 1, i] - mixed / total
        own = squares[i] / (counts[i] + 6 * np.sqrt(dispersion * counts[i]) + 4 * dispersion)
        out[i] = max(value / total, np.log(own + 1e-300))  # a node that is plainly noisier is believed
    return gain


@kernel
def _tally(node: Array, squares: Array, weight: Array, sums: Array) -> None:
    """Per node: the weight, and the weighted sums of the squares, of their squares and of their roots."""
    for i in range(len(node)):
        j, pull = np.uint64(node[i]), weight[i] * squares[i]
        sums[0, j] += weight[i]
        sums[1, j] += pull
        sums[2, j] += pull * squares[i]
        sums[3, j] += weight[i] * np.sqrt(squares[i])


class NoiseLearner:
    """Fits `Noise` to the squared residuals of one sample, again and again."""

    def __init__(self, X: Array, rulers: dict[int, Ruler], floor: float) -> None:
        self.X, self.floor = X, floor
        self.most = MOST_FACTORS + sum(ruler.derived for ruler in rulers.values())
        self.named = {j for j, ruler in rulers.items() if ruler.counts is not None}
        self.holes = {j for j in self.named if rulers[j].derived}
        self.cells = min(MOST_NODES, len(X) // ROWS_PER_NODE) // 2 * 2
        self.grids = {j: self._grid(j, ruler, X[:, 0]) for j, ruler in rulers.items()} if self.cells else {}

    def _grid(self, column: int, ruler: Ruler, fitted: Array) -> tuple[Array, Array, Array, Array]:
        nodes = ruler.levels if len(ruler.levels) <= self.cells + 1 else ruler.edges(self.cells)
        cell, place = locate_nodes(self.X, fitted, column, nodes)
        return nodes, cell, place, cell + (place > 0.5)

    def fit(self, fitted: Array, squares: Array, weight: Array, kurtosis: float = 3.0) -> tuple[Noise, Array]:
        """The noise, and its scale at each row. With more `kurtosis`, large squares gather more often by chance."""
        grids, total = self.grids, weight.sum() + 1e-300
        if len(grids) > 1 and (high := fitted.max()) - (low := fitted.min()) > self.floor:
            grids = {FITTED: self._grid(FITTED, ruler_of(fitted, low, high), fitted)} | grids
        squares = np.maximum(squares, 1e-4 * self.floor**2)
        level = float(np.sqrt((weight * squares).sum() / total + 1e-4 * self.floor**2))
        scale, left = np.full(len(fitted), level), dict(grids)
        factors: list[Factor] = []
        while left and len(factors) < self.most and total > 1:
            relative = squares / scale**2
            tables = {j: _table(grid, relative, weight, kurtosis, j in self.named) for j, grid in left.items()}
            left = {j: left[j] for j in left if tables[j][0] > WORTH_A_FACTOR or len(grids) == 1}
            if left:
                best = max(
                    left, key=lambda j: (j in self.holes, tables[j][0])
                )  # or the filling passes for a noisy place
                nodes, cell, place, _ = left.pop(best)
                factors.append(Factor(best, nodes, tables[best][1]))
                scale *= factors[-1].between(cell, place)
        for k, factor in enumerate(factors[:-1]):
            if factor.column in self.holes:  # later factors have also scaled its rows, whose noise is mostly its own
                _, cell, place, _ = grid = grids[factor.column]
                scale /= factor.between(cell, place)
                factors[k] = replace(factor, scales=_table(grid, squares / scale**2, weight, kurtosis, True)[1])
                scale *= factors[k].between(cell, place)
        return Noise(level, tuple(factors), self.floor), np.maximum(scale, self.floor)


def _variance_by_level(squares: Array, counts: Array) -> tuple[float, Array]:
    """Levels have no neighbours. Their variances share an inverse gamma law, which the marginal likelihood picks."""
    overall, prior = squares.sum() / counts.sum(), PRIOR_ROWS[:, None] / 2
    shape, rate = prior + counts / 2, prior + squares / overall / 2
    evidence = (prior * np.log(prior) - gammaln(prior) + gammaln(shape) - shape * np.log(rate)).sum(axis=1)
    best = evidence.argmax()
    return float(2 * evidence[best] + counts.sum()), np.sqrt(overall * rate[best] / shape[best])


def _table(
    grid: tuple[Array, Array, Array, Array], relative: Array, weight: Array, kurtosis: float, named: bool
) -> tuple[float, Array]:
    nodes, nearest = grid[0], grid[3]
    counts, squares, fourths, sizes = sums = np.zeros((4, len(nodes)))
    _tally(nearest, relative, weight, sums)
    kurtosis = max(kurtosis, (fourths * (counts / (squares + 1e-150)) ** 2).sum() / counts.sum())
    # A few wild rows must not pass for a noisy place: that would let in more of them, and keep them in.
    even = sizes**2 / (counts + 1e-300) + 1e-300
    squares = np.minimum(squares, SPIKIEST * median((squares / even)[counts > 0]) * even)
    logs, dispersion = np.empty(len(nodes)), max(1.0, (kurtosis - 1) / 2)
    if named:
        return _variance_by_level(squares / dispersion + 1e-300, counts / dispersion)
    gain = _local_variance(squares + 1e-300, counts, WIDTHS, dispersion, logs)
    return gain, np.exp(logs / 2)
