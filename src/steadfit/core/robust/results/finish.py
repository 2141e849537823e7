"""From the search's state and a spline to what users get: the constrained spline, its surface and its bands.

The spline is the state's own or, for large data, one that was refitted on all rows. Nothing here changes either.
"""

from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.hints import Hints
from steadfit.core.model.bands import Bands
from steadfit.core.model.findings import Doubt, Jump
from steadfit.core.model.link import UNCUT
from steadfit.core.model.noise import FITTED
from steadfit.core.model.surface import Surface, Term
from steadfit.core.robust.refine.curve_step import known_part, least_slope
from steadfit.core.robust.refine.misfit import is_smooth
from steadfit.core.robust.results.quantiles import left_out_scores, noise_shapes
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


def _trusted_range(labels: Array, state: State) -> tuple[float, float]:
    trusted = labels[state.trusted]
    return float(trusted.min(initial=np.inf)), float(trusted.max(initial=-np.inf))


def _limits(sample: Sample, state: State) -> tuple[float, float]:
    """What the labels can be: within the link's limits, not below 0 if no trusted one is, and between yes and no."""
    if not state.response.link.is_identity:
        return state.response.link.limits
    trusted, (low, high) = sample.given_y[state.trusted], _trusted_range(sample.given_y, state)
    if low == 0 < high and sample.labels.step and ((trusted == low) | (trusted == high)).all():
        return low, high
    return -np.inf if low < 0 else 0.0, np.inf


def _bounds(sample: Sample, state: State) -> tuple[float, float]:
    """The user's bounds, narrowed to the `_limits`, and to any floor or ceiling that the curve runs along."""
    labels, (low, high) = sample.labels, _limits(sample, state)
    for floor in state.mixture.floors[:, 0].tolist():
        on, value = (
            sample.y == floor,
            float(sample.repeated_values[np.abs(labels.scaled(sample.repeated_values) - floor).argmin()]),
        )
        if floor in state.response.cuts or ranked(np.abs(state.fitted - floor)[on] / state.noise.level, 0.3) < 0.05:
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


def _where_used(hints: Hints, name: str, used: Array) -> Array | None:
    """A hint for the `used` inputs alone; None if they have none."""
    if name in hints.given and (hint := getattr(hints, name)[: len(used)] * used).any():
        return hint
    return None


def surface_of(sample: Sample, state: State, smoother: Smoother, box: tuple[Array, Array], fill: Array) -> Surface:
    """The `smoother`'s curve in the user's units. The `box` is infinite along an input that does not vary."""
    (low, high), labels, hints, used = box, sample.labels, sample.hints, np.isfinite(box[0])
    link = state.response.link
    if not np.count_nonzero(used):
        level = float(link.predictor(labels.centre + labels.unit * state.fitted[0]))
        return Surface(level, (), low, high, None, hints.bounds, derived=sample.derived, fill=fill, link=link)
    period, monotone = _where_used(hints, "period", used), _where_used(hints, "monotone", used)
    few = len(sample.y) <= 3 and monotone is None and period is None and not sample.is_nominal.any()
    (centre, unit), bounds = link.scaling(labels), _bounds(sample, state)
    terms = _line(sample) if few and link.is_identity else smoother.polynomials(unit)
    surface = Surface(centre, terms, low, high, period, bounds, hints.linear, monotone, sample.derived, fill, link=link)
    return surface if hints.offset is None else hints.offset.added_to(surface)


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
    smoother, hints, response, known = smoother.copy(), sample.hints, state.response, known_part(sample, state)
    if response.link.is_identity:
        (low, high), noise = _trusted_range(sample.adjusted, state), state.noise.level
    else:  # a label of 0 has no predictor, so the fit stands in for the labels
        low, high = _trusted_range(state.predictor - known, state)
        noise = ranked(state.scale / response.working(state.predictor, sample.y, least_slope(state))[1])
    if low < high and response.cuts == UNCUT:
        room = PAST_LABELS * (high - low)
        hold_bridges(smoother, low - room, high + room)
    doubts = _period_contradicted(sample, state, unwrapped) if "period" in hints.given else []
    if "monotone" in hints.given:
        unconstrained = response.mean(smoother.values(sample.X) + known)
        make_monotone(smoother)
        moved = response.mean(smoother.values(sample.X) + known) - unconstrained
        doubts += _contradicted(sample, state, "monotone", "their curve turns back", moved)
    if hints.bounds != (-np.inf, np.inf):
        moved = np.clip(state.fitted, *sample.labels.scaled(np.array(hints.bounds))) - state.fitted
        doubts += _contradicted(sample, state, "bounds", "their curve goes beyond them", moved)
    hold_ends(smoother, max(END_ERROR_IN_NOISE * noise, END_ERROR_IN_RANGE * smoother.spread))
    return smoother, doubts


def _shows_noise(sample: Sample, state: State) -> Array:
    """The trust of each row, but 0 for those that are cut off."""
    return np.asarray(state.trust * ~state.response.censors(state.predictor, sample.y))


def noise_level(sample: Sample, state: State) -> float:
    """The trusted rows' root mean square residual in the user's units, corrected for their leverage."""
    left_out, mass = (
        state.residual / state.residual_dof,
        _shows_noise(sample, state) * sample.mass * (state.trust > 1e-6),
    )
    return sample.labels.unit * sqrt(total(mass * left_out**2 * state.residual_dof) / total(mass))


def bands_of(sample: Sample, state: State, smoother: Smoother, varies: bool) -> Bands:
    """The covariance is the `smoother`'s, and the noise's quantiles are from the state's leave-one-out residuals."""
    score, weight = left_out_scores(sample, state), sample.weight * _shows_noise(sample, state)
    column, along = (
        (FITTED, state.fitted) if sample.only_input is None else (next(iter(sample.rulers)), sample.only_input)
    )
    quantiles, skew = noise_shapes(score, weight, along, column)
    limits = _limits(sample, state)
    if not varies:
        of_spline = state.variance / state.response.slope(state.predictor, sample.y) ** 2
        return Bands(None, of_spline[:1, None], quantiles, label_bounds=limits)
    means = each = None
    if len(smoother.parts) > 1:
        rows, starts = smoother.rows(sample.X), [span.start for span in smoother.basis.spans]
        shares = rows.value * (weight / weight.sum())[:, None]
        means = np.bincount(rows.column.ravel(), shares.ravel(), len(smoother.coef))
        each = np.add.reduceat(means * smoother.coef, starts)
    bands = Bands(smoother.basis, smoother.inverse, quantiles, smoother.penalty, skew, means, each, label_bounds=limits)
    offset, (_, unit) = sample.hints.offset, state.response.link.scaling(sample.labels)
    return bands if offset is None else bands.with_offset(offset, unit)
