"""Takes a log apart: labels = other inputs + routines + level + noise, but for the faults.

Routines are sought first, since their edges would pass for faults. Then single rows are judged, and episodes are
sought among the rest. A fault can hide a routine or a second fault, so all is done again without those found.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from steadfit.core.arrays import Array, median
from steadfit.core.hints import Hints
from steadfit.core.logs.faults.bursts import bursts
from steadfit.core.logs.faults.departures import departures
from steadfit.core.logs.faults.episodes import HABIT, Episode, covered
from steadfit.core.logs.faults.lapses import lapses
from steadfit.core.logs.faults.spikes import Judged, judge_rows, trust_all
from steadfit.core.logs.faults.straight import is_intermittent, straight_episodes, stuck_values
from steadfit.core.logs.faults.walk import Walk
from steadfit.core.logs.level import Level
from steadfit.core.logs.readings import Readings
from steadfit.core.logs.regression import input_effects, with_heights
from steadfit.core.logs.routines.calendar import Cycle, calendar_cycles, cycle_of
from steadfit.core.logs.routines.periods import are_spikes, strongest_line
from steadfit.core.logs.routines.profiles import (
    Phases,
    Routine,
    agreement,
    first_routine,
    medians_by,
    p_value_by_turns,
    refined,
    retimed,
    shared_out,
)
from steadfit.core.model.clock import YEAR

FEWEST_READINGS = 20
MOST_LINES = 3  # periods that are taken from the spectrum
WEAKEST_LINE = 0.003  # of the routines' variance: a weaker one is likelier a change in those than another
WORTH_REFINING = 0.01  # the p-value of a first profile
ROUTINE_P_VALUE = 1e-4  # that a refined routine needs
FEW_PARAMETERS = 5
IDLE_ROUTINE = 0.03  # of the noise: a smaller routine is dropped
RECURRING = 0.35  # of the turns
CALENDAR_P_VALUE = 0.002  # the same for a plain wave by the calendar, which most logs have
BY_ROUTINE = 0.4  # of the labels' steps: if routines leave less, the leaps were theirs and the labels are not sparse
AGREEMENT = 0.4  # that two or three turns must show, since a phase that only one of them has shows no noise
FALSE_MENDS = 0.01  # the phases of a routine at which scattered junk is expected to gather as much by chance
ROUGHER = 1.1  # a routine whose removal leaves the labels so much rougher was never in them
SWEEPS = 3  # of Newton's steps over the routines
PHASE_CLASSES = 24  # parts of the shortest routine that may differ in volatility


@dataclass(frozen=True, eq=False)
class Analysis:
    readings: Readings
    hints: Hints
    stuck: Array  # labels that are rejected wherever they occur, as the user has them
    episodes: list[Episode]
    routines: list[Routine]
    effects: Array | float  # of the other inputs
    intermittent: bool = False  # see `is_intermittent`

    @cached_property
    def usable(self) -> Array:
        readings = self.readings
        return ~(covered(self.episodes, len(readings.y)) | np.isin(readings.raw, self.stuck) | readings.rejected)

    @cached_property
    def seasonal(self) -> Array:
        return sum((routine.values for routine in self.routines), np.zeros(len(self.readings.y)))

    @cached_property
    def rest(self) -> Array:
        """What is left for the level and the noise."""
        return self.readings.y - self.effects - self.seasonal

    @cached_property
    def judged(self) -> Judged:
        readings = self.readings
        classes = [routine.phases.classes(PHASE_CLASSES) for routine in self.routines[:1]]
        for sizes in (self.seasonal + self.effects, readings.weight):
            if sizes is not None and sizes.min() < sizes.max():
                classes.append(np.searchsorted(np.quantile(sizes, np.arange(1, 12) / 12), sizes))
        if self.intermittent:
            return trust_all(readings.gap, self.rest, self.usable, readings.labels.floor, classes)
        return judge_rows(readings.gap, self.rest, self.usable, readings.labels.floor, classes, self.hints.side)

    @cached_property
    def walk(self) -> Walk:
        return Walk(self.readings.time, self.rest, self.judged)

    def with_episodes(self, more: list[Episode]) -> "Analysis":
        """An episode that holds earlier ones replaces them: one fault is one event."""
        if not more:
            return self
        inside = covered(more, len(self.readings.y))
        kept = [episode for episode in self.episodes if not inside[episode.rows].all()]
        found = replace(self, episodes=sorted(kept + more))
        return found if np.count_nonzero(found.usable) >= FEWEST_READINGS / 2 else self


def _with_cycle(found: Analysis, cycle: Cycle, usable: Array, p_value: float) -> Analysis:
    readings = found.readings
    routine = first_routine(Phases.of(cycle, readings.time, readings.step), readings.time, found.rest, usable)
    return replace(found, routines=shared_out([*found.routines, routine])) if routine.p_value <= p_value else found


def _with_lines(found: Analysis, usable: Array) -> Analysis:
    readings, hints, rows = found.readings, found.hints, np.flatnonzero(usable)
    for _ in range(2 * MOST_LINES):
        known = [routine.period for routine in found.routines]
        if sum(not routine.phases.cycle.by_calendar for routine in found.routines) >= MOST_LINES:
            break
        if (line := strongest_line(readings.time[rows], found.rest[rows], len(rows), hints.dated, known)) is None:
            break
        others = [r for r in found.routines if r.period != line.replaces or r.phases.cycle.by_calendar]
        cycle = cycle_of(line.period, readings.time, readings.step, hints.zone) if hints.dated else Cycle(line.period)
        more = _with_cycle(replace(found, routines=others), cycle, usable, 1.0)
        added, noise = more.seasonal - found.seasonal, median(np.abs(np.diff(more.rest[rows])))
        if are_spikes(added, noise):
            return replace(found, routines=others)  # a period that they would replace was an overtone of theirs
        if np.var(added) <= WEAKEST_LINE * np.var(found.seasonal):
            break
        found = more
    return found


def _with_routines(found: Analysis, usable: Array) -> Analysis:
    """Adds first profiles: of the periods that the user names; or else of the calendar's, and then of any others."""
    readings, hints, known = found.readings, found.hints, [routine.period for routine in found.routines]
    if hints.seasons is None:
        cycles = calendar_cycles(readings.time, readings.step, hints.zone) if hints.dated else []
    else:
        cycles = [cycle_of(period, readings.time, readings.step, hints.zone) for period in hints.seasons]
    for cycle in cycles:
        if cycle.period not in known:
            found = _with_cycle(found, cycle, usable, np.inf if hints.seasons else WORTH_REFINING)
    return _with_lines(found, usable) if hints.seasons is None else found


