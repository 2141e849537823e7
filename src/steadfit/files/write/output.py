"""Writes rows batch by batch, as CSV or, if the name asks for it, as gzipped CSV, TSV or Parquet."""

import gzip
import io
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steadfit.core.arrays import Array
from steadfit.core.runtime.threads import read_ahead
from steadfit.files.bundle import Column
from steadfit.files.names import unused_name
from steadfit.files.read.spellings import duration_text
from steadfit.files.write.controls import IN_CELLS

GZIP_LEVEL = 3  # higher levels take several times as long for a tenth less space
ROWS_AT_ONCE = 100_000  # turned into text: more need more memory, and are no quicker
UNWRITTEN_SUFFIXES = {".xlsx", ".xls", ".ods", ".json", ".zip", ".bz2", ".xz", ".zst", ".feather"}
FORMULA_LIKE = r"^\s*(?:=.|[-+@].*[(|!])"  # what a spreadsheet would run if it found it in a CSV file

Write = Callable[[pl.DataFrame], None]


def check_table_path(path: str) -> None:
    if (suffix := Path(path).suffix.lower()) in UNWRITTEN_SUFFIXES:
        raise ValueError(f"cannot write {suffix} files; give {path} the suffix .csv, .csv.gz, .tsv or .parquet")


def with_new_names(names: Sequence[str], added: Sequence[str]) -> list[str]:
    """`names`, then each of `added` under a name that is still free."""
    header = list(names)
    for name in added:
        header.append(unused_name(name, header))
    return header


def as_written(values: Array, column: Column) -> pl.Series:
    """A model's numbers, with dates and durations as text."""
    if column.kind == "duration":
        return pl.Series(map(duration_text, values), dtype=pl.String)
    if column.kind != "date":
        return pl.Series(values)
    moments = pl.Series(np.round(values * 1e6).astype(np.int64)).cast(pl.Datetime("us"))
    return moments.dt.to_string("%Y-%m-%dT%H:%M:%S%.f")


@contextmanager
def table_writer(
    path: Path | None, header: Sequence[str], verbatim: bool = False, shown: bool = False
) -> Iterator[Write]:
    """None stands for standard output. Columns go by position, and NaN in a new column should already be null.

    In CSV, text that looks like a formula gets a leading apostrophe, unless it came from CSV and so stays `verbatim`.
    Characters that would steer a terminal are spelled out on one, and on any standard output if the rows are `shown`.
    """
    name = path.name.lower() if path else ""
    if path and name.endswith((".parquet", ".pq")):
        with _parquet_writer(path, header) as write:
            yield write
        return
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    shown = path is None and (shown or sys.stdout.isatty())
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("wb")) if path else sys.stdout.buffer
        if name.endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", GZIP_LEVEL, stream, mtime=0))

        def write_text(frame: pl.DataFrame) -> None:
            for part in frame.iter_slices(ROWS_AT_ONCE):
                part = pl.DataFrame(map(_flat, part))
                if not verbatim:
                    part = part.with_columns(pl.col(pl.String).str.replace(FORMULA_LIKE, "'$0"))
                if shown:
                    part = part.with_columns(pl.col(pl.String).str.replace_many(IN_CELLS))
                block = io.BytesIO()  # so that a full disk or a closed pipe raises Python's own error
                part.write_csv(block, include_header=False, separator=separator)
                stream.write(block.getbuffer())

        write_text(pl.DataFrame([header], orient="row"))  # as a row, since Polars cannot write a name twice
        yield write_text
        stream.flush()


def _flat(cells: pl.Series) -> pl.Series:
    """Text for the Parquet types that CSV has no form of."""
    if isinstance(cells.dtype, pl.BaseExtension):
        cells = cells.ext.storage()
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return cells.cast(pl.String).replace("", None)  # or Polars would write "" for an empty cell
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string()
    if cells.dtype.is_nested():
        texts = [None if cell is None else json.dumps(cell, default=str) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    return cells


@contextmanager
def _parquet_writer(path: Path, header: Sequence[str]) -> Iterator[Write]:
    """A later batch may need a wider type, so the batches wait on the same disk."""
    names = [name if header.count(name) == 1 else f"{name}_{place + 1}" for place, name in enumerate(header)]
    with tempfile.TemporaryDirectory(prefix=".steadfit-", dir=path.parent) as folder:
        parts: list[Path] = []
        places = [str(place) for place in range(len(names))]  # Polars would read a name such as "*" as a pattern

        def write(frame: pl.DataFrame) -> None:
            parts.append(Path(folder).absolute() / str(len(parts)))
            with _as_os_error():
                pl.DataFrame(dict(zip(places, frame, strict=True))).write_parquet(parts[-1], compression="lz4")

        yield write
        scans = [pl.scan_parquet(part, glob=False, hive_partitioning=False) for part in parts]
        _join_parquet(scans, names, path)


def _join_parquet(scans: list[pl.LazyFrame], names: list[str], path: Path) -> None:
    """Writes the batches in types that suit them all. Polars' own streaming writer takes 100 MB more."""
    from pyarrow.parquet import ParquetWriter  # late, since it is slow to import

    schema = pl.concat(scans, how="vertical_relaxed").collect_schema()
    tables = (scan.cast(schema).collect().to_arrow().rename_columns(names) for scan in scans)
    text = [name for name, kind in zip(names, schema.dtypes(), strict=True) if not kind.is_numeric()]
    in_arrow = pl.DataFrame(schema=schema).to_arrow().rename_columns(names).schema
    with path.open("wb") as file, ParquetWriter(file, in_arrow, compression="zstd", use_dictionary=text) as writer:
        for table in read_ahead(tables):
            writer.write_table(table)


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Polars reports a full disk as an error of its own."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise OSError(f"cannot write the Parquet file: {str(error).splitlines()[0]}") from None
