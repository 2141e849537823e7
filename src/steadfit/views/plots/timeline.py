"""The rows in the order of time: all of them, with the largest events marked, and those around one event."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steadfit.core.arrays import Array
from steadfit.files.bundle import Column
from steadfit.files.events import Events
from steadfit.views.digest import Digest
from steadfit.views.plots.frame import Frame, Span, add_legend
from steadfit.views.plots.style import CURVE, FLAGGED, lettering
from steadfit.views.scene import Scene

TAG_WIDTH = 0.2  # inches that an event's number needs
TAG_LINES = 3  # above the picture, for numbers that would overlap: more take room from the rows
RESIDUAL_REACH = 3.0  # how far the axis grows for flagged rows, in the trusted rows' range: more flattens those
CONTEXT_ROWS = 30  # that a close-up shows on each side of an event at least; or else half the event's length
BREAK = 5  # in usual steps: over a longer gap, the line of expected values is broken


class CloseUp(NamedTuple):
    """The rows around an event."""

    event: dict[str, Any]
    low: float
    high: float
    digest: Digest

    @classmethod
    def around(cls, event: dict[str, Any], scene: Scene) -> "CloseUp":
        """Its digest is still empty."""
        times, start, end = np.unique(scene.rows.time[~np.isnan(scene.rows.time)]), event["start"], event["end"]
        sampled, room = len(scene.rows) / max(scene.digest.used, 1), (end - start) / 2
        if not len(times):
            return cls(event, start - room, end + room, Digest(scene.model))
        beside = int(CONTEXT_ROWS * sampled) + 1
        before, after = times.take(times.searchsorted([start, end]) + np.array([-beside, beside]), mode="clip")
        step = float(np.median(np.diff(times, append=times[-1])))
        reach = max(2 * (end - start), CONTEXT_ROWS * step)  # far enough to see past a night, but not past any gap
        low, high = max(min(before, start - room), start - reach), min(max(after, end + room), end + reach)
        return cls(event, low, high, Digest(scene.model))

    def holds(self, time: Array) -> Array:
        return (self.low <= time) & (time <= self.high)


def _time_span(column: Column, time: Array, more: Any = ()) -> Span:
    times = time[~np.isnan(time)]
    usual = np.quantile(times, [0.01, 0.99]) if len(times) else times  # one wild date must not squeeze the rest
    return Span.around(column, usual, np.append(times, more), reach=0.5)


def draw_along_time(ax: Axes, scene: Scene, digest: Digest | None = None) -> Frame:
    """Labels as dots, and expected labels as a line. The rows are the scene's, unless a `digest` holds others."""
    digest = digest or scene.digest
    rows = digest.sample
    core = np.append(rows.expected, rows.y[~rows.flagged])
    frame = Frame(ax, _time_span(scene.time, rows.time), Span.around(scene.label, core, rows.y, RESIDUAL_REACH))
    order = np.argsort(rows.time)[: np.count_nonzero(~np.isnan(rows.time))]
    gaps = np.diff(rows.time[order])
    breaks = np.flatnonzero(gaps > BREAK * np.median(gaps[gaps > 0])) + 1 if gaps.any() else order[:0]
    x, y = (np.insert(1.0 * values[order], breaks, np.nan) for values in (rows.time, rows.expected))
    width = float(np.interp(len(rows) / frame.width, [30, 300], [1.4, 0.4]))
    colour = (CURVE, float(np.interp(width, [0.4, 1.4], [0.5, 1])))
    (frame.keys["fit"],) = ax.plot(frame.x.place(x), frame.y.place(y), color=colour, linewidth=width, zorder=1.5)
    frame.rows(rows.time, rows.y, digest)
    return frame


def draw_close_up(ax: Axes, scene: Scene, close_up: CloseUp, number: int) -> Frame:
    frame, event = draw_along_time(ax, scene, close_up.digest), close_up.event
    ax.axvspan(
        *frame.x.place([event["start"], event["end"]]), facecolor=(FLAGGED, 0.1), edgecolor=(FLAGGED, 0.3), zorder=1
    )
    ax.set_title(f"{number}. {event['reason']}", loc="left", **lettering())
    return frame


def draw_timeline(figure: Figure, scene: Scene, events: Events, largest: pl.DataFrame) -> None:
    """The `largest` events are numbered from 1."""
    rows = scene.rows
    residual, ends = rows.residual, largest.select("start", "end").to_numpy()
    across = _time_span(events.time, rows.time, ends)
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