def _even_level(found: Analysis) -> Level:
    """The level without its volatility, and without the cliffs that routines make: either would hide their mistakes."""
    judged, rows = found.judged, np.flatnonzero(found.judged.trusted)
    cliffs, step = judged.level.cliffs.copy(), judged.step[rows[1:]]
    cliffs[rows[1:]] *= np.abs(step + np.diff(found.seasonal[rows])) > 0.5 * np.abs(step)
    level = replace(judged.level, volatility=np.ones(len(cliffs)), cliffs=cliffs)
    return level.tuned(found.rest, found.readings.labels.floor**2, steps=6)


def _sweep(found: Analysis, level: Level, heights: bool = False) -> Analysis:
    """One step for the other inputs, and one for each routine."""
    readings, routines, effects, rest = found.readings, list(found.routines), found.effects, found.rest
    if len(readings.columns):
        effects = input_effects(readings.columns, rest + effects, level, routines)
        rest = rest + found.effects - effects
    for k, before in enumerate(found.routines):
        is_free = not (found.hints.seasons or before.phases.on_nodes or before.phases.cycle.by_calendar)
        if is_free and not any(before.phases.is_multiple(other.phases) for other in routines if other is not before):
            routines[k] = retimed(before, readings.time, rest, level, readings.step)
        if heights:
            routines[k] = with_heights(routines[k], readings.time, rest + before.values - routines[k].values, level)
        rest = rest + before.values - (taller := routines[k]).values
        routines[k] = refined(taller, rest, level, readings.typical_step, routines[:k])
        rest = rest + taller.values - routines[k].values
    return replace(found, routines=routines, effects=effects)


def _is_proved(routine: Routine, is_shortest: bool) -> bool:
    """The test takes harmonics to be normal and independent. That is doubtful if many of them rest on few turns, or if
    their noise comes and goes with a shorter routine; so those cases need the square of the p-value.
    """
    if routine.phases.cycle.by_calendar and routine.freedom < FEW_PARAMETERS:
        return routine.p_value < CALENDAR_P_VALUE
    is_plain = routine.freedom < FEW_PARAMETERS or (routine.phases.turns > 3 and is_shortest)
    return routine.p_value < ROUTINE_P_VALUE ** (1 if is_plain else 2)


