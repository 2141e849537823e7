"""An even grid of nodes over a box, and the surface that interpolates values on it."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.surface import Surface, Term


@dataclass(frozen=True, eq=False)
class NodeGrid:
    """Zhao and Wan (2)-(3). An input without width has one node."""

    low: Array
    high: Array
    sizes: tuple[int, ...]  # nodes per input

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(j for j, size in enumerate(self.sizes) if size > 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[j] for j in self.axes) or (1,)

    @property
    def edges(self) -> tuple[Array, ...]:
        return tuple(np.linspace(self.low[j], self.high[j], self.sizes[j]) for j in self.axes)

    def steps(self, lipschitz: Array) -> Array:
        """The largest difference between neighbours along each axis of `shape`."""
        return np.array([lipschitz[j] * (self.high[j] - self.low[j]) / (self.sizes[j] - 1) for j in self.axes] or [0.0])

    def nodes(self, numbers: Array | None = None) -> Array:
        """The inputs at the nodes with these numbers, or at all, counted in C order."""
        numbers = np.arange(np.prod(self.shape)) if numbers is None else numbers
        nodes = np.tile(self.low, (len(numbers), 1))
        for j, edges, place in zip(self.axes, self.edges, np.unravel_index(numbers, self.shape), strict=False):
            nodes[:, j] = edges[place]
        return nodes

    def surface(self, values: Array) -> Surface:
        """Multilinear between the nodes, so each value is a weighted mean of those around it; held beyond the box."""
        if not self.axes:
            return Surface(float(values[0]), (), self.low, self.high)
        coef = [values.reshape(self.shape)]
        for axis in range(len(self.axes)):
            coef = [part for c in coef for part in (np.delete(c, -1, axis), np.diff(c, axis=axis))]
        powers = np.array(list(product((0, 1), repeat=len(self.axes))))
        term = Term(self.axes, self.edges, powers, np.stack([c.ravel() for c in coef], axis=1))
        return Surface(0.0, (term,), self.low, self.high)
