"""What `screen` returns, and how far past the data it judges."""

from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.estimators.inputs import _settings

MARGIN = 0.02  # of an input's range, the furthest past it that a row is judged: more flags honest rows there

Box = tuple[Array, Array]


class Screening(NamedTuple):
    """What `screen` finds, with one value per row in each array."""

    expected: Array
    scale: Array  # of the honest noise at that row
    score: Array  # (y - expected) / scale
    flagged: Array  # False for a row that is trusted, and for one that is not judged
    reason: Array  # empty for a trusted row
    p_value: Array  # the chance that a good row lies so far out; NaN for a row that is not judged


def alarm_share(false_alarms: Any) -> float | None:
    """Checks the argument `false_alarms`."""
    if false_alarms is None:
        return None
    if (
        isinstance(false_alarms, str)
        or _settings.numbers(false_alarms).ndim
        or not 0 < _settings.numbers(false_alarms) < 1
    ):
        raise _settings.refusal("false_alarms", "None or a share between 0 and 1, such as 0.01", false_alarms)
    return float(false_alarms)


def beyond(X: Array, box: Box | None) -> Array:
    """Which rows have an input outside the box. A missing input is not outside, and None is no limit."""
    return np.zeros(len(X), bool) if box is None else np.asarray(((box[0] > X) | (box[1] < X)).any(axis=1))
