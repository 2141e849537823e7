"""The rows in the order of time, with the largest events marked."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from steadfit.files.bundle import Column
from steadfit.files.events import Events
from steadfit.views.plots.frame import Frame, Span, add_legend
from steadfit.views.plots.style import CURVE, FLAGGED, lettering
from steadfit.views.scene import Scene

TAG_WIDTH = 0.2  # inches that an event's number needs
TAG_LINES = 3  # above the picture, for numbers that would overlap: more take room from the rows
RESIDUAL_REACH = 3.0  # how far the axis grows for flagged rows, in the trusted rows' range: more flattens those


def draw_timeline(figure: Figure, scene: Scene, events: Events, largest: pl.DataFrame) -> None:
    """The `largest` events are numbered from 1."""
    rows = scene.rows
    times, residual = rows.time[~np.isnan(rows.time)], rows.residual
    ends = largest.select("start", "end").to_numpy()
    usual = np.quantile(times, [0.01, 0.99]) if len(times) else times  # one wild date must not squeeze the rest
    across = Span.around(events.time, usual, np.append(times, ends), reach=0.5)
    up = Span.around(
        Column(f"{scene.label.name} less expected"), np.append(residual[~rows.flagged], 0), residual, RESIDUAL_REACH
    )
    frame = Frame(figure.subplots(), across, up)
    frame.ax.axhline(0, color=CURVE, linewidth=1, zorder=4)
    frame.rows(rows.time, residual, scene.digest)
    room = TAG_WIDTH / frame.width * (across.high - across.low)
    lines: list[list[float]] = [[] for _ in range(TAG_LINES)]
    for number, (start, end) in enumerate(np.clip(ends, across.low, across.high), 1):
        frame.keys["largest events"] = frame.ax.axvspan(
            *across.place([start, end]), facecolor=(FLAGGED, 0.16), edgecolor=(FLAGGED, 0.3), linewidth=0.8, zorder=1
        )
        middle = start / 2 + end / 2
        line = next((k for k, tags in enumerate(lines) if all(abs(middle - tag) > room for tag in tags)), None)
        if line is not None:
            lines[line].append(middle)
            frame.ax.annotate(
                str(number), (float(across.place(middle)), 1), (0, 3 + 10 * line), ("data", "axes fraction"),
                "offset points", ha="center", **lettering(8.5),
            )  # fmt: skip
    add_legend(figure, frame.keys, figure.get_figwidth(), loc="outside lower center")
