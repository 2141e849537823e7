"""Proposals that the noise hides a second population."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.model.mixture import FIRST_SECONDARY, JUNK, NEGLIGIBLE_NOISE
from steadfit.core.model.noise_shapes import normal_shape
from steadfit.core.robust.proposals.places import CONTENDER, largest, off_floor
from steadfit.core.robust.proposals.two_lines import find_secondary_curve
from steadfit.core.robust.refine.shares import APPROACHING
from steadfit.core.robust.sample import ROWS_PER_PLACE, Sample
from steadfit.core.robust.select.comparison import LOCAL
from steadfit.core.robust.select.disputes import dispute, straight_way
from steadfit.core.robust.start.first_guess import MIN_SEGMENT_ROWS, InitialFit
from steadfit.core.robust.state import Proposal, State

INFLATED = 1.8  # times the noise that neighbours show: a wider one may hide two populations
SEED_SHARE = 0.25  # of the rows of a place: so many are taken from one side of it
PEAKED = (0.68, 0.85)  # the spread of the noise's middle over that of all, below which it is tried; and amid junk
NORMAL = (0.04, 1.5, 0.01)  # no sheet is sought if the density, the width and the near junk of the noise are so plain
SCATTERED = 3.0  # near junk that is put down to each row of junk a little farther out, on the side that has less
MAX_SECONDARY_CURVES = 5
NARROW = 4  # rounds in which a core is kept from growing its tails back


def _least(state: State, rows: Array, size: Array, share: float) -> Array:
    """That share of the given rows of each cell which has the least size."""
    rows = np.flatnonzero(rows)
    rows = rows[np.lexsort([size[rows], state.cell[rows]])]
    cell, counts = state.cell[rows], np.bincount(state.cell[rows])
    chosen = np.zeros(len(size), np.bool_)
    chosen[rows[np.arange(len(rows)) - (np.cumsum(counts) - counts)[cell] < share * counts[cell]]] = True
    return chosen


def _inflated(sample: Sample, initial: InitialFit, state: State) -> Array:
    return off_floor(sample, state, state.scale * sample.noise_factor > INFLATED * initial.scale)


def shortcuts(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Where rows are rejected or the noise is wide, takes those nearest a straight way through the place."""
    usable, residual = ~state.excluded, state.residual
    rejected = state.local_share(usable - state.trust, usable)
    troubled = (rejected > CONTENDER + ranked(rejected)) | _inflated(sample, initial, state)
    troubled |= off_floor(sample, state, state.scale > 2 * INFLATED * state.median_scale)
    if np.count_nonzero(troubled) < MIN_SEGMENT_ROWS:
        return
    for patch in largest((where := dispute(sample, state, troubled)).place):
        if sample.mass @ patch > LOCAL:
            continue
        straight, around = straight_way(sample, where, patch, state.fitted)
        straight = straight if around.any() and len(sample.rulers) == len(where.grid.inputs) else initial.pilot
        calm = ranked(initial.scale[patch | around], 0.1)
        chosen = _least(state, patch & usable, np.abs(sample.y - straight), SEED_SHARE)
        towards = np.sign(straight - state.fitted) * residual > 3 * calm
        if (chosen & towards).sum() > max(2, 0.3 * chosen.sum()):
            yield state.with_trust("shortcuts", np.where(patch, chosen, state.trust))


