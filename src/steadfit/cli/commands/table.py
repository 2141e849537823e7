"""steadfit table"""

import sys
from typing import Annotated

from steadfit.cli import options as shared
from steadfit.cli.options import option
from steadfit.cli.terminal import progress, show, show_json

GRID = "Grid"
Grid = Annotated[
    list[str] | None,
    option("--grid", "[COL=]LOW..HIGH..STEP", GRID, "An input's values; the step may be left out. One value holds it."),
]
Points = Annotated[int | None, option("--points", "N", GRID, "Values of each input that has no step.")]


def table(
    model: shared.ModelFile,
    grid: Grid = None,
    points: Points = None,
    out: shared.OutOrStandard = "-",
    as_json: shared.Json = False,
    level: shared.Level = shared.DEFAULT_LEVEL,
    band: shared.Band = shared.BandKind.observation,
    gradient: shared.Gradient = False,
    proved: shared.Proved = False,
) -> None:
    """Write a saved model as a lookup table."""
    from steadfit.cli.grid import read_axis
    from steadfit.cli.reading import destination, protecting, read_model
    from steadfit.cli.settings import per_input
    from steadfit.files.write.lookup import Axis, Lookup, input_columns
    from steadfit.files.write.predictions import Predictions

    bundle, aside = read_model(model), out == "-"
    inputs = input_columns(bundle)
    axes = per_input("--grid", grid, inputs, read_axis, unset=Axis()) or [Axis()] * len(inputs)
    lookup = Lookup(bundle, axes, points)
    predictions = Predictions(bundle, inputs, shared.band_level(level), band.value, gradient, proved)
    with protecting([], model) as outputs:
        target = destination(outputs, out)
        with progress("Tabulating", hidden=aside and sys.stdout.isatty()) as advance:
            lookup.write(target.path if target else None, predictions, advance)
    if as_json:
        show_json({"rows": lookup.rows, "outside": lookup.outside, "written": {"out": out}}, aside)
    elif not aside:
        show([f"Saved {lookup.rows:,} rows in {out}"])
