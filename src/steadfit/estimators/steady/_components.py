"""What the default fit found: its terms by name, and its curve in SciPy's terms."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.bands import Bands
from steadfit.core.model.clock import Clock
from steadfit.core.model.surface import Surface, Term
from steadfit.core.spline.banded import dense
from steadfit.estimators.inputs import _cells, _units
from steadfit.estimators.inputs._columns import Columns
from steadfit.estimators.steady._hints import time_input

MOST_PIECES = 5_000_000  # of a PPoly: seasons need some for each turn
POINTS = (1 - np.cos(np.pi * (np.arange(4) + 0.5) / 4)) / 2  # within a piece: four fix a cubic, and Chebyshev's best


def _length(period: float, dated: bool) -> str:
    units = (
        unit
        for unit, length in reversed(_units.SECONDS.items())
        if period == length or (unit != "mo" and period > length)
    )
    unit = next(units, "s")  # only the calendar's month is called one
    return f"{period / _units.SECONDS[unit]:.4g}{unit}" if dated else f"{period:.5g}"


class Parts:
    """A surface's terms, gathered under names."""

    def __init__(self, surface: Surface, bands: Bands, unit: float, columns: Columns, seasons: Any) -> None:
        self.surface, self.bands, self.unit, self.columns = surface, bands, unit, columns
        self.time = time_input(columns, seasons)
        self.terms: dict[str, list[int]] = {
            "trend" if self.time is not None and len(columns.kinds) == 1 else "intercept": []
        }
        for k, term in enumerate(surface.terms):
            self.terms.setdefault(self._name(term), []).append(k)
        self.names = list(self.terms)
        self.splines = {name: own for name, own in self.terms.items() if own and name != "wander"}

    def _name(self, term: Term) -> str:
        surface, names = self.surface, []
        for column in term.inputs:
            j = surface.source(column)
            period = None if j == column else surface.derived[column - len(surface.low), 2]
            if period == np.inf:
                return "wander"
            own = self.columns.names[j] if self.columns.names else f"x{j}"
            if period:
                names.append(f"season {_length(period, self.columns.kinds[j] in _cells.TIMES)}")
            elif period is not None:
                names.append(f"{own} missing")
            elif not any(surface.source(other) == j != other for other in term.inputs):  # or it is a season's change
                timed = j == self.time and (len(surface.low) == 1 or self.columns.kinds[j] in _cells.TIMES)
                own += " (input)" * (own in ("trend", "intercept", "wander"))
                names.append("trend" if timed and len(term.inputs) == 1 else own)
        return " x ".join(names)

    def _means(self) -> Array:
        """Each term's mean over the training rows. Terms share their constants, so only the sum of these is fixed."""
        means, known = np.zeros(len(self.surface.terms)), self.bands.term_means
        if known is not None and len(known) <= len(means):  # up to three rows get a line in the place of their terms
            means[: len(known)] = self.unit * known
        return means

    def values(self, X: Array) -> Array:
        """(rows, names). The first takes the offset, and what the bounds cut off."""
        placed, means = self.surface.place(X), self._means()
        terms = [values - mean for values, mean in zip(self.surface.parts(placed), means, strict=True)]
        parts = np.column_stack([sum((terms[k] for k in own), np.zeros(len(X))) for own in self.terms.values()])
        parts[:, 0] = self.surface.values_at(placed) - parts[:, 1:].sum(axis=1)
        return parts

    def errors(self, X: Array) -> Array:
        """(rows, splines)."""
        placed = self.surface.place(X)
        errors = [self.bands.term_errors(placed, own) for own in self.splines.values()]
        if self.names[0] in self.splines and (means := self.bands.means) is not None:  # the trend has the level too
            upper = np.triu(dense(plain(self.bands.covariance)))
            errors[0] = np.sqrt(errors[0] ** 2 + max(2 * means @ upper @ means - means**2 @ np.diag(upper), 0))
        return self.unit * np.reshape(errors, (len(errors), len(X))).T


def _turns(edges: Array, period: float, clock: Clock | None, low: float, high: float) -> Array:
    """The times at which a phase passes its `edges`, or its clock is set."""
    changes = np.empty(0) if clock is None else clock.changes[(low < clock.changes) & (clock.changes < high)]
    found = [changes]
    for first, last in pairwise([low, *changes, high]):
        ahead = 0.0 if clock is None else float(clock.offset(np.array(first)))
        turns = np.arange((first + ahead - edges[-1]) // period, (last + ahead - edges[0]) // period + 1)
        times = (edges + period * turns[:, None]).ravel() - ahead
        found.append(times[(first < times) & (times < last)])
    return np.concatenate(found)


def _breaks(surface: Surface) -> Array:
    (low,), (high,), found = surface.low, surface.high, [surface.low, surface.high]
    for term in surface.terms:
        for column, edges in zip(term.inputs, term.edges, strict=True):
            period = surface.derived[column - 1, 2] if column else np.inf
            turns = 1 if np.isinf(period) else int((high - low) / period) + 1
            if turns * len(edges) > MOST_PIECES:
                raise ValueError(f"this curve's seasons would take over {MOST_PIECES:,} pieces; use components instead")
            clock = surface.clocks[column - 1] if column and surface.clocks else None
            start = surface.derived[column - 1, 1] if column else 0.0  # of a turn, where the phase wraps
            found.append(edges if np.isinf(period) else _turns(np.union1d(edges, start), period, clock, low, high))
    return np.unique(np.clip(np.concatenate(found), low, high))


def _through(surface: Surface, breaks: Array) -> Any:
    from scipy.interpolate import PPoly

    breaks = breaks[np.append(np.diff(breaks) > 1e-9 * np.ptp(breaks) / len(breaks), True)]
    widths = np.diff(breaks)
    values = surface.values((breaks[:-1] + np.outer(POINTS, widths)).reshape(-1, 1)).reshape(4, -1)
    coef = np.linalg.solve(np.vander(POINTS), values) / widths ** np.arange(3, -1, -1)[:, None]
    return PPoly(coef, breaks, extrapolate=False if surface.period is None else "periodic")


def piecewise_polynomial(surface: Surface) -> Any:
    if len(surface.low) != 1:
        raise ValueError(f"to_ppoly needs a fit of one input, and this one has {len(surface.low)}")
    if not surface.low[0] < surface.high[0] < np.inf:
        raise ValueError("to_ppoly needs an input that varies")
    curve = _through(replace(surface, bounds=(-np.inf, np.inf)), _breaks(surface))
    cuts = [
        curve.solve(bound, discontinuity=False, extrapolate=False) for bound in surface.bounds if np.isfinite(bound)
    ]
    breaks = np.unique(np.concatenate([curve.x, *cuts]))
    return _through(surface, breaks[~np.isnan(breaks)])
