"""What pictures and reports need of any number of rows, in bounded memory: exact counts, a sample, the worst rows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.far_inputs import data_box
from steadfit.estimators.inputs._columns import marked
from steadfit.files.read.dataset import placed
from steadfit.files.verdicts import takes_holes

SAMPLE_ROWS = 20_000  # drawn evenly from all rows: more take longer to draw and only darken the picture
COVER_CELLS = 56  # per side of a grid in which each occupied cell keeps a row, so that thin parts stay visible
WORST_ROWS = 25
TICKET_SEED = 0x5EADF17D16E57  # one that nobody makes data with: the tickets would then be the inputs themselves


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows with the verdict on each. `score` is NaN for a model that does not screen."""

    X: Array
    y: Array
    expected: Array
    score: Array
    flagged: Array
    reason: Array
    p_value: Array
    number: Array  # counted from 1
    time: Array  # the number again, if the rows have none

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, which: Any) -> "Rows":
        return Rows(*(values[which] for values in vars(self).values()))

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def residual(self) -> Array:
        with np.errstate(over="ignore"):
            return self.y - self.expected

    @property
    def badness(self) -> Array:
        """How far off each row is: in noise units where they are known."""
        return np.nan_to_num(np.abs(self.residual if np.isnan(self.score).all() else self.score))

    @property
    def rarity(self) -> Array:
        """It grows as the p-value falls. Rows that have none come after all others, by their badness."""
        with np.errstate(divide="ignore"):
            return np.where(np.isnan(self.p_value), -1 / (1 + self.badness), -np.log(self.p_value))

    def ranked(self) -> "Rows":
        return self[np.lexsort((self.number, -self.badness, -self.rarity))]


def _smallest(values: Array, count: int) -> Array:
    return np.argpartition(values, count)[:count] if len(values) > count else np.arange(len(values))


def _cover(points: Array, ticket: Array) -> Array:
    """A mask of the point with the lowest ticket in each cell of a grid over the (rows, 2) `points`."""
    points = np.nan_to_num(points) / 2  # halved, so that no difference overflows
    low, high = data_box(points)
    place = (np.clip(points, low, high) - low) / np.where(high > low, high - low, 1)
    column, row = (place * (COVER_CELLS - 1e-9)).astype(np.intp).T
    cell = column * COVER_CELLS + row
    lowest = np.full(COVER_CELLS**2, np.inf)
    np.minimum.at(lowest, cell, ticket)
    return ticket == lowest[cell]


class Digest:
    """Takes one model's rows a batch at a time.

    `rows` counts all of them, `skipped` those that lack a value that the model needs, `outside` those past its range,
    which are drawn but not judged, and `reasons` the `flagged` ones by reason.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.rows = self.skipped = self.outside = self.flagged = 0
        self.reasons: Counter[str] = Counter()
        none = np.empty(0)
        X = np.empty((0, model.n_features_in_))
        self.sample = Rows(X, none, none, none, none.astype(bool), none.astype(str), none, none.astype(np.int64), none)
        self._worst: dict[str, Rows] = {}
        self._tickets = none
        self._random = np.random.default_rng(TICKET_SEED)

    @property
    def used(self) -> int:
        return self.rows - self.skipped

    @property
    def judged(self) -> bool:
        """Whether anything told good rows from bad ones."""
        return hasattr(self.model, "screen") or self.flagged > 0

    @property
    def even(self) -> Array:
        """Which rows of `sample` were drawn evenly. The others are there because their surroundings are thin."""
        even = np.zeros(len(self.sample), bool)
        even[_smallest(self._tickets, SAMPLE_ROWS)] = True
        return even

    def add(
        self, X: Array, y: Array, verdict: Any = None, numbers: Array | None = None, time: Array | None = None
    ) -> None:
        """`verdict` is what `screen` returned for these rows, and `numbers` says where they stand in their file."""
        X, y = np.asarray(X, float), np.asarray(y, float)
        if not len(y):
            return
        complete = placed(X, takes_holes(self.model)) & ~np.isinf(X).any(axis=1) & np.isfinite(y)
        numbers = np.arange(self.rows + 1, self.rows + len(y) + 1) if numbers is None else np.asarray(numbers)
        rows = Rows(X, y, *self._verdict(X, y, complete, verdict), numbers, numbers if time is None else time)
        complete &= rows.reason != "missing"
        rows = rows if complete.all() else rows[complete]
        self.rows += len(y)
        self.skipped += len(y) - len(rows)
        self.outside += int(np.count_nonzero(rows.reason == "outside"))
        self.flagged += int(rows.flagged.sum())
        self._keep_worst(rows[rows.flagged] if self.judged else rows)
        self._keep_sample(rows)

    def worst(self) -> Rows:
        """The flagged rows with the least p-values, least first; and the worst row of each reason that those lack."""
        pools = [pool for reason, pool in self._worst.items() if reason or not self.flagged]
        rows = sum(pools, self.sample[:0]).ranked()
        return rows[np.union1d(np.arange(len(rows))[:WORST_ROWS], np.unique(rows.reason, return_index=True)[1])]

    def _verdict(self, X: Array, y: Array, complete: Array, verdict: Any) -> tuple[Array, Array, Array, Array, Array]:
        if verdict is None and hasattr(self.model, "screen"):
            verdict = self.model.screen(marked(self.model, X), y)
        if verdict is not None:
            return verdict.expected, verdict.score, verdict.flagged, np.asarray(verdict.reason), verdict.p_value
        expected = np.full(len(y), np.nan)
        if complete.any():
            expected[complete] = self.model.predict(marked(self.model, X[complete]))
        return expected, np.full(len(y), np.nan), np.zeros(len(y), bool), np.full(len(y), ""), np.full(len(y), np.nan)

    def _keep_worst(self, rows: Rows) -> None:
        rarity, left = rows.rarity, np.ones(len(rows), bool)
        while left.any():  # there are few reasons, and comparing strings is quicker than sorting them
            reason = str(rows.reason[left.argmax()])
            members = np.flatnonzero(rows.reason == reason)
            left[members] = False
            if self.judged:
                self.reasons[reason] += len(members)
            pool = self._worst.get(reason, rows[:0]) + rows[members[_smallest(-rarity[members], WORST_ROWS)]]
            self._worst[reason] = pool.ranked()[:WORST_ROWS]

    def _keep_sample(self, rows: Rows) -> None:
        """Each row draws a ticket once, and low tickets win, so early and late rows have the same chance."""
        tickets = self._random.random(len(rows))
        keep = self._winners(rows, tickets)  # thinned before it is joined, so that a large batch is not copied
        rows, tickets = self.sample + rows[keep], np.concatenate([self._tickets, tickets[keep]])
        keep = self._winners(rows, tickets)
        self.sample, self._tickets = rows[keep], tickets[keep]

    @staticmethod
    def _winners(rows: Rows, tickets: Array) -> Array:
        keep = np.zeros(len(rows), bool)
        keep[_smallest(tickets, SAMPLE_ROWS)] = True
        if not keep.all():
            inputs = rows.X.shape[1]
            plane = rows.X if inputs == 2 else np.column_stack([rows.X[:, 0] if inputs == 1 else rows.expected, rows.y])
            for kind in (rows.flagged, ~rows.flagged):
                if kind.any():
                    keep[kind] |= _cover(plane[kind], tickets[kind])
        return keep
