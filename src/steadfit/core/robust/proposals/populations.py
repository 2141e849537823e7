"""Proposals that what passes for noise hides a second population."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.model.mixture import JUNK, NEGLIGIBLE_NOISE
from steadfit.core.model.noise_shapes import normal_shape
from steadfit.core.robust.proposals.regions import CONTENDER, largest
from steadfit.core.robust.proposals.two_lines import find_secondary_curve
from steadfit.core.robust.refine.shares import APPROACHING
from steadfit.core.robust.sample import ROWS_PER_SHARE_CELL, Sample
from steadfit.core.robust.select import priors
from steadfit.core.robust.select.disputes import dispute, straight_path
from steadfit.core.robust.start.first_guess import MIN_SEGMENT_ROWS, InitialFit
from steadfit.core.robust.state import Proposal, State

# Looser limits here make more proposals, which find fainter populations and cost time.
INFLATED = 1.8  # a noise scale so many times what steps between neighbours suggest may span two populations
PEAKED = (0.68, 0.85)  # noise has long tails if its MAD scale is under this share of its RMS; and amid near junk
NORMAL_DENSITY_GAP = 0.04  # noise looks normal if its density is nowhere farther from the normal one
EVEN_SCALE_RATIO = 1.5  # and even, if its largest scale is under so many times its least
NEAR_JUNK_SHARE = 0.01  # of the rows: more junk just outside the noise may be a secondary curve
SCATTERED = 3.0  # rows of near junk that are expected for each row of junk a little farther out
SCATTERED_SHARE = 0.2  # of the trusted rows start as junk under a plain noise
MOST_ROWS_FOR_PLAIN = 1000  # more rows show the noise well enough from the start, so that refinement is saved
MAX_SECONDARY_CURVES = 5
SEED_SHARE = 0.25  # of each cell's rows start as trusted: fewer are purer, and show the noise less well
NORMAL_ROUNDS = 4  # see `Proposal.normal_rounds`


def _split(state: State, trust: Array, normal_rounds: int = 0) -> Proposal:
    return state.with_trust(trust)._replace(changes_noise=True, normal_rounds=normal_rounds)


def _lowest_in_cells(state: State, among: Array, values: Array, share: float) -> Array:
    """In each cell, marks that `share` of the rows `among` which has the lowest `values`."""
    rows = np.flatnonzero(among)
    rows = rows[np.lexsort([values[rows], state.cell[rows]])]
    cell, counts = state.cell[rows], np.bincount(state.cell[rows])
    chosen = np.zeros(len(values), np.bool_)
    chosen[rows[np.arange(len(rows)) - (np.cumsum(counts) - counts)[cell] < share * counts[cell]]] = True
    return chosen


def _off_floor(sample: Sample, state: State, rows: Array) -> Array:
    """`rows` without those where many lie on a floor. There, steps between neighbours say little of the noise."""
    if not len(state.floors):
        return rows
    return rows & (state.local_share(state.trust * ~sample.unrepeated, state.trust) <= CONTENDER)


def _inflated(sample: Sample, initial: InitialFit, state: State) -> Array:
    return _off_floor(sample, state, state.scale * sample.noise_factor > INFLATED * initial.scale)


def shortcuts(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Where many rows are rejected or the noise is wide, trusts those nearest a straight path through the region."""
    usable = ~state.excluded
    rejected = state.local_share(usable - state.trust, usable)
    troubled = (rejected > CONTENDER + ranked(rejected)) | _inflated(sample, initial, state)
    troubled |= _off_floor(sample, state, state.scale > 2 * INFLATED * state.median_scale)
    if np.count_nonzero(troubled) < MIN_SEGMENT_ROWS:
        return
    for inside in largest((where := dispute(sample, state, troubled)).region):
        if sample.mass @ inside > priors.MAX_DETOUR_SHARE:
            continue
        straight, around = straight_path(sample, where, inside, state.fitted)
        straight = straight if around.any() and len(sample.rulers) == len(where.grid.inputs) else initial.pilot
        chosen = _lowest_in_cells(state, inside & usable, np.abs(sample.y - straight), SEED_SHARE)
        low_scale = ranked(initial.scale[inside | around], 0.1)
        off_curve = np.sign(straight - state.fitted) * state.residual > 3 * low_scale
        if (chosen & off_curve).sum() > max(2, 0.3 * chosen.sum()):
            yield _split(state, np.where(inside, chosen, state.trust))


