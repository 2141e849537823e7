"""The columns that the command line adds to a table's rows, for any estimator."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.threads import map_chunks
from steadfit.files.bundle import model_levels
from steadfit.files.findings import inner_fit
from steadfit.files.model.stored_types import stored_name
from steadfit.files.read.dataset import Rows, placed

SKIPPED = ("missing", "zero_weight", "no_model", "outside")  # the reasons for which a row is not judged


@dataclass(frozen=True)
class Verdict:
    expected: Array
    score: Array
    flagged: Array
    reason: Array
    p_value: Array


@dataclass
class Tally:
    rows: int = 0
    reasons: Counter[str] = field(default_factory=Counter)

    @property
    def skipped(self) -> int:
        return sum(self.reasons[reason] for reason in SKIPPED)

    @property
    def used(self) -> int:
        return self.rows - self.skipped

    @property
    def flagged(self) -> int:
        return self.reasons.total() - self.skipped

    def add(self, reasons: Array) -> None:
        self.rows += len(reasons)
        self.reasons.update(reasons[reasons != ""].tolist())

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.reasons + other.reasons)


def exact_sum(values: Array) -> Fraction:
    """Of finite numbers, without rounding, so that order and batches change no digit. There must be under 2 ** 26."""
    mantissa, exponent = np.frexp(values)
    lower, upper = np.modf(mantissa * 2.0**26)
    least = int(exponent.min(initial=0))
    halves = (np.bincount(exponent - least, half).tolist() for half in (upper, lower * 2.0**27))
    whole = sum(((int(high) << 27) + int(low)) << shift for shift, (high, low) in enumerate(zip(*halves, strict=True)))
    return Fraction(whole, 1 << (53 - least))


@dataclass
class Totals:
    """Sums over the judged rows, but for those with far inputs, at which nothing is expected."""

    actual: Fraction = Fraction(0)
    expected: Fraction = Fraction(0)

    def add(self, y: Array, verdict: Verdict) -> None:
        def sums(part: slice) -> tuple[Fraction, Fraction]:
            rows = ~np.isnan(verdict.p_value[part]) & np.isfinite(verdict.expected[part])
            return exact_sum(y[part][rows]), exact_sum(verdict.expected[part][rows])

        for actual, expected in map_chunks(sums, len(y)):
            self.actual, self.expected = self.actual + actual, self.expected + expected


def takes_holes(model: Any) -> bool:
    """Whether it uses a row that lacks some inputs."""
    if stored_name(type(model)) == "steady":
        return True
    from sklearn.utils import get_tags  # late, since the default's saved models do without it

    return hasattr(model, "__sklearn_tags__") and bool(get_tags(model).input_tags.allow_nan)


def proved_range(model: Any, X: Array) -> tuple[Array, Array]:
    """Where a certified model's predictions stay, if its own budget of rows is changed, added, blank or removed."""
    from steadfit.audit.certificates.poisoning import poisoning_range  # late, since few runs need the audit's imports

    return poisoning_range(model, model.columns_.marked(X), model.budget_, any_rows=True)


