"""A fit's components, each evaluated along the inputs that it depends on."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from steadfit.core.arrays import Array
from steadfit.estimators.inputs._cells import TIMES
from steadfit.estimators.inputs._columns import marked
from steadfit.estimators.inputs._units import SECONDS
from steadfit.estimators.steady._components import Parts
from steadfit.files.bundle import Column
from steadfit.files.findings import inner_fit
from steadfit.views.plots.curves import input_span, line_through
from steadfit.views.plots.frame import Span
from steadfit.views.scene import Scene

MOST_TERMS = 12  # panels: more would each be too small to read
MOST_INTERACTIONS = 3  # among them, since the plain effects are easier to read
MOST_LEVELS = 12  # of a category in one panel: more names overlap
MOST_LINES = 5  # levels that are told apart by colour
POINTS, WANDER_POINTS, MAP_POINTS = 400, 6_000, 48  # along a curve, the wander and a side of a heat map
SIZING_ROWS = 2_000  # on which the components' sizes are compared
MONDAY = 4 * SECONDS["d"]  # the first one since 1970
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
CALENDAR = {  # for a period: the name of its axis, and its ticks as shares of it
    SECONDS["d"]: ("time of day", {hour / 24: f"{hour:02}:00" for hour in range(0, 25, 6)}),
    SECONDS["w"]: (
        "day of the week",
        {day / 7: name for day, name in enumerate(("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"))},
    ),
    SECONDS["mo"]: ("day of the month", {(day - 1) / 31: str(day) for day in (1, 8, 15, 22, 29)}),
    SECONDS["y"]: ("time of year", {month / 12: MONTHS[month] for month in range(0, 12, 2)}),
}


@dataclass(frozen=True, eq=False)
class Side:
    """One axis of a panel: the `values` of input `j` that are drawn at `places`."""

    j: int
    values: Array
    places: Array
    span: Span
    ticks: dict[float, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Effect:
    """`values` has an axis for each side. `margin` is half the band's width, where there is a band."""

    name: str
    sides: list[Side]
    values: Array
    margin: Array | None
    along_time: bool

    @property
    def is_map(self) -> bool:
        """A number crossed with a category is drawn as a curve for each level instead."""
        return len(self.sides) == 2 and bool(self.sides[0].span.levels) == bool(self.sides[1].span.levels)


def component_columns(scene: Scene) -> dict[str, list[int]]:
    """For each component that varies, the columns of the surface that it uses. Empty if the model has none."""
    fit = inner_fit(scene.model)
    if not hasattr(fit, "components"):
        return {}
    surface = fit.surface_
    terms = Parts(surface, fit.bands_, 1.0, fit.columns_, fit.seasons).terms
    return {name: sorted({j for k in own for j in surface.terms[k].inputs}) for name, own in terms.items() if own}


def effects_of(scene: Scene, most: int = MOST_TERMS) -> list[Effect]:
    """Those along time first, then the seasons, then the others by size with the interactions last."""
    fit, columns = copy(inner_fit(scene.model)), component_columns(scene)
    fit.extrapolate = "hold"  # a season's turn may reach past the data
    vars(fit).pop("feature_names_in_", None)
    chosen = _largest(scene, fit, columns, most)
    sides = {name: _sides(scene, fit.surface_, columns[name]) for name in chosen}
    points = {name: _points(scene, own) for name, own in sides.items()}
    curves = [name for name in chosen if len({side.j for side in sides[name]}) == 1 and name != "wander"]
    values = _evaluated(fit, fit.components, points)
    errors = _evaluated(fit, fit.component_errors, {name: points[name] for name in curves})
    shapes = {name: [len(side.values) for side in own] for name, own in sides.items()}
    effects = [
        Effect(
            name,
            own,
            values[name].reshape(shapes[name]),
            ndtri((1 + scene.level) / 2) * errors[name].reshape(shapes[name]) if name in errors else None,
            name in ("trend", "wander") and len(own) == 1,
        )
        for name, own in sides.items()
    ]
    periods = {name: _period(fit.surface_, columns[name][-1]) or np.inf for name in chosen}
    return sorted(
        effects,
        key=lambda effect: (
            not effect.along_time,
            effect.name == "wander",
            len({side.j for side in effect.sides}),
            periods[effect.name],
        ),
    )


