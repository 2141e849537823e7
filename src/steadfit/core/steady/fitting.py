"""The default fit from end to end: learn from a sample, add up all trusted rows, count the rejected ones."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from steadfit.core.arrays import Array, plain
from steadfit.core.reach import reach
from steadfit.core.steady import sampling
from steadfit.core.steady.bands import Bands, noise_quantiles
from steadfit.core.steady.groups import Says
from steadfit.core.steady.hints import Hints
from steadfit.core.steady.judge import BELOW, FAR_INPUT, Judge, within
from steadfit.core.steady.learning import Desert, Doubt, Lesson, learn
from steadfit.core.steady.regions import Grid, SuspectRegion, grid_for, patches, suspect_regions, telling_inputs
from steadfit.core.steady.rounds import Sample
from steadfit.core.steady.ruler import Ruler, ruler_of
from steadfit.core.steady.sampling import Focus, Survey
from steadfit.core.steady.smoother import Sums
from steadfit.core.steady.sources import Batch, Source
from steadfit.core.steady.splines import Basis
from steadfit.core.surface import Surface, Term

BRIDGED, MEASURED, SUSPECT = range(3)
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


class _Frame(NamedTuple):
    """The part of the inputs' space that the fit works in."""

    low: Array
    high: Array
    reach: tuple[Array, Array]
    rulers: dict[int, Ruler]  # of the inputs that vary


def _ends(box: tuple[Array, Array], batch: Batch) -> tuple[Array, Array]:
    X = batch.weighted().X
    X = X[within(X, *box)]
    return X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)


