"""The exponential and the logarithm for kernels, to 12 digits. Loops that call Numba's own cannot be vectorised."""

import numpy as np

from steadfit.core.runtime.jit import formula

LOG_2 = float(np.log(2))
ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves a small whole number in the last bits, with the exponent's bias
ROOT_HALF = int(np.float64(np.sqrt(0.5)).view(np.int64))


@formula
def exp(x: float) -> float:
    """Beyond 700 on either side it grows or falls no further."""
    x = min(max(x, -700.0), 700.0)
    twos = np.floor(x * (1 / LOG_2) + 0.5)
    t = x - twos * LOG_2
    tail = 1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t * (1 / 3628800)))))
    power = np.int64(np.float64(twos + ROUNDER).view(np.int64) << 52).view(np.float64)
    return float(power * (1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * tail))))))


@formula
def log(x: float) -> float:
    """`x` must be finite, and at least 1e-307."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - ROOT_HALF) >> 52
    near_one = np.int64(bits - (twos << 52)).view(np.float64)
    s = (near_one - 1) / (near_one + 1)
    t = s * s
    series = 1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9 + t * (1 / 11 + t * (1 / 13 + t * (1 / 15)))))))
    return float(np.int32(twos) * LOG_2 + 2 * s * series)
