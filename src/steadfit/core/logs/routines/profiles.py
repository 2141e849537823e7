"""A routine: what the log does at each phase of a cycle. Its profile is a broken line, so it may have sharp edges.

The first profile is made of medians by phase, before any row is rejected. It is then refined by generalised least
squares, with the level as correlated noise. Each harmonic is kept as far as separate turns of the cycle agree on it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
from scipy.special import chdtrc, fdtrc

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.logs.level import Level
from steadfit.core.logs.routines.calendar import Cycle
from steadfit.core.model.clock import WEEK, YEAR
from steadfit.core.runtime.jit import kernel

MOST_NODES = 1440  # of a profile: a day by the minute. So is a week, and a year is by the day
SMOOTH_NODES = 256  # the fewest where rows fall between nodes
ROWS_PER_MEDIAN = 8  # at least, where rows fall between nodes
REPLICATES = 8  # sets of turns whose profiles are compared, to measure the noise in their mean
TURN_PARTS = 24  # into which a turn is cut, where turns are compared as wholes
POLISHES = 2
WINSORISED = 4.0  # times the residual that four rows in five stay within
LONE_LINE = 2.0  # times the log of the number of harmonics: the power, over its noise, from which one stands alone
AS_IF_POOLED = 6.0  # degrees of freedom with which the noise of all harmonics informs that of each block


@kernel
def medians_by(values: Array, group: Array, groups: int) -> Array:
    """NaN for a group that has no values."""
    ends = np.zeros(groups + 1, np.int64)
    for own in group:
        ends[own + 1] += 1
    for k in range(groups):
        ends[k + 1] += ends[k]
    gathered, medians = np.empty(len(values)), np.empty(groups)
    for i in range(len(values)):
        gathered[ends[group[i]]] = values[i]
        ends[group[i]] += 1
    for k in range(groups):
        first = ends[k - 1] if k else 0
        medians[k] = np.median(gathered[first : ends[k]]) if ends[k] > first else np.nan
    return medians


@dataclass(frozen=True, eq=False)
class Phases:
    """Where the rows lie in a cycle, among evenly spaced nodes."""

    cycle: Cycle
    start: float  # of a turn, on the cycle's clock
    first_node: float  # after that start
    nodes: int
    harmonics: int  # that the rows can show
    on_nodes: bool  # whether rows lie on them, and not between
    place: Array  # per row, in nodes
    turn: Array  # per row, counted from the first

    @classmethod
    def of(cls, cycle: Cycle, time: Array, step: float, between: int = 0) -> "Phases":
        """`step` is the shortest usual time between rows. With `between`, rows lie between just so many nodes."""
        reads, steps = cycle.reads(time), cycle.length / step
        if cycle.clock is not None and step > WEEK:
            steps = round(steps)  # months are equal on this clock
        most = {WEEK: 7 * MOST_NODES, YEAR: 366}.get(cycle.period, MOST_NODES)
        on_nodes = (
            not between and abs(steps - round(steps)) < 1e-3 * steps**0.5 and steps <= min(most, 0.75 * len(time))
        )
        harmonics = (
            round(steps) // 2 if on_nodes else max(int(min(steps / 2, len(time) / 8, most / 2 - 1, MOST_NODES / 4)), 1)
        )
        nodes = round(steps) if on_nodes else between or min(max(4 * harmonics, SMOOTH_NODES), max(most, MOST_NODES))
        start = reads[0] // cycle.period * cycle.period if cycle.length < cycle.period else reads[0]
        spacing = cycle.length / nodes
        first_node = (reads[0] - start) % spacing
        place = np.round((np.mod(reads - start, cycle.period) - first_node) / spacing, 6) % nodes
        turn = np.maximum((reads - reads[0] + spacing / 2) // cycle.period, 0).astype(np.intp)
        return cls(cycle, float(start), float(first_node), nodes, harmonics, on_nodes, place, turn)

    @cached_property
    def turns(self) -> int:
        return int(self.turn.max()) + 1

    @cached_property
    def _between(self) -> tuple[Array, Array]:
        left = self.place.astype(np.intp)
        return left, self.place - left

    def at_rows(self, profile: Array) -> Array:
        left, part = self._between
        return profile[left] + part * (np.roll(profile, -1) - profile)[left]

    def fold(self, values: Array, sets: int = 1) -> Array:
        """(sets, nodes): sums at the nodes, over every so many turns."""
        left, part = self._between
        cell = self.turn % sets * self.nodes + left
        sums = [np.bincount(cell, values * share, sets * self.nodes).reshape(sets, -1) for share in (1 - part, part)]
        return sums[0] + np.roll(sums[1], 1, axis=1)

    def is_multiple(self, other: "Phases") -> bool:
        """Whether one of the two periods is a whole number of the other."""
        times = max(self.cycle.period / other.cycle.period, other.cycle.period / self.cycle.period)
        return abs(times - round(times)) < 1e-9

    def is_week(self, shortest: float) -> bool:
        """Along plain numbers a week is seven turns of the `shortest` routine, which is then the day."""
        return self.cycle.period == WEEK or abs(self.cycle.period / shortest - 7) < 1e-9

    def classes(self, most: int) -> Array:
        """Each row's part of the cycle, among at most so many."""
        count = min(most, self.nodes)
        return (self.place * (count / self.nodes) + 0.5).astype(np.intp) % count


