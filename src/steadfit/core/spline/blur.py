"""Local sums along the axes of a grid, in time that does not depend on the window."""

from math import prod

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import kernel


@kernel
def _sweep(values: Array, keep: Array, out: Array) -> None:
    for a in range(values.shape[0]):
        for c in range(values.shape[2]):
            carried = 0.0
            for b in range(values.shape[1] - 1):
                out[a, b, c] = carried = carried + values[a, b, c]
                carried *= keep[b]
            out[a, -1, c] = carried + values[a, -1, c]
            carried = 0.0
            for b in range(values.shape[1] - 2, -1, -1):
                carried = (carried + values[a, b + 1, c]) * keep[b]
                out[a, b, c] += carried


def blur(values: Array, axis: int, keep: Array) -> Array:
    """Sums along `axis` in which a value shrinks by keep[b] on its way between places b and b + 1."""
    lines = np.ascontiguousarray(values).reshape(prod(values.shape[:axis]), values.shape[axis], -1)
    out = np.empty(lines.shape)
    _sweep(lines, keep, out)
    return out.reshape(values.shape)
