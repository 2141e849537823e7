"""The refinement's last step: learn the mixture, and weigh the rows."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.logs.wander import strayed
from steadfit.core.model.mixture import FIRST_SHEET, HONEST, JUNK, REACHED, Mixture
from steadfit.core.model.noise_shapes import normal_shape, shape_of
from steadfit.core.robust.cells import pair_sums
from steadfit.core.robust.refine.secondary_curves import fit_sheets
from steadfit.core.robust.refine.shares import says, tallies
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State
from steadfit.core.runtime.jit import U, loop

OVERCONFIDENT = 3.0  # how much more than its variance says the fit may be off, far from other rows
UNSURE = (0.3, 0.9)  # the trust needed to stay in, and to come in, where the fit is less sure than the noise
NO_SHEETS = np.zeros((0, 5))


def _strays(sample: Sample, state: State) -> Array:
    """Marks the stretches that leave trend and seasons by far more than the rows usually do, however smoothly."""
    assert state.mean is not None
    residual, found = (sample.y - state.mean) / np.maximum(state.loudness(), 1), np.zeros(len(sample.y), np.bool_)
    order = sample.clock[1][~state.aside[sample.clock[1]]]
    found[order] = strayed(residual[order] / max(1.48 * ranked(np.abs(residual[state.trusted])), state.noise.level))
    return found


def says_of(sample: Sample, state: State) -> Array:
    rows = state.residual, state.scale, sample.spread, state.belongs[JUNK], state.aside, state.cell
    return says(rows, len(state.say), state.shape)


def _floors(sample: Sample, state: State, scale: Array) -> Array:
    """A value that is stuck in places far from the curve is stuck as often where the curve reaches it."""
    floors = state.floors.copy()
    for floor in floors:
        on, far = sample.y == floor[0], np.abs(state.fitted - floor[0]) > REACHED * scale
        rows, stuck = pair_sums(state.cell, state.grid.size, far, far & on).T
        if rows.sum() > 0.1 * len(far) and (on & ~far).any():
            rate = min(stuck.sum() / rows.sum(), 2 * ranked(stuck[rows > 0] / rows[rows > 0]))
            floor[2] = max(1 - rate / on[~far].mean(), 0.05)
    return floors


@loop
def _left_out(rows: tuple[Array, ...], overconfident: float, without: Array, wider: Array, unsure: Array) -> None:
    """The fit without each row, the scale of its error, and whether the fit is less sure there than the noise."""
    y, residual, free, variance, scale, spread = rows
    for i in range(len(y)):
        per_free, noise = 1 / free[i], (scale[i] * spread[i]) ** 2
        doubt = variance[i] * per_free
        without[i], unsure[i] = y[i] - residual[i] * per_free, doubt > noise
        wider[i] = np.sqrt(noise + doubt * (1 + overconfident * doubt / (doubt + noise)))


@loop
def _share_out(rows: tuple[Array, ...], shares: Array, parts: Array, density: Array) -> None:
    """Turns the `parts` of each row's density into its responsibilities."""
    trust, before, scale, cell, unsure, held, aside = rows
    for i in range(len(trust)):
        density[0, i], density[1, i] = 1e-280, shares[U(cell[i]), HONEST]
    for k in range(len(parts)):
        for i in range(len(trust)):
            density[0, i] += parts[k, i]
    for k in range(JUNK, len(parts)):
        for i in range(len(trust)):
            parts[k, i] = 0.0 if aside[i] else parts[k, i] / density[0, i]
    for i in range(len(trust)):
        density[0, i], density[1, i] = density[0, i] / scale[i], parts[HONEST, i] / (density[1, i] * scale[i])
        parts[HONEST, i] = trust[i]
    for i in range(len(trust)):
        if unsure[i] | held[i] | aside[i]:
            honest, diffuse = trust[i], parts[JUNK, i]
            if unsure[i]:  # a little trust would move the fit all the way, and let in the next row
                honest = 1.0 if honest > (UNSURE[0] if before[i] > 0.5 else UNSURE[1]) else 0.0
                diffuse = 1 - honest
                for k in range(FIRST_SHEET, len(parts)):
                    parts[k, i] *= diffuse
            if held[i]:
                honest, diffuse = 0.0, diffuse + honest
            parts[HONEST, i], parts[JUNK, i] = honest * (not aside[i]), diffuse * (not aside[i])


def weigh_rows(sample: Sample, state: State, normal: bool) -> Array:
    """Learns the mixture, and returns each row's new responsibilities. A row is judged by the fit without it."""
    y, belongs, side, sheets = sample.y, state.belongs, sample.hints.side, NO_SHEETS
    without, scale, unsure, density = (
        np.empty(len(y)),
        np.empty(len(y)),
        np.empty(len(y), np.bool_),
        np.empty((2, len(y))),
    )
    bold = state.wander is None  # a spline carries its slope into a gap, which wander does not
    rows = y, state.residual, state.free, state.variance, state.scale, sample.spread
    _left_out(rows, bold * OVERCONFIDENT, without, scale, unsure)
    if state.level:
        sheets, kept = fit_sheets(sample, belongs[FIRST_SHEET:], state.level, state.fitted, scale)
        if len(kept) < len(state.level):
            belongs, state.level = belongs[[HONEST, JUNK, *(FIRST_SHEET + kept)]], tuple(state.level[k] for k in kept)
    level, judged = max(state.noise.level, sample.labels.floor), (y, without, scale, sample.weight, state.cell)
    shares, scores, junk = tallies(judged, belongs, level, side, len(state.say), state.shape)
    shape = normal_shape() if normal else shape_of(scores)
    state.floors = _floors(sample, state, scale) if len(state.floors) else state.floors
    state.mixture = Mixture(shape, junk, sheets, state.floors, shares, level, side)
    weighed = state.mixture.weigh(y, without, scale, state.cell)
    held = state.held if bold else state.held | _strays(sample, state)
    _share_out(
        (weighed.trust, state.trust, scale, state.cell, unsure, held, state.aside), shares, weighed.parts, density
    )
    state.density = density
    return weighed.parts
