"""Reads one sheet of an .xlsx workbook, as text."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl

from steadfit.files.delimited import HEAD_LINES
from steadfit.files.names import find_header, is_blank, listed, matches
from steadfit.files.source import Cells, data_rows, text_cells, without_totals

LARGEST_WORKBOOK = 2 * 2**30  # bytes when unpacked: a sheet is held in memory. A full sheet of 40 columns is below it.
ROWS_AT_ONCE = 50_000  # held as Python objects, which take several times the space of a frame


class Workbook:
    unit = "row"
    separator: str | None = None

    def __init__(self, path: Path, name: str, wanted: Sequence[str], sheet: str | None) -> None:
        self.name = name
        self.notes: list[str] = []
        self._batches: list[Cells] = []
        with path.open("rb") as raw, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which play no part here
            try:
                if sum(member.file_size for member in zipfile.ZipFile(raw).infolist()) > LARGEST_WORKBOOK:
                    raise _RefusalError(f"{name} unpacks to over {LARGEST_WORKBOOK >> 30} GB; save it as CSV")
                sheets = openpyxl.load_workbook(raw, read_only=True, data_only=True, keep_links=False).worksheets
                self._load(*self._choose(sheets, wanted, sheet))
            except _RefusalError:
                raise
            except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
                raise ValueError(f"{name} is not a readable .xlsx workbook: {error}") from None

    def _choose(self, sheets: list[Any], wanted: Sequence[str], title: str | None) -> tuple[Any, int]:
        """The first sheet that has the wanted columns, and the number of its header row."""
        titles = [sheet.title for sheet in sheets]
        if title is not None:
            sheets = [sheets[place] for place in matches(title, titles)]
            if not sheets:
                raise _RefusalError(f"{self.name} has no sheet {title!r}; its sheets are {listed(titles)}")
        found = [(*find_header(list(islice(_rows(sheet), HEAD_LINES)), wanted), sheet) for sheet in sheets]
        place, score, chosen = max(found, key=lambda candidate: candidate[1][:2])
        if place < 0:
            raise _RefusalError(f"{self.name} is empty")
        if others := [sheet.title for _, other, sheet in found if other[0] == score[0] and sheet is not chosen]:
            self.notes.append(f"Read sheet {chosen.title!r} of {self.name}; --sheet chooses {listed(others)} instead.")
        return chosen, place + 1

    def _load(self, sheet: Any, header: int) -> None:
        numbered = enumerate(_rows(sheet), 1)
        _, self.names = next(islice(numbered, header - 1, None))
        filled = ((number, row) for number, row in numbered if not is_blank(row))
        while part := list(islice(filled, ROWS_AT_ONCE)):
            numbers, rows = zip(*part, strict=True)
            self.names += [""] * (max(map(len, rows)) - len(self.names))
            frame, lines = data_rows(text_cells(rows, numbers, len(self.names)), self.names)
            if len(frame):
                self._batches.append((frame, lines))
        if self._batches:
            self._batches[-1] = without_totals(self._batches[-1], self)

    def read(self, columns: Sequence[int]) -> Iterator[tuple[Cells, float]]:
        for done, (frame, rows) in enumerate(self._batches, 1):
            absent = (pl.lit(None, pl.String).alias(str(place)) for place in columns if place >= frame.width)
            yield (frame.with_columns(absent).select(map(str, columns)), rows), done / len(self._batches)


class _RefusalError(ValueError):
    """Already says what is wrong with the workbook."""


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the size that a sheet declares is often wrong
    for values in sheet.iter_rows(values_only=True):
        row = list(values)
        while row and row[-1] is None:
            row.pop()
        yield [_text(value) for value in row]


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
