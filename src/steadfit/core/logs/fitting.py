"""Fits the model for logs, and decides what it adds to a scattered fit: all, its terms, its episodes, or nothing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.hints import Hints
from steadfit.core.logs.analysis import FEWEST_READINGS, Analysis, analyse
from steadfit.core.logs.decomposition import PRICE_OF_CLIFF, PRICE_OF_FREEDOM, Decomposition, Explanation, decompose
from steadfit.core.logs.faults.episodes import Episode, covered, runs
from steadfit.core.logs.linked import Transformation
from steadfit.core.logs.readings import Readings, is_thinned, rows_in_time
from steadfit.core.logs.regression import input_columns
from steadfit.core.logs.results import wandering_fit
from steadfit.core.logs.routines.periods import strongest_line
from steadfit.core.logs.suspicion import is_evenly_spaced
from steadfit.core.logs.terms import episodes_of, offset_of, spikes_of
from steadfit.core.model.findings import Doubt, Jump
from steadfit.core.model.link import IDENTITY
from steadfit.core.model.offset import Offset
from steadfit.core.model.rule import Verdicts
from steadfit.core.model.surface import Surface
from steadfit.core.passes.fitting import Found, Rows, ScatteredFit
from steadfit.core.passes.frame import Frame
from steadfit.core.passes.sources import Batch
from steadfit.core.robust.select.doubts import JUMP, PEAK, PLANTABLE, wrapping

RESCUED_ROWS = 0.03  # to explain this share of rows that a scattered fit rejects is merit enough
WHOLE_STRETCH = 20  # rejected rows in a run: fewer may be junk that came together by chance
LONE_PEAK = 2.0  # in ranges of the rest of the level: a single smooth excursion so tall may be a storm or a fault
STAIRS = 3  # jumps
LONE_TIMES = 0.9  # distinct times per row: a clock gives each row its own, and a rounded measurement does not
FEWEST_MOMENTS = 4  # distinct times
SHORT_SIDE = 0.1  # of the rows: a shift with fewer on one side may be a fault that outlasts the log


def _transformation(batch: Batch, hints: Hints, scattered: ScatteredFit | None) -> Transformation:
    if scattered is None:
        return Transformation.of(batch.y, hints, IDENTITY, batch.y)
    sample, state, _, _ = scattered.sample_fit
    return Transformation.of(batch.y, hints, state.response.link, sample.given_y[state.trusted])


def _readings(
    batch: Batch, thinned: bool, hints: Hints, scattered: ScatteredFit | None, to: Transformation
) -> Readings:
    assert hints.time is not None
    readings = Readings(batch.X[:, hints.time].copy(), to.forward(batch.y), batch.weight, thinned)
    if scattered is None or not (others := [j for j in scattered.frame.rulers if j != hints.time]):
        return readings
    surface = scattered.surface
    placed = surface.place(batch.X)
    guess = sum((term.values(placed) for term in surface.terms if hints.time not in term.inputs), np.zeros(len(placed)))
    if not surface.link.is_identity:  # the terms are in its predictor, and the readings may not be
        guess = to.forward(surface.link.mean(guess + np.mean(surface.predictor(placed) - guess)))
    guess -= guess.mean()
    return replace(readings, guess=guess, columns=input_columns(batch.X[:, others], guess, hints.levels[others]))


def _is_often_tied(readings: Readings) -> bool:
    return readings.times < LONE_TIMES * len(readings.y)


def _beats(found: Analysis, parts: Decomposition, scattered: ScatteredFit, verdicts: Verdicts, share: float) -> bool:
    """Whether routines or wander explain the rows better than a scattered fit's curve does.

    The readings are that `share` of the rows that the curve was fitted to.
    """
    readings, ours, theirs, smoother = found.readings, found.judged.trusted, verdicts.reason == 0, scattered.smoother
    if _is_often_tied(readings) and not is_evenly_spaced(readings.time):
        return False  # a rounded measurement: rows crowd at some values, where a level would take the noise to be small
    if ours.mean() - theirs.mean() > RESCUED_ROWS or (
        found.routines and is_evenly_spaced(readings.time) and not smoother.true_jumps.size
    ):
        return True
    error = readings.y - readings.labels.scaled(verdicts.expected)
    price = PRICE_OF_FREEDOM * smoother.dof_along(found.hints.time) * share + PRICE_OF_CLIFF * len(smoother.true_jumps)
    both = ours & theirs & ~np.isin(readings.raw, readings.repeated)  # a point mass has no density to compare
    rival = Explanation(error, found.judged.level.volatility, price)
    return int(both.sum()) >= FEWEST_READINGS and parts.explanation.evidence(both) > rival.evidence(both)


def _explained(readings: Readings, frame: Frame, hints: Hints) -> tuple[Analysis, Decomposition] | None:
    assert hints.time is not None
    found = analyse(readings, hints)
    return None if found is None else (found, decompose(found, frame.rulers[hints.time], hints.along_time()))


def _along_numbers(
    readings: Readings, rejected: Array, frame: Frame, hints: Hints
) -> tuple[Analysis, Decomposition] | None:
    """Numbers need not be time. So the rows that a scattered fit has `rejected` stay out, until the rest shows wander.

    There are two exceptions, where rows were taken at even steps. Rejections that recur may be a routine, and a stretch
    that was rejected as a whole is for the episodes to judge.
    """
    if by_clock := is_evenly_spaced(readings.time) and not _is_often_tied(readings):
        start, stop = runs(rejected)
        rejected = rejected & ~covered(
            (Episode(a, b, "", 0) for a, b in zip(start, stop, strict=True) if b - a >= WHOLE_STRETCH), len(rejected)
        )
        if rejected.any() and strongest_line(readings.time, rejected * 1.0, len(rejected), False, []):
            rejected = np.zeros_like(rejected)
    first = _explained(replace(readings, rejected=rejected), frame, hints)
    again = first is not None and first[1].wander is not None and by_clock and rejected.any()
    return _explained(readings, frame, hints) if again else first


def _without_scattered_faults(found: Analysis, scattered: ScatteredFit) -> Analysis:
    """Along numbers that do not wander, a scattered fit judges spikes, and the floors and ceilings of its curve."""
    floors, labels = scattered.sample_fit.rule.honest_repeats, found.readings.raw
    kept = [e for e in found.episodes if e.reason != "spike" and not np.isin(labels[e.rows], floors).all()]
    return replace(found, episodes=kept)


def _doubts(found: Analysis, parts: Decomposition, batch: Batch) -> list[Doubt]:
    doubts, rows = [], len(batch.y)
    for shift in parts.shifts:
        if min(shift.row, rows - shift.row) < SHORT_SIDE * rows:
            side = batch.X[: shift.row] if shift.row < rows / 2 else batch.X[shift.row :]
            doubts.append(Doubt(*JUMP, np.fmin.reduce(side), np.fmax.reduce(side)))
    if parts.wander is not None:
        level = parts.wander.smoothed(parts.rest).mean + found.rest - parts.rest
        low, high = ranked(level, PLANTABLE / 2), ranked(level, 1 - PLANTABLE / 2)
        far = np.abs(level - (low + high) / 2) / (high - low + 4 * ranked(found.judged.standard_error))
        start, stop = runs(far > 1)
        if len(start) == 1 and far.max() > LONE_PEAK and not parts.shifts:
            peak = batch.X[start[0] : stop[0]]
            doubts.append(Doubt(*PEAK, np.fmin.reduce(peak), np.fmax.reduce(peak)))
    return doubts


def _jump(surface: Surface, offset: Offset, time: float, size: float) -> Jump:
    """`size` is in the predictor. Under a link, the jump is that of a row with typical inputs."""
    if not (link := surface.link).is_identity:
        before = surface.predictor(
            surface.place(np.where(np.arange(len(surface.low)) == offset.column, time, np.nan)[None])
        )
        size = float((link.mean(before + size) - link.mean(before))[0])
    return Jump(time, size)


class _Timed(NamedTuple):
    """What the model for logs has made of the rows."""

    found: Analysis
    parts: Decomposition
    has_terms: bool  # routines, wander or shifts, for the fit to take over
    has_episodes: bool  # whether the rows are in time, so that faults can last


def _of_dates(readings: Readings, frame: Frame, hints: Hints) -> _Timed | None:
    if (explained := _explained(readings, frame, hints)) is None:
        return None
    found, parts = explained
    return _Timed(found, parts, bool(found.routines or parts.wander is not None or parts.shifts), True)


def _of_numbers(
    readings: Readings, scattered: ScatteredFit, verdicts: Verdicts, hints: Hints, share: float
) -> _Timed | None:
    """The readings are that `share` of all rows. `verdicts` are the scattered fit's on them."""
    if (explained := _along_numbers(readings, verdicts.reason > 0, scattered.frame, hints)) is None:
        return None
    found, parts = explained
    has_terms = bool(found.routines) or parts.wander is not None
    if has_terms and not (hints.seasons or _beats(found, parts, scattered, verdicts, share)):
        # A routine that its turns have proved is still kept, unless jumps explain it: stairs are no routine.
        has_terms = bool(found.routines) and len(scattered.smoother.true_jumps) < STAIRS
        parts = replace(parts, wander=None, spread=0.0)
    if parts.wander is not None:
        return _Timed(found, parts, True, True)
    found, parts = _without_scattered_faults(found, scattered), replace(parts, shifts=[])
    return _Timed(found, parts, has_terms, is_evenly_spaced(readings.time))


