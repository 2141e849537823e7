"""What the score charges for cliffs, in shares of the rows."""

from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, plain, total
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.disputes import Dispute
from steadfit.core.robust.start.breaks import cliffs_of
from steadfit.core.robust.start.cliffs import cliff_around
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.runtime.jit import formula, loop

CLIFF = (0.08, 0.08, 0.21)  # a cliff's cost, what doubling its height adds, and the most: more rejects longer stretches
ONE_SIDED = 0.5  # of that, for a stretch that joins the curve smoothly at its other end
SAME_RISE = (
    0.2,
    0.6,
)  # of a cliff's height: other rows that rise less there do not have it, and those that rise more do
RIM = 1.3  # a cliff with several inputs costs as much as so many along one
SMALL_RIM = 3.0  # times the rows of its place: the most that a rim costs, so that a few rows decide nothing large


def _costs(sample: Sample, initial: InitialFit, height: Array) -> Array:
    """Of cliffs that are believed. They add in quadrature: a curve that has some may well have more."""
    each = np.minimum(
        CLIFF[0] + CLIFF[1] * np.log2(1 + np.abs(height) / min(initial.curve_range, initial.label_range)), CLIFF[2]
    )
    return np.ones(len(height)) if "lipschitz" in sample.hints.given else each


@formula
def _middle(y: Array, rows: Array, first: int, end: int) -> float:
    """`ranked` of the labels of up to three rows."""
    a, b, c = y[rows[first]], y[rows[min(first + 1, end - 1)]], y[rows[end - 1]]
    return float(max(min(a, b), min(max(a, b), c)) if end - first > 2 else max(a, c))


@loop
def _disputed_costs(
    cliffs: tuple[Array, ...], rows: tuple[Array, ...], lone_share: float, sums: Array
) -> tuple[float, float]:
    """The squared cost of the cliffs in the dispute, and that of the rest.

    `other` lists the rows that the other explanation trusts, and `others_before` counts those before each end.
    """
    (starts, stops, height, belief, costs), (x, y, place, other, others_before) = cliffs, rows
    for k in range(len(height)):
        sums[max(place[starts[k]], place[stops[k] - 1])] += belief[k] ** 2
    inside = outside = 0.0
    for k in range(len(height)):
        own, disputed, left, right = (
            max(place[starts[k]], place[stops[k] - 1]),
            False,
            others_before[0, k],
            others_before[1, k],
        )
        for i in range(starts[k], stops[k]):
            disputed |= place[i] > 0
        lone = sums[own] < belief[k] ** 2 + 0.25
        if left > 0 and right < len(other) and (x[other[left - 1]] < x[starts[k]] or x[other[right]] > x[stops[k] - 1]):
            rise = _middle(y, other, right, min(right + 3, len(other))) - _middle(y, other, max(left - 3, 0), left)
            if lone and rise / height[k] > SAME_RISE[1]:  # the other must make the same rise, though in a gap
                disputed = False
            elif belief[k] == 1 and rise / height[k] < SAME_RISE[0]:  # a few rows make it, too few to dispute a place
                disputed = True
        cost = costs[k] * belief[k] ** 2
        share = lone_share if lone and own != place[0] and own != place[len(place) - 1] else 1.0
        inside, outside = inside + disputed * (share * cost) ** 2, outside + (not disputed) * cost**2
    return inside, outside


def line_cliffs(sample: Sample, initial: InitialFit, where: Dispute, old: Array, new: Array) -> float:
    """What the new rows save. Away from the dispute the old cliffs stand for both, so that chance there has no say."""
    x, share, squares = sample.only_input, 1.0 if "lipschitz" in sample.hints.given else ONE_SIDED, []
    assert x is not None
    for own, other in ((old, new), (new, old)):
        before, after, height, belief = cliffs_of(sample, initial, own)
        if not len(height):
            squares.append((0.0, 0.0))
            continue
        cliffs = (
            x.searchsorted(before),
            x.searchsorted(after, "right"),
            plain(height),
            plain(belief),
            _costs(sample, initial, height),
        )
        ends = (other := other.nonzero()[0]).searchsorted([x.searchsorted(before, "right"), x.searchsorted(after)])
        squares.append(
            _disputed_costs(
                cliffs, (x, sample.deseasonalised, where.place, other, ends), share, np.zeros(where.places + 1)
            )
        )
    (with_old, elsewhere), (with_new, _) = squares
    return sqrt(elsewhere + with_old) - sqrt(elsewhere + with_new)


def rim_cliffs(sample: Sample, initial: InitialFit, where: Dispute, own: Array, other: Array, fitted: Array) -> float:
    """The cost of the cliffs around the rows of `own` that `other` lacks, as seen from the curve `fitted`."""
    axes = [[*sample.rulers].index(j) for j in where.grid.inputs]
    axes = [a for a in axes if not sample.is_nominal[a]] or axes * (len(axes) > 1)
    if not axes:
        return 0.0
    unit_X, height, shared = sample.unit_X[:, axes], sample.y - fitted, np.flatnonzero(own & other)
    found = np.zeros((where.places + 1, 2))
    for place in np.flatnonzero(np.bincount(where.place[own & ~other], minlength=2)[1:] >= 5) + 1:
        inner = np.flatnonzero(own & ~other & (where.place == place))
        found[place] = cliff_around(unit_X, height, inner, shared, sample.labels.floor)
        cost = RIM * _costs(sample, initial, found[place, :1])[0]
        found[place, 1] *= min(1.0, SMALL_RIM * (sample.mass @ (where.place == place)) / cost)
    return RIM * sqrt(total((_costs(sample, initial, found[:, 0]) * found[:, 1] ** 2) ** 2))
