"""The weighted Huber location of some labels.

It is the root of the pull, sum(w * clip(y - s, -T, T)), which falls with s and is piecewise linear.
"""

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import kernel, vector_kernel
from steadfit.papers.zhao_wan.lipschitz_chain import TIE


@vector_kernel
def _pull(y: Array, w: Array, threshold: float, s: float) -> tuple[float, float, float]:
    """The pull at s, the rate at which it falls, and the size of its terms."""
    pull = slope = size = 0.0
    for i in range(len(y)):
        residual = y[i] - s
        clipped = min(max(residual, -threshold), threshold)
        pull += w[i] * clipped
        slope += w[i] if clipped == residual else 0.0
        size += w[i] * abs(clipped)
    return pull, slope, size


@vector_kernel
def _centre_of_flat(y: Array, w: Array, threshold: float, root: float) -> float:
    """The roots form an interval only where a gap of 2T in the labels parts the weight in half."""
    balance = total = 0.0
    for i in range(len(y)):
        balance += w[i] if y[i] > root else -w[i]
        total += w[i]
    if abs(balance) > TIE * total:
        return root
    below, above = -np.inf, np.inf
    for i in range(len(y)):
        if w[i] > 0 and y[i] > root:
            above = min(above, y[i])
        elif w[i] > 0:
            below = max(below, y[i])
    return below / 2 + above / 2 if above - below >= 2 * threshold else root


@kernel
def _kink_between(y: Array, threshold: float, low: float, high: float, turn: float) -> float:
    """Some kink of the pull inside the bracket, or NaN. The search starts at a scattered place, as in quickselect."""
    i = int(turn * 0.6180339887498949 % 1 * len(y))
    for _ in range(len(y)):
        if low < y[i] - threshold < high:
            return y[i] - threshold
        if low < y[i] + threshold < high:
            return y[i] + threshold
        i = i + 1 if i + 1 < len(y) else 0
    return np.nan


@kernel
def root_from(y: Array, w: Array, threshold: float, s: float) -> float:
    """Newton's method from s, which is exact once it reaches the root's piece. Every step narrows a bracket."""
    low, high, turn = -np.inf, np.inf, 0.0
    while True:
        pull, slope, size = _pull(y, w, threshold, s)
        if abs(pull) <= TIE * size < np.inf:
            break
        low, high, turn = (s, high, turn + 1) if pull > 0 else (low, s, turn + 1)
        step = s + pull / slope
        s = step if step != s else np.nextafter(s, pull * np.inf)
        if not low < s < high:
            s = _kink_between(y, threshold, low, high, turn)
        if np.isnan(s):  # the pull is linear within the bracket
            s = low / 2 + high / 2
            pull, slope, size = _pull(y, w, threshold, s)
            if abs(pull) > TIE * size:
                s = min(max(s + pull / slope, low), high)
            break
    return _centre_of_flat(y, w, threshold, s)


@kernel
def _roots(y: Array, w: Array, threshold: float, s: Array) -> None:
    for c in range(len(s)):
        s[c] = root_from(y[c], w[c], threshold, s[c])


@kernel
def first_guess(y: Array) -> float:
    """The median of three labels, which is seldom an outlier."""
    a, b, c = y[len(y) // 4], y[len(y) // 2], y[3 * len(y) // 4]
    return max(min(a, b), min(max(a, b), c))


def huber_roots(y: Array, weights: Array, threshold: float, start: Array) -> Array:
    """The Huber location of each row of `y`, searched from `start`. Under half the weight may be on infinite labels."""
    roots = np.array(start, np.float64)
    _roots(plain(y), plain(weights), float(threshold), roots)
    return roots
