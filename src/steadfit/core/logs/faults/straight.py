"""Faults that fit too well: a frozen reading, a gap that was filled by a straight line, and a code for no reading.

A run is a fault if it is far longer than this log's other runs. Those at the log's floor or ceiling, such as nights
without sun or a river at its freezing point, are compared only with each other.
"""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array, median, ranked
from steadfit.core.logs.faults.episodes import (
    HABIT,
    LONGEST_FAULT,
    SPIKE_ROWS,
    Episode,
    best_path,
    covered,
    nth_largest,
    runs,
)

SHORTEST_RUN = 12  # rows: a shorter one proves nothing in a log whose readings often tie
SHORTEST_RARE_RUN = 5  # in one whose readings never do
SHORTEST_HOLD = 3  # on a slope
LONGER_RUN = 2.5  # times a habitual run
LONGER_REST = 1.8  # the same for rests at a floor that are all about as long, as nights are
REGULAR_RESTS = 1.35  # the most that the longer of those may outlast the median one
DWARFS = 10.0  # times a habitual rest, where rests are not regular
LIVELY = 0.2  # of the log's high readings: what those beside such a rest must reach
OTHER_ROWS = (0.2, 20)  # the share and number of rows that must show noise, for a lack of it to be a fault
BENDS = 0.05  # of those rows: with fewer bends the log is made of straight pieces, as a set point is
NEAR_FLOOR = (5, 0.02)  # in steps of rounding, and of the labels' range: a run so near the floor counts as on it
FAR_CODE = 1.5  # in ranges of the other labels: a repeated value so far from them is a code
BY_ITSELF = 0.08  # in those ranges: one with hardly any label so near is no floor
INTERMITTENT = (0.1, 0.3)  # the least share of rows at the floor; and the least leap, in sizes of the other labels
USUAL_STATE = 0.1  # of the rows: a value that the log often rests at for so long is one of its states


def _gains(lengths: Array, rows: int) -> Array:
    habit = max(nth_largest(lengths, HABIT), 2.0)
    rare = len(lengths) < 0.01 * rows and habit <= 3
    return np.log(lengths / max(LONGER_RUN * habit, SHORTEST_RARE_RUN if rare else SHORTEST_RUN))


def _large_step(y: Array) -> float:
    steps = np.abs(np.diff(y))
    return ranked(steps[steps > 0], 0.9) if steps.any() else 0.0


def _entry_steps(y: Array, start: Array, stop: Array) -> Array:
    """(2, runs): the sizes of the steps into and out of each. At an end of the log, the one step counts twice."""
    into, out = np.abs(y[start] - y[start - 1]), np.abs(y[stop - 1] - y[np.minimum(stop, len(y) - 1)])
    return np.array([np.where(start > 0, into, out), np.where(stop < len(y), out, into)])


def _constant_runs(y: Array) -> tuple[Array, Array]:
    start, stop = runs(y[1:] == y[:-1])
    return start, stop + 1


def _is_lively(y: Array, start: int, stop: int, window: int) -> bool:
    """Whether the log was in full swing on both sides of a rest. A river nears its freezing point slowly."""
    off = np.abs(y - y[start])
    sides = [side for side in (off[max(start - window, 0) : start], off[stop : stop + window]) if len(side)]
    return all(side.max() > LIVELY * ranked(off[off > 0], 0.9) for side in sides)


def _rest_gains(y: Array, start: Array, stop: Array) -> Array:
    """A rest at a floor is too long only if it comes without warning, and the others are regular or it dwarfs them."""
    lengths = stop - start
    longer = lengths[lengths >= nth_largest(lengths, HABIT) / 2]
    if len(longer) >= HABIT - 2 and ranked(longer, 0.75) <= REGULAR_RESTS * ranked(longer, 0.25):
        habit, longest = ranked(longer, 0.7), LONGER_REST
    else:
        habit, longest = max(nth_largest(lengths, HABIT), SHORTEST_RUN) if len(lengths) >= HABIT else np.inf, DWARFS
    gain = np.log(lengths / max(longest * habit, SHORTEST_RUN) + 1e-300)
    for k in np.flatnonzero(gain > 0):
        gain[k] *= _is_lively(y, start[k], stop[k], int(2 * habit) + SHORTEST_RUN)
    return gain


