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

from steadfit.estimators.inputs._arrow import for_polars
from steadfit.files.read.source import Cells

BATCH_ROWS = 2**18  # more spend less time in Python, fewer need less memory
BATCH_CELLS = 2**22  # cuts that down for wide tables
BUFFER_BYTES = 2**18  # read ahead for each column


class ParquetFile:
    unit = "row"
    separator: str | None = None

    def __init__(self, path: Path, name: str) -> None:
        self.name, self._path = name, path
        self.notes: list[str] = []
        self._int96_unit = "us"
        with self._open() as file:
            self._counted = _range_index(file)
            self.names: list[str] = [*file.schema_arrow.names, *self._counted]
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
            stored = [name for name in names if name not in self._counted]
            for batch in file.iter_batches(max(1, min(BATCH_ROWS, BATCH_CELLS // len(names))), columns=stored):
                rows, done = np.arange(done, done + len(batch)), done + len(batch)
                arrays = {name: for_polars(batch[name], batch.schema.field(name)) for name in stored}
                arrays |= {name: index.start + index.step * rows for name, index in self._counted.items()}
                frame = pl.DataFrame(pa.record_batch([arrays[name] for name in names], names=list(map(str, columns))))
                yield (frame, rows + 1), done / file.metadata.num_rows


def _range_index(file: pq.ParquetFile) -> dict[str, range]:
    """pandas stores an index such as the years 1960 to 2020 as a range, not as a column. One with a name is data."""
    try:
        (index,) = file.schema_arrow.pandas_metadata["index_columns"]
        name, values = index["name"], range(index["start"], index["stop"], index["step"])
        fits = isinstance(name, str) and name not in file.schema_arrow.names and len(values) == file.metadata.num_rows
    except (KeyError, OverflowError, TypeError, ValueError):  # another writer, or another kind of index
        return {}
    return {name: values} if fits else {}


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
