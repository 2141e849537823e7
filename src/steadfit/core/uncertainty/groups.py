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
from steadfit.core.spline.algebra.banded import SparseRows
from steadfit.core.spline.smoother import Smoother

MOST_FOLDS = 64  # more groups are dealt into so many folds, each left out whole: more give a steadier band
# The share of a group's weight that is left out. It is less if a group has a category's level to itself: the curve at
# that level is known from that group alone, and should not fall back on the other levels.
LEFT_OUT, LEFT_OUT_OF_OWN_LEVEL = 0.99, 0.85
LEAST_POOLED = 0.35  # of the jackknife's variance: if leverage hides less, every place has groups enough
GRADIENT_STEPS = 10  # of conjugate gradients: a group has few directions of high leverage, and each step finds one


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


def _solve_without(solve: Callable[[Array], Array], own_part: Callable[[Array], Array], right: Array) -> Array:
    """Solves the normal equations less each fold's own part, by conjugate gradients with `solve` to precondition."""
    solution, residual, direction = np.zeros(right.shape), right, solve(right)
    whole, size = right, (right * direction).sum(axis=0)  # `whole` is the whole equations times the direction
    for _ in range(GRADIENT_STEPS):
        product = whole - own_part(direction)
        curvature = (direction * product).sum(axis=0)
        step = np.divide(size, curvature, out=np.zeros(len(size)), where=(curvature > 0) & (size > 1e-12))
        solution, residual = solution + step * direction, residual - step * product
        solved, before = solve(residual), size
        size = (residual * solved).sum(axis=0)
        carried = np.divide(size, before, out=np.zeros(len(size)), where=step > 0)
        direction, whole = solved + carried * direction, residual + carried * whole
    return solution


def _has_own_levels(smoother: Smoother, X: Array, fold: Array) -> bool:
    """Whether most levels of some category lie within one fold."""
    for j in (j for j, ruler in smoother.rulers.items() if ruler.counts is not None):
        levels = np.unique(X[:, j] * MOST_FOLDS + fold) // MOST_FOLDS
        if np.median(np.unique(levels, return_counts=True)[1]) <= 1:
            return True
    return False


def group_loadings(smoother: Smoother, folds: Folds, scores: Array, X: Array, weight: Array, keys: Array) -> Array:
    """(coefficients, directions): the jackknife's covariance, less what independent rows would have given it.

    `scores` are of all rows. `X`, `weight` and `keys` are of the sample, weighted to stand for all rows.
    """
    rows, size, fold = smoother.rows(X), len(smoother.coef), folds.of(keys)
    sample_gram, sums = np.zeros(smoother.basis.band_shape), np.zeros((size, 2))
    rows.add_products(weight, weight, sample_gram, sums)
    solve, solve_sample = _solver(smoother, smoother.sums.gram), _solver(smoother, sample_gram)
    left_out = weight * (LEFT_OUT_OF_OWN_LEVEL if _has_own_levels(smoother, X, fold) else LEFT_OUT)

    def own_part(coef: Array) -> Array:
        """Each fold's part of the normal equations, times its column of `coef`."""
        return folds.scores(rows, size, keys, left_out * (rows.value * coef[rows.column, fold[:, None]]).sum(axis=1))

    gram, seen_moves = _band_matrix(smoother.sums.gram), solve(scores)
    moves = seen_moves + _solve_without(solve_sample, own_part, own_part(seen_moves))
    sizes = [float((each * (gram @ each)).sum()) + 1e-300 for each in (moves, seen_moves)]
    moves = (moves - moves.mean(axis=1, keepdims=True)) * np.sqrt(1 - 1 / folds.count)
    # Where each place has few groups, its jackknife rests on those alone. The more the curve has followed the groups,
    # the more is taken instead from a model in which each has an offset, with one variance that matches the jackknife.
    if (pooled := 1 - min(sizes[1] / sizes[0], 1.0)) > LEAST_POOLED:
        per_offset = solve_sample(folds.scores(rows, size, keys, weight))
        per_offset *= np.sqrt(sizes[0] / ((per_offset * (gram @ per_offset)).sum() + 1e-300))
        moves = np.hstack([np.sqrt(1 - pooled) * moves, np.sqrt(pooled) * per_offset])
    # Each principal direction's variance, summed over the weighted rows, is set against that for independent rows.
    # A variance from few folds is also spread over too few directions, which inflates each by the last term.
    variances, turned = np.linalg.eigh(moves.T @ (gram @ moves))
    seen = variances > 1e-9 * max(variances[-1], 1.0)
    moves, variances = moves @ turned[:, seen], variances[seen]
    pulls = gram @ moves
    solved = solve(pulls)
    expected = (solved * (gram @ solved)).sum(axis=0) / variances + smoother.effective_dof() / folds.count
    excess = 1 - expected / variances
    return np.asarray(moves[:, excess > 0] * np.sqrt(excess[excess > 0]))
