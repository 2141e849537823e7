"""Which rows of a small experiment are bad: the set with the highest posterior probability that a climb finds."""

from collections.abc import Iterator
from math import lgamma

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.small.averaging import Average, Design

BAD_SHARE = (0.5, 25.0)  # the beta prior of the share of bad rows: the first one has odds of about 1 in 50
IN_BLOCK, BLOCK_SPREAD = 0.3, 0.1  # the chance that a bad row is followed by one like it; and how like, in label ranges
# A row is tried without if its score exceeds the first, or the second as a share of the largest that so few rows allow.
SUSPICIOUS = (2.8, 0.6)
WITHIN_REACH = 5.0  # in standard errors: rejected rows that lie nearer are tried together
MOST_MOVES, MOST_RUNS = 10, 3  # of a climb, and of the runs of rejected rows that one move tries: time against reach
FEWEST_KEPT = 5  # rows


class RowSearch:
    """Only the `usable` rows are ever trusted. The other arguments are for `Average`."""

    def __init__(
        self, design: Design, y: Array, count: Array, precision: Array, least_noise: float, usable: Array
    ) -> None:
        self.design, self.y, self.count, self.precision, self.usable = design, y, count, precision, usable
        self.least_noise = least_noise
        ordered = np.sort(y[usable])
        trimmed = max(len(ordered) // 10, 1)
        self.spread = max(float(ordered[-1 - trimmed] - ordered[trimmed]), least_noise)
        self.junk = 1 / (2 * self.spread * (1 + np.abs(y - median(ordered)) / self.spread) ** 2)
        self._averages: dict[bytes, Average] = {}

    def average(self, trusted: Array) -> Average:
        if (key := trusted.tobytes()) not in self._averages:
            self._averages[key] = Average(self.design, self.y, self.count * trusted, self.precision, self.least_noise)
        return self._averages[key]

    def log_probability(self, trusted: Array) -> float:
        """Up to a constant. A bad row is junk with long tails, or goes on from the bad row before it."""
        rows, kept = np.flatnonzero(self.usable & ~trusted), np.count_nonzero(trusted)
        if kept < max(FEWEST_KEPT, len(rows)) or self.count @ trusted < 3 or np.ptp(self.design.site[trusted]) < 2:
            return -np.inf
        bad, good = BAD_SHARE
        log_prior = lgamma(bad + len(rows)) + lgamma(good + kept)
        density, width = self.junk[rows], BLOCK_SPREAD * self.spread
        alike = 1 / (np.pi * width * (1 + (np.diff(self.y[rows]) / width) ** 2))
        density[1:] += (np.diff(rows) == 1) * alike * IN_BLOCK * (good + kept) / (bad + len(rows))
        return self.average(trusted).log_evidence + log_prior + float(self.count[rows] @ np.log(density))

    def _moves(self, trusted: Array) -> Iterator[Array]:
        """Drops the worst row or two; or takes in the nearest rejected row, all plausible ones, or a run of them."""
        average, rows = self.average(trusted), np.arange(len(trusted))
        scores = np.abs(average.scores_of_rows())
        worst = np.argsort(-scores, kind="stable")[:2]
        limit = min(SUSPICIOUS[0], SUSPICIOUS[1] * np.sqrt(average.dof))
        for count in range(1, np.count_nonzero(scores[worst] > limit) + 1):
            yield trusted & ~np.isin(rows, worst[:count])
        if not (rejected := self.usable & ~trusted).any():
            return
        posterior, nodes = average.posterior(), self.design.site_nodes[self.design.site]
        variance = np.abs(posterior.covariance.diagonal()[nodes]) + posterior.noise_variance / self.precision
        apart = np.where(rejected, np.abs(self.y - posterior.mean[nodes]) / np.sqrt(variance), np.inf)
        yield trusted | (rows == apart.argmin())
        yield trusted | (apart < WITHIN_REACH)
        run = np.cumsum(trusted)
        lengths = np.bincount(run, rejected)
        for longest in np.argsort(-lengths, kind="stable")[: min(MOST_RUNS, np.count_nonzero(lengths > 1))]:
            yield trusted | (rejected & (run == longest))

    def _climbed(self, trusted: Array) -> Array:
        for _ in range(MOST_MOVES):
            best = max([trusted, *self._moves(trusted)], key=self.log_probability)
            if best is trusted:
                break
            trusted = best
        return trusted

    def best(self, trusted: Array) -> Array | None:
        """The best set that is reached from `trusted` or from all rows. None if neither has rows enough."""
        starts = [trusted]
        if np.count_nonzero(self.usable & ~trusted) < MOST_MOVES or not np.isfinite(self.log_probability(trusted)):
            starts.append(self.usable)
        starts = [start for start in starts if np.isfinite(self.log_probability(start))]
        if not starts:
            return None
        best = max(map(self._climbed, starts), key=self.log_probability)
        return max([best, self.usable], key=self.log_probability)
