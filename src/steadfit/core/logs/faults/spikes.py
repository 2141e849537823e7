"""Judges single rows. An honest one lies near what its neighbours predict, and junk could be anywhere."""

from collections.abc import Sequence
from dataclasses import replace
from math import lgamma, pi
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.logs.level import Estimate, Level, combined
from steadfit.core.logs.volatility import volatility_of

STUDENT_FREEDOMS = (3.0, 4.0, 6.0, 10.0, 30.0)  # of the honest errors' law: fewer would pass any spike for a gust
FIRST_WINDOWS = (7, 17)  # rows of the running median that the first guess rests on; and where junk is common
LITTER = 0.015  # the share of rows that are lone spikes, from which junk is common
FAR_JUNK = 0.2  # of the range of the middle 60% of the labels: rows so far from their neighbours count for that share
FIRST_SPIKE = 4.0  # in median steps: how far from that median the first guess rejects a row
FIRST_CLIFF = 10.0  # in median steps
CLIFF = 5.0  # in standard errors: a step of the level that is so large is free to be as large as it likes
NOISY_STEP = 5.0  # times the usual step: a larger one is a move of the level, and no mere noise
FAR_BEYOND = 5.0  # in ranges of the labels
CLIFF_TOP = 0.02  # of a cliff: the standard error of a row at its top, such as the first of a storm
SPIKE_ROUNDS = 4
RAREST_JUNK = 0.1  # rows that are expected to be junk in a log that shows none


class ErrorLaw(NamedTuple):
    """Student's law for honest rows, and a flat one for junk."""

    freedom: float
    width: float  # of Student's law, in a row's scale
    junk_share: float
    reach: float  # so far from the level junk is flat, and beyond it thins out

    @property
    def deviation(self) -> float:
        """Roughly the standard deviation of honest scores, were their far tails cut off."""
        return self.width * (1 + 0.7 / self.freedom)

    def honest(self, score: Array) -> Array:
        freedom = self.freedom
        constant = np.exp(lgamma((freedom + 1) / 2) - lgamma(freedom / 2)) / (np.sqrt(freedom * pi) * self.width)
        return constant * np.exp(-(freedom + 1) / 2 * np.log1p((score / self.width) ** 2 / freedom))

    def junk(self, error: Array) -> Array:
        return 0.4 / self.reach / np.maximum(np.abs(error) / self.reach, 1) ** 2

    def trust(self, error: Array, scale: Array) -> Array:
        """The chance that each row is honest."""
        honest = (1 - self.junk_share) * self.honest(error / scale) / scale
        return honest / (honest + self.junk_share * self.junk(error) + 1e-300)

    def refitted(self, error: Array, scale: Array) -> "ErrorLaw":
        """Steps of expectation and maximisation."""
        law, square = self, (error / scale) ** 2
        for _ in range(2):
            trust = law.trust(error, scale)
            weight = trust * (law.freedom + 1) / (law.freedom + square / law.width**2)
            width = np.sqrt(total(weight * square) / (total(weight) + 1e-300))
            share = min((len(trust) - total(trust) + RAREST_JUNK) / len(trust), 0.5)
            law = law._replace(width=max(float(width), 0.5), junk_share=share)
        counts = np.bincount((8 * np.arcsinh(np.sqrt(square))).astype(np.intp), trust)
        middles = np.sinh((np.arange(len(counts)) + 0.5) / 8)
        laws = [law._replace(freedom=other, width=law.deviation / (1 + 0.7 / other)) for other in STUDENT_FREEDOMS]
        return max(laws, key=lambda other: float(counts @ np.log(other.honest(middles) + 1e-300)))


class Judged(NamedTuple):
    """Per row, unless it says otherwise."""

    level: Level  # whose weights say which rows are trusted
    law: ErrorLaw
    littered: bool  # of the whole log: see `is_littered`
    error: Array  # from the level without that row
    scale: Array  # of that error
    step: Array  # of the level, just before the row
    step_error: Array  # its standard error, were it no cliff

    @property
    def trusted(self) -> Array:
        return self.level.weight > 0.5

    @property
    def standard_error(self) -> Array:
        return self.scale * self.law.deviation


def _off_median(y: Array, window: int) -> Array:
    return np.abs(y - median_filter(y, window, mode="mirror"))


def is_littered(y: Array) -> bool:
    """Whether junk is so common that several rows of it often come together by chance."""
    step, across = np.abs(np.diff(y)), np.abs(y[3:-1] - y[1:-3])
    leap, calm = np.minimum(step[1:-2], step[2:-1]), np.maximum(across, np.minimum(step[:-3], step[3:]))
    far = max(FAR_JUNK * (ranked(y, 0.8) - ranked(y, 0.2)), FIRST_SPIKE * ranked(step, 0.4))
    return int(np.count_nonzero(leap > np.maximum(FIRST_SPIKE * calm, far))) > max(LITTER * len(y), 3)


def _first_guess(gap: Array, y: Array, usable: Array, least: float, littered: bool) -> Level:
    """Rejects what lies far from a running median. Honest peaks are among that, and are taken back later."""
    rows = np.flatnonzero(usable)
    off, step = _off_median(y[rows], FIRST_WINDOWS[littered]), np.abs(np.diff(y[rows], append=y[rows[-1]]))
    if littered:
        usual = median_filter(off, 5 * FIRST_WINDOWS[1], mode="mirror")
    else:
        usual = np.maximum(median_filter(step, 5 * FIRST_WINDOWS[0], mode="mirror"), ranked(step))
    rows = rows[off <= FIRST_SPIKE * np.maximum(usual, least)]
    weight, cliffs, step = np.zeros(len(y)), np.zeros(len(y)), np.diff(y[rows])
    typical = max(ranked(np.abs(step), 0.75), least)
    weight[rows], cliffs[rows[1:]] = 1.0, step**2 * (np.abs(step) > FIRST_CLIFF * typical)
    return Level(gap, weight, np.ones(len(y)), cliffs, typical**2 / 4, typical**2 / 4)


