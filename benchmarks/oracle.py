"""The yardstick of the accuracy benchmark: an ordinary smoother, to be given only the honest rows.

It is a cubic P-spline (Eilers and Marx) with a tensor product for each group of inputs that interact. Generalised
cross-validation picks the number of knots, their spacing and the penalty. It shares no code with steadfit.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product

import numpy as np
from scipy import linalg, sparse
from scipy.interpolate import BSpline, PchipInterpolator

from benchmarks.methods import Array

CELLS = {1: (10, 20, 40, 80, 160, 320), 2: (6, 12, 24), 3: (3, 6)}  # per input, by the inputs of the largest term
PENALTIES = np.logspace(-7, 5, 49)
CAUTION = 1.4  # what a degree of freedom costs: at 1, cross-validation now and then follows the noise


def _splines(seen: Array, x: Array, cells: int, by_rank: float) -> sparse.csr_array:
    """B-splines at x. Their knots are even in value for `by_rank` 0, and even in rank among `seen` for 1."""
    marks = np.unique(np.quantile(seen, np.linspace(0, 1, 21)))
    places = by_rank * np.linspace(0, 1, len(marks)) + (1 - by_rank) * (marks - marks[0]) / np.ptp(marks)
    u = PchipInterpolator(marks, places)(x.clip(marks[0], marks[-1])).clip(0, 1)
    return BSpline.design_matrix(cells * u, np.arange(-3.0, cells + 4), 3)


def _row_products(a: sparse.csr_array, b: sparse.csr_array) -> sparse.csr_array:
    """The Kronecker product of each pair of rows. All rows of a matrix hold equally many entries."""
    rows = a.shape[0]
    values = a.data.reshape(rows, -1, 1) * b.data.reshape(rows, 1, -1)
    columns = a.indices.reshape(rows, -1, 1) * b.shape[1] + b.indices.reshape(rows, 1, -1)
    starts = np.arange(rows + 1) * values[0].size
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (rows, a.shape[1] * b.shape[1]))


def _roughness(size: int, inputs: int) -> Array:
    """Squared second differences along each input."""
    steps, same = np.diff(np.eye(size), 2, axis=0), np.eye(size)
    factors: list[list[Array]] = [[steps.T @ steps if j == k else same for j in range(inputs)] for k in range(inputs)]
    return np.sum([reduce(np.kron, along) for along in factors], axis=0)


def _best_fit(design: sparse.csr_array, y: Array, roughness: Array) -> tuple[float, Array]:
    """The least cross-validation score over the penalties, and its coefficients."""
    gram = (design.T @ design).toarray()
    shares, modes = linalg.eigh(gram, gram + roughness + 1e-8 * np.eye(len(gram)))
    shares, moments = shares.clip(0, 1), modes.T @ (design.T @ y)
    damping = 1 / (shares + PENALTIES[:, None] * (1 - shares))
    coefficients = modes @ (damping * moments).T
    freedom = len(y) - CAUTION * (damping @ shares)
    scores = np.square(design @ coefficients - y[:, None]).sum(axis=0) / freedom.clip(1e-9) ** 2
    return scores.min(), coefficients[:, scores.argmin()]


def oracle(X: Array, y: Array, new_X: Array, terms: Sequence[tuple[int, ...]] | None = None) -> Array:
    """The fit at `new_X`."""
    terms = terms or [tuple(range(X.shape[1]))]
    both, fits = np.concatenate([X, new_X]), []
    sizes = CELLS[max(map(len, terms))][: None if len(terms) == 1 else 2]
    for cells, by_rank in product(sizes, (0.0, 0.95) if X.shape[1] == 1 else (0.0,)):
        parts = [reduce(_row_products, [_splines(X[:, j], both[:, j], cells, by_rank) for j in term]) for term in terms]
        design = sparse.hstack(parts, format="csr")
        roughness = linalg.block_diag(*(_roughness(cells + 3, len(term)) for term in terms))
        score, coefficients = _best_fit(design[: len(y)], y - y.mean(), roughness)
        fits.append((score, design[len(y) :] @ coefficients + y.mean()))
    return min(fits, key=lambda fit: fit[0])[1]
