"""steadfit predict"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from steadfit.cli import options as shared
from steadfit.cli.terminal import progress, show, show_json

Invert = Annotated[
    bool, shared.option("--invert", shared.FLAG, shared.OUTPUTS, "Add the input behind each row's label instead.")
]
Readings = Annotated[
    str | None, shared.option("--y", "COL", shared.COLUMNS, "With --invert, the labels, if not named as in the model.")
]


def predict(
    model: shared.ModelFile,
    files: shared.Files,
    x: shared.OtherInputs = None,
    y: Readings = None,
    by: shared.OtherBy = None,
    out: shared.OutOrStandard = "-",
    as_json: shared.Json = False,
    level: shared.Level = shared.DEFAULT_LEVEL,
    band: shared.Band = shared.BandKind.observation,
    gradient: shared.Gradient = False,
    proved: shared.Proved = False,
    invert: Invert = False,
    missing: shared.Missing = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    encoding: shared.Encoding = "utf-8",
    sheet: shared.Sheet = None,
    header: shared.Header = None,
) -> None:
    """Add a saved model's prediction and its band to each row."""

    from steadfit.cli.inverting import read_labels
    from steadfit.cli.reading import destination, file_format, protecting, read_for_model, read_model
    from steadfit.cli.verdicts import notes_on
    from steadfit.files.annotate import Reviewer, annotate_table
    from steadfit.files.read.dataset import Roles
    from steadfit.files.read.table import expand
    from steadfit.files.write.inversions import Inversions, Inverting
    from steadfit.files.write.predictions import Predicting, Predictions

    if invert and (x or gradient or proved):
        raise ValueError("--invert reads labels and not inputs, so --x, --gradient and --proved have no use")
    if y and not invert:
        raise ValueError("--y has a use only with --invert")
    each_outside: list[int] = []
    bundle, aside = read_model(model), out == "-"
    files, form = expand(files), file_format(missing, decimal, date_order, encoding, sheet, header)
    with protecting(files, model) as outputs:
        target = destination(outputs, out)
        roles, chance = Roles(x or (), y, by=by), shared.band_level(level)
        with (read_labels if invert else read_for_model)(files, bundle, roles, form) as data:
            reviewer: Callable[[dict[Any, Any]], Reviewer]
            if invert:
                inversions = Inversions(bundle, chance, band.value)
                reviewer, blanks = partial(Inverting, inversions), inversions.blanks | {"reason": ""}
            else:
                predictions = Predictions(bundle, bundle.inputs or data.inputs, chance, band.value, gradient, proved)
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
    show(
        [
            f"{total.used:,} rows {'read back' if invert else 'predicted'}{causes}",
            *beyond,
            *notes,
            *[f"Saved {out}"] * (not aside),
        ],
        aside,
    )
