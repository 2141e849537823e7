"""steadfit predict"""

import sys
from functools import partial

from steadfit.cli import options as shared
from steadfit.cli.terminal import compile_notice, progress, show, show_json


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

    from steadfit.cli.reading import destination, file_format, protecting, read_for_model, read_model
    from steadfit.cli.verdicts import notes_on
    from steadfit.files.annotate import annotate_table
    from steadfit.files.read.dataset import Roles
    from steadfit.files.read.table import expand
    from steadfit.files.write.predictions import Predicting, Predictions

    each_outside: list[int] = []
    bundle, aside = read_model(model), out == "-"
    files, form = expand(files), file_format(missing, decimal, date_order, encoding, sheet, header)
    with protecting(files, model) as outputs, compile_notice():
        target = destination(outputs, out)
        with read_for_model(files, bundle, Roles(x or (), by=by), form) as data:
            inputs = bundle.inputs or data.inputs
            predictions = Predictions(bundle, inputs, shared.band_level(level), band.value, gradient, proved)
            reviewer, blanks = partial(Predicting, predictions), predictions.blanks | {"reason": ""}
            with progress("Predicting", data.table, hidden=aside and sys.stdout.isatty()):
                counts = annotate_table(data, bundle.models, reviewer, each_outside.append, blanks, target)
            total, notes, outside = counts.total, notes_on(data, counts), sum(each_outside)
    if as_json:
        rows = {"rows": total.rows, "used": total.used, "skipped": total.skipped, "reasons": dict(total.reasons)}
        show_json(rows | {"outside": outside, "notes": notes, "written": {"out": out}}, aside)
        return
    causes = "".join(f", {count:,} skipped ({reason})" for reason, count in total.reasons.most_common())
    beyond = [f"{outside:,} rows lie outside the data of the fit."] if outside else []
    show([f"{total.used:,} rows predicted{causes}", *beyond, *notes, *[f"Saved {out}"] * (not aside)], aside)