def _largest(scene: Scene, fit: Any, columns: dict[str, list[int]], most: int) -> list[str]:
    rows = scene.rows.X[~scene.rows.flagged]
    rows = rows[:: -(-len(rows) // SIZING_ROWS)] if len(rows) > 1 else _spread_evenly(scene)
    sizes = {name: np.nanstd(values) for name, values in fit.components(marked(fit, rows)).items()}
    ranked = sorted(columns, key=lambda name: -sizes[name])
    crossed = [name for name in ranked if len(set(map(fit.surface_.source, columns[name]))) > 1]
    spare = max(MOST_INTERACTIONS, most - (len(ranked) - len(crossed)))
    return [name for name in ranked if name not in crossed[spare:]][:most]


def _spread_evenly(scene: Scene) -> Array:
    random = np.random.default_rng(0)
    return np.column_stack([random.choice(scene.grid(j, POINTS), SIZING_ROWS) for j in range(len(scene.inputs))])


def _points(scene: Scene, sides: list[Side]) -> Array:
    grids = np.meshgrid(*(side.values for side in sides), indexing="ij")
    points = np.tile(scene.typical, (grids[0].size, 1))
    points[:, [side.j for side in sides]] = 0
    for side, grid in zip(sides, grids, strict=True):
        points[:, side.j] += grid.ravel()  # a season that changes has two sides of one input: a phase and whole turns
    return points


def _evaluated(fit: Any, method: Any, points: dict[str, Array]) -> dict[str, Array]:
    """Each component at its own points, in one call."""
    if not points:
        return {}
    found, ends = method(marked(fit, np.vstack(list(points.values())))), np.cumsum(list(map(len, points.values())))
    return {name: np.split(found[name], ends)[k] for k, name in enumerate(points) if name in found}


def _period(surface: Any, column: int) -> float | None:
    """None for an input itself. See `with_derived` for the others."""
    return None if column < len(surface.low) else float(surface.derived[column - len(surface.low), 2])


def _sides(scene: Scene, surface: Any, columns: list[int]) -> list[Side]:
    """At most two, a category last. Any further input stays at its typical value."""
    columns = sorted(columns, key=lambda column: not _period(surface, column))[:2]
    points = POINTS if len(columns) == 1 or any(scene.levels[surface.source(j)] for j in columns) else MAP_POINTS
    j, period = surface.source(columns[0]), _period(surface, columns[0])
    if period and columns[1:] == [j]:
        return _changing_season(scene, j, period)
    sides = sorted(
        (_side(scene, surface.source(column), _period(surface, column), points) for column in columns),
        key=lambda side: bool(side.span.levels),
    )
    if len(sides) == 2 and sides[1].span.levels and not sides[0].span.levels and scene.levels[sides[1].j]:
        sides[1] = _levels(scene, sides[1].j, MOST_LINES)
    return sides


def _side(scene: Scene, j: int, period: float | None, points: int) -> Side:
    if period == 0:
        return _named(scene.inputs[j].name, j, np.array([scene.typical[j], np.nan]), ("known", "missing"))
    if period is not None and period < np.inf:
        return _turn(scene, j, period, points)
    if scene.levels[j]:
        return _levels(scene, j, MOST_LEVELS)
    log = points > MAP_POINTS and input_span(scene, j).log
    x = scene.grid(j, WANDER_POINTS if period else points)
    if period is None and points > MAP_POINTS:
        x = line_through(scene, j, scene.typical, log, points)[:, j]
    span = Span.around(scene.axis(j), x)
    return Side(j, x, x, Span(span.column, span.low, span.high, log))


def _named(title: str, j: int, values: Array, names: tuple[str, ...]) -> Side:
    return Side(j, values, np.arange(len(names)), Span(Column(title), -0.5, len(names) - 0.5, levels=names))


def _levels(scene: Scene, j: int, most: int) -> Side:
    """The commonest, in their own order."""
    levels, codes = scene.levels[j], scene.X[~np.isnan(scene.X[:, j]), j].astype(np.intp)
    shown = np.sort(np.argsort(-np.bincount(codes, minlength=len(levels))[: len(levels)], kind="stable")[:most])
    title = scene.inputs[j].name
    if len(shown) < len(levels):
        title = f"{title:.20} ({len(shown)} {'commonest ' * bool(len(codes))}of {len(levels):,})"
    return _named(title, j, shown.astype(float), tuple(levels[k] for k in shown))


def _turn(scene: Scene, j: int, period: float, points: int) -> Side:
    """One period, from midnight, Monday or New Year if it is a day, a week or a year."""
    column, share = scene.inputs[j], np.linspace(0, 1, points)
    origin = MONDAY if column.kind == "date" and period == SECONDS["w"] else 0
    values = origin + period * (np.floor((scene.typical[j] - origin) / period) + share)
    if column.kind == "date" and period in CALENDAR:
        title, ticks = CALENDAR[period]
        if period == SECONDS["mo"]:  # a January, since it has every day
            january = np.datetime64(int(scene.typical[j]), "s").astype("M8[Y]").astype("M8[s]").astype(np.int64)
            values = january + 31 * SECONDS["d"] * share * (1 - 1e-9)
        surface: Any = scene.surface
        local = (clock for (_, _, own), clock in zip(surface.derived, surface.clocks, strict=False) if own == period)
        if period < SECONDS["mo"] and (clock := next(local, None)) is not None:
            title, values = f"{title} (local)", values - clock.offset(values - clock.offset(values))
        return Side(j, values, share, Span(Column(title), 0, 1), ticks)
    unit = next((unit for unit in reversed(SECONDS) if period >= 2 * SECONDS[unit] and unit != "mo"), "s") * (
        column.kind in TIMES
    )
    length = period / SECONDS.get(unit, 1)
    title = f"{column.name:.20}, within a period" + f" ({unit})" * bool(unit)
    return Side(j, values, length * share, Span(Column(title), 0, length))


def _changing_season(scene: Scene, j: int, period: float) -> list[Side]:
    turn = _turn(scene, j, period, POINTS)
    ends = np.array([scene.box[0][j], scene.box[1][j] - period])
    first, last = period * np.rint((ends - turn.values[0]) / period)
    return [turn, _named("", j, np.array([0, first, last]), ("middle turn", "first turn", "last turn"))]
