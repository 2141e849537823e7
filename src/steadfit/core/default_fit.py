"""The default fit: by the model for logs where an input is time, and else by the mixture for scattered rows."""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.hints import Hints
from steadfit.core.logs.suspicion import may_be_time
from steadfit.core.passes.fitting import Fit, Found, Rows, ScatteredFit, SharedInputs, counted
from steadfit.core.passes.label_range import with_checked_link
from steadfit.core.passes.sources import Source
from steadfit.core.runtime.blas import serial_blas_for


def with_time(rows: Rows, hints: Hints, scattered: ScatteredFit | None = None) -> Found:
    """The fit before its rows are counted. `scattered` is the one that ignores their order, if it has been made."""
    timed = hints.is_timed and hints.time in rows.survey.varied()
    if scattered is None and not (timed and hints.dated and len(rows.survey.varied()) == 1):
        scattered = rows.scattered(hints)
    if timed and scattered is not None and not (hints.dated or hints.seasons):
        timed = may_be_time(rows.source, scattered.surface, scattered.sample_fit.sample, scattered.sample_fit.state)
    if timed:
        from steadfit.core.logs.fitting import log_fit  # late, since few fits need its imports

        if (found := log_fit(rows, hints, scattered)) is not None:
            return found
    return (scattered or rows.scattered(hints)).found()


def _found(rows: Rows, hints: Hints) -> tuple[Rows, Found]:
    """The rows as they were fitted, which for angles is unwound, and their fit."""
    if not hints.wrap:
        return rows, with_time(rows, with_checked_link(rows.source, hints))
    source = rows.unwound(hints)
    found = with_time(rows := Rows.of(source, rows.seed, rows.masks), replace(hints, link="identity"))
    return rows, found._replace(surface=source.wound(found.surface))


def curve(source: Source, hints: Hints, seed: int) -> Found:
    """The surface and doubts of `fit`, without the time that the rest takes."""
    rows = Rows.of(source, seed, masks=False)
    with serial_blas_for(rows.survey.rows):
        return _found(rows, hints)[1]


def shared_curve(inputs: SharedInputs, y: Array) -> Found:
    """The same as `curve`, for one of many series."""
    with serial_blas_for(len(y)):
        rows, scattered = inputs.scattered(y)
        return with_time(rows, inputs.hints, scattered)


def fit(source: Source, hints: Hints, seed: int, masks: bool) -> Fit:
    """With `masks`, it also says which rows are trusted."""
    rows = Rows.of(source, seed, masks)
    with serial_blas_for(rows.survey.rows):
        result = counted(*_found(rows, hints))
    return result._replace(bands=replace(result.bands, label_bounds=(-np.inf, np.inf))) if hints.wrap else result
