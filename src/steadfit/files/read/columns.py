"""Turns the cells of a column into numbers or labels.

How a column is written is settled by all of its cells: every spelling that fails on one is struck off, and if those
that remain disagree, the user is asked.
"""

from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np
import polars as pl

from steadfit.core.arrays import Array
from steadfit.files.bundle import Kind
from steadfit.files.read.doubts import Cell, First, Marks, Signs, are_months, check_years
from steadfit.files.read.margins import Rival, rivals_of
from steadfit.files.read.source import Format
from steadfit.files.read.spellings import SPELLINGS, Spelling, read_comma, read_point, seconds
from steadfit.files.read.table import Batch
from steadfit.files.read.zones import ZoneSurvey

PROBE_CELLS = 100  # tried first, which strikes off most spellings at no cost
MOST_CODES = 3  # distinct unreadable cells that could all mean "no value"; more are the column's way of writing


class NotNumbersError(ValueError):
    """Most of a column's first cells are neither numbers nor dates."""


class NumberColumn:
    """Call `survey` on every batch, then `settle`, and from then on `values`.

    Times and durations are numbers of hours, but with `durations` they are a kind of their own, in seconds.
    """

    levels: tuple[str, ...] = ()

    def __init__(
        self, name: str, place: int, form: Format, dates: bool = False, signed: bool = True, durations: bool = False
    ) -> None:
        self.name, self.place, self._signed = name, place, signed
        self.filled = 0
        self._durations, self._typed_clock, self._had_text = durations, False, False
        self._form = form
        codes = pl.Series([word.strip() for word in form.missing], dtype=pl.String)
        self._codes = read_point(codes).fill_null(read_comma(codes)).drop_nulls().to_numpy()
        self._kinds = {"number", "clock", "date"} if dates else {"number", "clock"}
        chosen = {"number": form.decimal, "date": form.date_order, "clock": None}
        allowed = (s for s in SPELLINGS if s.choice is None or chosen[s.kind] in (None, s.choice))
        self._spellings = self._allowed = [s for s in allowed if s.kind in self._kinds]
        self._disputes: dict[tuple[Spelling, Spelling], Cell] = {}  # between orders of a date
        self._marks, self._signs = Marks(), Signs()
        self._zones = ZoneSurvey()

    @property
    def kind(self) -> Kind:
        if self._durations and (self._typed_clock or self._spellings[0].kind == "clock"):
            return "duration"
        return "date" if self._spellings[0].kind == "date" else "number"

    @property
    def zone(self) -> str:
        """That of its dates, if they have one."""
        return self._zones.zone()

    @property
    def decimal_mark(self) -> str | None:
        """The mark that this column's own cells prove, if they do."""
        numbers = [spelling.choice for spelling in self._spellings if spelling.kind == "number"]
        return numbers[0] if len(numbers) == 1 else None

    @property
    def choice(self) -> str | None:
        """The value of --decimal or --date-order that gives this reading again, if its cells called for one."""
        spelling = self._spellings[0]
        if spelling.kind == "date":
            return (spelling.choice or self._form.date_order) if self._had_text else None
        return spelling.choice if self._marks.seen else None

    def survey(self, batch: Batch) -> None:
        cells = batch.column(self.place)
        if _is_text(cells):
            self._survey_text(batch)
            return
        self._typed_clock = cells.dtype in (pl.Time, pl.Duration)
        self._zones.add_typed(cells)
        kind = "date" if cells.dtype in (pl.Date, pl.Datetime) else "number"
        if not (cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype == pl.Boolean):
            raise ValueError(f"{batch.source.name}: column {self.name!r} holds {cells.dtype}, not numbers")
        self._spellings = [s for s in self._spellings if (s.kind == "date") == (kind == "date")]
        if not self._spellings:
            other = "numbers" if kind == "date" else "dates"
            raise ValueError(f"{batch.source.name}: column {self.name!r} holds {kind}s where {other} are needed")
        self.filled += int(np.count_nonzero(~np.isnan(self.values(batch))))

    def _filled_text(self, batch: Batch) -> tuple[pl.Series, First]:
        text = cell_text(batch, self.place, self._form)
        rows = text.is_not_null().arg_true()
        text = text.drop_nulls()

        def first(mask: pl.Series) -> Cell:
            row = mask.arg_true()[0]
            return Cell(batch.where(rows[row]), self.name, text[row])

        return text, first

    def _survey_text(self, batch: Batch) -> None:
        text, first = self._filled_text(batch)
        if not len(text):
            return
        self._had_text = True
        if "date" in self._kinds and not self.filled:
            check_years(text, first, self._form)
            if are_months(text, first, self._form):
                self._spellings = [spelling for spelling in self._spellings if spelling.kind == "date"]
        readings = {spelling: _read_all(spelling.read, text) for spelling in self._spellings}
        self._spellings = [spelling for spelling, values in readings.items() if not values.has_nulls()]
        if not self._spellings:
            # The spelling that reads the most cells is the one that was meant.
            meant = min(readings, key=lambda spelling: spelling.read(text).null_count())
            raise self._unreadable(text, first, meant)
        self.filled += len(text)
        if self._spellings[0].kind == "number":
            self._marks.survey(text, first)
            self._signs.survey(text, first)
        dates = [spelling for spelling in self._spellings if spelling.kind == "date"]
        if dates:
            self._zones.add_text(text, dates[0])
        for one, other in combinations(dates, 2):
            if (differ := readings[one] != readings[other]).any():
                self._disputes.setdefault((one, other), first(differ))

    def _unreadable(self, text: pl.Series, first: First, meant: Spelling) -> ValueError:
        what = {"number": "a number", "date": "a date", "clock": "a time of day"}[meant.kind]
        unread = meant.read(text).is_null()
        cell = first(unread)
        other = next(
            (spelling for spelling in SPELLINGS if not spelling.read(pl.Series([cell.text])).has_nulls()), None
        )
        if other is None and unread.all() and not self.filled:
            problem = f"and no {'numbers or dates' if 'date' in self._kinds else 'numbers'} in a form that can be read"
        elif other is None and text.filter(unread).n_unique() > MOST_CODES:
            problem = f"which is not {what}, and nor are {unread.sum() - 1:,} more of its cells"
        elif other is None:
            problem = f"which is not {what}; if it stands for no value, pass --missing {cell.text[:60]!r}"
        elif other.kind not in self._kinds:
            problem = "which is a date; only inputs can be dates"
        elif option := {"number": self._form.decimal, "date": self._form.date_order}.get(meant.kind):
            problem = f"which is not {what} with {'--decimal' if meant.kind == 'number' else '--date-order'} {option}"
        else:
            problem = f"which is not {what} written like the others in that column"
        is_text = not self.filled and 2 * unread.sum() > len(text) and other is None
        return (NotNumbersError if is_text else ValueError)(f"{cell}, {problem}")

    def settle(self, marks: set[str], separators: set[str | None]) -> None:
        """`marks` are the decimal marks that other columns of the table prove."""
        first = self._spellings[0]
        if first.kind == "number":
            self._signs.check()
            if not self._form.decimal:
                numbers = {str(s.choice): s for s in self._spellings if s.kind == "number"}
                self._spellings = [numbers[self._marks.settle(list(numbers), marks, separators)]]
        elif rivals := [other for other in self._spellings if (first, other) in self._disputes]:
            orders = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}
            choices = [str(spelling.choice) for spelling in (first, *rivals)]
            raise ValueError(
                f"{self._disputes[first, rivals[0]]}, and its dates could all be "
                f"{' or '.join(orders[choice] for choice in choices)}; "
                f"pass {' or '.join(f'--date-order {choice}' for choice in choices)}"
            )

    def check_margin(self, batches: Iterable[Batch], budget: int) -> None:
        """After `settle`: refuses a reading that `budget` cells could have brought about."""
        chosen = self._spellings[0]
        rivals = [Rival(spelling, chosen, budget) for spelling in rivals_of(chosen, self._allowed, self._form)]
        for batch in batches if rivals and self._had_text else ():
            if _is_text(batch.column(self.place)) and len((cells := self._filled_text(batch))[0]):
                for rival in rivals:
                    rival.survey(*cells)
            if not (rivals := [rival for rival in rivals if not rival.is_ruled_out]):
                return
        for rival in rivals:
            rival.check()

    def values(self, batch: Batch) -> Array:
        """NaN where a value is missing."""
        cells = batch.column(self.place)
        codes = self._codes.astype(np.float32) if cells.dtype == pl.Float32 else self._codes
        if _is_text(cells):
            cells = self._spellings[0].read(cell_text(batch, self.place, self._form))
        elif cells.dtype in (pl.Date, pl.Datetime):
            cells = seconds(cells)
        elif cells.dtype == pl.Time:
            cells = cells.cast(pl.Int64) / 3.6e12
        elif cells.dtype == pl.Duration:
            cells = seconds(cells) / 3600
        values = cells.cast(pl.Float64).to_numpy()
        if len(codes) and self.kind == "number":
            values = np.where(np.isin(values, codes), np.nan, values)
        wrong = np.isinf(values) if self._signed else np.isinf(values) | (values < 0)
        if wrong.any():
            row = int(wrong.argmax())
            text = str(batch.column(self.place)[row]).strip()
            problem = "infinite" if np.isinf(values[row]) else "a negative weight"
            if len(np.unique(values[wrong])) <= MOST_CODES and not wrong.all():
                problem += f"; if it stands for no value, pass --missing {text!r}"
            raise ValueError(f"{Cell(batch.where(row), self.name, text)}, which is {problem}")
        return values * 3600 if self.kind == "duration" else values


