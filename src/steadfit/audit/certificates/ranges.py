"""Proves how far a prediction can move when its input does."""

import re
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from steadfit.audit._inputs import answered_box, median_parts, model_rows
from steadfit.audit.attacks.evasion import within_answers
from steadfit.audit.certificates.branching import proved_range
from steadfit.audit.certificates.surface_bounds import Bounds, MedianBounds, SurfaceBounds
from steadfit.audit.threats import Ball, Threat, check_threat
from steadfit.core.arrays import Array
from steadfit.core.certified.corridor import around_centre
from steadfit.core.model.surface import Surface
from steadfit.core.runtime.threads import map_chunks
from steadfit.estimators.inputs._columns import marked
from steadfit.papers.peng_yang._cellwise import MAX_SURFACE_CELLS
from steadfit.wrappers.certified import CertifiedRegressor

ROWS_AT_ONCE = 512  # more take memory for their boxes, fewer take more time in Python
HALVINGS = (
    8  # of a threat's box, to show that a corridor does not clip in it: more are tighter where it does, and slower
)
CELLS_PER_ROW = 1000  # computed on demand in the time that a row takes if it is certified by itself
OWN_CODE: tuple[str, ...] = ("steadfit.",)


def _check_own_code(model: Any) -> None:
    """The proof is about the surface, so `predict` must be ours, and so must the private methods that it calls."""
    classes = type(model).__mro__
    ours = [cls for cls in classes if cls.__module__.startswith(OWN_CODE)]
    methods = {name for cls in ours for name in vars(cls) if re.fullmatch("predict|_[a-z].*", name)}
    before = [model, *classes[: classes.index(ours[0])]] if ours else []
    if "predict" not in methods or any(callable(vars(own).get(name)) for own in before for name in methods):
        raise ValueError(
            f"cannot certify a {type(model).__name__}, which predicts with code of its own. Certify the steadfit model "
            "itself; evade and found_range search any model, without proof"
        )


def _inner(model: Any) -> Any:
    """The model that makes the predictions: a corrected estimator with too many inputs only passes them on."""
    return _inner(model.estimator_) if getattr(model, "corrected_", True) is False else model


def _has_surface(model: Any) -> bool:
    return isinstance(getattr(model, "surface_", None), Surface)


def _on_demand(model: Any) -> bool:
    """Whether cells are computed only when asked for. Refuses a model that has no cells at all."""
    if median_parts(model) or _inner(model) is not model:
        _check_own_code(model)
    if _inner(model) is not model:
        return _on_demand(model.estimator_)
    if median_parts(model):
        return any(list(map(_on_demand, median_parts(model))))
    if not (_has_surface(model) or hasattr(model, "surface_over")):
        raise ValueError(
            f"cannot certify a {type(model).__name__}, which is not a piecewise polynomial. prediction_range covers "
            "SteadyRegressor, LipschitzCorrectedRegressor, PiecewisePolynomialRegressor, AdaptivePolynomialRegressor "
            "and partition medians or certified fits of them. For any other model, evade and found_range search "
            "without proof"
        )
    _check_own_code(model)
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


def _few_cells(model: Any, low: Array, high: Array, cells: int) -> bool:
    """Whether a box needs at most so many cells on demand, which then also fit in memory."""
    model = _inner(model)
    if parts := median_parts(model):
        return all(_few_cells(part, low, high, min(cells, MAX_SURFACE_CELLS) // len(parts)) for part in parts)
    return _has_surface(model) or model._holds_within(low, high, cells)


def _clipped_range(model: CertifiedRegressor, X: ArrayLike, threat: Threat, n_jobs: int | None) -> tuple[Array, Array]:
    """The inner model's range, stretched to what the corridor may clip it to."""
    _check_own_code(model)
    inner, rows = model.estimator_, model_rows(model, X)
    if inner is None or np.isfinite(answered_box(_inner(inner), rows.shape[1])).any():
        raise ValueError("cannot certify a CertifiedRegressor whose estimator failed, or declines to extrapolate")
    own, centre = (
        np.array(prediction_range(inner, marked(inner, rows), threat, n_jobs=n_jobs)),
        np.zeros((2, len(rows))),
    )
    if model.like_ is not None:
        held = copy(model.like_).set_params(extrapolate="hold")
        centre[:] = prediction_range(held, marked(held, rows), threat, n_jobs=n_jobs)
    pairs = zip(np.stack(threat.box(rows), axis=1), (own - centre).T, strict=True)
    ends = np.array([model.corridor_.clip_over(box, low, high, HALVINGS) for box, (low, high) in pairs])
    low, high = around_centre(ends.T, centre)
    return low, high


def _levels_held(model: Any, threat: Threat, inputs: int) -> Threat:
    """Levels have no order, so no distance says which of them a row could be moved to."""
    named = np.array([bool(levels) for levels in getattr(getattr(model, "columns_", None), "levels", ())])
    if not named.any():
        return threat
    if isinstance(threat, Ball) and not np.ndim(threat.radius):
        return threat.changed(radius=threat.radius * ~named)
    if len(moved := np.flatnonzero(named * threat.reach(inputs))):
        raise ValueError(
            f"{model.columns_.title(moved[0])} is a category, so a threat cannot move it; give it a radius of 0, and "
            "certify the row at each level that it could have"
        )
    return threat


def prediction_range(model: Any, X: ArrayLike, threat: Threat, *, n_jobs: int | None = None) -> tuple[Array, Array]:
    """Proved bounds (low, high) on what `model` predicts anywhere in the threat set around each row.

    They allow for jumps between cells and for rounding. With a Segment, or with up to two inputs that can move, they
    are within about 2% of the true range; with more they may be wider. A category keeps its level.

    A model that declines to extrapolate is certified where it does predict. If that is nowhere in a row's set, the
    row gets NaN or the error, as from `predict`.
    """
    check_threat(threat)
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if isinstance(model, CertifiedRegressor):
        return _clipped_range(model, X, threat, n_jobs)
    on_demand = _on_demand(model)
    rows = model_rows(model, X)
    threat = _levels_held(model, threat, rows.shape[1])
    with np.errstate(over="ignore"):
        (low, high), (first, last) = threat.box(rows), answered_box(_inner(model), rows.shape[1])
        if not np.isfinite(high - low).all():
            raise ValueError("the threat set reaches beyond the range of floating-point numbers")
    low, high = np.maximum(low, first), np.minimum(high, last)
    threat = within_answers(_inner(model), threat, rows.shape[1])

    shared = None
    if on_demand and _few_cells(model, low.min(axis=0), high.max(axis=0), CELLS_PER_ROW * len(rows)):
        shared = _bounds(model, low.min(axis=0), high.max(axis=0))

    def certify(chunk: slice) -> tuple[Array, Array]:
        bounds = shared or _bounds(model, low[chunk].min(axis=0), high[chunk].max(axis=0))
        return proved_range(bounds, threat, rows[chunk], low[chunk], high[chunk])

    # Computing cells uses the thread pool itself, and one row's cells may be all that fits in memory.
    n_jobs, size = (1, 1) if on_demand and shared is None else (n_jobs, ROWS_AT_ONCE)
    lower, upper = map(np.concatenate, zip(*map_chunks(certify, len(rows), n_jobs, size), strict=True))
    if np.isnan(lower).any():
        model.predict(marked(model, rows[np.isnan(lower)]))  # raises, if the model is set to
    return lower, upper
