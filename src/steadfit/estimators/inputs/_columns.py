"""The one path from a user's columns to the numbers that a model sees. A model keeps its `Columns` as `columns_`.

A date becomes seconds since 1970 UTC, a duration seconds, and a missing cell NaN. A category's L levels become 0 to
L - 1 in the order of their text, and a level that the fit did not see becomes L.
"""

import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.estimators.inputs import _cells, _settings, _tables
from steadfit.estimators.inputs._cells import NAMED, TIMES, Cells

MOST_LEVELS = 10_000  # of one input: more are ids or free text, and would fill memory while rows are streamed
KINDS = ("number", "date", "duration", "category", "unrecorded")  # the last: see files/model/upgrade.py
_MEASUREMENT = re.compile(r"\s*([-+]?\d*[.,]\d+([eE][-+]?\d+)?|\d{4}-\d\d-\d\d([T ].*)?)\s*")
_BOOLEANS = {"0": "False", "1": "True", "false": "False", "true": "True"}

# What becomes a category. "none": nothing, and booleans are 0 and 1. "all": text, categories and booleans.
# "passed on": text and categories, with no limit, for an estimator that hands the table to another one.
Categories = Literal["none", "all", "passed on"]


class Encoded(np.ndarray):
    """Rows that are already a model's numbers, which every method takes as they are. See `Columns.marked`."""

    typed: "Columns"

    def __array_finalize__(self, source: Any) -> None:
        if hasattr(source, "typed"):
            self.typed = source.typed


@dataclass(frozen=True)
class Columns:
    """Per input: its name, its kind, and the names of its levels."""

    names: tuple[str, ...]  # empty if the inputs have none
    kinds: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]  # empty but for a category
    zones: tuple[str, ...] = field(default=(), compare=False)  # as in `Cells`; empty if no input has one

    def __post_init__(self) -> None:
        if len(self.names) not in (0, len(self.kinds)) or len(self.levels) != len(self.kinds):
            raise ValueError("each input needs a name, a kind and levels")
        if not set(self.kinds) <= set(KINDS) or any(map(_lacks_levels, self.kinds, self.levels)):
            raise ValueError("an input has an unknown kind, or levels that do not suit it")

    @classmethod
    def numbers(cls, inputs: int) -> "Columns":
        return cls((), ("number",) * inputs, ((),) * inputs)

    def zone(self, j: int) -> str | None:
        """None unless that input holds dates, and empty if those have no zone."""
        return (self.zones[j] if j < len(self.zones) else "") if self.kinds[j] == "date" else None

    def title(self, j: int) -> str:
        return _title(self.names, j)

    def marked(self, rows: Array) -> Encoded:
        """Says that `rows` are in these columns' numbers. A fit on them takes over the columns."""
        view = np.asarray(rows, np.float64).view(Encoded)
        view.typed = self
        return view

    def encode(self, X: Any) -> Array:
        """(rows, inputs) of floats. There may be no rows. Numbers given for a date or a duration are seconds."""
        if isinstance(X, Encoded):
            self._check_shape((), X.shape[1])
            return np.asarray(X)
        table = _tables.as_table(X, least_rows=0)
        self._check_shape(_tables.names_of(table), table.shape[1])
        if _tables.is_numeric_array(table) and not any(self.levels):
            return _finite(table.astype(np.float64, copy=False))
        return self._joined(_read(table, [bool(levels) for levels in self.levels]))

    def recode(self, rows: Array, source: "Columns") -> Array:
        """Rows in the numbers of `source`, whose inputs are of the same kinds, with these columns' codes for levels."""
        if source.levels == self.levels:
            return rows
        rows = rows.copy()
        for j, (theirs, ours) in enumerate(zip(source.levels, self.levels, strict=True)):
            if theirs != ours:
                rows[:, j] = Cells("category", rows[:, j]).mapped([*_codes(theirs, ours), len(ours)])
        return rows

    def require_numbers(self, who: str) -> None:
        if any(self.levels):
            first = self.title(self.kinds.index("category"))
            raise ValueError(f"{first} holds text or categories, which {who} cannot use; encode it as numbers")

    def require_complete(self, rows: Array, who: str) -> Array:
        if np.isnan(rows).any():
            first = self.title(int(np.isnan(rows).any(axis=0).argmax()))
            raise ValueError(f"{first} contains NaN or another missing value, which {who} cannot use")
        return rows

    def _check_shape(self, names: tuple[str, ...], inputs: int) -> None:
        if inputs != len(self.kinds):
            raise ValueError(f"some rows have {len(self.kinds)} inputs and others have {inputs}")
        if names and self.names and names != self.names:
            raise ValueError(
                f"the columns must be {list(self.names)}, in the same order, but some rows have {list(names)}"
            )

    def _joined(self, columns: list[Cells]) -> Array:
        rows = np.empty((len(columns[0].values), len(columns)))
        for j, cells in enumerate(columns):
            with _Naming(self.title(j)):
                rows[:, j] = _numbers(cells, self.kinds[j], self.levels[j])
        return _finite(rows)


