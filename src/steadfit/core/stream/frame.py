"""Sets the sample in order, and finds the part of the inputs' space that the fit works in."""

from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, within
from steadfit.core.hints import Hints
from steadfit.core.reach import reach
from steadfit.core.spline.ruler import Ruler, ruler_of
from steadfit.core.stream.sampling import Survey
from steadfit.core.stream.sources import Batch, Source
from steadfit.core.surface import Surface


class Frame(NamedTuple):
    low: Array
    high: Array
    reach: tuple[Array, Array]
    rulers: dict[int, Ruler]  # of the inputs that vary
    mass: Array  # how many rows of the data each row of the sample stands for
    unit_weight: float  # the user's weight that counts as 1 in the sample
    unwrapped: Array  # the sample's inputs, before periodic ones were wrapped

    def box(self) -> tuple[Array, Array]:
        """Unbounded along the inputs that do not vary."""
        used = np.isin(np.arange(len(self.low)), list(self.rulers))
        return np.where(used, self.low, -np.inf), np.where(used, self.high, np.inf)


def _ends(box: tuple[Array, Array], batch: Batch) -> tuple[Array, Array]:
    X = batch.weighted().X
    X = X[within(X, *box)]
    return X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)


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


def prepare(source: Source, survey: Survey, batch: Batch, mass: Array, hints: Hints) -> tuple[Batch, Frame]:
    """Drops the sample's far rows, wraps its periodic inputs and puts it in an order that depends on nothing else."""
    batch, mass = _without_copies(batch, mass)
    box = reach(batch.X)
    low, high = survey.low.copy(), survey.high.copy()
    if not ((low >= box[0]) & (high <= box[1])).all():
        near = within(batch.X, *box)
        if not near.any():
            box, near = (np.full(len(low), -np.inf), np.full(len(low), np.inf)), ~near
        batch, mass = batch.take(near), mass[near]
        low, high = source.total(partial(_ends, box), _wider) or (low, high)
    if (high / 2 - low / 2 > 1e307).any():
        raise ValueError("an input's values span more than a float can hold")
    unwrapped = batch.X
    if hints.period.any():
        high = np.where(hints.period > 0, low + hints.period, high)
        box = (np.where(hints.period > 0, -np.inf, box[0]), np.where(hints.period > 0, np.inf, box[1]))
        batch = batch._replace(X=Surface(0.0, (), low, high, hints.period).wrap(batch.X))
    inputs = _distinct_inputs(batch.X, low, high)
    order = np.argsort(first := batch.X[:, inputs[0] if inputs else 0])
    if ((ordered := first[order])[1:] == ordered[:-1]).any():
        keys = [a for a in (mass, batch.groups, batch.weight, batch.y) if a is not None]
        order = np.lexsort([*keys, *(batch.X[:, j] for j in inputs[::-1])])
    batch = batch.take(order)
    rulers = {j: ruler_of(batch.X[:, j], low[j], high[j], bool(hints.period[j])) for j in inputs}
    unit_weight = 1.0
    if batch.weight is not None:  # in units in which the weights add up to the effective number of rows
        relative = batch.weight / survey.heaviest
        unit_weight = survey.heaviest * float((relative**2).sum() / relative.sum())
        batch = batch._replace(weight=batch.weight / unit_weight)
    return batch, Frame(
        low, high, box, rulers, mass[order], unit_weight, unwrapped[order] if hints.period.any() else batch.X
    )


def stand_in(X: Array) -> dict[int, Ruler]:
    """A ruler for the first input where none varies: the fit is then the level at that one place."""
    margin = max(abs(X[0, 0]) / 1e6, 1.0)
    return {0: ruler_of(X[:, 0], X[0, 0] - margin, X[0, 0] + margin)}
