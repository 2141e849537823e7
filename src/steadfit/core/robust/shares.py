"""Learns the mixture from the rows' responsibilities: the M step, but for the curve and the noise's scale."""

from math import prod

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.jit import kernel
from steadfit.core.robust.mixture import HONEST, JUNK, JUNK_WIDTHS
from steadfit.core.robust.shapes import NODES

RADII = ((12, 4, 1, 0), (4, 2, 1, 0), (2, 1, 0))  # in cells, by number of inputs: the windows that shares are seen in
CLEARLY = 3.0  # standard deviations by which a window must differ from the wider one, to be half believed
LEAST_JUNK = 0.002  # of the rows anywhere: more flags nearer rows in clean data
LOPSIDED = 3.0  # how much denser junk may be near the curve than past that, or on the other side
EVERYWHERE = 0.9  # of a typical place's share of junk, which every place is taken to have
TAINT = (0.1, 0.02)  # the excess of rejected rows, and of near ones, that halves a place's say in noise and curve
LEAST_SAY = 0.03  # in the curve: less leaves an honest feature that the fit has half missed no way back
LEAST_SHARE = 1e-4
IN_THE_TAIL = 4.0  # rows in each of junk's nearest bins that are put down to a tail longer than the shape's
UNSEEN_JUNK = 1.0  # rows in each of junk's bins before any is seen


@kernel
def _window_sums(counts: Array, shape: Array, radius: int) -> Array:
    """Per cell, the sums of `counts` over the cells at most `radius` away along each axis."""
    stride = 1
    for length in shape[::-1]:
        sums = np.zeros(counts.shape)
        for c in range(len(counts)):
            at = c // stride % length
            for step in range(max(-radius, -at), min(radius, length - 1 - at) + 1):
                for k in range(counts.shape[1]):
                    sums[c, k] += counts[c + step * stride, k]
        counts, stride = sums, stride * length
    return counts


@kernel
def _local_shares(counts: Array, shape: Array, radii: Array, shares: Array) -> None:
    """From wide windows to narrow ones, each share moves to the window's own where that clearly differs."""
    for radius in radii:
        sums = _window_sums(counts, shape, radius)
        for c in range(len(counts)):
            rows = 1e-9
            for k in range(counts.shape[1]):
                rows += sums[c, k]
            for k in range(counts.shape[1]):
                share = shares[c, k]
                surprise = ((sums[c, k] - share * rows) ** 2 / (share * (1 - share) * rows + 0.2)) ** 2
                shares[c, k] += (sums[c, k] / rows - share) * surprise / (surprise + CLEARLY**4)
    for c in range(len(counts)):
        total = 0.0
        for k in range(counts.shape[1]):
            shares[c, k] = max(shares[c, k], LEAST_JUNK if k == JUNK else LEAST_SHARE)
            total += shares[c, k]
        for k in range(counts.shape[1]):
            shares[c, k] /= total


def window_sums(counts: Array, shape: tuple[int, ...], radius: int) -> Array:
    return _window_sums(counts.reshape(len(counts), -1), np.array(shape), radius).reshape(counts.shape)


def local_shares(counts: Array, shape: tuple[int, ...]) -> Array:
    """(cells, components), from the rows of each component in each cell of a grid."""
    totals = counts.sum(axis=0) + 0.3
    shares = np.empty(counts.shape)
    shares[:] = totals / totals.sum()
    _local_shares(counts, np.array(shape), np.array(RADII[len(shape) - 1]), shares)
    return shares


@kernel
def _tally(belongs: Array, weight: Array, cell: Array, slots: Array, counts: Array, scores: Array, junk: Array) -> None:
    """The last column of `counts` takes the rows that belong to no component."""
    for i in range(len(weight)):
        counts[cell[i], -1] += weight[i]
        for k in range(len(belongs)):
            counts[cell[i], k] += weight[i] * belongs[k, i]
            counts[cell[i], -1] -= weight[i] * belongs[k, i]
        scores[slots[0, i]] += weight[i] * belongs[HONEST, i]
        junk[slots[1, i]] += weight[i] * belongs[JUNK, i]


def tallies(
    belongs: Array, weight: Array, cell: Array, slots: Array, shape: tuple[int, ...], side: int
) -> tuple[Array, ...]:
    """The shares, the honest rows at each node of the shape's table, and junk's density."""
    counts, scores = np.zeros((prod(shape), len(belongs) + 1)), np.zeros(NODES)
    junk = np.full((2, len(JUNK_WIDTHS)), UNSEEN_JUNK)
    _tally(belongs, weight, cell, slots, counts, scores, junk.reshape(-1))
    total = junk.sum()
    junk[:, :3] = np.maximum(junk[:, :3] - min(IN_THE_TAIL, LEAST_JUNK * weight.sum()), UNSEEN_JUNK)
    density = junk / total / JUNK_WIDTHS
    if not side:  # junk is diffuse: what lies only near the curve and only on one side of it is the noise's own tail
        density[:, 0] = np.minimum(density[:, 0], LOPSIDED * np.maximum(density[:, 1], density[::-1, 0]))
    shares = local_shares(counts[:, :-1].copy(), shape)
    around = window_sums(counts, shape, 1)
    rows = around.sum(axis=1)
    # Junk that is scattered over most places is in the others too, also where it is all that a stuck value has left.
    scattered = EVERYWHERE * ranked((around[:, JUNK] / (rows + 1e-9))[rows > 0]) * rows / (rows - around[:, -1] + 0.5)
    more = np.clip(scattered - shares[:, JUNK], 0, (1 - LEAST_SHARE) * shares[:, HONEST])
    shares[:, JUNK] += more
    shares[:, HONEST] -= more
    return shares, scores, density.ravel()


def says(counts: Array, shape: tuple[int, ...]) -> Array:
    """(cells, 2): 1, or less where a kind of rejected row is far more common than in most places.

    `counts` has all rows, and then two kinds. The second is also sought in wide windows.
    """
    taint = np.zeros((len(counts), 2))
    for k, radius in enumerate(RADII[len(shape) - 1][-2::-1]):
        sums = window_sums(counts, shape, radius)
        shares = sums[:, 1:] / (sums[:, :1] + 1e-9)
        usual = np.array([ranked(share[sums[:, 0] > 0]) for share in shares.T])
        excess = np.maximum(shares - usual - CLEARLY * np.sqrt((usual + 0.03) / (sums[:, :1] + 1)), 0)
        taint[:, 1] = np.maximum(taint[:, 1], excess[:, 1] / TAINT[1])
        if not k:
            taint[:, 0] = window_sums(excess[:, 0].copy(), shape, 2 if len(shape) == 1 else 1) / TAINT[0]
    taint[:, 0] = np.maximum(taint[:, 0], taint[:, 1])
    return np.maximum(1 / (1 + taint**2), [1e-4, LEAST_SAY])
