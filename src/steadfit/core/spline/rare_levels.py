"""The effects of the levels that have no coefficient in the basis: those past a category's commonest, or not sampled.

They are random effects with the same variance as the other levels'. A row has at most one of them in each category, so
their part of the normal equations is sparse. It is solved by conjugate gradients on its Schur complement, and only the
diagonal of its covariance is kept. Time and memory are linear in the number of levels.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.noise import Factor
from steadfit.core.model.surface import Term
from steadfit.core.spline.algebra.banded import SparseRows
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.tensor import Levels

SOLVER_TOLERANCE, MAX_SOLVER_STEPS = 1e-9, 200  # of conjugate gradients: the first is relative to the right-hand side


class RareSums(NamedTuple):
    """With Z the rare levels' design, B the basis's, and r the residual from the basis alone. Matrices are sparse."""

    gram: Any  # Z' W Z
    across: Any  # Z' W B
    pull: Array  # Z' W r

    def joined(self, other: "RareSums") -> "RareSums":
        return RareSums(self.gram + other.gram, self.across + other.across, self.pull + other.pull)


def _sparse(column: Array, value: Array, width: int) -> Any:
    from scipy.sparse import csr_array  # late, since few fits need it

    return csr_array((value.ravel(), column.ravel(), np.arange(len(value) + 1) * value.shape[1]), (len(value), width))


@dataclass(frozen=True, eq=False)
class RareLevels:
    """The arrays have an entry for each code of each category, side by side. It is 0 unless that level is rare."""

    terms: tuple[int, ...]  # the categories' main effects, among the basis's tensors
    columns: Array  # their inputs
    starts: Array  # where each category's entries start, and where the last one's end
    is_rare: Array
    effects: Array
    variances: Array  # posterior, given the basis's coefficients

    @classmethod
    def of(cls, basis: Basis) -> "RareLevels | None":
        """None if the basis has every level. The last code stands for a new level, and has no effect."""
        axes = {k: tensor.axes[0] for k, tensor in enumerate(basis.tensors) if len(tensor.axes) == 1}
        axes = {k: axis for k, axis in axes.items() if isinstance(axis, Levels) and axis.own[:-1].min() < 0}
        if not axes:
            return None
        is_rare = np.concatenate([np.append(axis.own[:-1] < 0, False) for axis in axes.values()])
        starts, nothing = np.cumsum([0, *(len(axis.own) for axis in axes.values())]), np.zeros(len(is_rare))
        return cls(tuple(axes), np.array([axis.column for axis in axes.values()]), starts, is_rare, nothing, nothing)

    def _entries(self, X: Array) -> Array:
        return np.asarray(X[:, self.columns].astype(np.int64) + self.starts[:-1])

    def values(self, X: Array) -> Array:
        return np.asarray(self.effects[self._entries(X)].sum(axis=1))

    def variance(self, X: Array, weight: Array, of_basis: Array) -> Array:
        """The fit's variance at rows of that `weight`. A level's effect takes up part of the basis's error there."""
        own = self.variances[self._entries(X)].sum(axis=1)
        own = own / np.maximum(weight * own, 1)  # two levels that only this row has must share it
        return np.asarray(own + (1 - weight * own) ** 2 * of_basis)

    def sums(self, X: Array, rows: SparseRows, size: int, residual: Array, weight: Array) -> RareSums:
        """`rows` is the design of a basis with `size` coefficients."""
        entries = self._entries(X)
        design = _sparse(entries, self.is_rare[entries] * 1.0, len(self.is_rare))
        design.eliminate_zeros()
        weighted = (design.T * weight).tocsr()
        return RareSums(
            weighted @ design, weighted @ _sparse(*rows, size), weighted @ np.where(weight > 0, residual, 0)
        )

    def solved(self, sums: RareSums, ridges: list[float], inverse: Array, change: Array) -> tuple["RareLevels", Array]:
        """The new effects, and the basis's `change` corrected for them. `inverse` is that of the basis's equations."""
        from scipy.linalg.blas import dsbmv
        from scipy.sparse.linalg import LinearOperator, cg

        ridge, back = np.repeat(ridges, np.diff(self.starts)), sums.across.T
        shape, diagonal = sums.gram.shape, sums.gram.diagonal() + ridge

        def taken(effects: Array) -> Array:
            return np.asarray(dsbmv(inverse.shape[1] - 1, 1.0, inverse.T, back @ effects, lower=True))

        effects, _ = cg(
            LinearOperator(shape, lambda u: sums.gram @ u + ridge * u - sums.across @ taken(u), dtype=float),
            sums.pull - sums.across @ change,
            self.effects,
            rtol=SOLVER_TOLERANCE,
            maxiter=MAX_SOLVER_STEPS,
            M=LinearOperator(shape, lambda u: u / diagonal, dtype=float),
        )
        return replace(self, effects=effects, variances=self.is_rare / diagonal), change - taken(effects)

    def added_to(self, terms: tuple[Term, ...], unit: float) -> tuple[Term, ...]:
        """The basis's `terms` with the effects, times `unit`, in their categories' cells."""
        effects = dict(zip(self.terms, np.split(unit * self.effects[:, None], self.starts[1:-1]), strict=True))
        return tuple(
            replace(term, coef=term.coef + effects[k]) if k in effects else term for k, term in enumerate(terms)
        )

    def errors(self) -> tuple[Factor, ...]:
        """Each category's standard errors, by code."""
        each = zip(self.columns.tolist(), np.split(np.sqrt(self.variances), self.starts[1:-1]), strict=True)
        return tuple(Factor(column, np.arange(float(len(errors))), errors) for column, errors in each)
