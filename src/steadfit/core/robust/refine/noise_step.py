"""The refinement's second step: learn the noise from the residuals."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.noise_shapes import WINSOR_LIMIT
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State
from steadfit.core.runtime.jit import loop, uint

ON_FLOOR = 0.1  # of the usual noise: what a row on an exact floor counts as. Less erodes the noisy rows beside it
MIN_RESIDUAL_DOF = (
    0.35  # of a row's error without it that counts as noise, so that a fit through all rows does not see none
)


@loop
def _squares(
    rows: tuple[Array, ...], weight_factor: Array, on_floor: float, side: int, squares: Array, weight: Array
) -> float:
    """What each row says of the noise's variance, and with what weight. Returns their kurtosis."""
    residual, residual_dof, trust, scale, spread, given, repeat, cell = rows
    trusted = dof = total = second = fourth = 0.0
    for i in range(len(residual_dof)):
        trusted, dof = trusted + trust[i] + 1e-9, dof + (trust[i] + 1e-9) * residual_dof[i]
    raised = max(1.0, MIN_RESIDUAL_DOF * trusted / dof)
    for i in range(len(residual_dof)):
        weight[i] = given[i] * weight_factor[uint(cell[i]), 0]
    for i in range(len(residual_dof)):
        square = residual[i] ** 2 * raised / (residual_dof[i] * spread[i] ** 2)
        squares[i] = square = min(max(square, on_floor * (repeat[i] >= 0)), (WINSOR_LIMIT * scale[i]) ** 2)
        clean = 1e-9 if side * residual[i] > 0 else 1.0  # with a hint, only the other side is known to be clean
        weight[i] = own = weight[i] * trust[i] * residual_dof[i] * raised * clean
        square /= scale[i] ** 2
        total, second, fourth = total + own, second + own * square, fourth + own * square * square
    return fourth * total / (second * second + 1e-300)


@loop
def _fit_of_noise(squares: Array, weight: Array, before: Array, scale: Array, min_scale: float) -> tuple[float, float]:
    """The mean relative square; and the mean change of the scale, which for small changes is that of its logarithm."""
    total, summed, change = 1e-300, 0.0, 0.0
    for i in range(len(scale)):
        total, summed = total + weight[i], summed + weight[i] * squares[i] / max(scale[i], min_scale) ** 2
        change += abs(scale[i] - before[i]) / np.sqrt(scale[i] * before[i])
    return summed / total, change / len(scale)


def learn_noise(sample: Sample, state: State) -> float:
    """Returns how much the scale changed."""
    before, on_floor = state.scale, 0.0
    if np.count_nonzero(state.honest_values) and (others := sample.unrepeated & state.trusted).any():
        on_floor = (ON_FLOOR * ranked(before[others])) ** 2
    rows = (
        state.residual,
        state.residual_dof,
        state.trust,
        before,
        sample.noise_factor,
        sample.weight,
        sample.value_index,
        state.cell,
    )
    squares, weight = np.empty(len(before)), np.empty(len(before))
    kurtosis = _squares(rows, state.weight_factor, on_floor, sample.hints.side, squares, weight)
    state.noise, state.scale = sample.noise_learner.fit(state.fitted, squares, weight, kurtosis)
    dispersion, change = _fit_of_noise(squares, weight, before, state.scale, state.min_scale())
    state.dispersion = max(dispersion, 0.05)
    return change
