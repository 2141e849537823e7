"""Other guesses at the honest rows, made from the present state. None decides anything: the comparison does."""

from collections.abc import Callable, Iterator

import numpy as np

from steadfit.core.arrays import Array, median, ranked
from steadfit.core.robust.breaks import cliffs_of, jumps_of
from steadfit.core.robust.cliffs import strays_along
from steadfit.core.robust.misfit import FAINTLY, is_smooth
from steadfit.core.robust.mixture import FAINTEST, FIRST_SHEET, JUNK
from steadfit.core.robust.mixture import REACHED as FLOOR_REACH
from steadfit.core.robust.refine import APPROACHING, ROWS_PER_PLACE, Proposal, State
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.score import LOCAL, dispute, foresee, rows_around, straight_way
from steadfit.core.robust.segments import segments_of
from steadfit.core.robust.shapes import normal_shape
from steadfit.core.robust.shares import window_sums
from steadfit.core.robust.sheets import seek_sheet
from steadfit.core.robust.start import SOLID, Start, bare_rows

Proposer = Callable[[Sample, Start, State], Iterator[Proposal]]
MOST_PLACES = 8  # that each kind of proposal tries, the largest first
PLAUSIBLE = 3.5  # in noise scales: a repeated value that stays so near the curve may be a favourite round number
REACHED = (3.5, 0.06)  # in standard errors, and in shares of the labels' spread: how near a curve comes to its floor
TOUCHED = (0.3, 0.01)  # noise reaches a floor if, within so many scales of it, lies so great a share of the rows
CONTENDER = 0.17  # of its place's rows: a rejected segment with fewer cannot be the truth there
INFLATED = 1.8  # times the noise that neighbours show: a wider one may hide two populations
TALL = 8.0  # in noise scales from the pilot
MARGIN = 0.12  # of a segment's length: rows so near its ends start untrusted, since a fork may lie there
NEAREST = 0.25  # of the rows of a place: so many are taken from one side of it
PEAKED = (0.68, 0.85)  # the spread of the noise's middle over that of all, below which it is tried; and amid junk
ALONE = 0.85  # of the rows of a cell: a repeated value with more has the place to itself
FARTHEST = 1e3  # in spreads of the labels: rows so far off are no feature
NORMAL = (0.02, 1.4, 0.01)  # no sheet is sought if the density, the width and the near junk of the noise are so plain
HEAP = 0.08  # of the rows: a rarer value is tried as a round number before it is tried as a floor
MOST_SHEETS = 5


def without_strays(sample: Sample, first: Start, state: State, trust: Array) -> Array:
    if sample.line is not None:
        rows, trust = np.flatnonzero(trust > 0.5), trust.copy()
        rows = rows[
            strays_along(
                sample.line[rows], sample.y[rows], np.minimum(first.rough, 3 * state.scale * sample.spread)[rows]
            )
        ]
        trust[rows] = state.trust[rows]
    return trust


def _like(state: State, name: str, trust: Array) -> Proposal:
    """The present state with other rows trusted. Rows that lose their trust go to the sheet that lost its own."""
    sheets, gained = state.belongs[FIRST_SHEET:], np.maximum(trust - state.trust, 0)
    if len(sheets):
        taken, sheets = sheets @ gained, sheets * (1 - gained)
        sheets[taken.argmax()] += np.maximum(state.trust - trust, 0) * (taken.max() > 0.5 * gained.sum())
    return Proposal(name, trust * 1.0, state.honest, sheets, state.level, tuple(state.mixture.floors[:, 0]), state.held)


def _largest(number: Array, least: float = SOLID) -> Iterator[Array]:
    """The rows of each of the largest numbered sets, leaving out number 0."""
    sizes = np.bincount(number)[1:]
    return (number == k + 1 for k in np.argsort(-sizes, kind="stable")[:MOST_PLACES] if sizes[k] >= least)


def _local_share(state: State, rows: Array, among: Array, radius: int = 1) -> Array:
    counts = np.column_stack([np.bincount(state.cell, part, state.grid.size) for part in (rows, among)])
    counts = window_sums(counts, state.grid.shape, radius)
    return counts[:, 0] / (counts[:, 1] + 1e-9)


