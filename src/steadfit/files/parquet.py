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
import pyarrow.parquet as pq

from steadfit.files.source import Cells

BATCH_ROWS = 2**18  # more spend less time in Python, fewer need less memory
BATCH_CELLS = 2**22  # cuts that down for wide tables
BUFFER_BYTES = 2**18  # read ahead for each column


class ParquetFile:
    unit = "row"
    separator: str | None = None

    def __init__(self, path: Path, name: str) -> None:
        self.name, self._path = name, path
        self.notes: list[str] = []
        with self._open() as file:
            self.names: list[str] = file.schema_arrow.names
        if twice := [column for column, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"{name} has several columns called {twice[0]!r}; rename all but one")

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with self._path.open("rb") as raw:
                yield pq.ParquetFile(raw, buffer_size=BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
            raise ValueError(f"{self.name} is not a readable Parquet file: {str(error).splitlines()[0]}") from None

    def read(self, columns: Sequence[int]) -> Iterator[tuple[Cells, float]]:
        names, done = [self.names[place] for place in columns], 0
        with self._open() as file:
            for batch in file.iter_batches(max(1, min(BATCH_ROWS, BATCH_CELLS // len(names))), columns=names):
                frame = pl.DataFrame(batch.select(names).rename_columns(list(map(str, columns))))
                rows, done = np.arange(done + 1, done + 1 + len(frame)), done + len(frame)
                yield (frame, rows), done / file.metadata.num_rows
