"""The default fit from end to end: learn from a sample, add up all trusted rows, count the rejected ones."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, total
from steadfit.core.hints import Hints
from steadfit.core.model.bands import Bands
from steadfit.core.model.findings import SUSPECT, Doubt, Jump, SuspectRegion
from steadfit.core.model.grid import Grid, grid_for, informative_inputs, patches
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import Surface
from steadfit.core.passes import sampling
from steadfit.core.passes.all_rows import Counts, RowAccumulator, RowCounter
from steadfit.core.passes.frame import Frame, has_ties, prepare
from steadfit.core.passes.sample_fit import SampleFit, fit_sample
from steadfit.core.passes.sampling import Focus, Survey
from steadfit.core.passes.sources import Batch, Batches, Source
from steadfit.core.robust.refine.curve_step import precision
from steadfit.core.robust.refine.misfit import is_smooth
from steadfit.core.robust.results.finish import bands_of, finish, jumps_of_fit, surface_of
from steadfit.core.robust.results.suspects import suspect_regions
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.groups import GroupWeights
from steadfit.core.robust.state import State
from steadfit.core.runtime.blas import serial_blas_for

MIN_ROWS_PER_DOF = 30  # a sample of one input that has fewer is drawn again, four times as large
SEEN = 60  # rows of the sample: a rejected patch with fewer may be a feature that the sample was too thin to follow
FINER = (1.3, 1.5, 4)  # how much finer the knots get for all rows, at first and then; and how often at most


class Fit(NamedTuple):
    surface: Surface
    rule: Rule
    bands: Bands
    grid: Grid
    support: Array  # per cell of the grid: BRIDGED, MEASURED or SUSPECT
    regions: list[SuspectRegion]
    doubts: list[Doubt]
    jumps: list[Jump]
    rows: int
    flagged: int
    noise: float
    bandwidths: Array
    mask: Array | None  # True for each trusted row, if asked for


class _Found(NamedTuple):
    sample_fit: SampleFit
    frame: Frame
    surface: Surface
    doubts: list[Doubt]
    counted: tuple[Grid, Counts] | None  # if that was needed, or asked for


def _use_all_rows(source: Source, sample_fit: SampleFit, frame: Frame, group_weights: GroupWeights | None) -> bool:
    """Refits on the sums of all rows, with knots as fine as so many can use. Returns whether the sample misled."""
    sample, state, smoother = sample_fit.sample, sample_fit.state, sample_fit.state.smoother
    surface = surface_of(sample, state, sample_fit.wander, *frame.box(), frame.fill)
    weight = precision(sample, state)
    for turn in range(FINER[2]):
        smoother.reknot(FINER[1] if turn else FINER[0] * max(frame.mass.mean(), 1.0) ** (1 / 7))
        smoother.load(sample.X, sample.y, weight)
        smoother.tune(0)
        smoother.sums, smoother.base = (
            RowAccumulator(surface, sample_fit, group_weights, frame.unit_weight).total(source),
            smoother.coef,
        )
        smoother.tune(8)
        if not smoother.wants_knots():
            break
    moved, noise = smoother.rows(sample.X).times(smoother.coef) - state.fitted, state.median_scale
    return bool(np.count_nonzero(moved**2 > np.minimum(np.maximum(25 * state.variance, noise**2), 25 * noise**2)) > 1)


def _too_rough(sample_fit: SampleFit) -> bool:
    """Whether a single input's curve has more detail than the sample can show."""
    sample, state, trusted = sample_fit.sample, sample_fit.state, sample_fit.state.trusted
    assert sample.only_input is not None
    crowded = state.smoother.effective_dof() > len(trusted) / MIN_ROWS_PER_DOF
    return crowded or is_smooth(sample.only_input[trusted], state.residual[trusted])


def _unseen(grid: Grid, counts: Array, X: Array, size: int) -> Focus | None:
    """The patches where rows lie off the curve, if the sample has too few rows there to tell why."""
    rows = counts[:, :3].sum(axis=1)
    usual = counts[:, 1].sum() / max(rows.sum(), 1)
    number, count = patches(grid, counts[:, 1] > 8 + min(0.9, 0.1 + 1.5 * usual) * rows)
    thin = np.bincount(number[grid.cells(X)], minlength=count + 1) < SEEN
    thin[0] = False
    if not thin.any():
        return None
    from scipy import ndimage  # late, since it is slow to import

    cells = ndimage.binary_dilation(thin[number].reshape(grid.shape), iterations=2).ravel()
    return Focus(grid, cells, min(1.0, size / rows[cells].sum()))


def _collect(batch: Batch) -> list[Batch]:
    return [batch.weighted()]


def _finished(sample_fit: SampleFit, frame: Frame) -> _Found:
    doubts = sample_fit.doubts + finish(sample_fit.sample, sample_fit.state, frame.unwrapped)
    surface = surface_of(sample_fit.sample, sample_fit.state, sample_fit.wander, *frame.box(), frame.fill)
    return _Found(sample_fit, frame, surface, doubts, None)


