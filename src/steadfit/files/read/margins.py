"""Under a budget of bad rows, refuses a reading of a column that so many cells could have brought about.

A proof is about numbers, so bad cells must not change which numbers the honest cells stand for. The spellings are
ranked, with the decimal point first. A reading is kept only if each spelling that ranks as high either agrees with it
or fails on more cells than the budget. Of two files that differ in no more cells than that, either both are read alike
or one is refused.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from steadfit.files.read.doubts import Cell, First
from steadfit.files.read.source import Format
from steadfit.files.read.spellings import SPELLINGS, Spelling

FIRST_TRIED = 2  # budgets of cells, which rule out most rivals: more are surer to, and take longer
MEANINGS = {
    "point": "a decimal point",
    "comma": "a decimal comma",
    "dmy": "day-first dates",
    "mdy": "month-first dates",
}
MEANINGS |= {"ymd": "year-first dates", "date": "dates", "clock": "times"}


def bad_rows(budget: float, rows: int, models: int) -> int:
    """The most that the models' budgets add up to, also in a file from which that many rows were removed."""
    if budget >= 1:
        return int(budget) * models
    return math.ceil(budget * (rows + models) / (1 - budget)) + models - 1


def rivals_of(chosen: Spelling, allowed: Sequence[Spelling], form: Format) -> list[Spelling]:
    """The other spellings that rank as high. --date-order puts dates first, which settles cells like 01.2019."""

    def rank(spelling: Spelling) -> int:
        return {"number": 1 + (spelling.choice == "comma"), "date": 0 if form.date_order else 3, "clock": 4}[
            spelling.kind
        ]

    return [spelling for spelling in allowed if spelling != chosen and rank(spelling) <= rank(chosen)]


@dataclass
class Rival:
    """Another way to read a column, and what speaks against it."""

    spelling: Spelling
    chosen: Spelling
    budget: int
    failures: int = 0
    dispute: Cell | None = None  # the first cell that it reads otherwise

    @property
    def is_ruled_out(self) -> bool:
        return self.failures > self.budget

    def survey(self, text: pl.Series, first: First) -> None:
        """`text` has no missing cells."""
        if (failures := self.spelling.read(text.head(FIRST_TRIED * self.budget + 1)).null_count()) > self.budget:
            self.failures += failures
            return
        values = self.spelling.read(text)
        self.failures += values.null_count()
        differ = values != self.chosen.read(text) if self.spelling.kind == self.chosen.kind else values.is_not_null()
        if self.dispute is None and differ.any():
            self.dispute = first(differ.fill_null(False))

    def check(self) -> None:
        if self.dispute is None or self.is_ruled_out:
            return
        ours, theirs = (MEANINGS[each.choice or each.kind] for each in (self.chosen, self.spelling))
        advice = {
            "number": "leave out --date-order"
            if self.spelling.kind == "date"
            else f"pass --decimal {self.chosen.choice}",
            "date": f"pass --date-order {self.chosen.choice or 'dmy'}",
            "clock": "write them with colons",
        }[self.chosen.kind]
        raise ValueError(
            f"{self.dispute}, and a budget of {self.budget:,} bad row{'s' * (self.budget > 1)} could decide between "
            f"{ours} and {theirs} in that column; if it has {ours}, {advice}"
        )


def check_category(name: str, counts: Iterable[tuple[str, int]], budget: int, form: Format) -> None:
    """A column that was found to be a category must have more cells than the budget that could be nothing else."""
    cells = pl.DataFrame(list(counts), schema={"text": pl.String, "count": pl.Int64}, orient="row")
    cells = cells.filter(~pl.col("text").str.to_lowercase().is_in(form.missing_words))
    for spelling in SPELLINGS:
        cells = cells.filter(spelling.read(cells["text"]).is_null()) if len(cells) else cells
    if cells["count"].sum() <= budget:
        raise ValueError(
            f"a budget of {budget:,} bad row{'s' * (budget > 1)} could decide whether column {name!r} holds numbers or "
            f"names; if its cells are names, pass --categorical {name!r}"
        )
