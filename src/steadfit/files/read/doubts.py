"""Cells that can be read, but perhaps not as they were meant: 1.628, 01.2019, Jan-19, and 12% beside 0.12."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from steadfit.files.read.source import Format
from steadfit.files.read.spellings import SIGN, bare_number

MARKS = {"point": ".", "comma": ","}
ENOUGH_PROOFS = 2  # cells that show what a mark means; a single one could be a slip
ENOUGH_HUNDREDS = 5  # distinct numbers like 769 which show that 1.628 is a whole number too; fewer could be codes


@dataclass(frozen=True)
class Cell:
    where: str
    column: str
    text: str

    def __str__(self) -> str:
        return f"{self.where}: column {self.column!r} holds {self.text[:60]!r}"


First = Callable[[pl.Series], Cell]  # the first cell at which a mask is true


class Marks:
    """What one column's numbers show of its points and commas. In `1.628` the point could separate thousands."""

    def __init__(self) -> None:
        self._doubtful: Counter[str] = Counter()
        self._proofs: Counter[str] = Counter()  # cells with that mark that have only one meaning
        self._first_doubtful: dict[str, Cell] = {}
        self._first_proof: dict[str, Cell] = {}
        self._hundreds: set[str] = set()  # whole numbers of three digits

    @property
    def seen(self) -> bool:
        return bool(self._doubtful or self._proofs)

    def survey(self, text: pl.Series, first: First) -> None:
        for name, mark in MARKS.items():
            if self._proofs[name] >= ENOUGH_PROOFS or not (marked := text.str.contains(mark, literal=True)).any():
                continue
            doubtful = text.str.contains(rf"^\D*[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}\D*$")
            for mask, counts, firsts in (
                (doubtful, self._doubtful, self._first_doubtful),
                (marked & ~doubtful, self._proofs, self._first_proof),
            ):
                if count := int(mask.sum()):
                    counts[name] += count
                    firsts.setdefault(name, first(mask))
        if max(self._proofs.values(), default=0) < ENOUGH_PROOFS:
            self._hundreds.update(text.filter(text.str.contains(r"^[^\d.,]*[1-9][0-9]{2}[^\d.,]*$")).unique())

    def settle(self, possible: list[str], elsewhere: set[str], separators: set[str | None]) -> str:
        """The decimal mark, of those under which every cell is a number. Other columns prove the marks `elsewhere`."""
        # A lone negative one is a code, such as -200; and a workbook's own numbers come as text with a point.
        hundreds = len(self._hundreds) > 1 or any("-" not in text for text in self._hundreds)
        chosen = set()
        for name, other in (("point", "comma"), ("comma", "point")):
            if not self._doubtful[name] or self._proofs[name] >= min(self._doubtful[name], ENOUGH_PROOFS):
                continue
            cell, grouped = self._first_doubtful[name], hundreds and (name == "comma" or separators != {None})
            if name not in possible:
                odd = self._first_proof.get(other) or self._first_proof[name]
                raise ValueError(
                    f"{odd}, but also {cell.text!r} ({cell.where}); "
                    f"correct one of them or, if the {name} separates thousands, pass --decimal {other}"
                )
            usual = name == "point" and "comma" not in elsewhere and (bool(elsewhere) or ";" not in separators)
            shown = elsewhere == {other} or (not elsewhere and len(self._hundreds) >= ENOUGH_HUNDREDS)
            if grouped and shown and other in possible:
                chosen.add(other)
            elif not grouped and (usual or elsewhere == {name} or other not in possible):
                chosen.add(name)
            else:
                raise self._either(cell, name, other, possible)
        if len(chosen) > 1:
            raise self._either(self._first_doubtful["comma"], "comma", "point", possible)
        return chosen.pop() if chosen else possible[0]

    def _either(self, cell: Cell, name: str, other: str, possible: list[str]) -> ValueError:
        small = float(bare_number(pl.Series([cell.text]))[0].replace(",", "."))
        advice = {name: f"--decimal {name} to read {small:g}", other: f"--decimal {other} to read {small * 1000:g}"}
        if other not in possible:
            proof = self._first_proof.get(name) or self._first_proof[other]
            advice[other] = f"correct {proof.text!r} ({proof.where}) and pass {advice[other]}"
            return ValueError(f"{cell}, which could be either number; pass {advice[name]}, or {advice[other]}")
        return ValueError(f"{cell}, which could be either number; pass {advice['point']}, or {advice['comma']}")


class Signs:
    """A column may have one per cent or currency sign. Beside `12%`, a plain 0.12 could mean either 12% or 0.12%."""

    def __init__(self) -> None:
        self._firsts: dict[str, Cell] = {}

    def survey(self, text: pl.Series, first: First) -> None:
        if not text.str.contains(r"[%\p{Sc}]").any():  # the usual case, and quicker
            if "" not in self._firsts and (plain := text.str.contains("[1-9]")).any():
                self._firsts[""] = first(plain)
            return
        signs = text.str.extract(SIGN, 0).fill_null("").set(~text.str.contains("[1-9]"), None)  # 0 needs no sign
        for sign in signs.drop_nulls().unique(maintain_order=True):
            self._firsts.setdefault(sign, first(signs == sign))

    def check(self) -> None:
        cells = [cell for sign, cell in self._firsts.items() if sign or "%" in self._firsts]
        if len(cells) > 1:
            raise ValueError(f"{cells[1]}, but also {cells[0].text!r} ({cells[0].where}); give all of them one unit")


def are_months(text: pl.Series, first: First, form: Format) -> bool:
    """Whether cells like 01.2019 are dates, though they would pass for numbers."""
    like = text.str.contains(r"^(?:0?[1-9]|1[0-2])\.(?:19|20)[0-9]{2}$")
    if 2 * like.sum() <= len(text):
        return False
    if text.filter(like).str.starts_with("0").any():
        return True
    if like.all() and not form.date_order and not form.decimal:
        raise ValueError(
            f"{first(like)}, and all its cells could be months or numbers; "
            "pass --date-order dmy for months, or --decimal point for numbers"
        )
    return bool(like.all() and form.date_order)


def check_years(text: pl.Series, first: First, form: Format) -> None:
    """Jan-19 is a month of 2019. But in a run like Jan-19, Jan-20, Jan-21 it could as well be a day."""
    like = text.str.contains(r"^[A-Za-z]+\W+(?:[0-2][0-9]|3[01])(?:$|\s+\d+:)")
    if like.all() and not form.date_order:
        months, days = text.str.head(3), text.str.extract(r"\d\d", 0)
        if (days != days.shift()).sum() > (months != months.shift()).sum():
            raise ValueError(
                f"{first(like)}, which could be a month with its year or a day without one; "
                "pass --date-order dmy for months, or add the year to the days"
            )
