"""Local sums along the axes of a grid, in time that does not depend on the window."""

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import loop, uint


@loop
def blur(values: Array, length: int, stride: int, keep: Array, work: Array) -> None:
    """Sums along one axis of a flat grid, in place. A value shrinks by keep[b] between places b and b + 1."""
    for line in range(len(values) // length):
        start, carried = line // stride * length * stride + line % stride, 0.0
        for b in range(length):
            work[b] = carried
            carried = (carried + values[uint(start + b * stride)]) * keep[b]
        carried = 0.0
        for b in range(length - 1, -1, -1):
            carried = carried * keep[uint(b)] + values[uint(start + b * stride)]
            values[uint(start + b * stride)] = carried + work[uint(b)]
