"""A first, stiff fit that a local majority of bad rows cannot pull far: the L1 fit whose slope is limited."""

from itertools import product

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.lipschitz import slope_limited_fit
from steadfit.core.surface import flat_index, locate

LEVELS = (np.arange(7) + 0.5) / 7  # a cell's rows are summarised by these quantiles: a median would forget dissent
ROWS_PER_CELL = 24
MOST_CELLS = (96, 324, 343)  # by number of inputs
STEEPER = 3.0  # the slope limit over the typical slope: more lets wide blocks in, less leaves more to the chains
FEW_LEVELS = 8  # an input with fewer distinct values has no slope limit


def _cells(u: Array, count: int) -> tuple[Array, Array]:
    """Each row's cell and each cell's centre. Cells hold about the same number of rows, and never split ties."""
    ordered = np.sort(u)
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] > ordered[:-1]]))
    if len(starts) > max(count, FEW_LEVELS - 1):
        wanted = np.arange(count) * len(u) // count
        starts = np.unique(starts[np.searchsorted(starts, wanted, "right") - 1])
    cell = np.searchsorted(ordered[starts], u, "right") - 1
    return cell, np.add.reduceat(ordered, starts) / np.diff(starts, append=len(u))


def _typical_slope(medians: Array, centres: Array, axis: int) -> float:
    lag = max(1, len(centres) // 16)
    along = np.moveaxis(medians, axis, -1)
    slopes = np.abs(along[..., lag:] - along[..., :-lag]) / (centres[lag:] - centres[:-lag])
    slopes = slopes[np.isfinite(slopes)]
    return median(slopes) if len(slopes) else np.inf


def _interpolate(grid: Array, centres: list[Array], U: Array) -> Array:
    if len(centres) == 1:
        return np.interp(U[:, 0], centres[0], grid)
    cell, place = locate(U, tuple(range(len(centres))), tuple(centres))
    out = np.zeros(len(U))
    for corner in product((0, 1), repeat=len(centres)):
        share = np.prod([t if far else 1 - t for far, t in zip(corner, place, strict=True)], axis=0)
        out += share * grid.ravel()[flat_index(cell + np.array(corner)[:, None], grid.shape)]
    return out


def _slope_limited(U: Array, y: Array, weight: Array, limits: Array, floor: float, at: Array) -> Array:
    """For up to three inputs."""
    rows, inputs = U.shape
    per_cell = np.clip(rows / 40, 1, ROWS_PER_CELL) if inputs == 1 else np.clip(rows / 30, 3, ROWS_PER_CELL)
    count = max(2, round(min(rows / per_cell, MOST_CELLS[inputs - 1]) ** (1 / inputs)))
    index, centres = zip(*(_cells(u, count) for u in U.T), strict=True)
    varied = [a for a in range(inputs) if len(centres[a]) > 1]
    if not varied:
        return np.full(len(at), median(y))
    shape = tuple(len(centres[a]) for a in varied)
    cell = flat_index(np.array([index[a] for a in varied]), shape)
    sizes = np.bincount(cell, minlength=np.prod(shape))
    order = np.argsort(y)
    order = order[np.argsort(cell[order].astype(np.uint16), kind="stable")]
    picks = (np.cumsum(sizes) - sizes)[:, None] + (LEVELS * sizes[:, None]).astype(np.int64)
    values = y[order[np.minimum(picks, rows - 1)]].reshape(*shape, -1)
    mass = np.repeat(np.sqrt(np.bincount(cell, weight, len(sizes))), len(LEVELS)).reshape(values.shape)
    medians = np.where(sizes.reshape(shape) > 0, values[..., len(LEVELS) // 2], np.nan)
    steps = []
    for axis, a in enumerate(varied):
        free = len(np.unique(U[:: max(1, rows // 500), a])) < FEW_LEVELS and len(centres[a]) < FEW_LEVELS
        slope = limits[a] or (
            np.inf if free and rows >= 3 * len(sizes) else STEEPER * _typical_slope(medians, centres[a], axis)
        )
        steps.append(np.minimum(slope, 1e60) * np.diff(centres[a]))
    grid = slope_limited_fit(values, mass, steps)
    for _ in range(2):  # reweighting makes a far-off block lose its pull
        apart = np.abs(values - grid[..., None])
        scale = 4 * max(median(apart[mass > 0]), floor)
        grid = slope_limited_fit(values, mass / (1 + apart / scale), steps)
    return _interpolate(grid, [centres[a] for a in varied], at[:, varied])


def _additive(U: Array, y: Array, weight: Array, floor: float) -> tuple[Array, Array]:
    """The pilot for many inputs, and how much each input adds to it.

    A sum of lines, and then of cubics, is fitted to ever fewer and nearer rows. Neither can turn fast enough to
    follow a block.
    """
    rows, inputs = U.shape
    centred = 2 * U - 1
    fitted, parts = np.full(rows, median(y[weight > 0])), np.zeros((rows, inputs))
    for degree in (1, 3) if rows > 12 * inputs else (1,) if rows > 3 * inputs else ():
        design = np.column_stack([np.ones(rows), *(centred**power for power in range(1, degree + 1))])
        for _ in range(6):
            apart = np.abs(y - fitted)
            scale = 4 * max(float(np.quantile(apart[weight > 0], 0.4)), floor)
            weighted = design.T * (weight * np.exp(-0.5 * np.minimum(apart / scale, 30) ** 2))
            coef = np.linalg.lstsq(weighted @ design, weighted @ np.where(apart < 30 * scale, y, 0), rcond=1e-12)[0]
            fitted = design @ coef
        parts = (design[:, 1:] * coef[1:]).reshape(rows, degree, inputs).sum(axis=1)
    return fitted, parts.std(axis=0)


def pilot(U: Array, y: Array, weight: Array, limits: Array, floor: float) -> tuple[Array, Array]:
    """The pilot at each row, and the inputs that matter most to it. `limits` holds the known slope limits, or 0."""
    rows = np.flatnonzero(weight)
    if U.shape[1] <= 3:
        return _slope_limited(U[rows], y[rows], weight[rows], limits, floor, U), np.arange(U.shape[1])
    fitted, importance = _additive(U, y, weight, floor)
    return fitted, np.argsort(-importance, kind="stable")[:4]
