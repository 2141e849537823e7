"""Order statistics inside kernels, where Numba's own need to allocate and take seconds to compile.

The kernels of the M step need medians. In NumPy instead, that step makes a fit to 1,000 rows take 13% longer.
"""

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import loop


@loop
def select(values: Array, count: int, share: float) -> float:
    """The `share` quantile of the first `count` values, by quickselect; 0 if there are none. It overwrites them."""
    rank, low, high = min(int(share * count), count - 1), 0, count
    while count:
        pivot, below, equal = values[(low + high) >> 1], low, 0
        for i in range(low, high):
            value = values[i]
            values[i], values[below] = values[below], value
            below, equal = below + (value < pivot), equal + (value == pivot)
        if rank < below:
            high = below
        elif rank < below + equal or not equal:
            return pivot
        else:
            rank, low, end = rank - equal, below, below
            for i in range(below, high):
                values[end] = values[i]
                end += values[i] != pivot
            high = end
    return 0.0
