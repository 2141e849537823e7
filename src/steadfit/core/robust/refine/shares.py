"""The M step for each cell's mixing weights (shares) and for junk's density; and the cells' weight factors."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.mixture import HONEST, JUNK, JUNK_WIDTHS, junk_slot, per_junk_unit, shape_place
from steadfit.core.model.noise_shapes import NODES
from steadfit.core.robust.cells import add_windows
from steadfit.core.runtime.jit import loop, uint
from steadfit.core.runtime.order import select

# by number of inputs: the windows that shares are estimated in, in cells
RADII = ((12, 4, 1, 0), (4, 2, 1, 0), (2, 1, 0))
CLEARLY = 3.0  # a window's share that differs from the wider window's by this many SDs is adopted halfway
LEAST_JUNK = 0.002  # the least share of junk in a cell: more flags nearer rows in clean data
LOPSIDED = 3.0  # junk's nearest bin may be this many times as dense as the next, or as that on the other side
EVERYWHERE = 0.9  # every cell gets at least this fraction of the median cell's share of junk
TAINT = (0.1, 0.02)  # the excess share of rejected rows, and of those near the curve, that halves a cell's weight
MIN_WEIGHT_FACTOR = 0.03  # for the curve: less would stop the fit from recovering a feature that it half missed
MIN_MIXING_WEIGHT = 1e-4
IN_THE_TAIL = 4.0  # rows in each of junk's nearest bins that are put down to a long tail of the honest noise
UNSEEN_JUNK = 1.0  # the pseudo-count of each of junk's bins
APPROACHING = 6.0  # in noise scales: rejected rows so near the curve suggest others that are nearer still
_RADII = [np.array(radii) for radii in RADII]


@loop
def _tally(
    rows: tuple[Array, ...], responsibility: Array, per_level: float, counts: Array, scores: Array, junk: Array
) -> None:
    """Sums the responsibilities by cell, by standardised residual and by bin of junk. `counts` ends with all rows."""
    (y, fitted, scale, weight, cell), kinds = rows, len(responsibility)
    for i in range(len(y)):
        c, residual, own = uint(cell[i]), y[i] - fitted[i], weight[i]
        honest, diffuse = own * responsibility[HONEST, i], own * responsibility[JUNK, i]
        counts[c, HONEST] += honest
        counts[c, JUNK] += diffuse
        counts[c, kinds] += own
        scores[uint(shape_place(residual, scale[i]) + 0.5)] += honest
        junk[uint(junk_slot(residual, per_junk_unit(per_level, scale[i])))] += diffuse
    for k in range(JUNK + 1, kinds):
        for i in range(len(y)):
            counts[uint(cell[i]), k] += weight[i] * responsibility[k, i]


@loop
def _junk_density(junk: Array, rows: float, side: int) -> None:
    """Turns the counts in junk's bins into densities, in place."""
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
    """Raises each cell's share of junk to nearly the median cell's. `around` has the counts in and next to each cell.

    Junk that is scattered over most cells is in the others too, even where a stuck value has left no other rows.
    """
    (cells, kinds), occupied = shares.shape, 0
    for c in range(cells):
        work[occupied] = around[c, JUNK] / (around[c, kinds] + 1e-9)
        occupied += around[c, kinds] > 0
    usual = EVERYWHERE * select(work, occupied, 0.5)
    for c in range(cells):
        weighed = 0.5
        for k in range(kinds):
            weighed += around[c, k]
        more = usual * around[c, kinds] / weighed - shares[c, JUNK]
        more = min(max(more, 0.0), (1 - MIN_MIXING_WEIGHT) * shares[c, HONEST])
        shares[c, JUNK] += more
        shares[c, HONEST] -= more


def learn_mixture(
    rows: tuple[Array, ...], responsibility: Array, per_level: float, side: int, cells: int, shape: Array
) -> tuple[Array, Array, Array]:
    """The shares, the honest rows at each node of the shape's table, and junk's density.

    `rows` holds their labels, fit, noise scale, weight and cell. `per_level` is for `per_junk_unit`.
    """
    counts, scores, junk = np.zeros((cells, len(responsibility) + 1)), np.zeros(NODES), np.zeros(2 * len(JUNK_WIDTHS))
    _tally(rows, responsibility, per_level, counts, scores, junk)
    flat, shares, (sums, work) = counts.ravel(), np.empty((cells, len(responsibility))), np.empty((2, counts.size))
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
    """Raises `excess` to how far a cell's share of one kind of row exceeds the median cell's, beyond chance."""
    occupied = 0
    for c in range(len(excess)):
        work[occupied] = sums[3 * c + kind] / (sums[3 * c] + 1e-9)
        occupied += sums[3 * c] > 0
    usual = select(work, occupied, 0.5)
    for c in range(len(excess)):
        chance = CLEARLY * np.sqrt((usual + 0.03) / (sums[3 * c] + 1))
        excess[c] = max(excess[c], sums[3 * c + kind] / (sums[3 * c] + 1e-9) - usual - chance)


@loop
def _weight_factor(rejected: Array, near: Array, weight_factor: Array) -> None:
    for c in range(len(weight_factor)):
        weight_factor[c, 0] = max(1 / (1 + max(rejected[c] / TAINT[0], near[c] / TAINT[1]) ** 2), 1e-4)
        weight_factor[c, 1] = max(1 / (1 + (near[c] / TAINT[1]) ** 2), MIN_WEIGHT_FACTOR)


def learn_weight_factors(rows: tuple[Array, ...], cells: int, shape: Array) -> Array:
    """Per cell, a factor for its rows' weight in estimating the noise, and one for that in fitting the curve.

    Where a cell has far more bad rows than most, those near the curve are accepted. They would inflate the noise, and
    draw the curve towards the rest. So such cells are weighted down. `rows` holds each row's residual, scale, spread,
    responsibility of junk, whether it is excluded, and its cell.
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
