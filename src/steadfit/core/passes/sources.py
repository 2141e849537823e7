"""Where rows come from. The fit only ever asks a source to add up what some function makes of each batch."""

from collections.abc import Callable, Iterable
from functools import reduce
from math import ceil
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from steadfit.core.arrays import Array, is_empty
from steadfit.core.model.surface import has_holes
from steadfit.core.runtime.threads import ordered_map

Result = TypeVar("Result")

CHUNK_VALUES = 2**18  # of X: larger chunks spend less time in Python, smaller ones take less memory


class Batch(NamedTuple):
    X: Array
    y: Array
    weight: Array | None = None
    groups: Array | None = None  # their keys, from `group_keys`

    def take(self, rows: Array | slice) -> "Batch":
        X = self.X[rows] if isinstance(rows, slice) or rows.dtype == bool else self.X.take(rows, axis=0)
        return Batch(X, self.y[rows], *(None if a is None else a[rows] for a in (self.weight, self.groups)))

    def usable(self) -> Array | None:
        """Marks the rows that have some weight and some input. None if all do."""
        rows = ~is_empty(self.X) if has_holes(self.X) else None
        if self.weight is not None:
            rows = self.weight > 0 if rows is None else rows & (self.weight > 0)
        return None if rows is None or rows.all() else rows

    def weighted(self) -> "Batch":
        """The rows that `usable` marks."""
        return self if (rows := self.usable()) is None else self.take(rows)

    def chunks(self) -> Iterable["Batch"]:
        """Of equal size, so that threads finish together."""
        rows, most = len(self.y), max(4096, CHUNK_VALUES // self.X.shape[1])
        if rows <= most:
            return [self] if rows else []
        size = ceil(rows / (2 * ceil(rows / (2 * most))))
        return (self.take(slice(start, start + size)) for start in range(0, rows, size))

    def joined(self, *others: "Batch") -> "Batch":
        if not others:
            return self
        X, y, weight, groups = (None if a[0] is None else np.concatenate(a) for a in zip(self, *others, strict=True))
        assert X is not None
        assert y is not None
        return Batch(X, y, weight, groups)


class Source(Protocol):
    def total(self, work: Callable[[Batch], Result], join: Callable[[Result, Result], Result]) -> Result | None:
        """Joins the results of `work` on batches that together hold every row once, in order. None without rows."""


class Batches:
    """Rows that can be read again and again, on this machine's threads."""

    def __init__(self, read: Callable[[], Iterable[Batch]], n_jobs: int | None) -> None:
        self.read, self.n_jobs = read, n_jobs

    def total(self, work: Callable[[Batch], Result], join: Callable[[Result, Result], Result]) -> Result | None:
        results = ordered_map(work, (chunk for batch in self.read() for chunk in batch.chunks()), self.n_jobs)
        first = next(results, None)
        return None if first is None else reduce(join, results, first)
