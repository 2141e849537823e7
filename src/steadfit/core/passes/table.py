"""A lookup table of the fit and its rule along each input, so that judging a row takes one search per input.

With `Rule.verdicts` and a design matrix instead, a fit to a million rows of one input takes nearly four times as long.

The table's edges are the union of all others. So within a cell the input's curve is a cubic, its factor of the noise is
linear, and the cell of the rule's grid is constant. So is the cell of the target: the knots on which rows are summed,
or the grid on which they are counted. Interactions are evaluated by the surface, and under a link so are all terms.
"""

from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.model.grid import Grid
from steadfit.core.model.noise import FITTED, locate_nodes
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import BUCKETS_PER_CELL, Surface, Term
from steadfit.core.passes.sources import Batch
from steadfit.core.passes.table_loops import HIGH_POWERS, HOME, LOW_POWERS, SCALE, TABLE_BLOCK, TARGET, TARGET_PLACE

NONE = np.empty(0)  # stands for a value of each row where there is none to apply


class Numbered(NamedTuple):
    """The edges of cells along one column, and the number that each cell stands for."""

    edges: Array
    numbers: Array


def numbered(grid: Grid) -> dict[int, Numbered]:
    """By column, what each cell along it adds to the number of a row's cell in the grid."""
    return {
        column: Numbered(edges, prod(grid.shape[axis + 1 :]) * np.arange(len(edges) - 1))
        for axis, (column, edges) in enumerate(zip(grid.inputs, grid.edges, strict=True))
    }


def _is_curve(term: Term) -> bool:
    return len(term.inputs) == 1 and term.powers.ravel().tolist() == [0, 1, 2, 3][: len(term.powers)]


def _within(edges: Array, coarse: Array) -> tuple[Array, Array, Array]:
    """For each fine cell: the coarse cell that holds it, and its start and length as shares of that one."""
    cell, place = locate_nodes(edges[:, None], edges, 0, coarse)
    start = place[:-1] * (cell[:-1] == cell[1:])
    return cell[1:], start, place[1:] - start


def _along(column: int, curves: list[Term], rule: Rule, target: Numbered | None) -> tuple[Array, Array, Array]:
    """One column's edges, and the lines and numbers of its cells. Both end with a spare row, for the last edge."""
    factor, home = {f.column: f for f in rule.noise.factors}.get(column), numbered(rule.grid).get(column)
    each = [term.edges[0] for term in curves] + [cells.edges for cells in (home, target) if cells]
    edges = np.sort(np.concatenate(each + ([factor.nodes] if factor else []) or [np.arange(2.0)]))
    edges = np.concatenate([edges[:-1][edges[:-1] < edges[1:]], edges[-1:]])
    lines, numbers = np.zeros((len(edges), 2, 4)), np.zeros((len(edges), 2), np.int64)
    starts, rises = lines[:-1].transpose(1, 2, 0)
    for term in curves:
        (cell, start, length), coef = _within(edges, term.edges[0]), np.zeros((4, len(term.coef)))
        coef[: len(term.powers)] = term.coef.T / rule.labels.unit
        a, b, c, d = coef.take(cell, axis=1)
        starts[LOW_POWERS] += a + start * (b + start * (c + start * d))  # Taylor's series at the start of the cell
        rises[LOW_POWERS] += length * (b + start * (2 * c + 3 * start * d))
        starts[HIGH_POWERS] += length**2 * (c + 3 * start * d)
        rises[HIGH_POWERS] += length**2 * length * d
    scales = factor.between(*locate_nodes(edges[:, None], edges, 0, factor.nodes)) if factor else np.ones(len(edges))
    starts[SCALE], rises[SCALE] = scales[:-1], scales[1:] - scales[:-1]
    if home:
        numbers[:-1, HOME] = home.numbers.take(_within(edges, home.edges)[0])
    if target:
        cell, starts[TARGET_PLACE], rises[TARGET_PLACE] = _within(edges, target.edges)
        numbers[:-1, TARGET] = target.numbers.take(cell)
    return edges, lines, numbers


class Table:
    def __init__(self, surface: Surface, rule: Rule, targets: dict[int, Numbered]) -> None:
        """`targets` is by column. The table has those columns first, and the fitted value last."""
        labels, noise, factors = rule.labels, rule.noise, [factor.column for factor in rule.noise.factors]
        curves = [term for term in surface.terms if _is_curve(term) and not surface.linear and surface.link.is_identity]
        others = tuple(term for term in surface.terms if term not in curves)
        self.surface, self.rule = surface, rule
        offset = surface.offset if surface.link.is_identity else 0.0
        rest = replace(surface, offset=surface.offset - offset, terms=others, bounds=(-np.inf, np.inf))
        self.rest = rest if others or not surface.link.is_identity else None
        used = [*targets, *(term.inputs[0] for term in curves), *rule.grid.inputs, *factors]
        inputs = list(dict.fromkeys(j for j in used if j != FITTED)) or [0]
        columns = np.array(inputs + [FITTED] * (FITTED in factors))
        parts = [_along(j, [t for t in curves if t.inputs == (j,)], rule, targets.get(j)) for j in columns.tolist()]
        edges, lines, numbers = map(np.concatenate, zip(*parts, strict=True))
        starts = np.cumsum([0, *(len(part[0]) for part in parts)])
        lines[: starts[1], 0, LOW_POWERS] += (offset - labels.centre) / labels.unit
        lines[: starts[1], :, SCALE] *= noise.level
        limits = *labels.scaled(np.array(surface.bounds)).tolist(), float(noise.floor)
        self.buckets, self.width = BUCKETS_PER_CELL * len(edges), len(columns)
        self.table = columns, len(inputs), starts, edges, lines, numbers, limits

    def given(self, batch: Batch, weight_factor: Array) -> tuple[Any, Any, Any, Any]:
        """The first four arguments of the kernels in `table_loops`: the rows, the table, the rule, scratch space."""
        rule, (X, y, weight, groups), mixture = self.rule, batch, self.rule.mixture
        alone = X.shape[1] == 1 and not len(self.surface.derived)  # then rows with NaN are rejected, and need no fill
        placed, unit = self.surface.wrap(X) if alone else self.surface.place(X), float(rule.labels.unit)
        rest = None if self.rest is None else self.rest.values_at(placed) / unit
        if (blindness := rule.blindness(X)) is not None and rest is not None:
            blindness = blindness * self.surface.link.gain(rest * unit, rule.labels) ** 2
        extras = tuple(NONE if extra is None else extra for extra in (rest, rule.spread(weight), blindness))
        rows = plain(X), plain(placed), plain(y), extras, weight_factor, rule.expelled(groups)
        each, (fitted, scale, labels) = (self.width, TABLE_BLOCK), np.empty((3, TABLE_BLOCK))
        found = (
            np.empty(each, np.int64),
            np.empty(each),
            fitted,
            fitted[:, None],
            scale,
            np.empty(TABLE_BLOCK, np.int64),
        )
        judge = float(rule.labels.centre), unit, mixture.tables, rule.bars
        return rows, (np.zeros(self.buckets, np.uint32), self.table), judge, (found, labels, *mixture.room(TABLE_BLOCK))
