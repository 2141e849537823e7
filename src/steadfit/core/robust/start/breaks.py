"""Along one input: the cliffs among a set of trusted rows, and the jumps and kinks that a curve through them has."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.cliffs import Cliffs, cliffs_along
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.spline.knots import NO_JUMPS

MOST_JUMPS = 64
PLATEAU = (20, 100)  # rows on a floor that are no chance; where such runs are many, also in units of a short one
BESIDE_JUMP = 5  # rows on each side, at least
WITNESSES = 8  # rows on each side of a plain cliff: any set that has most of them has that cliff


def _scanned(sample: Sample, initial: InitialFit, trusted: Array) -> Cliffs:
    """A refinement trims the rows at a cliff, which blurs it. So each plain one is remembered, with its witnesses."""
    assert sample.only_input is not None
    rows, limit = trusted.nonzero()[0], sample.hints.lipschitz[next(iter(sample.rulers))] / sample.labels.unit
    x = sample.only_input.take(rows)
    cliffs = cliffs_along(x, sample.deseasonalised.take(rows), initial.step.take(rows), float(limit), initial.slope)
    if not len(cliffs.before) and not initial.clear_cliffs:
        return cliffs
    found = np.array(cliffs).T
    for before, after, height, _ in found[found[:, 3] == 1][:MOST_JUMPS]:
        left, right = x.searchsorted(before, "right"), x.searchsorted(after)
        sides = [rows[max(left - WITNESSES, 0) : left][::-1], rows[right : right + WITNESSES]]
        if sides[1][0] - sides[0][0] < 3 and all(
            np.ptp(sample.deseasonalised[side[:BESIDE_JUMP]]) < 0.7 * abs(height) for side in sides
        ):
            level = [
                side[np.abs(sample.deseasonalised[side] - sample.deseasonalised[side[0]]) < 0.7 * abs(height)]
                for side in sides
            ]
            initial.clear_cliffs.setdefault((before, after, height > 0), (height, level[0][::-1], level[1]))
    for (before, after, _), (height, *sides) in initial.clear_cliffs.items():
        if all(2 * np.count_nonzero(trusted[side]) > len(side) for side in sides):
            near = (found[:, 0] <= sample.only_input[sides[1][-1]]) & (found[:, 1] >= sample.only_input[sides[0][0]])
            found = np.vstack([found[~(near & (found[:, 2] * height > 0))], [before, after, height, 1.0]])
    return Cliffs(*found[np.argsort(found[:, 0])].T)


def cliffs_of(sample: Sample, initial: InitialFit, trusted: Array) -> Cliffs:
    if (key := trusted.tobytes()) not in initial.cliffs:
        initial.cliffs[key] = _scanned(sample, initial, trusted)
    return initial.cliffs[key]


def jumps_of(sample: Sample, initial: InitialFit, trusted: Array) -> Array:
    """Where the curve through these rows jumps. Each is put where it best parts all rows nearby, trusted or not."""
    if sample.only_input is None or sample.hints.given & {"lipschitz", "period"}:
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
            low, high = (ranked(sample.deseasonalised[side]) for side in sides)
            near = slice(sides[0][0], sides[1][-1] + 1)
            misses = np.minimum(np.abs(sample.deseasonalised[near] - [[low], [high]]), abs(high - low) / 2) ** 2
            cost, middles = np.cumsum(misses[0] - misses[1])[:-1], x[near][:-1] / 2 + x[near][1:] / 2
            cost[(middles <= x[near][:-1]) | (middles >= x[near][1:])] = np.inf
            if np.isfinite(cost.min()):
                best = np.flatnonzero(cost <= cost.min() + 1e-9 * (high - low) ** 2)
                jumps.append(middles[best[np.abs(middles[best] - middles[best[[0, -1]]].mean()).argmin()]])
    return np.unique(jumps)


def kinks_of(sample: Sample, trusted: Array, floors: tuple[float, ...], jumps: Array) -> Array:
    """Where the curve runs into an exact floor or ceiling, along one input."""
    if sample.only_input is None or not floors or sample.periods or "period" in sample.hints.given:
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
    hidden = np.searchsorted(sample.only_input, places[ends]) - np.searchsorted(
        sample.only_input, places[ends - 1], "right"
    )
    apart = np.diff(np.concatenate([[-np.inf], ends, [np.inf]]))
    kinks = kinks[
        (np.minimum(apart[1:], apart[:-1]) >= BESIDE_JUMP)
        & (places[ends - 1] < kinks)
        & (kinks < places[ends])
        & (hidden < BESIDE_JUMP)
    ]
    return kinks[
        np.abs(np.searchsorted(x, kinks)[:, None] - np.searchsorted(x, jumps)).min(axis=1, initial=99) > BESIDE_JUMP
    ][:MOST_JUMPS]