def _is_borne_out(routine: Routine, shorter: list[Routine], rest: Array, level: Level) -> bool:
    """Guards against what else can make turns agree: a lack of noise, a smooth trend, or a few odd days."""
    phases, trusted = routine.phases, level.weight > 0
    rest = rest - rest[trusted].mean()
    with_it, without = (np.abs(np.diff(y[trusted], 2)).mean() for y in (rest, rest + routine.values))
    if routine.values.std() < IDLE_ROUTINE * np.sqrt(level.noise + level.rate) or with_it > ROUGHER * without:
        return False
    if phases.turns <= 3 and phases.on_nodes and agreement(routine, rest, level.weight) < AGREEMENT:
        return False
    if shorter and phases.turns <= HABIT and routine.freedom > FEW_PARAMETERS and routine.period < YEAR:
        return p_value_by_turns(routine, shorter[0], rest, level) < CALENDAR_P_VALUE / 2
    return True


def _tested(found: Analysis) -> Analysis:
    """Fits routines and other inputs to the trusted rows, and drops the routines that turns do not agree on."""
    if not found.routines and not len(found.readings.columns):
        return found
    level = _even_level(found)
    for _ in range(SWEEPS):
        found = _sweep(found, level)
    kept: list[Routine] = []
    for routine in found.routines:
        if found.hints.seasons or (_is_proved(routine, not kept) and _is_borne_out(routine, kept, found.rest, level)):
            kept.append(routine)
    return replace(found, routines=kept)


def _polished(found: Analysis) -> Analysis:
    """Lets the routines' heights change, and weighs the rows by their volatility."""
    if not found.routines and not len(found.readings.columns):
        return found
    level = found.judged.level
    return _sweep(_sweep(found, level, heights=True), level, heights=True)


def _mended(found: Analysis) -> Analysis:
    """Where most turns have a spike at one phase, it is the profile that is wrong. A fit cannot see that by itself."""
    for k, routine in enumerate(found.routines):
        phases, rows = routine.phases, np.flatnonzero(found.usable)
        phase = phases.classes(phases.nodes)[rows]
        turns = np.bincount(phase, minlength=phases.nodes)
        junk = np.bincount(phase[~found.judged.trusted[rows]], minlength=phases.nodes)
        by_chance = phases.nodes * bdtrc(junk - 1, turns, junk.sum() / len(rows))
        if phases.on_nodes and (wrong := (junk >= 3) & (junk > turns / 2) & (by_chance < FALSE_MENDS)).any():
            change = np.where(wrong, medians_by(found.judged.error[rows], phase, phases.nodes), 0)
            mended = replace(routine, profile=routine.profile + change - change.mean())
            found = replace(found, routines=[*found.routines[:k], mended, *found.routines[k + 1 :]])
    return found


def _with_faults(found: Analysis) -> Analysis:
    found = found.with_episodes(bursts(found.rest, found.usable))
    return found.with_episodes(departures(found.walk, found.rest, found.readings.y, found.hints.side))


def _recurs(episode: Episode, found: Analysis) -> bool:
    """Whether an offset lies at a phase that many turns have lost. It is then likelier a mistake in the routine."""
    if episode.reason != "offset" or not found.routines:
        return False
    phases = found.routines[-1].phases
    phase = phases.classes(phases.nodes)
    lost = np.bincount(phase, ~found.usable) / np.maximum(np.bincount(phase), 1)
    return median(lost[phase[episode.rows]]) >= max(RECURRING, 1.9 / phases.turns)


def analyse(readings: Readings, hints: Hints) -> Analysis | None:
    """None if too few rows are left to learn from."""
    straight = straight_episodes(readings.time, readings.raw, readings.resolution)
    stuck = stuck_values(readings.raw, readings.repeated, covered(straight, len(readings.y)))
    found = Analysis(readings, hints, stuck, straight, [], readings.guess / readings.labels.unit)
    if np.count_nonzero(found.usable) < FEWEST_READINGS:
        return None
    if is_intermittent(readings.raw):  # such rows say little of each other, so only routines are sought
        sparse = replace(found, episodes=[], intermittent=True)
        sparse = _polished(_tested(_with_routines(sparse, sparse.usable)))
        if np.abs(np.diff(sparse.rest)).mean() > BY_ROUTINE * np.abs(np.diff(readings.y)).mean():
            return sparse
    first = _with_faults(_tested(_with_routines(found, found.usable)))
    # Junk hides routines, but so would the rejection of their peaks: only where junk is common is it left out.
    fresh = replace(first, episodes=[e for e in first.episodes if not _recurs(e, first)], routines=[])
    second = _with_routines(fresh, fresh.usable & (first.judged.trusted | ~first.usable | (not first.judged.littered)))
    second = _mended(_with_faults(replace(_polished(_tested(second)), episodes=straight)))
    second = _with_faults(second)
    return second.with_episodes(lapses(second.walk, second.routines, second.seasonal, hints.side))
