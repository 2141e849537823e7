"""The scale of the honest noise: a level times factors, each piecewise linear in one input or in the fit."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.surface import are_edges, locate_along
from steadfit.core.runtime.jit import loop, uint

FITTED = -1  # stands for the fitted value where a factor names its input


@loop
def _between(scales: Array, cell: Array, place: Array, out: Array) -> None:
    for i in range(len(out)):
        c = uint(cell[i])
        out[i] = scales[c] + place[i] * (scales[c + uint(1)] - scales[c])


@dataclass(frozen=True, eq=False)
class Factor:
    column: int  # an input, or FITTED
    nodes: Array
    scales: Array

    def __post_init__(self) -> None:
        nodes = self.nodes
        if nodes.ndim != 1 or len(nodes) < 2 or self.scales.shape != nodes.shape or self.column < FITTED:
            raise ValueError("a factor of the noise needs a scale at each of its nodes")
        if not are_edges(nodes):
            raise ValueError("a factor's nodes must be finite and increasing")

    def between(self, cell: Array, place: Array) -> Array:
        """The factor at rows that `locate_nodes` has placed among its nodes."""
        out = np.empty(len(cell))
        _between(plain(self.scales), cell, place, out)
        return out


def locate_nodes(X: Array, fitted: Array, column: int, nodes: Array) -> tuple[Array, Array]:
    if column == FITTED:
        X, column = fitted[:, None], 0
    cell, place = np.empty(len(X), np.int64), np.empty(len(X))
    locate_along(X, column, nodes, cell, place)
    return cell, place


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
