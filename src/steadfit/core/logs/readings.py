"""A log's rows in the order of time. A long log is thinned to the first row in each of many bins of time.

Thinning keeps what the analysis looks at: a spike is still a spike, and a frozen or straight stretch still is one.
Like the sample of a scattered fit, it does not depend on the order of the rows, or on how they come in batches.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from steadfit.core.arrays import Array, lexical_order, median, ranked, within
from steadfit.core.model.labels import Labels, read_labels
from steadfit.core.passes.frame import Frame
from steadfit.core.passes.hashing import select
from steadfit.core.passes.sources import Batch, Source
from steadfit.core.spline.ruler import Ruler

MOST_READINGS = 2**17  # more show shorter episodes in a long log, and take longer in proportion
ONLY_COPIES = 1.05  # distinct rows for each time: with no more, rows that share a time are copies and not replicates


@dataclass(frozen=True, eq=False)
class Readings:
    time: Array
    raw: Array  # the labels as the user has them
    weight: Array | None = None
    thinned: bool = False
    rejected: Array | bool = False  # rows that another model has already ruled out
    guess: Array | float = 0.0  # at the effect of the other inputs, in the user's units
    columns: Array = field(default_factory=lambda: np.empty((0, 0)))  # (columns, rows), to fit that effect with

    @cached_property
    def _read(self) -> tuple[Labels, Array]:
        return read_labels(self.raw)

    @property
    def labels(self) -> Labels:
        return self._read[0]

    @property
    def repeated(self) -> Array:
        """The labels that occur too often for chance."""
        return self._read[1]

    @property
    def resolution(self) -> float:
        """The step to which the labels were rounded, or 0."""
        return self.labels.step * self.labels.unit

    @cached_property
    def y(self) -> Array:
        """Scaled, and cut where a square could swamp all others."""
        return np.clip(self.labels.scaled(self.raw), -1e9, 1e9)

    @cached_property
    def _gaps(self) -> Array:
        gaps = np.diff(self.time)
        return gaps[gaps > 1e-9 * (self.time[-1] - self.time[0])]

    @property
    def times(self) -> int:
        """How many distinct ones there are."""
        return len(self._gaps) + 1

    @cached_property
    def typical_step(self) -> float:
        return median(self._gaps)

    @cached_property
    def step(self) -> float:
        """The shortest usual time between rows, also those that thinning has dropped."""
        if self.thinned and self._gaps.max() < 2**53 and (self._gaps == np.rint(self._gaps)).all():
            return float(np.gcd.reduce(self._gaps.astype(np.int64)))
        short = ranked(self._gaps, 0.1)
        return float(self._gaps[np.abs(self._gaps - short) < 0.2 * short].mean())

    @cached_property
    def gap(self) -> Array:
        """The time since the row before, in typical steps."""
        return np.diff(self.time, prepend=self.time[0]) / self.typical_step


def _hashes(batch: Batch) -> Array:
    return select(batch.X, batch.y, batch.groups, list(range(batch.X.shape[1])), 0, np.array(1.0))[1]


def _least_in_bin(bins: Array, key: Array) -> Array:
    least = np.full(MOST_READINGS + 1, key.max(initial=0))
    np.minimum.at(least, bins, key)
    return key == least[bins]


def _thinned(column: int, ruler: Ruler | None, batch: Batch) -> Batch:
    """Among rows of one time, the hash decides which is first."""
    if ruler is None:
        return batch
    bins = (ruler.place(batch.X[:, column]) * MOST_READINGS).astype(np.intp)
    earliest = _least_in_bin(bins, batch.X[:, column])
    batch, bins = batch.take(earliest), bins[earliest]
    first = np.flatnonzero(_least_in_bin(bins, _hashes(batch)))
    return batch.take(first[np.unique(bins[first], return_index=True)[1]])


def _timed(column: int, frame: Frame, ruler: Ruler | None, batch: Batch) -> Batch:
    batch = batch.weighted()
    return _thinned(column, ruler, batch.take(within(batch.X, *frame.reach) & ~np.isnan(batch.X[:, column])))


def _joined(column: int, ruler: Ruler | None, earlier: Batch, later: Batch) -> Batch:
    return _thinned(column, ruler, earlier.joined(later))


def is_thinned(rows: int) -> bool:
    return rows > MOST_READINGS


def rows_in_time(source: Source, rows: int, frame: Frame, column: int) -> Batch:
    """Without those that lack a time or have far inputs. The source has so many `rows`."""
    ruler = frame.rulers[column] if is_thinned(rows) else None
    batch = source.total(partial(_timed, column, frame, ruler), partial(_joined, column, ruler))
    assert batch is not None
    time, hashes = batch.X[:, column], _hashes(batch)
    order = np.arange(len(time)) if (time[1:] > time[:-1]).all() else lexical_order(hashes, time)
    distinct = np.append(True, np.diff(hashes[order]) != 0)[: len(order)]
    are_copies = np.count_nonzero(distinct) <= ONLY_COPIES * (np.count_nonzero(np.diff(time[order])) + 1)
    return batch.take(order[distinct] if are_copies else order)
