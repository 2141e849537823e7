"""The columns that the command line adds to a table's rows, for any estimator."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.files.bundle import Bundle
from steadfit.files.dataset import Rows

SKIPPED = ("missing", "zero_weight", "no_model", "outside")  # the reasons for which a row is not judged


@dataclass(frozen=True)
class Verdict:
    expected: Array
    score: Array
    flagged: Array
    reason: Array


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


class Judge:
    """One model of a bundle, asked about rows that may lack an input. Without a noise model it gives no bands."""

    def __init__(self, model: Any) -> None:
        self.model, self.noise = model, getattr(model, "noise_", None)
        self._typed = model.columns_.marked

    def verdict(self, rows: Rows) -> Verdict:
        found = self.model.screen(self._typed(rows.X), rows.labels_in_use(), groups=rows.group_labels())
        verdict = Verdict(found.expected, found.score, found.flagged, found.reason)
        if rows.weights is None:
            return verdict
        reason = np.where(rows.weights == 0, "zero_weight", verdict.reason)
        return Verdict(verdict.expected, verdict.score, verdict.flagged, reason)

    def expected(self, X: Array) -> Array:
        known = _known(X)
        return _spread(known, self.model.predict(self._typed(X[known])) if known.any() else np.nan)

    def band(self, X: Array, expected: Array, level: float, kind: str = "observation") -> tuple[Array, Array]:
        if kind == "curve" and not hasattr(self.model, "support"):
            raise ValueError(f"{type(self.model).__name__} has no --band curve")
        known = ~np.isnan(expected)
        if getattr(self.model, "extrapolate", None) == "raise":  # `screen` gives such rows a value all the same
            known &= self.support(X) != "outside"
        if hasattr(self.model, "predict_interval") and known.any():
            low, high = self.model.predict_interval(self._typed(X[known]), level=level, kind=kind)
            return _spread(known, low), _spread(known, high)
        return np.full(len(X), np.nan), np.full(len(X), np.nan)

    def support(self, X: Array) -> Array:
        known = _known(X)
        words = np.full(len(X), "", object)
        if hasattr(self.model, "support") and known.any():
            words[known] = self.model.support(self._typed(X[known]))
        return words

    def gradient(self, X: Array) -> Array:
        known = _known(X)
        slopes = np.full(X.shape, np.nan)
        if known.any():
            slopes[known] = self.model.gradient(self._typed(X[known]))
        return slopes


def judges(bundle: Bundle) -> dict[str | None, Judge]:
    return {value: Judge(model) for value, model in bundle.models.items()}


def limiting_inputs(model: Any, region: Any) -> list[int]:
    """The inputs along which a suspect region does not simply span the data."""
    inside = (region.low > model.surface_.low) | (region.high < model.surface_.high)
    return np.flatnonzero(inside & np.isfinite(model.surface_.low)).tolist()


def _known(X: Array) -> Array:
    return np.asarray(~np.isnan(X).any(axis=1))


def _spread(known: Array, values: Array | float) -> Array:
    everywhere = np.full(len(known), np.nan)
    everywhere[known] = values
    return everywhere
