"""The first guess at the honest rows: the segments that the pilot supports best, less those behind a cliff.

A step is the difference between the labels of two neighbouring rows. Steps show the noise before there is any fit.
"""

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

MIN_SEGMENT_ROWS = 4  # a smaller segment may be chance, and is not trusted by itself
SEGMENT_GAP = 2.2  # in mean steps: a segment that lies so far from its trusted neighbours is left to the proposals
END_TO_END = 70  # pairs of neighbours: two segments with more between them lie side by side, or share a long rim
END_NEIGHBOURS = 4  # where segments meet end to end, only so many neighbours count: a slope can explain farther ones
STEP_PER_NOISE = 1.15  # the mean step between two rows, in standard deviations of the noise
MIN_CLIFF_NOISE = 0.002  # of the labels' range: cliffs are sought as if the noise were at least this, for exact data
MIN_COMPLETE_SHARE = 0.1  # if so many rows have no hole and no small level, the segments are found among those alone
TAIL_SHARE = 0.005  # the tails of the steps are measured at the quantile that this share of them exceeds
# Across a gap, the curve may be as steep as it is over three times the gap's share of the rows. These are those shares.
STEEPEST_SHARES = 3.0 * GAP_STEP * np.arange(1, 26)
SMALL_SAMPLE = 100  # with fewer rows, the noise is taken to be at least a share of the median step, which grows to
LEAST_STEP = 0.45  # this with no rows: more lets wild rows pass for noise, and less rejects honest ones
MIN_RELATIVE_STEP = 0.02  # of the median step: no region starts with less noise than this


class InitialFit(NamedTuple):
    """What is known before the first refinement. Proposals and the comparison use it as a fixed reference."""

    trusted: Array
    pilot: Array  # a stiff robust fit, at each row
    scale: Array  # of each row's noise, from the steps between neighbours
    step: Array  # the scale that cliffs are measured against: less smoothed, and wider if the steps have long tails
    label_range: float  # of the honest labels, without their outer 2%
    inputs: Array  # the columns of `Sample.unit_X` in which neighbours are sought
    curve_range: float  # of the pilot, and so without any block that `trusted` has let in
    cliffs: dict[bytes, Cliffs]  # a cache for `breaks.cliffs_of`, by the set of rows
    clear_cliffs: dict[tuple[float, float, bool], tuple[float, Array, Array]]  # the certain ones that it has met
    slope: Array = np.zeros(1)  # along one input: the steepest slope that is plausible across a gap of each width


