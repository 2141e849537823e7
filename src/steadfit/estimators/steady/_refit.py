"""The setting `like`: a fit to the rows that a trusted model accepts."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.mixture import MISSING_INPUT, TRUSTED
from steadfit.core.passes.sources import Batch, Result, Source
from steadfit.core.watch.alarms import Alarms, Baseline
from steadfit.core.watch.evidence import Evidence
from steadfit.estimators.inputs._columns import Columns
from steadfit.estimators.steady import _watch
from steadfit.estimators.steady._model import OUTSIDE, SteadyModel

BESIDE_SHIFT = 8  # rows on each side that are left out too: its ends are unsure, and the fit would follow a remnant


def categories_of(like: SteadyModel) -> list[int] | None:
    """As the setting `categorical`."""
    return [j for j, levels in enumerate(like.columns_.levels) if levels] or None


def check_inputs(like: SteadyModel, names: tuple[str, ...], inputs: int) -> None:
    known = like.columns_
    if inputs != len(known.kinds):
        raise ValueError(f"like was fitted to {len(known.kinds)} input(s), but X has {inputs}")
    if names and known.names and names != known.names:
        raise ValueError(f"like was fitted to the columns {list(known.names)}, but X has {list(names)}")


def check_kinds(like: SteadyModel, columns: Columns) -> None:
    for j, (theirs, ours) in enumerate(zip(like.columns_.kinds, columns.kinds, strict=True)):
        if theirs not in (ours, "unrecorded"):
            raise ValueError(f"{columns.title(j)} is of kind {ours} in X, but like was fitted to kind {theirs}")


class Gate(NamedTuple):
    """The trusted model's verdicts on rows that are encoded by the refit's `columns`.

    A batch that has one more column carries its rows' times there.
    """

    like: SteadyModel
    baseline: Baseline
    columns: Columns
    alarms: Alarms = Alarms()
    spans: tuple[tuple[float, float], ...] = ()  # of time, from which no row is accepted

    def inputs(self, batch: Batch) -> Array:
        return np.ascontiguousarray(batch.X[:, : len(self.columns.kinds)])

    def scored(self, batch: Batch) -> _watch.Scored:
        time = batch.X[:, -1] if batch.X.shape[1] > len(self.columns.kinds) else None
        X = self.like.columns_.recode(self.inputs(batch), self.columns)
        y = batch.y if batch.weight is None else np.where(batch.weight > 0, batch.y, np.nan)
        return _watch.Scored.of(self.like, self.baseline, batch._replace(X=X, y=y), time)

    def evidence(self, batch: Batch) -> Evidence:
        return self.scored(batch).evidence()

    def rejects(self, scored: _watch.Scored) -> Array:
        reason = scored.reasons(self.alarms)
        rejected = (reason != TRUSTED) & (reason != OUTSIDE)
        for first, last in self.spans:
            rejected |= (first <= scored.time) & (scored.time <= last)  # type: ignore[operator]
        return np.asarray(rejected & (reason != MISSING_INPUT))

    def on_accepted(self, work: Callable[[Batch], Result], batch: Batch) -> Result | None:
        accepted = batch._replace(X=self.inputs(batch)).take(~self.rejects(self.scored(batch)))
        return work(accepted) if len(accepted.y) else None


def _spans(evidence: Evidence | None, alarms: Alarms) -> tuple[tuple[float, float], ...]:
    """The shifts with a few rows on each side. One that reaches the last judged row lasts, for all that is known."""
    if evidence is None or evidence.trace is None or alarms.shifted is None:
        return ()
    time = np.concatenate([[-np.inf], np.sort(evidence.trace.time), [np.inf]])
    places = time.searchsorted(alarms.shifted.boxes[:, :2]) + np.array([-BESIDE_SHIFT, BESIDE_SHIFT])
    return tuple((first, last) for first, last in time.take(places, mode="clip").tolist())


def _join_some(join: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else join(first, second)


class Change(NamedTuple):
    """What a refit did with the rows."""

    left_out: int
    compared: int  # rows that the trusted model judged and accepted
    squares: float  # the sum over those of the squared distance between the two fits
    accepted: list[Array]  # marks for each batch, if they are wanted

    def joined(self, other: "Change") -> "Change":
        return Change(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))  # type: ignore[operator]

    @property
    def moved(self) -> float:
        return float(np.sqrt(self.squares / self.compared)) if self.compared else np.nan


def _change(gate: Gate, refit: SteadyModel, masks: bool, batch: Batch) -> Change:
    scored = gate.scored(batch)
    rejected = gate.rejects(scored)
    rows = ~rejected & ~np.isnan(scored.scores.score)
    distance = refit._surface().values(gate.inputs(batch)[rows]) - scored.scores.expected[rows]
    return Change(int(rejected.sum()), len(distance), float(distance @ distance), [~rejected] if masks else [])


class Accepted(NamedTuple):
    """A source without the rows that the trusted model rejects. It judges them anew in each pass, and so keeps none."""

    source: Source
    gate: Gate

    @classmethod
    def of(cls, source: Source, like: SteadyModel, columns: Columns) -> "Accepted":
        check_kinds(like, columns)
        gate = Gate(like, _watch.baseline(like), columns)
        evidence = source.total(gate.evidence, Evidence.joined)
        alarms = Alarms.of(evidence, gate.baseline, None)
        accepted = cls(source, gate._replace(alarms=alarms, spans=_spans(evidence, alarms)))
        if not _has_rows(accepted) and _has_rows(source):
            raise ValueError("like rejects every row, so none is left to fit; if the change is real, fit without like")
        return accepted

    def total(self, work: Callable[[Batch], Result], join: Callable[[Result, Result], Result]) -> Result | None:
        return self.source.total(partial(self.gate.on_accepted, work), partial(_join_some, join))

    def change(self, refit: SteadyModel, masks: bool) -> Change:
        change = self.source.total(partial(_change, self.gate, refit, masks), Change.joined)
        assert change is not None
        return change


def _usable_rows(batch: Batch) -> int:
    return len(batch.weighted().y)


def _has_rows(source: Source) -> bool:
    rows: int | None = source.total(_usable_rows, int.__add__)
    return bool(rows)
