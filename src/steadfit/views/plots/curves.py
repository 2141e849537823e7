"""The fit along one input: the whole curve of a model with one input, or a slice through one with more."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from steadfit.core.arrays import Array
from steadfit.views.plots.frame import Frame, Span
from steadfit.views.plots.style import BAND, CURVE, PROVED, SUSPECT
from steadfit.views.scene import LEVEL_WIDTH, Scene

CURVE_POINTS = 1_500  # about one for each pixel
SLOW_CURVE_POINTS = 400  # for an estimator that goes back to its rows for each prediction
MOST_POINTS = 30_000  # for seasons and wander: more draw no better, and take longer
POINTS_PER_TURN = 32  # of the shortest season: fewer miss its peaks, which shows as a false beat
MOST_SLICES = 12
LABEL_REACH = 1.0  # how far the label's axis grows for flagged rows, in its own range: more flattens the curve
INPUT_REACH = 0.15  # the same for an input's axis
LOG_RATIO = 300  # an input gets a logarithmic axis if it spans this factor and most rows would otherwise be a sliver


def _known(scene: Scene, j: int) -> Array:
    return scene.X[~np.isnan(scene.X[:, j]), j]


def input_span(scene: Scene, j: int) -> Span:
    x, (low, high) = _known(scene, j), scene.window(j)
    if levels := scene.levels[j]:
        return Span(scene.inputs[j], -0.5, x.max(initial=len(levels) - 1) + 0.5, levels=levels)
    span = Span.around(scene.axis(j), np.array([low, high]), x, INPUT_REACH)
    crowded = len(x) > 0 and np.median(x) < 0.03 * high
    return replace(span, log=bool(crowded and 0 < LOG_RATIO * span.low < high and span.column.kind == "number"))


def _points_along(scene: Scene, j: int, length: float) -> int:
    if scene.surface is None:
        return SLOW_CURVE_POINTS
    derived = scene.surface.derived
    periods = derived[(derived[:, 0] == j) & (derived[:, 2] > 0), 2]
    wanted = np.where(np.isinf(periods), 2 * len(scene.rows), POINTS_PER_TURN * length / periods)
    return int(min(wanted.max(initial=CURVE_POINTS), MOST_POINTS))


def line_through(scene: Scene, j: int, at: Array, log: bool = False, points: int | None = None) -> Array:
    """Points that differ from `at` only in input j: evenly spread, and more where the rows are dense.

    Without a number of `points`, they are for a picture of the rows: enough to show the fit in the scene's `window`.
    """
    within = None
    if not points:
        within = scene.window(j)
        points = _points_along(scene, j, np.ptp(within))
    x, rows = scene.grid(j, points, within), _known(scene, j)
    if not scene.levels[j]:
        dense: Array = np.quantile(rows, np.linspace(0, 1, points // 4), method="nearest") if len(rows) else rows
        x = np.union1d(x, np.clip(np.geomspace(x[0], x[-1], points) if log else dense, x[0], x[-1]))
    line = np.tile(at, (len(x), 1))
    line[:, j] = x
    return line


def label_span(scene: Scene, curve: Array, y: Array) -> Span:
    """Room for the curve and the trusted rows, and for the other rows unless they would flatten the curve."""
    usual = ~scene.rows.flagged
    if not scene.digest.judged and len(y):
        usual = scene.rows.badness <= 6 * np.median(scene.rows.badness)
    if peaks := getattr(scene.model, "peaks", None):  # a baseline's peaks are the signal
        usual = usual | (scene.rows.reason == peaks)
    return Span.around(scene.label, np.concatenate([curve, y[usual]]), y[~np.isnan(y)], LABEL_REACH)


def draw_curve(ax: Axes, scene: Scene) -> Frame:
    across = input_span(scene, 0)
    line = line_through(scene, 0, scene.typical, across.log)
    curve, measured, band = scene.predict(line), scene.measured(line), scene.band(line, "observation")
    shown = curve if band is None else np.concatenate([curve, band[0][measured], band[1][measured]])
    frame = Frame(ax, across, label_span(scene, shown, scene.rows.y))
    _draw_proved(frame, scene, line, 0)
    draw_line(frame, line[:, 0], curve, measured)
    draw_band(frame, line[:, 0], band, f"{100 * scene.level:g}% band for rows", 0.2)
    draw_band(frame, line[:, 0], scene.band(line, "curve"), f"{100 * scene.level:g}% band for the fit", 0.45)
    _draw_regions(frame, scene, 0)
    frame.rows(scene.across(0), scene.rows.y, scene.digest)
    return frame


def inputs_to_slice(scene: Scene, at: Array, most: int = MOST_SLICES) -> list[int]:
    """The inputs that the model uses or, if there are too many, those along which the fit changes most."""
    used = [int(j) for j in getattr(scene.model, "active_inputs_", ())] or list(range(len(at)))
    if len(used) > most:
        change = {j: np.ptp(scene.predict(line_through(scene, j, at)[:: 1 if scene.levels[j] else 25])) for j in used}
        used = sorted(used, key=lambda j: -change[j])[:most]
    return sorted(used)


def draw_slices(axes: list[Axes], scene: Scene, inputs: list[int], at: Array) -> list[Frame]:
    """Each row is drawn at its residual from the slice, as if its other inputs were those of `at`."""
    spans = [input_span(scene, j) for j in inputs]
    lines = [line_through(scene, j, at, span.log) for j, span in zip(inputs, spans, strict=True)]
    curves = [scene.predict(line) for line in lines]
    moved = [
        np.interp(scene.X[:, j], line[:, j], curve) + scene.rows.residual
        for j, line, curve in zip(inputs, lines, curves, strict=True)
    ]
    each = [label_span(scene, curve, y) for curve, y in zip(curves, moved, strict=True)]
    shared = Span(scene.label, min(span.low for span in each), max(span.high for span in each))
    frames = [Frame(ax, span, shared) for ax, span in zip(axes, spans, strict=True)]
    for frame, j, line, curve, y in zip(frames, inputs, lines, curves, moved, strict=True):
        draw_line(frame, line[:, j], curve, scene.measured(line))
        draw_band(frame, line[:, j], scene.band(line, "curve"), f"{100 * scene.level:g}% band for the fit", 0.45)
        _draw_proved(frame, scene, line, j)
        _draw_regions(frame, scene, j)
        frame.rows(scene.across(j), y, scene.digest)
    return frames


def _by_level(x: Array, *values: Array) -> list[Array]:
    """A short flat stretch at each level, and nothing between them."""
    return [(x[:, None] + LEVEL_WIDTH * np.array([-0.6, 0.6, np.nan])).ravel(), *(v.repeat(3) for v in values)]


def draw_line(frame: Frame, x: Array, curve: Array, measured: Array) -> None:
    if frame.x.levels:
        x, curve, measured = _by_level(x, curve, measured)
    x, curve = frame.x.place(x), frame.y.place(curve)
    if len(x) == 1:  # the input is constant
        x, curve, measured = np.array(frame.ax.get_xlim()), curve.repeat(2), measured.repeat(2)
    travel = np.nansum(np.abs(np.diff(curve))) / np.ptp(frame.ax.get_ylim()) / frame.width  # heights to an inch
    width = float(np.interp(travel, [1, 8], [1.8, 0.45]))  # a curve of many turns would hide the rows
    frame.busy = width < 1
    (frame.keys["fit"],) = frame.ax.plot(x, np.where(measured, curve, np.nan), color=CURVE, linewidth=width, zorder=4)
    if not measured.all():
        bridged = ~measured
        bridged[1:] |= ~measured[:-1]  # one more point on each side joins the dashes to the solid line
        bridged[:-1] |= ~measured[1:]
        (frame.keys["fit, bridged"],) = frame.ax.plot(
            x,
            np.where(bridged, curve, np.nan),
            color=CURVE,
            lw=0.85 * width,
            linestyle=(0, (2.5, 1.6)),
            zorder=4,
        )


def draw_band(frame: Frame, x: Array, band: tuple[Array, Array] | None, name: str, alpha: float) -> None:
    if band is not None:
        room = 10 * (frame.y.high - frame.y.low)  # a band may be infinite, and Matplotlib would leave that part out
        low, high = frame.y.place(np.clip(band, frame.y.low - room, frame.y.high + room))
        if frame.x.levels:
            x, low, high = _by_level(x, low, high)
        frame.keys[name] = frame.ax.fill_between(
            frame.x.place(x), low, high, facecolor=(BAND, alpha), edgecolor=(BAND, 0.9 - 2 * alpha),
            lw=0 if frame.busy else 0.7, zorder=2.5,
        )  # fmt: skip


def _draw_proved(frame: Frame, scene: Scene, line: Array, j: int) -> None:
    if (ends := scene.proved(line)) is not None:
        x, low, high = _by_level(line[:, j], *ends) if frame.x.levels else (line[:, j], *ends)
        budget = scene.model.budget_
        name = f"proved range ({budget:,} bad row{'s' * (budget > 1)})"
        for end in (low, high):
            (frame.keys[name],) = frame.ax.plot(frame.x.place(x), frame.y.place(end), color=PROVED, lw=1.1, zorder=3.5)


def _draw_regions(frame: Frame, scene: Scene, j: int) -> None:
    for region in scene.regions:
        ends = region.low[j], region.high[j]
        if scene.levels[j]:
            ends = np.ceil(ends[0]) - 0.5, np.floor(ends[1]) + 0.5
        if ends[1] < frame.x.low or ends[0] > frame.x.high:
            continue
        low, high = np.clip(ends, frame.x.low, frame.x.high)
        if len(scene.inputs) == 1 or high - low < 0.6 * (frame.x.high - frame.x.low):  # or other inputs mark it out
            frame.keys["suspect region"] = frame.ax.axvspan(
                *frame.x.place([low, high]), color=SUSPECT, alpha=0.22, linewidth=0.6, zorder=1
            )
