"""One explanation of the sample, and a proposal for another."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.logs.wander import Wander
from steadfit.core.model.grid import Grid
from steadfit.core.model.mixture import FIRST_SECONDARY, HONEST, NEVER_FLAGGED, Mixture
from steadfit.core.model.noise import Noise
from steadfit.core.robust.cells import pair_sums, window_sums
from steadfit.core.spline.smoother import Smoother

MIN_RELATIVE_SCALE = (
    0.03  # of the typical noise: no row weighs as if it had less, so that exact rows do not rule the fit
)
MAX_LOUDNESS = 4.0  # the most that wander grows or shrinks with the noise: more would let it leap in a wild stretch


class Proposal(NamedTuple):
    name: str
    trust: Array
    honest_values: Array  # per repeated value: whether its rows are weighed like any others
    secondaries: Array  # (sheets, rows): how far each row belongs to each
    is_flat: tuple[bool, ...] = ()  # per sheet: whether it is flat
    floors: tuple[float, ...] = ()  # the honest repeated values that the curve does not cross, in scaled labels
    locked_out: Array | None = None  # rows behind cliffs, which the fit may not grow into
    jumps: Array | None = None  # by default, the cliffs among the trusted rows
    wanders: bool = False
    order: int = 3  # of the derivative that is penalised
    terms: tuple[tuple[int, ...], ...] = ()  # by default, those that the residuals call for
    normal_rounds: int = 0  # rounds in which the noise is taken to be normal


@dataclass(eq=False)
class State:
    """One explanation of the sample. The refinement's first round sets the fields that it does not start with."""

    smoother: Smoother
    grid: Grid
    cell: Array
    grid_shape: Array  # of the grid
    honest_values: Array
    excluded: Array
    locked_out: Array
    is_flat: tuple[bool, ...]
    floors: Array  # as the mixture has them
    noise: Noise
    scale: Array  # per row, before `Sample.noise_factor`
    weight_factor: Array  # (cells, 2): factors for the rows' weight in the noise and in the curve
    misfit_weight: Array  # a factor for the weight of rows in a feature that the fit has missed
    wander: Wander | None = None
    mean: Array | None = None  # with wander: the fit without it
    dispersion: float = 1.0
    responsibility: Array = field(init=False)  # (components, rows)
    trust: Array = field(init=False)  # its first row
    trusted: Array = field(init=False)
    mixture: Mixture = field(init=False)
    fitted: Array = field(init=False)
    residual: Array = field(init=False)
    variance: Array = field(init=False)  # of the fit
    residual_dof: Array = field(init=False)  # 1 less the leverage
    density: Array = field(init=False)  # of each row under the mixture, and under its honest part alone

    def assign(self, responsibility: Array) -> None:
        self.responsibility, self.trust = responsibility, responsibility[HONEST]
        self.trusted = self.trust > 0.5

    @cached_property
    def median_scale(self) -> float:
        """The median noise scale, once the refinement is over."""
        return ranked(self.scale)

    def coverage_trust(self, other: Array) -> Array:
        """The trust; but a row on the curve that the `other` trusts does not uncover its place for a sheet there."""
        if not self.is_flat:
            return self.trust
        on_curve = np.abs(self.residual) < NEVER_FLAGGED * self.scale
        return self.trust + np.minimum(
            self.responsibility[FIRST_SECONDARY:].sum(axis=0) * on_curve, np.maximum(other - self.trust, 0)
        )

    def min_scale(self) -> float:
        return MIN_RELATIVE_SCALE * self.noise.level

    def loudness(self) -> Array:
        """Each row's noise over the typical. Wander grows with it."""
        return np.minimum(np.maximum(self.scale / self.noise.level, 1 / MAX_LOUDNESS), MAX_LOUDNESS)

    def local_share(self, rows: Array, among: Array, radius: int = 1) -> Array:
        """Per row: the share that `rows` have of `among` in its cell and those within `radius` of it."""
        counts = pair_sums(self.cell, len(self.weight_factor), rows, among)
        counts = window_sums(counts, self.grid.shape, radius) if radius else counts
        return (counts[:, 0] / (counts[:, 1] + 1e-9)).take(self.cell)

    def with_trust(self, name: str, trust: Array) -> Proposal:
        """The same with other rows trusted. Rows that lose their trust go to the sheet that has lost its own."""
        secondaries, gained = self.responsibility[FIRST_SECONDARY:], np.maximum(trust - self.trust, 0)
        if len(secondaries):
            taken, secondaries = secondaries @ gained, secondaries * (1 - gained)
            secondaries[taken.argmax()] += np.maximum(self.trust - trust, 0) * (taken.max() > 0.5 * gained.sum())
        model = self.honest_values, secondaries, self.is_flat, tuple(self.floors[:, 0]), self.locked_out
        jumps = None if self.wander is None else self.smoother.true_jumps  # wander takes any new cliff
        return Proposal(name, trust * 1.0, *model, jumps, self.wander is not None, self.smoother.order)
