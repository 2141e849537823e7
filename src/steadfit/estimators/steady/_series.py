"""The default fit of each of many series, on rows that are already numbers."""

from collections.abc import Hashable
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array, is_empty, plain
from steadfit.core.default_fit import curve, shared_curve
from steadfit.core.hints import Hints
from steadfit.core.model.findings import Doubt
from steadfit.core.passes.fitting import SharedInputs
from steadfit.core.passes.sources import Batch, Batches
from steadfit.core.runtime.processes import in_tasks, map_fits
from steadfit.core.runtime.threads import limited
from steadfit.estimators import _extrapolation
from steadfit.estimators.inputs import _cells, _settings
from steadfit.estimators.inputs._columns import Columns
from steadfit.estimators.steady._hints import hints_of


class Plan(NamedTuple):
    """The checked settings that all series share. Another process can follow it without importing scikit-learn."""

    columns: Columns
    settings: SimpleNamespace
    hints: Hints
    seed: int

    @classmethod
    def of(cls, model: Any, columns: Columns) -> "Plan":
        _settings.jobs(model.n_jobs)
        return cls(
            columns, SimpleNamespace(**vars(model)), hints_of(model, columns), _settings.seed(model.random_state)
        )


class Smoothed(NamedTuple):
    values: Array  # of several series, one after the other
    doubts: dict[int, list[Doubt]]  # by the series' place among them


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
    return Columns(columns.names, tuple(kinds), tuple(levels), columns.zones), fitted, places


def _smoothed(
    plan: Plan, X: Array, y: Array, places: Array, shared: SharedInputs | None = None
) -> tuple[Array, list[Doubt]]:
    """What `SteadyRegressor` would predict at `places`, and its doubts. `shared` serves if no row is missing."""
    if np.count_nonzero(unused := is_empty(X) | np.isnan(y)):
        X, y, shared = X[~unused], y[~unused], None
    if not len(y):
        return np.full(len(places), np.nan), []
    hints, jobs = plan.hints, plan.settings.n_jobs
    if "levels" in hints.given:
        columns, X, places = _narrowed(plan.columns, X, places)
        hints, shared = hints_of(plan.settings, columns), None
    with limited(jobs):
        if shared:
            found = shared_curve(shared, y)
        else:
            batches = [Batch(X, plain(y))]
            found = curve(Batches(lambda: batches, _settings.jobs_for(jobs, len(y))), hints, plan.seed)
    surface = found.surface
    return _extrapolation.by_rule(surface, plan.settings.extrapolate, jobs, surface.values, places), found.doubts


def _together(fits: list[tuple[Array, list[Doubt]]]) -> Smoothed:
    doubts = {k: own for k, (_, own) in enumerate(fits) if own}
    return Smoothed(np.concatenate([values for values, _ in fits]), doubts)


def _of_columns(plan: Plan, X: Array, places: Array, labels: Array) -> Smoothed:
    shared = SharedInputs.of(X, plan.hints) if len(labels) > 1 else None
    return _together([_smoothed(plan, X, y, places, shared) for y in labels])


def _of_runs(plan: Plan, runs: tuple[Array, Array, Array]) -> Smoothed:
    """The rows of one series follow those of another, and the last array says where each starts and ends."""
    X, y, ends = runs
    return _together([_smoothed(plan, X[a:b], y[a:b], X[a:b]) for a, b in pairwise(ends.tolist())])


def each_column(plan: Plan, X: Array, series: list[Array], places: Array) -> tuple[Array, dict[Hashable, list[Doubt]]]:
    """The values as (places, series), and the doubts by column."""
    tasks, values = list(in_tasks([len(X)] * len(series))), np.empty((len(series), len(places)))
    labels = (np.array(series[task.start : task.stop]) for task in tasks)
    doubts: dict[Hashable, list[Doubt]] = {}
    fits = map_fits(partial(_of_columns, plan, X, places), labels, len(tasks), plan.settings.n_jobs)
    for task, found in zip(tasks, fits, strict=True):
        values[task.start : task.stop] = found.values.reshape(len(task), len(places))
        doubts.update((task[k], own) for k, own in found.doubts.items())
    return values.T, doubts


def read_keys(by: Any, rows: int) -> _cells.Cells:
    by = by if _cells.library(by) else _cells.as_array(by)
    if by.shape != (rows,):
        raise ValueError(f"by must have one value for each of the {rows} rows of x, got shape {by.shape}")
    return _cells.read(by, as_levels=True)


def each_key(
    plan: Plan, X: Array, series: list[Array], keys: _cells.Cells
) -> tuple[Array, dict[Hashable, list[Doubt]]]:
    """The values as (rows, series), and the doubts by key or, with several series, by key and column."""
    order = np.argsort(keys.values, kind="stable")  # rows without a key come last
    ends = np.searchsorted(keys.values[order], np.arange(len(keys.texts) + 1))
    tasks = [
        (task, order[ends[task.start] : ends[task.stop]], j)
        for task in in_tasks(np.diff(ends).tolist())
        for j in range(len(series))
    ]
    runs = ((X[rows], series[j][rows], ends[task.start : task.stop + 1] - ends[task.start]) for task, rows, j in tasks)
    values, doubts = np.full((len(X), len(series)), np.nan), {}
    fits = map_fits(partial(_of_runs, plan), runs, len(tasks), plan.settings.n_jobs)
    for (task, rows, j), found in zip(tasks, fits, strict=True):
        values[rows, j] = found.values
        doubts.update({(task[k], j): own for k, own in found.doubts.items()})
    return values, {keys.texts[k] if len(series) == 1 else (keys.texts[k], j): doubts[k, j] for k, j in sorted(doubts)}
