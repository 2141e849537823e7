"""The refinement's first step: fit the curve, and any wander, to the trusted rows."""

from math import log

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State
from steadfit.core.runtime.jit import loop, uint
from steadfit.core.spline.stiffness import Stiffness

FADED = 0.01  # of the noise's variance: a wander that has shrunk to this is not followed further down
SHAPE_OF_SEASON = 3  # the harmonic at which the noise's power is read, for a season's stiffness


@loop
def _precision(rows: tuple[Array, ...], weight_factor: Array, min_scale: float, dispersion: float, out: Array) -> None:
    weight, trust, misfit_weight, scale, spread, cell = rows
    for i in range(len(out)):
        noise = max(scale[i], min_scale) * spread[i]
        out[i] = (
            weight[i] * trust[i] * misfit_weight[i] * weight_factor[uint(cell[i]), 1] / (dispersion * noise * noise)
        )


def precision(sample: Sample, state: State) -> Array:
    rows, out = (
        (sample.weight, state.trust, state.misfit_weight, state.scale, sample.noise_factor, state.cell),
        np.empty(len(sample.y)),
    )
    _precision(rows, state.weight_factor, state.min_scale(), state.dispersion, out)
    return out


@loop
def _leverage(weight: Array, variance: Array, residual_dof: Array) -> None:
    for i in range(len(residual_dof)):
        variance[i] = max(variance[i], 0.0)
        residual_dof[i] = max(1 - weight[i] * variance[i], 1e-3)


def fit_curve(sample: Sample, state: State, steps: int, ahead: bool = False) -> bool:
    """Fits the trusted rows. Returns whether the stiffness has settled."""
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
    state.residual, state.residual_dof = sample.y - state.fitted, np.empty(len(weight))
    _leverage(weight, state.variance, state.residual_dof)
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
