"""Hashes of the rows' contents, which stand in for random numbers: a sample then does not depend on the rows' order."""

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import loop

SIGN, INFINITY = np.uint64(1 << 63), np.uint64(0x7FF << 52)  # as the bits of a float
NO_BITS = np.uint64(0)


def bits_of(values: Array) -> Array:
    return plain(values).view(np.uint64)


@loop
def _mix(first: Array, second: Array, salt: np.uint64, out: Array) -> None:
    for i in range(len(out)):
        word = np.uint64(1) if second[i] & ~SIGN > INFINITY else second[i]  # every NaN is the same
        h = (first[i] if first[i] != SIGN else NO_BITS) ^ salt  # -0.0 equals 0.0
        h = (h ^ (h >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) + (word if word != SIGN else NO_BITS)
        h = (h ^ (h >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        h = (h ^ (h >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = h ^ (h >> np.uint64(31))


def _hashed(first: Array, second: Array, salt: int = 0) -> Array:
    """A hash of each pair of 64-bit words, which ends with a round of SplitMix64."""
    _mix(first, second, np.uint64(salt), hashes := np.empty(len(first), np.uint64))
    return hashes


def summarise(X: Array, y: Array) -> tuple[Array, Array, Array, bool]:
    """Per input: its least value, its greatest, and a digest of it with the labels. Then whether X has any NaN.

    A digest is a sum of hashes, so it does not depend on the order of the rows.
    """
    columns, labels = plain(X.T), bits_of(y)
    low, high = columns.min(axis=1, initial=np.inf), columns.max(axis=1, initial=-np.inf)
    if holes := bool(np.isnan(low).any()):
        low, high = np.fmin.reduce(columns, 1, initial=np.inf), np.fmax.reduce(columns, 1, initial=-np.inf)
    return low, high, np.array([_hashed(labels, bits_of(x)).sum() for x in columns], np.uint64), holes


def select(X: Array, y: Array, groups: Array | None, inputs: list[int], salt: int, rates: Array) -> tuple[Array, Array]:
    """Samples each row with the probability in `rates`, by its hash. Returns the chosen rows and their hashes."""
    hashes = bits_of(y)
    for x in [X[:, j] for j in inputs] or [y]:
        hashes = _hashed(hashes, bits_of(x), salt)
    if groups is not None:
        hashes = _hashed(hashes, np.require(groups, np.uint64, ["C", "W"]))
    rows = np.flatnonzero(hashes <= (np.minimum(rates, 1) * (2.0**64 - 4096)).astype(np.uint64))
    return rows, hashes[rows]


def uniform(hashes: Array, stream: int) -> Array:
    """A number from 0 to 1 for each hash, unrelated to it and to those of other streams."""
    return (_hashed(hashes, hashes, stream) >> np.uint64(11)) * 2.0**-53
