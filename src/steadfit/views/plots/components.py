"""A panel for each of a fit's components."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from steadfit.files.bundle import Column
from steadfit.views.plots.curves import draw_band, draw_line
from steadfit.views.plots.frame import LONGEST_LEVEL, Frame, Span
from steadfit.views.plots.style import FAINT, INK, LINES, lettering, literal
from steadfit.views.scene import Scene
from steadfit.views.terms import Effect

BAND_REACH = 1.0  # how far the axis grows where the band is unusually wide, in its own range: more flattens the curve
TICKS = 4  # across a small panel: more long numbers overlap
KEY_ROOM = 0.13  # of the vertical range, for each line of a panel's own legend
RUG_ROWS = 300  # marks under a curve: more run together
DOTS = 1_500  # rows on a heat map: more hide it


def draw_effect(ax: Axes, scene: Scene, effect: Effect) -> Frame:
    frame = (_draw_map if effect.is_map else _draw_curves)(ax, scene, effect)
    if ticks := effect.sides[0].ticks:
        ax.set_xticks(list(ticks), list(ticks.values()))
    elif not frame.x.levels and not effect.along_time:
        frame.x.tick(ax.xaxis, TICKS)
    room = max(int(12 * frame.width), 24)  # characters
    ax.set_title(literal(effect.name, room + 6), loc="left", **lettering(10 if len(effect.name) <= room else 8))
    if frame.x.column.name == effect.name or (effect.along_time and frame.x.column.kind == "date"):
        ax.set_xlabel("")
    return frame


def _draw_curves(ax: Axes, scene: Scene, effect: Effect) -> Frame:
    across, values, margin = effect.sides[0], effect.values, effect.margin
    band = None if margin is None else (values - margin, values + margin)
    reach = None if band is None else np.ravel(band)
    usual = 0 if margin is None else np.median(margin)
    core = np.ravel([values - usual, values + usual])
    frame = Frame(ax, across.span, Span.around(Column(scene.label.name), core, reach, BAND_REACH))
    ax.axhline(0, color=FAINT, linewidth=1, zorder=1)
    if len(effect.sides) == 1:
        draw_line(frame, across.places, values, np.ones(len(values), bool))
        frame.keys.clear()
        draw_band(frame, across.places, band, f"{100 * scene.level:g}% band", 0.3)
    else:
        names = [literal(name, LONGEST_LEVEL) for name in effect.sides[1].span.levels]
        lines = [
            ax.plot(frame.x.place(across.places), line, color=colour, linewidth=1.4)[0]
            for line, colour in zip(values.T, LINES, strict=False)
        ]
        if band is not None and effect.sides[1].j == across.j:  # of a season that changes, for its middle turn
            draw_band(frame, across.places, (band[0][:, 0], band[1][:, 0]), f"{100 * scene.level:g}% band", 0.3)
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + KEY_ROOM * (high - low) * -(-len(lines) // 2))
        key = ax.legend(
            lines, [" "] * len(lines), loc="upper left", ncols=2, frameon=False, fontsize=7.5, handlelength=1,
            handletextpad=0.4, labelspacing=0.2, columnspacing=0.8, borderaxespad=0,
        )  # fmt: skip
        for text, name in zip(key.get_texts(), names, strict=True):  # Matplotlib would hide a name such as "_a"
            text.set(text=name, **lettering(7.5))
        key.set_in_layout(False)
    if across.places is across.values and not effect.along_time:
        x = np.sort(scene.X[~scene.rows.flagged, across.j])
        x = frame.x.place(x[:: max(1, len(x) // RUG_ROWS)])
        (marks,) = ax.plot(x, 0 * x, "|", color=INK, alpha=0.25, markersize=9, transform=ax.get_xaxis_transform())
        frame.keys |= {"trusted rows": marks} if len(x) else {}
    return frame


def _draw_map(ax: Axes, scene: Scene, effect: Effect) -> Frame:
    across, up = effect.sides
    frame = Frame(ax, across.span, up.span, margin=0)
    ax.grid(False)
    if up.span.levels:
        ax.tick_params(axis="y", labelrotation=0)
    if up.ticks:
        ax.set_yticks(list(up.ticks), list(up.ticks.values()))
    top = float(np.abs(effect.values).max()) or 1.0
    mesh = ax.pcolormesh(
        frame.x.place(across.places), frame.y.place(up.places), effect.values.T, cmap=colormaps["RdBu_r"],
        vmin=-top, vmax=top, shading="nearest" if up.span.levels else "gouraud", rasterized=True,
    )  # fmt: skip
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(color=FAINT, labelcolor=INK, labelsize=8)
    if across.places is across.values and up.places is up.values:
        rows = scene.X[~scene.rows.flagged]
        rows = rows[:: max(1, len(rows) // DOTS)]
        x, y = frame.x.place(rows[:, across.j]), frame.y.place(rows[:, up.j])
        ax.scatter(x, y, s=2, c=INK, alpha=0.3, linewidths=0, rasterized=True)
    return frame
