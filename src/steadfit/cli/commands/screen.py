"""steadfit screen"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steadfit.cli import options as shared
from steadfit.cli.options import COLUMNS, OUTPUTS, option
from steadfit.cli.terminal import say

if TYPE_CHECKING:
    from steadfit.cli.verdicts import Outcome
    from steadfit.files.bundle import Bundle
    from steadfit.files.read.dataset import Dataset

TOO_MANY_FLAGGED = 1

OtherLabel = Annotated[str | None, option("--y", "COL", COLUMNS, "The column to judge, if not named as in the model.")]
MaxFlagged = Annotated[
    str | None,
    option("--max-flagged", "SHARE", OUTPUTS, "Exit with 1 if more rows of any unit are flagged or unjudged: 5%."),
]


def _failed_share(counts: dict[str, Any]) -> float:
    return float((counts["flagged"] + counts["skipped"]) / counts["rows"])


def _checked(data: "Dataset", bundle: "Bundle", limit: float | None, outcome: "Outcome") -> dict[str, Any]:
    """The summary's facts, and whether they are within the `limit` on flagged rows."""
    from steadfit.cli.summary import summarise

    facts, failed = summarise(data, bundle, outcome), []
    if facts["by"]:
        if limit is not None:
            failed = [own["value"] for own in outcome.each if _failed_share(own) > limit] + outcome.unknown
        facts |= {"absent": outcome.each.absent(), "failed": failed}
    passed = (limit is None or _failed_share(facts) <= limit) and not failed
    return facts | {"failed_share": _failed_share(facts), "max_flagged": limit, "passed": passed}


def _cause(facts: dict[str, Any]) -> str:
    from steadfit.cli.summary import percent
    from steadfit.files.names import listed

    if not facts["used"]:
        return "no row could be judged"
    where = f"where {facts['by']!r} is {listed(facts['failed'])}" if facts.get("failed") else ""
    if facts["failed_share"] <= facts["max_flagged"]:
        return f"too many rows are flagged or could not be judged {where}"
    cause = f"{percent(facts['failed_share'])} of the rows are flagged"
    if facts["skipped"]:
        cause += f" ({facts['flagged']:,}) or could not be judged ({facts['skipped']:,})"
    return cause + f", too many {where}" * bool(where)


def _failure(facts: dict[str, Any], max_flagged: str | None) -> str:
    """Empty if the rows have passed."""
    return "" if facts["passed"] else f"{_cause(facts)}, and --max-flagged is {max_flagged}"


def screen(
    context: typer.Context,
    model: shared.ModelFile,
    files: shared.Files,
    x: shared.OtherInputs = None,
    y: OtherLabel = None,
    by: shared.OtherBy = None,
    time: shared.Time = None,
    out: shared.Out = None,
    events: shared.Events = None,
    plot: shared.Plot = None,
    report: shared.Report = None,
    as_json: shared.Json = False,
    level: shared.Level = shared.DEFAULT_LEVEL,
    max_flagged: MaxFlagged = None,
    false_alarms: shared.FalseAlarms = None,
    missing: shared.Missing = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    encoding: shared.Encoding = "utf-8",
    sheet: shared.Sheet = None,
    header: shared.Header = None,
) -> None:
    """Judge new rows by a saved model."""
    from steadfit.cli.reading import file_format, protecting, read_for_model, read_model
    from steadfit.cli.summary import print_summary
    from steadfit.cli.verdicts import Results
    from steadfit.files.read.dataset import Roles
    from steadfit.files.read.table import expand

    limit = None if max_flagged is None else shared.share(max_flagged, "--max-flagged")
    alarms = shared.alarm_share(false_alarms)
    bundle = read_model(model)
    if any(getattr(each, "noise_", None) is None for each in bundle.examples):
        raise ValueError(f"{model} holds no noise level to judge rows by; save the model with steadfit fit --model")
    label = y or (bundle.label.name if bundle.label else None)
    if label is None:
        raise ValueError(f"{model} does not name the column to judge; pass --y")
    files, form = expand(files), file_format(missing, decimal, date_order, encoding, sheet, header)
    with protecting(files, model) as outputs:
        results = Results(outputs, out, plot, report, shared.band_level(level), events)
        with read_for_model(files, bundle, Roles(x or (), label, by=by, time=time), form) as data:
            bundle = replace(bundle, inputs=bundle.inputs or data.inputs, label=data.label, by=data.by)
            checked = partial(_checked, data, bundle, limit)
            outcome = results.produce(
                data, bundle, context.obj, fitted=False, false_alarms=alarms,
                failure=lambda outcome: "" if limit is None else _failure(checked(outcome), max_flagged),
            )  # fmt: skip
            facts = checked(outcome)
    print_summary(facts, "Screened", as_json, results.aside)
    if not facts["passed"]:
        if not as_json:
            say(f"failed: {_failure(facts, max_flagged)}")
        raise typer.Exit(TOO_MANY_FLAGGED)
