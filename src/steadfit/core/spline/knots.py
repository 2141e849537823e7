"""Where a tensor's knots go: about one per local bandwidth, within a budget of coefficients."""

from math import log, prod

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.runtime.jit import loop
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.stiffness import Stiffness
from steadfit.core.spline.tensor import Axis, Tensor

SPARE_CELLS = (8.0, 5.0, 2.0)  # by number of axes: extra knot intervals (cells), so that new detail can be noticed
LARGEST = (4096, 3000, 1400)  # most coefficients of a lone tensor, by number of axes: time against detail
LARGEST_SUM = 1300  # coefficients of a sum of tensors, whose matrices are dense
# Knots stay if the cells needed are 0.7 to 1.15 times those present, and no cell needs to be split into over 1.6.
SUITS = (0.7, 1.15, 1.6)
NO_JUMPS = np.empty(0)


def budget(axes: list[int], taken: int) -> list[float]:
    """The most coefficients that each of some tensors may have, given their axes and what others have taken."""
    if len(axes) == 1 and not taken:
        return [LARGEST[axes[0] - 1]]
    return [max(LARGEST_SUM - taken, 0.4 * LARGEST_SUM) * 4**count / sum(4**other for other in axes) for count in axes]


def most_for(rows: float) -> float:
    """The most coefficients that so many rows can support. A rough surface would otherwise ask for ever more."""
    return 200 + 1.2 * rows


def _within(cells: list[float], size: float) -> list[int]:
    """Shrinks the numbers of cells in proportion until the tensor has at most `size` coefficients."""
    while prod([count + 3 for count in cells]) > size and max(cells) > 1:
        cells = [max(1.0, 0.93 * count) for count in cells]
    return [max(1, round(count)) for count in cells]


def _axis(column: int, ruler: Ruler, edges: Array, jumps: Array) -> Axis:
    if len(edges) >= len(ruler.levels):
        edges = ruler.levels
    distinct = edges[1:] - edges[:-1] > 1e-9 * ruler.span
    edges = edges.copy() if np.count_nonzero(distinct) == len(distinct) else edges[np.append(True, distinct)]
    edges[0], edges[-1] = ruler.marks[0], ruler.marks[-1]
    if ruler.periodic and len(edges) < 9:
        edges = np.linspace(edges[0], edges[-1], 9)
    for jump in jumps:  # a jump takes the place of a knot that is next to it
        near = np.clip(np.abs(edges - jump).argmin(), 1, len(edges) - 1)
        keep = near == len(edges) - 1 or edges[near] in jumps
        edges = np.union1d(edges if keep else np.delete(edges, near), jump)
    return Axis(column, edges, jumps, ruler.periodic)


def first_tensor(inputs: tuple[int, ...], rulers: dict[int, Ruler], cells: float, size: float, jumps: Array) -> Tensor:
    counts = _within([min(cells, len(rulers[j].levels) - 1) for j in inputs], size)
    pairs = zip(inputs, counts, strict=True)
    return Tensor(tuple(_axis(j, rulers[j], rulers[j].edges(count), jumps) for j, count in pairs))


@loop
def _needs(
    axis: tuple[Array, ...], detail: Array, ruler: tuple[Array, ...], finer: float, spare: float, reached: Array
) -> float:
    """Fills `reached` with the running total of the cells needed along an axis. Returns the most that one cell needs.

    `ruler` has two running totals at the edges: twice the number of distinct values, and the warped scale.
    """
    (edges, unit, centres, masses), (values, places) = axis, ruler
    most = reached[0] = 0.0
    s = 0
    for c in range(len(edges) - 1):
        middle = (unit[c] + unit[c + 1]) / 2
        while s < len(centres) - 2 and centres[s + 1] <= middle:
            s += 1
        share = min(max((middle - centres[s]) / (centres[s + 1] - centres[s] + 1e-300), 0.0), 1.0)
        need = (detail[s] / masses[s] * (1 - share) + detail[s + 1] / masses[s + 1] * share) * (unit[c + 1] - unit[c])
        need = finer * min(need, (values[c + 1] - values[c]) / 2 + 0.5) + spare * (places[c + 1] - places[c])
        reached[c + 1], most = reached[c] + need, max(most, need)
    return most


def next_tensor(stiffness: Stiffness, rulers: dict[int, Ruler], size: float, finer: float) -> Tensor:
    """The knots that the learnt stiffness calls for. It returns the old tensor if its knots are near enough."""
    old, needs, totals = stiffness.tensor, [], []
    least = ranked(stiffness.log_density) + log(1e-3)  # a gap needs some knots too
    for axis, detail in zip(old.axes, stiffness.detail(least), strict=True):
        ruler, reached = rulers[axis.column], np.empty(len(axis.edges))
        known, spare = (axis.edges, axis.unit_edges, axis.centres, axis.masses), SPARE_CELLS[len(old.axes) - 1]
        values = ruler.levels.searchsorted(axis.edges) + ruler.levels.searchsorted(axis.edges, "right")
        needs.append((reached, _needs(known, detail, (values, ruler.place(axis.edges)), finer, spare, reached)))
        totals.append(min(float(reached[-1]), len(ruler.levels) - 1))
    axes = []
    for axis, (reached, most), count in zip(old.axes, needs, _within(totals, size), strict=True):
        ruler, cells, total = rulers[axis.column], len(reached) - 1, float(reached[-1])
        suits = SUITS[0] * cells <= count <= SUITS[1] * cells and most * count <= SUITS[2] * total
        if not (suits or count == cells == len(ruler.levels) - 1):
            edges = np.interp(np.arange(count + 1.0) * (total / count), reached, axis.edges)
            axis = _axis(axis.column, ruler, edges, axis.jumps)
        axes.append(axis)
    return old if tuple(axes) == old.axes else Tensor(tuple(axes))
