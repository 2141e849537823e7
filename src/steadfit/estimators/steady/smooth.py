"""The default fit in one call."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array, is_empty
from steadfit.core.model.findings import Doubt
from steadfit.estimators.inputs import _columns, _dask, _rows, _tables
from steadfit.estimators.steady import _dask_series, _series
from steadfit.estimators.steady._hints import check_width
from steadfit.estimators.steady.regressor import SteadyRegressor


class DoubtWarning(UserWarning):
    """`smooth` or `clean` found two equally good explanations, or a contradicted hint. `doubt` has the details.

    Many series give one warning, whose `doubts` has those of each series in doubt, by column or key.
    """

    doubt: Doubt
    doubts: dict[Hashable, list[Doubt]]


def warn_of(doubt: Doubt, columns: _columns.Columns, doubts: dict[Hashable, list[Doubt]], opening: str = "") -> None:
    assert doubt.low is not None
    assert doubt.high is not None
    spans = [_span(kind, low, high) for kind, low, high in zip(columns.kinds, doubt.low, doubt.high, strict=True)]
    remedy = f"; the setting {doubt.hint} would settle it" if doubt.hint else ""
    warning = DoubtWarning(f"{opening}for x {' and '.join(spans[:3])}, {doubt.message}{remedy}")
    warning.doubt, warning.doubts = doubt, doubts
    warnings.warn(warning, stacklevel=3)


def _span(kind: str, low: float, high: float) -> str:
    if kind == "date":
        return f"from {np.datetime64(round(low), 's')} to {np.datetime64(round(high), 's')}"
    return f"from {low:.6g} to {high:.6g}"


def smooth(x: ArrayLike, y: ArrayLike, at: ArrayLike | None = None, *, by: Any = None, **hints: Any) -> Array:
    """The robust smooth of `y` against `x`, at each row of `at`, or else of `x`, in the order given.

    `x` is one input, or (rows, inputs), and may hold dates. Rows with no label are left out of the fit, and still get a
    value. A row that lacks every input gets NaN. `hints` go to `SteadyRegressor`. Each doubt gives a `DoubtWarning`.

    For many series, give `y` a column for each, or name each row's series in `by`. Each is fitted as it would be alone,
    over `n_jobs` cores. A series with no usable row gets NaN, as does a row without a key. With `by`, `x` may be a Dask
    collection, and the result is then a lazy array.
    """
    if by is not None and at is not None:
        raise ValueError("at cannot be used with by; add those places as rows whose y is NaN")
    if by is not None and _dask.is_lazy(x):
        return _dask_series.smooth_by(x, y, by, hints)
    model, table = SteadyRegressor(**hints), _tables.of_inputs("x", x)
    check_width(table)
    columns, X = _columns.learn(table, "all", model.categorical)
    plan, series, flat = _series.Plan.of(model, columns), _rows.series(y, len(X)), np.ndim(y) < 2
    if by is not None:
        values, doubts = _series.each_key(plan, X, series, _series.read_keys(by, len(X)))
    elif flat and (is_empty(X) | np.isnan(series[0])).all():
        raise ValueError("there are no rows with both x and y to fit")
    else:
        unnamed = replace(columns, names=()) if len(columns.kinds) == 1 else columns  # one input needs no name
        places = X if at is None else unnamed.encode(_tables.of_inputs("at", at))
        values, doubts = _series.each_column(plan, X, series, places)
    if flat and by is None:
        for doubt in doubts.get(0, ()):
            warn_of(doubt, columns, doubts)
    elif doubts:
        first = next(iter(doubts))
        warn_of(doubts[first][0], columns, doubts, f"{len(doubts):,} series in doubt, such as {first!r}: ")
    return values[:, 0] if flat else values
