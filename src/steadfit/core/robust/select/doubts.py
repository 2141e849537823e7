"""Doubts to report: where the comparison was close, and where the rows contradict a hint. None changes the fit."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.hints import Hints
from steadfit.core.model.findings import Doubt
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.comparison import ScoreChange
from steadfit.core.robust.start.breaks import FEW_ROWS
from steadfit.core.robust.state import State

# Each of these trades missed doubts against needless ones.
MATERIAL = 4.0  # in noise scales: two fits that lie nearer each other are not worth a doubt
MIN_DOUBT_ROWS = 5
CLOSE_CLIFF = 0.25  # a call about a cliff is close if the total is under this share of the terms' absolute sum
CLOSE_CURVES = 0.05  # a call between two curves is close if their shares of the rows are within this of a half
PLANTABLE = 0.08  # of the rows: a peak that rests on fewer could have been planted
TALL_PEAK = 3.0  # times the range of the rest of the curve: a taller peak is a doubt, even if no proposal bridged it
END_SHARE = 0.02  # of a small fit's rows: fewer that are rejected at an end are as likely to be scattered junk
ABOUT_HALF = (0.48, 0.8)  # a rejected repeated value with such a share of the rows may be the truth

# A kind of doubt is its message, and the hint that would settle it.
JUMP = "a large stretch lies behind a cliff, and may be a real jump or a block of bad rows", "lipschitz"
PEAK = "a few rows draw a tall peak or a steep end, which may be real or planted", "lipschitz"
LOST_END = "the rows at one end were rejected, and may be a steep start or finish of the curve", "lipschitz"
TWO_CURVES = "about half of the rows lie off the curve, and may follow a second one that is the true one", "outliers"
ONE_VALUE = "about half of the rows or more repeat one value, which may be the truth or a fault", "outliers"
ANGLES = "the labels jump between the two ends of their range, as angles do that wrap around", "wrap"
CIRCLES = ((0, 360), (-180, 360), (0, 2 * np.pi), (-np.pi, 2 * np.pi), (0, 24))  # that are tested for: start and turn
NEAR_SEAM, ON_CIRCLE = 0.1, 0.9  # in turns: labels on both sides of a seam lie so near it; and the share within a turn


def _doubt(kind: tuple[str, str], X: Array) -> Doubt:
    return Doubt(*kind, X.min(axis=0), X.max(axis=0))


def contradiction(setting: str, how: str, X: Array) -> Doubt:
    """The doubt that the rows with inputs `X` contradict a setting."""
    return _doubt((f"the rows contradict the setting {setting}: {how}", ""), X)


def kept_peak(sample: Sample, state: State, trust: Array, change: ScoreChange) -> Doubt | None:
    """A doubt if the proposal `trust`, which bridges a peak, has lost only narrowly."""
    if -PLANTABLE < change.total < 0 and np.count_nonzero((trust < 0.5) & state.trusted) >= MIN_DOUBT_ROWS:
        return _doubt(PEAK, sample.inputs[(trust > 0.5) != state.trusted])
    return None


def close_call(sample: Sample, state: State, trust: Array, change: ScoreChange) -> Doubt | None:
    """A doubt if the rows in `trust` differ materially from the state's, and yet score about as well."""
    gained, lost = (trust > 0.5) & (state.trust < 0.5), (trust < 0.5) & state.trusted
    if np.count_nonzero(gained | lost) < MIN_DOUBT_ROWS:
        return None
    if gained.any() and ranked((np.abs(state.residual) / state.scale)[gained]) < MATERIAL:
        return None
    changed, swapped = (trust > 0.5) != state.trusted, min(sample.mass @ gained, sample.mass @ lost)
    if abs(change.cliffs) > CLOSE_CURVES and abs(change.total) < CLOSE_CLIFF * sum(map(abs, change)):
        return _doubt(JUMP, sample.inputs[changed])
    if swapped > PLANTABLE / 2 and abs(change.total) < 2 * CLOSE_CURVES * swapped:
        return _doubt(TWO_CURVES, sample.inputs[changed])
    return None


