"""The clock by which a routine runs: local time in a zone, or a calendar whose months are made equal."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Array

DAY, WEEK, YEAR = 86_400.0, 604_800.0, 365.2425 * 86_400
MONTH = YEAR / 12


@dataclass(frozen=True, eq=False)
class Clock:
    """It runs at the speed of time, but is set forward or back now and then."""

    changes: Array  # the times at which it is set, in order
    offsets: Array  # how far it is ahead: before the first change, and then from each on

    def __post_init__(self) -> None:
        if self.changes.ndim != 1 or self.offsets.shape != (len(self.changes) + 1,):
            raise ValueError("a clock needs an offset before its first change and after each")
        if (np.diff(self.changes) <= 0).any() or not np.isfinite([*self.changes, *self.offsets]).all():
            raise ValueError("a clock's changes must be finite and in order")

    def offset(self, time: Array) -> Array:
        return self.offsets[self.changes.searchsorted(time, "right")]

    def reads(self, time: Array) -> Array:
        return time + self.offset(time)

    def offset_range(self, first: Array, last: Array) -> tuple[Array, Array]:
        """The least and the greatest offset from each first time to the last."""
        ends = self.changes.searchsorted(np.column_stack([first, last]).ravel(), "right") + np.tile([0, 1], len(first))
        offsets = np.append(self.offsets, 0.0)
        return np.minimum.reduceat(offsets, ends)[::2], np.maximum.reduceat(offsets, ends)[::2]
