"""A study's figure, its CSV and its table of exponents."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from studies._results import Panel, Series, Sketch

TOLERANCE = 0.1  # a tight exponent that is farther than this from the theory's is marked in the table


def _all_series(panels: Sequence[Panel | Sketch]) -> Iterator[tuple[Panel, Series]]:
    return ((panel, series) for panel in panels if isinstance(panel, Panel) for series in panel.series)


def _fitted_text(series: Series) -> str:
    return "" if series.exponent is None else f"{series.exponent.value:.2f} ± {series.exponent.error:.2f}"


def _theory_text(series: Series) -> str:
    return "" if series.theory is None else f"{series.theory:.2f}" + ("" if series.tight else " (a bound)")


def _draw(ax: Axes, panel: Panel) -> None:
    for series in panel.series:
        x, label = np.asarray(series.x, float), series.label
        if series.exponent:
            label += f": {_fitted_text(series)}"
        if series.theory is not None:
            label += f", theory {_theory_text(series)}"
        style = "o" if series.exponent else "o-"
        colour = ax.errorbar(x, series.mean, series.standard_error, fmt=style, ms=4, label=label)[0].get_color()
        if series.exponent:
            span, law = x[series.fitted], series.exponent
            ax.plot(span, law.factor * span**law.value, color=colour, lw=1.2)
            if series.theory is not None:
                middle = np.exp(np.log(span).mean())
                ax.plot(span, law.factor * middle**law.value * (span / middle) ** series.theory, ":", color=colour)
    ax.set(xscale="log", yscale="log", xlabel=panel.x_label, ylabel=panel.y_label)
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.grid(alpha=0.25)
    if panel.decorate:
        panel.decorate(ax)
    ax.legend(fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.18))


def write_figure(path: Path, title: str, panels: Sequence[Panel | Sketch]) -> None:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(max(5 * columns, 7), 4.6 * rows + 0.5), layout="constrained")
    figure.suptitle(title, wrap=True)
    laws = "Solid: the fitted power law. Dotted: the theory's slope. " * any(s.fit for _, s in _all_series(panels))
    figure.supxlabel(f"{laws}Bars: one standard error.", fontsize=8)
    for place, panel in enumerate(panels, 1):
        ax = figure.add_subplot(rows, columns, place)
        ax.set_title(panel.title, fontsize=10)
        if isinstance(panel, Panel):
            _draw(ax, panel)
        else:
            panel.draw(ax)
    figure.savefig(path, dpi=100)


def write_csv(path: Path, panels: Sequence[Panel | Sketch]) -> None:
    """One line for each measured point, with its series' exponents beside it."""
    with path.open("w", newline="", encoding="utf-8") as file:
        out = csv.writer(file, lineterminator="\n")
        point = ["x", "mean", "standard_error", "in_fit"]
        out.writerow(["panel", "series", "x_name", "y_name", *point, "exponent", "exponent_error", "theory", "tight"])
        for panel, series in _all_series(panels):
            names = [panel.title, series.label, panel.x_label, panel.y_label]
            law = [f"{series.exponent.value:.4f}", f"{series.exponent.error:.4f}"] if series.exponent else ["", ""]
            theory = ["", ""] if series.theory is None else [f"{series.theory:.4f}", series.tight]
            for *numbers, fitted in zip(
                np.asarray(series.x), series.mean, series.standard_error, series.fitted, strict=True
            ):
                out.writerow([*names, *(f"{number:.6g}" for number in numbers), fitted, *law, *theory])


def exponent_table(panels: Sequence[Panel | Sketch]) -> str:
    """Markdown, to paste into the docs."""
    lines = ["| Panel | Series | Fitted exponent | Theory |", "|---|---|---|---|"]
    for panel, series in _all_series(panels):
        if series.exponent:
            off = series.tight and series.theory is not None and abs(series.exponent.value - series.theory) > TOLERANCE
            theory = _theory_text(series) + (f" (off by over {TOLERANCE})" if off else "")
            lines.append(f"| {panel.title} | {series.label} | {_fitted_text(series)} | {theory} |")
    return "\n".join(lines)
