"""The trusted rows less their routines, as a walk: its usual moves, and the cliffs that stand out among them."""

from functools import cached_property
from math import log
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from steadfit.core.arrays import Array, median, ranked
from steadfit.core.logs.faults.episodes import HABIT, SPIKE_ROWS, Episode, nth_largest, runs
from steadfit.core.logs.faults.spikes import Judged

SHEER_STEP = 3.5  # times the median of the steps around it: a smaller step is part of a slope
STEPS_AROUND = 15
MOST_CLIFFS = 2000  # the largest so many are kept


class Cliff(NamedTuple):
    """Sheer steps in one direction that follow each other."""

    start: int  # the first row that has moved
    stop: int  # the first that has arrived
    size: float


class Walk:
    """Its rows are numbered among the trusted ones."""

    def __init__(self, time: Array, y: Array, judged: Judged) -> None:
        self.rows = np.flatnonzero(judged.trusted)
        self.time, self.y = time[self.rows], y[self.rows]
        self.step, self.step_error = judged.step[self.rows], judged.step_error[self.rows]
        self.step[0] = 0.0
        self._significant = judged.level.cliffs[self.rows] > 0

    @cached_property
    def _variogram(self) -> tuple[Array, Array]:
        lags = 2 ** np.arange(max(int(np.log2(len(self.y) / 2)), 0) + 1)
        stride = len(self.y) // 4000 + 1
        changes = [ranked(np.abs(self.y[lag::stride] - self.y[:-lag:stride]), 0.6) for lag in lags]
        # Noise is a part of those changes, but it averages out of a stretch.
        noise = changes[0] ** 2 - min(ranked(self.step_error), changes[0]) ** 2
        moves = np.sqrt(np.maximum(np.square(changes) - noise, ranked(self.step_error, 0.1) ** 2))
        return lags * (self.time[-1] - self.time[0]) / len(self.y), np.maximum.accumulate(moves)

    def usual_change(self, time: Array | float) -> Array:
        """How far the level commonly moves in such a time."""
        return np.asarray(np.interp(time, *self._variogram))

    @cached_property
    def large_step(self) -> float:
        """One that the log often takes."""
        size = np.abs(self.step)
        return max(min(nth_largest(size, HABIT), 3 * ranked(size, 0.99)), ranked(self.step_error))

    @cached_property
    def cliffs(self) -> list[Cliff]:
        """Steps that stand far above those around them, and above what a gap in the log would explain."""
        size, gap = np.abs(self.step), np.diff(self.time, prepend=self.time[0])
        around = median_filter(np.abs(np.diff(self.y, prepend=self.y[0])), STEPS_AROUND, mode="mirror")
        noisy = self.step_error < ranked(around)  # where noise hides a step, the rows on both sides show it
        sheer = (size > SHEER_STEP * around) & (self._significant | (size > self.large_step))
        sheer |= self._significant & noisy & (around < 2.5 * ranked(around))
        sheer &= (gap <= 3 * ranked(gap, 0.9)) | (size > SHEER_STEP * self.usual_change(gap))
        found = [
            Cliff(
                int(start),
                int(stop) - 1,
                float(self.step[start] if stop == start + 1 else self.y[stop - 1] - self.y[start - 1]),
            )
            for sign in (-1, 1)
            for start, stop in zip(*runs(sheer & (sign * self.step > 0)), strict=True)
        ]
        found = [cliff for cliff in found if cliff.size * self.step[cliff.start] > 0]
        return sorted(sorted(found, key=lambda cliff: -abs(cliff.size))[:MOST_CLIFFS])

    def _steady_cliffs(self, length: int) -> list[Cliff]:
        """Those with a steady level for so many rows on both sides, unlike the leaps of a sensor that stutters."""

        def is_steady(rows: slice, cliff: Cliff) -> bool:
            return bool(np.abs(np.diff(self.y[rows])).max(initial=0) < abs(cliff.size) / 3)

        return [
            cliff
            for cliff in self.cliffs
            if is_steady(slice(max(cliff.start - length, 0), cliff.start), cliff)
            and is_steady(slice(cliff.stop, cliff.stop + length), cliff)
        ]

    @cached_property
    def lasting_cliffs(self) -> list[Cliff]:
        return self._steady_cliffs(HABIT)

    @cached_property
    def moves_by_cliffs(self) -> bool:
        """Whether the level often leaps both up and down, as that of a pump or a set point does.

        From `HABIT` leaps in all, they set `large_step` themselves, and so none of them is rare. So few or such brief
        leaps count only if they are most of the large cliffs: among many, some look steady by chance.
        """

        def large(cliffs: list[Cliff]) -> list[bool]:
            return [cliff.size > 0 for cliff in cliffs if abs(cliff.size) > self.large_step / 2]

        def each_way(upward: list[bool]) -> int:
            return min(sum(upward), len(upward) - sum(upward))

        steady = large(self._steady_cliffs(SPIKE_ROWS + 1))
        if each_way(steady) >= HABIT / 2 and 2 * len(steady) > len(large(self.cliffs)):
            return True
        return each_way(large(self.lasting_cliffs)) >= HABIT

    def rarity(self, cliff: Cliff) -> float:
        """The log of its steepest step over those that the log often takes, up to 2."""
        steepest = np.abs(self.step[cliff.start : cliff.stop + 1]).max()
        return min(log(steepest / self.large_step), 2.0)

    def before(self, row: int, rows: int = 3) -> float:
        return median(self.y[max(row - rows, 0) : row])

    def after(self, row: int, rows: int = 3) -> float:
        """The level from that row on."""
        return median(self.y[row : row + rows])

    def surroundings(self, start: int, stop: int) -> float:
        """The level around a stretch, over four times its length on each side."""
        reach = 4 * (stop - start) + 10
        return median(np.concatenate([self.y[max(start - reach, 0) : start], self.y[stop : stop + reach]]))

    def episode(self, start: int, stop: int, reason: str, gain: float, size: float = 0.0) -> Episode:
        """In the numbers of all rows. It takes in a few rejected rows at its ends."""
        first, last = int(self.rows[start]), int(self.rows[stop - 1]) + 1
        if start and first - self.rows[start - 1] <= HABIT:
            first = int(self.rows[start - 1]) + 1
        if stop < len(self.rows) and self.rows[stop] - last < HABIT:
            last = int(self.rows[stop])
        return Episode(first, last, "spike" if last - first <= SPIKE_ROWS else reason, gain, size)
