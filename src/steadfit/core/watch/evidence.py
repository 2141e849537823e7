"""What a first pass keeps of new rows. That of two batches joins up exactly, so order and batches change nothing."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, lexical_order

P_VALUE_EDGES = np.geomspace(1e-12, 0.1, 221)  # the upper ends of the bins in which p-values are counted
MOST_TIMED_ROWS = 2**16  # more show shorter faults in a long file, and take 41 bytes each


class Trace(NamedTuple):
    """Judged rows along time. Of too many, it keeps the first in each bin of time, as the model for logs does."""

    time: Array
    label: Array
    score: Array  # NaN for a row that is flagged for more than its distance
    flagged: Array  # by the fit's own rule
    p_value: Array
    scale: Array  # of the noise
    power: int | None = None  # once it is thinned, its bins are 2 ** power long

    def joined(self, other: "Trace") -> "Trace":
        power = max((own for own in (self.power, other.power) if own is not None), default=None)
        return Trace._make([*map(np.concatenate, zip(self[:-1], other[:-1], strict=True)), power]).bounded()

    def take(self, rows: Array) -> "Trace":
        return Trace._make([*(values[rows] for values in self[:-1]), self.power])

    def in_order(self) -> "Trace":
        if (self.time[1:] > self.time[:-1]).all():
            return self
        return self.take(lexical_order(self.score, self.label, self.time))

    def bounded(self) -> "Trace":
        if self.power is None and len(self.time) <= MOST_TIMED_ROWS:
            return self
        ordered = self.in_order()

        def firsts(power: int) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                return np.diff(np.floor(ordered.time * 2.0**-power), prepend=-np.inf) != 0

        powers = range(-64 if self.power is None else self.power, 1024)
        power = powers[bisect_left(powers, True, key=lambda power: firsts(power).sum() <= MOST_TIMED_ROWS)]
        return ordered.take(firsts(power))._replace(power=power)


class Evidence(NamedTuple):
    counts: Array  # of the rows that the fit's own rule passes, by their p-value; the last bin has all the large ones
    trace: Trace | None  # None without time

    @classmethod
    def of(cls, p_value: Array, trace: Trace | None) -> "Evidence":
        bins = P_VALUE_EDGES.searchsorted(p_value[p_value <= P_VALUE_EDGES[-1]])
        counts = np.bincount(bins, minlength=len(P_VALUE_EDGES))
        return cls(np.append(counts, len(p_value) - len(bins)), None if trace is None else trace.bounded())

    def joined(self, other: "Evidence") -> "Evidence":
        trace = None if self.trace is None or other.trace is None else self.trace.joined(other.trace)
        return Evidence(self.counts + other.counts, trace)
