"""Along one input: the cliffs among a set of trusted rows, and the jumps and kinks that a curve through them has."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.labels import is_steps
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.cliffs import TURN, Cliffs, cliffs_along
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.spline.knots import NO_JUMPS

MOST_JUMPS = 64  # of one curve: each takes three more coefficients
PLATEAU = (20, 100)  # rows in a run on a floor, for its ends to be kinks; and where runs are many, times a short run
BESIDE_JUMP = 5  # the fewest rows on each side of a jump or kink: with fewer, the curve is not held there
FEW_ROWS = 300  # with more, a pulse's rise has rows on it, and a step between two designed values has many beside it
FEWEST_SITES = 20  # distinct inputs: among fewer, a steep rise between two of them explains a step as well as a jump
SAME_LEVEL, SETTLED_SHARE = 0.15, 0.15  # a curve settles at a level if this share of its rows is so near, in cliffs
PULSE_BELIEF = (
    0.6  # in the cliff that starts a pulse: more rejects the quiet stretch, less keeps a late-starting sensor
)
RAMP_ROWS = 2  # rejected rows partway up a cliff that count as witnesses of a ramp: one may be junk
WITNESSES = 8  # rows on each side of a certain cliff: any set of rows that has most of them has that cliff


def _on_ramps(sample: Sample, initial: InitialFit, rows: Array, cliffs: Cliffs) -> Array:
    """The rows that climb in order between the two sides of a cliff among `rows`, where they are most of its gap."""
    x, y, found = sample.only_input, sample.adjusted, [rows[:0]]
    assert x is not None
    starts, stops = x.searchsorted(cliffs.before, "right"), x.searchsorted(cliffs.after)
    for start, stop in np.column_stack([starts, stops])[stops - starts >= RAMP_ROWS][:MOST_JUMPS]:
        foot, top = rows[rows.searchsorted(start) - 1], rows[rows.searchsorted(stop)]
        climb, slack = (y[start:stop] - y[foot]) * np.sign(y[top] - y[foot]), TURN * initial.step[foot]
        partway = np.flatnonzero((climb > -slack) & (climb < abs(y[top] - y[foot]) + slack))
        if len(partway) >= max(RAMP_ROWS, (stop - start) / 2) and np.diff(climb[partway]).min() > -slack:
            found.append(start + partway)
    return np.concatenate(found)


def _scanned(sample: Sample, initial: InitialFit, trusted: Array) -> Cliffs:
    """The cliffs among the `trusted` rows. Certain ones are also recorded in `initial`, with their witnesses.

    A refinement rejects the rows next to a cliff, and so could hide it. The record keeps it from being forgotten.
    """
    all_x, y, rows = sample.only_input, sample.adjusted, trusted.nonzero()[0]
    assert all_x is not None
    x, limit = all_x.take(rows), sample.hints.lipschitz[next(iter(sample.rulers))] / sample.labels.unit
    cliffs = cliffs_along(x, y.take(rows), initial.step.take(rows), float(limit), initial.slope)
    if len(cliffs.before) and len(ramps := _on_ramps(sample, initial, rows, cliffs)):  # rejecting a ramp makes no cliff
        x = all_x.take(rows := np.union1d(rows, ramps))
        cliffs = cliffs_along(x, y.take(rows), initial.step.take(rows), float(limit), initial.slope)
    if not len(cliffs.before) and not initial.clear_cliffs:
        return cliffs
    found = np.array(cliffs).T
    for before, after, height, _ in found[found[:, 3] == 1][:MOST_JUMPS]:
        left, right = x.searchsorted(before, "right"), x.searchsorted(after)
        sides = [rows[max(left - WITNESSES, 0) : left][::-1], rows[right : right + WITNESSES]]
        if sides[1][0] - sides[0][0] < 3 and all(np.ptp(y[side[:BESIDE_JUMP]]) < 0.7 * abs(height) for side in sides):
            level = [side[np.abs(y[side] - y[side[0]]) < 0.7 * abs(height)] for side in sides]
            initial.clear_cliffs.setdefault((before, after, height > 0), (height, level[0][::-1], level[1]))
    for (before, after, _), (height, *sides) in initial.clear_cliffs.items():
        if all(2 * np.count_nonzero(trusted[side]) > len(side) for side in sides):
            near = (found[:, 0] <= all_x[sides[1][-1]]) & (found[:, 1] >= all_x[sides[0][0]])
            found = np.vstack([found[~(near & (found[:, 2] * height > 0))], [before, after, height, 1.0]])
    return Cliffs(*found[np.argsort(found[:, 0])].T)


def _starts_pulse(sample: Sample, trusted: Array, cliffs: Cliffs) -> bool:
    """Whether few rows have one cliff, between a quiet stretch and a curve that settles at that stretch's level."""
    if len(cliffs.before) != 1 or sample.total > FEW_ROWS or sample.only_input is None:
        return False
    x, y, near = sample.only_input, sample.adjusted, SAME_LEVEL * abs(cliffs.height[0])
    quiet, rest = sorted((y[trusted & (x <= cliffs.before[0])], y[trusted & (x >= cliffs.after[0])]), key=len)
    if len(quiet) < BESIDE_JUMP:
        return False
    level = ranked(quiet)
    return bool(ranked(np.abs(quiet - level)) < near and np.mean(np.abs(rest - level) < near) > SETTLED_SHARE)


