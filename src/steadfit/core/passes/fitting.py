"""The default fit from end to end. Each step makes a new result, and changes none that came before.

rows -> Survey -> sample -> SampleFit -> spline on all rows -> constrained spline -> Surface -> counts -> Fit
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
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
from steadfit.core.robust.results.finish import bands_of, constrained, jumps_of_fit, noise_level, surface_of
from steadfit.core.robust.results.suspects import suspect_regions
from steadfit.core.robust.select.groups import GroupWeights
from steadfit.core.runtime.blas import serial_blas_for
from steadfit.core.spline.smoother import Smoother

MIN_ROWS_PER_DOF = 30  # a sample of one input that has fewer is drawn again, four times as large
WELL_SAMPLED = 60  # rows: a rejected region with fewer in the sample may be a feature too narrow for it to follow
# On all rows the knots get finer by the first factor, and then by the second while they limit the detail.
FIRST_KNOT_FACTOR, NEXT_KNOT_FACTOR = 1.3, 1.5
MAX_REFITS = 4  # each is a pass over all rows


class Fit(NamedTuple):
    """All that a fit reports."""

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


class _Finished(NamedTuple):
    sample_fit: SampleFit  # as the search left it
    frame: Frame
    smoother: Smoother  # the final spline
    surface: Surface
    doubts: list[Doubt]
    counted: tuple[Grid, Counts] | None = None  # if that was needed, or asked for


def _surface(sample_fit: SampleFit, smoother: Smoother, frame: Frame) -> Surface:
    return surface_of(sample_fit.sample, sample_fit.state, smoother, sample_fit.wander, frame.box(), frame.fill)


def _refitted(source: Source, sample_fit: SampleFit, frame: Frame, group_weights: GroupWeights | None) -> Smoother:
    """A new spline, fitted and tuned on all trusted rows, with knots as fine as so many rows can use."""
    sample, state, smoother = sample_fit.sample, sample_fit.state, sample_fit.state.smoother.copy()
    surface, weight = _surface(sample_fit, state.smoother, frame), precision(sample, state)
    finer = FIRST_KNOT_FACTOR * max(frame.mass.mean(), 1.0) ** (1 / 7)  # the best bandwidth shrinks as n ** (-1 / 7)
    for turn in range(MAX_REFITS):
        smoother.reknot(NEXT_KNOT_FACTOR if turn else finer)
        smoother.load(sample.X, sample.y, weight)
        smoother.tune(0)
        sums = RowAccumulator(surface, sample_fit, smoother, group_weights, frame.unit_weight).total(source)
        smoother.sums, smoother.base = sums, smoother.coef
        smoother.tune(8)
        if not smoother.wants_knots():
            break
    return smoother


def _sample_misled(sample_fit: SampleFit, refitted: Smoother) -> bool:
    """Whether the fit to all rows lies far from the sample's: 5 standard errors, but from 1 to 5 noise scales."""
    state, noise = sample_fit.state, sample_fit.state.median_scale
    moved = refitted.rows(sample_fit.sample.X).times(refitted.coef) - state.fitted
    return bool(np.count_nonzero(np.abs(moved) > np.clip(5 * np.sqrt(state.variance), noise, 5 * noise)) > 1)


def _too_rough(sample_fit: SampleFit) -> bool:
    """Whether a single input's curve has more detail than the sample can show."""
    sample, state, trusted = sample_fit.sample, sample_fit.state, sample_fit.state.trusted
    assert sample.only_input is not None
    crowded = state.smoother.effective_dof() > len(trusted) / MIN_ROWS_PER_DOF
    return crowded or is_smooth(sample.only_input[trusted], state.residual[trusted])


def _undersampled(grid: Grid, counts: Array, X: Array, size: int) -> Focus | None:
    """The regions where many rows lie off the curve, but the sample `X` has too few of them to tell why."""
    rows = counts[:, :3].sum(axis=1)
    usual = counts[:, 1].sum() / max(rows.sum(), 1)
    number, count = patches(grid, counts[:, 1] > 8 + min(0.9, 0.1 + 1.5 * usual) * rows)
    thin = np.bincount(number[grid.cells(X)], minlength=count + 1) < WELL_SAMPLED
    thin[0] = False
    if not thin.any():
        return None
    from scipy import ndimage  # late, since it is slow to import

    cells = ndimage.binary_dilation(thin[number].reshape(grid.shape), iterations=2).ravel()
    return Focus(grid, cells, min(1.0, size / rows[cells].sum()))


def _usable_rows(batch: Batch) -> list[Batch]:
    return [batch.weighted()]