def _leak(y: Array) -> float:
    return NEAR_FLOOR[1] * (ranked(y, 0.9) - ranked(y, 0.1))


def _limits(y: Array, values: Array, resolution: float) -> Array:
    """Those of the `values` that may be a floor or a ceiling: at the ends of the labels' range, or at 0."""
    leak = min(NEAR_FLOOR[0] * resolution, _leak(y))
    rank, values = max(HABIT, len(y) // 200), np.unique(values)
    low, high = values[values <= leak - nth_largest(-y, rank)], values[values >= nth_largest(y, rank) - leak]
    at_zero = (
        values[np.abs(values) <= _leak(y)][: 2 * HABIT] if np.mean(y < -_leak(y)) < 2 * USUAL_STATE else values[:0]
    )
    return np.unique(np.concatenate([low[: 2 * HABIT], high[-2 * HABIT :], at_zero]))


def _frozen(y: Array, resolution: float) -> Iterator[Episode]:
    start, stop = _constant_runs(y)
    value, lengths, entry = y[start], stop - start, _entry_steps(y, start, stop)
    large = _large_step(y)
    gain, at_limit = np.empty(len(start)), np.zeros(len(start), np.bool_)
    for limit in _limits(y, value, resolution):
        rests = value == limit
        is_state = rests.sum() >= HABIT and lengths[rests].sum() > USUAL_STATE * len(y)
        reached = entry.min(axis=0) if abs(limit) <= _leak(y) else entry.max(axis=0)  # a fault may follow a rest at 0
        if is_state or (reached[rests] <= 2 * large).any():
            gain[rests], at_limit = _rest_gains(y, start[rests], stop[rests]), at_limit | rests
    gain[~at_limit] = _gains(lengths[~at_limit], len(y))
    # A run that ends with the least possible step may be a calm spell, and must also outlast all but a few others.
    calm = ~at_limit & (entry.max(axis=0) < 1.5 * resolution)
    gain[calm] = np.minimum(gain[calm], np.log(lengths[calm] / (LONGER_RUN * nth_largest(lengths, 3) + 1e-9)))
    others = y[~covered((Episode(start[k], stop[k], "", 0) for k in np.flatnonzero(gain > 0)), len(y))]
    for k in np.flatnonzero(gain > 0) if len(others) else ():
        spread = ranked(others, 0.9) - ranked(others, 0.1)
        dead = (
            at_limit[k] or value[k] == 0 or not ranked(others, 0.1) - spread <= value[k] <= ranked(others, 0.9) + spread
        )
        first = start[k] + (not dead and entry[0, k] <= 2 * large)  # the reading that froze was still right
        yield Episode(int(first), int(stop[k]), "dead" if dead else "frozen", float(gain[k]))


def _held(y: Array, resolution: float) -> list[Episode]:
    """A reading that stands still for a few rows in the midst of a steep slope, and then catches up."""
    start, stop = _constant_runs(y)
    inner = (stop - start >= SHORTEST_HOLD) & (start > 1) & (stop < len(y) - 1)
    start, stop, step = start[inner], stop[inner], np.diff(y)
    around = np.array([step[start - 2], step[start - 1], step[stop]]) * np.sign(step[stop - 1])
    slope = around.mean(axis=0)
    held = (around.min(axis=0) > 2.5 * resolution) & (np.abs(step[stop - 1]) > 0.7 * (stop - start) * slope)
    found = [Episode(int(a) + 1, int(b), "frozen", 0.1) for a, b in zip(start[held], stop[held], strict=True)]
    return found if len(found) < HABIT else []


def _bends(time: Array, y: Array) -> Array:
    """How far each inner row is off the line through its neighbours, which may run along the times or the rows."""
    step, gap = np.diff(y), np.diff(time)
    stretch = np.divide(gap[1:], gap[:-1], out=np.ones(len(y) - 2), where=gap[:-1] > 1e-9 * gap[1:])
    return np.minimum(np.abs(np.diff(step)), np.abs(step[1:] - step[:-1] * stretch))


def _filled(time: Array, y: Array, resolution: float) -> Iterator[Episode]:
    """The values on the line may have been rounded."""
    step, bend = np.diff(y), _bends(time, y)
    exact = 1e-6 * np.abs(step[1:]) + 8 * np.spacing(np.abs(y[1:-1]))
    for tolerance in (exact, *[1.001 * resolution] * bool(resolution)):
        start, stop = runs((bend <= tolerance) & ((step[1:] != 0) | (tolerance is not exact)))
        gain = _gains(stop - start + 2, len(y))
        for k in np.flatnonzero(gain > 0):
            line = y[start[k] : stop[k] + 2]
            off = np.abs(line - np.linspace(line[0], line[-1], len(line))).max()
            if tolerance is exact or (off <= 1.5 * resolution and abs(line[-1] - line[0]) > 3 * resolution):
                yield Episode(int(start[k]) + 1, int(stop[k]) + 1, "filled", float(gain[k]))


def straight_episodes(time: Array, y: Array, resolution: float) -> list[Episode]:
    """`y` is as the user has it, and `resolution` is the step to which it was rounded, or 0."""
    found = best_path([*_frozen(y, resolution), *_held(y, resolution), *_filled(time, y, resolution)])
    bends = np.count_nonzero((_bends(time, y) > 1e-3 * np.abs(np.diff(y)[1:])) & ~covered(found, len(y))[1:-1])
    left = len(y) - sum(episode.stop - episode.start for episode in found)
    return found if left >= OTHER_ROWS[0] * len(y) and bends >= max(OTHER_ROWS[1], BENDS * left) else []


def stuck_values(y: Array, repeated: Array, faulty: Array) -> Array:
    """Those of the `repeated` labels that the log reaches only by leaps, unless they are among its usual states.

    A value that comes and goes from row to row, and only within one stretch, is an outage and no such state.
    """
    others = y[~np.isin(y, repeated) & ~faulty]
    if len(others) < OTHER_ROWS[1]:
        return repeated[:0]
    low, high, large = ranked(others, 0.02), ranked(others, 0.98), _large_step(others)
    stuck = []
    for value in repeated.tolist():
        start, stop = runs(y == value)
        far = not low - FAR_CODE * (high - low) < value < high + FAR_CODE * (high - low)
        is_state = (stop - start).sum() > USUAL_STATE * len(y) and len(start) >= HABIT and (value == 0 or not far)
        stutters = stop[-1] - start[0] < LONGEST_FAULT * len(y) and median(stop - start) <= SPIKE_ROWS
        apart = np.count_nonzero(np.abs(others - value) < BY_ITSELF * (high - low)) < 0.01 * (stop - start).sum()
        leaps = ranked(_entry_steps(y, start, stop).min(axis=0), 0.25) > 1.5 * large
        if not low <= value <= high and (stutters or not is_state) and (apart or leaps):
            stuck.append(value)
    return np.array(stuck)


def is_intermittent(y: Array) -> bool:
    """Whether many labels are the least value, and the others leap about by their own size, as rain does.

    Such labels rest at their floor by chance, so a rest says nothing of the sensor.
    """
    values, counts = np.unique(y, return_counts=True)
    floor, (share, leap) = values[counts.argmax()], INTERMITTENT
    if not share * len(y) < counts.max() < len(y) - 1 or np.mean(y < floor) > share:
        return False
    off = np.abs(y - floor)
    others, crosses = off[off > 0], np.diff(off > 0)
    erratic = median(np.abs(np.diff(others))) > leap * median(others) or crosses.sum() > 0.7 * len(others)
    sudden = median(np.abs(np.diff(off))[crosses]) > leap * median(others)
    return bool(erratic and sudden and crosses.sum() > share * len(others))
