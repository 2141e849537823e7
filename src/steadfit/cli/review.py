"""Judges the rows of some models, and gathers what was found of all."""

import heapq
from collections.abc import Container, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from steadfit.cli.facts import Facts, clipping, counts_of, model_facts, totals_of
from steadfit.core.arrays import Array
from steadfit.files.annotate import Tallies
from steadfit.files.bundle import Column
from steadfit.files.events import EventFinder, Events
from steadfit.files.grouping import Batches
from steadfit.files.read.dataset import Rows
from steadfit.files.spool import Shelf
from steadfit.files.verdicts import Totals, judges

MOST_NOTABLE = 1000  # values that the text and the report list; --json has them all
EVENT_TABLES = 1000  # are joined into one: many small ones take much memory


class Wanted(NamedTuple):
    inputs: Sequence[Column]
    levels: Sequence[Sequence[str]]
    fitted: bool = False  # whether the facts include what each model learned from these rows
    band: float | None = None  # its level
    events: bool = False
    time: Column | None = None
    digests: bool = False
    false_alarms: float | None = None


class Found(NamedTuple):
    facts: dict[str | None, Facts]
    events: Events | None
    digests: dict[str | None, Any]


class Judging:
    """The reviewer of `fit` and `screen`."""

    def __init__(self, wanted: Wanted, models: dict[Any, Any]) -> None:
        self._wanted, self._judges = wanted, judges(models, wanted.levels, wanted.false_alarms)
        self._finder = EventFinder(wanted.time) if wanted.events else None
        self._clipped = {value: 0 for value, model in models.items() if hasattr(model, "corridor_")}
        self._totals = {value: Totals() for value in models}
        self.digests: dict[str | None, Any] = {}

    def prepare(self, batches: Batches) -> None:
        """Rows are judged together if they are new to the model, or if its fit left some of them out."""
        surveyed = {
            value: j for value, j in self._judges.items() if not self._wanted.fitted or hasattr(j.model, "moved_")
        }
        for batch in batches() if surveyed else ():
            for value, _, rows in batch.split():
                if judge := surveyed.get(value):
                    judge.survey(judge.recoded(rows))
        for judge in self._judges.values():
            judge.settle()
        if self._wanted.digests:
            from steadfit.views.digest import Digest

            self.digests = {value: Digest(judge.model) for value, judge in self._judges.items()}

    def annotate(self, value: str | None, rows: Rows) -> dict[str, Array]:
        judge = self._judges[value]
        rows = judge.recoded(rows)
        verdict = judge.verdict(rows)
        if value in self._clipped:
            self._clipped[value] += judge.clipped(rows, verdict)
        if self._finder:
            self._finder.add(value, rows, verdict)
        if self.digests:
            self.digests[value].add(rows.X, rows.labels_in_use(), verdict, rows.numbers, rows.time)
        self._totals[value].add(rows.y, verdict)
        columns = dict(vars(verdict))
        if self._wanted.band is not None:
            columns["clean"] = np.where(verdict.flagged | np.isnan(rows.y), verdict.expected, rows.y)
            columns["low"], columns["high"] = judge.band(rows.X, verdict.expected, self._wanted.band)
        return columns

    def finish(self, tallies: Tallies, batches: Batches) -> Found:
        inputs, fitted = self._wanted.inputs, self._wanted.fitted
        facts = {
            value: {"value": value}
            | counts_of(tally)
            | totals_of(self._totals[value])
            | model_facts(self._judges[value], inputs, fitted)
            for value, tally in tallies.items()
        }
        for value in facts.keys() & self._clipped.keys():
            facts[value] |= clipping(self._clipped[value], tallies[value])
        return Found(facts, self._finder.finish(batches) if self._finder else None, self.digests)


class Gathered:
    """Iterates over the facts of each model that had rows, the largest loss first. They wait on disk."""

    def __init__(self, values: Iterable[str | None]) -> None:
        self._values, self._facts = values, Shelf()
        self._losses: dict[str | None, float] = {}
        self._largest: list[tuple[float, int, str | None]] = []  # a heap of the flagged shares
        self._events: list[Events] = []
        self.digests: dict[str | None, Any] = {}

    def hear(self, found: Found) -> None:
        for value, facts in found.facts.items():
            self._facts[value], self._losses[value] = facts, facts["loss"]
            push = heapq.heappush if len(self._largest) < MOST_NOTABLE else heapq.heappushpop
            push(self._largest, (facts["flagged_share"] or 0.0, -len(self), value))
        self._events += [found.events] if found.events else []
        if len(self._events) > EVENT_TABLES:
            self._events = [Events.joined(self._events)]
        self.digests |= found.digests

    def events(self) -> Events | None:
        return Events.joined(self._events) if self._events else None

    def absent(self) -> list[str | None]:
        """The models that had no rows."""
        return [value for value in self._values if value not in self._losses]

    def totals(self) -> Totals:
        totals = Totals()
        for own in self:
            totals = Totals(totals.actual + Fraction(own["actual"]), totals.expected + Fraction(own["expected"]))
        return totals

    def _worst_first(self, chosen: Container[str | None]) -> Iterator[Facts]:
        values = sorted((value for value in self._values if value in chosen), key=lambda value: -self._losses[value])
        return (self._facts[value] for value in values)

    def notable(self) -> list[Facts]:
        """Those with the largest flagged share."""
        return list(self._worst_first({value for _, _, value in self._largest}))

    def __iter__(self) -> Iterator[Facts]:
        return self._worst_first(self._losses)

    def __len__(self) -> int:
        return len(self._losses)
