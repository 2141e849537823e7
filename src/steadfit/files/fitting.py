"""Fits an estimator to a table, or one to each value of a column, in bounded memory where the estimator can."""

import io
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import polars as pl
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from steadfit.estimators._columns import Columns
from steadfit.files.bundle import Bundle
from steadfit.files.dataset import KEPT_CELLS, Dataset, Rows, joined
from steadfit.files.verdicts import takes_holes

MOST_MODELS = 10_000  # more values of --by than this mean that it names a column of measurements or ids
MOST_CELLS_IN_MEMORY = 200_000_000  # for the estimators that need all rows at once: 1.6 GB before their own copies
SPOOL_IN_MEMORY = 64 * 2**20  # bytes of rows that are set aside; the rest goes to a temporary file

Batches = Callable[[], Iterator[Rows]]


def check_columns(estimator: Any, weights: bool, groups: bool) -> None:
    for used, parameter, option in ((weights, "sample_weight", "--weights"), (groups, "groups", "--groups")):
        if used and not has_fit_parameter(estimator, parameter):
            raise ValueError(f"{type(estimator).__name__} does not take {option}")


def fit_table(estimator: Any, data: Dataset, on_progress: Callable[[float], None] = lambda share: None) -> Bundle:
    """`on_progress` hears the share of --by values that are done."""
    fits: dict[str | None, Any] = {}
    holes = takes_holes(estimator)
    if data.by is None and (data.small or not data.table.is_text):
        fits[None] = _fit(estimator, lambda: (rows.usable(holes) for rows in data.batches()), data.n_rows, data)
    else:
        with tempfile.SpooledTemporaryFile(SPOOL_IN_MEMORY) as file:
            spool = _Spool(file, data, holes)
            for value in sorted(spool.counts, key=_natural_order):
                try:
                    fits[value] = _fit(estimator, partial(spool.batches, value), spool.counts[value], data)
                except ValueError as error:
                    if value is None:
                        raise
                    raise ValueError(f"where {data.by!r} is {value!r}: {error}") from None
                on_progress(len(fits) / len(spool.counts))
    if not fits:
        raise data.nothing_to_fit()
    options: dict[str, Any] = {"groups": data.groups} if data.groups else {}
    return Bundle(fits, data.inputs, data.label, data.by, options)


def _natural_order(value: str | None) -> list[tuple[int, str]]:
    """T2 before T10."""
    parts = re.split("([0-9]+)", value or "")
    return [(len(part) if place % 2 else 0, part) for place, part in enumerate(parts)]


def _fit(estimator: Any, batches: Batches, count: int, data: Dataset) -> Any:
    if not any(map(len, batches())):
        raise data.nothing_to_fit()
    model, cells = clone(estimator), count * (len(data.inputs) + 1)
    names, kinds = zip(*((column.name, column.kind) for column in data.inputs), strict=True)
    typed = Columns(names, kinds, data.levels).marked
    if cells > KEPT_CELLS and hasattr(model, "fit_batches"):
        model.fit_batches(lambda: ((typed(b.X), b.y, b.weights, b.group_labels()) for b in batches() if len(b)))
    elif cells > MOST_CELLS_IN_MEMORY:
        raise ValueError(f"{count:,} rows are too many for {type(model).__name__}; the default estimator streams them")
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
                if len(self.counts) > MOST_MODELS:
                    raise ValueError(f"column {data.by!r} has over {MOST_MODELS:,} values, too many for --by")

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
