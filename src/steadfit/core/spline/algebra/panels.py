"""Solves and inverts a dense matrix by blocked Cholesky: a panel of rows at a time, with BLAS products.

In a sum of terms, the largest tensor's block is a band, and the other terms are a border around it. Using that band
saves time: without it a fit to a million rows of three inputs takes 35% longer. Panels can also share two or more cores
without changing the rounding. With LAPACK alone, fits to tables of 1,000 to 17,000 rows take up to 40% longer.

A symmetric matrix is given by its upper triangle.
"""

from math import log2
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.blas import lapack, serial_blas
from steadfit.core.runtime.threads import ordered_map

# a band panel's least rows, and their share of the reach: larger ones take more products and fewer calls
PANEL = (40, 0.25)
DENSE_PANEL = 96  # the rows of a panel where there is no band
LAPACK_SIZE = 200  # rows of a dense matrix up to which LAPACK alone is faster than panels
SHARED = 4e6  # multiplications: a smaller product is not worth handing to a thread
MOST_PARTS = 4  # into which a product is cut for threads: each part reads all of the left factor


class Core(NamedTuple):
    """The banded block of a matrix: rows `start` to `stop`, whose entries lie within `reach` of the diagonal."""

    start: int = 0
    stop: int = 0
    reach: int = 0


def _cholesky(upper: Array) -> Array:
    """The lower Cholesky factor. LAPACK stores by columns, so it takes our upper triangle as a lower one."""
    factor, failed = lapack().dpotrf(upper.T, lower=True)
    if failed:
        raise np.linalg.LinAlgError("rounding has left the matrix indefinite")
    return np.asarray(factor)


def _root(block: Array) -> Array:
    """The inverse of the lower Cholesky factor."""
    return np.asarray(lapack().dtrtri(_cholesky(block), lower=True, overwrite_c=True)[0])


def _product(left: Array, right: Array, out: Array) -> Array:
    """`left @ right`. A large one is cut into parts that do not depend on the number of threads."""
    width = right.shape[1]
    parts = min(2 ** int(log2(1 + left.size * width / SHARED)), MOST_PARTS)
    cuts = [slice(k * width // parts, (k + 1) * width // parts) for k in range(parts)]
    list(ordered_map(lambda cut: np.matmul(left, right[:, cut], out=out[:, cut]), cuts, None if parts > 1 else 1))
    return out


def _invert(matrix: Array, right: Array, inverse: Array) -> Array:
    """Returns the solution. `inverse` holds the Cholesky factor until it is overwritten, last panel first."""
    if 0 < len(matrix) <= LAPACK_SIZE:
        factor = _cholesky(matrix)
        inverse[:] = lapack().dpotri(factor, lower=True)[0].T
        return np.asarray(lapack().dpotrs(factor, right, lower=True)[0])
    size, x, panels, work = len(matrix), right.copy(), [], np.empty((DENSE_PANEL, len(matrix)))
    for start in range(0, size, DENSE_PANEL):
        count = min(DENSE_PANEL, size - start)
        own, rest, front = slice(start, start + count), slice(start + count, None), work[:count, start:]
        np.subtract(matrix[own, start:], _product(inverse[:start, own].T, inverse[:start, start:], front), out=front)
        root = _root(front[:, :count])
        x[own] = root @ x[own]
        x[rest] -= x[own] @ _product(root, front[:, count:], inverse[own, rest])
        panels.append((own, rest, root))
    for own, rest, root in reversed(panels):
        across = inverse[own, rest]
        x[own] = (x[own] - across @ x[rest]) @ root
        pull = _product(-root.T, across, work[: len(root), rest])
        inverse[rest, own] = _product(pull, inverse[rest, rest], across).T
        inverse[own, own] = root.T @ root + pull @ across.T
    for own, rest, _ in panels:
        inverse[own, own], inverse[rest, own] = np.triu(inverse[own, own]), 0
    return x


def _eliminate(band: Array, reach: int, border: Array) -> list[tuple[slice, slice, Array, Array]]:
    """Cholesky's L L' of a band, by panels; `border` becomes the solution of L x = border.

    Returns each panel's rows, the later ones that it touches, and its two blocks of L', the first inverted.
    """
    size, height, panels, carried = len(band), max(PANEL[0], int(PANEL[1] * reach)), [], np.zeros((0, 0))
    for start in range(0, size, height):
        count, end = min(height, size - start), min(start + height + reach, size)
        own, rest, front = slice(start, start + count), slice(start + count, end), band[start:end, start:end].copy()
        front[: len(carried), : len(carried)] = carried
        root = _root(front[:count, :count])
        across, border[own] = root @ front[:count, count:], root @ border[own]
        carried = front[count:, count:] - across.T @ across
        border[rest] -= across.T @ border[own]
        panels.append((own, rest, root, across))
    return panels


def _solve_bordered(matrix: Array, right: Array, core: Core, inverse: Array) -> Array:
    start, stop, reach = core
    inner, outer = slice(start, stop), np.concatenate([np.arange(start), np.arange(stop, len(matrix))])
    border = np.concatenate([matrix[:start, inner].T, matrix[inner, stop:], right[inner, None]], axis=1)
    panels, solution = _eliminate(matrix[inner, inner], reach, border), np.zeros(len(right))
    corner = np.ix_(outer, outer)
    left, outside = border.T @ border, np.empty((len(outer), len(outer)))
    solution[outer] = _invert(matrix[corner] - left[:-1, :-1], right[outer] - left[-1, :-1], outside)
    inverse[corner], outside = outside, outside + np.triu(outside, 1).T
    within, x, pulled = inverse[inner, inner], border[:, -1] - border[:, :-1] @ solution[outer], border[:, :-1]
    beside = -pulled @ outside
    for own, rest, root, across in reversed(panels):  # Takahashi's recurrence
        later = slice(own.stop, None)
        x[own] = (x[own] - across @ x[rest]) @ root
        beside[own] = root.T @ (beside[own] - across @ beside[rest])
        pull, push = -root.T @ across, -root.T @ pulled[own]
        np.matmul(pull, within[rest, later], out=within[own, later])
        within[own, later] += push @ beside[later].T
        within[rest, own] = within[own, rest].T
        within[own, own] = root.T @ root + pull @ within[rest, own] + push @ beside[own].T
    for own, rest, _, _ in panels:
        within[own, own], within[rest, own] = np.triu(within[own, own]), 0
    inverse[:start, inner], inverse[inner, stop:], solution[inner] = beside[:, :start].T, beside[:, start:], x
    return solution


def solve_dense(matrix: Array, right: Array, core: Core, inverse: Array) -> Array:
    """Returns the solution, and writes the inverse into zeros. Raises `LinAlgError` if there is none."""
    with serial_blas():
        return _solve_bordered(matrix, right, core, inverse) if core.stop else _invert(matrix, right, inverse)
