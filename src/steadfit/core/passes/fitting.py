"""The fit of scattered rows from end to end. Each step makes a new result, and changes none that came before.

rows -> Survey -> sample -> SampleFit -> spline on all rows -> constrained spline -> Surface -> counts -> Fit
"""

from collections.abc import Callable
from dataclasses import replace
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
from steadfit.core.passes.angles import GUIDE_ROWS, Unwound, guide_of
from steadfit.core.passes.frame import Frame, has_ties, prepare
from steadfit.core.passes.sample_fit import SampleFit, fit_sample
from steadfit.core.passes.sampling import Focus, Survey
from steadfit.core.passes.sources import Batch, Batches, Source
from steadfit.core.passes.widening import completed
from steadfit.core.robust.refine.curve_step import known_part, working_rows
from steadfit.core.robust.refine.misfit import is_smooth
from steadfit.core.robust.results.finish import bands_of, constrained, jumps_of_fit, noise_level, surface_of
from steadfit.core.robust.results.quantiles import tails_of
from steadfit.core.robust.results.suspects import suspect_regions
from steadfit.core.robust.select.groups import GroupWeights
from steadfit.core.small.smoother import AveragedSmoother
from steadfit.core.spline.smoother import Smoother
from steadfit.core.watch.tails import Tails

MIN_ROWS_PER_DOF = 30  # a sample of one input that has fewer is drawn again, four times as large
WELL_SAMPLED = 60  # rows: a rejected region with fewer in the sample may be a feature too narrow for it to follow
EXAMPLE_ROWS = 24  # at which the effects of the inputs are measured: more are surer, and slow a small fit
# On all rows the knots get finer by the first factor, and then by the second while they limit the detail.
FIRST_KNOT_FACTOR, NEXT_KNOT_FACTOR = 1.3, 1.5
MAX_REFITS = 4  # each is a pass over all rows
ROWS_PER_LEVEL = 10  # in the sample, of the largest category: with fewer, the levels' effects hide the noise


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
    tails: Tails | None
    examples: Array | None  # the inputs of a few rows, spread evenly over the sample; None if only time varies


class Details(NamedTuple):
    """What `smooth` does not need of a fit."""

    bands: Bands
    jumps: list[Jump]
    noise: float
    bandwidths: Array
    tails: Tails | None = None
    examples: Array | None = None


class Found(NamedTuple):
    """A fit of either model, before its rows are counted."""

    surface: Surface
    rule: Rule
    frame: Frame
    doubts: list[Doubt]
    grid_inputs: Callable[[], list[int]]  # along which to count
    details: Callable[[], Details]
    shifts: tuple[Jump, ...] = ()  # of a log's level
    counts: tuple[Grid, Counts] | None = None  # if they were needed on the way


