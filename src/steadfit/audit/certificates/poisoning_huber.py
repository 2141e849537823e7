"""How far changed labels can raise a Huber estimate. Mirror the labels for how far they can lower it.

The estimate rises with every label, so an attacker sends labels to infinity. At a level s, doing so to row i adds the
gain w_i (T - clip(y_i - s)) to the pull. The best pull at s adds the largest gains; it falls with s, and its root is
the greatest estimate.
"""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import loop
from steadfit.core.runtime.threads import ordered_map
from steadfit.papers.zhao_wan.huber import HuberFit, Windows
from steadfit.papers.zhao_wan.huber_root import huber_roots
from steadfit.papers.zhao_wan.lipschitz_chain import TIE

SLACK = 8 * TIE  # of the size of a pull's terms: covers rounding, and the pulls that the estimator takes for zero
NEAR = 1e-9  # in thresholds: a root is checked this far to each side, and the bound is the upper side
GUESSES = 8  # of the best rows, before bisection takes over; each is better than the last, and a few nearly always do


def mirrored(fit: HuberFit) -> HuberFit:
    return replace(fit, rows=replace(fit.rows, y=-fit.rows.y))


def _ordinal(bits: Array) -> Array:
    """Maps the bits of floats to integers in the same order, and back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def _running_sums(values: Array) -> Array:
    """For each row, the sums of its 0, 1, 2, ... largest values."""
    sums = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(np.sort(values)[:, ::-1], axis=1, out=sums[:, 1:])
    return sums


@loop
def _terms(y: Array, w: Array, threshold: float, s: Array, out: Array) -> None:
    for c in range(len(y)):
        level = s[c]
        for i in range(y.shape[1]):
            out[c, i] = w[c, i] * min(max(y[c, i] - level, -threshold), threshold)


@loop
def _send_to_infinity(y: Array, gains: Array, cuts: Array, budget: Array, out: Array) -> None:
    """The labels whose gain reaches the cut, but of those that tie with it only as many as the budget allows."""
    for c in range(len(y)):
        surplus, cut = -budget[c], cuts[c]
        for i in range(y.shape[1]):
            label, chosen = y[c, i], gains[c, i] >= cut
            out[c, i] = np.inf if chosen else label
            surplus += chosen
        for i in range(y.shape[1]):
            if surplus <= 0:
                break
            if gains[c, i] == cut:
                out[c, i], surplus = y[c, i], surplus - 1


@dataclass(frozen=True)
class _Attack:
    """Some windows, one per row of `y` and `w`, and the budget against each."""

    y: Array
    w: Array
    threshold: float
    budget: Array

    def only(self, some: Array) -> "_Attack":
        return self if some.all() else _Attack(self.y[some], self.w[some], self.threshold, self.budget[some])

    def terms(self, s: Array) -> Array:
        terms = np.empty(self.y.shape)
        _terms(plain(self.y), plain(self.w), float(self.threshold), plain(s), terms)
        return terms

    def largest(self, values: Array, filler: float) -> Array:
        """For each window, as many of its largest values as its budget allows, and then `filler`."""
        most = min(self.budget.max(initial=1), values.shape[1])
        top = np.partition(values, -most)[:, -most:]
        if (self.budget >= most).all():
            return top
        return np.where(np.arange(most) < self.budget[:, None], np.sort(top)[:, ::-1], filler)

    def top_sums(self, values: Array) -> Array:
        return self.largest(values, 0.0).sum(axis=1)

    def is_outweighed(self) -> Array:
        """In which windows the attacker holds less than half the weight."""
        return 2 * self.top_sums(self.w) < (1 - 4 * SLACK) * self.w.sum(axis=1)

    def best_labels(self, s: Array) -> Array:
        """The labels after the attack on the rows with the largest gains at s."""
        gains, changed = self.w * self.threshold - self.terms(s), np.empty(self.y.shape)
        cut = self.largest(gains, np.inf).min(axis=1)
        _send_to_infinity(plain(self.y), plain(gains), plain(cut), self.budget.astype(np.int64), changed)
        return changed

    def lifts(self, s: Array, surely: bool) -> Array:
        """Whether the best pull at s is surely above zero or, if not `surely`, possibly as much as zero."""
        terms = self.terms(s)
        gain = self.top_sums(self.w * self.threshold - terms)
        pull, slack = terms.sum(axis=1) + gain, SLACK * (np.abs(terms).sum(axis=1) + gain)
        return pull > slack if surely else pull >= -slack

    def first_level_not_lifted(self, surely: bool) -> Array:
        """Bisection over all floats, which needs no bracket."""
        low, high = (_ordinal(np.full(len(self.y), end).view(np.int64)) for end in (-np.inf, np.inf))
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            lifted = self.lifts(_ordinal(middle).view(np.float64), surely)
            low, high = np.where(lifted, middle, low), np.where(lifted, high, middle)
        return _ordinal(high).view(np.float64)

    def greatest(self) -> Array:
        """For windows in which the attacker holds less than half the weight."""
        s = huber_roots(self.y, self.w, self.threshold, self.y[:, 0])
        for _ in range(GUESSES):
            s, before = huber_roots(self.best_labels(s), self.w, self.threshold, s), s
            if (s <= before + NEAR * self.threshold / 2).all():
                break
        margin = NEAR * self.threshold + 2 * np.spacing(np.abs(s))
        high = s + margin
        if (unproved := self.lifts(high, surely=False) | ~self.lifts(s - margin, surely=True)).any():
            # If the best pull is zero over an interval, the best estimate is its midpoint.
            ends = [self.only(unproved).first_level_not_lifted(surely) for surely in (True, False)]
            high[unproved] = ends[0] / 2 + ends[1] / 2 + 4 * np.spacing(np.maximum(*np.abs(ends)))
        return high


def is_bounded(fit: HuberFit, X: Array, budget: int) -> bool:
    """Whether `huber_ceiling` is finite at every query, which the inputs alone decide."""
    attacks = (_Attack(y, w, fit.threshold, np.full(len(y), budget)) for _, _, y, w in fit.windows(X))
    return fit.bound < np.inf or (fit.threshold < np.inf and all(attack.is_outweighed().all() for attack in attacks))


def huber_ceiling(fit: HuberFit, X: Array, budget: Array) -> Array:
    """The least upper bound on the estimate at each query, after `budget[query]` > 0 labels are changed."""

    @np.errstate(over="ignore", invalid="ignore")
    def bound(windows: Windows) -> None:
        attack = _Attack(windows.y, windows.weights, fit.threshold, budget[windows.queries])
        limited = attack.is_outweighed()
        high[windows.queries][limited] = attack.only(limited).greatest()

    high = np.full(len(X), np.inf)
    if fit.threshold < np.inf:
        list(ordered_map(bound, fit.windows(X), None if len(X) > 1 else 1))
    return np.clip(high, -fit.bound, fit.bound)


@np.errstate(over="ignore", invalid="ignore")
def rows_to_exceed(fit: HuberFit, X: Array, levels: Array) -> tuple[Array, Array]:
    """Lower bounds on the changed labels that lift each query's estimate above each of `levels`, (levels, queries).

    Also, for each training row, the number of queries whose window holds it.
    """
    needed, reach = np.empty(levels.shape), np.zeros(len(fit.rows.y), np.int64)
    for queries, rows, y, w in fit.windows(X):
        np.add.at(reach, rows[w > 0], 1)
        for level, out in zip(levels[:, queries], needed[:, queries], strict=True):
            terms = w * np.clip(y - level[:, None], -fit.threshold, fit.threshold)
            gains = _running_sums(np.where(w > 0, w * fit.threshold - terms, 0))
            owed = -terms.sum(axis=1) - SLACK * np.abs(terms).sum(axis=1)
            out[:] = (gains * (1 + SLACK) < owed[:, None]).sum(axis=1)
    needed[levels >= fit.bound], needed[levels < -fit.bound] = np.inf, 0
    return needed, reach
