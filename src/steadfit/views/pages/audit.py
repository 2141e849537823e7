"""An audit's picture and page. Each estimator and kind of attack has its own panels, under its own name."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steadfit.files.write.atomic import PathName
from steadfit.views.pages.audit_story import Section, Story
from steadfit.views.pages.page import WIDE, picture, render
from steadfit.views.plots.frame import Frame, Span, add_legend
from steadfit.views.plots.picture import DPI, check_picture_path
from steadfit.views.plots.style import BAND, CURVE, FLAGGED, INK, TRUSTED, dress, lettering, literal

DRAWN_ROWS = 3000  # of each kind: more hide the curves
ROW_HEIGHT = 3.1  # inches


def _draw_damage(ax: Axes, story: Story, section: Section, place: int) -> None:
    finding, steps = section.finding, np.arange(len(section.sizes))
    dress(ax, section.size_name, f"move in {story.label.name}")
    ax.set_title(("At the point", "At the worst row")[place], loc="left", **lettering())
    ax.set_xticks(steps, [size.replace(" (", "\n(") for size in section.sizes])
    found = finding.found[:, place]
    proved = np.full(len(steps), np.nan) if finding.proved is None else finding.proved[:, place]
    top = 1.25 * max(found.max(), proved.max(where=np.isfinite(proved), initial=0)) or 1
    bars = [(-0.2, found, FLAGGED, "found by attack"), (0.2, proved, CURVE, "proved limit")]
    for column, (offset, values, colour, name) in enumerate(bars):
        ax.bar(steps + offset, np.where(np.isfinite(values), values, 0), 0.38, color=colour, label=name)
        for step, value, row in zip(steps, values, section.rows, strict=True):
            known, text = np.isfinite(value), row[1 + 2 * place + column]
            if np.isinf(value):
                ax.bar(step + offset, top, 0.38, color=BAND, alpha=0.3)
            ax.annotate(
                text, (step + offset, value if known else 0), (0, 2 if known else 6), textcoords="offset points",
                ha="center", va="bottom", rotation=0 if known else 90, **lettering(8),
            )  # fmt: skip
    ax.set(ylim=(0, top), xlim=(-0.55, len(steps) - 0.45))
    ax.grid(axis="x", visible=False)


def _draw_attack(ax: Axes, story: Story, section: Section) -> None:
    """One input's curve before and after the worst attack, within its certificate."""
    done, finding, attack = story.assessment, section.finding, section.finding.attack
    assert attack is not None
    assert finding.attacked is not None
    order = np.argsort(done.probes[:, 0])
    x, curves = done.probes[order, 0], np.array([finding.predicted, finding.attacked])[:, order]
    frame = Frame(ax, Span.around(story.inputs[0], x), Span.around(story.label, curves.ravel(), done.y, reach=0.5))
    ax.set_title("The worst attack found", loc="left", **lettering())
    x, (bottom, top) = frame.x.place(x), ax.get_ylim()
    for rows, y, colour, name in (
        (np.arange(len(done.y)), done.y, TRUSTED, "rows"),
        (attack.rows, attack.y, FLAGGED, "changed labels"),
    ):
        rows = rows[:: 1 + len(rows) // DRAWN_ROWS]
        at, size = frame.x.place(done.X[rows, 0]), 4 if len(rows) > 300 else 10
        ax.scatter(at, y[rows].clip(bottom, top), size, colour, alpha=0.45, linewidths=0, rasterized=True, label=name)
    if finding.band is not None:
        low, high = np.clip(finding.band, bottom, top)[:, order]
        ax.fill_between(x, low, high, color=BAND, alpha=0.25, linewidth=0, label="proved range")
    ax.plot(x, curves[1], color=FLAGGED, linewidth=1.6, label="fit after the attack")
    ax.plot(x, curves[0], color=INK, linewidth=1.2, label="fit")


def _has_curve(story: Story, section: Section) -> bool:
    return len(story.inputs) == 1 and section.finding.attack is not None


def _draw_section(axes: list[Axes], story: Story, section: Section) -> None:
    for place in (0, 1):
        _draw_damage(axes[place], story, section, place)
    if _has_curve(story, section):
        _draw_attack(axes[2], story, section)


def _add_keys(figure: Figure) -> None:
    keys = {name: key for ax in figure.axes for key, name in zip(*ax.get_legend_handles_labels(), strict=True)}
    add_legend(figure, keys, figure.get_figwidth(), loc="outside lower center", markerscale=2.5)


def write_audit_picture(path: PathName, story: Story) -> None:
    sections = story.sections
    figure = Figure((13 if len(story.inputs) == 1 else WIDE, 0.8 + ROW_HEIGHT * len(sections)), layout="constrained")
    figure.suptitle(literal(f"Audit of {story.title}", 100), **lettering(13))
    for part, section in zip(figure.subfigures(len(sections), squeeze=False)[:, 0], sections, strict=True):
        part.suptitle(section.title, x=0.01, ha="left", fontweight="bold", **lettering(11))
        widths = [1, 1, 1.5] if _has_curve(story, section) else [1, 1]
        _draw_section(part.subplots(1, len(widths), width_ratios=widths), story, section)
    _add_keys(figure)
    with open(path, "wb") as file:
        figure.savefig(file, format=check_picture_path(path), dpi=DPI)


def _page_layout(story: Story, section: Section, width: float) -> list[Any]:
    rows = [[0, 1]] if width == WIDE else [[0], [1]]
    return rows + [[2] * len(rows[0])] * _has_curve(story, section)


def _draw_for_page(figure: Figure, story: Story, section: Section) -> None:
    axes = figure.subplot_mosaic(_page_layout(story, section, figure.get_figwidth()))
    _draw_section([axes[place] for place in sorted(axes)], story, section)
    _add_keys(figure)


def write_audit_report(path: PathName, story: Story, command: str) -> None:
    """The page needs no other file, script or network."""

    def height(section: Section, width: float) -> float:
        return 0.6 + (2.9 if width == WIDE else 2.4) * len(_page_layout(story, section, width))

    pictures = [
        picture(partial(_draw_for_page, story=story, section=section), section.title, partial(height, section))
        for section in story.sections
    ]
    page = render(
        "audit.html",
        title=f"Audit of {story.title}",
        subtitle=f"{story.source} · {story.counts}",
        command=command,
        answer=story.answer,
        guide=story.guide,
        sections=list(zip(story.sections, pictures, strict=True)),
    )
    Path(path).write_text(page, encoding="utf-8")
