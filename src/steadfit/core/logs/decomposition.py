"""Splits the level into shifts, a smooth trend, and wander: an Ornstein-Uhlenbeck process around that trend.

A stiff trend with wander is weighed against a supple trend without, by their approximate marginal likelihoods.
"""

from dataclasses import dataclass, replace
from math import exp, log

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.hints import Hints
from steadfit.core.logs.analysis import Analysis
from steadfit.core.logs.faults.episodes import HABIT
from steadfit.core.logs.level import Level, best_between
from steadfit.core.logs.shifts import Shift, level_shifts
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.smoother import Smoother

STIFF_CELLS = 8  # with which a trend starts beside wander: a supple one would leave it nothing
MEMORIES = (0.5, 0.1)  # of wander: the least in steps, and the most as a share of the log, past which it is trend
BUSIEST_TREND = (60, 0.02)  # degrees of freedom, and their share of the rows: a curve with more is no trend
# In log-likelihood. Higher prices give smoother fits.
PRICE_OF_FREEDOM = 2.5  # per degree of freedom of a spline or a routine
PRICE_OF_WANDER = 8.0
PRICE_OF_CLIFF = 10.0
ERROR_FREEDOM = 5.0  # of Student's law, by which errors are scored


@dataclass(frozen=True, eq=False)
class Explanation:
    """How well a model predicts each row, and what it must pay for that."""

    error: Array
    scale: Array  # of each error, up to a common factor
    price: float

    def evidence(self, rows: Array) -> float:
        """The approximate log of its marginal likelihood on those rows."""
        square, variance = (self.error[rows] / self.scale[rows]) ** 2, None
        for _ in range(5):
            weight = 1.0 if variance is None else (ERROR_FREEDOM + 1) / (ERROR_FREEDOM + square / variance)
            variance = max(float(np.mean(weight * np.minimum(square, 100 * ranked(square, 0.9)))), 1e-30)
        assert variance is not None
        misfit = (ERROR_FREEDOM + 1) * np.log1p(square / (variance * ERROR_FREEDOM)) + log(variance)
        return -total(misfit) / 2 - total(np.log(self.scale[rows])) - self.price


@dataclass(frozen=True, eq=False)
class Decomposition:
    """In scaled labels."""

    shifts: list[Shift]
    trend: Smoother
    rest: Array  # per row: what is left for wander and noise
    wander: Level | None
    spread: float  # the variance of wander around the trend
    explanation: Explanation


def _trend(X: Array, y: Array, precision: Array, smoother: Smoother) -> Array:
    """Tunes the smoother, and returns its values at the rows."""
    for turn in range(4):
        smoother.load(X, y, precision)
        smoother.tune(6)
        if turn == 3 or not smoother.reknot():
            break
    return smoother.rows(X).times(smoother.coef)


def _likeliest(level: Level, y: Array, least: float) -> Level:
    """Takes the memory, and then the noise and the rate, to where they are likeliest."""
    bounds = log(MEMORIES[0]), log(max(MEMORIES[1] * total(level.gap), 2 * MEMORIES[0]))
    memory = best_between(lambda memory: replace(level, memory=exp(memory)).log_likelihood(y)[0], *bounds, 6)
    return replace(level, memory=exp(memory)).tuned(y, least)


def _spread(level: Level, y: Array) -> float:
    """The variance of wander as it shows in the rows, since it is seldom quite the process that is assumed."""
    mean, variance = level.smoothed(y)
    return total(level.weight * (mean**2 + variance)) / total(level.weight)


def decompose(found: Analysis, ruler: Ruler, hints: Hints) -> Decomposition:
    """`hints` are for a fit along time alone."""
    readings, level, shifts = found.readings, found.judged.level, level_shifts(found.walk)
    X, least, rows = readings.time[:, None].copy(), readings.labels.floor**2, total(level.weight)
    steps, cliffs = np.zeros(len(X)), level.cliffs.copy()
    for shift in shifts:
        steps[readings.time > shift.time] += shift.size
        cliffs[shift.row] = (shift.size - found.judged.step[shift.row]) ** 2 + 0.01 * shift.size**2
    y = np.where(level.weight > 0, found.rest - steps, 0.0)
    height = max(ranked(y[level.weight > 0], 0.99) - ranked(y[level.weight > 0], 0.01), readings.labels.floor)
    price = PRICE_OF_FREEDOM * sum(routine.freedom for routine in found.routines) + PRICE_OF_CLIFF * len(shifts)

    def smoother(precision: Array, cells: float) -> Smoother:
        new = Smoother({0: ruler}, hints, height)
        new.use_terms([(0,)], rows, total(precision), cells)
        return new

    white = level.weight / ((level.noise + level.rate) * level.volatility**2)
    supple = smoother(white, np.inf)
    residual = y - _trend(X, y, white, supple)
    alone = Explanation(residual, level.volatility, price + PRICE_OF_FREEDOM * supple.effective_dof())

    without_wander = Decomposition(shifts, supple, residual, None, 0.0, alone)
    if found.intermittent:
        return replace(without_wander, shifts=[])

    precision = level.weight / (np.var(residual[level.weight > 0]) + least)
    wander, stiff = replace(level, cliffs=cliffs), smoother(precision / 30, STIFF_CELLS)
    stiff.load(X, y, precision / 30)
    stiff.tune(0)
    rest = y - stiff.rows(X).times(stiff.coef)
    for _ in range(2):
        wander = _likeliest(wander, rest, least)
        lasting = 2 * _spread(wander, rest) * max(wander.memory * rows / total(level.gap), 0.5)
        rest = y - _trend(X, y, level.weight / (wander.noise * np.mean(level.volatility**2) + lasting), stiff)
    wander = _likeliest(wander, rest, least)
    mean, variance = wander.before(rest)
    price += PRICE_OF_FREEDOM * stiff.effective_dof() + PRICE_OF_WANDER
    price += PRICE_OF_CLIFF * max(int(np.count_nonzero(cliffs)) - len(shifts), 0)
    wandering = Explanation(rest - mean, np.sqrt(variance + wander.noise * wander.volatility**2), price)
    trusted = level.weight > 0
    habitual = len(found.walk.lasting_cliffs) - len(shifts) >= HABIT
    busy = supple.effective_dof() > max(BUSIEST_TREND[0], BUSIEST_TREND[1] * rows)
    changing = hints.dated and any(routine.heights is not None for routine in found.routines)
    if habitual or busy or changing or wandering.evidence(trusted) > alone.evidence(trusted):
        return Decomposition(shifts, stiff, rest, wander, _spread(wander, rest), wandering)
    return without_wander
