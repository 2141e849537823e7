"""What the labels show by themselves: their centre and size, whether they are rounded, and which values repeat."""

from dataclasses import dataclass

import numpy as np
from scipy.special import pdtrc

from steadfit.core.arrays import Array

HUGE = 1e30  # scaled labels are cut here, so that no square overflows
EXACT = 2e-6  # noise below this share of the labels' size counts as none
ROUNDING = (
    0.45  # the least noise, in steps of a lattice: with less, counts and 0/1 labels would be fitted by their mode
)
STANDS_OUT = 4.0  # how many times as often as the values around it a value must occur, to be called repeated
LEAST_REPEATS = 5
AROUND, BY_CHANCE = 20, 0.005  # values on each side that show how common ties are; and the false repeats per fit
MOST_REPEATED = 200
ON_LATTICE = 1e-3  # in steps: how far from a lattice a value on it may lie, for rounding in single precision
COARSE = 12  # values: a lattice with fewer in use is too coarse to show that one of them is stuck


@dataclass(frozen=True)
class Labels:
    centre: float
    unit: float
    step: float  # of the lattice that scaled labels lie on, or 0
    floor: float  # the least noise of scaled labels

    def scaled(self, y: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.clip((y - self.centre) / self.unit, -HUGE, HUGE)


def _counts_at(values: Array, counts: Array, at: Array, within: float) -> Array:
    sums = np.concatenate([[0], np.cumsum(counts)])
    return sums[np.searchsorted(values, at + within, "right")] - sums[np.searchsorted(values, at - within)]


def _lattice_step(values: Array, counts: Array) -> float:
    """The least step by which many of the common values have a common neighbour, or 0."""
    rows, values, counts = counts.sum(), values[counts > 1], counts[counts > 1]
    if len(values) < 2 or counts.sum() < 0.4 * rows or np.abs(values).max() > 1e300:
        return 0.0
    commonest = np.sort(np.argsort(-counts, kind="stable")[:MOST_REPEATED])
    gaps, weights = np.diff(values[commonest]), np.minimum(counts[commonest][1:], counts[commonest][:-1])
    steps = np.unique([*gaps[np.argsort(-weights, kind="stable")[:6]], np.sort(np.diff(values))[len(values) // 5]])
    paired = np.array(
        [np.minimum(counts, _counts_at(values, counts, values + step, ON_LATTICE * step)) for step in steps]
    )
    for step, pairs in zip(steps, paired, strict=True):
        if pairs.sum() >= max(0.5 * paired.sum(axis=1).max(), 0.2 * (rows - counts.max())):
            if np.count_nonzero(pairs) > 1:
                return float(step)
            low = values[pairs.argmax()]  # two values only: are they outcomes, or a level and a few equal spikes?
            both = _counts_at(values, counts, np.array([low, low + step]), ON_LATTICE * step)
            if {low, low + step} <= {-1, 0, 1} or (both.sum() > 0.9 * rows and both.min() >= max(0.1 * rows, 4)):
                return float(step)
    return 0.0


def _chance(counts: Array, found: Array) -> Array:
    """How many values would occur as often as each of `found`, given how often those around it tie."""
    ties = np.concatenate([[0], np.cumsum(np.minimum(counts, LEAST_REPEATS) - 1)])
    low, high = np.maximum(found - AROUND, 0), np.minimum(found + AROUND + 1, len(counts))
    rate = 2 * (ties[high] - ties[low] - (LEAST_REPEATS - 1)) / (high - low - 1)  # of a Poisson law, seen without its 0
    return np.asarray(len(counts) * pdtrc(counts[found] - 1, np.minimum(rate, 1 + rate / 2) + 0.1))


def _repeated(values: Array, counts: Array, step: float) -> Array:
    found = np.flatnonzero(counts >= LEAST_REPEATS)
    found = found[np.argsort(-counts[found], kind="stable")[: 5 * MOST_REPEATED]]
    if len(values) < 2 or not len(found):
        return np.empty(0)
    found = found[_chance(counts, found) < BY_CHANCE]
    if step:
        beside = [_counts_at(values, counts, values[found] + side * step, ON_LATTICE * step) for side in (-1, 1)]
        usual = np.maximum(*beside)
        if np.count_nonzero(np.minimum(*beside)) < COARSE and np.count_nonzero(counts > 1) < 3 * COARSE:
            usual = np.where(usual > 0, counts[found], 0)  # in counts or coarse readings, one value may rule
    else:
        around = found[:, None] + np.array([-3, -2, -1, 1, 2, 3])
        others = counts[np.clip(around, 0, len(values) - 1)] * ((around >= 0) & (around < len(values)))
        usual = np.sort(others, axis=1)[:, -2]
    usual = np.maximum(usual, 1)
    return np.sort(values[found[counts[found] > STANDS_OUT * usual + 3 * np.sqrt(usual) - 3][:MOST_REPEATED]])


def read_labels(y: Array) -> tuple[Labels, Array]:
    """The labels' scale, and the values that repeat too often for chance."""
    values, counts = np.unique(y, return_counts=True)
    step = _lattice_step(values, counts)
    repeated = _repeated(values, counts, step)
    if len(values) - len(repeated) >= 20:
        others = ~np.isin(values, repeated)
        values, counts = values[others], counts[others]
    centre = float(values[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])
    apart = np.abs(values / 2 - centre / 2) * 2
    if counts.max() > 0.5 * counts.sum() and len(values) < 20 and not step:
        unit = min(abs(centre) or 1.0, float(apart[apart > 0].min(initial=np.inf)))
    else:
        unit = float(np.partition(apart, k := max(1, len(apart) // 3))[k]) if len(apart) > 1 else abs(centre) or 1.0
    unit = min(max(unit, 1e-290), 1e290)
    floor = max(EXACT, ROUNDING * step / unit, 4 * np.spacing(abs(centre)) / unit)
    return Labels(centre, unit, step / unit, floor), repeated
