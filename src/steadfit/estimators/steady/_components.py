"""What the default fit found: its terms by name, and its curve in SciPy's terms."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.bands import Bands
from steadfit.core.model.clock import Clock
from steadfit.core.model.link import IDENTITY, LARGEST_PREDICTOR
from steadfit.core.model.surface import Surface, Term
from steadfit.core.spline.algebra.banded import dense
from steadfit.estimators.inputs import _cells, _units
from steadfit.estimators.inputs._columns import Columns
from steadfit.estimators.steady._hints import time_input

MOST_PIECES = 5_000_000  # of a PPoly: seasons need some for each turn
LINKED_DEGREE = 7  # of a PPoly under a link: a higher one needs fewer pieces, and loses digits in rounding
LINKED_TOLERANCE = 1e-11  # of the curve's height: under a link, pieces are halved until they are so close to it
MOST_HALVINGS = 12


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
        self.surface, self.bands, self.columns = surface, bands, columns
        self.unit = unit if surface.link.is_identity else 1.0  # of the spline, in the predictor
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

    def _in_predictor(self, placed: Array) -> Array:
        """(rows, names). The first takes the offset."""
        means = self._means()
        terms = [values - mean for values, mean in zip(self.surface.parts(placed), means, strict=True)]
        parts = np.column_stack([sum((terms[k] for k in own), np.zeros(len(placed))) for own in self.terms.values()])
        parts[:, 0] += self.surface.offset + means.sum()
        return parts

    def _secant(self, parts: Array, placed: Array) -> Array:
        """What the mean gains per unit of the predictor, on the way from the first part alone to all of them.

        For the log link this is the logarithmic mean of the two means, which splits a product into parts that add up.
        """
        link, first, others = self.surface.link, parts[:, 0], parts[:, 1:].sum(axis=1)
        if link.is_identity:
            return np.ones(len(parts))
        gain = self.surface.unbounded(placed) - link.mean(first)
        far = (np.abs(others) > 1e-6) & (gain * others > 0)
        return np.asarray(np.divide(gain, others, out=link.slope(first + others / 2), where=far))

    def values(self, X: Array) -> Array:
        """(rows, names). The first takes the offset, and what the bounds cut off."""
        parts = self._in_predictor(placed := self.surface.place(X))
        parts *= self._secant(parts, placed)[:, None]
        parts[:, 0] = self.surface.values(X) - parts[:, 1:].sum(axis=1)
        return parts

    def factors(self, X: Array) -> Array:
        """(rows, names). Their product is the prediction or, for the logit link, its odds. The first takes the rest."""
        link, mean = self.surface.link, self.surface.values(X)
        if link.is_identity:
            raise ValueError('the effects of this fit add, so it has components and no factors; link="log" gives them')
        factors = np.exp(np.clip(self._in_predictor(self.surface.place(X)), -LARGEST_PREDICTOR, LARGEST_PREDICTOR))
        factors[:, 0] = (mean if link.name == "log" else np.exp(link.predictor(mean))) / factors[:, 1:].prod(axis=1)
        return factors

    def errors(self, X: Array) -> Array:
        """(rows, splines)."""
        placed = self.surface.place(X)
        errors = [self.bands.term_errors(placed, own) for own in self.splines.values()]
        if self.names[0] in self.splines and (means := self.bands.means) is not None:  # the trend has the level too
            upper = np.triu(dense(plain(self.bands.covariance)))
            errors[0] = np.sqrt(errors[0] ** 2 + max(2 * means @ upper @ means - means**2 @ np.diag(upper), 0))
        slopes = self.unit * np.ones((len(X), len(errors)))
        if not self.surface.link.is_identity:
            parts = self._in_predictor(placed)
            slopes *= self._secant(parts, placed)[:, None]
            if self.names[0] in self.splines:
                slopes[:, 0] = self.surface.link.slope(parts[:, 0])
        return np.asarray(slopes * np.reshape(errors, (len(errors), len(X))).T)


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
    widths, count = np.diff(breaks), 4 if surface.link.is_identity else LINKED_DEGREE + 1
    points = (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2  # Chebyshev's, within a piece
    values = surface.values((breaks[:-1] + np.outer(points, widths)).reshape(-1, 1)).reshape(count, -1)
    coef = np.linalg.solve(np.vander(points), values) / widths ** np.arange(count)[::-1, None]
    return PPoly(coef, breaks, extrapolate=False if surface.period is None else "periodic")


def _close_to(surface: Surface, breaks: Array) -> Any:
    """Under a link the curve is no polynomial, so pieces are halved until they miss it only by rounding."""
    curve = _through(surface, breaks)
    for _ in range(0 if surface.link.is_identity else MOST_HALVINGS):
        middle = curve.x[:-1] / 2 + curve.x[1:] / 2
        exact = surface.values(middle[:, None])
        missed = np.abs(curve(middle) - exact) > LINKED_TOLERANCE * np.abs(exact).max()
        if not missed.any() or len(middle) > MOST_PIECES:
            break
        curve = _through(surface, np.union1d(curve.x, middle[missed]))
    return curve


def piecewise_polynomial(surface: Surface) -> Any:
    if len(surface.low) != 1:
        raise ValueError(f"to_ppoly needs a fit of one input, and this one has {len(surface.low)}")
    if not surface.low[0] < surface.high[0] < np.inf:
        raise ValueError("to_ppoly needs an input that varies")
    surface = replace(surface, circle=None)  # angles go on winding
    curve = _through(replace(surface, bounds=(-np.inf, np.inf), link=IDENTITY), _breaks(surface))  # the predictor
    low, high = surface.link.limits
    bounds = surface.link.predictor(np.array([bound for bound in surface.bounds if low < bound < high]))
    cuts = [curve.solve(bound, discontinuity=False, extrapolate=False) for bound in bounds]
    breaks = np.unique(np.concatenate([curve.x, *cuts]))
    return _close_to(surface, breaks[~np.isnan(breaks)])
