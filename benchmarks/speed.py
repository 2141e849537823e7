"""Time, memory and error of steadfit beside its peers.

python -m benchmarks.speed [--rows 1000 10000] [--inputs 1 2] [--methods steadfit fastlowess] [--chart PNG]
python -m benchmarks.speed --quick

Each fit runs in its own process, on every core, after a warm-up that compiles it. steadfit's time includes its tuning
and its verdict on each row. The lowess and loess peers use span 0.1 and 3 iterations; LightGBM has the L1 loss and
its defaults. Three peers tune themselves: fastlowess by 5-fold cross-validation over 5 spans, whittaker-eilers by its
own search, and pyGAM by its grid search. The last two are not robust.
A peer is left out from the size at which it passes the cap, or would if time grew like the rows.
A full run draws speed.png. It needs Linux or macOS, and measures memory on Linux only.
"""

import argparse
import os
import platform
import sys
from collections.abc import Callable, Iterator
from importlib.metadata import version
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from benchmarks import timing
from benchmarks.markdown import figure, print_table
from benchmarks.methods import SELF_TUNING, TIMED
from benchmarks.timing import Measure

MILLION = 1_000_000
ROWS = [1000, 10_000, 100_000, MILLION, 10 * MILLION]
RIVALS = {  # the peer to beat, and at which sizes, by inputs
    1: ("fastlowess", [1000, 10_000, MILLION]),
    2: ("fastloess", [MILLION]),
    3: ("fastloess", [MILLION]),
    8: ("LightGBM", [100_000]),
}
QUICK_TUNED = [1000, 10_000]  # the sizes at which a quick run times the peers that tune themselves
CHART = Path("speed.png")
INKS = ["#0b4f9e", "#e2571e", "#c9930a", "#9467bd", "#66788a", "#8c3b1a", "#2a9d6f", "#d873b0"]
COLOURS = dict(zip(TIMED, INKS, strict=True))

Results = dict[tuple[int, int, str], Measure]  # by inputs, rows and method
Plan = dict[tuple[int, str], list[int]]  # the sizes to time, by inputs and method


def quick_plan() -> Plan:
    plan = {(inputs, m): sizes for inputs, (rival, sizes) in RIVALS.items() for m in ("steadfit", rival)}
    return plan | {(1, method): QUICK_TUNED for method in SELF_TUNING}


def series(method: str, inputs: int, sizes: list[int], cap: float) -> Iterator[tuple[int, Measure]]:
    per_row = 0.0
    for rows in sizes:
        if cap and per_row * rows > cap:
            return
        try:
            measure = timing.alone(timing.fitting, method, rows, inputs, cap)
        except ChildProcessError as failure:
            if method == "steadfit":
                raise
            print(f"Left out, because {failure}.\n")
            return
        if measure is None:
            return
        print(f"{method}, {rows:,} x {inputs}: {figure(measure.seconds)} s", file=sys.stderr)
        per_row = measure.seconds / rows if measure.seconds > 1 else 0.0  # a shorter time may be mostly overhead
        yield rows, measure


def print_measures(results: Results, methods: list[str], title: str, cell: Callable[[Measure], str]) -> None:
    print(f"{title}\n")
    rows = (
        [
            inputs,
            f"{rows:,}",
            *(cell(results[inputs, rows, m]) if (inputs, rows, m) in results else "" for m in methods),
        ]
        for inputs, rows in sorted({key[:2] for key in results})
    )
    print_table(["Inputs", "Rows", *methods], rows)


def races(results: Results) -> Iterator[list[object]]:
    """steadfit against each rival, and against the peers that tune themselves."""
    for (inputs, rows, peer), theirs in sorted(results.items()):
        rival, sizes = RIVALS[inputs]
        if (peer in SELF_TUNING or (peer == rival and rows in sizes)) and (
            ours := results.get((inputs, rows, "steadfit"))
        ):
            shares = ours.seconds / theirs.seconds, theirs.seconds / ours.seconds, theirs.error / ours.error
            yield [peer, inputs, f"{rows:,}", *map(figure, shares)]


def scaling(results: Results) -> Iterator[list[object]]:
    """How steadfit's costs grow with the rows: what, the inputs, and the ratio."""
    ours = {key[:2]: measure for key, measure in sorted(results.items()) if key[2] == "steadfit"}
    for inputs in sorted({inputs for inputs, _ in ours}):
        steps = list(pairwise((rows, measure) for (n, rows), measure in ours.items() if n == inputs))
        if growth := [b.seconds / a.seconds for (few, a), (many, b) in steps if many == 10 * few]:
            yield ["Time for ten times the rows, at the worst step", inputs, figure(max(growth))]
        if steps and steps[-1][1][0] >= MILLION:  # below that, the sample's memory hides the rows'
            (few, a), (many, b) = steps[-1]
            share = (b.memory - a.memory) / ((many - few) * 8 * (inputs + 1))
            yield [f"Added memory over added input, from {few:,} to {many:,} rows", inputs, f"{share:.3f}"]


