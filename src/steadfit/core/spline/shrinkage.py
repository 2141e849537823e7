"""Random effects: the terms that are shrunk towards 0. They are a category's levels, and coarse interactions.

The penalty is a ridge, plus the squared differences along each ordered axis. Each part has one weight, learnt by
Fellner and Schall's update. A term that the rows do not support shrinks to 0, also where no row lies.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.spline.algebra.banded import SparseRows
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.tensor import Hats, Levels, Tensor, in_order

MOST_LEVELS = 600  # of one input in the basis, the commonest first. More cost their cube; the rest are `RareLevels`
MAX_ORDERED_CELLS = 24  # along an ordered axis
LOOSE = (-4.0, -2.0)  # the first log weights, less the data's: of a ridge beside differences, and of any other
RESUMED = (-9.0, 2.0)  # the range of those that a finer basis takes over: farther out, they are slow to return
RANGE = 16.0  # how far a log penalty weight may move from the data's log weight: further only costs precision
SHRINKAGE_OVERRELAXATION = 1.3  # above 1, each update overshoots, which converges in fewer steps


def _levels(column: int, ruler: Ruler, most: int, base: bool) -> Levels:
    assert ruler.counts is not None
    kept = np.sort(np.argsort(-ruler.counts, kind="stable")[: min(most, np.count_nonzero(ruler.counts))])
    own = np.full(len(ruler.counts), -1)
    own[kept] = np.arange(len(kept))
    return Levels(column, own, base)


def shrunk_tensor(inputs: tuple[int, ...], rulers: dict[int, Ruler], size: float) -> Tensor:
    """The basis of a random effect of those inputs, with at most about `size` coefficients."""
    if len(inputs) == 1:
        return Tensor((_levels(inputs[0], rulers[inputs[0]], MOST_LEVELS, True),))
    nodes = [
        min(rulers[j].distinct, MOST_LEVELS if rulers[j].counts is not None else MAX_ORDERED_CELLS + 1) for j in inputs
    ]
    while prod(nodes) > size and max(nodes) > 2:  # an input with few values keeps them all for longest
        costs = [
            n * (0.4 if rulers[j].distinct <= MAX_ORDERED_CELLS + 1 else 1) * (n > 2)
            for n, j in zip(nodes, inputs, strict=True)
        ]
        nodes[costs.index(max(costs))] -= 1 + max(nodes) // 100
    axes: list[Levels | Hats] = []
    for j, count in zip(inputs, nodes, strict=True):
        ruler = rulers[j]
        if ruler.counts is not None:
            axes.append(_levels(j, ruler, count, False))
        else:
            count = max(count, 4 if ruler.periodic else 2)
            axes.append(
                Hats(
                    j,
                    ruler.levels if count >= len(ruler.levels) > 3 * ruler.periodic else ruler.edges(count - 1),
                    ruler.periodic,
                )
            )
    return Tensor(tuple(axes))


def _typical(tensor: Tensor, weight: float) -> float:
    return float(np.log(weight / tensor.size + 1e-300))


@dataclass(eq=False)
class Shrinkage:
    tensor: Tensor
    typical: float  # the logarithm of the rows' weight per coefficient
    level: Array  # logarithmic: the ridge's weight, and then that of each ordered axis

    @classmethod
    def loose(cls, tensor: Tensor, weight: float) -> "Shrinkage":
        typical, ordered = _typical(tensor, weight), sum(isinstance(axis, Hats) for axis in tensor.axes)
        return cls(tensor, typical, typical + np.array([LOOSE[0] if ordered else LOOSE[1]] + [LOOSE[1]] * ordered))

    def moved_to(self, tensor: Tensor, weight: float) -> "Shrinkage":
        """About the same shrinkage on a finer basis of the same inputs."""
        typical = _typical(tensor, weight)
        return Shrinkage(tensor, typical, typical + np.clip(self.level - self.typical, *RESUMED))

    @cached_property
    def rows(self) -> tuple[SparseRows, Array, Array]:
        """The penalty's rows; which penalty weight each has; and each one's input, or -1 for the ridge."""
        tensor, first = self.tensor, self.tensor.axes[0]
        own = tensor.positions.ravel()[int(isinstance(first, Levels) and first.base) :]
        pairs, columns = [np.column_stack([own, own])], [-1]
        for a, axis in enumerate(tensor.axes):
            if isinstance(axis, Hats):
                along = np.moveaxis(tensor.positions, a, -1)
                both = np.stack([along, np.roll(along, -1, -1)], axis=-1)
                pairs.append((both if axis.periodic else both[..., :-1, :]).reshape(-1, 2))
                columns.append(axis.column)
        which = np.repeat(np.arange(len(pairs)), [len(part) for part in pairs])
        value = np.where(which[:, None], [-1.0, 1.0], [1.0, 0.0])
        return in_order(np.concatenate(pairs).astype(np.uint32), value), which, np.array(columns)[which]

    @cached_property
    def steps(self) -> tuple[SparseRows, Array, Array]:
        """The differences between neighbours, with their inputs, as `Stiffness` has them. Their slope penalty is 0."""
        rows, which, columns = self.rows
        kept = which > 0
        return SparseRows(rows.column[kept], rows.value[kept]), columns[kept], np.zeros(kept.sum())

    @cached_property
    def means(self) -> list[SparseRows]:
        """A pair's sums along each ordered axis. They are held at zero, since they belong to the main effects."""
        axes = self.tensor.axes
        along = (np.moveaxis(self.tensor.positions, a, -1) for a, axis in enumerate(axes) if isinstance(axis, Hats))
        return [in_order(each.astype(np.uint32), np.ones(each.shape)) for each in along] if len(axes) == 2 else []

    @cached_property
    def _spectra(self) -> list[Array]:
        """The eigenvalues of each part of the penalty, which share their eigenvectors."""
        ordered = [axis for axis in self.tensor.axes if isinstance(axis, Hats)]
        waves = [2 - 2 * np.cos((1 + axis.periodic) * np.pi * np.arange(axis.size) / axis.size) for axis in ordered]
        return [np.ones(1), *np.meshgrid(*waves, indexing="ij", sparse=True)]

    def weights(self) -> Array:
        return np.exp(self.level)[self.rows[1]]

    def update(self, coef: Array, variances: Array) -> float:
        """One step, given the posterior variance of each of `rows`. Returns how much it matters."""
        rows, which, _ = self.rows
        weights, parts = self.weights(), [np.exp(level) * s for level, s in zip(self.level, self._spectra, strict=True)]
        total = reduce(np.add, parts)
        if self.means:
            total = np.where(reduce(np.multiply, self._spectra) > 0, total, np.inf)
        prior = np.array([(part / total).mean() for part in parts]) * np.count_nonzero(which == 0)
        dof = np.maximum(prior - np.bincount(which, weights * variances), 1e-6 * prior)
        bending = np.bincount(which, weights * rows.times(coef) ** 2) + 1e-12 * prior
        level = self.level + SHRINKAGE_OVERRELAXATION * np.clip(np.log(dof / bending), -2, 2)
        before, self.level = self.level, np.clip(level, self.typical - RANGE, self.typical + RANGE / 2)
        return float(np.abs(self.level - before) @ dof / (dof.sum() + 3)) / 4
