"""The refinement's second step: learn the noise from the residuals."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.noise_shapes import LOUDEST
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State
from steadfit.core.runtime.jit import U, loop

ON_FLOOR = 0.1  # of the usual noise: what a row on an exact floor counts as. Less erodes the noisy rows beside it
LEAST_FREE = 0.35  # of a row's error without it that counts as noise, so that a fit through all rows does not see none


@loop
def _squares(rows: tuple[Array, ...], say: Array, on_floor: float, side: int, squares: Array, weight: Array) -> float:
    """What each row says of the noise's variance, and with what weight. Returns their kurtosis."""
    residual, free, trust, scale, spread, given, repeat, cell = rows
    trusted = freedom = total = second = fourth = 0.0
    for i in range(len(free)):
        trusted, freedom = trusted + trust[i] + 1e-9, freedom + (trust[i] + 1e-9) * free[i]
    raised = max(1.0, LEAST_FREE * trusted / freedom)
    for i in range(len(free)):
        weight[i] = given[i] * say[U(cell[i]), 0]
    for i in range(len(free)):
        square = residual[i] ** 2 * raised / (free[i] * spread[i] ** 2)
        squares[i] = square = min(max(square, on_floor * (repeat[i] >= 0)), (LOUDEST * scale[i]) ** 2)
        clean = 1e-9 if side * residual[i] > 0 else 1.0  # with a hint, only the other side is known to be clean
        weight[i] = own = weight[i] * trust[i] * free[i] * raised * clean
        square /= scale[i] ** 2
        total, second, fourth = total + own, second + own * square, fourth + own * square * square
    return fourth * total / (second * second + 1e-300)


@loop
def _fit_of_noise(squares: Array, weight: Array, before: Array, scale: Array, quietest: float) -> tuple[float, float]:
    """The mean relative square; and the mean change of the scale, which for small changes is that of its logarithm."""
    total, summed, change = 1e-300, 0.0, 0.0
    for i in range(len(scale)):
        total, summed = total + weight[i], summed + weight[i] * squares[i] / max(scale[i], quietest) ** 2
        change += abs(scale[i] - before[i]) / np.sqrt(scale[i] * before[i])
    return summed / total, change / len(scale)


def learn_noise(sample: Sample, state: State) -> float:
    """Returns how much the scale changed."""
    before, on_floor = state.scale, 0.0
    if np.count_nonzero(state.honest) and (others := sample.unique & state.trusted).any():
        on_floor = (ON_FLOOR * ranked(before[others])) ** 2
    rows = state.residual, state.free, state.trust, before, sample.spread, sample.weight, sample.repeat, state.cell
    squares, weight = np.empty(len(before)), np.empty(len(before))
    kurtosis = _squares(rows, state.say, on_floor, sample.hints.side, squares, weight)
    state.noise, state.scale = sample.noise_learner.fit(state.fitted, squares, weight, kurtosis)
    dispersion, change = _fit_of_noise(squares, weight, before, state.scale, state.quietest())
    state.dispersion = max(dispersion, 0.05)
    return change
