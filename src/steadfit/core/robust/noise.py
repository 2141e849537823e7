"""How large the honest noise is from place to place: a product of factors, each a table along one quantity."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.surface import locate

FITTED = -1  # stands for the fitted value where a factor names its input


@dataclass(frozen=True, eq=False)
class Factor:
    column: int  # an input, or FITTED
    nodes: Array
    scales: Array

    def __post_init__(self) -> None:
        nodes = self.nodes
        if nodes.ndim != 1 or len(nodes) < 2 or self.scales.shape != nodes.shape or self.column < FITTED:
            raise ValueError("a factor of the noise needs a scale at each of its nodes")
        if not ((nodes[1:] > nodes[:-1]).all() and 1e-300 < nodes[-1] - nodes[0] < np.inf):
            raise ValueError("a factor's nodes must be finite and increasing")

    def between(self, cell: Array, place: Array) -> Array:
        return self.scales.take(cell) + place * (self.scales[1:] - self.scales[:-1]).take(cell)


def locate_nodes(X: Array, fitted: Array, column: int, nodes: Array) -> tuple[Array, Array]:
    cell, place = locate(fitted[:, None], (0,), (nodes,)) if column == FITTED else locate(X, (column,), (nodes,))
    return cell[0], place[0]


@dataclass(frozen=True, eq=False)
class Noise:
    level: float
    factors: tuple[Factor, ...]
    floor: float

    def scale(self, X: Array, fitted: Array) -> Array:
        scale = np.full(len(fitted), self.level)
        for factor in self.factors:
            scale *= factor.between(*locate_nodes(X, fitted, factor.column, factor.nodes))
        return np.maximum(scale, self.floor, out=scale)
