"""The weighted L1 fit whose steps between neighbouring nodes of a grid are limited: Zhao and Wan's problem (4)."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array, plain
from steadfit.papers.zhao_wan.lipschitz_chain import fit_chain
from steadfit.papers.zhao_wan.lipschitz_grid import fit_grid

FAR = 1024.0  # values spread over this many times the fit's own range are cut first: a sort, for 10 bits of precision
WIDEST_STEP = 2.0**20  # in ranges of the values. Wider steps only place weightless nodes, and would cost them precision


def _cut_far_values(values: Array, weights: Array, reach: float) -> Array:
    """Every minimiser meets the weighted median and spans at most `reach`, so values beyond that act by sign alone."""
    order = np.argsort(values, axis=None)
    below = np.cumsum(weights.ravel()[order])
    low, high = values.ravel()[order[np.searchsorted(below, below[-1] * np.array([0.5 - 1e-9, 0.5 + 1e-9]))]]
    return np.clip(values, low - reach, high + reach)


def slope_limiter(values: Array, counted: Array, steps: Sequence[Array]) -> Callable[[Array], Array]:
    """`slope_limited_fit` as a function of the weights, which must be above 0 just where `counted`."""
    shape = values.shape[:-1]
    if counted.shape != values.shape or [len(along) + 1 for along in steps] != list(shape):
        raise ValueError("values, weights and steps do not describe the same grid")
    if not (used := values[counted]).size:
        raise ValueError("weights must not all be zero")
    if not (spread := float(used[used.argmax()]) - float(used[used.argmin()])) >= 0:
        raise ValueError("values must be finite")
    steps, values = [plain(along) for along in steps if len(along)], plain(values)
    values = values.reshape(*([n for n in shape if n > 1] or [1]), -1)
    if len(steps) < 2:
        along = np.minimum(steps[0], spread) if steps else np.empty(0)
        return lambda weights: fit_chain(values, plain(weights).reshape(values.shape), along).reshape(shape)
    values = np.where(counted.reshape(values.shape), values, used[0])
    steps = [np.minimum(along, WIDEST_STEP * spread) for along in steps]
    reach = sum(float(along.sum()) for along in steps)

    def fit(weights: Array) -> Array:
        weights = plain(weights).reshape(values.shape)
        near = _cut_far_values(values, weights, reach) if spread > FAR * reach else values
        return fit_grid(near, weights, steps).reshape(shape)

    return fit


def slope_limited_fit(values: Array, weights: Array, steps: Sequence[Array]) -> Array:
    """Minimises sum(weights * |values - g[..., None]|) where neighbours along each axis differ by at most its steps.

    `values` and `weights` are (*shape, k): k values for each node. `steps[axis]` has length shape[axis] - 1. Weights
    are not negative, and a value without weight is ignored. Returns the midpoint of the least and the greatest
    minimiser, which carries the fit across nodes that have no weight.
    """
    return slope_limiter(values, weights > 0, steps)(weights)


def _real_array(name: str, given: ArrayLike) -> Array:
    try:
        return np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of real numbers") from None


def _project(values: Array, limits: Array, weights: Array) -> Array:
    with np.errstate(over="ignore"):
        feasible = all((np.abs(np.diff(values, axis=axis)) <= limit).all() for axis, limit in enumerate(limits))
    if np.isinf(limits).all() or (feasible and weights.all()):
        return values
    if np.isinf(limits).any():  # the slices across an axis without a limit are separate problems
        axis = int(np.argmax(limits))
        slices = zip(np.moveaxis(values, axis, 0), np.moveaxis(weights, axis, 0), strict=True)
        return np.stack([_project(v, np.delete(limits, axis), w if w.any() else w + 1) for v, w in slices], axis)
    steps = [np.full(n - 1, limit) for n, limit in zip(values.shape, limits, strict=True)]
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # so that no sum overflows
    return slope_limited_fit(values[..., None], weights[..., None], steps)


def lipschitz_projection(values: ArrayLike, max_step: ArrayLike, weights: ArrayLike | None = None) -> Array:
    """The array nearest to `values` in weighted L1 distance whose neighbours differ by at most `max_step`.

    This is Zhao and Wan's problem (4), solved exactly. Where several arrays are equally near, the result is the
    midpoint of the least and the greatest, so it is symmetric and monotone in `values`.

    Parameters
    ----------
    values : array with any number of axes
    max_step : number, or one per axis
        The largest difference between neighbours along an axis: the slope limit times the grid's spacing.
    weights : array shaped like `values`, optional
        Not negative. A node of weight zero is filled in from its neighbours.

    Examples
    --------
    >>> lipschitz_projection([0, 0, 5, 5, 0, 0, 0], 1)
    array([0. , 0.5, 1.5, 1.5, 0.5, 0. , 0. ])
    """
    values, limits = _real_array("values", values), _real_array("max_step", max_step)
    if not values.ndim or not values.size:
        raise ValueError(f"values must be an array with at least one axis and one node, got shape {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError("values must be finite, but contain NaN or infinity")
    if limits.shape not in ((), (values.ndim,)) or not (limits >= 0).all():
        raise ValueError(
            f"max_step must be a non-negative number, or one for each of the {values.ndim} axes, got {max_step!r}"
        )
    weights = np.ones(values.shape) if weights is None else _real_array("weights", weights)
    if weights.shape != values.shape:
        raise ValueError(f"weights must have the shape of values, {values.shape}, got {weights.shape}")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise ValueError("weights must be finite, not negative and not all zero")
    return _project(values, np.full(values.ndim, limits), weights)
