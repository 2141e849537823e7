"""steadfit predict"""

import sys
from typing import TYPE_CHECKING

from steadfit.cli import options as shared
from steadfit.cli.terminal import compile_notice, progress, show, show_json

if TYPE_CHECKING:
    from steadfit.core.arrays import Array


def predict(
    model: shared.ModelFile,
    files: shared.Files,
    x: shared.OtherInputs = None,
    by: shared.OtherBy = None,
    out: shared.OutOrStandard = "-",
    as_json: shared.Json = False,
    level: shared.Level = shared.DEFAULT_LEVEL,
    band: shared.Band = shared.BandKind.observation,
    gradient: shared.Gradient = False,
    proved: shared.Proved = False,
    missing: shared.Missing = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    encoding: shared.Encoding = "utf-8",
    sheet: shared.Sheet = None,
    header: shared.Header = None,
) -> None:
    """Add a saved model's prediction and its band to each row."""
    import numpy as np

    from steadfit.cli.reading import destination, file_format, protecting, read_for_model, read_model
    from steadfit.cli.verdicts import Outcome, notes_on
    from steadfit.files.annotate import annotate_table
    from steadfit.files.dataset import Roles, Rows
    from steadfit.files.predictions import Predictions
    from steadfit.files.table import expand

    bundle, aside = read_model(model), out == "-"
    files, form = expand(files), file_format(missing, decimal, date_order, encoding, sheet, header)
    with protecting(files, model) as outputs, compile_notice():
        target = destination(outputs, out)
        with read_for_model(files, bundle, Roles(x or (), by=by), form) as data:
            inputs = bundle.inputs or data.inputs
            predictions = Predictions(bundle, inputs, shared.band_level(level), band.value, gradient, proved)

            def annotate(value: str | None, rows: Rows) -> "dict[str, Array] | None":
                if value not in bundle.models:
                    return None
                judge = predictions.judges[value]
                columns = predictions.at(value, judge.recoded(rows).X)
                cases = [~judge.placed(rows.X), np.isnan(columns["expected"])]
                return columns | {"reason": np.select(cases, ["missing", "outside"], "")}

            with progress("Predicting", data.table, hidden=aside and sys.stdout.isatty()):
                tallies, renamed = annotate_table(data, annotate, predictions.blanks | {"reason": ""}, target)
            outcome = Outcome(tallies, notes_on(data, bundle, tallies, renamed), {"out": out})
    total = outcome.total
    if as_json:
        counts = {"rows": total.rows, "used": total.used, "skipped": total.skipped, "reasons": dict(total.reasons)}
        show_json(counts | {"outside": predictions.outside, "notes": outcome.notes, "written": outcome.written}, aside)
        return
    causes = "".join(f", {count:,} skipped ({reason})" for reason, count in total.reasons.most_common())
    beyond = [f"{predictions.outside:,} rows lie outside the data of the fit."] if predictions.outside else []
    show([f"{total.used:,} rows predicted{causes}", *beyond, *outcome.notes, *[f"Saved {out}"] * (not aside)], aside)
