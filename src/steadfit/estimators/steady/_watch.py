"""`screen` in two passes: the first gathers the evidence of all rows, and the second gives each its verdict."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.bands import SCORES
from steadfit.core.passes.sources import Batch
from steadfit.core.runtime.threads import map_chunks
from steadfit.core.watch.alarms import Alarms, Baseline, Scores
from steadfit.core.watch.evidence import Evidence
from steadfit.core.watch.tails import Tails
from steadfit.estimators._judged import Screening
from steadfit.estimators.inputs import _cells, _columns, _dask, _rows
from steadfit.estimators.steady import _events

if TYPE_CHECKING:
    from steadfit.estimators.steady._model import SteadyModel

BESIDE = ("y", "groups", "sample_weight", "time")  # the columns that follow X


def baseline(model: "SteadyModel") -> Baseline:
    """A model that was saved without its tails has the quantiles of its bands. Format 1 has no mixture either."""
    rule, mixture = model.judge_, getattr(model.judge_, "mixture", None)
    return Baseline(
        getattr(model, "tails_", None) or Tails.of_quantiles(SCORES, model.bands_.quantiles),
        model.n_rows_,
        0 if mixture is None else mixture.side,
        rule.labels.step * rule.labels.unit,
        np.append(getattr(rule, "honest_repeats", ()), model.surface_.bounds),
    )


def time_input(model: "SteadyModel") -> int | None:
    """The input that the fit took for time, or else the first of dates or durations."""
    if (episodes := getattr(model.judge_, "episodes", None)) is not None:
        return int(episodes.column)
    return next((j for j, kind in enumerate(model.columns_.kinds) if kind in _cells.TIMES), None)


class Scored(NamedTuple):
    """Some rows that a model has scored."""

    model: "SteadyModel"
    baseline: Baseline
    X: Array
    time: Array | None
    scores: Scores

    @classmethod
    def of(cls, model: "SteadyModel", known: Baseline, batch: Batch, time: Array | None = None) -> "Scored":
        if time is None and (column := time_input(model)) is not None:
            time = batch.X[:, column]
        return cls(model, known, batch.X, time, model._scores(known, *batch))

    def evidence(self) -> Evidence:
        return self.scores.evidence(self.baseline, self.time)

    def reasons(self, alarms: Alarms) -> Array:
        return alarms.reasons(self.scores, self.baseline, self.time)

    def verdicts(self, alarms: Alarms) -> tuple[Array, ...]:
        return self.model._verdicts(self.X, self.scores, self.reasons(alarms))


def _scored(model: "SteadyModel", X: Any, y: Any, groups: Any, sample_weight: Any, time: Any) -> list[Scored]:
    rows, known = _columns.queries(model, X), baseline(model)
    labels = _rows.column("y", y, len(rows), complete=False)
    batch = _rows.batch_of(rows, np.zeros(len(rows)), sample_weight, groups)._replace(y=labels)
    times = None if time is None else _events.times(rows, time)

    def score(part: slice) -> Scored:
        return Scored.of(model, known, batch.take(part), None if times is None else times[part])

    return list(map_chunks(score, len(rows), model._threads()))


def _joined(parts: Iterable[Scored]) -> Evidence:
    return reduce(Evidence.joined, (part.evidence() for part in parts))


def evidence(
    model: "SteadyModel", X: Any, y: Any, groups: Any = None, sample_weight: Any = None, time: Any = None
) -> Evidence:
    """The first pass over one of several batches."""
    return _joined(_scored(model, X, y, groups, sample_weight, time))


def with_alarms(model: "SteadyModel", found: Evidence | None, false_alarms: float | None) -> "SteadyModel":
    """A copy whose `screen` judges any batch as a part of the rows in which that evidence was `found`."""
    held = copy(model)
    held._alarms = Alarms.of(found, baseline(model), false_alarms)
    return held


def in_memory(model: "SteadyModel", X: Any, *beside: Any, false_alarms: float | None = None) -> Screening:
    parts = _scored(model, X, *beside)
    alarms = model._alarms or Alarms.of(_joined(parts), parts[0].baseline, false_alarms)
    found = zip(*(part.verdicts(alarms) for part in parts), strict=True)
    return model._screening(*map(np.concatenate, found))


def _on_block(work: Callable[..., Any], model: "SteadyModel", X: Any, *beside: Any) -> Any:
    return work(model, model.columns_.marked(model.columns_.encode(X)), *beside)


def on_workers(model: "SteadyModel", blocks: _dask.Blocks, empty: Screening, false_alarms: float | None) -> Screening:
    """`model` is light enough to send. The first pass is made at once, and the second when a result is computed."""
    if model._alarms is None:
        found = blocks.gather(partial(_on_block, evidence, model), Evidence.joined, *BESIDE)
        model = with_alarms(model, found, false_alarms)
    return Screening(*blocks.map(partial(_on_block, in_memory, model), empty, *BESIDE))
