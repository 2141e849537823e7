"""The saved rule that says of any row how far it is trusted, and why not. It needs no training rows."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.episodes import Episodes
from steadfit.core.model.grid import Grid
from steadfit.core.model.labels import Labels
from steadfit.core.model.mixture import FAR_INPUT, GROUP, MISSING_INPUT, STUCK, Arrays, Mixture
from steadfit.core.model.noise import Factor, Noise, locate_nodes
from steadfit.core.model.offset import Offset
from steadfit.core.model.surface import Surface, has_holes
from steadfit.core.runtime.jit import formula, loop, uint


class Verdicts(NamedTuple):
    expected: Array
    scale: Array  # of the noise, in scaled labels
    trust: Array
    reason: Array  # an index into REASONS


def is_among(y: Array, values: Array) -> Array:
    """`np.isin` for `values` that are sorted."""
    return values[np.searchsorted(values[:-1], y)] == y if len(values) else np.zeros(len(y), np.bool_)


@formula
def _holds(values: Array, y: float) -> bool:
    """Whether the sorted `values` include `y`. The search has no branch that depends on `y`."""
    first, count = uint(0), uint(len(values))
    while count > uint(1):
        half = count >> uint(1)
        first, count = first + half * uint(values[first + half] <= y), count - half
    return len(values) > 0 and values[first] == y


@loop
def bar_rows(X: Array, y: Array, expelled: Array, bars: Arrays, trust: Array, reason: Array) -> None:
    """Overrules the mixture for stuck values, far inputs, rows with no input and bad groups. See `Rule`'s methods."""
    stuck, honest_repeats, low, high = bars
    for i in range(len(y) if len(stuck) or len(honest_repeats) else 0):
        if _holds(stuck, y[i]):
            trust[i], reason[i] = 0.0, STUCK
        elif reason[i] and _holds(honest_repeats, y[i]):
            reason[i] = STUCK
    for j in range(len(low)):
        least, most, inside = low[j], high[j], 0
        for i in range(len(y)):  # usually all rows are inside, which a loop with no branch shows soonest
            inside += (least <= X[i, j]) & (X[i, j] <= most)
        for i in range(len(y) if inside < len(y) else 0):
            if not least <= X[i, j] <= most:
                holes = 0
                while holes < X.shape[1] and X[i, holes] != X[i, holes]:
                    holes += 1
                if X[i, j] == X[i, j] or holes == X.shape[1]:
                    trust[i], reason[i] = 0.0, MISSING_INPUT if holes == X.shape[1] else FAR_INPUT
    for i in range(len(expelled)):
        if expelled[i]:
            trust[i], reason[i] = 0.0, GROUP


@dataclass(frozen=True, eq=False)
class Rule:
    labels: Labels
    noise: Noise
    mixture: Mixture
    grid: Grid  # of the mixture's shares
    reach: tuple[Array, Array]  # rows outside this box have far inputs
    stuck: Array  # labels that are rejected wherever they occur
    honest_repeats: Array  # labels that repeat, such as a floor, and are stuck only where the curve is far from them
    unit_weight: float = 0.0  # if weights are inverse variances, the weight whose noise is `noise`; else 0
    bad_groups: Array | None = None  # their keys, from `group_keys`
    blind: Array | None = None  # (3, inputs): the noise that a missing cell adds, that of a new level, and its code
    episodes: Episodes | None = None  # None unless the rows are a log
    wander: Factor | None = None  # along time: the standard error that wander adds to a row, most where rows are few
    level_errors: tuple[Factor, ...] = ()  # by code: the standard errors of a category's rare levels

    def __post_init__(self) -> None:
        if len(self.mixture.shares) != self.grid.size:
            raise ValueError("a rule needs shares for each cell of its grid")
        if self.reach[0].shape != self.reach[1].shape:
            raise ValueError("a rule's reach needs two ends for each input")

    def with_offset(self, offset: Offset) -> "Rule":
        errors = offset.errors and replace(
            offset.errors, scales=offset.errors.scales / offset.link.scaling(self.labels)[1]
        )
        return replace(self, episodes=offset.episodes, wander=errors)

    @property
    def is_timed(self) -> bool:
        """Whether it has parts that only `verdicts` knows, and the kernels for large batches do not."""
        return self.wander is not None or bool(self.episodes and self.episodes.reasons)

    @property
    def bars(self) -> Arrays:
        return plain(self.stuck), plain(self.honest_repeats), plain(self.reach[0]), plain(self.reach[1])

    def scale(self, X: Array, expected: Array) -> Array:
        return self.noise.scale(X, self.labels.scaled(expected))

    def level_variances(self, X: Array) -> list[Array]:
        """For each category with rare levels, the variance of each row's effect. The bands' covariance lacks these."""
        codes = [(f, np.fmin(X[:, f.column], f.nodes[-1])) for f in self.level_errors]  # a hole counts as a new level
        return [np.interp(code, f.nodes, f.scales) ** 2 for f, code in codes]

    def blindness(self, X: Array) -> Array | None:
        """The variance that is added to the noise of rows that lack an input, or have a level that is new or rare.

        It is what the input would have explained, or what is unknown of the level's effect. None if no row has any.
        """
        more = self.level_variances(X)
        if self.blind is not None:
            hole, unseen, code = self.blind
            X = X[:, : len(code)]
            more += [np.isnan(X) @ hole**2] if hole.any() and has_holes(X) else []
            more += [(code == X) @ unseen**2] if unseen.any() else []
        return reduce(np.add, more) if more else None

    def widened(self, X: Array, scale: Array, gain: Array | float = 1.0) -> Array:
        """The noise's `scale` with the `blindness` and the wander added. Those are of the spline: see `Link.gain`."""
        if (wander := self.wander) is not None:
            scale = np.hypot(scale, gain * wander.between(*locate_nodes(X, scale, wander.column, wander.nodes)))
        return scale if (more := self.blindness(X)) is None else np.sqrt(scale**2 + gain**2 * more)

    def verdicts(
        self, surface: Surface, X: Array, y: Array, groups: Array | None = None, weight: Array | None = None
    ) -> Verdicts:
        if X.shape[1] != len(self.reach[0]):
            raise ValueError(f"the rule is for {len(self.reach[0])} inputs, and the rows have {X.shape[1]}")
        placed = surface.place(X)
        expected, cell, spread = surface.values_at(placed), self.grid.cells(placed), self.spread(weight)
        fitted, y = self.labels.scaled(expected), surface.unwound(y, expected)
        scale = self.noise.scale(placed, fitted)
        scale = self.widened(X, scale if spread is None else scale * spread, surface.link.gain(expected, self.labels))
        trust, reason, _ = self.mixture.weigh(self.labels.scaled(y), fitted, scale, cell)
        bar_rows(plain(X), plain(y), self.expelled(groups), self.bars, trust, reason)
        if self.episodes is not None and self.episodes.reasons:
            fault = self.episodes.reason(X, y) * (reason < FAR_INPUT)
            trust[fault > 0], reason = 0.0, np.where(fault, fault, reason)
        return Verdicts(expected, scale, trust, reason)

    def spread(self, weight: Array | None) -> Array | None:
        """What each row's weight multiplies its noise by, if weights are inverse variances."""
        if weight is None or not self.unit_weight:
            return None
        return np.sqrt(self.unit_weight / np.where(weight > 0, weight, self.unit_weight))

    def expelled(self, groups: Array | None) -> Array:
        """Marks the rows of bad groups. It is empty if there can be none."""
        return np.empty(0, np.bool_) if groups is None or self.bad_groups is None else np.isin(groups, self.bad_groups)
