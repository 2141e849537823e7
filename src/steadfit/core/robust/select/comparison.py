"""The one comparison, which accepts or refuses every proposal. Its prices are in `priors`.

Likelihood says how many populations there are, but not which one is the truth: it would prefer a tight block of bad
rows. So three prior terms are added: the true curve covers the inputs, has few cliffs, and makes no needless detour.
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.model.mixture import GAIN, HONEST, NEGLIGIBLE_NOISE
from steadfit.core.robust.cells import pair_sums, window_sums
from steadfit.core.robust.refine.secondary_curves import SEPARATION
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select import priors
from steadfit.core.robust.select.cliff_costs import line_cliffs, rim_cliffs
from steadfit.core.robust.select.disputes import Dispute, dispute, straight_path
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import State

MOVED = 3.0  # in noise scales: two curves that lie farther apart take different paths there
SCALE_RATIO = 1.2  # where two noise scales differ by this factor, likelihood counts even if few rows change sides
MIN_ROWS_FOR_SCALE = 200  # with fewer rows it does not: trimming a few of them narrows the noise by as much
MIN_LEVEL_ROWS, LEVEL_WIDTH = 20, 0.1  # of a level: its fewest rows, and its spread over the distance to another
AT_THE_END = 0.9  # two levels end the curve if the other rows on one side outnumber those on the other by this share
SPANS_BOTH = 2.5  # a noise that is so many times wider than its rival's also covers the rows that the rival rejects


class ScoreChange(NamedTuple):
    """What a proposal gains over the present state, term by term, in shares of the rows. It wins above a total of 0."""

    coverage: float
    cliffs: float
    detour: float = 0.0
    likelihood: float = 0.0

    @property
    def total(self) -> float:
        return sum(self)


def coverage(sample: Sample, where: Dispute, trust: Array) -> float:
    """From 0 to 1: the share of the rows whose cell has enough trusted rows to show the curve."""
    counts = pair_sums(where.cell, where.grid.size, sample.mass * trust, sample.mass)
    occupied = counts[:, 0] > 0
    trusted, rows = counts[occupied].T
    trusted_nearby, rows_nearby = window_sums(counts, where.grid.shape, 1)[occupied].T
    share = np.minimum((trusted / rows + trusted_nearby / rows_nearby) / 2, 1)
    lenience = priors.ONE_SIDED_HINT if sample.hints.side else 1.0
    uncovered = (1 - share * np.minimum(share / priors.CHANCE_COVERAGE, 1)) ** (priors.SATURATION * lenience)
    per_row = priors.PER_ROW_CREDIT / lenience
    return (1 - per_row) * total(rows * (1 - uncovered)) + per_row * total(trusted)


def prior_terms(
    sample: Sample, initial: InitialFit, state: State, trust: Array, fitted: Array | None = None
) -> ScoreChange:
    """The change in coverage and cliffs if `trust` replaces the state's. These two terms need no new fit.

    `fitted` is the curve through the newly trusted rows. Until there is one, the pilot stands in for it.
    """
    present = state.coverage_trust(trust)
    old, new = present > 0.5, trust > 0.5
    where = dispute(sample, state, old != new)
    if sample.only_input is not None:
        saved = line_cliffs(sample, initial, where, old, new)
    else:
        saved = rim_cliffs(sample, initial, where, old, new, initial.pilot if fitted is None else fitted)
        saved -= rim_cliffs(sample, initial, where, new, old, state.fitted)
    return ScoreChange(coverage(sample, where, trust) - coverage(sample, where, present), saved)


def curve_distance(old: State, new: State) -> Array:
    """How far two curves lie from each other at each row, in noise scales."""
    return np.abs(old.fitted - new.fitted) / np.maximum(np.minimum(old.scale, new.scale), old.min_scale())


def _detour(sample: Sample, initial: InitialFit, old: State, new: State) -> float:
    """Where two curves part and meet again, the one that lies farther from the straight path pays for a detour."""
    where = dispute(sample, old, (curve_distance(old, new) > MOVED) & (np.abs(old.trust - new.trust) > 0.5))
    widespread = old.secondaries[old.secondaries @ sample.mass > priors.WIDESPREAD_SHARE]
    gain, lost_trust = 0.0, (old.trust - new.trust) * (1 - widespread.sum(axis=0))
    for region in range(1, where.regions + 1):
        inside = where.region == region
        straight, around = straight_path(sample, where, inside, (old.fitted + new.fitted) / 2)
        if (share := sample.mass @ inside) >= priors.MAX_DETOUR_SHARE or not around.any():
            continue
        straight = straight if len(where.grid.inputs) == len(sample.rulers) else initial.pilot
        bump = (old.fitted - new.fitted)[inside]
        in_old = (old.fitted - straight)[inside] @ bump / (bump @ bump + 1e-300)  # 1 if the new is straight, 0 the old
        straighter, other = (new, old) if in_old > 0.5 else (old, new)
        usual_scale = min(ranked(other.scale[inside]), ranked(straighter.scale[around]))
        if ranked(straighter.scale[inside]) > priors.CAPPED_NOISE * usual_scale:
            # Each curve needs rows of its own there: a bridge over no rows is not an alternative.
            support = min(np.maximum(side * lost_trust[inside], 0).mean() for side in (-1, 1))
            cost = priors.DETOUR_COST * share * min(1.0, support / priors.FULL_DETOUR_SUPPORT)
            gain += cost * np.clip(3 * (in_old - 0.5), -1, 1)
    return float(gain)


def _held_at_limit(sample: Sample, old: State, new: State) -> float:
    """Where a curve ends on one of two levels, the one that it reaches first pays: it is a machine held at a limit."""
    own = old.trusted & ~new.trusted, new.trusted & ~old.trusted
    if sample.only_input is None or min(map(np.count_nonzero, own)) < MIN_LEVEL_ROWS:
        return 0.0
    levels = [ranked(sample.y[rows]) for rows in own]
    gap, shared = levels[1] - levels[0], old.trusted & new.trusted
    if any(
        ranked(np.abs(sample.y[rows] - level), 0.6) >= LEVEL_WIDTH * abs(gap)
        for rows, level in zip(own, levels, strict=True)
    ):
        return 0.0
    if np.count_nonzero(shared) < MIN_LEVEL_ROWS:
        return 0.0
    sides = np.sign(sample.only_input[shared] - ranked(sample.only_input[own[0] | own[1]]))
    travel = np.sign((levels[0] - ranked(sample.y[shared])) * gap)  # 1 if the curve comes to the old level first
    if abs(sides.mean()) < AT_THE_END or travel != np.sign((levels[1] - ranked(sample.y[shared])) * gap):
        return 0.0
    return float(travel * min(priors.LIMIT_COST * (sample.mass @ own[int(travel < 0)]), priors.MAX_LIMIT_COST))


def _log_density(state: State, rival: State) -> Array:
    """Of each row under the state's mixture.

    A rejected row may borrow the density that the rival's curve gives it. Else a tight block of bad rows would win
    merely because the junk component is too diffuse to describe it.
    """
    rejected = 1 - state.mixture.shares[state.cell, HONEST]
    rejected[rival.scale > SPANS_BOTH * state.scale] = 1.0  # that density is already shared between two populations
    return np.log(np.maximum(state.density[0], rejected * rival.density[1] * (1 - state.trust)) + 1e-300)


def _rows_for_likelihood(sample: Sample, old: State, new: State, changes_curve: bool) -> Array:
    """Marks the rows at which the two states disagree about how many populations there are.

    Where the curves are well separated, or only one has rows, the question is which is true. That is for the priors.
    """
    differs, wider = (np.abs(old.trust - new.trust) > 0.2) | changes_curve, np.maximum(old.scale, new.scale)
    region = dispute(sample, old, differs).region
    fewest_trusted = np.minimum(np.bincount(old.cell, old.trust), np.bincount(old.cell, new.trust))
    both_have_rows = (fewest_trusted > 0.1 * np.bincount(old.cell))[old.cell]
    separated = (np.abs(old.fitted - new.fitted) > SEPARATION * wider) | ~both_have_rows
    mostly_separated = np.bincount(region, differs * np.where(separated, 1, -1)) > 0
    scales_differ = (wider > SCALE_RATIO * np.minimum(old.scale, new.scale)) & (len(wider) >= MIN_ROWS_FOR_SCALE)
    counted = np.where(region > 0, ~mostly_separated[region], scales_differ)
    has_density = sample.unrepeated & (old.honest_values == new.honest_values).all()  # a point mass has none
    return np.asarray(counted & has_density & (wider > NEGLIGIBLE_NOISE * old.noise.level))


def _row_costs(sample: Sample, state: State) -> Array:
    """What each row costs for the secondary curves' shares in it."""
    costs = np.full(len(state.secondaries), priors.SECONDARY_ROW_COST)
    for k, (own, curve) in enumerate(zip(state.secondaries > 0.5, state.mixture.sheets, strict=False)):
        if own.any() and abs(curve[GAIN] - 1) < priors.PARALLEL_GAIN and not sample.hints.side:
            distance = ranked(np.abs(state.residual / state.scale)[own])
            many = np.interp(sample.mass @ own, priors.MINORITY_SHARES, (0, 1))
            reach = many * np.array(priors.PARALLEL_DISTANCES) + (1 - many) * np.array(priors.MINORITY_DISTANCES)
            costs[k] += np.interp(distance, reach, (priors.PARALLEL_ROW_COST, 0))
    return np.asarray(costs @ state.secondaries)


