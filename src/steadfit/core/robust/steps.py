"""The steps of the refinement: fit the curve, learn its noise, learn the mixture, and weigh the rows."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.jit import loop
from steadfit.core.robust.cells import U, pair_sums
from steadfit.core.robust.mixture import FIRST_SHEET, HONEST, JUNK, REACHED, Mixture
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.shapes import LOUDEST, normal_shape, shape_of
from steadfit.core.robust.shares import says, tallies
from steadfit.core.robust.sheets import fit_sheets
from steadfit.core.robust.state import State
from steadfit.core.robust.wander import strayed
from steadfit.core.spline.stiffness import Stiffness

ON_FLOOR = 0.1  # of the usual noise: what a row on an exact floor counts as. Less erodes the noisy rows beside it
OVERCONFIDENT = 3.0  # how much more than its variance says the fit may be off, far from other rows
LEAST_FREE = 0.35  # of a row's error without it that counts as noise, so that a fit through all rows does not see none
UNSURE = (0.3, 0.9)  # the trust needed to stay in, and to come in, where the fit is less sure than the noise
SHAPE_OF_SEASON = 3  # the harmonic at which the noise's power is read, for a season's stiffness
NO_SHEETS = np.zeros((0, 5))


@loop
def _precision(rows: tuple[Array, ...], say: Array, quietest: float, dispersion: float, out: Array) -> None:
    weight, trust, extra, scale, spread, cell = rows
    for i in range(len(out)):
        noise = max(scale[i], quietest) * spread[i]
        out[i] = weight[i] * trust[i] * extra[i] * say[U(cell[i]), 1] / (dispersion * noise * noise)


def precision(sample: Sample, state: State) -> Array:
    rows, out = (
        (sample.weight, state.trust, state.extra, state.scale, sample.spread, state.cell),
        np.empty(len(sample.y)),
    )
    _precision(rows, state.say, state.quietest(), state.dispersion, out)
    return out


@loop
def _leverage(weight: Array, variance: Array, free: Array) -> None:
    for i in range(len(free)):
        variance[i] = max(variance[i], 0.0)
        free[i] = max(1 - weight[i] * variance[i], 1e-3)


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
        settled &= bool(abs(np.log(state.wander.size / before.size)) < 0.1)
    state.residual, state.free = sample.y - state.fitted, np.empty(len(weight))
    _leverage(weight, state.variance, state.free)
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


def _strays(sample: Sample, state: State) -> Array:
    """Marks the stretches that leave trend and seasons by far more than the rows usually do, however smoothly."""
    assert state.mean is not None
    residual, found = (sample.y - state.mean) / np.maximum(state.loudness(), 1), np.zeros(len(sample.y), np.bool_)
    order = sample.clock[1][~state.aside[sample.clock[1]]]
    found[order] = strayed(residual[order] / max(1.48 * ranked(np.abs(residual[state.trusted])), state.noise.level))
    return found


def says_of(sample: Sample, state: State) -> Array:
    rows = state.residual, state.scale, sample.spread, state.belongs[JUNK], state.aside, state.cell
    return says(rows, len(state.say), state.shape)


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
    y, residual, free, variance, scale, spread = rows
    for i in range(len(y)):
        per_free, noise = 1 / free[i], (scale[i] * spread[i]) ** 2
        doubt = variance[i] * per_free
        without[i], unsure[i] = y[i] - residual[i] * per_free, doubt > noise
        wider[i] = np.sqrt(noise + doubt * (1 + overconfident * doubt / (doubt + noise)))


@loop
def _share_out(rows: tuple[Array, ...], shares: Array, parts: Array, density: Array) -> None:
    """Turns the `parts` of each row's density into its responsibilities."""
    trust, before, scale, cell, unsure, held, aside = rows
    for i in range(len(trust)):
        density[0, i], density[1, i] = 1e-280, shares[U(cell[i]), HONEST]
    for k in range(len(parts)):
        for i in range(len(trust)):
            density[0, i] += parts[k, i]
    for k in range(JUNK, len(parts)):
        for i in range(len(trust)):
            parts[k, i] = 0.0 if aside[i] else parts[k, i] / density[0, i]
    for i in range(len(trust)):
        density[0, i], density[1, i] = density[0, i] / scale[i], parts[HONEST, i] / (density[1, i] * scale[i])
        parts[HONEST, i] = trust[i]
    for i in range(len(trust)):
        if unsure[i] | held[i] | aside[i]:
            honest, diffuse = trust[i], parts[JUNK, i]
            if unsure[i]:  # a little trust would move the fit all the way, and let in the next row
                honest = 1.0 if honest > (UNSURE[0] if before[i] > 0.5 else UNSURE[1]) else 0.0
                diffuse = 1 - honest
                for k in range(FIRST_SHEET, len(parts)):
                    parts[k, i] *= diffuse
            if held[i]:
                honest, diffuse = 0.0, diffuse + honest
            parts[HONEST, i], parts[JUNK, i] = honest * (not aside[i]), diffuse * (not aside[i])


def weigh_rows(sample: Sample, state: State, normal: bool) -> Array:
    """Learns the mixture, and returns each row's new responsibilities. A row is judged by the fit without it."""
    y, belongs, side, sheets = sample.y, state.belongs, sample.hints.side, NO_SHEETS
    without, scale, unsure, density = (
        np.empty(len(y)),
        np.empty(len(y)),
        np.empty(len(y), np.bool_),
        np.empty((2, len(y))),
    )
    bold = state.wander is None  # a spline carries its slope into a gap, which wander does not
    rows = y, state.residual, state.free, state.variance, state.scale, sample.spread
    _left_out(rows, bold * OVERCONFIDENT, without, scale, unsure)
    if state.level:
        sheets, kept = fit_sheets(sample, belongs[FIRST_SHEET:], state.level, state.fitted, scale)
        if len(kept) < len(state.level):
            belongs, state.level = belongs[[HONEST, JUNK, *(FIRST_SHEET + kept)]], tuple(state.level[k] for k in kept)
    level, judged = max(state.noise.level, sample.labels.floor), (y, without, scale, sample.weight, state.cell)
    shares, scores, junk = tallies(judged, belongs, level, side, len(state.say), state.shape)
    shape = normal_shape() if normal else shape_of(scores)
    state.floors = _floors(sample, state, scale) if len(state.floors) else state.floors
    state.mixture = Mixture(shape, junk, sheets, state.floors, shares, level, side)
    weighed = state.mixture.weigh(y, without, scale, state.cell)
    held = state.held if bold else state.held | _strays(sample, state)
    _share_out(
        (weighed.trust, state.trust, scale, state.cell, unsure, held, state.aside), shares, weighed.parts, density
    )
    state.density = density
    return weighed.parts
