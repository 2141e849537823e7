"""Cubic B-splines on uneven knots, and their tensor products."""

from dataclasses import dataclass, field
from functools import cache, cached_property, partial, reduce
from math import prod
from typing import Any

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.surface import Term
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.algebra.banded import SparseRows

FOUR = np.arange(4)


@loop
def _lay_knots(edges: Array, jumps: Array, periodic: bool, unit: Array, splines: Array, knots: Array) -> int:
    """Fills in the knot sequence. Returns how many jumps lie on inner edges, or -1 if the edges are not in order."""
    cells, met = len(edges) - 1, 0
    for c in range(cells + 1):
        unit[c] = (edges[c] - edges[0]) / (edges[cells] - edges[0])
    for c in range(cells):
        if not edges[c + 1] > edges[c]:
            return -1
        met += c > 0 and met < len(jumps) and jumps[met] == edges[c]
        first = c + 3 * met
        for j in range(4):
            splines[c, j] = (first + j) % cells if periodic else first + j
            knots[first + 4 + j] = unit[c + 1]  # the next cell keeps all four only if the curve jumps there
    knots[3] = 0.0
    for j in range(3):
        knots[j] = unit[cells - 3 + j] - 1 if periodic else 0.0
        knots[len(knots) - 3 + j] = unit[1 + j] + 1 if periodic else 1.0
    return met


@loop
def _shape_splines(knots: Array, splines: Array, pieces: Array, centres: Array, masses: Array) -> None:
    """Cox and de Boor's recurrence, on polynomials."""
    for cell in range(len(splines)):
        k = splines[cell, 0] + 3
        start, width = knots[k], knots[k + 1] - knots[k]
        pieces[cell, 0, 0] = 1.0
        for degree in range(1, 4):
            for j in range(degree - 1, -1, -1):
                left, per_span = knots[k + j + 1 - degree], 1 / (knots[k + j + 1] - knots[k + j + 1 - degree])
                lower = 0.0
                for p in range(4):
                    own = pieces[cell, j, p]
                    rising = ((start - left) * own + width * lower) * per_span
                    pieces[cell, j + 1, p] += rising
                    pieces[cell, j, p], lower = own - rising, own
    for s in range(len(centres)):
        centres[s], masses[s] = (knots[s + 1] + knots[s + 2] + knots[s + 3]) / 3, (knots[s + 4] - knots[s]) / 4


@dataclass(frozen=True, eq=False)
class Axis:
    """The splines of one input. They may jump at `jumps`, which are among the edges."""

    column: int
    edges: Array
    jumps: Array
    periodic: bool = False
    size: int = field(init=False)
    unit_edges: Array = field(init=False)  # on a scale from 0 to 1, as are the knots, centres and masses
    knots: Array = field(init=False)
    splines: Array = field(init=False)  # (cells, 4): those that are not zero in each cell
    pieces: Array = field(init=False)  # (cells, splines, powers of the place in the cell)
    centres: Array = field(init=False)  # the Greville abscissae
    masses: Array = field(init=False)  # each spline's integral
    degree = 3

    def __post_init__(self) -> None:
        if self.edges.ndim != 1 or len(self.edges) < (5 if self.periodic else 2) or self.column < 0:
            raise ValueError("an axis needs an input and enough edges")
        cells, jumps = len(self.edges) - 1, plain(self.jumps).ravel()
        size = cells if self.periodic else cells + 3 + 3 * len(jumps)
        unit, splines, knots = np.empty(cells + 1), np.empty((cells, 4), np.int64), np.empty(cells + 7 + 3 * len(jumps))
        met = _lay_knots(plain(self.edges), jumps, bool(self.periodic), unit, splines, knots)
        if met < 0 or not 1e-300 < self.edges[-1] - self.edges[0] < np.inf:
            raise ValueError("an axis's edges must be finite and increasing")
        if len(jumps) and (self.periodic or met < len(jumps)):
            raise ValueError("an axis can jump only at its inner edges")
        pieces, centres, masses = np.zeros((cells, 4, 4)), np.empty(size), np.empty(size)
        _shape_splines(knots, splines, pieces, centres, masses)
        vars(self).update(
            size=size, unit_edges=unit, knots=knots, splines=splines, pieces=pieces, centres=centres, masses=masses
        )


@dataclass(frozen=True, eq=False)
class Hats:
    """Linear splines of one input: cheaper than cubic ones where several are multiplied."""

    column: int
    edges: Array
    periodic: bool = False
    degree = 1

    def __post_init__(self) -> None:
        Axis(self.column, self.edges, self.edges[:0])  # checks them

    @cached_property
    def size(self) -> int:
        return len(self.edges) - self.periodic

    @cached_property
    def splines(self) -> Array:
        return (np.arange(len(self.edges) - 1)[:, None] + FOUR[:2]) % self.size

    @cached_property
    def pieces(self) -> Array:
        return np.tile([[1.0, -1, 0, 0], [0, 1, 0, 0]], (len(self.edges) - 1, 1, 1))


