"""The default fit from end to end: learn from a sample, add up all trusted rows, count the rejected ones."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from steadfit.core.arrays import Array, median
from steadfit.core.hints import Hints
from steadfit.core.robust.bands import Bands, noise_quantiles
from steadfit.core.robust.groups import Says
from steadfit.core.robust.judge import Judge
from steadfit.core.robust.learning import Doubt, Lesson, learn
from steadfit.core.robust.misfit import is_smooth
from steadfit.core.robust.regions import Grid, SuspectRegion, grid_for, patches, suspect_regions, telling_inputs
from steadfit.core.robust.rounds import Rounds, Sample
from steadfit.core.stream import sampling
from steadfit.core.stream.frame import Frame, prepare, stand_in
from steadfit.core.stream.passes import Adder, Counter
from steadfit.core.stream.sampling import Focus, Survey
from steadfit.core.stream.sources import Batch, Source
from steadfit.core.surface import Surface, Term

BRIDGED, MEASURED, SUSPECT = range(3)
ROWS_PER_FREEDOM = 30  # a sample of one input that has fewer is drawn again, four times as large
SEEN = 60  # rows of the sample: a rejected patch with fewer may be a feature that the sample was too thin to follow


class Fit(NamedTuple):
    surface: Surface
    judge: Judge
    bands: Bands
    grid: Grid
    support: Array  # per cell of the grid: BRIDGED, MEASURED or SUSPECT
    regions: list[SuspectRegion]
    doubts: list[Doubt]
    rows: int
    flagged: int
    noise: float
    bandwidths: Array
    mask: Array | None  # True for each trusted row, if asked for


def _line(sample: Sample, frame: Frame) -> tuple[Term, ...]:
    """The least-squares line along the first input that varies, for up to three rows."""
    j, ruler = next(iter(frame.rulers.items()))
    place = (sample.X[:, j] - ruler.marks[0]) / ruler.span
    coef = np.polynomial.polynomial.polyfit(place, sample.y, 1, w=np.sqrt(sample.weight)) * sample.labels.unit
    return (Term((j,), (ruler.marks[[0, -1]],), np.array([[0], [1]]), coef[None]),)


def _surface(lesson: Lesson, frame: Frame, hints: Hints) -> Surface:
    smoother, labels = lesson.rounds.smoother, lesson.judge.labels
    used = np.isin(np.arange(len(frame.low)), list(frame.rulers))
    low, high = np.where(used, frame.low, -np.inf), np.where(used, frame.high, np.inf)
    period = hints.period * used if hints.period[used].any() else None
    if not frame.rulers:
        return Surface(labels.centre + labels.unit * float(lesson.rounds.fitted[0]), (), low, high, None, hints.bounds)
    sample = lesson.rounds.sample
    few = len(sample.y) <= 3 and not hints.monotone.any() and period is None
    terms = _line(sample, frame) if few else smoother.basis.terms(smoother.coef * labels.unit)
    return Surface(labels.centre, terms, low, high, period, hints.bounds, hints.linear)


def _use_all_rows(source: Source, lesson: Lesson, frame: Frame, says: Says | None, unit_weight: float) -> bool:
    """Refits on the sums of all rows, with knots as fine as so many can use. Returns whether the sample misled."""
    rounds, smoother = lesson.rounds, lesson.rounds.smoother
    surface = _surface(lesson, frame, rounds.sample.hints)
    if lesson.desert is not None:
        counts = Counter(surface, lesson.judge, lesson.desert.grid, masks=False).total(source)
        lesson = lesson._replace(desert=lesson.desert.completed(counts.cells[:, 0], counts.cells[:, 1]))
    first = 1.3 * max(rounds.sample.mass.sum() / rounds.sample.weight.sum(), 1.0) ** (1 / 7)
    for finer in (first, 1.5, 1.5, 1.5):
        smoother.reknot(finer)
        smoother.load(rounds.sample.X, rounds.sample.y, rounds.precision())
        smoother.tune(0)
        smoother.sums, smoother.base = Adder(surface, lesson, says, unit_weight).total(source), smoother.coef
        smoother.tune(8)
        if not smoother.wants_knots():
            break
    moved, noise = smoother.rows(rounds.sample.X).times(smoother.coef) - rounds.fitted, median(rounds.scale)
    return bool((np.abs(moved) > np.clip(5 * np.sqrt(rounds.variance), noise, 5 * noise)).sum() > 1)


def _too_rough(rounds: Rounds) -> bool:
    """Whether the curve has more detail than the sample can show."""
    crowded = rounds.smoother.freedom() > len(rounds.trust) / ROWS_PER_FREEDOM
    trusted = rounds.trust > 0.5
    return crowded or is_smooth(rounds.sample.X[trusted, next(iter(rounds.sample.rulers))], rounds.residual[trusted])


def _unseen(grid: Grid, counts: Array, X: Array, size: int) -> Focus | None:
    """The patches where rows lie off the curve, if the sample has too few rows there to tell why."""
    rows = counts[:, :3].sum(axis=1)
    usual = counts[:, 1].sum() / max(rows.sum(), 1)
    number, count = patches(grid, counts[:, 1] > 8 + min(0.9, 0.1 + 1.5 * usual) * rows)
    thin = np.bincount(number[grid.cells(X)], minlength=count + 1) < SEEN
    thin[0] = False
    if not thin.any():
        return None
    cells = ndimage.binary_dilation(thin[number].reshape(grid.shape), iterations=2).ravel()
    return Focus(grid, cells, min(1.0, size / rows[cells].sum()))


def _collect(batch: Batch) -> list[Batch]:
    return [batch.weighted()]


def fit(source: Source, hints: Hints, seed: int, masks: bool) -> Fit:
    survey = source.total(Survey.of, Survey.joined)
    if survey is None or not survey.rows:
        raise ValueError("there are no rows to fit" if survey is None else "sample_weight is zero for every row")
    says, size, focus = survey.groups.limited() if survey.groups else None, sampling.sample_size(survey), None
    while True:
        if whole := survey.rows <= max(sampling.WHOLE, sampling.POOL * size) and says is None:
            first, *others = source.total(_collect, list.__add__) or []
            batch, mass = first.joined(*others), np.ones(survey.rows)
        else:
            batch, mass = sampling.draw(source, survey, size, seed, says, focus)
        batch, mass, frame = prepare(source, survey, batch, mass, hints)
        unit_weight = 1.0
        if batch.weight is not None:  # in units in which the weights add up to the effective number of rows
            relative = batch.weight / survey.heaviest
            unit_weight = survey.heaviest * float((relative**2).sum() / relative.sum())
            batch = batch._replace(weight=batch.weight / unit_weight)
        lesson = learn(batch, mass, frame.rulers or stand_in(batch.X), hints, frame.reach)
        rounds = lesson.rounds
        may_grow = len(frame.rulers) == 1 and size < sampling.LARGEST_LINE
        if not whole and (
            (may_grow and _too_rough(rounds)) or (_use_all_rows(source, lesson, frame, says, unit_weight) and may_grow)
        ):
            size *= 4
            continue
        rounds.smoother.make_monotone()
        rounds.smoother.hold_ends(max(3 * rounds.noise.level, 0.02 * rounds.spread))
        surface = _surface(lesson, frame, hints)
        used = list(dict.fromkeys(j for term in surface.terms for j in term.inputs))
        grid = grid_for(frame.rulers, telling_inputs(batch.X, rounds.trust < 0.5, frame.rulers, used), survey.rows)
        counts = Counter(surface, lesson.judge, grid, masks).total(source)
        if whole or focus is not None or (focus := _unseen(grid, counts.cells, batch.X, size)) is None:
            break
    rejected = counts.cells[:, 1] + counts.cells[:, 2]
    regions, suspect = suspect_regions(grid, counts.cells[:, 0] + rejected, rejected, frame.low, frame.high)
    trust = rounds.sample.weight * rounds.trust
    score = rounds.residual / rounds.free / np.sqrt(rounds.scale**2 + rounds.variance / rounds.free)
    basis = rounds.smoother.basis if frame.rulers else None
    covariance = rounds.smoother.inverse if frame.rulers else rounds.variance[:1, None]
    return Fit(
        surface,
        lesson.judge,
        Bands(basis, covariance, noise_quantiles(score, trust), rounds.smoother.penalty if basis else None),
        grid,
        np.where(suspect, SUSPECT, counts.cells[:, 0] > 0).astype(np.uint8),
        regions,
        lesson.doubts,
        survey.rows,
        int(counts.cells[:, 1:].sum()),
        lesson.judge.labels.unit * float(np.sqrt(np.average(rounds.residual**2 / rounds.free, weights=trust * mass))),
        rounds.smoother.bandwidths() if frame.rulers else np.full(len(frame.low), np.inf),
        np.concatenate(counts.masks) if masks else None,
    )
