"""From the analysis of a log to what is saved: its terms along time, the spread of its wander, and its episodes."""

from dataclasses import replace
from math import sqrt

import numpy as np
from scipy.ndimage import maximum_filter1d

from steadfit.core.arrays import Array, ranked
from steadfit.core.logs.analysis import Analysis
from steadfit.core.logs.decomposition import Decomposition
from steadfit.core.logs.faults.episodes import Episode
from steadfit.core.logs.level import Level
from steadfit.core.logs.readings import Readings
from steadfit.core.logs.routines.profiles import Routine
from steadfit.core.model.episodes import Episodes
from steadfit.core.model.noise import Factor
from steadfit.core.model.offset import Offset
from steadfit.core.model.surface import Surface, Term
from steadfit.core.runtime.jit import loop

WANDER_NODES, SPREAD_NODES = 16_384, 4096  # at most: they set the size of a saved model, at 24 and 16 bytes each
WANDER_TOLERANCE = 0.1  # of a row's error: how closely the saved wander follows the fitted one, if nodes allow
SPREAD_TOLERANCE = 0.15  # the same for the log of the spread
SAVED_SPIKES = 1000
GAP_NODES = np.array([0.03, 0.15, 0.4, 0.8, 1.4, 2.2, 3.5, 6.0])  # in memories from the nearest row
LINEAR, BILINEAR = np.array([[0], [1]]), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@loop
def _mark_corners(x: Array, y: Array, tolerance: Array, factor: float, kept: Array) -> int:
    """Marks points such that the broken line through them passes all others within `factor` tolerances."""
    anchor, low, high, count = 0, -np.inf, np.inf, 2
    for i in range(len(x)):
        kept[i] = i == 0 or i == len(x) - 1
    for i in range(1, len(x)):
        if not low <= (y[i] - y[anchor]) / (x[i] - x[anchor]) <= high:
            anchor, low, high, count = i - 1, -np.inf, np.inf, count + 1
            kept[anchor] = True
        low = max(low, (y[i] - factor * tolerance[i] - y[anchor]) / (x[i] - x[anchor]))
        high = min(high, (y[i] + factor * tolerance[i] - y[anchor]) / (x[i] - x[anchor]))
    return count


def corners(x: Array, y: Array, tolerance: Array, most: int) -> Array:
    """Marks at most so many points of a broken line. The tolerance grows until they are enough."""
    kept, factor = np.empty(len(x), np.bool_), 1.0
    while _mark_corners(x, y, tolerance, factor, kept) > most:
        factor *= 1.5
    return kept


def _broken_line(column: int, nodes: Array, values: Array) -> Term:
    return Term((column,), (nodes,), LINEAR, np.column_stack([values[:-1], np.diff(values)]))


def _routine_terms(routine: Routine, column: int, unit: float) -> list[Term]:
    phases, node = routine.phases, np.arange(-1, routine.phases.nodes + 1)
    nodes = phases.start + phases.first_node + node * (phases.cycle.length / phases.nodes)
    line = _broken_line(column, nodes, unit * routine.profile[node % phases.nodes])
    if routine.heights is None:
        return [line]
    height = _broken_line(0, routine.heights[0], routine.heights[1] - 1)
    coef = np.einsum("ha,pb->hpab", height.coef, line.coef).reshape(-1, 4)
    return [line, Term((0, column), (*height.edges, nodes), BILINEAR, coef)]


def _gap_times(time: Array, memory: float) -> Array:
    """Times in gaps and past both ends, between which fading wander is nearly straight."""
    wide = np.flatnonzero(np.diff(time) > max(0.1 * memory, 3 * ranked(np.diff(time))))
    after, before = (
        time[np.append(wide, -1), None] + memory * GAP_NODES,
        time[np.append(wide + 1, 0), None] - memory * GAP_NODES,
    )
    inside = after < np.append(time[wide + 1], np.inf)[:, None], before > np.append(time[wide], -np.inf)[:, None]
    return np.concatenate([after[inside[0]], before[inside[1]]])


