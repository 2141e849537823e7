"""The comparison's term for cliffs, in shares of the rows.

Costs add in quadrature, as the root of the sum of their squares: a curve that has some jumps may well have more.
"""

from itertools import compress
from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, plain, total
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select import priors
from steadfit.core.robust.select.disputes import Dispute
from steadfit.core.robust.start.breaks import cliffs_of
from steadfit.core.robust.start.cliffs import cliff_around
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.runtime.jit import formula, loop

NO_RISE, SAME_RISE = 0.2, 0.6  # of a cliff's height: rival rows that rise less there avoid it, and more share it
MIN_RIM_ROWS = 5  # a region with fewer rows of its own has no rim to judge


def _costs(sample: Sample, initial: InitialFit, height: Array) -> Array:
    """Of cliffs of those heights, if they are certain."""
    if "lipschitz" in sample.hints.given:
        return np.full(len(height), priors.FORBIDDEN_CLIFF_COST)
    doublings = np.log2(1 + np.abs(height) / min(initial.curve_range, initial.label_range))
    return np.minimum(priors.CLIFF_COST + priors.CLIFF_COST_PER_DOUBLING * doublings, priors.MAX_CLIFF_COST)


@formula
def _median_of_three(y: Array, rows: Array, first: int, end: int) -> float:
    """The median label of `rows[first:end]`, which are at most three. Of two, it is the higher."""
    a, b, c = y[rows[first]], y[rows[min(first + 1, end - 1)]], y[rows[end - 1]]
    return float(max(min(a, b), min(max(a, b), c)) if end - first > 2 else max(a, c))


@loop
def _add_costs(
    cliffs: tuple[Array, ...], rows: tuple[Array, ...], slope_known: bool, lone_factor: float, beliefs: Array
) -> tuple[float, float]:
    """The sums of the squared costs of the disputed cliffs, and of the others.

    Cliff k spans the rows from starts[k] to stops[k]. `rival` lists the rows that the other state trusts, and
    rival_ends[:, k] counts those before each end of the cliff. `beliefs` has a zero for each region.
    With `slope_known`, a rise across a gap has been checked against that slope, and a lone cliff is no cheaper.
    """
    (starts, stops, height, belief, costs), (x, y, region, rival, rival_ends) = cliffs, rows
    for k in range(len(height)):
        beliefs[max(region[starts[k]], region[stops[k] - 1])] += belief[k] ** 2
    inside = outside = 0.0
    for k in range(len(height)):
        own, disputed = max(region[starts[k]], region[stops[k] - 1]), False
        for i in range(starts[k], stops[k]):
            disputed |= region[i] > 0
        lone = beliefs[own] < belief[k] ** 2 + 0.25 and not slope_known
        left, right = rival_ends[0, k], rival_ends[1, k]
        if left > 0 and right < len(rival) and (x[rival[left - 1]] < x[starts[k]] or x[rival[right]] > x[stops[k] - 1]):
            rise = _median_of_three(y, rival, right, min(right + 3, len(rival)))
            rise -= _median_of_three(y, rival, max(left - 3, 0), left)
            if lone and rise / height[k] > SAME_RISE:  # the rival makes the same rise, but hides it in a gap
                disputed = False
            elif belief[k] == 1 and rise / height[k] < NO_RISE:  # the rival avoids it by rejecting a few rows
                disputed = True
        cost = costs[k] * belief[k] ** 2
        factor = lone_factor if lone and own != region[0] and own != region[len(region) - 1] else 1.0
        inside, outside = inside + disputed * (factor * cost) ** 2, outside + (not disputed) * cost**2
    return inside, outside


def _squared_costs(
    sample: Sample, initial: InitialFit, where: Dispute, own: Array, rival: Array
) -> tuple[float, float]:
    """Of the cliffs among the rows `own`: those that the `rival` rows dispute, and the others."""
    x, (before, after, height, belief) = sample.only_input, cliffs_of(sample, initial, own)
    if x is None or not len(height):
        return 0.0, 0.0
    costs, rival = _costs(sample, initial, height), rival.nonzero()[0]
    cliffs = x.searchsorted(before), x.searchsorted(after, "right"), plain(height), plain(belief), costs
    rival_ends = rival.searchsorted([x.searchsorted(before, "right"), x.searchsorted(after)])
    rows = x, sample.adjusted, where.region, rival, rival_ends
    slope_known = "lipschitz" in sample.hints.given
    return _add_costs(cliffs, rows, slope_known, priors.LONE_CLIFF_FACTOR, np.zeros(where.regions + 1))


def line_cliffs(sample: Sample, initial: InitialFit, where: Dispute, old: Array, new: Array) -> float:
    """Along one input: the cost that is saved by trusting the `new` rows in the place of the `old`.

    Outside the dispute both are charged for the old rows' cliffs, so that chance differences there decide nothing.
    """
    with_old, elsewhere = _squared_costs(sample, initial, where, old, new)
    with_new, _ = _squared_costs(sample, initial, where, new, old)
    return sqrt(elsewhere + with_old) - sqrt(elsewhere + with_new)


def rim_cliffs(sample: Sample, initial: InitialFit, where: Dispute, own: Array, rival: Array, fitted: Array) -> float:
    """With several inputs: the cost of the cliffs around the rows that `own` trusts and `rival` does not.

    Heights are measured from `fitted`, a curve that does not pass through those rows.
    """
    ordered = [sample.rulers[j].counts is None for j in where.grid.inputs]  # a category's levels have no neighbours
    axes = list(compress(sample.unit_columns(where.grid), ordered))
    axes = [a for a in axes if not sample.is_nominal[a]] or axes * (len(axes) > 1)
    if not axes:
        return 0.0
    unit_X, residual, shared = sample.unit_X[:, axes], sample.y - fitted, np.flatnonzero(own & rival)
    height, belief = np.zeros((2, where.regions + 1))
    for k in np.flatnonzero(np.bincount(where.region[own & ~rival], minlength=2)[1:] >= MIN_RIM_ROWS) + 1:
        inner = np.flatnonzero(own & ~rival & (where.region == k))
        height[k], belief[k] = cliff_around(unit_X, residual, inner, shared, sample.labels.floor)
        cost = priors.RIM_FACTOR * _costs(sample, initial, height[k : k + 1])[0]
        belief[k] *= min(1.0, priors.MAX_RIM_COST_PER_ROW * (sample.mass @ (where.region == k)) / cost)
    return priors.RIM_FACTOR * sqrt(total((_costs(sample, initial, height) * belief**2) ** 2))
