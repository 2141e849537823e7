"""The search with seasons and the search without, and the choice between them."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.logs.seasons import are_spikes, find_seasons
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.select.comparison import compare
from steadfit.core.robust.select.search import Search, edit_of
from steadfit.core.spline.smoother import Smoother

IDLE_SEASON = 0.08  # in noise scales: a smaller season is dropped
STRONG = 1.0  # in noise scales: seasons of this size are beyond doubt
FEW_CYCLES = 25  # so many jumps at even steps may be stairs, and are weighed as such
MOST_ROWS = 0.7  # if they also explain this share of the rows
CARRIES = 0.1  # what such seasons are worth for carrying the fit across gaps, which no row can show
CHANCE = 2.0  # the cost of weaker ones in log-likelihood, per logarithm of the rows: their period was picked to fit
OTHER_ROWS = 0.04  # the share of rows that must change sides, for seasons to be sought again


def _sum_of_terms(sample: Sample, smoother: Smoother, chosen: list[bool]) -> Array:
    return smoother.rows(sample.X).times(smoother.coef * smoother.basis.of_terms(chosen))


def _with_seasons(plain: Search, trust: Array) -> Sample | None:
    """The sample with the seasons that the user names, or else with those that its rows suggest."""
    sample, smoother, hints = plain.sample, plain.state.smoother, plain.sample.hints
    if hints.seasons == () or hints.time not in sample.rulers or not (hints.seasons or sample.timed):
        return None
    rows, y = (trust > 0.5).nonzero()[0], sample.y
    if sample.only_input is None:  # less what the other inputs explain
        y = y - _sum_of_terms(sample, smoother, [hints.time not in inputs for inputs in smoother.terms])
    found = find_seasons(sample.X[:, hints.time], y, rows, sample.total, hints.dated, hints.seasons or ())
    return sample.with_seasons(*found) if found.periods else None


def _search_with_seasons(plain: Sample, sample: Sample) -> Search | None:
    """A first fit gives better seasons than folding does, whose faults look like cliffs; and shows the idle ones."""
    state = Search(sample).state
    columns, terms = range(plain.X.shape[1], sample.X.shape[1]), state.smoother.terms
    each = [_sum_of_terms(sample, state.smoother, [j in inputs for inputs in terms]) for j in columns]
    least = (
        0.0 if plain.hints.seasons else min(IDLE_SEASON * state.noise.level, max(float(np.std(own)) for own in each))
    )
    kept = tuple(period for period, own in zip(sample.periods, each, strict=True) if np.std(own) >= least)
    seasons = np.sum(each, axis=0)
    if not plain.hints.seasons and are_spikes(seasons[sample.clock[1]], state.noise.level):
        return None
    return Search(plain.with_seasons(kept, seasons - seasons.mean())).run()


def _seasonal(plain: Search) -> Search | None:
    """Seasons change what counts as a cliff, so they get a search of their own. Returns it if it wins."""
    if (sample := _with_seasons(plain, plain.state.trust)) is None:
        return None
    found = _search_with_seasons(plain.sample, sample)
    if found is None or sample.hints.seasons:
        return found
    again = _with_seasons(plain, found.state.trust) if (edit_of(plain.state, found.state.trust) < 0).any() else None
    if again is not None and len(again.periods) > len(sample.periods):  # a bad block had hidden a season
        found = _search_with_seasons(plain.sample, again) or found
    strong = np.std(found.sample.seasonal) > STRONG * ranked(found.state.scale)
    strong &= not len(plain.state.smoother.true_jumps) or found.sample.cycles > FEW_CYCLES  # stairs are no season
    strong &= found.state.trust[~found.state.excluded].mean() > MOST_ROWS
    rival = plain if strong else plain.run()  # a curve that must follow strong seasons is slow to search
    margin = compare(found.sample, found.initial, rival.state, found.state, True)
    rows = len(sample.y)
    return found if margin.total + (CARRIES if strong else -CHANCE * np.log(rows) / rows) > 0 else None


def searched(sample: Sample) -> Search:
    """Seasons are sought in the rows of the start, and once more if the search finds other rows."""
    plain = Search(sample)
    if (found := _seasonal(plain)) is not None:
        return found
    at_start = plain.state  # or at the end, if seasons have already lost against that
    other_rows = plain.run().state is not at_start and np.abs(plain.state.trust - at_start.trust).mean() > OTHER_ROWS
    return (other_rows and _seasonal(plain)) or plain
