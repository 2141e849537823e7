"""From the rows of the sample to the saved rule: the search, with what hints, weights and groups add to it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.hints import Hints
from steadfit.core.robust.doubts import Doubt, contradiction, merged, standing_doubts
from steadfit.core.robust.groups import bad_groups
from steadfit.core.robust.labels import read_labels
from steadfit.core.robust.refine import State
from steadfit.core.robust.rule import Rule, is_among
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.search import Search
from steadfit.core.spline.ruler import Ruler
from steadfit.core.stream.sources import Batch
from steadfit.core.surface import Surface

LEEWAY = 1.5  # of the user's slope limit: noise makes the fit steeper than the truth
TOO_MANY = 0.25  # of the rows: if the slope limit rules out more, it is more likely wrong than they are
INVERSE_VARIANCES = 10.0  # the gain in log-likelihood for which weights are taken to give each row's noise
MOST_SEARCHES = 4


class Lesson(NamedTuple):
    sample: Sample
    state: State
    rule: Rule
    doubts: list[Doubt]


def _too_steep(sample: Sample, state: State) -> Array:
    """Marks the rows at which the fit breaks the hint `lipschitz`, if some trusted ones do."""
    limits, smoother = sample.hints.lipschitz, state.smoother
    if not limits.any():
        return np.zeros(len(sample.y), np.bool_)
    anywhere = np.full(len(limits), np.inf)
    surface = Surface(0.0, smoother.basis.terms(smoother.coef * sample.labels.unit), -anywhere, anywhere)
    steep = (np.abs(surface.gradient(sample.X)) > LEEWAY * np.where(limits, limits, np.inf)).any(axis=1)
    return steep & (state.trust[steep].sum() > 0.5)


def _are_inverse_variances(sample: Sample, state: State) -> bool:
    """Whether the residuals shrink as the weights grow. Both guesses are scored under Laplace's law."""
    rows = ~state.aside & (np.abs(sample.y - state.fitted) < 100 * state.scale)
    sizes, root = np.abs(sample.y - state.fitted)[rows] / state.scale[rows] + 1e-9, np.sqrt(sample.weight[rows])
    return bool(
        rows.any()
        and rows.sum() * np.log(sizes.mean() / (sizes * root).mean()) + np.log(root).sum() > INVERSE_VARIANCES
    )


def _sample(batch: Batch, mass: Array, rulers: dict[int, Ruler], hints: Hints) -> Sample:
    labels, values = read_labels(batch.y)
    ones = np.ones(len(mass))
    weight = ones if batch.weight is None else batch.weight
    repeat = np.where(is_among(batch.y, values), np.searchsorted(values, batch.y), -1)
    described = rulers, labels, hints, values, repeat, np.zeros(len(mass), np.bool_)
    return Sample(batch.X, labels.scaled(batch.y), weight, mass * weight / (mass @ weight), ones, *described)


def learn(
    batch: Batch, mass: Array, rulers: dict[int, Ruler], hints: Hints, reach: tuple[Array, Array], unit_weight: float
) -> Lesson:
    """The rows must be sorted, and have no far inputs. Their weights are in units of `unit_weight`."""
    sample, bad, noise_weight, contradictions = _sample(batch, mass, rulers, hints), None, 0.0, []
    state, doubts = Search(sample).run()
    if batch.weight is not None and _are_inverse_variances(sample, state):
        typical = float(np.exp(np.log(batch.weight).mean()))
        sample = replace(sample, weight=sample.spread, mass=mass / mass.sum(), spread=np.sqrt(typical / batch.weight))
        noise_weight, (state, doubts) = typical * unit_weight, Search(sample).run()
    for _ in range(MOST_SEARCHES - 1):
        barred, kept = _too_steep(sample, state) & ~sample.barred, ~sample.barred
        if sample.mass @ barred > TOO_MANY:
            contradictions.append(contradiction("lipschitz", "their curve is steeper", sample.X[barred]))
            break
        if batch.groups is not None and not barred.any():
            more = bad_groups(batch.groups[kept], ((sample.y - state.fitted) / state.scale)[kept], state.trust[kept])
            bad, barred = more if bad is None else np.union1d(bad, more), np.isin(batch.groups, more)
        if not barred.any():
            break
        sample = replace(sample, barred=sample.barred | barred)
        state, doubts = Search(sample).run()
    repeats = sample.values[~state.honest], sample.values[state.honest]
    bad = bad if bad is not None and len(bad) else None
    rule = Rule(sample.labels, state.noise, state.mixture, state.grid, reach, *repeats, noise_weight, bad)
    return Lesson(sample, state, rule, merged(doubts + standing_doubts(sample, state) + contradictions, sample))
