"""Local sums along the axes of a grid, in time that does not depend on the window."""

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import U, loop


@loop
def blur(values: Array, length: int, stride: int, keep: Array, work: Array) -> None:
    """Sums along one axis of a flat grid, in place. A value shrinks by keep[b] between places b and b + 1."""
    for line in range(len(values) // length):
        start, carried = line // stride * length * stride + line % stride, 0.0
        for b in range(length):
            work[b] = carried
            carried = (carried + values[U(start + b * stride)]) * keep[b]
        carried = 0.0
        for b in range(length - 1, -1, -1):
            carried = carried * keep[U(b)] + values[U(start + b * stride)]
            values[U(start + b * stride)] = carried + work[U(b)]
