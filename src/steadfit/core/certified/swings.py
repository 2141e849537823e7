"""Room in a corridor for the seasons of a log, which swing far past the quartiles of a window.

Whether a fit has seasons is the attacker's to decide, so the room comes from order statistics of the labels. It grows
where neighbouring rows differ far less than the rows of a window do, and so is next to none where the spread is noise.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import rank_filter

from steadfit.core.arrays import Array, lexical_order
from steadfit.core.certified.corridor_plan import Stage
from steadfit.core.certified.corridor_scale import median_bounds

EVEN_GAPS = 1.15  # the largest ratio of two gaps that count as equal: more allows a looser clock, and more chance
NOISE_STEPS = 2.0  # median steps between the quartiles that count as noise: more clip more seasons, and prove more
SWING = 0.75  # times the spread beyond that is added at each end: more lets sharper peaks pass, and proves less
FLANK = 2  # windows of rows to each side show a routine: more let rarer ones pass, and prove less in a valley
FLANK_NOISE_STEPS, FLANK_SWING = 5.0, 0.5  # as above, for the flanks' ends, which lie further out than quartiles
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it permutes the labels' bits


class OrderedRows(NamedTuple):
    """Rows in the order of their levels and times."""

    times: Array
    y: Array
    steps: Array  # the sizes of the label's changes from one row to the next, sorted
    even: int  # pairs of consecutive gaps in time that are about equal

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, times: Array, levels: Array, y: Array) -> "OrderedRows":
        """`levels` is (categories, rows). The order of tied rows depends on their labels, but not on their size."""
        order = lexical_order((y + 0.0).view(np.uint64) * SCRAMBLE, times, *levels)
        times, y = times[order], y[order]
        gaps = np.diff(times)
        even = np.maximum(gaps[1:], gaps[:-1]) < EVEN_GAPS * np.minimum(gaps[1:], gaps[:-1])
        return cls(times, y, np.sort(np.abs(np.diff(y))), int(even.sum()))

    def swings(self, dated: bool, changed: int) -> "Swings | None":
        """The most room that `changed` rows can bring about. None unless the rows are dated or mostly evenly spaced.

        Taking a row out of the order and putting one in makes at most 3 new steps, and at most 5 new pairs of gaps.
        """
        if not dated and 2 * (self.even + 5 * changed) <= len(self.y) - changed:
            return None
        return Swings(self.times, self.y, max(median_bounds(self.steps, 3 * changed)[0], 0.0))


@dataclass(frozen=True, eq=False)
class Swings:
    """The room that a log's corridor gets."""

    times: Array
    y: Array
    step: float  # the median change of the label from one row to the next
    _filtered: dict[tuple[int, int], Array] = field(default_factory=dict)

    def room(self, spread: Any) -> Any:
        """What a window's corridor gains at each end, if its quartiles are `spread` apart."""
        return SWING * np.fmax(spread - NOISE_STEPS * self.step, 0)

    def _ranked_in_runs(self, length: int, rank: int) -> Array:
        """For each first row, that order statistic, from 0, of `length` consecutive rows."""
        if (length, rank) not in self._filtered:
            self._filtered[length, rank] = rank_filter(self.y, rank, length)[length // 2 :]
        return self._filtered[length, rank]

    def flanks(self, at: Array, stage: Stage, changed: int) -> tuple[Array, Array]:
        """Ends that the labels reach both before and after each time, as a routine does and a trend does not.

        A routine such as working hours can fill less than a quarter of a window. A flank has more rows than a window,
        and the same depth. As in a window, each changed row shifts its order statistics by at most one rank.
        """
        length, rank = min(FLANK * stage.rows, len(self.y)), stage.depth - changed
        after = self.times.searchsorted(at)
        starts = np.clip([after - length, after], 0, len(self.y) - length)
        low = self._ranked_in_runs(length, rank - 1)[starts].max(axis=0)
        high = self._ranked_in_runs(length, length - rank)[starts].min(axis=0)
        room = FLANK_SWING * np.fmax(high - low - FLANK_NOISE_STEPS * self.step, 0)
        return low - room, high + room
