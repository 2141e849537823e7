"""Encloses a surface, or a median of surfaces, on boxes. It follows Surface.values step by step."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from steadfit.audit.certificates.cell_bounds import EPSILON, CellBounds
from steadfit.audit.certificates.enclosure import (
    Enclosure,
    band,
    interval,
    mean_by,
    median,
    on_circle,
    product,
    slope_by,
    total,
)
from steadfit.core.arrays import Array
from steadfit.core.model.surface import Surface, Term

MOST_SEAMS = 3  # ends of periods at which one box is cut, each doubling the work; other inputs get their whole period


class _TermBounds:
    """One term, with its share of the linear extrapolation."""

    def __init__(self, term: Term, surface: Surface) -> None:
        self.term, self.surface, self.cells = term, surface, CellBounds(term)

    @cached_property
    def derivatives(self) -> list["_TermBounds"]:
        return [_TermBounds(self.term.derivative(axis), self.surface) for axis in range(len(self.term.inputs))]

    def held(self, low: Array, high: Array) -> Enclosure:
        # Any slope gives a true enclosure. The secant's gives a thin one, also across many cells or beyond the grid.
        columns, slope = list(self.term.inputs), np.zeros(low.shape)
        middle = low / 2 + high / 2
        for column in set(columns):
            ends = np.concatenate([middle, middle])
            ends[:, column] = np.concatenate([low[:, column], high[:, column]])
            slope[:, column] = np.diff(self.term.values(ends).reshape(2, -1), axis=0)[0] / 2
        per_axis = slope[:, columns] / [columns.count(column) for column in columns]
        lower, upper, below, above = self.cells.over(low[:, columns], high[:, columns], per_axis)
        return band(lower, upper, slope, below, above)

    def _beyond(self, low: Array, high: Array, column: int) -> Enclosure:
        """How far an input is outside the surface's box."""
        start, stop = self.surface.low[column], self.surface.high[column]
        first, last = (x[:, column] - np.clip(x[:, column], start, stop) for x in (low, high))
        slope = np.zeros(low.shape)
        slope[:, column] = last / 2 - first / 2
        line = Enclosure(first, last, first / 2 + last / 2, slope, 4 * EPSILON * np.maximum(-first, last))
        return line.without_plane((high[:, column] > start) & (low[:, column] < stop))

    def extended(self, low: Array, high: Array) -> Enclosure:
        parts = [self.held(low, high)]
        for axis, column in enumerate(self.term.inputs if self.surface.linear else ()):
            beyond = self._beyond(low, high, column)
            outside = np.flatnonzero(beyond.magnitude)
            if len(outside) and self.surface.goes_on(self.term, axis):
                slope = interval(np.zeros(len(low)), np.zeros(len(low)), low.shape[1])
                for field, values in zip(slope, self.derivatives[axis].held(low[outside], high[outside]), strict=True):
                    field[outside] = values
                parts.append(product(slope, beyond))
        return total(parts, among=len(self.surface.terms) + low.shape[1]) if self.surface.linear else parts[0]


def _flattened(surface: Surface) -> Surface:
    """The same terms, with the derived columns as further inputs."""
    if not len(surface.derived):
        return surface
    sources, start, period = surface.derived.T
    period = np.where(np.isinf(period), 0, period)
    low, high = np.where(period, start, -np.inf), np.where(period, start + period, np.inf)
    monotone = surface.monotone
    return replace(
        surface,
        low=np.append(surface.low, low),
        high=np.append(surface.high, high),
        period=np.append(np.zeros(len(surface.low)) if surface.period is None else surface.period, period),
        monotone=None if monotone is None else np.append(monotone, monotone[sources.astype(np.int64)]),
        derived=surface.derived[:0],
        fill=None,
        clocks=(),
    )


