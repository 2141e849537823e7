"""What the readers of each format have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from steadfit.core.arrays import Array

# A file's rows, with columns named by position, and the line or row on which each stands
Cells = tuple[pl.DataFrame, Array]

TOTALS = r"(?i)^\s*((grand |sub)?totals?|sum|summe|gesamt|totale?|somme|suma|average|mean)\s*:?\s*$"


@dataclass(frozen=True)
class Format:
    """What the user has said about how a file is written. None means that the file must show it."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None  # "point" or "comma"
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    encoding: str = "utf-8"
    sheet: str | None = None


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


def text_cells(rows: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> Cells:
    padded = [row if len(row) == width else [*row, *[""] * width][:width] for row in rows]
    schema = {str(place): pl.String for place in range(width)}
    return pl.DataFrame(padded, schema=schema, orient="row"), np.array(lines, np.int64)


def data_rows(cells: Cells, names: Sequence[str]) -> Cells:
    """Without empty rows, and without the repeated headers of files that were joined end to end."""
    frame, lines = cells
    blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    header = pl.all_horizontal(
        pl.col(str(place)).str.strip_prefix("\ufeff").fill_null("") == name for place, name in enumerate(names)
    )
    keep = frame.select(~(blank | header)).to_series()
    return cells if keep.all() else (frame.filter(keep), lines[keep.to_numpy()])


def without_totals(cells: Cells, source: Source) -> Cells:
    """Without a last row that sums up the others. A label that other rows carry too is data."""
    frame, lines = cells
    if len(frame) > 1:
        last = frame.tail(1)
        label = next(column for column in last if (column[0] or "").strip())
        if label.str.contains(TOTALS)[0] and (frame[label.name] == label[0]).sum() == 1:
            note = f"Left out {source.unit} {lines[-1]} of {source.name}, which is labelled {label[0]!r}."
            if note not in source.notes:
                source.notes.append(note)
            return frame.head(-1), lines[:-1]
    return cells
