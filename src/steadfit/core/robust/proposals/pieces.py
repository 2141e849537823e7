"""Proposals about which piece is the truth: to drop one, or to trust one that was rejected."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array, median, ranked, total
from steadfit.core.robust.proposals.places import CONTENDER, MOST_PLACES, largest
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.comparison import LOCAL, prior_terms
from steadfit.core.robust.select.disputes import dispute, rows_around
from steadfit.core.robust.start.breaks import cliffs_of
from steadfit.core.robust.start.cliffs import strays_along
from steadfit.core.robust.start.first_guess import MIN_SEGMENT_ROWS, InitialFit, bare_rows
from steadfit.core.robust.start.segments import segments_of
from steadfit.core.robust.state import Proposal, State

TALL = 8.0  # in noise scales from the pilot
ISLAND = 0.75  # in spreads of the labels, from the curve
SEGMENT_MARGIN = 0.12  # of a segment's length: rows so near its ends start untrusted, since a fork may lie there
DROPPED_AT_CLIFF = ((8, 0), (0, 8), (8, 8), (24, 24))  # rows before and after a cliff that are dropped on trial
MAX_FEATURE_HEIGHT = 1e3  # in spreads of the labels: rows so far off are no feature


def without_islands(sample: Sample, initial: InitialFit, state: State, trust: Array) -> Array:
    """Without rows far off the curve, if most of the like around them stay rejected: they would only hide the cliff."""
    off, gained = state.residual / initial.label_range, (trust > 0.5) & (state.trust < 0.5)
    for side in (-1, 1):
        if np.count_nonzero(island := gained & (side * off > ISLAND)):
            like = np.abs(off / median(off[island]) - 1) < 0.25
            left = state.local_share(like & (trust < 0.5) & ~state.excluded, like, 4)[island].mean()
            trust = np.where(island, state.trust, trust) if left > 0.3 else trust
    return trust


def without_strays(sample: Sample, initial: InitialFit, state: State, trust: Array) -> Array:
    trust = without_islands(sample, initial, state, trust)
    if sample.only_input is not None:
        rows, trust = (trust > 0.5).nonzero()[0], trust.copy()
        noise = np.minimum(initial.scale, 3 * state.scale * sample.noise_factor)
        rows = rows[strays_along(sample.only_input.take(rows), sample.deseasonalised.take(rows), noise.take(rows))]
        trust[rows] = state.trust[rows]
    return trust


def tidied(sample: Sample, initial: InitialFit, state: State, trust: Array) -> Array:
    """Along one input: without the stretches between cliffs that the prior would drop."""
    if sample.only_input is None:
        return trust
    if not len((found := cliffs_of(sample, initial, trust > 0.5)).before):
        return trust
    stretch = np.searchsorted(found.before / 2 + found.after / 2, sample.only_input)
    mass, best = np.bincount(stretch, sample.mass * trust), prior_terms(sample, initial, state, trust).total
    if (
        "lipschitz" in sample.hints.given
    ):  # no gap can hide a cliff then, so it may be enough to drop the rows beside it
        rows = np.flatnonzero(trust > 0.5)
        for at in np.searchsorted(sample.only_input[rows], found.after[:MOST_PLACES]):
            for before, after in DROPPED_AT_CLIFF:
                without = trust.copy()
                without[rows[max(at - before, 0) : at + after]] = 0
                if (margin := prior_terms(sample, initial, state, without).total) > best:
                    trust, best = without, margin
    spans = {(k, k) for k in range(len(mass))}
    for k, height in enumerate(found.height):  # blocks side by side: up to where the curve is back at its level
        back = np.flatnonzero(np.cumsum(found.height[k:]) / height < 0.5)
        spans.add((k + 1, k + int(back[0]) if len(back) else len(mass) - 1))
    sized = sorted((mass[low : high + 1].sum(), low, high) for low, high in spans)
    for _, low, high in [span for span in sized if span[0] < 0.5 * mass.sum()][: 2 * MOST_PLACES]:
        dropped = (stretch >= low) & (stretch <= high)
        if (margin := prior_terms(sample, initial, state, without := trust * ~dropped).total) > best:
            trust, best = without, margin
    return trust


def stretches(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Drops stretches between cliffs."""
    if np.count_nonzero(state.trust > (trust := tidied(sample, initial, state, state.trust))):
        yield state.with_trust("stretches", trust)._replace(locked_out=state.locked_out | (state.trust - trust > 0.5))


