"""Fits a smoother again and again as the rows' weights change, with as few exact solves as it can.

A large sum of terms spends most of its time on inverting its normal matrix. So once its penalties change little, it
keeps them, and solves with its last inverse until the weights have drifted.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, total
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.smoother import Smoother

COSTLY_SUM = 300  # coefficients: a smaller sum is solved exactly in every round
ONE_STEP_SUM = 700  # coefficients: a larger sum updates its penalties only once a round
TUNING_ROUNDS = 4  # after it gains a term: each needs an exact solve, and more gain little accuracy
STILL_MOVING = (0.15, 0.3)  # a change of the penalties that earns another round: of smooth terms, and in a table
MAX_DRIFT = 0.2  # see `ExactSolve.drift`: more saves exact solves, and makes the rows' leverages less exact


class ExactSolve(NamedTuple):
    """The rows' weights at an exact solve, and the fit's variance at each row."""

    basis: Basis
    weight: Array
    variances: Array

    def variances_for(self, weight: Array) -> Array:
        """Each row's variance if its own weight alone had changed, by Sherman and Morrison's formula."""
        return np.asarray(self.variances / np.maximum(1 + (weight - self.weight) * self.variances, 1e-3))

    def drift(self, weight: Array) -> float:
        """The leverage that the rows have gained or lost since, as a share of the degrees of freedom."""
        moved = np.abs(weight - self.weight) * np.maximum(self.variances, self.variances_for(weight))
        return total(moved) / (total(self.weight * self.variances) + 1e-300)


def _is_costly(smoother: Smoother) -> bool:
    return len(smoother.parts) > 1 and len(smoother.coef) > COSTLY_SUM and smoother.rare is None


@dataclass
class Refitter:
    """What one smoother's rounds remember of each other."""

    exact: ExactSolve | None = None  # the last one, of a costly sum
    exact_rounds: int = 0  # since it gained a term
    reused_inverse: bool = False  # in the last round

    def resumed(self) -> "Refitter":
        """For a smoother that has resumed from this one's: its penalties count as tuned."""
        return replace(self, exact_rounds=TUNING_ROUNDS if self.exact else 0)

    def tune_afresh(self) -> None:
        self.exact_rounds = 0

    def is_tuning(self, smoother: Smoother) -> bool:
        """Whether the next round will update the penalties, whatever the weights."""
        still_moving = smoother.last_change > STILL_MOVING[smoother.tabular]
        return self.exact_rounds < TUNING_ROUNDS or still_moving or not _is_costly(smoother)

    def _near(self, smoother: Smoother, weight: Array) -> ExactSolve | None:
        """The last exact solve, if its inverse can serve these weights.

        Each one that a drift has forced allows more drift. Else a noise that never settles would force many.
        """
        exact, allowed = self.exact, MAX_DRIFT * (1 + max(self.exact_rounds - TUNING_ROUNDS, 0))
        return exact if exact and exact.basis is smoother.basis and exact.drift(weight) <= allowed else None

    def refit(
        self, smoother: Smoother, rows: tuple[Array, Array, Array], steps: int, ahead: bool
    ) -> tuple[bool, Array]:
        """Fits (X, y, weight), as `load` and `tune` do. Returns whether that has settled, and the variances at X."""
        X, _, weight = rows
        near = None if steps and self.is_tuning(smoother) else self._near(smoother, weight)
        self.reused_inverse = near is not None and smoother.solve_with_last_inverse(*rows)
        if near is not None and self.reused_inverse:
            if not steps:  # a last round leaves its sums, for constraints and bands
                smoother.load(*rows)
            return True, near.variances_for(weight)
        smoother.load(*rows)
        is_costly = _is_costly(smoother)
        settled = smoother.tune(min(steps, 1) if is_costly and len(smoother.coef) > ONE_STEP_SUM else steps, ahead)
        variances = smoother.variances(X, weight)
        if is_costly:
            self.exact = ExactSolve(smoother.basis, weight, variances)
            self.exact_rounds = max(self.exact_rounds + 1, TUNING_ROUNDS if settled else 0)
        return settled or not self.is_tuning(smoother), variances
