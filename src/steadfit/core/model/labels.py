"""What the labels show by themselves: their centre and scale, whether they are rounded, and which values repeat.

The fit works in scaled labels, (y - centre) / unit. Rounded labels and counts lie on a lattice with a fixed step.
"""

from dataclasses import dataclass
from math import ulp

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import loop

HUGE = 1e30  # scaled labels are cut here, so that no square overflows
EXACT = 2e-6  # noise below this share of the labels' size counts as none
LATTICE_NOISE = 0.45  # the least noise, in lattice steps: less would fit counts and 0/1 labels by their mode
REPEAT_RATIO = 4.0  # how many times as often as the values around it a value must occur, to be called repeated
LEAST_REPEATS = 5  # a value that occurs less often is never called repeated
AROUND, FALSE_REPEATS = 20, 0.005  # values on each side that show how common ties are; and the false repeats per fit
MOST_REPEATED = 200  # only so many of the commonest are kept, which bounds the time to judge a row
ON_LATTICE = 1e-3  # in steps: how far from a lattice a value on it may lie, for rounding in single precision
FEWEST_ON_PLATEAU, MOST_PLATEAUS = 6, 4  # shorter runs of one value may be chance, and more are a rounded slope
MOSTLY_CODES = 0.7  # of the rows: two values with fewer are a floor and a ceiling around other labels, not yes and no
MOST_BETWEEN = 0.1  # of the rows: so are two with more labels between them than this, unless yes is 1
FEW_BETWEEN, BESIDE_ZERO = 0.01, 0.8  # so many rows between them are amounts, if this share of those lies nearer 0
FEWEST_AMOUNTS = 4  # fewer labels off a common level are spikes, unless they are the 1 of yes and no
COARSE = 12  # on a lattice with fewer values in use, one may dominate without being stuck


@loop
def scale_labels(y: Array, centre: float, unit: float, out: Array) -> None:
    for i in range(len(y)):
        scaled = (y[i] - centre) / unit
        out[i] = HUGE if scaled > HUGE else -HUGE if scaled < -HUGE else scaled


@dataclass(frozen=True)
class Labels:
    centre: float
    unit: float
    step: float  # of the lattice that scaled labels lie on, or 0
    floor: float  # the least noise of scaled labels

    def scaled(self, y: Array) -> Array:
        out = np.empty(y.shape)
        scale_labels(plain(y).ravel(), float(self.centre), float(self.unit), out.ravel())
        return out


def _running(counts: Array) -> Array:
    """Cumulative sums, starting with 0."""
    sums = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=sums[1:])
    return sums


def _counts_at(values: Array, counts: Array, at: Array, within: Array | float) -> Array:
    """How many rows have a value `within` that distance of each of `at`."""
    sums = _running(counts)
    return sums[values.searchsorted(at + within, "right")] - sums[values.searchsorted(at - within)]


def _commonest(counts: Array, most: int) -> Array:
    return (-counts).argsort(kind="stable")[:most]


def _are_outcomes(values: Array, counts: Array, low: float, step: float) -> bool:
    """Whether two of the `values` stand for no and yes.

    They may instead be a level and a few equal spikes, a floor and a ceiling, or a floor and a code beyond its amounts.
    """
    high, rows = values[np.abs(values - (low + step)).argmin()], counts.sum()
    others, between = (values != low) & (values != high), (low < values) & (values < high)
    both = counts[~others]
    if high == 0:  # 0 and -c: beside any amounts, -c is the code of a missing one
        return bool(both.sum() > 0.98 * rows)
    if low not in (0, -high):
        return bool(both.sum() > 0.9 * rows and both.min() >= max(0.1 * rows, FEWEST_AMOUNTS))
    third, lone = counts[others].max(initial=0), np.count_nonzero(counts[others] == 1)
    if high == 1:  # a repeated value below it is then likelier stuck than an amount. Below a code, it may be yes
        between &= counts < max(third, 2)
    # Junk falls outside the two as well as between them. Amounts gather beside 0, unless the code is among them.
    below, above, inside = counts[values < low].sum(), counts[values > high].sum(), counts[between].sum()
    surplus, beside_zero = (inside - below - above) / rows, counts[between & (np.abs(values) < high / 2)].sum()
    if surplus > FEW_BETWEEN and beside_zero > BESIDE_ZERO * inside:
        return False
    if high != 1 and (surplus > MOST_BETWEEN or both.min() < FEWEST_AMOUNTS):
        return False
    junk = max(third, 2 * min(below, above))  # a fault's code, or labels on both sides: these may be many
    if both.min() < max(lone - junk, min(third, FEWEST_AMOUNTS) if high == 1 else third):
        return bool(both.sum() > 0.9 * rows)
    return bool(both.sum() > max(MOSTLY_CODES * (rows - junk), rows / 2))


