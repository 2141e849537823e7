"""From the refined spline to the surface that users get: bounds, bridges, ends and the hints on its shape."""

from dataclasses import dataclass

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.robust.doubts import Doubt, contradiction
from steadfit.core.robust.misfit import is_smooth
from steadfit.core.robust.refine import State
from steadfit.core.robust.sample import Sample
from steadfit.core.surface import Surface, Term

PAST_LABELS = 0.15  # of the trusted labels' range: how far beyond it a bridge or an end may go
SURE_END = (
    3.0,
    0.02,
)  # in typical noise, and of the labels' range: past its rows a curve goes on while its error is less
CONTRADICTED = (1.0, 4.0, 0.02)  # a hint must move the fit by so many noise scales and standard errors, at so many rows


@dataclass(frozen=True)
class Jump:
    """A level shift that the fit believes."""

    at: float  # along the input
    size: float


def _bounds(sample: Sample, state: State) -> tuple[float, float]:
    """The user's, narrowed to a floor or ceiling that the curve runs along, and to 0 if no trusted label is less."""
    labels, trusted = sample.labels, state.trust > 0.5
    low, high = 0.0 if not (sample.y[trusted] < labels.scaled(np.array(0.0))).any() else -np.inf, np.inf
    for floor in state.mixture.floors[:, 0]:
        on, value = sample.y == floor, float(sample.values[np.abs(labels.scaled(sample.values) - floor).argmin()])
        if ranked(np.abs(state.fitted - floor)[on] / state.noise.level, 0.3) < 0.05:
            above = ranked(state.fitted[trusted & ~on] if (trusted & ~on).any() else state.fitted) > floor
            low, high = (max(low, value), high) if above else (low, min(high, value))
    low, high = max(low, sample.hints.bounds[0]), min(high, sample.hints.bounds[1])
    return (low, high) if low < high else sample.hints.bounds


def _line(sample: Sample) -> tuple[Term, ...]:
    """The least-squares line along the first input that varies, for up to three rows."""
    j, ruler = next(iter(sample.rulers.items()))
    place = (sample.X[:, j] - ruler.marks[0]) / ruler.span
    coef = np.polynomial.polynomial.polyfit(place, sample.y, 1, w=np.sqrt(sample.weight)) * sample.labels.unit
    return (Term((j,), (ruler.marks[[0, -1]],), np.array([[0], [1]]), coef[None]),)


def surface_of(sample: Sample, state: State, low: Array, high: Array) -> Surface:
    """`low` and `high` are infinite for an input that does not vary."""
    smoother, labels, hints, used = state.smoother, sample.labels, sample.hints, np.isfinite(low)
    if not used.any():
        return Surface(labels.centre + labels.unit * float(state.fitted[0]), (), low, high, None, hints.bounds)
    period = hints.period * used if hints.period[used].any() else None
    few = len(sample.y) <= 3 and not hints.monotone.any() and period is None
    terms = _line(sample) if few else smoother.basis.terms(smoother.coef * labels.unit)
    monotone = hints.monotone if hints.monotone.any() else None
    return Surface(labels.centre, terms, low, high, period, _bounds(sample, state), hints.linear, monotone)


def jumps_of_fit(sample: Sample, state: State, surface: Surface) -> list[Jump]:
    at = np.setdiff1d(state.smoother.jumps, state.smoother.kinks)
    if not len(at):
        return []
    X = np.tile(sample.X[0], (2, len(at), 1))
    X[:, :, next(iter(sample.rulers))] = at, np.nextafter(at, np.inf)
    return [
        Jump(float(x), float(size)) for x, size in zip(at, surface.values(X[1]) - surface.values(X[0]), strict=True)
    ]


def _broken(sample: Sample, state: State, setting: str, how: str, moved: Array) -> list[Doubt]:
    far = np.abs(moved) > np.maximum(CONTRADICTED[0] * state.scale, CONTRADICTED[1] * np.sqrt(state.variance))
    far &= state.trust > 0.5
    return [contradiction(setting, how, sample.X[far])] if sample.mass @ far > CONTRADICTED[2] else []


def _period_broken(sample: Sample, state: State, unwrapped: Array) -> list[Doubt]:
    """With a wrong period, the residuals still follow a curve along the input as the user gave it."""
    for j in np.flatnonzero(sample.hints.period):
        order = np.argsort(unwrapped[:, j], kind="stable")
        residual = np.clip(sample.y - state.fitted, -3 * state.scale, 3 * state.scale)
        if np.var(residual) > np.var(state.fitted) and is_smooth(unwrapped[order, j], residual[order]):
            return [contradiction("period", "they do not repeat with it", sample.X)]
    return []


def finish(sample: Sample, state: State, unwrapped: Array) -> list[Doubt]:
    """Changes the state's spline for the last time. Returns the hints that the rows contradict."""
    smoother, hints, labels = state.smoother, sample.hints, sample.y[state.trust > 0.5]
    if len(labels) and np.ptp(labels):
        room = PAST_LABELS * np.ptp(labels)
        smoother.hold_bridges(labels.min() - room, labels.max() + room)
    doubts = _period_broken(sample, state, unwrapped)
    if hints.monotone.any():
        free = smoother.rows(sample.X).times(smoother.coef)
        smoother.make_monotone()
        moved = smoother.rows(sample.X).times(smoother.coef) - free
        doubts += _broken(sample, state, "monotone", "their curve turns back", moved)
    if hints.bounds != (-np.inf, np.inf):
        moved = np.clip(state.fitted, *sample.labels.scaled(np.array(hints.bounds))) - state.fitted
        doubts += _broken(sample, state, "bounds", "their curve goes beyond them", moved)
    smoother.hold_ends(max(SURE_END[0] * state.noise.level, SURE_END[1] * smoother.spread))
    return doubts
