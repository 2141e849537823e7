"""The one comparison, which accepts or refuses every proposal. All terms are in shares of the rows.

Likelihood says how many populations there are, but not which is the truth: it would prefer a tight block. That is left
to a prior: the truth has trusted rows nearly everywhere, few cliffs, and makes no needless detour.
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.robust.breaks import cliffs_of
from steadfit.core.robust.cells import pair_sums, window_sums
from steadfit.core.robust.cliffs import Cliffs, cliff_around
from steadfit.core.robust.mixture import FAINTEST, FIRST_SHEET, HONEST
from steadfit.core.robust.regions import Grid, patches, telling_inputs
from steadfit.core.robust.sample import ROWS_PER_PLACE, Sample
from steadfit.core.robust.sheets import CLEAR
from steadfit.core.robust.start import Start
from steadfit.core.robust.state import State

EACH_ROW = 0.1  # what trusting a row is worth where its place is covered anyway: more keeps second curves in the noise
SATURATION = 5  # how soon a place counts as covered: with 5, 30% of its rows are worth 83% of all
ONE_SIDE = 3  # how much less the number of trusted rows matters if the user has named the side of the bad ones
BY_CHANCE = 0.15  # of a place's rows: fewer count for less, since junk lies near any curve
CLIFF = (0.08, 0.08, 0.21)  # a cliff's cost, what doubling its height adds, and the most: more rejects longer stretches
ONE_SIDED = 0.5  # of that, for a stretch that joins the curve smoothly at its other end
RIM = 1.3  # a cliff with several inputs costs as much as so many along one
SMALL_RIM = 3.0  # times the rows of its place: the most that a rim costs, so that a few rows decide nothing large
DETOUR = 0.45  # the cost of a row's place, where the curve leaves and comes back but need not
CAPPED = 0.3  # a way whose noise falls to this share is a machine held at a level, however straight it is
LOCAL = 0.35  # of the rows: a larger departure is no detour
OTHER_NOISE = 1.2  # where two noises differ by this factor, likelihood counts though few rows change sides
SPANS_BOTH = 2.5  # a noise that is so much wider than its rival's holds that rival's rejected rows as a second hump
WIDESPREAD = 0.2  # of the rows: such a sheet is a second curve throughout, and offers no shorter way
SURE_NOISE = 200  # rows, from which that holds: with fewer, trimming any of them narrows the noise by as much
SURPRISE = 6.0  # the most log-likelihood that one row can bring
SHEET_ROW = 0.05  # the same for each honest row that a sheet takes: real noise is never quite like the library's
WANDER = 0.045  # the cost of wander in log-likelihood per row: less lets it stand in for a curve's own detail
TUNED = (0.4, 60)  # log-likelihood that a curve owes to its tuning, for each degree of freedom past so many
SHEET = 2.0  # the cost of a sheet in log-likelihood, per logarithm of the rows


class Margin(NamedTuple):
    """What a proposal gains over the present state."""

    cover: float
    cliffs: float
    detour: float = 0.0
    likelihood: float = 0.0

    @property
    def total(self) -> float:
        return sum(self)


class Dispute(NamedTuple):
    """Where two explanations differ."""

    grid: Grid
    cell: Array  # per row
    place: Array  # per row: the number of its connected patch of disputed cells, or 0
    places: int


def dispute(sample: Sample, state: State, differs: Array) -> Dispute:
    grid, cell = state.grid, state.cell
    if len(sample.rulers) > 3:
        grid, cell = sample.places(telling_inputs(sample.X, differs, sample.rulers, list(grid.inputs)))
    counts = pair_sums(cell, grid.size, differs, sample.ones)
    number, places = patches(grid, window_sums(1.0 * (counts[:, 0] > 0.1 * counts[:, 1]), grid.shape, 1) > 0)
    return Dispute(grid, cell, number.take(cell), places)


def cover(sample: Sample, where: Dispute, trust: Array) -> float:
    counts = pair_sums(where.cell, where.grid.size, sample.mass * trust, sample.mass)
    (trusted, mass), around = counts.T, window_sums(counts, where.grid.shape, 1)
    share = (trusted / (mass + 1e-300) + around[:, 0] / (around[:, 1] + 1e-300)) * (0.5 * (trusted > 0))
    share *= np.minimum(share / BY_CHANCE, 1)
    lenient = ONE_SIDE if sample.hints.side else 1
    each = EACH_ROW / lenient
    return total((1 - each) * mass * (1 - (1 - share) ** (SATURATION * lenient)) + each * trusted)


def _cost(sample: Sample, first: Start, height: Array, belief: Array) -> float:
    """Cliffs add in quadrature: a curve that has some may well have more."""
    each = np.minimum(CLIFF[0] + CLIFF[1] * np.log2(1 + np.abs(height) / min(first.size, first.reach)), CLIFF[2])
    return float(np.sqrt((((1.0 if sample.hints.lipschitz.any() else each) * belief**2) ** 2).sum()))


def _hidden(sample: Sample, found: Cliffs, rows: Array) -> Array:
    """Marks the cliffs whose rise the other explanation, which trusts `rows`, must also make, though in a gap."""
    assert sample.line is not None
    x, y = sample.line[rows], sample.plain[rows]
    left, right = np.searchsorted(x, found.before, "right"), np.searchsorted(x, found.after)
    hidden = np.zeros(len(left), np.bool_)
    for k in np.flatnonzero((left > 0) & (right < len(x))):
        in_gap = x[left[k] - 1] < found.before[k] or x[right[k]] > found.after[k]
        rise = ranked(y[right[k] : right[k] + 3]) - ranked(y[max(left[k] - 3, 0) : left[k]])
        hidden[k] = in_gap and rise / found.height[k] > 0.6
    return hidden


def _line_cliffs(sample: Sample, first: Start, where: Dispute, old: Array, new: Array) -> float:
    """What the new rows save. Away from the dispute the old cliffs stand for both, so that chance there has no say."""
    assert sample.line is not None
    found = [cliffs_of(sample, first, rows) for rows in (old, new)]
    if not any(len(cliffs.before) for cliffs in found):
        return 0.0
    disputed, counted = np.concatenate([[0], np.cumsum(where.place > 0)]), []
    for cliffs, other in zip(found, (new, old), strict=True):
        ends = np.searchsorted(sample.line, cliffs.before), np.searchsorted(sample.line, cliffs.after, "right")
        place = np.maximum(where.place[ends[0]], where.place[ends[1] - 1])
        lone = np.bincount(place, cliffs.belief**2)[place] < cliffs.belief**2 + 0.25
        inside = (disputed[ends[1]] > disputed[ends[0]]) & ~(lone & _hidden(sample, cliffs, other))
        lone &= (place != where.place[0]) & (place != where.place[-1]) & (not sample.hints.lipschitz.any())
        counted.append(inside * np.where(lone, np.sqrt(ONE_SIDED), 1))
    elsewhere = _cost(sample, first, found[0].height, found[0].belief * (counted[0] == 0))
    before, after = (
        _cost(sample, first, f.height, f.belief * inside) for f, inside in zip(found, counted, strict=True)
    )
    return float(np.hypot(elsewhere, before) - np.hypot(elsewhere, after))


def _rim_cliffs(sample: Sample, first: Start, where: Dispute, own: Array, other: Array, fitted: Array) -> float:
    """The cost of the cliffs around the rows of `own` that `other` lacks, as seen from the curve `fitted`."""
    axes = [[*sample.rulers].index(j) for j in where.grid.inputs]
    axes = [a for a in axes if not sample.factors[a]] or axes * (len(axes) > 1)
    if not axes:
        return 0.0
    U, height, shared = sample.unit[:, axes], sample.y - fitted, np.flatnonzero(own & other)
    found = np.zeros((where.places + 1, 2))
    for place in np.flatnonzero(np.bincount(where.place[own & ~other], minlength=2)[1:] >= 5) + 1:
        inner = np.flatnonzero(own & ~other & (where.place == place))
        found[place] = cliff_around(U, height, inner, shared, sample.labels.floor)
        cost = RIM * _cost(sample, first, found[place, :1], np.ones(1))
        found[place, 1] *= min(1.0, SMALL_RIM * (sample.mass @ (where.place == place)) / cost)
    return RIM * _cost(sample, first, *found.T)


def foresee(sample: Sample, first: Start, state: State, trust: Array, seen_from: Array | None = None) -> Margin:
    """The terms that need no fit. `seen_from` stands for the curve without the rows that the proposal drops."""
    present = state.covering(trust)
    old, new = present > 0.5, trust > 0.5
    where = dispute(sample, state, old != new)
    if sample.line is not None:
        saved = _line_cliffs(sample, first, where, old, new)
    else:
        saved = _rim_cliffs(sample, first, where, old, new, first.pilot if seen_from is None else seen_from)
        saved -= _rim_cliffs(sample, first, where, new, old, state.fitted)
    return Margin(cover(sample, where, trust) - cover(sample, where, present), saved)


def rows_around(sample: Sample, where: Dispute, patch: Array) -> Array:
    if sample.line is None:
        return (window_sums(np.bincount(where.cell, patch, where.grid.size), where.grid.shape, 1) > 0)[
            where.cell
        ] & ~patch
    (first, last), around = np.flatnonzero(patch)[[0, -1]], np.zeros(len(patch), np.bool_)
    around[max(first - ROWS_PER_PLACE, 0) : first] = around[last + 1 : last + 1 + ROWS_PER_PLACE] = True
    return around


def straight_way(sample: Sample, where: Dispute, patch: Array, fitted: Array) -> tuple[Array, Array]:
    """The line or plane through a curve around a patch of cells, and the rows around it, if they enclose it."""
    around = rows_around(sample, where, patch)
    U = sample.unit[:, [[*sample.rulers].index(j) for j in where.grid.inputs]]
    if around.sum() <= U.shape[1] + 1:
        return fitted, around & False
    flat = np.column_stack([np.ones(len(patch)), U - U[around].mean(axis=0)])
    enclosed = (flat[patch, 1:].mean(axis=0) ** 2).sum() < (flat[around, 1:] ** 2).sum(axis=1).mean()
    return flat @ np.linalg.lstsq(flat[around], fitted[around])[0], around & enclosed


def _detour(sample: Sample, first: Start, where: Dispute, old: State, new: State) -> float:
    """Where two curves part and meet again, the one that holds the bump between them makes a detour."""
    gain, sheets = 0.0, old.belongs[FIRST_SHEET:]
    swapped = (old.trust - new.trust) * (1 - sheets[sheets @ sample.mass > WIDESPREAD].sum(axis=0))
    for place in range(1, where.places + 1):
        patch = where.place == place
        straight, around = straight_way(sample, where, patch, (old.fitted + new.fitted) / 2)
        if (share := sample.mass @ patch) < LOCAL and around.any():
            straight = straight if len(where.grid.inputs) == len(sample.rulers) else first.pilot
            bump = (old.fitted - new.fitted)[patch]
            held = (
                (old.fitted - straight)[patch] @ bump / (bump @ bump + 1e-300)
            )  # 1 if all in the old, 0 if in the new
            winner, loser = (new, old) if held > 0.5 else (old, new)
            if ranked(winner.scale[patch]) > CAPPED * min(ranked(loser.scale[patch]), ranked(winner.scale[around])):
                rows = min(np.maximum(side * swapped[patch], 0).mean() for side in (-1, 1))  # a bridge is no other way
                gain += DETOUR * share * min(1.0, rows / 0.12) * np.clip(3 * (held - 0.5), -1, 1)
    return float(gain)


def _log_density(state: State, rival: State) -> Array:
    """A row that is rejected can be explained as well as its rival explains it, so that tightness decides nothing."""
    rejected = 1 - state.mixture.shares[state.cell, HONEST]
    rejected[rival.scale > SPANS_BOTH * state.scale] = 1.0  # its density is already shared between two populations
    return np.log(np.maximum(state.density[0], rejected * rival.density[1] * (1 - state.trust)) + 1e-300)


def apart(old: State, new: State) -> Array:
    """How far two curves lie from each other at each row, in noise scales."""
    return np.abs(old.fitted - new.fitted) / np.maximum(np.minimum(old.scale, new.scale), old.quietest())


def compare(sample: Sample, first: Start, old: State, new: State, same_rows: bool) -> Margin:
    """`same_rows` says that the proposal was about the curve, and not about which rows to trust."""
    margin = foresee(sample, first, old, new.covering(old.trust), new.fitted)
    moved = apart(old, new)
    differs = (np.abs(old.trust - new.trust) > 0.2) | same_rows
    place, wider = dispute(sample, old, differs).place, np.maximum(old.scale, new.scale)
    # Where the curves lie apart, or only one has rows, the question is which is true, and not how many there are.
    both = np.minimum(*(np.bincount(old.cell, state.trust) for state in (old, new))) > 0.1 * np.bincount(old.cell)
    which = (np.abs(old.fitted - new.fitted) > CLEAR * wider) | ~both[old.cell]
    clear = np.bincount(place, differs * np.where(which, 1, -1)) > 0
    other_noise = (wider > OTHER_NOISE * np.minimum(old.scale, new.scale)) & (len(wider) >= SURE_NOISE)
    counted = np.where(place > 0, ~clear[place], other_noise)
    weight = np.maximum(old.trust, new.trust) * (counted & (wider > FAINTEST * old.noise.level))
    weight *= (sample.repeat < 0) & (old.honest == new.honest).all()  # a point mass has no density to compare
    gained = (weight * sample.mass) @ np.clip(_log_density(new, old) - _log_density(old, new), -SURPRISE, SURPRISE)
    rows = sample.weight.sum()
    gained -= np.clip(gained, -1 / rows, 1 / rows) + SHEET * np.log(rows) / rows * (len(new.level) - len(old.level))
    gained -= (
        SHEET_ROW
        * sample.mass
        @ (new.belongs[FIRST_SHEET:].sum(axis=0) * old.trust - old.belongs[FIRST_SHEET:].sum(axis=0) * new.trust)
    )
    if old.wander is None and new.wander is not None:  # only its likelihood can speak for it
        margin = Margin(min(margin.cover, 0.0), min(margin.cliffs, 0.0))
        gained += TUNED[0] * max(old.smoother.freedom_along(sample.hints.time) - TUNED[1], 0) / rows - WANDER
    swapped = dispute(sample, old, (moved > 3) & (np.abs(old.trust - new.trust) > 0.5))
    return margin._replace(detour=_detour(sample, first, swapped, old, new), likelihood=float(gained))
