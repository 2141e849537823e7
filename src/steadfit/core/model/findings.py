"""What a fit reports besides its curve. A saved model needs these, and none of the code that finds them."""

from dataclasses import dataclass

from steadfit.core.arrays import Array

BRIDGED, MEASURED, SUSPECT = range(3)  # how the rows support a cell of the grid


@dataclass(frozen=True, eq=False)
class SuspectRegion:
    """A box in which most rows were rejected."""

    low: Array  # per input
    high: Array
    rows: int
    rejected_share: float


@dataclass(frozen=True, eq=False)
class Doubt:
    """Two explanations of the data were about equally good, or the rows contradict a hint."""

    message: str
    hint: str  # the setting that would settle it; empty if a setting is the cause
    low: Array | None = None  # per input: the box around the rows in doubt
    high: Array | None = None

    def meets(self, other: "Doubt") -> bool:
        if self.low is None or self.high is None or other.low is None or other.high is None:
            return True
        return bool(((other.low <= self.high) & (self.low <= other.high)).all())


@dataclass(frozen=True)
class Jump:
    """A level shift that the fit believes."""

    at: float  # along the input
    size: float
