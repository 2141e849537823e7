"""Checks the default estimator's hints."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.hints import Hints
from steadfit.estimators import _settings, _units
from steadfit.estimators._columns import Columns

SIDES = {"both": 0, "above": 1, "below": -1}
EXTRAPOLATIONS = ("hold", "linear", "nan", "raise")


def _filled(value: Any, none: float) -> Any:
    """Puts a number in the place of None, alone or in a list."""
    if isinstance(value, list | tuple):
        return [none if item is None else item for item in value]
    return none if value is None else value


def _lengths(name: str, value: Any, inputs: int) -> Array:
    """Per input, 0 where there is no hint. Infinity, as in `bandwidth_` for an idle input, is no hint either."""
    if _settings.is_auto(value):
        return np.zeros(inputs)
    lengths = _settings.per_input(name, _filled(value, 0.0), inputs, zero=True, infinite=name != "period")
    return np.where(np.isinf(lengths), 0.0, lengths)


def _monotone(value: Any, inputs: int) -> Array:
    signs = _settings.numbers(_filled(value, 0))
    if signs.shape not in ((), (inputs,)) or not np.isin(signs, (-1, 0, 1)).all():
        raise _settings.refusal("monotone", f"+1, -1 or 0, or one of those for each of the {inputs} inputs", value)
    return np.full(inputs, signs)


def _bounds(value: Any) -> tuple[float, float]:
    if value is None:
        return -np.inf, np.inf
    ends = np.array(np.nan)
    if isinstance(value, list | tuple | np.ndarray) and len(value) == 2:
        ends = _settings.numbers([_filled(value[0], -np.inf), _filled(value[1], np.inf)])
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise _settings.refusal("bounds", "None or (low, high) with low below high", value)
    return float(ends[0]), float(ends[1])


def hints_of(settings: Any, columns: Columns) -> Hints:
    inputs = len(columns.kinds)
    hints = Hints(
        side=SIDES[_settings.choice("outliers", settings.outliers, SIDES)],
        monotone=_monotone(settings.monotone, inputs),
        period=_lengths("period", _units.lengths("period", settings.period, columns), inputs),
        bandwidth=_lengths("bandwidth", _units.lengths("bandwidth", settings.bandwidth, columns), inputs),
        lipschitz=_lengths("lipschitz", _units.slopes("lipschitz", settings.lipschitz, columns), inputs),
        bounds=_bounds(settings.bounds),
        linear=_settings.choice("extrapolate", settings.extrapolate, EXTRAPOLATIONS) == "linear",
    )
    if (hints.monotone * hints.period).any():
        raise ValueError("an input cannot have both a period and a monotone direction")
    return hints
