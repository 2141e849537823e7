"""What the readers of each format have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Protocol

import numpy as np
import polars as pl

from steadfit.core.arrays import Array

# A file's rows, with columns named by position, and the line or row on which each stands
Cells = tuple[pl.DataFrame, Array]

MISSING_WORDS = ("", "na", "n/a", "nan", "-nan", "#n/a", "<na>", "nat", "null", "none")
TOTALS = r"(?i)^\s*((grand |sub)?totals?|sum|summe|gesamt|totale?|somme|suma|average|mean)\s*:?\s*$"


@dataclass(frozen=True)
class Format:
    """What the user has said about how a file is written. None means that the file must show it."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None  # "point" or "comma"
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    encoding: str = "utf-8"
    sheet: str | None = None
    header: tuple[str, ...] = ()  # the names of the columns, for a file that has none
    budget: float = 0  # bad rows, or their share, that must have no say in how the other rows are read

    @property
    def missing_words(self) -> list[str]:
        return [*MISSING_WORDS, *(word.strip().lower() for word in self.missing)]


class Source(Protocol):
    """One file."""

    name: str  # as messages give it
    unit: str  # "line" or "row"
    names: list[str]
    separator: str | None
    notes: list[str]

    def read(self, columns: Sequence[int]) -> Iterator[tuple[Cells, float]]:
        """These columns of every row, in batches, each with the share of the file that has been read."""
        ...


def add_note(source: Source, note: str) -> None:
    """Once, however often the file is read."""
    if note not in source.notes:
        source.notes.append(note)


def text_cells(rows: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> Cells:
    padded = [row if len(row) == width else [*row, *[""] * width][:width] for row in rows]
    schema = {str(place): pl.String for place in range(width)}
    return pl.DataFrame(padded, schema=schema, orient="row"), np.array(lines, np.int64)


def data_rows(cells: Cells, headers: Sequence[Sequence[str]]) -> Cells:
    """Without empty rows, and without the repeated headers of files that were joined end to end."""
    frame, lines = cells
    blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    texts = [pl.col(name).fill_null("") for name in frame.columns]
    texts[0] = texts[0].str.strip_prefix("\ufeff")
    repeats = (
        pl.all_horizontal(text == cell for text, cell in zip(texts, chain(row, repeat("")), strict=False))
        for row in dict.fromkeys(map(tuple, headers))
    )
    keep = frame.select(~pl.any_horizontal(blank, *repeats)).to_series()
    return cells if keep.all() else (frame.filter(keep), lines[keep.to_numpy()])


def without_totals(cells: Cells, source: Source, form: Format) -> Cells:
    """Without a last row that sums up the others. A label that other rows carry too is data.

    Under a budget the row stays, since one bad row below it would bring it back.
    """
    frame, lines = cells
    if len(frame) > 1 and not form.budget:
        last = frame.tail(1)
        label = next(column for column in last if (column[0] or "").strip())
        if label.str.contains(TOTALS)[0] and (frame[label.name] == label[0]).sum() == 1:
            add_note(source, f"Left out {source.unit} {lines[-1]} of {source.name}, which is labelled {label[0]!r}.")
            return frame.head(-1), lines[:-1]
    return cells