def _wander_at(found: Analysis, parts: Decomposition, wander: Level) -> tuple[Array, Array, Array]:
    """Distinct times; the wander at each; and the variance of a row there around the fit without it."""
    readings, judged = found.readings, found.judged
    more = np.unique(_gap_times(readings.time, wander.memory * readings.typical_step))
    at = readings.time.searchsorted(more)
    time, typical = np.insert(readings.time, at, more), np.sqrt(parts.spread / wander.size)
    level = replace(
        wander,
        gap=np.diff(time, prepend=time[0]) / readings.typical_step,
        weight=np.insert(wander.weight, at, 0.0),
        volatility=np.insert(wander.volatility, at, typical),
        cliffs=np.insert(wander.cliffs, at, 0.0),
    )
    mean, variance = level.smoothed(np.insert(parts.rest, at, 0.0))
    variance += wander.noise * np.mean(wander.volatility**2)
    variance[np.insert(found.usable, at, False)] = judged.standard_error[found.usable] ** 2
    mean[[0, -1]] = 0.0
    first = np.flatnonzero(np.diff(time, prepend=-np.inf) > 0)
    return time[first], mean[first], np.maximum.reduceat(variance, first)


def _wander(found: Analysis, parts: Decomposition, wander: Level, column: int) -> tuple[Term, Array, Array]:
    """Its term; and some times, with the standard error of a row at each."""
    time, mean, variance = _wander_at(found, parts, wander)
    kept = corners(time, mean, WANDER_TOLERANCE * np.sqrt(variance), WANDER_NODES)
    lost = maximum_filter1d((mean - np.interp(time, time[kept], mean[kept])) ** 2, 5)
    error = np.sqrt(variance + lost)
    known = corners(time, np.log(error), np.full(len(time), SPREAD_TOLERANCE), SPREAD_NODES)
    return _broken_line(column, time[kept], found.readings.labels.unit * mean[kept]), time[known], error[known]


def offset_of(found: Analysis, parts: Decomposition, column: int, episodes: Episodes | None) -> Offset:
    """Shifts, routines and wander in the user's units, for a fit whose input `column` is time."""
    time, unit = found.readings.time, found.readings.labels.unit
    terms, term_errors, derived, clocks, errors = [], [], [], [], None
    if parts.shifts:
        edges = np.array([time[0], *(shift.time for shift in parts.shifts), time[-1]])
        levels = unit * np.cumsum([0, *(shift.size for shift in parts.shifts)])
        terms, term_errors = [Term((0,), (edges,), LINEAR[:1], levels[:, None])], [0.0]
    for routine in found.routines:
        derived.append((0, routine.phases.start, routine.period))
        clocks.append(routine.phases.cycle.clock)
        terms += (own := _routine_terms(routine, len(derived), unit))
        term_errors += [unit * sqrt(routine.variance), 0.0][: len(own)]
    if parts.wander is not None:
        derived.append((0, 0.0, np.inf))
        term, nodes, error = _wander(found, parts, parts.wander, len(derived))
        terms, term_errors, clocks = [*terms, term], [*term_errors, 0.0], [*clocks, None]
        errors = Factor(column, nodes, unit * error)
    along = Surface(0.0, tuple(terms), time[:1], time[-1:], derived=np.reshape(derived, (-1, 3)), clocks=tuple(clocks))
    return Offset(column, along, tuple(term_errors), errors, unit * sqrt(parts.spread), episodes)


def spikes_of(found: Analysis) -> list[Episode]:
    """The rows that were judged to be junk, unless they are many. The saved rule alone would miss the faintest."""
    (rows,) = (found.usable & ~found.judged.trusted).nonzero()
    return [Episode(row, row + 1, "spike", 0.0) for row in rows.tolist()] if len(rows) <= SAVED_SPIKES else []


def episodes_of(episodes: list[Episode], readings: Readings, column: int) -> Episodes:
    """Each reaches over its rows' times and labels. In a thinned log it reaches up to the readings beside it."""
    time, boxes, reasons = np.concatenate([[-np.inf], readings.time, [np.inf]]), list[list[float]](), []
    for episode in sorted(episodes):
        labels, first, last = readings.raw[episode.rows], time[episode.start + 1], time[episode.stop]
        low, high = labels.min(), labels.max()
        if readings.thinned:
            first = np.nextafter(time[episode.start], np.inf) if episode.start else first
            last = np.nextafter(time[episode.stop + 1], -np.inf) if episode.stop < len(readings.time) else last
            low, high = low - (high - low) / 2, high + (high - low) / 2
        if boxes and first <= boxes[-1][1] and episode.reason == "spike":
            continue  # it would hide the rest of the box before, and the rule will judge it
        boxes.append([first, last, low, high])
        reasons.append(episode.reason)
    return Episodes(column, np.reshape(boxes, (-1, 4)), tuple(reasons))
