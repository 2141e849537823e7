"""The faults that a fit found along time, as a saved model keeps them."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.mixture import REASONS


@dataclass(frozen=True, eq=False)
class Episodes:
    """A row belongs to one if both its time and its label lie in that one's box."""

    column: int  # the input that is time
    boxes: Array  # (episodes, 4), in the order of time: the first and last time, and the least and greatest label
    reasons: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.boxes.shape != (len(self.reasons), 4) or not set(self.reasons) <= set(REASONS.tolist()):
            raise ValueError("each episode needs a box and a known reason")

    def reason(self, X: Array, y: Array) -> Array:
        """Per row, an index into REASONS: 0 for a row of no episode."""
        codes = np.array([0, *(REASONS.tolist().index(reason) for reason in self.reasons)], np.uint8)
        time = X[:, self.column]
        latest = self.boxes[:, 0].searchsorted(time, "right")  # counted from 1
        _, last, low, high = np.vstack([np.full(4, np.nan), self.boxes])[latest].T
        return codes[latest] * ((time <= last) & (low <= y) & (y <= high))
