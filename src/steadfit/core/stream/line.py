"""A fit of one input as a table, so that short loops can place rows in it and add them up.

The table's cells are so fine that in each one the fit is a cubic, the noise scale a line, and the mixture's shares
constant. Its columns: the fit (0-3), the scale (4-5) and one over the width (6).
"""

from math import comb

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.jit import vector_kernel
from steadfit.core.robust.rule import Rule
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.smoother import Sums
from steadfit.core.spline.tensor import FOUR
from steadfit.core.surface import Surface

U = np.uint64
BUCKETS = 8192  # so many more than cells that most rows need no search
BINOMIALS = np.array([[comb(p, q) for q in range(4)] for p in range(4)])
MOMENTS = 11  # per cell: the weights times the powers 0 to 6 of the place, and the residuals times 0 to 3


@vector_kernel
def _look_up(x: Array, edges: Array, first: Array, table: Array, limits: Array, cell: Array, found: Array) -> None:
    """Each row's cell, place in it, fit and scale. `first` holds the first cell of each even bucket."""
    start, end, low, high, floor = edges[0], edges[-1], limits[0], limits[1], limits[2]
    density = (len(first) - 1) / (end - start)
    for i in range(len(x)):
        value = x[i] if x[i] > start else start
        found[0, i] = value = value if value < end else end
        cell[i] = np.int32((value - start) * density)
    for i in range(len(x)):
        c = U(first[cell[i]])
        c += U(edges[c + U(1)] < found[0, i])
        while edges[c + U(1)] < found[0, i]:
            c += U(1)
        cell[i] = c
    for i in range(len(x)):
        c = U(cell[i])
        t = (found[0, i] - edges[c]) * table[c, 6]
        fit = table[c, 0] + t * (table[c, 1] + t * (table[c, 2] + t * table[c, 3]))
        found[0, i], found[1, i], found[2, i] = t, min(max(fit, low), high), max(table[c, 4] + t * table[c, 5], floor)


@vector_kernel
def _add_moments(cell: Array, place: Array, weight: Array, y: Array, moments: Array) -> None:
    for i in range(len(cell)):
        c, t, mass = U(cell[i]), place[i], weight[i]
        pull, square, cube = mass * y[i], t * t, t * t * t
        moments[c, 0] += mass
        moments[c, 1] += mass * t
        moments[c, 2] += mass * square
        moments[c, 3] += mass * cube
        moments[c, 4] += mass * cube * t
        moments[c, 5] += mass * cube * square
        moments[c, 6] += mass * cube * cube
        moments[c, 7] += pull
        moments[c, 8] += pull * t
        moments[c, 9] += pull * square
        moments[c, 10] += pull * cube


def suits(surface: Surface) -> bool:
    plain_curve = len(surface.low) == 1 and len(surface.terms) == 1 and not surface.linear and not len(surface.derived)
    return plain_curve and len(surface.terms[0].powers) == 4


class Line:
    def __init__(self, surface: Surface, rule: Rule, more_edges: list[Array]) -> None:
        (term,), labels, noise = surface.terms, rule.labels, rule.noise
        low, high = term.edges[0][[0, -1]]
        edges = np.concatenate(
            [*term.edges, *(factor.nodes for factor in noise.factors), *rule.grid.edges, *more_edges]
        )
        self.edges = np.unique(np.clip(edges, low, high))
        after = ((self.edges[1:-1] - low) * (BUCKETS / (high - low)) + 1.001).astype(np.int64)
        self.first = np.cumsum(np.bincount(after, minlength=BUCKETS + 2)[: BUCKETS + 1], dtype=np.uint32)
        self.tops = self.edges[1:, None]  # a point of each cell
        self.table = np.zeros((len(self.tops), 7))
        cell, shift = self._within(term.edges[0])
        self.table[:, :4] = (term.coef[cell, None] @ shift)[:, 0] / labels.unit
        scales = noise.level * np.ones(len(self.edges))
        for factor in noise.factors:
            scales *= np.interp(self.edges, factor.nodes, factor.scales)
        self.table[:, 4], self.table[:, 5], self.table[:, 6] = scales[:-1], np.diff(scales), 1 / np.diff(self.edges)
        self.limits = np.append(labels.scaled(np.array(surface.bounds)), noise.floor)

    def _within(self, coarse: Array) -> tuple[Array, Array]:
        """Each cell's coarse cell, and the matrix that rewrites a cubic from the one to the other."""
        cell = np.searchsorted(coarse, self.edges[1:]) - 1
        width = np.diff(coarse)[cell]
        start, length = (self.edges[:-1] - coarse[cell]) / width, np.diff(self.edges) / width
        starts, lengths = np.vander(start, 4, True), np.vander(length, 4, True)
        return cell, BINOMIALS * starts[:, np.abs(FOUR[:, None] - FOUR)] * lengths[:, None]

    def look_up(self, X: Array) -> tuple[Array, Array]:
        """Each row's cell; and (3, rows): its place in that cell, the fit and the noise scale."""
        cell, found = np.empty(len(X), np.int64), np.empty((3, len(X)))
        _look_up(plain(X[:, 0]), self.edges, self.first, self.table, self.limits, cell, found)
        return cell, found

    def add(self, cell: Array, place: Array, weight: Array, y: Array, moments: Array) -> None:
        _add_moments(cell, place, weight, y, moments)

    def sums(self, moments: Array, basis: Basis, base: Array) -> Sums:
        """The basis's edges must be among the table's."""
        (axis,), (offsets,) = basis.tensors[0].axes, basis.tensors[0].offsets
        cell, shift = self._within(axis.edges)
        pieces, columns = axis.pieces[cell] @ shift, offsets[axis.splines[cell]]
        sums, left, right = Sums.zero(basis), columns[:, :, None], columns[:, None, :]
        squares = moments[:, FOUR[:, None] + FOUR]
        products = pieces @ squares @ pieces.swapaxes(1, 2)
        pulls = moments[:, 7:, None] - squares @ (base[columns][:, None] @ pieces).swapaxes(1, 2)
        entries = np.minimum(left, right) * sums.gram.shape[1] + np.abs(right - left)
        sums.gram.flat[:] = np.bincount(entries.ravel(), (products * (left <= right)).ravel(), sums.gram.size)
        for k, powers in enumerate((pulls, moments[:, :4, None])):
            sums.moments[:, k] = np.bincount(columns.ravel(), (pieces @ powers).ravel(), len(sums.gram))
        return sums
