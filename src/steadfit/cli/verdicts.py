"""What `fit` and `screen` do alike once they have a model: judge every row, then write and draw."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from steadfit.cli.reading import destination
from steadfit.cli.review import Gathered, Judging, Wanted
from steadfit.cli.terminal import progress
from steadfit.files.annotate import Counts, annotate_table
from steadfit.files.bundle import Bundle
from steadfit.files.events import Events
from steadfit.files.model import stored
from steadfit.files.names import listed
from steadfit.files.read.dataset import Dataset
from steadfit.files.verdicts import Tally
from steadfit.files.write.atomic import Outputs

BLANKS: dict[str, Any] = dict.fromkeys(("expected", "low", "high", "score"), np.nan) | {"flagged": False, "reason": ""}


@dataclass
class Outcome:
    """What a pass over a table found."""

    total: Tally
    each: Gathered
    notes: list[str]
    written: dict[str, str]  # the kind of each output, and its path
    events: Events | None


def notes_on(data: Dataset, counts: Counts) -> list[str]:
    notes = data.notes
    if counts.unknown:
        notes.append(f"There is no model where {data.by!r} is {listed(counts.unknown)}.")
    return notes + [
        f"The file has its own column {name!r}, so the new one is {new!r}." for name, new in counts.renamed.items()
    ]


def _digests_of_notable(data: Dataset, bundle: Bundle, each: Gathered) -> dict[str | None, Any]:
    """In a pass of its own: only now is it known which of many values are drawn."""
    values = [facts["value"] for facts in each.notable()] or [next(iter(bundle.models))]
    wanted = Wanted(data.inputs, bundle.levels, digests=True)
    judging = Judging(wanted, {value: bundle.models[value] for value in values})
    for batch in data.batches():
        assert batch.by is not None
        for value, _, rows in batch.take(np.flatnonzero(batch.by.is_in(values).fill_null(False))).split():
            judging.annotate(value, rows)
    return judging.digests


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
    ) -> Outcome:
        """With `fitted`, the facts include what each model learned from these rows."""
        draws, few = bool(self._plot or self._report), len(bundle.models) <= stored.FEW_MODELS
        band, timed = self._level if self._out else None, bool(data.time or self._events)
        reviewer = partial(Judging, Wanted(data.inputs, bundle.levels, fitted, band, timed, data.time, draws and few))
        each = Gathered(bundle.models)
        with progress("Judging rows", data.table, hidden=self.aside and sys.stdout.isatty()):
            counts = annotate_table(data, bundle.models, reviewer, each.hear, BLANKS, self._out, jobs)
            digests = _digests_of_notable(data, bundle, each) if draws and not few else each.digests
        outcome = Outcome(counts.total, each, [*notes_on(data, counts), *notes], dict(self._written), each.events())
        if events := outcome.events:
            if events.untimed:
                outcome.notes.append(f"{events.untimed:,} flagged rows have no time, and are in no event.")
            if self._events:
                events.write(self._events.path, data.by)
        if self._plot:
            from steadfit.views.plots.picture import write_picture

            with progress("Drawing"):
                write_picture(self._plot, bundle, digests, self._level, title or Path(data.table.name).name)
        if self._report:
            from steadfit.views.pages.report import write_report

            with progress("Writing the report"):
                write_report(
                    self._report, bundle, digests, self._level,
                    command=command, source=data.table.name, total=outcome.total, notes=outcome.notes,
                    events=outcome.events,
                )  # fmt: skip
        return outcome
