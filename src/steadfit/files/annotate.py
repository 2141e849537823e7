"""Hands each row of a table to its model, counts the reasons, and writes the rows with new columns.

A few models meet their rows as these are read. For many, the rows of each value are first brought together, so that
each model is built once and the work spreads over processes; the new columns are then put back in the table's order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from steadfit.core.arrays import Array
from steadfit.core.runtime.processes import map_fits
from steadfit.files.grouping import Batches, Grouped, Lot
from steadfit.files.model import stored
from steadfit.files.read.dataset import Dataset, Rows
from steadfit.files.spool import Frames
from steadfit.files.verdicts import Tally
from steadfit.files.write.output import table_writer, with_new_names

BLOCK_ROWS = 500_000  # are put back in order at once: fewer need less memory, but cut the results into more pieces

# What each new column holds for a row that no model takes. Its type is the column's type.
Blanks = Mapping[str, float | bool | str]
Tallies = dict[str | None, Tally]


class Reviewer(Protocol):
    """What a command does with the rows of some models."""

    def prepare(self, batches: Batches) -> None:
        """It may read all its rows before it meets the first."""

    def annotate(self, value: str | None, rows: Rows) -> dict[str, Array]:
        """The new columns, "reason" among them."""

    def finish(self, tallies: Tallies, batches: Batches) -> Any:
        """What it has found, once it has met all rows. They can be read again."""


@dataclass(frozen=True)
class Destination:
    path: Path | None  # None is standard output


@dataclass
class Counts:
    total: Tally = field(default_factory=Tally)
    unknown: list[str] = field(default_factory=list)  # the --by values that have no model
    renamed: dict[str, str] = field(default_factory=dict)  # the new columns that had to take another name


class _Review(NamedTuple):
    total: Tally
    unknown: list[str]
    found: Any


class _Job(NamedTuple):
    reviewer: Callable[[dict[Any, Any]], Reviewer]
    blanks: Blanks  # empty if no column is written


class _Pass:
    """Over the rows of some models, which are all in memory."""

    def __init__(self, job: _Job, models: dict[Any, Any], batches: Batches) -> None:
        self._models, self._reviewer, self._blanks = models, job.reviewer(models), job.blanks
        self._tallies: Tallies = defaultdict(Tally)
        self._reviewer.prepare(batches)

    def add(self, rows: Rows) -> list[pl.Series]:
        """Returns the new columns."""
        added = {name: _column(len(rows), blank) for name, blank in self._blanks.items()}
        for value, places, part in rows.split():
            if value in self._models:
                columns = self._reviewer.annotate(value, part)
            else:
                columns = {"reason": np.full(len(part), "missing" if value is None else "no_model")}
                columns |= {"clean": part.y} if "clean" in added else {}
            self._tallies[value].add(columns["reason"])
            for name, values in columns.items() if added else ():
                added[name][places] = values
        return [as_series(name, values) for name, values in added.items()]

    def finish(self, batches: Batches) -> _Review:
        known = {value: tally for value, tally in self._tallies.items() if value in self._models}
        unknown = [value for value in self._tallies if value is not None and value not in known]
        return _Review(sum(self._tallies.values(), Tally()), unknown, self._reviewer.finish(known, batches))


_Task = tuple[Lot, dict[Any, Callable[[], Any]]]


def _review(job: _Job, task: _Task, keep: Callable[[pl.DataFrame], None]) -> _Review:
    lot, builders = task
    own = _Pass(job, {value: build() for value, build in builders.items()}, lot.batches)
    for rows in lot.batches():
        if added := own.add(rows):
            keep(pl.DataFrame([pl.Series("_row", rows.numbers - 1), *added]))
    return own.finish(lot.batches)


def _review_apart(job: _Job, task: _Task) -> tuple[_Review, list[pl.DataFrame]]:
    frames: list[pl.DataFrame] = []
    return _review(job, task, frames.append), frames


class _Unshuffled:
    """Takes the new columns in any order of rows, and then gives them batch by batch in the table's."""

    def __init__(self) -> None:
        self._frames, self._rows = Frames(), 0
        self._waiting: list[pl.DataFrame] = []
        self._blocks, self._ready = self._in_order(), pl.DataFrame()

    def keep(self, frame: pl.DataFrame) -> None:
        self._waiting.append(frame)
        self._rows += len(frame)
        if self._rows >= BLOCK_ROWS:
            self._deal()

    def _deal(self) -> None:
        if self._waiting:
            self._frames.deal(pl.concat(self._waiting, rechunk=True), pl.col("_row") // BLOCK_ROWS)
        self._waiting, self._rows = [], 0

    def _in_order(self) -> Iterator[pl.DataFrame]:
        self._deal()
        for block in self._frames.keys():  # noqa: SIM118
            yield pl.concat(self._frames.under(block)).sort("_row").drop("_row")

    def add(self, rows: Rows) -> list[pl.Series]:
        while len(self._ready) < len(rows):
            if (block := next(self._blocks, None)) is None:
                raise ValueError("the table changed while it was being read; work on a copy of it")
            self._ready = pl.concat([self._ready, block]) if len(self._ready) else block
        given, self._ready = self._ready[: len(rows)], self._ready[len(rows) :]
        return given.get_columns()


def _reviews(
    data: Dataset, models: Mapping[Any, Any], job: _Job, results: _Unshuffled, jobs: int | None
) -> Iterator[_Review]:
    def task(lot: Lot) -> _Task:
        return lot, {value: stored.builder(models, value) for value in lot.counts if value in models}

    grouped = Grouped(data, data.batches())
    small = map_fits(partial(_review_apart, job), map(task, grouped.small()), grouped.small_lots, jobs)
    for done, (review, frames) in enumerate(small, 1):
        for frame in frames:
            results.keep(frame)
        data.table.on_progress(done / grouped.small_lots)
        yield review
    yield from (_review(job, task(lot), results.keep) for lot in grouped.large())


def annotate_table(
    data: Dataset,
    models: Mapping[Any, Any],
    reviewer: Callable[[dict[Any, Any]], Reviewer],
    hear: Callable[[Any], None],
    blanks: Blanks,
    out: Destination | None,
    jobs: int | None = None,
) -> Counts:
    """`reviewer` makes one for some of the models, and must pickle. `hear` is given what each has found."""
    job, counts = _Job(reviewer, blanks if out else {}), Counts()

    def count(review: _Review) -> None:
        counts.total += review.total
        counts.unknown += review.unknown
        hear(review.found)

    columns = _Pass(job, dict(models), data.batches) if len(models) <= stored.FEW_MODELS else _Unshuffled()
    if isinstance(columns, _Unshuffled):
        for review in _reviews(data, models, job, columns, jobs):
            count(review)
    if out:
        counts.renamed = _write(data, columns.add, blanks, out)
    if isinstance(columns, _Pass):
        for rows in () if out else data.batches():
            columns.add(rows)
        count(columns.finish(data.batches))
    return counts


def _write(data: Dataset, added: Callable[[Rows], list[pl.Series]], blanks: Blanks, out: Destination) -> dict[str, str]:
    kept = data.table.real_columns()
    header = with_new_names([data.table.names[place] for place in kept], list(blanks))
    with table_writer(out.path, header, verbatim=data.table.is_text) as write:
        for rows, cells in data.with_cells(kept):
            write(cells.hstack(added(rows)))
    return {name: written for name, written in zip(blanks, header[len(kept) :], strict=True) if name != written}


class Words:
    """A column of few distinct words. As numbers they reach Polars many times as fast."""

    def __init__(self, rows: int, blank: str) -> None:
        self.codes, self.words = np.zeros(rows, np.uint8), {blank: 0}

    def __setitem__(self, places: Array, values: Array) -> None:
        while len(values):
            self.codes[places] = self.words.setdefault(str(values[0]), len(self.words))
            others = np.flatnonzero(values != values[0])
            places, values = places[others], values[others]


def _column(rows: int, blank: Any) -> Array | Words:
    return Words(rows, blank) if isinstance(blank, str) else np.full(rows, blank)


def as_series(name: str, values: Array | Words) -> pl.Series:
    if isinstance(values, Words):
        return pl.Series(name, list(values.words), pl.String).gather(values.codes)
    if values.dtype.kind in "OUT":
        return pl.Series(name, values.tolist(), pl.String)
    return pl.Series(name, values, nan_to_null=True)
