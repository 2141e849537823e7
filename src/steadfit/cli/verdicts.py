"""What `fit` and `screen` do alike once they have a model: judge every row, then write and draw."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from steadfit.cli.reading import destination
from steadfit.cli.terminal import progress
from steadfit.core.arrays import Array
from steadfit.files.annotate import annotate_table
from steadfit.files.atomic import Outputs
from steadfit.files.bundle import Bundle
from steadfit.files.dataset import Dataset, Rows
from steadfit.files.events import EventFinder, Events
from steadfit.files.names import listed
from steadfit.files.verdicts import Tally, judges

BLANKS: dict[str, Any] = dict.fromkeys(("expected", "low", "high", "score"), np.nan) | {"flagged": False, "reason": ""}


@dataclass
class Outcome:
    """What a pass over a table found."""

    tallies: dict[str | None, Tally]
    notes: list[str]
    written: dict[str, str] = field(default_factory=dict)  # the kind of each output, and its path
    events: Events | None = None

    @property
    def total(self) -> Tally:
        return sum(self.tallies.values(), Tally())


def notes_on(data: Dataset, bundle: Bundle, tallies: dict[str | None, Tally], renamed: dict[str, str]) -> list[str]:
    notes = [*data.table.notes, *(f"Column {name!r} has no values." for name in data.empty_columns)]
    if unknown := [value for value in tallies if value is not None and value not in bundle.models]:
        notes.append(f"There is no model where {data.by!r} is {listed(unknown)}.")
    return notes + [
        f"The file has its own column {name!r}, so the new one is {new!r}." for name, new in renamed.items()
    ]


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
            from steadfit.views.picture import check_picture_path

            check_picture_path(plot)
        self._out, self._level = destination(outputs, out), level
        self._plot, self._report = (path and outputs.stage(path) for path in (plot, report))
        self._events = destination(outputs, events)
        paths = {"out": out, "events": events, "plot": plot, "report": report}
        self._written = {kind: str(path) for kind, path in paths.items() if path}
        self.aside = "-" in (out, events)

    def produce(
        self, data: Dataset, bundle: Bundle, command: str, title: str = "", notes: Sequence[str] = ()
    ) -> Outcome:
        panel, digests = judges(bundle), {}
        finder = EventFinder(data) if data.time or self._events else None
        if self._plot or self._report:
            from steadfit.views.digest import Digest

            digests = {value: Digest(model) for value, model in bundle.models.items()}

        def annotate(value: str | None, rows: Rows) -> dict[str, Array] | None:
            if value not in panel:
                return None
            rows = panel[value].recoded(rows)
            verdict = panel[value].verdict(rows)
            if finder:
                finder.add(value, rows, verdict)
            if digests:
                digests[value].add(rows.X, rows.labels_in_use(), verdict, rows.numbers, rows.time)
            columns = dict(vars(verdict))
            if self._out:
                columns["low"], columns["high"] = panel[value].band(rows.X, verdict.expected, self._level)
            return columns

        with progress("Judging rows", data.table, hidden=self.aside and sys.stdout.isatty()):
            tallies, renamed = annotate_table(data, annotate, BLANKS, self._out)
        outcome = Outcome(tallies, [*notes_on(data, bundle, tallies, renamed), *notes], dict(self._written))
        if finder:
            with progress("Finding events", data.table):
                outcome.events = events = finder.finish()
            if events.untimed:
                outcome.notes.append(f"{events.untimed:,} flagged rows have no time, and are in no event.")
            if self._events:
                events.write(self._events.path, data.by)
        if self._plot:
            from steadfit.views.picture import write_picture

            with progress("Drawing"):
                write_picture(self._plot, bundle, digests, self._level, title or Path(data.table.name).name)
        if self._report:
            from steadfit.views.report import write_report

            with progress("Writing the report"):
                write_report(
                    self._report, bundle, digests, self._level,
                    command=command, source=data.table.name, total=outcome.total, notes=outcome.notes,
                    events=outcome.events,
                )  # fmt: skip
        return outcome
