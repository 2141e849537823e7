"""Where a model's suspect regions, doubts, seasons and level shifts lie, for the summary and the report alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.files.bundle import Column, model_levels

NARROW = 0.6  # of an input's range or levels: a doubt that spans more is not said to lie there
MOST_INPUTS_NAMED, MOST_LEVELS_NAMED = 3, 3  # in the place of a doubt: more are not read


def inner_fit(model: Any) -> Any:
    """A certified model passes on the findings of its fit."""
    return model.estimator_ if hasattr(model, "corridor_") else model


def limiting_inputs(model: Any, box: Any) -> list[int]:
    """The inputs along which a box does not simply span the data."""
    surface = inner_fit(model).surface_
    inside = (np.asarray(box.low) > surface.low) | (np.asarray(box.high) < surface.high)
    return np.flatnonzero(inside & np.isfinite(surface.low)).tolist()


def doubt_inputs(model: Any, doubt: Any) -> list[int]:
    """The few inputs that say most about where a doubt lies. None for a doubt that has no place.

    With several inputs, the box around any handful of rows is a little narrower than the data along each of them.
    """
    along = [] if doubt.low is None else limiting_inputs(model, doubt)
    surface, levels = inner_fit(model).surface_, model_levels(model)
    if len(surface.low) == 1:
        return along
    shares = {}
    for j in along:
        width = doubt.high[j] - doubt.low[j]
        if not levels[j]:
            shares[j] = width / (surface.high[j] - surface.low[j])
        elif width < MOST_LEVELS_NAMED:
            shares[j] = (width + 1) / len(levels[j])
    return sorted(sorted((j for j in shares if shares[j] <= NARROW), key=shares.__getitem__)[:MOST_INPUTS_NAMED])


def jump_input(inputs: Sequence[Column]) -> int:
    """The input along which level shifts lie: the first date, or else the first that is no category."""
    return min(range(len(inputs)), key=lambda j: (inputs[j].kind != "date", inputs[j].kind == "category"))


def seasons_of(model: Any, inputs: Sequence[Column]) -> list[dict[str, Any]]:
    """Shortest first: the input that each runs `along`, its `period`, and its `name` as --seasons takes it."""
    from steadfit.estimators.inputs._cells import TIMES  # late, since it loads Numba
    from steadfit.estimators.steady._components import _length

    surface = getattr(inner_fit(model), "surface_", None)
    found = [] if surface is None else sorted((period, int(j)) for j, _, period in surface.derived.tolist())
    return [
        {"along": inputs[j].name, "period": period, "name": _length(period, inputs[j].kind in TIMES)}
        for period, j in found
        if 0 < period < np.inf
    ]


def levels_within(levels: Sequence[str], low: float, high: float) -> list[str]:
    return [name for code, name in enumerate(levels) if low <= code <= high]