def _charges(sample: Sample, old: State, new: State) -> float:
    """What the new model costs more than the old, in log-likelihood per row."""
    rows, more_curves = sample.weight.sum(), len(new.secondaries) - len(old.secondaries)
    charges = priors.SECONDARY_COST * np.log(rows) / rows * more_curves
    charges += priors.LINK_COST / rows * (old.response.link.is_identity - new.response.link.is_identity)
    charges += sample.mass @ (_row_costs(sample, new) * old.trust - _row_costs(sample, old) * new.trust)
    if new.plain_noise:
        lost = sample.mass * np.maximum(old.trust - new.trust, 0)
        charges += priors.PLAIN_NOISE_COST * total(lost) + priors.ONE_SIDED_COST * abs(lost @ np.sign(new.residual))
    if old.smoother.is_field != new.smoother.is_field:
        adaptive, sign = (new, 1) if old.smoother.is_field else (old, -1)
        charges += sign * priors.ADAPTIVE_DOF_COST * adaptive.smoother.effective_dof() / rows
    return float(charges)


def _changes_link_of_curve(sample: Sample, old: State, new: State) -> bool:
    """Such a change earns only by making the curve simpler.

    Along one input, the spline can follow the mean under any link. Other gains would come from the law of the noise.
    """
    return sample.only_input is not None and old.response.link != new.response.link


