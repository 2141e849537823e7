"""One explanation of the sample, and a proposal for another."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.grid import Grid
from steadfit.core.model.labels import EXACT
from steadfit.core.model.link import Response
from steadfit.core.model.mixture import FIRST_SECONDARY, HONEST, NEVER_FLAGGED, Mixture
from steadfit.core.model.noise import Noise
from steadfit.core.robust.cells import pair_sums, window_sums
from steadfit.core.spline.refitting import Refitter
from steadfit.core.spline.smoother import Smoother

MIN_RELATIVE_SCALE = 0.03  # of the typical noise: no row is weighted as if it had less, or exact rows would rule


class Proposal(NamedTuple):
    """A starting point for the refinement."""

    trust: Array  # per row: the probability that it is honest
    honest_values: Array  # per repeated value: whether its rows are weighed like any others
    secondaries: Array  # (secondary curves, rows): their responsibilities
    is_flat: tuple[bool, ...] = ()  # per secondary curve: whether it is a constant level
    floors: tuple[float, ...] = ()  # the honest repeated values that the curve does not cross, in scaled labels
    locked_out: Array | None = None  # rows behind cliffs, which the refinement may not trust again
    jumps: Array | None = None  # where the curve may jump; by default, at the cliffs among the trusted rows
    order: int = 3  # of the derivative that is penalised
    terms: tuple[tuple[int, ...], ...] = ()  # the inputs of each term; by default, those that the residuals call for
    normal_rounds: int = 0  # the first so many rounds take the noise to be normal, so that its tails cannot grow back
    plain_noise: bool = False  # the noise stays normal and of one scale, so that it cannot absorb scattered junk
    response: Response | None = None  # by default, the labels' own scale
    grows: bool = False  # its interactions get the final room: see `spline.interactions`
    # What the search needs to know of it. The first two can win on likelihood alone, whatever the prior terms say.
    changes_noise: bool = False  # it splits the noise into two populations
    changes_curve: bool = False  # it fits another curve to about the same rows, so likelihood counts at every row
    drops_blocks: bool = False  # it locks rows out, so it is worth trying even if merely dropping them has failed
    bridges_peak: bool = False  # if it loses narrowly, the peak is reported as a doubt


@dataclass(eq=False)
class State:
    """A curve, a noise and a mixture, with each row's place in them.

    Only `refine` changes a state, and its first round sets the fields that have no initial value. In the state that it
    returns, `fitted`, `residual` and `variance` are those of `smoother`, and they stay so.
    """

    smoother: Smoother
    response: Response
    predictor: Array  # per row: the value before the link, around which the next fit is linearised
    grid: Grid  # over which the mixing weights vary
    cell: Array  # per row, in that grid
    grid_shape: Array  # as kernels take it
    honest_values: Array  # as in `Proposal`, like the next two
    locked_out: Array
    is_flat: tuple[bool, ...]
    excluded: Array  # rows that belong to no component: those of stuck values, and barred ones
    floors: Array  # as in `Mixture`
    noise: Noise
    scale: Array  # of the noise at each row, before `Sample.noise_factor`
    weight_factor: Array  # (cells, 2): for the rows' weight in the noise and in the curve; below 1 near many bad rows
    misfit_weight: Array  # per row: a factor above 1 in a sharp feature that the fit has missed
    variance: Array  # the posterior variance of `fitted`, or 0 before the first round
    plain_noise: bool = False  # as in `Proposal`
    dispersion: float = 1.0  # the mean squared residual in units of `scale`
    refitter: Refitter = field(default_factory=Refitter)
    responsibility: Array = field(init=False)  # (components, rows): the probability that a row comes from each
    trust: Array = field(init=False)  # the responsibility of the honest component
    trusted: Array = field(init=False)  # where that is above a half
    mixture: Mixture = field(init=False)
    fitted: Array = field(init=False)
    residual: Array = field(init=False)
    residual_dof: Array = field(init=False)  # per row: 1 less its leverage
    density: Array = field(init=False)  # (2, rows): under the mixture, and under its honest component alone

    def assign(self, responsibility: Array) -> None:
        self.responsibility, self.trust = responsibility, responsibility[HONEST]
        self.trusted = self.trust > 0.5

    @property
    def secondaries(self) -> Array:
        """(secondary curves, rows): their responsibilities."""
        return self.responsibility[FIRST_SECONDARY:]

    @cached_property
    def median_scale(self) -> float:
        """It is cached, so read it only once the refinement is over."""
        return ranked(self.scale)

    @property
    def is_exact(self) -> bool:
        """Whether most residuals are rounding errors. Their pattern then says nothing of populations or roughness."""
        return self.median_scale < 2 * EXACT

    def coverage_trust(self, rival: Array) -> Array:
        """The trust by which coverage is measured, against a `rival` trust.

        Where a secondary curve crosses the main one, rows fit both. They count as coverage if the rival trusts them.
        """
        if not self.is_flat:
            return self.trust
        on_curve = np.abs(self.residual) < NEVER_FLAGGED * self.scale
        return self.trust + np.minimum(self.secondaries.sum(axis=0) * on_curve, np.maximum(rival - self.trust, 0))

    def min_scale(self) -> float:
        return MIN_RELATIVE_SCALE * self.noise.level

    def local_share(self, rows: Array, among: Array, radius: int = 1) -> Array:
        """Per row: the sum of `rows` over that of `among`, in its cell and those within `radius` cells of it."""
        counts = pair_sums(self.cell, self.grid.size, rows, among)
        counts = window_sums(counts, self.grid.shape, radius) if radius else counts
        return (counts[:, 0] / (counts[:, 1] + 1e-9)).take(self.cell)

    def with_trust(self, trust: Array) -> Proposal:
        """Proposes the same model with other rows trusted.

        If the newly trusted rows come mostly from one secondary curve, the two swap: the dropped rows go to that curve.
        """
        secondaries, gained = self.secondaries, np.maximum(trust - self.trust, 0)
        if len(secondaries):
            taken, secondaries = secondaries @ gained, secondaries * (1 - gained)
            secondaries[taken.argmax()] += np.maximum(self.trust - trust, 0) * (taken.max() > 0.5 * gained.sum())
        model = self.honest_values, secondaries, self.is_flat, tuple(self.floors[:, 0]), self.locked_out
        return Proposal(
            trust * 1.0, *model, order=self.smoother.order, plain_noise=self.plain_noise, response=self.response
        )
