"""Turns the cells of an input column into the levels of a category."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from steadfit.core.arrays import Array
from steadfit.files.bundle import Kind
from steadfit.files.names import listed
from steadfit.files.read.columns import labels
from steadfit.files.read.margins import check_category
from steadfit.files.read.source import Format
from steadfit.files.read.spellings import read_comma, read_point
from steadfit.files.read.table import Batch

MEASUREMENT = r"^\W*\d|\d[.,:]\d"  # such as "12 kW" or "(0.5)"; but also "18-25" or "1Story"
MOST_LIKE_MEASUREMENTS = 20  # so many such levels pass for names: more would let a column with units pass too
MOST_DISTINCT = 0.9  # of the cells: with more levels, the column holds ids, or values in a form that cannot be read
BOOLEANS = {spelt: word for word in ("True", "False") for spelt in (word.lower(), word.upper())}


def case_notes(name: str, levels: Iterable[str]) -> list[str]:
    """Levels that differ only in letter case are kept apart, since mW is not MW. But they may well be slips."""
    alike = defaultdict(list)
    for level in levels:
        alike[level.casefold()].append(level)
    twins = [level for _, own in sorted(alike.items()) if len(own) > 1 for level in sorted(own)]
    return [f"Column {name!r} has values that differ only in letter case, and are kept apart: {listed(twins)}."] * bool(
        twins
    )


class LevelColumn:
    """Used like a `NumberColumn`. Given a model's `levels`, it looks for others only if it `learns`.

    `doubt` is why the column could not be read as numbers. It is raised if the cells do not look like names either.
    """

    kind: Kind = "category"
    decimal_mark = choice = None

    def __init__(
        self, name: str, place: int, form: Format, levels: Sequence[str] = (), doubt: str = "", learns: bool = False
    ) -> None:
        self.name, self.place, self.levels, self.filled = name, place, tuple(levels), 0
        self._form, self._doubt, self._learns = form, doubt, learns or not levels
        self._counts: Counter[str] = Counter()

    def _text(self, batch: Batch) -> pl.Series:
        """3.0 is 3 and TRUE is True, as in a data frame, unless the model knows a level spelt just like the cell."""
        text = labels(batch, self.place, self.name, self._form).str.replace(r"^(-?\d+)\.0$", "$1").replace(BOOLEANS)
        text = text.set(text.is_in(list(self._form.missing)).fill_null(False), None)
        if (cells := batch.column(self.place)).dtype != pl.String or not self.levels:
            return text
        return cells.zip_with(cells.is_in(list(self.levels)).fill_null(False) & text.is_not_null(), text)

    def survey(self, batch: Batch) -> None:
        from steadfit.estimators.inputs._columns import MOST_LEVELS  # late, since it loads scikit-learn

        text = self._text(batch).drop_nulls()
        self.filled += len(text)
        if len(self._counts) <= MOST_LEVELS:
            self._counts.update(dict(text.rename("level").value_counts().iter_rows()))
        if self._learns and len(self._counts) > MOST_LEVELS:
            raise ValueError(
                self._doubt or f"column {self.name!r} has over {MOST_LEVELS:,} values, too many for a category"
            )

    def settle(self, marks: set[str], separators: set[str | None]) -> None:
        from steadfit.estimators.inputs._columns import levels_of

        if self._doubt and not self._are_names():
            raise ValueError(f"{self._doubt}; if its cells are names, pass --categorical {self.name!r}")
        self.levels = levels_of(self._counts, self.levels) if self._learns else self.levels
        if not self.levels:
            raise ValueError(f"column {self.name!r} has no values")

    def check_margin(self, batches: Iterable[Batch], budget: int) -> None:
        if self._doubt:
            check_category(self.name, self._counts.items(), budget, self._form)

    @property
    def notes(self) -> list[str]:
        return case_notes(self.name, {*self.levels, *self._counts})

    def _are_names(self) -> bool:
        """As levels, measurements would lose their order, and every new one would be unseen."""
        levels, counts = pl.Series(list(self._counts), dtype=pl.String), pl.Series(list(self._counts.values()))
        numbers = read_point(levels).is_not_null() | read_comma(levels).is_not_null()
        measured = int(levels.str.contains(MEASUREMENT).sum())
        return (
            2 * counts.filter(numbers).sum() < self.filled
            and measured <= max(MOST_LIKE_MEASUREMENTS, len(levels) / 2)
            and len(levels) <= MOST_DISTINCT * self.filled
        )

    def values(self, batch: Batch) -> Array:
        """The codes that a model sees."""
        from steadfit.estimators.inputs._columns import Columns

        return Columns((), ("category",), (self.levels,)).encode(self._text(batch).to_frame())[:, 0]
