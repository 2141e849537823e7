"""Ridge regression beside the level: for the other inputs, and for the height of a routine as it changes."""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import Array, total
from steadfit.core.logs.level import Level
from steadfit.core.logs.routines.profiles import Routine

RIDGES = np.geomspace(1e-6, 10, 15)  # that are tried, in mean squares of a whitened column
MOST_HEIGHTS = 24  # times at which a routine has a height of its own
HEIGHT_CELLS = 4096  # heights times nodes, at most: the saved model holds a cell for each
WORTH_HEIGHTS = 8.0  # the log-likelihood that they must gain
INPUT_RAMPS = (4, 20)  # the fewest and the most pieces of an input's effect: wander takes up what they miss
MOST_COLUMNS = 60
RIVAL_HARMONICS = 3  # of each routine, which are fitted together with the inputs: these often follow the clock too


def _ridge(columns: Array, y: Array, level: Level) -> tuple[Array, float]:
    """The coefficients of (columns, rows) under the likeliest ridge, and the log-likelihood that they gain."""
    white, target = np.array([level.whitened(column) for column in columns]), level.whitened(y)
    values, vectors = np.linalg.eigh(np.einsum("ai,bi->ab", white, white))
    values, products = np.maximum(values, 0), vectors.T @ np.einsum("ai,i->a", white, target)
    ridges, squares, rows = RIDGES[:, None] * values.mean() + 1e-300, total(target**2) + 1e-300, total(level.weight)
    left = np.maximum(1 - (products**2 / (values + ridges)).sum(axis=1) / squares, 1e-12)
    gains = -(rows * np.log(left) + np.log1p(values / ridges).sum(axis=1)) / 2
    return vectors @ (products / (values + ridges[gains.argmax()])), float(gains.max())


def _ramps(x: Array, knots: Array) -> Array:
    """Each rises from 0 to 1 between two knots. Under a ridge their sum is a random walk."""
    return np.clip((x - knots[:-1, None]) / np.diff(knots)[:, None], 0, 1)


def with_heights(routine: Routine, time: Array, residual: Array, level: Level) -> Routine:
    """`residual` is without this routine."""
    phases, shape = routine.phases, routine.phases.at_rows(routine.profile)
    count = min(phases.turns // 2, MOST_HEIGHTS, max(HEIGHT_CELLS // phases.nodes, 2))
    if count < 2 or not shape.any():
        return routine
    knots = np.unique(np.quantile(time[level.weight > 0], np.linspace(0, 1, count)))  # so that none lies in a gap
    ramps = _ramps(time, knots)
    means = ramps.mean(axis=1)
    coef, gain = _ridge((ramps - means[:, None]) * shape, residual + routine.values - shape, level)
    if gain < WORTH_HEIGHTS:
        return replace(routine, heights=None, height=1.0)
    heights = np.maximum(1 + np.append(0, np.cumsum(coef)) - coef @ means, 0)
    return replace(routine, heights=(knots, heights), height=np.interp(time, knots, heights))


def input_columns(X: Array, guess: Array, levels: Array) -> Array:
    """(columns, rows): a first `guess` at the inputs' whole effect, and coarse terms that can correct it."""
    guess = guess / (np.abs(guess).max() or 1.0)
    columns = [guess / (guess.std() or 1.0)]
    ramps = int(np.clip(MOST_COLUMNS // X.shape[1] - 2, *INPUT_RAMPS))
    for x, count in zip(X.T, levels.tolist(), strict=True):
        if count:
            columns += [x == code for code in range(count if count <= MOST_COLUMNS / 2 else 0)]
        elif len(known := x[~np.isnan(x)]):
            knots = np.unique(np.quantile(known, np.linspace(0.005, 0.995, ramps + 1)))
            columns += [*_ramps(np.where(np.isnan(x), np.median(known), x), knots), np.isnan(x)]
    design = np.array([column for column in columns if column.min() < column.max()][:MOST_COLUMNS], float)
    return design.reshape(-1, len(X))


def input_effects(columns: Array, y: Array, level: Level, routines: list[Routine]) -> Array:
    """`y` is without the routines."""
    turns = [
        2 * np.pi * harmonic * routine.phases.place / routine.phases.nodes
        for routine in routines
        for harmonic in range(1, min(RIVAL_HARMONICS, routine.phases.harmonics) + 1)
    ]
    coef, _ = _ridge(np.vstack([columns, *np.sin(turns), *np.cos(turns)]), y, level)
    return np.asarray(np.einsum("a,ai->i", coef[: len(columns)], columns))
