"""The pilot: a first, stiff fit that a local majority of bad rows cannot pull far. It is a Lipschitz L1 regression."""

from itertools import accumulate
from math import prod

import numpy as np
from scipy.ndimage import map_coordinates

from steadfit.core.arrays import Array, lower_medians, median
from steadfit.core.spline.ruler import without_repeats
from steadfit.papers.zhao_wan.lipschitz import slope_limiter

LEVELS = (np.arange(7) + 0.5) / 7  # the quantiles that stand for a cell's rows: a median alone would hide a minority
ROWS_PER_PILOT_CELL = 24
MAX_PILOT_CELLS = (96, 324, 343)  # by number of inputs
PILOT_SLOPE_FACTOR = 3.0  # the slope limit over the typical slope: more follows steep curves, and also wide bad blocks
SMALL_LEVEL = 4  # a category's level needs more rows than this to get its own median
MOST_NEIGHBOURLY = 4  # the most inputs in which neighbours are sought: in more, all rows lie far apart
FEW_LEVELS = 8  # an input with fewer distinct values has no slope limit


def _cut(u: Array, count: int) -> tuple[Array, Array]:
    """Each row's cell along one input, and each cell's mean input. Cells hold about equal numbers, and keep ties."""
    lows = without_repeats(ordered := np.sort(u))
    if len(lows) > max(count, FEW_LEVELS - 1):
        lows = without_repeats(ordered[np.arange(count) * len(u) // count])
    cell = lows[1:].searchsorted(u, "right")
    return cell, np.bincount(cell, u) / np.bincount(cell)


def _cell_quantiles(y: Array, cell: Array, cells: int) -> Array:
    """(cells, LEVELS), with NaN for an empty cell."""
    order, sizes = y.argsort(), np.bincount(cell, minlength=cells)
    order = order[cell[order].astype(np.int16).argsort(kind="stable")]  # by cell, and within each by label
    ranks = (sizes.cumsum() - sizes)[:, None] + (sizes[:, None] * LEVELS).astype(np.int64)
    return np.where(sizes[:, None] > 0, y[order.take(ranks, mode="clip")], np.nan)


def _typical_slope(medians: Array, centres: Array, axis: int) -> float:
    lag, along = max(1, len(centres) // 16), medians.swapaxes(axis, -1)
    slopes = np.abs(along[..., lag:] - along[..., :-lag]) / (centres[lag:] - centres[:-lag])
    slopes = slopes[np.isfinite(slopes)]
    return median(slopes) if len(slopes) else np.inf


def _interpolate(grid: Array, centres: list[Array], unit_X: Array) -> Array:
    if len(centres) == 1:
        return np.interp(unit_X[:, 0], centres[0], grid)
    nodes = [np.interp(u, along, np.arange(len(along))) for u, along in zip(unit_X.T, centres, strict=True)]
    return np.asarray(map_coordinates(grid, nodes, order=1, mode="nearest"))


def _slope_limited(unit_X: Array, y: Array, weight: Array, limits: Array, floor: float, at: Array) -> Array:
    """For up to three inputs. `unit_X` is (inputs, rows)."""
    inputs, rows = unit_X.shape
    per_cell = min(max(rows / 40, 1) if inputs == 1 else max(rows / 30, 3), ROWS_PER_PILOT_CELL)
    count = max(2, round(min(rows / per_cell, MAX_PILOT_CELLS[inputs - 1]) ** (1 / inputs)))
    cell, centres = np.zeros(rows, np.int64), {}
    for a, u in enumerate(unit_X):
        along, middles = _cut(u, count)
        if len(middles) > 1:
            cell, centres[a] = cell * len(middles) + along, middles
    if not centres:
        return np.full(len(at), median(y))
    shape = *map(len, centres.values()), len(LEVELS)
    values = _cell_quantiles(y, cell, cells := prod(shape[:-1])).reshape(shape)
    mass, steps = np.sqrt(np.bincount(cell, weight, cells)).repeat(len(LEVELS)).reshape(shape), []
    for axis, (a, middles) in enumerate(centres.items()):
        free = (
            len(middles) < FEW_LEVELS
            and rows >= 3 * cells
            and len(np.unique(unit_X[a, :: max(1, rows // 500)])) < FEW_LEVELS
        )
        slope = limits[a] or (
            np.inf if free else PILOT_SLOPE_FACTOR * _typical_slope(values[..., len(LEVELS) // 2], middles, axis)
        )
        steps.append(min(slope, 1e60) * (middles[1:] - middles[:-1]))
    fit, values = slope_limiter(values, counted := mass > 0, steps), np.where(counted, values, 0)
    grid = fit(mass)
    for _ in range(2):  # reweighting makes a far-off block lose its pull
        apart = np.abs(values - grid[..., None])
        grid = fit(mass / (1 + apart / (4 * max(median(apart[counted]), floor))))
    return _interpolate(grid, [*centres.values()], at if len(centres) == inputs else at[:, [*centres]])


def _level_medians(codes: Array, y: Array, rows: Array) -> Array:
    """Per code, the median of those rows' labels, or 0 where they are few."""
    counts = np.bincount(codes[rows], minlength=codes.max() + 1)
    return lower_medians(codes[rows], y[rows], counts) * (counts > SMALL_LEVEL)


def _additive(unit_X: Array, factors: Array, y: Array, weight: Array, floor: float) -> tuple[Array, Array]:
    """The pilot for many inputs, or with categories (`factors`); and the SD of each numeric input's effect.

    It is an additive model, of lines and then of cubics, fitted by iteratively reweighted least squares. Neither can
    turn fast enough to follow a block of bad rows. Each level of a category adds its median.
    """
    codes, centred = [np.unique(u, return_inverse=True)[1] for u in unit_X.T[factors]], 2 * unit_X[:, ~factors] - 1
    (rows, inputs), seen = centred.shape, np.flatnonzero(weight)
    curve, parts, effects = np.full(rows, median(y[seen])), np.zeros((rows, inputs)), np.zeros((len(codes), rows))
    for degree in (1, 3) if rows > 12 * inputs else (1,) if rows > 3 * inputs else ():
        design = np.column_stack([np.ones(rows), *accumulate([centred] * degree, np.multiply)])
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


def pilot(unit_X: Array, factors: Array, y: Array, weight: Array, limits: Array, floor: float) -> tuple[Array, Array]:
    """The pilot at each row, and the inputs in which rows count as neighbours. `limits` holds known slopes, or 0."""
    if unit_X.shape[1] <= 3 and not np.count_nonzero(factors):
        rows = (weight > 0).nonzero()[0]
        seen = unit_X.T.take(rows, axis=1), y.take(rows), weight.take(rows)
        return _slope_limited(*seen, limits, floor, unit_X), np.arange(unit_X.shape[1])
    fitted, importance = _additive(unit_X, factors, y, weight, floor)
    ordered = np.flatnonzero(~factors)[np.argsort(-importance, kind="stable")]
    return fitted, (ordered if len(ordered) else np.arange(unit_X.shape[1]))[:MOST_NEIGHBOURLY]