class Judge:
    """One model of a bundle, asked about rows that may lack an input. Without a noise model it gives no bands."""

    def __init__(self, model: Any, levels: Sequence[Sequence[str]], false_alarms: float | None = None) -> None:
        """`levels` are those of the whole bundle."""
        self.model, self.noise = model, getattr(model, "noise_", None)
        self._typed, self._holes = model.columns_.marked, takes_holes(model)
        self._levels = {j: names for j, names in enumerate(levels) if names != model_levels(model)[j]}
        self._evidence: Any = None
        self._false_alarms = false_alarms

    def recoded(self, rows: Rows) -> Rows:
        """With the model's own codes in the place of the bundle's."""
        if not self._levels:
            return rows
        X = rows.X.copy()
        for j, names in self._levels.items():
            own = {name: code for code, name in enumerate(model_levels(self.model)[j])}
            codes = np.array([*(own.get(name, len(own)) for name in names), len(own), np.nan])
            X[:, j] = codes[np.nan_to_num(X[:, j], nan=-1).astype(np.intp)]
        return replace(rows, X=X)

    def placed(self, X: Array) -> Array:
        return placed(X, self._holes)

    def _inner(self) -> Any:
        """The default fit, if the model is one or holds one. No other judges rows together."""
        inner = inner_fit(self.model)
        return inner if stored_name(type(inner)) == "steady" else None

    def survey(self, rows: Rows) -> None:
        """The first of two passes, after which `settle` decides how far off is too far."""
        if (inner := self._inner()) is not None:
            from steadfit.estimators.steady._watch import evidence  # late, since it loads Numba

            found = evidence(inner, self._typed(rows.X), rows.labels_in_use(), rows.group_labels(), time=rows.time)
            self._evidence = found if self._evidence is None else self._evidence.joined(found)

    def settle(self) -> None:
        """From now on, a row's verdict does not depend on its batch. Without a survey, it is that of the fit."""
        if (inner := self._inner()) is not None:
            from steadfit.estimators.steady._watch import with_alarms

            held, self._evidence = with_alarms(inner, self._evidence, self._false_alarms), None
            if inner is self.model:
                self.model = held
            else:
                self.model = copy(self.model)
                self.model.estimator_ = held

    def _screen(self, model: Any, rows: Rows) -> Any:
        X, y, groups = self._typed(rows.X), rows.labels_in_use(), rows.group_labels()
        return model.screen(X, y, groups=groups, time=rows.time, false_alarms=self._false_alarms)

    def verdict(self, rows: Rows) -> Verdict:
        found = self._screen(self.model, rows)
        reason = found.reason if rows.weights is None else np.where(rows.weights == 0, "zero_weight", found.reason)
        return Verdict(found.expected, found.score, found.flagged, reason, found.p_value)

    def clipped(self, rows: Rows, verdict: Verdict) -> int:
        """How many of the judged rows a certified model gives another value than the fit within it does."""
        own = self._screen(self.model.estimator_, rows)
        return int(np.count_nonzero((own.expected != verdict.expected) & ~np.isin(verdict.reason, SKIPPED)))

    def expected(self, X: Array) -> Array:
        known = self.placed(X)
        return _spread(known, self.model.predict(self._typed(X[known])) if known.any() else np.nan)

    def band(self, X: Array, expected: Array, level: float, kind: str = "observation") -> tuple[Array, Array]:
        known = ~np.isnan(expected)
        if getattr(self.model, "extrapolate", None) == "raise":  # `screen` gives such rows a value all the same
            known &= self.support(X) != "outside"
        if hasattr(self.model, "predict_interval") and known.any():
            is_certified = hasattr(self.model, "corridor_")
            band = partial(self.model._band_around, expected[known]) if is_certified else self.model.predict_interval
            low, high = band(self._typed(X[known]), level=level, kind=kind)
            return _spread(known, low), _spread(known, high)
        return np.full(len(X), np.nan), np.full(len(X), np.nan)

    def proved(self, X: Array) -> tuple[Array, Array]:
        known = self.placed(X)
        low, high = proved_range(self.model, X[known]) if known.any() else (np.nan, np.nan)
        return _spread(known, low), _spread(known, high)

    def support(self, X: Array) -> Array:
        known = self.placed(X)
        if not hasattr(self.model, "support") or not known.any():
            return np.full(len(X), "")
        found = self.model.support(self._typed(X[known]))
        if len(found) == len(X):
            return found
        words = np.zeros(len(X), found.dtype)
        words[known] = found
        return words

    def gradient(self, X: Array) -> Array:
        known = self.placed(X)
        slopes = np.full(X.shape, np.nan)
        if known.any():
            slopes[known] = self.model.gradient(self._typed(X[known]))
        return slopes


def judges(
    models: Mapping[Any, Any], levels: Sequence[Sequence[str]], false_alarms: float | None = None
) -> dict[str | None, Judge]:
    return {value: Judge(model, levels, false_alarms) for value, model in models.items()}


def _spread(known: Array, values: Array | float) -> Array:
    everywhere = np.full(len(known), np.nan)
    everywhere[known] = values
    return everywhere