def cell_text(batch: Batch, place: int, form: Format) -> pl.Series:
    """Without stray spaces, and null where a word says that the value is missing."""
    text = batch.column(place).cast(pl.String)
    if not form.missing and not text.str.contains(r"^$|[^-+.,0-9eE]").any():  # the usual case, and quicker
        return text
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(form.missing_words).fill_null(False), None)


def _is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null)


def _read_all(read: Callable[[pl.Series], pl.Series], text: pl.Series) -> pl.Series:
    """The values, or just the first few if one of those is already unreadable."""
    probe = read(text.head(PROBE_CELLS))
    return probe if probe.has_nulls() or len(text) <= PROBE_CELLS else read(text)


def proven_marks(batch: Batch) -> set[str]:
    """The decimal marks in a batch's columns of text, where they cannot be thousands separators."""
    marks = set()
    for cells in filter(_is_text, batch.frame.head(PROBE_CELLS)):
        text = cells.cast(pl.String).str.strip_chars()
        point, comma = read_point(text).count(), read_comma(text).count()
        if point != comma and 2 * max(point, comma) > len(text):
            marks.add("point" if point > comma else "comma")
    return marks


def labels(batch: Batch, place: int, name: str, form: Format) -> pl.Series:
    """Cells as names of groups, the same from any format. Empty ones are null; `NA` may well be a name."""
    cells = batch.column(place)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise ValueError(f"{batch.source.name}: column {name!r} holds {cells.dtype}, which cannot name a group")
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    text = cells.dt.to_string() if cells.dtype.is_temporal() else cells.cast(pl.String)
    text = text.str.strip_chars().str.normalize("NFC")
    if cells.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return text.set(text.is_in(["", *form.missing]).fill_null(False), None)
