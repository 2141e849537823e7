"""The regions in which two states trust different rows, and the straight path through each."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.grid import Grid, informative_inputs, patches
from steadfit.core.robust.cells import pair_sums, window_sums
from steadfit.core.robust.sample import ROWS_PER_SHARE_CELL, Sample
from steadfit.core.robust.state import State


class Dispute(NamedTuple):
    """Connected regions of a grid, numbered from 1."""

    grid: Grid
    cell: Array  # per row
    region: Array  # per row: the number of its region, or 0 if it is in none
    regions: int


def dispute(sample: Sample, state: State, marked: Array) -> Dispute:
    """The regions made of the cells in which over a tenth of the rows are `marked`, and of their neighbours."""
    grid, cell = state.grid, state.cell
    if len(sample.rulers) > 3:
        grid, cell = sample.grid_along(informative_inputs(sample.X, marked, sample.rulers, list(grid.inputs)))
    counts = pair_sums(cell, grid.size, marked, sample.ones)
    number, regions = patches(grid, window_sums(1.0 * (counts[:, 0] > 0.1 * counts[:, 1]), grid.shape, 1) > 0)
    return Dispute(grid, cell, number.take(cell), regions)


def rows_around(sample: Sample, where: Dispute, inside: Array) -> Array:
    """Marks the rows within about one cell of a region, given those `inside` it."""
    if sample.only_input is None:
        near = window_sums(np.bincount(where.cell, inside, where.grid.size), where.grid.shape, 1) > 0
        return near[where.cell] & ~inside
    (first, last), around = np.flatnonzero(inside)[[0, -1]], np.zeros(len(inside), np.bool_)
    around[max(first - ROWS_PER_SHARE_CELL, 0) : first] = around[last + 1 : last + 1 + ROWS_PER_SHARE_CELL] = True
    return around


def straight_path(sample: Sample, where: Dispute, inside: Array, fitted: Array) -> tuple[Array, Array]:
    """The least-squares line or plane through `fitted` at the rows around a region; and those rows.

    No row is marked if they do not enclose the region, as at an end of the range.
    """
    around, unit_X = rows_around(sample, where, inside), sample.unit_X[:, sample.unit_columns(where.grid)]
    if around.sum() <= unit_X.shape[1] + 1:
        return fitted, around & False
    design = np.column_stack([np.ones(len(inside)), unit_X - unit_X[around].mean(axis=0)])
    enclosed = (design[inside, 1:].mean(axis=0) ** 2).sum() < (design[around, 1:] ** 2).sum(axis=1).mean()
    return design @ np.linalg.lstsq(design[around], fitted[around])[0], around & enclosed