def print_predictions(all_inputs: list[int], rows: int) -> None:
    times = {inputs: timing.alone(timing.predicting, rows, inputs) for inputs in all_inputs}
    print(f"Seconds to predict {timing.QUERIES:,} unsorted rows, from a fit to {rows:,}\n")
    print_table(
        ["Inputs", "steadfit", f"`np.interp`, {timing.KNOTS:,} knots", "Ratio"],
        ([inputs, figure(ours), figure(theirs), figure(ours / theirs)] for inputs, (ours, theirs) in times.items()),
    )


def draw(results: Results, path: Path) -> None:
    """Time above error, with a column for each number of inputs."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

    from steadfit.views.plots.style import dress, lettering

    columns, lines = sorted({key[0] for key in results}), {}
    chart = Figure((max(7, 2.7 * len(columns)), 5.4), dpi=130, layout="constrained")
    axes = chart.subplots(2, len(columns), sharex=True, sharey="row", squeeze=False)
    panels = enumerate([("seconds", "Seconds to fit"), ("error", "Error against the truth")])
    for (i, (field, label)), (j, inputs) in product(panels, enumerate(columns)):
        ax = dress(axes[i, j], "Rows" if i else "", "" if j else label)
        for method, colour in COLOURS.items():
            if sizes := sorted(rows for n, rows, name in results if (n, name) == (inputs, method)):
                values, ours = [getattr(results[inputs, rows, method], field) for rows in sizes], method == "steadfit"
                (lines[method],) = ax.loglog(
                    sizes, values, "o-", color=colour, lw=2.6 if ours else 1.3, ms=4, zorder=2 + ours
                )
        ax.set_title("" if i else f"{inputs} input{'s' * (inputs > 1)}", **lettering(11))
    for ax in axes.flat:
        ax.xaxis.set(major_formatter=EngFormatter(sep=""), minor_locator=NullLocator())
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_locator(NullLocator())
    axes[1, 0].yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    chart.legend(list(lines.values()), list(lines), loc="outside upper center", ncols=min(len(lines), 4), frameon=False)
    chart.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    parser.add_argument("--inputs", nargs="+", type=int, choices=timing.SHAPES, default=list(timing.SHAPES))
    parser.add_argument("--methods", nargs="+", choices=TIMED, default=list(TIMED))
    parser.add_argument("--cap", type=float, default=30, help="seconds for a peer's fit (default 30; 0 for no cap)")
    parser.add_argument("--chart", type=Path, help="where to draw; a subset is drawn only if this is given")
    parser.add_argument("--quick", action="store_true", help="only the races, or those that the other options select")
    options = parser.parse_args()
    sizes, methods = sorted(set(options.rows)), options.methods
    if sizes[0] < 200 or options.cap < 0:
        parser.error("--rows must be at least 200, and --cap at least 0")
    plan: Plan = {(n, m): sizes for n, m in product(options.inputs, methods) if n <= TIMED[m].most_inputs}
    if options.quick:
        plan = {key: [rows for rows in few if rows in sizes] for key, few in quick_plan().items() if key in plan}
        methods = [method for method in methods if any(method == planned for _, planned in plan)]
    packages = ", ".join(f"{name} {version(name)}" for name in dict.fromkeys(m.split()[0] for m in methods))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {packages}\n")
    results: Results = {
        (inputs, rows, method): measure
        for (inputs, method), planned in plan.items()
        for rows, measure in series(method, inputs, planned, 0 if method == "steadfit" else options.cap)
    }
    if not results:
        parser.error("none of those methods takes that many inputs within the cap")
    print_measures(results, methods, "Seconds to fit", lambda m: figure(m.seconds))
    print_measures(results, methods, "Peak extra memory, in MB", lambda m: f"{np.round(m.memory / 1e6):,.0f}")
    print_measures(results, methods, "Root mean square error against the truth", lambda m: figure(m.error))
    if comparisons := list(races(results)):
        names = ["steadfit's time over the peer's", "The peer's time over steadfit's", "Its error over steadfit's"]
        print_table(["Peer", "Inputs", "Rows", *names], comparisons, text_columns=1)
    if comparisons := list(scaling(results)):
        print_table(["Comparison", "Inputs", "Ratio"], comparisons, text_columns=1)
    full = (sizes, set(options.inputs), set(methods)) == (ROWS, set(timing.SHAPES), set(TIMED))
    if options.chart or (full and not options.quick):
        draw(results, options.chart or CHART)
    if "steadfit" in methods and not options.quick:
        print_predictions(options.inputs, min(sizes[-1], MILLION))


if __name__ == "__main__":
    main()
