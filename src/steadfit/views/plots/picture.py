"""Whole figures: one model, or a panel for each of several. None needs pyplot or a screen."""

import math
import re
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steadfit.core.arrays import Array
from steadfit.files.bundle import Bundle, Column
from steadfit.files.write.atomic import PathName
from steadfit.views.digest import Digest
from steadfit.views.plots.components import draw_effect
from steadfit.views.plots.curves import draw_curve, draw_slices, inputs_to_slice
from steadfit.views.plots.frame import Frame, add_legend
from steadfit.views.plots.maps import draw_map
from steadfit.views.plots.residuals import draw_agreement, draw_residuals
from steadfit.views.plots.style import lettering, literal
from steadfit.views.plots.timeline import CloseUp, draw_along_time, draw_close_up
from steadfit.views.scene import Scene
from steadfit.views.terms import Effect

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")
WIDTH = 9.0  # inches
PANEL = 2.9  # the least width of one of several panels, and their height
STRIP = 1.9  # the height of a panel along time
NAMES = 0.9  # more height for a row of panels whose levels' names are slanted
MOST_PANELS = 12
DPI = 150


def check_picture_path(path: PathName) -> str:
    """The format that the suffix asks for."""
    suffix = Path(path).suffix.lower().lstrip(".") or "png"
    if suffix not in FORMATS:
        raise ValueError(f"cannot draw a .{suffix} file; end the picture's name in one of .{', .'.join(FORMATS)}")
    return suffix


def write_picture(
    path: PathName, bundle: Bundle, digests: dict[Any, Digest], level: float, title: str, time: Column | None = None
) -> None:
    """Draws the models of `bundle` with their rows. Of many models, those with the most flagged rows are shown."""
    scenes = scenes_of(bundle, digests, level, time)
    if None in scenes:
        figure = Figure((WIDTH, fit_height(scenes[None], WIDTH)), layout="constrained")
        draw_fit(figure, scenes[None])
    else:
        shown = most_flagged(scenes, MOST_PANELS)
        panels = len(shown) * (2 if _is_compared(scenes[shown[0]]) else 1)
        width = WIDTH if panels <= 4 else 1.4 * WIDTH if panels == len(shown) else 1.7 * WIDTH
        figure = Figure((width, 1.15 * _panels_height(panels, width, 1.3 * PANEL)), layout="constrained")
        _draw_groups(figure, {key: scenes[key] for key in shown}, bundle.by)
        if len(shown) < len(bundle.models):
            title = f"{title:.60} (the {len(shown)} of {len(bundle.models):,} groups with the largest flagged share)"
            title = title.strip()
    if title:
        figure.suptitle(literal(title, 130), **lettering(12 if len(title) < 90 else 9))
    with open(path, "wb") as file:
        figure.savefig(file, format=check_picture_path(path), dpi=DPI)


def scenes_of(bundle: Bundle, digests: dict[Any, Digest], level: float, time: Column | None) -> dict[Any, Scene]:
    return {key: Scene(digest, bundle.inputs, bundle.label, level, time) for key, digest in digests.items()}


def most_flagged(scenes: dict[Any, Scene], count: int) -> list[Any]:
    """The keys of up to `count` scenes that have rows, in their own order."""
    shares = {key: scene.digest.flagged / scene.digest.used for key, scene in scenes.items() if scene.digest.used}
    chosen = set(sorted(shares, key=lambda key: -shares[key])[:count])
    return [key for key in scenes if key in chosen] or list(scenes)[:count]


def _is_compared(scene: Scene) -> bool:
    """With several inputs, neither a map nor slices show well how far the labels lie from the fit, or when."""
    return len(scene.inputs) > 1 and len(scene.rows) > 0


def _comparison_height(scene: Scene, width: float) -> float:
    return 1.1 * PANEL * _grid(2, width, PANEL)[0] if _is_compared(scene) else 0.0


def fit_height(scene: Scene, width: float) -> float:
    """What `draw_fit` needs, in inches."""
    if scene.is_sliced:
        return slices_size(scene, width)[1] + _comparison_height(scene, width)
    return 2.9 + width * 0.3 + _comparison_height(scene, width)


def slices_size(scene: Scene, width: float = WIDTH) -> tuple[float, float]:
    return width, _panels_height(len(inputs_to_slice(scene, scene.typical)), width)


def draw_fit(figure: Figure, scene: Scene) -> None:
    """A curve; or for several inputs, labels against the fit and along time, over a map or slices."""
    if not _is_compared(scene):
        _shared_legend(figure, _draw_shape(figure, scene))
        return
    height = _comparison_height(scene, figure.get_figwidth())
    grid = figure.add_gridspec(2, height_ratios=[height, figure.get_figheight() - height])
    above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    _shared_legend(figure, [*_draw_comparison(_panels(above, 2), scene), *_draw_shape(below, scene)])


def _draw_comparison(axes: list[Axes], scene: Scene) -> list[Frame]:
    return [draw_agreement(axes[0], scene), draw_along_time(axes[1], scene)]


def _draw_shape(figure: Any, scene: Scene) -> list[Frame]:
    if not scene.is_sliced:
        return [(draw_map if scene.is_map else draw_curve)(figure.subplots(), scene)]
    return _draw_slices(figure, scene, scene.typical)


