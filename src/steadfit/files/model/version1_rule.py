"""The rule that model files of version 1 hold. No mixture gives exactly its flags, so it is read as it was saved.

Its numbers are part of that format, and never change.
"""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Array, within
from steadfit.core.model.labels import Labels
from steadfit.core.model.mixture import ABOVE, FAR_INPUT, GROUP, SECOND_CURVE, STUCK, TRUSTED
from steadfit.core.model.noise import Noise
from steadfit.core.model.rule import Verdicts
from steadfit.core.model.surface import Surface, Term

BLOCK_CUT, REACHED, CLEAR = 2.5, 2.5, 2.8  # in noise scales
SOFTNESS, FAINTEST, STRAY = 0.08, 0.1, 1e-4


@dataclass(frozen=True, eq=False)
class Block:
    """A box in which rows must lie nearer the fit: around a piece that was held back, or past all trusted rows."""

    low: Array
    high: Array
    side: int  # of the fit on which the rule applies; 0 for both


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


@dataclass(frozen=True, eq=False)
class Rival:
    """The second curve, in scaled labels: a mix of 1, the fit and its noise scale, plus a smooth remainder."""

    mix: Array
    terms: tuple[Term, ...]
    width: float  # its noise over the honest noise
    share: float

    def values(self, X: Array, fitted: Array, scale: Array) -> Array:
        return self.mix[0] + self.mix[1] * fitted + self.mix[2] * scale + sum(term.values(X) for term in self.terms)

    def weigh(self, X: Array, y: Array, fitted: Array, scale: Array, level: float) -> tuple[Array, Array]:
        """The chance that each row belongs to the first curve, and whether it plainly belongs to the second."""
        curve = self.values(X, fitted, scale)
        first, second = _densities(y, fitted, curve, np.maximum(scale, FAINTEST * level), self.width, self.share)
        honest = (first + STRAY) / (first + second + STRAY)
        return honest, (honest < 0.5) & (_distance(curve - fitted, scale, level, self.width) > 0.8 * CLEAR)


def _distance(gap: Array, scale: Array, level: float, width: float) -> Array:
    return np.abs(gap) / (np.maximum(scale, FAINTEST * level) * np.sqrt((1 + width**2) / 2))


def _densities(y: Array, fitted: Array, rival: Array, scale: Array, width: float, share: float) -> tuple[Array, Array]:
    first, second = (
        np.minimum(np.abs(y - curve) / spread, 30) for curve, spread in ((fitted, scale), (rival, width * scale))
    )
    return (1 - share) * np.exp(-0.5 * first**2), share / width * np.exp(-0.5 * second**2)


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

    def level_variances(self, X: Array) -> list[Array]:
        return []

    def widened(self, X: Array, scale: Array, gain: Array | float = 1.0) -> Array:
        return scale

    def scale(self, X: Array, expected: Array) -> Array:
        return self.noise.scale(X, self.labels.scaled(expected))

    def verdicts(
        self, surface: Surface, X: Array, y: Array, groups: Array | None = None, weight: Array | None = None
    ) -> Verdicts:
        expected, X = surface.values(X), surface.place(X)
        fitted, scaled = self.labels.scaled(expected), self.labels.scaled(y)
        scale = self.noise.scale(X, fitted)
        score = (scaled - fitted - np.clip(scaled - fitted, -self.labels.step / 2, self.labels.step / 2)) / scale
        reach = np.maximum(score * (1 / self.cuts[1]), score * (-1 / self.cuts[0]))
        trust = np.clip((0.5 + 0.5 / SOFTNESS) - reach * (0.5 / SOFTNESS), 0, 1)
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