def cliffs_of(sample: Sample, initial: InitialFit, trusted: Array) -> Cliffs:
    if (key := trusted.tobytes()) not in initial.cliffs:
        cliffs = _scanned(sample, initial, trusted)
        if _starts_pulse(sample, trusted, cliffs):
            cliffs = cliffs._replace(belief=np.minimum(cliffs.belief, PULSE_BELIEF))
        initial.cliffs[key] = cliffs
    return initial.cliffs[key]


def jumps_of(sample: Sample, initial: InitialFit, trusted: Array) -> Array:
    """Where the curve through these rows jumps. Each is put where it best parts all rows nearby, trusted or not."""
    if sample.only_input is None or sample.hints.given & {"lipschitz", "period"}:
        return NO_JUMPS
    if sample.total <= FEW_ROWS and len(sample.gaps[1]) + 1 < FEWEST_SITES and not is_steps(sample.y):
        return NO_JUMPS
    if not len((found := cliffs_of(sample, initial, trusted)).before):
        return NO_JUMPS
    x, rows = sample.only_input, trusted.nonzero()[0]
    places = x.take(rows)
    jumps: list[float] = []
    for before, after, belief in zip(found.before, found.after, found.belief, strict=True):
        left, right = places.searchsorted(before, "right"), places.searchsorted(after)
        if belief > 0.5 and left >= BESIDE_JUMP and right + BESIDE_JUMP <= len(rows) and len(jumps) < MOST_JUMPS:
            sides = rows[left - BESIDE_JUMP : left], rows[right : right + BESIDE_JUMP]
            low, high = (ranked(sample.adjusted[side]) for side in sides)
            near = slice(sides[0][0], sides[1][-1] + 1)
            misses = np.minimum(np.abs(sample.adjusted[near] - [[low], [high]]), abs(high - low) / 2) ** 2
            cost, middles = np.cumsum(misses[0] - misses[1])[:-1], x[near][:-1] / 2 + x[near][1:] / 2
            cost[(middles <= x[near][:-1]) | (middles >= x[near][1:])] = np.inf
            if np.isfinite(cost.min()):
                best = np.flatnonzero(cost <= cost.min() + 1e-9 * (high - low) ** 2)
                jumps.append(middles[best[np.abs(middles[best] - middles[best[[0, -1]]].mean()).argmin()]])
    return np.unique(jumps)


def kinks_of(sample: Sample, trusted: Array, floors: tuple[float, ...], jumps: Array) -> Array:
    """Where the curve runs into an exact floor or ceiling, along one input."""
    if sample.only_input is None or not floors or np.ndim(sample.offset) or "period" in sample.hints.given:
        return NO_JUMPS
    x, on = sample.only_input[trusted], np.isin(sample.y[trusted], floors)
    places, starts, rows = np.unique(x, return_index=True, return_counts=True)
    flat = np.concatenate([[False], np.add.reduceat(on, starts) == rows, [False]])
    first, end = np.flatnonzero(flat[1:] != flat[:-1]).reshape(-1, 2).T
    lengths = np.append(starts, len(x))[end] - starts[first]
    long = lengths >= max(PLATEAU[0], PLATEAU[1] * ranked(np.append(lengths, 0), 0.3) * (len(lengths) > MOST_JUMPS / 4))
    ends = np.union1d(first[long], end[long])
    ends = ends[(ends >= BESIDE_JUMP) & (ends <= len(places) - BESIDE_JUMP)]
    kinks = places[ends - 1] / 2 + places[ends] / 2
    rejected_there = sample.only_input.searchsorted(places[ends])
    rejected_there -= sample.only_input.searchsorted(places[ends - 1], "right")
    apart = np.diff(np.concatenate([[-np.inf], ends, [np.inf]]))
    from_jump = np.abs(x.searchsorted(kinks)[:, None] - x.searchsorted(jumps)).min(axis=1, initial=99)
    alone = (np.minimum(apart[1:], apart[:-1]) >= BESIDE_JUMP) & (from_jump > BESIDE_JUMP)
    well_placed = (places[ends - 1] < kinks) & (kinks < places[ends]) & (rejected_there < BESIDE_JUMP)
    return kinks[alone & well_placed][:MOST_JUMPS]
