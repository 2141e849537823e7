"""Doubts: where the comparison was close, and where the rows contradict a hint."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.findings import Doubt
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.comparison import ScoreChange
from steadfit.core.robust.state import Proposal, State

MATERIAL = 4.0  # in noise scales: explanations that lie nearer each other than this are not worth a doubt
MIN_DOUBT_ROWS = 5
CLOSE_CLIFF = 0.25  # of all that was weighed: a smaller margin about a cliff is a doubt
CLOSE_CURVES = 0.05  # of the disputed rows: the same between two curves
FEW = 0.08  # of the rows: a peak that rests on fewer could have been planted
TOWERS = 3.0  # times the range of the rest of the curve: such a peak is a doubt, even if no proposal could bridge it
HALF = (0.48, 0.8)  # a rejected value with such a share of the rows may be the truth

JUMP = "a large stretch lies behind a cliff, and may be a real jump or a block of bad rows", "lipschitz"
PEAK = "a few rows draw a tall peak or a steep end, which may be real or planted", "lipschitz"
TWO_CURVES = "about half of the rows lie off the curve, and may follow a second one that is the true one", "outliers"
ONE_VALUE = "about half of the rows or more repeat one value, which may be the truth or a fault", "outliers"


def doubt_at(kind: tuple[str, str], X: Array) -> Doubt:
    return Doubt(*kind, X.min(axis=0), X.max(axis=0))


def contradiction(setting: str, how: str, X: Array) -> Doubt:
    return doubt_at((f"the rows contradict the setting {setting}: {how}", ""), X)


def close_call(sample: Sample, state: State, proposal: Proposal, margin: ScoreChange) -> tuple[str, str] | None:
    """The kind of doubt, if any, that the margin between a state and a proposal leaves."""
    gained, lost = (proposal.trust > 0.5) & (state.trust < 0.5), (proposal.trust < 0.5) & state.trusted
    if proposal.name == "peaks":
        return PEAK if -FEW < margin.total < 0 and lost.sum() >= MIN_DOUBT_ROWS else None
    if (gained | lost).sum() < MIN_DOUBT_ROWS:
        return None
    if gained.any() and ranked((np.abs(state.residual) / state.scale)[gained]) < MATERIAL:
        return None
    if abs(margin.cliffs) > CLOSE_CURVES and abs(margin.total) < CLOSE_CLIFF * sum(map(abs, margin)):
        return JUMP
    swapped = min(sample.mass @ gained, sample.mass @ lost)
    return TWO_CURVES if swapped > FEW / 2 and abs(margin.total) < 2 * CLOSE_CURVES * swapped else None


def standing_doubts(sample: Sample, state: State) -> list[Doubt]:
    """Those that the final state shows by itself."""
    doubts = []
    if len(state.honest_values):
        shares = (
            np.bincount(sample.value_index + 1, sample.mass, len(state.honest_values) + 1)[1:] * ~state.honest_values
        )
        if HALF[0] < shares.max() < HALF[1]:
            doubts.append(doubt_at(ONE_VALUE, sample.inputs[sample.value_index == shares.argmax()]))
    if state.is_flat and max(state.responsibility[2:] @ sample.mass) > (1 - 2 * CLOSE_CURVES) * (
        sample.mass @ state.trust
    ):
        doubts.append(doubt_at(TWO_CURVES, sample.inputs))
    return doubts + _towers(sample, state) + (_wild_on_clean_side(sample, state) if sample.hints.side else [])


def _towers(sample: Sample, state: State) -> list[Doubt]:
    fitted = state.fitted
    low, high = ranked(fitted, FEW / 2), ranked(fitted, 1 - FEW / 2)
    if max(low - fitted[fitted.argmin()], fitted[fitted.argmax()] - high) <= TOWERS * (high - low):
        return []
    height = TOWERS * (high - low + MATERIAL * state.median_scale)
    tall = (fitted < low - height) | (fitted > high + height)
    return [doubt_at(PEAK, sample.inputs[tall])] if tall.any() else []


def _wild_on_clean_side(sample: Sample, state: State) -> list[Doubt]:
    clean_side = -sample.hints.side * state.residual
    typical = min(state.median_scale, 2 * ranked(np.abs(clean_side)))  # trusted wild rows widen the scale
    if (wild := clean_side > 3 * MATERIAL * max(typical, sample.labels.floor)).sum() < MIN_DOUBT_ROWS:
        return []
    return [contradiction("outliers", "some lie far out on the side that it calls clean", sample.inputs[wild])]


def merged(doubts: list[Doubt], sample: Sample) -> list[Doubt]:
    """Without those that a hint has settled, and with one for each set of overlapping places of a kind."""
    given = {"outliers": sample.hints.side, "lipschitz": "lipschitz" in sample.hints.given, "": False}
    kept: list[Doubt] = []
    for doubt in doubts:
        if not given[doubt.hint] and not any(other.message == doubt.message and doubt.meets(other) for other in kept):
            kept.append(doubt)
    return kept
