"""Unwinds labels that are angles: each is moved by whole turns towards a rough curve, which may go round and round."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.hints import Hints
from steadfit.core.model.circle import Circle
from steadfit.core.model.noise import locate_nodes
from steadfit.core.model.surface import Surface, Term
from steadfit.core.passes.frame import Frame
from steadfit.core.passes.sources import Batch, Result, Source
from steadfit.core.spline.ruler import Ruler

GUIDE_ROWS = 200_000  # that the rough curve is fitted to: more follow faster turns in a long log, and cost time
ROWS_PER_NODE, NODE_RATIO = 3, 2  # the least rows for each node; and how much finer each grid is than the one before
WORTH_A_CURVE = 0.02  # the gain in mean cosine for which an input gets a curve. With less, the labels need no guide
SIGNED = 0.02  # of the labels: if more are below 0, results lie within half a turn of 0


def _along(X: Array, column: int, nodes: Array, directions: Array) -> tuple[float, Array]:
    """The sum of the `directions` near each node; and their mean cosine with that sum, when each is left out of it."""
    cell, place = locate_nodes(X, X[:, column], column, nodes)
    sums = np.zeros(len(nodes), complex)
    np.add.at(sums, cell, (1 - place) * directions)
    np.add.at(sums, cell + 1, place * directions)
    others = (1 - place) * sums[cell] + place * sums[cell + 1] - ((1 - place) ** 2 + place**2) * directions
    return float(np.mean((directions * others.conj()).real / (np.abs(others) + 1e-9))), sums


def _grids(ruler: Ruler, rows: int) -> list[Array]:
    if ruler.counts is not None:
        return [ruler.levels]
    most = max(min(rows / ROWS_PER_NODE, len(ruler.levels)), 1)
    return [ruler.edges(NODE_RATIO**power) for power in range(1 + int(np.log(most) / np.log(NODE_RATIO)))]


def _curve(X: Array, column: int, ruler: Ruler, directions: Array, turn: float) -> tuple[float, Term]:
    """The broken line through local circular means that predicts best, and its mean cosine."""
    tried = [(*_along(X, column, nodes, directions), nodes) for nodes in _grids(ruler, len(X))]
    score, sums, nodes = max(tried, key=lambda each: each[0])
    angles, used = np.angle(sums), np.abs(sums) > 0
    if ruler.counts is None and used.any():
        angles = np.interp(nodes, nodes[used], np.unwrap(angles[used]))
    coef = np.column_stack([angles[:-1], np.diff(angles)]) * (turn / (2 * np.pi))
    return score, Term((column,), (nodes,), np.array([[0], [1]]), coef)


def guide_of(batch: Batch, frame: Frame, hints: Hints) -> Surface:
    """A rough sum of curves through the angles of a sample, by forward selection. `batch` is from `prepare`."""
    turn, left, terms = hints.wrap, dict(frame.rulers), []
    directions = np.exp(2j * np.pi * np.mod(batch.y / turn, 1))
    while True:
        mean = directions.mean()
        curves = [
            _curve(batch.X, j, ruler, directions * np.exp(-1j * np.angle(mean)), turn) for j, ruler in left.items()
        ]
        score, term = max(curves, key=lambda curve: curve[0], default=(0.0, None))
        if term is None or score < abs(mean) + WORTH_A_CURVE:
            break
        del left[term.inputs[0]]
        terms.append(term)
        directions = directions * np.exp(-2j * np.pi * term.values(batch.X) / turn)
    circle = Circle(turn, -turn / 2 if np.mean((-turn / 2 <= batch.y) & (batch.y < 0)) > SIGNED else 0.0)
    offset = float(circle.wrapped(np.angle(mean) * turn / (2 * np.pi)))
    return Surface(offset, tuple(terms), frame.low, frame.high, hints.period, fill=frame.fill, circle=circle)


def _unwound(guide: Surface, work: Callable[[Batch], Result], batch: Batch) -> Result:
    return work(batch._replace(y=guide.unwound(batch.y, guide.values_at(guide.place(batch.X)))))


class Unwound(NamedTuple):
    """A source whose labels have been moved by whole turns towards a `guide`."""

    source: Source
    guide: Surface

    def total(self, work: Callable[[Batch], Result], join: Callable[[Result, Result], Result]) -> Result | None:
        return self.source.total(partial(_unwound, self.guide, work), join)

    def wound(self, surface: Surface) -> Surface:
        """A surface that was fitted to these labels, for the given ones. Angles have no bounds."""
        return replace(surface, circle=self.guide.circle, bounds=(-np.inf, np.inf))
