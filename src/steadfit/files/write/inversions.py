"""The columns that `predict --invert` writes."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.files.bundle import Bundle
from steadfit.files.read.dataset import Rows

INVERTED = ("estimate", "low", "high")


def _dates(seconds: Array) -> Array:
    """In ISO 8601, to the millisecond. An open end is empty, as is a value that there is none of."""
    known = np.isfinite(seconds)
    stamps = np.rint(1000 * np.where(known, seconds, 0)).astype("M8[ms]")
    return np.where(known, np.datetime_as_string(stamps), "").astype(object)


class Inversions:
    def __init__(self, bundle: Bundle, level: float, band: str) -> None:
        self._level, self._band = level, band
        self._dated = next(iter(bundle.models.values())).columns_.kinds[0] == "date"
        self.blanks: dict[str, Any] = dict.fromkeys(INVERTED, None if self._dated else np.nan)

    def at(self, model: Any, y: Array) -> dict[str, Array]:
        found = model.invert(y, self._level, self._band)
        columns = dict(zip(INVERTED, map(_dates, found) if self._dated else found, strict=True))
        why = np.where(np.isnan(y), 2, np.isnan(found[0]))
        return columns | {"reason": np.array(["", "outside", "missing"])[why]}


class Inverting:
    """The reviewer of `predict --invert`. It finds how many labels lie beyond the curve."""

    def __init__(self, inversions: Inversions, models: dict[Any, Any]) -> None:
        self._inversions, self._models, self._outside = inversions, models, 0

    def prepare(self, batches: object) -> None:
        """Each row is read back by itself."""

    def annotate(self, value: str | None, rows: Rows) -> dict[str, Array]:
        columns = self._inversions.at(self._models[value], rows.X[:, 0])
        self._outside += int(np.count_nonzero(columns["reason"] == "outside"))
        return columns

    def finish(self, tallies: object, batches: object) -> int:
        return self._outside
