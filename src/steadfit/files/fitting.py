"""Fits an estimator to a table, or one to each value of a column, in bounded memory where the estimator can."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from inspect import signature
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.runtime.processes import map_fits
from steadfit.estimators.inputs import _settings
from steadfit.estimators.inputs._columns import Columns
from steadfit.files.bundle import Bundle
from steadfit.files.grouping import Batches, Grouped, Lot
from steadfit.files.model import stored
from steadfit.files.model.stored import Entry, StoredModels
from steadfit.files.model.stored_types import stored_name
from steadfit.files.read.dataset import KEPT_CELLS, Dataset, Rows, joined
from steadfit.files.spool import Spool
from steadfit.files.verdicts import takes_holes

MOST_MODELS = 1_000_000  # values of --by: each takes some memory, and some kB of disk
MANY_MODELS = 10_000  # more values, with under two rows each, mean that --by names a column of measurements or ids
MOST_CELLS_IN_MEMORY = 200_000_000  # for the estimators that need all rows at once: 1.6 GB before their own copies


class _Job(NamedTuple):
    columns: Columns
    by: str | None
    encode: bool  # whether each model comes back as an `Entry`


class _Fitted(NamedTuple):
    value: str | None
    model: Any
    warnings: list[str]


def check_columns(estimator: Any, weights: bool, groups: bool) -> None:
    for used, parameter, option in ((weights, "sample_weight", "--weights"), (groups, "groups", "--groups")):
        if used and parameter not in signature(estimator.fit).parameters:
            raise ValueError(f"{type(estimator).__name__} does not take {option}")


def fit_table(
    estimator: Any,
    data: Dataset,
    on_progress: Callable[[float], None] = lambda share: None,
    jobs: int | None = None,
    on_warning: Callable[[str], None] = warnings.warn,
    trusted: Mapping[Any, Any] | None = None,
) -> Bundle:
    """`on_progress` hears the share of --by values that are done. They are spread over `jobs` cores.

    `trusted` holds the estimator's `like`: one for all rows, or one for each value. A value without one is left out.
    """
    names, kinds = zip(*((column.name, column.kind) for column in data.inputs), strict=True)
    job, holes = _Job(Columns(names, kinds, data.levels, data.zones), data.by, False), takes_holes(estimator)
    known = None if trusted is None or None in trusted else list(trusted)

    def usable() -> Iterator[Rows]:
        return (_named(rows.usable(holes), known, _is_refit(estimator, trusted)) for rows in data.batches())

    def with_estimators(lots: Iterable[Lot]) -> Iterator[tuple[Lot, dict[str | None, Any]]]:
        return ((lot, {value: _like(estimator, trusted, value) for value in lot.counts}) for lot in lots)

    fits: Any = {}
    if data.by is None and (data.small or not data.table.is_text):
        values: Iterable[str | None] = [None] * any(map(len, usable()))
        count, results = 1, (_fit(job, _like(estimator, trusted, None), None, data.n_rows, usable) for _ in values)
    else:
        grouped = Grouped(data, usable(), partial(_check_values, data))
        if len(grouped) > max(MANY_MODELS, data.n_rows / 2):
            raise ValueError(
                f"column {data.by!r} has {len(grouped):,} values in {data.n_rows:,} rows, too many for --by"
            )
        if len(grouped) > stored.FEW_MODELS:
            job, fits = job._replace(encode=True), StoredModels(Spool(), Spool())
        small = map_fits(
            partial(_fit_lot, job), with_estimators(grouped.small()), grouped.small_lots, _settings.jobs(jobs)
        )
        lots = chain(small, map(partial(_fit_lot, job), with_estimators(grouped.large())))
        values, count, results = grouped.values(), len(grouped), (fitted for lot in lots for fitted in lot)
    for value, model, remarks in results:
        fits[value] = model
        for remark in remarks:
            on_warning(remark)
        on_progress(len(fits) / count)
    if not fits and known is not None:
        raise ValueError(f"no row of {data.table.name} is complete and has a value of {data.by!r} that --like knows")
    if not fits:
        raise data.nothing_to_fit()
    if isinstance(fits, StoredModels):
        fits.put_in_order(values)
    else:
        fits = {value: fits[value] for value in values}
    options: dict[str, Any] = {"groups": data.groups} if data.groups else {}
    return Bundle(fits, data.inputs, data.label, data.by, options)


def _like(estimator: Any, trusted: Mapping[Any, Any] | None, value: str | None) -> Any:
    if trusted is None:
        return estimator
    own = copy(estimator)
    own.like = trusted[None if None in trusted else value]
    return own


def _is_refit(estimator: Any, like: Any) -> bool:
    """Whether a trusted model will screen the rows. No other fit uses their times."""
    return like is not None and stored_name(type(estimator)) == "steady"


def _named(rows: Rows, known: list[str] | None, timed: bool) -> Rows:
    """Without the rows that lack their --by value or a `known` one."""
    rows = rows if timed else replace(rows, time=None)
    if rows.by is not None and known is not None:
        return rows.take(np.flatnonzero(rows.by.is_in(known).fill_null(False)))
    return rows.take(np.flatnonzero(rows.by.is_not_null())) if rows.by is not None and rows.by.has_nulls() else rows


def _check_values(data: Dataset, values: int) -> None:
    if values > MOST_MODELS:
        raise ValueError(f"column {data.by!r} has over {MOST_MODELS:,} values, too many for --by")


def _fit_lot(job: _Job, task: tuple[Lot, dict[str | None, Any]]) -> list[_Fitted]:
    lot, estimators = task
    if len(lot.counts) == 1:
        return [_fit(job, estimators[value], value, count, lot.batches) for value, count in lot.counts.items()]
    (rows,) = lot.batches()
    return [_fit(job, estimators[value], value, len(own), partial(iter, [own])) for value, _, own in rows.split()]


def _fit(job: _Job, estimator: Any, value: str | None, count: int, batches: Batches) -> _Fitted:
    """Warnings come back as text, since this may run in another process."""
    where = "" if job.by is None else f"where {job.by!r} is {value!r}: "
    with warnings.catch_warnings(record=True) as caught:
        try:
            model = _model(estimator, job.columns, batches, count)
        except ValueError as error:
            raise ValueError(f"{where}{error}") from None
    if getattr(model, "estimator_", True) is None:  # a certified model without its fit could judge no row
        raise ValueError(f"{where}the fit inside the certified model failed; run it without --budget to see why")
    remarks = [f"{where}{warning.message}" for warning in caught]
    return _Fitted(value, Entry.of(value, model).joined() if job.encode else model, remarks)


def _model(estimator: Any, columns: Columns, batches: Batches, count: int) -> Any:
    model, cells, typed = copy(estimator), count * (len(columns.kinds) + 1), columns.marked
    if cells > KEPT_CELLS and hasattr(model, "fit_batches"):
        model.fit_batches(lambda: ((typed(b.X), b.y, b.weights, b.group_labels(), b.time) for b in batches() if len(b)))
    elif cells > MOST_CELLS_IN_MEMORY:
        raise ValueError(f"{count:,} rows are too many for {type(model).__name__}; only the plain default streams them")
    else:
        rows = joined(list(batches()))
        extra = {"sample_weight": rows.weights, "groups": rows.group_labels(), "time": rows.time}
        model.fit(typed(rows.X), rows.y, **{name: value for name, value in extra.items() if value is not None})
    if _is_refit(model, getattr(model, "like", None)):
        model.like = None  # it has done its work, and would double the size of the file
    vars(model).pop("feature_names_in_", None)  # so that it takes plain arrays without a warning in Python
    return model