def branches(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Where the noise is far wider than steps between neighbours suggest, trusts the highest rows, or the lowest."""
    if bad_side := sample.hints.side:  # the honest rows are the outermost on the other side, though maybe a minority
        outermost = _lowest_in_cells(state, ~state.excluded, bad_side * state.residual, 0.7 * SEED_SHARE)
        yield _split(state, outermost, NORMAL_ROUNDS)
    if np.count_nonzero(wide := _inflated(sample, initial, state) & state.trusted) < 2 * ROWS_PER_SHARE_CELL:
        return
    for inside in largest(dispute(sample, state, wide).region):
        if (inside & wide).sum() >= 2 * ROWS_PER_SHARE_CELL:
            for side in (bad_side,) if bad_side else (1, -1):
                chosen = _lowest_in_cells(state, inside & state.trusted, side * state.residual, 1.5 * SEED_SHARE)
                yield _split(state, np.where(inside, chosen, state.trust))


def core(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Where the noise has long tails, trusts only its narrow middle: the tails may be junk.

    First, where the curve runs along an exact value with other rows on both sides of it, it trusts only that value.
    """
    score, trusted = state.residual / (state.scale * sample.noise_factor), state.trusted & sample.unrepeated
    if len(sample.repeated_values) and total(exact := state.trust * ~sample.unrepeated) > 0.1 * total(state.trust):
        beside = trusted & (state.local_share(exact, state.trust) > 0.7)
        if MIN_SEGMENT_ROWS < beside.sum() < 0.8 * trusted.sum():
            share_above = np.mean(sample.y[beside] > ranked(sample.y[exact > 0]))
            if 0.1 < share_above < 0.9:
                yield _split(state, state.trust * ~beside, NORMAL_ROUNDS)
    if len(own := score.take(trusted.nonzero()[0])) <= 2 * MIN_SEGMENT_ROWS:
        return
    sizes = np.abs(own - (centre := ranked(own)))
    mad_scale, rms = 1.48 * ranked(sizes), sqrt(total(sizes * sizes) / len(sizes))
    if mad_scale < max(PEAKED) * rms:
        sizes = np.abs(score - centre)
        amid_junk = total(state.responsibility[JUNK] * (sizes < 2 * APPROACHING)) > 3 * NEAR_JUNK_SHARE * len(score)
        if mad_scale < PEAKED[amid_junk] * rms:
            trust = state.trust * ((sizes < 2.5 * mad_scale) | ~trusted)
            yield _split(state, trust, 0 if len(state.floors) else NORMAL_ROUNDS)


def scattered(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Takes the noise to be normal and even, and the rows farthest from the fit without them to be scattered junk.

    Junk that lies within a few noise scales otherwise passes for long tails or noisy places, and flattens the curve.
    """
    if state.plain_noise or state.is_exact or len(sample.y) > MOST_ROWS_FOR_PLAIN or len(state.floors):
        return
    distance = np.abs(state.residual / state.residual_dof / sample.noise_factor)
    split = _split(state, state.trust * (distance <= ranked(distance[state.trusted], 1 - SCATTERED_SHARE)))
    yield split._replace(plain_noise=True, changes_curve=True, secondaries=state.secondaries[:0], is_flat=())


def _nothing_to_split(sample: Sample, initial: InitialFit, state: State) -> bool:
    """Whether the noise is normal and even, with no more junk near it than scattered junk explains. Saves time."""
    band = state.residual / (APPROACHING * state.scale * sample.noise_factor) + 3
    band = np.minimum(np.maximum(band, 0), 5).astype(np.int64)
    _, below, *near, above, _ = np.bincount(band, state.responsibility[JUNK], 6).tolist()
    if sum(near) - SCATTERED * min(below, above) >= NEAR_JUNK_SHARE * len(band):
        return False
    least_scale = min(state.scale.min(), ranked(initial.scale / sample.noise_factor))
    is_normal = np.abs(state.mixture.shape - normal_shape()).max() < NORMAL_DENSITY_GAP
    return bool(is_normal and state.scale.max() < EVEN_SCALE_RATIO * least_scale)


def secondary(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    """Splits the rows between the curve and one more secondary curve."""
    coarse_labels = sample.labels.step > 0.5 * state.median_scale  # each of their values would pass for a level
    if len(state.is_flat) >= MAX_SECONDARY_CURVES or coarse_labels or state.is_exact:
        return
    if _nothing_to_split(sample, initial, state):
        return
    usable = np.abs(state.residual) < 5 * initial.label_range + 10 * state.scale
    usable &= (state.scale > NEGLIGIBLE_NOISE * state.noise.level) & ~state.excluded & sample.unrepeated & ~sample.holed
    rows = np.flatnonzero(_off_floor(sample, state, usable) & (state.secondaries.sum(axis=0) < 0.5))
    noise = np.maximum(np.minimum(initial.scale, state.scale * sample.noise_factor), state.min_scale())
    if found := find_secondary_curve(rows, (state.fitted, sample.y, noise, state.trust, state.density[0])):
        (main, other), flat = found
        flat &= state.response.link.is_identity  # where effects multiply, a tenth of the curve is no constant level
        if sample.hints.side * (state.residual[rows] @ (main / main.sum() - other / other.sum())) > 0:
            main, other, flat = other, main, False  # the user has said that bad rows lie on the larger one's side
        trust, new = state.trust.copy(), np.zeros(len(usable))
        trust[rows], new[rows] = main, other
        secondaries, is_flat = np.vstack([state.secondaries, new]), (*state.is_flat, flat)
        yield _split(state, state.trust)._replace(trust=trust, secondaries=secondaries, is_flat=is_flat)
