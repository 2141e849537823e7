"""Local sums along the axes of a grid, in time that does not depend on the window."""

from steadfit.core.arrays import Array
from steadfit.core.jit import loop


@loop
def blur(values: Array, keep: Array, out: Array) -> None:
    """Sums along the middle of three axes, in which a value shrinks by keep[b] between places b and b + 1."""
    last = values.shape[1] - 1
    for a in range(values.shape[0]):
        for c in range(values.shape[2]):
            carried = 0.0
            for b in range(last):
                out[a, b, c] = carried = carried + values[a, b, c]
                carried *= keep[b]
            out[a, last, c] = carried + values[a, last, c]
            carried = 0.0
            for b in range(last - 1, -1, -1):
                carried = (carried + values[a, b + 1, c]) * keep[b]
                out[a, b, c] += carried
