"""The refinement's second step: learn the noise's scale from the residuals."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.link import UNCUT
from steadfit.core.model.noise_shapes import WINSOR_LIMIT
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State
from steadfit.core.runtime.jit import loop, uint

ON_FLOOR = 0.1  # in noise scales: the least residual for a row on an exact floor. Less rejects the noisy rows beside it
MIN_RESIDUAL_DOF = 0.35  # the least mean of 1 - leverage that is assumed, or a fit through all rows would see no noise


@loop
def _squares(
    rows: tuple[Array, ...], weight_factor: Array, on_floor: float, side: int, squares: Array, weight: Array
) -> float:
    """Fills in each row's winsorised estimate of the noise's variance, and its weight. Returns their kurtosis."""
    (noise_factor, given, value_index), (residual, residual_dof, trust, scale, cell) = rows[:3], rows[3:]
    trusted = dof = total = second = fourth = 0.0
    for i in range(len(residual_dof)):
        trusted, dof = trusted + trust[i] + 1e-9, dof + (trust[i] + 1e-9) * residual_dof[i]
    raised = max(1.0, MIN_RESIDUAL_DOF * trusted / dof)
    for i in range(len(residual_dof)):
        weight[i] = given[i] * weight_factor[uint(cell[i]), 0]
    for i in range(len(residual_dof)):
        square = residual[i] ** 2 * raised / (residual_dof[i] * noise_factor[i] ** 2)
        squares[i] = square = min(max(square, on_floor * (value_index[i] >= 0)), (WINSOR_LIMIT * scale[i]) ** 2)
        clean = 1e-9 if side * residual[i] > 0 else 1.0  # with a hint, only the other side is known to be clean
        weight[i] = own = weight[i] * trust[i] * residual_dof[i] * raised * clean
        square /= scale[i] ** 2
        total, second, fourth = total + own, second + own * square, fourth + own * square * square
    return fourth * total / (second * second + 1e-300)


@loop
def _dispersion_and_change(
    squares: Array, weight: Array, before: Array, scale: Array, min_scale: float
) -> tuple[float, float]:
    """The mean square in units of the new scale; and the mean relative change of the scale since `before`."""
    total, summed, change = 1e-300, 0.0, 0.0
    for i in range(len(scale)):
        total, summed = total + weight[i], summed + weight[i] * squares[i] / max(scale[i], min_scale) ** 2
        change += abs(scale[i] - before[i]) / np.sqrt(scale[i] * before[i])
    return summed / total, change / len(scale)


def learn_noise(sample: Sample, state: State) -> float:
    """Updates the state's noise, scale and dispersion. Returns the mean relative change of the scale."""
    before, on_floor = state.scale, 0.0
    if np.count_nonzero(state.honest_values) and (others := sample.unrepeated & state.trusted).any():
        on_floor = (ON_FLOOR * ranked(before[others])) ** 2
    fixed = sample.noise_factor, sample.weight, sample.value_index
    rows = *fixed, state.residual, state.residual_dof, state.trust, before, state.cell
    squares, weight = np.empty(len(before)), np.empty(len(before))
    kurtosis = _squares(rows, state.weight_factor, on_floor, sample.hints.side, squares, weight)
    if state.response.cuts != UNCUT:
        weight[state.response.censors(state.predictor, sample.y)] = 0.0
    state.noise, state.scale = sample.noise_learner.fit(state.fitted, squares, weight, kurtosis, state.plain_noise)
    dispersion, change = _dispersion_and_change(squares, weight, before, state.scale, state.min_scale())
    state.dispersion = max(dispersion, 0.05)
    return change
