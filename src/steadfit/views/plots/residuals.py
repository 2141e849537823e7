"""How far each row lies from the fit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steadfit.core.arrays import Array
from steadfit.files.bundle import Column
from steadfit.views.plots.curves import input_span, label_span
from steadfit.views.plots.frame import Frame, Span
from steadfit.views.plots.style import CURVE
from steadfit.views.scene import Scene

LINEAR_SCORES = 4.0  # scores are drawn in proportion up to here, where trust ends, and on a logarithmic scale beyond
LARGEST_SCORE = 1_000


def _expected_span(scene: Scene) -> Span:
    return Span.around(Column(f"expected {scene.label.name}", scene.label.kind), scene.rows.expected)


def _squeeze_scores(ax: Axes, scores: Array) -> None:
    ends = np.clip(
        [scores.min(initial=-LINEAR_SCORES), scores.max(initial=LINEAR_SCORES)], -LARGEST_SCORE, LARGEST_SCORE
    )
    ax.set_yscale("symlog", linthresh=LINEAR_SCORES, linscale=1.2)
    ticks = [sign * size for size in (2, 4, 10, 100, 1_000) for sign in (-1, 1)]
    ax.set_yticks([0, *ticks], [f"{tick:,}".replace("-", "\N{MINUS SIGN}") for tick in [0, *ticks]])
    ax.set_ylim(*1.3 * ends)


def draw_residuals(ax: Axes, scene: Scene, by_row: bool = False) -> Frame:
    """Against the input, or the expected label if there are several inputs, or the rows' order."""
    rows = scene.rows
    if by_row:
        x, across = rows.number, Span.around(Column("row number"), rows.number)
    elif len(scene.inputs) == 1:
        x, across = scene.across(0), input_span(scene, 0)
    else:
        x, across = rows.expected, _expected_span(scene)
    if np.isnan(rows.score).all():
        y, usual = rows.residual, 5 * np.median(rows.badness) if len(rows) else 1
        frame = Frame(ax, across, Span.around(Column("residual"), np.array([-usual, usual]), y[~np.isnan(y)], reach=1))
    else:
        y = rows.score
        frame = Frame(ax, across, Span(Column("residual in noise units"), -LINEAR_SCORES, LINEAR_SCORES))
        _squeeze_scores(ax, y[~np.isnan(y)])
    if by_row:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.axhline(0, color=CURVE, linewidth=1.2, zorder=4)
    frame.rows(x, y, scene.digest)
    return frame


def draw_agreement(ax: Axes, scene: Scene) -> Frame:
    """Labels against expected labels: a single panel for any number of inputs."""
    frame = Frame(ax, _expected_span(scene), label_span(scene, scene.rows.expected, scene.rows.y))
    ends = frame.x.place([frame.x.low, frame.x.high])
    (frame.keys["fit"],) = ax.plot(ends, ends, color=CURVE, linewidth=1.5, zorder=4)
    frame.rows(scene.rows.expected, scene.rows.y, scene.digest)
    return frame
