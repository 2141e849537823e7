"""The events among a table's rows, for each --by value."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from steadfit.core.arrays import Array
from steadfit.estimators.inputs._cells import TIMES
from steadfit.estimators.steady._events import Flagged, merge, times_around
from steadfit.files.bundle import Column
from steadfit.files.grouping import Batches
from steadfit.files.read.dataset import Rows
from steadfit.files.verdicts import Verdict
from steadfit.files.write.output import as_written, table_writer, with_new_names

ROW_NUMBER = Column("row")
SCHEMA = {
    "value": pl.String, "start": pl.Float64, "end": pl.Float64, "rows": pl.Int64, "reason": pl.String,
    "excess": pl.Float64,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Events:
    table: pl.DataFrame  # of SCHEMA, where "value" is that of --by and a date is in seconds
    time: Column
    untimed: int  # flagged rows that are in no event

    @property
    def in_hours(self) -> bool:
        return self.time.kind in TIMES

    def of(self, value: str | None) -> "Events":
        return Events(self.table.filter(pl.col("value").eq_missing(value)), self.time, 0)

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        """In the order of time."""
        table = pl.concat([part.table for part in parts]).sort("start", "value")
        return cls(table, parts[0].time, sum(part.untimed for part in parts))

    def largest(self, count: int) -> pl.DataFrame:
        return self.table.sort(pl.col("excess").abs(), "rows", descending=True, maintain_order=True).head(count)

    def written(self, table: pl.DataFrame) -> pl.DataFrame:
        """Some of the events, with their times as a file holds them."""
        if self.time is ROW_NUMBER:
            return table.with_columns(pl.col("start", "end").cast(pl.Int64))
        return table.with_columns(**{end: as_written(table[end].to_numpy(), self.time) for end in ("start", "end")})

    def write(self, path: Path | None, by: str | None) -> None:
        header = with_new_names([by] if by else [], list(SCHEMA)[1:])
        with table_writer(path, header, shown=True) as write:
            write(self.written(self.table if by else self.table.drop("value")).fill_nan(None))


class EventFinder:
    """Hears the verdict on every row, and keeps the flagged ones."""

    def __init__(self, time: Column | None) -> None:
        self._time = time
        self._parts: dict[str | None, list[Flagged]] = defaultdict(list)

    def times(self, rows: Rows) -> Array:
        return rows.numbers.astype(float) if rows.time is None else rows.time

    def add(self, value: str | None, rows: Rows, verdict: Verdict) -> None:
        flagged = Flagged.of(self.times(rows), rows.y, verdict.expected, verdict.flagged, verdict.reason)
        self._parts[value].append(flagged)

    def finish(self, batches: Batches) -> Events:
        """With a column of times, this reads the table once more."""
        flagged = {value: Flagged.joined(self._parts.pop(value)) for value in list(self._parts)}
        time, values, found = self._time or ROW_NUMBER, [], []
        around = self._around({value: rows.moments() for value, rows in flagged.items()}, batches) if self._time else {}
        for value, rows in flagged.items():
            first, last, *rest = merge(rows, around.get(value), time.kind in TIMES)
            values += [value] * len(first)
            found.append((rows.time[first], rows.time[last], *rest))
        columns = [values, *map(np.concatenate, zip(*found, strict=True))]
        table = pl.DataFrame(dict(zip(SCHEMA, columns, strict=True)) if values else None, SCHEMA)
        return Events(table, time, sum(rows.untimed for rows in flagged.values()))

    def _around(self, moments: dict[str | None, Array], batches: Batches) -> dict[str | None, Array]:
        """Batches wait until they outweigh what is kept, so that each time is sorted only a few times."""
        kept = {value: [np.empty(0)] for value, own in moments.items() if len(own)}
        for batch in batches() if kept else ():
            for value, _, rows in batch.split():
                if parts := kept.get(value):
                    parts.append(times_around(moments[value], self.times(rows)))
                    if sum(map(len, parts)) > 2 * len(parts[0]):
                        parts[:] = [times_around(moments[value], *parts)]
        return {value: times_around(moments[value], *parts) for value, parts in kept.items()}
