"""Reads one sheet of an .xlsx workbook, as text."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl
from openpyxl.utils import coordinate_to_tuple
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from steadfit.files.names import listed, matches
from steadfit.files.read.header import (
    HEAD_LINES,
    Row,
    Score,
    check_named,
    find_header,
    is_blank,
    names_all,
    rival_header,
    unit_rows,
    without_comment_sign,
)
from steadfit.files.read.source import Cells, Format, data_rows, text_cells, without_totals
from steadfit.files.read.spellings import duration_text

LARGEST_WORKBOOK = 2 * 2**30  # bytes when unpacked: a sheet is held in memory. A full sheet of 40 columns is below it.
ROWS_AT_ONCE = 50_000  # held as Python objects, which take several times the space of a frame
LONGEST_DURATION = timedelta(3650)  # a larger number that is shown as a time of day is a date with its time
CLOCK = re.compile(r"(?i)(?:\[[^]]*\]|\"[^\"]*\"|\\.|AM/PM|[^dy])*")  # a number format without a day or a year
XML = f"{{{SHEET_MAIN_NS}}}"


class Workbook:
    unit = "row"
    separator: str | None = None

    def __init__(self, path: Path, name: str, wanted: Sequence[str], form: Format) -> None:
        self.name = name
        self.notes: list[str] = []
        self._batches: list[Cells] = []
        with path.open("rb") as raw, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which play no part here
            try:
                if sum(member.file_size for member in zipfile.ZipFile(raw).infolist()) > LARGEST_WORKBOOK:
                    raise _RefusalError(f"{name} unpacks to over {LARGEST_WORKBOOK >> 30} GB; save it as CSV")
                sheets = openpyxl.load_workbook(raw, read_only=True, data_only=True, keep_links=False).worksheets
                sheet, header, score = self._choose(sheets, wanted, form)
                self._load(sheet, header, wanted, form)
            except _RefusalError:
                raise
            except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
                raise ValueError(f"{name} is not a readable .xlsx workbook: {error}") from None
        if not form.header:
            check_named(self, score)

    def _choose(self, sheets: list[Any], wanted: Sequence[str], form: Format) -> tuple[Any, int, Score]:
        """The first sheet that has the wanted columns, the number of its header row, and that row's score."""
        titles = [sheet.title for sheet in sheets]
        if form.sheet is not None:
            sheets = [sheets[place] for place in matches(form.sheet, titles)]
            if not sheets:
                raise _RefusalError(f"{self.name} has no sheet {form.sheet!r}; its sheets are {listed(titles)}")
        found = [(*find_header(list(islice(_rows(sheet), HEAD_LINES)), wanted), sheet) for sheet in sheets]
        place, score, chosen = max(found, key=lambda candidate: candidate[1][:2])
        if place < 0:
            raise _RefusalError(f"{self.name} is empty")
        if others := [sheet.title for _, other, sheet in found if other.found == score.found and sheet is not chosen]:
            if form.budget:
                which = listed([chosen.title, *others])
                raise _RefusalError(f"the sheets {which} of {self.name} have the columns; with --budget, pass --sheet")
            self.notes.append(f"Read sheet {chosen.title!r} of {self.name}; --sheet chooses {listed(others)} instead.")
        if form.budget and not form.header:
            head = list(islice(_rows(chosen), HEAD_LINES))
            for number, row in enumerate(head, 1):
                if row != head[place] and names_all(row, wanted):
                    raise _RefusalError(str(rival_header(self, number)))
        return chosen, 0 if form.header else place + 1, score

    def _load(self, sheet: Any, header: int, wanted: Sequence[str], form: Format) -> None:
        numbered = enumerate(_rows(sheet), 1)
        self.names = without_comment_sign(form.header or next(islice(numbered, header - 1, None))[1], wanted)
        merged = self._explain_blanks(sheet, header, wanted)
        filled = ((number, row) for number, row in _filled_down(numbered, merged) if not is_blank(row))
        units: list[Row] | None = None
        while part := list(islice(filled, ROWS_AT_ONCE)):
            numbers, rows = zip(*part, strict=True)
            units = unit_rows(self, rows, numbers, form) if units is None else units
            self.names += [""] * (max(map(len, rows)) - len(self.names))
            frame, lines = data_rows(text_cells(rows, numbers, len(self.names)), [self.names, *units])
            if len(frame):
                self._batches.append((frame, lines))
        if self._batches:
            self._batches[-1] = without_totals(self._batches[-1], self, form)

    def _explain_blanks(self, sheet: Any, header: int, wanted: Sequence[str]) -> list[CellRange]:
        """Refuses or notes the cells below the header that only seem empty, and returns the merged ones."""
        used = {place + 1: self.names[place] for name in wanted for place in matches(name, self.names)}
        merged, unsaved = _hidden_cells(sheet, header)
        for column, cell in unsaved.items():
            if column in used:
                raise _RefusalError(
                    f"{self.name}, cell {cell}: column {used[column]!r} holds a formula without a saved value; "
                    "open the workbook in a spreadsheet program and save it"
                )
            self.notes.append(f"Formulas without a saved value, as in cell {cell} of {self.name}, are read as empty.")
        if merged:
            self.notes.append(
                f"{self.name} has merged cells, such as {merged[0].coord}. "
                "Each of their rows gets the value in their first column; their other columns are empty."
            )
        return merged

    def read(self, columns: Sequence[int]) -> Iterator[tuple[Cells, float]]:
        for done, (frame, rows) in enumerate(self._batches, 1):
            absent = (pl.lit(None, pl.String).alias(str(place)) for place in columns if place >= frame.width)
            yield (frame.with_columns(absent).select(map(str, columns)), rows), done / len(self._batches)


