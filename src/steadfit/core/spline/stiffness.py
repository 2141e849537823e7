"""Adaptive smoothing: one tensor's smoothing parameter (its stiffness), which varies by axis and by place.

The penalty is the integral of the stiffness times a squared derivative. The log stiffness is a `level` for each axis
plus a `field` over the splines. It is learnt by Fellner and Schall's update for the marginal likelihood, made local: it
is multiplied by the degrees of freedom near a place over the penalty (the bending) near it.
"""

from functools import reduce
from math import log, prod

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.runtime.jit import formula, loop, uint
from steadfit.core.spline.algebra.banded import times
from steadfit.core.spline.penalties import AXIS, LEFT, RIGHT, penalties_of
from steadfit.core.spline.tensor import Axis, Tensor, interpolated

POOLING_WINDOW = (4.0, 3.0, 3.0)  # bandwidths over which stiffness is pooled, by number of axes: less follows noise
FULL_WINDOW_ROWS = 60  # with fewer rows the window grows, since one row could otherwise make the fit rough near it
STIFFNESS_OVERRELAXATION = 1.4  # above 1, each update overshoots, which converges in fewer steps
MAX_BANDWIDTH = 1.0  # as a share of the input's range: more gains nothing and costs precision
MAX_BANDWIDTH_IN_CELLS = 25.0  # more would lose the data in the penalty's rounding error
MIN_BANDWIDTH_IN_CELLS = 0.08  # less leaves the splines between rows undetermined
# Blocks of `sums`, with a value per spline. Block 0 has the degrees of freedom (df); then come the bending, df times
# the field, and the df before pooling.
BENDING, FIELD, OWN = 1, 2, 3
ONE_AXIS = np.ones(1)


def along(values: Array, axis: int, axes: int) -> Array:
    return values.reshape((-1,) + (1,) * (axes - 1 - axis))


@loop
def _weights(owners: Array, level: Array, field: Array, weights: Array) -> None:
    for r in range(len(weights)):
        weights[r] = np.exp(level[owners[r, AXIS]] + 0.5 * (field[owners[r, LEFT]] + field[owners[r, RIGHT]]))


@loop
def _densities(mass: Array, positions: Array, volumes: Array, log_density: Array) -> float:
    total = 0.0
    for s in range(len(volumes)):
        own = max(mass[positions[s], 1], 0.0) + 1e-300 * volumes[s]
        log_density[s], total = np.log(own / volumes[s]), total + own
    return total


@loop
def _detail(logs: tuple[Array, ...], least: float, order: int, axis: int, stride: int, out: Array) -> None:
    log_masses, log_density, level, field = logs
    for s in range(len(out)):
        finest = -np.inf
        for start in range(s * stride, len(field), len(out) * stride):
            for at in range(start, start + stride):
                finest = max(finest, max(log_density[at], least) - field[at])
        out[s] = np.exp(log_masses[axis, s * stride] + (finest - level[axis]) * (0.5 / order))


