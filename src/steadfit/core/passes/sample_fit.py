"""From the rows of the sample to the saved rule: the search, with what hints, weights and groups add to it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked, total
from steadfit.core.hints import Hints
from steadfit.core.model.findings import Doubt
from steadfit.core.model.labels import read_labels
from steadfit.core.model.rule import Rule, is_among
from steadfit.core.model.surface import Surface
from steadfit.core.passes.frame import Frame, has_ties, stand_in
from steadfit.core.passes.sources import Batch
from steadfit.core.robust.refine.em import refine
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.doubts import contradiction, merged, standing_doubts
from steadfit.core.robust.select.groups import bad_groups, rows_to_restore
from steadfit.core.robust.select.search import Search
from steadfit.core.robust.select.sporadic import least_noise_of_amounts
from steadfit.core.robust.state import State
from steadfit.core.small.fitting import small_fit
from steadfit.core.spline.ruler import category_ruler
from steadfit.core.spline.terms import Patterns

SLOPE_LEEWAY = 1.5  # times the user's slope limit is allowed, since noise makes the fit steeper than the truth
MAX_TOO_STEEP = 0.25  # of the rows: if the slope limit rules out more, it is more likely wrong than they are
INVERSE_VARIANCES = 10.0  # the gain in log-likelihood for which weights are taken to give each row's noise
BLIND_ROWS = 300  # at which the effect of a missing input is measured: time against precision
MOST_SEARCHES = 4  # each further one first bars the rows that are too steep, or the bad groups
MOST_INPUTS = 30  # with more, only those that show a pattern by themselves are used


class SampleFit(NamedTuple):
    """The result of the search. Later steps read it, and never change it."""

    sample: Sample
    state: State
    rule: Rule
    doubts: list[Doubt]


def _too_steep(sample: Sample, state: State) -> Array:
    """Marks the rows at which the fit breaks the hint `lipschitz`, if some trusted ones do."""
    limits, smoother = sample.hints.lipschitz, state.smoother
    if "lipschitz" not in sample.hints.given:
        return np.zeros(len(sample.y), np.bool_)
    anywhere = np.full(len(limits), np.inf)
    link = state.response.link
    terms = smoother.polynomials(link.scaling(sample.labels)[1])
    surface = Surface(0.0, terms, -anywhere, anywhere, link=link)
    steep = (np.abs(surface.gradient(sample.X)) > SLOPE_LEEWAY * np.where(limits, limits, np.inf)).any(axis=1)
    return steep & (state.trust[steep].sum() > 0.5)


def _decide_inverse_variances(sample: Sample, state: State) -> bool:
    """Whether the weights are inverse variances rather than counts. A likelihood ratio under Laplace noise decides."""
    rows = ~state.excluded & (np.abs(state.residual) < 100 * state.scale)
    sizes, root = np.abs(state.residual)[rows] / state.scale[rows] + 1e-9, np.sqrt(sample.weight[rows])
    return bool(
        rows.any()
        and rows.sum() * np.log(sizes.mean() / (sizes * root).mean()) + np.log(root).sum() > INVERSE_VARIANCES
    )


def _sample(batch: Batch, frame: Frame, hints: Hints) -> Sample:
    in_order = len(frame.rulers) == 1 and not has_ties(batch.X[:, next(iter(frame.rulers))])
    labels, values = read_labels(batch.y, in_order and hints.link not in ("log", "logit"))
    if (known := hints.offset) is not None and known.errors is not None:  # wander follows the rows, and hides noise
        gain = 1 / labels.unit if known.link.is_identity else ranked(np.asarray(known.link.gain(batch.y, labels)), 0.1)
        labels = replace(labels, floor=max(labels.floor, known.least_noise * gain))
    y, ones = labels.scaled(batch.y), np.ones(len(batch.y))
    weight = ones if batch.weight is None else batch.weight
    rulers, inputs = frame.rulers or stand_in(batch.X), len(frame.low)
    if len(rulers) > MOST_INPUTS:  # all later work grows with the inputs, and most of so many are idle
        ranks = np.argsort(np.argsort(y, kind="stable"), kind="stable") / len(y)
        chosen = Patterns(batch.X, rulers).telling(ranks, weight) or list(rulers)[:1]
        rulers = {j: ruler for j, ruler in rulers.items() if j in chosen}
    holes = {
        j: category_ruler(batch.X[:, j], 2, derived=True)
        for j, source in enumerate(frame.derived[:, 0].tolist(), inputs)
        if source in rulers
    }
    repeat = np.full(len(y), -1)
    if len(values):
        repeat = np.where(is_among(batch.y, values), values.searchsorted(batch.y), repeat)
    mass = frame.mass * weight
    return Sample(
        X=batch.X,
        y=y,
        given_y=batch.y,
        weight=weight,
        mass=mass / total(mass),
        noise_factor=ones,
        rulers=rulers,
        labels=labels,
        hints=hints.extended(batch.X.shape[1]),
        repeated_values=values,
        value_index=repeat,
        barred=np.zeros(len(y), np.bool_) if known is None else known.bars(batch.X, batch.y),
        derived=frame.derived,
        more_rulers=holes,
        total=total(frame.mass),
        offset=known.in_labels(batch.X, batch.y) / labels.unit if known is not None and known.along.terms else 0.0,
    )


def _unexplained_noise(sample: Sample, state: State, fill: Array) -> Array | None:
    """`Rule.blind`: the root mean square change of the fit when each input is replaced by its `fill`."""
    if len(fill) == 1 or len(rows := np.flatnonzero(state.trusted)) < 2:
        return None
    smoother, spread = state.smoother, np.zeros(len(fill))
    X = sample.X[rows[:: 1 + len(rows) // BLIND_ROWS]]
    fitted = smoother.values(X, smoother.basis.rows(X))
    for j in {j for inputs in smoother.terms for j in inputs if j < len(fill)}:
        without = np.where(np.arange(X.shape[1]) == j, fill[j], X)
        spread[j] = np.sqrt(np.mean((smoother.values(without, smoother.basis.rows(without)) - fitted) ** 2))
    learnt = np.isin(np.arange(len(fill)), sample.derived[sample.derived[:, 2] == 0, 0])  # the noise has learnt these
    return np.array([spread * ~learnt, spread * (sample.hints.levels[: len(fill)] > 0), fill])


def _restore_groups(search: Search, keys: Array) -> None:
    """Refines the search's state again with the ordinary groups that it has rejected. It does not know the groups."""
    state, restored = search.state, np.zeros(len(keys), np.bool_)
    kept = ~state.excluded
    restored[kept] = rows_to_restore(keys[kept], (state.residual / state.scale)[kept], state.trust[kept])
    if restored.any():
        proposal = state.with_trust(np.maximum(state.trust, restored))
        proposal = proposal._replace(secondaries=state.secondaries[:0], is_flat=(), locked_out=None)
        search.state = refine(search.sample, search.initial, proposal, state)