class ScatteredFit(NamedTuple):
    sample_fit: SampleFit  # as the search left it
    frame: Frame
    smoother: Smoother  # the final spline
    surface: Surface
    doubts: list[Doubt]
    rows: "Rows"
    counts: tuple[Grid, Counts] | None = None

    def _grid_inputs(self) -> list[int]:
        (sample, state, _, _), rulers = self.sample_fit, self.frame.rulers
        used = list(dict.fromkeys([j for term in self.surface.terms for j in term.inputs if j in rulers]))
        return informative_inputs(sample.X, ~state.trusted, rulers, used)

    def _details(self) -> Details:
        (sample, state, _, _), inputs, varies = self.sample_fit, len(self.frame.low), bool(self.frame.rulers)
        bands, rows = bands_of(sample, state, self.smoother, varies), (self.rows.source, self.rows.survey.groups)
        return Details(
            completed(bands, rows, self.sample_fit, self.smoother, self.surface, self.frame),
            jumps_of_fit(sample, state, self.surface),
            noise_level(sample, state),
            self.smoother.bandwidths()[:inputs] if varies else np.full(inputs, np.inf),
            tails_of(sample, state),
            sample.inputs[:: 1 + len(sample.y) // EXAMPLE_ROWS],
        )

    def found(self) -> Found:
        rule = _rule(self.sample_fit, self.smoother)
        return Found(self.surface, rule, self.frame, self.doubts, self._grid_inputs, self._details, (), self.counts)


def _rule(sample_fit: SampleFit, smoother: Smoother) -> Rule:
    return sample_fit.rule if smoother.rare is None else replace(sample_fit.rule, level_errors=smoother.rare.errors())


def _surface(sample_fit: SampleFit, smoother: Smoother, frame: Frame) -> Surface:
    return surface_of(sample_fit.sample, sample_fit.state, smoother, frame.box(), frame.fill)


def _refitted(source: Source, sample_fit: SampleFit, frame: Frame, group_weights: GroupWeights | None) -> Smoother:
    """A new spline, fitted and tuned on all trusted rows, with knots as fine as so many rows can use.

    The sample says little of a rare level. So each pass judges its rows by the effect that the one before has found.
    """
    sample, state, smoother = sample_fit.sample, sample_fit.state, sample_fit.state.smoother.copy()
    working = working_rows(sample, state)
    finer = FIRST_KNOT_FACTOR * max(frame.mass.mean(), 1.0) ** (1 / 7)  # the best bandwidth shrinks as n ** (-1 / 7)
    for turn in range(MAX_REFITS):
        if not turn or smoother.rare is not None:
            judges = _surface(sample_fit, smoother, frame), sample_fit._replace(rule=_rule(sample_fit, smoother))
        smoother.reknot(NEXT_KNOT_FACTOR if turn else finer)
        smoother.load(sample.X, *working)
        smoother.tune(0)
        sums = RowAccumulator(*judges, smoother, group_weights, frame.unit_weight).total(source)
        (smoother.sums, smoother.rare_sums), smoother.base = sums, smoother.coef
        smoother.tune(8)
        if not smoother.wants_knots() and smoother.rare is None:
            break
    return smoother


def _sample_misled(sample_fit: SampleFit, refitted: Smoother) -> bool:
    """Whether the fit to all rows lies far from the sample's: 5 standard errors, but from 1 to 5 noise scales."""
    sample, state, noise = sample_fit.sample, sample_fit.state, sample_fit.state.median_scale
    moved = state.response.mean(refitted.values(sample.X) + known_part(sample, state)) - state.fitted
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


def _finished(rows: "Rows", sample_fit: SampleFit, smoother: Smoother, frame: Frame) -> ScatteredFit:
    smoother, doubts = constrained(sample_fit.sample, sample_fit.state, smoother, frame.unwrapped)
    surface = _surface(sample_fit, smoother, frame)
    return ScatteredFit(sample_fit, frame, smoother, surface, sample_fit.doubts + doubts, rows)


class Rows(NamedTuple):
    """All the rows, and what a first pass has shown of them."""

    source: Source
    survey: Survey
    seed: int
    masks: bool  # whether a count should also say which rows are trusted

    @classmethod
    def of(cls, source: Source, seed: int, masks: bool) -> "Rows":
        survey = source.total(Survey.of, Survey.joined)
        if survey is None:
            raise ValueError("there are no rows to fit")
        if not survey.rows:
            raise ValueError("sample_weight is zero for every row, or every input is NaN")
        return cls(source, survey, seed, masks)

    def _drawn(self, hints: Hints, size: int, weights: GroupWeights | None, focus: Focus | None) -> tuple[Batch, Frame]:
        """All rows if `size` is 0."""
        if size:
            batch, mass = sampling.draw(self.source, self.survey, size, self.seed, weights, focus)
        else:
            first, *others = self.source.total(_usable_rows, list.__add__) or []
            batch, mass = first.joined(*others), np.ones(self.survey.rows)
        return prepare(self.source, self.survey, batch, mass, hints)

    def unwound(self, hints: Hints) -> Unwound:
        """For labels that are angles."""
        batch, frame = self._drawn(hints, GUIDE_ROWS * (self.survey.rows > GUIDE_ROWS), None, None)
        return Unwound(self.source, guide_of(batch, frame, hints))

    def frame(self, hints: Hints) -> Frame:
        return self._drawn(hints, sampling.sample_size(self.survey) * (self.survey.rows > sampling.WHOLE), None, None)[
            1
        ]

    def counts_by(self, found: Found) -> tuple[Grid, Counts]:
        grid = grid_for(found.frame.rulers, found.grid_inputs(), self.survey.rows)
        return grid, RowCounter(found.surface, found.rule, grid, self.masks).total(self.source)

    def scattered(self, hints: Hints) -> ScatteredFit:
        """Draws a sample and fits it; and again with more rows, if the curve or a rejected region needs them."""
        survey = self.survey
        group_weights, focus = survey.groups.limited() if survey.groups else None, None
        size = sampling.sample_size(survey) if survey.rows > sampling.WHOLE or group_weights else sampling.WHOLE
        size = max(size, ROWS_PER_LEVEL * int(hints.levels.max(initial=0)))
        while True:
            whole = survey.rows <= max(sampling.WHOLE, sampling.POOL * size) and group_weights is None
            batch, frame = self._drawn(hints, 0 if whole else size, group_weights, focus)
            sample_fit = fit_sample(batch, frame, hints)
            if whole or isinstance(sample_fit.state.smoother, AveragedSmoother):
                return _finished(self, sample_fit, sample_fit.state.smoother, frame)
            may_grow = sample_fit.sample.only_input is not None and bool(frame.rulers) and size < sampling.LARGEST_LINE
            if may_grow and _too_rough(sample_fit):
                size *= 4
                continue
            smoother = _refitted(self.source, sample_fit, frame, group_weights)
            if may_grow and _sample_misled(sample_fit, smoother):
                size *= 4
                continue
            fit = _finished(self, sample_fit, smoother, frame)
            if focus is not None:
                return fit
            grid, counts = self.counts_by(fit.found())
            if (focus := _undersampled(grid, counts.cells, batch.X, size)) is None:
                return fit._replace(counts=(grid, counts))


class SharedInputs(NamedTuple):
    """Inputs that are prepared once, for the labels of many series."""

    X: Array
    rows: Array  # of the given ones, in the sample's order
    frame: Frame
    hints: Hints

    @classmethod
    def of(cls, X: Array, hints: Hints) -> "SharedInputs | None":
        """None if the labels would affect the preparation: in drawing a sample, or in the order of tied rows."""
        if hints.wrap or hints.link in ("log", "logit"):  # the labels must first be unwound, or checked
            return None
        if len(X) > sampling.WHOLE or hints.dated or np.isnan(X).any() or has_ties(X[:, 0]):
            return None
        batch = Batch(X, np.arange(float(len(X))))
        ordered, frame = prepare(Batches(lambda: [batch], 1), Survey.of(batch), batch, np.ones(len(X)), hints)
        if 0 not in frame.rulers or has_ties(ordered.X[:, 0]):
            return None
        return cls(ordered.X, ordered.y.astype(np.intp), frame, hints)

    def scattered(self, y: Array) -> tuple[Rows, ScatteredFit]:
        batch = Batch(self.X, y[self.rows])
        sample_fit, rows = fit_sample(batch, self.frame, self.hints), Rows.of(Batches(lambda: [batch], 1), 0, False)
        return rows, _finished(rows, sample_fit, sample_fit.state.smoother, self.frame)


def counted(rows: Rows, found: Found) -> Fit:
    grid, counts = found.counts or rows.counts_by(found)
    bands, jumps, noise, bandwidths, tails, examples = found.details()
    trusted, rejected = counts.cells[:, 0], counts.cells[:, 1] + counts.cells[:, 2]
    regions, suspect = suspect_regions(grid, trusted + rejected, rejected, found.frame.low, found.frame.high)
    support, all_rows = (trusted > 0).astype(np.uint8), int(counts.cells.sum())
    support[suspect] = SUSPECT
    return Fit(
        found.surface,
        found.rule,
        bands,
        grid,
        support,
        regions,
        found.doubts,
        sorted([*jumps, *found.shifts], key=lambda jump: jump.at),
        all_rows,
        all_rows - int(trusted.sum()),
        noise,
        bandwidths,
        np.concatenate(counts.masks) if counts.masks else None,
        tails,
        examples,
    )
