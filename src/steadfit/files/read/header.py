"""Finds the header among the rows at the top of a file, and the rows of units below it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from steadfit.files.names import listed, loose
from steadfit.files.read.source import Format, Source

HEAD_LINES = 500  # searched for the header: more allow a longer preamble, and slow down every start
ROWS_COMPARED = 20  # below a candidate header; more are slower, fewer let a block of metadata pass for the table
MOST_UNIT_ROWS = 3  # loggers write up to this many; more would let broken rows pass for units

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_VALUE = re.compile(rf"(?i)(?:[^\w#]*|{_MONTH}\W*|[a-z]{{1,2}}\$ ?)\d(?:[\d\Wetz]|{_MONTH}|[ap]m|utc|gmt)*|[+-]?inf")

Row = Sequence[str]


class Score(NamedTuple):
    """How much a row is like a header. It also compares ways of reading one file."""

    found: int = -1  # of the wanted names
    fits: bool = False  # it is as wide as the rows below it
    words: int = 0


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time, in whatever spelling."""
    return bool(_VALUE.fullmatch(cell.strip()[:60]))


def without_comment_sign(row: Row, wanted: Sequence[str]) -> list[str]:
    """`# wind` is the column `wind`, if that is asked for."""
    keys, first = set(map(loose, wanted)), row[0].lstrip("#% \t") if row else ""
    return [first, *row[1:]] if row and loose(first) in keys - set(map(loose, row)) else list(row)


def holds_values(header: Row, rows: Sequence[Row], wanted: Sequence[str]) -> bool:
    keys = set(map(loose, wanted))
    places = [place for place, name in enumerate(header) if loose(name) in keys]
    return 2 * sum(any(is_value(row[place]) for place in places if place < len(row)) for row in rows) > len(rows)


def fits(header: Row, rows: Sequence[Row]) -> bool:
    return 2 * sum(is_blank(row[len(header) :]) and is_blank(header[len(row) :]) for row in rows) > len(rows)


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[int, Score]:
    """The row that holds the wanted names, is as wide as the rows below it, and has the most words. No row gives -1."""
    keys = set(map(loose, wanted))
    filled = [place for place, row in enumerate(rows) if not is_blank(row)]
    best, top = -1, Score()
    for rank, place in enumerate(filled):
        row = without_comment_sign(rows[place], wanted)
        found = len(keys.intersection(map(loose, row)))
        if found < top.found:
            continue
        below = [rows[other] for other in filled[rank + 1 : rank + 1 + ROWS_COMPARED]]
        below = [other for other in below if not other[0].startswith("# ")] or below
        fitting = fits(row, below) or (row[0].strip() == "#" and fits(row[1:], below))
        score = Score(found, fitting, sum(any(map(str.isalpha, cell)) for cell in row))
        if score > top:
            best, top = place, score
        if found == len(keys) and fitting and holds_values(row, below, wanted):
            break  # the table starts here, and no later header may make its rows pass for a preamble
    return best, top


def names_all(row: Row, wanted: Sequence[str]) -> bool:
    return set(map(loose, wanted)) <= set(map(loose, without_comment_sign(row, wanted)))


def rival_header(source: Source, line: int) -> ValueError:
    return ValueError(
        f"{source.name}, {source.unit} {line} could be the header too, and with --budget the rows may not decide that; "
        "delete the one that is not"
    )


def check_named(source: Source, score: Score) -> None:
    """Refuses a file whose best header is a row of values."""
    cells = [cell for cell in source.names if cell.strip()]
    if not score.found and 2 * sum(map(is_value, cells)) > len(cells):
        example = ",".join(["NAME"] * min(len(source.names), 3)) + ",..." * (len(source.names) > 3)
        raise ValueError(
            f"{source.name} has no header, only rows like {listed(cells)}; "
            f"name its {len(source.names)} columns in order with --header {example}"
        )


def numeric_places(rows: Sequence[Row]) -> set[int]:
    """The columns in which most cells that are not blank look like values."""
    votes: dict[int, int] = {}
    for row in rows[:ROWS_COMPARED]:
        for place, cell in enumerate(row):
            votes[place] = votes.get(place, 0) + (1 if is_value(cell) else -bool(cell.strip()))
    return {place for place, vote in votes.items() if vote > 0}


def unit_rows(source: Source, rows: Sequence[Row], lines: Sequence[int], form: Format) -> list[Row]:
    """Those of the first rows below the header that hold no value at all, and words above columns of values."""
    first = next((place for place, row in enumerate(rows) if any(map(is_value, row))), 0)
    if not 0 < first <= MOST_UNIT_ROWS:
        return []
    places, units = numeric_places(rows[first:]), []
    for row, line in zip(rows[:first], lines, strict=False):
        if all(cell.strip().lower() in form.missing_words for place, cell in enumerate(row) if place in places):
            break
        units.append(row)
        words = listed([cell for cell in row if cell.strip()])
        source.notes.append(f"Left out {source.unit} {line} of {source.name}, which describes the columns: {words}.")
    return units
