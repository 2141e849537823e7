"""From the refined spline to the surface that users get: bounds, bridges, ends and the hints on its shape."""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.hints import Hints
from steadfit.core.model.bands import Bands
from steadfit.core.model.findings import Doubt, Jump
from steadfit.core.model.noise import FITTED, Factor, Noise
from steadfit.core.model.surface import Surface, Term
from steadfit.core.robust.refine.curve_step import precision
from steadfit.core.robust.refine.misfit import is_smooth
from steadfit.core.robust.results.quantiles import noise_shapes
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.doubts import contradiction
from steadfit.core.robust.state import State
from steadfit.core.spline.constraints import hold_bridges, hold_ends, make_monotone

PAST_LABELS = 0.15  # of the trusted labels' range: how far beyond it a bridge or an end may go
SURE_END = (3.0, 0.02)  # in typical noise, and of the labels' range: the error up to which a curve outruns its rows
CONTRADICTED = (1.0, 4.0, 0.02)  # a hint must move the fit by so many noise scales and standard errors, at so many rows


def _trusted_range(sample: Sample, state: State) -> tuple[float, float]:
    labels = sample.y.take(state.trusted.nonzero()[0])
    return (labels.item(labels.argmin()), labels.item(labels.argmax())) if len(labels) else (np.inf, -np.inf)


def _bounds(sample: Sample, state: State) -> tuple[float, float]:
    """The user's, narrowed to a floor or ceiling that the curve runs along, and to 0 if no trusted label is less."""
    labels = sample.labels
    low, high = -np.inf if _trusted_range(sample, state)[0] < -labels.centre / labels.unit else 0.0, np.inf
    for floor in state.mixture.floors[:, 0].tolist():
        on, value = (
            sample.y == floor,
            float(sample.repeated_values[np.abs(labels.scaled(sample.repeated_values) - floor).argmin()]),
        )
        if ranked(np.abs(state.fitted - floor)[on] / state.noise.level, 0.3) < 0.05:
            others = state.trusted & ~on
            above = ranked(state.fitted[others] if others.any() else state.fitted) > floor
            low, high = (max(low, value), high) if above else (low, min(high, value))
    low, high = max(low, sample.hints.bounds[0]), min(high, sample.hints.bounds[1])
    return (low, high) if low < high else sample.hints.bounds


def _line(sample: Sample) -> tuple[Term, ...]:
    """The least-squares line along the first input that varies, for up to three rows."""
    j, ruler = next(iter(sample.rulers.items()))
    place = (sample.X[:, j] - ruler.marks[0]) / ruler.span
    coef = np.polynomial.polynomial.polyfit(place, sample.y, 1, w=np.sqrt(sample.weight)) * sample.labels.unit
    return (Term((j,), (ruler.marks[[0, -1]],), np.array([[0], [1]]), coef[None]),)


def wander_term(sample: Sample, state: State) -> tuple[Term | None, Noise]:
    """The wander as a broken line on one more derived column; and the noise, wider where the wander is unknown."""
    if state.wander is None or state.mean is None:
        return None, state.noise
    (time, order), column = sample.clock, sample.X.shape[1]
    nodes = state.wander.nodes(time)
    at, weight = np.searchsorted(nodes, time), precision(sample, state)[order]
    known, loud = np.bincount(at, weight, len(nodes)), np.interp(nodes, time, state.loudness()[order])
    residual = np.bincount(at, weight * np.where(weight > 0, (sample.y - state.mean)[order], 0), len(nodes))
    mean, variance = state.wander.smoothed(nodes, residual / (known + 1e-300) / loud, known * loud**2) * [loud, loud**2]
    mean[[0, -1]] = 0
    term = Term(
        (column,), (nodes,), np.array([[0], [1]]), sample.labels.unit * np.column_stack([mean[:-1], np.diff(mean)])
    )
    wider = Factor(column, nodes, np.sqrt(1 + variance / np.interp(nodes, time, state.scale[order]) ** 2))
    return term, replace(state.noise, factors=(*state.noise.factors, wider))


def _where_used(hints: Hints, name: str, used: Array) -> Array | None:
    """A hint for the `used` inputs alone; None if they have none."""
    if name in hints.given and (hint := getattr(hints, name)[: len(used)] * used).any():
        return hint
    return None


