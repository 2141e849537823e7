"""The refinement's first step: fit the curve, and any wander, to the trusted rows."""

from math import log

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State
from steadfit.core.spline.stiffness import Stiffness

FADED = 0.01  # of the noise's variance: a wander that has shrunk to this is not followed further down
SHAPE_OF_SEASON = 3  # the harmonic at which the noise's power is read, for a season's stiffness


def precision(sample: Sample, state: State) -> Array:
    """Each row's weight in the fit of the curve: its trust over its noise's variance, times the other factors."""
    scale = np.maximum(state.scale, state.min_scale()) * sample.noise_factor
    cell_factor = (state.weight_factor[:, 1] / state.dispersion).take(state.cell)
    return np.asarray(sample.weight * state.trust * state.misfit_weight * cell_factor / (scale * scale))


def fit_curve(sample: Sample, state: State, steps: int, ahead: bool = False) -> bool:
    """Updates the state's curve and residuals. `steps` and `ahead` are for `Smoother.tune`, whose result it returns."""
    smoother, weight = state.smoother, precision(sample, state)
    smoother.load(sample.X, sample.y, weight if state.wander is None else _beside_wander(sample, state, weight))
    settled = smoother.tune(steps, ahead)
    rows = smoother.rows(sample.X)
    state.fitted = rows.times(smoother.coef)
    if state.wander is None:
        state.variance = rows.forms(smoother.inverse)
    else:
        time, order = sample.clock
        before, state.mean = state.wander, state.fitted.copy()
        loud = state.loudness()[order]
        known = time, np.clip(sample.y - state.mean, -1e9, 1e9)[order] / loud, weight[order] * loud**2
        state.wander, state.variance = before.improved(*known), np.empty(len(order))
        wander, state.variance[order] = state.wander.smoothed(*known) * [loud, loud**2]
        state.fitted[order] += wander
        faded = state.wander.size < min(before.size, FADED * state.noise.level**2)
        settled &= bool(faded or abs(log(state.wander.size / before.size)) < 0.1)
    state.residual, state.variance = sample.y - state.fitted, np.maximum(state.variance, 0)
    state.residual_dof = np.maximum(1 - weight * state.variance, 1e-3)
    return settled


def _beside_wander(sample: Sample, state: State, weight: Array) -> Array:
    """The rows' weights for trend and seasons, to which wander is noise. It is louder at some scales than at others."""
    assert state.wander is not None
    white, (time, _) = state.noise.level**2, sample.clock
    for part in state.smoother.parts:
        ruler = sample.axes[part.tensor.inputs[0]]
        if isinstance(part, Stiffness) and (ruler.derived or sample.hints.time in part.tensor.inputs):
            period = ruler.span / SHAPE_OF_SEASON if ruler.derived else np.inf
            part.colour = float(state.wander.colour(white, (time[-1] - time[0]) / len(time), period))
    return weight / (1 + state.wander.size * state.loudness() ** 2 * weight / np.maximum(state.trust, 1e-9))
