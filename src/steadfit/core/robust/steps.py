"""The steps of the refinement: fit the curve, learn its noise, learn the mixture, and weigh the rows."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.robust.mixture import FIRST_SHEET, HONEST, JUNK, REACHED, Mixture
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.shapes import LOUDEST, normal_shape, shape_of
from steadfit.core.robust.shares import says, tallies
from steadfit.core.robust.sheets import fit_sheets
from steadfit.core.robust.state import State
from steadfit.core.robust.wander import strayed
from steadfit.core.spline.stiffness import Stiffness

ON_FLOOR = 0.1  # of the usual noise: what a row on an exact floor counts as. Less erodes the noisy rows beside it
APPROACHING = 6.0  # in noise scales: rejected rows so near the curve suggest others that are nearer still
OVERCONFIDENT = 3.0  # how much more than its variance says the fit may be off, far from other rows
LEAST_FREE = 0.35  # of a row's error without it that counts as noise, so that a fit through all rows does not see none
UNSURE = (0.3, 0.9)  # the trust needed to stay in, and to come in, where the fit is less sure than the noise
SHAPE_OF_SEASON = 3  # the harmonic at which the noise's power is read, for a season's stiffness


def precision(sample: Sample, state: State) -> Array:
    variance = state.dispersion * (np.maximum(state.scale, state.quietest()) * sample.spread) ** 2
    return sample.weight * state.trust * state.extra * state.say[state.cell, 1] / variance


def fit_curve(sample: Sample, state: State, steps: int, ahead: bool = False) -> bool:
    """Fits the trusted rows. Returns whether the stiffness has settled."""
    smoother, weight = state.smoother, precision(sample, state)
    smoother.load(sample.X, sample.y, weight if state.wander is None else _beside_wander(sample, state, weight))
    settled = smoother.tune(steps, ahead)
    rows = smoother.rows(sample.X)
    state.fitted = rows.times(smoother.coef)
    if state.wander is None:
        state.variance = np.maximum(rows.forms(smoother.inverse), 0)
    else:
        time, order = sample.clock
        before, state.mean = state.wander, state.fitted.copy()
        loud = state.loudness()[order]
        known = time, np.clip(sample.y - state.mean, -1e9, 1e9)[order] / loud, weight[order] * loud**2
        state.wander, state.variance = before.improved(*known), np.empty(len(order))
        wander, state.variance[order] = state.wander.smoothed(*known) * [loud, loud**2]
        state.fitted[order] += wander
        settled &= bool(abs(np.log(state.wander.size / before.size)) < 0.1)
    state.free = np.maximum(1 - weight * state.variance, 1e-3)
    return settled


def _beside_wander(sample: Sample, state: State, weight: Array) -> Array:
    """The rows' weights for trend and seasons, to which wander is noise. It is louder at some scales than at others."""
    assert state.wander is not None
    white, (time, _) = state.noise.level**2, sample.clock
    for part in state.smoother.parts:
        ruler = sample.axes[part.tensor.inputs[0]]
        if isinstance(part, Stiffness) and (ruler.derived or sample.hints.time in part.tensor.inputs):
            period = ruler.span / SHAPE_OF_SEASON if ruler.derived else np.inf
            part.colour = state.wander.colour(white, (time[-1] - time[0]) / len(time), period)
    return weight / (1 + state.wander.size * state.loudness() ** 2 * weight / np.maximum(state.trust, 1e-9))


def _strays(sample: Sample, state: State) -> Array:
    """Marks the stretches that leave trend and seasons by far more than the rows usually do, however smoothly."""
    assert state.mean is not None
    residual, found = (sample.y - state.mean) / np.maximum(state.loudness(), 1), np.zeros(len(sample.y), np.bool_)
    order = sample.clock[1][~state.aside[sample.clock[1]]]
    found[order] = strayed(residual[order] / max(1.48 * ranked(np.abs(residual[state.trust > 0.5])), state.noise.level))
    return found


def says_of(state: State, score: Array) -> Array:
    """Per cell, a factor for its rows' weight in the noise, and one for that in the curve.

    Beside a place with far more bad rows than most, those that lie near the curve pass for noise; and where a stream of
    them runs into the curve, they would draw it after them.
    """
    shape, rejected = state.grid.shape, state.belongs[JUNK]
    near = rejected * (np.abs(score) < APPROACHING)
    counts = np.column_stack(
        [np.bincount(state.cell, part, state.grid.size) for part in (~state.aside, rejected, near)]
    )
    return says(counts, shape)


