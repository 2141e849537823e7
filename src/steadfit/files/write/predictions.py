"""The columns that `predict` and `table` write."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.files.bundle import Bundle, Column
from steadfit.files.model.stored_types import model_name
from steadfit.files.read.dataset import Rows
from steadfit.files.verdicts import Judge, judges

SECONDS_PER_DAY = 86_400


class Predictions:
    """The slope along a date or a duration is given per day."""

    def __init__(
        self, bundle: Bundle, inputs: Sequence[Column], level: float, band: str, gradient: bool, proved: bool = False
    ) -> None:
        self.levels, self._level, self._band = bundle.levels, level, band
        model = next(iter(bundle.models.values()))
        if gradient and not hasattr(model, "gradient"):
            raise ValueError(f"{model_name(model)} has no --gradient")
        if band == "curve" and not hasattr(model, "support"):
            raise ValueError(f"{model_name(model)} has no --band curve")
        if proved and not all(hasattr(each, "budget_") for each in bundle.examples):
            raise ValueError(f"{model_name(model)} has no --proved range; fit it with --budget")
        self._proved = ("proved_low", "proved_high") if proved else ()
        sloped = [(place, column) for place, column in enumerate(inputs) if gradient and column.kind != "category"]
        self._slopes = {f"slope_{column.name}": place for place, column in sloped}
        self._units = np.array([SECONDS_PER_DAY if column.kind in ("date", "duration") else 1 for column in inputs])
        self.blanks: dict[str, float | str] = dict.fromkeys(
            ("expected", "low", "high", *self._proved, *self._slopes), np.nan
        )
        self.blanks["support"] = ""

    def at(self, judge: Judge, X: Array) -> dict[str, Array]:
        columns = {"expected": judge.expected(X)}
        columns["low"], columns["high"] = judge.band(X, columns["expected"], self._level, self._band)
        if self._proved:
            columns |= zip(self._proved, judge.proved(X), strict=True)
        if self._slopes:
            slopes = judge.gradient(X) * self._units
            columns |= {name: slopes[:, place] for name, place in self._slopes.items()}
        columns["support"] = judge.support(X)
        return columns


def count_outside(columns: dict[str, Array]) -> int:
    return int(np.count_nonzero(columns["support"] == "outside"))


class Predicting:
    """The reviewer of `predict`. It finds how many rows lie outside the data."""

    def __init__(self, predictions: Predictions, models: dict[Any, Any]) -> None:
        self._predictions, self._judges, self._outside = predictions, judges(models, predictions.levels), 0

    def prepare(self, batches: object) -> None:
        """Each row is predicted by itself."""

    def annotate(self, value: str | None, rows: Rows) -> dict[str, Array]:
        judge = self._judges[value]
        columns = self._predictions.at(judge, judge.recoded(rows).X)
        self._outside += count_outside(columns)
        why = np.where(judge.placed(rows.X), np.isnan(columns["expected"]), 2)
        return columns | {"reason": np.array(["", "outside", "missing"])[why]}

    def finish(self, tallies: object, batches: object) -> int:
        return self._outside
