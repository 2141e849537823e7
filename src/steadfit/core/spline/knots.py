"""Where a tensor's knots go: about one to a bandwidth, within a budget."""

from math import prod

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.stiffness import Stiffness
from steadfit.core.spline.tensor import Axis, Tensor

SPARE_CELLS = (8.0, 5.0, 2.0)  # by number of axes: cells beyond those that the bandwidth asks for, to notice new detail
LARGEST = (4096, 3000, 1400)  # coefficients of a tensor that stands alone, by number of axes: time against detail
LARGEST_SUM = 1300  # coefficients of a sum of tensors, whose matrices are dense
NO_JUMPS = np.empty(0)


def budget(axes: list[int], taken: int) -> list[float]:
    """The most coefficients that each of some tensors may have, given their axes and what others have taken."""
    if len(axes) == 1 and not taken:
        return [LARGEST[axes[0] - 1]]
    return [max(LARGEST_SUM - taken, 0.4 * LARGEST_SUM) * 4**count / sum(4**other for other in axes) for count in axes]


def most_for(rows: float) -> float:
    """A rough surface asks for ever more knots, but its rows cannot tell it more than this many coefficients."""
    return 200 + 1.2 * rows


def _within(cells: list[float], size: float) -> list[int]:
    """Shrinks the numbers of cells in proportion until the tensor has at most `size` coefficients."""
    while prod(count + 3 for count in cells) > size and max(cells) > 1:
        cells = [max(1.0, 0.93 * count) for count in cells]
    return [max(1, round(count)) for count in cells]


def _axis(column: int, ruler: Ruler, edges: Array, jumps: Array) -> Axis:
    if len(edges) >= len(ruler.levels):
        edges = ruler.levels
    edges = edges[np.concatenate([[True], edges[1:] - edges[:-1] > 1e-9 * ruler.span])]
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


def next_tensor(stiffness: Stiffness, density: Array, rulers: dict[int, Ruler], size: float, finer: float) -> Tensor:
    """The knots that the learnt stiffness calls for; the old ones if they are near enough."""
    old, needs = stiffness.tensor, []
    density = np.maximum(density, 1e-3 * median(density))  # a gap needs some knots too
    for axis, detail in zip(old.axes, stiffness.detail(density), strict=True):
        ruler, edges = rulers[axis.column], axis.unit_edges
        need = finer * np.interp((edges[1:] + edges[:-1]) / 2, axis.centres, detail / axis.masses) * np.diff(edges)
        below = np.searchsorted(ruler.levels, axis.edges) + np.searchsorted(ruler.levels, axis.edges, "right")
        need = np.minimum(need, finer * (0.5 * np.diff(below) + 0.5))
        needs.append(need + SPARE_CELLS[len(old.axes) - 1] * np.diff(ruler.place(axis.edges)))
    totals = [min(need.sum(), len(rulers[j].levels) - 1) for need, j in zip(needs, old.inputs, strict=True)]
    axes = []
    for axis, need, count in zip(old.axes, needs, _within(totals, size), strict=True):
        ruler = rulers[axis.column]
        suits = 0.7 * len(need) <= count <= 1.15 * len(need) and need.max() * count <= 1.6 * need.sum()
        if suits or count == len(need) == len(ruler.levels) - 1:
            axes.append(axis)
            continue
        reached = np.concatenate([[0], np.cumsum(need)])
        edges = np.interp(np.linspace(0, reached[-1], count + 1), reached, axis.edges)
        axes.append(_axis(axis.column, ruler, edges, axis.jumps))
    return old if all(new is axis for new, axis in zip(axes, old.axes, strict=True)) else Tensor(tuple(axes))
