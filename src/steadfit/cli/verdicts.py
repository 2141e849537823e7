"""What `fit` and `screen` do alike once they have a model: judge every row, then write and draw."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from steadfit.cli.facts import totals_of
from steadfit.cli.reading import destination
from steadfit.cli.review import Gathered, Judging, Wanted
from steadfit.cli.terminal import progress
from steadfit.files.annotate import Counts, annotate_table
from steadfit.files.bundle import Bundle
from steadfit.files.events import Events
from steadfit.files.model import stored
from steadfit.files.names import listed
from steadfit.files.read.dataset import Dataset, Rows
from steadfit.files.verdicts import Judge, Tally
from steadfit.files.write.atomic import Outputs

BLANKS: dict[str, Any] = dict.fromkeys(("expected", "low", "high", "score"), np.nan) | {"flagged": False, "reason": ""}
BLANKS |= dict.fromkeys(("p_value", "clean"), np.nan)


@dataclass
class Outcome:
    """What a pass over a table found."""

    total: Tally
    each: Gathered
    notes: list[str]
    written: dict[str, str]  # the kind of each output, and its path
    events: Events | None
    unknown: list[str]  # the --by values that have no model


def notes_on(data: Dataset, counts: Counts) -> list[str]:
    notes = data.notes
    if counts.unknown:
        notes.append(f"There is no model where {data.by!r} is {listed(counts.unknown)}.")
    return notes + [
        f"The file has its own column {name!r}, so the new one is {new!r}." for name, new in counts.renamed.items()
    ]


def _batches_of(data: Dataset, values: Sequence[str | None]) -> Iterator[Rows]:
    for batch in data.batches():
        yield batch if batch.by is None else batch.take(np.flatnonzero(batch.by.is_in(values).fill_null(False)))


def _digests_of_notable(data: Dataset, bundle: Bundle, each: Gathered, wanted: Wanted) -> dict[str | None, Any]:
    """In a pass of its own: only now is it known which of many values are drawn."""
    values = [facts["value"] for facts in each.notable()] or [next(iter(bundle.models))]
    wanted = wanted._replace(band=None, events=False, digests=True)
    judging = Judging(wanted, {value: bundle.models[value] for value in values})
    judging.prepare(partial(_batches_of, data, values))
    for batch in _batches_of(data, values):
        for value, _, rows in batch.split():
            judging.annotate(value, rows)
    return judging.digests


def _fill_close_ups(data: Dataset, wanted: Wanted, close_ups: dict[str | None, list[Any]]) -> None:
    """A digest of all rows may hold none of a short event, so the table is read once more."""
    for batch in _batches_of(data, list(close_ups)) if any(close_ups.values()) else ():
        for value, _, rows in batch.split():
            time = rows.numbers if rows.time is None else rows.time
            for close_up in close_ups[value]:
                judge = Judge(close_up.digest.model, wanted.levels, wanted.false_alarms)
                if len(near := judge.recoded(rows.take(np.flatnonzero(close_up.holds(time))))):
                    close_up.digest.add(near.X, near.labels_in_use(), judge.verdict(near), near.numbers, near.time)


class Results:
    """The outputs that the user asked for. Each is checked and staged on construction, before the long work."""

    def __init__(
        self,
        outputs: Outputs,
        out: str | None,
        plot: Path | None,
        report: Path | None,
        level: float,
        events: str | None = None,
    ) -> None:
        if out == events == "-":
            raise ValueError("--out and --events cannot both go to standard output")
        if plot:
            from steadfit.views.plots.picture import check_picture_path

            check_picture_path(plot)
        self._out, self._level = destination(outputs, out), level
        self._plot, self._report = (path and outputs.stage(path) for path in (plot, report))
        self._events = destination(outputs, events)
        paths = {"out": out, "events": events, "plot": plot, "report": report}
        self._written = {kind: str(path) for kind, path in paths.items() if path}
        self.aside = "-" in (out, events)

    def produce(
        self,
        data: Dataset,
        bundle: Bundle,
        command: str,
        *,
        fitted: bool,
        title: str = "",
        notes: Sequence[str] = (),
        jobs: int | None = None,
        false_alarms: float | None = None,
        failure: Callable[[Outcome], str] = lambda _: "",
    ) -> Outcome:
        """With `fitted`, the facts include what each model learned from these rows.

        `failure` says why the rows fail a check, if they do. The report opens with that.
        """
        draws, few = bool(self._plot or self._report), len(bundle.models) <= stored.FEW_MODELS
        band, timed = self._level if self._out else None, bool(data.time or self._events)
        wanted = Wanted(data.inputs, bundle.levels, fitted, band, timed, data.time, draws and few, false_alarms)
        each = Gathered(bundle.models)
        with progress("Judging rows", data.table, hidden=self.aside and sys.stdout.isatty()):
            counts = annotate_table(data, bundle.models, partial(Judging, wanted), each.hear, BLANKS, self._out, jobs)
            digests = _digests_of_notable(data, bundle, each, wanted) if draws and not few else each.digests
        notes = [*notes_on(data, counts), *notes]
        if data.by and not fitted and (absent := each.absent()):
            notes.append(f"There are no rows where {data.by!r} is {listed(list(map(str, absent)))}.")
        outcome = Outcome(counts.total, each, notes, dict(self._written), each.events(), counts.unknown)
        if events := outcome.events:
            if events.untimed:
                outcome.notes.append(f"{events.untimed:,} flagged rows have no time, and are in no event.")
            if self._events:
                events.write(self._events.path, data.by)
        if self._plot:
            from steadfit.views.plots.picture import write_picture

            with progress("Drawing"):
                write_picture(self._plot, bundle, digests, self._level, title or Path(data.table.name).name, data.time)
        if self._report:
            from steadfit.views.pages.report import write_report

            with progress("Writing the report"):
                write_report(
                    self._report, bundle, digests, self._level,
                    command=command, source=data.table.name, total=outcome.total, notes=outcome.notes,
                    events=outcome.events, time=data.time, units=each.notable(), totals=totals_of(each.totals()),
                    fill=partial(_fill_close_ups, data, wanted), failure=failure(outcome),
                )  # fmt: skip
        return outcome