def _count(source: Source, survey: Survey, found: _Found, masks: bool) -> tuple[Grid, Counts]:
    (sample, state, rule, _, _), rulers = found.sample_fit, found.frame.rulers
    used = list(dict.fromkeys([j for term in found.surface.terms for j in term.inputs if j in rulers]))
    grid = grid_for(rulers, informative_inputs(sample.X, ~state.trusted, rulers, used), survey.rows)
    return grid, RowCounter(found.surface, rule, grid, masks).total(source)


def _find(source: Source, hints: Hints, seed: int, counts: bool, masks: bool) -> _Found:
    survey = source.total(Survey.of, Survey.joined)
    if survey is None or not survey.rows:
        raise ValueError(
            "there are no rows to fit"
            if survey is None
            else "sample_weight is zero for every row, or every input is NaN"
        )
    with serial_blas_for(survey.rows):
        return _surveyed(source, survey, hints, seed, counts, masks)


def _surveyed(source: Source, survey: Survey, hints: Hints, seed: int, counts: bool, masks: bool) -> _Found:
    group_weights, focus = survey.groups.limited() if survey.groups else None, None
    size = sampling.sample_size(survey) if survey.rows > sampling.WHOLE or group_weights else sampling.WHOLE
    while True:
        if whole := survey.rows <= max(sampling.WHOLE, sampling.POOL * size) and group_weights is None:
            first, *others = source.total(_collect, list.__add__) or []
            batch, mass = first.joined(*others) if others else first, np.ones(survey.rows)
        else:
            batch, mass = sampling.draw(source, survey, size, seed, group_weights, focus)
        batch, frame = prepare(source, survey, batch, mass, hints)
        sample_fit = fit_sample(batch, frame, hints)
        may_grow = sample_fit.sample.only_input is not None and bool(frame.rulers) and size < sampling.LARGEST_LINE
        if not whole and (
            (may_grow and _too_rough(sample_fit))
            or (_use_all_rows(source, sample_fit, frame, group_weights) and may_grow)
        ):
            size *= 4
            continue
        found, final = _finished(sample_fit, frame), whole or focus is not None
        if final and not counts:
            return found
        grid, counted = _count(source, survey, found, masks)
        if final or (focus := _unseen(grid, counted.cells, batch.X, size)) is None:
            return _Found(*found[:-1], (grid, counted))


def _scores(sample: Sample, state: State) -> tuple[Array, float]:
    """Each row's distance from the fit without it, in standard errors; and the trusted rows' noise."""
    left_out, mass = state.residual / state.residual_dof, state.trust * sample.mass * (state.trust > 1e-6)
    score = left_out / np.sqrt((state.scale * sample.noise_factor) ** 2 + state.variance / state.residual_dof)
    return score, sample.labels.unit * sqrt(total(mass * left_out**2 * state.residual_dof) / total(mass))


def curve(source: Source, hints: Hints, seed: int) -> tuple[Surface, list[Doubt]]:
    """The surface and doubts of `fit`, without the time that the rest takes."""
    found = _find(source, hints, seed, counts=False, masks=False)
    return found.surface, found.doubts


class SharedInputs(NamedTuple):
    """Inputs that are prepared once, for the labels of many series."""

    X: Array
    rows: Array  # of the given ones, in the sample's order
    frame: Frame
    hints: Hints

    @classmethod
    def of(cls, X: Array, hints: Hints) -> "SharedInputs | None":
        """None if the labels would have a say: in drawing a sample, or in the order of tied rows."""
        if len(X) > sampling.WHOLE or np.isnan(X).any() or has_ties(X[:, 0]):
            return None
        batch = Batch(X, np.arange(float(len(X))))
        ordered, frame = prepare(Batches(lambda: [batch], 1), Survey.of(batch), batch, np.ones(len(X)), hints)
        if 0 not in frame.rulers or has_ties(ordered.X[:, 0]):
            return None
        return cls(ordered.X, ordered.y.astype(np.intp), frame, hints)

    def curve(self, y: Array) -> tuple[Surface, list[Doubt]]:
        with serial_blas_for(len(y)):
            found = _finished(fit_sample(Batch(self.X, y[self.rows]), self.frame, self.hints), self.frame)
        return found.surface, found.doubts


def fit(source: Source, hints: Hints, seed: int, masks: bool) -> Fit:
    (sample, state, rule, _, _), frame, surface, doubts, counted = _find(source, hints, seed, True, masks)
    assert counted is not None
    (grid, counts), (score, noise) = counted, _scores(sample, state)
    trusted, rejected = counts.cells[:, 0], counts.cells[:, 1] + counts.cells[:, 2]
    regions, suspect = suspect_regions(grid, trusted + rejected, rejected, frame.low, frame.high)
    support, rows = (trusted > 0).astype(np.uint8), int(counts.cells.sum())
    support[suspect] = SUSPECT
    return Fit(
        surface,
        rule,
        bands_of(sample, state, score, bool(frame.rulers)),
        grid,
        support,
        regions,
        doubts,
        jumps_of_fit(sample, state, surface),
        rows,
        rows - int(trusted.sum()),
        noise,
        state.smoother.bandwidths()[: len(frame.low)] if frame.rulers else np.full(len(frame.low), np.inf),
        np.concatenate(counts.masks) if counts.masks else None,
    )