def peaks(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Bridges a place where the curve stands far from the pilot, and beyond all that it reaches around that place."""
    height, trusted = TALL * np.minimum(initial.scale, state.median_scale), state.trusted
    if np.count_nonzero(tall := trusted & (np.abs(state.fitted - initial.pilot) > height)) < MIN_SEGMENT_ROWS:
        return
    for patch in largest((where := dispute(sample, state, tall)).place):
        if (patch & tall).any() and (around := rows_around(sample, where, patch)).any():
            side = np.sign(median((state.fitted - initial.pilot)[patch & tall]))
            beyond = side * state.fitted - ranked(side * state.fitted[around], 0.9)
            if (beyond > height)[patch & trusted].any():
                above = side * (sample.y - initial.pilot) > median(np.abs(sample.y - initial.pilot)[patch & tall]) / 2
                yield state.with_trust("peaks", state.trust * ~(patch & above))


def _rejected_segments(sample: Sample, state: State) -> Iterator[tuple[Array, float]]:
    """The rows of each large segment among the rejected ones, and its usual step."""
    usable = ~state.excluded
    if np.count_nonzero(rejected := usable & ~state.trusted) < MIN_SEGMENT_ROWS:
        return
    contested = state.local_share(rejected, usable) > CONTENDER
    contested |= state.local_share(rejected, usable, 0) > 2 * CONTENDER
    if len(rows := (rejected & contested).nonzero()[0]) < MIN_SEGMENT_ROWS:
        return
    axes = [list(sample.rulers).index(j) for j in state.grid.inputs]
    height = (
        sample.deseasonalised if len(axes) == len(sample.rulers) and not sample.is_nominal.any() else state.residual
    )
    found = segments_of(sample.unit_X.take(rows, axis=0).take(axes, axis=1), height.take(rows), sample.labels.floor)
    number, step = np.zeros(len(usable), np.int64), np.zeros(len(usable))
    number[rows], step[rows] = (found.segment + 1) * found.follows, found.step
    for own in largest(number):
        if total(sample.mass * _place(sample, state, own)) > LOCAL:  # two curves that cross can swap halfway
            if 2 * np.count_nonzero(own & sample.unrepeated) < np.count_nonzero(own):
                continue
            ahead = (state.local_share(own, own | state.trusted, 4) > 0.55) & own
            if MIN_SEGMENT_ROWS < np.count_nonzero(ahead) < 0.9 * np.count_nonzero(own):
                yield from ((own & patch, median(step[own])) for patch in largest(dispute(sample, state, ahead).place))
        yield own, median(step[own])


def _place(sample: Sample, state: State, own: Array, margin: bool = False) -> Array:
    """All rows of the place that some rows occupy."""
    if sample.only_input is None:
        place = state.local_share(own, sample.ones, 0) > 0
        return place | (state.local_share(own, sample.ones) > 0.1) if margin else place
    first, last = int(own.argmax()), len(own) - 1 - int(own[::-1].argmax())
    more = margin * (3 + int(SEGMENT_MARGIN * (last - first)))
    return (sample.only_input >= sample.only_input[max(first - more, 0)]) & (
        sample.only_input <= sample.only_input[min(last + more, len(own) - 1)]
    )


def segments(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Trusts a segment of the rejected rows, in the place of whatever rows are trusted there."""
    joint, every, gained, added = state.trust, state.trust, 0.0, 0
    for own, step in _rejected_segments(sample, state):
        size = total(sample.weight * own)
        if not size or size < CONTENDER * total(sample.weight * (place := _place(sample, state, own))):
            continue
        rivals = total(sample.weight * state.trust * place) / size
        if rivals > 0.5 and step > 3 * median(state.scale[own]):
            continue
        if rivals > CONTENDER / 3:
            place = _place(sample, state, own, margin=True)
        else:
            every, added = np.where(place, own, every), added + 1
        if (margin := prior_terms(sample, initial, state, trust := np.where(place, own, joint)).total) > gained:
            joint, gained = trust, margin
        else:
            yield state.with_trust("segments", np.where(place, own, state.trust))
    if added > 1 and prior_terms(sample, initial, state, every).total > gained:
        yield state.with_trust("segments", every)
    if gained:
        yield state.with_trust("segments", joint)


def _past_edges(sample: Sample, state: State, unsure: Array) -> Array:
    """Along one input: of the rejected rows where the fit is `unsure`, those that a steep end or a gap may explain."""
    assert sample.only_input is not None
    trusted, residual, run = state.trusted, state.residual, state.trusted.cumsum()
    trend = state.fitted - np.interp(sample.only_input, sample.only_input[trusted], state.fitted[trusted])
    unsure &= (residual**2 < TALL**2 * state.variance) | (
        (residual * trend > 0) & (np.abs(residual) < TALL * np.abs(trend))
    )
    count, beside = np.bincount(run, unsure)[run], np.convolve(trusted, [1, 0, 1], "same") > 0
    unsure &= beside | (2 * count >= np.bincount(run, ~trusted)[run])  # beyond bad rows, they are likelier bad too
    return unsure & (count < 2 * MIN_SEGMENT_ROWS)


def gaps(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Trusts all rows of a place that has almost none, for a feature too steep to hold together as a segment."""
    usable = ~state.excluded & sample.unrepeated
    if not np.count_nonzero(rejected := usable & ~state.trusted):
        return
    bare = (state.local_share(usable * (1 - state.trust), usable, 0) > 0.6) & rejected
    usable &= np.abs(state.residual) < MAX_FEATURE_HEIGHT * (initial.label_range + state.scale)
    unsure = usable & rejected & (state.variance > state.scale**2)
    if (
        sample.only_input is not None
        and np.count_nonzero(unsure)
        and (unsure := _past_edges(sample, state, unsure)).any()
    ):
        yield state.with_trust("gaps", np.maximum(state.trust, unsure))
    if np.count_nonzero(bare) >= MIN_SEGMENT_ROWS:
        for patch in largest(dispute(sample, state, bare).place):
            yield state.with_trust("gaps", np.maximum(state.trust, patch & usable))


def everything(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Trusts the rows of all bare places at once, if they are many: a rough curve falls apart into short segments."""
    if sample.only_input is not None and np.count_nonzero(bare := bare_rows(sample, state.trusted, state.excluded)):
        runs = np.count_nonzero(np.diff(np.flatnonzero(bare)) > MIN_SEGMENT_ROWS)
        if runs >= MOST_PLACES:
            near = np.abs(state.residual) < initial.label_range
            yield state.with_trust("everything", np.maximum(state.trust, bare & near))