@dataclass(frozen=True, eq=False)
class Routine:
    phases: Phases
    profile: Array  # at the nodes, with mean 0
    p_value: float  # the chance that turns would agree so well if there were no routine
    variance: float = 0.0  # of the profile at a node
    freedom: float = 0.0  # its effective number of parameters
    heights: tuple[Array, Array] | None = None  # times, and the factor of the profile at each
    height: Array | float = 1.0  # the same at the rows

    @property
    def period(self) -> float:
        return self.phases.cycle.period

    @cached_property
    def values(self) -> Array:
        return self.phases.at_rows(self.profile) * self.height


def _blocks(harmonics: int) -> Array:
    """Numbers the harmonics from the first on. The lowest stand alone, and higher ones share ever longer blocks."""
    return np.unique((2.5 * np.log(np.arange(1, harmonics + 1))).astype(np.intp), return_inverse=True)[1]


def _weighed(power: Array, noise: Array, freedom: float, pooled: float, free: Array) -> tuple[Array, Array, float]:
    """Per harmonic, the share to keep and the noise; and the p-value of all. Only the `free` ones count.

    `noise` is each one's own estimate, with so many degrees of `freedom`. That of all informs it with `pooled` more.
    """
    block = _blocks(len(power))
    count = np.bincount(block, free)
    own, freedoms = np.bincount(block, noise * free), count * freedom + pooled + 1e-9
    nearby = np.minimum(count, 4) * np.exp(-np.abs(np.subtract.outer(np.arange(len(own)), np.arange(len(own)))) / 1.5)
    usual = nearby @ (own / np.maximum(count, 1)) / nearby.sum(axis=1)
    noise = ((freedom * own + pooled * usual) / freedoms)[block] + 1e-30 * power.max() + 1e-300
    ratio = power / noise * free
    lone = ratio > LONE_LINE * np.log(2 + np.arange(len(power))) * (1 + 8 / freedoms[block]) + 1
    rest = np.maximum(np.bincount(block, free & ~lone), 1)
    shared = np.maximum(1 - (1 + 1.5 / np.sqrt(rest)) / (np.bincount(block, ratio * ~lone) / rest + 1e-300), 0)
    kept = np.where(lone, 1 - 1 / np.maximum(ratio, 1), shared[block]) * free
    used = count > 0
    each = fdtrc(2 * count[used], freedoms[used], np.bincount(block, ratio)[used] / count[used])
    order = np.arange(1, len(each) + 1)  # low harmonics are the likeliest to be there, and pay least for being picked
    together = chdtrc(2 * order, -2 * np.cumsum(np.log(each + 1e-300)))  # by Fisher's method
    return kept, noise, float(min((each * order * (order + 1)).min(), together.min() * np.sqrt(len(each)) * 2))


def _spread_between(sets: Array, shares: Array) -> Array:
    """The variance of the sum over some sets of turns, each of which should bring its share of it."""
    return np.asarray(
        (np.abs(sets - shares[:, None] * sets.sum(axis=0)) ** 2).sum(axis=0) / (1 - shares @ shares + 1e-9)
    )


def _freedom(shares: Array) -> float:
    """That of `_spread_between`. A harmonic has a sine and a cosine, so each set after the first brings two."""
    return 2 / total(shares**2) - 2 + 1e-9


def _free(phases: Phases, others: list[Routine]) -> Array:
    """Marks the harmonics that are not those of a shorter routine, as every seventh of the week's is the day's."""
    free = np.ones(phases.harmonics, np.bool_)
    for other in others:
        times = phases.cycle.length / other.period
        if times > 1.5 and abs(times - round(times)) < 1e-9:
            free[round(times) - 1 : round(times) * other.phases.harmonics : round(times)] = False
    return free


