"""Checks of settings that the estimators share. Each returns the value in a plain form, or names the setting."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.far_inputs import data_box

THREADED_ROWS = 70_000  # a fit to fewer loses more time in handing out its passes than threads save


def is_auto(value: Any) -> bool:
    """`value == "auto"` is not safe: the value may be an array."""
    return isinstance(value, str) and value == "auto"


def refusal(name: str, wanted: str, value: Any, auto: bool = False) -> ValueError:
    either = "'auto' or " if auto else ""
    return ValueError(f"{name} must be {either}{wanted}, got {value!r}")


def numbers(value: Any) -> Array:
    """The value as floats. Text, booleans and ragged lists become NaN, which fails every later comparison."""
    try:
        array = np.asarray(value)
    except ValueError:
        return np.array(np.nan)
    return array.astype(np.float64) if array.dtype.kind in "iuf" else np.array(np.nan)


def _in_range(given: Array, zero: bool, infinite: bool) -> bool:
    return bool(((given >= 0 if zero else given > 0) & (infinite | np.isfinite(given))).all())


def _range_words(zero: bool, infinite: bool) -> str:
    return f"a {'non-negative' if zero else 'positive'}{'' if infinite else ', finite'} number"


def positive(name: str, value: Any, *, auto: bool = False, zero: bool = False, infinite: bool = False) -> float:
    """One positive number. `auto` only words the error: test `is_auto` first."""
    number = numbers(value)
    if number.ndim or not _in_range(number, zero, infinite):
        raise refusal(name, _range_words(zero, infinite), value, auto)
    return float(number)


def positive_or_auto(name: str, value: Any, *, zero: bool = False, infinite: bool = False) -> float | None:
    """One positive number, or None for "auto"."""
    return None if is_auto(value) else positive(name, value, auto=True, zero=zero, infinite=infinite)


def per_input(
    name: str, value: Any, inputs: int, *, auto: bool = False, zero: bool = False, infinite: bool = False
) -> Array:
    """A positive number for each input, from one number or one per input. `auto` only words the error."""
    given = numbers(value)
    if given.shape not in ((), (inputs,)) or not _in_range(given, zero, infinite):
        raise refusal(name, f"{_range_words(zero, infinite)}, or one for each of the {inputs} inputs", value, auto)
    return np.full(inputs, given)


def per_input_or_auto(
    name: str, value: Any, inputs: int, *, zero: bool = False, infinite: bool = False
) -> Array | None:
    """A positive number for each input, or None for "auto"."""
    return None if is_auto(value) else per_input(name, value, inputs, auto=True, zero=zero, infinite=infinite)


def integer(name: str, value: Any, *, least: int = 1, auto: bool = False) -> int:
    """A whole number of at least `least`. `auto` only words the error."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise refusal(name, f"a whole number of at least {least}", value, auto)
    return int(value)


def integer_or_auto(name: str, value: Any, *, least: int = 1) -> int | None:
    """A whole number of at least `least`, or None for "auto"."""
    return None if is_auto(value) else integer(name, value, least=least, auto=True)


def integers_or_auto(name: str, value: Any, inputs: int, *, least: int = 1) -> tuple[int, ...] | None:
    """A whole number for each input, or None for "auto". They are Python integers, so a product cannot overflow."""
    if is_auto(value):
        return None
    each = list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value] * inputs
    if len(each) != inputs:
        raise refusal(name, f"a whole number, or one for each of the {inputs} inputs", value, auto=True)
    return tuple(integer(name, one, least=least, auto=True) for one in each)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise refusal(name, "one of " + ", ".join(map(repr, options)), value)
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise refusal(name, "True or False", value)
    return bool(value)


def level(value: Any) -> float:
    """The chance that a band holds a value."""
    if not (numbers(value).ndim == 0 and 0 < numbers(value) < 1):
        raise refusal("level", "a number between 0 and 1", value)
    return float(value)


def seed(value: Any) -> int:
    """The setting `random_state`. A generator gives its next number, as in scikit-learn."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return int.from_bytes(value.bytes(4)) >> 1
    return 0 if value is None else integer("random_state", value, least=0)


def jobs(value: Any) -> int | None:
    """The setting `n_jobs`."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or value == 0):
        raise refusal("n_jobs", "None or a whole number other than 0", value)
    return None if value is None else int(value)


def jobs_for(value: Any, rows: float) -> int | None:
    """The setting `n_jobs`, for a fit to so many rows."""
    wanted = jobs(value)
    return wanted if rows > THREADED_ROWS else 1


def domain_box(domain: Any, X: Array) -> tuple[Array, Array]:
    """The low and high end of each input. For None, the box around the data, where a constant input has no width."""
    if domain is None:
        return data_box(X)
    inputs = X.shape[1]
    ends = [numbers(end) for end in domain] if isinstance(domain, list | tuple) or np.ndim(domain) else []
    if len(ends) != 2 or any(end.shape not in ((), (inputs,)) or not np.isfinite(end).all() for end in ends):
        wanted = f"None or (low, high), each a finite number or one for each of the {inputs} inputs"
        raise refusal("domain", wanted, domain)
    low, high = (np.full(inputs, end) for end in ends)
    if not (low < high).all():
        raise refusal("domain", "(low, high) with low below high for every input", domain)
    return low, high
