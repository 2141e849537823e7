"""Sorts the sample, and finds the part of the inputs' space that the fit works in."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked, within
from steadfit.core.far_inputs import reach
from steadfit.core.hints import Hints
from steadfit.core.model.surface import Surface, with_derived
from steadfit.core.passes.sampling import Survey
from steadfit.core.passes.sources import Batch, Source
from steadfit.core.spline.ruler import Ruler, category_ruler, ruler_of

LEAST_HOLES = 8  # rows that must lack an input, for them to get a level and a noise of their own


class Frame(NamedTuple):
    low: Array  # per input, over all data but the far rows
    high: Array
    reach: tuple[Array, Array]  # the wider box outside which a row is far
    rulers: dict[int, Ruler]  # of the inputs that vary
    mass: Array  # how many rows of the data each row of the sample stands for
    unit_weight: float  # the user's weight that counts as 1 in the sample
    unwrapped: Array  # the sample's inputs, before periodic ones were wrapped
    fill: Array  # per input: what stands in for a missing cell
    derived: Array  # a column for each input that is often missing
    groups: Array | None = None  # the keys of the sample's rows

    def box(self) -> tuple[Array, Array]:
        """Unbounded along the inputs that do not vary."""
        low, high = self.low.copy(), self.high.copy()
        for j in range(len(low)):
            if j not in self.rulers:
                low[j], high[j] = -np.inf, np.inf
        return low, high


def _ends(box: tuple[Array, Array], batch: Batch) -> tuple[Array, Array]:
    X = batch.weighted().X
    X = X[within(X, *box)]
    return np.fmin.reduce(X, initial=np.inf), np.fmax.reduce(X, initial=-np.inf)


def _wider(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


def _distinct_inputs(X: Array, low: Array, high: Array) -> list[int]:
    """The inputs that vary, less those that are an earlier one in other units."""
    varied = [j for j in range(len(low)) if high.item(j) / 2 - low.item(j) / 2 > 1e-290]
    if len(varied) < 2 or len(X) < 3:
        return varied[:1]
    unit_X = (X[:, varied] - low[varied]) / (high - low)[varied]
    unit_X = unit_X - unit_X.mean(axis=0)
    unit_X /= np.sqrt((unit_X * unit_X).sum(axis=0)) + 1e-300
    copies = np.triu(np.abs(unit_X.T @ unit_X) > 1 - 1e-12, 1).any(axis=0)
    return [j for j, copy in zip(varied, copies, strict=True) if not copy]


def _rises(ordered: Array) -> Array:
    """Marks where the next sorted value is higher. Missing ones count as equal to each other."""
    return ordered[1:] > ordered[:-1] if ordered[-1] == ordered[-1] else _rises(np.nan_to_num(ordered, nan=np.inf))


def has_ties(column: Array) -> bool:
    ordered = column.copy()
    ordered.sort()
    return int(np.count_nonzero(_rises(ordered))) < len(column) - 1


def _ranks(order: Array, rises: Array) -> Array:
    ranks = np.zeros(len(order), np.int64)
    ranks[order[1:]] = rises.cumsum()
    return ranks


def _order_by(keys: Iterator[Array]) -> Array:
    """By the first key, then by the next, and so on. Unlike `np.lexsort` it stops when no tie is left."""
    code = next(keys)
    order = code.argsort()
    while np.count_nonzero(rises := _rises(code[order])) < len(rises) and (key := next(keys, None)) is not None:
        own = key.argsort()
        code = _ranks(order, rises) * len(key) + _ranks(own, _rises(key[own]))
        order = code.argsort()
    return order


def _without_copies(batch: Batch, mass: Array) -> tuple[Batch, Array]:
    """Turns copies of a row into weight. If many rows share inputs but not labels, those that agree are no copies."""
    if not (has_ties(batch.X[:, 0]) and has_ties(batch.y)):
        return batch, mass
    order = _order_by(key for key in (*batch.X.T, batch.y, batch.groups, batch.weight) if key is not None)
    X, y, weight, _ = ordered = batch.take(order)
    new_place = np.concatenate([[True], (X[1:] != X[:-1]).any(axis=1)])
    starts = np.flatnonzero(new_place | np.concatenate([[True], y[1:] != y[:-1]]))
    copies, disagreeing = len(y) - len(starts), len(starts) - new_place.sum()
    if not copies or disagreeing > 0.05 * min(len(starts), copies) or len(starts) < 4:
        return batch, mass
    weight = np.add.reduceat(np.ones(len(y)) if weight is None else weight, starts)
    return ordered.take(starts)._replace(weight=weight), mass[order[starts]]


def _filled(X: Array, hints: Hints) -> tuple[Array, Array, Array]:
    """X with missing cells filled in; the fill, which is the median or the unseen level; and `Frame.derived`."""
    fill, marked, complete = np.empty(X.shape[1]), [], True
    for j, levels in enumerate(hints.levels.tolist()):
        x = X[:, j]
        if holes := np.count_nonzero(empty := np.isnan(x)):
            x, complete = x[~empty], False
        fill[j] = levels or (ranked(x) if len(x) else 0.0)
        if holes >= LEAST_HOLES and len(x):
            marked.append((j, 0, 0))
    derived = np.array(marked, float).reshape(-1, 3)
    return X if complete else with_derived(X, derived, fill), fill, derived


def _near(
    source: Source, survey: Survey, batch: Batch, mass: Array, hints: Hints
) -> tuple[Batch, Array, tuple[Array, Array], tuple[Array, Array]]:
    """The sample without far rows; the ends of all data without them; and the reach beyond which a row is far."""
    box, ends = reach(batch.X), (survey.low, survey.high)
    if "levels" in hints.given or "period" in hints.given:
        endless = (hints.levels > 0) | (hints.period > 0)
        box = np.where(endless, -np.inf, box[0]), np.where(endless, np.inf, box[1])
    if not np.count_nonzero((ends[0] < box[0]) | (ends[1] > box[1])):
        return batch, mass, ends, box
    if not (near := within(batch.X, *box)).any():
        return batch, mass, ends, (np.full(len(ends[0]), -np.inf), np.full(len(ends[0]), np.inf))
    return batch.take(near), mass[near], source.total(partial(_ends, box), _wider) or ends, box


def _ranges(ends: tuple[Array, Array], hints: Hints) -> tuple[Array, Array]:
    """From where to where each input runs: over all its levels, or one period, if it has those."""
    lows, highs = [], []
    for low, high, levels, period in zip(*[a.tolist() for a in (*ends, hints.levels, hints.period)], strict=True):
        if low > high:  # it is missing in every row
            low = high = 0.0
        if high / 2 - low / 2 > 1e307:
            raise ValueError("an input's values span more than a float can hold")
        named = levels and low < high
        lows.append(0.0 if named else low)
        highs.append(float(levels) if named else low + period if period else high)
    return np.array(lows), np.array(highs)


def _keys(batch: Batch, inputs: list[int], derived: int, mass: Array) -> Iterator[Array]:
    """The sort keys: all that tells rows apart, with the inputs first."""
    columns = batch.X.shape[1]
    for j in (*(inputs or [0]), *range(columns - 1, columns - 1 - derived, -1)):
        yield batch.X[:, j]
    yield from (key for key in (batch.y, batch.weight, batch.groups) if key is not None)
    if mass.min() < mass.max():
        yield mass


def prepare(source: Source, survey: Survey, batch: Batch, mass: Array, hints: Hints) -> tuple[Batch, Frame]:
    """Drops the sample's far rows, wraps and fills its inputs, and puts it in an order that depends on nothing else."""
    batch, mass, ends, box = _near(source, survey, *_without_copies(batch, mass), hints)
    (low, high), given, wraps = _ranges(ends, hints), batch.X, "period" in hints.given
    X, fill, derived = _filled(Surface(0.0, (), low, high, hints.period).wrap(given) if wraps else given, hints)
    inputs, batch = _distinct_inputs(X, low, high), Batch(X, *batch[1:])
    order = _order_by(_keys(batch, inputs, len(derived), mass))
    unwrapped, batch = given[order] if wraps else X[:0], batch.take(order)
    rulers = {
        j: category_ruler(X[:, j], int(hints.levels[j]))
        if hints.levels[j]
        else ruler_of(X[:, j], low.item(j), high.item(j), bool(hints.period[j]))
        for j in inputs
    }
    unit_weight = 1.0
    if batch.weight is not None:  # in units in which the weights add up to the effective number of rows
        relative = batch.weight / survey.heaviest
        unit_weight = survey.heaviest * float((relative**2).sum() / relative.sum())
        batch = batch._replace(weight=batch.weight / unit_weight)
    return batch, Frame(low, high, box, rulers, mass[order], unit_weight, unwrapped, fill, derived, batch.groups)


def stand_in(X: Array) -> dict[int, Ruler]:
    """A ruler for the first input where none varies: the fit is then the level at that one place."""
    margin = max(abs(X[0, 0]) / 1e6, 1.0)
    return {0: ruler_of(X[:, 0], X[0, 0] - margin, X[0, 0] + margin)}
