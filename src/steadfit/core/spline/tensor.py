"""Cubic B-splines on uneven knots, and their tensor products."""

from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import kernel
from steadfit.core.spline.banded import SparseRows
from steadfit.core.surface import Term

FOUR = np.arange(4)


@kernel
def _pieces(knots: Array, first: Array, out: Array) -> None:
    """Cox and de Boor's recurrence on polynomials: out[cell, spline, power of the place in the cell]."""
    for cell in range(len(first)):
        k = first[cell] + 3
        start, width = knots[k], knots[k + 1] - knots[k]
        out[cell, 0, 0] = 1.0
        for degree in range(1, 4):
            for j in range(degree - 1, -1, -1):
                left, right = knots[k + j + 1 - degree], knots[k + j + 1]
                at_start, rise = (start - left) / (right - left), width / (right - left)
                for p in range(degree, -1, -1):
                    rising = at_start * out[cell, j, p] + (rise * out[cell, j, p - 1] if p else 0.0)
                    out[cell, j + 1, p] += rising
                    out[cell, j, p] -= rising


@dataclass(frozen=True, eq=False)
class Axis:
    """The splines of one input. They may jump at `jumps`, which are among the edges."""

    column: int
    edges: Array
    jumps: Array
    periodic: bool = False
    degree = 3

    def __post_init__(self) -> None:
        if self.edges.ndim != 1 or len(self.edges) < (5 if self.periodic else 2) or self.column < 0:
            raise ValueError("an axis needs an input and enough edges")
        if not ((self.edges[1:] > self.edges[:-1]).all() and 1e-300 < self.edges[-1] - self.edges[0] < np.inf):
            raise ValueError("an axis's edges must be finite and increasing")
        if len(self.jumps) and (self.periodic or not np.isin(self.jumps, self.edges[1:-1]).all()):
            raise ValueError("an axis can jump only at its inner edges")

    @cached_property
    def first(self) -> Array:
        """Each cell's first spline."""
        return np.arange(len(self.edges) - 1) + 3 * np.searchsorted(self.jumps, self.edges[:-1], "right")

    @cached_property
    def size(self) -> int:
        return len(self.first) if self.periodic else int(self.first[-1]) + 4

    @cached_property
    def unit_edges(self) -> Array:
        return (self.edges - self.edges[0]) / (self.edges[-1] - self.edges[0])

    @cached_property
    def knots(self) -> Array:
        edges = self.unit_edges
        if self.periodic:
            return np.concatenate([edges[-4:-1] - 1, edges, edges[1:4] + 1])
        repeats = np.concatenate([[4], self.first[1:] - self.first[:-1], [4]])
        return np.repeat(edges, repeats)

    @cached_property
    def splines(self) -> Array:
        """(cells, 4): the splines that are not zero in each cell."""
        return (self.first[:, None] + FOUR) % self.size

    @cached_property
    def pieces(self) -> Array:
        out = np.zeros((len(self.first), 4, 4))
        _pieces(self.knots, self.first, out)
        return out

    @cached_property
    def centres(self) -> Array:
        """Where each spline sits, on a scale from 0 to 1. As coefficients they give a straight line."""
        return ((self.knots[1:-3] + self.knots[2:-2] + self.knots[3:-1]) / 3)[: self.size]

    @cached_property
    def masses(self) -> Array:
        return ((self.knots[4:] - self.knots[:-4]) / 4)[: self.size]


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
    def edges(self) -> Array:
        return np.arange(len(self.own) + 1) - 0.5

    @cached_property
    def size(self) -> int:
        return int(self.own.max()) + 1 + self.base

    @cached_property
    def splines(self) -> Array:
        own = np.maximum(self.own, 0)[:, None].astype(np.int64)
        return np.column_stack([0 * own, own + 1]) if self.base else own

    @cached_property
    def pieces(self) -> Array:
        pieces = np.zeros((*self.splines.shape, 4))
        pieces[:, 0, 0], pieces[:, -1, 0] = 1, self.own >= 0
        return pieces


@dataclass(frozen=True, eq=False)
class Tensor:
    """The products of the splines of one to three inputs."""

    axes: tuple[Any, ...]  # each an Axis, Hats or Levels

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        return tuple(axis.column for axis in self.axes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @cached_property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def offsets(self) -> tuple[Array, ...]:
        """Per axis, what each spline adds to a coefficient's position.

        The longest axis runs slowest and a periodic one is folded in two, which keeps the matrices' band narrow.
        """
        offsets, stride = {}, 1
        for a in sorted(range(len(self.axes)), key=lambda a: self.shape[a]):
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
            grid = np.einsum("cj...,cjp->...cp", grid[axis.splines], axis.pieces[..., : axis.degree + 1])
        grid = grid.transpose(*range(0, 2 * count, 2), *range(1, 2 * count, 2)).reshape(-1, prod(sizes))
        powers = np.indices(sizes).reshape(count, -1).T.copy()
        return Term(self.inputs, tuple(axis.edges for axis in self.axes), powers, np.ascontiguousarray(grid))


def in_order(column: Array, value: Array) -> SparseRows:
    order = np.argsort(column, axis=1)
    return SparseRows(np.take_along_axis(column, order, 1), np.take_along_axis(value, order, 1))