class SurfaceBounds:
    def __init__(self, surface: Surface) -> None:
        self.whole, self.surface = surface, _flattened(surface)
        self.terms = [_TermBounds(term, self.surface) for term in surface.terms]

    def values(self, X: Array) -> Array:
        return self.whole.values(X)

    def edges(self, column: int) -> Array:
        """Where the surface may jump along one input, in no order. Empty if the input is not used."""
        grids = [e for t in self.surface.terms for used, e in zip(t.inputs, t.edges, strict=True) if used == column]
        return np.concatenate([np.empty(0), *grids])

    def _predictor(self, terms: list[Enclosure], shape: tuple[int, ...]) -> Enclosure:
        offset = np.full(shape[0], float(self.surface.offset))
        found = interval(offset, offset, shape[1])
        return total([total(terms), found]).narrowed() if terms else found

    def _linked(self, predictor: Enclosure, low: Array, high: Array) -> Enclosure:
        surface = self.surface
        found = mean_by(surface.link, predictor)
        if surface.linear and (outside := ((low < surface.low) | (high > surface.high)).any(axis=1)).any():
            low, high = low[outside], high[outside]
            at_edge = self._predictor([term.held(low, high) for term in self.terms], low.shape)
            beyond = total([Enclosure._make(field[outside] for field in predictor), at_edge.times(-1)]).narrowed()
            line = total([mean_by(surface.link, at_edge), product(slope_by(surface.link, at_edge), beyond)])
            for field, values in zip(found, line.narrowed(), strict=True):
                field[outside] = values
        return found

    def _unwrapped(self, low: Array, high: Array) -> Enclosure:
        surface, found = self.surface, self._predictor([term.extended(low, high) for term in self.terms], low.shape)
        found = found if surface.link.is_identity else self._linked(found, low, high)
        return found if surface.bounds == (-np.inf, np.inf) else found.clipped(*surface.bounds)

    def enclose(self, low: Array, high: Array) -> Enclosure:
        found = self._of_inputs(low, high)
        return found if self.whole.circle is None else on_circle(self.whole.circle, found)

    def _of_inputs(self, low: Array, high: Array) -> Enclosure:
        if not len(derived := self.whole.derived):
            return self._wrapped(low, high)
        sources, inputs = derived[:, 0].astype(np.int64), low.shape[1]
        first, last = (ends[:, sources] * (derived[:, 2] > 0) for ends in (low, high))
        is_set = np.zeros(len(low), np.bool_)  # whether a clock is set within the box, so that a phase jumps
        for k, clock in enumerate(self.whole.clocks):
            if clock is not None:
                least, most = clock.offset_range(first[:, k], last[:, k])
                first[:, k], last[:, k], is_set = first[:, k] + least, last[:, k] + most, is_set | (least < most)
        found = self._wrapped(np.column_stack([low, first]), np.column_stack([high, last])).without_plane(is_set)
        slope = found.slope[:, :inputs].copy()
        np.add.at(slope.T, sources, found.slope[:, inputs:].T)  # a derived column moves with its input
        return found._replace(
            slope=slope, error=found.error + 2 * EPSILON * len(sources) * np.abs(found.slope).sum(axis=1)
        )

    def _wrapped(self, low: Array, high: Array) -> Enclosure:
        period = self.surface.period
        if period is None:
            return self._unwrapped(low, high)
        # Within one turn, wrapping keeps the order of floating-point numbers, so the ends' images bound the rest.
        start, wraps = np.where(period > 0, self.surface.low, 0), (period > 0) & (high > low)
        first, last = self.surface.wrap(low), self.surface.wrap(high)
        rounding = 4 * EPSILON * (np.maximum(np.abs(low), np.abs(high)) + np.abs(start) + period)
        seam = first > last
        whole = (wraps & (high - low + rounding >= period)) | (seam & (seam.cumsum(axis=1) > MOST_SEAMS))
        first, last = np.where(whole, start, first), np.where(whole, start + period, last)

        box = np.arange(len(low))
        for column in np.flatnonzero((first > last).any(axis=0)):
            cut = np.flatnonzero(first[:, column] > last[:, column])
            box, first, last = (np.concatenate([field, field[cut]]) for field in (box, first, last))
            last[cut, column], first[-len(cut) :, column] = start[column] + period[column], start[column]
        pieces = self._unwrapped(first, last)
        found = Enclosure._make(field[: len(low)].copy() for field in pieces)
        np.minimum.at(found.lower, box, pieces.lower)
        np.maximum.at(found.upper, box, pieces.upper)
        drift = np.divide(4 * rounding, high - low, out=np.zeros(low.shape), where=wraps)  # of u, by wrapping
        error = found.error + (np.abs(found.slope) * np.minimum(drift, 3)).sum(axis=1)
        return found._replace(error=error).without_plane((whole | seam).any(axis=1))


class MedianBounds:
    def __init__(self, parts: Sequence["SurfaceBounds | MedianBounds"]) -> None:
        self.parts = parts

    def values(self, X: Array) -> Array:
        return np.median([part.values(X) for part in self.parts], axis=0)

    def edges(self, column: int) -> Array:
        return np.concatenate([part.edges(column) for part in self.parts])

    def enclose(self, low: Array, high: Array) -> Enclosure:
        return median([part.enclose(low, high) for part in self.parts]).narrowed()


Bounds = SurfaceBounds | MedianBounds