class _RefusalError(ValueError):
    """Already says what is wrong with the workbook."""


def _hidden_cells(sheet: Any, header: int) -> tuple[list[CellRange], dict[int, str]]:
    """Below the header: the merged areas, and by column the first formula that has no saved value.

    openpyxl shows neither when it streams a sheet's values, so this reads the sheet's XML.
    """
    merged: list[CellRange] = []
    unsaved: dict[int, str] = {}
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == f"{XML}mergeCell":
                merged.append(CellRange(element.get("ref")))
            elif element.tag == f"{XML}row":
                for cell in element.iterfind(f"{XML}c[@r][{XML}f]"):
                    row, column = coordinate_to_tuple(cell.get("r"))
                    if row > header and not cell.findtext(f"{XML}v") and cell.get("t") != "str":  # "" is a value
                        unsaved.setdefault(column, cell.get("r"))
                element.clear()
    return [area for area in merged if area.min_row > header], unsaved


def _filled_down(rows: Iterator[tuple[int, list[str]]], merged: list[CellRange]) -> Iterator[tuple[int, list[str]]]:
    waiting = sorted(merged, key=lambda area: -area.min_row)
    shown: dict[int, tuple[int, str]] = {}  # by column: the last row of an area, and its value
    for number, row in rows:
        while waiting and waiting[-1].min_row <= number:
            area = waiting.pop()
            shown[area.min_col - 1] = area.max_row, "".join(row[area.min_col - 1 : area.min_col])
        for place, (last, value) in shown.items():
            if number <= last and not is_blank(row):
                row += [""] * (place + 1 - len(row))
                row[place] = value
        yield number, row


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the size that a sheet declares is often wrong
    for cells in sheet.iter_rows():
        row = [_moment(cell, sheet.parent.epoch) if isinstance(cell.value, datetime) else cell.value for cell in cells]
        while row and row[-1] is None:
            row.pop()
        yield [_text(value) for value in row]


def _moment(cell: Any, epoch: datetime) -> datetime | timedelta:
    """25:30 in a cell of the format h:mm is a duration, which openpyxl takes for a date."""
    value: datetime = cell.value
    if (
        abs(value - epoch) > LONGEST_DURATION
        or ":" not in cell.number_format
        or not CLOCK.fullmatch(cell.number_format)
    ):
        return value
    if value.date() == date(1900, 2, 28):  # days 59 and 60 both come as this, since spreadsheets count a leap day
        raise ValueError(f"cell {cell.coordinate} holds a duration of about 60 days; give it the format [h]:mm")
    return timedelta(to_excel(value, epoch) if value > epoch else (value - epoch) / timedelta(1))


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, timedelta):
        return duration_text(value.total_seconds())
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
