"""How stiff one tensor is, along each axis and from place to place, and how that is learnt.

The penalty is the integral of stiffness times a squared derivative. Stiffness is raised where the fit bends less than
its degrees of freedom there would let noise bend it, and lowered where it bends more (Fellner and Schall's update for
the marginal likelihood, made local).
"""

from functools import reduce
from math import log, prod

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import loop
from steadfit.core.spline.blur import blur
from steadfit.core.spline.penalties import AXIS, LEFT, RIGHT, lines, penalties_of
from steadfit.core.spline.tensor import Axis, Tensor

WINDOW = (4.0, 3.0, 3.0)  # bandwidths over which stiffness is pooled, by number of axes: less follows noise
FEW_ROWS = 60  # with fewer, the window grows: the fit would else go limp wherever one row asks it to
HASTE = 1.4  # above 1, each update overshoots, which converges in fewer steps
WIDEST = 1.0  # bandwidth, as a share of the input's range: stiffer gains nothing and costs precision
MOST_CELLS = 25.0  # bandwidth in cells: stiffer would lose the rows in the penalty's rounding error
NARROWEST = 0.08  # bandwidth in cells: softer leaves the splines between rows undetermined
FREEDOM, BENDING, WEIGHTED_FIELD = range(3)  # what is pooled around each spline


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
def _detail(
    log_density: Array, field: Array, least: float, level: float, order: int, masses: Array, out: Array
) -> None:
    for s in range(len(masses)):
        finest = -np.inf
        for o in range(field.shape[0]):
            for i in range(field.shape[2]):
                finest = max(finest, max(log_density[o, s, i], least) - field[o, s, i])
        out[s] = masses[s] * np.exp((finest - level) * (0.5 / order))


@loop
def _tally(
    owners: Array,
    bending: Array,
    freedom: Array,
    positions: Array,
    field: Array,
    unseen: float,
    sums: Array,
    own: Array,
) -> float:
    """Returns the degrees of freedom less the `unseen` ones, and gives each spline its `own` share of them."""
    total = 0.0
    for s in range(len(own)):
        own[s] = max(freedom[positions[s]], 1e-12)
        total += own[s]
    used = max(total - unseen, 1e-3)
    for s in range(len(own)):
        own[s] *= used / total
        sums[FREEDOM, s], sums[BENDING, s], sums[WEIGHTED_FIELD, s] = own[s], 0.0, own[s] * field[s]
    for r in range(len(owners)):
        sums[BENDING, owners[r, LEFT]] += 0.5 * bending[r]
        sums[BENDING, owners[r, RIGHT]] += 0.5 * bending[r]
    return used


@loop
def _pool(sums: Array, lengths: Array, window: float, keep: Array, work: Array) -> None:
    for s in range(len(lengths) - 1):
        keep[s] = np.exp((lengths[s] + lengths[s + 1]) * (-0.5 / window))
    for _ in range(2):
        blur(sums, keep, work)
        sums, work = work, sums


@loop
def _step(
    sums: Array,
    own: Array,
    known: tuple[Array, Array, float],
    order: int,
    old: tuple[Array, Array],
    new: tuple[Array, Array],
) -> float:
    """Sets the `new` field from the pooled sums, with the level kept within limits. Returns how far both moved."""
    (log_masses, log_density, typical), (old_level, old_field), (level, field) = known, old, new
    power, axes = 2.0 * order, len(level)
    widest, lowest_field, lowest_level = typical + power * np.log(WIDEST), np.inf, np.inf
    for s in range(len(field)):
        change = min(max(np.log(sums[FREEDOM, s] / (sums[BENDING, s] + 1e-300)), -3.0), 3.0)
        field[s] = sums[WEIGHTED_FIELD, s] / sums[FREEDOM, s] + HASTE * change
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
        softest += log_density[s] + power * np.log(NARROWEST)
        stiffest += max(log_density[s], typical) + power * np.log(MOST_CELLS)
        field[s] = min(max(field[s], softest), min(stiffest, widest - lowest_level))
        moved += own[s] * (abs(field[s] - old_field[s] + shift) + turn)
    return moved / power


