"""Cliffs: where neighbouring trusted rows differ by far more than their noise and their slope explain.

Along one input this is a two-sided test for a change point: a line is fitted on each side, and the gap between the
lines is set against its standard error. The rows at one value of the input are first merged into a site.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from steadfit.core.arrays import Array, median
from steadfit.core.runtime.jit import formula, loop, uint

WINDOWS = (4, 12, 32, 1)  # sites on each side of a cliff: few see a short block, and many a low one
TIED = 3  # a site with so many rows can be a window by itself
STRAY = 5.0  # in noise scales: a row so far from most of its neighbours is left out of the test
ON_THE_FACE = (0, 2, 5)  # how many sites may lie partway up a cliff without hiding it
MIN_CLIFF_HEIGHT = 3.0  # in noise scales: a lower step is no cliff
CLIFF_SCORES = (4.8, 7.0)  # in standard errors: the belief in a cliff rises from 0 to 1 between these
CLIFF_SLOPE_FACTOR = 2.5  # between two sites, a smooth curve may be so many times steeper than beside them
ONWARD_SITES, ONWARD_RISE = 3, 2.0  # a rise goes on past a step if so many sites each add so many noise scales
ONSET_SLOPE_FACTOR = 4.0  # the first step of such a rise may be so many times steeper than the next ones
RAMP_STEP = 0.7  # of a rise over a few rows in order: if no step takes more, it is a ramp
TURN = 3.0  # in noise scales: a smaller step back, among rows partway up a cliff, is noise on a ramp
GAP_STEP = 0.002  # of the input's range: `gap_slopes` has one entry for each such step in the width of a gap
RIM_RATIOS = (2.0, 3.5)  # as CLIFF_SCORES, for the ratio of the step across a rim to the steps beside it
TOGETHER = 0.7  # of a set's rows must have their nearest neighbour in the set: a scattered set has no rim
RIM_ROWS = 400  # the most from which a rim is judged: time against precision
# A site: its input on [0, 1], mean label, number of rows, their sum of squares, the noise scale, and the raw input.
SITE_X, MEAN_Y, SITE_ROWS, WITHIN, SITE_SCALE, RAW_X = range(6)
# A line: its value, that value's variance per unit of noise, its slope, its residual sum of squares with that sum's
# degrees of freedom, and its sites' mean noise scale.
VALUE, VARIANCE, LINE_SLOPE, RSS, RSS_DOF, LINE_SCALE = range(6)


class Cliffs(NamedTuple):
    """Along one input."""

    before: Array  # the input's last value before each cliff
    after: Array  # and its first after
    height: Array
    belief: Array  # from 0 to 1


NO_CLIFFS = Cliffs(*np.empty((4, 0)))


@formula
def _line(sites: Array, first: int, last: int, at: float, out: Array) -> None:
    """Fits a least-squares line through the sites from `first` to `last`, and takes its value `at` that input."""
    rows = run = rise = scale = within = 0.0
    for k in range(first, last + 1):
        x, y, count = sites[k, SITE_X] - at, sites[k, MEAN_Y], sites[k, SITE_ROWS]
        rows, run, rise, scale = rows + count, run + count * x, rise + count * y, scale + sites[k, SITE_SCALE]
        within += sites[k, WITHIN]
    run, rise, xx, xy, yy = run / rows, rise / rows, 0.0, 0.0, 0.0
    for k in range(first, last + 1):
        x, y, count = sites[k, SITE_X] - at - run, sites[k, MEAN_Y] - rise, sites[k, SITE_ROWS]
        xx, xy, yy = xx + count * x * x, xy + count * x * y, yy + count * y * y
    per_xx = 1 / xx if last - first > 1 and xx > 0 else 0.0
    slope = xy * per_xx
    out[VALUE], out[VARIANCE], out[LINE_SLOPE] = rise - slope * run, 1 / rows + run * run * per_xx, slope
    out[RSS], out[RSS_DOF] = max(yy - slope * xy, 0.0) + within, rows - 1 - (per_xx > 0)
    out[LINE_SCALE] = scale / (last - first + 1)


@loop
def _strays(x: Array, y: Array, scale: Array, stray: Array) -> None:
    first = end = 0
    for i in range(len(x)):
        if i == end:
            first = i
            while end < len(x) and x[uint(end)] == x[i]:
                end += 1
        if end - first >= TIED:  # tied rows are in the order of their labels
            stray[i] = abs(y[i] - y[(first + end) // 2]) > STRAY * scale[i]
        elif 2 <= i < len(x) - 2:
            higher = lower = 0
            for j in range(5):
                rise = y[uint(i + j - 2)] - y[i]
                higher, lower = higher + (rise > STRAY * scale[i]), lower + (rise < -STRAY * scale[i])
            stray[i] = max(higher, lower) > 2


def strays_along(x: Array, y: Array, scale: Array) -> Array:
    """Marks the rows that lie far above, or far below, most of those next to them."""
    stray = np.zeros(len(x), np.bool_)
    _strays(x, y, scale, stray)
    return stray


@loop
def _sites(x: Array, y: Array, scale: Array, stray: Array, sites: Array) -> int:
    """Fills a row of `sites` for each distinct input, and returns their number."""
    count = 0
    for i in range(len(x)):
        if stray[i]:
            continue
        if count and x[i] == sites[count - 1, RAW_X]:
            k, step = count - 1, y[i] - sites[count - 1, MEAN_Y]
            sites[k, SITE_ROWS], sites[k, SITE_SCALE] = sites[k, SITE_ROWS] + 1, scale[i]
            sites[k, MEAN_Y] += step / sites[k, SITE_ROWS]
            sites[k, WITHIN] += step * (y[i] - sites[k, MEAN_Y])
        else:
            at, count = uint(count), count + 1
            sites[at, RAW_X], sites[at, MEAN_Y], sites[at, SITE_SCALE] = x[i], y[i], scale[i]
            sites[at, SITE_ROWS], sites[at, WITHIN] = 1.0, 0.0
    for k in range(count):
        sites[k, SITE_X] = (sites[k, RAW_X] - sites[0, RAW_X]) / (sites[count - 1, RAW_X] - sites[0, RAW_X] + 1e-300)
    return count


@formula
def _onward_slope(sites: Array, k: int, way: int, step: float, noise: float) -> float:
    """The slope from site k on, away from a `step`, if the next sites clearly carry on that step's rise; or else 0.

    A pulse starts with its steepest step and goes on rising, whereas a block of bad rows is level behind its cliff.
    """
    if not 0 <= k + way * ONWARD_SITES < len(sites):
        return 0.0
    steepest = 0.0
    for ahead in range(1, ONWARD_SITES + 1):
        at = k + way * ahead
        rise = way * np.sign(step) * (sites[at, MEAN_Y] - sites[k, MEAN_Y])
        if rise < (ahead - 1) * ONWARD_RISE * noise:
            return 0.0
        steepest = max(steepest, rise / abs(sites[at, SITE_X] - sites[k, SITE_X]) * (ahead > 1))
    return steepest


@formula
def _is_onset(sites: Array, k: int, m: int, line: Array) -> bool:
    """Whether the step from site k to site m is the first of a steep rise, or the last. `line` is scratch space."""
    step, gap = sites[m, MEAN_Y] - sites[k, MEAN_Y], sites[m, SITE_X] - sites[k, SITE_X]
    for way in (-1, 1):
        first = max(k + 1 - WINDOWS[1], 0) if way > 0 else m  # the quiet side shows the noise best
        _line(sites, first, k if way > 0 else min(m + WINDOWS[1], len(sites)) - 1, sites[k, SITE_X], line)
        noise = np.sqrt((line[RSS] + line[LINE_SCALE] ** 2) / (line[RSS_DOF] + 1))
        if abs(step) < ONSET_SLOPE_FACTOR * gap * _onward_slope(sites, m if way > 0 else k, way, step, noise):
            return True
    return False


@formula
def _cliff_score(
    sites: Array, k: int, m: int, limit: float, gap_slopes: Array, left: Array, right: Array
) -> tuple[float, float]:
    """By how many standard errors the step from site k to site m exceeds what a slope explains; and its height."""
    count, step, gap = len(sites), sites[m, MEAN_Y] - sites[k, MEAN_Y], sites[m, SITE_X] - sites[k, SITE_X]
    first, end, best, height = k, m, 0.0, 0.0
    if not limit and _is_onset(sites, k, m, left):
        return best, height
    while first > 0 and sites[k, SITE_X] - sites[first, SITE_X] < 0.7 * gap:  # no window is far shorter than the gap
        first -= 1
    while end < count - 1 and sites[end, SITE_X] - sites[m, SITE_X] < 0.7 * gap:
        end += 1
    for window in WINDOWS:
        if window == 1:  # a site with many rows needs no others, but for the slope that leads up to the step
            if min(sites[k, SITE_ROWS], sites[m, SITE_ROWS]) < TIED or end - first > 3:
                continue
            first, end = k, m
        _line(sites, max(min(first, k + 1 - window), 0), k, sites[k, SITE_X], left)
        _line(sites, m, min(max(end, m - 1 + window), count - 1), sites[m, SITE_X], right)
        rise, steepest = right[VALUE] - left[VALUE], max(abs(left[LINE_SLOPE]), abs(right[LINE_SLOPE]))
        if end - first < 4:  # in a short gap the curve cannot turn round
            steepest = max(left[LINE_SLOPE] * np.sign(step), right[LINE_SLOPE] * np.sign(step), 0.0)
        noise = max(
            np.sqrt((left[RSS] + right[RSS]) / max(left[RSS_DOF] + right[RSS_DOF], 1.0)),
            min(np.sqrt(left[LINE_SCALE] * right[LINE_SCALE]), 1.3 * min(left[LINE_SCALE], right[LINE_SCALE])),
        )
        for a in (k - 1, m):  # the steps that lead up to it, if they stand out of the noise
            beside = (sites[a + 1, MEAN_Y] - sites[a, MEAN_Y]) * np.sign(step) if 0 <= a < count - 1 else 0.0
            if beside > MIN_CLIFF_HEIGHT * noise * (window > 1):
                steepest = max(steepest, beside / max(sites[a + 1, SITE_X] - sites[a, SITE_X], 0.5 * gap))
        plausible = gap_slopes[min(int(gap / GAP_STEP), len(gap_slopes) - 1)] * (gap - 1 / count)
        allowed = limit * gap if limit else max(CLIFF_SLOPE_FACTOR * steepest * gap, plausible)
        size = min(abs(rise), abs(step) + 2 * noise / np.sqrt(min(sites[k, SITE_ROWS], sites[m, SITE_ROWS]))) - allowed
        score = min(size / np.sqrt(left[VARIANCE] + right[VARIANCE]), size * CLIFF_SCORES[0] / MIN_CLIFF_HEIGHT) / noise
        if rise * step > 0 and score > best:
            best, height = score, rise
    return best, height


@loop
def _scan(sites: Array, limit: float, gap_slopes: Array, left: Array, right: Array, found: Array) -> int:
    """Fills a row of `found` for each cliff, with the fields of `Cliffs`. Returns their number."""
    y, rows, scale, cliffs, last = sites[:, MEAN_Y], sites[:, SITE_ROWS], sites[:, SITE_SCALE], 0, -9
    for k in range(len(sites) - 1):
        for between in ON_THE_FACE:
            m = k + 1 + between
            if m >= len(sites) or abs(y[uint(m)] - y[k]) < MIN_CLIFF_HEIGHT * min(scale[k], scale[uint(m)]):
                continue
            if m > k + 1 and (rows[k + 1] + rows[m - 1] > 2 or min(k + 1, len(sites) - m) < WINDOWS[0]):
                continue
            turns, largest = 0, 0.0
            for a in range(k, m):
                largest = max(largest, (y[a + 1] - y[a]) / (y[m] - y[k]))
                turns += (y[a] - y[a + 1]) * np.sign(y[m] - y[k]) > TURN * min(scale[k], scale[m])
            if not turns and (between > ON_THE_FACE[1] or largest < RAMP_STEP):  # rows in order are a ramp
                continue
            if 2 < k < len(sites) - between - 4 and rows[k] < TIED:  # most steps are plainly noise or slope
                rise = y[m] + y[m + 1] + y[m + 2] - y[k] - y[k - 1] - y[k - 2]
                beside = abs(y[m + 3] - y[m]) + abs(y[k] - y[k - 3])
                if abs(rise) < 3 * MIN_CLIFF_HEIGHT * min(scale[k], scale[m]) or abs(y[m] - y[k]) < beside / 2:
                    continue
            score, height = _cliff_score(sites, k, m, limit, gap_slopes, left, right)
            score *= 1 if m == k + 1 else 0.7 if turns else 0.4  # rows partway up make a steep slope likelier
            belief = (score - CLIFF_SCORES[0]) / (CLIFF_SCORES[1] - CLIFF_SCORES[0])
            belief = min(belief, 0.99) if m > k + 1 else belief  # a clean step is placed better
            again = k - last < 7 and height * found[cliffs - 1, 2] > 0  # the same cliff, seen from nearby
            if belief > (found[cliffs - 1, 3] if again else 0):
                cliffs -= again
                found[cliffs, 0], found[cliffs, 1] = sites[k, RAW_X], sites[m, RAW_X]
                found[cliffs, 2], found[cliffs, 3], cliffs, last = height, belief, cliffs + 1, k
    return cliffs


def cliffs_along(x: Array, y: Array, scale: Array, limit: float, gap_slopes: Array) -> Cliffs:
    """`x` is sorted, and `scale` is the noise's. `limit` is the steepest slope if the user gave one, and else 0."""
    sites, found = np.empty((len(x), 6)), np.empty((len(x), 4))
    sites = sites[: _sites(x, y, scale, strays_along(x, y, scale), sites)]
    span = float(sites[-1, RAW_X] - sites[0, RAW_X]) + 1e-300 if len(sites) else 1.0
    if not (count := _scan(sites, limit * span, gap_slopes * span, np.empty(6), np.empty(6), found)):
        return NO_CLIFFS
    before, after, height, belief = found[:count].T
    return Cliffs(before, after, height, np.minimum(belief, 1))


