"""Builds an estimator from the options, and turns lengths and positions into the estimator's units."""

import difflib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import steadfit
from steadfit.cli.options import ESTIMATORS
from steadfit.files.bundle import Column
from steadfit.files.names import find_column

DIRECTIONS = {"up": 1, "increasing": 1, "+1": 1, "1": 1, "down": -1, "decreasing": -1, "-1": -1, "none": 0, "0": 0}


def make_estimator(name: str, settings: Sequence[str] | None = None) -> Any:
    kinds = {**{kind.lower(): kind for kind in ESTIMATORS.values()}, **ESTIMATORS}
    if name.lower() not in kinds:
        raise ValueError(f"there is no estimator {name!r}; choose from {', '.join(ESTIMATORS)}")
    return with_settings(getattr(steadfit, kinds[name.lower()])(), settings)


def with_settings(estimator: Any, settings: Sequence[str] | None) -> Any:
    """`settings` are NAME=VALUE. An inner estimator is set as estimator=huber, and its own as estimator__NAME."""
    pairs = [setting.partition("=") for setting in settings or ()]
    for key, equals, text in sorted(pairs, key=lambda pair: pair[0].count("__")):
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, got {key!r}")
        key, known = key.strip().replace("-", "_"), estimator.get_params()
        if key not in known:
            near = difflib.get_close_matches(key, known, 1)
            advice = f"did you mean {near[0]!r}?" if near else f"it has {', '.join(known)}"
            if key.startswith("estimator__") and known.get("estimator", True) is None:
                advice = "first name the inner estimator, as in --set estimator=huber"
            raise ValueError(f"{type(estimator).__name__} has no setting {key!r}; {advice}")
        estimator.set_params(**{key: make_estimator(text) if key.endswith("estimator") else _value(text)})
    return estimator


def certified(estimator: Any, budget: float, trusted: bool) -> Any:
    """The estimator within a corridor. A slope for every input narrows it, unless it lies around a `trusted` model."""
    if isinstance(estimator, steadfit.CertifiedRegressor):
        return estimator.set_params(budget=budget)
    if (beyond := getattr(estimator, "extrapolate", None)) in ("nan", "raise"):
        raise ValueError(f"--budget gives every row a value, so it cannot be used with --extrapolate {beyond}")
    slopes = getattr(estimator, "lipschitz", None)
    sloped = not trusted and isinstance(slopes, list) and all(slope and slope != math.inf for slope in slopes)
    return steadfit.CertifiedRegressor(estimator=estimator, budget=budget, lipschitz=slopes if sloped else None)


def _value(text: str) -> Any:
    words = {"none": None, "true": True, "false": False}
    if text.lower() in words:
        return words[text.lower()]
    parse: Callable[[str], Any]
    for parse in (int, float, json.loads):
        try:
            return parse(text)
        except ValueError:
            continue
    return [_value(part.strip()) for part in text.split(",")] if "," in text else text


def apply_hints(estimator: Any, hints: Mapping[str, tuple[str, Any]]) -> None:
    """`hints` gives each setting's option and value. None means that the option was not used."""
    for setting, (option, value) in hints.items():
        if value is None:
            continue
        known = vars(estimator)
        if setting not in known:
            inner = f"; for the inner one, use --set estimator=NAME --set estimator__{setting}=VALUE"
            raise ValueError(f"{type(estimator).__name__} does not take {option}{inner * ('estimator' in known)}")
        setattr(estimator, setting, value)


def per_input(
    option: str,
    texts: Sequence[str] | None,
    inputs: Sequence[Column],
    read: Callable[[str, Column], Any],
    unset: Any = 0,
) -> list[Any] | None:
    """A value for each input, from COL=VALUE for some of them, one VALUE for all, or one VALUE each in order."""
    if not texts:
        return None
    names = [column.name for column in inputs]
    pairs = [text.rpartition("=") for text in texts]
    if all(equals for _, equals, _ in pairs):
        given = {find_column(name, names, f"{option}: the model"): text for name, _, text in pairs}
    elif not any(equals for _, equals, _ in pairs) and len(texts) in (1, len(inputs)):
        places = [j for j, column in enumerate(inputs) if column.kind != "category" or len(texts) == len(inputs)]
        given = {place: texts[place % len(texts)] for place in places}
    else:
        raise ValueError(f"{option} takes COL=VALUE, one value for all inputs, or one for each of the {len(inputs)}")
    try:
        return [read(given[place].strip(), column) if place in given else unset for place, column in enumerate(inputs)]
    except ValueError as error:
        raise ValueError(f"{option}: {error}") from None


def periods(text: str, inputs: Sequence[Column]) -> str | list[float]:
    """The option --seasons. They run along the first time, or else the first number."""
    from steadfit.estimators.inputs._cells import TIMES

    if (word := text.strip().lower()) in ("auto", "none"):
        return word if word == "auto" else []
    column = min(inputs, key=lambda column: (column.kind not in TIMES, column.kind == "category"))
    try:
        return [length(part.strip(), column) for part in text.split(",")]
    except ValueError as error:
        raise ValueError(f"--seasons takes auto, none or periods along {column.name!r}: {error}") from None


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise ValueError(f"{text!r} is not a number")
    return value


def direction(text: str, column: Column) -> int:
    if text.lower() not in DIRECTIONS:
        raise ValueError(f"{text!r} is none of up, down and none")
    if DIRECTIONS[text.lower()]:
        _require_order(column)
    return DIRECTIONS[text.lower()]


def _require_order(column: Column) -> None:
    if column.kind == "category":
        raise ValueError(f"{column.name!r} is a category, whose levels have no order or distance")


def length(text: str, column: Column) -> float:
    """A distance along an input."""
    from steadfit.estimators.inputs import _units  # late, since it loads scikit-learn

    return _measure(text, column, _units.length, "7d")


def slope(text: str, column: Column) -> float:
    """A change of the label per unit of an input."""
    from steadfit.estimators.inputs import _units

    return _measure(text, column, _units.slope, "0.5/d")


def _measure(text: str, column: Column, with_unit: Callable[[str], float], example: str) -> float:
    """Unlike Python, the command line takes no bare number along a time: its user never sees the seconds."""
    from steadfit.estimators.inputs._cells import TIMES
    from steadfit.estimators.inputs._units import SECONDS

    if text == "0":
        return 0.0
    _require_order(column)
    if column.kind not in TIMES:
        return number(text)
    if math.isnan(value := with_unit(text)):
        raise ValueError(
            f"{column.name!r} holds {column.kind}s, so {text!r} needs a unit, as in {example}: "
            f"one of {', '.join(SECONDS)}"
        )
    return value
