"""steadfit demo"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from steadfit.cli import options as shared
from steadfit.cli.options import OUTPUTS, option
from steadfit.cli.terminal import progress, show

if TYPE_CHECKING:
    from steadfit.core.arrays import Array

ROWS = 6000
Data = Annotated[Path | None, option("--data", "CSV", OUTPUTS, "Also save the made-up rows, to try other commands on.")]


def turbine() -> "tuple[Array, Array, Array]":
    """Wind speed, power, and which rows are wrong: an outage during a storm, and some garbled readings."""
    import numpy as np

    random = np.random.default_rng(0)
    wind = 8.5 * random.weibull(2.2, ROWS)
    load = 1 / (1 + np.exp((8.5 - wind) / 1.25))
    power = 2000 * load + random.normal(0, 12 + 200 * load * (1 - load))
    stopped = (wind > 12) & (wind < 14) & (random.random(ROWS) < 0.7)
    garbled = ~stopped & (random.random(ROWS) < 0.03)
    power[stopped] = random.normal(0, 8, stopped.sum())
    power[garbled] = random.uniform(0, 2400, garbled.sum())
    return wind.round(2), power.round(1), stopped | garbled


def demo(
    context: typer.Context,
    plot: shared.Plot = Path("steadfit-demo.png"),
    report: shared.Report = None,
    data_file: Data = None,
    as_json: shared.Json = False,
) -> None:
    """Fit a made-up wind turbine that had an outage, and draw the result."""
    import shlex
    import tempfile

    from steadfit.cli.reading import read_dataset
    from steadfit.cli.summary import print_summary, summarise
    from steadfit.cli.verdicts import Results
    from steadfit.core.runtime.precompile import listed, precompile
    from steadfit.estimators.steady._fitter import SteadyFitter
    from steadfit.files.fitting import fit_table
    from steadfit.files.read.dataset import Roles
    from steadfit.files.read.source import Format
    from steadfit.files.write.atomic import Outputs

    wind, power, wrong = turbine()
    text = "wind_ms,power_kw\n" + "".join(f"{speed},{kw}\n" for speed, kw in zip(wind, power, strict=True))
    with Outputs() as outputs, tempfile.TemporaryDirectory(prefix="steadfit-") as folder:
        results = Results(outputs, None, plot, report, shared.band_level(shared.DEFAULT_LEVEL))
        file = Path(folder) / "turbine.csv"
        for path in [file, *([outputs.stage(data_file)] if data_file else [])]:
            path.write_text(text, encoding="utf-8")
        with read_dataset([str(file)], Roles(["wind_ms"], "power_kw"), Format()) as data:
            data.table.name = data.table.sources[0].name = "a made-up turbine's log"
            with progress("Fitting"):
                precompile(listed("curve"))
                bundle = fit_table(SteadyFitter(), data)
            outcome = results.produce(data, bundle, context.obj, fitted=True, title="A made-up turbine with an outage")
            outcome.written |= {"data": str(data_file)} if data_file else {}
            facts = summarise(data, bundle, outcome)
    if not as_json:
        show([f"The turbine stood still for most readings at 12 to 14 m/s. In all, {wrong.sum()} rows are wrong.", ""])
    print_summary(facts, "Fitted", as_json, aside=False)
    if not as_json:
        columns = f"{shlex.quote(str(data_file))} --x wind_ms --y power_kw" if data_file else "FILE --x COL --y COL"
        show([f"Next: steadfit fit {columns} --plot fit.png --out rows.csv"])
