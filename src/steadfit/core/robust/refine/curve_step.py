"""The refinement's first step: fit the curve to the trusted rows. Through a link, this is a step of Fisher scoring."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State

LEAST_SLOPE = 0.1  # of a link, times the least noise: less follows means closer to 0, and lets the spline swing there
LONGEST_STEP = 1.5  # of a link's predictor in one round: a longer step can overshoot by orders of magnitude
HELD_NOISE = 0.25  # of the rows: if the noise of more is held at its least size, the labels are rare events
LEAST_VARIANCE = 0.02  # of the mean slope, added to each row's: less lets one event where none is expected pull hard
STEP_TOLERANCE = 0.1  # in noise scales: a mean error of the linearised link that counts as converged


def _linked_scale(sample: Sample, state: State) -> Array | None:
    """A scale that follows the link, for rows whose weights cannot follow the learnt noise.

    The noise of rare events is held at a least size, for judging them. Their true variance is in proportion to the
    link's slope, as that of Poisson and binomial labels is. A field is weighted evenly in the predictor.
    """
    if not (state.smoother.is_field or np.mean(state.scale <= state.noise.floor) > HELD_NOISE):
        return None
    slope = state.response.slope(state.predictor, sample.y)
    variance = (slope + LEAST_VARIANCE * (sample.mass @ slope)) ** (2 if state.smoother.is_field else 1)
    mass = sample.mass * (state.trust + 1e-9)
    return np.asarray(np.sqrt(variance * (mass @ state.scale**2) / (mass @ variance)))


def _fitting_scale(sample: Sample, state: State) -> Array | float:
    if not state.response.link.is_identity and (scale := _linked_scale(sample, state)) is not None:
        return scale
    if state.smoother.is_field:
        return max(state.noise.level, state.noise.floor)
    return np.maximum(state.scale, state.min_scale())


def precision(sample: Sample, state: State) -> Array:
    """Each row's weight in the fit of the curve: its trust over its noise's variance, times the other factors.

    A Matern field is taken to be rougher where its noise is wider, and by as much. Their ratio is then the same
    everywhere, and so is the weight. Else a rough place would pass for a noisy one, and be smoothed flat.
    """
    scale = _fitting_scale(sample, state) * sample.noise_factor
    cell_factor = (state.weight_factor[:, 1] / state.dispersion).take(state.cell)
    return np.asarray(sample.weight * state.trust * state.misfit_weight * cell_factor / (scale * scale))


def least_slope(state: State) -> float:
    return LEAST_SLOPE * state.min_scale()


def known_part(sample: Sample, state: State) -> Array | float:
    """What is added to the spline before the link: a log's routines and wander."""
    offset = sample.hints.offset
    return sample.offset if offset is None or offset.link.is_identity else sample.linked_offset


def working_rows(sample: Sample, state: State) -> tuple[Array, Array]:
    """The labels that the spline is fitted to, and their weights."""
    if state.response.is_linear:
        return sample.adjusted, precision(sample, state)
    labels, slope = state.response.working(state.predictor, sample.y, least_slope(state))
    weight = precision(sample, state)
    # A lone row far above an exponential makes it overshoot. A field's rescaled variance does not give the leverage.
    if state.response.link.name == "log" and not state.smoother.is_field:
        reach = LONGEST_STEP / np.clip(weight * state.variance, 1e-9, 1)  # over the row's leverage
        labels = np.clip(labels, state.predictor - reach, state.predictor + reach)
    return labels - known_part(sample, state), weight * slope**2


def working_residuals(sample: Sample, state: State) -> tuple[Array, Array]:
    """The residuals in which new terms are sought, and their weights. Both are in the spline's units."""
    residual, weight = np.clip(state.residual, -4 * state.scale, 4 * state.scale), precision(sample, state)
    if state.response.is_linear:
        return residual, weight
    _, slope = state.response.working(state.predictor, sample.y, least_slope(state))
    return residual / slope, weight * slope**2


def _apply_response(sample: Sample, state: State) -> bool:
    """Turns the spline's values and variances into those of the mean. Returns whether the step was short."""
    response, before, spline = state.response, state.predictor, state.fitted
    longest = np.inf if response.link.is_identity else LONGEST_STEP
    state.predictor = before + np.clip(spline - before, -longest, longest)
    state.fitted, slope = response.mean(spline), response.slope(state.predictor, sample.y)
    state.variance = state.variance * slope**2  # a new array, since the refitter may keep the old
    missed = np.abs((slope - response.slope(before, sample.y)) * (spline - before)) / state.scale
    return bool(sample.mass @ (state.trust * missed) < STEP_TOLERANCE)


def fit_curve(sample: Sample, state: State, steps: int, ahead: bool = False) -> bool:
    """Updates the state's curve and residuals. Returns whether they have settled. See `Smoother.tune` for the rest."""
    smoother, (labels, weight) = state.smoother, working_rows(sample, state)
    settled, state.variance = state.refitter.refit(smoother, (sample.X, labels, weight), steps, ahead)
    state.fitted = smoother.values(sample.X) + known_part(sample, state)
    state.residual_dof = np.maximum(1 - weight * state.variance, 1e-3)
    if smoother.is_field:
        state.variance *= (state.scale / _fitting_scale(sample, state)) ** 2
    if state.response.is_linear:
        state.predictor = state.fitted
    else:
        settled &= _apply_response(sample, state)
    state.residual = sample.y - state.fitted
    return settled
