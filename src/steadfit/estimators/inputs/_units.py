"""Settings along dates and durations, which a model sees in seconds: "7d", a timedelta, or "0.5/h" for a slope."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import numpy as np

from steadfit.core.model.clock import DAY, MONTH, WEEK, YEAR
from steadfit.estimators.inputs import _cells, _settings
from steadfit.estimators.inputs._columns import Columns

SECONDS = {"s": 1.0, "min": 60.0, "h": 3600.0, "d": DAY, "w": WEEK, "mo": MONTH, "y": YEAR}
_LENGTH = re.compile(rf"\s*([-+]?(?:\d*\.?\d+|\d+\.)(?:[eE][-+]?\d+)?)?\s*({'|'.join(SECONDS)})\s*")


def length(value: Any) -> float:
    """In seconds; NaN if it is none."""
    if not isinstance(value, str):
        return float(_cells.read([value]).values[0])
    parts = _LENGTH.fullmatch(value)
    return float(parts[1] or 1) * SECONDS[parts[2]] if parts else np.nan


def slope(value: Any) -> float:
    """Per second; NaN if it is none."""
    change, _, span = str(value).partition("/")
    try:
        return float(change) / length(span)
    except (ValueError, ZeroDivisionError):
        return np.nan


def _has_unit(value: Any) -> bool:
    return isinstance(value, str | timedelta | np.timedelta64) and not _settings.is_auto(value)


def _converted(name: str, value: Any, columns: Columns, read: Callable[[Any], float], example: str) -> Any:
    inputs = len(columns.kinds)
    each = list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value] * inputs
    if len(each) != inputs or not any(map(_has_unit, each)):
        return value
    for j, given in enumerate(each):
        if _has_unit(given):
            if columns.kinds[j] not in _cells.TIMES:
                raise _settings.refusal(name, f"a number for {columns.title(j)}, which holds no dates", given)
            each[j] = read(given)
            if np.isnan(each[j]):
                raise _settings.refusal(name, f"like {example!r}, with one of the units {', '.join(SECONDS)}", given)
    return each


def lengths(name: str, value: Any, columns: Columns) -> Any:
    """The setting with numbers in the place of lengths of time. All else is left for the usual checks."""
    return _converted(name, value, columns, length, "7d")


def slopes(name: str, value: Any, columns: Columns) -> Any:
    return _converted(name, value, columns, slope, "0.5/d")


def positions(value: Any) -> Any:
    """The setting `domain` with seconds in the place of dates and durations."""
    if isinstance(value, list | tuple) or np.ndim(value):
        return [positions(item) for item in value]
    return float(_cells.read([value]).values[0]) if _cells.kind_of(type(value)) in _cells.TIMES else value
