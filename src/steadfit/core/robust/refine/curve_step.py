"""The refinement's first step: fit the curve to the trusted rows."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State


def _fitting_scale(state: State) -> Array | float:
    if state.smoother.is_field:
        return max(state.noise.level, state.noise.floor)
    return np.maximum(state.scale, state.min_scale())


def precision(sample: Sample, state: State) -> Array:
    """Each row's weight in the fit of the curve: its trust over its noise's variance, times the other factors.

    A Matern field is taken to be rougher where its noise is wider, and by as much. Their ratio is then the same
    everywhere, and so is the weight. Else a rough place would pass for a noisy one, and be smoothed flat.
    """
    scale = _fitting_scale(state) * sample.noise_factor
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
    if smoother.is_field:
        state.variance *= (state.scale / _fitting_scale(state)) ** 2
    return settled
