"""The default fit of each of many series, on rows that are already numbers."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from steadfit.core.arrays import Array
from steadfit.core.robust.doubts import Doubt
from steadfit.core.threads import map_fits
from steadfit.estimators import _cells, _settings
from steadfit.estimators._columns import Columns
from steadfit.estimators.steady import SteadyRegressor


class Smoothed(NamedTuple):
    values: Array
    doubts: list[Doubt]
    rows: int  # that the fit used


def _narrowed(columns: Columns, fitted: Array, places: Array) -> tuple[Columns, Array, Array]:
    """With only the levels that occur in `fitted`: the others are unseen."""
    kinds, levels, fitted, places = list(columns.kinds), list(columns.levels), fitted.copy(), places.copy()
    for j in np.flatnonzero([bool(names) for names in levels]):
        seen = np.unique(fitted[~np.isnan(fitted[:, j]), j]).astype(np.intp)
        codes = np.full(len(levels[j]) + 1, len(seen))
        codes[seen] = np.arange(len(seen))
        for rows in (fitted, places):
            rows[:, j] = _cells.Cells("category", rows[:, j]).mapped(codes)
        kinds[j], levels[j] = "category" if len(seen) else "number", tuple(levels[j][code] for code in seen)
    return Columns(columns.names, tuple(kinds), tuple(levels)), fitted, places


def _smoothed(columns: Columns, hints: dict[str, Any], series: tuple[Array, Array, Array]) -> Smoothed:
    (X, y, places), model = series, SteadyRegressor(**hints)
    lacking = np.all if get_tags(model).input_tags.allow_nan else np.any
    used, known = ~(lacking(np.isnan(X), axis=1) | np.isnan(y)), ~lacking(np.isnan(places), axis=1)
    values, X = np.full(len(places), np.nan), X[used]
    if not len(X):
        return Smoothed(values, [], 0)
    if any(columns.levels):
        columns, X, places = _narrowed(columns, X, places)
    model.fit(columns.marked(X), y[used])
    if known.any():
        values[known] = model.predict(columns.marked(places[known]))
    return Smoothed(values, model.doubts_, len(X))


def each_column(
    columns: Columns, hints: dict[str, Any], X: Array, series: list[Array], places: Array
) -> Iterator[Smoothed]:
    tasks = ((X, y, places) for y in series)
    return map_fits(partial(_smoothed, columns, hints), tasks, len(series), _settings.jobs(hints.get("n_jobs")))


def read_keys(by: Any, rows: int) -> _cells.Cells:
    by = by if _cells.library(by) else _cells.as_array(by)
    if by.shape != (rows,):
        raise ValueError(f"by must have one value for each of the {rows} rows of x, got shape {by.shape}")
    return _cells.read(by, as_levels=True)


def each_key(
    columns: Columns, hints: dict[str, Any], X: Array, series: list[Array], keys: _cells.Cells
) -> tuple[Array, dict[Hashable, list[Doubt]]]:
    """The values as (rows, series), and the doubts by key or, with several series, by key and column."""
    order = np.argsort(keys.values, kind="stable")  # rows without a key come last
    ends = np.searchsorted(keys.values[order], np.arange(len(keys.texts) + 1))

    def members() -> Iterator[tuple[str, Array, int]]:
        for k, key in enumerate(keys.texts):
            yield from ((key, order[ends[k] : ends[k + 1]], j) for j in range(len(series)))

    tasks = ((X[rows], series[j][rows], X[rows]) for _, rows, j in members())
    jobs, count = _settings.jobs(hints.get("n_jobs")), len(keys.texts) * len(series)
    values = np.full((len(X), len(series)), np.nan)
    doubts: dict[Hashable, list[Doubt]] = {}
    for (key, rows, j), fit in zip(
        members(), map_fits(partial(_smoothed, columns, hints), tasks, count, jobs), strict=True
    ):
        values[rows, j] = fit.values
        if fit.doubts:
            doubts[key if len(series) == 1 else (key, j)] = fit.doubts
    return values, doubts