def branches(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Where the noise is far wider than neighbours show, takes the highest rows, or the lowest."""
    residual, trusted = state.residual, state.trusted
    if side := sample.hints.side:  # the honest rows are the outermost, though they may be a minority
        outermost = _least(state, ~state.excluded, side * residual, 0.7 * SEED_SHARE)
        yield state.with_trust("branches", outermost)._replace(normal_rounds=NARROW)
    wide = _inflated(sample, initial, state) & trusted
    for patch in largest(dispute(sample, state, wide).place) if np.count_nonzero(wide) >= 2 * ROWS_PER_PLACE else ():
        if (patch & wide).sum() >= 2 * ROWS_PER_PLACE:
            for side in (-sample.hints.side,) if sample.hints.side else (-1, 1):
                chosen = _least(state, patch & trusted, -side * residual, 1.5 * SEED_SHARE)
                yield state.with_trust("branches", np.where(patch, chosen, state.trust))


def core(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Where the noise has long tails, takes its narrow middle: the tails may be junk."""
    score, trusted = state.residual / (state.scale * sample.noise_factor), state.trusted & sample.unrepeated
    if len(sample.repeated_values) and total(floor := state.trust * ~sample.unrepeated) > 0.1 * total(state.trust):
        beside = trusted & (state.local_share(floor, state.trust) > 0.7)
        if (
            MIN_SEGMENT_ROWS < beside.sum() < 0.8 * trusted.sum()
            and 0.1 < np.mean(sample.y[beside] > ranked(sample.y[floor > 0])) < 0.9
        ):
            yield state.with_trust("core", state.trust * ~beside)._replace(normal_rounds=NARROW)
    if len(own := score.take(trusted.nonzero()[0])) > 2 * MIN_SEGMENT_ROWS:
        sizes = np.abs(own - (centre := ranked(own)))
        middle, spread = 1.48 * ranked(sizes), sqrt(total(sizes * sizes) / len(sizes))
        if middle < max(PEAKED) * spread:
            sizes = np.abs(score - centre)
            junky = total(state.responsibility[JUNK] * (sizes < 2 * APPROACHING)) > 3 * NORMAL[2] * len(score)
            if middle < PEAKED[junky] * spread:
                proposal = state.with_trust("core", state.trust * ((sizes < 2.5 * middle) | ~trusted))
                yield proposal._replace(normal_rounds=NARROW * (not len(state.floors)))


def _is_plain(sample: Sample, initial: InitialFit, state: State) -> bool:
    """Whether the noise is normal and even, with little more junk near it than lies scattered on both sides."""
    band = state.residual / (APPROACHING * state.scale * sample.noise_factor) + 3
    band = np.minimum(np.maximum(band, 0), 5).astype(np.int64)
    _, below, *near, above, _ = np.bincount(band, state.responsibility[JUNK], 6).tolist()
    if sum(near) - SCATTERED * min(below, above) >= NORMAL[2] * len(band):
        return False
    loudest, min_scale = state.scale[state.scale.argmax()], state.scale[state.scale.argmin()]
    is_even = loudest < NORMAL[1] * min(min_scale, ranked(initial.scale / sample.noise_factor))
    return bool(is_even and not np.count_nonzero(np.abs(state.mixture.shape - normal_shape()) >= NORMAL[0]))


def secondary_curve(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Parts the rows into the curve and one more sheet."""
    if len(state.is_flat) >= MAX_SECONDARY_CURVES or sample.labels.step > 0.5 * state.median_scale:
        return
    if _is_plain(sample, initial, state):
        return
    distance, scale = np.abs(state.residual), state.scale * sample.noise_factor
    near = (distance < 5 * initial.label_range + 10 * state.scale) & (
        state.scale > NEGLIGIBLE_NOISE * state.noise.level
    )
    near = off_floor(sample, state, near & ~state.excluded & sample.unrepeated)
    rows = (near & (state.responsibility[FIRST_SECONDARY:].sum(axis=0) < 0.5) if state.is_flat else near).nonzero()[0]
    noise = np.maximum(np.minimum(initial.scale, scale), state.min_scale())
    if found := find_secondary_curve(rows, (state.fitted, sample.y, noise, state.trust, state.density[0])):
        trust, new = state.trust.copy(), np.zeros((1, len(near)))
        (trust[rows], new[0, rows]), flat = found
        higher = state.residual[rows] @ (trust[rows] / trust[rows].sum() - new[0, rows] / new.sum())
        if sample.hints.side * higher > 0:  # the user has said that bad rows lie on that side
            trust[rows], new[0, rows], flat = found[0][1], found[0][0], False
        proposal = state.with_trust("sheet", state.trust)
        yield proposal._replace(
            trust=trust, secondaries=np.vstack([proposal.secondaries, new]), is_flat=(*state.is_flat, flat)
        )
