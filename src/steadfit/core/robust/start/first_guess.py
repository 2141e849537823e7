"""The first guess at the honest rows: the segments that the pilot supports best, less those behind a cliff."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from steadfit.core.arrays import Array, median, ranked
from steadfit.core.model.grid import grid_for
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start import pilot
from steadfit.core.robust.start.cliffs import GAP_STEP, Cliffs
from steadfit.core.robust.start.neighbour_graph import EDGE_STEPS
from steadfit.core.robust.start.segments import Segments, segments_of
from steadfit.core.runtime.jit import loop

MIN_SEGMENT_ROWS = 4  # rows: a smaller segment says nothing by itself
SEGMENT_GAP = 2.2  # in usual steps: a segment that lies so far from its trusted neighbours is left to the proposals
END_TO_END = 70  # pairs of neighbours: segments with more between them lie side by side, or share a long rim
END_NEIGHBOURS = (
    4  # neighbours of a row: only these count where segments meet end to end, since a slope explains farther ones
)
STEP_PER_NOISE = 1.15  # the mean step between two rows, in standard deviations
FLATTEST = 0.002  # of the labels' spread: cliffs are sought as if the noise were at least so large
WHOLE_ROWS = 0.1  # the share of rows that must have all inputs, for the start to be found from them alone
RARE = 0.005  # the share of steps between neighbours by which their tails are measured
OFTEN = 3.0  # a slope is usual for a gap if the curve has it over so many times that gap's share of the rows
STEEPEST = OFTEN * GAP_STEP * np.arange(1, 26)  # those shares
LEAST_STEP = 0.45  # of the median one from row to row, among the fewest rows: more lets wild ones pass for noise
SMALL_SAMPLE = 100  # at which that least step has faded to nothing
MIN_RELATIVE_STEP = (
    0.02  # of the typical step: places with less noise than this are not taken to have less at the start
)


class InitialFit(NamedTuple):
    trusted: Array
    pilot: Array  # a stiff first fit
    scale: Array  # a first guess at each row's noise
    step: Array  # the same, as cliffs are measured against: less smoothed, and wider if steps have long tails
    label_range: float  # how far the honest labels spread
    inputs: Array  # the columns of `Sample.unit_X` in which rows count as neighbours
    curve_range: float  # of the curve itself, without any block that the start has let in
    cliffs: dict[bytes, Cliffs]  # those found so far, by the set of rows
    clear_cliffs: dict[tuple[float, float, bool], tuple[float, Array, Array]]  # the plainest of them, by their place
    slope: Array = np.zeros(1)  # along a single input, what the curve often has over gaps of each width


def _chosen(found: Segments, residual: Array, mass: Array) -> Array:
    """Per segment: whether it is trusted. They are taken in turn, and each is judged by those before it."""
    (V, height, near, graph, segment), solid = (
        found.representatives,
        np.bincount(found.segment, found.follows, found.number) >= MIN_SEGMENT_ROWS,
    )
    distance, chosen = np.abs(residual), np.zeros(found.number, np.bool_)
    near_pilot = distance <= max(ranked(distance, 0.6), EDGE_STEPS * ranked(found.step, 0.3))
    support = np.bincount(found.segment, mass * (near_pilot + 0.01), found.number)
    chosen[best := support.argmax()], solid[best] = True, False
    if not np.count_nonzero(solid):
        return chosen
    row = solid.take(segment).nonzero()[0]
    row = row.take(segment.take(row).argsort(kind="stable"))
    at, k = (segment.take(near.take(row, axis=0)) != segment.take(row)[:, None]).nonzero()
    other = near[row := row.take(at), k]
    rise, steepest = height.take(other) - height.take(row), 2 * (graph.slope.T[row] * (V[other] - V[row])).sum(axis=1)
    unexplained = np.abs(rise - np.minimum(np.maximum(rise, np.minimum(steepest, 0)), np.maximum(steepest, 0)))
    own, beside, steps = segment.take(row), segment.take(other), graph.step.take(other)
    off, off_both = unexplained / steps, unexplained / np.maximum(steps, graph.step.take(row))
    ends, touched = own.searchsorted(np.arange(found.number + 1)), np.zeros(found.number, np.bool_)
    touched[own[beside == best]] = True
    waiting = sorted(solid.nonzero()[0].tolist(), key=lambda s: -support[s])
    while waiting:
        waiting.remove(s := next((s for s in waiting if touched[s]), waiting[0]))
        pairs = slice(ends[s], ends[s + 1])
        met = chosen.take(beside[pairs])
        count, nearest = np.count_nonzero(met), met & (k[pairs] < END_NEIGHBOURS)
        end_to_end = count <= END_TO_END and np.count_nonzero(nearest)
        if not count or ranked(off_both[pairs][nearest] if end_to_end else off[pairs][met], 0.4) < SEGMENT_GAP:
            chosen[s] = touched[beside[pairs]] = True
    return chosen


def _by_segments(sample: Sample, used: Array, floor: float) -> tuple[Array, ...]:
    """The pilot and its inputs; and for the `used` rows: which are trusted, their steps, and which show the noise."""
    unit_X, rows = sample.unit_X, used.nonzero()[0]
    first, inputs = pilot.pilot(
        unit_X, sample.is_nominal, sample.deseasonalised, sample.mass * used, sample.slope_limits, floor
    )
    height = sample.deseasonalised.take(rows)
    residual, fewest = height - first.take(rows), min([ruler.distinct for ruler in sample.rulers.values()])
    few_levels, in_pairs = fewest < pilot.FEW_LEVELS, sample.only_input is not None and 1.5 < len(rows) / fewest < 3
    # The pilot leans towards a block and blurs its cliff, so it is taken off only where neighbours lie far apart.
    # Of a pair of rows it cannot tell which is wild.
    far_apart = unit_X.shape[1] > 3 or np.count_nonzero(sample.is_nominal) or (few_levels and not in_pairs)
    if len(rows) < SMALL_SAMPLE and (sample.only_input is not None or few_levels):
        # The pilot can pass through most of so few rows, and some lie level by chance. Neither shows the noise.
        floor = max(floor, LEAST_STEP * (1 - len(rows) / SMALL_SAMPLE) * median(np.abs(np.diff(height))))
    found = segments_of(unit_X.take(rows, axis=0).take(inputs, axis=1), residual if far_apart else height, floor)
    telling = trusted = _chosen(found, residual, sample.mass.take(rows)).take(found.segment) & found.follows
    solid = found.follows & (np.bincount(found.segment) >= MIN_SEGMENT_ROWS).take(found.segment)
    if np.count_nonzero(solid) > np.count_nonzero(solid & trusted):  # they may be all that their place has to show
        grid = grid_for(sample.rulers, [[*sample.rulers][a] for a in inputs[:3]], len(rows), 2 * MIN_SEGMENT_ROWS)
        cell = grid.cells(sample.X).take(rows)
        telling = trusted | (solid & (np.bincount(cell, trusted) < 0.1 * np.bincount(cell)).take(cell))
    if np.count_nonzero(sample.slope_limits) == unit_X.shape[1]:
        steep = trusted & (np.abs(residual) > 2 * EDGE_STEPS * np.maximum(found.step, median(found.step)))
        trusted, telling = trusted & ~steep, telling & ~steep
    return first + sample.seasonal, inputs, trusted, found.step, telling


def initial_fit(sample: Sample, excluded: Array) -> InitialFit:
    """The rows that are `excluded` are not looked at."""
    used, holed, labels = ~excluded, None, sample.labels
    if len(sample.derived) and np.count_nonzero(used & ~sample.holed) > WHOLE_ROWS * len(excluded):
        used, holed = used & ~sample.holed, used & sample.holed
    y, floor = sample.y[used], max(labels.floor, 0.9 * labels.step)
    trusted, telling, step = (
        np.zeros(len(excluded), np.bool_),
        np.zeros(len(excluded), np.bool_),
        np.zeros(len(excluded)),
    )
    if len(y) < 6:
        first, inputs = np.full(len(excluded), median(y)), np.arange(len(sample.rulers))
        step[used] = max(median(np.abs(y - median(y))), floor)
        trusted[used] = (np.abs(y - median(y)) < 1e3 * step[used]) | (len(y) < 4)
    else:
        first, inputs, trusted[used], step[used], telling[used] = _by_segments(sample, used, floor)
    if holed is not None and holed.any():  # what a missing input would have told is noise: they are no one's neighbours
        off = np.abs(sample.y - first)[holed]
        step[holed] = max(ranked(off, 0.75), floor)
        trusted[holed] = off < 2 * EDGE_STEPS * step[holed]
    trusted = trusted if np.count_nonzero(trusted) else ~excluded
    rows = trusted.nonzero()[0]
    squares = (np.maximum(step, MIN_RELATIVE_STEP * ranked(step.take(rows))) / STEP_PER_NOISE) ** 2
    rough = sample.noise_learner.fit(first, squares, sample.weight * (trusted | telling))[1]
    y.sort()
    reach = max(_spread(np.sort(sample.y.take(rows)), 0.02), _spread(y, 0.25), labels.floor, 1e-3)
    size = max(_spread(np.sort(first), 0.02), 2 * _spread(y, 0.3), labels.floor)
    step = np.maximum(np.where(step, np.minimum(rough, 2 * step), rough), FLATTEST * reach)
    return InitialFit(trusted, first, rough, step, reach, inputs, size, {}, {})


def _spread(ordered: Array, tail: float) -> float:
    return float(ordered[int((1 - tail) * len(ordered))] - ordered[int(tail * len(ordered))])


@loop
def _mark_bare(y: Array, trusted: Array, rows: Array, bare: Array) -> bool:
    """Returns whether there are enough of them."""
    rejected = marked = length = turns = 0
    for at in range(len(rows) + 1):
        if at < len(rows) and not trusted[rows[at]]:
            rejected, length, own = rejected + 1, length + 1, y[rows[at]]
            turns += (y[rows[min(at + 1, len(rows) - 1)]] - own) * (own - y[rows[max(at - 1, 0)]]) < 0
        elif length:
            for back in range(length if length >= MIN_SEGMENT_ROWS - 1 and 2 * turns < length else 0):
                bare[rows[at - 1 - back]], marked = True, marked + 1
            length = turns = 0
    return rejected >= MIN_SEGMENT_ROWS and 3 * marked > rejected  # or else they are chance among scattered rows


def rejected_runs(sample: Sample, trusted: Array, excluded: Array) -> Array:
    """Along one input: the rejected rows that come in runs, and follow each other closely enough to be a curve."""
    bare = np.zeros(len(excluded), np.bool_)
    return (
        bare
        if _mark_bare(sample.deseasonalised, trusted, (~excluded).nonzero()[0], bare)
        else np.zeros(len(excluded), np.bool_)
    )


def updated_by_fit(
    sample: Sample, initial: InitialFit, fitted: Array, scale: Array, trusted: Array, excluded: Array
) -> InitialFit:
    """Corrected by a fit: usual steps understate a noise with long tails, and say nothing of the curve's slopes."""
    if not np.count_nonzero(trusted):
        return initial
    louder = 1.0 if scale is initial.scale else min(max(ranked((scale / initial.scale)[trusted]), 1), 3)
    step, slope = initial.step, initial.slope
    if sample.only_input is not None:
        trusted = trusted & sample.unrepeated
        rows = (trusted | rejected_runs(sample, trusted, excluded | ~sample.unrepeated)).nonzero()[0]
        moving, gaps = sample.gaps
        if len(rows) >= 3 and len(gaps):
            if (rare := max(RARE, 6 / (len(rows) - 1))) < 0.1:
                y = sample.deseasonalised.take(rows)
                tails = ranked(np.abs(y[1:] - y[:-1]) / step.take(rows[1:]), 1 - rare) / (2**0.5 * ndtri(1 - rare / 2))
                step = step * min(max(tails, 1), 4)
            trend = fitted - sample.seasonal
            (slopes := np.abs((trend[1:] - trend[:-1])[moving]) / gaps).sort()
            slope = 1.5 * slopes[::-1].take((STEEPEST * len(slopes) + 2).astype(np.int64), mode="clip")
    return initial._replace(cliffs={}, scale=initial.scale * louder, step=step, slope=slope)
