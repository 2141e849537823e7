"""Hashes of the rows' contents. One kernel takes a whole batch, so that threads seldom wait for the GIL."""

from math import isnan
from typing import Any

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import formula, loop, uint

SIGN, INFINITY = uint(1 << 63), uint(0x7FF << 52)  # as the bits of a float
HASH_BLOCK = 2048  # rows that are hashed together: so few stay in the processor's nearest cache


def bits_of(values: Array) -> Array:
    return plain(values).view(uint)


@formula
def _mixed(state: int, bits: int, salt: int) -> Any:
    """Hashes a pair, ending with a round of SplitMix64."""
    word = uint(1) if bits & ~SIGN > INFINITY else bits  # every NaN is the same
    h = (state if state != SIGN else uint(0)) ^ salt  # -0.0 equals 0.0
    h = (h ^ (h >> uint(32))) * uint(0x9E3779B97F4A7C15) + (word if word != SIGN else uint(0))
    h = (h ^ (h >> uint(30))) * uint(0xBF58476D1CE4E5B9)
    h = (h ^ (h >> uint(27))) * uint(0x94D049BB133111EB)
    return h ^ (h >> uint(31))


@loop
def _summarise(columns: Array, y: Array, found: Array) -> None:
    """On bits, since a search for the least float does not vectorise. The keys sort as floats do, with NaN outside."""
    for j in range(len(columns)):
        least, most, digest = INFINITY | SIGN, ~(INFINITY | SIGN), uint(0)
        for i in range(len(y)):
            bits = columns[j, i]
            key = ~bits if bits & SIGN else bits | SIGN
            least, most = min(least, key), max(most, key)
            digest += _mixed(y[i], bits, uint(0))
        found[0, j] = least ^ SIGN if least & SIGN else ~least
        found[1, j], found[2, j] = most ^ SIGN if most & SIGN else ~most, digest


def summarise(X: Array, y: Array) -> tuple[Array, Array, Array, bool]:
    """Per input, its least and greatest value and a digest of its values with the labels; and whether X has holes."""
    found, columns = np.empty((3, X.shape[1]), uint), plain(X.T)
    _summarise(columns.view(uint), bits_of(y), found)
    low, high = ends = found[:2].view(np.float64)
    if holes := any(map(isnan, ends.ravel().tolist())):
        low, high = np.fmin.reduce(columns, 1, initial=np.inf), np.fmax.reduce(columns, 1, initial=-np.inf)
    return low, high, found[2], holes


@loop
def _select(columns: Array, y: Array, inputs: Array, groups: Array, salt: int, limits: Array, out: Array) -> int:
    count, highest = 0, uint(0)
    for limit in limits:
        highest = limit if limit > highest else highest
    for start in range(0, len(y), HASH_BLOCK):
        labels, keys = y[start : start + HASH_BLOCK], groups[start : start + HASH_BLOCK]
        hashes = out[1][count : count + len(labels)]
        for i in range(len(hashes)):
            hashes[i] = labels[i]
        for j in inputs:
            x = columns[j][start : start + HASH_BLOCK]
            for i in range(len(hashes)):
                hashes[i] = _mixed(hashes[i], x[i], salt)
        for i in range(len(keys)):
            hashes[i] = _mixed(hashes[i], keys[i], uint(0))
        for i in range(len(hashes)):
            if hashes[i] <= highest and (len(limits) == 1 or hashes[i] <= limits[start + i]):
                out[0, count], out[1, count] = start + i, hashes[i]
                count += 1
    return count


def select(X: Array, y: Array, groups: Array | None, inputs: list[int], salt: int, rates: Array) -> tuple[Array, Array]:
    """The rows whose hash, as a share of the largest, is within their rate; and those hashes."""
    limits, out = (np.minimum(rates, 1) * (2.0**64 - 4096)).astype(uint).ravel(), np.empty((2, len(y)), uint)
    X, keys = X if inputs else y[:, None], np.empty(0, uint) if groups is None else np.require(groups, uint, ["C", "W"])
    count = _select(bits_of(X.T), bits_of(y), np.array(inputs or [0]), keys, uint(salt), limits, out)
    return out[0, :count].astype(np.int64), out[1, :count].copy()


@loop
def _uniform(hashes: Array, stream: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = (_mixed(hashes[i], hashes[i], stream) >> uint(11)) * 2.0**-53


def uniform(hashes: Array, stream: int) -> Array:
    """A number from 0 to 1 for each hash, unrelated to it and to those of other streams."""
    out = np.empty(len(hashes))
    _uniform(hashes, uint(stream), out)
    return out
