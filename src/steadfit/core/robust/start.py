"""The first guess at the honest rows: the segments that the pilot supports best, less those behind a cliff."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from steadfit.core.arrays import Array, median, ranked
from steadfit.core.robust import pilot
from steadfit.core.robust.cliffs import GAP_STEP, Cliffs
from steadfit.core.robust.regions import grid_for
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.segments import USUAL, Segments, boundaries, segments_of

SOLID = 4  # rows: a smaller segment says nothing by itself
APART = 2.2  # in usual steps: a segment that lies so far from its trusted neighbours is left to the proposals
END_TO_END = 70  # pairs of neighbours: segments with more between them lie side by side, or share a long rim
NEAREST = 4  # neighbours of a row: only these count where segments meet end to end, since a slope explains farther ones
STEP_PER_NOISE = 1.15  # the mean step between two rows, in standard deviations
FLATTEST = 0.002  # of the labels' spread: cliffs are sought as if the noise were at least so large
WHOLE_ROWS = 0.1  # the share of rows that must have all inputs, for the start to be found from them alone
RARE = 0.005  # the share of steps between neighbours by which their tails are measured
OFTEN = 3.0  # a slope is usual for a gap if the curve has it over so many times that gap's share of the rows
FAINTEST = 0.02  # of the typical step: places with less noise than this are not taken to have less at the start


class Start(NamedTuple):
    trusted: Array
    pilot: Array  # a stiff first fit
    rough: Array  # a first guess at each row's noise
    step: Array  # the same, as cliffs are measured against: less smoothed, and wider if steps have long tails
    reach: float  # how far the honest labels spread
    inputs: Array  # the columns of `Sample.unit` in which rows count as neighbours
    size: float  # of the curve itself, without any block that the start has let in
    cliffs: dict[bytes, Cliffs]  # those found so far, by the set of rows
    plain: dict[tuple[float, float, bool], tuple[float, Array, Array]]  # the plainest of them, by their place
    slope: Array = np.zeros(1)  # along a single input, what the curve often has over gaps of each width


def _chosen(found: Segments, residual: Array, mass: Array) -> Array:
    """Per segment: whether it is trusted. They are taken in turn, and each is judged by those before it."""
    links, rows = found.links, np.bincount(found.segment[found.follows], minlength=found.number)
    near_pilot = np.abs(residual) <= np.maximum(ranked(np.abs(residual), 0.6), USUAL * ranked(found.step, 0.3))
    support = np.bincount(found.segment, mass * (near_pilot + 0.01), found.number)
    row, k = boundaries(links.near, links.segment)
    other = links.near[row, k]
    rise, steepest = links.height[other] - links.height[row], 2 * links.along[row, k]
    unexplained = np.abs(rise - np.clip(rise, np.minimum(steepest, 0), np.maximum(steepest, 0)))
    own, beside = links.segment[row], links.segment[other]
    order = np.argsort(own, kind="stable")
    ends = np.searchsorted(own[order], np.arange(found.number + 1))
    chosen = np.zeros(found.number, np.bool_)
    chosen[support.argmax()] = True
    solid = np.flatnonzero(rows >= SOLID)
    waiting = solid[np.argsort(-support[solid], kind="stable")].tolist()
    touched = np.zeros(found.number, np.bool_)
    while waiting:
        s = next((s for s in waiting if touched[s] or chosen[s]), waiting[0])
        waiting.remove(s)
        pairs = order[ends[s] : ends[s + 1]]
        met = pairs[chosen[beside[pairs]]]
        steps = links.step[other[met]]
        if len(met) <= END_TO_END and (k[met] < NEAREST).any():
            met = met[k[met] < NEAREST]
            steps = np.maximum(links.step[other[met]], links.step[row[met]])
        chosen[s] |= not len(met) or ranked(unexplained[met] / steps, 0.4) < APART
        touched[beside[pairs]] |= chosen[s]
    return chosen


def _by_segments(sample: Sample, rows: Array, floor: float) -> tuple[Array, ...]:
    """The pilot and its inputs; and for those rows: which are trusted, their steps, and which show the noise."""
    U, seen = sample.unit, np.zeros(len(sample.y))
    seen[rows] = sample.mass[rows]
    first, inputs = pilot.pilot(U, sample.factors, sample.plain, seen, sample.slope_limits, floor)
    residual = (sample.plain - first)[rows]
    # The pilot leans towards a block and blurs its cliff, so it is taken off only where neighbours lie far apart.
    far_apart = (
        U.shape[1] > 3 or sample.factors.any() or min(r.distinct for r in sample.rulers.values()) < pilot.FEW_LEVELS
    )
    found = segments_of(U[np.ix_(rows, inputs)], residual if far_apart else sample.plain[rows], floor)
    trusted = _chosen(found, residual, sample.mass[rows])[found.segment] & found.follows
    solid = found.follows & (np.bincount(found.segment)[found.segment] >= SOLID)
    cell = grid_for(sample.rulers, [list(sample.rulers)[a] for a in inputs[:3]], len(rows), 2 * SOLID).cells(
        sample.X[rows]
    )
    alone = solid & (np.bincount(cell, trusted) < 0.1 * np.bincount(cell))[cell]  # all that their place has to show
    if sample.slope_limits.all():
        trusted &= np.abs(residual) <= 2 * USUAL * np.maximum(found.step, median(found.step))
    return first + sample.seasonal, inputs, trusted, found.step, trusted | alone


def start(sample: Sample, aside: Array) -> Start:
    """The rows that are `aside` are not looked at."""
    holed = sample.holed & ~aside & (np.count_nonzero(~sample.holed & ~aside) > WHOLE_ROWS * len(aside))
    rows, labels = np.flatnonzero(~aside & ~holed), sample.labels
    y, floor = sample.y[rows], max(labels.floor, 0.9 * labels.step)
    trusted, telling, step = np.zeros(len(aside), np.bool_), np.zeros(len(aside), np.bool_), np.zeros(len(aside))
    if len(rows) < 6:
        first, inputs = np.full(len(aside), median(y)), np.arange(len(sample.rulers))
        step[rows] = max(median(np.abs(y - median(y))), floor)
        trusted[rows] = (np.abs(y - median(y)) < 1e3 * step[rows]) | (len(y) < 4)
    else:
        first, inputs, trusted[rows], step[rows], telling[rows] = _by_segments(sample, rows, floor)
    if holed.any():  # what a missing input would have told is noise, so these rows are no one's neighbours
        off = np.abs(sample.y - first)[holed]
        step[holed] = max(ranked(off, 0.75), floor)
        trusted[holed] = off < 2 * USUAL * step[holed]
    trusted = trusted if trusted.any() else ~aside
    squares = np.maximum(step, FAINTEST * ranked(step[trusted])) ** 2 / STEP_PER_NOISE**2
    rough = sample.noise_learner.fit(first, squares, sample.weight * (trusted | telling))[1]
    reach = max(_spread(sample.y[trusted], 0.02), _spread(y, 0.25), labels.floor, 1e-3)
    size = max(_spread(first, 0.02), 2 * _spread(y, 0.3), labels.floor)
    step = np.maximum(np.where(step, np.minimum(rough, 2 * step), rough), FLATTEST * reach)
    return Start(trusted, first, rough, step, reach, inputs, size, {}, {})


def _spread(values: Array, tail: float) -> float:
    return ranked(values, 1 - tail) - ranked(values, tail)


def bare_rows(sample: Sample, trusted: Array, aside: Array) -> Array:
    """Along one input: the rejected rows that come in runs, and follow each other closely enough to be a curve."""
    rows, bare = np.flatnonzero(~aside), np.zeros(len(aside), np.bool_)
    off, y = ~trusted[rows], sample.plain[rows]
    if off.sum() >= SOLID:
        run = np.cumsum(~off)
        turns = np.bincount(run[1:-1], off[1:-1] & ((y[2:] - y[1:-1]) * (y[1:-1] - y[:-2]) < 0), run[-1] + 1)
        lengths = np.bincount(run, off)
        bare[rows] = off & ((lengths >= SOLID - 1) & (turns < 0.5 * lengths))[run]
    return bare & (3 * bare.sum() > off.sum())  # or else they are chance among scattered rows


def informed(sample: Sample, first: Start, fitted: Array, scale: Array, trusted: Array, aside: Array) -> Start:
    """Corrected by a fit: usual steps understate a noise with long tails, and say nothing of the curve's slopes."""
    if not trusted.any():
        return first
    first = first._replace(cliffs={}, rough=first.rough * np.clip(ranked((scale / first.rough)[trusted]), 1, 3))
    trusted = trusted & (sample.repeat < 0)
    if sample.line is not None:
        trusted |= bare_rows(sample, trusted, aside | (sample.repeat >= 0))
    if sample.line is None or trusted.sum() < 3 or not (on := np.diff(sample.line) > 0).any():
        return first
    steps = np.abs(np.diff(sample.plain[trusted])) / first.step[trusted][1:]
    rare = max(RARE * len(steps), 6) / len(steps)
    tails = ranked(steps, 1 - rare) / (np.sqrt(2) * ndtri(1 - rare / 2)) if rare < 0.1 else 1.0
    slopes = np.sort(np.abs(np.diff(fitted - sample.seasonal)[on]) / np.diff(sample.line)[on])[::-1]
    slope = slopes[np.minimum(OFTEN * GAP_STEP * np.arange(1, 26) * len(slopes) + 2, len(slopes) - 1).astype(np.int64)]
    return first._replace(step=first.step * np.clip(tails, 1, 4), slope=1.5 * slope)
