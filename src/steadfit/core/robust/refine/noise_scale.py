"""Learns the scale of the honest noise: a constant times factors, each a smooth function of an input or of the fit."""

from dataclasses import replace
from math import sqrt

import numpy as np
from scipy.special import gammaln

from steadfit.core.arrays import Array, total
from steadfit.core.model.noise import FITTED, Factor, Noise, locate_nodes
from steadfit.core.runtime.jit import formula, loop, uint
from steadfit.core.runtime.order import select
from steadfit.core.spline.ruler import Ruler, ruler_of

ROWS_PER_SCALE_NODE, MAX_SCALE_NODES = 8, 97
SCALE_BANDWIDTHS = np.array([0.6, 1.2, 2.4, 5.0, 11.0, 1e9])  # of the kernel smoothers of squared residuals, in nodes
MOST_FACTORS = 4  # besides one for each derived column
SPIKIEST = 1.3  # caps a node's mean square over its squared mean absolute residual, relative to the median node's
PRIOR_ROWS = 2.0 ** np.arange(1, 12)  # the strengths, in rows, tried for shrinking a level's variance to the common one
WORTH_A_FACTOR = 8.0  # the gain in deviance for which a further factor is kept
N_BANDWIDTHS = len(SCALE_BANDWIDTHS)
WIDER_IS_LIKELIER = 0.4  # the log prior odds of each bandwidth against the next narrower one
NODE_DISTANCES = np.abs(np.arange(-MAX_SCALE_NODES, MAX_SCALE_NODES + 1))
# Weights by distance: Gaussian ones for each bandwidth, which leave the node itself out; and those that pool losses.
KERNELS = (np.exp(-0.5 * np.minimum(NODE_DISTANCES / SCALE_BANDWIDTHS[:, None], 20) ** 2) + 1e-30) * (
    NODE_DISTANCES > 0
)
LOSS_POOLING = 0.5 * (np.exp(-NODE_DISTANCES / 5.0) + 0.03)


@formula
def _sum_around(node: int, weights: Array, values: Array) -> float:
    summed = 0.0
    for j in range(len(values)):
        summed += weights[uint(MAX_SCALE_NODES - node + j)] * values[j]
    return summed


@formula
def _smooth_variances(squares: Array, counts: Array, overall: float, fits: Array, loss: Array) -> None:
    """Each bandwidth's estimate of the variance at each node, and the deviance there when the node is left out.

    Each estimate is shrunk a little towards that of the next wider bandwidth.
    """
    for k in range(N_BANDWIDTHS - 1, -1, -1):
        for i in range(len(counts)):
            summed = _sum_around(i, KERNELS[k], squares) + 0.1 * (fits[k + 1, i] if k + 1 < N_BANDWIDTHS else overall)
            count = _sum_around(i, KERNELS[k], counts) + 0.1
            loss[k, i] = counts[i] * np.log(summed / count) + squares[i] * count / summed
            fits[k, i] = (summed + squares[i]) / (count + counts[i])


@loop
def _local_scales(squares: Array, counts: Array, dispersion: float, work: Array, scales: Array) -> float:
    """Writes the scale at each node, and returns its gain in deviance over a constant scale.

    The bandwidths' log variances are averaged, with weights from their leave-one-out deviance at the nodes nearby.
    """
    fits, loss, evidence, summed, count, gain = work[0], work[1], work[2], 0.0, 0.0, 0.0
    for i in range(len(counts)):
        summed, count = summed + squares[i], count + counts[i]
    _smooth_variances(squares, counts, summed / count, fits, loss)
    for i in range(len(counts)):
        best, odds, log_variance, mean_loss = -np.inf, 0.0, 0.0, 0.0
        for k in range(N_BANDWIDTHS):
            evidence[k, i] = WIDER_IS_LIKELIER * k - _sum_around(i, LOSS_POOLING, loss[k]) / dispersion
            best = max(best, evidence[k, i])
        for k in range(N_BANDWIDTHS):
            weight = np.exp(evidence[k, i] - best)
            odds += weight
            log_variance += weight * np.log(fits[k, i])
            mean_loss += weight * loss[k, i]
        gain += loss[N_BANDWIDTHS - 1, i] - mean_loss / odds
        least = squares[i] / (counts[i] + 6 * np.sqrt(dispersion * counts[i]) + 4 * dispersion)  # a confidence bound
        scales[i] = np.sqrt(max(np.exp(log_variance / odds), least))
    return gain / dispersion


