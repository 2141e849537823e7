"""The saved rule that says of any row how far it is trusted, and why not. It needs no training rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, is_empty, plain, within
from steadfit.core.robust.labels import Labels
from steadfit.core.robust.mixture import FAR_INPUT, GROUP, MISSING, STUCK, Mixture
from steadfit.core.robust.noise import Noise
from steadfit.core.robust.regions import Grid
from steadfit.core.surface import Surface

FEW_VALUES = 6  # so many are compared with each label, and more are searched


class Verdicts(NamedTuple):
    expected: Array
    scale: Array  # of the noise, in scaled labels
    trust: Array
    reason: Array  # an index into REASONS


def is_among(y: Array, values: Array) -> Array:
    """`values` are in increasing order."""
    if len(values) > FEW_VALUES:
        return values[np.searchsorted(values[:-1], y)] == y
    found = np.zeros(len(y), np.bool_)
    for value in values:
        found |= y == value
    return found


@dataclass(frozen=True, eq=False)
class Rule:
    labels: Labels
    noise: Noise
    mixture: Mixture
    grid: Grid  # of the mixture's shares
    reach: tuple[Array, Array]  # rows outside this box have far inputs
    stuck: Array  # labels that are rejected wherever they occur
    honest_repeats: Array  # labels that repeat, such as a floor, and are stuck only where the curve is far from them
    unit_weight: float = 0.0  # where weights are inverse variances, the one that `noise` is given for
    bad_groups: Array | None = None  # keys
    blind: Array | None = None  # (3, inputs): the noise that a hole adds; that an unseen level adds; and its code

    def __post_init__(self) -> None:
        if len(self.mixture.shares) != self.grid.size:
            raise ValueError("a rule needs shares for each cell of its grid")

    def scale(self, X: Array, expected: Array) -> Array:
        return self.noise.scale(X, self.labels.scaled(expected))

    def widened(self, X: Array, scale: Array) -> Array:
        """What an input would have told is noise to a row that lacks it, or has a level that the fit has not met."""
        if self.blind is None:
            return scale
        hole, unseen, code = self.blind
        X = X[:, : len(code)]
        more = np.isnan(X) @ hole**2 if hole.any() and np.isnan(X).any() else 0.0
        more = more + ((code == X) @ unseen**2 if unseen.any() else 0.0)
        return np.sqrt(scale**2 + more) if np.ndim(more) else scale

    def verdicts(
        self, surface: Surface, X: Array, y: Array, groups: Array | None = None, weight: Array | None = None
    ) -> Verdicts:
        placed = surface.place(X)
        expected = surface.values_at(placed)
        fitted = self.labels.scaled(expected)
        scale = self.widened(X, self.row_scale(self.noise.scale(placed, fitted), weight))
        return Verdicts(expected, scale, *self.judge(X, y, groups, fitted, scale, self.grid.cells(placed)))

    def row_scale(self, scale: Array, weight: Array | None) -> Array:
        if weight is None or not self.unit_weight:
            return scale
        return scale * np.sqrt(self.unit_weight / np.where(weight > 0, weight, self.unit_weight))

    def judge(
        self, X: Array, y: Array, groups: Array | None, fitted: Array, scale: Array, cell: Array
    ) -> tuple[Array, Array]:
        """Each row's trust and reason, given the fit and its noise there, in scaled labels."""
        trust, reason, _, _ = self.mixture.weigh(plain(self.labels.scaled(y)), fitted, scale, cell)
        if len(self.honest_repeats):
            off = np.flatnonzero(reason)
            reason[off[is_among(y[off], self.honest_repeats)]] = STUCK
        barred = [(STUCK, is_among(y, self.stuck)), (FAR_INPUT, ~within(X, *self.reach))]
        barred.append((MISSING, is_empty(X)))
        if groups is not None and self.bad_groups is not None:
            barred.append((GROUP, np.isin(groups, self.bad_groups)))
        for why, rows in barred:
            rows = np.flatnonzero(rows)
            trust[rows], reason[rows] = 0.0, why
        return trust, reason