@dataclass(frozen=True, eq=False)
class Levels:
    """One coefficient for each level of a category, after one for all of them if there is a `base`."""

    column: int
    own: Array  # per code: its coefficient among the levels', or -1 if it has none
    base: bool
    periodic = False
    degree = 0

    def __post_init__(self) -> None:
        if (
            self.own.ndim != 1
            or self.own.dtype.kind != "i"
            or not 0 <= self.own.max() < len(self.own)
            or self.column < 0
        ):
            raise ValueError("a category needs an input, and a coefficient for some of its levels")

    @cached_property
    def _firsts(self) -> Array:
        """Each cell's first code. In an interaction, adjacent levels that have no coefficient share a cell."""
        return np.flatnonzero(np.append(True, (self.own[1:] != self.own[:-1]) | self.base))

    @cached_property
    def edges(self) -> Array:
        return np.append(self._firsts, len(self.own)) - 0.5

    @cached_property
    def size(self) -> int:
        return int(self.own.max()) + 1 + self.base

    @cached_property
    def splines(self) -> Array:
        own = np.maximum(self.own, 0)[self._firsts, None].astype(np.int64)
        return np.column_stack([0 * own, own + 1]) if self.base else own

    @cached_property
    def pieces(self) -> Array:
        pieces = np.zeros((*self.splines.shape, 4))
        pieces[:, 0, 0], pieces[:, -1, 0] = 1, self.own[self._firsts] >= 0
        return pieces


@dataclass(frozen=True, eq=False)
class Tensor:
    """The products of the splines of one to three inputs."""

    axes: tuple[Any, ...]  # each an Axis, Hats or Levels
    inputs: tuple[int, ...] = field(init=False)
    shape: tuple[int, ...] = field(init=False)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        shape = tuple([axis.size for axis in self.axes])
        vars(self).update(inputs=tuple([axis.column for axis in self.axes]), shape=shape, size=prod(shape))

    @cached_property
    def offsets(self) -> tuple[Array, ...]:
        """Per axis, what each spline adds to a coefficient's position.

        The longest axis runs slowest and a periodic one is folded in two, which keeps the matrices' band narrow.
        """
        offsets, stride = {}, 1
        for a in sorted(range(len(self.axes)), key=self.shape.__getitem__):
            order = np.arange(self.shape[a])
            if self.axes[a].periodic:
                order = np.minimum(2 * order, 2 * (self.shape[a] - order) - 1)
            offsets[a], stride = order * stride, stride * self.shape[a]
        return tuple(offsets[a] for a in range(len(self.axes)))

    @cached_property
    def positions(self) -> Array:
        """Each coefficient's position, on the grid of splines."""
        return reduce(np.add.outer, self.offsets)

    @cached_property
    def reach(self) -> int:
        if len(self.axes) == 1 and self.axes[0].degree == 3 and not self.axes[0].periodic:
            return 3
        return sum(int(np.ptp(o[axis.splines], axis=1).max()) for o, axis in zip(self.offsets, self.axes, strict=True))

    def term(self, coef: Array) -> Term:
        """The same function as a polynomial in each cell."""
        grid, count, sizes = coef[self.positions], len(self.axes), [axis.degree + 1 for axis in self.axes]
        for axis in self.axes:  # each turn takes the first dimension and appends (cell, power)
            local = grid.reshape(axis.size, -1).take(axis.splines, axis=0).swapaxes(1, 2)
            grid = (local @ axis.pieces[..., : axis.degree + 1]).swapaxes(0, 1).reshape(*grid.shape[1:], len(local), -1)
        grid = grid.transpose(*range(0, 2 * count, 2), *range(1, 2 * count, 2)).reshape(-1, prod(sizes))
        return Term(self.inputs, tuple(axis.edges for axis in self.axes), _powers(*sizes), np.ascontiguousarray(grid))


@cache
def _powers(*sizes: int) -> Array:
    return np.indices(sizes).reshape(len(sizes), -1).T.copy()


def interpolated(grid: Array, old: Tensor, new: Tensor) -> Array:
    """From a value for each cubic spline of the `old` tensor to one for each of the `new`, both on their grids."""
    for a, (before, after) in enumerate(zip(old.axes, new.axes, strict=True)):
        move = partial(np.interp, after.centres, before.centres)
        grid = np.asarray(move(grid) if grid.ndim == 1 else np.apply_along_axis(move, a, grid))
    return grid


def in_order(column: Array, value: Array) -> SparseRows:
    order = np.argsort(column, axis=1)
    return SparseRows(np.take_along_axis(column, order, 1), np.take_along_axis(value, order, 1))
