"""Proposals about which piece of the data is the truth: to drop one, or to trust one that was rejected."""

from collections.abc import Iterator

import numpy as np

from steadfit.core.arrays import Array, median, ranked, total
from steadfit.core.robust.proposals.regions import CONTENDER, MAX_REGIONS, largest
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select import priors
from steadfit.core.robust.select.comparison import prior_terms
from steadfit.core.robust.select.disputes import dispute, rows_around
from steadfit.core.robust.start.breaks import cliffs_of
from steadfit.core.robust.start.cliffs import strays_along
from steadfit.core.robust.start.first_guess import MIN_SEGMENT_ROWS, InitialFit, rejected_runs
from steadfit.core.robust.start.segments import segments_of
from steadfit.core.robust.state import Proposal, State

TALL = 8.0  # in noise scales from the pilot: a lower peak is not worth the time to bridge
MOSTLY_REJECTED = 0.5  # of the rows within two cells: a trusted row amid more may be a part of their block
FAR_OFF = 0.75  # in ranges of the labels: rows so far from the curve are trusted only together with their like
SEGMENT_MARGIN = 0.12  # of a segment's length: rows so near its ends start untrusted, since a fork may lie there
DROPPED_AT_CLIFF = ((8, 0), (0, 8), (8, 8), (24, 24))  # rows before and after a cliff that are dropped on trial
MAX_FEATURE_HEIGHT = 1e3  # in ranges of the labels: rows that lie farther off are never proposed as a feature


def without_strays(sample: Sample, initial: InitialFit, state: State, trust: Array) -> Array:
    """`trust` without the scattered rows that it would take in, which could only blur a cliff.

    These are rows far off the curve while many others at that height stay rejected; and along one input, rows that lie
    far from their trusted neighbours.
    """
    off, gained = state.residual / initial.label_range, (trust > 0.5) & (state.trust < 0.5)
    for side in (-1, 1):
        if np.count_nonzero(far := gained & (side * off > FAR_OFF)):
            alike = np.abs(off / median(off[far]) - 1) < 0.25
            still_rejected = state.local_share(alike & (trust < 0.5) & ~state.excluded, alike, 4)[far].mean()
            trust = np.where(far, state.trust, trust) if still_rejected > 0.3 else trust
    if sample.only_input is not None:
        rows, trust = (trust > 0.5).nonzero()[0], trust.copy()
        noise = np.minimum(initial.scale, 3 * state.scale * sample.noise_factor)
        rows = rows[strays_along(sample.only_input.take(rows), sample.adjusted.take(rows), noise.take(rows))]
        trust[rows] = state.trust[rows]
    return trust


def without_blocks(sample: Sample, initial: InitialFit, state: State, trust: Array) -> Array:
    """Along one input: `trust` without each stretch between cliffs whose removal improves the prior terms."""
    if sample.only_input is None or not len((cliffs := cliffs_of(sample, initial, trust > 0.5)).before):
        return trust
    stretch = np.searchsorted(cliffs.before / 2 + cliffs.after / 2, sample.only_input)
    mass = np.bincount(stretch, sample.mass * trust)
    candidates: list[Array] = []  # sets of rows to drop
    if "lipschitz" in sample.hints.given:  # then a gap is bridged at a known slope, so a few rows may be enough to drop
        rows = np.flatnonzero(trust > 0.5)
        for at in np.searchsorted(sample.only_input[rows], cliffs.after[:MAX_REGIONS]):
            candidates += [rows[max(at - before, 0) : at + after] for before, after in DROPPED_AT_CLIFF]
    spans = {(k, k) for k in range(len(mass))}
    for k, height in enumerate(cliffs.height):  # blocks side by side: up to where the curve is back at its level
        back = np.flatnonzero(np.cumsum(cliffs.height[k:]) / height < 0.5)
        spans.add((k + 1, k + int(back[0]) if len(back) else len(mass) - 1))
    by_size = sorted((mass[low : high + 1].sum(), low, high) for low, high in spans)[: 2 * MAX_REGIONS]
    candidates += [(stretch >= low) & (stretch <= high) for size, low, high in by_size if size < 0.5 * mass.sum()]
    best = prior_terms(sample, initial, state, trust).total
    for dropped in candidates:
        without = trust.copy()
        without[dropped] = 0
        if (gain := prior_terms(sample, initial, state, without).total) > best:
            trust, best = without, gain
    return trust


