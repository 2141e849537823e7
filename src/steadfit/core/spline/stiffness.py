"""How stiff one tensor is, along each axis and from place to place, and how that is learnt.

The penalty is the integral of stiffness times a squared derivative. Stiffness is raised where the fit bends less than
its degrees of freedom there would let noise bend it, and lowered where it bends more (Fellner and Schall's update for
the marginal likelihood, made local).
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.spline.banded import SparseRows
from steadfit.core.spline.blur import blur
from steadfit.core.spline.tensor import Axis, Tensor, in_order

WINDOW = (4.0, 3.0, 3.0)  # bandwidths over which stiffness is pooled, by number of axes: less follows noise
FEW_ROWS = 60  # with fewer, the window grows: the fit would else go limp wherever one row asks it to
HASTE = 1.4  # above 1, each update overshoots, which converges in fewer steps
WIDEST = 1.0  # bandwidth, as a share of the input's range: stiffer gains nothing and costs precision
MOST_CELLS = 25.0  # bandwidth in cells: stiffer would lose the rows in the penalty's rounding error
NARROWEST = 0.08  # bandwidth in cells: softer leaves the splines between rows undetermined
GAUSS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
THREE_POINTS = (0.5 + np.array([-1, 0, 1]) * np.sqrt(0.15), np.array([5, 8, 5]) / 18)
DERIVATIVES = {  # of (1, t, t^2, t^3), scaled so that the squares sum to the integral over a cell
    1: np.array([np.sqrt(w) * np.array([0, 1, 2 * t, 3 * t * t]) for t, w in zip(*THREE_POINTS, strict=True)]),
    2: np.array([[0, 0, 2, 6 * t] for t in GAUSS]) / np.sqrt(2),
    3: np.array([[0.0, 0, 0, 6]]),
}


def along(values: Array, axis: int, axes: int) -> Array:
    return values.reshape((-1,) + (1,) * (axes - 1 - axis))


@dataclass(eq=False)
class Stiffness:
    tensor: Tensor
    order: int  # of the derivative
    level: Array  # per axis, logarithmic
    field: Array  # on the grid of splines, logarithmic
    window: float = WINDOW[0]  # in bandwidths
    colour: float = 1.0  # the noise's power at this tensor's scale, over what the rows' weights say

    @cached_property
    def rows(self) -> tuple[SparseRows, Array, Array, Array]:
        """The derivatives to be squared; and each one's axis and the two splines in its middle, on the flat grid."""
        tensor, parts = self.tensor, []
        grid = np.arange(tensor.size).reshape(tensor.shape)
        for a, axis in enumerate(tensor.axes):
            widths = axis.unit_edges[1:] - axis.unit_edges[:-1]
            value = (axis.pieces @ DERIVATIVES[self.order].T).swapaxes(1, 2) * widths[:, None, None] ** (
                0.5 - self.order
            )
            splines = np.repeat(axis.splines, value.shape[1], axis=0)
            value = value.reshape(-1, 4)
            if len(tensor.axes) > 1:
                across = reduce(np.multiply.outer, [other.masses for other in tensor.axes if other is not axis])
                value = (np.sqrt(across).reshape(-1, 1, 1) * value).reshape(-1, 4)
                splines = np.moveaxis(grid, a, -1)[..., splines].reshape(-1, 4)
            parts.append((splines, value, np.full(len(value), a)))
        splines, value, axes = (np.concatenate(part) for part in zip(*parts, strict=True))
        column, value = tensor.positions.ravel()[splines].astype(np.uint32), np.ascontiguousarray(value)
        folded = any(axis.periodic for axis in tensor.axes)
        return in_order(column, value) if folded else SparseRows(column, value), axes, splines[:, 1], splines[:, 2]

    @cached_property
    def steps(self) -> tuple[SparseRows, Array, Array]:
        """The differences between neighbouring coefficients; each one's input; and its weight in a squared slope."""
        tensor, parts = self.tensor, []
        for a, axis in enumerate(tensor.axes):
            positions = np.moveaxis(tensor.positions, a, -1)
            apart = axis.centres[1:] - axis.centres[:-1]
            across = np.moveaxis(self.volumes, a, -1)[..., 1:] / axis.masses[1:]
            # A jump is free, and so is a steep slope where the knots crowd together.
            weight = (across * (apart > 1e-12) / np.maximum(apart, 0.2 / axis.size)).ravel()
            pairs = np.stack([positions[..., :-1].ravel(), positions[..., 1:].ravel()], axis=1)
            parts.append((pairs, np.full(len(weight), axis.column), weight))
        pairs, columns, weight = (np.concatenate(part) for part in zip(*parts, strict=True))
        column, value = pairs.astype(np.uint32), np.tile([-1.0, 1.0], (len(pairs), 1))
        folded = any(axis.periodic for axis in tensor.axes)
        return in_order(column, value) if folded else SparseRows(column, value), columns, weight

    @cached_property
    def volumes(self) -> Array:
        return reduce(np.multiply.outer, [axis.masses for axis in self.tensor.axes])

    @cached_property
    def free(self) -> int:
        """The number of shapes that the penalty does not see."""
        return prod(1 if axis.periodic else self.order * (1 + len(axis.jumps)) for axis in self.tensor.axes)

    def weights(self) -> Array:
        _, axes, left, right = self.rows
        field = self.field.ravel()
        return np.exp(self.level[axes] + 0.5 * (field[left] + field[right]))

    def density(self, mass: Array) -> Array:
        """The rows' weight per unit of volume, from each spline's share of it."""
        mass = np.maximum(mass[self.tensor.positions], 0)
        return mass / self.volumes + 1e-300

    def detail(self, density: Array) -> list[Array]:
        """Per axis, how many bandwidths long each spline's stretch is, where the fit is at its finest."""
        fineness = (density * np.exp(-self.field)) ** (0.5 / self.order)
        count = len(self.level)
        return [
            (fineness if count == 1 else fineness.max(axis=tuple(b for b in range(count) if b != a)))
            * (np.exp(-0.5 * self.level[a] / self.order) * axis.masses)
            for a, axis in enumerate(self.tensor.axes)
        ]

    def update(self, coef: Array, freedom: Array, spare: float, density: Array) -> float:
        """One step, given each coefficient's degrees of freedom. Returns how far the bandwidths moved.

        `spare` is how many of the free shapes this tensor leaves to others.
        """
        rows, axes, left, right = self.rows
        tensor, count = self.tensor, len(self.level)
        bending = self.weights() * rows.times(coef) ** 2 / self.colour
        freedom = np.maximum(freedom[tensor.positions], 1e-12)
        total = freedom.sum()
        used = max(total + spare - self.free, 1e-3)
        freedom *= used / total
        before, level = self.field, self.level
        detail = self.detail(density)
        if count > 1:
            ratios = np.log(used * self._shares(detail) / (np.bincount(axes, bending) + 1e-12))
            change = np.clip(ratios - np.log(used / (bending.sum() + 1e-12)), -2, 2)
            self.level = level + change
        bent = 0.5 * (np.bincount(left, bending, tensor.size) + np.bincount(right, bending, tensor.size))
        sums = np.stack([freedom, bent.reshape(tensor.shape), freedom * before])
        for a, lengths in enumerate(detail):
            keep = np.exp((lengths[1:] + lengths[:-1]) * (-0.5 / self.window))
            sums = blur(blur(sums, a + 1, keep), a + 1, keep)
        self.field = sums[2] / sums[0] + HASTE * np.clip(np.log(sums[0] / (sums[1] + 1e-300)), -3, 3)
        self._limit(density)
        moved = np.abs(self.field - before + (self.level - level).mean()) + np.abs(self.level - level).max()
        return float((moved * freedom).sum() / (used + 1)) / (2 * self.order)

    def _limit(self, density: Array) -> None:
        typical = np.log((density * self.volumes).sum())
        power, count = 2 * self.order, len(self.level)
        widest = typical + power * np.log(WIDEST)
        if count > 1:
            self.level = np.minimum(self.level, max(widest - self.field.min(), self.level.min()))
        cells = [along(power * np.log(ax.masses) - self.level[a], a, count) for a, ax in enumerate(self.tensor.axes)]
        local = np.log(density)
        softest = reduce(np.minimum, cells) + local + power * np.log(NARROWEST)
        stiffest = reduce(np.maximum, cells) + np.maximum(local, typical) + power * np.log(MOST_CELLS)
        self.field = np.minimum(np.maximum(self.field, softest), np.minimum(stiffest, widest - self.level.min()))

    def bandwidths(self, density: Array) -> Array:
        """Per axis, the bandwidth around a typical row, as a share of the input's range."""
        mass = density * self.volumes
        typical = (mass * (self.field - np.log(density))).sum() / mass.sum()
        return np.exp((typical + self.level) / (2 * self.order))

    def fix(self, bandwidths: Array, density: Array) -> None:
        """Sets the bandwidth of each axis, as a share of the input's range."""
        self.level = 2 * self.order * np.log(bandwidths)
        self.field = np.log(np.maximum(density, 0.01 * (density * self.volumes).sum()))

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
        field = self.field
        for a, (old, new) in enumerate(zip(self.tensor.axes, tensor.axes, strict=True)):
            place = np.interp(new.centres, old.centres, np.arange(old.size))
            low = np.minimum(place.astype(int), old.size - 2)
            share = along(place - low, a, field.ndim)
            field = field.take(low, a) * (1 - share) + field.take(low + 1, a) * share
        return Stiffness(tensor, self.order, self.level, field, self.window, self.colour)


def supple(tensor: Tensor, order: int, density: float, cells: float, rows: float) -> Stiffness:
    """The stiffness that gives a bandwidth of about `cells` cells."""
    logs = [2 * order * np.log(cells * _cell_widths(axis)) for axis in tensor.axes]
    level = np.array([log.mean() for log in logs])
    field = reduce(np.add.outer, [(log - log.mean()) * (1 - 0.5 / order) / len(logs) for log in logs])
    return Stiffness(
        tensor, order, level, field + np.log(density), WINDOW[len(logs) - 1] * max(1.0, FEW_ROWS / rows) ** 2
    )


def _cell_widths(axis: Axis) -> Array:
    edges = axis.unit_edges
    return np.interp(axis.centres, (edges[1:] + edges[:-1]) / 2, edges[1:] - edges[:-1])
