"""The columns that the command line adds to a table's rows, for any estimator."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.files.bundle import Bundle
from steadfit.files.dataset import Rows

FLAG_SCORE = 3.5  # for estimators that judge no rows themselves: lower flags more bad rows, and more good ones
ROWS_PER_LEVEL, MOST_LEVELS = 200, 50  # for their noise: more levels follow it closer, but each less surely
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


def residual_noise(y: Array, fitted: Array) -> Array:
    """(2, levels): levels of the fit, and a robust standard deviation at each, above 0 even if most residuals are."""
    sizes, rounding = np.abs(y - fitted), max(1e-9 * float(np.median(np.abs(y))), 1e-300)
    parts = np.array_split(np.lexsort((y, fitted)), np.clip(len(y) // ROWS_PER_LEVEL, 1, MOST_LEVELS))
    scales = [np.median(sizes[rows]) / NormalDist().inv_cdf(0.75) or sizes[rows].mean() for rows in parts]
    return np.array([[np.median(fitted[rows]) for rows in parts], np.maximum(scales, rounding)])


class Judge:
    """One model of a bundle. An estimator without a noise model is judged by its `residual_noise`."""

    def __init__(self, model: Any, residuals: Array | None = None) -> None:
        self.model, self._residuals = model, residuals
        self.noise = getattr(model, "noise_", None) if residuals is None else float(np.median(residuals[1]))

    def _scale(self, expected: Array) -> Array | float:
        return np.nan if self._residuals is None else np.interp(expected, *self._residuals)

    def verdict(self, rows: Rows) -> Verdict:
        y = rows.labels_in_use()
        if hasattr(self.model, "screen"):
            found = self.model.screen(rows.X, y, groups=rows.group_labels())
            verdict = Verdict(found.expected, found.score, found.flagged, found.reason)
        else:
            expected = self.expected(rows.X)
            with np.errstate(over="ignore"):
                score = (y - expected) / self._scale(expected)
            cases = [np.isnan(score), score > FLAG_SCORE, score < -FLAG_SCORE]
            verdict = Verdict(expected, score, cases[1] | cases[2], np.select(cases, ["missing", "above", "below"], ""))
        if rows.weights is None:
            return verdict
        reason = np.where(rows.weights == 0, "zero_weight", verdict.reason)
        return Verdict(verdict.expected, verdict.score, verdict.flagged, reason)

    def expected(self, X: Array) -> Array:
        known = _known(X)
        return _spread(known, self.model.predict(X[known]) if known.any() else np.nan)

    def band(self, X: Array, expected: Array, level: float, kind: str = "observation") -> tuple[Array, Array]:
        known = ~np.isnan(expected)
        if getattr(self.model, "extrapolate", None) == "raise":  # `screen` judges such rows all the same
            known &= self.support(X) != "outside"
        if hasattr(self.model, "predict_interval") and known.any():
            low, high = self.model.predict_interval(X[known], level=level, kind=kind)
            return _spread(known, low), _spread(known, high)
        reach = NormalDist().inv_cdf((1 + level) / 2) * self._scale(expected)
        return expected - reach, expected + reach

    def support(self, X: Array) -> Array:
        known = _known(X)
        words = np.full(len(X), "", object)
        if hasattr(self.model, "support") and known.any():
            words[known] = self.model.support(X[known])
        return words

    def gradient(self, X: Array) -> Array:
        known = _known(X)
        slopes = np.full(X.shape, np.nan)
        if known.any():
            slopes[known] = self.model.gradient(X[known])
        return slopes


def judges(bundle: Bundle) -> dict[str | None, Judge]:
    noises = bundle.options.get("noise", [None] * len(bundle.models))
    return {value: Judge(model, noise) for (value, model), noise in zip(bundle.models.items(), noises, strict=True)}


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
