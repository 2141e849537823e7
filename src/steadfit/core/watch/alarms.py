"""From the evidence of all new rows to a rule for each: a cut for p-values, and the episodes along time.

The fit's own rule flags a row only if a kind of bad row that it has met explains the row better. So it passes nearly
anything after clean training. These alarms need no such precedent.
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.logs.faults.episodes import Episode, covered, runs
from steadfit.core.logs.faults.straight import is_intermittent, straight_episodes
from steadfit.core.model.episodes import Episodes
from steadfit.core.model.mixture import ABOVE, BELOW, SECOND_CURVE, STUCK, TRUSTED
from steadfit.core.watch.evidence import P_VALUE_EDGES, Evidence, Trace
from steadfit.core.watch.lasting import SHORTEST_SHIFT, shifts
from steadfit.core.watch.tails import Tails

FALSE_DISCOVERIES = 0.02  # the share of the rows flagged by their p-values that may be good ones
CLEAN_ROWS = 7  # are imagined beside any batch, so that a row by itself needs a p-value of 0.02 / 8 = 0.25%
FEWEST_TRAINING_ROWS = 200  # that are assumed in deciding which p-value is too small for any batch
PLAINLY_OFF = 3.0  # in standard errors: by default no nearer row is flagged by its p-value
SURELY_STRAIGHT = 0.4  # the gain that a straight stretch needs: a short file shows little of a log's habits
SHIFT_WIDTH = 7.0  # in standard errors: a row so far from a shift, and within one of the fit, is no part of it
ROUNDED_NOISE = 1.0  # in steps of rounding: under less noise a reading may honestly stand still
SHORTEST_NIGHT = 6  # rows: shorter rests at a floor come by chance, as the zeros of small counts do


class Baseline(NamedTuple):
    """What a fit knows of honest rows."""

    tails: Tails
    rows: int  # that it was fitted to
    side: int  # the hint `outliers`
    resolution: float  # the step to which labels are rounded, or 0
    resting: Array  # labels at which honest rows rest, such as a solar plant's 0 by night


class Scores(NamedTuple):
    """One value for each row."""

    label: Array
    expected: Array
    scale: Array
    score: Array  # in standard errors, which also allow for the error of the fit; NaN if the row is not judged
    p_value: Array
    reason: Array  # by the fit's own rule

    @property
    def by_distance(self) -> Array:
        """Marks the judged rows whose verdict rests only on how far off they are."""
        return np.asarray(~np.isnan(self.score) & (self.reason <= SECOND_CURVE) & (self.reason != STUCK))

    def evidence(self, baseline: Baseline, time: Array | None) -> Evidence:
        judged = ~np.isnan(self.score)
        passed, trace = judged & (self.reason == TRUSTED), None
        if time is not None:
            score = np.where(self.by_distance, self.score, np.nan)
            trace = Trace(time, self.label, score, ~passed, self.p_value, self.scale).take(judged & ~np.isnan(time))
        return Evidence.of(self.p_value[passed], trace)


def p_value_cut(counts: Array, training_rows: int) -> float:
    """Benjamini and Hochberg's, which flags next to nothing in a clean batch and nearly all of a bad one.

    However long the batch, it is no lower than a batch as long as the training rows would make it for one row.
    """
    allowed = FALSE_DISCOVERIES * counts[:-1].cumsum() / (counts.sum() + CLEAN_ROWS)
    least = FALSE_DISCOVERIES / max(training_rows, FEWEST_TRAINING_ROWS)
    return float(P_VALUE_EDGES[allowed >= P_VALUE_EDGES].max(initial=least))


def _boxed(episodes: list[Episode], trace: Trace) -> Episodes:
    """Each box spans its rows' labels. That of a shift spans scores, and spares the rows that plainly lack it."""
    boxes = np.full((len(episodes), 4), [0, 0, -np.inf, np.inf])
    for box, episode in zip(boxes, episodes, strict=True):
        box[:2] = trace.time[episode.start], trace.time[episode.stop - 1]
        if episode.reason != "shifted":
            box[2:] = trace.label[episode.rows].min(), trace.label[episode.rows].max()
        elif (size := float(np.nanmedian(trace.score[episode.rows]))) > 0:
            box[2] = min(size - SHIFT_WIDTH, 1.0)
        else:
            box[3] = max(size + SHIFT_WIDTH, -1.0)
    return Episodes(0, boxes, tuple(episode.reason for episode in episodes))