def _lacks_levels(kind: str, levels: tuple[str, ...]) -> bool:
    return (kind == "category") != bool(levels)


def _title(names: tuple[str, ...], j: int) -> str:
    return f"input {names[j]!r}" if names else f"input {j}"


class _Naming(NamedTuple):
    """Puts a column's title before the errors raised within."""

    title: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, TypeError | ValueError):
            raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{self.title}: {error}") from None


def _finite(rows: Array) -> Array:
    if np.count_nonzero(np.isinf(rows)):
        raise ValueError("X contains infinity; use NaN for a missing value")
    return rows


def _read(table: Any, as_levels: list[bool]) -> list[Cells]:
    names, columns = _tables.names_of(table), []
    for j, column in enumerate(_tables.columns_of(table)):
        with _Naming(_title(names, j)):
            columns.append(_cells.read(column, as_levels=as_levels[j]))
    return columns


def _codes(texts: Iterable[str], levels: tuple[str, ...]) -> list[int]:
    exact = {level: code for code, level in enumerate(levels)}
    alike = {_BOOLEANS.get(level, level): code for level, code in exact.items()}
    return [exact.get(text, alike.get(_BOOLEANS.get(text, text), len(levels))) for text in texts]


def levels_of(texts: Iterable[str], known: Iterable[str] = ()) -> tuple[str, ...]:
    """The `known` levels and those that the texts add, in order. True, true and 1 are one level, whichever occur."""
    known = tuple(known)
    taken = {_BOOLEANS.get(level, level) for level in known}
    new = {_BOOLEANS.get(text, text): text for text in sorted(texts, key=lambda text: (text not in _BOOLEANS, text))}
    return tuple(sorted([*known, *(text for name, text in new.items() if name not in taken)]))


def _numbers(cells: Cells, kind: str, levels: tuple[str, ...] = ()) -> Array:
    if cells.kind == "blank" or not len(cells.values):
        return cells.values
    if kind == "category":
        return cells.mapped(_codes(cells.texts, levels))
    if cells.kind in ("number", kind):
        return cells.values
    if cells.kind in NAMED and kind not in TIMES:
        return cells.mapped([text == "True" if cells.kind == "boolean" else float(text) for text in cells.texts])
    if kind == "unrecorded":
        message = "this model's file does not record the unit of its dates: give them in the unit of the fit, or refit"
        warnings.warn(message, stacklevel=2)
        return cells.values * cells.ticks
    raise ValueError(f"it holds {'text' if cells.kind in NAMED else f'{cells.kind}s'} where {kind}s are needed")


def number_column(name: str, values: Any) -> Array:
    """A column of labels or weights, with NaN where a cell is missing."""
    with _Naming(name):
        return _numbers(_cells.read(values), "number")


def _declared(categorical: Any, table: Any) -> list[bool]:
    """The setting `categorical`, as a mask of the inputs."""
    names, mask = _tables.names_of(table), [False] * table.shape[1]
    for given in () if categorical is None else categorical if np.ndim(categorical) else [categorical]:
        if isinstance(given, str) and given in names:
            mask[names.index(given)] = True
        elif isinstance(given, Integral) and not isinstance(given, bool) and 0 <= int(given) < len(mask):
            mask[int(given)] = True
        else:
            wanted = f"positions below {len(mask)}" + (f" or names among {list(names)}" if names else "")
            raise _settings.refusal("categorical", wanted, given)
    return mask


