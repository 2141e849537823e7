"""Learns the mixture from the rows' responsibilities: the M step, but for the curve and the noise's scale."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.mixture import HONEST, JUNK, JUNK_WIDTHS, junk_slot, shape_place
from steadfit.core.model.noise_shapes import NODES
from steadfit.core.robust.cells import add_windows
from steadfit.core.runtime.jit import loop, uint
from steadfit.core.runtime.order import select

RADII = ((12, 4, 1, 0), (4, 2, 1, 0), (2, 1, 0))  # in cells, by number of inputs: the windows that shares are seen in
CLEARLY = 3.0  # standard deviations by which a window must differ from the wider one, to be half believed
LEAST_JUNK = 0.002  # of the rows anywhere: more flags nearer rows in clean data
LOPSIDED = 3.0  # how much denser junk may be near the curve than past that, or on the other side
EVERYWHERE = 0.9  # of a typical place's share of junk, which every place is taken to have
TAINT = (0.1, 0.02)  # the excess of rejected rows, and of near ones, that halves a place's weight in noise and curve
MIN_WEIGHT_FACTOR = 0.03  # in the curve: less leaves an honest feature that the fit has half missed no way back
MIN_MIXING_WEIGHT = 1e-4
IN_THE_TAIL = 4.0  # rows in each of junk's nearest bins that are put down to a tail longer than the shape's
UNSEEN_JUNK = 1.0  # rows in each of junk's bins before any is seen
APPROACHING = 6.0  # in noise scales: rejected rows so near the curve suggest others that are nearer still
_RADII = [np.array(radii) for radii in RADII]


@loop
def _tally(
    rows: tuple[Array, ...], responsibility: Array, per_level: float, counts: Array, scores: Array, junk: Array
) -> None:
    """The last column of `counts` takes all rows."""
    (y, fitted, scale, weight, cell), kinds = rows, len(responsibility)
    for i in range(len(y)):
        c, residual, own = uint(cell[i]), y[i] - fitted[i], weight[i]
        honest, diffuse = own * responsibility[HONEST, i], own * responsibility[JUNK, i]
        counts[c, HONEST] += honest
        counts[c, JUNK] += diffuse
        counts[c, kinds] += own
        scores[uint(shape_place(residual, scale[i]) + 0.5)] += honest
        junk[uint(junk_slot(residual, per_level))] += diffuse
    for k in range(JUNK + 1, kinds):
        for i in range(len(y)):
            counts[uint(cell[i]), k] += weight[i] * responsibility[k, i]


@loop
def _junk_density(junk: Array, rows: float, side: int) -> None:
    """From the rows in each bin, in place."""
    bins, total = len(JUNK_WIDTHS), 0.0
    for slot in range(2 * bins):
        total += junk[slot] + UNSEEN_JUNK
    for slot in range(2 * bins):
        in_tail = min(IN_THE_TAIL, LEAST_JUNK * rows) * (slot % bins < 3)
        junk[slot] = (max(junk[slot] - in_tail, 0.0) + UNSEEN_JUNK) / total / JUNK_WIDTHS[slot % bins]
    if not side:  # junk is diffuse: what lies only near the curve and only on one side of it is the noise's own tail
        below, above = junk[0], junk[bins]
        junk[0] = min(below, LOPSIDED * max(junk[1], above))
        junk[bins] = min(above, LOPSIDED * max(junk[bins + 1], below))


@loop
def _local_shares(counts: Array, shape: Array, radii: Array, shares: Array, sums: Array, work: Array) -> float:
    """From wide windows to narrow ones, each share moves to the window's own where that clearly differs.

    `counts` is flat. Returns the weight of all rows.
    """
    (cells, kinds), everyone = shares.shape, 0.0
    for k in range(kinds + 1):
        work[k] = 0.3 * (k < kinds)
        for c in range(cells):
            work[k] += counts[c * (kinds + 1) + k]
        everyone += work[k] * (k < kinds)
    for c in range(cells):
        for k in range(kinds):
            shares[c, k] = work[k] / everyone
    everyone = float(work[kinds])
    for radius in radii:
        add_windows(counts, shape, radius, sums, work)
        for c in range(cells):
            at, rows = c * (kinds + 1), 1e-9
            for k in range(kinds):
                rows += sums[uint(at + k)]
            for k in range(kinds):
                share = shares[c, k]
                off, chance = sums[uint(at + k)] - share * rows, share * (1 - share) * rows + 0.2
                surprise = off * off * off * off
                shares[c, k] += off * surprise / (rows * (surprise + CLEARLY**4 * chance * chance))
    for c in range(cells):
        total = 0.0
        for k in range(kinds):
            shares[c, k] = max(shares[c, k], LEAST_JUNK if k == JUNK else MIN_MIXING_WEIGHT)
            total += shares[c, k]
        for k in range(kinds):
            shares[c, k] /= total
    return everyone


@loop
def _scatter(around: Array, shares: Array, work: Array) -> None:
    """Junk that is scattered over most places is in the others too, also where a stuck value has left nothing else."""
    (cells, kinds), peopled = shares.shape, 0
    for c in range(cells):
        work[peopled] = around[c, JUNK] / (around[c, kinds] + 1e-9)
        peopled += around[c, kinds] > 0
    usual = EVERYWHERE * select(work, peopled, 0.5)
    for c in range(cells):
        weighed = 0.5
        for k in range(kinds):
            weighed += around[c, k]
        more = usual * around[c, kinds] / weighed - shares[c, JUNK]
        more = min(max(more, 0.0), (1 - MIN_MIXING_WEIGHT) * shares[c, HONEST])
        shares[c, JUNK] += more
        shares[c, HONEST] -= more


def learn_mixture(
    rows: tuple[Array, ...], responsibility: Array, level: float, side: int, cells: int, shape: Array
) -> tuple[Array, Array, Array]:
    """The shares, the honest rows at each node of the shape's table, and junk's density.

    `rows` holds their labels, fit, noise scale, weight and cell.
    """
    counts, scores, junk = np.zeros((cells, len(responsibility) + 1)), np.zeros(NODES), np.zeros(2 * len(JUNK_WIDTHS))
    _tally(rows, responsibility, 1 / level, counts, scores, junk)
    flat, shares, sums, work = (
        counts.ravel(),
        np.empty((cells, len(responsibility))),
        np.empty(counts.size),
        np.empty(counts.size),
    )
    _junk_density(junk, _local_shares(flat, shape, _RADII[len(shape) - 1], shares, sums, work), side)
    add_windows(flat, shape, 1, sums, work)
    _scatter(sums.reshape(counts.shape), shares, work)
    return shares, scores, junk


@loop
def _count_rejected(rows: tuple[Array, ...], counts: Array) -> None:
    residual, scale, spread, rejected, excluded, cell = rows
    for i in range(len(cell)):
        at = uint(3 * cell[i])
        counts[at] += not excluded[i]
        counts[at + uint(1)] += rejected[i]
        counts[at + uint(2)] += rejected[i] * (abs(residual[i]) < APPROACHING * scale[i] * spread[i])


@loop
def _raise_to_excess(sums: Array, kind: int, excess: Array, work: Array) -> None:
    """How far the share of one kind of row lies above that in most places, by more than chance."""
    peopled = 0
    for c in range(len(excess)):
        work[peopled] = sums[3 * c + kind] / (sums[3 * c] + 1e-9)
        peopled += sums[3 * c] > 0
    usual = select(work, peopled, 0.5)
    for c in range(len(excess)):
        chance = CLEARLY * np.sqrt((usual + 0.03) / (sums[3 * c] + 1))
        excess[c] = max(excess[c], sums[3 * c + kind] / (sums[3 * c] + 1e-9) - usual - chance)


@loop
def _weight_factor(rejected: Array, near: Array, weight_factor: Array) -> None:
    for c in range(len(weight_factor)):
        weight_factor[c, 0] = max(1 / (1 + max(rejected[c] / TAINT[0], near[c] / TAINT[1]) ** 2), 1e-4)
        weight_factor[c, 1] = max(1 / (1 + (near[c] / TAINT[1]) ** 2), MIN_WEIGHT_FACTOR)


def learn_weight_factors(rows: tuple[Array, ...], cells: int, shape: Array) -> Array:
    """Per cell, a factor for its rows' weight in the noise, and one for that in the curve.

    Beside a place with far more bad rows than most, those that lie near the curve pass for noise; and where a stream of
    them runs into the curve, they would draw it after them. The latter are also sought in wide windows.
    `rows` holds their residual, scale, spread and share in junk, whether they are excluded, and their cell.
    """
    counts, sums, work = np.zeros(3 * cells), np.empty(3 * cells), np.empty(3 * cells)
    rejected, near, weight_factor = np.zeros(cells), np.zeros(cells), np.empty((cells, 2))
    _count_rejected(rows, counts)
    for radius in RADII[len(shape) - 1][:-1]:
        add_windows(counts, shape, radius, sums, work)
        _raise_to_excess(sums, 2, near, work)
    _raise_to_excess(sums, 1, rejected, work)
    add_windows(rejected, shape, 2 if len(shape) == 1 else 1, rejected, work)
    _weight_factor(rejected, near, weight_factor)
    return weight_factor
