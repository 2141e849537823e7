"""How far each row lies from the fit."""

import numpy as np
from matplotlib.axes import Axes

from steadfit.files.bundle import Column
from steadfit.views.curves import input_span, label_span
from steadfit.views.frame import Frame, Span
from steadfit.views.scene import Scene
from steadfit.views.style import CURVE


def _expected_span(scene: Scene) -> Span:
    return Span.around(Column(f"expected {scene.label.name}", scene.label.kind), scene.rows.expected)


def draw_residuals(ax: Axes, scene: Scene, by_row: bool = False) -> Frame:
    """Against the input, or the expected label if there are several inputs, or the rows' order."""
    rows = scene.rows
    if by_row:
        x, across = rows.number, Span.around(Column("row number"), rows.number)
    elif len(scene.inputs) == 1:
        x, across = scene.X[:, 0], input_span(scene, 0)
    else:
        x, across = rows.expected, _expected_span(scene)
    if np.isnan(rows.score).all():
        y, name, usual = rows.residual, "residual", 5 * np.median(rows.badness) if len(rows) else 1
    else:
        y, name, usual = rows.score, "residual in noise units", rows.badness[~rows.flagged].max(initial=4)
    frame = Frame(ax, across, Span.around(Column(name), np.array([-usual, usual]), y[np.isfinite(y)], reach=1))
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
