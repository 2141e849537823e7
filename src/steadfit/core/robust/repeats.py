"""Labels that repeat one exact value: a stuck sensor or a code, or else a floor or ceiling that the curve reaches.

Such rows are set aside while the others are fitted, and then judged by that fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from steadfit.core.arrays import Array
from steadfit.core.robust.links import neighbours
from steadfit.core.robust.rounds import Rounds

REACHED = 2.5  # in noise scales: the curve comes this near a value that honest rows can take
BANDS = np.array([0.5, 1.0, 1.5, 2.0, REACHED])  # of distance from the curve, in which stuck rows are counted
BLUR = 0.012  # of the labels' range: a floor may leak this much, as a turbine at rest draws a little power
HEAP = 0.08  # a value with a smaller share of rows, all of them plausible, is a favourite round number


@dataclass(frozen=True)
class Repeat:
    """A row with this label is trusted by `share` where side * (fit - value) is at most `limit` noise scales.

    Past that, labels within `leak` of the value, in scaled labels, are stuck as well.
    """

    value: float
    side: int = 1
    limit: float = -np.inf
    share: float = 0.0
    leak: float = 0.0


class _Context:
    """What the fit of the other rows says about the rows of one repeated value."""

    def __init__(self, rounds: Rounds, rows: Array, others: Array) -> None:
        sample = rounds.sample
        self.rounds, self.rows, self.others = rounds, rows, others
        self.value = float(sample.y[rows[0]])
        self.spread = float(np.ptp(sample.y[others]))
        self.side = 1 if np.median(sample.y[others]) >= self.value else -1
        self.height = self.side * (rounds.fitted - self.value)
        self.score = self.height / np.sqrt(rounds.scale**2 + rounds.variance)

    def is_limit(self) -> bool:
        """Whether the other labels come up to the value and stop there."""
        heights = self.side * (self.rounds.sample.y[self.others] - self.value)
        near = self.score[self.others] < REACHED
        beyond = np.count_nonzero(heights < -BLUR * self.spread)
        usual = np.sort(heights)[min(len(heights) - 1, 10)]
        gap = max(0.03 * self.spread, 1.5 * self.rounds.sample.labels.step, 0.6 * usual)
        return bool(beyond <= 0.01 * near.sum() + 0.0005 * len(heights) and heights.min() <= gap)

    def leak(self) -> float:
        """How far the other labels pass a floor or ceiling."""
        depths = self.side * (self.value - self.rounds.sample.y[self.others])
        depths = depths[depths > 0]
        return min(1.25 * float(np.quantile(depths, 0.99)), BLUR * self.spread) if len(depths) >= 10 else 0.0

    def stretches(self) -> Array:
        """Per row of the value: the number of its stretch without other trusted rows, or -1 among such rows."""
        sample, both = self.rounds.sample, np.union1d(self.rows, self.others)
        inputs = list(dict.fromkeys(j for term in self.rounds.smoother.terms for j in term))[:4]
        U = np.column_stack([(sample.X[both, j] - sample.rulers[j].marks[0]) / sample.rulers[j].span for j in inputs])
        order = np.argsort(U[:, 0], kind="stable")
        near, own = neighbours(U[order]), np.isin(both, self.rows)[order]
        alone = own & own[near].all(axis=1)
        a, k = np.nonzero(alone[:, None] & alone[near])
        stretch = connected_components(coo_array((np.ones(len(a)), (a, near[a, k])), (len(both),) * 2), directed=False)[
            1
        ]
        return np.where(alone, stretch, -1)[np.argsort(order)][np.isin(both, self.rows)]

    def is_ordinary(self) -> bool:
        """Whether the rows are what rounding, or the absence of noise, makes of honest ones."""
        rounds, rows = self.rounds, self.rows
        if np.mean(np.abs(self.score[rows]) < REACHED) < 0.85:
            return False
        if np.median(rounds.scale[rows]) <= max(rounds.sample.labels.step, 1e-3 * self.spread):
            return True
        return bool(len(rows) < HEAP * len(rounds.fitted) and np.mean(self.stretches() >= 0) < 0.2)

    def honest_shares(self) -> Array:
        """Per row at a floor or ceiling, the chance that it is honest."""
        rounds, rows, stretch = self.rounds, self.rows, self.stretches()
        band, among = np.searchsorted(BANDS, self.height / rounds.scale), rows[stretch < 0]
        own = np.bincount(band[among], minlength=len(BANDS) + 1)
        total = own + np.bincount(band[self.others], minlength=len(BANDS) + 1)
        # Rows stick whatever the curve does, so their share far from the value is also their share near it.
        stuck = own[-1] / total[-1] if total[-1] > 0.1 * total.sum() else 0.0
        honest = np.clip((own - stuck * total) / np.maximum(own * (1 - stuck), 1e-9), 0, 1)
        honest[-1] = 0.0
        shares = honest[band[rows]]
        for number in np.unique(stretch[stretch >= 0]):  # a stretch is judged where it meets the other rows
            inside = rows[stretch == number]
            meeting = inside[np.argsort(rounds.variance[inside], kind="stable")[: max(5, len(inside) // 20)]]
            shares[stretch == number] = (1 - stuck) * (np.median(self.score[meeting]) < REACHED)
        return shares


def explains_little(rounds: Rounds) -> bool:
    """Whether the trusted rows look like scattered spikes rather than a curve."""
    weight = rounds.precision()
    centred = rounds.sample.y - np.average(rounds.sample.y, weights=weight)
    return bool(rounds.rows() < 20 or (weight * rounds.residual**2).sum() > 0.5 * (weight * centred**2).sum())


def weigh_repeats(rounds: Rounds, y: Array, values: Array) -> list[Repeat]:
    """Brings the honest repeated rows into the fit. Returns the values that need a rule of their own.

    `y` and `values` are in the user's units.
    """
    others, repeats, limits, changed = np.flatnonzero(rounds.trust > 0.5), [], [], False
    for value in values.tolist():
        context = _Context(rounds, np.flatnonzero(y == value), others)
        rows = context.rows
        if context.is_limit():
            shares = context.honest_shares()
            if (kept := shares > 0.3).any():
                rounds.fixed[rows[kept]] = shares[kept].mean()
                limits.append((value, context, kept))
                continue
        if context.is_ordinary():
            rounds.aside[rows], rounds.joined[rows], rounds.trust[rows], changed = False, True, 1.0, True
        else:
            repeats.append(Repeat(value))
    if limits or changed:
        rounds.trust = np.maximum(rounds.trust, rounds.fixed)
        if limits:
            rounds.vouched = others
        rounds.restart()
    for value, context, kept in limits:
        scores = (context.side * (rounds.fitted - context.value) / rounds.scale)[context.rows]
        order = np.argsort(scores, kind="stable")
        last = int(np.cumsum(np.where(kept[order], 1, -1)).argmax())
        limit = scores[order[last]] + (1.0 if last == len(order) - 1 else 0.0)
        limit = max(limit, 4.0) if last == len(order) - 1 else (limit + scores[order[last + 1]]) / 2
        share, leak = float(rounds.fixed[context.rows].max()), 0.0 if kept.all() else context.leak()
        repeats.append(Repeat(value, context.side, float(limit), share, leak))
    return repeats