def _is_floor(sample: Sample, first: Start, state: State, rows: Array, alone: Array) -> bool:
    """Whether the curve stays on one side of these rows' value, and either it or its noise reaches that."""
    value, trusted = sample.y[rows][0], state.trust > 0.5
    weight, large = sample.weight * trusted, sample.mass @ rows > LOCAL / 2
    side = 1 if weight @ np.sign(state.fitted - value) >= 0 else -1
    error = np.minimum(REACHED[0] * np.sqrt(state.variance), 3 * REACHED[1] * first.reach)
    crossed = weight * (side * (value - state.fitted) > error + 0.3 * state.scale + 0.005 * first.reach)
    present = _local_share(state, rows, rows | trusted)[state.cell] > CONTENDER / 2
    own = sample.weight @ rows
    if crossed @ ~present > 0.002 * weight.sum() + 0.1 * large * own or crossed.sum() > 0.3 * own:
        return False
    beside = trusted & (_local_share(state, rows, rows | trusted, 0)[state.cell] > 0)
    near = side * (sample.y - value) < TOUCHED[0] * state.scale + 1.1 * sample.labels.step
    if (rows & ~alone).sum() > 0.5 * rows.sum():
        return bool((near & beside).sum() >= TOUCHED[1] * beside.sum() + 1)
    rim = np.flatnonzero(alone)
    if sample.line is None:
        rim = rim[np.argsort(state.variance[rim], kind="stable")[: max(3, len(rim) // 20)]]
    else:
        both = np.flatnonzero(rows | trusted)
        turns = np.flatnonzero(rows[both][1:] != rows[both][:-1])
        rim = np.where(rows[both[turns]], both[turns], both[turns + 1])
    return bool(
        large or (len(rim) and ranked((np.abs(state.fitted - value) - error)[rim], 0.6) < REACHED[1] * first.reach)
    )


def repeats(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Values that repeat may be honest: round numbers, or a floor or ceiling that the curve or its noise reaches."""
    if state.honest.all():
        return
    which, usable = sample.repeat + 1, ~sample.barred
    distance = np.abs(sample.y - state.fitted) / state.scale
    plausible, company = distance < PLAUSIBLE, _local_share(state, state.trust, usable, 0)[state.cell] > 1 - ALONE
    counts = np.bincount(which, usable)[1:]
    likely = ~state.honest & (np.bincount(which, usable & plausible & company)[1:] > 0.85 * counts)
    common = counts > HEAP * len(which)

    def heaps(among: Array) -> Iterator[Proposal]:
        if (chosen := likely & among).any():
            trust = state.trust + np.append(False, chosen)[which] * plausible
            yield _like(state, "repeats", trust)._replace(honest=state.honest | chosen)

    yield from heaps(~common)
    for rows in _largest(which * (usable & state.aside), 0.01 * len(which)):
        share = _local_share(state, rows, rows | (state.trust > 0.5), 0)[state.cell]
        if _is_floor(sample, first, state, rows, alone := rows & (share > ALONE)):
            far = np.abs(sample.y[rows][0] - state.fitted) > PLAUSIBLE * state.scale
            enough = CONTENDER if sample.mass @ far < LOCAL / 2 else 0.5
            under = far & (_local_share(state, rows, usable)[state.cell] > enough)
            side = np.sign(state.trust @ np.sign(state.fitted - sample.y[rows][0]))
            under |= far & (side * (sample.y[rows][0] - state.fitted) > 0)
            trust = np.where(rows, alone | (distance < FLOOR_REACH) | under, state.trust * ~under)
            proposal = _like(state, "repeats", trust)
            honest = state.honest | (np.arange(len(state.honest)) == sample.repeat[rows][0])
            yield proposal._replace(honest=honest, floors=(*proposal.floors, sample.y[rows][0]))
    yield from heaps(common)


def tidied(sample: Sample, first: Start, state: State, trust: Array) -> Array:
    """Along one input: without the stretches between cliffs that the prior would drop."""
    if sample.line is None:
        return trust
    if not len((found := cliffs_of(sample, first, trust > 0.5)).before):
        return trust
    stretch = np.searchsorted(found.before / 2 + found.after / 2, sample.line)
    mass, best = np.bincount(stretch, sample.mass * trust), foresee(sample, first, state, trust).total
    spans = {(k, k) for k in range(len(mass))}
    for k, height in enumerate(found.height):  # blocks side by side: up to where the curve is back at its level
        back = np.flatnonzero(np.cumsum(found.height[k:]) / height < 0.5)
        spans.add((k + 1, k + int(back[0]) if len(back) else len(mass) - 1))
    sized = sorted((mass[low : high + 1].sum(), low, high) for low, high in spans)
    for _, low, high in [span for span in sized if span[0] < 0.5 * mass.sum()][: 2 * MOST_PLACES]:
        dropped = (stretch >= low) & (stretch <= high)
        if (margin := foresee(sample, first, state, without := trust * ~dropped).total) > best:
            trust, best = without, margin
    return trust


def stretches(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Drops stretches between cliffs."""
    if (state.trust > (trust := tidied(sample, first, state, state.trust))).any():
        yield _like(state, "stretches", trust)._replace(held=state.held | (state.trust - trust > 0.5))


def peaks(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Bridges a place where the curve stands far from the pilot, and beyond all that it reaches around that place."""
    height, trusted = TALL * np.minimum(first.rough, ranked(state.scale)), state.trust > 0.5
    if (tall := trusted & (np.abs(state.fitted - first.pilot) > height)).sum() < SOLID:
        return
    for patch in _largest((where := dispute(sample, state, tall)).place):
        if (patch & tall).any() and (around := rows_around(sample, where, patch)).any():
            side = np.sign(median((state.fitted - first.pilot)[patch & tall]))
            beyond = side * state.fitted - ranked(side * state.fitted[around], 0.9)
            if (beyond > height)[patch & trusted].any():
                above = side * (sample.y - first.pilot) > median(np.abs(sample.y - first.pilot)[patch & tall]) / 2
                yield _like(state, "peaks", state.trust * ~(patch & above))


def _rejected_segments(sample: Sample, state: State) -> Iterator[tuple[Array, float]]:
    """The rows of each large segment among the rejected ones, and its usual step."""
    usable = ~state.aside
    rejected = usable & (state.trust < 0.5)
    contested = _local_share(state, rejected, usable)[state.cell] > CONTENDER
    contested |= _local_share(state, rejected, usable, 0)[state.cell] > 2 * CONTENDER
    if len(rows := np.flatnonzero(rejected & contested)) < SOLID:
        return
    axes = [list(sample.rulers).index(j) for j in state.grid.inputs]
    height = sample.y if len(axes) == len(sample.rulers) else sample.y - state.fitted
    found = segments_of(sample.unit[rows][:, axes], height[rows], sample.labels.floor)
    number, step = np.zeros(len(usable), np.int64), np.zeros(len(usable))
    number[rows], step[rows] = (found.segment + 1) * found.follows, found.step
    for own in _largest(number):
        if sample.mass @ _place(sample, state, own) > LOCAL:  # two curves that cross can swap halfway
            if (sample.repeat[own] >= 0).mean() > 0.5:
                continue
            ahead = (_local_share(state, own, own | (state.trust > 0.5), 4) > 0.55)[state.cell] & own
            if SOLID < ahead.sum() < 0.9 * own.sum():
                yield from ((own & patch, median(step[own])) for patch in _largest(dispute(sample, state, ahead).place))
        yield own, median(step[own])


def _place(sample: Sample, state: State, own: Array, margin: bool = False) -> Array:
    """All rows of the place that some rows occupy."""
    if sample.line is None:
        place = _local_share(state, own, np.ones(len(own)), 0) > 0
        return (place | (_local_share(state, own, np.ones(len(own))) > 0.1) if margin else place)[state.cell]
    first, last = np.flatnonzero(own)[[0, -1]]
    more = margin * (3 + int(MARGIN * (last - first)))
    return (sample.line >= sample.line[max(first - more, 0)]) & (
        sample.line <= sample.line[min(last + more, len(own) - 1)]
    )


def segments(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Trusts a segment of the rejected rows, in the place of whatever rows are trusted there."""
    joint, every, gained, added = state.trust, state.trust, 0.0, 0
    for own, step in _rejected_segments(sample, state):
        if not own.any() or sample.weight @ own < CONTENDER * sample.weight @ (place := _place(sample, state, own)):
            continue
        rivals = sample.weight @ (state.trust * place) / (sample.weight @ own)
        if rivals > 0.5 and step > 3 * median(state.scale[own]):
            continue
        if rivals > CONTENDER / 3:
            place = _place(sample, state, own, margin=True)
        else:
            every, added = np.where(place, own, every), added + 1
        if (margin := foresee(sample, first, state, trust := np.where(place, own, joint)).total) > gained:
            joint, gained = trust, margin
        else:
            yield _like(state, "segments", np.where(place, own, state.trust))
    if added > 1 and foresee(sample, first, state, every).total > gained:
        yield _like(state, "segments", every)
    if gained:
        yield _like(state, "segments", joint)


def gaps(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Trusts all rows of a place that has almost none, for a feature too steep to hold together as a segment."""
    usable = ~state.aside & (sample.repeat < 0)
    bare = (_local_share(state, usable * (1 - state.trust), usable, 0) > 0.6)[state.cell] & usable & (state.trust < 0.5)
    usable &= np.abs(sample.y - state.fitted) < FARTHEST * (first.reach + state.scale)
    if sample.line is not None:  # a steep end, or the edge of a gap, needs no more than one row
        run = np.cumsum(state.trust > 0.5)
        unsure = usable & (state.trust < 0.5) & (state.variance > state.scale**2)
        trusted, residual = state.trust > 0.5, sample.y - state.fitted
        trend = state.fitted - np.interp(sample.line, sample.line[trusted], state.fitted[trusted])
        unsure &= (residual**2 < TALL**2 * state.variance) | (
            (residual * trend > 0) & (np.abs(residual) < TALL * np.abs(trend))
        )
        if (unsure := unsure & (np.bincount(run, unsure)[run] < 2 * SOLID)).any():
            yield _like(state, "gaps", np.maximum(state.trust, unsure))
    if bare.sum() >= SOLID:
        for patch in _largest(dispute(sample, state, bare).place):
            yield _like(state, "gaps", np.maximum(state.trust, patch & usable))


def _least(state: State, rows: Array, size: Array, share: float) -> Array:
    """That share of the given rows of each cell which has the least size."""
    rows = np.flatnonzero(rows)
    rows = rows[np.lexsort([size[rows], state.cell[rows]])]
    cell, counts = state.cell[rows], np.bincount(state.cell[rows])
    chosen = np.zeros(len(size), np.bool_)
    chosen[rows[np.arange(len(rows)) - (np.cumsum(counts) - counts)[cell] < share * counts[cell]]] = True
    return chosen


def _on_floor(sample: Sample, state: State) -> Array:
    """Marks the rows of places where many lie on a floor: steps between the others say little of the noise there."""
    if not len(state.mixture.floors):
        return np.zeros(len(sample.y), np.bool_)
    return _local_share(state, state.trust * (sample.repeat >= 0), state.trust)[state.cell] > CONTENDER


def _inflated(sample: Sample, first: Start, state: State) -> Array:
    return (state.scale * sample.spread > INFLATED * first.rough) & ~_on_floor(sample, state)


def shortcuts(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Where rows are rejected or the noise is wide, takes those nearest a straight way through the place."""
    usable, residual = ~state.aside, sample.y - state.fitted
    rejected = _local_share(state, usable - state.trust, usable)
    troubled = (rejected > CONTENDER + ranked(rejected))[state.cell] | _inflated(sample, first, state)
    troubled |= (state.scale > 2 * INFLATED * ranked(state.scale)) & ~_on_floor(sample, state)
    if troubled.sum() < SOLID:
        return
    for patch in _largest((where := dispute(sample, state, troubled)).place):
        if sample.mass @ patch > LOCAL:
            continue
        straight, around = straight_way(sample, where, patch, state.fitted)
        straight = straight if around.any() and len(sample.rulers) == len(where.grid.inputs) else first.pilot
        calm = ranked(first.rough[patch | around], 0.1)
        chosen = _least(state, patch & usable, np.abs(sample.y - straight), NEAREST)
        towards = np.sign(straight - state.fitted) * residual > 3 * calm
        if (chosen & towards).sum() > max(2, 0.3 * chosen.sum()):
            yield _like(state, "shortcuts", np.where(patch, chosen, state.trust))


def branches(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Where the noise is far wider than neighbours show, takes the highest rows, or the lowest."""
    residual, trusted = sample.y - state.fitted, state.trust > 0.5
    if side := sample.hints.side:  # the honest rows are the outermost, though they may be a minority
        outermost = _least(state, ~state.aside, side * residual, 0.7 * NEAREST)
        yield _like(state, "branches", outermost)._replace(narrow=4)
    wide = _inflated(sample, first, state) & trusted
    if wide.sum() >= 2 * ROWS_PER_PLACE:
        for patch in _largest(dispute(sample, state, wide).place):
            for side in (
                (-sample.hints.side,)
                if sample.hints.side
                else (-1, 1)
                if (patch & wide).sum() >= 2 * ROWS_PER_PLACE
                else ()
            ):
                chosen = _least(state, patch & trusted, -side * residual, 1.5 * NEAREST)
                yield _like(state, "branches", np.where(patch, chosen, state.trust))


def core(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Where the noise has long tails, takes its narrow middle: the tails may be junk."""
    score, trusted = (
        (sample.y - state.fitted) / (state.scale * sample.spread),
        (state.trust > 0.5) & (sample.repeat < 0),
    )
    floor = state.trust * (sample.repeat >= 0)
    if floor.sum() > 0.1 * state.trust.sum():
        beside = trusted & (_local_share(state, floor, state.trust)[state.cell] > 0.7)
        if (
            SOLID < beside.sum() < 0.8 * trusted.sum()
            and 0.1 < np.mean(sample.y[beside] > ranked(sample.y[floor > 0])) < 0.9
        ):
            yield _like(state, "core", state.trust * ~beside)._replace(narrow=4)
    if trusted.sum() > 2 * SOLID:
        score -= ranked(score[trusted])
        middle = 1.48 * ranked(np.abs(score[trusted]))
        junky = state.belongs[JUNK] @ (np.abs(score) < 2 * APPROACHING) > 3 * NORMAL[2] * len(score)
        if middle < PEAKED[int(junky)] * np.sqrt(np.mean(score[trusted] ** 2)):
            yield _like(state, "core", state.trust * ((np.abs(score) < 2.5 * middle) | ~trusted))._replace(
                narrow=4 * (not len(state.mixture.floors))
            )


def everything(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Trusts the rows of all bare places at once, if they are many: a rough curve falls apart into short segments."""
    if sample.line is not None and (bare := bare_rows(sample, state.trust > 0.5, state.aside)).any():
        runs = np.count_nonzero(np.diff(np.flatnonzero(bare)) > SOLID)
        if runs >= MOST_PLACES:
            near = np.abs(sample.y - state.fitted) < first.reach
            yield _like(state, "everything", np.maximum(state.trust, bare & near))


def sheet(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Parts the rows into the curve and one more sheet."""
    if len(state.level) >= MOST_SHEETS or sample.labels.step > 0.5 * ranked(state.scale):
        return
    score = np.abs(sample.y - state.fitted) / (state.scale * sample.spread)
    plain = np.abs(state.mixture.shape - normal_shape()).max() < NORMAL[0]
    plain &= bool(state.scale.max() < NORMAL[1] * min(state.scale.min(), ranked(first.rough / sample.spread)))
    if plain and state.belongs[JUNK] @ (score < APPROACHING) < NORMAL[2] * len(score):
        return
    near = np.abs(sample.y - state.fitted) < 5 * first.reach + 10 * state.scale
    near &= ~_on_floor(sample, state) & (state.scale > FAINTEST * state.noise.level)
    rows = np.flatnonzero(~state.aside & (sample.repeat < 0) & near & (state.belongs[FIRST_SHEET:].sum(axis=0) < 0.5))
    noise = np.maximum(np.minimum(first.rough, state.scale * sample.spread), state.quietest())
    if found := seek_sheet(sample.y[rows], state.fitted[rows], noise[rows], state.trust[rows], state.density[0, rows]):
        trust, new = state.trust.copy(), np.zeros((1, len(near)))
        (trust[rows], new[0, rows]), flat = found
        if (
            sample.hints.side
            * (sample.y - state.fitted)[rows]
            @ (trust[rows] / trust[rows].sum() - new[0, rows] / new.sum())
            > 0
        ):
            trust[rows], new[0, rows], flat = found[0][1], found[0][0], False
        proposal = _like(state, "sheet", state.trust)
        yield proposal._replace(trust=trust, sheets=np.vstack([proposal.sheets, new]), level=(*state.level, flat))


def curves(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """The same rows from a supple start: with other jumps, or if the residuals still show a curve."""
    if sample.line is None:
        return
    trusted, held = state.trust > 0.5, np.setdiff1d(state.smoother.jumps, state.smoother.kinks)
    wanted, noisy = jumps_of(sample, first, trusted), trusted & (sample.repeat < 0)
    if not np.array_equal(wanted, held) or is_smooth(sample.line[noisy], (sample.y - state.fitted)[noisy], FAINTLY):
        yield _like(state, "curves", state.trust)._replace(jumps=wanted)
    near = np.clip(np.searchsorted(sample.line, held)[:, None] + np.arange(-3, 3), 0, len(trusted) - 1)
    low, high = state.fitted[near].min(axis=1, keepdims=True), state.fitted[near].max(axis=1, keepdims=True)
    on_face = (np.abs(sample.y[near] - (low + high) / 2) < 0.4 * (high - low) - 2 * first.step[near]) & ~state.aside[
        near
    ]
    if on_face.any():
        trust = np.maximum(state.trust, np.isin(np.arange(len(trusted)), near[on_face]))
        yield _like(state, "curves", trust)._replace(jumps=held[~on_face.any(axis=1)])


# Along one input, and else: there each refinement is dear, so sheets go first.
PROPOSERS: dict[bool, tuple[Proposer, ...]] = {
    True: (repeats, stretches, everything, segments, sheet, shortcuts, branches, peaks, gaps, core, curves),
    False: (repeats, sheet, segments, shortcuts, branches, peaks, gaps, core),
}