def _draw_slices(figure: Any, scene: Scene, at: Array) -> list[Frame]:
    inputs = inputs_to_slice(scene, at)
    axes = _panels(figure, len(inputs))
    frames = draw_slices(axes, scene, inputs, at)
    _label_once(axes)
    return frames


def close_ups_height(count: int, width: float) -> float:
    return 0.5 + 0.85 * PANEL * _grid(count, width, 1.3 * PANEL)[0]


def draw_close_ups(figure: Figure, scene: Scene, close_ups: list[CloseUp]) -> None:
    pairs = zip(_panels(figure, len(close_ups), 1.3 * PANEL), close_ups, strict=True)
    _legend_without_counts(figure, [draw_close_up(ax, scene, own, k) for k, (ax, own) in enumerate(pairs, 1)])


def draw_all_slices(figure: Figure, scene: Scene, at: Array) -> list[Axes]:
    _shared_legend(figure, frames := _draw_slices(figure, scene, at))
    return [frame.ax for frame in frames]


def components_height(effects: list[Effect], width: float) -> float:
    return 0.5 + sum(height for height, _, _ in _component_rows(effects, width))


def draw_components(figure: Figure, scene: Scene, effects: list[Effect]) -> list[Axes]:
    """Each row has a grid of its own, so that one colour bar does not narrow all the panels."""
    rows, axes = _component_rows(effects, figure.get_figwidth()), []
    grid = figure.add_gridspec(len(rows), height_ratios=[height for height, _, _ in rows])
    for row, (_, shape, count) in enumerate(rows):
        cells = grid[row].subgridspec(*shape)
        axes += [figure.add_subplot(cells[place]) for place in range(count)]
    frames = [draw_effect(ax, scene, effect) for ax, effect in zip(axes, effects, strict=True)]
    for ax, effect in zip(axes, effects, strict=True):
        if (place := ax.get_subplotspec()) and not place.is_first_col() and not effect.is_map:
            ax.set_ylabel("")
    _shared_legend(figure, frames)
    return axes


def _component_rows(effects: list[Effect], width: float) -> list[tuple[float, tuple[int, int], int]]:
    """The height, the grid and the number of panels of each row. The first stacks those along time."""
    strips = sum(effect.along_time for effect in effects)
    rows = [(strips * STRIP, (strips, 1), strips)] if strips else []
    columns = _grid(max(len(effects) - strips, 1), width, PANEL)[1]
    for start in range(strips, len(effects), columns):
        own = effects[start : start + columns]
        named = any(len(effect.sides[0].span.levels) > 3 for effect in own)
        rows.append((0.9 * PANEL + NAMES * named, (1, columns), len(own)))
    return rows


def draw_both_residuals(figure: Figure, scene: Scene) -> None:
    axes = _panels(figure, 2)
    _shared_legend(figure, [draw_residuals(axes[0], scene), draw_residuals(axes[1], scene, by_row=True)])
    _label_once(axes)


def _draw_groups(figure: Figure, scenes: dict[str, Scene], by: str | None) -> None:
    """Each has a curve; or for several inputs, two panels side by side."""
    each, frames = 2 if _is_compared(next(iter(scenes.values()))) else 1, []
    rows, columns = _grid(len(scenes), figure.get_figwidth(), each * 1.3 * PANEL)
    for place, (key, scene) in enumerate(scenes.items()):
        axes = [figure.add_subplot(rows, each * columns, each * place + k + 1) for k in range(each)]
        if each == 2:
            frames += _draw_comparison(axes, scene)
        else:
            frames.append((draw_curve if len(scene.inputs) == 1 else draw_agreement)(axes[0], scene))
        share = f": {scene.digest.flagged / max(scene.digest.used, 1):.1%} flagged" if scene.digest.judged else ""
        axes[0].set_title(f"{literal(by or '', 14)} {literal(key, 20)}{share}".strip(), loc="left", **lettering())
    _legend_without_counts(figure, frames)


def _legend_without_counts(figure: Figure, frames: list[Frame]) -> None:
    for frame in frames:
        frame.keys = {re.sub(r" \(.*\)$", "", name): key for name, key in frame.keys.items()}
    _shared_legend(figure, frames)


def _grid(count: int, width: float, least: float) -> tuple[int, int]:
    rows = math.ceil(count / max(1, int(width / least)))
    return rows, math.ceil(count / rows)


def _panels_height(count: int, width: float, least: float = PANEL) -> float:
    return max(4.0, 0.9 + 0.9 * PANEL * _grid(count, width, least)[0])


def _panels(figure: Any, count: int, least: float = PANEL) -> list[Axes]:
    """In a figure, or in a part of one that is as wide."""
    rows, columns = _grid(count, figure.figure.get_figwidth(), least)
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _label_once(axes: list[Axes]) -> None:
    """Panels that share their vertical axis name it only at the left."""
    for ax in axes:
        if (place := ax.get_subplotspec()) and not place.is_first_col():
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)


def _shared_legend(figure: Figure, frames: list[Frame]) -> None:
    keys = {name: key for frame in frames for name, key in frame.keys.items()}
    add_legend(figure, keys, figure.get_figwidth(), loc="outside lower center")
