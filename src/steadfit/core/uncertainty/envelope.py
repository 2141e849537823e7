"""What `monotone` does to a band: a rising curve lies below all later upper ends, and above all earlier lower ends."""

from collections.abc import Callable

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.surface import Surface

NODES_PER_CELL = 4  # at which the band of a single input is looked at
MOST_ENVELOPE_NODES = 12  # the same in all, along one of several inputs: the time for each row grows with them


def monotone_inputs(surface: Surface) -> dict[int, int]:
    """The sign of each input along which the surface is monotone. It is not if a season follows that input."""
    seasonal = surface.derived[surface.derived[:, 2] > 0, 0]
    signs = () if surface.monotone is None else surface.monotone.tolist()
    return {j: int(sign) for j, sign in enumerate(signs) if sign and j not in seasonal}


def monotone_along(grid: Array, axis: int, sign: int) -> Array:
    """Halfway between the least monotone array above `grid` and the greatest below it."""
    least = np.flip(np.minimum.accumulate(np.flip(sign * grid, axis), axis), axis)
    return np.asarray(sign * (np.maximum.accumulate(sign * grid, axis) + least) / 2)


def nodes_along(surface: Surface, column: int, per_cell: int) -> Array:
    """The ends of an input's range, and so many even steps through each cell of the terms that use it."""
    ends = np.array([surface.low[column], surface.high[column]])
    along = [term.edges[term.inputs.index(column)] for term in surface.terms if column in term.inputs]
    edges = np.unique(np.clip(np.concatenate([ends, *along]), *ends))
    return np.interp(np.arange(per_cell * (len(edges) - 1) + 1) / per_cell, np.arange(len(edges)), edges)


def tightened(band: Callable[[Array], Array], surface: Surface, X: Array) -> Array:
    """`band(X)`, which is (rows, 2), within what its values at other places along each monotone input allow."""
    ends, alone = band(X), X.shape[1] == 1
    for column, sign in monotone_inputs(surface).items():
        nodes = nodes_along(surface, column, NODES_PER_CELL if alone else 1)
        if not alone and len(nodes) > MOST_ENVELOPE_NODES:
            nodes = nodes[np.linspace(0, len(nodes) - 1, MOST_ENVELOPE_NODES).round().astype(np.intp)]
        nodes = nodes[::sign]  # so that the curve rises along them
        if alone:
            at_nodes = band(nodes[:, None])[:, None]
        else:
            at_nodes = np.array([band(np.where(np.arange(X.shape[1]) == column, node, X)) for node in nodes])
        endless = np.full((1, at_nodes.shape[1]), np.inf)
        lows = np.vstack([-endless, np.maximum.accumulate(at_nodes[..., 0]), endless])
        highs = np.vstack([-endless, np.minimum.accumulate(at_nodes[::-1, :, 1])[::-1], endless])
        known = np.flatnonzero(~np.isnan(X[:, column]))
        before, own = np.searchsorted(sign * nodes, sign * X[known, column]), 0 if alone else known
        for side, limits in enumerate((lows, highs)):
            ends[known, side] = np.clip(ends[known, side], limits[before, own], limits[before + 1, own])
    return ends
