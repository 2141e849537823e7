"""The values of polynomials that differ from cell to cell."""

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import formula, kernel, loop, uint

CUBIC_POWERS = {axes: np.indices((4,) * axes, np.int64).reshape(axes, -1).T.tobytes() for axes in (1, 2, 3)}


@formula
def cubic(coef: Array, cell: np.uint64, first: int, t: float) -> float:
    """Its four coefficients are in a cell's row, from column `first` on."""
    return coef[cell, first] + t * (coef[cell, first + 1] + t * (coef[cell, first + 2] + t * coef[cell, first + 3]))


@formula
def _bicubic(coef: Array, cell: np.uint64, first: int, s: float, t: float) -> float:
    total = 0.0
    for power in range(3, -1, -1):
        total = s * total + cubic(coef, cell, first + 4 * power, t)
    return total


@loop
def _cubics(coef: Array, cell: Array, place: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = cubic(coef, uint(cell[i]), 0, place[0, i])


@loop
def _products_of_cubics(coef: Array, cell: Array, place: Array, out: Array) -> None:
    """Of two axes, or three."""
    for i in range(len(out)):
        if len(place) == 2:
            out[i] = _bicubic(coef, uint(cell[i]), 0, place[0, i], place[1, i])
        else:
            total = 0.0
            for power in range(3, -1, -1):
                total = place[0, i] * total + _bicubic(coef, uint(cell[i]), 16 * power, place[1, i], place[2, i])
            out[i] = total


@kernel
def _add_polynomials(coef: Array, powers: Array, cell: Array, place: Array, out: Array) -> None:
    """Works on a block of rows at a time, so that the innermost loops run over rows and vectorise."""
    block, top = 256, 0
    for m in range(len(powers)):
        for axis in range(len(place)):
            top = max(top, powers[m, axis])
    raised, product = np.empty((len(place), top + 1, block)), np.empty(block)
    for start in range(0, len(cell), block):
        cells, total = cell[start : start + block], out[start : start + block]
        for axis in range(len(place)):
            t = place[axis, start : start + block]
            for p in range(1, top + 1):
                for i in range(len(t)):
                    raised[axis, p, i] = t[i] if p == 1 else t[i] * raised[axis, p - 1, i]
        for m in range(len(powers)):
            for i in range(len(cells)):
                product[i] = coef[np.uint64(cells[i]), m]
            for axis in range(len(place)):
                if powers[m, axis]:
                    factor = raised[axis, powers[m, axis]]
                    for i in range(len(cells)):
                        product[i] *= factor[i]
            for i in range(len(cells)):
                total[i] += product[i]


def polynomial_values(coef: Array, powers: Array, cell: Array, place: Array) -> Array:
    """For each row i, the sum over m of coef[cell[i], m] * prod(place[:, i] ** powers[m])."""
    out, powers = np.empty(len(cell)), np.array(powers, np.int64, order="C")
    if powers.tobytes() == CUBIC_POWERS.get(len(place)):
        (_cubics if len(place) == 1 else _products_of_cubics)(plain(coef), cell, place, out)
    else:
        out.fill(0)
        _add_polynomials(plain(coef), powers, cell, place, out)
    return out