def _left_out(level: Level, y: Array) -> Estimate:
    """The prediction of each row by the others. Where those before and after disagree, it may side with either."""
    before, after = level.before(y), level.after(y)
    mean, variance = combined(before, after)
    disagreement = np.maximum((after.mean - before.mean) ** 2 - 2 * (before.variance + after.variance), 0)
    # A cliff is put at a trusted row, but the rejected ones just before it may lie on either side.
    rows, rejected = np.flatnonzero(level.weight), np.flatnonzero(level.weight == 0)
    following = rows[np.minimum(rows.searchsorted(rejected), len(rows) - 1)]
    beyond = (level.cliffs[following] > 0) & (np.abs(y[rejected] - y[following]) < np.abs(y - mean)[rejected])
    mean[rejected[beyond]] = y[following[beyond]]
    variance[rejected[beyond]] += level.cliffs[following[beyond]] * CLIFF_TOP**2
    return Estimate(mean, variance + disagreement / 4 + level.noise * level.volatility**2)


def _gusts(y: Array, trusted: Array) -> Array:
    """A variance for each row, from the two steps that trusted rows take on either side, beyond what noise explains.

    So the top of a storm is judged by the storm's own steps, and a spike by those of the calm around it.
    """
    step = np.abs(np.diff(y[trusted]))
    excess = np.pad(np.maximum(step**2 - (NOISY_STEP * ranked(step, 0.6)) ** 2, 0), (3, 4))
    larger, earlier = np.maximum(excess[:-1], excess[1:]), np.cumsum(trusted) - trusted
    return np.maximum(larger[earlier], larger[earlier + 3 + trusted])


def _steps(level: Level, y: Array) -> tuple[Array, Array]:
    """Harvey and Koopman's auxiliary residuals: the step before each trusted row, and its standard error."""
    before, after = level.before(y), level.after(y, own=True)
    variance = np.maximum(before.variance - level.cliffs, 0) + after.variance
    return (after.mean - before.mean) * (level.weight > 0.5), np.sqrt(variance)


def _with_cliffs(level: Level, y: Array) -> Level:
    """In noise, the rows beside a cliff show it too, so only the sharpest within the filter's reach is taken."""
    step, error = _steps(level, y)
    sharpness = np.abs(step) / error
    reach = int(min(2 * np.sqrt(level.noise / level.rate), len(y) / 50))
    sharpest = (sharpness == maximum_filter1d(sharpness, 2 * reach + 1)) | (level.cliffs > 0)
    return replace(level, cliffs=step**2 * (sharpest & (sharpness > CLIFF)))


def trust_all(gap: Array, y: Array, usable: Array, least: float, classes: Sequence[Array]) -> Judged:
    """For noise that Student's law does not suit. Only what lies far beyond all the usual labels is left out."""
    low, high = ranked(y[usable], 0.02), ranked(y[usable], 0.98)
    weight = usable * (np.abs(y - (low + high) / 2) <= FAR_BEYOND * (high - low) + least) * 1.0
    level = Level(gap, weight, np.ones(len(y)), np.zeros(len(y)), 1.0, 1.0).tuned(y, least**2)
    mean, variance = _left_out(level, y)
    size = volatility_of((y - mean) / np.sqrt(variance), weight, np.full(len(y), 3.0), classes, slow=True)
    level = replace(level, volatility=np.sqrt(size / size.mean()))
    law = ErrorLaw(STUDENT_FREEDOMS[0], 1.0, RAREST_JUNK / len(y), high - low + least)
    return Judged(level, law, False, y - mean, np.sqrt(variance), *_steps(level, y))


def judge_rows(gap: Array, y: Array, usable: Array, least: float, classes: Sequence[Array], side: int) -> Judged:
    """`least` is the smallest noise that labels can show, and `side` is the hint `outliers`."""
    littered = is_littered(y[usable])
    level = _first_guess(gap, y, usable, least, littered)
    kept = y[level.weight > 0]
    reach = max(1.5 * (ranked(kept, 0.99) - ranked(kept, 0.01)), 20 * np.sqrt(level.noise))
    law, size = ErrorLaw(10.0, 1.0, max(1 - len(kept) / np.count_nonzero(usable), 0.01), reach), None
    for turn in range(SPIKE_ROUNDS):
        if turn % 2 == 0:
            level = level.tuned(y, least**2)
        mean, variance = _left_out(level, y)
        error, per_volatility = y - mean, np.sqrt(variance) / level.volatility
        standard = error / per_volatility
        size = volatility_of(standard, level.weight, np.full(len(y), 3.0) if size is None else size, classes, littered)
        volatility = np.maximum(size * np.sqrt(pi / 2), least / np.sqrt(level.noise + level.rate))
        scale = np.sqrt((volatility * per_volatility) ** 2 + (0 if littered else _gusts(y, level.weight > 0)))
        law = law.refitted(error[usable], scale[usable])
        trusted = usable & ((law.trust(error, scale) > 0.5) | (side * error < 0))
        level = _with_cliffs(replace(level, weight=trusted * 1.0, volatility=volatility), y)
    return Judged(level, law, littered, error, scale, *_steps(level, y))
