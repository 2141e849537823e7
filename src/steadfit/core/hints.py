"""What the user knows about the curve, in the form that the fit uses."""

from dataclasses import dataclass

from steadfit.core.arrays import Array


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