class Census(NamedTuple):
    """The kinds and levels in some rows. Those of batches join up to that of all rows, however they are split."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]  # as in `Cells`
    levels: tuple[frozenset[str], ...]
    zones: tuple[str, ...]

    @classmethod
    def of(cls, X: Any, categorical: Any = None) -> "Census":
        return _counted(_tables.as_table(X, least_rows=0), categorical)[0]

    def joined(self, other: "Census") -> "Census":
        inputs = len(self.kinds)
        Columns(self.names, ("number",) * inputs, ((),) * inputs)._check_shape(other.names, len(other.kinds))
        kinds = []
        for j, pair in enumerate(zip(self.kinds, other.kinds, strict=True)):
            known = sorted(set(pair) - {"blank"}) or ["blank"]
            if len(known) > 1 and not set(known) <= set(NAMED):
                raise ValueError(f"{_title(self.names, j)} is of kind {pair[0]} in some rows and {pair[1]} in others")
            kinds.append(known[0])
        levels = tuple(ours | theirs for ours, theirs in zip(self.levels, other.levels, strict=True))
        return Census(
            self.names or other.names, tuple(kinds), levels, tuple(map(max, self.zones, other.zones))
        )._limited()

    def _limited(self) -> "Census":
        for j, levels in enumerate(self.levels):
            if len(levels) > MOST_LEVELS:
                raise ValueError(
                    f"{_title(self.names, j)} has over {MOST_LEVELS:,} levels, too many for a category; "
                    "leave it out, or convert it to numbers or dates"
                )
        return self

    def columns(self, categories: Categories = "all") -> Columns:
        if categories == "all":
            self._limited()._check_text()
        named = {"none": (), "all": NAMED, "passed on": ("text", "category")}[categories]
        levels = tuple(levels_of(seen) if k in named else () for k, seen in zip(self.kinds, self.levels, strict=True))
        kinds = (
            "category" if seen else k if k in TIMES else "number" for k, seen in zip(self.kinds, levels, strict=True)
        )
        return Columns(self.names, tuple(kinds), levels, self.zones if any(self.zones) else ())

    def _check_text(self) -> None:
        """As levels, measurements would lose their order, and every new one would be unseen."""
        for j, (kind, levels) in enumerate(zip(self.kinds, self.levels, strict=True)):
            measured = [text for text in levels if _MEASUREMENT.fullmatch(text)] if kind == "text" else []
            if 2 * len(measured) > len(levels):
                raise ValueError(
                    f"{_title(self.names, j)} holds numbers or dates written as text, such as {min(measured)!r:.40}; "
                    "convert it or, if they are names, list it in `categorical`"
                )


def _counted(table: Any, categorical: Any) -> tuple[Census, list[Cells]]:
    declared = _declared(categorical, table)
    columns = _read(table, declared)
    kinds = tuple("category" if named else cells.kind for named, cells in zip(declared, columns, strict=True))
    levels, zones = tuple(frozenset(cells.texts) for cells in columns), tuple(cells.zone for cells in columns)
    return Census(_tables.names_of(table), kinds, levels, zones), columns


def learn(X: Any, categories: Categories = "all", categorical: Any = None) -> tuple[Columns, Array]:
    """The columns of rows in memory, and the rows as numbers."""
    if isinstance(X, Encoded):
        return X.typed, np.asarray(X)
    table = _tables.as_table(X)
    if _tables.is_numeric_array(table) and categorical is None:
        return Columns.numbers(table.shape[1]), _finite(table.astype(np.float64, copy=False))
    census, cells = _counted(table, categorical)
    columns = census.columns(categories)
    return columns, columns._joined(cells)


def learn_like(model: Any, X: Any) -> tuple[Columns, Array]:
    """`learn`, with the kinds of input that a fitted model has. Its levels are kept, and new ones added."""
    known: Columns = model.columns_
    if isinstance(X, Encoded):
        if X.typed.kinds != known.kinds and "unrecorded" not in known.kinds:
            raise ValueError(f"the inputs must be of the kinds {list(known.kinds)}, but are {list(X.typed.kinds)}")
        columns = replace(X.typed, levels=tuple(map(levels_of, X.typed.levels, known.levels)))
        return columns, columns.recode(np.asarray(X), X.typed)
    table = _tables.as_table(X)
    check_names(model, table)
    known._check_shape(_tables.names_of(table), table.shape[1])
    cells = _read(table, [bool(levels) for levels in known.levels])
    levels = (levels_of(own.texts, old) if old else () for own, old in zip(cells, known.levels, strict=True))
    columns = Columns(_tables.names_of(table), known.kinds, tuple(levels), known.zones)
    return columns, columns._joined(cells)


def learn_streamed(first: Any, categorical: Any, count_all: Callable[[], Census | None]) -> Columns:
    """From the `first` rows alone if they hold only numbers and times. Otherwise `count_all` makes a pass."""
    if isinstance(first, Encoded):
        return first.typed
    census = Census.of(first, categorical)
    if not set(census.kinds) <= {"number", *TIMES}:
        census = count_all() or census
    return census.columns()


def remember(model: Any, columns: Columns) -> None:
    """Sets `columns_`, and scikit-learn's two attributes."""
    model.columns_, model.n_features_in_ = columns, len(columns.kinds)
    vars(model).pop("feature_names_in_", None)
    if columns.names:
        model.feature_names_in_ = np.array(columns.names, object)


def check_names(model: Any, table: Any) -> None:
    """Raises or warns as scikit-learn does. A model from the command line takes arrays, or frames with its names."""
    named = hasattr(model, "feature_names_in_")
    if named and _tables.names_of(table) == tuple(model.feature_names_in_):
        return
    if _tables.is_frame(table) and not named and model.columns_.names:
        table = np.empty((0, table.shape[1]))
    if named or _tables.is_frame(table) or table.shape[1] != model.n_features_in_:
        from sklearn.utils.validation import validate_data

        validate_data(model, table, reset=False, skip_check_array=True)


def queries(model: Any, X: Any) -> Array:
    """New rows as the numbers that a fitted model sees."""
    if not isinstance(X, Encoded):
        X = _tables.as_table(X)
        check_names(model, X)
    return model.columns_.encode(X)


def marked(model: Any, rows: Array) -> Array:
    """Rows of numbers, ready for the methods of any model, ours or not."""
    return model.columns_.marked(rows) if isinstance(getattr(model, "columns_", None), Columns) else rows