def _chosen(found: Segments, residual: Array, mass: Array) -> Array:
    """Per segment: whether it is trusted.

    The one that lies most along the pilot is. The others follow, neighbours first, and each is trusted unless a cliff
    parts it from those trusted before it.
    """
    unit_X, height, near, graph, segment = found.representatives
    large = np.bincount(found.segment, found.follows, found.number) >= MIN_SEGMENT_ROWS
    distance, chosen = np.abs(residual), np.zeros(found.number, np.bool_)
    near_pilot = distance <= max(ranked(distance, 0.6), EDGE_STEPS * ranked(found.step, 0.3))
    support = np.bincount(found.segment, mass * (near_pilot + 0.01), found.number)
    chosen[best := support.argmax()], large[best] = True, False
    if not np.count_nonzero(large):
        return chosen
    # All pairs of neighbours in different segments, and the part of each one's step that the slope does not explain.
    row = large.take(segment).nonzero()[0]
    row = row.take(segment.take(row).argsort(kind="stable"))
    at, k = (segment.take(near.take(row, axis=0)) != segment.take(row)[:, None]).nonzero()
    other = near[row := row.take(at), k]
    rise = height.take(other) - height.take(row)
    steepest = 2 * (graph.slope.T[row] * (unit_X[other] - unit_X[row])).sum(axis=1)
    unexplained = np.abs(rise - np.minimum(np.maximum(rise, np.minimum(steepest, 0)), np.maximum(steepest, 0)))
    own, beside, steps = segment.take(row), segment.take(other), graph.step.take(other)
    off, off_both = unexplained / steps, unexplained / np.maximum(steps, graph.step.take(row))
    ends, touched = own.searchsorted(np.arange(found.number + 1)), np.zeros(found.number, np.bool_)
    touched[own[beside == best]] = True
    waiting = sorted(large.nonzero()[0].tolist(), key=lambda s: -support[s])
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
    y, height = sample.adjusted, sample.adjusted.take(rows)
    fitted, inputs = pilot.pilot(unit_X, sample.is_nominal, y, sample.mass * used, sample.slope_limits, floor)
    residual, fewest = height - fitted.take(rows), min([ruler.distinct for ruler in sample.rulers.values()])
    few_levels, in_pairs = fewest < pilot.FEW_LEVELS, sample.only_input is not None and 1.5 < len(rows) / fewest < 3
    # The pilot leans towards a block and blurs its cliff, so it is subtracted only where neighbours lie far apart.
    # Nor is it where each input value has two rows, since it cannot tell which of the two is wild.
    far_apart = unit_X.shape[1] > 3 or np.count_nonzero(sample.is_nominal) or (few_levels and not in_pairs)
    if len(rows) < SMALL_SAMPLE and (sample.only_input is not None or few_levels):
        # The pilot can pass through most of so few rows, and some lie level by chance. Neither shows the noise.
        floor = max(floor, LEAST_STEP * (1 - len(rows) / SMALL_SAMPLE) * median(np.abs(np.diff(height))))
    found = segments_of(unit_X.take(rows, axis=0).take(inputs, axis=1), residual if far_apart else height, floor)
    shows_noise = trusted = _chosen(found, residual, sample.mass.take(rows)).take(found.segment) & found.follows
    large = found.follows & (np.bincount(found.segment) >= MIN_SEGMENT_ROWS).take(found.segment)
    if np.count_nonzero(large) > np.count_nonzero(large & trusted):  # some regions may have no other rows
        grid = grid_for(sample.rulers, [[*sample.rulers][a] for a in inputs[:3]], len(rows), 2 * MIN_SEGMENT_ROWS)
        cell = grid.cells(sample.X).take(rows)
        shows_noise = trusted | (large & (np.bincount(cell, trusted) < 0.1 * np.bincount(cell)).take(cell))
    if np.count_nonzero(sample.slope_limits) == unit_X.shape[1]:
        steep = trusted & (np.abs(residual) > 2 * EDGE_STEPS * np.maximum(found.step, median(found.step)))
        trusted, shows_noise = trusted & ~steep, shows_noise & ~steep
    return fitted + sample.offset, inputs, trusted, found.step, shows_noise


def _small_levels(sample: Sample, used: Array) -> Array | None:
    """For each `used` row whose level is too small for the pilot, a number for that level; for other rows -1.

    None if there are no such rows, or too few others.
    """
    small, first = np.full(len(used), -1), 0
    for j, ruler in sample.rulers.items():
        if ruler.counts is not None:
            code = sample.X[:, j].astype(np.int64)
            small = np.where(used & (ruler.counts[code] <= pilot.SMALL_LEVEL), first + code, small)
            first += len(ruler.counts)
    others = np.count_nonzero(used & (small < 0))
    return small if first and MIN_COMPLETE_SHARE * len(used) < others < np.count_nonzero(used) else None


