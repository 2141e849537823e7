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
FEW_ROWS = 4  # a level with no more has no median of its own
MOST_NEIGHBOURLY = 4  # inputs in which neighbours are sought: in more, all rows lie far apart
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


def _level_medians(codes: Array, y: Array, rows: Array) -> Array:
    """Per code, the median of those rows' labels, drawn towards 0 where they are few."""
    order = rows[np.lexsort([y[rows], codes[rows]])]
    counts = np.bincount(codes[rows], minlength=codes.max() + 1)
    return y[order[np.minimum(np.cumsum(counts) - (counts + 1) // 2, len(rows) - 1)]] * (counts > FEW_ROWS)


def _additive(U: Array, factors: Array, y: Array, weight: Array, floor: float) -> tuple[Array, Array]:
    """The pilot for many inputs, or for `factors` among them; and how much each other input adds to it.

    A sum of lines, and then of cubics, is fitted to ever fewer and nearer rows. Neither can turn fast enough to
    follow a block. Each level of a factor adds its median.
    """
    codes, centred = [np.unique(u, return_inverse=True)[1] for u in U.T[factors]], 2 * U[:, ~factors] - 1
    (rows, inputs), seen = centred.shape, np.flatnonzero(weight)
    curve, parts, effects = np.full(rows, median(y[seen])), np.zeros((rows, inputs)), np.zeros((len(codes), rows))
    for degree in (1, 3) if rows > 12 * inputs else (1,) if rows > 3 * inputs else ():
        design = np.column_stack([np.ones(rows), *(centred**power for power in range(1, degree + 1))])
        for turn in range(6):
            for k, code in enumerate(codes if turn % 2 == 0 else ()):
                effects[k] = _level_medians(code, y - curve - effects.sum(axis=0) + effects[k], seen)[code]
            rest = y - effects.sum(axis=0)
            apart = np.abs(rest - curve)
            scale = 4 * max(float(np.quantile(apart[seen], 0.4)), floor)
            weighted = design.T * (weight * np.exp(-0.5 * np.minimum(apart / scale, 30) ** 2))
            coef = np.linalg.lstsq(weighted @ design, weighted @ np.where(apart < 30 * scale, rest, 0), rcond=1e-12)[0]
            curve = design @ coef
        parts = (design[:, 1:] * coef[1:]).reshape(rows, degree, inputs).sum(axis=1)
    return curve + effects.sum(axis=0), parts.std(axis=0)


def pilot(U: Array, factors: Array, y: Array, weight: Array, limits: Array, floor: float) -> tuple[Array, Array]:
    """The pilot at each row, and the inputs in which rows count as neighbours. `limits` holds known slopes, or 0."""
    rows = np.flatnonzero(weight)
    if U.shape[1] <= 3 and not factors.any():
        return _slope_limited(U[rows], y[rows], weight[rows], limits, floor, U), np.arange(U.shape[1])
    fitted, importance = _additive(U, factors, y, weight, floor)
    ordered = np.flatnonzero(~factors)[np.argsort(-importance, kind="stable")]
    return fitted, (ordered if len(ordered) else np.arange(U.shape[1]))[:MOST_NEIGHBOURLY]
