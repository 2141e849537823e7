"""Reads a Parquet file in slices, with its own types."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from steadfit.files.source import Cells

SLICE_ROWS = 2**20  # the usual size of a row group: smaller slices decode a group twice, larger ones need more memory
SLICE_CELLS = 2**23  # cuts that down for wide tables
BATCH_ROWS = 2**18  # handed on at once. Verdicts take several times the space of their rows.


class ParquetFile:
    unit = "row"
    separator: str | None = None

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self.notes: list[str] = []
        with self._explained():
            self._scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            self.names = self._scan.collect_schema().names()
            self._rows = self._scan.select(pl.len()).collect().item()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise ValueError(f"{self.name} is not a readable Parquet file: {str(error).splitlines()[0]}") from None

    def read(self, columns: Sequence[int]) -> Iterator[tuple[Cells, float]]:
        # Slices keep memory flat. Polars' own batches read ahead by the number of cores.
        chosen = self._scan.select(pl.nth(place).alias(str(place)) for place in columns)
        step = max(1, min(SLICE_ROWS, SLICE_CELLS // max(1, len(columns))))
        for start in range(0, self._rows, step):
            with self._explained():
                frame = chosen.slice(start, step).collect()
            for offset in range(0, len(frame), BATCH_ROWS):
                part, done = frame.slice(offset, BATCH_ROWS), start + offset
                yield (part, np.arange(done + 1, done + 1 + len(part))), (done + len(part)) / self._rows