def _likelihood(sample: Sample, old: State, new: State, changes_curve: bool) -> float:
    """The gain in log-likelihood per row, less the charges for the model."""
    weight = np.maximum(old.trust, new.trust) * _rows_for_likelihood(sample, old, new, changes_curve) * sample.mass
    log_ratio = np.clip(_log_density(new, old) - _log_density(old, new), -priors.MAX_LOG_RATIO, priors.MAX_LOG_RATIO)
    gain, rows = weight @ log_ratio, sample.weight.sum()
    gain -= np.clip(gain, -1 / rows, 1 / rows)  # one unit of log-likelihood in all is no evidence
    if _changes_link_of_curve(sample, old, new):
        saved = old.smoother.effective_dof() - new.smoother.effective_dof()
        gain = min(gain, priors.LINK_DOF_WORTH * saved / rows)
    return float(gain - _charges(sample, old, new))


def compare(sample: Sample, initial: InitialFit, old: State, new: State, changes_curve: bool) -> ScoreChange:
    """What `new` gains over `old`. With `changes_curve`, likelihood also counts where both trust the same rows."""
    prior = prior_terms(sample, initial, old, new.coverage_trust(old.trust), new.fitted)
    if _changes_link_of_curve(sample, old, new):
        prior = ScoreChange(min(prior.coverage, 0.0), min(prior.cliffs, 0.0))
    return prior._replace(
        detour=_held_at_limit(sample, old, new) or _detour(sample, initial, old, new),
        likelihood=_likelihood(sample, old, new, changes_curve),
    )
