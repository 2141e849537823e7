"""Finds columns by name, and the header among the rows at the top of a file."""

import difflib
import unicodedata
from collections.abc import Callable, Sequence

ROWS_COMPARED = 20  # below a candidate header; more are slower, fewer let a block of metadata pass for the table
NAMES_LISTED = 12  # in a message; more would no longer fit on a line or two


def loose(name: str) -> str:
    """What is left of a name without letter case, stray spaces, underscores and Unicode's variant spellings."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def matches(name: str, names: Sequence[str]) -> list[int]:
    """The places of the closest spellings, so that `T` and `t` can be two columns."""
    forms: tuple[Callable[[str], str], ...] = (str, str.strip, loose)
    for form in forms:
        if found := [place for place, other in enumerate(names) if form(other) == form(name)]:
            return found
    return []


def find_column(name: str, names: Sequence[str], source: str) -> int:
    found = matches(name, names)
    if len(found) == 1:
        return found[0]
    if found:
        raise ValueError(f"{source} has {len(found)} columns called {name!r}; rename all but one")
    spelled = {loose(other): other for other in names if other.strip()}
    near = difflib.get_close_matches(loose(name), spelled) or [key for key in spelled if loose(name) in key]
    advice = "the nearest names are" if near else "its columns are"
    raise ValueError(f"{source} has no column {name!r}; {advice} {listed([spelled[key] for key in near or spelled])}")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else ""
    return ", ".join(repr(name[:60]) for name in names[:NAMES_LISTED]) + more


def unused_name(name: str, taken: Sequence[str]) -> str:
    """`name`, or `name_2` and so on if a column would be mistaken for it."""
    used, candidate, number = {loose(other) for other in taken}, name, 1
    while loose(candidate) in used:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def is_blank(row: Sequence[str]) -> bool:
    return not any(map(str.strip, row))


def _holds_numbers(header: Sequence[str], rows: Sequence[Sequence[str]], keys: set[str]) -> bool:
    places = [place for place, name in enumerate(header) if loose(name) in keys]
    starts = [[row[place].strip(" +-.")[:1] for place in places if place < len(row)] for row in rows]
    return 2 * sum(any(map(str.isdigit, firsts)) for firsts in starts) > len(rows)


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[int, tuple[int, bool, int]]:
    """The row that is most like a header, and a score by which to compare other ways of reading the file.

    The header holds the wanted names, is as wide as the rows below it, and has the most words. No row gives -1.
    """
    keys = {loose(name) for name in wanted}
    filled = [place for place, row in enumerate(rows) if not is_blank(row)]
    best, top = -1, (-1, False, 0)
    for rank, place in enumerate(filled):
        row = rows[place]
        found = len(keys.intersection(map(loose, row)))
        if found < top[0]:
            continue
        below = [rows[other] for other in filled[rank + 1 : rank + 1 + ROWS_COMPARED]]
        fitting = sum(is_blank(other[len(row) :]) and is_blank(row[len(other) :]) for other in below)
        score = (found, 2 * fitting > len(below), sum(any(map(str.isalpha, cell)) for cell in row))
        if score > top:
            best, top = place, score
        if found == len(keys) and score[1] and _holds_numbers(row, below, keys):
            break  # the table starts here, and no later header may make its rows pass for a preamble
    return best, top
