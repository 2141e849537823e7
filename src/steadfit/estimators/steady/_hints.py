"""Checks the default estimator's hints."""

from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.hints import Hints
from steadfit.core.model.link import LINKS
from steadfit.estimators.inputs import _cells, _settings, _tables, _units
from steadfit.estimators.inputs._columns import Columns

SIDES = {"both": 0, "above": 1, "below": -1}
MOST_INPUTS = 5000  # the search for copies among them takes time and memory with their square
MOST_SEASONS = 6  # that the user may name
EXTRAPOLATIONS = ("hold", "linear", "nan", "raise")


def _filled(value: Any, none: float) -> Any:
    """Puts a number in the place of None, alone or in a list."""
    if isinstance(value, list | tuple):
        return [none if item is None else item for item in value]
    return none if value is None else value


def _lengths(name: str, value: Any, columns: Columns) -> Array:
    """Per input, 0 where there is no hint. Infinity, as in `bandwidth_` for an idle input, is no hint either."""
    inputs = len(columns.kinds)
    if value is None or _settings.is_auto(value):
        return np.zeros(inputs)
    value = (_units.slopes if name == "lipschitz" else _units.lengths)(name, value, columns)
    lengths = _settings.per_input(name, _filled(value, 0.0), inputs, zero=True, infinite=name != "period")
    return np.where(np.isinf(lengths), 0.0, lengths)


def _monotone(value: Any, inputs: int) -> Array:
    if value is None:
        return np.zeros(inputs)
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


def _turn(value: Any) -> float:
    if value is None:
        return 0.0
    if isinstance(value, bool) or (turn := _settings.numbers(value)).shape or not 0 < turn < np.inf:
        raise _settings.refusal("wrap", "None or the length of a full turn, such as 360", value)
    return float(turn)


def time_input(columns: Columns, seasons: Any) -> int | None:
    """The first input of dates or durations; else the only number, or the first if the user names seasons."""
    numbers = [j for j, kind in enumerate(columns.kinds) if kind != "category"]
    dates = [j for j in numbers if columns.kinds[j] in _cells.TIMES]
    named = not (seasons is None or _settings.is_auto(seasons))
    return next(iter(dates or numbers * (named or len(numbers) == 1)), None)


def _seasons(value: Any, columns: Columns, time: int | None) -> tuple[float, ...] | None:
    if value is None or _settings.is_auto(value):
        return () if value is None else None
    if time is None:
        raise ValueError("seasons need an input of numbers or dates to run along")
    one = Columns((), (columns.kinds[time],), ((),))
    given = value if isinstance(value, list | tuple) or np.ndim(value) else [value]
    periods = _settings.numbers([_units.lengths("seasons", [period], one)[0] for period in given])
    if periods.ndim != 1 or len(periods) > MOST_SEASONS or not (np.isfinite(periods) & (periods > 0)).all():
        raise _settings.refusal("seasons", f'"auto", None or up to {MOST_SEASONS} periods above 0', value)
    return tuple(np.unique(periods).tolist())


def check_width(X: Any) -> None:
    """Comes before any column is read."""
    if (inputs := _tables.as_table(X, least_rows=0).shape[1]) > MOST_INPUTS:
        raise ValueError(f"X has {inputs:,} inputs, and SteadyRegressor takes at most {MOST_INPUTS:,}")


def hints_of(settings: Any, columns: Columns) -> Hints:
    inputs, time = len(columns.kinds), time_input(columns, settings.seasons)
    dated = time is not None and columns.kinds[time] in _cells.TIMES
    hints = Hints(
        side=SIDES[_settings.choice("outliers", settings.outliers, SIDES)],
        monotone=_monotone(settings.monotone, inputs),
        period=_lengths("period", settings.period, columns),
        bandwidth=_lengths("bandwidth", settings.bandwidth, columns),
        lipschitz=_lengths("lipschitz", settings.lipschitz, columns),
        bounds=_bounds(settings.bounds),
        linear=_settings.choice("extrapolate", settings.extrapolate, EXTRAPOLATIONS) == "linear",
        levels=np.array([len(levels) for levels in columns.levels]),
        time=time,
        dated=dated,
        zone=None if time is None else columns.zone(time),
        seasons=_seasons(settings.seasons, columns, time),
        link=_settings.choice("link", settings.link, ("auto", *LINKS)),
        wrap=_turn(settings.wrap),
    )
    if hints.wrap and (hints.link in ("log", "logit") or settings.bounds is not None):
        raise ValueError("labels that wrap around are angles, so they can have neither a link nor bounds")
    if hints.given.isdisjoint(("monotone", "period")):
        return hints
    shaped = hints.monotone.astype(bool) | (hints.period > 0)
    if (shaped & (hints.levels > 0)).any():
        raise ValueError("a category has no order, so it can have neither a period nor a monotone direction")
    if hints.seasons and shaped[time]:
        raise ValueError("an input that has seasons can have neither a period nor a monotone direction")
    if (hints.monotone * hints.period).any():
        raise ValueError("an input cannot have both a period and a monotone direction")
    return hints
