"""The fit over two inputs, seen from above."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from steadfit.views.plots.frame import Frame, Span
from steadfit.views.plots.style import FAINT, INK, SUSPECT, lettering, literal
from steadfit.views.scene import Scene

MAP_POINTS = 220  # per side: more follow finer detail and take longer to contour
SLOW_MAP_POINTS = 70  # for an estimator that goes back to its rows for each prediction
SHADES = ListedColormap(colormaps["YlGnBu"](np.linspace(0.04, 0.8, 256)))  # no orange, and never too dark for dots


def draw_map(ax: Axes, scene: Scene) -> Frame:
    spans = [Span.around(scene.axis(j), np.array([scene.box[0][j], scene.box[1][j]])) for j in (0, 1)]
    frame = Frame(ax, spans[0], spans[1], margin=0.01)
    ax.grid(False)
    points = SLOW_MAP_POINTS if scene.surface is None else MAP_POINTS
    ticks = [scene.grid(j, points) for j in (0, 1)]
    grid = np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, 2)
    values, measured = scene.predict(grid).reshape(points, points), scene.measured(grid).reshape(points, points)
    x, y = (
        span.place(at if at[-1] > at[0] else np.linspace(span.low, span.high, points))  # a constant input has no width
        for span, at in zip(spans, ticks, strict=True)
    )

    height = Span.around(scene.label, values[measured] if measured.any() else values.ravel())
    levels = np.asarray(MaxNLocator(14, steps=[1, 2, 2.5, 5, 10]).tick_values(*height.limits(0)))
    values = np.clip(height.place(values), levels[0], levels[-1])
    filled = ax.contourf(x, y, values, levels, cmap=SHADES, zorder=0.5)
    ax.contour(x, y, values, levels[1:-1], colors="white", linewidths=0.5, linestyles="solid", alpha=0.6, zorder=0.6)
    bar = ax.figure.colorbar(filled, ax=ax, fraction=0.05, pad=0.02, aspect=28)
    bar.set_label(literal(scene.label.name, 40), **lettering())
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(color=FAINT, labelcolor=INK, labelsize=9)
    height.tick(bar.ax.yaxis, 7)

    if not measured.all():
        ax.contourf(x, y, measured.astype(float), [-0.5, 0.5], colors="#f1f1f1", alpha=0.72, zorder=1)
        frame.keys["pale: bridged"] = Patch(facecolor="#e6edee", edgecolor=FAINT)
    for region in scene.regions:
        (left, right), (bottom, top) = (
            span.place(np.clip([region.low[j], region.high[j]], span.low, span.high)) for j, span in enumerate(spans)
        )
        outline = Rectangle((left, bottom), right - left, top - bottom, fill=False, color=SUSPECT, lw=1.6, zorder=4)
        outline.set_path_effects([withStroke(linewidth=2.8, foreground=INK, alpha=0.6)])
        frame.keys["suspect region"] = ax.add_patch(outline)
    frame.rows(scene.X[:, 0], scene.X[:, 1], scene.digest, on_map=True)
    return frame
