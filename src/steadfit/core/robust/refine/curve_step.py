"""The refinement's first step: fit the curve to the trusted rows."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State


def precision(sample: Sample, state: State) -> Array:
    """Each row's weight in the fit of the curve: its trust over its noise's variance, times the other factors."""
    scale = np.maximum(state.scale, state.min_scale()) * sample.noise_factor
    cell_factor = (state.weight_factor[:, 1] / state.dispersion).take(state.cell)
    return np.asarray(sample.weight * state.trust * state.misfit_weight * cell_factor / (scale * scale))


def fit_curve(sample: Sample, state: State, steps: int, ahead: bool = False) -> bool:
    """Updates the state's curve and residuals. `steps` and `ahead` are for `Smoother.tune`, whose result it returns."""
    smoother, weight = state.smoother, precision(sample, state)
    smoother.load(sample.X, sample.adjusted, weight)
    settled = smoother.tune(steps, ahead)
    state.fitted, state.variance = smoother.values(sample.X) + sample.offset, smoother.variances(sample.X, weight)
    state.residual = sample.y - state.fitted
    state.residual_dof = np.maximum(1 - weight * state.variance, 1e-3)
    return settled