def _profile(phases: Phases, harmonics: Array) -> Array:
    return np.fft.irfft(np.append(0, harmonics), phases.nodes)


def _harmonics(phases: Phases, profiles: Array) -> Array:
    return np.fft.rfft(profiles)[..., 1 : phases.harmonics + 1]


def _median_polish(phases: Phases, time: Array, y: Array, rows: Array) -> tuple[Array, Array, int]:
    """A slow level at the `rows`, the profile, and the number of medians that it is made of."""
    count = phases.nodes if phases.on_nodes else int(np.clip(len(rows) / ROWS_PER_MEDIAN, 4, 2 * phases.harmonics + 2))
    time, y, phase = time[rows], y[rows], phases.classes(count)[rows]
    count = min(count, phases.nodes)
    turn = phases.turn[rows] // ceil(ROWS_PER_MEDIAN * phases.turns / len(rows))
    middles = np.bincount(turn, time)[seen := np.bincount(turn) > 0] / np.bincount(turn)[seen]
    limit = 2 * (ranked(y, 0.9) - ranked(y, 0.1))
    level = np.bincount(turn, np.clip(y, ranked(y) - limit, ranked(y) + limit))[seen] / np.bincount(turn)[seen]
    whole = np.bincount(turn)[seen] >= 0.7 * ranked(np.bincount(turn)[seen])  # a part of a turn has no true mean
    level = np.interp(time, middles[whole], level[whole])
    for _ in range(POLISHES):
        medians = medians_by(y - level, phase, count)
        known = np.flatnonzero(~np.isnan(medians))
        profile = np.interp(np.arange(phases.nodes) * count / phases.nodes, known, medians[known], period=count)
        profile -= profile.mean()
        level = np.interp(time, middles, medians_by(y - phases.at_rows(profile)[rows], turn, len(seen))[seen])
    return level, profile, len(known)


def first_routine(phases: Phases, time: Array, y: Array, usable: Array) -> Routine:
    """From medians, so that faults that have not yet been found do little harm."""
    rows = np.flatnonzero(usable)
    level, profile, medians = _median_polish(phases, time, y, rows)
    values, residual = phases.at_rows(profile) * usable, np.zeros(len(y))
    residual[rows] = y[rows] - level - values[rows]
    limit = WINSORISED * ranked(np.abs(residual[rows]), 0.8)
    residual = np.clip(residual, -limit, limit)
    sets = min(phases.turns, REPLICATES)
    shares = np.bincount(phases.turn[rows] % sets, minlength=sets) / len(rows)
    noise = _spread_between(_harmonics(phases, phases.fold(residual, sets)), shares)
    noise *= max((1 - shares @ shares) * len(rows) / max(len(rows) - medians, 1), 1)  # a lone row has no residual
    values[rows] -= (values + residual)[rows].mean()
    power = np.abs(_harmonics(phases, phases.fold(values + residual)[0])) ** 2
    kept, _, p_value = _weighed(power, noise, _freedom(shares), 0.0, np.ones(phases.harmonics, np.bool_))
    return Routine(phases, _profile(phases, kept * _harmonics(phases, profile)), p_value)


def refined(routine: Routine, residual: Array, level: Level, step: float, others: list[Routine]) -> Routine:
    """One step of Newton's method. `residual` is without any routine, and `step` is the level's unit of time."""
    phases, height, sets = routine.phases, routine.height, min(routine.phases.turns, REPLICATES)
    if not (free := _free(phases, others)).any():
        return replace(routine, profile=0 * routine.profile, p_value=1.0)
    power, score = level.power(np.arange(1, phases.harmonics + 1) * step / routine.period), level.score(residual)
    scores = _harmonics(phases, phases.fold(score * height, sets))
    # The information is 1 / power up to a factor, which the curvature along Newton's direction shows.
    direction = phases.at_rows(_profile(phases, scores.sum(axis=0) * power)) * height
    information = (total(direction * level.score(direction)) + 1e-300) / (total(direction * score) + 1e-300) / power
    estimate = _harmonics(phases, routine.profile) + scores.sum(axis=0) / information
    # A turn's score has a term from each of its ends, which cancels with the next turn's but swamps a slow harmonic.
    # Whitened rows have no such terms, though they give the noise of a fast harmonic only roughly.
    shares = np.bincount(phases.turn % sets, level.weight, sets) / total(level.weight)
    white = _harmonics(phases, phases.fold(level.whitened(residual) * height / level.volatility, sets))
    noise = np.minimum(_spread_between(scores, shares), 1.3 * _spread_between(white, shares) / power) / information
    freedom = _freedom(shares)
    kept, noise, p_value = _weighed(np.abs(estimate) ** 2 * information, noise, freedom, AS_IF_POOLED, free)
    variance = 2 * total(kept * noise / information) / phases.nodes**2
    return replace(
        routine, profile=_profile(phases, kept * estimate), p_value=p_value, variance=variance, freedom=2 * total(kept)
    )


