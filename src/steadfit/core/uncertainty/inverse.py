"""From a label back to the one input: where the curve takes it, and how far the band that holds it reaches."""

from collections.abc import Callable

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.surface import Surface
from steadfit.core.uncertainty.envelope import nodes_along

SEARCHED_PER_CELL, FEWEST_NODES = 8, 400  # at which the curve and its band are searched for a crossing
HALVINGS = 8  # of the step in which a crossing lies, before the curve is taken to be straight in it
LEAST_TURN = 1e-9  # of the curve's range: a smaller step back is rounding, and no turn

Curve = Callable[[Array], Array]


def _first_reaching(curve: Curve, nodes: Array, y: Array) -> Array:
    """The first input along `nodes` at which the curve is at least y: the first node, a later place, or else NaN."""
    step = np.maximum.accumulate(curve(nodes)).searchsorted(y)
    before, after = nodes[np.maximum(step - 1, 0)], nodes[np.minimum(step, len(nodes) - 1)]
    for _ in range(HALVINGS):
        reached = curve(middle := before / 2 + after / 2) >= y
        before, after = np.where(reached, before, middle), np.where(reached, middle, after)
    below, above = curve(np.concatenate([before, after])).reshape(2, -1)
    share = np.divide(y - below, above - below, out=np.ones(len(y)), where=above > below).clip(0, 1)
    return np.where(step < len(nodes), before + share * (after - before), np.nan)


def _first_holding(low: Curve, high: Curve, nodes: Array, y: Array) -> Array:
    """The first input along `nodes` at which the band from `low` to `high` holds y, or NaN."""
    first, above = np.full(len(y), np.nan), y > high(nodes[:1])
    if above.any():
        first[above] = _first_reaching(high, nodes, y[above])
    if not above.all():
        first[~above] = _first_reaching(lambda x: -low(x), nodes, -y[~above])
    return first


def _passes(values: Array, y: Array) -> Array:
    """How many of the curve's rising and falling stretches take each y."""
    rises = np.diff(values)
    moving = np.flatnonzero(np.abs(rises) > LEAST_TURN * np.ptp(values))
    turns = moving[1:][np.diff(np.sign(rises[moving])) != 0]
    ends = values[[0, *turns, -1]]
    lows, highs = np.sort(np.minimum(ends[1:], ends[:-1])), np.sort(np.maximum(ends[1:], ends[:-1]))
    return np.asarray(lows.searchsorted(y, "right") - highs.searchsorted(y))


class Inverse:
    """`band` gives (rows, 2) at rows of the one input. With `linear`, the search goes on for a range past each end."""

    def __init__(self, surface: Surface, band: Callable[[Array], Array]) -> None:
        if not np.isfinite(surface.low[0]):
            raise ValueError("the input did not vary in the fit, so no label can be traced back to it")
        if np.count_nonzero((surface.derived[:, 2] > 0) & np.isfinite(surface.derived[:, 2])):
            raise ValueError("the curve has seasons, and so takes each value often; set monotone to invert it")
        cells = len(nodes_along(surface, 0, 1)) - 1
        nodes = nodes_along(surface, 0, max(SEARCHED_PER_CELL, FEWEST_NODES // cells))
        for term in surface.terms:  # wander has its own nodes
            if term.inputs[0] > 0 and np.isinf(surface.derived[term.inputs[0] - 1, 2]):
                nodes = np.union1d(nodes, term.edges[0].clip(nodes[0], nodes[-1]))
        if surface.linear and surface.period is None:
            ahead = np.ptp(nodes) * np.linspace(0, 1, FEWEST_NODES // 4)
            nodes = np.unique(np.concatenate([nodes[0] - ahead, nodes, nodes[-1] + ahead]))
        self.surface, self.band, self.nodes = surface, band, nodes

    def _curve(self, x: Array) -> Array:
        return self.surface.values(x[:, None])

    def _ends(self, low: Curve, high: Curve, y: Array) -> tuple[Array, Array]:
        return _first_holding(low, high, self.nodes, y), _first_holding(low, high, self.nodes[::-1], y)

    def __call__(self, y: Array) -> Array:
        """(rows, 3): the estimate; and the first and last input whose band holds y, infinite at the edge."""
        found, known = np.full((len(y), 3), np.nan), np.isfinite(y)
        if not len(y := y[known]):
            return found
        if (twice := _passes(self._curve(self.nodes), y) > 1).any():
            raise ValueError(
                f"the curve takes the value {y[twice][0]:g} at more than one input; "
                "set monotone if it only rises or falls, or fit each side of its turn by itself"
            )
        first, last = self._ends(self._curve, self._curve, y)  # they differ where the curve rests at that value
        low, high = self._ends(lambda x: self.band(x[:, None])[:, 0], lambda x: self.band(x[:, None])[:, 1], y)
        estimate = first / 2 + last / 2
        low, high = np.where(low <= self.nodes[0], -np.inf, low), np.where(high >= self.nodes[-1], np.inf, high)
        found[known] = np.column_stack([estimate, np.fmin(low, estimate), np.fmax(high, estimate)])
        return found
