"""A Matern field in two inputs, for maps: a surface with detail at every scale, and the same law everywhere.

Its precision is a sparse penalty on a lattice of coefficients (Lindgren, Rue and Lindstrom, 2011): a quadratic in the
Laplacian, whose three weights set the field's variance, range and smoothness. The Laplacian is isotropic once the
inputs are stretched by an aspect ratio. All four are learnt by Fellner and Schall's update. Far from any row the field
returns to the labels' centre, so it cannot swing in a gap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.spline.algebra.banded import SparseRows
from steadfit.core.spline.knots import LARGEST, NO_JUMPS
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.shrinkage import RANGE, SHRINKAGE_OVERRELAXATION
from steadfit.core.spline.tensor import Axis, Tensor, in_order

NODES_PER_ROW = 3.0  # of the lattice: finer detail passes for noise, and a solve costs the square of the nodes
PRIOR_DOF = 4.0  # holds the aspect ratio near that of the inputs' ranges: less lets a few rows stretch the field
# The parts of the penalty: how often each takes differences along the two axes. The sum is its power of the Laplacian.
DIFFERENCES = np.array([(0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)])
POWER, STRETCH, REPEATS = DIFFERENCES.sum(axis=1), DIFFERENCES @ [1, -1], np.array([1, 1, 1, 1, 1, 2])


def lattice(inputs: tuple[int, ...], rulers: dict[int, Ruler], rows: float) -> Tensor:
    cells = max(int(np.sqrt(min(NODES_PER_ROW * rows, LARGEST[1]))) - 3, 2)
    return Tensor(
        tuple(Axis(j, np.linspace(rulers[j].marks[0], rulers[j].marks[-1], cells + 1), NO_JUMPS) for j in inputs)
    )


def _stencil(size: int, times: int) -> tuple[Array, Array]:
    """The nodes and the factors of each difference along one axis. A second difference is reflected at the ends."""
    if times < 2:
        nodes = np.arange(size - times)[:, None] + np.arange(times + 1)
        return nodes, np.broadcast_to([-1.0, 1.0][1 - times :], nodes.shape)
    nodes = np.clip(np.arange(size) - 1, 0, size - 3)[:, None] + np.arange(3)
    return nodes, np.array([(-1, 1, 0), *[(1, -2, 1)] * (size - 2), (0, 1, -1)], float)


@dataclass(eq=False)
class Matern:
    tensor: Tensor
    typical: float  # the logarithm of the rows' weight per coefficient
    level: Array  # logarithmic: the weight of each power of the Laplacian
    aspect: float = 0.0  # logarithmic

    @classmethod
    def loose(cls, tensor: Tensor, weight: float) -> "Matern":
        typical = float(np.log(weight / tensor.size + 1e-300))
        return cls(tensor, typical, typical + np.array([-5.0, -2.0, -2.0]))

    @cached_property
    def rows(self) -> tuple[SparseRows, Array]:
        """The penalty's rows, and the part that each belongs to. Each has four entries, of which some may be 0."""
        columns, values = [], []
        for times in DIFFERENCES.tolist():
            (down, by), (across, and_by) = map(_stencil, self.tensor.shape, times)
            count = len(down) * len(across)
            column = self.tensor.positions[down[:, None, :, None], across[None, :, None, :]].reshape(count, -1)
            value, spare = (by[:, None, :, None] * and_by[None, :, None, :]).reshape(count, -1), 4 - column.shape[1]
            columns.append(np.pad(column, ((0, 0), (0, spare)), "edge").astype(np.uint32))
            values.append(np.pad(value, ((0, 0), (0, spare))))
        part = np.repeat(np.arange(len(values)), [len(value) for value in values])
        return in_order(np.concatenate(columns), np.concatenate(values)), part

    @cached_property
    def steps(self) -> tuple[SparseRows, Array, Array]:
        """The differences between neighbours, with their inputs, as `Stiffness` has them. Their slope penalty is 0."""
        rows, part = self.rows
        column, value = (each[POWER[part] == 1] for each in rows)
        pairs = SparseRows(column[value != 0].reshape(-1, 2), value[value != 0].reshape(-1, 2))
        return pairs, np.array(self.tensor.inputs)[part[POWER[part] == 1] - 1], np.zeros(len(column))

    @cached_property
    def _spectra(self) -> Array:
        """(parts, nodes): the eigenvalues of each part. All have the cosines for their eigenvectors."""
        first, second = (2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in self.tensor.shape)
        return np.array([np.outer(first**a, second**b).ravel() for a, b in DIFFERENCES.tolist()])

    def _part_weights(self) -> Array:
        return np.asarray(REPEATS * np.exp(self.level[POWER] + self.aspect * STRETCH))

    def weights(self) -> Array:
        return self._part_weights()[self.rows[1]]

    def update(self, coef: Array, variances: Array) -> float:
        """One step, given the posterior variance of each of `rows`. Returns how much it matters."""
        (rows, part), weights, spectra = self.rows, self.weights(), self._part_weights()[:, None] * self._spectra
        prior = (spectra / spectra.sum(axis=0)).sum(axis=1)
        dof = np.maximum(prior - np.bincount(part, weights * variances), 1e-6 * prior)
        bending = np.bincount(part, weights * rows.times(coef) ** 2) + 1e-12 * prior
        by_power, before = np.bincount(POWER, dof), self.level
        level = before + SHRINKAGE_OVERRELAXATION * np.clip(np.log(by_power / np.bincount(POWER, bending)), -2, 2)
        self.level = np.clip(level, self.typical - RANGE, self.typical + RANGE / 2)
        pull = STRETCH @ (dof - bending * dof.sum() / bending.sum()) - PRIOR_DOF * self.aspect
        turn = float(np.clip(pull / (STRETCH**2 @ dof + PRIOR_DOF), -1, 1))
        self.aspect += turn
        return (float(np.abs(self.level - before) @ by_power / (dof.sum() + 3)) + abs(turn)) / 4
