"""Evaluates a fit on many rows, and applies the setting `extrapolate` to those outside its box."""

from collections.abc import Callable

import numpy as np

from steadfit.core.arrays import Array, is_empty, within
from steadfit.core.model.surface import Surface
from steadfit.core.runtime.threads import CHUNK_ROWS, map_chunks


def outside(surface: Surface, X: Array) -> Array:
    return ~within(surface.wrap(X), surface.low, surface.high)


def by_rule(surface: Surface, extrapolate: str, jobs: int | None, work: Callable[[Array], Array], X: Array) -> Array:
    """`work` on all rows, in chunks. A row with no input at all gets NaN."""
    beyond = outside(surface, X) if extrapolate in ("nan", "raise") else None
    if beyond is not None and extrapolate == "raise" and beyond.any():
        raise ValueError(
            f"{beyond.sum()} of the {len(X)} rows lie outside the data that was fitted, and extrapolate is 'raise'"
        )
    if len(X) > CHUNK_ROWS:
        values = np.concatenate(list(map_chunks(lambda rows: work(X[rows]), len(X), jobs)))
    else:
        values = work(X)
    if beyond is not None:
        values[beyond] = np.nan
    values[is_empty(X)] = np.nan
    return values
