"""What is known of one model and its rows, as `--json` gives it."""

import sys
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from steadfit.files.bundle import Column, model_levels
from steadfit.files.findings import doubt_inputs, jump_input, levels_within, limiting_inputs, seasons_of
from steadfit.files.verdicts import Judge, Tally, Totals

Facts = dict[str, Any]
LARGEST = Fraction(sys.float_info.max)  # a total beyond it would overflow


def counts_of(tally: Tally) -> Facts:
    return {
        "rows": tally.rows,
        "used": tally.used,
        "skipped": tally.skipped,
        "outside": tally.reasons["outside"],
        "flagged": tally.flagged,
        "flagged_share": tally.flagged / tally.used if tally.used else None,
        "reasons": dict(sorted(tally.reasons.items(), key=lambda item: (-item[1], item[0]))),
    }


def totals_of(totals: Totals) -> Facts:
    sums = totals.actual, totals.expected, totals.expected - totals.actual
    actual, expected, loss = (float(max(-LARGEST, min(total, LARGEST))) for total in sums)
    return {
        "actual": actual,
        "expected": expected,
        "loss": loss,
        "loss_share": loss / expected if expected > 0 else None,
    }


def clipping(clipped: int, tally: Tally) -> Facts:
    return {"clipped": clipped, "clipped_share": clipped / tally.used if tally.used else None}


def model_facts(judge: Judge, inputs: Sequence[Column], fitted: bool) -> Facts:
    model, facts = judge.model, {"noise": judge.noise}
    if not fitted:
        return facts
    names, levels = [column.name for column in inputs], model_levels(model)
    widths = getattr(model, "bandwidth_", None)
    active = getattr(model, "active_inputs_", range(len(inputs)))

    def corner(point: Sequence[float]) -> Facts:
        return {column.name: _position(value, column) for column, value in zip(inputs, point, strict=True)}

    def place(box: Any, along: list[int]) -> Facts:
        if box.low is None:
            return {"low": None, "high": None, "along": [], "levels": {}}
        return {
            "low": corner(box.low),
            "high": corner(box.high),
            "along": [names[j] for j in along],
            "levels": {names[j]: levels_within(levels[j], box.low[j], box.high[j]) for j in along if levels[j]},
        }

    def describe(region: Any) -> Facts:
        return place(region, limiting_inputs(model, region)) | {
            "rows": region.rows,
            "rejected_share": region.rejected_share,
        }

    def weigh(doubt: Any) -> Facts:
        option = f"--{doubt.hint}" if doubt.hint else None
        return {"message": doubt.message, "option": option, **place(doubt, doubt_inputs(model, doubt))}

    def shift(jump: Any) -> Facts:
        column = inputs[jump_input(inputs)]
        return {"along": column.name, "at": _position(jump.at, column), "size": jump.size}

    return facts | {
        "bandwidth": None if widths is None else dict(zip(names, np.broadcast_to(widths, len(names)), strict=True)),
        **({"left_out": model.n_left_out_, "moved": model.moved_} if hasattr(model, "moved_") else {}),
        "budget": getattr(model, "budget_", None),
        "idle_inputs": [name for j, name in enumerate(names) if j not in active],
        "suspect_regions": [describe(region) for region in getattr(model, "suspect_regions_", ())],
        "stuck_values": list(getattr(model, "stuck_values_", ())),
        "link": getattr(model, "link_", None),
        "seasons": seasons_of(model, inputs),
        "jumps": [shift(jump) for jump in getattr(model, "jumps_", ())],
        "doubts": [weigh(doubt) for doubt in getattr(model, "doubts_", ())],
    }


def _position(value: float, column: Column) -> float | str | None:
    if not np.isfinite(value) or column.kind == "category":
        return None
    return str(np.datetime64(round(value), "s")) if column.kind == "date" else float(value)
