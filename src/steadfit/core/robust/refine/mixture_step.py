"""The refinement's last step: learn the mixture (the M step), and each row's responsibilities (the E step)."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.mixture import FIRST_SECONDARY, HONEST, JUNK, REACHED, RELATIVE, WIDTH, Mixture
from steadfit.core.model.noise_shapes import normal_shape, shape_of
from steadfit.core.robust.cells import pair_sums
from steadfit.core.robust.refine.holes import explained_by_holes
from steadfit.core.robust.refine.secondary_curves import MIN_RESPONSIBILITY, fit_secondary_curve
from steadfit.core.robust.refine.shares import learn_mixture, learn_weight_factors
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State
from steadfit.core.runtime.jit import loop, uint

LEAST_CHANCE = 0.002  # of an outcome, in comparing two curves: less lets one surprise decide
OVERCONFIDENT = 3.0  # far from other rows, so many times the fit's variance is added to it: less rejects steep ends
# Where the fit is less certain than the noise, a row is trusted fully or not at all. These are the thresholds.
TRUST_TO_STAY, TRUST_TO_ENTER = 0.3, 0.9


def cell_weight_factors(sample: Sample, state: State) -> Array:
    """The new `State.weight_factor`."""
    rows = state.residual, state.scale, sample.noise_factor, state.responsibility[JUNK], state.excluded, state.cell
    return learn_weight_factors(rows, state.grid.size, state.grid_shape)


def _floors(sample: Sample, state: State, scale: Array) -> Array:
    """Learns the honest share of the rows on each floor.

    A sensor that sticks at the floor where the curve is far from it sticks as often where the curve is on it.
    """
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
    """Fills in the leave-one-out fit, a label's standard deviation around it, and where its own error dominates."""
    y, residual, residual_dof, variance, scale, noise_factor = rows
    for i in range(len(y)):
        inflation, noise = 1 / residual_dof[i], (scale[i] * noise_factor[i]) ** 2
        fit_variance = variance[i] * inflation
        without[i], unsure[i] = y[i] - residual[i] * inflation, fit_variance > noise
        wider[i] = np.sqrt(noise + fit_variance * (1 + overconfident * fit_variance / (fit_variance + noise)))


@loop
def _normalise(rows: tuple[Array, ...], shares: Array, parts: Array, density: Array) -> None:
    """Turns each component's part of a row's density into its responsibility, in place. Fills `State.density`."""
    trust, before, scale, cell, unsure, locked_out, excluded = rows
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
        if unsure[i] | locked_out[i] | excluded[i]:
            honest, diffuse = trust[i], parts[JUNK, i]
            if unsure[i]:  # a little trust would move the fit all the way, and let in the next row
                honest = 1.0 if honest > (TRUST_TO_STAY if before[i] > 0.5 else TRUST_TO_ENTER) else 0.0
                diffuse = 1 - honest
                for k in range(FIRST_SECONDARY, len(parts)):
                    parts[k, i] *= diffuse
            if locked_out[i]:
                honest, diffuse = 0.0, diffuse + honest
            parts[HONEST, i], parts[JUNK, i] = honest * (not excluded[i]), diffuse * (not excluded[i])


def _secondary_curves(sample: Sample, state: State, scale: Array) -> dict[int, Array]:
    """Refits each secondary curve. Those that have lost their rows or merged with the main curve are left out."""
    curves = {}
    for k, (own, flat) in enumerate(zip(state.secondaries, state.is_flat, strict=True)):
        weight = own * sample.weight * (own > MIN_RESPONSIBILITY)
        if (curve := fit_secondary_curve(sample.y, state.fitted, scale, weight, flat)) is not None:
            if sample.labels.step:  # else one value of a count would pass for a level with no noise
                curve[WIDTH] = max(curve[WIDTH], sample.labels.floor * (1 - curve[RELATIVE]))
            curves[k] = curve
    return curves


def _as_outcomes(sample: Sample, without: Array, density: Array) -> None:
    """Gives rows of yes or no their Bernoulli probability in `density`. A continuous law would favour a flat curve."""
    assert sample.outcomes is not None
    no, yes = sample.outcomes
    coded = (sample.y == no) | (sample.y == yes)
    chance = np.clip(1 - np.abs(sample.y - np.clip(without, no, yes)) / (yes - no), LEAST_CHANCE, 1)
    density[:, coded] = chance[coded] / (yes - no)


def weigh_rows(sample: Sample, state: State, normal: bool) -> Array:
    """Updates the state's mixture, and returns new responsibilities. Each row is judged by the fit without it.

    With `normal`, the noise is taken to be normal and its shape is not learnt.
    """
    y, responsibility, side = sample.y, state.responsibility, sample.hints.side
    without, scale, unsure = np.empty(len(y)), np.empty(len(y)), np.empty(len(y), np.bool_)
    rows = y, state.residual, state.residual_dof, state.variance, state.scale, sample.noise_factor
    _left_out(rows, 0.0 if state.smoother.is_field else OVERCONFIDENT, without, scale, unsure)
    if len(curves := _secondary_curves(sample, state, scale)) < len(state.is_flat):
        responsibility = responsibility[[HONEST, JUNK, *(FIRST_SECONDARY + k for k in curves)]]
        state.is_flat = tuple(state.is_flat[k] for k in curves)
    level, judged = max(state.noise.level, sample.labels.floor), (y, without, scale, sample.weight, state.cell)
    per_level = (linear := state.response.link.is_identity) / level
    shares, scores, junk = learn_mixture(judged, responsibility, per_level, side, state.grid.size, state.grid_shape)
    if state.plain_noise:  # junk that gathers in places would stand in for a noise that varies
        shares[:] = np.bincount(state.cell, minlength=len(shares)) @ shares / len(y)
    shape, secondaries = (
        normal_shape() if normal or sample.outcomes else shape_of(scores),
        np.array([*curves.values()]).reshape(-1, 5),
    )
    state.floors, state.density = _floors(sample, state, scale), np.empty((2, len(y)))
    state.mixture = Mixture(shape, junk, secondaries, state.floors, shares, level, side, not linear)
    trust, _, parts = state.mixture.weigh(y, without, scale, state.cell)
    known = trust, state.trust, scale, state.cell, unsure, state.locked_out, state.excluded
    _normalise(known, shares, parts, state.density)
    if sample.more_rulers:
        honest = explained_by_holes(sample, state) & ~state.excluded & ~state.locked_out
        parts[:, honest] = (np.arange(len(parts)) == HONEST)[:, None]
    if sample.outcomes:
        _as_outcomes(sample, without, state.density)
    return parts
