"""Proves how far a prediction can move when its input does."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from steadfit.audit._inputs import answered_box, like, median_parts
from steadfit.audit.branching import proved_range
from steadfit.audit.evasion import within_answers
from steadfit.audit.surface_bounds import Bounds, MedianBounds, SurfaceBounds
from steadfit.audit.threats import Threat, check_threat
from steadfit.core.arrays import Array, plain
from steadfit.core.surface import Surface
from steadfit.core.threads import map_chunks

ROWS_AT_ONCE = 512  # more take memory for their boxes, fewer take more time in Python


def _inner(model: Any) -> Any:
    """The model that makes the predictions: a corrected estimator with too many inputs only passes them on."""
    return model.estimator_ if getattr(model, "corrected_", True) is False else model


def _has_surface(model: Any) -> bool:
    return isinstance(getattr(model, "surface_", None), Surface)


def _on_demand(model: Any) -> bool:
    """Whether cells are computed only when asked for. Refuses a model that has no cells at all."""
    model = _inner(model)
    if median_parts(model):
        return any(list(map(_on_demand, median_parts(model))))
    if not (_has_surface(model) or hasattr(model, "surface_over")):
        raise ValueError(
            f"cannot certify a {type(model).__name__}, which is not a piecewise polynomial. prediction_range covers "
            "SteadyRegressor, LipschitzCorrectedRegressor, PiecewisePolynomialRegressor, AdaptivePolynomialRegressor "
            "and partition medians of them. For any other model, evade and found_range search without proof"
        )
    return not _has_surface(model)


def _bounds(model: Any, low: Array, high: Array) -> Bounds:
    model = _inner(model)
    if median_parts(model):
        return MedianBounds([_bounds(part, low, high) for part in median_parts(model)])
    if not _has_surface(model):
        return SurfaceBounds(model.surface_over(low, high))
    if hasattr(model, "extrapolate"):  # predict follows this setting even if it was changed after the fit
        return SurfaceBounds(replace(model.surface_, linear=model.extrapolate == "linear"))
    return SurfaceBounds(model.surface_)


def prediction_range(model: Any, X: ArrayLike, threat: Threat, *, n_jobs: int | None = None) -> tuple[Array, Array]:
    """Proved bounds (low, high) on what `model` predicts anywhere in the threat set around each row.

    They allow for jumps between cells and for rounding. With a Segment, or with up to two inputs that can move, they
    are within about 2% of the true range; with more they may be wider.

    A model that declines to extrapolate is certified where it does predict. If that is nowhere in a row's set, the
    row gets NaN or the error, as from `predict`.
    """
    check_threat(threat)
    if hasattr(model, "fit"):
        check_is_fitted(model)
    on_demand = _on_demand(model)
    rows = plain(validate_data(model, X, reset=False, dtype=np.float64))
    with np.errstate(over="ignore"):
        (low, high), (first, last) = threat.box(rows), answered_box(_inner(model), rows.shape[1])
        if not np.isfinite(high - low).all():
            raise ValueError("the threat set reaches beyond the range of floating-point numbers")
    low, high = np.maximum(low, first), np.minimum(high, last)
    threat = within_answers(_inner(model), threat, rows.shape[1])

    def certify(chunk: slice) -> tuple[Array, Array]:
        bounds = _bounds(model, low[chunk].min(axis=0), high[chunk].max(axis=0))
        return proved_range(bounds, threat, rows[chunk], low[chunk], high[chunk])

    # Computing cells uses the thread pool itself, and one row's cells may be all that fits in memory.
    n_jobs, size = (1, 1) if on_demand else (n_jobs, ROWS_AT_ONCE)
    lower, upper = map(np.concatenate, zip(*map_chunks(certify, len(rows), n_jobs, size), strict=True))
    if np.isnan(lower).any():
        model.predict(like(X, rows[np.isnan(lower)]))  # raises, if the model is set to
    return lower, upper
