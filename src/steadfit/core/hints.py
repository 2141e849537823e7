"""What the user knows about the curve, in the form that the fit uses."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.offset import Offset

PER_INPUT = ("monotone", "period", "bandwidth", "lipschitz", "levels")


@dataclass(frozen=True, eq=False)
class Hints:
    """The arrays have one entry per input, and 0 there means that nothing is known."""

    side: int  # +1 if bad rows lie only above the curve, -1 if only below
    monotone: Array
    period: Array
    bandwidth: Array
    lipschitz: Array
    bounds: tuple[float, float]
    linear: bool  # extrapolate along the gradient
    levels: Array  # of a category, whose codes run from 0; the next code stands for an unseen level
    time: int | None = None  # the input along which seasons and wander are sought
    dated: bool = False  # whether that is in seconds
    seasons: tuple[float, ...] | None = ()  # their periods; None to find them
    zone: str | None = None  # of the dates along time: empty if they have none, and None if time is not a date
    offset: Offset | None = None  # what the model for logs has found, for a fit of the rest
    link: str = "identity"  # or another of `LINKS`, or "auto"
    highest_label: float = 1.0  # that is possible, if the link is "logit"
    wrap: float = 0.0  # if the labels are angles, their full turn
    given: frozenset[str] = field(init=False)  # the names of the arrays that are not all 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "given", frozenset([n for n in PER_INPUT if np.count_nonzero(getattr(self, n))]))

    @property
    def is_timed(self) -> bool:
        """Whether the model for logs may be used: there is a time, and no hint on the curve's shape along it."""
        shaped = self.time is None or any(getattr(self, name)[self.time] for name in self.given)
        return not shaped or bool(self.seasons)

    def along_time(self) -> "Hints":
        """For a fit of that input alone."""
        alone: dict[str, Any] = {name: getattr(self, name)[[self.time]] for name in PER_INPUT}
        return replace(self, time=0, **alone)

    def extended(self, columns: int) -> "Hints":
        """With nothing known of the derived columns that follow the inputs, up to so many in all."""
        if columns == len(self.period):
            return self
        more = np.zeros(columns - len(self.period), np.int64)
        padded: dict[str, Any] = {name: np.concatenate([getattr(self, name), more]) for name in PER_INPUT}
        return replace(self, **padded)
