"""Brings together the rows of each --by value, in bounded memory and however they are spread over the table."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from steadfit.core.arrays import Array
from steadfit.core.runtime.processes import in_tasks
from steadfit.files.read.dataset import Dataset, Rows
from steadfit.files.spool import Frames

SHARE_CELLS = 4_000_000  # are sorted in memory at once: fewer need less of it, but cut the table into more pieces
MOST_ROWS_SENT = 200_000  # of one value, to another process; more stay here, where they stream and use threads

Batches = Callable[[], Iterator[Rows]]


class Lot(NamedTuple):
    """All rows of some values."""

    counts: dict[str | None, int]
    batches: Batches


def _natural_order(value: str) -> str:
    """T2 before T10."""
    return re.sub("[0-9]+", lambda digits: f"\0{len(digits[0]):04}{digits[0]}", value)


def _coded(rows: Rows, codes: dict[str, int]) -> Array:
    """Each row's value as a number. New values are added to `codes`; the lack of one counts as empty text."""
    if rows.by is None:
        return np.full(len(rows), codes.setdefault("", 0), np.int32)
    by = rows.by.fill_null("")
    distinct = by.unique(maintain_order=True)
    own = [codes.setdefault(value, len(codes)) for value in distinct.to_list()]
    return by.replace_strict(distinct, own, return_dtype=pl.Int32).to_numpy()


def _frame(rows: Rows, code: Array) -> pl.DataFrame:
    columns = vars(rows) | {"by": None, "code": code}
    return pl.DataFrame({name: cells for name, cells in columns.items() if cells is not None})


def _rows(frame: pl.DataFrame, by: pl.Series | None) -> Rows:
    arrays: dict[str, Any] = {cells.name: cells.to_numpy() for cells in frame.drop("code", "groups", strict=False)}
    return Rows(**arrays, groups=frame.get_column("groups", default=None), by=by)


class Grouped:
    """Sets the rows aside in shares, each with all rows of its values. `check` hears how many there are so far."""

    def __init__(self, data: Dataset, batches: Iterable[Rows], check: Callable[[int], None] = lambda _: None) -> None:
        self._frames, self._named = Frames(), data.by is not None
        self._shares = 1 + data.n_rows * (len(data.inputs) + 3) // SHARE_CELLS
        codes: dict[str, int] = {}
        self._counts = np.zeros(0, np.int64)
        for rows in filter(len, batches):
            code = _coded(rows, codes)
            check(len(codes))
            self._counts, before = np.bincount(code, minlength=len(codes)), self._counts
            self._counts[: len(before)] += before
            self._frames.deal(_frame(rows, code), pl.col("code") % self._shares)
        self._names = list(codes)
        self._order = np.array(sorted(codes.values(), key=lambda code: _natural_order(self._names[code])), np.int64)
        small = self._order[self._counts[self._order] <= MOST_ROWS_SENT]
        self._members = [small[small % self._shares == share] for share in range(self._shares)]
        self.small_lots = sum(1 for members in self._members for _ in in_tasks(self._counts[members].tolist()))

    def __len__(self) -> int:
        return len(self._names)

    def values(self) -> Iterator[str | None]:
        """In their natural order."""
        return (self._names[code] or None for code in self._order)

    def _counted(self, codes: Array) -> dict[str | None, int]:
        return {self._names[code] or None: int(self._counts[code]) for code in codes.tolist()}

    def _by(self, counts: dict[str | None, int]) -> pl.Series | None:
        places = np.repeat(np.arange(len(counts)), list(counts.values()))
        return pl.Series(list(counts), dtype=pl.String).gather(places) if self._named else None

    def small(self) -> Iterator[Lot]:
        """Lots that are in memory, as one batch, and can be sent to another process."""
        for share, members in enumerate(self._members):
            if not len(members):
                continue
            rank = pl.col("code").replace_strict(members, np.arange(len(members)), default=None)
            frame = pl.concat(part.with_columns(rank).drop_nulls("code") for part in self._frames.under(share))
            rows, counts = _rows(frame.sort("code", maintain_order=True), None), self._counts[members]
            tasks, ends = list(in_tasks(counts.tolist())), np.append(0, counts.cumsum())
            for task, (start, end) in zip(tasks, pairwise(ends[[0, *(task.stop for task in tasks)]]), strict=True):
                own = self._counted(members[task.start : task.stop])
                yield Lot(own, partial(iter, [replace(rows.take(slice(start, end)), by=self._by(own))]))

    def large(self) -> Iterator[Lot]:
        """The other values, one to a lot. Their rows are read again in each pass."""
        for code in self._order[self._counts[self._order] > MOST_ROWS_SENT].tolist():
            yield Lot(self._counted(np.array([code])), partial(self._streamed, code))

    def _streamed(self, code: int) -> Iterator[Rows]:
        for part in self._frames.under(code % self._shares):
            if len(own := part.filter(code=code) if len(self) > self._shares else part):
                yield _rows(own, self._by({self._names[code] or None: len(own)}))
