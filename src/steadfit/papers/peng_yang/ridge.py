"""Solves many small window systems, with Peng and Yang's switched ridge (3.8)."""

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import kernel

CENTRINGS = ("zero", "mean", "line")  # what the ridge shrinks a window's polynomial towards
EMPTY = 1e-7  # a window with less weight holds only rows on its edge, and its sums are mostly rounding error
SINGULAR = 1e-12  # a pivot below this share of its diagonal entry is rounding error
LINE_VARIANCE = 4.0  # in units of the noise's: the most a window's line may have before its mean stands in for it


@kernel
def _factor(matrix: Array, added: Array, size: int, lower: Array) -> bool:
    """Cholesky's factor of the leading block of matrix + diag(added), or False if that is not positive definite."""
    for i in range(size):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = total * lower[j, j]
            elif total + added[i] > SINGULAR * matrix[i, i]:
                lower[i, i] = 1 / np.sqrt(total + added[i])  # stored inverted, which saves the divisions
            else:
                return False
    return True


@kernel
def _substitute(lower: Array, size: int, vector: Array) -> None:
    for i in range(size):
        for k in range(i):
            vector[i] -= lower[i, k] * vector[k]
        vector[i] *= lower[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            vector[i] -= lower[k, i] * vector[k]
        vector[i] *= lower[i, i]


@kernel
def _solve(gram: Array, cross: Array, reach: Array, ridge: float, pilot_terms: int, coef: Array, solved: Array) -> None:
    """Leaves the pilot in `coef` where even the regularised system is singular."""
    terms = cross.shape[1]
    lower, step, doubt = np.empty((terms, terms)), np.empty(terms), np.empty(terms)
    nothing, plus, minus = np.zeros(terms), np.full(terms, ridge), np.full(terms, -ridge)
    for w in range(len(gram)):
        matrix, pilot = gram[w], coef[w]
        # The least eigenvalue is above tau exactly if B - tau I has a Cholesky factor.
        regular = _factor(matrix, minus, terms, lower)
        if not regular and pilot_terms > 0 and matrix[0, 0] >= EMPTY:
            doubt[0] = -1 / LINE_VARIANCE
            for j in range(1, pilot_terms):
                doubt[j] = -(reach[w, j - 1] ** 2) / LINE_VARIANCE
            size = pilot_terms if _factor(matrix, doubt, pilot_terms, lower) else 1
            _factor(matrix, nothing, size, lower)
            for i in range(size):
                pilot[i] = cross[w, i]
            _substitute(lower, size, pilot)
        solved[w] = _factor(matrix, nothing if regular else plus, terms, lower)
        if solved[w]:
            for i in range(terms):
                step[i] = cross[w, i]
                for j in range(pilot_terms):
                    step[i] -= matrix[i, j] * pilot[j]
            _substitute(lower, terms, step)
            for i in range(terms):
                pilot[i] += step[i]


def solve_windows(gram: Array, cross: Array, reach: Array, ridge: float, centring: str) -> Array:
    """Solves gram @ coef = cross for each window, adding `ridge` to the diagonal if the least eigenvalue is below it.

    The ridge acts on the labels less a pilot: zero, the window's mean, or its least-squares line. A line serves only
    if the rows pin it down out to `reach` (windows, inputs) from the centre.
    """
    pilot_terms = min(cross.shape[1], {"zero": 0, "mean": 1, "line": 1 + reach.shape[1]}[centring])
    coef, solved = np.zeros(cross.shape), np.empty(len(cross), np.bool_)
    _solve(plain(gram), plain(cross), plain(reach), float(ridge), pilot_terms, coef, solved)
    # A ridge that rounding swallows is the limit of ever smaller ones, which is the pseudo-inverse (Remark 3).
    rest = np.flatnonzero(~solved & (gram[:, 0, 0] >= EMPTY))
    if len(rest):
        left = cross[rest, :, None] - gram[rest] @ coef[rest, :, None]
        coef[rest] += (np.linalg.pinv(gram[rest], rcond=SINGULAR, hermitian=True) @ left)[:, :, 0]
    return coef
