"""Reads CSV and its relatives in blocks, as text."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from steadfit.files.names import loose
from steadfit.files.read import header
from steadfit.files.read.aligned import Alignment
from steadfit.files.read.header import HEAD_LINES, ROWS_COMPARED, Score, is_blank, is_value
from steadfit.files.read.records import LINE_END, Dialect
from steadfit.files.read.source import Cells, Format, add_note, data_rows, without_totals

SEPARATORS = ",;\t| "  # in order of preference
BLOCK_CHARACTERS = 2_000_000  # larger blocks spend less time in Python, smaller ones need less memory
LONGEST_LINE = 16_000_000  # characters; beyond it the file is no table, or a quotation mark was never closed
MOST_COLUMNS = 100_000  # more would let one long line fill the memory
COMMENT = r"^ *#"
COMMENT_SIGN = r"\s*[#%]+\s*"  # as the first cell of a header
SPREADSHEET_ERROR = r"(?i)^ *#(?:n/a|div/0!|[a-z]+[!?])(?:$|[\s,;|])|^#{3,}[,;\t|]"  # which starts no comment


@dataclass(frozen=True)
class Record:
    """One of the first rows of a file."""

    text: str
    line: int
    cells: list[str]


class DelimitedFile:
    unit = "line"
    separator: str | None

    def __init__(self, path: Path, name: str, wanted: Sequence[str], form: Format, compressed: bool) -> None:
        self.name, self._path, self._compressed, self._form = name, path, compressed, form
        self.notes: list[str] = []
        self.names: list[str] = []
        with self._open() as (text, _):
            head = [line.removeprefix("\ufeff") for line in islice(iter(lambda: self._line(text), ""), HEAD_LINES)]
        if is_blank(head):
            raise ValueError(f"{name} is empty")
        top, below = self._given_header("".join(head)) if form.header else self._find_header("".join(head), wanted)
        self.separator = self._dialect.separator
        if form.budget and not form.header:
            self._check_sole_header("".join(head), top, wanted)
        self._padded = len(top.cells) > 1 and all(cell[:1] == " " for cell in top.cells[1:])
        self._skipped = below[0].line - 1 if below else top.line + top.text.count("\n")
        below = [record for record in below if not is_blank(record.cells)]
        plain = [r for r in below if not re.match(COMMENT, r.text) or re.match(SPREADSHEET_ERROR, r.text)]
        below = plain if any(is_value(cell) for record in plain for cell in record.cells) else below
        units = header.unit_rows(self, [r.cells for r in below], [r.line for r in below], form)
        if units:
            below = below[len(units) :]
            self._skipped = self._skipped if form.budget else below[0].line - 1  # they go as repeats too
        self._repeats = [self._unpadded(row) for row in (top.cells, *units)]
        self.names = self._lined_up(self._unpadded(header.without_comment_sign(top.cells, wanted)), top, below)
        # Where the rows have a say in which cell is which column's, a wrong answer leaves the honest rows short.
        voted = form.header or len(self.names) != len(top.cells) or re.fullmatch(COMMENT_SIGN, self.names[0])
        self._needs_full_rows = bool(form.budget and (voted or self.separator == " "))
        self._starts_with_value = 0 in header.numeric_places([record.cells for record in below])
        if self.separator == " ":
            self._alignment = Alignment(top.text, [record.text for record in below], len(self.names))

    def _unpadded(self, row: Sequence[str]) -> list[str]:
        return [cell.lstrip(" ") if self._padded else cell for cell in row]

    def _readings(self, head: str) -> Iterator[tuple[Dialect, list[Record]]]:
        """The first rows under each separator that occurs in them."""
        for dialect in [Dialect(mark) for mark in SEPARATORS if mark in head or mark == SEPARATORS[0]]:
            records, _ = dialect.records(head, 1)
            texts = dialect.standard(records["text"])
            widths = dialect.widths(texts).to_list()
            if max(widths, default=0) > MOST_COLUMNS:
                raise ValueError(f"{self.name} has a line of over {MOST_COLUMNS:,} cells")
            rows = dialect.cells(texts, max(widths, default=1)).fill_null("").rows()
            found = zip(records.rows(), rows, widths, strict=True)
            yield dialect, [Record(text, line, list(row[:width])) for (text, line), row, width in found]

    def _find_header(self, head: str, wanted: Sequence[str]) -> tuple[Record, list[Record]]:
        """The header and the rows below it."""
        top = Score()
        best: list[Record] = []
        for dialect, records in self._readings(head):
            rows = [record.cells for record in records]
            place, score = header.find_header(rows, wanted)
            if dialect.separator == " " and top.found >= 0:
                # Names hold spaces too, so a space separates only where nothing else gives a table.
                below = [row for row in rows[place + 1 :] if not is_blank(row)][:ROWS_COMPARED]
                numeric = bool(header.numeric_places(below)) and len(best[0].cells) == 1
                if not (score.fits or numeric) or (score.found <= top.found and not (numeric and not top.found)):
                    continue
                top = Score()
            if score > top:
                top, best, self._dialect = score, records[place:], dialect
            if top.found == len(set(map(loose, wanted))) and top.fits and len(best[0].cells) > 1:
                break
        if not best:
            raise self._unclosed(1) if '"' in head else ValueError(f"{self.name} is empty")
        self.names = best[0].cells
        header.check_named(self, top)
        return best[0], best[1:]

    def _check_sole_header(self, head: str, top: Record, wanted: Sequence[str]) -> None:
        """Only one text may name the columns, and it must be read with the first separator under which it does."""
        named = [
            (dialect, record)
            for dialect, records in self._readings(head)
            for record in records
            if header.names_all(record.cells, wanted)
        ]
        for _, record in named:
            if record.text != top.text:
                raise header.rival_header(self, record.line)
        if named and named[0][0] != self._dialect:
            raise ValueError(
                f"{self.name}, line {top.line}: the header could be separated by {named[0][0].separator!r} or by "
                f"{self.separator!r}, and with --budget the rows may not decide that; use only one of them"
            )

    def _given_header(self, head: str) -> tuple[Record, list[Record]]:
        names = list(self._form.header)

        def merit(reading: tuple[Dialect, list[Record]]) -> tuple[bool, int]:
            rows = [record.cells for record in reading[1] if not is_blank(record.cells)]
            numbers = sum(is_value(cell) and not re.search(r"[;|\t]", cell) for row in rows for cell in row)
            return header.fits(names, rows), numbers

        reading = max(self._readings(head), key=merit)
        if not merit(reading)[0]:
            raise ValueError(f"--header names {len(names)} columns, but the rows of {self.name} have another number")
        self._dialect = reading[0]
        return Record("", 0, names), reading[1]

    def _lined_up(self, names: list[str], top: Record, below: Sequence[Record]) -> list[str]:
        """One name for each cell of a row, where the header has a comment sign too many or a name too few."""
        rows = [record for record in below if any(map(is_value, record.cells))]
        if not rows:
            return names
        width, filled = max(len(r.cells) for r in rows), max(_filled_width(r.cells) for r in rows)
        if re.fullmatch(COMMENT_SIGN, names[0]) and filled < _filled_width(names):
            if width < len(names):
                return names[1:]
            if self.separator == "\t":
                raise ValueError(
                    f"{self.name}, line {top.line}: {names[0]!r} could start a comment or name the first column; "
                    "delete it with its tab, or give that column a name"
                )
        if filled == len(names) + 1 and header.fits(["", *names], [r.cells for r in rows]):
            firsts = [record.cells[0].strip() for record in rows]
            quoted = all(record.text.startswith('"') for record in (top, *rows)) and len(set(firsts)) == len(firsts)
            # With commas, a cell too many in each row is more likely a decimal comma.
            counted = self.separator != "," and firsts in ([str(n + i) for i in range(len(rows))] for n in (0, 1))
            if quoted or counted:
                self.notes.append(f"The header of {self.name} is one name short, so its first column is row names.")
                return ["", *names]
        return names

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[str], IO[bytes]]]:
        encoding = self._form.encoding
        with self._path.open("rb") as raw, gzip.open(raw) if self._compressed else raw as unpacked:
            try:
                if encoding == Format.encoding:
                    encoding = json.detect_encoding(unpacked.peek(4)[:4])  # UTF-8, unless marked as UTF-16 or 32
                try:
                    text = io.TextIOWrapper(unpacked, encoding, newline="")
                except LookupError:
                    raise ValueError(f"--encoding {encoding!r} is not a known text encoding") from None
                yield text, raw
            except UnicodeError:
                raise ValueError(
                    f"{self.name} is not {encoding} text; name its encoding, such as --encoding cp1252"
                ) from None
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise ValueError(f"{self.name} is damaged or cut short: {error}") from None

    def _line(self, text: IO[str]) -> str:
        line = text.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise ValueError(f"{self.name} has a line of over {LONGEST_LINE:,} characters")
        return line

    def _unclosed(self, line: int) -> ValueError:
        return ValueError(f"{self.name}, line {line}: a quoted cell is not closed")

    def _blocks(self, text: IO[str]) -> Iterator[pl.DataFrame]:
        """The records below the header."""
        for _ in range(self._skipped):
            text.readline()
        line, rest = self._skipped + 1, ""
        while len(rest) < LONGEST_LINE and (block := text.read(BLOCK_CHARACTERS) + self._line(text)):
            records, rest = self._dialect.records(rest + block.removeprefix("\ufeff" * (line == 1)), line)
            if self._form.budget and len(joined := records.filter(pl.col("text").str.contains(LINE_END))):
                raise ValueError(
                    f"{self.name}, line {joined['line'][0]}: a quoted cell runs over several lines, so two bad rows "
                    "could hide all between them; with --budget, take out the line breaks or use Parquet"
                )
            if len(records):
                last, line = records.row(-1)
                line += len(re.findall(LINE_END, last)) + 1
                yield records
        if rest:
            raise self._unclosed(line)

    def read(self, columns: Sequence[int]) -> Iterator[tuple[Cells, float]]:
        size, chosen = self._path.stat().st_size, [str(place) for place in columns]
        held = None  # a batch waits for the next one, since only the last can end in a totals row
        comments = 0
        with self._open() as (text, raw):
            for records in self._blocks(text):
                rows = self._without_comments(records)
                comments += len(records) - len(rows)
                cells = data_rows(self._cells(rows), [self.names, *self._repeats])
                if len(cells[1]):
                    if held:
                        yield (held[0].select(chosen), held[1]), raw.tell() / size
                    held = cells
        if comments:
            add_note(self, f"Left out {comments:,} comment line{'s' * (comments > 1)} (#) of {self.name}.")
        if held:
            frame, lines = without_totals(held, self, self._form)
            yield (frame.select(chosen), lines), 1.0

    def _without_comments(self, records: pl.DataFrame) -> pl.DataFrame:
        """Where the first column is text, a full row of values is data even if it starts like `#12`."""
        comment = records["text"].str.contains(COMMENT)
        if comment.any():
            comment &= ~records["text"].str.contains(SPREADSHEET_ERROR)
        if comment.any() and (self._form.budget or not self._starts_with_value):
            width, texts = len(self.names), self._dialect.standard(records["text"].filter(comment))
            rows = zip(self._dialect.cells(texts, width).rows(), self._dialect.widths(texts), strict=True)
            words = self._form.missing_words
            data = [
                count >= width and any(cell is None or is_value(cell) or cell.lower() in words for cell in row[1:])
                for row, count in rows
            ]
            if self._starts_with_value and any(data):
                raise ValueError(
                    f"{self.name}, line {records['line'].filter(comment)[data.index(True)]} could be a comment or a "
                    "row, and with --budget the other rows may not decide that; delete the line, or its #"
                )
            comment = comment.scatter(comment.arg_true().filter(pl.Series(data)), False)
        return records.filter(~comment) if comment.any() else records

    def _cells(self, records: pl.DataFrame) -> Cells:
        width, lines = len(self.names), records["line"].to_numpy()
        texts = self._dialect.standard(records["text"])
        long = (texts.str.count_matches(self._dialect.separator, literal=True) >= width).arg_true()  # perhaps
        filled = self._dialect.widths(texts.gather(long), filled=True)
        for place in (filled > width).arg_true().head(1):
            raise ValueError(
                f"{self.name}, line {lines[long[place]]}: {filled[place]} cells, but the header has {width}; "
                f"a cell that holds {self.separator!r} must be in quotes"
            )
        if self._needs_full_rows:
            for place in ((self._dialect.widths(texts) < width) & texts.str.contains(r"\S")).arg_true().head(1):
                raise ValueError(
                    f"{self.name}, line {lines[place]}: fewer cells than the header's {width}, and with --budget the "
                    "other rows may not decide which are blank; write NA in them"
                )
        if self.separator == " " and len(short := (self._dialect.widths(texts) < width).arg_true()):
            mended = pl.Series([text.strip() and self._filled_in(text, line) for text, line in records[short].rows()])
            texts = texts.scatter(short, self._dialect.requoted(mended))
        frame = self._dialect.cells(texts, width)
        return frame.select(pl.all().str.strip_chars_start(" ")) if self._padded else frame, lines

    def _filled_in(self, text: str, line: int) -> str:
        if (filled := self._alignment.filled_in(text)) is None:
            raise ValueError(
                f"{self.name}, line {line}: fewer cells than the header's {len(self.names)}, "
                "and the spaces do not show which are blank; write NA in them"
            )
        return filled


def _filled_width(row: Sequence[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)