def _straight(trace: Trace, baseline: Baseline) -> list[Episode]:
    """Frozen, dead and filled stretches, but for those that the fit has seen honest rows make."""
    if not (np.diff(trace.time) > 0).all():  # several rows at one time are not one sensor's readings
        return []
    return [
        episode
        for episode in straight_episodes(trace.time, trace.label, baseline.resolution)
        if episode.gain > SURELY_STRAIGHT
        and median(trace.scale[episode.rows]) > ROUNDED_NOISE * baseline.resolution
        and (trace.label[episode.start] not in baseline.resting or median(trace.p_value[episode.rows]) < 0.01)
    ]


class Alarms(NamedTuple):
    cut: float = 0.0  # rows with a p-value up to it are flagged
    chosen: bool = False  # whether the user set the cut, which then also overrules the fit's rule for far rows
    straight: Episodes | None = None
    shifted: Episodes | None = None

    @classmethod
    def of(cls, evidence: Evidence | None, baseline: Baseline, false_alarms: float | None) -> "Alarms":
        if evidence is None:
            return cls() if false_alarms is None else cls(false_alarms, True)
        cut = p_value_cut(evidence.counts, baseline.rows)
        alarms = cls(cut) if false_alarms is None else cls(false_alarms, True)
        if evidence.trace is None or len(evidence.trace.time) < SHORTEST_SHIFT:
            return alarms
        trace = evidence.trace.in_order()
        # Nights at 0 say nothing of a shift. But dry days are a part of the rain's noise: without them all is too high.
        sparse, resting = is_intermittent(trace.label), np.isin(trace.label, baseline.resting)
        if not sparse and resting.any() and median(np.subtract(*runs(resting)[::-1])) >= SHORTEST_NIGHT:
            trace = trace._replace(score=np.where(resting, np.nan, trace.score))
        straight = [] if sparse else _straight(trace, baseline)
        far = (trace.p_value <= min(cut, alarms.cut)) & (np.abs(trace.score) > PLAINLY_OFF)
        score = np.where(covered(straight, len(trace.time)), np.nan, trace.score)
        shifted = shifts(score, trace.flagged | far, baseline.tails, baseline.rows, baseline.side)
        return alarms._replace(straight=_boxed(straight, trace), shifted=_boxed(shifted, trace))

    def reasons(self, scores: Scores, baseline: Baseline, time: Array | None) -> Array:
        """Indices into REASONS."""
        reason, judged = scores.reason.copy(), ~np.isnan(scores.score)
        far = (scores.p_value <= self.cut) & (self.chosen | (np.abs(scores.score) > PLAINLY_OFF))
        by_distance = scores.by_distance
        if self.chosen:
            reason[by_distance & ~far] = TRUSTED
        new = np.flatnonzero(far & (reason == TRUSTED))
        reason[new] = np.where(scores.score[new] > 0, ABOVE, BELOW)
        if time is not None and self.straight is not None and self.straight.reasons:
            fault = self.straight.reason(time[:, None], scores.label) * by_distance
            reason = np.where(fault, fault, reason)
        if time is not None and self.shifted is not None and self.shifted.reasons:
            passed = judged & (reason == TRUSTED) & ~np.isin(scores.label, baseline.resting)
            reason = np.where(passed, self.shifted.reason(time[:, None], scores.score), reason)
        return reason
