"""Solves a penalised least squares problem from the exact solution of a nearby one.

Inverting a dense matrix costs the cube of its size. Between two rounds of a fit the weights change little, so the last
inverse is an excellent preconditioner, and a few steps of conjugate gradients reach the new solution. Each step costs
one pass over the rows and one over the inverse.
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.blas import serial_blas
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.algebra.banded import SparseRows, dense

CHI_SQUARE_TOLERANCE = 0.05  # how far the objective may stay above its minimum, where one noisy row adds about 1
MAX_GRADIENT_STEPS = 25  # more would cost about as much as an exact solve


class Squares(NamedTuple):
    """A part of the objective: the weighted sum of the squares of `rows` times the coefficients, less `target`."""

    rows: SparseRows
    weight: Array
    target: Array

    @classmethod
    def penalty(cls, rows: SparseRows, weight: Array) -> "Squares":
        return cls(rows, weight, np.zeros(len(weight)))


@loop
def _add_gradient(
    column: Array, value: Array, weight: Array, target: Array, share: float, coef: Array, out: Array
) -> None:
    """Adds B' W (B coef - share * target) to `out`."""
    for i in range(len(weight)):
        if weight[i] > 0:
            residual = -share * target[i]
            for a in range(column.shape[1]):
                residual += value[i, a] * coef[column[i, a]]
            residual *= weight[i]
            for a in range(column.shape[1]):
                out[column[i, a]] += residual * value[i, a]


def _gradient(objective: list[Squares], coef: Array, share: float) -> Array:
    """Half the objective's gradient. With a `share` of 0 of the targets, it is the normal matrix times `coef`."""
    out = np.zeros(len(coef))
    for rows, weight, target in objective:
        _add_gradient(*rows, weight, target, share, coef, out)
    return out


def minimised(objective: list[Squares], start: Array, ridge: Array, inverse: Array) -> Array | None:
    """The coefficients that minimise the objective plus a `ridge` around `start`; None if they are slow to reach.

    `inverse` is that of a nearby problem's normal matrix, as a band of full reach.
    """
    from scipy.linalg.blas import dsymv  # late, since it is slow to import

    coef, residual = start, -_gradient(objective, start, 1.0)
    direction, last_gap = np.zeros(len(start)), 1.0
    with serial_blas():
        for _ in range(MAX_GRADIENT_STEPS):
            newton = dsymv(1.0, dense(inverse).T, residual, lower=True)
            gap = float(residual @ newton)  # what Newton's step would gain, were the inverse exact
            direction, last_gap = newton + gap / last_gap * direction, gap
            if gap < CHI_SQUARE_TOLERANCE:
                return np.asarray(coef + newton)
            curved = _gradient(objective, direction, 0.0) + ridge * direction
            length = gap / (direction @ curved)
            coef, residual = coef + length * direction, residual - length * curved
    return None