@loop
def blur(values: Array, length: int, stride: int, keep: Array, work: Array) -> None:
    """Exponentially weighted sums along one axis of a flat grid, in place. They decay by keep[b] from b to b + 1."""
    for line in range(len(values) // length):
        start, carried = line // stride * length * stride + line % stride, 0.0
        for b in range(length):
            work[b] = carried
            carried = (carried + values[uint(start + b * stride)]) * keep[b]
        carried = 0.0
        for b in range(length - 1, -1, -1):
            carried = carried * keep[uint(b)] + values[uint(start + b * stride)]
            values[uint(start + b * stride)] = carried + work[uint(b)]


@formula
def _tally(penalties: tuple[Array, ...], bending: Array, dof: Array, field: Array, unseen: float, sums: Array) -> float:
    """Fills `sums` before pooling. Returns the degrees of freedom less the `unseen` ones, which are not penalised."""
    (owners, positions), size, total = penalties, len(field), 0.0
    for s in range(size):
        sums[s] = max(dof[positions[s]], 1e-12)
        total += sums[s]
    used = max(total - unseen, 1e-3)
    for s in range(size):
        sums[s] = sums[OWN * size + s] = sums[s] * (used / total)
        sums[BENDING * size + s], sums[FIELD * size + s] = 0.0, sums[s] * field[s]
    for r in range(len(owners)):
        sums[BENDING * size + owners[r, LEFT]] += 0.5 * bending[r]
        sums[BENDING * size + owners[r, RIGHT]] += 0.5 * bending[r]
    return used


@formula
def _step(sums: Array, logs: tuple[Array, ...], typical: float, order: int, level: Array, field: Array) -> float:
    """Sets the new `field` from the pooled sums, and keeps the new `level` in bounds. Returns how far both moved."""
    (log_masses, log_density, old_level, old_field), size = logs, len(field)
    power, axes = 2.0 * order, len(level)
    widest, lowest_field, lowest_level = typical + power * np.log(MAX_BANDWIDTH), np.inf, np.inf
    for s in range(len(field)):
        change = min(max(np.log(sums[s] / (sums[BENDING * size + s] + 1e-300)), -3.0), 3.0)
        field[s] = sums[FIELD * size + s] / sums[s] + STIFFNESS_OVERRELAXATION * change
        lowest_field = min(lowest_field, field[s])
    for a in range(axes):
        lowest_level = min(lowest_level, level[a])
    shift = turn = moved = 0.0
    for a in range(axes):
        level[a] = min(level[a], max(widest - lowest_field, lowest_level))
        shift, turn = shift + (level[a] - old_level[a]) / axes, max(turn, abs(level[a] - old_level[a]))
    for s in range(len(field)):
        softest, stiffest = np.inf, -np.inf
        for a in range(axes):
            cell = power * log_masses[a, s] - level[a]
            softest, stiffest = min(softest, cell), max(stiffest, cell)
        softest += log_density[s] + power * np.log(MIN_BANDWIDTH_IN_CELLS)
        stiffest += max(log_density[s], typical) + power * np.log(MAX_BANDWIDTH_IN_CELLS)
        field[s] = min(max(field[s], softest), min(stiffest, widest - lowest_level))
        moved += sums[OWN * size + s] * (abs(field[s] - old_field[s] + shift) + turn)
    return moved / power


@loop
def _update(
    penalties: tuple[Array, ...],
    fit: tuple[Array, ...],
    logs: tuple[Array, ...],
    numbers: tuple[float, ...],
    order: int,
    out: tuple[Array, ...],
) -> float:
    """One update of `level` and `field`, for `Stiffness.update`. `shares` has each axis's share of the df."""
    (column, value, owners, positions, shape), (coef, weights, dof, shares) = penalties, fit
    (unseen, window, typical), (level, field, sums, work) = numbers, out
    size, bent = len(field), 1e-12
    times(column, value, coef, work[: len(owners)])
    for a in range(len(level)):
        level[a] = 1e-12
    for r in range(len(owners)):
        work[r] *= work[r] * weights[r]
        level[owners[r, AXIS]] += work[r]
        bent += work[r]
    used, stride = _tally((owners, positions), work, dof, logs[3], unseen, sums), size
    for a in range(len(level)):
        length = shape[a]
        level[a], stride = logs[2][a] + min(max(np.log(shares[a] * bent / level[a]), -2.0), 2.0), stride // length
        _detail(logs, -np.inf, order, a, stride, field[:length])
        for s in range(length):
            field[s] = np.exp((field[s] + field[min(s + 1, length - 1)]) * (-0.5 / window))
        for _ in range(2):
            blur(sums[: OWN * size], length, stride, field, work)
    return _step(sums, logs, typical, order, level, field) / (used + 1)


class Stiffness:
    """Call `observe` whenever the rows' weights change."""

    def __init__(
        self,
        tensor: Tensor,
        order: int,
        level: Array,
        field: Array,
        window: float = POOLING_WINDOW[0],
    ) -> None:
        self.tensor, self.order = tensor, order  # of the derivative
        self.level, self.field = level, field  # logarithms: per axis, and per spline
        self.window = float(window)  # in bandwidths
        self.penalties = penalties_of(tensor, order)
        self.rows, self.steps = (self.penalties.rows,), self.penalties.steps
        self.shape = np.array(tensor.shape)
        # The dimension of the penalty's null space.
        self.unseen = prod([1 if axis.periodic else order * (1 + len(axis.jumps)) for axis in tensor.axes])
        self.log_density: Array  # the log of the rows' weight per unit volume, at each spline
        self.typical: float  # the same over the whole range

    def observe(self, moments: Array) -> None:
        """`moments` are this tensor's part of `Sums.moments`."""
        self.log_density = np.empty(len(self.field))
        self.typical = log(_densities(moments, self.penalties.positions, self.penalties.volumes, self.log_density))

    def weights(self) -> Array:
        weights = np.empty(len(self.penalties.owners))
        _weights(self.penalties.owners, self.level, self.field, weights)
        return weights

    def detail(self, least: float = -np.inf) -> list[Array]:
        """Per axis, each spline's width in local bandwidths, at the least smooth place along the other axes.

        Log densities below `least` are raised to it.
        """
        logs, stride, found = (self.penalties.log_masses, self.log_density, self.level, self.field), len(self.field), []
        for a, length in enumerate(self.tensor.shape):
            found.append(np.empty(length))
            _detail(logs, least, self.order, a, stride := stride // length, found[a])
        return found

    def update(self, coef: Array, weights: Array, dof: Array, spare: float) -> float:
        """One step, given each coefficient's degrees of freedom. Returns how far the bandwidths moved.

        `spare` is how many dimensions of the penalty's null space are taken up by other terms or constraints.
        """
        (rows, owners, _, positions, _, log_masses), axes, size = self.penalties, len(self.level), len(self.field)
        fit = coef, weights, dof, self._shares(self.detail()) if axes > 1 else ONE_AXIS
        logs, numbers = (
            (log_masses, self.log_density, self.level, self.field),
            (self.unseen - spare, self.window, self.typical),
        )
        self.level, self.field = np.empty(axes), np.empty(size)
        out = self.level, self.field, np.empty(4 * size), np.empty(len(owners) + size)
        return _update((*rows, owners, positions, self.shape), fit, logs, numbers, self.order, out)

    def bandwidths(self) -> Array:
        """Per axis, the bandwidth around a typical row, as a share of the input's range."""
        mass = np.exp(self.log_density - self.typical) * self.penalties.volumes
        return np.exp(((mass * (self.field - self.log_density)).sum() + self.level) / (2 * self.order))

    def fix(self, bandwidths: Array) -> None:
        """Sets the bandwidth of each axis, as a share of the input's range."""
        self.level = 2 * self.order * np.log(bandwidths)
        self.field = np.maximum(self.log_density, self.typical + log(0.01))

    def _shares(self, detail: list[Array]) -> Array:
        """How the degrees of freedom divide among the axes, were the rows spread evenly."""
        count, costs = len(detail), []
        for a, (axis, lengths) in enumerate(zip(self.tensor.axes, detail, strict=True)):
            waves = np.arange(axis.size)
            waves = 2 * ((waves + 1) // 2) if axis.periodic else (waves >= self.order) * (waves - (self.order - 1) / 2)
            costs.append(along((np.pi * waves / (lengths.sum() + 1e-9)) ** (2 * self.order), a, count))
        total = sum(costs) + 1e-300
        shares = np.array([(cost / total / (1 + total)).sum() for cost in costs])
        return shares / shares.sum()

    def moved_to(self, tensor: Tensor) -> "Stiffness":
        """The same stiffness on other knots."""
        field = interpolated(self.field.reshape(self.tensor.shape), self.tensor, tensor)
        return Stiffness(tensor, self.order, self.level, field.ravel(), self.window)


def flexible_start(tensor: Tensor, order: int, density: float, cells: float, rows: float) -> Stiffness:
    """The stiffness that gives a bandwidth of about `cells` cells."""
    logs, axes = [np.log(_cell_widths(axis)) for axis in tensor.axes], len(tensor.axes)
    means = [float(each.sum()) / len(each) for each in logs]
    field = reduce(np.add.outer, [each - mean for each, mean in zip(logs, means, strict=True)]).ravel()
    level, window = np.array([2 * order * (mean + log(cells)) for mean in means]), POOLING_WINDOW[axes - 1]
    field = field * ((2 * order - 1) / axes) + np.log(density)
    return Stiffness(tensor, order, level, field, window * max(1.0, FULL_WINDOW_ROWS / rows) ** 2)


def _cell_widths(axis: Axis) -> Array:
    edges = axis.unit_edges
    return np.interp(axis.centres, (edges[1:] + edges[:-1]) / 2, edges[1:] - edges[:-1])