def _finished(sample_fit: SampleFit, smoother: Smoother, frame: Frame) -> _Finished:
    smoother, doubts = constrained(sample_fit.sample, sample_fit.state, smoother, frame.unwrapped)
    return _Finished(sample_fit, frame, smoother, _surface(sample_fit, smoother, frame), sample_fit.doubts + doubts)


def _count(source: Source, survey: Survey, found: _Finished, masks: bool) -> tuple[Grid, Counts]:
    (sample, state, rule, _, _), rulers = found.sample_fit, found.frame.rulers
    used = list(dict.fromkeys([j for term in found.surface.terms for j in term.inputs if j in rulers]))
    grid = grid_for(rulers, informative_inputs(sample.X, ~state.trusted, rulers, used), survey.rows)
    return grid, RowCounter(found.surface, rule, grid, masks).total(source)


def _find(source: Source, hints: Hints, seed: int, counts: bool, masks: bool) -> _Finished:
    survey = source.total(Survey.of, Survey.joined)
    if survey is None:
        raise ValueError("there are no rows to fit")
    if not survey.rows:
        raise ValueError("sample_weight is zero for every row, or every input is NaN")
    with serial_blas_for(survey.rows):
        return _surveyed(source, survey, hints, seed, counts, masks)


def _surveyed(source: Source, survey: Survey, hints: Hints, seed: int, counts: bool, masks: bool) -> _Finished:
    """Draws a sample and fits it; and again with more rows, if the curve or a rejected region needs them."""
    group_weights, focus = survey.groups.limited() if survey.groups else None, None
    size = sampling.sample_size(survey) if survey.rows > sampling.WHOLE or group_weights else sampling.WHOLE
    while True:
        if whole := survey.rows <= max(sampling.WHOLE, sampling.POOL * size) and group_weights is None:
            first, *others = source.total(_usable_rows, list.__add__) or []
            batch, mass = first.joined(*others) if others else first, np.ones(survey.rows)
        else:
            batch, mass = sampling.draw(source, survey, size, seed, group_weights, focus)
        batch, frame = prepare(source, survey, batch, mass, hints)
        sample_fit = fit_sample(batch, frame, hints)
        may_grow = sample_fit.sample.only_input is not None and bool(frame.rulers) and size < sampling.LARGEST_LINE
        if not whole and may_grow and _too_rough(sample_fit):
            size *= 4
            continue
        smoother = sample_fit.state.smoother if whole else _refitted(source, sample_fit, frame, group_weights)
        if not whole and may_grow and _sample_misled(sample_fit, smoother):
            size *= 4
            continue
        found, final = _finished(sample_fit, smoother, frame), whole or focus is not None
        if final and not counts:
            return found
        grid, counted = _count(source, survey, found, masks)
        if final or (focus := _undersampled(grid, counted.cells, batch.X, size)) is None:
            return found._replace(counted=(grid, counted))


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
        """None if the labels would affect the preparation: in drawing a sample, or in the order of tied rows."""
        if len(X) > sampling.WHOLE or np.isnan(X).any() or has_ties(X[:, 0]):
            return None
        batch = Batch(X, np.arange(float(len(X))))
        ordered, frame = prepare(Batches(lambda: [batch], 1), Survey.of(batch), batch, np.ones(len(X)), hints)
        if 0 not in frame.rulers or has_ties(ordered.X[:, 0]):
            return None
        return cls(ordered.X, ordered.y.astype(np.intp), frame, hints)

    def curve(self, y: Array) -> tuple[Surface, list[Doubt]]:
        with serial_blas_for(len(y)):
            sample_fit = fit_sample(Batch(self.X, y[self.rows]), self.frame, self.hints)
            found = _finished(sample_fit, sample_fit.state.smoother, self.frame)
        return found.surface, found.doubts


def fit(source: Source, hints: Hints, seed: int, masks: bool) -> Fit:
    (sample, state, rule, _, _), frame, smoother, surface, doubts, counted = _find(source, hints, seed, True, masks)
    assert counted is not None
    grid, counts = counted
    trusted, rejected = counts.cells[:, 0], counts.cells[:, 1] + counts.cells[:, 2]
    regions, suspect = suspect_regions(grid, trusted + rejected, rejected, frame.low, frame.high)
    support, rows = (trusted > 0).astype(np.uint8), int(counts.cells.sum())
    support[suspect] = SUSPECT
    return Fit(
        surface,
        rule,
        bands_of(sample, state, smoother, bool(frame.rulers)),
        grid,
        support,
        regions,
        doubts,
        jumps_of_fit(sample, state, surface),
        rows,
        rows - int(trusted.sum()),
        noise_level(sample, state),
        smoother.bandwidths()[: len(frame.low)] if frame.rulers else np.full(len(frame.low), np.inf),
        np.concatenate(counts.masks) if counts.masks else None,
    )