def fit_sample(batch: Batch, frame: Frame, hints: Hints) -> SampleFit:
    """Runs the search, and again if rare amounts, weights, groups or a slope limit change the sample.

    `batch` is from `prepare`.
    """
    sample, bad, noise_weight, contradictions = _sample(batch, frame, hints), np.empty(0, np.uint64), 0.0, []
    search = Search(sample).run()
    if (floor := least_noise_of_amounts(sample, search.state)) > sample.labels.floor:
        search = Search(sample := replace(sample, labels=replace(sample.labels, floor=floor))).run()
    if batch.weight is not None and _decide_inverse_variances(sample, search.state):
        typical, mass = float(np.exp(np.log(batch.weight).mean())), frame.mass / frame.mass.sum()
        sample = replace(sample, weight=sample.noise_factor, mass=mass, noise_factor=np.sqrt(typical / batch.weight))
        noise_weight, search = typical * frame.unit_weight, Search(sample).run()
    for _ in range(MOST_SEARCHES - 1 if "lipschitz" in hints.given or batch.groups is not None else 0):
        if batch.groups is not None:
            _restore_groups(search, batch.groups)
        state = search.state
        barred, kept = _too_steep(search.sample, state) & ~sample.barred, ~sample.barred
        if sample.mass @ barred > MAX_TOO_STEEP:
            contradictions.append(contradiction("lipschitz", "their curve is steeper", sample.inputs[barred]))
            break
        if batch.groups is not None and not barred.any():
            more = bad_groups(batch.groups[kept], (state.residual / state.scale)[kept], state.trust[kept])
            bad, barred = np.union1d(bad, more), np.isin(batch.groups, more)
        if not barred.any():
            break
        sample = replace(sample, barred=sample.barred | barred)
        search = Search(sample).run()
    sample, state = search.sample, small_fit(search.sample, search.state) or search.state
    stuck, honest = sample.repeated_values[~state.honest_values], sample.repeated_values[state.honest_values]
    extras = noise_weight, bad if len(bad) else None, _unexplained_noise(sample, state, frame.fill)
    rule = Rule(sample.labels, state.noise, state.mixture, state.grid, frame.reach, stuck, honest, *extras)
    rule = rule if hints.offset is None else rule.with_offset(hints.offset)
    close_calls = search.doubts if np.array_equal(state.trusted, search.state.trusted) else []
    doubts = merged(close_calls + standing_doubts(sample, state) + contradictions, sample)
    return SampleFit(sample, state, rule, doubts)
