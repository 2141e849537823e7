"""steadfit screen"""

from dataclasses import replace
from typing import Annotated

import typer

from steadfit.cli import options as shared
from steadfit.cli.options import COLUMNS, OUTPUTS, option
from steadfit.cli.terminal import compile_notice, say

TOO_MANY_FLAGGED = 1

OtherLabel = Annotated[str | None, option("--y", "COL", COLUMNS, "The column to judge, if not named as in the model.")]
MaxFlagged = Annotated[
    str | None,
    option("--max-flagged", "SHARE", OUTPUTS, "Exit with 1 if more rows are flagged or cannot be judged: 5%."),
]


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
    missing: shared.Missing = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    encoding: shared.Encoding = "utf-8",
    sheet: shared.Sheet = None,
    header: shared.Header = None,
) -> None:
    """Judge new rows by a saved model."""
    from steadfit.cli.reading import file_format, protecting, read_for_model, read_model
    from steadfit.cli.summary import percent, print_summary, summarise
    from steadfit.cli.verdicts import Results
    from steadfit.files.read.dataset import Roles
    from steadfit.files.read.table import expand

    limit = None if max_flagged is None else shared.share(max_flagged, "--max-flagged")
    bundle = read_model(model)
    if any(getattr(each, "noise_", None) is None for each in bundle.examples):
        raise ValueError(f"{model} holds no noise level to judge rows by; save the model with steadfit fit --model")
    label = y or (bundle.label.name if bundle.label else None)
    if label is None:
        raise ValueError(f"{model} does not name the column to judge; pass --y")
    files, form = expand(files), file_format(missing, decimal, date_order, encoding, sheet, header)
    with protecting(files, model) as outputs, compile_notice():
        results = Results(outputs, out, plot, report, shared.band_level(level), events)
        with read_for_model(files, bundle, Roles(x or (), label, by=by, time=time), form) as data:
            bundle = replace(bundle, inputs=bundle.inputs or data.inputs, label=data.label, by=data.by)
            facts = summarise(data, bundle, results.produce(data, bundle, context.obj, fitted=False))
    share = (facts["flagged"] + facts["skipped"]) / facts["rows"]
    passed = limit is None or share <= limit
    facts |= {"failed_share": share, "max_flagged": limit, "passed": passed}
    print_summary(facts, "Screened", as_json, results.aside)
    if not passed:
        if not as_json:
            cause = f"{percent(share)} of the rows are flagged"
            if facts["skipped"]:
                cause += f" ({facts['flagged']:,}) or could not be judged ({facts['skipped']:,})"
            if not facts["used"]:
                cause = "no row could be judged"
            say(f"failed: {cause}, and --max-flagged is {max_flagged}")
        raise typer.Exit(TOO_MANY_FLAGGED)