def learn_noise(sample: Sample, state: State) -> float:
    """Returns how much the scale changed."""
    free, before = state.free * max(1.0, LEAST_FREE / np.average(state.free, weights=state.trust + 1e-9)), state.scale
    squares = ((sample.y - state.fitted) / (state.free * sample.spread)) ** 2 * free
    weight = sample.weight * state.trust * free * state.say[state.cell, 0]
    if state.honest.any() and (others := (sample.repeat < 0) & (state.trust > 0.5)).any():
        squares = np.maximum(squares, (sample.repeat >= 0) * (ON_FLOOR * ranked(before[others])) ** 2)
    if side := sample.hints.side:  # only the other side is known to be clean
        weight = weight * (1e-9 + (side * (sample.y - state.fitted) <= 0))
    squares = np.minimum(squares, (LOUDEST * before) ** 2)
    relative = squares / before**2
    kurtosis = (weight @ relative**2) * weight.sum() / ((weight @ relative) ** 2 + 1e-300)
    state.noise, state.scale = sample.noise_learner.fit(state.fitted, squares, weight, kurtosis)
    relative = squares / np.maximum(state.scale, state.quietest()) ** 2
    state.dispersion = max(float((weight * relative).sum() / (weight.sum() + 1e-300)), 0.05)
    return float(np.abs(np.log(state.scale / before)).mean())


def _floors(sample: Sample, state: State, scale: Array) -> Array:
    """A value that is stuck in places far from the curve is stuck as often where the curve reaches it."""
    floors = state.mixture.floors.copy()
    for floor in floors:
        on, far = sample.y == floor[0], np.abs(state.fitted - floor[0]) > REACHED * scale
        rows, stuck = (np.bincount(state.cell, far * part, state.grid.size) for part in (1.0, on))
        if rows.sum() > 0.1 * len(far) and (on & ~far).any():
            rate = min(stuck.sum() / rows.sum(), 2 * ranked(stuck[rows > 0] / rows[rows > 0]))
            floor[2] = max(1 - rate / on[~far].mean(), 0.05)
    return floors


def weigh_rows(sample: Sample, state: State, normal: bool) -> Array:
    """Learns the mixture, and returns each row's new responsibilities. A row is judged by the fit without it."""
    weight, old = sample.weight, state.mixture
    without = sample.y - (sample.y - state.fitted) / state.free
    noise, doubt = state.scale * sample.spread, state.variance / state.free
    bold = state.wander is None  # a spline carries its slope into a gap, which wander does not
    scale = np.sqrt(noise**2 + doubt * (1 + bold * OVERCONFIDENT * doubt / (doubt + noise**2)))
    level = max(state.noise.level, sample.labels.floor)
    sheets, kept = fit_sheets(sample, state.belongs[FIRST_SHEET:], state.level, state.fitted, scale)
    belongs = state.belongs[[HONEST, JUNK, *(FIRST_SHEET + kept)]]
    state.level = tuple(state.level[k] for k in kept)
    bare = Mixture(old.shape, old.junk, sheets[:0], old.floors, np.ones((state.grid.size, 2)), level, old.side)
    slots = bare.weigh(sample.y, without, scale, state.cell, parts=True).slots
    shares, scores, junk = tallies(belongs, weight, state.cell, slots, state.grid.shape, old.side)
    shape = normal_shape() if normal else shape_of(scores)
    state.mixture = Mixture(shape, junk, sheets, _floors(sample, state, scale), shares, level, old.side)
    trust, _, parts, _ = state.mixture.weigh(sample.y, without, scale, state.cell, parts=True)
    total = parts.sum(axis=0) + 1e-280
    state.density, belongs = np.array([total, parts[HONEST] / shares[state.cell, HONEST]]) / scale, parts / total
    belongs[HONEST] = trust
    unsure = np.flatnonzero(doubt > noise**2)  # a little trust would move the fit all the way, and let in the next row
    belongs[HONEST, unsure] = belongs[HONEST, unsure] > np.where(state.trust[unsure] > 0.5, *UNSURE)
    belongs[JUNK, unsure] = 1 - belongs[HONEST, unsure]
    held = state.held if bold else state.held | _strays(sample, state)
    belongs[JUNK] += belongs[HONEST] * held
    belongs[HONEST] *= ~held
    return belongs * ~state.aside
