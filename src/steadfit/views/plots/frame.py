"""An Axes with limits that a few wild rows cannot stretch, and with dates where a column holds them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from steadfit.core.arrays import Array
from steadfit.files.bundle import Column
from steadfit.views.digest import Digest
from steadfit.views.plots.style import FLAGGED, INK, TRUSTED, dress, lettering, literal

MARGIN = 0.035  # of the range, left empty at each end
LARGEST = 1e300  # Matplotlib overflows on limits much beyond this
DATE_RANGE = (-62e9, 253e9)  # seconds since 1970, within the years 1 to 9999 that Matplotlib can label
DAY = 86_400
RASTER_ROWS = 2_000  # more dots than this go into an SVG or PDF file as one image, which keeps it small
LONGEST_LEVEL = 14  # characters of a level's name on an axis: more squeeze the panel
STRAYS = 0.005  # the share of rows at each end for which an axis does not grow, unless it can then show them all


@dataclass(frozen=True)
class Span:
    """What one axis shows, in its column's own units."""

    column: Column
    low: float
    high: float
    log: bool = False
    levels: tuple[str, ...] = ()

    @classmethod
    def around(cls, column: Column, core: Array, others: Array | None = None, reach: float = 0) -> "Span":
        """All of `core`, and as many `others` as fit when the range grows by `reach` times itself on each side."""
        core = np.clip(core[np.isfinite(core)], -LARGEST, LARGEST)
        low, high = (float(core.min()), float(core.max())) if len(core) else (0.0, 1.0)
        if high - low <= 1e-12 * abs(high):  # a constant, to rounding error
            half = DAY if column.kind == "date" else abs(high) / 10 or 1
            low, high = low - half, high + half
        if others is not None and len(others := others[~np.isnan(others)]):
            room = reach * (high - low)
            if max(float(others.max()), high) - min(float(others.min()), low) > high - low + 3 * room:
                first, last = np.quantile(others, [STRAYS, 1 - STRAYS], method="nearest")
                others = others[(others >= max(first, low - room)) & (others <= min(last, high + room))]
            low, high = float(others.min(initial=low)), float(others.max(initial=high))
        return cls(column, low, high)

    def place(self, values: Any) -> Array:
        """Values as Matplotlib takes them. It counts dates in days from an epoch of its own."""
        values = np.clip(values, -LARGEST, LARGEST)
        if self.column.kind == "date":
            return np.clip(values, *DATE_RANGE) / DAY + dates.date2num(np.datetime64(0, "s"))
        return values

    def limits(self, margin: float) -> tuple[float, float]:
        if self.log:
            factor = (self.high / self.low) ** margin
            return self.low / factor, self.high * factor
        low, high = self.place(
            [self.low - margin * (self.high - self.low), self.high + margin * (self.high - self.low)]
        )
        return (low, high) if low < high else (low - 1, high + 1)

    def tick(self, axis: Axis, most: int) -> None:
        if self.levels:
            every = -(-len(self.levels) // (2 * most))
            names = [literal(name, LONGEST_LEVEL) for name in self.levels[::every]]
            slant: dict[str, Any] = (
                {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
                if len(names) * max(map(len, names)) > 4 * most
                else {}
            )
            axis.set_ticks(range(0, len(self.levels), every), names, **lettering(9), **slant)
        elif self.column.kind == "date":
            locator = dates.AutoDateLocator(tz="UTC", minticks=max(2, most // 3), maxticks=max(most, 6))
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC"))
        elif axis.get_scale() == "linear":
            axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))


class Frame:
    """Draws on `ax` in the columns' own units, and collects the entries of a legend in `keys`."""

    def __init__(self, ax: Axes, x: Span, y: Span, margin: float = MARGIN) -> None:
        self.ax, self.x, self.y = ax, x, y
        self.keys: dict[str, Any] = {}
        self.busy = False  # a curve of many turns fills the frame, so flagged rows must lie above it
        dress(ax, x.column.name, y.column.name)
        if x.log:
            ax.set_xscale("log")
        ax.set_xlim(x.limits(margin))
        ax.set_ylim(y.limits(margin))
        self.width, height = ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi  # in inches
        x.tick(ax.xaxis, int(np.clip(1.8 * self.width, 6, 10)))
        y.tick(ax.yaxis, int(np.clip(2.5 * height, 6, 8)))

    def rows(self, x: Array, y: Array, digest: Digest, on_map: bool = False) -> None:
        """The sampled rows, fainter and smaller the more there are. One beyond the limits is pinned to the edge."""
        flagged, even = digest.sample.flagged, digest.even
        points = np.column_stack([self.x.place(x), self.y.place(y)])
        pinned = np.clip(points, *np.transpose([self.ax.get_xlim(), self.ax.get_ylim()]))
        inside = (points == pinned).all(axis=1)
        size = self._by_crowd(len(x), [26, 9, 3.5]) * (0.5 if on_map else 1)
        for kind, colour in ((~flagged, TRUSTED), (flagged, FLAGGED)):
            shown = kind & inside
            alpha = self._by_crowd(shown.sum(), [0.95, 0.6, 0.25])
            raised = self.busy and colour == FLAGGED
            if on_map or raised:
                alpha = max(alpha, 0.85) if colour == FLAGGED else 0.6 * alpha
            # A row that was kept only to cover a thin part stands for fewer rows than the others do.
            faint = 0.75 * alpha if colour == FLAGGED else min(alpha, 0.25)
            for rows, opacity in ((shown & ~even, faint), (shown & even, alpha)):  # dots of one shade draw fastest
                self.ax.scatter(
                    points[rows, 0], points[rows, 1], s=size * (1.3 if colour == FLAGGED else 1),
                    color=INK if on_map and colour == TRUSTED else colour, alpha=opacity, linewidths=0,
                    zorder=5 if raised else 2, rasterized=len(x) > RASTER_ROWS,
                )  # fmt: skip
            self._pin(points[kind & ~inside], pinned[kind & ~inside], colour)
        name = "not flagged" if digest.outside else "trusted" if digest.judged else "rows"
        trusted = f"{name} ({digest.used - digest.flagged:,})"
        dots = {trusted: _mark("o", TRUSTED)} if digest.used > digest.flagged else {}
        dots |= {f"flagged ({digest.flagged:,})": _mark("o", FLAGGED)} if digest.flagged else {}
        self.keys = dots | self.keys

    def _by_crowd(self, rows: int, values: list[float]) -> float:
        """Interpolates between values that suit 30, 1,000 and 20,000 rows on a full-width picture."""
        return float(np.interp(np.log10(max(rows, 1) * 7 / self.width), [1.5, 3, 4.3], values))

    def _pin(self, points: Array, pinned: Array, colour: str) -> None:
        across, up = np.sign(points - pinned).T
        up = np.where(across == 0, up, 0)
        for marker, side in {"<": across < 0, ">": across > 0, "v": up < 0, "^": up > 0}.items():
            if side.any():
                self.ax.scatter(
                    pinned[side, 0], pinned[side, 1], s=20, c=colour, marker=marker, linewidths=0, alpha=0.7, zorder=3,
                    clip_on=False, in_layout=False, rasterized=len(points) > RASTER_ROWS,
                )  # fmt: skip
                self.keys["off the scale"] = _mark(marker, colour)


def _mark(marker: str, colour: str) -> Line2D:
    return Line2D([], [], marker=marker, color=colour, linestyle="", markersize=5.5, markeredgewidth=0)


def add_legend(owner: Any, keys: dict[str, Any], width: float, **place: Any) -> None:
    """A legend for an Axes or a Figure that is `width` inches wide. It lies outside the axes, where it hides no row."""
    if keys:
        lines = -(-len(keys) // max(1, int(width / 1.7)))
        owner.legend(
            list(keys.values()), list(keys), ncols=-(-len(keys) // lines), frameon=False, fontsize=9, labelcolor=INK,
            handlelength=1.5, handletextpad=0.5, columnspacing=1.4, **place,
        )  # fmt: skip