def surface_of(sample: Sample, state: State, wander: Term | None, low: Array, high: Array, fill: Array) -> Surface:
    """`low` and `high` are infinite for an input that does not vary."""
    smoother, labels, hints, used = state.smoother, sample.labels, sample.hints, np.isfinite(low)
    if not np.count_nonzero(used):
        level = labels.centre + labels.unit * float(state.fitted[0])
        return Surface(level, (), low, high, None, hints.bounds, derived=sample.derived, fill=fill)
    period, monotone = _where_used(hints, "period", used), _where_used(hints, "monotone", used)
    few = len(sample.y) <= 3 and monotone is None and period is None and not sample.is_nominal.any()
    terms, derived = _line(sample) if few else smoother.basis.terms(smoother.coef * labels.unit), sample.derived
    if wander is not None:
        terms, derived = (*terms, wander), np.vstack([derived, [hints.time, 0, np.inf]])
    return Surface(
        labels.centre, terms, low, high, period, _bounds(sample, state), hints.linear, monotone, derived, fill
    )


def jumps_of_fit(sample: Sample, state: State, surface: Surface) -> list[Jump]:
    at = state.smoother.true_jumps
    if not len(at):
        return []
    X = np.tile(sample.inputs[0], (2, len(at), 1))
    X[:, :, next(iter(sample.rulers))] = at, np.nextafter(at, np.inf)
    return [
        Jump(float(x), float(size)) for x, size in zip(at, surface.values(X[1]) - surface.values(X[0]), strict=True)
    ]


def _broken(sample: Sample, state: State, setting: str, how: str, moved: Array) -> list[Doubt]:
    far = np.abs(moved) > np.maximum(CONTRADICTED[0] * state.scale, CONTRADICTED[1] * np.sqrt(state.variance))
    far &= state.trusted
    return [contradiction(setting, how, sample.inputs[far])] if sample.mass @ far > CONTRADICTED[2] else []


def _period_broken(sample: Sample, state: State, unwrapped: Array) -> list[Doubt]:
    """With a wrong period, the residuals still follow a curve along the input as the user gave it."""
    for j in np.flatnonzero(sample.hints.period):
        order = np.argsort(unwrapped[:, j], kind="stable")
        residual = np.clip(state.residual, -3 * state.scale, 3 * state.scale)
        if np.var(residual) > np.var(state.fitted) and is_smooth(unwrapped[order, j], residual[order]):
            return [contradiction("period", "they do not repeat with it", sample.inputs)]
    return []


def finish(sample: Sample, state: State, unwrapped: Array) -> list[Doubt]:
    """Changes the state's spline for the last time. Returns the hints that the rows contradict."""
    smoother, hints, (low, high) = state.smoother, sample.hints, _trusted_range(sample, state)
    if low < high:
        room = PAST_LABELS * (high - low)
        hold_bridges(smoother, low - room, high + room)
    doubts = _period_broken(sample, state, unwrapped) if "period" in hints.given else []
    if "monotone" in hints.given:
        free = smoother.rows(sample.X).times(smoother.coef)
        make_monotone(smoother)
        moved = smoother.rows(sample.X).times(smoother.coef) - free
        doubts += _broken(sample, state, "monotone", "their curve turns back", moved)
    if hints.bounds != (-np.inf, np.inf):
        moved = np.clip(state.fitted, *sample.labels.scaled(np.array(hints.bounds))) - state.fitted
        doubts += _broken(sample, state, "bounds", "their curve goes beyond them", moved)
    hold_ends(smoother, max(SURE_END[0] * state.noise.level, SURE_END[1] * smoother.spread))
    return doubts


def bands_of(sample: Sample, state: State, score: Array, varies: bool) -> Bands:
    """`score` is each row's distance from the fit without it."""
    smoother, weight = state.smoother, sample.weight * state.trust
    column, along = (
        (FITTED, state.fitted) if sample.only_input is None else (next(iter(sample.rulers)), sample.only_input)
    )
    quantiles, skew = noise_shapes(score, weight, along, column)
    if not varies:
        return Bands(None, state.variance[:1, None], quantiles)
    means = each = None
    if len(smoother.parts) > 1:
        rows, starts = smoother.rows(sample.X), [span.start for span in smoother.basis.spans]
        shares = rows.value * (weight / weight.sum())[:, None]
        means = np.bincount(rows.column.ravel(), shares.ravel(), len(smoother.coef))
        each = np.add.reduceat(means * smoother.coef, starts)
    wander = 0.0 if state.wander is None else state.wander.size
    return Bands(smoother.basis, smoother.inverse, quantiles, smoother.penalty, skew, means, each, wander)