def cliff_around(unit_X: Array, height: Array, inner: Array, outer: Array, floor: float) -> tuple[float, float]:
    """With several inputs: the height of the cliff between two sets of rows, and the belief in it.

    The median step between nearest rows across the rim is set against that over the same distance on either side.
    """
    if len(inner) < 3 or len(outer) < 3:
        return 0.0, 0.0
    inside, outside = KDTree(unit_X[inner], balanced_tree=False), KDTree(unit_X[outer], balanced_tree=False)
    some = unit_X[inner[:: len(inner) // RIM_ROWS + 1]]
    distance, there = outside.query(some)
    if np.mean(inside.query(some, 2)[0][:, 1] < distance) < TOGETHER:
        return 0.0, 0.0
    there = np.unique(there)
    here = inside.query(unit_X[outer[there]])[1]
    steps = []
    for tree, rows, own, other in ((inside, inner, here, outer[there]), (outside, outer, there, inner[here])):
        behind = tree.query(2 * unit_X[rows[own]] - unit_X[other], 2)[1]  # as far again on the row's own side
        behind = np.where(behind[:, 0] == own, behind[:, 1], behind[:, 0])
        steps.append(median(np.abs(height[rows[behind]] - height[rows[own]])))
    across = median(np.abs(height[inner[here]] - height[outer[there]]))
    ratio = (across - steps[1]) / max(*steps, floor)
    return across, float(np.interp(ratio, RIM_RATIOS, (0, 1)))
