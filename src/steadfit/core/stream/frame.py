"""Sets the sample in order, and finds the part of the inputs' space that the fit works in."""

from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked, within
from steadfit.core.hints import Hints
from steadfit.core.reach import reach
from steadfit.core.spline.ruler import Ruler, category_ruler, ruler_of
from steadfit.core.stream.sampling import Survey
from steadfit.core.stream.sources import Batch, Source
from steadfit.core.surface import Surface, with_derived

LEAST_HOLES = 8  # rows that must lack an input, for them to get a level and a noise of their own


class Frame(NamedTuple):
    low: Array
    high: Array
    reach: tuple[Array, Array]
    rulers: dict[int, Ruler]  # of the inputs that vary
    mass: Array  # how many rows of the data each row of the sample stands for
    unit_weight: float  # the user's weight that counts as 1 in the sample
    unwrapped: Array  # the sample's inputs, before periodic ones were wrapped
    fill: Array
    derived: Array  # a column for each input that is often missing

    def box(self) -> tuple[Array, Array]:
        """Unbounded along the inputs that do not vary."""
        used = np.isin(np.arange(len(self.low)), list(self.rulers))
        return np.where(used, self.low, -np.inf), np.where(used, self.high, np.inf)


def _ends(box: tuple[Array, Array], batch: Batch) -> tuple[Array, Array]:
    X = batch.weighted().X
    X = X[within(X, *box)]
    return np.fmin.reduce(X, initial=np.inf), np.fmax.reduce(X, initial=-np.inf)


def _wider(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


def _distinct_inputs(X: Array, low: Array, high: Array) -> list[int]:
    """The inputs that vary, less those that are an earlier one in other units."""
    varied = np.flatnonzero(high / 2 - low / 2 > 1e-290).tolist()
    if len(varied) < 2 or len(X) < 3:
        return varied[:1]
    U = (X[:, varied] - low[varied]) / (high - low)[varied]
    U = U - U.mean(axis=0)
    U /= np.sqrt((U * U).sum(axis=0)) + 1e-300
    copies = np.triu(np.abs(U.T @ U) > 1 - 1e-12, 1).any(axis=0)
    return [j for j, copy in zip(varied, copies, strict=True) if not copy]


def _without_copies(batch: Batch, mass: Array) -> tuple[Batch, Array]:
    """Turns copies of a row into weight. Rows that agree by chance stay: then others with their inputs disagree."""
    if any(len(np.unique(column)) == len(mass) for column in (batch.y, batch.X[:, 0])):
        return batch, mass
    order = np.lexsort([*([] if batch.groups is None else [batch.groups]), batch.y, *batch.X.T])
    X, y, weight, _ = ordered = batch.take(order)
    new_place = np.concatenate([[True], (X[1:] != X[:-1]).any(axis=1)])
    starts = np.flatnonzero(new_place | np.concatenate([[True], y[1:] != y[:-1]]))
    if (
        len(starts) == len(y)
        or len(starts) - new_place.sum() > 0.05 * min(len(starts), len(y) - len(starts))
        or len(starts) < 4
    ):
        return batch, mass
    weight = np.add.reduceat(np.ones(len(y)) if weight is None else weight, starts)
    return ordered.take(starts)._replace(weight=weight), mass[order[starts]]


def _filling(X: Array, hints: Hints) -> tuple[Array, Array]:
    """What a missing cell counts as: the median, or the unseen level. And a derived column for inputs with many."""
    holes = np.isnan(X).sum(axis=0)
    fill = np.array(
        [
            ranked(x[~np.isnan(x)] if empty else x) if empty < len(X) else 0.0
            for x, empty in zip(X.T, holes, strict=True)
        ]
    )
    marked = np.flatnonzero((holes >= LEAST_HOLES) & (holes < len(X)))
    return np.where(hints.levels > 0, hints.levels, fill), np.column_stack([marked, np.zeros((len(marked), 2))])


def _box(source: Source, survey: Survey, X: Array, hints: Hints) -> tuple[Array, Array, tuple[Array, Array]]:
    """The ends of the data without its far rows, and the reach beyond which a row is far."""
    named, wraps = hints.levels > 0, hints.period > 0
    box, low, high = reach(X), survey.low, survey.high
    box = np.where(named | wraps, -np.inf, box[0]), np.where(named | wraps, np.inf, box[1])
    if not ((low >= box[0]) & (high <= box[1])).all():
        if not within(X, *box).any():
            box = np.full(len(low), -np.inf), np.full(len(low), np.inf)
        low, high = source.total(partial(_ends, box), _wider) or (low, high)
    low, high = np.where(low <= high, [low, high], 0.0)  # an input may be missing in every row
    if (high / 2 - low / 2 > 1e307).any():
        raise ValueError("an input's values span more than a float can hold")
    varied = named & (low < high)
    return np.where(varied, 0, low), np.where(varied, hints.levels, np.where(wraps, low + hints.period, high)), box


def prepare(source: Source, survey: Survey, batch: Batch, mass: Array, hints: Hints) -> tuple[Batch, Frame]:
    """Drops the sample's far rows, wraps and fills its inputs, and puts it in an order that depends on nothing else."""
    batch, mass = _without_copies(batch, mass)
    low, high, box = _box(source, survey, batch.X, hints)
    if not (near := within(batch.X, *box)).all():
        batch, mass = batch.take(near), mass[near]
    wrapped = Surface(0.0, (), low, high, hints.period if hints.period.any() else None).wrap(batch.X)
    fill, derived = _filling(wrapped, hints)
    X = with_derived(wrapped, derived, fill)
    inputs = _distinct_inputs(X[:, : len(low)], low, high)
    order = np.argsort(first := X[:, inputs[0] if inputs else 0])
    if ((ordered := first[order])[1:] == ordered[:-1]).any():
        keys = [a for a in (mass, batch.groups, batch.weight, batch.y) if a is not None]
        order = np.lexsort([*keys, *X.T[len(low) :], *(X[:, j] for j in inputs[::-1])])
    unwrapped, batch = batch.X[order] if hints.period.any() else X[:0], batch._replace(X=X).take(order)
    rulers = {
        j: category_ruler(X[:, j], int(hints.levels[j]))
        if hints.levels[j]
        else ruler_of(X[:, j], low[j], high[j], bool(hints.period[j]))
        for j in inputs
    }
    unit_weight = 1.0
    if batch.weight is not None:  # in units in which the weights add up to the effective number of rows
        relative = batch.weight / survey.heaviest
        unit_weight = survey.heaviest * float((relative**2).sum() / relative.sum())
        batch = batch._replace(weight=batch.weight / unit_weight)
    return batch, Frame(low, high, box, rulers, mass[order], unit_weight, unwrapped, fill, derived)


def stand_in(X: Array) -> dict[int, Ruler]:
    """A ruler for the first input where none varies: the fit is then the level at that one place."""
    margin = max(abs(X[0, 0]) / 1e6, 1.0)
    return {0: ruler_of(X[:, 0], X[0, 0] - margin, X[0, 0] + margin)}
