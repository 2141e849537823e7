"""The uncertainty that comes from rows of one group erring together: a jackknife that leaves out one group at a time.

Leaving a group out moves the coefficients by the inverse of the normal equations times the group's score, which is
the sum of its rows' weighted residuals along each spline. Scores add up over batches, so one pass over all rows gives
them. The curve has also followed each group a little, which hides part of its error; the sample shows how much.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, sparse

from steadfit.core.arrays import Array
from steadfit.core.robust.select.groups import GroupSizes, GroupWeights
from steadfit.core.small.smoother import AveragedSmoother
from steadfit.core.spline.banded import SparseRows
from steadfit.core.spline.smoother import Smoother

MOST_FOLDS = 64  # more groups are dealt into so many folds, each left out whole: more give a steadier band
# The leverage's geometric series stops here. So a group that has a category's level to itself is not left out of it.
LEVERAGE_TERMS = 8


@dataclass(frozen=True, eq=False)
class Folds:
    """Whole groups, dealt out in the order of their keys."""

    keys: Array
    count: int
    dof: float  # one less than the effective number of folds, which is lower if their sizes differ
    limits: GroupWeights | None

    @classmethod
    def of_groups(cls, groups: GroupSizes, bad: Array | None) -> "Folds":
        kept, limits = ~np.isin(groups.keys, groups.keys[:0] if bad is None else bad), groups.limited()
        sizes = (groups.sizes if limits is None else groups.sizes * limits.of(groups.keys))[kept]
        sizes = np.bincount(np.arange(len(sizes)) % MOST_FOLDS, sizes / sizes.sum())
        return cls(groups.keys[kept], len(sizes), max(1 / float(sizes @ sizes) - 1, 1.0), limits)

    def of(self, keys: Array) -> Array:
        """A bad group's rows go to any fold, since they have no weight."""
        return np.asarray(self.keys.searchsorted(keys) % self.count)

    def scores(self, rows: SparseRows, size: int, keys: Array, weighted_residual: Array) -> Array:
        """(coefficients, folds)"""
        cell = rows.column.astype(np.intp) * self.count + self.of(keys)[:, None]
        sums = np.bincount(cell.ravel(), (rows.value * weighted_residual[:, None]).ravel(), size * self.count)
        return sums.reshape(size, self.count)


def _band_matrix(band: Array) -> sparse.csr_array:
    upper = sparse.dia_array((band.T, -np.arange(band.shape[1])), shape=(len(band), len(band)))
    return sparse.csr_array(upper + sparse.tril(upper, -1).T)


def _solver(smoother: Smoother, gram: Array) -> Callable[[Array], Array]:
    """Multiplies by the inverse of the normal equations whose rows add up to `gram`."""
    if isinstance(smoother, AveragedSmoother):
        return partial(np.matmul, smoother.influence)
    band = (gram + smoother.penalty)[:, : len(gram)]
    band[:, 0] *= 1 + 1e-11
    return partial(linalg.cho_solve_banded, (linalg.cholesky_banded(band.T, lower=True), True))


def group_loadings(smoother: Smoother, folds: Folds, scores: Array, X: Array, weight: Array, keys: Array) -> Array:
    """(coefficients, directions): the jackknife's covariance, less what independent rows would have given it.

    `scores` are of all rows. `X`, `weight` and `keys` are of the sample, weighted to stand for all rows.
    """
    rows, size, fold = smoother.rows(X), len(smoother.coef), folds.of(keys)
    sample_gram, sums = np.zeros(smoother.basis.band_shape), np.zeros((size, 2))
    rows.add_products(weight, weight, sample_gram, sums)
    solve, solve_sample = _solver(smoother, smoother.sums.gram), _solver(smoother, sample_gram)
    moves = term = solve(scores)
    for _ in range(LEVERAGE_TERMS - 1):
        followed = (rows.value * term[rows.column, fold[:, None]]).sum(axis=1)
        moves = moves + (term := solve_sample(folds.scores(rows, size, keys, weight * followed)))
    moves = (moves - moves.mean(axis=1, keepdims=True)) * np.sqrt(1 - 1 / folds.count)
    # Each principal direction's variance, summed over the weighted rows, is set against that for independent rows.
    # A variance from few folds is also spread over too few directions, which inflates each by the last term.
    gram = _band_matrix(smoother.sums.gram)
    variances, turned = np.linalg.eigh(moves.T @ (gram @ moves))
    seen = variances > 1e-9 * max(variances[-1], 1.0)
    moves, variances = moves @ turned[:, seen], variances[seen]
    pulls = gram @ moves
    solved = solve(pulls)
    expected = (solved * (gram @ solved)).sum(axis=0) / variances + smoother.effective_dof() / folds.count
    excess = 1 - expected / variances
    return np.asarray(moves[:, excess > 0] * np.sqrt(excess[excess > 0]))
