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


def residual_noise(y: Array, fitted: Array) -> float:
    """A robust standard deviation, above 0 even if most residuals are."""
    sizes = np.abs(y - fitted)
    rounding = max(1e-9 * float(np.median(np.abs(y))), 1e-300)
    return max(float(np.median(sizes)) / NormalDist().inv_cdf(0.75) or float(sizes.mean()), rounding)


class Judge:
    """One model of a bundle. An estimator without a noise model gets the constant noise of its own residuals."""

    def __init__(self, model: Any, noise: float | None = None) -> None:
        self.model, self.noise = model, getattr(model, "noise_", noise)
        self.screens = hasattr(model, "screen")

    def verdict(self, rows: Rows) -> Verdict:
        y = rows.labels_in_use()
        if self.screens:
            found = self.model.screen(rows.X, y, groups=rows.group_labels())
            verdict = Verdict(found.expected, found.score, found.flagged, found.reason)
        else:
            expected = self.expected(rows.X)
            with np.errstate(over="ignore"):
                score = (y - expected) / self.noise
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
        reach = NormalDist().inv_cdf((1 + level) / 2) * self.noise if self.noise and kind == "observation" else np.nan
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


def _known(X: Array) -> Array:
    return np.asarray(~np.isnan(X).any(axis=1))


def _spread(known: Array, values: Array | float) -> Array:
    everywhere = np.full(len(known), np.nan)
    everywhere[known] = values
    return everywhere
