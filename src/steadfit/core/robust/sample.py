"""The rows that the robust fit learns from, and all that is known of them before any fit. None of it changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadfit.core.arrays import Array, total
from steadfit.core.hints import Hints
from steadfit.core.model.grid import Grid, grid_for
from steadfit.core.model.labels import ON_LATTICE, Labels
from steadfit.core.robust.refine.noise_scale import NoiseLearner
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.smoother import FEW_VALUES
from steadfit.core.spline.terms import Patterns

ROWS_PER_VALUE = 10  # an input with few values, and so many rows for each, is treated as nominal
ROWS_PER_SHARE_CELL = 12  # in the grid of mixing weights: fewer place a fault more sharply, and less surely


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows are sorted by their inputs."""

    X: Array  # the inputs with missing cells filled in, and then the derived columns
    y: Array  # scaled labels
    given_y: Array  # the same in the user's units
    weight: Array  # how many rows each counts for in the fit
    mass: Array  # the share of all the data that each row stands for; they add up to 1
    noise_factor: Array  # a factor of each row's noise: 1, unless the user's weights are inverse variances
    rulers: dict[int, Ruler]  # of the inputs that vary
    labels: Labels
    hints: Hints
    repeated_values: Array  # the labels that repeat too often for chance, in the user's units
    value_index: Array  # per row: which of those it has, or -1
    barred: Array  # rows that a hint or their group rules out
    derived: Array  # as a `Surface` has it
    more_rulers: dict[int, Ruler]  # of the derived columns
    total: float  # the number of rows in all the data
    offset: Array | float = 0.0  # a known part of each label: a log's routines and wander

    @cached_property
    def axes(self) -> dict[int, Ruler]:
        """The rulers of the inputs and of the derived columns."""
        return self.rulers | self.more_rulers

    @property
    def inputs(self) -> Array:
        """X without the derived columns."""
        return self.X[:, : self.X.shape[1] - len(self.derived)]

    @cached_property
    def adjusted(self) -> Array:
        """The labels less their offset. The spline is fitted to these, and cliffs are sought in them."""
        return self.y - self.offset

    @cached_property
    def linked_offset(self) -> Array:
        """Under a link: the offset as it adds to the predictor. `offset` is then only a rough guide."""
        assert self.hints.offset is not None
        return self.hints.offset.values(self.X)

    @cached_property
    def outcomes(self) -> tuple[float, float] | None:
        """The scaled codes of "no" and "yes", if the labels are nothing else but for some bad rows."""
        if not (step := self.labels.step):
            return None
        values, counts = np.unique(self.y, return_counts=True)
        no, yes = np.sort(values[counts.argsort(kind="stable")[-2:]]).tolist()
        others = counts[
            np.abs(np.abs(values - (no + yes) / 2) / step - 1.5) < ON_LATTICE
        ]  # the next ones on the lattice
        return (no, yes) if abs((yes - no) / step - 1) < ON_LATTICE and not others.sum() else None

    @cached_property
    def holed(self) -> Array:
        """Marks the rows that lack an input."""
        return np.asarray(self.X[:, self.inputs.shape[1] :].any(axis=1))

    @cached_property
    def is_nominal(self) -> Array:
        """Per column of `unit_X`: whether its values may be mere names, so that order and distance mean nothing."""
        few = min(FEW_VALUES, len(self.y) / ROWS_PER_VALUE) * (len(self.rulers) > 1)
        return np.array([ruler.counts is not None or ruler.distinct <= few for ruler in self.rulers.values()])

    @cached_property
    def only_input(self) -> Array | None:
        """The input's values, if just one input varies and it is ordered. The fit is then a curve along it."""
        if len(self.rulers) > 1 or self.is_nominal[0]:
            return None
        return np.ascontiguousarray(self.X[:, next(iter(self.rulers))])

    @cached_property
    def gaps(self) -> tuple[Array, Array]:
        """Along one input: marks the pairs of successive rows whose inputs differ, and gives those differences."""
        assert self.only_input is not None
        widths = self.only_input[1:] - self.only_input[:-1]
        return widths > 0, widths[widths > 0]

    @cached_property
    def unit_X(self) -> Array:
        """The varying inputs on [0, 1]. Each runs the way that the labels rise, so its sign does not matter."""
        unit_X, height = np.empty((len(self.y), len(self.rulers))), np.tanh(self.y)
        for a, (j, ruler) in enumerate(self.rulers.items()):
            u = (self.X[:, j] - ruler.marks[0]) / ruler.span
            centred = u - total(u) / len(u)
            unit_X[:, a] = 1 - u if total(centred * (height + 1e-3 * centred * centred)) < 0 else u
        return unit_X

    def unit_columns(self, grid: Grid) -> list[int]:
        """The columns of `unit_X` along which a grid runs."""
        return [[*self.rulers].index(j) for j in grid.inputs]

    @cached_property
    def slope_limits(self) -> Array:
        """The hint `lipschitz`, in scaled labels per unit of `unit_X`."""
        return np.array([self.hints.lipschitz[j] * ruler.span for j, ruler in self.rulers.items()]) / self.labels.unit

    @cached_property
    def noise_learner(self) -> NoiseLearner:
        return NoiseLearner(self.X, self.axes, self.labels.floor, np.ndim(self.offset) > 0)

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns(self.X, self.axes)

    @cached_property
    def unrepeated(self) -> Array:
        """Marks the rows whose label is none of the `repeated_values`."""
        return self.value_index < 0

    @cached_property
    def ones(self) -> Array:
        return np.ones(len(self.y))

    @cached_property
    def _grids(self) -> dict[tuple[int, ...], tuple[Grid, Array]]:
        return {}

    def grid_along(self, inputs: list[int]) -> tuple[Grid, Array]:
        """The grid of mixing weights along those inputs, and each row's cell in it."""
        if (key := tuple(inputs)) not in self._grids:
            grid = grid_for(self.rulers, inputs, len(self.y), ROWS_PER_SHARE_CELL)
            self._grids[key] = grid, grid.cells(self.X)
        return self._grids[key]

    def excluded(self, honest: Array) -> Array:
        """Marks the barred rows, and those with a repeated value that is not marked `honest`."""
        return self.barred | ~np.append(honest, True)[self.value_index] if len(honest) else self.barred
