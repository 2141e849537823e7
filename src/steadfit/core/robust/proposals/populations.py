"""Proposals that the noise hides a second population."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.model.mixture import FAINTEST, FIRST_SHEET, JUNK
from steadfit.core.model.noise_shapes import normal_shape
from steadfit.core.robust.proposals.places import CONTENDER, largest, off_floor
from steadfit.core.robust.proposals.two_lines import seek_sheet
from steadfit.core.robust.refine.shares import APPROACHING
from steadfit.core.robust.sample import ROWS_PER_PLACE, Sample
from steadfit.core.robust.select.comparison import LOCAL
from steadfit.core.robust.select.disputes import dispute, straight_way
from steadfit.core.robust.start.first_guess import SOLID, Start
from steadfit.core.robust.state import Proposal, State

INFLATED = 1.8  # times the noise that neighbours show: a wider one may hide two populations
NEAREST = 0.25  # of the rows of a place: so many are taken from one side of it
PEAKED = (0.68, 0.85)  # the spread of the noise's middle over that of all, below which it is tried; and amid junk
NORMAL = (0.04, 1.5, 0.01)  # no sheet is sought if the density, the width and the near junk of the noise are so plain
SCATTERED = 3.0  # near junk that is put down to each row of junk a little farther out, on the side that has less
MOST_SHEETS = 5
NARROW = 4  # rounds in which a core is kept from growing its tails back


def _least(state: State, rows: Array, size: Array, share: float) -> Array:
    """That share of the given rows of each cell which has the least size."""
    rows = np.flatnonzero(rows)
    rows = rows[np.lexsort([size[rows], state.cell[rows]])]
    cell, counts = state.cell[rows], np.bincount(state.cell[rows])
    chosen = np.zeros(len(size), np.bool_)
    chosen[rows[np.arange(len(rows)) - (np.cumsum(counts) - counts)[cell] < share * counts[cell]]] = True
    return chosen


def _inflated(sample: Sample, first: Start, state: State) -> Array:
    return off_floor(sample, state, state.scale * sample.spread > INFLATED * first.rough)


def shortcuts(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Where rows are rejected or the noise is wide, takes those nearest a straight way through the place."""
    usable, residual = ~state.aside, state.residual
    rejected = state.local_share(usable - state.trust, usable)
    troubled = (rejected > CONTENDER + ranked(rejected)) | _inflated(sample, first, state)
    troubled |= off_floor(sample, state, state.scale > 2 * INFLATED * state.typical)
    if np.count_nonzero(troubled) < SOLID:
        return
    for patch in largest((where := dispute(sample, state, troubled)).place):
        if sample.mass @ patch > LOCAL:
            continue
        straight, around = straight_way(sample, where, patch, state.fitted)
        straight = straight if around.any() and len(sample.rulers) == len(where.grid.inputs) else first.pilot
        calm = ranked(first.rough[patch | around], 0.1)
        chosen = _least(state, patch & usable, np.abs(sample.y - straight), NEAREST)
        towards = np.sign(straight - state.fitted) * residual > 3 * calm
        if (chosen & towards).sum() > max(2, 0.3 * chosen.sum()):
            yield state.but("shortcuts", np.where(patch, chosen, state.trust))


