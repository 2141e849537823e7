"""From the search's state and a spline to what users get: the constrained spline, its surface and its bands.

The spline is the state's own or, for large data, one that was refitted on all rows. Nothing here changes either.
"""

from dataclasses import replace
from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, ranked, total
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
from steadfit.core.spline.smoother import Smoother

PAST_LABELS = 0.15  # of the trusted labels' range: how far beyond it the curve may go where it has no rows
# Past its last row, the curve goes on until its standard error exceeds both of these, and then holds.
END_ERROR_IN_NOISE, END_ERROR_IN_RANGE = 3.0, 0.02
# A hint is contradicted if it moves the fit by a noise scale and by so many standard errors, at this share of the rows.
CONTRADICTION_ERRORS, CONTRADICTION_SHARE = 4.0, 0.02


def _trusted_range(sample: Sample, state: State) -> tuple[float, float]:
    labels = sample.y[state.trusted]
    return float(labels.min(initial=np.inf)), float(labels.max(initial=-np.inf))


def _bounds(sample: Sample, state: State) -> tuple[float, float]:
    """The user's bounds, narrowed to any floor or ceiling that the curve runs along, and to 0 if no label is less."""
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


def surface_of(
    sample: Sample, state: State, smoother: Smoother, wander: Term | None, box: tuple[Array, Array], fill: Array
) -> Surface:
    """The `smoother`'s curve in the user's units. The `box` is infinite along an input that does not vary."""
    (low, high), labels, hints, used = box, sample.labels, sample.hints, np.isfinite(box[0])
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
    """Where the curve jumps, and by how much in the user's units."""
    at = state.smoother.true_jumps
    if not len(at):
        return []
    X = np.tile(sample.inputs[0], (2, len(at), 1))
    X[:, :, next(iter(sample.rulers))] = at, np.nextafter(at, np.inf)
    return [
        Jump(float(x), float(size)) for x, size in zip(at, surface.values(X[1]) - surface.values(X[0]), strict=True)
    ]


def _contradicted(sample: Sample, state: State, setting: str, how: str, moved: Array) -> list[Doubt]:
    """A doubt if obeying a setting has `moved` the fit far at many trusted rows."""
    far = state.trusted & (np.abs(moved) > np.maximum(state.scale, CONTRADICTION_ERRORS * np.sqrt(state.variance)))
    return [contradiction(setting, how, sample.inputs[far])] if sample.mass @ far > CONTRADICTION_SHARE else []


def _period_contradicted(sample: Sample, state: State, unwrapped: Array) -> list[Doubt]:
    """With a wrong period, the residuals still follow a curve along the input as the user gave it."""
    for j in np.flatnonzero(sample.hints.period):
        order = np.argsort(unwrapped[:, j], kind="stable")
        residual = np.clip(state.residual, -3 * state.scale, 3 * state.scale)
        if np.var(residual) > np.var(state.fitted) and is_smooth(unwrapped[order, j], residual[order]):
            return [contradiction("period", "they do not repeat with it", sample.inputs)]
    return []


def constrained(sample: Sample, state: State, smoother: Smoother, unwrapped: Array) -> tuple[Smoother, list[Doubt]]:
    """A copy of `smoother` that is tame in gaps and at its ends and obeys `monotone`; and the contradicted hints."""
    smoother, hints, (low, high) = smoother.copy(), sample.hints, _trusted_range(sample, state)
    if low < high:
        room = PAST_LABELS * (high - low)
        hold_bridges(smoother, low - room, high + room)
    doubts = _period_contradicted(sample, state, unwrapped) if "period" in hints.given else []
    if "monotone" in hints.given:
        unconstrained = smoother.rows(sample.X).times(smoother.coef)
        make_monotone(smoother)
        moved = smoother.rows(sample.X).times(smoother.coef) - unconstrained
        doubts += _contradicted(sample, state, "monotone", "their curve turns back", moved)
    if hints.bounds != (-np.inf, np.inf):
        moved = np.clip(state.fitted, *sample.labels.scaled(np.array(hints.bounds))) - state.fitted
        doubts += _contradicted(sample, state, "bounds", "their curve goes beyond them", moved)
    hold_ends(smoother, max(END_ERROR_IN_NOISE * state.noise.level, END_ERROR_IN_RANGE * smoother.spread))
    return smoother, doubts


def noise_level(sample: Sample, state: State) -> float:
    """The trusted rows' root mean square residual in the user's units, corrected for their leverage."""
    left_out, mass = state.residual / state.residual_dof, state.trust * sample.mass * (state.trust > 1e-6)
    return sample.labels.unit * sqrt(total(mass * left_out**2 * state.residual_dof) / total(mass))


def bands_of(sample: Sample, state: State, smoother: Smoother, varies: bool) -> Bands:
    """The covariance is the `smoother`'s, and the noise's quantiles are from the state's leave-one-out residuals."""
    variance = (state.scale * sample.noise_factor) ** 2 + state.variance / state.residual_dof
    score, weight = state.residual / state.residual_dof / np.sqrt(variance), sample.weight * state.trust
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
