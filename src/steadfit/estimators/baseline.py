"""The slow curve under peaks, or over dips, in one call."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array
from steadfit.core.baseline.fitting import SIDES, fit_baselines
from steadfit.core.threads import map_chunks
from steadfit.estimators import _columns, _rows, _settings, _tables

ROWS_PER_TASK = 8192  # series are handed to a thread in groups of about this many rows, which share their splines


def _input(x: ArrayLike) -> Array:
    table = _tables.of_inputs("x", x)
    if table.shape[1] != 1:
        raise ValueError(f"a baseline runs along one input, but x has {table.shape[1]} columns")
    columns, X = _columns.learn(table, "none")
    columns.require_numbers("baseline")
    return X


def baseline(
    x: ArrayLike, y: ArrayLike, peaks: Literal["above", "below"] = "above", *, n_jobs: int | None = None
) -> Array:
    """The slow curve of `y` against `x` without the peaks that stand `"above"` it, or the dips `"below"` it.

    `x` is one input, of numbers, dates or durations, in any order. `y` is one series, or (rows, series), and the
    result has its shape. Rows with a missing value are left out of the fit. A row that lacks only its label still
    gets a value, and one that lacks its input gets NaN, as does a column of `y` with no usable row.
    Series are fitted on `n_jobs` threads; by default, on every core.
    """
    side, threads = _settings.choice("peaks", peaks, SIDES), _settings.jobs(n_jobs)
    X, table = _input(x), _tables.of_inputs("y", y)
    single = np.ndim(y) < 2
    series = [
        _rows.column("y" if single else f"column {j} of y", column, len(X), complete=False)
        for j, column in enumerate(_tables.columns_of(table))
    ]
    placed, values = ~np.isnan(X[:, 0]), np.full((len(X), len(series)), np.nan)
    if single and np.isnan(series[0][placed]).all():
        raise ValueError("there are no rows with both x and y to fit")

    def fill(part: slice) -> None:
        for j, surface in enumerate(fit_baselines(X[:, 0], series[part], side), part.start):
            if surface is not None:
                values[placed, j] = surface.values(X[placed])

    list(map_chunks(fill, len(series), threads, max(1, ROWS_PER_TASK // len(X))))
    return values[:, 0] if single else values
