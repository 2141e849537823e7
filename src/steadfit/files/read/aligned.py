"""Finds which cells are blank in a short row of a table whose cells stand between spaces."""

import re
from collections.abc import Sequence

import numpy as np

from steadfit.files.read.records import WORD


def _words(text: str) -> list[re.Match[str]]:
    return list(re.finditer(WORD, text.expandtabs()))


class Alignment:
    """Where on the line each column stands, as its name and the full rows show."""

    def __init__(self, header: str, rows: Sequence[str], width: int) -> None:
        self._width = width
        full = [text for text in rows if len(_words(text)) == width]
        self._aligned = any(re.search(r"^ |  |\t", text.rstrip()) for text in full or rows)
        # Counted from the right: the header may start with a comment sign, or lack a name for the row names.
        named = [word.span() for word in _words(header)][-width:]
        spans = [[word.span() for word in _words(text)] for text in full]
        table = np.array([[(np.nan, np.nan)] * (width - len(named)) + named, *spans], float)
        self._starts, self._ends = np.fmin.reduce(table[:, :, 0]), np.fmax.reduce(table[:, :, 1])

    def filled_in(self, text: str) -> str | None:
        """The row with one space between cells, blank ones included. None if it does not show which are blank."""
        if not self._aligned:
            return text if re.sub(WORD, "", text).count(" ") == self._width - 1 else None
        cells, last = [""] * self._width, -1
        for word in _words(text):
            overlaps = np.fmax(np.minimum(self._ends, word.end()) - np.maximum(self._starts, word.start()), 0)
            place = int(overlaps.argmax())
            if place <= last or 2 * overlaps[place] <= overlaps.sum():
                return None
            cells[place], last = word[0], place
        return " ".join(cells)
