"""Fits an estimator to a table, or one to each value of a column, in bounded memory where the estimator can."""

import io
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import polars as pl
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from steadfit.core.processes import map_fits
from steadfit.estimators import _settings
from steadfit.estimators._columns import Columns
from steadfit.files.bundle import Bundle
from steadfit.files.dataset import KEPT_CELLS, Dataset, Rows, joined
from steadfit.files.verdicts import takes_holes

MOST_MODELS = 1_000_000  # values of --by: all their models are in memory at once
MANY_MODELS = 10_000  # more values, with under two rows each, mean that --by names a column of measurements or ids
MOST_ROWS_SENT = 200_000  # of one value, to another process; more stay here, where they stream and use threads
MOST_CELLS_IN_MEMORY = 200_000_000  # for the estimators that need all rows at once: 1.6 GB before their own copies
SPOOL_IN_MEMORY = 64 * 2**20  # bytes of rows that are set aside; the rest goes to a temporary file

Batches = Callable[[], Iterator[Rows]]


class _Task(NamedTuple):
    value: str | None
    rows: int
    batches: Batches


class _Fitted(NamedTuple):
    value: str | None
    model: Any
    warnings: list[str]


def check_columns(estimator: Any, weights: bool, groups: bool) -> None:
    for used, parameter, option in ((weights, "sample_weight", "--weights"), (groups, "groups", "--groups")):
        if used and not has_fit_parameter(estimator, parameter):
            raise ValueError(f"{type(estimator).__name__} does not take {option}")


def fit_table(
    estimator: Any,
    data: Dataset,
    on_progress: Callable[[float], None] = lambda share: None,
    jobs: int | None = None,
    on_warning: Callable[[str], None] = warnings.warn,
) -> Bundle:
    """`on_progress` hears the share of --by values that are done. They are spread over `jobs` cores."""
    names, kinds = zip(*((column.name, column.kind) for column in data.inputs), strict=True)
    fit, holes = partial(_fit, estimator, Columns(names, kinds, data.levels), data.by), takes_holes(estimator)
    fits: dict[str | None, Any] = {}

    def keep(results: Iterable[_Fitted], count: int) -> None:
        for value, model, remarks in results:
            fits[value] = model
            for remark in remarks:
                on_warning(remark)
            on_progress(len(fits) / count)

    def usable() -> Iterator[Rows]:
        return (rows.usable(holes) for rows in data.batches())

    if data.by is None and (data.small or not data.table.is_text):
        if any(map(len, usable())):
            keep([fit(_Task(None, data.n_rows, usable))], 1)
    else:
        _check_values(data)
        with tempfile.SpooledTemporaryFile(SPOOL_IN_MEMORY) as file:
            spool = _Spool(file, data, holes)
            counts = {value: spool.counts[value] for value in sorted(spool.counts, key=_natural_order)}
            small = [value for value, count in counts.items() if count <= MOST_ROWS_SENT]
            sent = (_Task(value, counts[value], partial(iter, list(spool.batches(value)))) for value in small)
            keep(map_fits(fit, sent, len(small), _settings.jobs(jobs)), len(counts))
            large = (
                _Task(value, counts[value], partial(spool.batches, value)) for value in counts if value not in fits
            )
            keep(map(fit, large), len(counts))
            fits = {value: fits[value] for value in counts}
    if not fits:
        raise data.nothing_to_fit()
    options: dict[str, Any] = {"groups": data.groups} if data.groups else {}
    return Bundle(fits, data.inputs, data.label, data.by, options)


def _check_values(data: Dataset) -> None:
    """In a pass of its own, so that the refusal is quick."""
    if data.by is None or data.n_rows <= MANY_MODELS:
        return
    values: set[str] = set()
    for rows in data.batches():
        assert rows.by is not None
        values.update(rows.by.drop_nulls().unique())
        if len(values) > MOST_MODELS:
            raise ValueError(f"column {data.by!r} has over {MOST_MODELS:,} values, too many for --by")
    if len(values) > max(MANY_MODELS, data.n_rows / 2):
        raise ValueError(f"column {data.by!r} has {len(values):,} values in {data.n_rows:,} rows, too many for --by")


def _natural_order(value: str | None) -> list[tuple[int, str]]:
    """T2 before T10."""
    parts = re.split("([0-9]+)", value or "")
    return [(len(part) if place % 2 else 0, part) for place, part in enumerate(parts)]


def _fit(estimator: Any, columns: Columns, by: str | None, task: _Task) -> _Fitted:
    """Warnings come back as text, since this may run in another process."""
    where = "" if by is None else f"where {by!r} is {task.value!r}: "
    with warnings.catch_warnings(record=True) as caught:
        try:
            model = _model(estimator, columns, task.batches, task.rows)
        except ValueError as error:
            raise ValueError(f"{where}{error}") from None
    if getattr(model, "estimator_", True) is None:  # a certified model without its fit could judge no row
        raise ValueError(f"{where}the fit inside the certified model failed; run it without --budget to see why")
    return _Fitted(task.value, model, [f"{where}{warning.message}" for warning in caught])


def _model(estimator: Any, columns: Columns, batches: Batches, count: int) -> Any:
    model, cells, typed = clone(estimator), count * (len(columns.kinds) + 1), columns.marked
    if cells > KEPT_CELLS and hasattr(model, "fit_batches"):
        model.fit_batches(lambda: ((typed(b.X), b.y, b.weights, b.group_labels()) for b in batches() if len(b)))
    elif cells > MOST_CELLS_IN_MEMORY:
        raise ValueError(f"{count:,} rows are too many for {type(model).__name__}; only the plain default streams them")
    else:
        rows = joined(list(batches()))
        extra = {"sample_weight": rows.weights, "groups": rows.group_labels()}
        model.fit(typed(rows.X), rows.y, **{name: value for name, value in extra.items() if value is not None})
    del model.feature_names_in_  # in Python it takes plain arrays without a warning; `columns_` has the names
    return model


class _Spool:
    """The usable rows of each --by value, set aside so that no pass of a fit parses text or reads others' rows."""

    def __init__(self, file: IO[bytes], data: Dataset, holes: bool) -> None:
        self._file = file
        self._pieces: dict[str | None, list[tuple[int, int]]] = {}
        self.counts: dict[str | None, int] = {}
        for batch in data.batches():
            for value, _, rows in batch.usable(holes).split():
                if len(rows) and (value is not None or data.by is None):
                    self._add(value, rows)

    def _add(self, value: str | None, rows: Rows) -> None:
        columns = {"X": rows.X, "y": rows.y, "numbers": rows.numbers, "weights": rows.weights, "groups": rows.groups}
        piece = io.BytesIO()
        pl.DataFrame({name: cells for name, cells in columns.items() if cells is not None}).write_ipc(piece)
        self._pieces.setdefault(value, []).append((self._file.tell(), piece.tell()))
        self._file.write(piece.getvalue())
        self.counts[value] = self.counts.get(value, 0) + len(rows)

    def batches(self, value: str | None) -> Iterator[Rows]:
        for start, size in self._pieces[value]:
            self._file.seek(start)
            frame = pl.read_ipc(self._file.read(size))
            arrays: dict[str, Any] = {cells.name: cells.to_numpy() for cells in frame.drop("groups", strict=False)}
            yield Rows(**arrays, groups=frame.get_column("groups", default=None))
