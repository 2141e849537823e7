"""The array type, and the one dtype and layout that kernels are compiled for."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def plain(values: ArrayLike) -> Array:
    """Writable, C-ordered float64, copied only if needed. Any other kind would compile each kernel again."""
    return np.require(values, np.float64, ["C", "W", "A", "E"])
