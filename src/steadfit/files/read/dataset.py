"""A table's columns in their roles: inputs, label, weights, groups and time, as arrays."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from steadfit.core.arrays import Array
from steadfit.files.bundle import Column
from steadfit.files.read.columns import NotNumbersError, NumberColumn, labels, proven_marks
from steadfit.files.read.doubts import MARKS
from steadfit.files.read.levels import LevelColumn
from steadfit.files.read.margins import bad_rows
from steadfit.files.read.source import Format
from steadfit.files.read.table import Batch, Table

KEPT_CELLS = 8_000_000  # up to here the numbers are parsed once and kept; beyond, the file is read again in each pass
KEPT_BYTES = 100_000_000  # of text cells: a file with no more is not read a second time for its numbers


@dataclass(frozen=True)
class Roles:
    """Column names, as the user gave them."""

    x: Sequence[str]
    y: str | None = None
    weights: str | None = None
    groups: str | None = None
    by: str | None = None
    durations: Sequence[str] = ()  # the inputs that a saved model takes as durations
    time: str | None = None  # by default the first date input
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)  # inputs, with a saved model's levels
    find_categories: bool = False  # whether other inputs that hold text or booleans are categories too
    new_levels: bool = False  # whether `categories` gain the levels that their cells add
    choices: Mapping[str, str] = field(default_factory=dict)  # a saved model's --decimal or --date-order, by column

    @property
    def names(self) -> list[str]:
        return [name for name in (*self.x, self.y, self.weights, self.groups, self.by, self.time) if name is not None]


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, with NaN for what is missing."""

    X: Array
    y: Array  # all NaN if no column is the label
    numbers: Array  # each row's place among the table's rows, from 1
    weights: Array | None = None
    groups: pl.Series | None = None
    by: pl.Series | None = None
    time: Array | None = None

    def __len__(self) -> int:
        return len(self.X)

    def take(self, rows: Array | slice) -> "Rows":
        """By a slice, or an array of indices."""
        weights, time = (None if values is None else values[rows] for values in (self.weights, self.time))
        groups, by = (None if text is None else text[rows] for text in (self.groups, self.by))
        return Rows(self.X[rows], self.y[rows], self.numbers[rows], weights, groups, by, time)

    def usable(self, holes: bool) -> "Rows":
        """The rows that a fit can use."""
        usable = placed(self.X, holes) & ~np.isnan(self.y)
        if self.weights is not None:
            usable &= self.weights > 0
        return self if usable.all() else self.take(np.flatnonzero(usable))

    def labels_in_use(self) -> Array:
        """y, but NaN in the rows that have no weight."""
        return self.y if self.weights is None else np.where(self.weights > 0, self.y, np.nan)

    def group_labels(self) -> Array | None:
        return None if self.groups is None else self.groups.fill_null("").to_numpy()

    def split(self) -> Iterator[tuple[str | None, Array, "Rows"]]:
        """Each `by` value with the indices of its rows and those rows. Rows without one come under None."""
        if self.by is None:
            yield None, np.arange(len(self)), self
            return
        places = self.by.rename("by").to_frame().with_row_index().group_by("by", maintain_order=True).agg("index")
        order, start = places["index"].explode().to_numpy().astype(np.intp), 0
        together = self.take(order)
        for value, end in zip(places["by"].to_list(), places["index"].list.len().cum_sum().to_list(), strict=True):
            yield value, order[start:end], together.take(slice(start, end))
            start = end


def placed(X: Array, holes: bool) -> Array:
    """Which rows have all their inputs or, if a model takes rows with `holes`, at least one."""
    return np.asarray(~(np.isnan(X).all(axis=1) if holes else np.isnan(X).any(axis=1)))


