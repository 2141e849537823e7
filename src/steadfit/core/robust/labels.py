"""What the labels show by themselves: their centre and size, whether they are rounded, and which values repeat."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Array

HUGE = 1e30  # scaled labels are cut here, so that no square overflows
EXACT = 2e-6  # noise below this share of the labels' size counts as none
ROUNDING = (
    0.45  # the least noise, in steps of a lattice: with less, counts and 0/1 labels would be fitted by their mode
)
STANDS_OUT = 4.0  # how many times as often as the values around it a value must occur, to be called repeated
MOST_REPEATED = 200


@dataclass(frozen=True)
class Labels:
    centre: float
    unit: float
    step: float  # of the lattice that scaled labels lie on, or 0
    floor: float  # the least noise of scaled labels

    def scaled(self, y: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.clip((y - self.centre) / self.unit, -HUGE, HUGE)

    def past_rounding(self, residual: Array) -> Array:
        """The part of each residual that rounding to the lattice cannot explain."""
        return residual - np.clip(residual, -self.step / 2, self.step / 2) if self.step else residual


def _lattice_step(values: Array, counts: Array) -> float:
    common = values[counts > 1]
    if len(common) < 2 or counts[counts > 1].sum() < 0.5 * counts.sum():
        return 0.0
    if len(common) == 2 and not np.isin(common, (-1, 0, 1)).all() and np.sort(counts)[-2] < max(0.1 * counts.sum(), 4):
        return 0.0  # one value and a few equal spikes
    kept = counts[counts > 1]
    gaps, weights = np.diff(common / 2) * 2, np.minimum(kept[1:], kept[:-1])
    order = np.argsort(gaps)
    return float(gaps[order[np.searchsorted(np.cumsum(weights[order]), 0.2 * weights.sum())]])


def _repeated(values: Array, counts: Array, step: float) -> Array:
    found = np.flatnonzero(counts >= 5)
    found = found[np.argsort(-counts[found], kind="stable")[: 5 * MOST_REPEATED]]
    if len(values) < 2 or not len(found):
        return np.empty(0)
    around = found[:, None] + np.array([-3, -2, -1, 1, 2, 3])
    others = counts[np.clip(around, 0, len(values) - 1)] * ((around >= 0) & (around < len(values)))
    usual = np.maximum(np.sort(others, axis=1)[:, -2], 1)
    stands_out = counts[found] > STANDS_OUT * usual + 3 * np.sqrt(usual) - 3
    if step:  # on a lattice, the first value may be by far the most common, as in counts
        apart = np.diff(values / 2, prepend=-np.inf, append=np.inf) * 2
        beside = np.sort([apart[found], apart[found + 1]], axis=0)
        stands_out &= ~((beside[0] < 1.5 * step) & (beside[1] > 2.5 * step) & (len(values) < 30))
    return np.sort(values[found[stands_out][:MOST_REPEATED]])


def read_labels(X: Array, y: Array) -> tuple[Labels, Array]:
    """The labels' scale, and the values that repeat too often for chance. Equal rows must be next to each other."""
    fresh = np.concatenate([[True], y[1:] != y[:-1]])
    if not fresh.all():
        fresh[1:] |= (X[1:] != X[:-1]).any(axis=1)
    values, counts = np.unique(y[fresh], return_counts=True)
    step = _lattice_step(values, counts)
    repeated = _repeated(values, counts, step)
    if len(repeated):
        others = ~np.isin(values, repeated)
        step = _lattice_step(values[others], counts[others]) if others.any() else 0.0
        if others.sum() >= 20:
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