def log_fit(rows: Rows, hints: Hints, scattered: ScatteredFit | None) -> Found | None:
    """None if the rows show nothing of time. `scattered` is the fit that ignores their order, if it has been made."""
    frame = rows.frame(hints) if scattered is None else scattered.frame
    if hints.time is None or hints.time not in frame.rulers:
        return None
    batch = rows_in_time(rows.source, rows.survey.rows, frame, hints.time)
    to = _transformation(batch, hints, scattered)
    readings = _readings(batch, is_thinned(rows.survey.rows), hints, scattered, to)
    if len(batch.y) < FEWEST_READINGS or readings.times < FEWEST_MOMENTS:
        return None
    if scattered is None or hints.dated:
        timed = _of_dates(readings, frame, hints)
    else:
        verdicts = scattered.sample_fit.rule.verdicts(scattered.surface, batch.X, batch.y, batch.groups, batch.weight)
        verdicts = verdicts._replace(expected=to.forward(verdicts.expected))
        timed = _of_numbers(readings, scattered, verdicts, hints, len(batch.y) / rows.survey.rows)
    if timed is None:
        return None
    found, parts, has_terms, has_episodes = timed
    alone = len(frame.rulers) == 1 and batch.weight is None and batch.groups is None and not len(frame.derived)
    by_itself = alone and parts.wander is not None and to.link.is_identity
    faults = found.episodes + (spikes_of(found) if by_itself else [])
    episodes = to.episodes(episodes_of(faults, readings, hints.time)) if has_episodes else None
    if not has_terms:
        if episodes is None or not (episodes.reasons or scattered is None):
            return None
        return rows.scattered(replace(hints, offset=Offset.of_episodes(episodes))).found()
    offset, trusted = offset_of(found, parts, hints.time, episodes), found.judged.trusted
    if not to.link.is_identity:
        offset = to.calibrated(offset, readings.time[trusted], batch.y[trusted])
    if by_itself:
        fit = wandering_fit(found, parts, offset, frame)._replace(doubts=wrapping(batch.X, batch.y, hints))
    else:
        fit = rows.scattered(replace(hints, offset=offset)).found()
        fit = fit._replace(doubts=[d for d in fit.doubts if parts.wander is None or d.hint != PEAK[1]])
    jumps = tuple(_jump(fit.surface, offset, shift.time, readings.labels.unit * shift.size) for shift in parts.shifts)
    return fit._replace(doubts=fit.doubts + _doubts(found, parts, batch), shifts=jumps)