@loop
def _tally(node: Array, squares: Array, scale: Array, weight: Array, sums: Array, work: Array) -> float:
    """Sums, per node, the weights in `sums[0]` and the squared standardised residuals in `sums[1]`.

    Returns the residuals' kurtosis within the nodes. The other two rows of `sums` are scratch space.
    """
    for i in range(len(node)):
        at, relative = uint(node[i]), squares[i] / (scale[i] * scale[i])
        sums[0, at] += weight[i]
        sums[1, at] += weight[i] * relative
        sums[2, at] += weight[i] * relative * relative
        sums[3, at] += weight[i] * np.sqrt(relative)
    occupied, fourths, rows = 0, 0.0, 0.0
    for j in range(len(work)):
        fourths, rows = fourths + sums[2, j] * (sums[0, j] / (sums[1, j] + 1e-150)) ** 2, rows + sums[0, j]
        sums[3, j] = sums[3, j] ** 2 / (sums[0, j] + 1e-300) + 1e-300
        work[occupied] = sums[1, j] / sums[3, j]
        occupied += sums[0, j] > 0
    # A few outliers must not pass for a noisy place, which would then accept more of them.
    spikiest = SPIKIEST * select(work, occupied, 0.5)
    for j in range(len(work)):
        sums[1, j] = min(sums[1, j], spikiest * sums[3, j]) + 1e-300
    return fourths / rows


class NoiseLearner:
    """Fits `Noise` to the squared residuals of one sample, again and again."""

    def __init__(self, X: Array, rulers: dict[int, Ruler], floor: float, has_offset: bool = False) -> None:
        """Along one input the fitted value tells nothing that the input does not, unless the fit `has_offset`."""
        self.X, self.floor, self.by_fitted = X, floor, len(rulers) > 1 or has_offset
        self.most = MOST_FACTORS + sum(ruler.derived for ruler in rulers.values())
        self.named = {j for j, ruler in rulers.items() if ruler.counts is not None}
        self.holes = {j for j in self.named if rulers[j].derived}
        self.cells = min(MAX_SCALE_NODES, len(X) // ROWS_PER_SCALE_NODE) // 2 * 2
        self.grids = {j: self._grid(j, ruler, X[:, 0]) for j, ruler in rulers.items()} if self.cells else {}

    def _grid(self, column: int, ruler: Ruler, fitted: Array) -> tuple[Array, Array, Array, Array]:
        nodes = ruler.levels if column in self.named or len(ruler.levels) <= self.cells + 1 else ruler.edges(self.cells)
        cell, place = locate_nodes(self.X, fitted, column, nodes)
        return nodes, cell, place, cell + (place > 0.5)

    def fit(
        self, fitted: Array, squares: Array, weight: Array, kurtosis: float = 3.0, even: bool = False
    ) -> tuple[Noise, Array]:
        """The noise, and its scale at each row. More `kurtosis` demands more evidence that the scale varies.

        With `even`, it may not vary. `squares` is overwritten.
        """
        grids, least = {} if even else self.grids, 1e-4 * self.floor**2
        if grids and self.by_fitted and (high := fitted.max()) - (low := fitted.min()) > self.floor:
            grids = {FITTED: self._grid(FITTED, ruler_of(fitted, low, high), fitted)} | grids
        rows, squares = total(weight) + 1e-300, np.maximum(squares, least, out=squares)
        level = sqrt(total(weight * squares) / rows + least)
        scale, left = np.full(len(fitted), level), dict(grids)
        factors: list[Factor] = []
        while left and len(factors) < self.most and rows > 1:
            tables = {j: _table(grid, squares, scale, weight, kurtosis, j in self.named) for j, grid in left.items()}
            left = {j: left[j] for j in left if tables[j][0] > WORTH_A_FACTOR or len(grids) == 1}
            if left:
                # Missing-value indicators come first, or the imputed value would pass for a noisy place.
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
    """For a category: empirical Bayes, with an inverse gamma prior whose strength the marginal likelihood picks."""
    overall, prior = squares.sum() / counts.sum(), PRIOR_ROWS[:, None] / 2
    shape, rate = prior + counts / 2, prior + squares / overall / 2
    evidence = (prior * np.log(prior) - gammaln(prior) + gammaln(shape) - shape * np.log(rate)).sum(axis=1)
    best = evidence.argmax()
    return float(2 * evidence[best] + counts.sum()), np.sqrt(overall * rate[best] / shape[best])


def _table(
    grid: tuple[Array, Array, Array, Array], squares: Array, scale: Array, weight: Array, kurtosis: float, named: bool
) -> tuple[float, Array]:
    """The gain in deviance from a factor along that grid, and the factor at each node. `named` marks a category."""
    sums, factors = np.zeros((4, nodes := len(grid[0]))), np.empty(nodes)
    kurtosis = max(kurtosis, _tally(grid[3], squares, scale, weight, sums, factors))
    counts, squares, dispersion = sums[0], sums[1], max(1.0, (kurtosis - 1) / 2)  # which is 1 for normal noise
    if named:
        return _variance_by_level(squares / dispersion, counts / dispersion)
    return _local_scales(squares, counts, dispersion, np.empty((3, N_BANDWIDTHS, nodes)), factors), factors
