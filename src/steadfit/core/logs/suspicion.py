"""Whether an input of plain numbers may be time. These gates only save the time that the model for logs would take."""

from functools import partial

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.logs.faults.episodes import runs
from steadfit.core.logs.routines.periods import strongest_line
from steadfit.core.model.surface import Surface
from steadfit.core.passes.sources import Batch, Source
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State

# Degrees of freedom, and their share of the rows, from which a curve's detail may be wander. Two turns of a sine take
# 12 to 14: a lower limit tests those for wander too, and a higher one misses more short walks under heavy noise.
BUSY_CURVE = (15, 0.02)
CORRELATED = 3.0  # standard errors by which neighbouring residuals must agree
FEWEST_TIMES = 40  # distinct ones, to show wander
EVEN = 0.9  # the share of gaps that are whole multiples of the shortest, where rows were taken by a clock
SPARSEST_CLOCK = 4.5  # the median gap, in the shortest: rows that are sparser on their grid were merely rounded
STRETCH_ROWS = 3000  # that are read in a row from a sampled log
REJECTED_RUN = 8  # rows


def is_evenly_spaced(time: Array) -> bool:
    """Rows may be missing. The times are in order."""
    gaps = time[1:] - time[:-1]
    gaps = gaps[gaps > 0][:500]
    if len(gaps) < 2:
        return False
    steps = gaps / ranked(gaps, 0.002)
    whole = np.count_nonzero(np.abs(steps - np.rint(steps)) < 0.1)
    return bool(whole > EVEN * len(gaps) and ranked(steps) < SPARSEST_CLOCK)


def _are_correlated(score: Array) -> bool:
    return total(score[1:] * score[:-1]) * len(score) ** 0.5 > CORRELATED * total(score * score)


def _stretch(column: int, low: float, high: float, batch: Batch) -> Batch:
    time = batch.X[:, column]
    return batch.take(np.flatnonzero((low <= time) & (time <= high))[: 10 * STRETCH_ROWS])


def _is_stretch_correlated(source: Source, surface: Surface, sample: Sample, time: Array) -> bool:
    """The rows of a sample lie too far apart to show a short memory."""
    column, middle = sample.hints.time, time[len(time) // 2]
    assert column is not None
    last = middle + (time[-1] - time[0]) * STRETCH_ROWS / sample.total
    rows = source.total(partial(_stretch, column, middle, last), Batch.joined)
    assert rows is not None
    if not FEWEST_TIMES < len(rows.y) < 10 * STRETCH_ROWS:
        return False
    residual = (rows.y - surface.values(rows.X))[np.lexsort((rows.y, rows.X[:, column]))]
    return len(np.unique(rows.X[:, column])) == len(rows.y) and _are_correlated(np.sign(residual - ranked(residual)))


def _has_line(sample: Sample, state: State, time: Array, order: Array) -> bool:
    y, smoother = sample.y, state.smoother
    if sample.only_input is None:
        others = smoother.basis.of_terms([sample.hints.time not in inputs for inputs in smoother.terms])
        y = y - smoother.rows(sample.X).times(smoother.coef * others)
    sets = [state.trusted[order]]
    if np.count_nonzero(sets[0]) < 0.9 * np.count_nonzero(~state.excluded):  # a weekend may have been rejected
        sets.append(~state.excluded[order])
    return any(strongest_line(time[rows], y[order[rows]], sample.total, False, []) for rows in sets)


def may_be_time(source: Source, surface: Surface, sample: Sample, state: State) -> bool:
    """Whether a scattered fit shows signs of wander, of a cycle, or of an episode."""
    order = sample.X[:, sample.hints.time].argsort(kind="stable")
    time, trusted = sample.X[:, sample.hints.time].take(order), state.trusted.take(order)
    if np.count_nonzero(time[1:] > time[:-1]) >= max(FEWEST_TIMES, len(time) / 2):
        score = (state.residual / state.scale).take(order[trusted])
        busy = state.smoother.dof_along(sample.hints.time) > max(BUSY_CURVE[0], BUSY_CURVE[1] * len(score))
        if busy or _are_correlated(score):
            return True
        if is_evenly_spaced(time):
            start, stop = runs(~trusted)
            if (stop - start >= REJECTED_RUN).any() or len(state.smoother.true_jumps):
                return True
            if sample.total > len(time) and _is_stretch_correlated(source, surface, sample, time):
                return True
    return sample.hints.seasons is None and _has_line(sample, state, time, order)
