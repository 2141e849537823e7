"""A model's values on a regular grid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steadfit.core.arrays import Array
from steadfit.files.annotate import as_series
from steadfit.files.bundle import Bundle, Column, model_inputs, model_levels
from steadfit.files.names import listed
from steadfit.files.verdicts import Judge
from steadfit.files.write.output import as_written, table_writer, with_new_names
from steadfit.files.write.predictions import Predictions, count_outside

DEFAULT_POINTS = (101, 51, 21, 11, 7, 5, 4, 3)  # by the number of inputs that vary: finer, or smaller
MOST_ROWS = 100_000_000  # a larger table is a slip of the keyboard
ROWS_AT_ONCE = 250_000  # more spend less time in Python, fewer need less memory


@dataclass(frozen=True)
class Axis:
    """Ends that are None come from the data of the fit."""

    low: float | None = None
    high: float | None = None
    step: float | None = None
    level: str | None = None  # at which a category is held


def input_columns(bundle: Bundle) -> tuple[Column, ...]:
    return bundle.inputs or model_inputs(next(iter(bundle.models.values())))


def data_range(model: Any) -> tuple[Array, Array]:
    """The box in which a model was fitted. It is infinite along an input that the model ignores."""
    if getattr(model, "surface_", None) is not None:
        surface = model.surface_
        period = np.zeros(len(surface.low)) if surface.period is None else surface.period
        return surface.low, np.where(period > 0, surface.low + period, surface.high)
    if hasattr(model, "domain_"):
        return model.domain_
    lows, highs = zip(*map(data_range, getattr(model, "estimators_", None) or [model.estimator_]), strict=True)
    return np.min(lows, axis=0), np.max(highs, axis=0)


class Lookup:
    """One grid for each model of a bundle. The last input changes fastest."""

    def __init__(self, bundle: Bundle, axes: Sequence[Axis], points: int | None) -> None:
        if points is not None and points < 2:
            raise ValueError(f"--points must be at least 2, got {points}")
        self._by = None if None in bundle.models else bundle.by or "by"
        self._inputs = input_columns(bundle)
        self._models, self._axes, self._points, self.outside = bundle.models, axes, points, 0
        self.rows = sum(_size(_grid(model, axes, points)) for model in bundle.models.values())
        if self.rows > MOST_ROWS:
            raise ValueError(
                f"the table would have over {MOST_ROWS:,} rows; take larger steps or fewer --points, "
                "or hold inputs with --grid COL=VALUE"
            )

    def write(self, path: Path | None, predictions: Predictions, on_progress: Callable[[float], None]) -> None:
        names = [*([self._by] if self._by else []), *(column.name for column in self._inputs)]
        done = 0
        with table_writer(path, with_new_names(names, list(predictions.blanks)), shown=True) as write:
            for value, model in self._models.items():
                grid, judge = _grid(model, self._axes, self._points), Judge(model, predictions.levels)
                rows = _size(grid)
                for start in range(0, rows, ROWS_AT_ONCE):
                    X = _points(grid, np.arange(start, min(start + ROWS_AT_ONCE, rows)))
                    columns = [pl.repeat(value, len(X), eager=True)] if self._by else []
                    columns += map(_input, X.T, self._inputs, model_levels(model))
                    found = predictions.at(judge, X)
                    columns += [as_series(name, values) for name, values in found.items()]
                    self.outside += count_outside(found)
                    write(pl.DataFrame({str(place): cells for place, cells in enumerate(columns)}))
                    done += len(X)
                    on_progress(done / self.rows)


Grid = list[tuple[float, float, int]]  # for each input: the first value, the last, and their number


def _size(grid: Grid) -> int:
    return math.prod(count for _, _, count in grid)


def _grid(model: Any, axes: Sequence[Axis], points: int | None) -> Grid:
    ends = [
        (axis.low, axis.high) if axis.low is not None and axis.high is not None else (low, high)
        for axis, low, high in zip(axes, *data_range(model), strict=True)
    ]
    ends = [(low, high) if math.isfinite(high - low) else (0, 0) for low, high in ends]
    levels = model_levels(model)
    varying = sum(low < high and not names for (low, high), names in zip(ends, levels, strict=True))
    points = points or DEFAULT_POINTS[min(varying, len(DEFAULT_POINTS)) - 1]
    grid: Grid = []
    for axis, (low, high), names in zip(axes, ends, levels, strict=True):
        if axis.level is not None:
            if axis.level not in names:
                raise ValueError(f"--grid: the model has no level {axis.level!r}; it has {listed(names)}")
            grid.append((names.index(axis.level), names.index(axis.level), 1))
        elif names:
            grid.append((0, len(names) - 1, len(names)))
        elif axis.step:
            steps = math.floor(min((high - low) / axis.step, MOST_ROWS) + 1e-9)
            grid.append((low, min(low + steps * axis.step, high), steps + 1))
        else:
            grid.append((low, high, points if low < high else 1))
    return grid


def _points(grid: Grid, numbers: Array) -> Array:
    X = np.empty((len(numbers), len(grid)))
    for place, (low, high, count) in reversed(list(enumerate(grid))):
        numbers, steps = np.divmod(numbers, count)
        values = low + (high - low) * steps / max(count - 1, 1)
        decimals = 13 - math.ceil(math.log10(max(abs(low), abs(high), 1e-200)))
        X[:, place] = np.clip(values.round(decimals) if decimals >= 0 else values, low, high)  # 0.3, not 0.300...04
    return X


def _input(values: Array, column: Column, levels: Sequence[str]) -> pl.Series:
    return pl.Series(levels).gather(values.astype(np.intp)) if levels else as_written(values, column)
