"""The rule that says of any row how far it is trusted, and why not. It needs no training rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.labels import Labels
from steadfit.core.robust.noise import Noise
from steadfit.core.robust.repeats import REACHED, Repeat
from steadfit.core.robust.rival import Rival
from steadfit.core.robust.tails import trust_within
from steadfit.core.surface import Surface

REASONS = np.array(["", "above", "below", "stuck", "second_curve", "suspect_region", "far_input", "group", "missing"])
TRUSTED, ABOVE, BELOW, STUCK, SECOND_CURVE, SUSPECT_REGION, FAR_INPUT, GROUP, MISSING = range(len(REASONS))
BLOCK_CUT = 2.5  # in noise scales: the cut on the side of a block, among its rows


@dataclass(frozen=True, eq=False)
class Block:
    """A box in which rows must lie nearer the fit: around a piece that was held back, or past all trusted rows."""

    low: Array
    high: Array
    side: int  # of the fit on which the rule applies; 0 for both


class Verdicts(NamedTuple):
    expected: Array
    scale: Array  # of the noise, in scaled labels
    trust: Array
    reason: Array  # an index into REASONS


def within(X: Array, low: Array, high: Array) -> Array:
    inside = np.ones(len(X), np.bool_)
    for j in np.flatnonzero(np.isfinite(low) | np.isfinite(high)):
        inside &= (X[:, j] >= low[j]) & (X[:, j] <= high[j])
    return inside


@dataclass(frozen=True, eq=False)
class Judge:
    labels: Labels
    noise: Noise
    cuts: tuple[float, float]  # below and above, in noise scales
    reach: tuple[Array, Array]  # rows outside this box have far inputs
    repeats: tuple[Repeat, ...] = ()
    blocks: tuple[Block, ...] = ()
    rival: Rival | None = None
    bad_groups: Array | None = None  # keys

    def scale(self, X: Array, expected: Array) -> Array:
        return self.noise.scale(X, self.labels.scaled(expected))

    def verdicts(self, surface: Surface, X: Array, y: Array, groups: Array | None = None) -> Verdicts:
        expected, X = surface.values(X), surface.wrap(X)
        fitted, scaled = self.labels.scaled(expected), self.labels.scaled(y)
        scale = self.noise.scale(X, fitted)
        score = self.labels.past_rounding(scaled - fitted) / scale
        trust = trust_within(score, *self.cuts)
        reason = (trust < 0.5) * (np.uint8(ABOVE) + (score < 0))
        if self.rival is not None:
            honest, second = self.rival.weigh(X, scaled, fitted, scale, self.noise.level)
            trust *= honest
            reason[second] = SECOND_CURVE
        if self.blocks:
            off = np.flatnonzero(np.abs(score) > BLOCK_CUT)
            places, sides = X[off], np.sign(score[off])
            for block in self.blocks:
                rows = off[within(places, block.low, block.high) & (sides != -block.side)]
                trust[rows], reason[rows] = 0.0, ABOVE + (score[rows] < 0)
        if self.repeats:
            self._judge_repeats(y, scaled, fitted, scale, trust, reason)
        far = ~within(X, *self.reach)
        trust[far], reason[far] = 0.0, FAR_INPUT
        if groups is not None and self.bad_groups is not None:
            bad = np.isin(groups, self.bad_groups)
            trust[bad], reason[bad] = 0.0, GROUP
        return Verdicts(expected, scale, trust, reason)

    def _judge_repeats(self, y: Array, scaled: Array, fitted: Array, scale: Array, trust: Array, reason: Array) -> None:
        for repeat in self.repeats:
            if repeat.leak:
                rows = np.flatnonzero(np.abs(scaled - self.labels.scaled(np.array(repeat.value))) <= repeat.leak)
                height = repeat.side * (fitted[rows] - self.labels.scaled(np.array(repeat.value)))
                rows = rows[height > max(repeat.limit, REACHED) * scale[rows]]
                trust[rows], reason[rows] = 0.0, STUCK
            rows = np.flatnonzero(y == repeat.value)
            honest = repeat.side * (fitted[rows] - scaled[rows]) <= repeat.limit * scale[rows]
            trust[rows], reason[rows] = repeat.share * honest, np.where(honest, TRUSTED, STUCK)