def _wider(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


def _distinct_inputs(X: Array, low: Array, high: Array) -> list[int]:
    """The inputs that vary, less those that are an earlier one in other units."""
    varied = np.flatnonzero(high / 2 - low / 2 > 1e-290).tolist()
    if len(varied) < 2 or len(X) < 3:
        return varied[:1]
    U = (X[:, varied] - low[varied]) / (high - low)[varied]
    U = U - U.mean(axis=0)
    U /= np.sqrt((U * U).sum(axis=0)) + 1e-300
    copies = np.triu(np.abs(U.T @ U) > 1 - 1e-12, 1).any(axis=0)
    return [j for j, copy in zip(varied, copies, strict=True) if not copy]


def _without_copies(batch: Batch, mass: Array) -> tuple[Batch, Array]:
    """Turns copies of a row into weight. Rows that agree by chance stay: then others with their inputs disagree."""
    if any(len(np.unique(column)) == len(mass) for column in (batch.y, batch.X[:, 0])):
        return batch, mass
    order = np.lexsort([*([] if batch.groups is None else [batch.groups]), batch.y, *batch.X.T])
    X, y, weight, _ = ordered = batch.take(order)
    new_place = np.concatenate([[True], (X[1:] != X[:-1]).any(axis=1)])
    starts = np.flatnonzero(new_place | np.concatenate([[True], y[1:] != y[:-1]]))
    if len(starts) == len(y) or len(starts) - new_place.sum() > 0.05 * (len(y) - len(starts)) or len(starts) < 4:
        return batch, mass
    weight = np.add.reduceat(np.ones(len(y)) if weight is None else weight, starts)
    return ordered.take(starts)._replace(weight=weight), mass[order[starts]]


def _prepare(source: Source, survey: Survey, batch: Batch, mass: Array, hints: Hints) -> tuple[Batch, Array, _Frame]:
    """Drops the sample's far rows, wraps its periodic inputs and puts it in an order that depends on nothing else."""
    box = reach(batch.X)
    low, high = survey.low.copy(), survey.high.copy()
    if not ((low >= box[0]) & (high <= box[1])).all():
        near = within(batch.X, *box)
        if not near.any():
            box, near = (np.full(len(low), -np.inf), np.full(len(low), np.inf)), ~near
        batch, mass = batch.take(near), mass[near]
        low, high = source.total(partial(_ends, box), _wider) or (low, high)
    if (high / 2 - low / 2 > 1e307).any():
        raise ValueError("an input's values span more than a float can hold")
    if hints.period.any():
        high = np.where(hints.period > 0, low + hints.period, high)
        box = (np.where(hints.period > 0, -np.inf, box[0]), np.where(hints.period > 0, np.inf, box[1]))
        batch = batch._replace(X=Surface(0.0, (), low, high, hints.period).wrap(batch.X))
    inputs = _distinct_inputs(batch.X, low, high)
    order = np.argsort(first := batch.X[:, inputs[0] if inputs else 0])
    if ((ordered := first[order])[1:] == ordered[:-1]).any():
        keys = [a for a in (mass, batch.groups, batch.weight, batch.y) if a is not None]
        order = np.lexsort([*keys, *(batch.X[:, j] for j in inputs[::-1])])
    batch = batch.take(order)
    rulers = {j: ruler_of(batch.X[:, j], low[j], high[j], bool(hints.period[j])) for j in inputs}
    return batch, mass[order], _Frame(low, high, box, rulers)


def _stand_in(X: Array) -> dict[int, Ruler]:
    """A ruler for the first input where none varies: the fit is then the level at that one place."""
    margin = max(abs(X[0, 0]) / 1e6, 1.0)
    return {0: ruler_of(X[:, 0], X[0, 0] - margin, X[0, 0] + margin)}


def _line(sample: Sample, frame: _Frame) -> tuple[Term, ...]:
    """The least-squares line along the first input that varies, for up to three rows."""
    j, ruler = next(iter(frame.rulers.items()))
    place = (sample.X[:, j] - ruler.marks[0]) / ruler.span
    coef = np.polynomial.polynomial.polyfit(place, sample.y, 1, w=np.sqrt(sample.weight)) * sample.labels.unit
    return (Term((j,), (ruler.marks[[0, -1]],), np.array([[0], [1]]), coef[None]),)


def _surface(lesson: Lesson, frame: _Frame, hints: Hints) -> Surface:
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


class _Adder(NamedTuple):
    """Judges a batch and adds up its trusted rows."""

    surface: Surface
    judge: Judge
    says: Says | None
    desert: Desert | None
    basis: Basis
    base: Array
    factor: float  # from a row's weight and noise to its inverse variance
    quietest: float

    def __call__(self, batch: Batch) -> Sums:
        _, scale, weight, _ = self.judge.verdicts(self.surface, batch.X, batch.y, batch.groups)
        weight *= self.factor / np.maximum(scale, self.quietest) ** 2
        if batch.weight is not None:
            weight *= batch.weight
        if self.says is not None and batch.groups is not None:
            weight *= self.says.of(batch.groups)
        X, y = self.surface.wrap(batch.X), self.judge.labels.scaled(batch.y)
        if self.desert is not None:
            weight[self.desert.cells[self.desert.grid.cells(X)]] = 0.0
        size, sums = max(1024, 2**17 // self.basis.entries), Sums.zero(self.basis)
        for start in range(0, len(y), size):  # the design matrix of a few rows stays in the processor's cache
            part = slice(start, start + size)
            rows = self.basis.rows(X[part])
            rows.add_products(weight[part], y[part] - rows.times(self.base), *sums)
        return sums


def _use_all_rows(source: Source, lesson: Lesson, frame: _Frame, says: Says | None, unit_weight: float) -> Lesson:
    """Refits on the sums of all rows, with knots as fine as so many rows can use."""
    rounds, smoother = lesson.rounds, lesson.rounds.smoother
    finer = 1.3 * max(rounds.sample.mass.sum() / rounds.sample.weight.sum(), 1.0) ** (1 / 7)
    for turn in range(4):
        surface = _surface(lesson, frame, rounds.sample.hints) if not turn else surface
        smoother.reknot(finer if not turn else 1.5)
        rounds.refit(0)
        factor = 1 / (unit_weight * rounds.dispersion)
        adder = _Adder(surface, lesson.judge, says, lesson.desert, smoother.basis, smoother.coef, factor, rounds.quietest())
        sums = source.total(adder, Sums.joined)
        assert sums is not None
        smoother.sums, smoother.base = sums, smoother.coef
        smoother.tune(8)
        if not smoother.wants_knots():
            break
    return lesson


class _Counts(NamedTuple):
    cells: Array  # (cells, 4): trusted rows, rows that lie off the curve, other rejected rows, far rows
    masks: list[Array]

    def joined(self, other: "_Counts") -> "_Counts":
        return _Counts(self.cells + other.cells, self.masks + other.masks)


def _count(surface: Surface, judge: Judge, grid: Grid, masks: bool, batch: Batch) -> _Counts:
    reason = judge.verdicts(surface, batch.X, batch.y, batch.groups).reason
    kinds = KINDS[reason]
    counted = slice(None) if batch.weight is None else batch.weight > 0
    return _Counts(grid.count(surface.wrap(batch.X[counted]), kinds[counted]), [reason == 0] if masks else [])


KINDS = np.array([0, 1, 1, 2, 2, 1, 3, 2])  # the column of `_Counts.cells` for each reason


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
    whole = survey.rows <= sampling.POOL * size and says is None
    while True:
        if whole:
            first, *others = source.total(_collect, list.__add__) or []
            batch, mass = first.joined(*others), np.ones(survey.rows)
        else:
            batch, mass = sampling.draw(source, survey, seed, says, focus)
        batch, mass, frame = _prepare(source, survey, *_without_copies(batch, mass), hints)
        unit_weight = 1.0
        if batch.weight is not None:  # in units in which the weights add up to the effective number of rows
            relative = batch.weight / survey.heaviest
            unit_weight = survey.heaviest * float((relative**2).sum() / relative.sum())
            batch = batch._replace(weight=batch.weight / unit_weight)
        lesson = learn(batch, mass, frame.rulers or _stand_in(batch.X), hints, frame.reach)
        rounds = lesson.rounds
        if not whole:
            lesson = _use_all_rows(source, lesson, frame, says, unit_weight)
        rounds.smoother.make_monotone()
        surface = _surface(lesson, frame, hints)
        used = list(dict.fromkeys(j for term in surface.terms for j in term.inputs))
        grid = grid_for(frame.rulers, telling_inputs(batch.X, rounds.trust < 0.5, frame.rulers, used), survey.rows)
        counts = source.total(partial(_count, surface, lesson.judge, grid, masks), _Counts.joined)
        assert counts is not None
        if whole or focus is not None or (focus := _unseen(grid, counts.cells, batch.X, size)) is None:
            break
    rows, rejected = counts.cells[:, :3].sum(axis=1), counts.cells[:, 1:3].sum(axis=1)
    regions, suspect = suspect_regions(grid, rows, rejected, frame.low, frame.high)
    trust = rounds.sample.weight * rounds.trust
    score = rounds.residual / rounds.free / np.sqrt(rounds.scale**2 + rounds.variance / rounds.free)
    covariance = (rounds.smoother.basis, rounds.smoother.inverse) if frame.rulers else (None, rounds.variance[:1, None])
    return Fit(
        surface,
        lesson.judge,
        Bands(*covariance, noise_quantiles(score, trust)),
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