def agreement(routine: Routine, residual: Array, weight: Array) -> float:
    """The covariance of the odd and the even turns, over the profile's variance. Phases that one lacks count as 0."""
    phases = routine.phases
    sums, rows = phases.fold((residual + routine.values) * weight, 2), phases.fold(weight, 2)
    shared = (rows > 0).all(axis=0)
    halves = sums[:, shared] / rows[:, shared]
    halves -= halves.sum(axis=1, keepdims=True) / max(np.count_nonzero(shared), 1)
    return total(halves[0] * halves[1]) / (total(routine.profile[(rows > 0).any(axis=0)] ** 2) + 1e-300)


def p_value_by_turns(routine: Routine, shorter: Routine, residual: Array, level: Level) -> float:
    """An analysis of variance that takes each turn of the `shorter` routine as one observation, as a day in a week.

    A dull day moves many harmonics at once, so a turn counts for as many values as its largest principal
    component goes into its variance.
    """
    turn, parts = shorter.phases.turn, min(TURN_PARTS, shorter.phases.nodes)
    times = round(routine.phases.cycle.length / shorter.period)
    cell, white = turn * parts + shorter.phases.classes(parts), level.whitened(residual + routine.values)
    cells = np.bincount(cell, white, shorter.phases.turns * parts)
    seen, first = np.unique(turn[level.weight > 0], return_index=True)
    turns, kind = cells.reshape(-1, parts)[seen], routine.phases.classes(times)[level.weight > 0][first]
    kinds, kind = np.unique(kind, return_inverse=True)
    means = np.array([turns[kind == k].mean(axis=0) for k in range(len(kinds))])[kind]
    within, spare = (turns - means).T @ (turns - means), len(turns) - len(kinds)
    if spare < 1 or len(kinds) < 2 or not np.trace(within) > 0:
        return float(spare < 1)
    ratio = total(((means - turns.mean(axis=0)) ** 2).ravel()) / (len(kinds) - 1) / (np.trace(within) / spare)
    freedom = np.trace(within) / np.linalg.eigvalsh(within)[-1]
    return float(fdtrc((len(kinds) - 1) * freedom, spare * freedom, ratio))


def retimed(routine: Routine, time: Array, residual: Array, level: Level, step: float) -> Routine:
    """With a more exact period, by a step of Gauss and Newton. `step` is the shortest usual time between rows."""
    phases, middle = routine.phases, total(level.weight * (time - time[0])) / total(level.weight)
    slope = (np.roll(routine.profile, -1) - np.roll(routine.profile, 1)) * phases.nodes / 2  # per turn
    column = phases.at_rows(slope) * routine.height * (time - time[0] - middle) / routine.period
    score = level.score(column)
    if not (information := total(score * column)) > 0:
        return routine
    faster = float(np.clip(total(score * residual) / information, -0.1 / phases.turns, 0.1 / phases.turns))
    turned = np.exp(-2j * np.pi * np.arange(1, phases.harmonics + 1) * faster * middle / routine.period)
    cycle = Cycle(routine.period / (1 + faster))
    new = replace(Phases.of(cycle, time, step, between=phases.nodes), harmonics=phases.harmonics)
    return replace(routine, phases=new, profile=_profile(new, _harmonics(phases, routine.profile) * turned))


def shared_out(routines: list[Routine]) -> list[Routine]:
    """Gives the harmonics that a longer routine has in common with a shorter one to the shorter."""
    routines = sorted(routines, key=lambda routine: routine.period)
    for k, longer in enumerate(routines):
        for j, shorter in enumerate(routines[:k]):
            if not (free := _free(longer.phases, [shorter])).all():
                harmonics, times = (
                    _harmonics(longer.phases, longer.profile),
                    round(longer.phases.cycle.length / shorter.period),
                )
                common = (
                    harmonics[times - 1 :: times][: shorter.phases.harmonics]
                    * shorter.phases.nodes
                    / longer.phases.nodes
                )
                routines[j] = replace(shorter, profile=shorter.profile + _profile(shorter.phases, common))
                routines[k] = longer = replace(longer, profile=_profile(longer.phases, harmonics * free))
    return routines
