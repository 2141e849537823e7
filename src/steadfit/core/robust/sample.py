"""The rows that the robust fit learns from, and all that is known of them before any fit. None of it changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.hints import Hints
from steadfit.core.robust.labels import Labels
from steadfit.core.robust.scales import NoiseLearner
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.terms import Patterns


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows are in the order of their inputs."""

    X: Array
    y: Array  # scaled labels
    weight: Array  # how many rows each counts for in the fit
    mass: Array  # the share of the data that each stands for
    spread: Array  # a factor of each row's noise: 1, unless the user's weights are inverse variances
    rulers: dict[int, Ruler]  # of the inputs that vary
    labels: Labels
    hints: Hints
    values: Array  # the labels that repeat too often for chance, as the user has them
    repeat: Array  # per row: which of those it has, or -1
    barred: Array  # rows that a hint or their group rules out

    @cached_property
    def line(self) -> Array | None:
        """The input, if there is just one."""
        return np.ascontiguousarray(self.X[:, next(iter(self.rulers))]) if len(self.rulers) == 1 else None

    @cached_property
    def unit(self) -> Array:
        """The inputs on [0, 1], each turned the same way whichever way the user's axis runs."""
        U = np.column_stack([(self.X[:, j] - ruler.marks[0]) / ruler.span for j, ruler in self.rulers.items()])
        centred = U - U.mean(axis=0)
        lean = (centred * np.tanh(self.y)[:, None]).sum(axis=0) + 1e-3 * (centred * centred * centred).sum(axis=0)
        return np.where(lean < 0, 1 - U, U)

    @cached_property
    def slope_limits(self) -> Array:
        """The hint `lipschitz`, in scaled labels along `unit`."""
        return np.array([self.hints.lipschitz[j] * ruler.span for j, ruler in self.rulers.items()]) / self.labels.unit

    @cached_property
    def noise_learner(self) -> NoiseLearner:
        return NoiseLearner(self.X, self.rulers, self.labels.floor)

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns({j: ruler.place(self.X[:, j]) for j, ruler in self.rulers.items()})

    def aside(self, honest: Array) -> Array:
        """The rows that are not weighed, if the repeated values marked `honest` are."""
        return self.barred | ~np.append(honest, True)[self.repeat]