def wrapping(X: Array, y: Array, hints: Hints) -> list[Doubt]:
    """A doubt if successive labels often step across a circle's seam, and seldom across half of it."""
    ordered = np.sort(y)
    for start, turn in () if hints.wrap else CIRCLES:
        if not ordered.item(0) < start + NEAR_SEAM * turn < start + turn - NEAR_SEAM * turn < ordered.item(-1):
            continue
        first, low, high, last = ordered.searchsorted(start + turn * np.array([0, NEAR_SEAM, 1 - NEAR_SEAM, 1 + 1e-9]))
        before, after = ordered.searchsorted([start - NEAR_SEAM * turn, start + turn + NEAR_SEAM * turn])
        beyond = (first - before) + (after - last)
        if last - first < ON_CIRCLE * len(y) or beyond >= 0.1 * min(low - first, last - high):
            continue
        if min(len(np.unique(ordered[first:low])), len(np.unique(ordered[high:last]))) > 2:  # no floor or ceiling
            steps = np.abs(np.diff(y)) / turn
            across = np.flatnonzero((steps > 1 - 2 * NEAR_SEAM) & (steps <= 1))
            if len(across) > 2 * np.count_nonzero(np.abs(steps - 0.5) < NEAR_SEAM):
                return [Doubt(*ANGLES, np.fmin.reduce(X[across]), np.fmax.reduce(X[across + 1]))]
    return []


def standing_doubts(sample: Sample, state: State) -> list[Doubt]:
    """The doubts that the final state shows by itself, with no rival."""
    doubts = wrapping(sample.inputs, sample.given_y, sample.hints)
    if values := len(state.honest_values):
        shares = np.bincount(sample.value_index + 1, sample.mass, values + 1)[1:] * ~state.honest_values
        if ABOUT_HALF[0] < shares.max() < ABOUT_HALF[1]:
            doubts.append(_doubt(ONE_VALUE, sample.inputs[sample.value_index == shares.argmax()]))
    if state.is_flat and max(state.secondaries @ sample.mass) > (1 - 2 * CLOSE_CURVES) * (sample.mass @ state.trust):
        doubts.append(_doubt(TWO_CURVES, sample.inputs))
    doubts += _lost_ends(sample, state)
    return doubts + _tall_peaks(sample, state) + (_wild_on_clean_side(sample, state) if sample.hints.side else [])


def _lost_ends(sample: Sample, state: State) -> list[Doubt]:
    """With few rows along one input: the ends beyond the last trusted row, unless a value or a group explains them."""
    if (x := sample.only_input) is None or sample.total > FEW_ROWS or "period" in sample.hints.given:
        return []
    trusted = x[state.trusted]
    ends = [end & ~state.excluded for end in (x < trusted.min(initial=np.inf), x > trusted.max(initial=-np.inf))]
    return [_doubt(LOST_END, sample.inputs[end]) for end in ends if sample.mass @ end > END_SHARE]


def _tall_peaks(sample: Sample, state: State) -> list[Doubt]:
    low, high = ranked(state.fitted, PLANTABLE / 2), ranked(state.fitted, 1 - PLANTABLE / 2)
    height = TALL_PEAK * (high - low + MATERIAL * state.median_scale)
    tall = (state.fitted < low - height) | (state.fitted > high + height)
    return [_doubt(PEAK, sample.inputs[tall])] if tall.any() else []


def _wild_on_clean_side(sample: Sample, state: State) -> list[Doubt]:
    clean_side = -sample.hints.side * state.residual
    scale = min(state.median_scale, 2 * ranked(np.abs(clean_side)))  # wild rows that are trusted inflate the former
    if (wild := clean_side > 3 * MATERIAL * max(scale, sample.labels.floor)).sum() < MIN_DOUBT_ROWS:
        return []
    return [contradiction("outliers", "some lie far out on the side that it calls clean", sample.inputs[wild])]


def merged(doubts: list[Doubt], sample: Sample) -> list[Doubt]:
    """Drops the doubts that a given hint settles, and those that overlap an earlier one of the same kind."""
    given = {"outliers": sample.hints.side, "lipschitz": "lipschitz" in sample.hints.given, "wrap": False, "": False}
    kept: list[Doubt] = []
    for doubt in doubts:
        alike = (doubt.message, JUMP[0]) if doubt.message == LOST_END[0] else (doubt.message,)
        if not given[doubt.hint] and not any(other.message in alike and doubt.meets(other) for other in kept):
            kept.append(doubt)
    return kept
