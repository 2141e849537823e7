"""One table made of one or more files of any format, which can be read as often as needed."""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from steadfit.core.arrays import Array
from steadfit.core.runtime.threads import read_ahead
from steadfit.files.names import find_column, matches
from steadfit.files.read.delimited import DelimitedFile
from steadfit.files.read.source import Format, Source

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file."""

    frame: pl.DataFrame  # columns are named by their place in the table
    lines: Array
    source: Source

    def column(self, place: int) -> pl.Series:
        return self.frame[str(place)]

    def where(self, row: int) -> str:
        return f"{self.source.name}, {self.source.unit} {self.lines[row]}"


class Table:
    """Columns are matched across files by name; one that a file lacks is empty there."""

    def __init__(self, sources: Sequence[Source], wanted: Sequence[str]) -> None:
        self.sources = sources
        self.name = sources[0].name if len(sources) == 1 else f"{sources[0].name} and {len(sources) - 1} more"
        self.on_progress: Callable[[float], None] = lambda share: None
        self.names: list[str] = []
        self._places = [self._merge(source.names) for source in sources]
        for source in sources:
            for name in wanted:
                find_column(name, source.names, source.name)

    def _merge(self, names: Sequence[str]) -> dict[int, int]:
        """For each of the table's columns that a file has, its place in that file."""
        if not self.names or list(names) == self.names:
            self.names = list(names)
            return {place: place for place in range(len(names))}
        places: dict[int, int] = {}
        for own, name in enumerate(names):
            place = next((place for place in matches(name, self.names) if place not in places), len(self.names))
            if place == len(self.names):
                self.names.append(name)
            places[place] = own
        return places

    @property
    def notes(self) -> list[str]:
        return [note for source in self.sources for note in source.notes]

    @property
    def is_text(self) -> bool:
        return all(source.separator for source in self.sources)

    def find(self, name: str) -> int:
        return find_column(name, self.names, self.name)

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        for done, (source, places) in enumerate(zip(self.sources, self._places, strict=True)):
            picks = [
                (pl.col(str(places[place])) if place in places else pl.repeat(None, pl.len())).alias(str(place))
                for place in columns
            ]
            read = source.read([places[place] for place in columns if place in places] or [0])
            for (frame, lines), share in read_ahead(read):
                yield Batch(frame.select(picks), lines, source)
                self.on_progress((done + share) / len(self.sources))

    def real_columns(self) -> list[int]:
        """All but those with neither a name nor a value, which trailing separators leave."""
        empty = [place for place, name in enumerate(self.names) if not name.strip()]
        for batch in self.batches(empty) if empty else ():
            empty = [place for place in empty if not batch.column(place).cast(pl.String).str.contains(r"\S").any()]
            if not empty:
                break
        return [place for place in range(len(self.names)) if place not in empty]


def expand(patterns: Sequence[str]) -> list[str]:
    """The files that the arguments name, each once. The name of a file that exists is never taken as a pattern."""
    files: dict[str, str] = {}
    for pattern in patterns:
        exists = pattern == STANDARD_INPUT or os.path.exists(pattern)
        found = [pattern] if exists else sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
        if not found:
            raise ValueError(f"no such file: {pattern}")
        if os.path.isdir(pattern):
            raise ValueError(f"{pattern} is a folder; name the files in it, such as '{Path(pattern) / '*.csv'}'")
        for file in found:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


@contextmanager
def open_table(files: Sequence[str], wanted: Sequence[str], form: Format) -> Iterator[Table]:
    """The `wanted` column names show where each file's header is, and each file must have them."""
    with ExitStack() as stack:
        sources = []
        for file in files:
            path = Path(file)
            if file == STANDARD_INPUT or not path.is_file():  # a pipe can be read only once
                path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="steadfit-"))) / "input"
                stream = sys.stdin.buffer if file == STANDARD_INPUT else stack.enter_context(open(file, "rb"))
                with path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
            sources.append(_open_source(path, "standard input" if file == STANDARD_INPUT else file, wanted, form))
        yield Table(sources, wanted)


def _open_source(path: Path, name: str, wanted: Sequence[str], form: Format) -> Source:
    """The first bytes tell the format, since standard input has no suffix."""
    with path.open("rb") as raw:
        start = raw.read(5)
    if start.startswith(b"PAR1") and start[4:] < b" ":
        from steadfit.files.read.parquet import ParquetFile  # PyArrow is slow to import

        return ParquetFile(path, name)
    if start.startswith(b"PK\x03\x04"):
        from steadfit.files.read.workbook import Workbook  # openpyxl is slow to import

        return Workbook(path, name, wanted, form)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{name} is an old .xls workbook or has a password; save it as plain .xlsx or as CSV")
    return DelimitedFile(path, name, wanted, form, compressed=start.startswith(b"\x1f\x8b"))
