"""Reads a Parquet file in slices, with its own types."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from steadfit.files.source import Cells

BATCH_ROWS = 2**20  # the usual size of a row group: smaller slices decode a group twice, larger ones need more memory
BATCH_CELLS = 2**23  # cuts that down for wide tables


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
        step = max(1, min(BATCH_ROWS, BATCH_CELLS // max(1, len(columns))))
        for start in range(0, self._rows, step):
            stop = min(start + step, self._rows)
            with self._explained():
                frame = chosen.slice(start, step).collect()
            yield (frame, np.arange(start + 1, stop + 1)), stop / self._rows