def _agreeing(level: Array, residual: Array, within: float) -> Array:
    """Marks the rows that lie `within` that distance of their level's median row. Of two, the one nearer 0 counts."""
    counts, ordered = np.bincount(level), residual[np.lexsort([residual, level])]
    ends, counts = counts.cumsum()[level], counts[level]
    low, high = ordered[ends - counts // 2 - 1], ordered[ends - (counts + 1) // 2]
    middle = np.where(np.abs(low) < np.abs(high), low, high)
    plausible = np.abs(middle) < within + EDGE_STEPS * ranked(np.abs(middle), 0.75)
    return np.asarray(plausible & (np.abs(residual - middle) < within))


def initial_fit(sample: Sample, excluded: Array) -> InitialFit:
    """The rows that are `excluded` are not looked at."""
    used, holed, labels = ~excluded, None, sample.labels
    if len(sample.derived) and np.count_nonzero(used & ~sample.holed) > MIN_COMPLETE_SHARE * len(excluded):
        used, holed = used & ~sample.holed, used & sample.holed
    small = _small_levels(sample, used)
    used = used if small is None else used & (small < 0)
    y, floor = sample.y[used], max(labels.floor, 0.9 * labels.step)
    (trusted, shows_noise), step = np.zeros((2, len(excluded)), np.bool_), np.zeros(len(excluded))
    if len(y) < 6:
        fitted, inputs = np.full(len(excluded), median(y)), np.arange(len(sample.rulers))
        step[used] = max(median(np.abs(y - median(y))), floor)
        trusted[used] = (np.abs(y - median(y)) < 1e3 * step[used]) | (len(y) < 4)
    else:
        fitted, inputs, trusted[used], step[used], shows_noise[used] = _by_segments(sample, used, floor)
    if small is not None:
        step[small >= 0] = usual = median(step[used])
        trusted[small >= 0] = _agreeing(small[small >= 0], (sample.y - fitted)[small >= 0], 2 * EDGE_STEPS * usual)
    if holed is not None and holed.any():  # rows that lack an input have no neighbours, so the pilot judges them
        off = np.abs(sample.y - fitted)[holed]
        step[holed] = max(ranked(off, 0.75), floor)
        trusted[holed] = off < 2 * EDGE_STEPS * step[holed]
    trusted = trusted if np.count_nonzero(trusted) else ~excluded
    rows = trusted.nonzero()[0]
    squares = (np.maximum(step, MIN_RELATIVE_STEP * ranked(step.take(rows))) / STEP_PER_NOISE) ** 2
    scale = sample.noise_learner.fit(fitted, squares, sample.weight * (trusted | shows_noise))[1]
    y.sort()
    label_range = max(_trimmed_range(np.sort(sample.y.take(rows)), 0.02), _trimmed_range(y, 0.25), labels.floor, 1e-3)
    curve_range = max(_trimmed_range(np.sort(fitted), 0.02), 2 * _trimmed_range(y, 0.3), labels.floor)
    step = np.maximum(np.where(step, np.minimum(scale, 2 * step), scale), MIN_CLIFF_NOISE * label_range)
    return InitialFit(trusted, fitted, scale, step, label_range, inputs, curve_range, {}, {})


def _trimmed_range(ordered: Array, tail: float) -> float:
    return float(ordered[int((1 - tail) * len(ordered))] - ordered[int(tail * len(ordered))])


@loop
def _mark_runs(y: Array, trusted: Array, rows: Array, in_run: Array) -> bool:
    """Marks runs of rejected rows in which fewer than half are turns. Returns whether enough rows are marked."""
    rejected = marked = length = turns = 0
    for at in range(len(rows) + 1):
        if at < len(rows) and not trusted[rows[at]]:
            rejected, length, own = rejected + 1, length + 1, y[rows[at]]
            turns += (y[rows[min(at + 1, len(rows) - 1)]] - own) * (own - y[rows[max(at - 1, 0)]]) < 0
        elif length:
            for back in range(length if length >= MIN_SEGMENT_ROWS - 1 and 2 * turns < length else 0):
                in_run[rows[at - 1 - back]], marked = True, marked + 1
            length = turns = 0
    return rejected >= MIN_SEGMENT_ROWS and 3 * marked > rejected  # or else they are chance among scattered rows


def rejected_runs(sample: Sample, trusted: Array, excluded: Array) -> Array:
    """Along one input: the rejected rows that come in runs, and follow each other closely enough to be a curve."""
    in_run = np.zeros(len(excluded), np.bool_)
    enough = _mark_runs(sample.adjusted, trusted, (~excluded).nonzero()[0], in_run)
    return in_run & enough


def updated_by_fit(
    sample: Sample, initial: InitialFit, fitted: Array, scale: Array, trusted: Array, excluded: Array
) -> InitialFit:
    """`initial`, corrected by a fit. Steps understate a noise with long tails, and do not show the curve's slopes."""
    if not np.count_nonzero(trusted):
        return initial
    widening = 1.0 if scale is initial.scale else min(max(ranked((scale / initial.scale)[trusted]), 1), 3)
    step, slope = initial.step, initial.slope
    if sample.only_input is not None:
        trusted = trusted & sample.unrepeated
        rows = (trusted | rejected_runs(sample, trusted, excluded | ~sample.unrepeated)).nonzero()[0]
        moving, gaps = sample.gaps
        if len(rows) >= 3 and len(gaps):
            if (rare := max(TAIL_SHARE, 6 / (len(rows) - 1))) < 0.1:
                y = sample.adjusted.take(rows)
                tails = ranked(np.abs(y[1:] - y[:-1]) / step.take(rows[1:]), 1 - rare) / (2**0.5 * ndtri(1 - rare / 2))
                step = step * min(max(tails, 1), 4)
            trend = fitted - sample.offset
            (slopes := np.abs((trend[1:] - trend[:-1])[moving]) / gaps).sort()
            slope = 1.5 * slopes[::-1].take((STEEPEST_SHARES * len(slopes) + 2).astype(np.int64), mode="clip")
    return initial._replace(cliffs={}, scale=initial.scale * widening, step=step, slope=slope)