def joined(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    X, y, numbers, weights, time = (
        None if getattr(parts[0], name) is None else np.concatenate([getattr(part, name) for part in parts])
        for name in ("X", "y", "numbers", "weights", "time")
    )
    groups, by = (
        None if getattr(parts[0], name) is None else pl.concat([getattr(part, name) for part in parts])
        for name in ("groups", "by")
    )
    return Rows(X, y, numbers, weights, groups, by, time)  # type: ignore[arg-type]


class Dataset:
    """Reads the table once on construction, so that every unreadable cell is found before any work starts."""

    def __init__(self, table: Table, roles: Roles, form: Format) -> None:
        self.table, self._form = table, form

        def numbers(name: str, **allowed: bool) -> NumberColumn:
            place = table.find(name)
            option = "decimal" if (choice := roles.choices.get(name)) in MARKS else "date_order"
            own = replace(form, **{option: getattr(form, option) or choice})  # type: ignore[arg-type]
            return NumberColumn(table.names[place], place, own, **allowed)

        declared = {table.find(name): levels for name, levels in roles.categories.items()}
        places = [table.find(name) for name in roles.x]
        if strays := sorted(declared.keys() - places):
            raise ValueError(f"--categorical names column {table.names[strays[0]]!r}, which is no input (--x)")
        self._find_categories = roles.find_categories
        self._x: list[NumberColumn | LevelColumn] = [
            LevelColumn(table.names[place], place, form, declared[place], learns=roles.new_levels)
            if place in declared
            else numbers(name, dates=True, durations=name in roles.durations)
            for name, place in zip(roles.x, places, strict=True)
        ]
        self._time = None if roles.time is None else numbers(roles.time, dates=True)
        self._y = None if roles.y is None else numbers(roles.y)
        self._weights = None if roles.weights is None else numbers(roles.weights, signed=False)
        self._groups, self._by = (None if name is None else table.find(name) for name in (roles.groups, roles.by))
        if self._y and self._y.place in [column.place for column in self._x]:
            raise ValueError(f"column {self._y.name!r} is both an input (--x) and the label (--y)")
        text = [place for place in (self._groups, self._by) if place is not None]
        self._used = sorted({*(column.place for column in self._numeric), *text})
        self._surveyed_batches: list[Batch] = []
        self.n_rows = self._survey()
        self.small = self.n_rows * len(self._used) <= KEPT_CELLS
        self._kept: list[Rows] | None = None
        self.inputs = tuple(Column(column.name, column.kind) for column in self._x)
        self.levels = tuple(column.levels for column in self._x)
        self.zones = tuple(column.zone if isinstance(column, NumberColumn) else "" for column in self._x)
        dates = (column for column in self._x if isinstance(column, NumberColumn) and column.kind == "date")
        self._time = self._time or next(dates, None)
        self.time = None if self._time is None else Column(self._time.name, self._time.kind)
        self.label = None if self._y is None else Column(self._y.name)
        self.groups, self.by = (None if place is None else table.names[place] for place in (self._groups, self._by))

    @property
    def _numeric(self) -> list[NumberColumn | LevelColumn]:
        """The columns that become numbers."""
        return list(dict.fromkeys(column for column in (*self._x, self._y, self._weights, self._time) if column))

    def _surveyed(self, column: NumberColumn | LevelColumn, batch: Batch) -> NumberColumn | LevelColumn:
        """An input after one more batch. The first batch with values may show it to be a category."""
        doubt = ""
        if not (self._find_categories and batch.column(column.place).dtype == pl.Boolean and not column.filled):
            try:
                column.survey(batch)
                return column
            except NotNumbersError as error:
                if not self._find_categories:
                    raise
                doubt = str(error)
        column = LevelColumn(column.name, column.place, self._form, doubt=doubt)
        column.survey(batch)
        return column

    def _survey(self) -> int:
        rows = size = 0
        values: set[str] = set()  # of --by, each of which has a budget
        for batch in self.table.batches(self._used):
            rows += len(batch.lines)
            size += int(batch.frame.estimated_size()) + 16 * math.prod(batch.frame.shape)  # with each text's header
            if self.table.is_text and size <= KEPT_BYTES and rows * len(self._used) <= KEPT_CELLS:
                self._surveyed_batches.append(batch)
            else:
                self._surveyed_batches.clear()
            self._x = [self._surveyed(column, batch) for column in self._x]
            for column in self._numeric[len(self._x) :]:
                column.survey(batch)
            if self._form.budget and self._by is not None:
                values.update(labels(batch, self._by, self.table.names[self._by], self._form).drop_nulls().unique())
        if not rows:
            raise ValueError(f"{self.table.name} has a header but no rows")
        marks = {mark for column in self._numeric if (mark := column.decimal_mark)}
        separators = {source.separator for source in self.table.sources}
        if not marks and separators & {";", "\t"}:
            marks = proven_marks(next(self.table.batches(range(len(self.table.names)))))
        for column in self._numeric:
            column.settle(marks, separators)
        budget = bad_rows(self._form.budget, rows, max(len(values), 1))
        for column in self._numeric if self._form.budget else ():
            if column is not self._time:  # which serves the events only
                column.check_margin(self._surveyed_batches or self.table.batches([column.place]), budget)
        return rows

    @property
    def choices(self) -> dict[str, str]:
        """For each column that needs one, the value of --decimal or --date-order that gives its reading again."""
        return {column.name: column.choice for column in self._numeric if column.choice}

    @property
    def notes(self) -> list[str]:
        levels = (note for column in self._x if isinstance(column, LevelColumn) for note in column.notes)
        return [*self.table.notes, *levels, *(f"Column {name!r} has no values." for name in self.empty_columns)]

    @property
    def empty_columns(self) -> list[str]:
        return [column.name for column in self._numeric if not column.filled]

    def _rows(self, batch: Batch, before: int) -> Rows:
        count = len(batch.lines)
        groups, by = (
            None if place is None else labels(batch, place, self.table.names[place], self._form)
            for place in (self._groups, self._by)
        )
        inputs = {column: column.values(batch) for column in self._x}
        time = None
        if self._time:
            time = inputs[self._time] if self._time in inputs else self._time.values(batch)
        return Rows(
            np.column_stack(list(inputs.values())),
            self._y.values(batch) if self._y else np.full(count, np.nan),
            np.arange(before + 1, before + 1 + count),
            self._weights.values(batch) if self._weights else None,
            groups,
            by,
            time,
        )

    def with_cells(self, columns: Sequence[int]) -> Iterator[tuple[Rows, pl.DataFrame]]:
        """Each batch of rows, beside these columns as they were read."""
        before, read, self._surveyed_batches = 0, self._surveyed_batches, []
        enough = read and set(columns) <= set(self._used)
        for batch in read if enough else self.table.batches(sorted({*columns, *self._used})):
            yield self._rows(batch, before), batch.frame.select(map(str, columns))
            before += len(batch.lines)
        if before != self.n_rows:
            raise ValueError(f"{self.table.name} changed while it was being read; work on a copy of it")

    def batches(self) -> Iterator[Rows]:
        fresh = (rows for rows, _ in self.with_cells([]))
        if self.small and self._kept is None:
            self._kept = list(fresh)
        return fresh if self._kept is None else iter(self._kept)

    def arrays(self) -> tuple[Array, Array]:
        """X and y of all complete rows, in memory."""
        rows = joined([rows.usable(holes=False) for rows in self.batches()])
        if not len(rows):
            raise self.nothing_to_fit()
        return rows.X, rows.y

    def nothing_to_fit(self) -> ValueError:
        if empty := self.empty_columns:
            return ValueError(f"column {empty[0]!r} of {self.table.name} has no values")
        weighted = " and a weight above 0" if self._weights else ""
        return ValueError(f"no row of {self.table.name} has a value in every column that the fit uses{weighted}")
