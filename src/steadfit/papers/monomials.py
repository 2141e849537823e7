"""The basis u^s / s! of local polynomials, in ascending order of |s| (Peng and Yang, section 3.1.1)."""

from functools import lru_cache
from itertools import combinations_with_replacement
from math import comb, factorial, prod

import numpy as np

from steadfit.core.arrays import Array

MAX_TERMS = 500  # a window's system takes terms^2 memory and terms^3 time; this admits quadratics in 30 inputs
MAX_DEGREE = 20  # beyond it, float64 cannot tell the monomials apart


def term_count(inputs: int, degree: int) -> int:
    return comb(inputs + degree, degree)


class Basis:
    """The terms of a polynomial, and the longer list of monomials that products of two terms make.

    Monomial m > 0 is monomial `parent[m]` times input `axis[m]`. The first `terms` monomials are the polynomial's own.
    """

    def __init__(self, inputs: int, degree: int) -> None:
        if not 0 <= degree <= MAX_DEGREE:
            raise ValueError(f"degree must be from 0 to {MAX_DEGREE}, got {degree}")
        self.terms = term_count(inputs, degree)
        if self.terms > MAX_TERMS:
            raise ValueError(
                f"degree={degree} with {inputs} inputs makes {self.terms:,} terms, and the limit is {MAX_TERMS}: "
                "lower the degree, or use degree='auto'"
            )
        factors = [f for total in range(2 * degree + 1) for f in combinations_with_replacement(range(inputs), total)]
        number = {f: m for m, f in enumerate(factors)}
        own = factors[: self.terms]
        self.parent = np.array([number[f[:-1]] for f in factors])
        self.axis = np.array([f[-1] if f else 0 for f in factors])
        self.order = np.array([len(f) for f in factors])
        self.product = np.array([[number[tuple(sorted(f + g))] for g in own] for f in own])
        self.powers = np.array([[f.count(j) for j in range(inputs)] for f in own])
        self.scale = np.array([1 / prod(factorial(f.count(j)) for j in set(f)) for f in own])

    def design(self, u: Array) -> Array:
        """U(u) for each row of u, as (rows, terms)."""
        raised = np.ones((self.terms, len(u)))
        for m in range(1, self.terms):
            raised[m] = raised[self.parent[m]] * u[:, self.axis[m]]
        return raised.T * self.scale

    def recentred(self, coef: Array, shift: Array) -> Array:
        """For each row, the coefficients of the same polynomial around u = shift: its derivatives there."""
        design, moved = self.design(shift), np.empty(coef.shape)
        for m in range(self.terms):
            kept = np.count_nonzero(self.product[m] < self.terms)  # the low terms come first
            moved[:, m] = (coef[:, self.product[m, :kept]] * design[:, :kept]).sum(axis=1)
        return moved


@lru_cache(maxsize=16)
def basis_for(inputs: int, degree: int) -> Basis:
    return Basis(inputs, degree)
