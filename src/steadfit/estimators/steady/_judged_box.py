"""How far past the data of a fit new rows are judged."""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import Surface
from steadfit.core.passes.fitting import Fit
from steadfit.estimators._judged import MARGIN, Box

AHEAD = 0.25  # of the range: with seasons, rows so far past the data are judged, and at least a whole season
MARGIN_IN_BANDWIDTHS = 0.5  # the furthest past the data that a row is judged: the curve may turn further out
POINTS = 16  # along an input, at which its effect is measured
LIFETIME = 20 * 365 * 86_400.0  # in seconds: where time has no effect, only a date further ahead is a far input


def _effects(surface: Surface, rows: Array, j: int) -> Array:
    """How far the fit changes along input j at each row, without the seasons and wander that go on past the data."""
    own = replace(surface, terms=tuple(term for term in surface.terms if j in term.inputs), bounds=(-np.inf, np.inf))
    X = np.repeat(rows, POINTS, axis=0)
    X[:, j] = np.tile(np.linspace(surface.low[j], surface.high[j], POINTS), len(rows))
    return np.asarray(np.ptp(own.values(X).reshape(-1, POINTS), axis=1))


def judged_box(fit: Fit, time: int | None) -> Box:
    """`time` is the input of dates or durations, if there is one.

    An input whose whole effect is less than the noise sets no limit. A log that wanders by itself may go anywhere.
    """
    low, high = fit.surface.low, fit.surface.high
    margin = np.minimum(MARGIN * (high - low), MARGIN_IN_BANDWIDTHS * fit.bandwidths)
    margin[np.isinf(fit.bandwidths)] = np.inf  # the fit does not depend on that input
    for j, _, period in fit.surface.derived.tolist():
        if 0 < period < np.inf:
            margin[int(j)] = max(margin[int(j)], period, AHEAD * (high - low)[int(j)])
    if fit.examples is not None and (len(low) > 1 or (time is not None and not fit.bands.wander)):
        noise = np.hypot(fit.noise, fit.rule.labels.unit * np.sqrt(fit.bands.wander))
        for j in np.flatnonzero(np.isfinite(margin)).tolist():
            effects = _effects(fit.surface, fit.examples, j)
            effect = np.hypot.reduce(effects) / np.sqrt(len(effects)) if j == time else effects.max()
            if effect <= noise:
                margin[j] = np.inf
            elif j == time:  # until a trend that kept its pace would have moved by the noise
                margin[j] = max(margin[j], (high[j] - low[j]) * noise / effect)
    return low - margin, high + margin


def lasting_rule(rule: Rule, box: Box, time: int | None) -> Rule:
    """If time has no effect, the rule serves for years, however short the fit's own range of time was."""
    if time is None or np.isfinite(box[1][time]):
        return rule
    low, high = rule.reach
    return replace(rule, reach=(low, high + LIFETIME * (np.arange(len(high)) == time)))
