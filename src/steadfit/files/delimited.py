"""Reads CSV and its relatives in blocks, as text."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from steadfit.files.names import find_header, is_blank, loose
from steadfit.files.source import Cells, data_rows, text_cells, without_totals

SEPARATORS = ",;\t| "  # in order of preference
HEAD_LINES = 500  # searched for the header: more allow a longer preamble, and slow down every start
BLOCK_CHARACTERS = 4_000_000  # larger blocks spend less time in Python, smaller ones need less memory
LONGEST_LINE = 16_000_000  # characters; beyond it the file is no table, or a quotation mark was never closed


class DelimitedFile:
    unit = "line"
    separator: str | None

    def __init__(self, path: Path, name: str, wanted: Sequence[str], encoding: str, compressed: bool) -> None:
        self.name, self._path, self._compressed, self._encoding = name, path, compressed, encoding
        self.notes: list[str] = []
        csv.field_size_limit(LONGEST_LINE)
        with self._open() as (text, _):
            head = [line.removeprefix("\ufeff") for line in islice(iter(lambda: self._line(text), ""), HEAD_LINES)]
            self._find_header(head, wanted)

    def _find_header(self, head: list[str], wanted: Sequence[str]) -> None:
        top = (-1, False, 0)
        for separator in SEPARATORS:
            reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
            records = [(row, reader.line_num) for row in reader]
            place, score = find_header([row for row, _ in records], wanted)
            # Names hold spaces too, so a space separates only where nothing else gives the wanted columns.
            plausible = separator != " " or (top[0] < score[0] == len(set(map(loose, wanted))) and score[1])
            if score > top and plausible:
                top, self.separator = score, separator
                start, self._skipped = records[place - 1][1] if place else 0, records[place][1]
                self._width = max(len(row) for row, _ in records[place:])
        if top[0] < 0:
            raise ValueError(f"{self.name} is empty")
        header = head[start : self._skipped]
        spaced = next(csv.reader(header, delimiter=str(self.separator)))
        self._padded = self.separator == " " or (len(spaced) > 1 and all(cell[:1] == " " for cell in spaced[1:]))
        self.names = next(csv.reader(header, delimiter=str(self.separator), skipinitialspace=self._padded))

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[str], IO[bytes]]]:
        with self._path.open("rb") as raw, gzip.open(raw) if self._compressed else raw as unpacked:
            try:
                text = io.TextIOWrapper(unpacked, self._encoding, newline="")
            except LookupError:
                raise ValueError(f"--encoding {self._encoding!r} is not a known text encoding") from None
            try:
                yield text, raw
            except UnicodeError:
                raise ValueError(
                    f"{self.name} is not {self._encoding} text; "
                    "name its encoding, such as --encoding cp1252 or --encoding utf-16"
                ) from None
            except (EOFError, zlib.error, gzip.BadGzipFile, csv.Error) as error:
                raise ValueError(f"{self.name} is damaged or cut short: {error}") from None

    def _line(self, text: IO[str]) -> str:
        line = text.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise ValueError(f"{self.name} has a line of over {LONGEST_LINE:,} characters")
        return line

    def read(self, columns: Sequence[int]) -> Iterator[tuple[Cells, float]]:
        size, chosen = self._path.stat().st_size, [str(place) for place in columns]
        held = None  # a batch waits for the next one, since only the last can end in a totals row
        with self._open() as (text, raw):
            for _ in range(self._skipped):
                text.readline()
            done = self._skipped
            while block := text.read(BLOCK_CHARACTERS) + self._line(text):
                cells, done = self._split_regular(block, done) or self._split_any(block, done, text)
                cells = data_rows(cells, self.names)
                if len(cells[1]):
                    if held:
                        yield (held[0].select(chosen), held[1]), raw.tell() / size
                    held = cells
        if held:
            frame, lines = without_totals(held, self)
            yield (frame.select(chosen), lines), 1.0

    def _split_regular(self, block: str, done: int) -> tuple[Cells, int] | None:
        """The fast way, for a block in which each line is one well-quoted row: only then does Polars count lines."""
        separator = str(self.separator)
        cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{separator}]*)'
        regular = rf"^(?:{cell}(?:{re.escape(separator)}|\r?\n))*{cell}$"
        if separator == " " or not pl.Series([block]).str.contains(regular)[0]:
            return None
        width = len(self.names)
        header = separator.join(map(str, range(max(width, self._width))))
        try:
            frame = pl.read_csv(f"{header}\n{block}".encode(), separator=separator, infer_schema=False)
        except pl.exceptions.ComputeError:  # a row is too long, and the careful way will say which
            return None
        lines = block.count("\n") + (not block.endswith("\n"))
        if len(frame) != lines or any(extra.null_count() < lines for extra in frame.get_columns()[width:]):
            return None
        frame = frame.select(frame.columns[:width])
        if self._padded:
            frame = frame.select(pl.all().str.strip_chars_start(" "))
        return (frame, np.arange(done + 1, done + 1 + lines)), done + lines

    def _split_any(self, block: str, done: int, rest: IO[str]) -> tuple[Cells, int]:
        """The careful way, which reads on into `rest` if the block ends inside a quoted cell."""
        pending = io.StringIO(block, newline="").readlines()
        source = chain(pending, iter(lambda: self._line(rest), ""))
        reader = csv.reader(source, delimiter=str(self.separator), skipinitialspace=self._padded, strict=True)
        rows, lines, width = [], [], len(self.names)
        while reader.line_num < len(pending):
            line = done + reader.line_num + 1
            try:
                row = next(reader)
            except csv.Error:
                raise ValueError(
                    f"{self.name}, line {line}: a quoted cell is not closed, or has text after its closing quote"
                ) from None
            if len(row) > width and not is_blank(row[width:]):
                raise ValueError(
                    f"{self.name}, line {line}: {len(row)} cells, but the header has {width}; "
                    f"a cell that holds {self.separator!r} must be in quotes"
                )
            rows.append(row)
            lines.append(line)
        return text_cells(rows, lines, width), done + reader.line_num
