"""The places in which two explanations differ, and the straight way through each."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.grid import Grid, informative_inputs, patches
from steadfit.core.robust.cells import pair_sums, window_sums
from steadfit.core.robust.sample import ROWS_PER_PLACE, Sample
from steadfit.core.robust.state import State


class Dispute(NamedTuple):
    """Where two explanations differ."""

    grid: Grid
    cell: Array  # per row
    place: Array  # per row: the number of its connected patch of disputed cells, or 0
    places: int


def dispute(sample: Sample, state: State, differs: Array) -> Dispute:
    grid, cell = state.grid, state.cell
    if len(sample.rulers) > 3:
        grid, cell = sample.grid_along(informative_inputs(sample.X, differs, sample.rulers, list(grid.inputs)))
    counts = pair_sums(cell, grid.size, differs, sample.ones)
    number, places = patches(grid, window_sums(1.0 * (counts[:, 0] > 0.1 * counts[:, 1]), grid.shape, 1) > 0)
    return Dispute(grid, cell, number.take(cell), places)


def rows_around(sample: Sample, where: Dispute, patch: Array) -> Array:
    if sample.only_input is None:
        return (window_sums(np.bincount(where.cell, patch, where.grid.size), where.grid.shape, 1) > 0)[
            where.cell
        ] & ~patch
    (first, last), around = np.flatnonzero(patch)[[0, -1]], np.zeros(len(patch), np.bool_)
    around[max(first - ROWS_PER_PLACE, 0) : first] = around[last + 1 : last + 1 + ROWS_PER_PLACE] = True
    return around


def straight_way(sample: Sample, where: Dispute, patch: Array, fitted: Array) -> tuple[Array, Array]:
    """The line or plane through a curve around a patch of cells, and the rows around it, if they enclose it."""
    around = rows_around(sample, where, patch)
    unit_X = sample.unit_X[:, [[*sample.rulers].index(j) for j in where.grid.inputs]]
    if around.sum() <= unit_X.shape[1] + 1:
        return fitted, around & False
    flat = np.column_stack([np.ones(len(patch)), unit_X - unit_X[around].mean(axis=0)])
    enclosed = (flat[patch, 1:].mean(axis=0) ** 2).sum() < (flat[around, 1:] ** 2).sum(axis=1).mean()
    return flat @ np.linalg.lstsq(flat[around], fitted[around])[0], around & enclosed