def _lattice_step(values: Array, counts: Array, rows: int) -> float:
    """The least distance at which many of the common values have a common neighbour; 0 if there is none."""
    every, common = (values, counts), counts > 1
    values, counts = values[common], counts[common]
    if len(values) < 2 or counts.sum() < 0.4 * rows or max(-values[0], values[-1]) > 1e300:
        return 0.0
    kept = np.sort(_commonest(counts, MOST_REPEATED))
    places, often = values[kept], counts[kept]
    gaps = (places[1:] - places[:-1])[_commonest(np.minimum(often[1:], often[:-1]), 6)]
    gaps = np.append(gaps, np.ptp(places[_commonest(often, 2)]))  # a stuck value may lie between the two commonest
    steps = np.array(sorted({*gaps.tolist(), np.sort(values[1:] - values[:-1]).item(len(values) // 5)}))[:, None]
    paired = np.minimum(counts, _counts_at(values, counts, values + steps, ON_LATTICE * steps))
    totals = paired.sum(axis=1).tolist()
    least = max(0.5 * max(totals), 0.2 * (rows - counts[counts.argmax()]))
    for step, pairs, total in zip(steps[:, 0].tolist(), paired, totals, strict=True):
        if total >= least:
            if np.count_nonzero(pairs) > 1:
                return step
            if _are_outcomes(*every, values[pairs.argmax()], step):
                return step
    return 0.0


def _chance(counts: Array, found: Array) -> Array:
    """The number of values expected to occur as often as each of `found`, from a Poisson fit to the ties near it."""
    from scipy.special import pdtrc  # late, since a saved model needs only `Labels`

    ties = _running(np.minimum(counts, LEAST_REPEATS) - 1)
    low, high = np.maximum(found - AROUND, 0), np.minimum(found + AROUND + 1, len(counts))
    rate = 2 * (ties[high] - ties[low] - (LEAST_REPEATS - 1)) / (high - low - 1)  # of a Poisson law, seen without its 0
    return np.asarray(len(counts) * pdtrc(counts[found] - 1, np.minimum(rate, 1 + rate / 2) + 0.1))


def _repeated(values: Array, counts: Array, step: float) -> Array:
    """The values that occur too often for chance, and far more often than those next to them."""
    (found,) = (counts >= LEAST_REPEATS).nonzero()
    if len(values) < 2 or not len(found):
        return np.empty(0)
    found = found[_commonest(counts[found], 5 * MOST_REPEATED)]
    found = found[_chance(counts, found) < FALSE_REPEATS]
    if step:
        beside = _counts_at(values, counts, values[found] + np.array([[-step], [step]]), ON_LATTICE * step)
        usual = np.maximum(*beside)
        if np.count_nonzero(np.minimum(*beside)) < COARSE and np.count_nonzero(counts > 1) < 3 * COARSE:
            usual = np.where(usual > 0, counts[found], 0)  # in counts or coarse readings, one value may rule
    else:
        around = found[:, None] + np.array([-3, -2, -1, 1, 2, 3])
        others = counts.take(around, mode="clip") * ((around >= 0) & (around < len(values)))
        usual = np.sort(others, axis=1)[:, -2]
    usual = np.maximum(usual, 1)
    return np.sort(values[found[counts[found] > REPEAT_RATIO * usual + 3 * np.sqrt(usual) - 3][:MOST_REPEATED]])


def is_steps(y: Array) -> bool:
    """Whether the labels are a few long plateaus. Rounded noise would flip between its values, so these are exact."""
    changes = np.flatnonzero(y[1:] != y[:-1])
    return 0 < len(changes) < MOST_PLATEAUS and np.diff([-1, *changes, len(y) - 1]).min() >= FEWEST_ON_PLATEAU


def read_labels(y: Array, in_order: bool = False) -> tuple[Labels, Array]:
    """The labels' scale, and the values that repeat too often for chance.

    `in_order` says that they follow a single input, each at a value of its own.
    """
    values = y.copy()
    values.sort()
    step, repeated, centre, one_dominates = 0.0, np.empty(0), values.item((len(y) - 1) // 2), False
    if len(rises := (values[1:] > values[:-1]).nonzero()[0]) < len(y) - 1:
        starts = np.concatenate(([-1], rises, [len(y) - 1])) + 1
        values, counts = values[starts[:-1]], starts[1:] - starts[:-1]
        step = _lattice_step(values, counts, len(y))
        step, repeated = (
            (0.0, repeated) if step and in_order and is_steps(y) else (step, _repeated(values, counts, step))
        )
        if len(repeated) and len(values) - len(repeated) >= 20:
            others = np.ones(len(values), np.bool_)
            others[values.searchsorted(repeated)] = False
            values, counts = values[others], counts[others]
            below = counts.cumsum()
            centre = values.item(below.searchsorted(below[-1] / 2))
        one_dominates = len(values) < 20 and not step and counts.max() > 0.5 * counts.sum()
    apart = np.abs(values / 2 - centre / 2)  # halved, so that none overflows
    if one_dominates or len(values) == 1:
        unit = min(abs(centre) or 1.0, 2 * float(apart[apart > 0].min(initial=np.inf)))
    else:
        apart.partition(k := max(1, len(apart) // 3))
        unit = 2 * apart.item(k)
    unit = min(max(unit, 1e-290), 1e290)
    floor = max(EXACT, LATTICE_NOISE * step / unit, 4 * ulp(centre) / unit)
    return Labels(centre, unit, step / unit, floor), repeated
