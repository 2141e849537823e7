"""Reads a Parquet file in batches, with its own types.

Through PyArrow, which reads page by page. Polars loads a whole row group, and some writers put all rows in one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from steadfit.files.read.source import Cells

BATCH_ROWS = 2**18  # more spend less time in Python, fewer need less memory
BATCH_CELLS = 2**22  # cuts that down for wide tables
BUFFER_BYTES = 2**18  # read ahead for each column
DECIMAL_DIGITS = 38  # the most that Polars holds


class ParquetFile:
    unit = "row"
    separator: str | None = None

    def __init__(self, path: Path, name: str) -> None:
        self.name, self._path = name, path
        self.notes: list[str] = []
        self._int96_unit = "us"
        with self._open() as file:
            self.names: list[str] = file.schema_arrow.names
            self._int96_unit = _int96_unit(file)
        if twice := [column for column, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"{name} has several columns called {twice[0]!r}; rename all but one")

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with self._path.open("rb") as raw:
                yield pq.ParquetFile(
                    raw, buffer_size=BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit=self._int96_unit
                )
        except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
            raise ValueError(f"{self.name} is not a readable Parquet file: {str(error).splitlines()[0]}") from None

    def read(self, columns: Sequence[int]) -> Iterator[tuple[Cells, float]]:
        names, done = [self.names[place] for place in columns], 0
        with self._open() as file:
            for batch in file.iter_batches(max(1, min(BATCH_ROWS, BATCH_CELLS // len(names))), columns=names):
                arrays = [batch[name].cast(_held_by_polars(batch[name].type)) for name in names]
                frame = pl.DataFrame(pa.record_batch(arrays, names=list(map(str, columns))))
                rows, done = np.arange(done + 1, done + 1 + len(frame)), done + len(frame)
                yield (frame, rows), done / file.metadata.num_rows


def _int96_unit(file: pq.ParquetFile) -> str:
    """Old writers' timestamps have nanoseconds, but counted in those they would wrap round outside 1677 to 2262."""
    paths = [
        column.path for column in map(file.schema.column, range(len(file.schema))) if column.physical_type == "INT96"
    ]
    if not set(paths) <= set(file.schema_arrow.names):  # inside lists or structs
        return "us"
    for batch in file.iter_batches(BATCH_ROWS, columns=paths) if paths else ():
        if any((pc.max(pc.abs(cells.cast(pa.int64()))).as_py() or 0) >= 2**63 // 1000 for cells in batch.columns):
            return "us"
    return "ns"


def _held_by_polars(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Polars has: the same instants in UTC, or the same digits as text."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_held_by_polars(field.type))

    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= DECIMAL_DIGITS else pa.string()
    if pa.types.is_timestamp(kind) and kind.tz:
        try:
            pl.Series(pa.array([0], kind))
        except pl.exceptions.ComputeError:  # an offset such as +05:30
            return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    return kind
