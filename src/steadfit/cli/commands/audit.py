"""steadfit audit"""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from steadfit.cli import options as shared
from steadfit.cli.options import OUTPUTS, option
from steadfit.cli.terminal import progress, show, show_json

THREATS = "Threats"
DEFAULT_RADIUS = 0.01  # of each input's range
MOST_CELLS = 20_000_000  # an audit holds the table in memory and refits it hundreds of times

Budget = Annotated[str, option("--budget", "N|N%", THREATS, "How many labels may be changed: rows, or a share.")]
Radius = Annotated[
    list[str] | None,
    option("--radius", "[COL=]LENGTH", THREATS, "How far an input may be off; by default 1% of its range."),
]
Norm = Annotated[float, option("--norm", "P", THREATS, "How inputs share the radius: 2 is a ball, inf a box.")]
At = Annotated[
    list[str] | None, option("--at", "[COL=]VALUE", THREATS, "The point to audit; by default a central row.")
]
Refits = Annotated[int, option("--refits", "N", THREATS, "Attacks in a search at the full budget. More find more.")]
Model = Annotated[
    Path | None, option("--model", "FILE", shared.ESTIMATOR, "Audit a saved model, with the rows it was fitted to.")
]
Label = Annotated[str | None, option("--y", "COL", shared.COLUMNS, "The column to explain; by default the model's.")]
Inputs = Annotated[
    list[str] | None, option("--x", "COL", shared.COLUMNS, "An input column; by default the model's. Repeat for more.")
]
Plot = Annotated[Path | None, option("--plot", "PNG", OUTPUTS, "Draw the damage (.png, .svg or .pdf).")]


def budget_rows(text: str, rows: int) -> int:
    """From a number of rows, or a share such as `2%` or `0.02`, which is rounded up."""
    given = shared.rows_or_share(text)
    budget = int(given) if given >= 1 else math.ceil(round(given * rows, 6))
    if not 1 <= budget <= rows:
        raise ValueError(f"--budget must be a number of rows from 1 to {rows:,}, or a share such as 2%, got {text!r}")
    return budget


def _coordinate(text: str, column: Any) -> float:
    from steadfit.cli.grid import read_axis

    axis = read_axis(text, column)
    if axis.low is None or axis.low != axis.high:
        raise ValueError(f"{text!r} is a range, not one value")
    return axis.low


def _saved(path: Path) -> Any:
    from steadfit.cli.reading import read_model

    bundle = read_model(path, light=False)
    if list(bundle.models) != [None]:
        raise ValueError(f"{path} holds a model for each value of {bundle.by!r}; fit and audit one value's rows")
    if any(bundle.levels):
        raise ValueError(f"{path} has categories among its inputs, and an audit takes only numbers and dates")
    return bundle


def audit(
    context: typer.Context,
    files: shared.Files,
    x: Inputs = None,
    y: Label = None,
    budget: Budget = "2%",
    radius: Radius = None,
    norm: Norm = 2,
    at: At = None,
    refits: Refits = 6,
    plot: Plot = None,
    report: shared.Report = None,
    as_json: shared.Json = False,
    missing: shared.Missing = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    encoding: shared.Encoding = "utf-8",
    sheet: shared.Sheet = None,
    header: shared.Header = None,
    model: Model = None,
    name: shared.Estimator = "steady",
    settings: shared.Settings = None,
) -> None:
    """Say how far changed labels or moved inputs can push a prediction: found by attack, and proved."""
    import numpy as np

    from steadfit.audit import Ball
    from steadfit.audit.assessment import assess, central_row
    from steadfit.cli.audit_summary import facts_of, lines_of
    from steadfit.cli.reading import file_format, protecting, read_dataset, read_for_model
    from steadfit.cli.settings import length, make_estimator, per_input
    from steadfit.core.far_inputs import data_box
    from steadfit.files.read.dataset import Roles
    from steadfit.files.read.table import expand
    from steadfit.views.pages.audit import write_audit_picture, write_audit_report
    from steadfit.views.pages.audit_story import Story
    from steadfit.views.plots.picture import check_picture_path

    if not norm > 0:
        raise ValueError(f"--norm must be above 0, or inf, got {norm:g}")
    if refits < 0:
        raise ValueError(f"--refits must not be negative, got {refits}")
    if plot:
        check_picture_path(plot)
    if model and (name != "steady" or settings):
        raise ValueError("--model brings its own estimator and settings: leave out --estimator and --set")
    bundle = _saved(model) if model else None
    y = y or (bundle.label.name if bundle and bundle.label else None)
    if not y or not (x or bundle):
        raise ValueError("name the columns with --x and --y" + ("" if bundle else ", or give a saved --model"))
    estimator, roles = bundle.models[None] if bundle else make_estimator(name, settings), Roles(x or (), y)
    files, form = (
        expand(files),
        file_format(missing, decimal, date_order, encoding, sheet, header, shared.rows_or_share(budget)),
    )
    with protecting(files, *filter(None, [model])) as outputs:
        staged_plot, staged_report = (path and outputs.stage(path) for path in (plot, report))
        with read_for_model(files, bundle, roles, form) if bundle else read_dataset(files, roles, form) as data:
            cells = len(data.inputs) + 1
            if data.n_rows * cells > MOST_CELLS:
                raise ValueError(f"an audit takes at most {MOST_CELLS // cells:,} rows; give it a sample of them")
            X, labels = data.arrays()
        low, high = data_box(X)
        radii = per_input("--radius", radius, data.inputs, length) or DEFAULT_RADIUS * (high - low)
        given = np.array(per_input("--at", at, data.inputs, _coordinate, unset=np.nan) or np.nan)
        point = np.where(np.isnan(given), central_row(X), given)
        threat, rows = Ball(radii, norm), budget_rows(budget, len(X))
        with progress("Attacking") as advance:
            assessment = assess(estimator, X, labels, point, rows, threat, refits, advance, saved=bool(bundle))
        assert data.label
        story = Story(assessment, data.inputs, data.label, data.table.name, data.n_rows - len(X))
        if staged_plot:
            write_audit_picture(staged_plot, story)
        if staged_report:
            write_audit_report(staged_report, story, context.obj)
    written = {kind: str(path) for kind, path in (("plot", plot), ("report", report)) if path}
    if as_json:
        show_json({"files": [source.name for source in data.table.sources], **facts_of(story), "written": written})
    else:
        show([*lines_of(story), *(["", f"Saved {', '.join(written.values())}"] if written else [])])
