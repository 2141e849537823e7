"""The columns that `predict` and `table` write."""

from collections.abc import Sequence

import numpy as np

from steadfit.core.arrays import Array
from steadfit.files.bundle import Bundle, Column
from steadfit.files.model_types import model_name
from steadfit.files.verdicts import judges

SECONDS_PER_DAY = 86_400


class Predictions:
    """The slope along a date or a duration is given per day."""

    def __init__(
        self, bundle: Bundle, inputs: Sequence[Column], level: float, band: str, gradient: bool, proved: bool = False
    ) -> None:
        self.judges, self._level, self._band = judges(bundle), level, band
        model = next(iter(bundle.models.values()))
        if gradient and not hasattr(model, "gradient"):
            raise ValueError(f"{model_name(model)} has no --gradient")
        if band == "curve" and not hasattr(model, "support"):
            raise ValueError(f"{model_name(model)} has no --band curve")
        if proved and not all(hasattr(each, "budget_") for each in bundle.models.values()):
            raise ValueError(f"{model_name(model)} has no --proved range; fit it with --budget")
        self._proved = ("proved_low", "proved_high") if proved else ()
        sloped = [(place, column) for place, column in enumerate(inputs) if gradient and column.kind != "category"]
        self._slopes = {f"slope_{column.name}": place for place, column in sloped}
        self._units = np.array([SECONDS_PER_DAY if column.kind in ("date", "duration") else 1 for column in inputs])
        self.blanks: dict[str, float | str] = dict.fromkeys(
            ("expected", "low", "high", *self._proved, *self._slopes), np.nan
        )
        self.blanks["support"] = ""
        self.outside = 0  # rows so far

    def at(self, value: str | None, X: Array) -> dict[str, Array]:
        judge = self.judges[value]
        columns = {"expected": judge.expected(X)}
        columns["low"], columns["high"] = judge.band(X, columns["expected"], self._level, self._band)
        if self._proved:
            columns |= zip(self._proved, judge.proved(X), strict=True)
        if self._slopes:
            slopes = judge.gradient(X) * self._units
            columns |= {name: slopes[:, place] for name, place in self._slopes.items()}
        columns["support"] = judge.support(X)
        self.outside += int(np.count_nonzero(columns["support"] == "outside"))
        return columns
