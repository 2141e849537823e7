"""The graph that joins each row to those of its nearest neighbours whose labels are close to its own.

It gives each row's mean step, its local slope, and the neighbours that it touches: those level with it once noise is
averaged out. tests/naive.py has the same in 30 lines of NumPy, as `links`; read that first.

Here all values are in one table, and each loop takes a block of rows and their k-th neighbours. Along one input those
are adjacent too; others are first copied to the table's end. So every loop runs over adjacent values, and vectorises.
That earns its length: with plain loops over rows, a whole fit of 15,000 clean rows takes about a quarter longer.
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import formula, loop, uint

EDGE_STEPS = 3.0  # an edge spans at most this many mean steps: for normal noise, 3.4 standard deviations
TOUCH = 1.25  # in mean steps: more joins segments across low cliffs, and less splits them by chance
ALIKE = 0.3  # in mean steps: rows so nearly level start in one segment, which saves merging
TIE_BREAK = 1e-9  # rows with the same edges get the same mean: the first counts, whatever rounding says
GRAPH_BLOCK = 128  # rows that are worked on together: so few stay in the processor's cache
TOTAL, EDGES, HEIGHT, MEAN_STEP, INPUTS = range(5)  # the table's fields: the inputs come last


class NeighbourGraph(NamedTuple):
    step: Array  # each row's mean absolute difference in label along its edges
    around: Array  # the lower tercile of its neighbours' steps
    slope: Array  # (inputs, rows): of the plane through its edges, or 0 where that explains little
    touch: Array  # bit k is set if its k-th neighbour is level with it
    alike: Array  # its most alike neighbour among the earlier rows, or itself


@loop
def _find_shifts(near: Array, shifts: Array) -> None:
    """Per block and k: how far ahead the k-th neighbours lie, if that is the same for all; else 0."""
    for block in range(len(shifts)):
        start, stop = block * GRAPH_BLOCK, min((block + 1) * GRAPH_BLOCK, len(near))
        for k in range(near.shape[1]):
            shifts[block, k] = near[start, k] - start
        for i in range(start + 1, stop):
            moved = 0
            for k in range(near.shape[1]):
                moved |= near[uint(i), k] - near[uint(i - 1), k] - 1
            if moved:
                for k in range(near.shape[1]):
                    shifts[block, k] = 0
                break


@formula
def _beside(rows: tuple[Array, ...], start: int, k: int, first: int, end: int) -> int:
    """Where in the table the fields from `first` to `end` of a block's k-th neighbours begin."""
    table, near, shifts = rows
    if shifts[start // GRAPH_BLOCK, k]:
        return int(start + shifts[start // GRAPH_BLOCK, k])
    for field in range(first, end):
        for i in range(start, min(start + GRAPH_BLOCK, len(near))):
            table[uint(field), uint(len(near) + i - start)] = table[uint(field), uint(near[uint(i), uint(k)])]
    return len(near)


@loop
def _ranked(rows: tuple[Array, ...], field: int, less_own: float, rank: int, least: Array, out: Array) -> None:
    """Per row, the `rank`-th least (below 5) of |a neighbour's field - less_own * its own field|."""
    table, near, _ = rows
    for start in range(0, len(near), GRAPH_BLOCK):
        count = min(GRAPH_BLOCK, len(near) - start)
        for i in range(5 * GRAPH_BLOCK):
            least[i] = np.inf
        for k in range(near.shape[1]):
            at = _beside(rows, start, k, field, field + 1)
            for i in range(count):
                size = abs(table[uint(field), uint(at + i)] - less_own * table[uint(field), uint(start + i)])
                for place in range(5):
                    kept = least[uint(place * GRAPH_BLOCK + i)]
                    least[uint(place * GRAPH_BLOCK + i)], size = min(kept, size), max(kept, size)
        for i in range(count):
            out[uint(start + i)] = least[uint(rank * GRAPH_BLOCK + i)]


@formula
def _edge(table: Array, i: np.uint64, j: np.uint64, along: float, reach: float) -> tuple[float, float]:
    """The rise from row i to row j less `along`; and 1 if that is within `reach` mean steps, else 0."""
    rise = table[HEIGHT, j] - table[HEIGHT, i] - along
    return rise, 1.0 if abs(rise) <= reach * min(table[MEAN_STEP, i], table[MEAN_STEP, j]) else 0.0


@loop
def _pool_steps(rows: tuple[Array, ...], floor: float, sums: Array) -> None:
    """Sets each step to the mean size of the row's edges and of theirs. `sums` is 0 before and after."""
    table, near, _ = rows
    for start in range(0, len(near), GRAPH_BLOCK):
        for k in range(near.shape[1]):
            at = _beside(rows, start, k, HEIGHT, INPUTS)
            for i in range(min(GRAPH_BLOCK, len(near) - start)):
                rise, edge = _edge(table, uint(start + i), uint(at + i), 0.0, EDGE_STEPS)
                sums[0, uint(start + i)] += abs(rise) * edge
                sums[1, uint(start + i)] += edge
    for i in range(len(near)):
        table[TOTAL, i], table[EDGES, i] = sums[0, i], sums[1, i]
    for start in range(0, len(near), GRAPH_BLOCK):
        for k in range(near.shape[1]):
            at = _beside(rows, start, k, TOTAL, INPUTS)
            for i in range(min(GRAPH_BLOCK, len(near) - start)):
                edge = _edge(table, uint(start + i), uint(at + i), 0.0, EDGE_STEPS)[1]
                sums[0, uint(start + i)] += table[TOTAL, uint(at + i)] * edge
                sums[1, uint(start + i)] += table[EDGES, uint(at + i)] * edge
    for i in range(len(near)):
        if sums[1, i]:
            table[MEAN_STEP, i] = max(1.1 * sums[0, i] / sums[1, i], floor)
        sums[0, i] = sums[1, i] = 0.0


@formula
def _add_moments(rows: tuple[Array, ...], start: int, count: int, edge: Array, moments: Array) -> None:
    """Over each row's edges: the products of their runs along each input and then their rise. Last, their number."""
    (table, near, _), inputs = rows, len(moments) - 1
    for k in range(near.shape[1]):
        at = _beside(rows, start, k, HEIGHT, len(table))
        for i in range(count):
            edge[i] = _edge(table, uint(start + i), uint(at + i), 0.0, EDGE_STEPS)[1]
            moments[0, uint(inputs), i] += edge[i]
        for a in range(inputs + 1):
            for b in range(a + 1):
                one, other = uint(INPUTS + a if a < inputs else HEIGHT), uint(INPUTS + b if b < inputs else HEIGHT)
                for i in range(count):
                    own, j = uint(start + i), uint(at + i)
                    run = table[one, j] - table[one, own]
                    moments[a, b, i] += edge[i] * run * (table[other, j] - table[other, own])


@loop
def _slopes(rows: tuple[Array, ...], work: Array, moments: Array, flat: Array, slope: Array) -> None:
    """Each row's plane through its edges, by coordinate descent; 0 unless it fits well. `flat` views `moments`."""
    inputs, last = len(slope), uint(len(slope))
    for start in range(0, slope.shape[1], GRAPH_BLOCK):
        count = min(GRAPH_BLOCK, slope.shape[1] - start)
        for i in range(len(flat)):
            flat[i] = 0.0
        _add_moments(rows, start, count, work, moments)
        for i in range(count):
            edges, before, explained, a = moments[0, last, i], moments[last, last, i], 0.0, 0
            for _ in range(2 * inputs - 1):
                change = moments[last, uint(a), i] / (moments[uint(a), uint(a), i] + 1e-300)
                slope[uint(a), uint(start + i)] += change
                explained += change * moments[last, uint(a), i]
                for b in range(inputs):
                    moments[last, b, i] -= change * moments[uint(max(a, b)), uint(min(a, b)), i]
                a = a + 1 if a + 1 < inputs else 0
            if edges < 2 + inputs or (before - explained) * inputs > 0.03 * (edges - inputs) * before:
                for a in range(inputs):
                    slope[a, uint(start + i)] = 0.0


@formula
def _along(table: Array, slope: Array, start: int, at: int, count: int, along: Array) -> None:
    """The rise to each neighbour that the slope explains."""
    for a in range(len(slope)):
        field, before = uint(INPUTS + a), 1.0 * (a > 0)
        for i in range(count):
            run = table[field, uint(at + i)] - table[field, uint(start + i)]
            along[i] = before * along[i] + slope[a, uint(start + i)] * run


@loop
def _average(rows: tuple[Array, ...], slope: Array, reach: float, along: Array, sums: Array) -> None:
    """Moves each height to the mean of its edges, so that a row halfway up a cliff slides to one side."""
    table, near, _ = rows
    for start in range(0, len(near), GRAPH_BLOCK):
        count = min(GRAPH_BLOCK, len(near) - start)
        for k in range(near.shape[1]):
            at = _beside(rows, start, k, HEIGHT, len(table))
            _along(table, slope, start, at, count, along)
            for i in range(count):
                rise, edge = _edge(table, uint(start + i), uint(at + i), along[i], reach)
                sums[0, uint(start + i)] += rise * edge
                sums[1, uint(start + i)] += edge
    for i in range(len(near)):
        table[HEIGHT, i] += sums[0, i] / (sums[1, i] + 1)
        sums[0, i] = sums[1, i] = 0.0


@loop
def _touches(rows: tuple[Array, ...], slope: Array, along: Array, nearest: Array, touch: Array, alike: Array) -> None:
    """Fills in `NeighbourGraph.touch` and `alike`. The field EDGES must hold the rows' numbers."""
    table, near, _ = rows
    for start in range(0, len(near), GRAPH_BLOCK):
        count = min(GRAPH_BLOCK, len(near) - start)
        for i in range(count):
            nearest[i] = ALIKE
        for k in range(near.shape[1]):
            at = _beside(rows, start, k, EDGES, len(table))
            _along(table, slope, start, at, count, along)
            for i in range(count):
                own, j, steepest = uint(start + i), uint(at + i), 2 * along[i]  # up to twice its slope explains a rise
                rise = table[HEIGHT, j] - table[HEIGHT, own]
                rise -= min(max(rise, min(steepest, 0.0)), max(steepest, 0.0))
                along[i] = abs(rise) / min(table[MEAN_STEP, own], table[MEAN_STEP, j])
            for i in range(count):
                own, j = uint(start + i), uint(at + i)
                touch[own] |= (along[i] <= TOUCH) << k
                eligible = (table[EDGES, j] < start + i) & (table[MEAN_STEP, own] < 3 * table[MEAN_STEP, j])
                better = eligible & (along[i] < nearest[i])
                nearest[i], alike[own] = (along[i] - TIE_BREAK, table[EDGES, j]) if better else (nearest[i], alike[own])


def neighbour_graph(inputs: Array, height: Array, near: Array, floor: float) -> NeighbourGraph:
    """`near` is (rows, neighbours), and `floor` is the least step."""
    count, neighbours = near.shape
    table = np.empty((INPUTS + inputs.shape[1], count + GRAPH_BLOCK))
    shifts = np.empty((-(-count // GRAPH_BLOCK), neighbours), np.int64)
    table[HEIGHT, :count], table[INPUTS:, :count] = height, inputs.T
    rows, step = (table, near, shifts), table[MEAN_STEP, :count]
    around, work = np.empty(count), np.empty(5 * GRAPH_BLOCK)
    _find_shifts(near, shifts)
    _ranked(rows, HEIGHT, 1.0, 2 if neighbours > 8 else 1, work, step)  # a rank that bad neighbours cannot raise
    np.maximum(step * (2.5 if neighbours > 8 else 1.5), floor, out=step)
    sums, slope, touch = np.zeros((2, count)), np.zeros((inputs.shape[1], count)), np.zeros(count, np.int64)
    for _ in range(2):
        _pool_steps(rows, floor, sums)
    _ranked(rows, MEAN_STEP, 0.0, neighbours // 3, work, around)
    along, moments = np.zeros(GRAPH_BLOCK), np.empty((len(slope) + 1, len(slope) + 1, GRAPH_BLOCK))
    _slopes(rows, work, moments, moments.ravel(), slope)
    for reach in (EDGE_STEPS, 0.6 * EDGE_STEPS):
        _average(rows, slope, reach, along, sums)
    table[EDGES, :count] = alike = np.arange(float(count))
    _touches(rows, slope, along, work, touch, alike)
    return NeighbourGraph(step, around, slope, touch, alike.astype(np.int64))
