"""The refinement's last step: learn the mixture, and weigh the rows."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.logs.wander import strayed
from steadfit.core.model.mixture import FIRST_SECONDARY, HONEST, JUNK, REACHED, Mixture
from steadfit.core.model.noise_shapes import normal_shape, shape_of
from steadfit.core.robust.cells import pair_sums
from steadfit.core.robust.refine.secondary_curves import fit_secondary_curves
from steadfit.core.robust.refine.shares import learn_mixture, learn_weight_factors
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State
from steadfit.core.runtime.jit import loop, uint

OVERCONFIDENT = 3.0  # how much more than its variance says the fit may be off, far from other rows
UNSURE = (0.3, 0.9)  # the trust needed to stay in, and to come in, where the fit is less sure than the noise
NO_SECONDARY_CURVES = np.zeros((0, 5))


def _strays(sample: Sample, state: State) -> Array:
    """Marks the stretches that leave trend and seasons by far more than the rows usually do, however smoothly."""
    assert state.mean is not None
    residual, found = (sample.y - state.mean) / np.maximum(state.loudness(), 1), np.zeros(len(sample.y), np.bool_)
    order = sample.clock[1][~state.excluded[sample.clock[1]]]
    found[order] = strayed(residual[order] / max(1.48 * ranked(np.abs(residual[state.trusted])), state.noise.level))
    return found


def cell_weight_factors(sample: Sample, state: State) -> Array:
    rows = state.residual, state.scale, sample.noise_factor, state.responsibility[JUNK], state.excluded, state.cell
    return learn_weight_factors(rows, len(state.weight_factor), state.grid_shape)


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
    y, residual, residual_dof, variance, scale, spread = rows
    for i in range(len(y)):
        inflation, noise = 1 / residual_dof[i], (scale[i] * spread[i]) ** 2
        doubt = variance[i] * inflation
        without[i], unsure[i] = y[i] - residual[i] * inflation, doubt > noise
        wider[i] = np.sqrt(noise + doubt * (1 + overconfident * doubt / (doubt + noise)))


@loop
def _share_out(rows: tuple[Array, ...], shares: Array, parts: Array, density: Array) -> None:
    """Turns the `parts` of each row's density into its responsibilities."""
    trust, before, scale, cell, unsure, held, excluded = rows
    for i in range(len(trust)):
        density[0, i], density[1, i] = 1e-280, shares[uint(cell[i]), HONEST]
    for k in range(len(parts)):
        for i in range(len(trust)):
            density[0, i] += parts[k, i]
    for k in range(JUNK, len(parts)):
        for i in range(len(trust)):
            parts[k, i] = 0.0 if excluded[i] else parts[k, i] / density[0, i]
    for i in range(len(trust)):
        density[0, i], density[1, i] = density[0, i] / scale[i], parts[HONEST, i] / (density[1, i] * scale[i])
        parts[HONEST, i] = trust[i]
    for i in range(len(trust)):
        if unsure[i] | held[i] | excluded[i]:
            honest, diffuse = trust[i], parts[JUNK, i]
            if unsure[i]:  # a little trust would move the fit all the way, and let in the next row
                honest = 1.0 if honest > (UNSURE[0] if before[i] > 0.5 else UNSURE[1]) else 0.0
                diffuse = 1 - honest
                for k in range(FIRST_SECONDARY, len(parts)):
                    parts[k, i] *= diffuse
            if held[i]:
                honest, diffuse = 0.0, diffuse + honest
            parts[HONEST, i], parts[JUNK, i] = honest * (not excluded[i]), diffuse * (not excluded[i])


def weigh_rows(sample: Sample, state: State, normal: bool) -> Array:
    """Learns the mixture, and returns each row's new responsibilities. A row is judged by the fit without it."""
    y, responsibility, side, secondaries = sample.y, state.responsibility, sample.hints.side, NO_SECONDARY_CURVES
    without, scale, unsure, density = (
        np.empty(len(y)),
        np.empty(len(y)),
        np.empty(len(y), np.bool_),
        np.empty((2, len(y))),
    )
    bold = state.wander is None  # a spline carries its slope into a gap, which wander does not
    rows = y, state.residual, state.residual_dof, state.variance, state.scale, sample.noise_factor
    _left_out(rows, bold * OVERCONFIDENT, without, scale, unsure)
    if state.is_flat:
        secondaries, kept = fit_secondary_curves(
            sample, responsibility[FIRST_SECONDARY:], state.is_flat, state.fitted, scale
        )
        if len(kept) < len(state.is_flat):
            responsibility, state.is_flat = (
                responsibility[[HONEST, JUNK, *(FIRST_SECONDARY + kept)]],
                tuple(state.is_flat[k] for k in kept),
            )
    level, judged = max(state.noise.level, sample.labels.floor), (y, without, scale, sample.weight, state.cell)
    shares, scores, junk = learn_mixture(
        judged, responsibility, level, side, len(state.weight_factor), state.grid_shape
    )
    shape = normal_shape() if normal else shape_of(scores)
    state.floors = _floors(sample, state, scale) if len(state.floors) else state.floors
    state.mixture = Mixture(shape, junk, secondaries, state.floors, shares, level, side)
    weighed = state.mixture.weigh(y, without, scale, state.cell)
    held = state.locked_out if bold else state.locked_out | _strays(sample, state)
    _share_out(
        (weighed.trust, state.trust, scale, state.cell, unsure, held, state.excluded), shares, weighed.parts, density
    )
    state.density = density
    return weighed.parts
