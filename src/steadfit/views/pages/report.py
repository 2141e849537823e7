"""One HTML page that explains a fit to someone who did not run it."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from steadfit.files.bundle import Bundle, Column, level_name
from steadfit.files.events import Events
from steadfit.files.findings import doubt_inputs, jump_input, levels_within, limiting_inputs, seasons_of
from steadfit.files.model.stored_types import model_name
from steadfit.files.names import listed
from steadfit.files.verdicts import Tally
from steadfit.files.write.atomic import PathName
from steadfit.views.digest import Digest
from steadfit.views.pages.page import WIDE, number, picture, render
from steadfit.views.plots.frame import DATE_RANGE
from steadfit.views.plots.picture import (
    close_ups_height,
    components_height,
    draw_both_residuals,
    draw_close_ups,
    draw_components,
    draw_fit,
    fit_height,
    most_flagged,
    scenes_of,
)
from steadfit.views.plots.timeline import CloseUp, draw_timeline
from steadfit.views.scene import Scene
from steadfit.views.terms import component_columns, effects_of

# Of a report on many groups. All are counted in its first table; these limits keep it quick to make and to send.
MOST_PICTURED = 8
MOST_DETAILED = 100
MOST_REGIONS = 30
MOST_EVENTS = 12  # more would crowd the timeline
MOST_CLOSE_UPS, CLOSE_UPS_OF_GROUP = 6, 2

MEANINGS = {
    "above": "Further above the fit than the noise there explains.",
    "below": "Further below the fit than the noise there explains.",
    "stuck": "Sits at or next to a value that many rows repeat: a frozen sensor, a stoppage or a missing-value code.",
    "second_curve": "Follows another curve than most rows do, as after a change of gain or unit.",
    "suspect_region": "Lies in a region where most rows were rejected.",
    "far_input": "Has an input far outside the range that the fit covers.",
    "group": "Belongs to a group whose rows disagree with the other groups.",
    "spike": "Leaps away from the rows before and after it.",
    "offset": "Part of a stretch that jumps away from the level and back, or in which a routine fails to happen.",
    "dead": "Part of a stretch that stands still at zero, at a limit or far from all other readings.",
    "frozen": "Repeats the last reading for far longer than this log otherwise does.",
    "filled": "Part of a perfectly straight stretch, as when a gap was filled in.",
    "burst": "Part of a stretch that is far noisier than the rest.",
    "drift": "Part of a departure that grows steadily until a jump takes it back.",
    "shifted": "Part of a stretch that lies to one side of the fit for longer than chance explains.",
}


def write_report(
    path: PathName,
    bundle: Bundle,
    digests: dict[Any, Digest],
    level: float,
    *,
    command: str,
    source: str,
    total: Tally,
    notes: Sequence[str],
    events: Events | None = None,
    time: Column | None = None,
    units: Sequence[dict[str, Any]] = (),
    totals: dict[str, Any] | None = None,
    fill: Callable[[dict[Any, list[CloseUp]]], None] | None = None,
    failure: str = "",
) -> None:
    """The page needs no other file, script or network. `source` names the data, and `notes` are extra sentences.

    With --by, `units` has the counts and totals of each group, worst first, and `totals` has those of all.
    `fill` adds their rows to the digests of the close-ups. `failure` is why the rows failed a check, if they did.
    """
    scenes = scenes_of(bundle, digests, level, time)
    scenes = {unit["value"]: scenes[unit["value"]] for unit in units} or scenes
    first = next(iter(scenes.values()))
    pictured, detailed = most_flagged(scenes, MOST_PICTURED), most_flagged(scenes, MOST_DETAILED)
    close_ups: dict[Any, list[CloseUp]] = {}
    if events and fill:
        most = MOST_CLOSE_UPS if None in scenes else CLOSE_UPS_OF_GROUP
        for key in pictured:
            close_ups[key] = [CloseUp.around(event, scenes[key]) for event in events.of(key).largest(most).to_dicts()]
        fill(close_ups)
    names = [column.name for column in first.inputs]
    against = " and ".join(names) if len(names) <= 2 else f"{len(names)} inputs"
    page = render(
        "report.html",
        title=f"{first.label.name} against {against}" + (f", by {bundle.by}" if bundle.by else ""),
        subtitle=" · ".join(filter(None, [source, model_name(first.model)])),
        command=command,
        notes=notes,
        failure=failure,
        by=None if None in scenes else bundle.by or "group",
        inputs=names,
        label=first.label.name,
        level=f"{100 * level:g}%",
        meanings=MEANINGS,
        judged=any(scene.digest.judged for scene in scenes.values()),
        total=total,
        scenes=scenes,
        units=units,
        totals=totals,
        groups=len(bundle.models),
        fits={
            key: _describe(scenes[key], key in pictured, events and events.of(key), close_ups.get(key, []))
            for key in detailed
        },
        pictured=pictured,
    )
    Path(path).write_text(page, encoding="utf-8")


def _describe(scene: Scene, pictured: bool, events: Events | None, close_ups: list[CloseUp]) -> dict[str, Any]:
    worst = scene.digest.worst()
    spreads = scene.box[1] - scene.box[0]
    across = [
        partial(_value, column, spread=spreads[j], levels=scene.levels[j]) for j, column in enumerate(scene.inputs)
    ]
    shifted = jump_input(scene.inputs)
    jumps = sorted(getattr(scene.model, "jumps_", ()), key=lambda jump: -abs(jump.size))[:MOST_REGIONS]
    usual_residual = float(np.median(np.abs(scene.rows.residual))) if len(scene.rows) else 0
    label = partial(_value, scene.label, spread=100 * usual_residual)
    regions = sorted(scene.regions, key=lambda region: -region.rows)
    fit = {
        "digest": scene.digest,
        "noise": getattr(scene.model, "noise_", None),
        "budget": getattr(scene.model, "budget_", None),
        "moved": getattr(scene.model, "moved_", None),
        "left_out": getattr(scene.model, "n_left_out_", 0),
        "compared": len(scene.inputs) > 1,
        "banded": hasattr(scene.model, "predict_interval"),
        "doubts": [(doubt, _place(scene, doubt, across)) for doubt in getattr(scene.model, "doubts_", ())],
        "jumps": [(jump.size, f"{scene.inputs[shifted].name} {across[shifted](jump.at)}") for jump in jumps],
        "seasons": [season["name"] for season in seasons_of(scene.model, scene.inputs)],
        "components": _components(scene) if pictured else None,
        "events": events and _events(scene, events, pictured, close_ups),
        "peaks": getattr(scene.model, "peaks", None),
        "sliced": scene.is_sliced,
        "mapped": scene.is_map,
        "categories": any(scene.levels),
        "stuck": [label(value) for value in getattr(scene.model, "stuck_values_", ())],
        "region_count": len(regions) if hasattr(scene.model, "suspect_regions_") else None,
        "regions": [(region, _ranges(scene, region, across)) for region in regions[:MOST_REGIONS]],
        "worst": [
            {
                "number": worst.number[i],
                "inputs": [show(value) for show, value in zip(across, worst.X[i], strict=True)],
                "label": label(worst.y[i]),
                "expected": label(worst.expected[i]),
                "off": worst.score[i] if scene.digest.judged else worst.residual[i],
                "p_value": "" if np.isnan(worst.p_value[i]) else f"{worst.p_value[i]:.2g}",
                "reason": worst.reason[i],
            }
            for i in range(len(worst))
        ],
        "drawn": len(scene.rows),
        "picture": None,
        "residuals": None,
    }
    if pictured:
        fit["picture"] = picture(
            partial(draw_fit, scene=scene), f"The fit of {scene.label.name} and its rows", partial(fit_height, scene)
        )
    if pictured and len(scene.rows):
        fit["residuals"] = picture(
            partial(draw_both_residuals, scene=scene), "The residuals", lambda width: 3.4 if width == WIDE else 5.8
        )
    return fit


def _components(scene: Scene) -> dict[str, Any] | None:
    if (count := len(component_columns(scene))) < 2:
        return None
    effects = effects_of(scene)
    draw = partial(draw_components, scene=scene, effects=effects)
    return {
        "count": count,
        "shown": [effect.name for effect in effects],
        "crossed": any(len({side.j for side in effect.sides}) > 1 for effect in effects),
        "picture": picture(draw, "The components of the fit", partial(components_height, effects)),
    }


def _events(scene: Scene, events: Events, pictured: bool, close_ups: list[CloseUp]) -> dict[str, Any]:
    largest = events.largest(MOST_EVENTS)
    draw = partial(draw_timeline, scene=scene, events=events, largest=largest)
    show = partial(_value, events.time, spread=math.inf) if events.in_hours else "{:.12g}".format
    return {
        "count": len(events.table),
        "in_hours": events.in_hours,
        "largest": [event | {end: show(event[end]) for end in ("start", "end")} for event in largest.to_dicts()],
        "picture": picture(draw, "The timeline") if pictured and len(largest) else None,
        "close_ups": close_ups
        and picture(
            partial(draw_close_ups, scene=scene, close_ups=close_ups),
            "Close-ups of the largest events",
            partial(close_ups_height, len(close_ups)),
        ),
    }


def _range(scene: Scene, box: Any, j: int, show: Callable[[float], str]) -> str:
    if scene.levels[j]:
        return listed(levels_within(scene.levels[j], box.low[j], box.high[j]))
    return " to ".join(dict.fromkeys([show(box.low[j]), show(box.high[j])]))


def _ranges(scene: Scene, region: Any, shows: Sequence[Callable[[float], str]]) -> list[str]:
    along = limiting_inputs(scene.model, region)
    return [_range(scene, region, j, show) if j in along else "any" for j, show in enumerate(shows)]


def _place(scene: Scene, doubt: Any, shows: Sequence[Callable[[float], str]]) -> str:
    along = doubt_inputs(scene.model, doubt)
    return ", ".join(f"{scene.inputs[j].name} {_range(scene, doubt, j, shows[j])}" for j in along)


def _value(column: Column, value: float, spread: float, levels: Sequence[str] = ()) -> str:
    """With enough digits to tell apart values that differ by a thousandth of `spread`."""
    if levels and not math.isnan(value):
        return level_name(levels, value)
    if column.kind == "date" and DATE_RANGE[0] < value < DATE_RANGE[1]:
        moment = datetime(1970, 1, 1) + timedelta(seconds=float(value))
        return moment.isoformat(" ", "seconds" if spread > 1000 else "microseconds").removesuffix(" 00:00:00")
    if value == 0 or not 0 < spread < math.inf or not abs(value) < 1e15:
        return number(value, 6)
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(spread)) + 4
    return number(value, min(max(digits, 3), 15)).replace(",", "")  # as it stands in a file, so it can be searched for
