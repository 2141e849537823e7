"""Where a model's suspect regions, doubts and level shifts lie, for the summary and the report alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.files.bundle import Column


def limiting_inputs(model: Any, box: Any) -> list[int]:
    """The inputs along which a box does not simply span the data."""
    surface = getattr(model, "estimator_", model).surface_  # a certified model passes on the findings of its fit
    inside = (np.asarray(box.low) > surface.low) | (np.asarray(box.high) < surface.high)
    return np.flatnonzero(inside & np.isfinite(surface.low)).tolist()


def doubt_inputs(model: Any, doubt: Any) -> list[int]:
    """None for a doubt that has no place."""
    return [] if getattr(doubt, "low", None) is None else limiting_inputs(model, doubt)


def jump_input(inputs: Sequence[Column]) -> int:
    """The input along which level shifts lie: the first date, or else the first that is no category."""
    return min(range(len(inputs)), key=lambda j: (inputs[j].kind != "date", inputs[j].kind == "category"))


def levels_within(levels: Sequence[str], low: float, high: float) -> list[str]:
    return [name for code, name in enumerate(levels) if low <= code <= high]