def stretches(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Drops stretches between cliffs, and locks their rows out."""
    if np.count_nonzero(state.trust > (trust := without_blocks(sample, initial, state, state.trust))):
        locked_out = state.locked_out | (state.trust - trust > 0.5)
        yield state.with_trust(trust)._replace(locked_out=locked_out, drops_blocks=True)


def islands(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """With several inputs, drops the trusted rows amid a rejected region that are level with it, and locks it out."""
    rejected = ~state.trusted & ~state.excluded
    amid = state.local_share(rejected, ~state.excluded, 2) > MOSTLY_REJECTED
    for inside in largest((where := dispute(sample, state, amid)).region) if (amid & state.trusted).any() else ():
        if (own := inside & rejected).any() and (around := rows_around(sample, where, inside) & state.trusted).any():
            level = median(sample.y[own])
            dropped = inside & state.trusted & (np.abs(sample.y - level) < abs(level - median(sample.y[around])) / 2)
            if (dropped & amid).any():
                proposal = state.with_trust(state.trust * ~dropped)
                yield proposal._replace(locked_out=state.locked_out | dropped | own, drops_blocks=True)


def peaks(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Bridges a region where the curve stands far from the pilot, and far beyond its own values around the region."""
    height, trusted = TALL * np.minimum(initial.scale, state.median_scale), state.trusted
    if np.count_nonzero(tall := trusted & (np.abs(state.fitted - initial.pilot) > height)) < MIN_SEGMENT_ROWS:
        return
    for inside in largest((where := dispute(sample, state, tall)).region):
        if (inside & tall).any() and (around := rows_around(sample, where, inside)).any():
            side = np.sign(median((state.fitted - initial.pilot)[inside & tall]))
            beyond = side * state.fitted - ranked(side * state.fitted[around], 0.9)
            if (beyond > height)[inside & trusted].any():
                above = side * (sample.y - initial.pilot) > median(np.abs(sample.y - initial.pilot)[inside & tall]) / 2
                yield state.with_trust(state.trust * ~(inside & above))._replace(bridges_peak=True)


def _region_of(sample: Sample, state: State, own: Array, with_margin: bool = False) -> Array:
    """Marks all rows in the part of the inputs' space that the rows `own` occupy."""
    if (x := sample.only_input) is None:
        inside = state.local_share(own, sample.ones, 0) > 0
        return inside | (state.local_share(own, sample.ones) > 0.1) if with_margin else inside
    first, last = int(own.argmax()), len(own) - 1 - int(own[::-1].argmax())
    margin = with_margin * (3 + int(SEGMENT_MARGIN * (last - first)))
    return (x >= x[max(first - margin, 0)]) & (x <= x[min(last + margin, len(own) - 1)])


def _rejected_segments(sample: Sample, state: State) -> Iterator[tuple[Array, float]]:
    """The rows of each large segment among the rejected ones, and its usual step from row to row."""
    usable = ~state.excluded
    if np.count_nonzero(rejected := usable & ~state.trusted) < MIN_SEGMENT_ROWS:
        return
    contested = state.local_share(rejected, usable) > CONTENDER
    contested |= state.local_share(rejected, usable, 0) > 2 * CONTENDER
    if len(rows := (rejected & contested).nonzero()[0]) < MIN_SEGMENT_ROWS:
        return
    axes = sample.unit_columns(state.grid)
    sees_all_inputs = len(axes) == len(sample.rulers) and not sample.is_nominal.any()
    height = sample.adjusted if sees_all_inputs else state.residual
    found = segments_of(sample.unit_X.take(rows, axis=0).take(axes, axis=1), height.take(rows), sample.labels.floor)
    number, step = np.zeros(len(usable), np.int64), np.zeros(len(usable))
    number[rows], step[rows] = (found.segment + 1) * found.follows, found.step
    for own in largest(number):
        if total(sample.mass * _region_of(sample, state, own)) > priors.MAX_DETOUR_SHARE:
            if 2 * np.count_nonzero(own & sample.unrepeated) < np.count_nonzero(own):
                continue
            # Two curves that cross can have swapped halfway, so the parts where this one has the majority come first.
            majority = (state.local_share(own, own | state.trusted, 4) > 0.55) & own
            if MIN_SEGMENT_ROWS < np.count_nonzero(majority) < 0.9 * np.count_nonzero(own):
                for inside in largest(dispute(sample, state, majority).region):
                    yield own & inside, median(step[own])
        yield own, median(step[own])


def segments(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Trusts a segment of the rejected rows, in the place of whatever rows are trusted in its region.

    To save refinements, those that improve the prior terms are proposed together, as are those that have no rivals.
    Where cliffs are forbidden, those also replace all trusted rows: a block may outnumber each side, but not both.
    """
    improving, unrivalled, best, count = state.trust, state.trust, 0.0, 0
    for own, step in _rejected_segments(sample, state):
        size = total(sample.weight * own)
        if not size or size < CONTENDER * total(sample.weight * (inside := _region_of(sample, state, own))):
            continue
        rivals = total(sample.weight * state.trust * inside) / size
        if rivals > 0.5 and step > 3 * median(state.scale[own]):  # it is diffuse junk over a well-supported curve
            continue
        if rivals > CONTENDER / 3:
            inside = _region_of(sample, state, own, with_margin=True)
        else:
            unrivalled, count = np.where(inside, own, unrivalled), count + 1
        if (gain := prior_terms(sample, initial, state, trust := np.where(inside, own, improving)).total) > best:
            improving, best = trust, gain
        else:
            yield state.with_trust(np.where(inside, own, state.trust))
    if count > 1 and prior_terms(sample, initial, state, unrivalled).total > best:
        yield state.with_trust(unrivalled)
    if count > 1 and "lipschitz" in sample.hints.given:
        yield state.with_trust(unrivalled * ~state.trusted)
    if best:
        yield state.with_trust(improving)


def _past_edges(x: Array, state: State, unsure: Array) -> Array:
    """Along one input: the few rejected rows where the fit is `unsure` that a steep end or a gap may explain."""
    trusted, residual, run = state.trusted, state.residual, state.trusted.cumsum()
    trend = state.fitted - np.interp(x, x[trusted], state.fitted[trusted])
    continues_trend = (residual * trend > 0) & (np.abs(residual) < TALL * np.abs(trend))
    unsure = unsure & (continues_trend | (residual**2 < TALL**2 * state.variance))
    count, beside_trusted = np.bincount(run, unsure)[run], np.convolve(trusted, [1, 0, 1], "same") > 0
    most_of_run = 2 * count >= np.bincount(run, ~trusted)[run]  # beyond other bad rows, they are likelier bad too
    return np.asarray(unsure & (beside_trusted | most_of_run) & (count < 2 * MIN_SEGMENT_ROWS))


def gaps(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Trusts all rows of a region where most are rejected, for a feature too steep to hold together as a segment."""
    x, usable = sample.only_input, ~state.excluded & sample.unrepeated
    if not np.count_nonzero(rejected := usable & ~state.trusted):
        return
    uncovered = (state.local_share(usable * (1 - state.trust), usable, 0) > 0.6) & rejected
    usable &= np.abs(state.residual) < MAX_FEATURE_HEIGHT * (initial.label_range + state.scale)
    unsure = usable & rejected & (state.variance > state.scale**2)
    if x is not None and np.count_nonzero(unsure) and (plausible := _past_edges(x, state, unsure)).any():
        yield state.with_trust(np.maximum(state.trust, plausible))
    if np.count_nonzero(uncovered) >= MIN_SEGMENT_ROWS:
        for inside in largest(dispute(sample, state, uncovered).region):
            yield state.with_trust(np.maximum(state.trust, inside & usable))


def everything(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Along one input, trusts all runs of rejected rows at once if they are many: a rough curve falls into pieces."""
    in_runs = rejected_runs(sample, state.trusted, state.excluded) if sample.only_input is not None else None
    if in_runs is not None and np.count_nonzero(np.diff(np.flatnonzero(in_runs)) > MIN_SEGMENT_ROWS) >= MAX_REGIONS:
        yield state.with_trust(np.maximum(state.trust, in_runs & (np.abs(state.residual) < initial.label_range)))