class Stiffness:
    """Call `observe` whenever the rows' weights change."""

    def __init__(
        self, tensor: Tensor, order: int, level: Array, field: Array, window: float = WINDOW[0], colour: float = 1.0
    ) -> None:
        self.tensor, self.order = tensor, order  # of the derivative
        self.level, self.field = level, field  # logarithms: per axis, and per spline
        self.window = window  # in bandwidths
        self.colour = colour  # the noise's power at this tensor's scale, over what the rows' weights say
        self.penalties = penalties_of(tensor, order)
        self.rows, self.steps = (self.penalties.rows,), self.penalties.steps
        self.lines = [lines(tensor, a) for a in range(len(level))]
        self.unseen = prod([1 if axis.periodic else order * (1 + len(axis.jumps)) for axis in tensor.axes])  # shapes
        self.log_density: Array  # of the rows' weight, at each spline
        self.typical: float  # the same over all

    def observe(self, moments: Array) -> None:
        """`moments` are this tensor's part of `Sums.moments`."""
        self.log_density = np.empty(len(self.field))
        self.typical = log(_densities(moments, self.penalties.positions, self.penalties.volumes, self.log_density))

    def weights(self) -> Array:
        weights = np.empty(len(self.penalties.owners))
        _weights(self.penalties.owners, self.level, self.field, weights)
        return weights

    def detail(self, least: float = -np.inf) -> list[Array]:
        """Per axis, how many bandwidths long each spline's stretch is, where the fit is at its finest.

        No log density counts as less than `least`.
        """
        found = [np.empty(size) for size in self.tensor.shape]
        for axis, shape, level, out in zip(self.tensor.axes, self.lines, self.level.tolist(), found, strict=True):
            _detail(
                self.log_density.reshape(shape), self.field.reshape(shape), least, level, self.order, axis.masses, out
            )
        return found

    def update(self, coef: Array, weights: Array, freedom: Array, spare: float) -> float:
        """One step, given each coefficient's degrees of freedom. Returns how far the bandwidths moved.

        `spare` is how many of the shapes that the penalty does not see this tensor leaves to others.
        """
        rows, owners, _, positions, _, log_masses = self.penalties
        bending, size, detail = rows.times(coef), len(positions), self.detail()
        bending *= bending
        bending *= weights if self.colour == 1 else weights / self.colour
        sums, own, old = np.empty((3, size)), np.empty(size), (self.level, self.field)
        used = _tally(owners, bending, freedom, positions, self.field, self.unseen - spare, sums, own)
        self.level, self.field = self.level.copy(), np.empty(size)
        if len(detail) > 1:
            ratios = np.log(used * self._shares(detail) / (np.bincount(owners[:, AXIS], bending) + 1e-12))
            self.level += np.clip(ratios - np.log(used / (bending.sum() + 1e-12)), -2, 2)
        for (outer, length, inner), lengths in zip(self.lines, detail, strict=True):
            shape = 3 * outer, length, inner
            _pool(sums.reshape(shape), lengths, self.window, self.field, np.empty(shape))
        known = log_masses, self.log_density, self.typical
        return _step(sums, own, known, self.order, old, (self.level, self.field)) / (used + 1)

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
        field = self.field.reshape(self.tensor.shape)
        for a, (old, new) in enumerate(zip(self.tensor.axes, tensor.axes, strict=True)):
            place = np.interp(new.centres, old.centres, np.arange(old.size))
            low = np.minimum(place.astype(int), old.size - 2)
            share = along(place - low, a, field.ndim)
            field = field.take(low, a) * (1 - share) + field.take(low + 1, a) * share
        return Stiffness(tensor, self.order, self.level, field.ravel(), self.window, self.colour)


def supple(tensor: Tensor, order: int, density: float, cells: float, rows: float) -> Stiffness:
    """The stiffness that gives a bandwidth of about `cells` cells."""
    logs, axes = [np.log(_cell_widths(axis)) for axis in tensor.axes], len(tensor.axes)
    means = [float(each.sum()) / len(each) for each in logs]
    field = reduce(np.add.outer, [each - mean for each, mean in zip(logs, means, strict=True)]).ravel()
    level, window = np.array([2 * order * (mean + log(cells)) for mean in means]), WINDOW[axes - 1]
    field = field * ((2 * order - 1) / axes) + np.log(density)
    return Stiffness(tensor, order, level, field, window * max(1.0, FEW_ROWS / rows) ** 2)


def _cell_widths(axis: Axis) -> Array:
    edges = axis.unit_edges
    return np.interp(axis.centres, (edges[1:] + edges[:-1]) / 2, edges[1:] - edges[:-1])