def branches(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Where the noise is far wider than neighbours show, takes the highest rows, or the lowest."""
    residual, trusted = state.residual, state.trusted
    if side := sample.hints.side:  # the honest rows are the outermost, though they may be a minority
        outermost = _least(state, ~state.aside, side * residual, 0.7 * NEAREST)
        yield state.but("branches", outermost)._replace(narrow=NARROW)
    wide = _inflated(sample, first, state) & trusted
    for patch in largest(dispute(sample, state, wide).place) if np.count_nonzero(wide) >= 2 * ROWS_PER_PLACE else ():
        if (patch & wide).sum() >= 2 * ROWS_PER_PLACE:
            for side in (-sample.hints.side,) if sample.hints.side else (-1, 1):
                chosen = _least(state, patch & trusted, -side * residual, 1.5 * NEAREST)
                yield state.but("branches", np.where(patch, chosen, state.trust))


def core(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Where the noise has long tails, takes its narrow middle: the tails may be junk."""
    score, trusted = state.residual / (state.scale * sample.spread), state.trusted & sample.unique
    if len(sample.values) and total(floor := state.trust * ~sample.unique) > 0.1 * total(state.trust):
        beside = trusted & (state.local_share(floor, state.trust) > 0.7)
        if (
            SOLID < beside.sum() < 0.8 * trusted.sum()
            and 0.1 < np.mean(sample.y[beside] > ranked(sample.y[floor > 0])) < 0.9
        ):
            yield state.but("core", state.trust * ~beside)._replace(narrow=NARROW)
    if len(own := score.take(trusted.nonzero()[0])) > 2 * SOLID:
        sizes = np.abs(own - (centre := ranked(own)))
        middle, spread = 1.48 * ranked(sizes), sqrt(total(sizes * sizes) / len(sizes))
        if middle < max(PEAKED) * spread:
            sizes = np.abs(score - centre)
            junky = total(state.belongs[JUNK] * (sizes < 2 * APPROACHING)) > 3 * NORMAL[2] * len(score)
            if middle < PEAKED[junky] * spread:
                proposal = state.but("core", state.trust * ((sizes < 2.5 * middle) | ~trusted))
                yield proposal._replace(narrow=NARROW * (not len(state.floors)))


def _is_plain(sample: Sample, first: Start, state: State) -> bool:
    """Whether the noise is normal and even, with little more junk near it than lies scattered on both sides."""
    band = state.residual / (APPROACHING * state.scale * sample.spread) + 3
    band = np.minimum(np.maximum(band, 0), 5).astype(np.int64)
    _, below, *near, above, _ = np.bincount(band, state.belongs[JUNK], 6).tolist()
    if sum(near) - SCATTERED * min(below, above) >= NORMAL[2] * len(band):
        return False
    loudest, quietest = state.scale[state.scale.argmax()], state.scale[state.scale.argmin()]
    is_even = loudest < NORMAL[1] * min(quietest, ranked(first.rough / sample.spread))
    return bool(is_even and not np.count_nonzero(np.abs(state.mixture.shape - normal_shape()) >= NORMAL[0]))


def sheet(sample: Sample, first: Start, state: State) -> Iterator[Proposal]:
    """Parts the rows into the curve and one more sheet."""
    if len(state.level) >= MOST_SHEETS or sample.labels.step > 0.5 * state.typical:
        return
    if _is_plain(sample, first, state):
        return
    distance, scale = np.abs(state.residual), state.scale * sample.spread
    near = (distance < 5 * first.reach + 10 * state.scale) & (state.scale > FAINTEST * state.noise.level)
    near = off_floor(sample, state, near & ~state.aside & sample.unique)
    rows = (near & (state.belongs[FIRST_SHEET:].sum(axis=0) < 0.5) if state.level else near).nonzero()[0]
    noise = np.maximum(np.minimum(first.rough, scale), state.quietest())
    if found := seek_sheet(rows, (state.fitted, sample.y, noise, state.trust, state.density[0])):
        trust, new = state.trust.copy(), np.zeros((1, len(near)))
        (trust[rows], new[0, rows]), flat = found
        higher = state.residual[rows] @ (trust[rows] / trust[rows].sum() - new[0, rows] / new.sum())
        if sample.hints.side * higher > 0:  # the user has said that bad rows lie on that side
            trust[rows], new[0, rows], flat = found[0][1], found[0][0], False
        proposal = state.but("sheet", state.trust)
        yield proposal._replace(trust=trust, sheets=np.vstack([proposal.sheets, new]), level=(*state.level, flat))
